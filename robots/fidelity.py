"""Whether the robot that was loaded is the robot in the file, asked of MuJoCo itself."""

import mujoco
import numpy as np

from .actuators import Drives
from .anatomy import Leg, find_mirror, joint_names, joint_ranges, search_ranges
from .contacts import floor_pair
from .notes import Caution, listing, listing_where

STATES = 3
_FULL = 1e7  # a control past every limit
_PLAIN_DYNAMICS = [getattr(mujoco.mjtDyn, f"mjDYN_{name}").value for name in ("NONE", "FILTER", "FILTEREXACT")]


def compare_with_file(
    original: mujoco.MjModel,
    model: mujoco.MjModel,
    drives: Drives,
    locked: dict[str, float],
    foot_geoms: list[str],
    notes: list[str],
) -> None:
    """Add a note for each way in which `model` and `drives` differ from `original`, the file's whole world.

    `locked` has the angles of the joints that `model` lacks. `original` gets its gravity, as that has its own note.
    """
    names = joint_names(model)
    joints = np.array([original.joint(name).id for name in names])
    dofs, base = original.jnt_dofadr[joints], original.body(model.body(1).name).id
    original.opt.gravity, original.opt.disableflags = model.opt.gravity, model.opt.disableflags
    theirs, ours, rng = mujoco.MjData(original), mujoco.MjData(model), np.random.default_rng(0)
    for name, angle in locked.items():
        theirs.joint(name).qpos[0] = angle
    differs = {"dry friction": _apart(original.dof_frictionloss[dofs], model.dof_frictionloss[6:])}
    whole = False
    for _ in range(STATES):
        theirs.qpos[original.jnt_qposadr[joints]] = ours.qpos[7:] = rng.uniform(*search_ranges(model).T)
        theirs.qvel[dofs] = ours.qvel[6:] = rng.normal(0, 2, len(names))
        found = _forces(original, theirs, dofs)
        _align(model, ours, theirs.body(model.body(2).name).xmat)
        for what, values in _forces(model, ours, np.arange(6, model.nv)).items():
            differs[what] = differs.get(what, False) | _apart(found[what], values)
        whole |= _apart(theirs.crb[base][None], ours.crb[1][None])[0]
    differs["largest torque"] = _torques_apart(original, theirs, joints, drives)
    parts = [f"the {what} of {listing_where(names, where)}" for what, where in differs.items() if where.any()]
    parts += ["the whole robot's mass or inertia"] * bool(whole)
    if feet := [geom for geom in foot_geoms if _contact_differs(original, model, geom)]:
        parts.append(f"the contact parameters of {listing(feet)}")
    if parts:
        notes.append(Caution(f"The robot that trains differs from the file's in {'; '.join(parts)}."))
    if special := _special_actuators(original):
        notes.append(Caution(f"PD motors replace the delay, state or ripple of the actuators {listing(special)}."))


def note_doubts(model: mujoco.MjModel, data: mujoco.MjData, foot_geoms: list[str], notes: list[str]) -> None:
    """Add a note for what is as the file has it, and yet cannot be right. `data` holds the standing pose."""
    feet = [model.geom(name) for name in foot_geoms]
    if slippery := [f.name for f in feet if f.friction[0] < 0.05 or (f.condim[0] == 1 and f.priority[0] > 0)]:
        notes.append(Caution(f"The feet {listing(slippery)} have next to no friction; check `friction` and `condim`."))
    size = np.linalg.norm(np.ptp(np.r_[data.xipos[1:], data.geom_xpos], axis=0))
    vast = model.body_inertia.max(axis=1) > np.maximum(model.body_mass, 0.01 * model.body_mass.sum()) * size**2
    if links := listing_where((model.body(body).name for body in range(model.nbody)), vast):
        notes.append(Caution(f"The inertia of {links} is that of a part larger than the whole robot; check its units."))


def note_range_doubts(model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray, notes: list[str]) -> None:
    """Add a note for a pose outside the joints' ranges, and for legs whose ranges differ between left and right."""
    names, (low, high) = joint_names(model), joint_ranges(model).T
    if outside := listing_where(names, (pose < low - 0.01) | (pose > high + 0.01)):
        notes.append(Caution(f"The `pose` of {outside} is outside the joint's range."))
    if (mirror := find_mirror(model, model.qpos0[7:], 0.03 * legs[0].length)) is None:
        return
    own = search_ranges(model) - model.qpos0[7:, None]
    ends = np.stack([own, np.sort(mirror[1][:, None] * own[mirror[0]])])
    shared, spanned = ends[..., 1].min(0) - ends[..., 0].max(0), ends[..., 1].max(0) - ends[..., 0].min(0)
    left = np.isin(np.arange(len(names)), [joint for leg in legs[::2] for joint in leg.joints])
    if joints := listing_where(names, left & (shared < 0.5 * spanned)):
        notes.append(
            Caution(
                f"The ranges of {joints} are no mirror images of those on the right, so the two sides bend unlike. "
                "Check the signs of their axes and limits."
            )
        )


