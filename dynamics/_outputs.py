"""Every quantity that a kernel can return, as an expression of its inputs."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from . import _algorithms, _kinematics
from ._algebra import ZERO, Vector, add, cross, dot, flatten, scale, split, symmetric, transpose
from ._graph import reciprocal
from ._inertia import Inertia, composite_inertias, force_in_parent, link_inertias
from ._kinematics import Pose, rotate_six
from ._model import Model
from ._tree import Frame, Tree


class Outputs:
    """One public method for each output name; each returns a row of the batch, flattened."""

    def __init__(self, model: Model, frames: Sequence[int], inputs: Mapping[str, Vector]) -> None:
        self._model, self._inputs = model, inputs
        self._tree = Tree(model, inputs["qpos"])
        self._frames = [self._tree.frames[i] for i in frames]

    def frame_pos(self) -> Vector:
        return flatten([pose.pos for pose in self._frame_poses])

    def frame_rot(self) -> Vector:
        return flatten([flatten(pose.rot) for pose in self._frame_poses])

    def frame_vel_body(self) -> Vector:
        return flatten([_kinematics.shift_motion(self._velocities[frame.link], frame) for frame in self._frames])

    def frame_vel(self) -> Vector:
        return self._in_world_axes(self.frame_vel_body())

    def frame_acc_body(self) -> Vector:
        velocities = self._velocities
        links = _kinematics.link_accelerations(self._tree, velocities, self._inputs["qvel"], self._inputs["qacc"])
        return flatten([_kinematics.shift_acceleration(velocities[f.link][3:], links[f.link], f) for f in self._frames])

    def frame_acc(self) -> Vector:
        return self._in_world_axes(self.frame_acc_body())

    def jacobian_body(self) -> Vector:
        return flatten([flatten(_kinematics.body_jacobian(self._tree, frame)) for frame in self._frames])

    def jacobian(self) -> Vector:
        return flatten([flatten(_kinematics.world_jacobian(self._tree, self._poses, f)) for f in self._frames])

    def rnea(self) -> Vector:
        return _algorithms.rnea(self._tree, self._inertias, self._applied, self._inputs["qvel"], self._inputs["qacc"])

    def crba(self) -> Vector:
        return flatten(_algorithms.crba(self._tree, self._inertias))

    def aba(self) -> Vector:
        return _algorithms.aba(self._tree, self._inertias, self._applied, self._inputs["qvel"], self._inputs["tau"])

    def com(self) -> Vector:
        if self._whole.mass == 0:
            raise ValueError("The model has no mass, so it has no centre of mass; give its links an inertia.")
        return scale(reciprocal(self._whole.mass), self._whole.moment)

    def centroidal_momentum(self) -> Vector:
        momenta = [inertia.times(v) for inertia, v in zip(self._inertias, self._velocities, strict=True)]
        for i, link in reversed(self._tree.moving()):
            momenta[link.parent] = force_in_parent(momenta[i], link, momenta[link.parent])
        linear, angular = momenta[0][:3], momenta[0][3:]
        return [*linear, *cross(linear, self.com(), angular)]

    def kinetic_energy(self) -> Vector:
        twice = dot(self._model.armature, [rate * rate for rate in self._inputs["qvel"]])
        for inertia, velocity in zip(self._inertias, self._velocities, strict=True):
            twice = dot(velocity, inertia.times(velocity), twice)
        return [0.5 * twice]

    def potential_energy(self) -> Vector:
        return [-dot(self._model.gravity, self._whole.moment)]

    def _in_world_axes(self, flat: Vector) -> Vector:
        return flatten([rotate_six(pose.rot, six) for pose, six in zip(self._frame_poses, split(flat, 6), strict=True)])

    @cached_property
    def _poses(self) -> list[Pose]:
        return _kinematics.link_poses(self._tree)

    @cached_property
    def _frame_poses(self) -> list[Pose]:
        return [_kinematics.compose(self._poses[frame.link], frame) for frame in self._frames]

    @cached_property
    def _velocities(self) -> list[Vector]:
        return _kinematics.link_velocities(self._tree, self._inputs["qvel"])

    @cached_property
    def _whole(self) -> Inertia:
        return composite_inertias(self._tree, self._inertias)[0]

    @cached_property
    def _inertias(self) -> list[Inertia]:
        mass, com, inertia = (
            self._inputs.get(name) or getattr(self._model, name).ravel().tolist() for name in ("mass", "com", "inertia")
        )
        # The symmetric part, so that the gradient is symmetric and a descent step keeps the tensor so.
        tensors = [
            symmetric([scale(0.5, add(row, column)) for row, column in zip(m, transpose(m), strict=True)])
            for m in (split(flat, 3) for flat in split(inertia, 9))
        ]
        return link_inertias(self._tree, mass, split(com, 3), tensors)

    @cached_property
    def _applied(self) -> list[Vector]:
        applied: list[Vector] = [ZERO + ZERO] * len(self._tree.links)
        for frame, force in zip(self._frames, split(self._inputs.get("forces", ()), 6), strict=False):
            local = rotate_six(transpose(self._poses[frame.link].rot), force)
            applied[frame.link] = force_in_parent(local, Frame(frame.link, frame.pos), applied[frame.link])
        return applied
