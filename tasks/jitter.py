"""The jitter and the chatter of a recorded trajectory."""

import numpy as np

from ..diagnostics import jitter_scalars, joint_chatter
from ..robots import Robot
from .actions import ACTION_MODES, ActionMode
from .rollout import Trajectory
from .setup import Setup

NO_JITTER = "There is no jitter figure: it is the power above 10 Hz, which needs task.physics.control_rate above 20."


def trajectory_jitter(run: Trajectory, robot: Robot, skip: int = 0) -> dict[str, float]:
    """The `jitter/` tags of all but the first `skip` steps, over the robots that stayed up, if any did.

    They are of the joints that follow a target angle, since a wheel's angle only grows.
    """
    servos = robot.servo_joints
    fast, fast_dt, joints = None, None, run.qpos[skip:, :, 7 + servos]
    if run.fast_joint_pos is not None:
        substeps = len(run.fast_joint_pos) // len(run.qpos)
        fast, fast_dt = run.fast_joint_pos[skip * substeps :, :, servos], run.dt / substeps
    by_motor = run.action.shape[-1] == len(robot.motor_joints)
    actions = run.action[skip:, :, robot.roles[robot.motor_joints] == "motor"] if by_motor else None
    up = None if run.fallen[-1].all() else ~run.fallen[-1]
    return jitter_scalars(
        joints, actions, run.torque[skip:, :, servos], run.dt, robot.names_of(servos), up, fast, fast_dt
    )


def trajectory_chatter(run: Trajectory, setup: Setup) -> float:
    """The chatter in rad, over the robots that stayed up, if any did. Actions must count from the standing pose."""
    up = run.fallen[-1] == run.fallen[-1].all()
    actions, qpos, robot = run.action[1:, up], run.qpos[:-1, up], setup.robot
    rows = (values.reshape(-1, values.shape[-1]) for values in (actions, qpos))
    targets = servo_targets(robot, ACTION_MODES[setup.settings.action](robot), *rows)
    return joint_chatter(targets.reshape(*actions.shape[:2], -1), run.dt).overall


def servo_targets(robot: Robot, mode: ActionMode, action: np.ndarray, qpos: np.ndarray) -> np.ndarray:
    """(N, servos) the target angles of (N, A) actions."""
    return targets_of(robot, mode.control(action, qpos, np.ones((len(action), len(robot.pose)))))


def targets_of(robot: Robot, control: dict[str, np.ndarray]) -> np.ndarray:
    """(N, servos) from the arguments of an engine's step. A feedforward torque counts as the shift that gives it."""
    servos = robot.servo_joints
    shift = control["feedforward"][:, servos] / robot.kp[servos] if "feedforward" in control else 0
    return control["targets"][:, servos] + shift
