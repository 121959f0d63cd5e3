"""Throughput of the default AMP training, with each library computing the terms that the loop needs at every step:
the poses and velocities of the base and feet, and inverse dynamics. The rollout is step-wise, since a peer cannot be
called from the native one.

    python benchmarks/dynamics_training.py [--envs N] [--iterations N]
"""

import argparse
import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from gaitscope.dynamics import Kernel, Model
from gaitscope.robots import load_robot
from gaitscope.tasks.environment import Env
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.machine import settle_automatic
from gaitscope.trainer.settings import resolve
from gaitscope.trainer.task_setup import make_setup

# From (qpos, qvel, qacc) with the base's linear motion in its own axes, to the frames' poses (B, F, 4, 4), their
# velocities in their own axes (B, F, 6), and the forces (B, nv).
Terms = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[Any, Any, Any]]


def write_urdf(model: Model, frames: tuple[str, ...], path: Path) -> None:
    """The built-in quadruped for the peers: a free base, a hinge at each body's origin, and a link for each site."""
    robot = Element("robot", name="quadruped")

    def place(parent: Element, pos: tuple[float, ...], quat: tuple[float, ...] = (1, 0, 0, 0)) -> None:
        rpy = Rotation.from_quat(quat, scalar_first=True).as_euler("xyz")
        SubElement(parent, "origin", xyz=" ".join(map(str, pos)), rpy=" ".join(map(str, rpy)))

    def connect(name: str, kind: str, parent: int, child: Any) -> Element:
        joint = SubElement(robot, "joint", name=name, type=kind)
        SubElement(joint, "parent", link=model.bodies[parent].name)
        SubElement(joint, "child", link=child.name)
        place(joint, child.pos, child.quat)
        return joint

    for body in model.bodies[1:]:
        inertial = SubElement(SubElement(robot, "link", name=body.name), "inertial")
        place(inertial, body.com)
        SubElement(inertial, "mass", value=str(body.mass))
        entries = {"ixx": 0, "ixy": 1, "ixz": 2, "iyy": 4, "iyz": 5, "izz": 8}
        SubElement(inertial, "inertia", {key: str(body.inertia[i]) for key, i in entries.items()})
        if body.parent and body.joints:
            joint = connect(body.joints[0].name, "revolute", body.parent, body)
            SubElement(joint, "axis", xyz=" ".join(map(str, body.joints[0].axis)))
            SubElement(joint, "limit", lower="-9", upper="9", effort="1", velocity="1")
        elif body.parent:
            connect(f"{body.name}_weld", "fixed", body.parent, body)
    for site in model.sites:
        if site.name in frames:
            SubElement(robot, "link", name=site.name)
            connect(f"{site.name}_weld", "fixed", site.body, site)
    ElementTree(robot).write(path)


def pinocchio_terms(urdf: Path, ours: Kernel, envs: int) -> tuple[Terms, list[str]]:
    """It has a parallel RNEA; kinematics takes a loop over the environments."""
    import pinocchio as pin

    model = pin.buildModelFromUrdf(str(urdf), pin.JointModelFreeFlyer())
    data, pool = model.createData(), pin.ModelPool(model, threads := pin.omp_get_max_threads())
    ids = [model.getFrameId(name, pin.FrameType.BODY) for name in ours.frames]

    def terms(q: np.ndarray, v: np.ndarray, a: np.ndarray) -> tuple[Any, Any, Any]:
        q, v, a = (np.ascontiguousarray(x, float) for x in (q, v, a))
        q[:, 3:7] = q[:, [4, 5, 6, 3]]
        poses, velocities = np.empty((len(q), len(ids), 4, 4)), np.empty((len(q), len(ids), 6))
        for row in range(len(q)):
            pin.forwardKinematics(model, data, q[row], v[row])
            for k, frame in enumerate(ids):
                poses[row, k] = pin.updateFramePlacement(model, data, frame).homogeneous
                velocities[row, k] = pin.getFrameVelocity(model, data, frame).vector
        return poses, velocities, pin.rneaInParallel(threads, pool, q.T, v.T, a.T).T.reshape(v.shape)

    return terms, list(model.names)[2:]


def bard_terms(urdf: Path, ours: Kernel, envs: int) -> tuple[Terms, list[str]]:
    import bard

    model = bard.build_model_from_urdf(urdf, floating_base=True, dtype=torch.float32)
    data, ids = bard.create_data(model, envs), [model.get_frame_id(name) for name in ours.frames]

    def terms(*state: np.ndarray) -> tuple[Any, Any, Any]:
        q, v, a = map(torch.from_numpy, state)
        bard.update_kinematics(model, data, q, v)
        poses = torch.stack([bard.forward_kinematics(model, data, frame) for frame in ids], 1)
        return poses, data.v[: len(q), ids, :, 0], bard.rnea(model, data, a)

    return terms, model.get_joint_names()


