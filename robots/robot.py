"""A robot as data: its model, and all that training needs to know about it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import mujoco
import numpy as np

from ..core.errors import InputError
from ..dynamics import Model
from .anatomy import Leg, extent, joint_names, joint_ranges, posed
from .base import FILE_FRAME, UPRIGHT
from .contacts import site_name
from .linkage import Linkage
from .motors import Motors, Sensors, Uncertainty
from .notes import Caution, listing_where
from .stride import free_axes, natural_stride

_KINDS = {2: "biped", 4: "quadruped", 6: "hexapod", 8: "octopod"}


@dataclass(frozen=True, eq=False)
class Robot:
    """Per-joint arrays are (J,), in the order of `joint_names`, which is the model's: qpos[7:] and qvel[6:].

    Each joint has a role. A `motor` follows a target angle. A `wheel` follows a target speed, with a torque of
    kd (target - qdot). A `passive` joint has no action and no encoder. Gains that a role does not use are 0.
    """

    name: str
    spec: mujoco.MjSpec  # the robot alone: no floor, actuators or sensors; a site per foot
    model: mujoco.MjModel  # that spec compiled; body 1 is the base
    dynamics: Model  # the same for `gaitscope.dynamics`
    legs: list[Leg]  # in pairs from front to rear, left before right: leg i mirrors leg i ^ 1
    foot_geoms: list[list[str]]  # per leg, the geoms that it stands on
    pose: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_limit: np.ndarray
    action_scale: np.ndarray
    height: float  # of the base when standing, m
    stance: np.ndarray  # (feet, 3) foot sites when standing: x and y from the base, z from the foot's own sole
    mirror: tuple[np.ndarray, np.ndarray] | None  # see `find_mirror`; None for a lopsided robot
    notes: list[str] = field(default_factory=list)  # what was inferred or changed, in words
    axes: tuple[str, str] = UPRIGHT  # forward and up in the file that was loaded; in `model` they are +x and +z
    motors: Motors = cast(Motors, None)  # these two are ideal ones unless given
    sensors: Sensors = cast(Sensors, None)
    stride: tuple[float, float] | None = None  # `stride_frequency` and `step_height`, unless its size decides
    edits: dict[str, Any] = field(default_factory=dict)  # the YAML keys whose effect `spec` already holds
    delay: float | None = None  # from a target to the motor, s; None if it was not measured
    uncertainty: Uncertainty = cast(Uncertainty, None)
    note: str = ""  # the YAML's own line on where its values come from
    roles: np.ndarray = cast(np.ndarray, None)  # (J,) strings; all are `motor` unless given

    def __post_init__(self) -> None:
        if self.roles is None:
            object.__setattr__(self, "roles", np.full(len(self.pose), "motor"))
        motors = self.motors or Motors.ideal(self.torque_limit)
        stall = np.where(np.isinf(motors.velocity_limit), self.torque_limit, motors.stall_torque)
        object.__setattr__(self, "motors", replace(motors, stall_torque=stall))
        object.__setattr__(self, "sensors", self.sensors or Sensors.ideal(len(self.pose)))
        object.__setattr__(self, "uncertainty", self.uncertainty or Uncertainty.none(len(self.pose)))

    @property
    def warnings(self) -> list[str]:
        """The notes that training should print: where the robot differs from its file, or is in doubt."""
        return [str(note) for note in self.notes if isinstance(note, Caution)]

    @cached_property
    def joint_names(self) -> list[str]:
        return joint_names(self.model)

    @cached_property
    def motor_joints(self) -> np.ndarray:
        """(M,) the joints that have a motor, wheels too. Each has an action, and its speed is measured."""
        return np.flatnonzero(self.roles != "passive")

    @cached_property
    def servo_joints(self) -> np.ndarray:
        """(S,) the joints that follow a target angle. Only their angles are measured."""
        return np.flatnonzero(self.roles == "motor")

    @cached_property
    def wheel_joints(self) -> np.ndarray:
        """The joints that follow a target speed."""
        return np.flatnonzero(self.roles == "wheel")

    @cached_property
    def linkage(self) -> Linkage:
        """The gears and closed loops of its legs, which are the equalities of `model`."""
        return Linkage(self.model, self.roles == "passive")

    @cached_property
    def leg_drivers(self) -> list[np.ndarray]:
        """For each leg, the joints that place its foot: `leg.joints`, with motors in place of their followers."""
        return self.linkage.drivers(self.legs)

    @cached_property
    def leg_of_body(self) -> np.ndarray:
        """(bodies,) the leg that each is part of, or -1. Cranks, rods and pinions belong to the leg that they drive."""
        model, owner = self.model, np.full(self.model.nbody, -1)
        for index, (leg, joints) in enumerate(zip(self.legs, self.linkage.members(self.legs), strict=True)):
            owner[model.jnt_bodyid[np.r_[leg.joints[0], joints] + 1]] = index
        for body in np.flatnonzero(owner < 0):
            owner[body] = owner[model.body_parentid[body]]
        return owner

    def names_of(self, joints: np.ndarray) -> list[str]:
        return [self.joint_names[joint] for joint in joints]

    def require_servos(self, what: str, allow: tuple[str, ...] = ()) -> None:
        """Refuse `what`, such as a command, if any joint has a role other than `motor` and those in `allow`."""
        for role, label in {"wheel": "wheels", "passive": "passive joints"}.items():
            if role not in allow and (names := listing_where(self.joint_names, self.roles == role)):
                raise InputError(
                    f"{what} does not work with {label}, and {self.name} has {names}. "
                    "To go without them, make them `locked` under `joints` in a robot YAML."
                )

    @property
    def has_wheels(self) -> bool:
        """Whether its feet are wheels, driven or not."""
        return self.legs[0].wheel is not None

    @property
    def rolls(self) -> bool:
        """Whether its wheels drive it, so that it steps only where it `must_step`."""
        return self.has_wheels and len(self.wheel_joints) > 0

    @cached_property
    def turning_radius(self) -> float:
        """Of the tightest curve that it rolls through, m: its wheels then skid by 0.1 rad. 0 for a single axle."""
        return 0.0 if self.is_biped else round(5 * float(np.ptp(self.stance[:, 0])), 2)

    def must_step(self, command: np.ndarray, tolerance: float) -> np.ndarray:
        """(n,) whether rolling would miss (n, 3) forward, sideways and yaw speeds by over `tolerance` m/s."""
        size = np.abs(command)
        return (size[:, 1] > tolerance) | (size[:, 2] * self.turning_radius > size[:, 0] + tolerance)

    @cached_property
    def wheel_radius(self) -> np.ndarray:
        """(feet,) m; 0 without wheels."""
        return np.array([self.model.geom(geoms[0]).size[0] * self.has_wheels for geoms in self.foot_geoms])

    @cached_property
    def joint_range(self) -> np.ndarray:
        """(J, 2), infinite where a joint has no limits."""
        return joint_ranges(self.model)

    @cached_property
    def mass(self) -> float:
        return float(self.model.body_mass.sum())

    @property
    def is_biped(self) -> bool:
        """Two legs cannot stand still without balancing, so tests and defaults are gentler with them."""
        return len(self.legs) == 2

    @property
    def kind(self) -> str:
        return _KINDS.get(len(self.legs), f"{len(self.legs)}-legged robot")

    @cached_property
    def free_axes(self) -> tuple[bool, bool, bool]:
        """Whether its joints can move it forward, sideways and in yaw, without a foot having to slip."""
        return free_axes(self.model, self.legs, self.pose)

    @property
    def base(self) -> str:
        return self.model.body(1).name

    @property
    def file_frame(self) -> np.ndarray:
        """(3, 3) turns a vector from the base frame of the original file into that of `model`."""
        if mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_SITE, FILE_FRAME) < 0:
            return np.eye(3)
        return posed(self.model, self.pose).site(FILE_FRAME).xmat.reshape(3, 3).round() + 0.0

    @property
    def foot_names(self) -> list[str]:
        return [leg.name for leg in self.legs]

    @property
    def foot_sites(self) -> list[str]:
        return [site_name(leg) for leg in self.legs]

    @property
    def stance_width(self) -> np.ndarray:
        """(pairs,) the sideways distance of a left foot from its right one when standing, m."""
        return self.stance[::2, 1] - self.stance[1::2, 1]

    @cached_property
    def foot_room(self) -> np.ndarray:
        """(pairs,) the sideways gap between the shapes of a left foot and its right one when standing, m."""
        model, data, inward = self.model, posed(self.model, self.pose), np.array([[0, -1.0, 0], [0, 1.0, 0]])
        edges = [
            max(extent(model, data, model.geom(geom).id, inward[foot % 2]) for geom in geoms)
            for foot, geoms in enumerate(self.foot_geoms)
        ]
        return np.maximum(-np.reshape(edges, (-1, 2)).sum(axis=1), 0)

    @property
    def standing_qpos(self) -> np.ndarray:
        return np.r_[0, 0, self.height, 1, 0, 0, 0, self.pose]

    @property
    def stride_frequency(self) -> float:
        """Strides per second of the generated gaits, Hz."""
        return (self.stride or natural_stride(self.height, self.legs[0].length))[0]

    @property
    def step_height(self) -> float:
        """How high the generated gaits lift a foot, m."""
        return (self.stride or natural_stride(self.height, self.legs[0].length))[1]
