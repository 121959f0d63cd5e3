"""A URDF's visual shapes. They join the model last, so that nothing is inferred from them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from .base import FILE_FRAME
from .meshes import MAX_STL_FACES, asset_name, read_parts
from .notes import listing
from .units import robot_size

MAX_FACES = 3_000_000  # in all of a robot's visual meshes
_VISUAL, _HIDDEN = 2, 3  # geom groups, as in Menagerie; viewers show those under 3
_GREY = (0.7, 0.7, 0.72, 1.0)
Colour = tuple[float, ...]


@dataclass
class Visual:
    link: str
    geom: dict[str, Any]  # MuJoCo's type, size, pos and quat; empty for a shape that cannot be read
    colour: Colour | None
    mesh: Path | None = None
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)


def add_visuals(spec: mujoco.MjSpec, model: mujoco.MjModel, visuals: list[Visual], notes: list[str]) -> mujoco.MjModel:
    """The compiled model with the visuals, which neither weigh nor collide.

    Collision shapes are hidden, except where no visual shows that part of the robot.
    """
    if not visuals:
        return model
    meshes, drawn, lost, shapes = _Meshes(spec, 8 * robot_size(model)), set(), {}, list(spec.geoms)
    for number, visual in enumerate(visuals):
        body, parts = spec.body(visual.link), meshes.of(visual) if visual.mesh else [("", None)] * bool(visual.geom)
        if parts:
            drawn.add(model.body(visual.link).weldid[0])
        else:
            lost[visual.link] = None
        for part, (mesh, own) in enumerate(parts):
            name, rgba = f"gaitscope_visual_{number}_{part}", own or visual.colour or _GREY
            geom = body.add_geom(name=name, meshname=mesh, rgba=rgba, group=_VISUAL, **visual.geom)
            geom.contype, geom.conaffinity, geom.mass = 0, 0, 0
            if visual.link == model.body(1).name and (site := spec.site(FILE_FRAME)):
                geom.set_frame(site.frame)
    for geom in shapes:
        if geom.parent.name not in lost and model.body(geom.parent.name).weldid[0] in drawn:
            geom.group = _HIDDEN
    if lost:
        notes.append(f"A visual of {listing(list(lost))} is missing, unreadable or too large, and is not drawn.")
    return spec.compile()


class _Meshes:
    """Adds each mesh file to a spec once, as an asset for each of its colours."""

    def __init__(self, spec: mujoco.MjSpec, longest: float) -> None:
        self.spec, self.longest, self.faces = spec, longest, 0
        self.added: dict[tuple, list[tuple[str, Colour | None]]] = {}

    def of(self, visual: Visual) -> list[tuple[str, Colour | None]]:
        """The names of the visual's meshes, each with the colour that its file gives it."""
        if (key := (visual.mesh, visual.scale)) not in self.added:
            self.added[key] = self._add(visual.mesh, visual.scale) if visual.mesh else []
        return self.added[key]

    def _add(self, file: Path, scale: tuple[float, ...]) -> list[tuple[str, Colour | None]]:
        by_colour, added = defaultdict(list), []
        for part in read_parts(file, materials=True) or read_parts(file, materials=False):
            by_colour[_colour(part)].append((part.triangles * scale)[:, :: 1 if np.prod(scale) > 0 else -1])
        for colour, parts in by_colour.items():
            triangles = np.concatenate(parts)
            if self.faces + len(triangles) > MAX_FACES or not np.ptp(triangles, axis=(0, 1)).max() < self.longest:
                return []
            self.faces += len(triangles)
            for chunk in np.array_split(triangles, 1 + len(triangles) // MAX_STL_FACES):
                name = "visual-" + asset_name(file, content := _binary_stl(chunk))
                with suppress(ValueError):  # MuJoCo refuses a part with no area, or with under four vertices
                    if not self.spec.mesh(name):
                        _add_mesh(mujoco.MjSpec(), name, content).compile()
                        _add_mesh(self.spec, name, content)
                    added.append((name, colour))
        return added


def _add_mesh(spec: mujoco.MjSpec, name: str, content: bytes) -> mujoco.MjSpec:
    spec.assets[f"{name}.stl"] = content
    spec.add_mesh(name=name, file=f"{name}.stl", inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    return spec


def _colour(part: Any) -> Colour | None:
    """The main colour of a part's material; None if it has none, or a texture."""
    material = getattr(part.visual, "material", None)
    if material is None or getattr(material, "baseColorTexture", None) or getattr(material, "image", None):
        return None
    return (*(np.asarray(material.main_color[:3]) / 255).tolist(), 1.0)


def _binary_stl(triangles: np.ndarray) -> bytes:
    records = np.zeros(len(triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["corners"] = triangles
    return bytes(80) + len(records).to_bytes(4, "little") + records.tobytes()
