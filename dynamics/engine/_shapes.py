"""Colliding geoms as spheres and corners, which is all that the kernel tests against the ground."""

import itertools
import math
from functools import cache

import mujoco
import numpy as np

from ...native import table
from ._ground import Ground
from ._library import C
from ._links import Links
from ._softness import contact_parameters

_Geom = mujoco.mjtGeom
_MESH_POINTS, _MESH_TOLERANCE = 16, 5e-4  # at most so many, or as few as bring the hull within this distance, m
_MOST_BETWEEN = 3  # points added along an edge


def shape_tables(links: Links, ground: Ground, floor: int, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The kernel's `shapes` and `points`, and the size of a robot's warm start."""
    model, shapes, points = links.model, [], []
    warm = 4 * (model.njnt - 1)  # the joints' friction and limits come first
    for geom in geoms:
        kind, body = _Geom(model.geom_type[geom]), model.geom_bodyid[geom]
        pos, rot = links.place(links.of_body[body], links.data.geom_xpos[geom], links.data.geom_xmat[geom])
        shape = contact_parameters(model, geom, floor)
        centres, rims = _points(model, geom, ground.cell)
        radius = model.geom_size[geom, 0] if kind in (_Geom.mjGEOM_SPHERE, _Geom.mjGEOM_CAPSULE) else 0.0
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
    return table(C.Shape, shapes), table(C.Point, points), int(warm)


def _points(model: mujoco.MjModel, geom: int, cell: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Centres (P, 3) in the geom's frame, and offsets (P, 2) on a cylinder's rim.

    On a plane only extremes can touch. On a height field an edge can meet that of a step, so edges get points too.
    """

    def along(half: float) -> np.ndarray:
        between = min(int(half / cell), _MOST_BETWEEN) if cell else 0
        return np.linspace(half, -half, 2 + between)

    kind, size = _Geom(model.geom_type[geom]), model.geom_size[geom]
    if kind == _Geom.mjGEOM_CYLINDER:  # the lowest line along it, and a triangle on each cap
        rows = [(0, 0, z, size[0], 0) for z in along(size[1])]
        rows += [(0, 0, z * size[1], -size[0] / 2, y * size[0] * math.sqrt(0.75)) for z in (1, -1) for y in (1, -1)]
        return np.array(rows)[:, :3], np.array(rows)[:, 3:]
    if kind == _Geom.mjGEOM_SPHERE:
        centres = np.zeros((1, 3))
    elif kind == _Geom.mjGEOM_CAPSULE:
        centres = along(size[1])[:, None] * (0, 0, 1)
    elif kind == _Geom.mjGEOM_BOX:
        grid = np.array(list(itertools.product(*map(along, size))))
        centres = grid[(np.abs(grid) == size).sum(axis=1) >= 2]
    else:
        centres = _outline(_hull(model, model.geom_dataid[geom]))
    return centres, np.zeros((len(centres), 2))


def _hull(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    if (start := model.mesh_graphadr[mesh]) < 0:
        return vertices
    count = model.mesh_graph[start]
    return vertices[model.mesh_graph[start + 2 + count :][:count]]


def _outline(vertices: np.ndarray) -> np.ndarray:
    """A few of the vertices: each next one is the farthest out in the direction where the others fall most short."""
    heights = _directions() @ vertices.T
    extremes, full = heights.argmax(axis=1), heights.max(axis=1)
    chosen = [extremes[full.argmax()]]
    while len(chosen) < _MESH_POINTS:
        shortfall = full - heights[:, chosen].max(axis=1)
        if shortfall.max() < _MESH_TOLERANCE:
            break
        chosen.append(extremes[shortfall.argmax()])
    return vertices[chosen].astype(float)


@cache
def _directions(count: int = 256) -> np.ndarray:
    """Unit vectors, spread evenly by the golden angle."""
    z, angle = np.linspace(-1, 1, count), np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], 1).astype(np.float32)
