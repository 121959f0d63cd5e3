"""A Go1 run against MuJoCo Playground's joystick policy, in steady errors and pushes. Needs the `onnx` extra.

    python benchmarks/playground.py RUN go1_policy.onnx

Each has its own gains, pose and observations, and Playground's policy also sees the base's true velocity. Both get the
run's command ranges, on the road test's three plants and on Playground's own. That is the Go1 with which its policy
learnt: no damping but the controller's kd of 0.5, Menagerie's joint friction, no speed limits and no delay.
"""

import argparse
import dataclasses
import itertools

import numpy as np
import onnxruntime

import gaitscope
from gaitscope.robots import Robot
from gaitscope.robots.damping import cap_damping
from gaitscope.tasks.rollout import Policy
from gaitscope.tasks.task import Setup
from gaitscope.tasks.terms.observations import OBSERVATIONS
from gaitscope.tasks.velocity import road_trials as trials
from gaitscope.tasks.velocity.commands import cruise_command, steady_commands, trained_bounds
from gaitscope.tasks.velocity.margins import push_margins
from gaitscope.tasks.velocity.plants import PLANTS

JOINTS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
POSE = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)
SENSED = {"base_velocity": 3, "gyro": 3, "gravity": 3, "joint_pos": 12, "joint_vel": 12, "last_action": 12}


def playground(file: str, ours: Setup) -> tuple[Policy, Setup]:
    if ours.robot.joint_names != JOINTS:
        raise SystemExit("The run's robot is not Menagerie's Go1; train one with robot=unitree_go1.")
    gains = {key: np.full(12, value) for key, value in {"kp": 35.0, "kd": 0.5, "action_scale": 0.5}.items()}
    robot = dataclasses.replace(ours.robot, pose=POSE, **gains)
    settings = dataclasses.replace(ours.settings, actor_obs=["command", *SENSED], history=1)
    scale = np.repeat([OBSERVATIONS[name].scale for name in SENSED], list(SENSED.values())).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def policy(obs: np.ndarray) -> np.ndarray:
        rows = np.c_[obs[:, 3:] / scale, obs[:, :3]]
        return np.concatenate([session.run(None, {"obs": row[None]})[0] for row in rows])

    return policy, dataclasses.replace(ours, robot=robot, settings=settings)


def as_playground_has_it(robot: Robot) -> Robot:
    spec = cap_damping(robot, 0).spec.copy()
    for name in robot.joint_names:
        spec.joint(name).frictionloss = 0.2
    motors = dataclasses.replace(robot.motors, velocity_limit=np.full(12, np.inf))
    return dataclasses.replace(robot, spec=spec, model=spec.compile(), motors=motors, delay=None)


def figures(policy: Policy, setup: Setup) -> dict[str, list[str]]:
    """By plant, the cells of the table."""
    bounds, axes, cells = trained_bounds(setup), setup.robot.free_axes, {}
    steady = trials.read_steady(trials.drive_steady(policy, setup, steady_commands(bounds), 0), axes)
    pushes = push_margins(policy, setup, np.array([cruise_command(bounds), np.zeros(3)]), 0, reach=6)
    for plant in PLANTS:
        rows = [row for row in steady if row["plant"] == plant]
        errors = [np.abs(np.subtract(row["achieved"], row["command"])).max() for row in rows if not row["fell"]]
        numbers = [*trials.worst_errors(rows, axes).values(), np.mean(errors), *(margin[plant] for margin in pushes)]
        cells[plant] = [*(f"{number:.2f}" for number in numbers), str(len(rows) - len(errors))]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("onnx")
    args = parser.parse_args()
    run = gaitscope.load_run(args.run)
    sides = {"gaitscope": (run.policy(), run.setup()), "Playground": playground(args.onnx, run.setup())}
    table = {}
    for name, (policy, setup) in sides.items():
        own = figures(policy, dataclasses.replace(setup, robot=as_playground_has_it(setup.robot)))
        table[name] = {"Playground's": own["nominal"]} | figures(policy, setup)
    headings = ["worst steady error, m/s", "rad/s", "mean", "push margin, walking, m/s", "standing", "steady falls"]
    print(f"| plant | policy | {' | '.join(headings)} |\n|" + " --- |" * 8)
    for plant, name in itertools.product(table["gaitscope"], sides):
        print(f"| {plant} | {name} | {' | '.join(table[name][plant])} |")


if __name__ == "__main__":
    main()
