"""Vectors and 3×3 matrices as lists of scalars, numeric or symbolic."""

from collections.abc import Sequence
from typing import TypeAlias

from ._graph import Scalar, reciprocal

Vector: TypeAlias = Sequence[Scalar]
Matrix: TypeAlias = Sequence[Vector]

ZERO = (0.0, 0.0, 0.0)
IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def add(*vectors: Vector) -> Vector:
    return [sum(terms, 0.0) for terms in zip(*vectors, strict=True)]


def sub(a: Vector, b: Vector) -> Vector:
    return [x - y for x, y in zip(a, b, strict=True)]


def scale(factor: Scalar, a: Vector) -> Vector:
    return [factor * x for x in a]


def dot(a: Vector, b: Vector, start: Scalar = 0.0) -> Scalar:
    """start + a·b, summed so that each term becomes one fused multiply-add."""
    return sum((x * y for x, y in zip(a, b, strict=True)), start)


def cross(a: Vector, b: Vector, start: Vector = ZERO) -> Vector:
    """start + a × b."""
    return [start[i] + a[j] * b[k] - a[k] * b[j] for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1))]


def transpose(m: Matrix) -> Matrix:
    return list(zip(*m, strict=True))


def apply(m: Matrix, a: Vector, start: Vector = ZERO) -> Vector:
    """start + m a."""
    return [dot(row, a, x) for row, x in zip(m, start, strict=True)]


def unapply(m: Matrix, a: Vector, start: Vector = ZERO) -> Vector:
    """start + mᵀ a."""
    return apply(transpose(m), a, start)


def matmul(a: Matrix, b: Matrix) -> Matrix:
    return [unapply(b, row) for row in a]


def symmetric(m: Matrix) -> Matrix:
    """Mirror the upper triangle, which leaves the lower one as dead code."""
    return [[m[min(i, j)][max(i, j)] for j in range(len(m))] for i in range(len(m))]


def rotate_tensor(rot: Matrix, m: Matrix) -> Matrix:
    """rot m rotᵀ."""
    return matmul(matmul(rot, m), transpose(rot))


def quat_to_matrix(quat: Vector) -> Matrix:
    """The rotation of a wxyz quaternion of any length."""
    w, x, y, z = quat
    factor = 2.0 * reciprocal(dot(quat, quat))
    sx, sy, sz = factor * x, factor * y, factor * z
    return [
        [1.0 - sy * y - sz * z, sx * y - sz * w, sx * z + sy * w],
        [sx * y + sz * w, 1.0 - sx * x - sz * z, sy * z - sx * w],
        [sx * z - sy * w, sy * z + sx * w, 1.0 - sx * x - sy * y],
    ]


def flatten(rows: Sequence[Vector]) -> Vector:
    return [x for row in rows for x in row]


def split(flat: Vector, size: int) -> list[Vector]:
    return [flat[i : i + size] for i in range(0, len(flat), size)]
