"""From a name or a file to a `Robot`, step by step.

A YAML of format version 1 gets the rules of that version wherever a step takes `v1`, and nothing in its model is
mended, so that it stays the robot that it was. Nor is a saved robot's model mended again.
"""

import os
from pathlib import Path

import mujoco
import numpy as np

from ..core.errors import InputError
from ..core.text import printable
from ..dynamics import Model
from .actuators import Drives, read_drives, read_drives_v1
from .anatomy import Leg, find_mirror, joint_names, posed
from .base import UPRIGHT, add_payload, centre_base, give_base_its_mass, set_mass, turn_base
from .contacts import check_on_its_feet, exclude_overlaps, fit_foot, site_name, stiffen
from .control import apply_passive_keys, choose_control, choose_motors, choose_sensors, choose_uncertainty
from .couplings import blame_couplings, refuse_coupled_legs
from .fidelity import compare_with_file, note_doubts
from .heading import find_axes
from .isolation import isolate
from .legs import find_legs, stored_legs
from .limbs import find_limbs, find_wheels
from .notes import Caution, listing
from .robot import Robot
from .robot_file import EDIT_KEYS, RobotFile, read_robot_file
from .source import default_name, find_model_file, names_a_file, noting_warnings, read_spec
from .stance import sole_height, standing_pose
from .stride import natural_stride, stride_v1, top_speed


def load_robot(robot: str | Path, trust: bool = False) -> Robot:
    """A robot from a built-in or Menagerie name, an MJCF, URDF or xacro file, or a robot YAML.

    xacro runs the Python in its file, so it needs `trust`.
    """
    notes: list[str] = []
    try:
        stated = RobotFile(model=str(robot), name=None if names_a_file(str(robot)) else str(robot))
        if Path(robot).suffix.lower() in (".yaml", ".yml"):
            stated = read_robot_file(Path(os.path.expanduser(robot)))
            stated.name = stated.name or Path(robot).stem
        with noting_warnings(notes):
            loaded = _assemble(stated, notes)
    except InputError as error:
        raise InputError(printable(str(error))) from None
    except (ValueError, mujoco.FatalError) as error:
        message = f"{robot} does not compile as a floating robot: {' '.join(str(error).split())}"
        raise InputError(printable(message)) from None
    notes[:] = [type(note)(printable(note)) for note in notes]
    return loaded


def _assemble(stated: RobotFile, notes: list[str]) -> Robot:
    file, v1 = find_model_file(stated.model), stated.format_version == 1
    mend = not (v1 or stated.legs)
    spec, speeds = read_spec(file, notes, v1)
    stated.name = name = printable(stated.name or default_name(file, spec))
    if v1 and file.suffix != ".mjz":
        notes.append("The YAML has `format_version: 1`, so motors are ideal and the model is read as it was then.")
    original, couplings = isolate(spec, name, notes, mend)
    model = spec.compile()
    if not model.body_mass.sum() > 1e-3:
        raise InputError(f"{name} weighs less than a gram; state the masses of its links.")
    joints = joint_names(model)
    drives, keyframes = _read_joints(original, joints, speeds, v1)
    try:
        model, axes, legs, foot_geoms = _find_anatomy(spec, model, keyframes, stated, name, notes)
        complete = stated.states("pose", joints).all()
        pose = model.qpos0[7:] if complete else standing_pose(model, legs, keyframes, notes, v1).round(6) + 0.0
        pose = stated.per_joint("pose", joints, pose)
        data = posed(model, pose)
        if not stated.feet:
            check_on_its_feet(model, data, legs, name)
    except InputError as error:
        raise blame_couplings(error, couplings) from None
    refuse_coupled_legs(model, legs, couplings, name)
    foot_geoms = foot_geoms or [fit_foot(spec, model, data, leg, notes) for leg in legs]
    feet = [geom for geoms in foot_geoms for geom in geoms]
    compare_with_file(original, model, drives, feet, notes)

    if edits := {key: value for key in EDIT_KEYS if (value := getattr(stated, key))}:
        set_mass(spec, model, stated.mass)
        stiffen(spec, feet if stated.stiff_feet else [])
        model = add_payload(spec, spec.compile(), stated.payload, stated.payload_position)
    apply_passive_keys(spec, model, stated, notes)
    frequency, _ = _stride(_height(model, data, legs, name), legs, stated, np.inf)
    control = choose_control(spec, model, legs, pose, drives, 0 if v1 else frequency, stated, notes)
    motors = choose_motors(model, legs, drives, control["torque_limit"], stated, notes)

    model = exclude_overlaps(spec, pose, notes)
    data = posed(model, pose)
    height = _height(model, data, legs, name)
    note_doubts(model, data, feet, notes)
    stance = np.array([data.site(site_name(leg)).xpos - [0, 0, sole_height(model, data, leg)] for leg in legs])
    mirror = find_mirror(model, pose, 0.04 * legs[0].length)
    if mirror is None:
        notes.append("The standing robot is not its own mirror image, so mirror symmetry is off.")
    found = {"height": height, "stance": stance, "mirror": mirror, "notes": notes, "axes": axes, "motors": motors}
    speed = top_speed(model, legs, control["torque_limit"], motors)
    found |= {"sensors": choose_sensors(stated, joints), "stride": _stride(height, legs, stated, speed)}
    found |= {"delay": stated.delay, "uncertainty": choose_uncertainty(stated, joints)}
    robot = Robot(name, spec, model, Model.from_mujoco(model), legs, foot_geoms, pose, **control, **found, edits=edits)
    motions = ("walk forward", "walk sideways", "turn")
    if fixed := [motion for motion, free in zip(motions, robot.free_axes, strict=True) if not free]:
        notes.append(Caution(f"Its legs have no joints with which to {' or '.join(fixed)}."))
    return robot


def _read_joints(
    original: mujoco.MjModel, joints: list[str], speeds: dict[str, float], v1: bool
) -> tuple[Drives, dict[str, np.ndarray]]:
    """The file's motors for `joints`, and their angles in each of its keyframes."""
    ids = [original.joint(joint).id for joint in joints]
    drives = (read_drives_v1 if v1 else read_drives)(original).of(ids)
    drives.velocity_limit = np.minimum(drives.velocity_limit, [speeds.get(joint, np.inf) for joint in joints])
    angles = original.key_qpos[:, original.jnt_qposadr[ids]]
    return drives, {original.key(key).name or str(key): angles[key] for key in range(original.nkey)}


def _find_anatomy(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    keyframes: dict[str, np.ndarray],
    stated: RobotFile,
    name: str,
    notes: list[str],
) -> tuple[mujoco.MjModel, tuple[str, str], list[Leg], list[list[str]]]:
    """The model with its base as training expects it, the file's axes, the legs, and foot geoms if they were saved."""
    given, v1, named = (stated.forward, stated.up), stated.format_version == 1, bool(stated.feet)
    if stated.legs and (saved := stored_legs(model, stated.legs, stated.feet)) and given == UPRIGHT:
        return model, UPRIGHT, *saved
    limbs = find_limbs(model, stated.feet, v1)
    axes = find_axes(model, limbs, list(keyframes.values()), given, notes, v1)
    if (upright := give_base_its_mass(spec, turn_base(spec, model, axes))) is not model:
        model, limbs = upright, find_limbs(upright, stated.feet, v1)
    if not v1 and (wheels := find_wheels(model)):
        raise InputError(
            f"{name} is no legged robot that gaitscope can train: it rolls on wheels ({listing(wheels)}), which are "
            "out of scope. To have it walk on them, make those joints fixed."
        )
    legs = find_legs(model, name, limbs, named, v1)
    if not v1 and (centred := centre_base(spec, model, legs, notes)):
        model, legs = centred, find_legs(centred, name, find_limbs(centred, stated.feet, v1), named, v1)
    return model, axes, legs, []


def _height(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], name: str) -> float:
    if not (height := -min(sole_height(model, data, leg) for leg in legs)) > 0:
        raise InputError(f"{name} does not stand: its feet are above its base. Correct `pose` in a robot YAML.")
    return height


def _stride(height: float, legs: list[Leg], stated: RobotFile, speed: float) -> tuple[float, float]:
    v1 = stated.format_version == 1
    frequency, step = stride_v1(height) if v1 else natural_stride(height, legs[0].length, speed)
    return stated.stride_frequency or frequency, stated.step_height or step
