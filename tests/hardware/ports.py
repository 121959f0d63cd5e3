"""The deployment example on plain MuJoCo, with the mistakes that ports make."""

import runpy
from collections import deque
from pathlib import Path

import mujoco
import numpy as np

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "deploy_onnx.py"))


def same(values):
    return values


def run_port(
    export,
    robot_file,
    file,
    *,
    change=same,
    read=same,
    read_speed=None,
    send=same,
    gyro=same,
    logs_truth=False,
    delay=0.0,
    period=1.0,
    seconds=4.0,
    plant=same,
    command=(0.5, 0.0, 0.2),
):
    """Walk and write the log. By default the log holds what the port believes; with `logs_truth`, what the robot does.

    `change` edits the controller, `read` and `send` the joints' values on their way in and out, and `plant` the model.
    `delay` is from the logged target to the motor, in s, and `period` is a factor on the loop's.
    """
    controller = EXAMPLE["Controller"](str(export))
    meta = controller.meta
    model, free, joints = EXAMPLE["load_world"](str(robot_file), meta)
    plant(model)
    data, q, v = mujoco.MjData(model), model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    base, rotation = data.joint(free), np.zeros((3, 3))
    base.qpos[:7], data.qpos[q] = [0, 0, meta["base"]["height"], 1, 0, 0, 0], controller.pose
    pending = deque([controller.pose] * round(delay / model.opt.timestep))
    change(controller)
    with open(file, "w", newline="") as stream:
        log = EXAMPLE["Log"](stream, controller)
        while data.time < seconds:
            mujoco.mju_quat2Mat(rotation.ravel(), base.qpos[3:])
            truth = data.qpos[q], data.qvel[v]
            belief = read(truth[0]), (read_speed or read)(truth[1])
            controller.act(np.array(command), {"gyro": gyro(base.qvel[3:]), "gravity": -rotation[2]}, *belief)
            down = [abs(data.sensor(f"ground_{foot}").data[2]) > 1 for foot in range(len(meta["feet"]))]
            log.write(data.time, *(truth if logs_truth else belief), down)
            for _ in range(round(period / meta["control_rate"] / model.opt.timestep)):
                pending.append(send(controller.targets()))
                torque = controller.kp * (pending.popleft() - data.qpos[q]) - controller.kd * data.qvel[v]
                data.qfrc_applied[v] = torque.clip(-controller.limit, controller.limit)
                mujoco.mj_step(model, data)
    return file
