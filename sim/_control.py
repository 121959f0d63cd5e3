"""The arrays and the set-up of the fused control step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import mujoco
import numpy as np

from . import _checks

ACTUATORS = ("pd", "dc_motor", "torque")  # in the order of the C++ enum
MAX_DELAY = 1000


@dataclass(frozen=True, eq=False)
class ControlRecord:
    """Every substep of the last control step, in float32: the state after it, and the forces that acted during it."""

    qpos: np.ndarray  # (N, nstep, nq)
    qvel: np.ndarray  # (N, nstep, nv)
    torque: np.ndarray  # (N, nstep, J)
    contact_force: np.ndarray  # (N, nstep, C, 3)


@dataclass(frozen=True, eq=False)
class ControlOutput:
    """One instant of every environment, in contiguous float32 arrays that each control step and reset overwrites."""

    qpos: np.ndarray  # (N, nq)
    qvel: np.ndarray  # (N, nv)
    qacc: np.ndarray  # (N, nv), under the last torque
    torque: np.ndarray  # (N, J), the last applied, N m or N; 0 after a reset
    contact_force: np.ndarray  # (N, C, 3), on each group, world frame, N
    xpos: np.ndarray  # (N, B, 3), world frame, m
    xquat: np.ndarray  # (N, B, 4), wxyz
    record: ControlRecord | None = None  # with record=True; a new object whenever nstep changes


@dataclass(frozen=True, eq=False)
class Control:
    """A pool's controller. Its arrays are live: write into them (`kp[ids] = ...`), and the next step uses them."""

    actuator: str
    max_delay: int  # substeps
    kp: np.ndarray  # (N, J), N m / rad
    kd: np.ndarray  # (N, J), N m s / rad
    torque_limit: np.ndarray  # (N, J), N m
    velocity_limit: np.ndarray  # (N, J), rad/s at which a DC motor's torque reaches 0
    stall_torque: np.ndarray  # (N, J), N m where that line meets zero speed
    delay: np.ndarray  # (N,) int64, substeps
    out: ControlOutput
    backlash: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # (N, J), rad: the width of the dead zone
    lag: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # (N, J), s: the torque's time constant


def joint_ids(model: mujoco.MjModel, joints: Sequence[str | int]) -> list[int]:
    ids = _checks.object_ids(model, "joint", joints)
    for joint in ids:
        name = model.joint(joint).name or joint
        if model.jnt_type[joint] not in (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)):
            raise ValueError(f"joint {name!r} is a ball or free joint; only hinges and slides can be controlled")
        if ids.count(joint) > 1:
            raise ValueError(f"joint {name!r} is repeated; give each joint once")
    return ids


def contact_groups(model: mujoco.MjModel, contacts: Iterable[Any]) -> list[list[int]]:
    """The geom ids of each entry: a body (its own geoms), or a list of geoms."""
    groups = []
    for entry in [contacts] if isinstance(contacts, str) else contacts:
        if isinstance(entry, str) or not isinstance(entry, Iterable):
            geoms = np.flatnonzero(model.geom_bodyid == _checks.object_id(model, "body", entry)).tolist()
        else:
            geoms = sorted(set(_checks.object_ids(model, "geom", entry)))
        if not geoms:
            raise ValueError(f"the contact group {entry!r} has no geoms; name a body that has some, or list geoms")
        groups.append(geoms)
    return groups


def checked_gains(actuator: str, shape: tuple[int, int], given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Each of Control's (N, J) arrays, from a scalar, (J,) or (N, J), or its default where None."""
    needed = {"pd": ("kp", "kd"), "dc_motor": ("kp", "kd", "torque_limit", "velocity_limit"), "torque": ()}[actuator]
    gains = {}
    for name, value in given.items():
        if value is None:
            if name in needed:
                raise ValueError(f"actuator={actuator!r} needs {name}")
            value = {"torque_limit": np.inf, "velocity_limit": np.inf, "stall_torque": gains.get("torque_limit")}.get(
                name, 0.0
            )
        elif name == "backlash" and actuator == "torque":
            raise ValueError("backlash has no effect with actuator='torque'")
        elif name in ("velocity_limit", "stall_torque") and actuator != "dc_motor":
            raise ValueError(f"{name} has no effect with actuator={actuator!r}; use actuator='dc_motor'")
        values = _checks.numbers(name, value)
        if values.shape not in ((), shape[1:], shape):
            raise ValueError(f"{name} must be a scalar or have shape {shape[1:]} or {shape}, not {values.shape}")
        if not (values >= 0).all() or (name == "velocity_limit" and not values.all()):
            raise ValueError(f"{name} must be {'positive' if name == 'velocity_limit' else '0 or more'}")
        if name in needed and name != "velocity_limit" and not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite")
        gains[name] = values
    return gains


def checked_curve(curve: Sequence[Any], joints: int) -> tuple[list[list[float]], list[list[float]]]:
    """Each joint's angles, and its shares of the torque limit."""
    parts = [_checks.numbers("torque_curve", part) for part in curve]
    if len(parts) != 2 or parts[0].shape != parts[1].shape or parts[0].shape[:-1] != (joints,) or not parts[0].size:
        raise ValueError(f"torque_curve must be angles and shares, each of shape ({joints}, K)")
    if not np.isfinite(parts).all() or (np.diff(parts[0]) < 0).any() or (parts[1] < 0).any():
        raise ValueError("torque_curve must be finite, with angles that do not fall and shares of 0 or more")
    return parts[0].tolist(), parts[1].tolist()


def make_control(tables: Mapping[str, np.ndarray], actuator: str, max_delay: int) -> Control:
    """Wraps the core's tables."""
    arrays = {name.removeprefix("out."): table for name, table in tables.items() if name.startswith("out.")}
    out = ControlOutput(**arrays, record=None)
    live = {item.name: tables[f"control.{item.name}"] for item in fields(Control)[2:] if item.name != "out"}
    return Control(actuator, max_delay, out=out, **live)


def resize_record(out: ControlOutput, nstep: int) -> tuple[np.ndarray, ...]:
    """Gives `out` a record of `nstep` substeps, unless it has one, and returns its arrays."""
    record = out.record
    if record is None or record.qpos.shape[1] != nstep:
        instants = [getattr(out, item.name) for item in fields(ControlRecord)]
        _checks.fits(f"a record of {nstep} substeps", nstep * sum(a.nbytes for a in instants))
        record = ControlRecord(*(np.zeros((len(a), nstep, *a.shape[1:]), np.float32) for a in instants))
        object.__setattr__(out, "record", record)
    return record.qpos, record.qvel, record.torque, record.contact_force
