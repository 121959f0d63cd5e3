"""Refusing a model in other units than metres, kilograms and radians, which would load and be another robot."""

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import joint_names, joint_ranges, posed, tied_joints
from .notes import listing_where

_SIZES = (0.02, 10.0)  # of a robot, across its joints and shapes, m
_DENSITIES = (0.02, 2000.0)  # its mass over the cube of that size, kg/m³; real robots have 5 to 100
_TURN = 2 * np.pi + 0.01


def check_units(spec: mujoco.MjSpec, model: mujoco.MjModel, name: str) -> None:
    """`model` is the robot alone, compiled from `spec`."""
    _check_angles(spec, model, name)
    data = posed(model, model.qpos0[7:])
    span = float(np.linalg.norm(np.ptp(data.xanchor[1:], axis=0))) if model.njnt > 1 else 0
    if not span > 0:  # it has no legs, which has its own message
        return
    _check_shapes(model, span, name)
    size, mass = robot_size(model), model.body_mass.sum()
    if not _SIZES[0] < size < _SIZES[1] or (size > 3 and mass / size**3 < _DENSITIES[0]):
        raise InputError(
            f"{name} measures {size:.3g} m and weighs {mass:.3g} kg, so its lengths are in other units than metres, "
            "such as millimetres. Convert them to metres."
        )
    if mass / size**3 > _DENSITIES[1]:
        raise InputError(f"{name} weighs {mass:.5g} kg at a size of {size:.2g} m, as if in grams. State kilograms.")
    weighty = model.body_mass > 1e-3 * mass
    if np.median(model.body_inertia[weighty].max(axis=1) / model.body_mass[weighty]) > 500 * size**2:
        raise InputError(f"The inertias of {name} are far too large for its size, as if in kg mm². State kg m².")


def check_pose_units(model: mujoco.MjModel, pose: np.ndarray) -> None:
    low, high = joint_ranges(model).T
    if joints := listing_where(joint_names(model), (np.abs(pose) > _TURN) & ((pose < low) | (pose > high))):
        raise InputError(f"The `pose` of {joints} looks like degrees; write radians.")


def robot_size(model: mujoco.MjModel) -> float:
    """The diagonal of the box around the joints and the centres of the links and the shapes, m."""
    data = posed(model, model.qpos0[7:])
    points = np.r_[data.xanchor[1:], data.xipos[model.body_mass > 0], data.geom_xpos]
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def in_whole_degrees(angles: np.ndarray) -> bool:
    """Whether any of these angles, which should be radians, is a round number of degrees such as 45 or 90."""
    return bool(((angles != 0) & (angles % 15 == 0)).any())


def _check_angles(spec: mujoco.MjSpec, model: mujoco.MjModel, name: str) -> None:
    hinges = (model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_HINGE.value) & (model.jnt_limited[1:] != 0)
    ranges, joints = model.jnt_range[1:], joint_names(model)
    far, degree = np.abs(ranges).max(axis=1), spec.compiler.degree
    turned = [body.alt.euler for body in spec.bodies if body.alt.type == mujoco.mjtOrientation.mjORIENTATION_EULER]
    eulers, narrow = np.abs(turned).ravel(), hinges & (np.degrees(far) < _TURN)
    if degree and (2 * narrow.sum() > hinges.sum() or np.isclose(eulers[:, None], [np.pi / 2, np.pi], 1e-3).any()):
        what = f"the ranges of {listing_where(joints, narrow)}" if narrow.any() else "the `euler` angles of its bodies"
        raise InputError(
            f'In {name}, {what} look like radians, but MJCF takes degrees unless told. Add <compiler angle="radian"/>.'
        )
    if not degree and in_whole_degrees(eulers):
        raise InputError(f'In {name}, the `euler` angles of bodies look like degrees, but it has angle="radian".')
    # Files write one number for "no limit" on both sides, such as 20 or 100, where real limits differ.
    wide, even = hinges & (far > 2 * _TURN + 1) & (far <= 360), np.isclose(ranges.sum(axis=1), 0)
    wide[[joint for tie in tied_joints(model) for joint in tie]] = False  # a pinion or a rod may turn many times
    if (wide & ~even).any() or len(np.unique(far[wide])) > 2 or in_whole_degrees(far[wide]):
        low, high = ranges[wide.argmax()]
        raise InputError(
            f"In {name}, the limits of {listing_where(joints, wide)} look like degrees ({low:g} to {high:g}), but "
            "the file's angles are radians. Convert them."
        )


def _check_shapes(model: mujoco.MjModel, span: float, name: str) -> None:
    """`span` is the distance across the robot's joints, m."""
    geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    lengths, meshes = 2 * model.geom_aabb[geoms, 3:].max(axis=1), model.geom_dataid[geoms] >= 0
    if meshes.any() and _SIZES[0] < span < _SIZES[1] and lengths[meshes].max() < 0.003 * span:
        raise InputError(f"The meshes of {name} are {lengths[meshes].max():.2g} m long at most; check their `scale`.")
    if lengths.max(initial=0) > 8 * max(span, 0.15):
        geom = model.geom(geoms[lengths.argmax()])
        mesh = meshes[lengths.argmax()]
        fix = 'If it is in millimetres, give it scale="0.001 0.001 0.001".' if mesh else "State its size in metres."
        raise InputError(
            f"In {name}, a {'mesh' if mesh else 'shape'} of '{model.body(geom.bodyid[0]).name}' is "
            f"{lengths.max():.3g} m long, while the joints span {span:.2g} m. {fix}"
        )
