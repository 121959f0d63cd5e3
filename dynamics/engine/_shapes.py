"""Colliding geoms as spheres and corners, which is all that the kernel tests against the ground."""

import itertools
import math

import mujoco
import numpy as np

from ...native import table
from ._ground import Ground
from ._hulls import Hulls, has_hull, outline
from ._library import C
from ._links import Links
from ._softness import contact_parameters

_Geom = mujoco.mjtGeom
_HULL_POINTS = 4  # as kHullPoints
# Where else a wheel feels a height field, from its lowest point.
_TREAD = np.radians([-67.5, -45, -22.5, 22.5, 45, 67.5])
_MOST_BETWEEN = 3  # points added along an edge


def shape_tables(links: Links, ground: Ground, floor: int, geoms: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
    """The kernel's `shapes` and `points`, with the tables of `Hulls`, and the size of a robot's warm start."""
    model, shapes, points, hulls = links.model, [], [], Hulls(links.model)
    warm = 4 * (model.njnt - 1)  # the joints' friction and limits come first
    for geom in geoms:
        kind, body = _Geom(model.geom_type[geom]), model.geom_bodyid[geom]
        pos, rot = links.place(links.of_body[body], links.data.geom_xpos[geom], links.data.geom_xmat[geom])
        shape = contact_parameters(model, geom, floor)
        radius = model.geom_size[geom, 0] if kind in (_Geom.mjGEOM_SPHERE, _Geom.mjGEOM_CAPSULE) else 0.0
        if not ground.cell and has_hull(model, geom):  # the kernel finds its points in each step
            shape |= hulls.add(model.geom_dataid[geom], pos, rot) | {"memory": warm}
            centres, rims, warm = np.zeros((_HULL_POINTS, 3)), np.zeros((_HULL_POINTS, 2)), warm + _HULL_POINTS + 1
            middle, spread = np.zeros(3), model.geom_rbound[geom]
        else:
            centres, rims = _points(links, geom, ground.cell)
            middle = (centres.min(axis=0) + centres.max(axis=0)) / 2
            spread = np.linalg.norm(np.hstack([centres - middle, rims]), axis=1).max()
        cells, slots = ground.patch_cells(radius), 2 if ground.cell and radius else 1
        shape |= {
            "link": links.of_body[body],
            "body": body,
            "first": len(points),
            "count": len(centres),
            "rims": kind == _Geom.mjGEOM_CYLINDER,
            "aligned": kind == _Geom.mjGEOM_CAPSULE and not ground.cell,
            "level": ground.ceiling_level(spread, cells),
            "centre": pos + rot @ middle,
            "radius": spread + radius + shape["margin"],
            "axis": rot[:, 2],
            "across": rot[:, 1],
        }
        shapes.append(shape)
        for centre, rim in zip(pos + centres @ rot.T, rims, strict=True):
            points.append({"pos": centre, "radius": radius, "rim": rim, "cells": cells, "warm": warm, "slots": slots})
            warm += slots * (1 + max(2 * (shape["dim"] - 1), 1))
    return {"shapes": table(C.Shape, shapes), "points": table(C.Point, points)} | hulls.tables, int(warm)


def _points(links: Links, geom: int, cell: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Centres (P, 3) in the geom's frame, and offsets (P, 2) on a cylinder's rim.

    On a plane only extremes can touch. On a height field an edge can meet that of a step, so edges get points too.
    """

    def along(half: float) -> np.ndarray:
        between = min(int(half / cell), _MOST_BETWEEN) if cell else 0
        return np.linspace(half, -half, 2 + between)

    model = links.model
    kind, size = _Geom(model.geom_type[geom]), model.geom_size[geom]
    if kind == _Geom.mjGEOM_CYLINDER:  # the lowest line along it, and a triangle on each cap
        rows = [(0, 0, z, size[0], 0) for z in along(size[1])]
        rows += [(0, 0, z * size[1], -size[0] / 2, y * size[0] * math.sqrt(0.75)) for z in (1, -1) for y in (1, -1)]
        if cell and (link := links.of_body[model.geom_bodyid[geom]]) and not model.jnt_limited[link]:  # it may roll
            rows += [(0, 0, 0, size[0] * math.cos(angle), size[0] * math.sin(angle)) for angle in _TREAD]
        return np.array(rows)[:, :3], np.array(rows)[:, 3:]
    if kind == _Geom.mjGEOM_SPHERE:
        centres = np.zeros((1, 3))
    elif kind == _Geom.mjGEOM_CAPSULE:
        centres = along(size[1])[:, None] * (0, 0, 1)
    elif kind == _Geom.mjGEOM_BOX:
        grid = np.array(list(itertools.product(*map(along, size))))
        centres = grid[(np.abs(grid) == size).sum(axis=1) >= 2]
    else:
        centres = outline(model, model.geom_dataid[geom], links.data.geom_xmat[geom].reshape(3, 3))
    return centres, np.zeros((len(centres), 2))
