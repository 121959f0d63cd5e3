"""The robot YAML: its keys, and reading them."""

import math
import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, shown, unknown
from ..core.files import check_version
from ..core.options import option, section
from ..core.schema import build
from ..core.yaml_reader import read_yaml
from .base import Axis
from .source import is_path, names_a_file

FORMAT_VERSION = 3
MAX_CURVE_POINTS = 32
SHIPPED = Path(__file__).parents[1] / "configs" / "robots"
ROLES = ("motor", "wheel", "passive")  # of the joints that are not locked
CONTROL_KEYS = ("pose", "kp", "kd", "torque_limit", "action_scale")
MODEL_KEYS = {"armature": "dof_armature", "damping": "dof_damping", "friction": "dof_frictionloss"}
SPRING_KEYS = {"spring": "jnt_stiffness", "spring_angle": "qpos_spring"}
MOTOR_KEYS = ("velocity_limit", "stall_torque", "lag", "backlash", "strength")
ENCODER_KEYS = ("encoder_offset", "encoder_step")
PER_JOINT_KEYS = (*CONTROL_KEYS, *MODEL_KEYS, *SPRING_KEYS, *MOTOR_KEYS, *ENCODER_KEYS, "torque_curve")
UNCERTAIN_KEYS = ("damping", "friction", "armature", "encoder_offset", "strength")
EDIT_KEYS = ("mass", "stiff_feet", "payload", "payload_position")  # they change the model
_NO_LIMIT = ("inf", ".inf", "none")


@dataclass
class StatedUncertainty:
    """How far each true value may lie on either side of the stated one, in that value's unit."""

    damping: dict[str, float] = option({}, "N m s/rad.", 0, 1e6)
    friction: dict[str, float] = option({}, "N m.", 0, 1e6)
    armature: dict[str, float] = option({}, "kg m².", 0, 1e6)
    encoder_offset: dict[str, float] = option({}, "rad.", 0, 1)
    strength: dict[str, float] = option({}, "A factor.", 0, 1)
    payload: float = option(0.0, "kg.", 0, 1e6)
    delay: float = option(0.0, "s.", 0, 0.1)


