"""The convex hulls of meshes: whole for a plane, and as a few points for a height field."""

import math
from functools import cache

import mujoco
import numpy as np

from ._library import C

_OUTLINE_POINTS, _TOLERANCE = 16, 5e-4  # at most so many, or as few as bring the hull within this distance, m
_SOLE_TILTS, _SOLE_WEIGHT = (0.01, 0.05, 0.25), 10  # rad; and how many times as much an error counts there


class Hulls:
    """The kernel's `vertices`, `edges` and `facets`, from MuJoCo's own graph and polygons of each mesh."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.tables = {
            "vertices": np.zeros(0, C.Vertex),
            "edges": np.zeros(0, np.int32),
            "facets": np.zeros(0, C.Facet),
        }

    def add(self, mesh: int, pos: np.ndarray, rot: np.ndarray) -> dict[str, int]:
        """Add a mesh that has this pose in its link, and return the members of its `Shape`."""
        model, parts = self.model, self.tables
        points, (ids, first_edges, edges) = _vertices(model, mesh), _graph(model, mesh)
        polygons = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
        corners, sizes = _corners(model, polygons, points), model.mesh_polyvertnum[polygons]
        local = np.full(len(points) + 1, -1)  # the last entry is for a corner that is missing
        local[ids] = np.arange(len(ids))
        corners, order = local[corners], np.argsort(local[corners[:, 0]], kind="stable")

        facets: np.ndarray = np.zeros(len(corners), np.dtype(C.Facet))
        vertices: np.ndarray = np.zeros(len(ids), np.dtype(C.Vertex))
        facets["normal"] = model.mesh_polynormal[polygons.repeat(sizes)[order]] @ rot.T
        facets["others"], counts = corners[order, 1:], np.bincount(corners[:, 0], minlength=len(ids))
        vertices["pos"], vertices["edge"] = pos + points[ids] @ rot.T, len(parts["edges"]) + first_edges
        vertices["facet"], vertices["facets"] = len(parts["facets"]) + counts.cumsum() - counts, counts
        added = {"vertices": vertices, "edges": edges, "facets": facets}
        self.tables = {name: np.concatenate([parts[name], added[name]]) for name in parts}
        return {"hull": len(parts["vertices"]), "hull_size": len(ids)}


def has_hull(model: mujoco.MjModel, geom: int) -> bool:
    is_mesh = model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_MESH)
    return bool(is_mesh and model.mesh_graphadr[model.geom_dataid[geom]] >= 0)


def outline(model: mujoco.MjModel, mesh: int, rot: np.ndarray) -> np.ndarray:
    """A few of a mesh's vertices: each next one is the farthest out in the direction where the others fall most short.

    The underside comes first, with the mesh turned by `rot`: a sole that is a millimetre off tilts the robot on it.
    """
    vertices, (directions, weights) = _vertices(model, mesh), _directions()
    if model.mesh_graphadr[mesh] >= 0:
        vertices = vertices[_graph(model, mesh)[0]]
    heights = directions @ rot @ vertices.T
    extremes, full = heights.argmax(axis=1), heights.max(axis=1)
    chosen = [extremes[-1]]
    while len(chosen) < _OUTLINE_POINTS:
        shortfall = full - heights[:, chosen].max(axis=1)
        if shortfall.max() < _TOLERANCE:
            break
        chosen.append(extremes[(shortfall * weights * (shortfall >= _TOLERANCE)).argmax()])
    return vertices[chosen]


def _vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)


def _graph(model: mujoco.MjModel, mesh: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hull's vertices among the mesh's, where the neighbours of each start, and those lists, each ended by -1."""
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
    count, faces = graph[:2]
    first_edges, ids, edges, _ = np.split(graph[2:], np.cumsum([count, count, count + 3 * faces]))
    return ids, first_edges, edges


def _corners(model: mujoco.MjModel, polygons: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(C, 4) each corner of each polygon, and the up to three others that touch when it is lowest; -1 for none."""
    sizes = model.mesh_polyvertnum[polygons]
    starts, size = model.mesh_polyvertadr[polygons].repeat(sizes)[:, None], sizes.repeat(sizes)[:, None]
    first_rows = sizes.cumsum() - sizes
    place, onward = (np.arange(sizes.sum()) - first_rows.repeat(sizes))[:, None], np.arange(4)
    corners = np.where(onward < size, model.mesh_polyvert[starts + (place + onward) % size], -1)
    for first, count in zip(first_rows[sizes > 4], sizes[sizes > 4], strict=True):
        ring = corners[first : first + count, 0].copy()
        for row in range(count):
            turned = np.roll(ring, -row)
            corners[first + row] = turned[_wide_four(points[turned])]
    return corners


def _wide_four(ring: np.ndarray) -> list[int]:
    """Four corners of a convex polygon, (n, 3) in order, that span a wide area. They are the ones that MuJoCo takes.

    They start as the first four. One moves on while the area grows, and after each move the one before it does too.
    """
    four = [0, 1, 2, 3]

    def area(corners: list[int]) -> float:
        first, second = ring[corners[2]] - ring[0], ring[corners[3]] - ring[corners[1]]  # the diagonals
        return (first @ first) * (second @ second) - (first @ second) ** 2

    def advance(place: int) -> None:
        while place and area(moved := [*four[:place], (four[place] + 1) % len(ring), *four[place + 1 :]]) > area(four):
            four[:] = moved
            advance(place - 1)

    advance(3)
    return four


@cache
def _directions(count: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors, spread evenly by the golden angle and then in rings around straight down; and their weights."""
    z = np.r_[np.linspace(-1, 1, count), -np.cos(_SOLE_TILTS).repeat(16)]
    angle, radius = np.arange(len(z)) * math.pi * (3 - math.sqrt(5)), np.sqrt(1 - z * z)
    weights = np.where(np.arange(len(z)) < count, 1, _SOLE_WEIGHT)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=1), weights
