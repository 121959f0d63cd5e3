"""Each library's way to do the benchmark's five kinds of work on one URDF. A peer that is not installed is left out.

The base is upright and has no linear velocity, where the libraries' conventions coincide; no timing depends on that.
Inputs are converted beforehand and results afterwards, so that only the library's own calls are timed.
"""

import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import torch
from torch import Tensor

from gaitscope.dynamics import Model, aba, crba, forward_kinematics, jacobian, rnea

URDFS = Path(sysconfig.get_path("purelib"), "cmeel.prefix/share/example-robot-data/robots")
ROBOTS = {
    "go2": ("go2_description/urdf/go2.urdf", "FL_foot"),
    "g1": ("g1_description/urdf/g1_29dof_rev_1_0.urdf", "left_ankle_roll_link"),
}
WORK = ("kinematics", "jacobian", "rnea", "crba", "aba")


@dataclass
class Problem:
    urdf: Path
    frame: str
    model: Model
    qpos: Tensor
    qvel: Tensor
    drive: Tensor  # qacc for RNEA, tau for ABA

    @classmethod
    def make(cls, robot: str, batch: int, dtype: torch.dtype, device: str) -> "Problem":
        path, frame = ROBOTS[robot]
        model = Model.from_file(URDFS / path, floating_base=True)
        generator = torch.Generator().manual_seed(0)
        qpos, qvel, drive = (torch.randn(batch, n, generator=generator) for n in (model.nq, model.nv, model.nv))
        qpos[:, 3:7], qvel[:, :3], drive[:, :6] = torch.tensor([1.0, 0, 0, 0]), 0, 0
        return cls(URDFS / path, frame, model, *(x.to(device, dtype) for x in (qpos, qvel, drive)))

    def order(self, joint_names: list[str]) -> list[int]:
        """Our dof for each of a peer's, given its joints after the base."""
        return [*range(6), *(5 + self.model.joint_names.index(name) for name in joint_names)]


class Case(NamedTuple):
    """`check` maps a result to ours: a position, a Jacobian's angular rows, or the dynamics in our dof order."""

    work: str
    mode: str
    call: Callable[[], Any]
    check: Callable[[Any], Any] | None = lambda result: result
    inputs: tuple[Tensor, ...] = ()  # what a backward pass differentiates by


def _leaves(backward: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.clone().requires_grad_(backward) for x in tensors)


def gaitscope_cases(p: Problem, backward: bool) -> Iterator[Case]:
    q, v, u = _leaves(backward, p.qpos, p.qvel, p.drive)
    yield Case("kinematics", "", lambda: forward_kinematics(p.model, q, [p.frame]), lambda x: x[0][:, 0], (q,))
    yield Case("jacobian", "", lambda: jacobian(p.model, q, [p.frame]), lambda x: x[:, 0, 3:], (q,))
    yield Case("rnea", "", lambda: rnea(p.model, q, v, u), inputs=(q, v, u))
    yield Case("crba", "", lambda: crba(p.model, q), inputs=(q,))
    yield Case("aba", "", lambda: aba(p.model, q, v, u), inputs=(q, v, u))


def pinocchio_cases(p: Problem, backward: bool) -> Iterator[Case]:
    """Its two parallel functions, which are float64 whatever the benchmark's dtype."""
    import pinocchio as pin

    if backward:
        return
    model, threads = pin.buildModelFromUrdf(str(p.urdf), pin.JointModelFreeFlyer()), torch.get_num_threads()
    pool, order = pin.ModelPool(model, threads), p.order(list(model.names)[2:])
    q = p.qpos[:, [0, 1, 2, 4, 5, 6, 3, *(i + 1 for i in order[6:])]]
    q, v, u = (np.asfortranarray(x.double().cpu().numpy().T) for x in (q, p.qvel[:, order], p.drive[:, order]))

    def check(result: np.ndarray) -> np.ndarray:
        return result.T.reshape(-1, model.nv)[:, np.argsort(order)]

    yield Case("rnea", "parallel", lambda: pin.rneaInParallel(threads, pool, q, v, u), check)
    yield Case("aba", "parallel", lambda: pin.abaInParallel(threads, pool, q, v, u), check)


