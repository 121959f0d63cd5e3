"""Ball joints in a leg's closed loop, as hinges: a robot has one angle for each joint."""

from fnmatch import fnmatchcase

import mujoco
import numpy as np

from .couplings import Coupling
from .notes import listing
from .robot_file import ROLES, RobotFile

_BALL = mujoco.mjtJoint.mjJNT_BALL.value


def split_balls(
    spec: mujoco.MjSpec, model: mujoco.MjModel, couplings: list[Coupling], stated: RobotFile, notes: list[str]
) -> tuple[mujoco.MjModel, list[str]]:
    """The compiled model, in which the couplings' ball joints are hinges; and their names, NAME_1 to NAME_3.

    The third turns a link about its length. A rod that is held at its two ends needs none, as that moves nothing.
    """
    locks = [str(pattern) for pattern, role in stated.joints.items() if role not in ROLES]
    names = dict.fromkeys(name for coupling in couplings for name in coupling.locked)
    balls = [n for n in names if model.joint(n).type[0] == _BALL and not any(fnmatchcase(n, lock) for lock in locks)]
    if not balls:
        return model, []
    data, columns, hinges = mujoco.MjData(model), {}, []
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    keys = [key.name for key in spec.keys]
    for key in list(spec.keys):
        spec.delete(key)
    for name in balls:
        ball, body = model.joint(name), spec.body(model.body(model.joint(name).bodyid[0]).name)
        axes = _axes(model, data, ball.id) @ data.xmat[ball.bodyid[0]].reshape(3, 3)
        for number, axis in enumerate(axes, 1):
            hinge = body.add_joint(name=f"{name}_{number}", type=mujoco.mjtJoint.mjJNT_HINGE, axis=axis, pos=ball.pos)
            for key in ("damping", "stiffness", "armature", "frictionloss"):
                setattr(hinge, key, getattr(spec.joint(name), key))
            hinges.append(hinge.name)
            hinge.limited, hinge.ref, hinge.springref = mujoco.mjtLimited.mjLIMITED_FALSE, 0, 0
        spec.delete(spec.joint(name))
        columns[ball.qposadr[0]] = len(axes)
    for name, qpos in zip(keys, model.key_qpos, strict=False):  # the hinges' angles follow from the others'
        for first, count in sorted(columns.items(), reverse=True):
            qpos = np.r_[qpos[:first], np.zeros(count), qpos[first + 4 :]]
        spec.add_key(name=name, qpos=qpos)
    notes.append(f"The ball joints {listing(balls)} became hinges.")
    return spec.compile(), hinges


def _axes(model: mujoco.MjModel, data: mujoco.MjData, ball: int) -> np.ndarray:
    """(2 or 3, 3) world axes. The first is nearest to that of the joint before, about which a link swings farthest."""
    body, ends = model.jnt_bodyid[ball], []
    for index in np.flatnonzero(model.eq_active0 * (model.eq_type == mujoco.mjtEq.mjEQ_CONNECT.value)):
        on_sites = model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value
        for side, part in enumerate((model.eq_obj1id[index], model.eq_obj2id[index])):
            owner = model.site_bodyid[part] if on_sites else part
            point = model.site_pos[part] if on_sites else model.eq_data[index, 3 * side :][:3]
            if model.body_weldid[owner] == body:
                ends.append(data.xpos[owner] + data.xmat[owner].reshape(3, 3) @ point)
    along = (ends[0] if ends else data.subtree_com[body]) - data.xanchor[ball]
    along = along / length if (length := np.linalg.norm(along)) > 1e-6 else np.array([0, 0, 1.0])
    hints = (data.cdof[model.dof_parentid[model.jnt_dofadr[ball]], :3], *np.eye(3))
    second = next(across for hint in hints if np.linalg.norm(across := np.cross(along, hint)) > 0.5)
    second /= np.linalg.norm(second)
    carries = body in model.body_weldid[model.body_parentid[model.jnt_bodyid]]
    return np.array([np.cross(second, along), second, along])[: 2 if len(ends) == 1 and not carries else 3]