def _align(model: mujoco.MjModel, data: mujoco.MjData, wanted: np.ndarray) -> None:
    """Turn the base so that body 2 has the orientation `wanted`, as the base's own frame may not be the file's."""
    data.qpos[3:7] = 1, 0, 0, 0
    mujoco.mj_kinematics(model, data)
    mujoco.mju_mat2Quat(data.qpos[3:7], (wanted.reshape(3, 3) @ data.xmat[2].reshape(3, 3).T).ravel())


def _forces(model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray) -> dict[str, np.ndarray]:
    for stage in ("kinematics", "comPos", "flex", "tendon", "makeM", "transmission", "fwdVelocity"):  # no collisions
        getattr(mujoco, f"mj_{stage}")(model, data)
    mujoco.mj_fullM(model, data, mass := np.zeros((model.nv, model.nv)))
    return {
        "inertia": mass[np.ix_(dofs, dofs)],
        "passive force": data.qfrc_passive[dofs],
        "gravity or Coriolis force": data.qfrc_bias[dofs],
    }


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each row differs by more than a thousandth of its largest entry."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    return np.abs(first - second).max(axis=1) > 1e-3 * np.abs(first).max(axis=1) + 1e-7


def _torques_apart(original: mujoco.MjModel, data: mujoco.MjData, joints: np.ndarray, drives: Drives) -> np.ndarray:
    """(J,) whether the torques at rest under the extreme controls are other than plus and minus the limit."""
    if not original.nactuator:
        return np.zeros(len(joints), bool)
    data.qvel[:] = 0
    _forces(original, data, joints[:0])
    moment = np.zeros((original.nout, original.nv))
    mujoco.mju_sparse2dense(moment, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    moment, torques = moment[:, original.jnt_dofadr[joints]], []
    for control in (_FULL, -_FULL):
        data.ctrl[:] = control
        mujoco.mj_fwdActuation(original, data)
        torques.append(moment * data.actuator_force[:, None])
    extremes = np.stack([np.min(torques, axis=0).sum(axis=0), np.max(torques, axis=0).sum(axis=0)])
    bounds = np.where(original.jnt_actfrclimited[joints, None], original.jnt_actfrcrange[joints], [-np.inf, np.inf])
    least, most = np.sort(np.abs(np.clip(extremes, *bounds.T)), axis=0)
    stateful = np.repeat(original.actuator_actnum > 0, original.actuator_outnum)  # they need time to build up force
    weaker = (least < 0.99 * np.minimum(drives.torque_limit, 1e-3 * _FULL)) & (drives.servo_kp == 0)
    return moment.any(axis=0) & ~moment[stateful].any(axis=0) & (weaker | (most > 1.01 * drives.torque_limit))


def _special_actuators(model: mujoco.MjModel) -> list[str]:
    """Those that do more than `Motors` can describe."""
    dc = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_DCMOTOR.value
    states = model.actuator_actnum - dc * (model.actuator_dynprm[:, 0] > 0)  # a winding's current is a lag
    special = ~np.isin(model.actuator_dyntype, _PLAIN_DYNAMICS) & (states > 0)
    special |= (dc & model.actuator_biasprm.any(axis=1)) | (model.actuator_delay > 0) | (model.actuator_plugin >= 0)
    return [model.actuator(actuator).name or str(actuator) for actuator in np.flatnonzero(special)]


def _contact_differs(original: mujoco.MjModel, model: mujoco.MjModel, name: str) -> bool:
    """Whether a foot's shape has other parameters than the file gives it, on its own or in a pair with the floor."""
    if (geom := mujoco.mj_name2id(original, mujoco.mjtObj.mjOBJ_GEOM, name)) < 0:
        return False  # a stand-in, which has its own note
    pair, ours = floor_pair(original, geom), model.geom(name)
    theirs = original.geom(geom) if pair is None else original.pair(pair)
    friction = ours.friction if pair is None else ours.friction[[0, 0, 1, 2, 2]]
    stated = [
        theirs.condim if pair is None else theirs.dim,
        theirs.friction,
        theirs.solref,
        theirs.solimp,
        theirs.margin,
    ]
    loaded = [ours.condim, friction, ours.solref, ours.solimp, ours.margin]
    if pair is not None:  # a pair lists five coefficients, and uses those of its dimensions
        stated[1], loaded[1] = (values[: theirs.dim[0] - 1] for values in (stated[1], loaded[1]))
    return not np.allclose(np.concatenate(stated), np.concatenate(loaded))
