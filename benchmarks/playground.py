"""A Go1 run against MuJoCo Playground's joystick policy, under one road test. Needs the `onnx` extra.

    python benchmarks/playground.py RUN go1_policy.onnx

Both drive the run's robot over the run's command ranges, each with its own gains, pose and observations. Playground's
policy also sees the base's true velocity.
"""

import argparse
import dataclasses

import numpy as np
import onnxruntime

import gaitscope
from gaitscope.tasks.rollout import Policy
from gaitscope.tasks.task import Setup
from gaitscope.tasks.terms.observations import OBSERVATIONS
from gaitscope.tasks.velocity.plants import PLANTS
from gaitscope.tasks.velocity.road_test import road_test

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("onnx")
    args = parser.parse_args()
    run = gaitscope.load_run(args.run)
    sides = {"gaitscope": (run.policy(), run.setup()), "Playground": playground(args.onnx, run.setup())}
    print("| policy | plant | worst steady error | mean | push margin, m/s | missed |\n|" + " --- |" * 6)
    for name, (policy, setup) in sides.items():
        road = road_test(policy, setup)["road"]
        for plant in PLANTS:
            rows = [row for row in road["steady"] if row["plant"] == plant]
            errors = np.abs([np.subtract(row["achieved"], row["command"]) for row in rows]).max(axis=1)
            missed = ", ".join(miss["condition"] for miss in road["failures"] if miss["plant"] == plant) or "nothing"
            push = road["push"]["margins"][plant]
            print(f"| {name} | {plant} | {errors.max():.2f} | {errors.mean():.2f} | {push:.1f} | {missed} |")


if __name__ == "__main__":
    main()
