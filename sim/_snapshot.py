"""A pool's whole state as a dict of arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from . import _checks, _core
from ._control import ControlOutput, ControlRecord, resize_record
from ._fields import ACTUATOR_IDS, Field, Fields

VERSION = 2
_ADDED_IN_2 = ("control.backlash", "control.lag")
_RECORD = tuple(f"record.{field.name}" for field in fields(ControlRecord))


def save(core: _core.Core, recording: ControlOutput | None) -> dict[str, np.ndarray]:
    state = {name: table.copy() for name, table in core.tables().items()}
    if recording and recording.record:
        state |= {name: getattr(recording.record, name.removeprefix("record.")).copy() for name in _RECORD}
    return {"version": np.array(VERSION), **state}


def restore(
    core: _core.Core, catalogue: Fields, recording: ControlOutput | None, state: Mapping[str, np.ndarray]
) -> None:
    """Checks all of `state`, and only then writes it."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise TypeError("state must be the dict that get_state() returned")
    version = int(state["version"])
    if version > VERSION:
        raise ValueError(f"this state has version {version}, and this gaitscope reads up to {VERSION}; upgrade it")

    tables = core.tables()
    if version == 1:
        state = {**{name: np.zeros_like(tables[name]) for name in _ADDED_IN_2 if name in tables}, **state}
    num_envs = len(tables["state"])
    optional = ("model.", "constant.", "data.")
    for name in tables:
        if name not in state and not name.startswith(optional):
            raise ValueError(f"the state lacks {name!r}; it was saved from a pool with another configure_control()")

    values, per_field = {}, {}
    for name in state.keys() - {"version", *_RECORD}:
        if name.startswith(optional):
            field = per_field[name] = _field_of(catalogue, name)
            shape, dtype = (num_envs, *field.shape), field.dtype
        elif name in tables:
            shape, dtype = tables[name].shape, tables[name].dtype
        else:
            raise ValueError(f"this pool has no {name!r}; call configure_control() as for the pool that was saved")
        values[name] = _checked(name, state, shape, dtype)
        if name.removeprefix("constant.") in ACTUATOR_IDS:
            actuators = catalogue.model["actuator_trntype"].shape[0]
            if ((values[name] < -2) | (values[name] >= actuators)).any():
                raise ValueError(f"state[{name!r}] names an actuator that this model does not have")
    record = []
    if recording and all(name in state for name in _RECORD):
        nstep = (*np.shape(state[_RECORD[0]]), 0, 0)[1]
        instants = {name: tables[name.replace("record.", "out.")] for name in _RECORD}
        record = [_checked(name, state, (num_envs, nstep, *a.shape[1:]), a.dtype) for name, a in instants.items()]

    for field in catalogue.model.values():
        core.restore(field.index)
    for name, field in per_field.items():
        if not name.startswith("data."):
            core.expand(field.index, name.startswith("model."))
        elif name not in tables:
            core.bind(field.name)
    tables = core.tables()
    for name, value in values.items():
        # A field that the saved pool only derived may be an input of this one.
        np.copyto(tables[name if name in tables else name.replace("constant.", "model.")], value)
    for name in tables.keys() - values.keys():
        if name.startswith("data."):
            core.bind(name.removeprefix("data."))
    if recording and record:
        for table, value in zip(resize_record(recording, record[0].shape[1]), record, strict=True):
            np.copyto(table, value)


def _checked(name: str, state: Mapping[str, np.ndarray], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    try:
        return _checks.array(f"state[{name!r}]", state[name], shape, dtype)
    except ValueError as error:
        raise ValueError(f"{error}; it was saved from a pool with another size, model or control") from None


def _field_of(catalogue: Fields, key: str) -> Field:
    kind, name = key.split(".", 1)
    if kind == "data":
        return catalogue.bindable(name)
    if kind == "constant" and name in catalogue.model and catalogue.model[name].restorable:
        return catalogue.model[name]
    if kind == "model" and name in catalogue.model:
        return catalogue.settable(name)
    raise ValueError(f"state[{key!r}] is not a field that a pool can restore")
