"""A robot as data: its model, and all that training needs to know about it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import yaml

from ...dynamics import Model
from ..errors import InputError, unknown
from ..files import check_version, replacing
from ..schema import build, option
from ..yaml_reader import read_yaml
from .anatomy import Leg, colliding_geoms, find_legs, find_mirror, joint_ranges, lowest_point, posed
from .gains import GRAVITY, infer_motors
from .source import check_joints, find_model_file, isolate, read_spec, stated_torque_limits
from .stance import sole_height, standing_pose

FORMAT_VERSION = 1
_PER_JOINT = ("pose", "kp", "kd", "torque_limit", "action_scale")


@dataclass
class RobotFile:
    """A robot YAML. Whatever it leaves out is inferred from the model."""

    format_version: int = option(FORMAT_VERSION, "Version of this format.")
    name: str | None = option(None, "The robot's name in reports.")
    model: str = option("", "A built-in name, a Menagerie name, or a path from the YAML's folder.")
    feet: list[str] = option([], "The last body of each leg.")
    pose: dict[str, float] = option({}, "Standing angle per joint, rad.", -100, 100)
    kp: dict[str, float] = option({}, "Stiffness per joint, N m/rad.", 1e-6, 1e7)
    kd: dict[str, float] = option({}, "Damping per joint, N m s/rad.", 0, 1e6)
    torque_limit: dict[str, float] = option({}, "Torque limit per joint, N m.", 1e-6, 1e7)
    action_scale: dict[str, float] = option({}, "Target offset per unit of action, rad.", 1e-6, 100)


@dataclass(frozen=True, eq=False)
class Robot:
    """Per-joint arrays are (J,), in the order of `joint_names`, which is the model's: qpos[7:] and qvel[6:]."""

    name: str
    spec: Any  # MjSpec of the robot alone: no floor, actuators or sensors; a site per foot
    model: Any  # that spec compiled; body 1 is the base
    legs: list[Leg]
    foot_geoms: list[list[str]]  # per leg, the geoms that it stands on
    pose: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_limit: np.ndarray
    action_scale: np.ndarray
    height: float  # of the base when standing, m
    stance: np.ndarray  # (feet, 3) foot sites when standing, from the ground under the base
    mirror: tuple[np.ndarray, np.ndarray] | None  # see `find_mirror`; None for a lopsided robot
    notes: list[str] = field(default_factory=list)  # what was inferred or changed, in words

    @cached_property
    def joint_names(self) -> list[str]:
        return [self.model.joint(joint).name for joint in range(1, self.model.njnt)]

    @cached_property
    def joint_range(self) -> np.ndarray:
        """(J, 2), infinite where a joint has no limits."""
        return joint_ranges(self.model)

    @cached_property
    def dynamics(self) -> Model:
        """The model for `gaitscope.dynamics`."""
        return Model.from_mujoco(self.model)

    @cached_property
    def mass(self) -> float:
        return float(self.model.body_mass.sum())

    @property
    def kind(self) -> str:
        return "biped" if len(self.legs) == 2 else "quadruped"

    @property
    def base(self) -> str:
        return self.model.body(1).name

    @property
    def foot_names(self) -> list[str]:
        return [leg.name for leg in self.legs]

    @property
    def foot_sites(self) -> list[str]:
        return [_site_name(leg) for leg in self.legs]

    @property
    def standing_qpos(self) -> np.ndarray:
        return np.r_[0, 0, self.height, 1, 0, 0, 0, self.pose]

    @property
    def stride_frequency(self) -> float:
        """Strides per second of a pendulum-like gait, Hz."""
        return float(0.42 * np.sqrt(GRAVITY / self.height))

    @property
    def step_height(self) -> float:
        """How high the generated gaits lift a foot, m."""
        return float(np.clip(0.25 * self.height, 0.05, 0.1))


def _site_name(leg: Leg) -> str:
    return f"gaitscope_{leg.name}_foot"


def load_robot(robot: str | Path) -> Robot:
    """A robot from a built-in name, a Menagerie name, an MJCF or URDF file, or a robot YAML."""
    stated, name = RobotFile(model=str(robot)), Path(robot).stem
    if Path(robot).suffix.lower() in (".yaml", ".yml"):
        stated = _read_robot_file(Path(robot).expanduser())
    notes: list[str] = []
    spec = read_spec(find_model_file(stated.model), notes)
    try:
        return _assemble(spec, stated, stated.name or name, notes)
    except InputError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(f"{robot} does not compile as a floating robot: {' '.join(str(error).split())}") from None


