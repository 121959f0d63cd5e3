"""A robot as data: its model, and all that training needs to know about it."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ..core.errors import InputError, unknown
from ..core.files import check_version, replacing
from ..core.schema import build, option
from ..core.yaml_reader import dump_yaml, read_yaml
from ..dynamics import Model
from .anatomy import Leg, find_legs, find_mirror, joint_ranges, posed
from .base import FILE_FRAME, UPRIGHT, Axis, find_axes, give_base_its_mass, turn_base
from .contacts import check_on_its_feet, exclude_overlaps, fit_foot, site_name
from .gains import GRAVITY, infer_motors
from .isolation import isolate
from .source import find_model_file, is_path, noting_warnings, read_spec
from .stance import sole_height, standing_pose

FORMAT_VERSION = 1
_PER_JOINT = ("pose", "kp", "kd", "torque_limit", "action_scale")


@dataclass
class RobotFile:
    """A robot YAML. Whatever it leaves out is inferred from the model."""

    format_version: int = option(FORMAT_VERSION, "Version of this format.")
    name: str | None = option(None, "The robot's name in reports.")
    model: str = option("", "A built-in name, a Menagerie name, or a path from the YAML's folder.")
    forward: Axis | None = option(None, "The axis of the model's base that points forward.")
    up: Axis | None = option(None, "The axis of the model's base that points up.")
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
    spec: mujoco.MjSpec  # MjSpec of the robot alone: no floor, actuators or sensors; a site per foot
    model: mujoco.MjModel  # that spec compiled; body 1 is the base
    dynamics: Model  # the same for `gaitscope.dynamics`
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
    axes: tuple[str, str] = UPRIGHT  # forward and up in the file that was loaded; in `model` they are +x and +z

    @cached_property
    def joint_names(self) -> list[str]:
        return [self.model.joint(joint).name for joint in range(1, self.model.njnt)]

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
        return "biped" if len(self.legs) == 2 else "quadruped"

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
    def standing_qpos(self) -> np.ndarray:
        return np.r_[0, 0, self.height, 1, 0, 0, 0, self.pose]

    @property
    def stride_frequency(self) -> float:
        """Strides per second of a pendulum-like gait, Hz. Under the floor, a tall robot sways too widely."""
        return max(float(0.42 * np.sqrt(GRAVITY / self.height)), 1.65)

    @property
    def step_height(self) -> float:
        """How high the generated gaits lift a foot, m."""
        return float(np.clip(0.25 * self.height, 0.05, 0.1))


def load_robot(robot: str | Path) -> Robot:
    """A robot from a built-in name, a Menagerie name, an MJCF or URDF file, or a robot YAML."""
    stated, name = RobotFile(model=str(robot)), Path(robot).stem
    if Path(robot).suffix.lower() in (".yaml", ".yml"):
        stated = read_robot_file(Path(os.path.expanduser(robot)))
    notes: list[str] = []
    try:
        with noting_warnings(notes):
            return _assemble(read_spec(find_model_file(stated.model), notes), stated, stated.name or name, notes)
    except InputError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(f"{robot} does not compile as a floating robot: {' '.join(str(error).split())}") from None


def read_robot_file(file: Path) -> RobotFile:
    """A robot YAML, with a `model` path made absolute."""
    content = read_yaml(file, "robot file")
    check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(file))
    stated = build(RobotFile, content)
    if not stated.model:
        raise InputError(f"{file} has no 'model' key; `gaitscope robot check ROBOT` writes a YAML to start from.")
    if is_path(stated.model):
        stated.model = str(file.parent.absolute() / os.path.expanduser(stated.model))
    return stated


def _assemble(spec: mujoco.MjSpec, stated: RobotFile, name: str, notes: list[str]) -> Robot:
    removed = isolate(spec, name, notes)
    model = spec.compile()
    if not model.body_mass.sum() > 1e-3:
        raise InputError(f"{name} weighs less than a gram; state the masses of its links.")
    joints = [model.joint(joint).name for joint in range(1, model.njnt)]
    keyframes = {key: np.array([angles[joint] for joint in joints]) for key, angles in removed.keyframes.items()}
    axes = find_axes(model, list(keyframes.values()), stated.feet, (stated.forward, stated.up), notes)
    model = give_base_its_mass(spec, turn_base(spec, model, axes))
    legs = find_legs(model, name, stated.feet)

    def overridden(key: str, inferred: np.ndarray) -> np.ndarray:
        given = getattr(stated, key)
        if strangers := [joint for joint in given if joint not in joints]:
            raise unknown(f"joint under '{key}':", strangers[0], joints)
        return np.array([given.get(joint, value) for joint, value in zip(joints, inferred, strict=True)])

    complete = set(stated.pose) >= set(joints)
    pose = overridden("pose", model.qpos0[7:] if complete else standing_pose(model, legs, keyframes, notes))
    if not stated.feet:
        check_on_its_feet(model, legs, pose, name)
    _refuse_coupled_legs(model, legs, removed.coupled, name)
    motors = infer_motors(model, legs, pose, np.array([removed.torque_limits[joint] for joint in joints]))
    if not (np.isfinite([pose, *motors.values()]).all() and (motors["kp"] >= 1e-6).all()):
        raise InputError(f"{name} has a NaN or a joint that moves next to no mass; check its inertias and sizes.")
    motors = {key: overridden(key, np.array([float(f"{x:.4g}") for x in values])) for key, values in motors.items()}
    foot_geoms = [fit_foot(spec, model, leg, pose, notes) for leg in legs]
    model = exclude_overlaps(spec, pose, notes)
    data = posed(model, pose)
    height = -min(sole_height(model, data, leg) for leg in legs)
    if not height > 0:
        raise InputError(f"{name} does not stand: its feet are above its base. Correct `pose` in a robot YAML.")
    stance = np.array([data.site(site_name(leg)).xpos + np.array([0, 0, height]) for leg in legs])
    mirror = find_mirror(model, pose, 0.04 * legs[0].length)
    if mirror is None:
        notes.append("The standing robot is not its own mirror image, so mirror symmetry is off.")
    found = {"height": height, "stance": stance, "mirror": mirror, "notes": notes, "axes": axes}
    return Robot(name, spec, model, Model.from_mujoco(model), legs, foot_geoms, pose, **motors, **found)


def _refuse_coupled_legs(model: mujoco.MjModel, legs: list[Leg], coupled: dict[str, str], name: str) -> None:
    in_legs = {model.jnt_bodyid[joint + 1] for leg in legs for joint in leg.joints}
    for joint, body in coupled.items():
        if model.body(body).weldid[0] in in_legs:
            raise InputError(
                f"{name} is no legged robot that gaitscope can train: '{joint}', in a limb taken for a leg, mimics "
                "another joint. If it is a leg, remove the coupling or make the joint fixed."
            )


def robot_yaml(robot: Robot, model: str) -> str:
    """All that was inferred as an editable YAML, whose `model` key is the given name or path."""
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": robot.name, "model": model}
    content["forward"], content["up"] = robot.axes
    content["feet"] = [robot.model.body(leg.body).name for leg in robot.legs]
    for key in _PER_JOINT:
        values = (robot.pose.round(6) + 0.0 if key == "pose" else getattr(robot, key)).tolist()
        content[key] = dict(zip(robot.joint_names, values, strict=True))
    return dump_yaml(content)


def write_robot_yaml(robot: Robot, file: Path, model: str) -> None:
    with replacing(file) as temporary:
        temporary.write_text(robot_yaml(robot, model), encoding="utf-8")


def save_robot(robot: Robot, folder: Path) -> Path:
    """Store the robot with its meshes so that `folder` stands alone. Returns the YAML for `load_robot`."""
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "model.mjz") as temporary:
        robot.spec.encode(str(temporary))
    write_robot_yaml(replace(robot, axes=UPRIGHT), folder / "robot.yaml", "model.mjz")
    return folder / "robot.yaml"