@dataclass
class RobotFile:
    """Whatever it leaves out is inferred from the model. Per-joint keys map joints' names or patterns to values."""

    format_version: int = option(FORMAT_VERSION, "Version of this format.")
    name: str | None = option(None, "The robot's name in reports.")
    model: str = option("", "A built-in name, a Menagerie name, or a path from the YAML's folder.")
    note: str = option("", "A line for training to print, such as where the values come from.")
    forward: Axis | None = option(None, "The axis of the model's base that points forward.")
    up: Axis | None = option(None, "The axis of the model's base that points up.")
    feet: list[str] = option([], "The last body of each leg, toes apart.")
    joints: dict[str, Any] = option({}, "By joint: `motor`, `wheel`, `passive`, `locked`, or an angle to lock at.")
    lock_passive: bool = option(False, "Lock the joints that the model leaves without a motor.")
    xacro_args: dict[str, Any] = option({}, "The values of a xacro file's arguments.")
    stride_frequency: float | None = option(None, "Strides per second of the generated gaits, Hz.", 0.1, 100)
    step_height: float | None = option(None, "How high they lift a foot, m.", 1e-5, 10)
    mass: float | None = option(None, "The whole robot's mass, kg. The base takes the difference.", 1e-3, 1e6)
    payload: float = option(0.0, "A point mass that the base carries beyond that, kg.", -1e6, 1e6)
    payload_position: list[float] = option([], "Its place in the base frame, m; else the base's centre of mass.", -5, 5)
    delay: float | None = option(None, "The measured time from a target to the motor, s.", 0, 0.1)
    stiff_feet: bool = option(False, "Give the feet MuJoCo's default `solimp` in place of the model's.")
    pose: dict[str, float] = option({}, "Standing angle, rad.", -100, 100)
    kp: dict[str, float] = option({}, "Stiffness of the PD control, N m/rad.", 0, 1e7)
    kd: dict[str, float] = option({}, "Damping of the PD control, N m s/rad.", 0, 1e6)
    torque_limit: dict[str, float] = option({}, "Torque limit, N m.", 1e-6, 1e7)
    action_scale: dict[str, float] = option({}, "Target offset per unit of action, rad; rad/s for a wheel.", 1e-6, 100)
    armature: dict[str, float] = option({}, "The rotor's inertia at the joint, kg m².", 0, 1e6)
    damping: dict[str, float] = option({}, "Passive damping, N m s/rad.", 0, 1e6)
    friction: dict[str, float] = option({}, "Dry friction, N m.", 0, 1e6)
    spring: dict[str, float] = option({}, "Stiffness of the joint's own spring, N m/rad.", 0, 1e7)
    spring_angle: dict[str, float] = option({}, "Where that spring is slack, rad.", -100, 100)
    velocity_limit: dict[str, float] = option({}, "Speed at which the torque reaches 0, rad/s; 0 for none.", 0, 1e6)
    stall_torque: dict[str, float] = option({}, "Torque of the torque-speed line at rest, N m.", 1e-6, 1e8)
    torque_curve: Any = option({}, "Points [angle in rad, share of the torque limit].")
    lag: dict[str, float] = option({}, "Time constant of the torque, s.", 0, 1)
    backlash: dict[str, float] = option({}, "The gear's whole play, rad.", 0, 0.5)
    strength: dict[str, float] = option({}, "The torque that a motor gives, over the torque asked of it.", 0.05, 5)
    encoder_offset: dict[str, float] = option({}, "Added to the measured angle, rad.", -1, 1)
    encoder_step: dict[str, float] = option({}, "Resolution of the measured angle, rad; 0 for none.", 0, 0.5)
    imu_tilt: list[float] = option([0.0, 0.0], "Roll and pitch of the IMU against the base, rad.", -0.5, 0.5)
    gyro_bias: list[float] = option([0.0, 0.0, 0.0], "Added to the measured angular velocity, rad/s.", -1, 1)
    uncertainty: StatedUncertainty = section(StatedUncertainty)
    legs: Any = option({}, "Written by `save_robot`: the legs as they were found. The model is then taken as it is.")

    def per_joint(self, key: str, joints: list[str], inferred: np.ndarray | float) -> np.ndarray:
        """(J,) the values of a per-joint key, and `inferred` for the joints that it does not mention."""
        return per_joint(getattr(self, key), key, joints, inferred)

    def states(self, key: str, joints: list[str]) -> np.ndarray:
        """(J,) whether a per-joint key mentions each joint."""
        return ~np.isnan(self.per_joint(key, joints, np.nan))

    def only_for(self, key: str, chosen: list[str], joints: list[str]) -> dict[str, float]:
        """The entries of a per-joint key that concern none of `joints` but the `chosen` ones."""
        return {name: value for name, value in getattr(self, key).items() if set(_named(name, joints)) <= set(chosen)}

    def joint_roles(self, joints: list[str]) -> dict[str, str | float]:
        """What `joints` says of each joint that it mentions. One that has a `kp` under its name is a `motor`."""
        roles = {joints[joint]: role for joint, role in _matches(self.joints, "joints", joints).items()}
        for joint, role in roles.items():
            if role not in (*ROLES, "locked") and not (type(role) in (int, float) and abs(role) <= 2 * math.pi):
                raise InputError(
                    f"'joints.{joint}' must be {', '.join(ROLES)}, locked or an angle in radians, not {shown(role)}."
                )
        return {joint: "motor" for joint in joints if self.kp.get(joint)} | roles

    def forget_joints(self, locked: list[str], joints: list[str]) -> None:
        """Drop the entries of per-joint keys that concern only `locked` joints, and none of `joints`."""
        tables = [getattr(self, key) for key in PER_JOINT_KEYS] + [getattr(self.uncertainty, k) for k in UNCERTAIN_KEYS]
        for table in tables:
            for name in [name for name in table if _named(name, locked) and not _named(name, joints)]:
                del table[name]

    def curves(self, joints: list[str]) -> tuple[np.ndarray, np.ndarray] | None:
        """`torque_curve` as `Motors` holds it. Shorter curves are continued level."""
        given = {joint: _points(value) for joint, value in _matches(self.torque_curve, "torque_curve", joints).items()}
        if all((points[:, 1] == 1).all() for points in given.values()):
            return None
        angles, shares = np.zeros((2, len(joints), max(map(len, given.values()))))
        for joint in range(len(joints)):
            points = given.get(joint, np.array([[0.0, 1.0]]))
            missing = angles.shape[1] - len(points)
            angles[joint] = np.r_[points[:, 0], points[-1, 0] + 1 + np.arange(missing)]
            shares[joint] = np.pad(points[:, 1], (0, missing), "edge")
        return angles, shares


