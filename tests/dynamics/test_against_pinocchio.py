import mujoco
import numpy as np
import pytest
import torch

from gaitscope.dynamics import Model, fuse

pin = pytest.importorskip("pinocchio")


def placement(pos, quat=(1.0, 0.0, 0.0, 0.0)):
    return pin.SE3(pin.Quaternion(*quat).normalized().matrix(), np.array(pos))


def to_pinocchio(m):
    """The same tree, built from MuJoCo's arrays: Pinocchio's MJCF reader lacks several of these features."""
    model, frames = pin.Model(), [(0, pin.SE3.Identity())]
    model.gravity.linear = m.opt.gravity.copy()
    for b in range(1, m.nbody):
        parent, pose = frames[m.body_parentid[b]]
        pose = pose * placement(m.body_pos[b], m.body_quat[b])
        for j in range(m.body_jntadr[b], m.body_jntadr[b] + m.body_jntnum[b]):
            axis, kind = m.jnt_axis[j].copy(), mujoco.mjtJoint(m.jnt_type[j]).name
            joint = {
                "mjJNT_FREE": pin.JointModelFreeFlyer(),
                "mjJNT_BALL": pin.JointModelSpherical(),
                "mjJNT_SLIDE": pin.JointModelPrismaticUnaligned(axis),
                "mjJNT_HINGE": pin.JointModelRevoluteUnaligned(axis),
            }[kind]
            anchor = pin.SE3.Identity() if kind == "mjJNT_FREE" else pose * placement(m.jnt_pos[j])
            parent, pose = model.addJoint(parent, joint, anchor, m.joint(j).name or "root"), placement(-m.jnt_pos[j])
        inertia = pin.Inertia(m.body_mass[b], np.zeros(3), np.diag(m.body_inertia[b]))
        model.appendBodyToJoint(parent, inertia, pose * placement(m.body_ipos[b], m.body_iquat[b]))
        model.addFrame(pin.Frame(f"body:{m.body(b).name}", parent, pose, pin.FrameType.BODY))
        frames.append((parent, pose))
    for s in range(m.nsite):
        parent, pose = frames[m.site_bodyid[s]]
        pose = pose * placement(m.site_pos[s], m.site_quat[s])
        model.addFrame(pin.Frame(f"site:{m.site(s).name}", parent, pose, pin.FrameType.BODY))
    return model


def convert(oracle, model, qpos, qvel):
    """Pinocchio's q, and the T and c for which its v = T qvel and its a = T qacc + c."""
    q, transform, drift = pin.neutral(oracle), np.zeros((oracle.nv, model.nv)), np.zeros(oracle.nv)
    for joint in (joint for body in model.bodies for joint in body.joints if not joint.mimic):
        theirs = oracle.joints[oracle.getJointId(joint.name) if joint.kind != "free" else free_joint_id(oracle)]
        i, k, x = theirs.idx_q, theirs.idx_v, qpos[joint.qpos_index :]
        transform[k : k + theirs.nv, joint.dof_index : joint.dof_index + theirs.nv] = np.eye(theirs.nv)
        if theirs.nv == 1:
            angle = x[0] - model.qpos0[joint.qpos_index]
            q[i : i + theirs.nq] = [angle] if theirs.nq == 1 else [np.cos(angle), np.sin(angle)]
            continue
        quat = pin.Quaternion(*x[theirs.nq - 4 : theirs.nq]).normalized()
        q[i : i + theirs.nq] = [*x[: theirs.nq - 4], *quat.coeffs()]
        if joint.kind == "free":
            rate = qvel[joint.dof_index :]
            transform[k : k + 3, joint.dof_index : joint.dof_index + 3] = quat.matrix().T
            drift[k : k + 3] = -np.cross(rate[3:6], quat.matrix().T @ rate[:3])
    return q, transform, drift


def free_joint_id(oracle):
    return [joint.nv for joint in oracle.joints].index(6)


