"""One function for each quantity. `fuse` gives several at once.

Leading axes are the batch, written B; dtype and device follow the inputs. Six-vectors are (linear, angular). Keyword
`options` are `executor`, as in `fuse`, and per-sample `mass`, `com` and `inertia`, as in `Kernel.__call__`.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from ._kernel import Kernel
from ._model import Model

Axes: TypeAlias = Literal["world", "body"]


def forward_kinematics(model: Model, qpos: Tensor, frame_names: Sequence[str], **options: Any) -> tuple[Tensor, Tensor]:
    """World positions (B, F, 3) in m and rotations (B, F, 3, 3) of bodies or sites."""
    pos, rot = _evaluate(model, ("frame_pos", "frame_rot"), frame_names, qpos, **options)
    return pos, rot


def jacobian(model: Model, qpos: Tensor, frame_names: Sequence[str], *, axes: Axes = "world", **options: Any) -> Tensor:
    """(B, F, 6, nv): the map from `qvel` to `frame_velocity`."""
    return _evaluate(model, _in_axes("jacobian", axes), frame_names, qpos, **options)[0]


def frame_velocity(
    model: Model, qpos: Tensor, qvel: Tensor, frame_names: Sequence[str], *, axes: Axes = "world", **options: Any
) -> Tensor:
    """(B, F, 6): the velocity of each frame's origin in m/s, and its angular velocity in rad/s."""
    return _evaluate(model, _in_axes("frame_vel", axes), frame_names, qpos, qvel, **options)[0]


def frame_acceleration(
    model: Model,
    qpos: Tensor,
    qvel: Tensor,
    qacc: Tensor,
    frame_names: Sequence[str],
    *,
    axes: Axes = "world",
    **options: Any,
) -> Tensor:
    """(B, F, 6): the time derivative of the world-axes `frame_velocity`, expressed in `axes`. Gravity is not in it."""
    return _evaluate(model, _in_axes("frame_acc", axes), frame_names, qpos, qvel, qacc, **options)[0]


def rnea(
    model: Model,
    qpos: Tensor,
    qvel: Tensor,
    qacc: Tensor,
    *,
    forces: Tensor | None = None,
    frame_names: Sequence[str] = (),
    **options: Any,
) -> Tensor:
    """(B, nv) inverse dynamics, M qacc + bias − Jᵀ forces: armature in, passive forces out.

    `forces` (B, F, 6) act at the origins of `frame_names`, in world axes.
    """
    return _evaluate(model, ("rnea",), frame_names, qpos, qvel, qacc, forces=forces, **options)[0]


def crba(model: Model, qpos: Tensor, **options: Any) -> Tensor:
    """(B, nv, nv) mass matrix, with armature."""
    return _evaluate(model, ("crba",), (), qpos, **options)[0]


def aba(
    model: Model,
    qpos: Tensor,
    qvel: Tensor,
    tau: Tensor,
    *,
    forces: Tensor | None = None,
    frame_names: Sequence[str] = (),
    **options: Any,
) -> Tensor:
    """(B, nv) forward dynamics: the `qacc` for which `rnea` gives `tau`."""
    return _evaluate(model, ("aba",), frame_names, qpos, qvel, tau=tau, forces=forces, **options)[0]


def center_of_mass(model: Model, qpos: Tensor, **options: Any) -> Tensor:
    """(B, 3) in the world, in m, over all bodies, fixed ones included."""
    return _evaluate(model, ("com",), (), qpos, **options)[0]


def centroidal_momentum(model: Model, qpos: Tensor, qvel: Tensor, **options: Any) -> Tensor:
    """(B, 6): linear momentum, and angular momentum about the centre of mass, in world axes."""
    return _evaluate(model, ("centroidal_momentum",), (), qpos, qvel, **options)[0]


def kinetic_energy(model: Model, qpos: Tensor, qvel: Tensor, **options: Any) -> Tensor:
    """(B,) ½ qvelᵀ M qvel in J, with armature."""
    return _evaluate(model, ("kinetic_energy",), (), qpos, qvel, **options)[0]


def potential_energy(model: Model, qpos: Tensor, **options: Any) -> Tensor:
    """(B,) gravitational energy in J, zero at the world's origin."""
    return _evaluate(model, ("potential_energy",), (), qpos, **options)[0]


def _in_axes(output: str, axes: str) -> tuple[str]:
    if axes not in ("world", "body"):
        raise ValueError(f"axes must be 'world' or 'body', got {axes!r}.")
    return (output if axes == "world" else output + "_body",)


_remembered = lru_cache(maxsize=256)(Kernel)


def _evaluate(
    model: Model, outputs: tuple[str, ...], frames: Sequence[str], *state: Tensor, executor: str = "auto", **inputs: Any
) -> list[Tensor]:
    make = Kernel if torch.compiler.is_compiling() else _remembered
    kernel = make(model, outputs, frames if isinstance(frames, str) else tuple(frames), executor)
    return list(kernel(*state, **inputs).values())
