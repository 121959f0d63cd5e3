"""Several outputs from one kernel: checking a call's arguments, and finding the kernel for them."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._cpp import CppKernel
from ._model import Model, suggest
from ._operator import EXECUTORS, load, run
from ._request import INPUTS, OPTIONAL, OUTPUTS, Shape, join, row_shape, signature

_TORCH_DTYPES = {np.dtype(np.float32): torch.float32, np.dtype(np.float64): torch.float64}


class _Plan(NamedTuple):
    """What `Kernel.numpy` remembers for a dtype and a set of inputs."""

    kernel: CppKernel
    inputs: list[tuple[int, Shape]]
    outputs: list[tuple[str, Shape]]


class Kernel:
    """The function that `fuse` returns. It is built, or read from the cache, at its first call."""

    def __init__(self, model: Model, outputs: Sequence[str], frames: Sequence[str], executor: str) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Expected a Model, got {type(model).__name__}; make one with Model.from_mujoco.")
        if executor not in EXECUTORS:
            raise ValueError(f"Unknown executor {executor!r}; {suggest(executor, EXECUTORS)}")
        self.model, self.executor = model, executor
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(dict.fromkeys(outputs))
        self.frames = (frames,) if isinstance(frames, str) else tuple(frames)
        if not self.outputs:
            raise ValueError(f"Ask for at least one output: {', '.join(OUTPUTS)}.")
        for name in self.outputs:
            if name not in OUTPUTS:
                raise ValueError(f"Unknown output {name!r}; {suggest(name, OUTPUTS)}")
            if "F" in OUTPUTS[name][0] and not self.frames:
                raise ValueError(f"{name} needs frames: pass the names of bodies or sites.")
        self._prefix = f"{model._digest}|{join(self.outputs)}|{join([model._frame_index(f) for f in self.frames])}|"
        read = [name for output in self.outputs for name in OUTPUTS[output][1]]
        self._reads = [
            (position, name, row_shape(model, len(self.frames), shape))
            for position, (name, shape) in enumerate(INPUTS.items())
            if name in read
        ]
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def __call__(
        self,
        qpos: Tensor,
        qvel: Tensor | None = None,
        qacc: Tensor | None = None,
        tau: Tensor | None = None,
        *,
        forces: Tensor | None = None,
        mass: Tensor | None = None,
        com: Tensor | None = None,
        inertia: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Evaluate on tensors, differentiably. Leading axes are the batch and broadcast against each other.

        Args:
            qpos: (..., nq). Quaternions are wxyz and need not be normalised.
            qvel, qacc, tau: (..., nv). Those that no output reads may be left out.
            forces: (..., F, 6) external force and torque at each frame's origin, in world axes.
            mass, com, inertia: replace the model's own, in the shapes of `Model.mass` and the like.
        """
        given = self._select((qpos, qvel, qacc, tau, forces, mass, com, inertia))
        batches = [_batch_shape(name, x, shape, qpos) for name, x, shape in given]
        batch, inputs = batches[0], [x for _, x, _ in given]
        flat = len(batch) == 1 and all([other == batch for other in batches])
        if not flat:
            batch = _broadcast(batches, [name for name, _, _ in given])
            inputs = [x.expand((*batch, *shape)).reshape((batch.numel(), *shape)) for _, x, shape in given]
        outputs = run(self._prefix + join([name for name, _, _ in given]), self.executor, inputs)
        if not flat:
            outputs = [x.reshape((*batch, *x.shape[1:])) for x in outputs]
        return dict(zip(self.outputs, outputs, strict=True))

    def numpy(
        self,
        qpos: np.ndarray,
        qvel: np.ndarray | None = None,
        qacc: np.ndarray | None = None,
        tau: np.ndarray | None = None,
        *,
        forces: np.ndarray | None = None,
        mass: np.ndarray | None = None,
        com: np.ndarray | None = None,
        inertia: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """The same on NumPy arrays, bypassing torch. The results are new arrays."""
        arrays = (qpos, qvel, qacc, tau, forces, mass, com, inertia)
        variant = tuple([getattr(x, "dtype", type(x)) for x in arrays])
        plan = self._plans.get(variant)
        if plan is not None and (results := _launch(plan, arrays)) is not None:
            return results

        # A first call, or an unusual one: the torch path checks, broadcasts and reports.
        given = self._select(arrays)
        for name, x, _ in given:
            if not isinstance(x, np.ndarray) or x.dtype not in _TORCH_DTYPES:
                kind = getattr(x, "dtype", type(x).__name__)
                raise TypeError(f"{name} must be a float32 or float64 NumPy array, got {kind}.")
        tensors = {name: torch.from_numpy(np.array(x, order="C")) for name, x, _ in given}
        results = {name: x.numpy() for name, x in self(**tensors).items()}
        key = self._prefix + join(tensors)
        if plan is None and isinstance(kernel := load(key, self.executor, "cpu", _TORCH_DTYPES[qpos.dtype]), CppKernel):
            inputs = [(position, shape) for position, name, shape in self._reads if name in tensors]
            self._plans[variant] = _Plan(kernel, inputs, list(zip(self.outputs, signature(key).outputs, strict=True)))
        return results

    def _select(self, arguments: Sequence[Any]) -> list[tuple[str, Any, Shape]]:
        given = []
        for position, name, shape in self._reads:
            if arguments[position] is not None:
                if name == "forces" and not self.frames:
                    raise ValueError("forces needs frames: pass the names of the bodies or sites that they act on.")
                given.append((name, arguments[position], shape))
            elif name not in OPTIONAL:
                needy = [output for output in self.outputs if name in OUTPUTS[output][1]]
                raise ValueError(f"{needy[0]} needs {name}, of shape (B, {shape[0]}).")
        return given

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.model, self.outputs, self.frames, self.executor)

    def __repr__(self) -> str:
        return f"Kernel(outputs={self.outputs}, frames={self.frames}, executor={self.executor!r})"


