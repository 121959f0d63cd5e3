"""Reads the models of a pool, and checks that they can share one."""

import os
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

ModelLike = mujoco.MjModel | str | os.PathLike[str]

# With equal sizes, these decide what an index into the state, a control or an output means.
_STRUCTURE = (
    *("nq", "nv", "nu", "na", "nbody", "ngeom", "nsite", "nsensor"),
    *("body_parentid", "body_mocapid", "jnt_type", "jnt_bodyid", "geom_bodyid", "site_bodyid"),
    *("actuator_trntype", "actuator_trnid", "sensor_type", "sensor_dim", "plugin", "plugin_attr"),
)


def load_model(model: ModelLike) -> mujoco.MjModel:
    """An MjModel as it is, or from an XML, URDF or MJB file."""
    if isinstance(model, mujoco.MjModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model must be a mujoco.MjModel or the path of one, not {type(model).__name__}")
    path = Path(model)
    if not os.path.isfile(path):
        raise FileNotFoundError(f"no model file at {str(path)[:200]}")
    if path.suffix.lower() == ".mjb":
        return mujoco.MjModel.from_binary_path(str(path))
    return mujoco.MjModel.from_xml_path(str(path))


def distinct_models(model: ModelLike | Sequence[ModelLike], num_envs: int) -> tuple[list[mujoco.MjModel], list[int]]:
    """The distinct models, and each environment's index into them."""
    if isinstance(model, str) or not isinstance(model, Sequence):
        return [load_model(model)], [0] * num_envs
    if len(model) not in (1, num_envs):
        raise ValueError(f"got {len(model)} models for {num_envs} environments; give one, or one per environment")
    models: list[mujoco.MjModel] = []
    seen: dict[object, int] = {}
    variant_of = []
    for env, item in enumerate(model):
        key = item if isinstance(item, str | Path) else id(item)
        if key not in seen:
            seen[key] = len(models)
            models.append(load_model(item))
            _require_same_structure(models[0], models[-1], env)
        variant_of.append(seen[key])
    return models, variant_of * (num_envs // len(model))


def keeps_hidden_state(model: mujoco.MjModel) -> bool:
    """Whether MuJoCo keeps part of this model's state in MjData alone: sleeping trees, or IPC's multipliers."""
    flags = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)
    return bool(model.opt.enableflags & flags or model.flex_ipc.any())


def _require_same_structure(first: mujoco.MjModel, other: mujoco.MjModel, env: int) -> None:
    for name in _STRUCTURE:
        if not np.array_equal(getattr(first, name), getattr(other, name)):
            raise ValueError(
                f"incompatible variants: the model of environment {env} differs from the first in {name}; "
                "variants may differ in numbers and assets, not in structure"
            )
