"""The grounds of tests: one obstacle, to be crossed along +x, between two level stretches."""

import mujoco
import numpy as np

from ..robots.scene import add_plane
from .terrain import BOX_SIDE, BUMP_SPACING, HeightField, box_tops, bumps

STEPS, TREAD = 8, 0.29  # m
_PITCH = {"stairs": TREAD, "slopes": TREAD, "rough": BUMP_SPACING, "boxes": BOX_SIDE}
_WIDTH, _PATCH, _LEVEL = 4.0, 4.0, 3.0  # of a course; of its bumps or boxes; of each level stretch, m
_FINEST = 0.02  # m between samples


class Course(HeightField):
    """The obstacle lies between x = -`reach` and `reach`. Its `solids` are what robots stand on, if it has any.

    Steps and boxes are such solids, so their sides are upright, and `heights` serves only for sensing them. A solid is
    a box: its centre, its half sizes and its pitch about y. Where the ground is `varied`, each robot has its own line.
    """

    def __init__(
        self, heights: np.ndarray, resolution: float, reach: float, solids: list | None = None, varied: bool = False
    ) -> None:
        super().__init__(heights, resolution)
        self.reach, self.solids, self.varied = reach, solids, varied

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        if self.solids is None:
            return super().add_to(spec)
        geoms, box = [add_plane(spec)], mujoco.mjtGeom.mjGEOM_BOX
        for centre, half, pitch in self.solids:
            quat = [np.cos(pitch / 2), 0, np.sin(pitch / 2), 0]
            geoms.append(spec.worldbody.add_geom(type=box, pos=centre, size=half, quat=quat))
        return geoms


def make_course(
    kind: str, size: float, direction: str | None, scale: float = 1.0, pitch: float | None = None
) -> Course:
    """A flight of eight steps or a slope, "up" or "down"; or a patch of rough ground or of boxes.

    `size` is a height in m, or a slope in degrees. `scale` multiplies the obstacle's level lengths, unless `pitch`
    states the depth of a step or the spacing of bumps or boxes.
    """
    pitch, way = pitch or _PITCH[kind] * scale, -1 if direction == "down" else 1
    count = max(round(_PATCH * scale / pitch), 4)
    reach = pitch * {"stairs": STEPS - 1, "slopes": STEPS}.get(kind, count) / 2
    resolution = pitch / 4 if kind == "rough" else _FINEST * scale
    x, y = _axis(reach + _LEVEL, resolution), _axis(max(_WIDTH / 2, reach * (kind in ("rough", "boxes"))), resolution)
    end, side, rng = x[-1], y[-1], np.random.default_rng(0)

    def block(first: float, last: float, top: float, middle: float = 0.0, half_width: float = side) -> tuple:
        return [way * (first + last) / 2, middle, top / 2 - 0.25], [(last - first) / 2, half_width, top / 2 + 0.25], 0.0

    if kind == "rough":
        patch = size * bumps(4 * count + 1, count + 1, rng)
        margins = [((len(axis) - len(patch)) // 2,) * 2 for axis in (y, x)]
        return Course(np.pad(patch, margins), resolution, reach, varied=True)
    if kind == "boxes":
        tops, edges = size * box_tops(count, rng), pitch * np.arange(count + 1) - reach
        places = np.argwhere(tops).tolist()
        solids = [block(edges[i], edges[i + 1], tops[j, i], edges[j] + pitch / 2, pitch / 2) for j, i in places]
        return Course(
            np.pad(tops, 1)[np.ix_(np.digitize(y, edges), np.digitize(x, edges))], resolution, reach, solids, True
        )
    if kind == "stairs":
        profile = size * np.clip(np.floor((way * x + reach) / pitch) + 1, 0, STEPS)
        solids = [block(step * pitch - reach, end, (step + 1) * size) for step in range(STEPS)]
    else:
        angle = np.radians(size)
        profile, top = np.tan(angle) * np.clip(way * x + reach, 0, 2 * reach), 2 * reach * np.tan(angle)
        centre = [0.1 * way * np.sin(angle), 0, top / 2 - 0.1 * np.cos(angle)]
        solids = [block(reach, end, top), (centre, [reach / np.cos(angle), side, 0.1], -way * angle)]
    return Course(np.tile(profile, (len(y), 1)), resolution, reach, solids)


def map_course(field: HeightField) -> Course:
    """A height map from its left edge to its right one. Those edges extend outwards."""
    reach, field = field.half_size[0], field if field.resolution >= _FINEST else field.resampled(_FINEST)
    margin = int(np.ceil(_LEVEL / field.resolution))
    return Course(np.pad(field.heights, [(0, 0), (margin, margin)], mode="edge"), field.resolution, reach)


def _axis(half: float, resolution: float) -> np.ndarray:
    count = int(np.ceil(half / resolution - 1e-9))
    return np.arange(-count, count + 1) * resolution
