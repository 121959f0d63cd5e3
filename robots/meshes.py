"""Collision meshes in formats that MuJoCo does not read. It collides convex hulls, so the hull is enough."""

import io
import re
from pathlib import Path

_MAX_STL_FACES = 200_000  # MuJoCo's limit
_MATERIALS = re.compile(rb"<(bind_material|library_(?:materials|effects|images))(?:\s[^<>]*)?(?<!/)>.*?</\1>", re.S)


def mujoco_reads(file: Path) -> bool:
    if file.suffix.lower() != ".stl":
        return file.suffix.lower() in (".obj", ".msh")
    with file.open("rb") as stream:
        faces = int.from_bytes(stream.read(84)[80:], "little")
    return 0 < faces <= _MAX_STL_FACES and file.stat().st_size == 84 + 50 * faces


def hull_as_obj(file: Path) -> bytes | None:
    """The convex hull of a COLLADA or STL file as OBJ text, in metres; None if the file holds no solid.

    COLLADA is read as ROS reads it: the scene's transforms and the unit count, and `up_axis` does not.
    """
    import trimesh
    from trimesh.exchange.obj import export_obj

    kind, content = file.suffix[1:].lower(), file.read_bytes()
    if kind == "dae":  # a shape whose material is broken would be skipped
        content = _MATERIALS.sub(b"", content)
    try:
        scene = trimesh.load_scene(io.BytesIO(content), kind, process=False)
        points = (scene.convert_units("meters") if scene.units else scene).to_mesh().vertices
        hull = trimesh.convex.convex_hull(points, qhull_options=None)
    except Exception:  # trimesh passes on whatever its parsers raise
        return None
    return export_obj(hull, include_normals=False).encode()
