"""What a kernel computes, as a short text key from which its shapes are known without tracing.

A key reads `model digest|outputs|frame indices|inputs`. Each derivative taken appends `|wanted:seeded`: the positions
of the inputs to differentiate by, and of the outputs that bring a gradient.
"""

import hashlib
import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ._graph import Graph, Program, prune, pull_back
from ._model import MODELS, Model

Shape: TypeAlias = tuple[int, ...]

INERTIAL = ("mass", "com", "inertia")
OPTIONAL = ("forces", *INERTIAL)

# Shapes of one row; "F" is the number of frames.
INPUTS = {
    "qpos": ("nq",),
    "qvel": ("nv",),
    "qacc": ("nv",),
    "tau": ("nv",),
    "forces": ("F", 6),
    "mass": ("nbody",),
    "com": ("nbody", 3),
    "inertia": ("nbody", 3, 3),
}
# Each output's shape, and the inputs that it reads.
OUTPUTS = {
    "frame_pos": (("F", 3), ("qpos",)),
    "frame_rot": (("F", 3, 3), ("qpos",)),
    "frame_vel": (("F", 6), ("qpos", "qvel")),
    "frame_vel_body": (("F", 6), ("qpos", "qvel")),
    "frame_acc": (("F", 6), ("qpos", "qvel", "qacc")),
    "frame_acc_body": (("F", 6), ("qpos", "qvel", "qacc")),
    "jacobian": (("F", 6, "nv"), ("qpos",)),
    "jacobian_body": (("F", 6, "nv"), ("qpos",)),
    "rnea": (("nv",), ("qpos", "qvel", "qacc", *OPTIONAL)),
    "crba": (("nv", "nv"), ("qpos", *INERTIAL)),
    "aba": (("nv",), ("qpos", "qvel", "tau", *OPTIONAL)),
    "com": ((3,), ("qpos", "mass", "com")),
    "centroidal_momentum": ((6,), ("qpos", "qvel", *INERTIAL)),
    "kinetic_energy": ((), ("qpos", "qvel", *INERTIAL)),
    "potential_energy": ((), ("qpos", "mass", "com")),
}


class Signature(NamedTuple):
    inputs: list[Shape]
    outputs: list[Shape]


def row_shape(model: Model, frames: int, shape: Iterable[str | int]) -> Shape:
    sizes = {"nq": model.nq, "nv": model.nv, "nbody": model.nbody, "F": frames}
    return tuple([sizes[size] if isinstance(size, str) else size for size in shape])


def join(items: Iterable[object]) -> str:
    return ",".join([str(item) for item in items])


def derivative_key(key: str, wanted: Iterable[int], seeded: Iterable[int]) -> str:
    """The kernel that maps the inputs of `key`, then the `seeded` outputs' gradients, to the `wanted` inputs'."""
    return f"{key}|{join(wanted)}:{join(seeded)}"


def cache_key(key: str) -> str:
    """The name of a generated kernel in the cache. Any change to this package gives new names."""
    return f"{_package_digest()}|{key}"


@cache
def _package_digest() -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()


def _integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",") if item]


def _parse(key: str) -> tuple[Model, list[str], list[int], list[str], list[list[list[int]]]]:
    digest, outputs, frames, inputs, *derivatives = key.split("|")
    if digest not in MODELS:
        raise LookupError("This graph calls a dynamics kernel whose Model is not loaded; load the same Model first.")
    steps = [[_integers(part) for part in derivative.split(":")] for derivative in derivatives]
    return MODELS[digest], outputs.split(","), _integers(frames), inputs.split(","), steps


@cache
def signature(key: str) -> Signature:
    model, output_names, frames, input_names, derivatives = _parse(key)
    inputs = [row_shape(model, len(frames), INPUTS[name]) for name in input_names]
    outputs = [row_shape(model, len(frames), OUTPUTS[name][0]) for name in output_names]
    for wanted, seeded in derivatives:
        inputs, outputs = inputs + [outputs[i] for i in seeded], [inputs[i] for i in wanted]
    return Signature(inputs, outputs)


def trace(key: str) -> Program:
    from ._outputs import Outputs  # a cache hit never needs the algorithms

    model, output_names, frames, input_names, derivatives = _parse(key)
    graph = Graph()
    inputs = {name: graph.add_input(math.prod(row_shape(model, len(frames), INPUTS[name]))) for name in input_names}
    quantities = Outputs(model, frames, inputs)
    outputs = [getattr(quantities, name)() for name in output_names]
    for wanted, seeded in derivatives:
        seeds = [pair for i in seeded for pair in zip(outputs[i], graph.add_input(len(outputs[i])), strict=True)]
        outputs = pull_back(graph, seeds, wanted)
    return prune(graph, outputs)
