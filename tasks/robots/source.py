"""From a robot's name or file to a bare MuJoCo spec: one floating tree, named parts, no floor and no actuators."""

import os
import zipfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ..errors import InputError, unknown
from ..files import existing_file, read_text
from .urdf import urdf_spec

BUILT_IN = {file.stem: file for file in sorted((Path(__file__).parent / "models").glob("*.xml"))}
MAX_BYTES = 256 * 2**20
MAX_JOINTS = 100
MAX_BODIES = 500


def find_model_file(robot: str) -> Path:
    """The file behind a built-in name, a Menagerie name or a path."""
    if robot in BUILT_IN:
        return BUILT_IN[robot]
    if Path(robot).suffix or len(Path(robot).parts) > 1 or os.path.isfile(robot):
        return existing_file(robot, "robot file", MAX_BYTES)
    import mujoco_menagerie

    if robot not in mujoco_menagerie.names():
        raise unknown("robot", robot, [*BUILT_IN, *mujoco_menagerie.names()])
    try:
        return mujoco_menagerie.get(robot).xml()
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        raise InputError(
            f"could not get '{robot}' from MuJoCo Menagerie ({error}). Without a network, set MENAGERIE_ROOT to a "
            "checkout of it, or give the path of the robot's file."
        ) from None


def read_spec(file: Path, notes: list[str]) -> Any:
    """The compiled-once MjSpec of an MJCF, MJZ or URDF file."""
    try:
        if file.suffix == ".mjz":
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_BYTES:
                    raise InputError(f"{file} unpacks to more than the limit of {4 * MAX_BYTES >> 20} MiB.")
            spec = mujoco.MjSpec.from_file(str(file))
        else:
            text = read_text(file)
            if "<mujoco" in text and "<robot" not in text.split("<mujoco", 1)[0]:
                spec = _mjcf_spec(file, text)
            elif "<robot" in text:
                spec = urdf_spec(file, text, notes)
            else:
                raise InputError(f"{file} is neither MJCF nor URDF: it has no <mujoco> or <robot> element.")
        if len(spec.bodies) > MAX_BODIES:
            raise InputError(f"{file} has {len(spec.bodies)} bodies; the limit is {MAX_BODIES}.")
        spec.compile()
    except InputError:
        raise
    except (ValueError, zipfile.BadZipFile, mujoco.FatalError) as error:
        raise InputError(f"MuJoCo cannot load {file}: {' '.join(str(error).split())}") from None
    return spec


def _mjcf_spec(file: Path, text: str) -> Any:
    if file.suffix == ".xml" and b"\0" not in file.read_bytes()[:4]:
        return mujoco.MjSpec.from_file(str(file))  # resolves <include> beside the file
    spec = mujoco.MjSpec.from_string(text)
    spec.modelfiledir = f"{file.parent.resolve()}{os.sep}"
    return spec


def isolate(spec: Any, name: str, notes: list[str]) -> None:
    """Keep the largest tree of bodies, floating, with every part named. Keyframes and actuators still stand."""
    roots = list(spec.worldbody.bodies)
    if not roots:
        raise InputError(f"{name} is no legged robot: it has no bodies.")
    root = max(roots, key=lambda body: len(body.find_all("joint")))
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in root.joints):
        if root.joints:
            raise InputError(f"{name} is no legged robot: its base '{root.name}' is tied to the world by a joint.")
        for key in spec.keys:
            key.qpos, key.qvel = ([*root.pos, 1, 0, 0, 0, *key.qpos] if len(key.qpos) else []), []
        root.add_freejoint()
        notes.append("The base was fixed to the world; it now floats.")
    for other in roots:
        if other is not root:
            spec.delete(other)
    for part in [*spec.worldbody.geoms, *spec.worldbody.lights, *spec.sensors, *spec.pairs]:
        spec.delete(part)
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
        taken = {part.name for part in parts}
        for index, part in enumerate(parts):
            if not part.name:
                part.name = f"{kind}_{index}" if f"{kind}_{index}" not in taken else f"unnamed_{kind}_{index}"


def check_joints(model: Any, name: str) -> None:
    """Refuse the mechanisms that one PD motor per joint cannot drive."""
    if model.njnt - 1 > MAX_JOINTS:
        raise InputError(f"{name} has {model.njnt - 1} joints; the limit is {MAX_JOINTS}.")
    for joint in range(1, model.njnt):
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL.value:
            raise InputError(
                f"{name}: joint '{model.joint(joint).name}' is a ball joint; training drives hinges and slides only."
            )
    if model.neq:
        raise InputError(f"{name} has equality constraints (closed loops or coupled joints); training needs a tree.")


def stated_torque_limits(model: Any) -> np.ndarray:
    """(J,) the tightest limit that the file states for each joint, on the joint or its actuators; inf for none."""
    limits = np.where(model.jnt_actfrclimited, np.abs(model.jnt_actfrcrange).min(axis=1), np.inf)
    for actuator in range(model.nactuator):
        if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_JOINT.value:
            continue
        force, control = np.inf, model.actuator_ctrladr[actuator]
        if model.actuator_forcelimited[actuator]:
            force = np.abs(model.actuator_forcerange[actuator]).min()
        if (
            model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE.value
            and model.actuator_ctrllimited[control]
        ):
            force = min(force, np.abs(model.actuator_ctrlrange[control] * model.actuator_gainprm[actuator, 0]).min())
        joint, gear = model.actuator_trnid[actuator, 0], abs(model.actuator_gear[model.actuator_outadr[actuator], 0])
        limits[joint] = min(limits[joint], force * gear)
    return np.where(limits > 0, limits, np.inf)[1:]
