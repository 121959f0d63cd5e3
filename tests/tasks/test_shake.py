import json
import math
from dataclasses import replace

import numpy as np
import pytest
import yaml

from gaitscope import load_robot
from gaitscope.cli.main import main
from gaitscope.tasks.setup import Setup
from gaitscope.tasks.shake import ShakeMeter, measure_shake, simulated_onset
from gaitscope.tasks.task import Task
from gaitscope.tasks.velocity import TaskConfig, Velocity

ROBOT = load_robot("quadruped")
HIPS = np.array([name.endswith("hip_joint") for name in ROBOT.joint_names])


def setup_of(robot=ROBOT, task=Velocity, **settings):
    return Setup(robot, TaskConfig(**settings), threads=1, task=task)


def feedback(speed=-3.5, angle=-1.0):
    """Further damping from this frame's speeds, stiffness from the last frame's angles, and some of the last action."""
    return lambda obs: speed * obs[:, 21:33] + angle * obs[:, 51:63] + obs[:, 33:45]


class Filtered:
    """A recurrent policy: another one, through a low-pass filter."""

    state_size = 12

    def __init__(self, policy):
        self.policy = policy

    def step(self, obs, state):
        return (action := 0.3 * state + 0.7 * self.policy(obs)), action


class FromTheJoints(Velocity):
    def action_origin(self):
        return self.robot.pose + 0.3 * self.state.joint_offset


LAGGING = replace(ROBOT, motors=replace(ROBOT.motors, lag=np.full(12, 0.01)))
VARIANTS = {
    "recurrent": (setup_of(), Filtered(feedback(-5))),
    "lag-and-origin": (setup_of(LAGGING, FromTheJoints), feedback(-3)),
    "impedance": (
        setup_of(action="impedance", actor_obs=["base_velocity", "base_height"]),
        lambda obs: (3 * obs[:, 2:3] + 5 * obs[:, 3:]) * np.tile([0, 0, 1], 4),
    ),
    "stateful-term": (setup_of(actor_obs=["mean_yaw_error"]), lambda obs: 6 * obs * HIPS * np.repeat([1, -1], 6)),
}


@pytest.mark.parametrize(("setup", "policy"), VARIANTS.values(), ids=VARIANTS)
def test_the_margin_is_the_delay_at_which_the_simulated_robot_shakes(setup, policy):
    predicted, simulated = measure_shake(policy, setup), simulated_onset(policy, setup)
    assert 0 < predicted.margin < 0.12
    assert predicted.margin == pytest.approx(simulated.margin, abs=0.0041)
    assert predicted.frequency == pytest.approx(simulated.frequency, abs=0.4)
    assert simulated.amplitudes[predicted.joints[0]] > 0.7


@pytest.fixture(scope="module")
def meter():
    with ShakeMeter(setup_of()) as meter:
        yield meter


def test_a_policy_that_shakes_or_falls_without_a_delay_has_no_margin_left(meter):
    calm = meter.measure(feedback())
    knee = np.array([name == "RL_calf_joint" for name in ROBOT.joint_names])
    shaking = meter.measure(feedback(-1 - 60.0 * knee))
    assert (shaking.margin, shaking.joints[0], shaking.inputs[0]) == (0, "RL_calf_joint", "joint_vel")
    falling = meter.measure(lambda obs: np.tile(10.0 * HIPS, (len(obs), 1)))
    assert falling.margin == 0 and math.isnan(falling.frequency) and "falls" in falling.note
    assert meter.measure(feedback()) == calm  # whatever came between


class Bobbing:
    """It never rests, and has the feedback of another policy. Its state is the time."""

    state_size = 1

    def __init__(self, policy):
        self.policy = policy

    def step(self, obs, time):
        return self.policy(obs) + 0.1 * np.sin(2 * np.pi * 1.5 * time) * ~HIPS, time + 0.02


def test_without_a_point_of_rest_the_margin_is_simulated_on_request(meter):
    resting = feedback(-4.3)
    assert meter.measure(Bobbing(resting)).figures()["shake_margin"] is None
    found, expected = meter.measure(Bobbing(resting), simulate=True), meter.measure(resting)
    assert "it keeps moving" in found.note and found.margin == pytest.approx(expected.margin, abs=0.0061)


