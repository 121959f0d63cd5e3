"""Which of MuJoCo's fields the pool offers, and where they are."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from . import _checks

_STATE_BITS = {
    "time": "TIME",
    "qpos": "QPOS",
    "qvel": "QVEL",
    "act": "ACT",
    "history": "HISTORY",
    "qacc_warmstart": "WARMSTART",
    "ctrl": "CTRL",
    "qfrc_applied": "QFRC_APPLIED",
    "xfrc_applied": "XFRC_APPLIED",
    "eq_active": "EQ_ACTIVE",
    "mocap_pos": "MOCAP_POS",
    "mocap_quat": "MOCAP_QUAT",
    "userdata": "USERDATA",
    "plugin_state": "PLUGIN",
    "plastic": "PLASTIC",
}

# mj_forward does not compute these, so they would hold whatever the thread's last environment left there.
_NOT_COMPUTED = {"qfrc_inverse", "bvh_active", "plugin", "plugin_data", "qH", "qHDiagInv", "qDeriv", "qLU"}

# Other integers are sizes, addresses or types, and one wrong value would make MuJoCo read outside its arrays.
_SAFE_INTEGERS = {"geom_contype", "geom_conaffinity", "geom_priority", "geom_group", "eq_active0"}
_SAFE_CONSTANTS = {"body_contype", "body_conaffinity", "ngravcomp", "tree_sleep_policy"}
ACTUATOR_IDS = {"jnt_actuatorid", "tendon_actuatorid"}  # constants too, safe once their range is checked


@dataclass(frozen=True)
class Field:
    index: int
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    constant: bool  # mj_setConst writes it
    asset: bool

    @property
    def settable(self) -> bool:
        """Whether any value is safe in this model field. wrap_prm holds site ids as reals."""
        if self.asset or self.name == "wrap_prm" or self.name.startswith(("flex", "efm")):
            return False
        return self.dtype.kind == "f" or self.name in _SAFE_INTEGERS

    @property
    def restorable(self) -> bool:
        """Whether a saved state may hold this field as a derived constant."""
        flag = self.name in _SAFE_CONSTANTS or self.name.startswith("flg_") or self.name.endswith("_sameframe")
        return self.constant and (self.dtype.kind == "f" or flag or self.name in ACTUATOR_IDS)


class Fields:
    """The catalogue of one pool."""

    def __init__(self, model_fields: list[tuple[Any, ...]], data_fields: list[tuple[Any, ...]]) -> None:
        self.model = {entry[0]: Field(i, *entry) for i, entry in enumerate(model_fields)}
        self.data = {entry[0]: Field(i, *entry) for i, entry in enumerate(data_fields)}

    def settable(self, name: str) -> Field:
        """A model field that may differ between environments. Options go by "opt.gravity" or "gravity"."""
        field = self.model.get(name) or self.model.get(f"opt.{name}")
        if field is None:
            if name in self.data:
                raise ValueError(f"{name} is a field of MjData, not of the model; use bind({name!r})")
            raise _checks.unknown("model field", name, (f.name for f in self.model.values() if f.settable))
        if not field.settable:
            raise ValueError(f"{name} is part of the model's structure or assets; pass model variants to vary it")
        return field

    def bindable(self, name: str) -> Field:
        if name in _NOT_COMPUTED:
            raise ValueError(f"{name} cannot be bound: forward dynamics does not compute it")
        if name not in self.data:
            if name in self.model or f"opt.{name}" in self.model:
                raise ValueError(f"{name} is a field of the model, not of MjData; use expand({name!r})")
            raise _checks.unknown("data field", name, self.data.keys() - _NOT_COMPUTED)
        return self.data[name]

    def state_views(self, model: mujoco.MjModel, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each component of the (N, nstate) state rows, as a view in MjData's shape."""
        views = {}
        for name, bit_name in _STATE_BITS.items():
            bit = int(getattr(mujoco.mjtState, f"mjSTATE_{bit_name}"))
            start = mujoco.mj_stateSize(model, bit - 1)
            part = rows[:, start : start + mujoco.mj_stateSize(model, bit)]
            views[name] = part.reshape(len(rows), *self.data[name].shape)
        views["history"].flags.writeable = False  # it holds its own cursors
        return views
