"""Several outputs from one kernel: checking a call's arguments, and finding the kernel for them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._cpp import CppKernel
from ._description import suggest
from ._model import Model
from ._operator import EXECUTORS, is_observed, load, run
from ._request import INPUTS, OPTIONAL, OUTPUTS, Shape, join, row_shape

_TORCH_DTYPES = {np.dtype(np.float32): torch.float32, np.dtype(np.float64): torch.float64}
_CPU = torch.device("cpu")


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
        self._writes = [(name, row_shape(model, len(self.frames), OUTPUTS[name][0])) for name in self.outputs]
        self._variants: dict[tuple[Any, ...], CppKernel | None] = {}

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
        arguments = (qpos, qvel, qacc, tau, forces, mass, com, inertia)
        if not torch.compiler.is_compiling() and (results := self._shortcut(arguments)) is not None:
            return results
        given = self._select(arguments)
        batches = [_batch_shape(name, x, shape, qpos) for name, x, shape in given]
        batch, inputs = batches[0], [x for _, x, _ in given]
        flat = len(batch) == 1 and all([other == batch for other in batches])
        if not flat:
            batch = _broadcast(batches, [name for name, _, _ in given])
            inputs = [x.expand((*batch, *shape)).reshape((batch.numel(), *shape)) for _, x, shape in given]
        evaluate = run
        if torch.compiler.is_dynamo_compiling():
            from ._in_graph import differentiable_in_graph as evaluate
        outputs = evaluate(self._prefix + join([name for name, _, _ in given]), self.executor, inputs)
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
        arguments = (qpos, qvel, qacc, tau, forces, mass, com, inertia)
        if (results := self._numpy_shortcut(arguments)) is not None:
            return results
        tensors = {}  # an unusual call: the torch path checks, broadcasts and reports
        for name, x, _ in self._select(arguments):
            if not isinstance(x, np.ndarray) or x.dtype not in _TORCH_DTYPES:
                kind = f"{x.dtype} array" if isinstance(x, np.ndarray) else type(x).__name__
                raise TypeError(f"{name} must be a float32 or float64 NumPy array, got {kind}.")
            tensors[name] = torch.from_numpy(np.array(x, order="C"))
        return {name: x.numpy() for name, x in self(**tensors).items()}

    def entry_point(self, count: int) -> tuple[int, list[int], dict[str, Shape]] | None:
        """For a native caller that has the first `count` arguments, in float32. None without a compiled kernel.

        It gives the address of csrc/kernel.cc's `run`, the positions of the arguments that it reads, and the shape of a
        row of each output.
        """
        arguments = [True if position < count else None for position in range(len(INPUTS))]
        positions = [position for position, _, _ in self._reads if position < count]
        kernel = self._cpp_kernel(arguments, torch.float32, positions)
        return kernel and (kernel.address, positions, dict(self._writes))

    def _shortcut(self, arguments: Sequence[Any]) -> dict[str, Tensor] | None:
        """Call the C++ kernel without torch's dispatcher, for plain CPU tensors with one batch axis."""
        qpos = arguments[0]
        if type(qpos) is not Tensor or not qpos.is_cpu or qpos.ndim != 2:
            return None
        rows, dtype, inputs, positions = qpos.shape[0], qpos.dtype, [], []
        for position, name, shape in self._reads:
            x = arguments[position]
            if x is None and name in OPTIONAL:
                continue
            if type(x) is not Tensor or x.dtype is not dtype or not x.is_cpu or x.shape != (rows, *shape):
                return None
            inputs.append(x)
            positions.append(position)
        if not rows or is_observed(inputs) or not (kernel := self._cpp_kernel(arguments, dtype, positions)):
            return None
        results = {name: _empty((rows, *shape), dtype) for name, shape in self._writes}
        kernel([x.contiguous() for x in inputs], list(results.values()))
        return results

    def _numpy_shortcut(self, arguments: Sequence[Any]) -> dict[str, np.ndarray] | None:
        qpos = arguments[0]
        if not isinstance(qpos, np.ndarray) or qpos.ndim != 2:
            return None
        rows, dtype, buffers, positions = len(qpos), qpos.dtype, [], []
        for position, name, shape in self._reads:
            x = arguments[position]
            if x is None and name in OPTIONAL:
                continue
            if not isinstance(x, np.ndarray) or x.dtype != dtype or x.shape != (rows, *shape):
                return None
            buffers.append(x if x.flags.carray else np.array(x, order="C"))
            positions.append(position)
        if not rows or not (kernel := self._cpp_kernel(arguments, _TORCH_DTYPES.get(dtype), positions)):
            return None
        results = {name: np.empty((rows, *shape), dtype) for name, shape in self._writes}
        kernel(buffers, list(results.values()))
        return results

    def _cpp_kernel(
        self, arguments: Sequence[Any], dtype: torch.dtype | None, positions: list[int]
    ) -> CppKernel | None:
        variant = (dtype, *positions)
        if variant not in self._variants:
            key = self._prefix + join([name for name, _, _ in self._select(arguments)])
            kernel = load(key, self.executor, "cpu", dtype) if dtype in _TORCH_DTYPES.values() else None
            self._variants[variant] = kernel if isinstance(kernel, CppKernel) else None
        return self._variants[variant]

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


def _empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    # malloc maps blocks this large afresh each time. NumPy asks for huge pages, which spares most of the page faults.
    if math.prod(shape) * dtype.itemsize >= 32 << 20:
        return torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
    return torch.empty(shape, dtype=dtype, device=_CPU)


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
