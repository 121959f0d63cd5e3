"""A robot with less passive damping than its file gives."""

from dataclasses import replace

from ..dynamics import Model
from .notes import Caution, listing_where
from .robot import Robot


def cap_damping(robot: Robot, limit: float) -> Robot:
    """With each joint's passive damping at `limit` at most, N m s/rad, and a warning where that changes any."""
    damping = robot.model.dof_damping[6:]
    if not (capped := listing_where(robot.joint_names, damping > limit)):
        return robot
    spec = robot.spec.copy()
    for name, own in zip(robot.joint_names, damping, strict=True):
        spec.joint(name).damping[0] = min(own, limit)
    note = Caution(
        f"The passive damping of {capped} is capped at {limit:g} N m s/rad, from up to {damping.max():.3g}. "
        "Set max_damping=null if the real joints have that much."
    )
    model = spec.compile()
    return replace(robot, spec=spec, model=model, dynamics=Model.from_mujoco(model), notes=[*robot.notes, note])
