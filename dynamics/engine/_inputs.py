"""Checks of what callers give, and its translation to what the kernel stores."""

from collections.abc import Mapping

import mujoco
import numpy as np
from numpy.typing import ArrayLike

MODEL_PARAMETERS = (
    "body_mass",
    "body_inertia",
    "body_ipos",
    "geom_friction",
    "dof_damping",
    "dof_frictionloss",
    "dof_armature",
)
MOTOR_PARAMETERS = ("kp", "kd", "torque_limit", "velocity_limit", "stall_torque", "backlash", "lag")


def shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must be numbers of shape {shape}, not {array.dtype} of shape {array.shape}")
    return array


def robot_ids(ids: ArrayLike, count: int) -> np.ndarray:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count)):
        raise ValueError(f"ids must be a list of integers from 0 to {count - 1}")
    if len(set(array.tolist())) < len(array):
        raise ValueError("ids must not repeat")
    return array.astype(np.int64, copy=False)


class Parameters:
    """What can differ between robots."""

    def __init__(self, model: mujoco.MjModel, geoms: list[int], max_delay: int) -> None:
        self._geoms, self._max_delay, self._timestep = np.array(geoms), max_delay, model.opt.timestep
        self._shapes = {name: getattr(model, name).shape for name in MODEL_PARAMETERS}
        self._shapes |= dict.fromkeys(MOTOR_PARAMETERS, (model.njnt - 1,)) | {"delay": ()}

    def fields(self, parameters: Mapping[str, ArrayLike], rows: int) -> dict[str, np.ndarray]:
        """The kernel's fields for `rows` robots' parameters."""
        fields = {}
        for name, given in parameters.items():
            if name not in self._shapes:
                raise ValueError(f"there is no parameter {name!r}; choose from {', '.join(self._shapes)}")
            value = shaped(name, given, (rows, *self._shapes[name]))
            if not value.size:
                continue
            if name != "body_ipos" and not (value.min() > 0 if name == "velocity_limit" else value.min() >= 0):
                raise ValueError(f"{name} must be {'positive' if name == 'velocity_limit' else '0 or more'}")
            if name == "delay" and (value.max() > self._max_delay or (value % 1).any()):
                raise ValueError(f"delay must be whole substeps, up to max_delay, {self._max_delay}")
            if name == "dof_frictionloss" and value[:, :6].any():
                raise ValueError("dof_frictionloss must be 0 in the free joint")
            if name == "geom_friction":
                fields["friction"] = value[:, self._geoms]
            elif name == "lag":
                fields["lag_decay"] = np.exp(-self._timestep / np.maximum(value, 1e-30, dtype=float))
            else:
                fields[name] = value
        return fields


def curve_table(curve: tuple[ArrayLike, ArrayLike] | None, joints: int) -> np.ndarray:
    """(J, K, 3) for the kernel's `TorqueShare`."""
    if curve is None:
        return np.zeros((joints, 0, 3), np.float32)
    angles, shares = (np.asarray(part, float) for part in curve)
    if angles.shape != shares.shape or angles.ndim != 2 or len(angles) != joints or not angles.shape[1]:
        raise ValueError(f"torque_curve must be angles and shares, each of shape ({joints}, K)")
    if not np.isfinite([angles, shares]).all() or (np.diff(angles) < 0).any() or (shares < 0).any():
        raise ValueError("torque_curve must be finite, with angles that do not fall and shares of 0 or more")
    widths = np.maximum(np.diff(angles), 1e-12)
    result = np.zeros((*angles.shape, 3), np.float32)
    result[:, 0, 0] = shares[:, 0]
    result[:, 1:] = np.stack([angles[:, :-1], widths, np.diff(shares) / widths], axis=-1)
    return result
