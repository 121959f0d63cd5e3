"""The road test: each condition on planted motion, and the whole on a real policy."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gaitscope.diagnostics import Shake
from gaitscope.motion import find_gait
from gaitscope.robots import load_robot
from gaitscope.sim import ControlRecord
from gaitscope.tasks.environment import Env
from gaitscope.tasks.randomization import Variation
from gaitscope.tasks.rollout import Trajectory, follow, held
from gaitscope.tasks.task import Setup
from gaitscope.tasks.velocity import TaskConfig, Velocity, margins, road_test, road_trials
from gaitscope.tasks.velocity.commands import cruise_command, steady_commands, trained_bounds
from gaitscope.tasks.velocity.config import CommandConfig
from gaitscope.tasks.velocity.gait_costs import allowed_touchdown, read_costs, read_motors, swing_ends
from gaitscope.tasks.velocity.plants import plant_env
from gaitscope.tasks.velocity.retiring import retired

ROBOT = load_robot("quadruped")
SETUP = Setup(ROBOT, TaskConfig(commands=CommandConfig()), find_gait(ROBOT, "trot"), threads=1, task=Velocity)
BOUNDS = np.array([[-1, -0.5, -2], [2, 0.5, 2.0]])
FREE = (True, True, True)


def planted(commands):
    """Three plants whose robots meet (T, K, 3) commands exactly, on the spot, with all feet down."""
    command = np.tile(commands, (1, 3, 1)).astype(float)
    shape = command.shape[:2]
    qpos, contact, fallen = np.zeros((*shape, 19)), np.ones((*shape, 4), bool), np.zeros(shape, bool)
    return Trajectory(0.02, command, qpos, qpos, qpos, command.copy(), qpos, contact, 0 * contact, fallen)


def failures(steady=None, changes=None, standing=None, push=(2, 2, 2), setup=SETUP, **others):
    pushes = dict(zip(("nominal", "loose", "laden"), push, strict=True))
    still = planted(np.zeros((300, 2, 3)))
    road = {
        "steady": road_trials.read_steady(steady or still, FREE),
        "changes": road_trials.read_changes(changes or still),
        "standing": road_trials.read_standing(standing or still),
        "push": {"margins": pushes, "standing": pushes, "walking": dict.fromkeys(pushes, 3), "required": 2},
    }
    return road_test.road_failures(road | others, setup)


def messages(**trials):
    return [f"{failure['plant']}: {failure['message']}" for failure in failures(**trials)]


def test_steady_commands_come_from_the_ranges():
    commands = steady_commands(BOUNDS).tolist()
    assert commands[:6] == [[speed, 0, 0] for speed in (2, 1, 0.4, -0.2, -0.5, -1)]
    assert len(commands) == 22 and commands[18:] == [[1, 0, 1], [1, 0, -1], [-0.5, 0, 1], [-0.5, 0, -1]]
    runner = np.array([[1, 0, 0], [3, 0, 0.0]])
    assert steady_commands(runner).tolist() == [[3, 0, 0], [1.5, 0, 0], [1, 0, 0]]
    assert [cruise_command(b)[0] for b in (BOUNDS, BOUNDS / 4, runner)] == [0.5, 0.25, 1]


def test_a_run_on_its_clips_commands_has_their_range():
    library = SimpleNamespace(command=np.array([[0.2, 0.6, -1], [1.5, -0.6, 1.25]], np.float32))
    setup = replace(SETUP, settings=TaskConfig(commands=CommandConfig(from_clips=True)), library=library)
    assert trained_bounds(setup).tolist() == [[0.2, -0.6, -1], [1.5, 0.6, 1.25]]
    library.command = np.array([[0.5, 0.004, -0.01], [0.5, -0.004, 0.01]], np.float32)  # straight on, with some sway
    ranges = Velocity.command_ranges(setup)
    assert ranges.low.tolist() == ranges.high.tolist() == [0.5, 0, 0] and not ranges.stands


def test_the_plants_reach_the_simulator():
    spec = ROBOT.spec.copy()
    for name in ROBOT.joint_names:
        spec.joint(name).frictionloss = 0.2
    robot = replace(ROBOT, spec=spec, model=spec.compile())
    with plant_env(replace(SETUP, robot=robot), 1, seed=0) as env:
        nominal, loose, laden = map(env.engine.pool.get_model, range(3))
        for field in ("dof_damping", "dof_frictionloss"):
            own = getattr(robot.model, field)
            assert own.any() and getattr(loose, field) == pytest.approx(own / 10)
            assert getattr(nominal, field) == pytest.approx(own) == getattr(laden, field)
        assert env.engine.control.delay * nominal.opt.timestep == pytest.approx([0, 0.03, 0])
        assert [m.body_mass.sum() / ROBOT.mass for m in (nominal, loose, laden)] == pytest.approx([1, 1, 1.1])
        assert (laden.geom_friction[:, 0] == 0.5).all()
        assert np.abs(env.sensors.encoder_offset) == pytest.approx(np.outer([0, 0, 0.03], np.ones(12)))
        assert np.degrees(np.arccos(-env.sensors.gravity(env.state.gravity)[:, 2])) == pytest.approx(
            [0, 0, 2], abs=0.01
        )


def test_a_steady_command_is_met_on_average_within_its_bound():
    run = planted(held(np.array([[2, 0, 0], [0, 0, -1]]), 3, 0.02))
    run.velocity[:75] = 9  # the first half does not count
    run.velocity[75:, :, 1] += np.resize([1, -1, 0], 75)[:, None]  # nor does sway
    run.velocity[:, 0] += [-0.39, 0.09, -0.09]  # the bounds are 0.4, 0.1 and 0.1
    assert messages(steady=run) == []
    run.velocity[:, 2, 0] -= 0.41
    run.velocity[:, 5, 1] += 0.11
    assert messages(steady=run) == [
        "loose: 1 of 2 steady commands are missed; told forward +2.00, it made forward +1.59",
        "laden: 1 of 2 steady commands are missed; told yaw -1.00, it made sideways +0.11",
    ]
    assert road_trials.read_steady(run, (True, False, True))[5]["passes"]
    assert "damping" in failures(steady=run)[0]["advice"] and "payload" in failures(steady=run)[1]["advice"]
    run.fallen[-1, 1] = True
    assert messages(steady=run)[0].endswith("told yaw -1.00, it fell")


def test_every_change_is_tried_at_eight_moments_of_a_stride():
    commands, phases = road_trials.change_commands(SETUP, BOUNDS), {}
    for step, robot in np.argwhere(np.diff(commands, axis=0).any(axis=-1)):
        change = tuple(commands[step, robot]), tuple(commands[step + 1, robot])
        phases.setdefault(change, []).append((step + 1) * 0.02 * ROBOT.stride_frequency * SETUP.gait.tempo % 1)
    expected = set()
    for axis in range(3):
        stages = [tuple(np.eye(3)[axis] * value) for value in (0, *BOUNDS[:, axis])]
        expected |= {(a, b) for a in stages for b in stages if a != b}
    assert set(phases) == expected and len(expected) == 18
    for moments in phases.values():
        assert np.diff(np.sort(moments)) == pytest.approx([1 / 8] * 7, abs=0.05)


def test_one_fall_in_a_change_fails_and_the_change_is_named():
    run = planted(road_trials.change_commands(SETUP, BOUNDS))
    assert messages(changes=run) == []
    run.fallen[-10:, 24] = True
    assert messages(changes=run) == [
        "loose: 1 of 24 robots fell when the command changed, most from forward -1.00 to standing"
    ]


def test_standing_lifts_no_foot_and_drifts_under_five_centimetres():
    run = planted(np.zeros((300, 2, 3)))
    run.contact[:150], run.qpos[:150, :, 0] = False, 3  # while it comes to rest
    run.qpos[150:, 0, 1] = np.linspace(0, 0.049, 150)
    assert messages(standing=run) == []
    run.contact[200, 1, 2], run.fallen[-1, 5] = False, True
    run.qpos[150:, 3, :2] = np.linspace([0, 0], [0.036, 0.048], 150)
    assert messages(standing=run) == [
        "nominal: told to stand, it lifts 1 of its feet",
        "loose: told to stand, it drifts 6.0 cm in 3 s",
        "laden: told to stand, it falls",
    ]


def test_the_required_push_follows_the_height():
    assert margins.required_push(replace(ROBOT, height=0.4)) == pytest.approx(1.981, abs=1e-3)
    assert margins.required_push(replace(ROBOT, height=0.4, legs=ROBOT.legs[:2])) == pytest.approx(0.495, abs=1e-3)
    assert messages(push=(2, 2.5, 1.9)) == ["laden: the push margin, standing, is 1.90 m/s, under 2"]


def test_the_search_finds_every_edge_and_repeats_no_decided_trial():
    edges, runs = np.arange(-1, 22)[:, None] + [5, -3, 0, 30], np.zeros(4, int)

    def passes(tried, due):
        runs[:] += due.sum(axis=0)
        return tried[:, None] <= edges

    assert margins.highest_passed(passes, np.arange(21), 7, edges.shape, spare=1).tolist() == [0, *range(21), 20]
    assert runs[3] < 0.7 * runs[2]


def test_the_push_margin_is_what_seven_of_eight_directions_survive(monkeypatch):
    limits, kicks = np.full((3, 2, 8), 9.0), np.zeros((48, 2))
    limits[0, 0, :3], limits[1, :, 4], limits[2, 0, 6:], limits[0, 1] = [0.1, 2.34, 3], 0.1, [0.85, 0.75], 1.25

    def fall_at_once(env):
        fell, kicks[:] = np.linalg.norm(kicks, axis=1) > limits.ravel(), 0
        return fell

    def push(env, ids, velocity):
        kicks[ids] = velocity
        assert (velocity @ [1, 1j]) / np.hypot(*velocity.T).clip(1e-9) == pytest.approx(1j ** (ids / 2), abs=0.05)
        assert env.task.command[ids, 0].tolist() == (0.5 * (ids % 16 < 8)).tolist()

    monkeypatch.setattr(Env, "push", push)
    for name, value in {"retire_fallen": fall_at_once, "SETTLE_SECONDS": 0.02, "RECOVERY_SECONDS": 0.02}.items():
        monkeypatch.setattr(margins, name, value)
    commands, top = np.array([[0.5, 0, 0], [0, 0, 0]]), margins.push_levels(ROBOT)[-1]
    found = margins.push_margins(lambda obs: np.zeros((len(obs), 12), np.float32), SETUP, commands, seed=0)
    assert found == [{"nominal": 2.3, "loose": top, "laden": 0.8}, {"nominal": 1.2, "loose": top, "laden": top}]


def test_a_retired_robot_leaves_the_others_alone():
    ends = []
    for out in (False, True):
        with plant_env(SETUP, 1, seed=0) as env:
            retired(env)[1] = out
            for _ in range(5):
                env.advance(np.ones((3, 12), np.float32))
            ends.append(env.state.qpos.copy())
    assert np.array_equal(ends[0][::2], ends[1][::2]) and ends[1][1] == pytest.approx(ROBOT.model.qpos0)


def test_gentle_bounds_the_touchdown_and_the_time_near_a_motors_limit():
    assert [allowed_touchdown(replace(ROBOT, height=h)) for h in (0.1, 1)] == pytest.approx([0.4457, 0.8], abs=1e-4)
    qvel, torque = np.zeros((1, 400, 18)), np.tile(0.94 * ROBOT.torque_limit, (1, 400, 1))
    record = ControlRecord(np.zeros((1, 400, 19)), qvel, torque, None)
    torque[0, :210, 1] = -0.96 * ROBOT.torque_limit[1]  # 10 of the 200 steps that count

    def missed(touchdown):
        return messages(gentle={"touchdown_speed": touchdown, "allowed": 0.8} | read_motors(record, ROBOT))

    assert missed(0.8) == missed(np.nan) == []
    qvel[0, 300:311, 8] = -0.96 * ROBOT.motors.velocity_limit[2]
    assert missed(0.8004) == [
        "nominal: the feet's speed at touchdown is 0.8004 m/s, above 0.8",
        "nominal: the share of time that FL_calf_joint is near its speed limit is 6%, above 5%",
    ]


def test_a_swing_ends_at_the_first_touch_however_light():
    landing, bounce, dragging = [0, 0, 0.2, 0, 0, 0.4, 0.5, 2], [0, 2], [0.1] * 5 + [2]
    assert swing_ends(np.array([2, *landing, *bounce, *dragging]), 0.01) == [5, 15]


def test_each_fault_of_clean_may_occur_in_one_step_of_a_hundred():
    clean = {name: {"share": 0.01, "worst": "knee"} for name in ("ground", "legs", "joints")}
    assert messages(clean=clean) == []
    clean["ground"]["share"] = 0.0101
    assert messages(clean=clean) == [
        "nominal: the share of steps in which more than the feet touch the ground is 1.01%, above 1%; mostly knee"
    ]


def test_costs_of_a_planted_gait():
    robot = replace(ROBOT, motors=replace(ROBOT.motors, velocity_limit=np.full(12, 20.0)))
    qpos, qvel, torque = np.tile(ROBOT.standing_qpos, (2, 400, 1)), np.zeros((2, 400, 18)), np.zeros((2, 400, 12))
    force, lifted = np.full((2, 400, 5, 3), 30.0), ROBOT.legs[0].joints
    other = [joint for joint in range(12) if joint not in lifted][:2]
    qvel[0, :, 0], qvel[0][:, 6 + np.array(other)], torque[0][:, other] = 0.5, 2, [3, -4]  # 14 W
    force[0, 250:300, 0], qvel[0, 299, 2] = 0, -0.7
    force[0, 310:312, 0], qvel[0, 311, 2] = 0, -0.1  # a bounce is no touchdown
    torque[1, 3, 5], qvel[1, 7, 10] = -0.9 * ROBOT.torque_limit[5], -15
    costs = read_costs(ControlRecord(*(a.astype(np.float32) for a in (qpos, qvel, torque, force))), robot, 0.002)
    expected = {"cost_of_transport": 14 / (ROBOT.mass * 9.81 * 0.5), "touchdown_speed": 0.7, "peak_torque_share": 0.9}
    assert costs == pytest.approx(expected | {"peak_joint_speed": 15, "peak_joint_speed_share": 0.75}, rel=1e-5)


@pytest.mark.parametrize("walks", [True, False])
def test_only_a_policy_that_walks_is_tested(walks, monkeypatch):
    monkeypatch.setattr(road_test, "road_test", lambda *_: {"roadworthy": True, "push_margin": 2})
    result = road_test.after_walk_test({"walks": walks}, lambda obs: 0 * obs[:, :12], SETUP)
    assert result.get("shake_margin") == (None if walks else 0.2)
    assert (result["roadworthy"], result["push_margin"]) == ((True, 2) if walks else (False, None))


def test_calm_takes_a_shake_margin_of_40_ms():
    shake = Shake(0.038, 7.04, {"knee": 1, "hip": 0.4}, {"gyro": 1.0})
    assert not failures(calm=replace(shake, margin=0.04).figures())
    (miss,) = failures(calm=shake.figures())
    assert miss["message"] == "the shake margin is under 40 ms: 38 ms, at 7.0 Hz in knee, driven by the gain on gyro"
    assert miss["condition"] == "calm" and "task.randomization.delay (now 0 to 0.035)" in miss["advice"]


def test_a_real_policy_on_a_narrow_range(walking_run):
    policy, setup = walking_run.policy(), walking_run.setup()
    narrow = CommandConfig(forward=(0, 0.6), sideways=(0, 0), yaw=(0, 0))
    setup = replace(setup, settings=replace(setup.settings, commands=narrow))
    result = Velocity.test(policy, setup)
    road, text = result["road"], Velocity.describe(result)
    assert result["walks"] and not result["failures"] and "trained on: forward 0 to 0.6" in text
    assert result["left_out_axes"] == ["sideways", "yaw"]
    assert bool(Velocity.list_failures(result)) != result["roadworthy"]
    assert result["roadworthy"] == (not road["failures"]) and all(f["message"] in text for f in road["failures"])
    strict = result | {"roadworthy": True, "failures": ["too loud"]}  # as a user's subclass may have it
    assert "not roadworthy:\n  - too loud" in Velocity.describe(strict) and "too loud" in Velocity.list_failures(strict)
    assert result["push_margin"] == min(*road["push"]["walking"].values(), *road["push"]["standing"].values())
    assert f"shake margin {1000 * result['shake_margin']:.0f} ms" in text and 0 < result["chatter"] < 0.2
    assert 0.2 < result["push_margin"] < 4 and 0.1 < road["costs"]["cost_of_transport"] < 3

    # The same commands, driven here: with no delay, at the latency margin, and just past it.
    speeds, margin = np.array([0.6, 0.3, 0.12, 0]), result["latency_margin"]
    variation = Variation.nominal(ROBOT, 12)
    variation.delay = np.repeat([0, margin, margin + 0.01], 4)
    with Env.for_testing(setup, 12, max_delay=0.21) as env:
        env.reset(np.arange(12), variation=variation)
        run = follow(policy, env, held(np.outer(np.tile(speeds, 3), [1, 0, 0]), 3, 0.02))
    achieved = run.velocity[75:].mean(axis=0)
    assert achieved[:4] == pytest.approx(np.array([row["achieved"] for row in road["steady"][:4]]), abs=0.01)
    within = (np.abs(achieved - run.command[0]) <= 0.2 + 0.3 * run.command[0]).all(axis=1) & ~run.fallen[-1]
    assert within.reshape(3, 4).all(axis=1).tolist() == [True, True, False] or (margin == 0.2 and within[:8].all())
    assert result["transfer_margin"] >= 1 and "simulated proxy" in text


def test_a_worn_robot_lags_and_differences_its_quantised_encoders():
    with margins.worn_env(SETUP, 1, 2.0) as env:
        np.testing.assert_allclose(
            [env.engine.control.lag, env.engine.control.backlash], [[[0.02] * 12], [[0.04] * 12]]
        )
        step, columns, readings = 2 * np.pi / 512, env.observer.columns()["joint_vel"][0], []
        for _ in range(4):
            env.advance(np.ones((1, 12), np.float32))
            obs = env.observe()
            readings.append(np.rint(env.state.qpos[0, 7:] / step) * step)
    assert np.abs(readings[-1] - readings[-2]).max() > 0
    np.testing.assert_allclose(obs[0, columns], 0.05 * (readings[-1] - readings[-2]) / 0.02, atol=1e-4)
