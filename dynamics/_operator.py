"""Kernels as one torch operator, so that autograd, `vmap` and `torch.compile` see an ordinary function."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..native import CompilerError
from ._cpp import CppKernel
from ._eager import EagerKernel
from ._request import derivative_key, signature

log = logging.getLogger(__name__)

Executable: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor]], None]

EXECUTORS = ("auto", "cpp", "triton", "eager")

_warned: set[str] = set()


@cache
def load(key: str, executor: str, device: str, dtype: torch.dtype) -> Executable:
    """Something that fills contiguous outputs from contiguous inputs."""
    if executor == "auto":
        try:
            return load(key, {"cpu": "cpp", "cuda": "triton"}.get(device, "eager"), device, dtype)
        except (CompilerError, ImportError) as error:
            if device not in _warned:
                _warned.add(device)
                fix = "Install g++ or clang++, or point CXX at one" if device == "cpu" else "Run `pip install triton`"
                log.warning(f"dynamics will run in eager torch, which is slow: {error}. {fix}.")
            return load(key, "eager", device, dtype)
    if executor == "eager":
        return EagerKernel(key)
    if executor == "triton":
        from ._triton import TritonKernel

        return TritonKernel(key, device, dtype)
    if device != "cpu":
        raise ValueError(f"The 'cpp' executor needs tensors on the CPU, not {device}; use executor='auto'.")
    return CppKernel(key, dtype.itemsize)


def _allocate(key: str, executor: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [inputs[0].new_empty((inputs[0].shape[0], *shape)) for shape in signature(key).outputs]


def _execute(key: str, executor: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    first, outputs = inputs[0], _allocate(key, executor, inputs)
    if first.shape[0]:
        load(key, executor, first.device.type, first.dtype)([x.resolve_neg().contiguous() for x in inputs], outputs)
    return outputs


def _execute_checked(key: str, executor: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Kernels trust their pointers, and the operator can be reached without passing through `Kernel`."""
    expected = [((inputs[0].shape[0], *shape), inputs[0].dtype, inputs[0].device) for shape in signature(key).inputs]
    given = [(tuple(x.shape), x.dtype, x.device) for x in inputs]
    if given != expected or inputs[0].dtype not in (torch.float32, torch.float64):
        raise ValueError(f"The kernel takes float32 or float64 tensors like {expected}, got {given}.")
    return _execute(key, executor, inputs)


def _vmap(info: Any, dims: Any, key: str, executor: str, inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[int]]:
    stacked = [
        x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        for x, dim in zip(inputs, dims[2], strict=True)
    ]
    outputs = _operator(key, executor, [x.flatten(0, 1) for x in stacked])
    return [x.unflatten(0, stacked[0].shape[:2]) for x in outputs], [0] * len(outputs)


# Not `torch.library.custom_op`, whose first call imports torch's compiler: over a second of start-up.
_library = torch.library.Library("gaitscope", "FRAGMENT")
_library.define("dynamics(str key, str executor, Tensor[] inputs) -> Tensor[]")
_library.impl("dynamics", _execute_checked, "CompositeExplicitAutograd")
torch.library.register_fake("gaitscope::dynamics", _allocate, lib=_library)
torch.library.register_vmap("gaitscope::dynamics", _vmap, lib=_library)
_operator: Any = torch.ops.gaitscope.dynamics.default


class _Differentiable(torch.autograd.Function):
    """The backward pass is another kernel, called through this same class, so derivatives of any order work."""

    generate_vmap_rule = True

    @staticmethod
    def forward(key: str, executor: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_operator(key, executor, list(inputs)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.key, ctx.executor = inputs[:2]
        ctx.save_for_backward(*inputs[2:])
        ctx.save_for_forward(*inputs[2:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        wanted = [i for i in range(len(inputs)) if ctx.needs_input_grad[2 + i]]
        seeded = [i for i, gradient in enumerate(gradients) if gradient is not None]
        results: list[Tensor | None] = [None] * len(inputs)
        if seeded:
            key = derivative_key(ctx.key, wanted, seeded)
            for i, result in zip(
                wanted, run(key, ctx.executor, [*inputs, *[gradients[i] for i in seeded]]), strict=True
            ):
                results[i] = result
        return (None, None, *results)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Sequence[Tensor]:
        """The backward pass is linear in the outputs' gradients, and its derivative in them is the forward mode."""
        inputs, zeros = ctx.saved_tensors, _allocate(ctx.key, ctx.executor, ctx.saved_tensors)
        given = {i: tangent for i, tangent in enumerate(tangents[2:]) if tangent is not None}
        key = derivative_key(ctx.key, given, range(len(zeros)))
        key = derivative_key(key, range(len(inputs), len(inputs) + len(zeros)), range(len(given)))
        return tuple(run(key, ctx.executor, [*inputs, *[x.zero_() for x in zeros], *given.values()]))


def differentiable(key: str, executor: str, inputs: Sequence[Tensor]) -> Any:
    return _Differentiable.apply(key, executor, *inputs)


def run(key: str, executor: str, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Evaluate a kernel on tensors with one batch axis."""
    # An autograd.Function costs more than many kernels.
    return (differentiable if _may_differentiate(inputs) else _operator)(key, executor, inputs)


def _may_differentiate(inputs: Sequence[Tensor]) -> bool:
    return (
        (torch.is_grad_enabled() and any([x.requires_grad for x in inputs]))
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_observed(inputs: Sequence[Tensor]) -> bool:
    """Whether autograd, a transform or a tracer needs to see a call, which must then go through `run`."""
    return (
        _may_differentiate(inputs)
        or torch.overrides.has_torch_function(inputs)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )
