"""Reading a compiled MuJoCo model."""

import mujoco
import numpy as np

from ._description import Body, Description, Floats, Joint, JointKind, Site, check_size

_KINDS: dict[int, JointKind] = {
    int(mujoco.mjtJoint.mjJNT_FREE): "free",
    int(mujoco.mjtJoint.mjJNT_BALL): "ball",
    int(mujoco.mjtJoint.mjJNT_SLIDE): "slide",
    int(mujoco.mjtJoint.mjJNT_HINGE): "hinge",
}


def read_mujoco(m: mujoco.MjModel) -> Description:
    if not isinstance(m, mujoco.MjModel):
        raise TypeError(f"Expected a mujoco.MjModel, got {type(m).__name__}; Model.from_file loads a path.")
    check_size(m.nbody, m.nv)
    no_gravity = m.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
    return Description(
        bodies=tuple(_body(m, i) for i in range(m.nbody)),
        sites=tuple(
            Site(m.site(i).name, int(m.site_bodyid[i]), _floats(m.site_pos[i]), _floats(m.site_quat[i]))
            for i in range(m.nsite)
        ),
        armature=_floats(_armature(m)),
        qpos0=_floats(m.qpos0),
        gravity=(0.0, 0.0, 0.0) if no_gravity else _floats(m.opt.gravity),
    )


def _floats(array: np.ndarray) -> Floats:
    return tuple(array.ravel().tolist())


def _armature(m: mujoco.MjModel) -> np.ndarray:
    """The joints' own, plus the rotors of their actuators. A tendon's would couple joints, which no kernel models."""
    armature = m.dof_armature.copy()
    tendons = np.flatnonzero(m.tendon_armature).tolist()
    for i in np.flatnonzero(m.actuator_armature):
        target = m.actuator_trnid[i, 0]
        if m.actuator_trntype[i] == int(mujoco.mjtTrn.mjTRN_TENDON):
            tendons.append(target)
        else:
            armature[m.dof_jntid == target] += m.actuator_armature[i] * m.actuator_gear[m.actuator_outadr[i], 0] ** 2
    if tendons:
        name = m.tendon(tendons[0]).name or int(tendons[0])
        raise ValueError(f"Tendon {name!r} has armature, which is not supported; move it to the joints.")
    return armature


def _body(m: mujoco.MjModel, i: int) -> Body:
    axes = np.empty((3, 3))
    mujoco.mju_quat2Mat(axes.reshape(9), m.body_iquat[i])
    return Body(
        name=m.body(i).name,
        parent=int(m.body_parentid[i]),
        pos=_floats(m.body_pos[i]),
        quat=_floats(m.body_quat[i]),
        joints=tuple(_joint(m, m.body_jntadr[i] + k) for k in range(m.body_jntnum[i])),
        mass=float(m.body_mass[i]),
        com=_floats(m.body_ipos[i]),
        inertia=_floats(axes * m.body_inertia[i] @ axes.T),
    )


def _joint(m: mujoco.MjModel, j: int) -> Joint:
    kind, address = _KINDS[int(m.jnt_type[j])], int(m.jnt_qposadr[j])
    return Joint(
        name=m.joint(j).name,
        kind=kind,
        qpos_index=address,
        dof_index=int(m.jnt_dofadr[j]),
        axis=_floats(m.jnt_axis[j]),
        anchor=_floats(m.jnt_pos[j]),
        offset=-float(m.qpos0[address]) if kind in ("hinge", "slide") else 0.0,
    )
