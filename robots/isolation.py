"""From a file's whole world to the robot alone: one floating tree of named parts."""

from collections.abc import Container
from typing import NamedTuple

import mujoco
import numpy as np

from ..core.errors import InputError
from .actuators import move_rotors_to_joints
from .base import state_inertias
from .contacts import replace_pairs
from .couplings import Coupling, find_couplings, tendon_bodies
from .locking import choose_roles, lock_joints
from .notes import Caution, listing
from .robot_file import ROLES, RobotFile
from .rods import split_balls
from .source import Source

MAX_JOINTS = 100
_FREE = mujoco.mjtJoint.mjJNT_FREE.value


class Isolated(NamedTuple):
    original: mujoco.MjModel  # the whole world as it was
    couplings: list[Coupling]  # those that are locked, unless the YAML has decided on all their joints
    kept: list[Coupling]
    roles: dict[str, str]  # as from `choose_roles`, and so is the next
    locked: dict[str, float]


def isolate(source: Source, stated: RobotFile, notes: list[str], mend: bool, keep: Container[int | None]) -> Isolated:
    """Keep the tree of bodies with the most joints, and drop floor, props, actuators, sensors and keyframes.

    The equalities whose numbers are in `keep` stay, if the YAML lets them. With `mend`, the robot keeps what the
    dropped parts gave it, and loses forces that no real robot has.
    """
    spec, name = source.spec, stated.name
    roots = list(spec.worldbody.bodies)
    if not roots:
        raise InputError(f"{name} is no legged robot: it has no bodies.")
    _name_parts(spec)
    root, model = max(roots, key=lambda body: len(body.find_all("joint"))), spec.compile()
    loops = [coupling for coupling in find_couplings(model, root.id, mend) if coupling.equality in keep]
    model, hinges = split_balls(spec, model, loops, stated, notes)
    own = [joint for joint in range(model.njnt) if model.body_rootid[model.jnt_bodyid[joint]] == root.id]
    floating = _base_joints(model, root.id)
    joints = [joint for joint in own if joint not in floating]
    if len(joints) > MAX_JOINTS:
        raise InputError(f"{name} has {len(joints)} joints; the limit is {MAX_JOINTS}.")
    if np.isin(model.dof_jntid, floating).sum() not in (0, 6):
        raise InputError(
            f"{name} is no legged robot: its base '{root.name}' is tied to the world by a joint. "
            "If it should walk freely, give the base a <freejoint/> instead."
        )
    if mend:
        if unreal := _drop_unreal_forces(spec, model, root):
            notes.append(Caution(f"Forces that no real robot has are dropped: {'; '.join(unreal)}."))
            model = spec.compile()
        if spec.compiler.settotalmass > 0:  # or the robot would take on the mass of the props
            state_inertias(spec, model)
            spec.compiler.settotalmass = -1
        move_rotors_to_joints(spec, model)
    couplings = find_couplings(model, root.id, mend, hinges)
    decided = stated.joint_roles([model.joint(joint).name for joint in joints])
    kept = [coupling for coupling in couplings if coupling.equality in keep and _allowed(model, coupling, decided)]
    couplings = [coupling for coupling in couplings if coupling not in kept]
    roles, locked = choose_roles(model, joints, couplings, kept, source.extras, stated, notes, mend)
    couplings = [coupling for coupling in couplings if not set(coupling.locked) <= set(decided)]
    replace_pairs(spec, model, root.id, notes, mend)
    _drop_surroundings(spec, root, [coupling.equality for coupling in kept])
    if locked and model.ntendon:
        notes.append(Caution("Tendons are left out."))
        for tendon in list(spec.tendons):
            spec.delete(tendon)
    lock_joints(spec, model, locked)
    if not any(model.jnt_type[joint] == _FREE for joint in own):
        for joint in floating:  # three slides and a ball, or the like
            spec.delete(spec.joint(model.joint(joint).name))
        root.mocap = False
        root.add_freejoint(name="gaitscope_base")
        notes.append("The base had no free joint; it now floats.")
    _restore_gravity(spec, notes)
    _keep_state_plain(spec, notes)
    return Isolated(model, couplings, kept, roles, locked)


def _allowed(model: mujoco.MjModel, coupling: Coupling, decided: dict[str, str | float]) -> bool:
    """A YAML undoes a coupling by locking one of its joints, or by giving each a motor."""
    names = coupling.locked
    if model.eq_type[coupling.equality] == mujoco.mjtEq.mjEQ_JOINT.value:
        names = [*names, model.joint(model.eq_obj2id[coupling.equality]).name]
    roles = [decided.get(name, "passive" if name in coupling.followers else None) for name in names]
    undone = "passive" not in roles and set(coupling.locked) <= set(decided)
    return not undone and all(role in (*ROLES, None) for role in roles)


