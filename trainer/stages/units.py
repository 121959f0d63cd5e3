"""What a run's observations and actions mean physically, so that a policy can be moved between runs.

Two runs of one robot may differ in their action scales, their standing poses and the scales of their observations.
"""

from typing import NamedTuple

import numpy as np

from ...tasks.actions import FootImpedance
from ...tasks.environment import Env
from ...tasks.observer import Observer
from ...tasks.terms.observations import OBSERVATIONS
from ..store.parent import Columns, Parent, Units


class Affine(NamedTuple):
    """The map `gain * x + offset`, entry by entry."""

    gain: np.ndarray
    offset: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (self.gain * x + self.offset).astype(np.float32)


def columns_of(observer: Observer) -> Columns:
    return {name: columns.tolist() for name, columns in observer.columns().items()}


def observation_units(env: Env, observer: Observer, from_pose: bool) -> Units:
    """For each column, the gain and the offset that turn it into a quantity that no setting of the robot changes."""
    robot, gain, offset = env.robot, np.ones(observer.size), np.zeros(observer.size)
    relative = {"joint_pos": (1, robot.pose[robot.servo_joints]), "last_action": action_units(env, from_pose)}
    relative |= {"base_height": (robot.height, robot.height), "height_scan": (1, -robot.height)}
    if env.task.actions_from == "reference":  # the command starts with the reference's angles less the pose
        relative["command"] = 1, np.r_[robot.pose, np.zeros(observer.size)][: env.task.command.shape[1]]
    for name, columns in observer.columns().items():
        term = observer.terms[name]
        built_in = name in relative and term.read is OBSERVATIONS[name].read
        factor, offset[columns] = relative[name] if built_in else (1, 0)
        gain[columns] = np.divide(factor, term.scale or 1)
    return [gain.tolist(), offset.tolist()]


def action_units(env: Env, from_pose: bool) -> Units:
    """The gain and the offset that turn an action into targets: for the joints in rad, or for the feet in m."""
    robot = env.robot
    if isinstance(env.actions, FootImpedance):
        return [[float(env.actions.scale)] * env.actions.size, (robot.stance - [0, 0, robot.height]).ravel().tolist()]
    return [values[robot.motor_joints].tolist() for values in (robot.action_scale, robot.pose * from_pose)]


def conversion(source: Units, target: Units) -> Affine:
    """The map from values in the units `source` to the same quantities in the units `target`."""
    (gain, offset), (target_gain, target_offset) = np.array(source), np.array(target)
    usable = target_gain != 0  # a joint with an action scale of 0 ignores its action
    divisor = np.where(usable, target_gain, 1)
    return Affine(np.where(usable & (gain != 0), gain / divisor, 1), usable * (offset - target_offset) / divisor)


def same_command(parent: Parent, env: Env) -> bool:
    """Whether the command means the same to both runs, as in two tasks that both take a velocity."""
    return parent.config.task.name == env.settings.name or parent.command == (env.task.command_meaning() or "")


def to_parent(parent: Parent, use: str, env: Env, observer: Observer, pairs: np.ndarray) -> Affine:
    """The map from the observer's columns `pairs[1]` to `pairs[0]` of the parent's "actor" or "critic"."""
    own = np.array(observation_units(env, observer, parent.from_pose))[:, pairs[1]].tolist()
    return conversion(own, np.array(parent.units[use])[:, pairs[0]].tolist() if parent.units else own)


def from_parent(parent: Parent, env: Env) -> Affine:
    """The map from the parent's actions to this run's."""
    own = action_units(env, parent.from_pose)
    return conversion(parent.units["action"] if parent.units else own, own)
