"""The shape of a policy's inputs and outputs, as plain values. A run stores it, so its policy needs no simulator."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..robots import Robot
from .actions import ActionMode
from .observer import Observer
from .terms.observations import Mirror, Mirrors, mirror_among

Signs = tuple[float, ...] | None


@dataclass(frozen=True)
class Vector:
    size: int
    # Its left-right mirror image, as lists of sources and signs; why there is none; or None for a lopsided robot.
    mirror: list[list[float]] | str | None

    def reflection(self) -> list[list[float]] | None:
        if isinstance(self.mirror, str):
            raise InputError(self.mirror)
        return self.mirror


@dataclass(frozen=True)
class Layout:
    actor: Vector
    critic: Vector
    action: Vector
    groups: dict[str, list[int]]  # the actor's columns, by term
    leg_actions: list[list[int]]  # per leg, its entries of the action

    @staticmethod
    def of(robot: Robot, actor: Observer, critic: Observer, actions: ActionMode, signs: Signs) -> "Layout":
        """`signs` are the task's `command_signs`."""
        mirrors = None
        if robot.mirror is not None:
            feet = np.arange(len(robot.legs)) ^ 1, np.ones(len(robot.legs))
            command = None if signs is None else (np.arange(len(signs)), np.array(signs))
            motors, servos = (mirror_among(robot.mirror, joints) for joints in (robot.motor_joints, robot.servo_joints))
            mirrors = Mirrors(robot.mirror, feet, actions.mirror(robot.mirror, feet), command, motors, servos)
        groups = {name: columns.ravel().tolist() for name, columns in actor.columns().items()}
        action = Vector(actions.size, mirrors and _lists(mirrors.actions))
        legs = [[int(index) for index in leg] for leg in actions.leg_actions]
        return Layout(_vector(actor, mirrors), _vector(critic, mirrors), action, groups, legs)

    @staticmethod
    def from_plain(values: dict) -> "Layout":
        """The reverse of `dataclasses.asdict`."""
        vectors = (Vector(**values[name]) for name in ("actor", "critic", "action"))
        return Layout(*vectors, groups=values["groups"], leg_actions=values["leg_actions"])


def _lists(mirror: Mirror) -> list[list[float]]:
    return [np.asarray(part).tolist() for part in mirror]


def _vector(observer: Observer, mirrors: Mirrors | None) -> Vector:
    try:
        return Vector(observer.size, mirrors and _lists(observer.mirror(mirrors)))
    except InputError as error:  # it matters only to a network that is to be mirrored
        return Vector(observer.size, str(error))