def fuse(model: Model, outputs: Sequence[str], frames: Sequence[str] = (), *, executor: str = "auto") -> Kernel:
    """One kernel that computes `outputs`, shares their common work and does nothing else.

    Args:
        outputs: of frame_pos, frame_rot, frame_vel, frame_acc, jacobian (the last three in world axes, or in the
            frame's own with the suffix _body), rnea, crba, aba, com, centroidal_momentum, kinetic_energy and
            potential_energy.
        frames: names of the bodies or sites that per-frame outputs describe, and that `forces` act on.
        executor: "auto" (C++ on a CPU, Triton on CUDA, else eager), "cpp", "triton" or "eager".
    """
    return Kernel(model, outputs, frames, executor)


def _batch_shape(name: str, x: Any, shape: Shape, qpos: Tensor) -> torch.Size:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch tensor, got {type(x).__name__}; for NumPy, use fuse(...).numpy.")
    if x.dtype not in (torch.float32, torch.float64):
        raise TypeError(f"{name} must be float32 or float64, got {x.dtype}.")
    if x.dtype != qpos.dtype or x.device != qpos.device:
        raise TypeError(f"{name} is {x.dtype} on {x.device} but qpos is {qpos.dtype} on {qpos.device}; convert one.")
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"{name} must have shape (B, {', '.join(map(str, shape))}), got {tuple(x.shape)}.")
    return x.shape[: -len(shape)]


def _broadcast(batches: list[torch.Size], names: list[str]) -> torch.Size:
    """Not `torch.broadcast_shapes`, which imports sympy."""
    result = [1] * max([len(batch) for batch in batches])
    for batch in batches:
        for axis in range(-len(batch), 0):
            if result[axis] == 1:
                result[axis] = batch[axis]
            elif batch[axis] != 1 and batch[axis] != result[axis]:
                shapes = ", ".join([f"{name} {tuple(batch)}" for name, batch in zip(names, batches, strict=True)])
                raise ValueError(f"The inputs must have the same batch shape, or ones that broadcast; got {shapes}.")
    return torch.Size(result)


def _launch(plan: _Plan, arrays: Sequence[Any]) -> dict[str, np.ndarray] | None:
    """None unless every input has the same single batch axis."""
    batch, dtype = arrays[0].shape[:1], arrays[0].dtype
    buffers = []
    for position, shape in plan.inputs:
        x = arrays[position]
        if x.shape != batch + shape:
            return None
        buffers.append(x if x.flags.carray else np.array(x, order="C"))
    results = {name: np.empty(batch + shape, dtype) for name, shape in plan.outputs}
    buffers += results.values()
    # A third of the cost of `x.ctypes.data`.
    plan.kernel.launch([ctypes.addressof(_Bytes.from_buffer(x)) for x in buffers], batch[0])
    return results


_Bytes = ctypes.c_char * 0
