"""The jitter of a recorded trajectory."""

from ..diagnostics import jitter_scalars
from ..robots import Robot
from .rollout import Trajectory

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
