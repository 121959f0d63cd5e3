"""Poses, velocities, accelerations and Jacobians.

Accelerations are classical (second derivatives of a position), not spatial. They need no linear velocities, which
saves work and keeps a fast-moving base from costing digits. Callers do not share results: the graph does.
"""

from typing import NamedTuple

from ._algebra import ZERO, Matrix, Vector, add, apply, cross, matmul, scale, sub, transpose, unapply
from ._tree import Frame, Link, Tree


class Pose(NamedTuple):
    pos: Vector
    rot: Matrix


def link_poses(tree: Tree) -> list[Pose]:
    """In the world."""
    poses = [Pose(tree.links[0].pos, tree.links[0].rot)]
    for _, link in tree.moving():
        poses.append(compose(poses[link.parent], link))
    return poses


def compose(pose: Pose, child: Frame | Link) -> Pose:
    return Pose(apply(pose.rot, child.pos, pose.pos), matmul(pose.rot, child.rot))


def shift_motion(motion: Vector, child: Frame | Link, start: Vector = ZERO + ZERO) -> Vector:
    """start + a rigid body's velocity, taken at the origin of `child` and in its axes."""
    linear = cross(motion[3:], child.pos, motion[:3])
    return [*unapply(child.rot, linear, start[:3]), *unapply(child.rot, motion[3:], start[3:])]


def rotate_six(rot: Matrix, six: Vector) -> Vector:
    return [*apply(rot, six[:3]), *apply(rot, six[3:])]


def link_velocities(tree: Tree, qvel: Vector) -> list[Vector]:
    """Of each link's origin, in its own axes."""
    velocities: list[Vector] = [ZERO + ZERO]
    for _, link in tree.moving():
        velocities.append(shift_motion(velocities[link.parent], link, link.motion(qvel)))
    return velocities


def centripetal(omega: Vector, child: Frame | Link) -> Vector:
    """The acceleration of a point carried round at `omega`, in the axes of `child`."""
    return unapply(child.rot, cross(omega, cross(omega, child.pos)))


def coriolis(link: Link, omega: Vector, qvel: Vector) -> Vector:
    """What a joint's own rate adds to the acceleration of a link that turns at `omega`."""
    rate = link.motion(qvel)
    if len(link.dofs) > 1:  # leave out the ball's own turning, whose product with itself would not fold
        omega = sub(omega, rate[3:])
    return [*cross(omega, scale(2.0, rate[:3])), *cross(omega, rate[3:])]


def point_acceleration(omega: Vector, acceleration: Vector, point: Vector) -> Vector:
    """a + α × p + ω × (ω × p), through one matrix that all the points of a link share."""
    (x, y, z), (ax, ay, az) = omega, acceleration[3:]
    matrix = [
        [-(y * y) - z * z, x * y - az, x * z + ay],
        [x * y + az, -(x * x) - z * z, y * z - ax],
        [x * z - ay, y * z + ax, -(x * x) - y * y],
    ]
    return apply(matrix, point, acceleration[:3])


def shift_acceleration(omega: Vector, acceleration: Vector, child: Frame | Link) -> Vector:
    return rotate_six(transpose(child.rot), [*point_acceleration(omega, acceleration, child.pos), *acceleration[3:]])


def link_accelerations(
    tree: Tree, velocities: list[Vector], qvel: Vector, qacc: Vector, world: Vector = ZERO
) -> list[Vector]:
    """Of each link's origin, in its own axes, when the world accelerates at `world`."""
    accelerations: list[Vector] = [[*world, *ZERO]]
    for i, link in tree.moving():
        carried = shift_acceleration(velocities[link.parent][3:], accelerations[link.parent], link)
        accelerations.append(add(carried, link.motion(qacc), coriolis(link, velocities[i][3:], qvel)))
    return accelerations


def body_jacobian(tree: Tree, frame: Frame) -> Matrix:
    """(6, nv) in the frame's axes. Walking from the frame to the root never touches the base's pose."""
    columns: list[Vector] = [ZERO + ZERO] * tree.model.nv
    pose = Pose(frame.pos, frame.rot)
    for i in tree.chain(frame.link):
        link = tree.links[i]
        for dof in link.dofs:
            unit = [dof.multiplier * (k == dof.axis) for k in range(6)]
            columns[dof.column] = shift_motion(unit, Frame(i, *pose), columns[dof.column])
        pose = compose(Pose(link.pos, link.rot), Frame(i, *pose))
    return transpose(columns)


def world_jacobian(tree: Tree, poses: list[Pose], frame: Frame) -> Matrix:
    """(6, nv) in world axes. Lever arms are summed from the frame inwards, so distance from the origin is harmless."""
    columns: list[Vector] = [ZERO + ZERO] * tree.model.nv
    lever = apply(poses[frame.link].rot, frame.pos)
    for i in tree.chain(frame.link):
        link = tree.links[i]
        for dof in link.dofs:
            axis = scale(dof.multiplier, transpose(poses[i].rot)[dof.axis % 3])
            column = [*axis, *ZERO] if dof.axis < 3 else [*cross(axis, lever), *axis]
            columns[dof.column] = add(columns[dof.column], column)
        lever = apply(poses[link.parent].rot, link.pos, lever)
    return transpose(columns)
