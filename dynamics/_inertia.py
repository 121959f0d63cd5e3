"""Rigid-body inertias, and moving them and forces from a link to its parent."""

from collections.abc import Sequence
from typing import NamedTuple

from ._algebra import ZERO, Matrix, Vector, add, apply, cross, dot, rotate_tensor, scale, symmetric, transpose
from ._graph import Scalar
from ._tree import Frame, Link, Tree


class Inertia(NamedTuple):
    """Mass, mass times centre of mass, and rotational inertia about the frame's origin."""

    mass: Scalar = 0.0
    moment: Vector = ZERO
    rotational: Matrix = (ZERO, ZERO, ZERO)

    def plus(self, other: "Inertia") -> "Inertia":
        rotational = [add(a, b) for a, b in zip(self.rotational, other.rotational, strict=True)]
        return Inertia(self.mass + other.mass, add(self.moment, other.moment), rotational)

    def in_parent(self, child: Frame | Link) -> "Inertia":
        """The parallel-axis theorem, written so that nothing is divided by a mass that may be zero."""
        p, before = child.pos, apply(child.rot, self.moment)
        after = add(before, scale(self.mass, p))
        rotational = [list(row) for row in rotate_tensor(child.rot, self.rotational)]
        both = add(before, after)
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            rotational[i][i] = dot((p[j], p[k]), (both[j], both[k]), rotational[i][i])
        for i, j in ((0, 1), (0, 2), (1, 2)):
            rotational[i][j] = rotational[i][j] - p[i] * after[j] - p[j] * before[i]
        return Inertia(self.mass, after, symmetric(rotational))

    def times(self, motion: Vector) -> Vector:
        """The momentum at a velocity."""
        linear, angular = motion[:3], motion[3:]
        return [
            *cross(angular, self.moment, scale(self.mass, linear)),
            *cross(self.moment, linear, apply(self.rotational, angular)),
        ]

    def matrix(self) -> Matrix:
        return [self.times([float(i == k) for i in range(6)]) for k in range(6)]


def link_inertias(tree: Tree, mass: Vector, com: Sequence[Vector], inertia: Sequence[Matrix]) -> list[Inertia]:
    """Each link's own inertia: the sum over the bodies fixed to it."""
    total = [Inertia()] * len(tree.links)
    for i in range(1, tree.model.nbody):
        frame = tree.frames[i].moved(com[i])
        total[frame.link] = total[frame.link].plus(Inertia(mass[i], ZERO, inertia[i]).in_parent(frame))
    return total


def composite_inertias(tree: Tree, inertias: list[Inertia]) -> list[Inertia]:
    """The inertia of each link's whole subtree; entry 0 is the model's, in the world."""
    total = list(inertias)
    for i, link in reversed(tree.moving()):
        total[link.parent] = total[link.parent].plus(total[i].in_parent(link))
    return total


def force_in_parent(force: Vector, child: Frame | Link, start: Vector = ZERO + ZERO) -> Vector:
    """start + a force or momentum about the origin of `child`, taken about its parent's."""
    linear = apply(child.rot, force[:3])
    return [*add(start[:3], linear), *cross(child.pos, linear, apply(child.rot, force[3:], start[3:]))]


def articulated_in_parent(inertia: Matrix, link: Link) -> Matrix:
    """A symmetric 6×6 inertia [[A, B], [Bᵀ, C]] in the parent's frame."""
    a = symmetric(rotate_tensor(link.rot, [row[:3] for row in inertia[:3]]))
    b = rotate_tensor(link.rot, [row[3:] for row in inertia[:3]])
    c = symmetric(rotate_tensor(link.rot, [row[3:] for row in inertia[3:]]))
    # With P = [pos]×: B' = B − A P, and C' = C + P B' − Bᵀ P.
    moved = [cross(link.pos, a_row, b_row) for a_row, b_row in zip(a, b, strict=True)]
    c = [cross(link.pos, column, row) for column, row in zip(transpose(b), c, strict=True)]
    c = [cross(link.pos, column, row) for column, row in zip(transpose(moved), transpose(c), strict=True)]
    return symmetric([[*x, *y] for x, y in zip(a, moved, strict=True)] + [[*ZERO, *row] for row in c])
