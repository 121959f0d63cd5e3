"""From a `Robot` to a robot YAML, and to a folder that stands alone."""

import ctypes
import errno
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from ..core.files import replacing
from ..core.yaml_reader import dump_yaml
from .base import UPRIGHT
from .motors import STALL_RATIO
from .robot import Robot
from .robot_file import CONTROL_KEYS, ENCODER_KEYS, FORMAT_VERSION, MODEL_KEYS, MOTOR_KEYS, SPRING_KEYS


def joint_values(robot: Robot) -> dict[str, np.ndarray]:
    """Every per-joint number of a robot, (J,) each, by its key in the YAML."""
    values = {key: getattr(robot, key) for key in CONTROL_KEYS}
    values |= {key: getattr(robot.model, field)[6:] for key, field in MODEL_KEYS.items()}
    values |= {key: getattr(robot.motors, key) for key in MOTOR_KEYS}
    return values | {key: getattr(robot.sensors, key) for key in ENCODER_KEYS}


def torque_curves(robot: Robot) -> dict[str, list[list[float]]]:
    """Points [angle, share] by joint, for the joints whose limit depends on their angle."""
    if robot.motors.torque_curve is None:
        return {}
    curves = zip(robot.joint_names, np.stack(robot.motors.torque_curve, axis=-1), strict=True)
    return {joint: points.tolist() for joint, points in curves if (points[:, 1] != 1).any()}


def stated_uncertainty(robot: Robot) -> dict[str, Any]:
    """The uncertainties that are not 0, as the YAML holds them."""
    return {
        key: dict(zip(robot.joint_names, width.tolist(), strict=True)) if np.ndim(width) else width
        for key, width in vars(robot.uncertainty).items()
        if np.any(width)
    }


def robot_yaml(robot: Robot, model: str) -> str:
    return dump_yaml(robot_content(robot, model))


def robot_content(robot: Robot, model: str) -> dict[str, Any]:
    """All that was inferred, by the keys of a robot YAML whose `model` is the given name or path."""
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": robot.name, "model": model}
    content["forward"], content["up"] = robot.axes
    content["feet"] = [robot.model.body(leg.body).name for leg in robot.legs]
    content |= {"stride_frequency": robot.stride_frequency, "step_height": robot.step_height} | robot.edits
    roles = zip(robot.joint_names, robot.roles.tolist(), strict=True)
    if special := {name: role for name, role in roles if role != "motor"}:
        content["joints"] = content.get("joints", {}) | special
    limited = np.isfinite(robot.motors.velocity_limit)
    for key, values in joint_values(robot).items():
        rows = list(zip(robot.joint_names, np.where(np.isinf(values), 0.0, values + 0.0).tolist(), strict=True))
        if key in CONTROL_KEYS and key != "pose":
            rows = [rows[joint] for joint in (robot.servo_joints if key == "kp" else robot.motor_joints)]
        if key == "stall_torque":  # where it is left out, it follows an edit of the torque limit
            own = limited & (values != STALL_RATIO * robot.torque_limit)
            content[key] = dict(row for row, stated in zip(rows, own, strict=True) if stated)
        else:
            content[key] = rows[0][1] if key not in CONTROL_KEYS and (values == values[0]).all() else dict(rows)
    if len(sprung := np.flatnonzero(robot.model.jnt_stiffness[1:])):
        for key, field in SPRING_KEYS.items():
            values = getattr(robot.model, field)[-len(robot.pose) :][sprung]
            content[key] = dict(zip(robot.names_of(sprung), values.tolist(), strict=True))
    content["torque_curve"] = torque_curves(robot)
    content |= {"imu_tilt": robot.sensors.imu_tilt.tolist(), "gyro_bias": robot.sensors.gyro_bias.tolist()}
    content |= {"delay": robot.delay} if robot.delay is not None else {}
    content |= {"uncertainty": widths} if (widths := stated_uncertainty(robot)) else {}
    return content


def write_robot_yaml(robot: Robot, file: Path, model: str) -> None:
    with replacing(file) as temporary:
        temporary.write_text(robot_yaml(robot, model), encoding="utf-8")


def save_robot(robot: Robot, folder: Path) -> Path:
    """Store the robot with its meshes so that `folder` stands alone. Returns the YAML for `load_robot`."""
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "model.mjz") as temporary:
        _encode(_without_inherited_assets(robot.spec), temporary)
    with replacing(folder / "robot.yaml") as temporary:
        temporary.write_text(
            robot_yaml(replace(robot, axes=UPRIGHT, edits={}), "model.mjz") + _legs_yaml(robot), "utf-8"
        )
    return folder / "robot.yaml"


def _legs_yaml(robot: Robot) -> str:
    """With these in the file, no later change to how legs are found changes a stored robot."""
    legs = {
        leg.name: {"body": robot.model.body(leg.body).name, "toes": [robot.model.body(toe).name for toe in leg.toes]}
        | {"geoms": geoms, "hip": leg.hip.tolist(), "tip": leg.tip.tolist(), "length": leg.length, "flat": leg.flat}
        | ({"wheel": True} if robot.has_wheels else {})
        for leg, geoms in zip(robot.legs, robot.foot_geoms, strict=True)
    }
    return dump_yaml({"legs": legs})


def _without_inherited_assets(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """MuJoCo writes no empty name, so a shape that had cleared its class's mesh or material would get it back."""
    spec = spec.copy()
    for element in ElementTree.fromstring(spec.to_xml()).iter("default"):
        default = spec.find_default(name) if (name := element.get("class")) else spec.default
        default.geom.meshname = default.geom.material = default.site.material = ""
    return spec


def _encode(spec: mujoco.MjSpec, file: Path) -> None:
    """MuJoCo writes six digits unless told otherwise, and only its C library can be told."""
    library = ctypes.CDLL(mujoco._specs.__file__)
    before = library._mjPRIVATE__get_xml_precision()
    library._mjPRIVATE__set_xml_precision(17)
    try:
        spec.encode(str(file))
    finally:
        library._mjPRIVATE__set_xml_precision(before)
    if not zipfile.is_zipfile(file):  # MuJoCo does not notice that a write has failed
        raise OSError(errno.EIO, "only a part could be written; the disk may be full")
