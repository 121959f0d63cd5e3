"""One known motion, written as labs write it, must read the same."""

from pathlib import Path

import numpy as np
import pytest
import torch

from gaitscope.core.errors import InputError
from gaitscope.hardware.logs import LogOptions, read_log

JOINTS = [f"{leg}_{part}_joint" for leg in ("FL", "FR") for part in ("hip", "thigh", "calf")]
SHORT = [name.removesuffix("_joint") for name in JOINTS]
TIME = np.arange(800) * 0.005
SWAPPED = [3, 4, 5, 0, 1, 2]


def angles(time):
    return np.array([0.1, 0.8, -1.5, -0.1, 0.9, -1.6]) + 0.2 * np.sin(np.outer(time, 5 + np.arange(6)))


def targets(time):
    """Those of a controller at 50 Hz."""
    return angles(np.floor(time / 0.02 + 1e-6) * 0.02 + 0.03)


def columns(time=TIME, pos="{}_pos", target="{}_target", clock="time", names=JOINTS, factor=1.0):
    table = {clock: time}
    for form, values in ((pos, angles(time)), (target, targets(time))):
        table |= {form.format(name): factor * column for name, column in zip(names, values.T, strict=True)}
    return table


def text(table, separator=","):
    rows = [[f"{value:.16g}" if value == value else "" for value in row] for row in zip(*table.values(), strict=True)]
    return "".join(separator.join(row) + "\n" for row in [list(table), *rows])


def read_csv(content, encoding="utf-8", **options):
    Path("log.csv").write_bytes((content if isinstance(content, str) else text(content)).encode(encoding))
    return read_log("log.csv", JOINTS, LogOptions(**options))


def assert_is_the_motion(log, start=0.0, atol=2e-5):
    time = start + np.arange(len(log.pos)) * log.dt
    assert log.joint_names == JOINTS and log.dt == pytest.approx(0.005, rel=1e-3) and log.valid.mean() > 0.8
    np.testing.assert_allclose(log.pos[log.valid], angles(time)[log.valid], atol=atol)
    np.testing.assert_allclose(log.target[log.valid], targets(time + 0.002)[log.valid], atol=atol)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_units_row(content):
    header, rows = content.split("\n", 1)
    return f"{header}\ns{',deg' * 12}\n{rows}"


TABLES = {
    "clean": columns,
    "other_order": lambda: dict(reversed(columns().items())),
    "other_names": lambda: columns(pos="q.{}", target="q_des.{}", clock="t", names=[n.lower() for n in SHORT]),
    "numbered": lambda: columns(pos="dof_pos_{}", target="des_dof_pos[{}]", names=range(6)),
    "degrees": lambda: columns(factor=180 / np.pi),
    "stated_degrees": lambda: columns(pos="{} pos (°)", target="{} target [deg]", factor=180 / np.pi),
    "units_row": lambda: with_units_row(text(columns(factor=180 / np.pi))),
    "milliseconds": lambda: columns(clock="time_ms") | {"time_ms": TIME * 1e3},
    "epoch_nanoseconds": lambda: columns() | {"time": 1.7e18 + TIME * 1e9},
    "semicolons": lambda: text(columns(), ";").replace(".", ","),
    "spaces": lambda: "# " + text(columns(), " "),
    "title_and_blanks": lambda: "Go2, test 3\n\n" + text(columns()).replace("\n", ",\r\n") + "\n\n",
    "cut_short": lambda: text(columns())[:-150],
    "more_columns": lambda: columns() | {"battery": TIME, "FL_hip_vel_target": TIME, "neck_pos": TIME},
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_reads_the_same_however_it_is_written(kind):
    log = read_csv(TABLES[kind](), "utf-16" if kind == "semicolons" else "utf-8")
    assert_is_the_motion(log)
    assert log.valid.all() and len(log.pos) == 800 - (kind == "cut_short") and log.vel is None
    assert log.recorded["target"].period == pytest.approx(0.02, rel=1e-4)


def test_targets_may_have_rows_and_a_rate_of_their_own():
    readings, sent = columns(), columns(TIME[::4])
    table = {
        key: np.concatenate(
            [readings[key] * (np.nan if "target" in key else 1), sent[key] * (np.nan if "pos" in key else 1)]
        )
        for key in readings
    }
    order = table["time"].argsort(kind="stable")
    assert_is_the_motion(read_csv({key: values[order] for key, values in table.items()}))


def test_readings_that_are_repeated_at_a_faster_rate_are_no_staircase():
    table = {key: values.repeat(5) for key, values in columns().items()} | {"time": np.arange(4000) * 0.001}
    assert_is_the_motion(read_csv(table))


def test_uneven_stamps_and_single_drops_are_bridged_and_a_pause_is_a_gap():
    rng = np.random.default_rng(0)
    time = np.delete(TIME + np.append(0, rng.uniform(-0.0015, 0.0015, 799)), [*range(20, 790, 37), *range(400, 440)])
    log = read_csv(columns(time))
    grid = np.arange(len(log.pos)) * log.dt
    np.testing.assert_allclose(log.pos[log.valid], angles(grid)[log.valid], atol=1e-4)
    before, after = log.stretches()
    assert [grid[before.stop], grid[after.start]] == pytest.approx([2.0, 2.2], abs=0.011) and "1 gap" in log.notes[-1]


@pytest.mark.parametrize("suffix", [".npz", ".pt"])
def test_arrays_without_names_are_in_the_models_order_unless_joints_says_otherwise(suffix):
    arrays = {"time": TIME, "dof_pos": angles(TIME)[:, SWAPPED], "des_dof_pos": targets(TIME)[:, SWAPPED]}
    np.savez("log.npz", **arrays)
    torch.save({key: torch.tensor(values).float() for key, values in arrays.items()}, "log.pt")
    np.testing.assert_allclose(read_log("log" + suffix, JOINTS).pos, arrays["dof_pos"], atol=1e-6)
    for joints in (["FR", "FL"], [SHORT[index] for index in SWAPPED]):
        assert_is_the_motion(read_log("log" + suffix, JOINTS, LogOptions(joints=joints)))


def test_arrays_with_names_clocks_gains_and_a_base():
    speeds = np.gradient(angles(TIME), TIME, axis=0)
    quat = np.tile([[0, 0, 0.6, 0.8], [0, 0, -0.6, -0.8]], (400, 1))
    readings = {"joint_pos": np.degrees(angles(TIME))[:, SWAPPED], "joint_vel": np.degrees(speeds)[:, SWAPPED]}
    sent = {"target": targets(TIME[::4])[:, SWAPPED], "target_time": TIME[::4] + 7}
    more = {"kp": np.arange(6.0)[SWAPPED], "kd": 1.5, "base_quat_xyzw": quat, "joint_names": np.array(JOINTS)[SWAPPED]}
    np.savez("log.npz", time=TIME + 7, **readings, **sent, **more)
    assert_is_the_motion(log := read_log("log.npz", JOINTS))
    np.testing.assert_allclose(log.vel, speeds, atol=1e-5)
    assert (log.kp == np.arange(6)).all() and (log.kd == 1.5).all() and np.allclose(log.base_quat, [0.8, 0, 0, 0.6])


def write_bag(kind, sent_stamp=lambda time: time, topics=("/joint_states", "/joint_cmd")):
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    store, path = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.LATEST), Path(f"log.{kind}")
    name, types, none = "sensor_msgs/msg/JointState", store.types, np.zeros(0)
    if kind == "bag":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer, serialize = rosbag2.Writer(path := Path("log"), version=8, storage_plugin=plugin), store.serialize_cdr
    with writer:
        readings, sent = (writer.add_connection(topic, name, typestore=store) for topic in topics)

        def write(topic, time, stamp, values, order):
            stamp = types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
            header = types["std_msgs/msg/Header"](*[0] * (kind == "bag"), stamp, "base")
            message = types[name](header, [JOINTS[j] for j in order], values[order], none, 2 * values[order])
            writer.write(topic, round((time + 100.0002) * 1e9), serialize(message, name))

        for step, (time, pos, target) in enumerate(zip(TIME, angles(TIME), targets(TIME), strict=True)):
            write(readings, time, 100 + time, pos, SWAPPED if step % 3 else list(range(6)))
            for leg in ([0, 1, 2], [3, 4, 5]) if step % 4 == 0 else ():
                write(sent, time, sent_stamp(100 + time), target, leg)
    return next(path.glob("*.mcap")) if kind == "mcap" else path