def is_yaml(robot: str | Path) -> bool:
    return Path(robot).suffix.lower() in (".yaml", ".yml")


def stated_by(robot: str | Path) -> RobotFile:
    """What a robot YAML states. A name or a model's file states only the model."""
    if not is_yaml(robot):
        return RobotFile(model=str(robot), name=None if names_a_file(str(robot)) else str(robot))
    stated = read_robot_file(Path(os.path.expanduser(robot)))
    stated.name = stated.name or Path(robot).stem
    return stated


def add_real_values(stated: RobotFile) -> None:
    """Put the values that are shipped for a named robot under those that `stated` has for it."""
    if names_a_file(stated.model) or not (file := SHIPPED / f"{stated.model}.yaml").is_file():
        return
    real = read_robot_file(file)
    stated.note = stated.note or real.note
    for key in PER_JOINT_KEYS:  # shipped keys are all patterns, which a later pattern or a joint's name beats
        own = getattr(stated, key)
        setattr(stated, key, {name: value for name, value in getattr(real, key).items() if name not in own} | own)


def read_robot_file(file: Path) -> RobotFile:
    """A robot YAML, with a `model` path made absolute. One without a version is of the present one."""
    content = read_yaml(file, "robot file")
    version = build(RobotFile, {"format_version": content.get("format_version", FORMAT_VERSION)}).format_version
    check_version(version, FORMAT_VERSION, str(file))
    _for_all_joints(content, (*PER_JOINT_KEYS, "joints"))
    _for_all_joints(content.get("uncertainty"), UNCERTAIN_KEYS)
    for joint, speed in (speeds := content.get("velocity_limit") or {}).items():
        speeds[joint] = 0 if str(speed).lower() in _NO_LIMIT else speed
    stated = build(RobotFile, content)
    for key, parts in (("imu_tilt", ["roll", "pitch"]), ("gyro_bias", "xyz"), ("payload_position", "xyz")):
        if key in content and len(getattr(stated, key)) != len(parts):
            raise InputError(f"'{key}' must be [{', '.join(parts)}], not {shown(content[key])}.")
    if not stated.model:
        raise InputError(f"{file} has no 'model' key; `gaitscope robot check ROBOT` writes a YAML to start from.")
    if is_path(stated.model):
        stated.model = str(file.parent.absolute() / os.path.expanduser(stated.model))
    return stated


def per_joint(given: dict[str, float], key: str, joints: list[str], inferred: np.ndarray | float) -> np.ndarray:
    """(J,) the values `given` by name or pattern under `key`, and `inferred` for the other joints."""
    values = np.full(len(joints), inferred, float)
    for joint, value in _matches(given, key, joints).items():
        values[joint] = value
    return values


def _for_all_joints(content: Any, keys: tuple[str, ...]) -> None:
    """Turn a single value under a per-joint key into a pattern that matches every joint."""
    for key in keys if isinstance(content, dict) else ():
        if content.get(key) is not None and not isinstance(content[key], dict):
            content[key] = {"*": content[key]}


def _named(name: Any, joints: list[str]) -> list[str]:
    return [str(name)] if str(name) in joints else [joint for joint in joints if fnmatchcase(joint, str(name))]


def _matches(given: dict[Any, Any], key: str, joints: list[str]) -> dict[int, Any]:
    """The value for each joint that is mentioned. Its own name beats a pattern, and a later pattern an earlier one."""
    values = {}
    for name, value in sorted(given.items(), key=lambda item: str(item[0]) in joints):
        if not (named := _named(name, joints)):
            raise unknown(f"joint under '{key}':", name, joints)
        values |= {joints.index(joint): value for joint in named}
    return values


def _points(value: Any) -> np.ndarray:
    """(K, 2) one joint's torque curve."""
    try:
        points = np.array(value, float)
    except (TypeError, ValueError):
        points = np.array(math.nan)
    shaped = points.shape[1:] == (2,) and 2 <= len(points) <= MAX_CURVE_POINTS and np.isfinite(points).all()
    if not (shaped and (np.diff(points[:, 0]) > 0).all() and (np.abs(points[:, 1] - 0.5) <= 0.5).all()):
        raise InputError(
            f"'torque_curve' must list 2 to {MAX_CURVE_POINTS} points [angle, share], with rising angles and shares "
            f"from 0 to 1, such as [[-2.7, 0.6], [-1.6, 1]], not {shown(value)}."
        )
    return points
