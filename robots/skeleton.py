"""A robot's model on its own, upright and with its legs found: all that comes before a pose and gains."""

import copy
from collections.abc import Container
from dataclasses import dataclass, field, replace

import mujoco
import numpy as np

from ..core.errors import InputError
from ..core.text import printable
from .actuators import Drives, read_drives
from .anatomy import Leg, joint_names, posed
from .base import UPRIGHT, centre_base, turn_base
from .couplings import Coupling, blaming_couplings, in_legs
from .heading import find_axes
from .isolation import isolate
from .legs import find_legs, stored_legs
from .limbs import find_limbs, side_links
from .robot_file import RobotFile
from .source import Source
from .stance import sole_height
from .units import check_units
from .visuals import Visual
from .wheels import find_wheels, refuse_stray_wheels


@dataclass
class Skeleton:
    name: str
    spec: mujoco.MjSpec
    model: mujoco.MjModel  # `spec`, compiled
    original: mujoco.MjModel  # the file's whole world
    couplings: list[Coupling]  # their joints are locked
    kept: list[Coupling]  # these are equalities of `model`
    locked: dict[str, float]  # the angles of the joints that were locked
    roles: dict[str, str]  # of the joints that look passive, or that the YAML names; see `Robot.roles`
    drives: Drives  # what the file says of the motors of `model`
    keyframes: dict[str, np.ndarray]  # the file's, (J,) each
    visuals: list[Visual]  # not yet in the model
    axes: tuple[str, str] = UPRIGHT  # forward and up in the file
    legs: list[Leg] = field(default_factory=list)
    foot_geoms: list[list[str]] = field(default_factory=list)  # known this early only for a saved robot

    def all_roles(self) -> np.ndarray:
        """(J,) as `Robot.roles`, once the legs are found."""
        names, wheels = joint_names(self.model), [leg.wheel for leg in self.legs]
        roles = [self.roles.get(name, "wheel" if joint in wheels else "motor") for joint, name in enumerate(names)]
        if stray := [name for joint, name in enumerate(names) if roles[joint] == "wheel" and joint not in wheels]:
            raise InputError(f"'{stray[0]}' cannot be a wheel, as it ends no leg. Give it another role under `joints`.")
        return np.array(roles)

    def standing_height(self, pose: np.ndarray) -> float:
        """Of the base over the lowest sole, m."""
        data = posed(self.model, pose)
        if not (height := -min(sole_height(self.model, data, leg) for leg in self.legs)) > 0:
            raise InputError(
                f"{self.name} does not stand: its feet are above its base. Correct `pose` in a robot YAML."
            )
        return height


def read_skeleton(
    source: Source, stated: RobotFile, notes: list[str], mend: bool, keep: Container[int | None] = ()
) -> Skeleton:
    """The robot of a file, before its legs are found. `mend` and `keep` are as in `isolate`."""
    stated.name = name = printable(stated.name or source.name)
    original, couplings, kept, roles, locked = isolate(source, stated, notes, mend, keep)
    model = source.spec.compile()
    if not model.body_mass.sum() > 1e-3:
        raise InputError(f"{name} weighs less than a gram; state the masses of its links.")
    if mend:
        check_units(source.spec, model, name)
    joints = joint_names(model)
    stated.forget_joints(list(locked), joints)
    ids = [original.joint(joint).id for joint in joints]
    drives = read_drives(original).of(ids)
    speeds = [source.extras.speeds.get(joint, np.inf) for joint in joints]
    drives.velocity_limit = np.minimum(drives.velocity_limit, speeds)
    angles = original.key_qpos[:, original.jnt_qposadr[ids]]
    keyframes = {original.key(key).name or str(key): angles[key] for key in range(original.nkey)}
    visuals = source.extras.visuals
    return Skeleton(name, source.spec, model, original, couplings, kept, locked, roles, drives, keyframes, visuals)


def leg_equalities(source: Source, stated: RobotFile) -> Container[int | None]:
    """The numbers of the file's equalities that are part of a leg. Legs are sought in a copy that keeps them all."""
    every = range(len(source.spec.equalities))
    if stated.legs or not every:
        return every
    stated = copy.deepcopy(stated)
    body = read_skeleton(replace(source, spec=source.spec.copy()), stated, [], True, every)
    with blaming_couplings(body.couplings):
        find_anatomy(body, stated, [])
    found = in_legs(body.model, body.legs, body.kept)
    for _ in body.kept:  # and those that lead to them, as a train of gears does
        bodies = {name for coupling in found for name in coupling.bodies}
        found = [coupling for coupling in body.kept if bodies & set(coupling.bodies)]
    return {coupling.equality for coupling in found}


def find_anatomy(body: Skeleton, stated: RobotFile, notes: list[str]) -> None:
    """Turn the base upright, move it between the hips, and fill in `axes` and `legs`."""
    given, feet = (stated.forward, stated.up), stated.feet
    if stated.legs and (saved := stored_legs(body.model, stated.legs, feet)) and given == UPRIGHT:
        body.legs, body.foot_geoms = saved
        return
    sides = side_links(body.model)
    wheels = [wheel for wheel in find_wheels(body.model, body.roles) if wheel not in sides]
    limbs = find_limbs(body.model, feet, wheels)
    body.axes = find_axes(body.model, limbs, list(body.keyframes.values()), given, notes)
    if (upright := turn_base(body.spec, body.model, body.axes)) is not body.model:
        body.model, limbs = upright, find_limbs(upright, feet, wheels)
    if wheels:
        refuse_stray_wheels(body.model, [w for w in wheels if all(w not in limb.toes for limb in limbs)], body.name)
    body.legs = find_legs(body.model, body.name, limbs, bool(feet))
    if len({leg.wheel is None for leg in body.legs}) > 1:
        raise InputError(
            f"{body.name} has wheels on some legs and not on others. Under `joints` in a robot YAML, make the missing "
            "ones `wheel`, or the others `locked`."
        )
    if centred := centre_base(body.spec, body.model, body.legs, notes):
        body.model, body.legs = centred, find_legs(centred, body.name, find_limbs(centred, feet, wheels), bool(feet))
