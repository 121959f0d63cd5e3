"""Generated ground: a height field of square tiles, a row of them per difficulty level."""

import mujoco
import numpy as np

from ..robots.scene import GROUND
from .settings import TerrainConfig

TILE = 6.0  # m
_PLATFORM = 0.6  # half-width of the level patch in the middle of slopes and stairs, m
_RIM = 2.7  # half-width at which they end, m
_BORDER = 1.0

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


class Terrain(HeightField):
    """Tiles meet at height 0. Slopes and stairs come as hills, to walk down from, and as pits, to climb out of."""

    def __init__(self, config: TerrainConfig, seed: int = 0) -> None:
        rng, count = np.random.default_rng(seed), round(TILE / config.resolution)
        shapes = [(kind, sign) for kind in config.kinds for sign in ((1,) if kind == "rough" else (1, -1))]
        levels = np.linspace(0, 1, config.levels) if config.levels > 1 else np.ones(1)
        tiles = [[sign * _tile(kind, level, count, config, rng) for kind, sign in shapes] for level in levels]
        super().__init__(np.pad(np.block(tiles), round(_BORDER / config.resolution)), config.resolution)
        x, y = ((np.arange(n) - (n - 1) / 2) * count * config.resolution for n in (len(shapes), config.levels))
        self.kinds: list[str] = [kind for kind, _ in shapes]  # of each column of tiles
        self.origins = np.stack(np.meshgrid(x, y), axis=-1)  # (levels, shapes, 2) middles of the tiles


def _tile(kind: str, difficulty: float, count: int, config: TerrainConfig, rng: np.random.Generator) -> np.ndarray:
    axis = np.abs(np.arange(count) - (count - 1) / 2) * config.resolution
    inward = np.clip(_RIM - np.maximum(axis[:, None], axis), 0, _RIM - _PLATFORM)
    if kind == "slopes":
        return inward * np.tan(np.radians(config.slope * difficulty))
    if kind == "stairs":
        return np.ceil(inward / config.stair_depth - 1e-6) * config.stair_height * difficulty
    knots = np.linspace(0, count - 1, round(TILE / 0.2))  # bumps 20 cm apart, joined by straight lines
    weights = np.stack([np.interp(np.arange(count), knots, row) for row in np.eye(len(knots))], axis=1)
    bumps = np.pad(rng.uniform(-0.5, 0.5, (len(knots) - 2,) * 2), 1)
    return weights @ bumps @ weights.T * config.roughness * difficulty


class Curriculum:
    """Each environment's tile. All start at level 0, and only a finished episode moves one."""

    def __init__(self, terrain: Terrain, num_envs: int) -> None:
        self.terrain = terrain
        self.level = np.zeros(num_envs, np.int64)
        self.column = np.arange(num_envs) % terrain.origins.shape[1]  # of the tiles

    def origins(self, ids: np.ndarray | slice) -> np.ndarray:
        return self.terrain.origins[self.level[ids], self.column[ids]]

    def left_tile(self, xy: np.ndarray) -> np.ndarray:
        """(N,) bool: who has crossed their tile."""
        return np.abs(xy - self.origins(slice(None))).max(axis=1) > TILE / 2

    def move(self, up: np.ndarray, down: np.ndarray, draws: np.ndarray) -> None:
        """Move the robots of two bool masks by a level.

        Who passes the last goes to a random one, by (N,) uniform `draws`, so that easy ground is not forgotten.
        """
        levels, level = len(self.terrain.origins), np.maximum(self.level + up - down, 0)
        self.level[:] = np.where(level < levels, level, np.floor(draws * levels))
