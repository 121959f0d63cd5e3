"""Play an exported tracking policy on a robot's own model file, without gaitscope.

    gaitscope export RUN
    python examples/deploy_tracking.py RUN/policy.onnx ROBOT.xml

The export holds the reference. This needs deploy_onnx.py beside it.
"""

import argparse
import json
import sys

import mujoco
import numpy as np
from deploy_onnx import Controller, close_loops, load_world


def matrix(quat: np.ndarray) -> np.ndarray:
    mujoco.mju_quat2Mat(rotation := np.zeros(9), quat)
    return rotation.reshape(3, 3)


def play(controller: Controller, file: str) -> dict:
    """Simulate from the clip's first frame, and return whether the trunk strayed, and the joints' RMS error in rad."""
    meta, to_base = controller.meta, controller.to_base
    reference = {name: np.array(rows) for name, rows in meta["reference"].items()}
    model, free, joints = load_world(file, meta)
    data, q, v = mujoco.MjData(model), model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    base_pose, base_velocity = data.joint(free).qpos, data.joint(free).qvel
    start, speed = reference["qpos"][0], reference["qvel"][0]
    base_pose[:3], data.qpos[q], data.qvel[v] = start[:3], start[7:], speed[6:]
    base_velocity[:] = np.r_[speed[:3], speed[3:6] @ to_base]
    mujoco.mju_mat2Quat(base_pose[3:], (matrix(start[3:7]) @ to_base).ravel())
    close_loops(model, data, meta)
    errors, strayed = [], False
    for frame, wanted in enumerate(reference["qpos"][:-1]):
        rotation = matrix(base_pose[3:])  # on a robot, from the IMU, with its yaw set to the clip's at the start
        turn = to_base @ rotation.T @ matrix(wanted[3:7])
        vectors = {"gyro": base_velocity[3:], "gravity": -rotation[2], "base_velocity": base_velocity[:3] @ rotation}
        more = {"clip_orientation": turn[:, :2].T.ravel()}
        controller.act(reference["command"][frame + 1], vectors, data.qpos[q], data.qvel[v], more)
        errors.append(data.qpos[q] - wanted[7:])
        strayed |= bool(abs(base_pose[2] - wanted[2]) > 0.25)
        for _ in range(round(1 / meta["control_rate"] / model.opt.timestep)):
            data.qfrc_applied[v] = controller.torque(data.qpos[q], data.qvel[v])
            mujoco.mj_step(model, data)
    return {"strayed": strayed, "joint_error": round(float(np.sqrt(np.mean(np.square(errors)))), 4)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy", help="the .onnx that `gaitscope export` wrote for a tracking run")
    parser.add_argument("robot", help="the robot's MJCF or URDF file")
    args = parser.parse_args()
    if "reference" not in (controller := Controller(args.policy)).meta:
        sys.exit(f"{args.policy} holds no clip; run it with deploy_onnx.py.")
    print(json.dumps(result := play(controller, args.robot)))
    return int(result["strayed"])


if __name__ == "__main__":
    sys.exit(main())
