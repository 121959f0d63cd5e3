"""Mesh files: as MuJoCo's assets for collisions, and as coloured parts for pictures."""

import hashlib
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import trimesh

MAX_STL_FACES = 200_000  # MuJoCo's limit
_FORMATS = ("stl", "obj", "dae", "ply")
_MATERIALS = re.compile(rb"<(bind_material|library_(?:materials|effects|images))(?:\s[^<>]*)?(?<!/)>.*?</\1>", re.S)


def collision_asset(file: Path) -> tuple[str, bytes] | None:
    """The name and the content of an asset that MuJoCo reads; None if the file holds no solid.

    MuJoCo collides convex hulls, so the hull stands for a file that it cannot read.
    """
    content, suffix = file.read_bytes(), file.suffix.lower()
    faces = int.from_bytes(content[80:84], "little")
    binary_stl = suffix == ".stl" and 0 < faces <= MAX_STL_FACES and len(content) == 84 + 50 * faces
    if not (binary_stl or suffix in (".obj", ".msh")):
        content, suffix = hull_as_obj(file), ".obj"
    return (asset_name(file, content) + suffix, content) if content else None


def asset_name(file: Path, content: bytes) -> str:
    """MuJoCo tells meshes apart by the stem of their names, which left/shin.stl and right/shin.stl share."""
    stem = re.sub(r"[^\w-]", "_", file.stem, flags=re.ASCII)
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}"


def hull_as_obj(file: Path) -> bytes | None:
    """The convex hull of a mesh file as OBJ text, in metres; None if the file holds no solid."""
    import trimesh
    from trimesh.exchange.obj import export_obj

    try:
        points = np.concatenate([part.vertices for part in read_parts(file, materials=False)])
        hull = trimesh.convex.convex_hull(points, qhull_options=None)
    except Exception:  # qhull's, for points in a plane or none
        return None
    return export_obj(hull, include_normals=False).encode()


def read_parts(file: Path, materials: bool) -> "list[trimesh.Trimesh]":
    """The triangle meshes in a file, in metres; none if it cannot be read.

    COLLADA is read as ROS reads it: the scene's transforms and the unit count, and `up_axis` does not.
    """
    import trimesh
    from trimesh.resolvers import FilePathResolver

    kind, content = file.suffix[1:].lower(), file.read_bytes()
    if kind == "dae" and not materials:  # a shape whose material is broken would be skipped
        content = _MATERIALS.sub(b"", content)
    try:
        resolver = FilePathResolver(str(file))
        scene = trimesh.load_scene(io.BytesIO(content), kind, resolver, process=False, skip_materials=not materials)
        parts = (scene.convert_units("meters") if scene.units else scene).dump() if kind in _FORMATS else []
    except Exception:  # trimesh passes on whatever its parsers raise
        return []
    return [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
