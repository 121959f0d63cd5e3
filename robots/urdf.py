"""URDF files as ROS packages ship them, made loadable by MuJoCo."""

import math
import xml.etree.ElementTree as ET
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import mujoco
import numpy as np

from ..core.errors import InputError
from ..dynamics._urdf import is_zero, origin_pose
from .notes import Caution, listing
from .units import in_whole_degrees
from .urdf_shapes import prepare_shapes
from .visuals import Visual

_MASS_SETTINGS = ("boundmass", "boundinertia", "settotalmass", "inertiafromgeom")
_LIMITS = ("lower", "upper", "effort", "velocity")
_MOVING = ("revolute", "prismatic", "continuous")
# The children of these elements that are read, or that say nothing of the robot's geometry.
_CHILDREN = {
    ".": "link joint material gazebo transmission ros2_control sensor mujoco",
    "link": "inertial visual collision material contact collision_checking self_collision_checking self_filter",
    "link/inertial": "origin mass inertia",
    "link/collision": "origin geometry material surface contact_coefficients",
    "joint": "origin parent child axis limit dynamics mimic calibration safety_controller joint_properties hardware",
}
_ATTRIBUTES = {
    "joint/axis": "xyz",
    "link/collision/geometry/*": "size radius length filename scale",
}


@dataclass
class UrdfExtras:
    """What a URDF says and MuJoCo's spec does not hold."""

    speeds: dict[str, float] = field(default_factory=dict)  # velocity limits, by joint
    fixed: dict[str, float] = field(default_factory=dict)  # the angles of the joints whose range is one point
    unpowered: list[str] = field(default_factory=list)  # the joints whose effort is 0
    visuals: list[Visual] = field(default_factory=list)


def urdf_spec(file: Path, robot: ET.Element, notes: list[str]) -> tuple[mujoco.MjSpec, UrdfExtras]:
    """The spec of a URDF's inertias, joints and collision shapes, and the rest. This edits the tree `robot`."""
    if robot.find("link") is None:
        raise InputError(f"{file} has no links. If it only defines macros, name the file that uses them.")
    compiler = {key: value for found in robot.findall("mujoco/compiler") for key, value in found.items()}
    _note_unknown(robot, notes)
    _drop_world_link(robot)
    _drop_virtual_base(robot, notes)
    _read_origins(robot, file, notes)
    extras = _read_limits(robot, notes)
    assets, extras.visuals = prepare_shapes(robot, file, compiler.get("meshdir", compiler.get("assetdir")), notes)
    _mend_inertias(robot, notes)
    if others := sorted({part.tag for part in robot.findall("mujoco/*")} - {"compiler"}):
        notes.append(Caution(f"Of the file's <mujoco> element, these parts are left out: {listing(others)}."))
    for extension in robot.findall("mujoco"):
        robot.remove(extension)
    # Fixed links stay bodies, so that foot frames keep their names; `discardvisual` would blank a picture of it.
    settings = {"fusestatic": "false", "balanceinertia": "true", "strippath": "false", "discardvisual": "false"}
    settings |= {key: compiler[key] for key in _MASS_SETTINGS if key in compiler}
    ET.SubElement(ET.SubElement(robot, "mujoco"), "compiler", settings)
    spec = mujoco.MjSpec.from_string(ET.tostring(robot, encoding="unicode"), assets=assets)
    if robot.find("link/inertial") is None:
        notes.append(Caution("The file states no masses; they are those of the collision shapes, filled with water."))
    elif "inertiafromgeom" not in settings:  # MuJoCo would weigh the shapes of a link that states no mass
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    return spec, extras


def _note_unknown(robot: ET.Element, notes: list[str]) -> None:
    """Name what MuJoCo would pass over. A name with a prefix belongs to another tool, and counts if it ties links."""
    tags = [
        part.tag
        for path, known in _CHILDREN.items()
        for part in robot.findall(f"{path}/*")
        if part.tag not in known.split()
    ]
    unknown = [f"<{tag}>" for tag in tags if ":" not in tag or tag.endswith(("joint", "constraint"))]
    unknown += ["<joint> in <gazebo>"] * (robot.find("gazebo/joint") is not None)
    for path, known in _ATTRIBUTES.items():
        for part in robot.findall(path):
            keys = [key for key, value in part.items() if not (key in known.split() or ":" in key or is_zero(value))]
            unknown += [f"`{key}` in <{part.tag}>" for key in keys]
    extra = {key for limit in robot.findall("joint/limit") for key in limit.attrib} - set(_LIMITS)
    unknown += [f"`{key}` in <limit>" for key in extra if get_close_matches(key.lower(), _LIMITS, cutoff=0.8)]
    if unknown:
        notes.append(Caution(f"These are not part of URDF, and are left out: {listing(sorted(set(unknown)))}."))