def by_pinocchio(oracle, model, frames, qpos, qvel, qacc, tau):
    q, transform, drift = convert(oracle, model, qpos, qvel)
    data, v, a = oracle.createData(), transform @ qvel, transform @ qacc + drift
    # Armature is added here because on a free joint it acts in MuJoCo's coordinates.
    armature = np.array(model.armature)
    upper = np.triu(pin.crba(oracle, data, q))
    out = {
        "rnea": transform.T @ pin.rnea(oracle, data, q, v, a) + armature * qacc,
        "crba": transform.T @ (upper + np.triu(upper, 1).T) @ transform + np.diag(armature),
    }
    if len(oracle.mimicking_joints):  # its ABA refuses them
        out["aba"] = qacc + np.linalg.solve(out["crba"], tau - out["rnea"])
    else:
        oracle.armature = np.diag(transform * armature @ transform.T).copy()
        out["aba"] = transform.T @ (
            pin.aba(oracle, data, q, v, transform @ (tau + armature * (transform.T @ drift))) - drift
        )
        oracle.armature = np.zeros(oracle.nv)
    pin.computeJointJacobians(oracle, data, q)
    pin.forwardKinematics(oracle, data, q, v, a)
    pin.updateFramePlacements(oracle, data)
    ids = [oracle.getFrameId(name, pin.FrameType.BODY) for name in frames]
    out["frame_pos"] = [data.oMf[i].translation.copy() for i in ids]
    out["frame_rot"] = [data.oMf[i].rotation.copy() for i in ids]
    for axes, suffix in ((pin.LOCAL_WORLD_ALIGNED, ""), (pin.LOCAL, "_body")):
        out["jacobian" + suffix] = [pin.getFrameJacobian(oracle, data, i, axes) @ transform for i in ids]
        out["frame_vel" + suffix] = [pin.getFrameVelocity(oracle, data, i, axes).vector for i in ids]
        out["frame_acc" + suffix] = [pin.getFrameClassicalAcceleration(oracle, data, i, axes).vector for i in ids]
    return out


def compare(oracle, model, frames, assert_exact):
    rng = np.random.default_rng(0)
    state = [rng.normal(size=(6, size)) for size in (model.nq, model.nv, model.nv, model.nv)]
    rows = [by_pinocchio(oracle, model, frames, *row) for row in zip(*state, strict=True)]
    expected = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    assert_exact(fuse(model, list(expected), frames, executor="eager")(*map(torch.tensor, state)), expected)


def from_urdf(path, floating):
    root = [pin.JointModelFreeFlyer()] if floating else []
    return pin.buildModelFromUrdf(str(path), *root, mimic=True)


def test_every_output(robot, assert_exact):
    compare(to_pinocchio(robot.mj), robot.model, robot.frames, assert_exact)


@pytest.mark.parametrize(
    ("name", "floating"),
    [("go2", True), ("go2", False), ("g1_29dof_rev_1_0", True), ("xarm7", False), ("panda", False)],
)
def test_published_urdf(example_urdf, assert_exact, name, floating):
    model = Model.from_file(example_urdf(name), floating_base=floating)
    compare(from_urdf(example_urdf(name), floating), model, model.body_names[2::4], assert_exact)


@pytest.mark.parametrize("seed", range(4))
def test_random_urdf_with_mimic_and_continuous_joints(tmp_path, assert_exact, seed):
    rng = np.random.default_rng(seed)

    def numbers(scale=1.0):
        return " ".join(map(str, rng.normal(size=3) * scale))

    # (type, parent link, leader): one mimic joint sits below its leader, and one on another branch.
    joints = [("continuous", 0, None), ("revolute", 1, None), ("fixed", 2, None), ("revolute", 3, 2)]
    joints += [("prismatic", 1, None), ("prismatic", 1, 5)]
    text = "".join(
        f'<link name="l{i}"><inertial><origin xyz="{numbers(0.1)}" rpy="{numbers()}"/><mass value="{1 + i}"/>'
        '<inertia ixx=".3" iyy=".4" izz=".5" ixy=".01" ixz="-.02" iyz=".03"/></inertial></link>'
        for i in range(len(joints) + 1)
    )
    for i, (kind, parent, leader) in enumerate(joints, 1):
        mimic = f'<mimic joint="j{leader}" multiplier="{rng.normal()}" offset="{rng.normal()}"/>' if leader else ""
        text += (
            f'<joint name="j{i}" type="{kind}"><parent link="l{parent}"/><child link="l{i}"/>{mimic}'
            f'<origin xyz="{numbers(0.3)}" rpy="{numbers()}"/><axis xyz="{numbers(2)}"/>'
            '<limit lower="-9" upper="9" effort="1" velocity="1"/></joint>'
        )
    path = tmp_path / "robot.urdf"
    path.write_text(f'<robot name="random">{text}</robot>')
    model = Model.from_file(path, floating_base=bool(seed % 2))
    assert model.nv == 3 + 6 * (seed % 2)
    compare(from_urdf(path, seed % 2), model, model.body_names[2:], assert_exact)
