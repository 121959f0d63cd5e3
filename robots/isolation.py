"""From a file's whole world to the robot alone: one floating tree of named parts, each joint with a motor."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import InputError

MAX_JOINTS = 100
_FREE, _BALL = mujoco.mjtJoint.mjJNT_FREE.value, mujoco.mjtJoint.mjJNT_BALL.value


@dataclass
class Stated:
    """What the file said in the parts that `isolate` removes."""

    torque_limits: dict[str, float]  # by joint; inf for none
    keyframes: dict[str, dict[str, float]]  # angles by joint
    coupled: dict[str, str]  # the body of each joint that was locked for following another


def listing(names: list[str]) -> str:
    """Names for a sentence: the first few, and how many more."""
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def isolate(spec: mujoco.MjSpec, name: str, notes: list[str]) -> Stated:
    """Keep the tree of bodies with the most joints, and drop floor, props, actuators, sensors and keyframes."""
    roots = list(spec.worldbody.bodies)
    if not roots:
        raise InputError(f"{name} is no legged robot: it has no bodies.")
    _name_parts(spec)
    root, model = max(roots, key=lambda body: len(body.find_all("joint"))), spec.compile()
    own = [joint for joint in range(model.njnt) if model.body_rootid[model.jnt_bodyid[joint]] == root.id]
    joints = [joint for joint in own if model.jnt_bodyid[joint] != root.id]
    if len(joints) > MAX_JOINTS:
        raise InputError(f"{name} has {len(joints)} joints; the limit is {MAX_JOINTS}.")
    if model.body_dofnum[root.id] not in (0, 6):
        raise InputError(
            f"{name} is no legged robot: its base '{root.name}' is tied to the world by a joint. "
            "If it should walk freely, give the base a <freejoint/> instead."
        )
    names = {joint: model.joint(joint).name for joint in joints}
    coupled, passive = _coupled_joints(model, root.id, name), _passive_joints(model, joints)
    limits = _torque_limits(model)
    stated = Stated(
        {names[joint]: float(limits[joint]) for joint in joints},
        {
            model.key(key).name or str(key): {names[j]: model.key_qpos[key, model.jnt_qposadr[j]] for j in joints}
            for key in range(model.nkey)
        },
        {names[joint]: model.body(model.jnt_bodyid[joint]).name for joint in joints if joint in coupled},
    )
    _replace_pairs(spec, model, root.id, notes)
    _drop_surroundings(spec, root)
    if stated.coupled:
        notes.append(f"Joints that follow another are locked: {listing(list(stated.coupled))}.")
    if idle := [names[joint] for joint in passive if joint not in coupled]:
        notes.append(f"Joints without a motor are locked: {listing(idle)}. Give one an actuator to have it driven.")
    if (locked := [*stated.coupled, *idle]) and model.ntendon:
        notes.append("Tendons are left out.")
    for part in [*spec.tendons, *map(spec.joint, locked)] if locked else []:
        spec.delete(part)
    if not any(model.jnt_type[joint] == _FREE for joint in own):
        for joint in list(root.joints):  # three slides and a ball, or the like
            spec.delete(joint)
        root.mocap = False
        root.add_freejoint(name="gaitscope_base")
        notes.append("The base had no free joint; it now floats.")
    _restore_gravity(spec, notes)
    _keep_state_plain(spec, notes)
    return stated


def _name_parts(spec: mujoco.MjSpec) -> None:
    """An unnamed part is called after its number in the file, by which a deployer can find it again."""
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
        taken = {part.name for part in parts}
        for index, part in enumerate(parts):
            if not part.name:
                part.name = f"{kind}_{index}" if f"{kind}_{index}" not in taken else f"unnamed_{kind}_{index}"


def _drop_surroundings(spec: mujoco.MjSpec, root: mujoco.MjsBody) -> None:
    for part in [*spec.keys, *spec.sensors, *spec.actuators, *spec.equalities, *spec.pairs, *spec.cameras]:
        spec.delete(part)
    for other in list(spec.worldbody.bodies):
        if other.name != root.name:
            spec.delete(other)
    for part in [*spec.worldbody.geoms, *spec.lights]:
        spec.delete(part)


def _coupled_joints(model: mujoco.MjModel, base: int, name: str) -> set[int]:
    """The joints that follow another. Loops are refused; a tie to the world is a hoist, and is dropped."""
    kinds, coupled = mujoco.mjtEq, set()
    for index in np.flatnonzero(model.eq_active0):
        kind, ends = kinds(model.eq_type[index]), np.array([model.eq_obj1id[index], model.eq_obj2id[index]])
        if kind == kinds.mjEQ_JOINT:
            coupled.add(int(ends[0]))
        elif kind in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD):
            bodies = model.site_bodyid[ends] if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value else ends
            if (model.body_rootid[bodies] == base).all():
                first, second = (model.body(body).name for body in bodies)
                raise InputError(
                    f"{name} has a closed loop between '{first}' and '{second}'; training needs a tree. "
                    "Model the linkage as the joints that it moves."
                )
        elif kind == kinds.mjEQ_TENDON:
            raise InputError(f"{name} has joints coupled by tendons; training needs one motor for each joint.")
    return coupled


def _passive_joints(model: mujoco.MjModel, joints: list[int]) -> list[int]:
    """Ball joints, and where the file drives most of its joints, those that it does not."""
    kinds = mujoco.mjtTrn
    direct = np.isin(model.actuator_trntype, [kinds.mjTRN_JOINT.value, kinds.mjTRN_JOINTINPARENT.value])
    driven = set(model.actuator_trnid[direct, 0].tolist()) & set(joints)
    complete = direct.all() and 2 * len(driven) > len(joints)
    return [joint for joint in joints if model.jnt_type[joint] == _BALL or (complete and joint not in driven)]


def _replace_pairs(spec: mujoco.MjSpec, model: mujoco.MjModel, base: int, notes: list[str]) -> None:
    """A shape that meets the file's floor by a contact pair must meet ours by its mask."""
    changed = set()
    for pair in range(model.npair):
        geoms = model.pair_geom1[pair], model.pair_geom2[pair]
        own = [g for g in geoms if model.body_rootid[model.geom_bodyid[g]] == base]
        if len(own) == 1 and not (model.geom_contype[own[0]] or model.geom_conaffinity[own[0]]):
            geom = spec.geom(model.geom(own[0]).name)
            geom.contype, geom.condim = 1, int(model.pair_dim[pair])
            geom.friction = model.pair_friction[pair, [0, 2, 3]]
            changed.add(geom.name)
    if changed:
        notes.append(f"Contact pairs with the floor became collision masks on {listing(sorted(changed))}.")