def test_a_stride_whose_knees_bend_twice_is_no_shaking(meter):
    class Stepping(Bobbing):
        def step(self, obs, time):
            turn, diagonal = 2 * np.pi * 3 * time, np.repeat([1, -1, -1, 1], 3)
            return (0.8 * np.sin(turn) * diagonal + 0.8 * np.sin(2 * turn)) * np.tile([0, -0.5, 1], 4), time + 0.02

    assert meter.measure(Stepping(None)).note == "told to stand, it keeps stepping"


def test_noise_is_not_taken_for_gain(meter):
    rng = np.random.default_rng(0)
    found = meter.measure(lambda obs: 1e-3 * rng.normal(size=(len(obs), 12)))
    assert math.isnan(found.margin) and "random" in found.note


def test_a_task_that_cannot_say_stand_has_none():
    class Reaching(Task):
        command_size = 3

    assert "no command to stand" in measure_shake(None, setup_of(task=Reaching)).note


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """`feedback` as another trainer would have it: other scales, another order of joints, the oldest frame first."""
    from onnx import TensorProto, helper, numpy_helper, save

    folder, order = tmp_path_factory.mktemp("foreign"), np.roll(np.arange(12), 4)
    gains = np.zeros((2 * (12 + 3 + 2 + 12 + 12), 12), np.float32)
    gains[:12], gains[46:58], gains[70:] = -np.eye(12), np.diag(-0.1 * (7 - 3.5 * HIPS[order])), 0.25 * np.eye(12)
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, n])] for name, n in (("x", 82), ("y", 12))]
    nodes, weights = [helper.make_node("MatMul", ["x", "w"], ["y"])], [numpy_helper.from_array(gains, "w")]
    graph = helper.make_graph(nodes, "policy", *ports, weights)
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), folder / "policy.onnx")
    keys = ("pose", "kp", "kd", "action_scale")
    robot = {key: dict(zip(ROBOT.joint_names, getattr(ROBOT, key).tolist(), strict=True)) for key in keys}
    (folder / "robot.yaml").write_text(yaml.safe_dump({"model": "quadruped"} | robot))
    (folder / "bare.yaml").write_text("model: quadruped\nkp: 30")
    description = {
        "robot": "robot.yaml",
        "rate": 50,
        "joints": [ROBOT.joint_names[joint] for joint in order],
        "inputs": ["joint_pos", "command", [0, 1], "joint_vel", "last_action"],
        "scales": {"joint_vel": 0.5},
        "history": 2,
        "history_order": "oldest_first",
        "history_by": "input",
    }

    def diagnose(*words, **changes):
        (folder / "inputs.yaml").write_text(yaml.safe_dump(description | changes))
        return main(["diagnose", str(folder / "policy.onnx"), str(folder / "inputs.yaml"), *map(str, words)])

    return diagnose


def test_a_described_onnx_policy_has_the_margin_of_the_same_policy_here(foreign, meter, capsys, tmp_path):
    assert foreign("--json", "--plot", tmp_path / "modes.svg") == 0
    found, own = json.loads(capsys.readouterr().out), meter.measure(feedback(-7 + 3.5 * HIPS))
    assert found["shake_margin"] == own.margin and set(found["shake_joints"]) == set(own.joints)
    assert found["shake_frequency"] == pytest.approx(own.frequency, abs=0.05)
    assert found["shake_gains"]["joint_vel"] == pytest.approx(own.gains["joint_vel"], rel=0.05)
    assert found["simulated_onset"]["shake_margin"] == pytest.approx(own.margin, abs=0.0041)
    assert f"onset: {1000 * own.margin:.0f} ms" in (tmp_path / "modes.svg").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"history": 1}, "takes 82 inputs, and"),
        ({"history_order": None, "rate": None}, "does not state rate, history_order"),
        ({"inputs": ["giro"]}, "gyro"),
        ({"inputs": ["gyro", ["a"]]}, "holds constants"),
        ({"scales": {"gyro": 0.25}}, "under 'scales'"),
        ({"robot": "bare.yaml"}, "every joint's pose, kd, action_scale"),
        ({"robot": "quadruped"}, "'robot' must be a YAML"),
        ({"joints": ROBOT.joint_names[1:]}, f"must list {ROBOT.joint_names[0]} once"),
    ],
)
def test_a_description_that_leaves_doubt_is_refused(foreign, capsys, changes, message):
    assert foreign(**changes) == 2
    assert message in capsys.readouterr().err
