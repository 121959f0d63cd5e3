"""Generated ground: a height field of square tiles, a row of them per difficulty level."""

import itertools
from typing import Any

import mujoco
import numpy as np

from ..core.errors import InputError
from ..robots.scene import GROUND
from .settings import TerrainConfig

KINDS = ("rough", "slopes", "stairs", "boxes", "map")
TILE, BUMP_SPACING, BOX_SIDE = 6.0, 0.2, 0.5  # m
_PLATFORM = 0.6  # half-width of the level patch in the middle of slopes and stairs, m
_RIM = 2.7  # half-width at which they end, m
_BORDER = 1.0
_MOST_SAMPLES = 2**24  # the native rollout counts them in float32

# Where the ground is scanned around the base, in its heading's frame, m.
SCAN_OFFSETS = np.array([(x, y) for x in np.linspace(-0.5, 0.5, 11) for y in (-0.2, 0.0, 0.2)])
SCAN_MIRROR = np.arange(len(SCAN_OFFSETS)).reshape(-1, 3)[:, ::-1].ravel()


class HeightField:
    """Heights (rows along y, columns along x) on a square grid that is centred on the origin."""

    def __init__(self, heights: np.ndarray, resolution: float) -> None:
        self.heights, self.resolution = heights.astype(np.float32), resolution
        self.half_size = (np.array(heights.shape[::-1]) - 1) * resolution / 2

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        low, span = float(self.heights.min()), max(float(np.ptp(self.heights)), 1e-3)
        rows, columns = self.heights.shape
        field = spec.add_hfield(name=GROUND, nrow=rows, ncol=columns, size=[*self.half_size, span, 0.5])
        field.userdata = ((self.heights - low) / span).ravel()
        return [
            spec.worldbody.add_geom(name=GROUND, type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=GROUND, pos=[0, 0, low])
        ]

    def height(self, xy: np.ndarray) -> np.ndarray:
        """Height (...) of the sample nearest to each (..., 2) point."""
        rows, columns = self.heights.shape
        index = ((xy + self.half_size) / self.resolution + 0.5).astype(np.intp)
        return self.heights[index[..., 1].clip(0, rows - 1), index[..., 0].clip(0, columns - 1)]

    def interpolate(self, xy: np.ndarray) -> np.ndarray:
        """Bilinear height (...) at each (..., 2) point. The field's edge extends outwards."""
        rows, columns = self.heights.shape
        position = np.clip((xy + self.half_size) / self.resolution, 0, [columns - 1.001, rows - 1.001])
        index = position.astype(np.intp)
        x, y = np.moveaxis(position - index, -1, 0)
        corner, flat = index[..., 1] * columns + index[..., 0], self.heights.ravel()
        near, far = (flat[at] + x * (flat[at + 1] - flat[at]) for at in (corner, corner + columns))
        return near + y * (far - near)

    def resampled(self, resolution: float) -> "HeightField":
        """The same ground with samples this far apart."""
        x, y = ((np.arange(n + 1) - n / 2) * resolution for n in np.rint(2 * self.half_size / resolution).astype(int))
        return HeightField(self.interpolate(np.stack(np.meshgrid(x, y), axis=-1)), resolution)


def directions_of(kind: str) -> tuple[Any, ...]:
    """The ways in which a kind of ground is crossed: "down" and "up", or just None."""
    return ("down", "up") if kind in ("slopes", "stairs") else (None,)


def shapes_of(config: TerrainConfig) -> list[tuple[str, str | None]]:
    """The kind and the direction of each column of tiles. Robots are dealt to them in turn."""
    return [(kind, direction) for kind in config.kinds for direction in directions_of(kind)]


def full_size(config: TerrainConfig, kind: str) -> float:
    """At the last level: a height in m, a slope in degrees, or 1 for the whole height of a map."""
    sizes = {"rough": config.roughness, "slopes": config.slope, "stairs": config.stair_height}
    return (sizes | {"boxes": config.box_height, "map": 1.0})[kind]


