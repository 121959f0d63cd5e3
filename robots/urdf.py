"""URDF files as ROS packages ship them, made loadable by MuJoCo."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np

from ..core.errors import InputError
from .meshes import hull_as_obj, mujoco_reads
from .notes import Caution, listing

_MESH_FORMATS = (".stl", ".STL", ".obj", ".msh", ".dae")
_MASS_SETTINGS = ("boundmass", "boundinertia", "settotalmass", "inertiafromgeom")


def _find_mesh(reference: str, urdf: Path, compiler: dict[str, str]) -> Path | None:
    """Resolve `package://`, `file://` and relative names against `meshdir`, the URDF's folder and those above it."""
    path = Path(reference.removeprefix("package://").removeprefix("file://"))
    stated = [urdf.parent.resolve() / compiler[key] for key in ("meshdir", "assetdir") if key in compiler]
    for folder in [*stated[:1], *urdf.resolve().parents]:
        for skipped in range(len(path.parts)):
            named = folder.joinpath(*path.parts[skipped:])
            own = [named.suffix] if named.suffix.lower() in _MESH_FORMATS else []
            # A COLLADA file often has a twin that MuJoCo reads.
            for suffix in [*_MESH_FORMATS, *own] if named.suffix.lower() == ".dae" else [*own, *_MESH_FORMATS]:
                if named.name and os.path.isfile(named.with_suffix(suffix)):
                    return named.with_suffix(suffix)
    return None


def urdf_spec(
    file: Path, text: str, notes: list[str], edit: Callable[[ET.Element], None] | None
) -> tuple[mujoco.MjSpec, dict[str, float]]:
    """The spec of a URDF's inertias, joints and collision shapes, without visuals; and velocity limits by joint."""
    if "<!ENTITY" in text:
        raise InputError(f"{file} declares XML entities; expand them first.")
    try:
        robot = ET.fromstring(text.strip())
    except ET.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}.") from None
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"{file} holds xacro macros; expand it first with `xacro {file.name} > robot.urdf`.")
    if edit:
        edit(robot)
    compiler = {key: value for found in robot.findall("mujoco/compiler") for key, value in found.items()}
    assets = _prepare_shapes(robot, file, compiler, notes)
    _mend_inertias(robot, notes)
    _drop_world_link(robot)
    speeds = _read_limits(robot, notes)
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
    return spec, speeds


def _read_limits(robot: ET.Element, notes: list[str]) -> dict[str, float]:
    """Velocity limits by joint; 0 is none. An end of a range that is left out becomes 0, as URDF specifies."""
    speeds, empty = {}, []
    for joint in robot.findall("joint"):
        if (limit := joint.find("limit")) is None or joint.get("type") not in ("revolute", "prismatic", "continuous"):
            continue
        if (speed := abs(float(limit.get("velocity", 0)))) > 0:
            speeds[joint.get("name", "")] = speed
        lower, upper = limit.attrib.pop("lower", "0"), limit.attrib.pop("upper", "0")
        if joint.get("type") == "continuous":
            continue
        if float(lower) < float(upper):
            limit.attrib |= {"lower": lower, "upper": upper}
        else:  # what exporters write when nobody filled the range in
            empty.append(joint.get("name", ""))
    if empty:
        notes.append(Caution(f"The range of {listing(empty)} is empty (`lower` is not under `upper`), so it has none."))
    return speeds


def _prepare_shapes(robot: ET.Element, file: Path, compiler: dict[str, str], notes: list[str]) -> dict[str, bytes]:
    """Leave only collision shapes that MuJoCo can load. Returns the meshes that had to be converted, by name."""
    if robot.find("link/collision") is None and (visuals := robot.findall("link/visual")):
        notes.append(Caution("The file has no collision shapes; its visual shapes stand in for them."))
        for visual in visuals:
            visual.tag = "collision"
    assets, missing = {}, {}
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
        for collision in link.findall("collision"):
            if (mesh := collision.find("geometry/mesh")) is None:
                continue
            found = _find_mesh(mesh.get("filename", ""), file, compiler)
            if found and mujoco_reads(found):
                mesh.set("filename", str(found))
            elif found and (hull := hull_as_obj(found)):
                assets[name := f"hull_{len(assets)}.obj"] = hull
                mesh.set("filename", name)
            else:
                missing[link.get("name", "")] = True
                link.remove(collision)
    if missing:
        links = listing(list(missing))
        notes.append(Caution(f"No readable STL, OBJ or DAE mesh was found for {links}; those are left out."))
    return assets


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
