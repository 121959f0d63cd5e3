"""Carrying the terrain's curriculum into a new run, whose terrain may be higher, lower or of other kinds."""

from typing import Any

import numpy as np

from ...tasks.environment import Env
from ...tasks.settings import TerrainConfig
from ...tasks.terrain import full_size, shapes_of


def terrain_reached(config: TerrainConfig, checkpoint: dict[str, Any]) -> dict[str, list[float]]:
    """By kind of ground, the roughness, slope or step height on which each of a checkpoint's robots stood."""
    if not config.kinds:
        return {}
    kinds = [kind for kind, _ in shapes_of(config)]
    if ranks := checkpoint.get("ranks"):
        levels = ranks[0]["env"]["level"].numpy()
    else:  # it holds only the networks, and the mean level
        levels = np.full(len(kinds), checkpoint.get("latest", {}).get("train/terrain_level", 0.0))
    shares = levels / (config.levels - 1) if config.levels > 1 else np.ones(len(levels))
    of_robot = np.resize(kinds, len(levels))
    return {str(kind): (shares[of_robot == kind] * full_size(config, kind)).tolist() for kind in np.unique(of_robot)}


def continue_curriculum(env: Env, reached: dict[str, list[float]]) -> None:
    """Start each robot on the highest level that is no harder than what the parent's robots had reached."""
    if not (curriculum := env.curriculum) or not reached:
        return
    config = env.settings.terrain
    of_robot = np.resize([kind for kind, _ in shapes_of(config)], env.num_envs)
    for kind, sizes in reached.items():
        shares = np.resize(sizes, (of_robot == kind).sum()) / max(full_size(config, kind), 1e-9)
        curriculum.level[of_robot == kind] = np.floor(shares.clip(0, 1) * (config.levels - 1) + 1e-6)
    env.start_staggered()
