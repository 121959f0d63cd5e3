"""URDF files as ROS packages ship them, made loadable by MuJoCo."""

import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ..errors import InputError

_MESH_FORMATS = (".stl", ".obj", ".msh")


def _find_mesh(reference: str, urdf: Path) -> Path | None:
    """Resolve `package://`, `file://` and relative names against the URDF's folder and those above it."""
    path = Path(reference.removeprefix("package://").removeprefix("file://"))
    for folder in urdf.resolve().parents:
        for skipped in range(len(path.parts)):
            named = folder.joinpath(*path.parts[skipped:])
            suffixes = (named.suffix,) if named.suffix.lower() in _MESH_FORMATS else _MESH_FORMATS
            for suffix in suffixes:
                if named.with_suffix(suffix).is_file():
                    return named.with_suffix(suffix)
    return None


def urdf_spec(file: Path, text: str, notes: list[str]) -> Any:
    """The MjSpec of a URDF's inertias, joints and collision shapes. Visual shapes are left out."""
    if "<!ENTITY" in text:
        raise InputError(f"{file} declares XML entities; expand them first.")
    try:
        robot = ET.fromstring(text.strip())
    except ET.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}.") from None
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"{file} holds xacro macros; expand it first with `xacro {file.name} > robot.urdf`.")
    missing = []
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
        for collision in link.findall("collision"):
            if (mesh := collision.find("geometry/mesh")) is None:
                continue
            if found := _find_mesh(mesh.get("filename", ""), file):
                mesh.set("filename", str(found))
            else:
                missing.append(link.get("name", ""))
                link.remove(collision)
    if missing:
        notes.append(f"No STL or OBJ collision mesh was found for {', '.join(missing)}; those shapes are left out.")
    if mended := [link.get("name", "") for link in robot.findall("link") if _mend_inertia(link)]:
        notes.append(f"The inertia of {', '.join(mended)} was not positive definite; its diagonal stands in for it.")
    _drop_world_link(robot)
    for extension in robot.findall("mujoco"):
        robot.remove(extension)
    # Fixed links stay bodies, so that foot frames keep their names.
    settings = {"fusestatic": "false", "balanceinertia": "true", "strippath": "false"}
    ET.SubElement(ET.SubElement(robot, "mujoco"), "compiler", settings)
    return mujoco.MjSpec.from_string(ET.tostring(robot, encoding="unicode"))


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
    for joint in robot.findall("joint"):
        if joint.find("parent[@link='world']") is not None:
            robot.remove(joint)
    for link in robot.findall("link[@name='world']"):
        robot.remove(link)