def _read_origins(robot: ET.Element, file: Path, notes: list[str]) -> None:
    """Write each origin with `xyz` and `rpy`, which is all that MuJoCo reads."""
    doubted = {}
    for owner in [*robot.findall("joint"), *robot.findall("link")]:
        for part in [owner] if owner.tag == "joint" else [*owner.findall("inertial"), *owner.findall("collision")]:
            where = f"{owner.tag} '{owner.get('name')}'"
            _, (w, x, y, z) = origin_pose(part, where)
            if (origin := part.find("origin")) is None:
                continue
            if origin.attrib.pop("quat_xyzw", None):
                total, difference = math.atan2(z + x, w - y), math.atan2(z - x, w + y)  # exact at a pitch of 90° too
                pitch = 2 * math.atan2(math.hypot(w + y, z - x), math.hypot(w - y, z + x)) - math.pi / 2
                origin.set("rpy", f"{total - difference} {pitch} {total + difference}")
            elif in_whole_degrees(np.array(origin.get("rpy", "0").split(), float)):
                if owner.get("type") in _MOVING:
                    raise InputError(f'{file}: rpy="{origin.get("rpy")}" of {where} looks like degrees; write radians.')
                doubted[owner.get("name", "")] = None
    if doubted:
        notes.append(
            Caution(f"An `rpy` of {listing(list(doubted))} looks like degrees; as in ROS, it counts as radians.")
        )


def _read_limits(robot: ET.Element, notes: list[str]) -> UrdfExtras:
    """An end of a range that is left out is 0, as URDF specifies. An effort or a velocity of 0 or less is no limit."""
    extras, empty = UrdfExtras(), []
    for joint in robot.findall("joint"):
        if (limit := joint.find("limit")) is None or joint.get("type") not in _MOVING:
            continue
        name = joint.get("name", "")
        if (speed := float(limit.get("velocity", 0))) > 0:
            extras.speeds[name] = speed
        if (effort := float(limit.get("effort", -1))) <= 0:
            limit.attrib.pop("effort", None)
            extras.unpowered += [name] * (effort == 0)
        lower, upper = limit.attrib.pop("lower", "0"), limit.attrib.pop("upper", "0")
        if joint.get("type") == "continuous":
            continue
        if float(lower) < float(upper):
            limit.attrib |= {"lower": lower, "upper": upper}
        elif float(lower) == float(upper) != 0:
            extras.fixed[name] = float(lower)
        else:  # what exporters write when nobody filled the range in
            empty.append(name)
    if empty:
        notes.append(Caution(f"The range of {listing(empty)} is empty (`lower` is not under `upper`), so it has none."))
    return extras


def _mend_inertias(robot: ET.Element, notes: list[str]) -> None:
    """Exporters give dummy links inertias such as six equal entries, which MuJoCo refuses. The mass stays."""
    indefinite, unbalanced = [], []
    for link in robot.findall("link"):
        if (inertia := link.find("inertial/inertia")) is None:
            continue
        matrix = np.array([[float(inertia.get("i" + "".join(sorted(a + b)), 0)) for b in "xyz"] for a in "xyz"])
        if not np.isfinite(matrix).all() or not matrix.any():
            continue
        least, middle, most = np.linalg.eigvalsh(matrix)
        if least <= 1e-12:
            indefinite.append(link.get("name", ""))
            inertia.attrib = {"ixy": "0", "ixz": "0", "iyz": "0"}
            for axis, moment in zip("xyz", np.diag(matrix), strict=True):
                inertia.set(f"i{axis}{axis}", str(max(float(moment), 1e-9)))
        elif least + middle < most:
            unbalanced.append(link.get("name", ""))
    if links := listing(indefinite):
        notes.append(Caution(f"The inertia of {links} was not positive definite; its diagonal stands in for it."))
    if links := listing(unbalanced):
        notes.append(Caution(f"No solid has the inertia of {links}; the mean of its three moments stands in for each."))


def _drop_world_link(robot: ET.Element) -> None:
    """Remove the link that the base hangs from: `world`, or whatever a floating joint starts at."""
    children = {child.get("link") for child in robot.findall("joint/child")}
    worlds = {"world", *(parent.get("link") for parent in robot.findall("joint[@type='floating']/parent"))} - children
    for joint in robot.findall("joint"):
        if any(parent.get("link") in worlds for parent in joint.findall("parent")):
            robot.remove(joint)
    for link in robot.findall("link"):
        if link.get("name") in worlds:
            robot.remove(link)


def _drop_virtual_base(robot: ET.Element, notes: list[str]) -> None:
    """Remove a chain of shapeless links and their joints that leads to the base, and stands for its freedom."""
    links = {link.get("name"): link for link in robot.findall("link")}
    masses = {
        name: sum(float(m.get("value", 0)) for m in link.findall("inertial/mass")) for name, link in links.items()
    }
    roots = set(links) - {child.get("link") for child in robot.findall("joint/child")}
    name, steps = roots.pop() if len(roots) == 1 else None, []
    while name in links and links[name].find("*/geometry") is None and len(steps) < len(links):
        below = [joint for joint in robot.findall("joint") if name in [p.get("link") for p in joint.findall("parent")]]
        if len(below) != 1:
            break
        steps.append((name, below[0]))
        name = next((child.get("link") for child in below[0].findall("child")), None)
    slides = any(joint.get("type") in ("prismatic", "planar") for _, joint in steps)
    while steps and (
        steps[-1][1].get("type") == "fixed" or masses[steps[-1][0]] > (0.1 if slides else 0.01) * sum(masses.values())
    ):
        steps.pop()
    for name, joint in steps:
        robot.remove(links[name])
        robot.remove(joint)
    if steps:
        joints = listing([joint.get("name", "") for _, joint in steps])
        notes.append(f"The joints {joints} only stand for a floating base, and are left out with their links.")