@pytest.mark.parametrize(("kind", "stamp"), [("bag", lambda t: t), ("db3", lambda t: 0), ("mcap", lambda t: t - 60)])
def test_a_bag_gives_its_joint_states_by_name_on_one_clock(kind, stamp):
    assert_is_the_motion(log := read_log(write_bag(kind, stamp), JOINTS))
    np.testing.assert_allclose(log.torque, 2 * log.pos, atol=1e-6)
    assert log.vel is None


def test_topics_that_do_not_say_which_is_which_are_asked_for():
    bag = write_bag("bag", topics=("/a", "/b"))
    with pytest.raises(InputError, match="/a, /b; say which is which"):
        read_log(bag, JOINTS)
    assert_is_the_motion(read_log(bag, JOINTS, LogOptions(target_topic="/b")))
    bag.write_bytes(bag.read_bytes()[:9000])
    with pytest.raises(InputError, match="not a whole bag"):
        read_log(bag, JOINTS)


REFUSED = {
    "add time_unit=": lambda: columns() | {"time": TIME * 1e3},
    "as in rate=200": lambda: dict(list(columns().items())[1:]),
    "jumps back by 2 s after sample 400": lambda: columns(TIME % 2),
    "share a time stamp": lambda: columns() | {"time": TIME.round(1)},
    "pause of 1e.06 s": lambda: columns(TIME + 1e6 * (TIME > 2)),
    "leaves the unit open": lambda: columns(factor=4096),
    "with joints=": lambda: columns(names="abcdef"),
    "line 3 has 'oops' under 'time'": lambda: text(columns()).replace("\n0.005,", "\noops,"),
    "more cells than the header": lambda: text(columns()).replace("\n0.005,", "\n0,005,"),
    "clash": lambda: columns() | {"FL_hip_joint_q": TIME},
    "must be 0 or 1": lambda: columns() | {"FL_contact": 40 * TIME},
    "no header": lambda: text(columns()).split("\n", 1)[1],
    "fewer than 10 samples": lambda: columns(TIME[:5]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=f"^log log.csv: .*{message}"):
        read_csv(REFUSED[message]())


def test_options_settle_what_the_file_leaves_open():
    assert_is_the_motion(read_csv(REFUSED["add time_unit="](), time_unit="ms"))
    assert_is_the_motion(read_csv(REFUSED["as in rate=200"](), rate=200))
    assert_is_the_motion(read_csv(REFUSED["with joints="](), joints=JOINTS))


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_log_runs_no_code():
    torch.save({"time": Touch()}, "log.pt")
    np.savez("log.npz", time=np.array([Touch()]))
    for file in ("log.pt", "log.npz"):
        with pytest.raises(InputError, match="more than plain arrays"):
            read_log(file)
    assert not Path("ran").exists()