def _restore_gravity(spec: mujoco.MjSpec, notes: list[str]) -> None:
    bits = mujoco.mjtDisableBit
    needed = bits.mjDSBL_CONSTRAINT.value | bits.mjDSBL_CONTACT.value | bits.mjDSBL_GRAVITY.value
    if spec.option.disableflags & needed or not np.allclose(spec.option.gravity, [0, 0, -9.81], atol=0.05):
        spec.option.gravity, spec.option.disableflags = [0, 0, -9.81], spec.option.disableflags & ~needed
        notes.append("The file changes gravity or turns contacts off; gaitscope uses the Earth's, and contacts.")


def _keep_state_plain(spec: mujoco.MjSpec, notes: list[str]) -> None:
    """MuJoCo keeps sleep and IPC outside its state, where no checkpoint could hold them."""
    hidden = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
    if spec.option.enableflags & hidden:
        spec.option.enableflags &= ~hidden
        notes.append("The file turns sleeping or IPC contacts on; they are off in gaitscope.")


def _torque_limits(model: mujoco.MjModel) -> np.ndarray:
    """(njnt,) the tightest limit that the file states for each joint, on the joint or its actuators; inf for none."""
    limits = np.where(model.jnt_actfrclimited, np.abs(model.jnt_actfrcrange).min(axis=1), np.inf)
    for actuator in range(model.nactuator):
        if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_JOINT.value:
            continue
        force, control = np.inf, model.actuator_ctrladr[actuator]
        if model.actuator_forcelimited[actuator]:
            force = np.abs(model.actuator_forcerange[actuator]).min()
        if (
            model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE.value
            and model.actuator_ctrllimited[control]
        ):
            force = min(force, np.abs(model.actuator_ctrlrange[control] * model.actuator_gainprm[actuator, 0]).min())
        joint, gear = model.actuator_trnid[actuator, 0], abs(model.actuator_gear[model.actuator_outadr[actuator], 0])
        limits[joint] = min(limits[joint], force * gear)
    return np.where(limits > 0, limits, np.inf)