def _name_parts(spec: mujoco.MjSpec) -> None:
    """An unnamed part is called after its number in the file, by which a deployer can find it again."""
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
        taken = {part.name for part in parts}
        for index, part in enumerate(parts):
            if not part.name:
                part.name = f"{kind}_{index}" if f"{kind}_{index}" not in taken else f"unnamed_{kind}_{index}"


def _drop_surroundings(spec: mujoco.MjSpec, root: mujoco.MjsBody, kept: list[int | None]) -> None:
    equalities = [equality for number, equality in enumerate(spec.equalities) if number not in kept]
    for part in [*spec.keys, *spec.sensors, *spec.actuators, *equalities, *spec.pairs, *spec.cameras]:
        spec.delete(part)
    for other in list(spec.worldbody.bodies):
        if other.name != root.name:
            spec.delete(other)
    for part in [*spec.worldbody.geoms, *spec.lights]:
        spec.delete(part)


def _drop_unreal_forces(spec: mujoco.MjSpec, model: mujoco.MjModel, root: mujoco.MjsBody) -> list[str]:
    """Remove what helps or hinders the robot from outside. Returns what there was, in words."""
    found, own = [], model.body_rootid == root.id
    if bodies := [model.body(body).name for body in np.flatnonzero(own & (model.body_gravcomp != 0))]:
        found.append(f"`gravcomp` on {listing(bodies)}")
        for body in bodies:
            spec.body(body).gravcomp = 0
    if any(j.armature or j.frictionloss or j.damping.any() or j.stiffness.any() for j in root.joints):
        found.append("the damping, friction, spring or armature of the base's own joint")
        for joint in root.joints:
            joint.armature, joint.frictionloss, joint.damping, joint.stiffness = 0, 0, np.zeros(3), np.zeros(3)
    if model.opt.wind.any() or model.opt.density > 2 or model.opt.viscosity > 1e-4:
        found.append("wind, or a medium thicker than air")
        spec.option.wind, spec.option.density, spec.option.viscosity = np.zeros(3), 0, 0
    sticky = own[model.geom_bodyid] & ((model.geom_adhesion != 0) | model.geom_surfacevel.any(axis=1))
    if geoms := [model.geom(geom).name for geom in np.flatnonzero(sticky)]:
        found.append(f"`adhesion` or `surfacevel` on {listing(geoms)}")
        for geom in map(spec.geom, geoms):
            geom.adhesion, geom.surfacevel = 0, np.zeros(6)
    ropes = [t for t in spec.tendons if set(own[tendon_bodies(model, t.id)].tolist()) == {True, False}]
    if ropes:
        found.append("tendons between the robot and the world")
        for rope in ropes:
            spec.delete(rope)
    return found


def _base_joints(model: mujoco.MjModel, root: int) -> list[int]:
    """The root's joints. Or six, three of them slides, that shapeless bodies pass down to the base to let it float."""
    line = [root]
    while len(children := np.flatnonzero(model.body_parentid == line[-1])) == 1 and not model.body_geomnum[line[-1]]:
        line.append(int(children[0]))
    joints = np.flatnonzero(np.isin(model.jnt_bodyid, line))
    floats = (
        model.body_dofnum[line].sum() == 6 and (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE.value).sum() == 3
    )
    return (joints if floats else np.flatnonzero(model.jnt_bodyid == root)).tolist()


def _restore_gravity(spec: mujoco.MjSpec, notes: list[str]) -> None:
    bits = mujoco.mjtDisableBit
    needed = bits.mjDSBL_CONSTRAINT.value | bits.mjDSBL_CONTACT.value | bits.mjDSBL_GRAVITY.value
    if spec.option.disableflags & needed or not np.allclose(spec.option.gravity, [0, 0, -9.81], atol=0.05):
        spec.option.gravity, spec.option.disableflags = [0, 0, -9.81], spec.option.disableflags & ~needed
        notes.append(
            Caution("The file changes gravity or turns contacts off; gaitscope uses the Earth's, and contacts.")
        )


def _keep_state_plain(spec: mujoco.MjSpec, notes: list[str]) -> None:
    """MuJoCo keeps sleep and IPC outside its state, where no checkpoint could hold them."""
    hidden = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
    if spec.option.enableflags & hidden:
        spec.option.enableflags &= ~hidden
        notes.append("The file turns sleeping or IPC contacts on; they are off in gaitscope.")
