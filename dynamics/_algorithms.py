"""Inverse dynamics, the mass matrix and forward dynamics (Featherstone, Rigid Body Dynamics Algorithms, 2008).

`applied` holds the external force on each link, about its origin and in its axes. Gravity enters as an upward
acceleration of the world.
"""

from ._algebra import ZERO, Matrix, Vector, add, apply, cross, dot, scale, sub, symmetric
from ._graph import Scalar, reciprocal
from ._inertia import Inertia, articulated_in_parent, composite_inertias, force_in_parent
from ._kinematics import centripetal, coriolis, link_accelerations, link_velocities, point_acceleration, shift_motion
from ._tree import Tree


def _net_force(inertia: Inertia, omega: Vector, acceleration: Vector) -> Vector:
    """The Newton-Euler equations about the link's origin."""
    linear, angular = acceleration[:3], acceleration[3:]
    force = point_acceleration(omega, [*scale(inertia.mass, linear), *angular], inertia.moment)
    torque = cross(omega, apply(inertia.rotational, omega), apply(inertia.rotational, angular))
    return [*force, *cross(inertia.moment, linear, torque)]


def rnea(tree: Tree, inertias: list[Inertia], applied: list[Vector], qvel: Vector, qacc: Vector) -> Vector:
    velocities = link_velocities(tree, qvel)
    accelerations = link_accelerations(tree, velocities, qvel, qacc, scale(-1.0, tree.model.gravity))
    forces = [scale(-1.0, force) for force in applied]
    tau = [armature * rate for armature, rate in zip(tree.model.armature, qacc, strict=True)]
    for i, link in reversed(tree.moving()):
        force = add(forces[i], _net_force(inertias[i], velocities[i][3:], accelerations[i]))
        for dof in link.dofs:
            tau[dof.column] += dof.multiplier * force[dof.axis]
        forces[link.parent] = force_in_parent(force, link, forces[link.parent])
    return tau


def crba(tree: Tree, inertias: list[Inertia]) -> Matrix:
    nv = tree.model.nv
    upper: list[list[Scalar]] = [[tree.model.armature[i] * (i == j) for j in range(nv)] for i in range(nv)]
    composites = composite_inertias(tree, inertias)
    for i, link in tree.moving():
        for dof in link.dofs:
            force = composites[i].times([dof.multiplier * (k == dof.axis) for k in range(6)])
            for j in tree.chain(i):
                for other in tree.links[j].dofs:
                    if j == i and other.column > dof.column:
                        continue
                    # A mimic joint and its leader on one chain put both of their cross terms on the diagonal.
                    count = 2.0 if j != i and other.column == dof.column else 1.0
                    row, column = sorted((dof.column, other.column))
                    upper[row][column] += count * other.multiplier * force[other.axis]
                force = force_in_parent(force, tree.links[j])
    return symmetric(upper)


def aba(tree: Tree, inertias: list[Inertia], applied: list[Vector], qvel: Vector, tau: Vector) -> Vector:
    """A joint with several degrees of freedom is eliminated one at a time, so no matrix is ever inverted."""
    model = tree.model
    if any(joint.mimic for body in model.bodies for joint in body.joints):  # coupled joints do not form a tree
        return _solve(tree, crba(tree, inertias), sub(tau, rnea(tree, inertias, applied, qvel, [0.0] * model.nv)))

    omegas = [velocity[3:] for velocity in link_velocities(tree, qvel)]
    articulated = [inertia.matrix() for inertia in inertias]
    biases = [scale(-1.0, force) for force in applied]
    drifts: dict[int, Vector] = {}
    laws: dict[int, tuple[Scalar, Vector]] = {}  # qacc = first − second · (acceleration before this dof)
    for i, link in reversed(tree.moving()):
        inertia, bias = articulated[i], add(biases[i], _net_force(inertias[i], omegas[i], ZERO + ZERO))
        for axis, index, _ in reversed(link.dofs):
            column, armature = inertia[axis], model.armature[index]
            inverse = _invert_pivot(tree, column[axis] + armature, index)
            gain, free = scale(inverse, column), (tau[index] - bias[axis]) * inverse
            laws[index] = free, gain
            bias = [x + u * free for x, u in zip(bias, column, strict=True)]
            reduced = [[inertia[r][c] - column[r] * gain[c] for c in range(6)] for r in range(6)]
            # The joint's own row, in a form that folds to zero without armature and does not cancel with it.
            for k in range(6):
                reduced[axis][k] = reduced[k][axis] = armature * gain[k]
            bias[axis] = tau[index] - armature * free
            inertia = symmetric(reduced)
        drifts[i] = add([*centripetal(omegas[link.parent], link), *ZERO], coriolis(link, omegas[i], qvel))
        biases[link.parent] = force_in_parent(apply(inertia, drifts[i], bias), link, biases[link.parent])
        moved = articulated_in_parent(inertia, link)
        articulated[link.parent] = [add(a, b) for a, b in zip(articulated[link.parent], moved, strict=True)]

    qacc: list[Scalar] = [0.0] * model.nv
    accelerations: list[Vector] = [[*scale(-1.0, model.gravity), *ZERO]]
    for i, link in tree.moving():
        acceleration = list(shift_motion(accelerations[link.parent], link, drifts[i]))
        for axis, index, _ in link.dofs:
            free, gain = laws[index]
            qacc[index] = -dot(gain, acceleration, -free)
            acceleration[axis] += qacc[index]
        accelerations.append(acceleration)
    return qacc


def _solve(tree: Tree, matrix: Matrix, rhs: Vector) -> Vector:
    """Symmetric elimination from the leaves up. Zeros fold, so the tree's sparsity needs no code."""
    rows, rhs, gains = [list(row) for row in matrix], list(rhs), {}
    for k in reversed(range(len(rhs))):
        inverse = _invert_pivot(tree, rows[k][k], k)
        gains[k], rhs[k] = scale(inverse, rows[k][:k]), rhs[k] * inverse
        for i in range(k):
            rhs[i] -= rows[k][i] * rhs[k]
            for j in range(i + 1):
                rows[i][j] -= rows[k][i] * gains[k][j]
    for k in range(len(rhs)):
        rhs[k] = -dot(gains[k], rhs[:k], -rhs[k])
    return rhs


def _invert_pivot(tree: Tree, pivot: Scalar, index: int) -> Scalar:
    if pivot == 0:
        joints = [joint for body in tree.model.bodies for joint in body.joints if not joint.mimic]
        name = [joint.name for joint in joints if joint.dof_index <= index][-1]
        raise ValueError(f"Joint {name!r} moves no inertia, so it has no forward dynamics; give its links an inertia.")
    return reciprocal(pivot)