def adam_terms(urdf: Path, ours: Kernel, envs: int) -> tuple[Terms, list[str]]:
    from adam import Representations
    from adam.pytorch import KinDynComputationsBatch

    joints, gravity = ours.model.joint_names[1:], torch.tensor([*ours.model.gravity, 0, 0, 0])
    robot = KinDynComputationsBatch(str(urdf), joints, torch.device("cpu"), gravity=gravity)
    robot.set_frame_velocity_representation(Representations.BODY_FIXED_REPRESENTATION)

    def terms(*state: np.ndarray) -> tuple[Any, Any, Any]:
        q, v, a = map(torch.from_numpy, state)
        base = torch.eye(4).repeat(len(q), 1, 1)
        base[:, :3, :3], base[:, :3, 3] = torch.from_numpy(base_rotation(state[0])), q[:, :3]
        pose = base, q[:, 7:]
        poses = torch.stack([robot.forward_kinematics(name, *pose) for name in ours.frames], 1)
        feet = [(robot.jacobian(name, *pose) @ v[..., None])[..., 0] for name in ours.frames[1:]]
        tau = (robot.mass_matrix(*pose) @ a[..., None])[..., 0] + robot.bias_force(*pose, v[:, :6], v[:, 6:])
        return poses, torch.stack([v[:, :6], *feet], 1), tau

    return terms, joints


def base_rotation(qpos: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(qpos[:, 3:7], scalar_first=True).as_matrix().astype(np.float32)


class Peer:
    """Stands in for the environment's kernel, converting to and from MuJoCo's coordinates."""

    def __init__(self, ours: Kernel, terms: Terms, joints: list[str]) -> None:
        self.terms, self.armature = terms, np.array(ours.model.armature, np.float32)
        self.order = [*range(6), *(5 + ours.model.joint_names.index(name) for name in joints)]

    def numpy(self, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> dict[str, np.ndarray]:
        base = base_rotation(qpos)
        q = qpos[:, [*range(7), *(i + 1 for i in self.order[6:])]]
        v, a = qvel[:, self.order], qacc[:, self.order]
        v[:, :3] = (v[:, None, :3] @ base)[:, 0]
        a[:, :3] = (a[:, None, :3] @ base)[:, 0] - np.cross(v[:, 3:6], v[:, :3])
        poses, velocities, tau = (np.asarray(x, np.float32) for x in self.terms(q, v, a))
        rot, tau = poses[..., :3, :3], tau[:, np.argsort(self.order)]
        tau[:, :3] = (base @ tau[:, :3, None])[..., 0]
        velocities = (velocities.reshape(len(q), -1, 2, 3) @ rot.swapaxes(-1, -2)).reshape(velocities.shape)
        forces = tau + self.armature * qacc
        return {"frame_pos": poses[..., :3, 3], "frame_rot": rot, "frame_vel": velocities, "rnea": forces}


def check(ours: Kernel, peer: Peer) -> None:
    rng = np.random.default_rng(0)
    state = [rng.standard_normal((4, n), np.float32) for n in (ours.model.nq, ours.model.nv, ours.model.nv)]
    state[0][:, 3:7] /= np.linalg.norm(state[0][:, 3:7], axis=1, keepdims=True)
    theirs = peer.numpy(*state)
    for name, expected in ours.numpy(*state).items():
        np.testing.assert_allclose(theirs[name], expected, atol=1e-4 * np.abs(expected).max(), err_msg=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--envs", type=int, help="default: training's own")
    parser.add_argument("--iterations", type=int, default=5)
    args = parser.parse_args()
    robot = load_robot("quadruped")
    config = resolve(
        {"amp": {"critic_lead": 0}, "ppo": {"rollout": "stepwise"}} | ({"num_envs": args.envs} if args.envs else {})
    )
    config = settle_automatic(config)
    torch.set_num_threads(1)
    env = Env.for_training(make_setup(config, robot, []), config.num_envs)

    learner = Learner(config, env)
    with tempfile.TemporaryDirectory() as folder:
        ours = env.sensing.features.kernel
        write_urdf(ours.model, ours.frames, urdf := Path(folder, "quadruped.urdf"))
        kernels: dict[str, Any] = {"gaitscope": ours}
        for name, make in (("pinocchio", pinocchio_terms), ("bard", bard_terms), ("adam", adam_terms)):
            if importlib.util.find_spec(name):
                kernels[name] = Peer(ours, *make(urdf, ours, config.num_envs))
                check(ours, kernels[name])

        # The libraries take turns in one run, so that all meet the same policy and the same machine.
        learner.warm_start()
        seconds: dict[str, list[float]] = {name: [] for name in kernels}
        for _ in range(args.iterations):
            for name, env.sensing.features.kernel in kernels.items():
                start = time.perf_counter()
                learner.ppo.collect()
                learner.ppo.update()
                seconds[name].append(time.perf_counter() - start)

    print(f"{config.num_envs} environments\n| library | steps a second | gaitscope is |\n| --- | --- | --- |")
    for name, times in seconds.items():
        median = statistics.median(times)
        ratio = median / statistics.median(seconds["gaitscope"])
        print(f"| {name} | {config.num_envs * config.ppo.steps / median:,.0f} | {ratio:.1f}× |")


if __name__ == "__main__":
    main()