def _read_robot_file(file: Path) -> RobotFile:
    content = read_yaml(file, "robot file")
    check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(file))
    stated = build(RobotFile, content)
    if not stated.model:
        raise InputError(f"{file} has no 'model' key; `gaitscope robot check ROBOT` writes a YAML to start from.")
    if Path(stated.model).suffix:
        stated.model = str(file.parent / Path(stated.model).expanduser())
    return stated


def _assemble(spec: Any, stated: RobotFile, name: str, notes: list[str]) -> Robot:
    isolate(spec, name, notes)
    model = spec.compile()
    legs = find_legs(model, name, stated.feet) if _is_tree(model) else []
    check_joints(model, name)
    joints = [model.joint(joint).name for joint in range(1, model.njnt)]

    def overridden(key: str, inferred: np.ndarray) -> np.ndarray:
        given = getattr(stated, key)
        if strangers := [joint for joint in given if joint not in joints]:
            raise unknown(f"joint under '{key}':", strangers[0], joints)
        return np.array([given.get(joint, value) for joint, value in zip(joints, inferred, strict=True)])

    complete = set(stated.pose) >= set(joints)
    pose = overridden("pose", model.qpos0[7:] if complete else standing_pose(model, legs, notes))
    motors = infer_motors(model, legs, pose, stated_torque_limits(model))
    motors = {key: overridden(key, np.array([float(f"{x:.4g}") for x in values])) for key, values in motors.items()}
    for part in [*spec.actuators, *spec.keys]:
        spec.delete(part)
    foot_geoms = [_fit_foot(spec, model, leg, pose, notes) for leg in legs]
    model = spec.compile()
    data = posed(model, pose)
    height = -min(sole_height(model, data, leg) for leg in legs)
    if height <= 0:
        raise InputError(f"{name} does not stand: its feet are above its base. Correct `pose` in a robot YAML.")
    stance = np.array([data.site(_site_name(leg)).xpos + np.array([0, 0, height]) for leg in legs])
    mirror = find_mirror(model, pose, 0.04 * legs[0].length)
    if mirror is None:
        notes.append("The standing robot is not its own mirror image, so mirror symmetry is off.")
    return Robot(
        name, spec, model, legs, foot_geoms, pose, height=height, stance=stance, mirror=mirror, notes=notes, **motors
    )


def _is_tree(model: Any) -> bool:
    """Whether joints and coordinates go one to one, as the search for legs assumes."""
    return model.nq == model.njnt + 6


def _fit_foot(spec: Any, model: Any, leg: Leg, pose: np.ndarray, notes: list[str]) -> list[str]:
    """Give the leg a site in the middle of the geoms that it stands on, and return their names."""
    data, body = posed(model, pose), spec.body(model.body(leg.body).name)
    sole = sole_height(model, data, leg)
    geoms = [g for g in colliding_geoms(model, leg.body) if lowest_point(model, data, g) < sole + 0.012 * leg.length]
    names, centre = [model.geom(geom).name for geom in geoms], leg.tip
    if not geoms:
        names = [_site_name(leg)]
        body.add_geom(name=names[0], size=[0.04 * leg.length, 0, 0], pos=leg.tip, mass=0)
        notes.append(f"The {leg.name} foot has no collision shape; a sphere stands in for it.")
    elif (middle := data.geom_xpos[geoms].mean(axis=0))[2] < sole + 0.15 * leg.length:  # else a shin, used end-on
        centre = (middle - data.xpos[leg.body]) @ data.xmat[leg.body].reshape(3, 3)
    if spec.site(_site_name(leg)) is None:
        body.add_site(name=_site_name(leg), pos=centre, group=5)
    return names


def write_robot_yaml(robot: Robot, file: Path, model: str) -> None:
    """Write all that was inferred as an editable YAML, whose `model` key is the given name or path."""
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": robot.name, "model": model}
    content["feet"] = [robot.model.body(leg.body).name for leg in robot.legs]
    for key in _PER_JOINT:
        values = (round(float(value), 6) + 0.0 for value in getattr(robot, key))
        content[key] = dict(zip(robot.joint_names, values, strict=True))
    with replacing(file) as temporary:
        temporary.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")


def save_robot(robot: Robot, folder: Path) -> Path:
    """Store the robot with its meshes so that `folder` stands alone. Returns the YAML for `load_robot`."""
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "model.mjz") as temporary:
        robot.spec.encode(str(temporary))
    write_robot_yaml(robot, folder / "robot.yaml", "model.mjz")
    return folder / "robot.yaml"
