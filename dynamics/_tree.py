"""The model at a symbolic configuration, reduced to the form that the algorithms work on.

Each joint becomes a link whose frame sits at the joint's anchor, turned so that the joint moves along coordinate
axes. A free joint is two links: a translation, then a ball. Bodies and sites are fixed frames on links, so a body
with no joint costs nothing. Six-vectors are (linear, angular) throughout.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._algebra import IDENTITY, ZERO, Matrix, Vector, apply, matmul, quat_to_matrix, scale, transpose
from ._description import Joint
from ._graph import Scalar, Symbol, sin_cos
from ._model import Model


class Dof(NamedTuple):
    """Component `axis` of a link's velocity relative to its parent is `multiplier * qvel[column]`."""

    axis: int
    column: int
    multiplier: float = 1.0


class Frame(NamedTuple):
    """A pose in the coordinates of a link. Link 0 is the world."""

    link: int
    pos: Vector = ZERO
    rot: Matrix = IDENTITY

    def moved(self, pos: Vector = ZERO, rot: Matrix = IDENTITY) -> "Frame":
        return Frame(self.link, apply(self.rot, pos, self.pos), [_snap(row) for row in matmul(self.rot, rot)])


class Link(NamedTuple):
    """`pos` and `rot` are the link's pose in its parent link."""

    parent: int
    pos: Vector
    rot: Matrix
    dofs: Sequence[Dof]

    def motion(self, rates: Vector) -> Vector:
        """The joint's share of the link's velocity or acceleration, given `qvel` or `qacc`."""
        motion: list[Scalar] = [0.0] * 6
        for dof in self.dofs:
            motion[dof.axis] = dof.multiplier * rates[dof.column]
        return motion


class Tree:
    def __init__(self, model: Model, qpos: Vector) -> None:
        self.model = model
        self.links = [Link(0, ZERO, IDENTITY, ())]
        self.frames = [Frame(0)]  # bodies, then sites
        for body in model.bodies[1:]:
            frame = self.frames[body.parent].moved(body.pos, quat_to_matrix(body.quat))
            for joint in body.joints:
                frame = self._add_joint(frame, joint, qpos[joint.qpos_index :])
            self.frames.append(frame)
        self.frames += [self.frames[site.body].moved(site.pos, quat_to_matrix(site.quat)) for site in model.sites]

    def moving(self) -> list[tuple[int, Link]]:
        """Every link but the world, parents first."""
        return list(enumerate(self.links))[1:]

    def chain(self, link: int) -> list[int]:
        """A link and its ancestors, without the world."""
        chain = []
        while link:
            chain.append(link)
            link = self.links[link].parent
        return chain

    def _add_link(self, frame: Frame, dofs: Sequence[Dof]) -> Frame:
        self.links.append(Link(frame.link, frame.pos, frame.rot, dofs))
        return Frame(len(self.links) - 1)

    def _add_joint(self, frame: Frame, joint: Joint, q: Vector) -> Frame:
        """Move the body's frame by one joint."""
        first = joint.dof_index
        if joint.kind == "free":
            frame = self._add_link(Frame(0, q[:3]), [Dof(k, first + k) for k in range(3)])
            return self._add_link(frame.moved(rot=quat_to_matrix(q[3:7])), [Dof(k, first + k) for k in range(3, 6)])
        if joint.kind == "ball":
            frame = frame.moved(joint.anchor, quat_to_matrix(q[:4]))
            return self._add_link(frame, [Dof(3 + k, first + k) for k in range(3)]).moved(scale(-1.0, joint.anchor))

        axes, travel = _axes_with_z(joint.axis), joint.multiplier * q[0] + joint.offset
        frame = frame.moved(joint.anchor, axes)
        if joint.kind == "slide":
            frame = self._add_link(frame.moved(pos=[0.0, 0.0, travel]), [Dof(2, first, joint.multiplier)])
        else:
            sin, cos = sin_cos(travel)
            frame = frame.moved(rot=[[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
            frame = self._add_link(frame, [Dof(5, first, joint.multiplier)])
        return frame.moved(rot=transpose(axes)).moved(scale(-1.0, joint.anchor))


def _axes_with_z(axis: Sequence[float]) -> Matrix:
    """A rotation whose third column is along `axis`: a signed permutation if that is a coordinate axis."""
    z = np.array(axis) / np.linalg.norm(axis)
    y = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    y /= np.linalg.norm(y)
    return np.stack([np.cross(y, z), y, z], axis=1).tolist()


def _snap(row: Vector) -> Vector:
    """Quarter turns come out of a quaternion a few roundings away from 0 and ±1, where they would not fold."""
    return [x if isinstance(x, Symbol) or abs(x - round(x)) > 5e-16 else float(round(x)) for x in row]
