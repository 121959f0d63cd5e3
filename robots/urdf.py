"""URDF files as ROS packages ship them, made loadable by MuJoCo."""

import os
import xml.etree.ElementTree as ET
from pathlib import Path

import mujoco
import numpy as np

from ..core.errors import InputError
from .isolation import listing
from .meshes import hull_as_obj, mujoco_reads

_MESH_FORMATS = (".stl", ".STL", ".obj", ".msh", ".dae")


def _find_mesh(reference: str, urdf: Path) -> Path | None:
    """Resolve `package://`, `file://` and relative names against the URDF's folder and those above it."""
    path = Path(reference.removeprefix("package://").removeprefix("file://"))
    for folder in urdf.resolve().parents:
        for skipped in range(len(path.parts)):
            named = folder.joinpath(*path.parts[skipped:])
            own = [named.suffix] if named.suffix.lower() in _MESH_FORMATS else []
            # A COLLADA file often has a twin that MuJoCo reads.
            for suffix in [*_MESH_FORMATS, *own] if named.suffix.lower() == ".dae" else [*own, *_MESH_FORMATS]:
                if named.name and os.path.isfile(named.with_suffix(suffix)):
                    return named.with_suffix(suffix)
    return None


def urdf_spec(file: Path, text: str, notes: list[str]) -> mujoco.MjSpec:
    """The MjSpec of a URDF's inertias, joints and collision shapes. Visual shapes are left out."""
    if "<!ENTITY" in text:
        raise InputError(f"{file} declares XML entities; expand them first.")
    try:
        robot = ET.fromstring(text.strip())
    except ET.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}.") from None
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"{file} holds xacro macros; expand it first with `xacro {file.name} > robot.urdf`.")
    assets = _prepare_shapes(robot, file, notes)
    if mended := [link.get("name", "") for link in robot.findall("link") if _mend_inertia(link)]:
        notes.append(f"The inertia of {listing(mended)} was not positive definite; its diagonal stands in for it.")
    _drop_world_link(robot)
    for extension in robot.findall("mujoco"):
        robot.remove(extension)
    # Fixed links stay bodies, so that foot frames keep their names; `discardvisual` would blank a picture of it.
    settings = {"fusestatic": "false", "balanceinertia": "true", "strippath": "false", "discardvisual": "false"}
    ET.SubElement(ET.SubElement(robot, "mujoco"), "compiler", settings)
    spec = mujoco.MjSpec.from_string(ET.tostring(robot, encoding="unicode"), assets=assets)
    if robot.find("link/inertial") is None:
        notes.append("The file states no masses; they are those of the collision shapes, filled with water.")
    else:  # MuJoCo would weigh the shapes of a link that states no mass
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    return spec


def _prepare_shapes(robot: ET.Element, file: Path, notes: list[str]) -> dict[str, bytes]:
    """Leave only collision shapes that MuJoCo can load. Returns the meshes that had to be converted, by name."""
    if robot.find("link/collision") is None and (visuals := robot.findall("link/visual")):
        notes.append("The file has no collision shapes; its visual shapes stand in for them.")
        for visual in visuals:
            visual.tag = "collision"
    assets, missing = {}, {}
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
        for collision in link.findall("collision"):
            if (mesh := collision.find("geometry/mesh")) is None:
                continue
            found = _find_mesh(mesh.get("filename", ""), file)
            if found and mujoco_reads(found):
                mesh.set("filename", str(found))
            elif found and (hull := hull_as_obj(found)):
                assets[name := f"hull_{len(assets)}.obj"] = hull
                mesh.set("filename", name)
            else:
                missing[link.get("name", "")] = True
                link.remove(collision)
    if missing:
        notes.append(f"No readable STL, OBJ or DAE mesh was found for {listing(list(missing))}; those are left out.")
    return assets


def _mend_inertia(link: ET.Element) -> bool:
    """Exporters give dummy links inertias such as six equal entries, which MuJoCo refuses. The mass stays."""
    if (inertia := link.find("inertial/inertia")) is None:
        return False
    matrix = np.array([[float(inertia.get("i" + "".join(sorted(a + b)), 0)) for b in "xyz"] for a in "xyz"])
    if not np.isfinite(matrix).all() or not matrix.any() or np.linalg.eigvalsh(matrix)[0] > 1e-12:
        return False
    inertia.attrib = {"ixy": "0", "ixz": "0", "iyz": "0"}
    for axis, moment in zip("xyz", np.diag(matrix), strict=True):
        inertia.set(f"i{axis}{axis}", str(max(float(moment), 1e-9)))
    return True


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