def bard_cases(p: Problem, backward: bool, compiled: bool = False) -> Iterator[Case]:
    import bard

    model = bard.build_model_from_urdf(p.urdf, floating_base=True, dtype=p.qpos.dtype, device=p.qpos.device)
    if compiled:  # it compiles its kinematics, which its dynamics start from
        model.enable_compilation(True, dynamic=False)
    data, frame = bard.create_data(model, len(p.qpos)), model.get_frame_id(p.frame)
    order, mode = p.order(model.get_joint_names()), "compiled" if compiled else "eager"
    back = np.argsort(order)
    q = p.qpos[:, [*range(7), *(i + 1 for i in order[6:])]]
    q, v, u = _leaves(backward, q, p.qvel[:, order], p.drive[:, order])

    def updated(q: Tensor, v: Tensor | None = None) -> Any:
        # A used workspace holds on to the last graph, so a backward pass needs a new one.
        return bard.update_kinematics(model, bard.create_data(model, len(q)) if backward else data, q, v)

    still = q.detach()  # its RNEA and ABA raise an error when differentiated by position, so they are spared that

    yield Case("kinematics", mode, lambda: bard.forward_kinematics(model, data, frame, q=q), lambda x: x[:, :3, 3])
    yield Case("jacobian", mode, lambda: bard.jacobian(model, data, frame, q=q), lambda x: x[:, 3:, back])
    yield Case("rnea", mode, lambda: bard.rnea(model, updated(still, v), u), lambda x: x[:, back], (v, u))
    yield Case("crba", mode, lambda: bard.crba(model, updated(q)), lambda x: x[:, back][:, :, back], (q,))
    yield Case("aba", mode, lambda: bard.aba(model, updated(still, v), u), lambda x: x[:, back], (v, u))


def with_origins(urdf: Path) -> str:
    """ADAM cannot read a joint that leaves its origin at the default."""
    robot = ElementTree.parse(urdf).getroot()
    for joint in robot.findall("joint"):
        if joint.find("origin") is None:
            ElementTree.SubElement(joint, "origin", xyz="0 0 0", rpy="0 0 0")
    return ElementTree.tostring(robot, encoding="unicode")


def adam_cases(p: Problem, backward: bool) -> Iterator[Case]:
    """Its batched PyTorch interface. Its RNEA takes no acceleration, so it does less work and is not compared."""
    from adam.pytorch import KinDynComputationsBatch

    gravity = torch.tensor([*p.model.gravity, 0, 0, 0], dtype=torch.float64)
    robot = KinDynComputationsBatch(
        with_origins(p.urdf), p.model.joint_names[1:], p.qpos.device, p.qpos.dtype, gravity=gravity
    )
    base = torch.eye(4).to(p.qpos).repeat(len(p.qpos), 1, 1)
    base[:, :3, 3] = p.qpos[:, :3]
    *state, u = _leaves(backward, base, p.qpos[:, 7:], p.qvel[:, :6], p.qvel[:, 6:], p.drive[:, 6:])
    pose = tuple(state[:2])
    yield Case("kinematics", "torch", lambda: robot.forward_kinematics(p.frame, *pose), lambda x: x[..., :3, 3], pose)
    yield Case("jacobian", "torch", lambda: robot.jacobian(p.frame, *pose), lambda x: x[..., 3:, :], pose)
    yield Case("rnea", "torch", lambda: robot.bias_force(*state), None, tuple(state))
    yield Case("crba", "torch", lambda: robot.mass_matrix(*pose), inputs=pose)
    yield Case("aba", "torch", lambda: robot.aba(*state, u), inputs=(*state, u))


LIBRARIES = {"gaitscope": gaitscope_cases, "pinocchio": pinocchio_cases, "bard": bard_cases, "adam": adam_cases}
