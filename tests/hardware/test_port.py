"""`diagnose [RUN] LOG` on logs of the deployment example, with one mistake planted in each."""

import json

import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.hardware.diagnosis.port import check_port
from gaitscope.hardware.diagnosis.wiring import Interface
from gaitscope.hardware.logs import read_log
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env

from .ports import run_port

SIDES = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]  # as Unitree's motors are numbered
BY_DEPTH = np.arange(12).reshape(4, 3).T.ravel()  # as Isaac lists joints


def diagnose(capsys, *words):
    capsys.readouterr()
    assert main(["diagnose", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def walk(walking_run, tmp_path_factory):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    folder = tmp_path_factory.mktemp("port")
    assert main(["export", str(walking_run.folder), "--output", str(folder / "policy.onnx")]) == 0
    return lambda **mistake: run_port(folder / "policy.onnx", BUILT_IN["quadruped"], folder / "log.csv", **mistake)


@pytest.fixture(scope="module")
def check(walking_run):
    from gaitscope.trainer.run import Run

    with Env.for_testing(Run.open(walking_run.folder).setup(), 1) as env:
        port, policy = Interface.of(env), walking_run.policy()
    return lambda file: check_port(read_log(file, port.robot.joint_names), port, policy, 0.035, [])


def flipped(joint):
    return lambda values: values * np.where(np.arange(12) == joint, -1, 1)


def term(controller, name):
    return next(each for each in controller.meta["observations"] if each["name"] == name)


def oldest_first(controller):
    for each in controller.meta["observations"]:
        each["offsets"].reverse()


def by_term(controller):
    """Each term's frames together, as Isaac Lab keeps them."""
    start = 0
    for each in controller.meta["observations"]:
        each["offsets"] = [start + frame * each["size"] for frame in range(len(each["offsets"]))]
        start = each["offsets"][-1] + each["size"]


def late_targets(controller):
    act, targets, sent = controller.act, controller.targets, []
    controller.act = lambda *readings: (sent.append(targets()), act(*readings))
    controller.targets = lambda: sent[-1]


def in_the_network(before=lambda obs: obs, after=lambda action: action):
    """A mistake between the logged observation and the logged action."""

    def change(controller):
        run = controller.session.run

        class Session:
            def run(self, names, feed):
                return [after(run(names, {"obs": before(feed["obs"]).astype(np.float32)})[0])]

        controller.session = Session()

    return change


GYRO = np.isin(np.arange(131), np.add.outer([5, 47, 89], range(3)))
REVERSED = np.r_[:5, 89:131, 47:89, 5:47]
MISTAKES = {
    "order_of_readings": ({"read": lambda q: q[SIDES], "logs_truth": True}, "joint order", "FL_hip_joint gets FR_hip"),
    "order_of_motors": ({"send": lambda q: q[SIDES]}, "joint order", "FR_hip_joint has a target that moves FL_hip"),
    "order_everywhere": ({"read": lambda q: q[SIDES], "send": lambda q: q[SIDES]}, "joint order", "is really FL_hip"),
    "order_of_isaac": ({"read": lambda q: q[BY_DEPTH]}, "joint order", "FR_thigh_joint is really FL_thigh"),
    "order_of_actions": ({"change": in_the_network(after=lambda a: a[:, SIDES])}, "joint order", "in the action"),
    "sign_of_a_reading": ({"read": flipped(3), "logs_truth": True}, "sign", "wrong sign for FR_hip_joint"),
    "sign_of_a_knee": ({"read": flipped(2), "send": flipped(2)}, "sign", "FL_calf_joint fit their ranges"),
    "sign_of_a_speed": ({"read_speed": flipped(4)}, "sign", "joint_vel has the wrong sign for FR_thigh_joint"),
    "sign_of_the_gyro": ({"gyro": lambda w: w * [1, -1, 1]}, "sign", "for pitch"),
    "scale_of_a_term": ({"change": lambda c: term(c, "joint_vel").update(scale=0.1)}, "scale", "joint_vel is 2 times"),
    "scale_of_actions": ({"change": lambda c: setattr(c, "scale", c.scale / 2)}, "scale", "pose is 0.5 times"),
    "scale_unlogged": ({"change": in_the_network(lambda obs: obs * (1 + 3 * GYRO))}, "scale", "gyro is 4 times"),
    "pose": ({"change": lambda c: setattr(c, "pose", c.pose + np.eye(12)[1] / 10)}, "offset", "FL_thigh_joint by"),
    "oldest_first": ({"change": oldest_first}, "history order", "of the steps -2, -1, 0"),
    "by_term": ({"change": by_term}, "history order", "column 8 should hold gravity (x) of step 0"),
    "history_unlogged": ({"change": in_the_network(lambda obs: obs[:, REVERSED])}, "history order", "-2, -1, 0"),
    "slow_loop": ({"period": 1.2}, "rate", "41.7 Hz"),
    "half_rate": ({"period": 2.0}, "rate", "25 Hz"),
    "clock": ({"change": lambda c: c.meta["clock"].update(frequency=2.0)}, "rate", "gait clock runs at 2 Hz"),
    "late_targets": ({"change": late_targets}, "delay", "1 step (20 ms) late"),
    "late_motors": ({"delay": 0.06}, "delay", "follow their logged targets about 6"),
    "other_weights": ({"change": in_the_network(after=lambda a: 0.85 * a + 0.1 * a**2)}, "mismatch", "this checkpoint"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_nothing_else(walk, check, name):
    mistake, kind, words = MISTAKES[name]
    findings = check(walk(**mistake))["findings"]
    assert {each["kind"] for each in findings} == {kind}, findings
    assert any(words in each["message"] for each in findings), findings


def test_a_right_port_on_a_rough_robot_with_a_patchy_log_has_no_fault(walk, check):
    rng = np.random.default_rng(0)

    def noise(size):
        return lambda values: values + rng.normal(0, size, len(values))

    def other_joints(model):
        model.dof_damping[6:], model.dof_frictionloss[6:] = [0.47, 0.19, 0.09] * 4, [0.14, 0.23, 0.99] * 4

    noisy = {"read": noise(0.002), "read_speed": noise(0.3), "gyro": noise(0.03), "logs_truth": True}
    file = walk(**noisy, plant=other_joints, delay=0.02, seconds=6)
    rows = [row.split(",", 1) for at, row in enumerate(file.read_text().splitlines()) if at % 29 != 28]
    stamps = ["time", *(str(float(time) + rng.uniform(-0.002, 0.002)) for time, _ in rows[1:])]
    file.write_text("".join(f"{time},{row[1]}\n" for time, row in zip(stamps, rows, strict=True)))
    result = check(file)
    assert (
        result["findings"] == [] and len(result["checked"]) == 6 and result["delay"] == pytest.approx(0.02, abs=0.011)
    )


def test_a_clean_log_agrees_with_its_simulation_and_gives_ranks(walk, walking_run, capsys, tmp_path):
    file = walk(seconds=10)
    result = diagnose(capsys, walking_run.folder, file, "--plot", tmp_path / "spectra.png")
    assert result["port"]["findings"] == [] and result["port"]["replay_error"] < 1e-4
    for figure, tolerance in (("motion_rms", 0.1), ("stride_hz", 0.01), ("chatter", 0.3), ("jitter", 0.5)):
        assert result["measured"][figure] == pytest.approx(result["simulated"][figure], rel=tolerance)
    assert 1 < result["diagnostics"]["rank_leg/FL_swing"] <= 3 and (tmp_path / "spectra.png").stat().st_size > 20_000
    assert diagnose(capsys, file)["measured"]["chatter"] == pytest.approx(result["measured"]["chatter"])
    standing = diagnose(capsys, walking_run.folder, file, "command=[0,0,0]")["simulated"]
    assert standing["motion_rms"] < 0.2 * result["simulated"]["motion_rms"]
    assert main(["diagnose", str(walking_run.folder), str(file)]) == 0
    assert "No fault was found in the port." in capsys.readouterr().out


def test_a_log_alone_gives_each_joints_shaking(tmp_path, capsys):
    """Readings at 1 kHz and targets at 50 Hz. The knee's target has a tremor at 7 Hz, and its angle one at 30 Hz."""
    time = np.arange(6001) / 1000
    sent = np.floor(time * 50 + 1e-6) / 50

    def wave(size, hertz, time):
        return size * np.sin(2 * np.pi * hertz * time)[:, None]

    pos = wave(0.2, 2, time) + wave(0.05, 30, time) * [0, 1]
    target = wave(0.3, 2, sent) + wave(0.1, 7, sent) * [0, 1]
    pos[2500:2700] = np.nan
    np.savez(file := tmp_path / "log.npz", time=time, dof_pos=pos, des_dof_pos=target)
    found = diagnose(capsys, file, "joints=[hip,knee]")["measured"]
    hip, knee = found["joints"]["hip"], found["joints"]["knee"]
    assert found["seconds"] == 4 and hip["jitter"] < 1e-6 and knee["jitter"] == pytest.approx(1 / 17, rel=1e-3)
    assert knee["power"][found["frequencies"].index(30)] == pytest.approx(0.05**2 / 2 / 1.5, rel=1e-3)
    assert knee["chatter"] == pytest.approx(0.1 * (2 - 2 * np.cos(2 * np.pi * 7 / 50)) / 2**0.5, rel=0.03)
    assert knee["chatter_hz"] == pytest.approx(7, abs=0.3) and hip["chatter"] < knee["chatter"] / 10
    for words, message in ((["angle=deg"], "did you mean 'angles'"), (["--activation", "elu"], "POLICY RECORDING")):
        assert main(["diagnose", str(file), *words]) == 2 and message in capsys.readouterr().err