class Terrain(HeightField):
    """Tiles meet at height 0. Slopes and stairs come as hills, to walk down from, and as pits, to climb out of.

    A `height_map` lies beside them, once for each level, and flatter at the lower ones. Its tiles are the squares
    around starting places all over it. The other columns are then repeated as often, so that all get equal shares.
    """

    def __init__(self, config: TerrainConfig, seed: int = 0, height_map: HeightField | None = None) -> None:
        rng, step, shapes = np.random.default_rng(seed), config.resolution, shapes_of(config)
        count, border, generated = round(TILE / step), round(_BORDER / step), [s for s in shapes if s[0] != "map"]
        levels = np.linspace(0, 1, config.levels) if config.levels > 1 else np.ones(1)
        # A robot that starts at the map's edge may go half a tile beyond it.
        own, margin = height_map and height_map.resampled(step), count // 2 + border
        copy = np.pad(own.heights, margin, mode="edge") if own else np.zeros((0, 0))
        left, rows = len(generated) * count + 2 * border, max(len(levels) * count + 2 * border, len(levels) * len(copy))
        if (samples := rows * (left + copy.shape[1])) > _MOST_SAMPLES:
            raise InputError(
                f"the terrain would have {samples:,} samples, over the limit of {_MOST_SAMPLES:,}; raise "
                "task.terrain.resolution, or lower task.terrain.levels."
            )
        heights, places = np.zeros((rows, left + copy.shape[1]), np.float32), _level_places(own, rng) if own else [0]
        starts = np.zeros((len(levels), len(places), len(shapes), 2))  # in samples
        for row, level in enumerate(levels):
            heights[row * len(copy) : (row + 1) * len(copy), left:] = level * copy
            x, y = border, border + row * count
            for column, (kind, direction) in enumerate(shapes):
                if kind == "map":
                    starts[row, :, column] = np.add(places, [left + margin, row * len(copy) + margin])
                    continue
                tile = _tile(kind, level * full_size(config, kind), count, config, rng)
                heights[y : y + count, x : x + count] = -tile if direction == "up" else tile
                starts[row, :, column], x = np.add([x, y], (count - 1) / 2), x + count
        super().__init__(heights, step)
        self.origins = starts.reshape(len(levels), -1, 2) * step - self.half_size  # (levels, columns, 2) tiles' middles


def _tile(kind: str, size: float, count: int, config: TerrainConfig, rng: np.random.Generator) -> np.ndarray:
    axis = (np.arange(count) - (count - 1) / 2) * config.resolution
    inward = np.clip(_RIM - np.maximum(np.abs(axis[:, None]), np.abs(axis)), 0, _RIM - _PLATFORM)
    if kind == "slopes":
        return inward * np.tan(np.radians(size))
    if kind == "stairs":
        return np.ceil(inward / config.stair_depth - 1e-6) * size
    if kind == "rough":
        return bumps(count, round(TILE / BUMP_SPACING), rng) * size
    side = 2 * round(_RIM / BOX_SIDE) + 1
    tops, cell = box_tops(side, rng), np.digitize(axis, BOX_SIDE * (np.arange(side + 1) - side / 2))
    tops[side // 2 - 1 : side // 2 + 2, side // 2 - 1 : side // 2 + 2] = 0  # to start on
    return np.pad(tops, 1)[np.ix_(cell, cell)] * size


def bumps(count: int, knots: int, rng: np.random.Generator) -> np.ndarray:
    """(count, count) heights within ±0.5, and 0 at the rim: so many random `knots` a side, joined by straight lines."""
    places = np.linspace(0, count - 1, knots)
    weights = np.stack([np.interp(np.arange(count), places, row) for row in np.eye(knots)], axis=1)
    return weights @ np.pad(rng.uniform(-0.5, 0.5, (knots - 2,) * 2), 1) @ weights.T


def box_tops(count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, count) heights of squares. About half are 0, and the others are boxes of 0.5 to 1."""
    draws = rng.random((count, count))
    return draws * (draws >= 0.5)


def _level_places(field: HeightField, rng: np.random.Generator) -> list[tuple[int, int]]:
    """The column and row of the most level place to stand in each square of half a tile, in a random order."""
    from scipy.ndimage import morphological_gradient

    relief = morphological_gradient(field.heights, size=2 * round(_PLATFORM / field.resolution) + 1, mode="nearest")
    squares = [np.array_split(np.arange(n), max(round(2 * n * field.resolution / TILE), 1)) for n in relief.shape]
    places = []
    for rows, columns in itertools.product(*squares):
        off_middle = np.hypot((rows - rows.mean())[:, None], columns - columns.mean()) * field.resolution
        row, column = divmod(int((relief[np.ix_(rows, columns)] + 0.01 * off_middle).argmin()), len(columns))
        places.append((columns[column], rows[row]))
    return [places[index] for index in rng.permutation(len(places))]


class Curriculum:
    """Each environment's tile. All start at level 0, and only a finished episode moves one."""

    def __init__(self, terrain: Terrain, num_envs: int) -> None:
        self.terrain = terrain
        self.level = np.zeros(num_envs, np.int64)
        self.column = np.arange(num_envs) % terrain.origins.shape[1]  # of the tiles

    def origins(self, ids: np.ndarray | slice) -> np.ndarray:
        return self.terrain.origins[self.level[ids], self.column[ids]]

    def left_tile(self, xy: np.ndarray, share: float = 1.15) -> np.ndarray:
        """(N,) bool: who has come this share of the way from their tile's middle to its edge.

        The default lies past the edge, or a robot would never learn to lift its hind feet over the last step.
        """
        return np.abs(xy - self.origins(slice(None))).max(axis=1) > share * TILE / 2

    def move(self, up: np.ndarray, down: np.ndarray, draws: np.ndarray) -> None:
        """Move the robots of two bool masks by a level.

        Who passes the last goes to a random one, by (N,) uniform `draws`, so that easy ground is not forgotten.
        """
        levels, level = len(self.terrain.origins), np.maximum(self.level + up - down, 0)
        self.level[:] = np.where(level < levels, level, np.floor(draws * levels))
