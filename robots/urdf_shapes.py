"""The collision shapes and the visuals of a URDF."""

import copy
import xml.etree.ElementTree as ET
from functools import cache
from pathlib import Path

import mujoco

from ..core.errors import InputError
from ..dynamics._urdf import numbers, origin_pose
from .meshes import collision_asset
from .notes import Caution, listing
from .packages import find_mesh, packages_in
from .visuals import Visual

_SHAPES = ("box", "sphere", "cylinder", "capsule", "mesh")


def prepare_shapes(
    robot: ET.Element, file: Path, meshdir: str | None, notes: list[str]
) -> tuple[dict[str, bytes], list[Visual]]:
    """Leave only collision shapes that MuJoCo can load. Returns their meshes by name, and the visuals."""
    one_package = len(packages_in([mesh.get("filename", "") for mesh in robot.iter("mesh")])) == 1
    find, asset_of = cache(lambda reference: find_mesh(reference, file, meshdir, one_package)), cache(collision_asset)
    for shape in robot.findall("link/*/geometry/*"):
        shape.tag = shape.tag.rpartition(":")[2]  # as in drake:capsule
        if len(shape.get("scale", "").split()) == 1:
            shape.set("scale", " ".join([shape.attrib["scale"]] * 3))
    if robot.find("link/collision") is None and robot.find("link/visual") is not None:
        notes.append(Caution("The file has no collision shapes; its visual shapes stand in for them."))
        for link in robot.findall("link"):
            for visual in link.findall("visual"):
                ET.SubElement(link, "collision", visual.attrib).extend(copy.deepcopy(visual))
    colours = {
        material.get("name"): color for material in robot.iter("material") for color in material.findall("color")
    }
    assets, visuals, missing, guessed = {}, [], {}, {}
    for link in robot.findall("link"):
        name = link.get("name", "")
        for visual in link.findall("visual"):
            mesh = next((find(mesh.get("filename", ""))[0] for mesh in visual.findall("geometry/mesh")), None)
            visuals.append(_read_visual(name, visual, mesh, colours))
            link.remove(visual)
        for collision in link.findall("collision"):
            if (shape := collision.find("geometry/*")) is None or shape.tag not in _SHAPES:
                found = "no shape" if shape is None else f"the unknown shape <{shape.tag}>"
                raise InputError(f"{file}: a collision of link '{name}' has {found}; use {', '.join(_SHAPES)}.")
            if shape.tag != "mesh":
                continue
            mesh, named = find(reference := shape.get("filename", ""))
            if mesh and (asset := asset_of(mesh)):
                assets[asset[0]] = asset[1]
                shape.set("filename", asset[0])
                guessed |= {} if named else {reference: mesh}
            else:
                missing[name] = reference
                link.remove(collision)
    for reference, mesh in list(guessed.items())[:1]:
        more = f", and likewise for {len(guessed) - 1} more" * (len(guessed) > 1)
        notes.append(Caution(f"{reference} was not found; {mesh} is taken for it{more}."))
    for reference in list(missing.values())[:1]:
        text = f"No readable STL, OBJ, DAE or PLY mesh was found for {listing(list(missing))} ({reference})"
        notes.append(Caution(f"{text}; those are left out."))
    return assets, visuals


def _read_visual(link: str, visual: ET.Element, mesh: Path | None, colours: dict[str | None, ET.Element]) -> Visual:
    """A visual that cannot be read is only not drawn."""
    shape, color = visual.find("geometry/*"), visual.find("material/color")
    if color is None:
        color = next((colours.get(material.get("name")) for material in visual.findall("material")), None)
    if shape is None or shape.tag not in _SHAPES or (shape.tag == "mesh" and not mesh):
        return Visual(link, {}, None)
    try:
        pos, quat = origin_pose(visual, link)
        (radius,), (length,) = (numbers(shape, key, (0.0,), link) for key in ("radius", "length"))
        halves = [side / 2 for side in numbers(shape, "size", (0.0,) * 3, link)]
        size = {"box": halves, "sphere": [radius], "mesh": []}.get(shape.tag, [radius, length / 2])
        colour = None if color is None else numbers(color, "rgba", (1.0,) * 4, link)
        scale = numbers(shape, "scale", (1.0,) * 3, link)
    except ValueError:
        return Visual(link, {}, None)
    kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.tag.upper()}")
    geom = {"type": kind, "size": [*size, 0, 0, 0][:3], "pos": pos, "quat": quat}
    return Visual(link, geom if min(size, default=1) > 0 else {}, colour, mesh, scale)
