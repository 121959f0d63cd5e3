"""Collision meshes in formats that MuJoCo does not read. It collides convex hulls, so the vertices are enough."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np

_MAX_STL_FACES = 200_000  # MuJoCo's limit


def mujoco_reads(file: Path) -> bool:
    if file.suffix.lower() != ".stl":
        return file.suffix.lower() in (".obj", ".msh")
    with file.open("rb") as stream:
        faces = int.from_bytes(stream.read(84)[80:], "little")
    return 0 < faces <= _MAX_STL_FACES and file.stat().st_size == 84 + 50 * faces


def hull_as_obj(file: Path) -> bytes | None:
    """The convex hull of a COLLADA or STL file as OBJ text, in metres; None if the file holds no solid."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        points = _collada_vertices(file) if file.suffix.lower() == ".dae" else _stl_vertices(file.read_bytes())
        hull = ConvexHull(points)
    except (ValueError, KeyError, IndexError, RecursionError, ET.ParseError, QhullError):
        return None
    corners, faces = points[hull.simplices], np.searchsorted(hull.vertices, hull.simplices) + 1
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    faces = np.where(np.vecdot(normals, hull.equations[:, :3])[:, None] < 0, faces[:, ::-1], faces)
    lines = [f"v {x:.7g} {y:.7g} {z:.7g}" for x, y, z in points[hull.vertices]]
    return "\n".join([*lines, *(f"f {a} {b} {c}" for a, b, c in faces), ""]).encode()


def _stl_vertices(data: bytes) -> np.ndarray:
    if rows := re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data):
        return np.array(rows).astype(float)
    face = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    return np.frombuffer(data, face, int.from_bytes(data[80:84], "little"), 84)["corners"].reshape(-1, 3).astype(float)


def _numbers(element: ET.Element) -> np.ndarray:
    return np.array((element.text or "").split(), float)


def _collada_vertices(file: Path) -> np.ndarray:
    """As ROS reads them: the scene's transforms and the unit count, and `up_axis` does not."""
    root = ET.parse(file).getroot()
    by_id = {f"#{element.get('id')}": element for element in root.iter()}

    def placed(node: ET.Element, transform: np.ndarray) -> Iterator[np.ndarray]:
        for child in node:
            kind = child.tag.rpartition("}")[2]
            if kind == "node":
                yield from placed(child, transform)
            elif kind == "instance_geometry":
                for position in by_id[child.attrib["url"]].findall(".//{*}vertices/{*}input[@semantic='POSITION']"):
                    points = _numbers(by_id[position.attrib["source"]].findall("{*}float_array")[0]).reshape(-1, 3)
                    yield points @ transform[:3, :3].T + transform[:3, 3]
            elif kind in ("matrix", "translate", "rotate", "scale"):
                transform = transform @ _transform(kind, _numbers(child))

    unit = root.find("{*}asset/{*}unit")
    points = np.concatenate(list(placed(root.findall(".//{*}visual_scene")[0], np.eye(4))))
    return points * (1.0 if unit is None else float(unit.get("meter", 1)))


def _transform(kind: str, values: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    if kind == "matrix":
        matrix = values.reshape(4, 4)
    elif kind == "translate":
        matrix[:3, 3] = values
    elif kind == "scale":
        matrix[:3, :3] *= values
    else:
        quat, rotation = np.zeros(4), np.zeros(9)
        mujoco.mju_axisAngle2Quat(quat, values[:3] / (np.linalg.norm(values[:3]) or 1), np.radians(values[3]))
        mujoco.mju_quat2Mat(rotation, quat)
        matrix[:3, :3] = rotation.reshape(3, 3)
    return matrix
