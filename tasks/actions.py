"""Action modes: how the policy's output becomes torque. Zero always holds the standing pose."""

from typing import Protocol

import numpy as np

from ..core.errors import InputError
from ..dynamics import fuse
from ..robots import Robot
from ..robots.anatomy import posed
from ..robots.gains import GRAVITY
from .terms.observations import Mirror, mirror_among

ACTION_LIMIT = 10.0  # far outside any gait: it only keeps a wild policy's numbers bounded


class ActionMode(Protocol):
    size: int
    leg_actions: list[list[int]]  # per leg, its entries of the action

    def mirror(self, joints: Mirror, feet: Mirror) -> Mirror: ...

    def control(self, action: np.ndarray, qpos: np.ndarray, gain_factor: np.ndarray) -> dict[str, np.ndarray]:
        """Arguments of `Engine.step`. `gain_factor` (N, J) is the randomised share of the gains."""
        ...

    def for_torque(self, torque: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        """The action that gives `torque` (B, J) in this state, under nominal gains."""
        ...


class JointTargets:
    """An action for each motor: its target is pose + scale * action, which for a wheel is a speed.

    Targets are not clipped to the joint ranges.
    """

    def __init__(self, robot: Robot) -> None:
        self.robot, self.size = robot, len(robot.motor_joints)
        motors = robot.motor_joints
        self.leg_actions = [
            [a for a, j in enumerate(motors) if j in (*joints, leg.wheel)]
            for leg, joints in zip(robot.legs, robot.leg_drivers, strict=True)
        ]
        self._action_of = np.zeros(len(robot.pose), np.intp)  # a passive joint has no gains, so any action will do
        self._action_of[motors] = range(self.size)

    def mirror(self, joints: Mirror, feet: Mirror) -> Mirror:
        return mirror_among(joints, self.robot.motor_joints)

    def control(self, action: np.ndarray, qpos: np.ndarray, gain_factor: np.ndarray) -> dict[str, np.ndarray]:
        return {"targets": self.robot.pose + self.robot.action_scale * action[:, self._action_of]}

    def for_torque(self, torque: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        robot, servo = self.robot, self.robot.roles == "motor"
        gain = np.where(servo, robot.kp, robot.kd + (robot.roles == "passive"))
        targets = qpos[:, 7:] * servo + (torque + robot.kd * qvel[:, 6:]) / gain
        return ((targets - robot.pose) / robot.action_scale)[:, robot.motor_joints]


class FootImpedance:
    """Actions as foot targets in the base frame, from which each foot hangs on a spring and damper.

    tau = J' (k (target - foot) - d J qdot - weight / feet) + g(q). J and g are taken once per control step, and
    the spring and damper act at the physics rate. Joints outside the legs hold their pose under PD control.
    """

    def __init__(self, robot: Robot) -> None:
        robot.require_servos("task.action=impedance")
        if any(len(leg.joints) != 3 for leg in robot.legs):
            raise InputError("task.action=impedance needs three joints in each leg; use task.action=position.")
        self.robot, self.size = robot, 3 * len(robot.legs)
        self.leg_actions = np.arange(self.size).reshape(-1, 3).tolist()
        self._joints = np.array([joint for leg in robot.legs for joint in leg.joints])
        lever = robot.legs[0].length / 2
        self.scale = lever * robot.action_scale[self._joints].mean()  # m per unit of action
        self.stiffness, self.damping = (gain[self._joints].mean() / lever**2 for gain in (robot.kp, robot.kd))
        standing = posed(robot.model, robot.pose)
        self._rest = np.concatenate([standing.site(site).xpos for site in robot.foot_sites])
        self._held = np.ones(len(robot.pose))
        self._held[self._joints] = 0
        outputs = ["frame_pos", "frame_rot", "jacobian", "rnea"]
        self._kernel = fuse(robot.dynamics, outputs, frames=[f"body:{robot.base}", *robot.foot_sites])

    def mirror(self, joints: Mirror, feet: Mirror) -> Mirror:
        return (3 * feet[0][:, None] + np.arange(3)).ravel(), np.tile([1.0, -1.0, 1.0], len(feet[0]))

    def _linearize(self, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The feet's Jacobian (B, 3 feet, J) in the base frame, and the torque (B, J) of a zero action at rest."""
        still = np.zeros((len(qpos), qpos.shape[1] - 1), np.float32)
        out = self._kernel.numpy(qpos.astype(np.float32, "C"), still, still)
        rotation = out["frame_rot"][:, 0]
        feet = ((out["frame_pos"][:, 1:] - qpos[:, None, :3]) @ rotation).reshape(len(qpos), -1)
        jacobian = (rotation.mT[:, None] @ out["jacobian"][:, 1:, :3, 6:]).reshape(len(qpos), self.size, -1)
        jacobian = jacobian * (1 - self._held)
        support = np.tile(-rotation[:, 2], len(self.robot.legs)) * self.robot.mass * GRAVITY / len(self.robot.legs)
        force = self.stiffness * (self._rest - feet) + support
        return jacobian, (force[:, None] @ jacobian)[:, 0] + out["rnea"][:, 6:]

    def control(self, action: np.ndarray, qpos: np.ndarray, gain_factor: np.ndarray) -> dict[str, np.ndarray]:
        jacobian, torque = self._linearize(qpos)
        gram, factor = jacobian.mT @ jacobian, gain_factor[:, :, None]
        return {
            "targets": np.where(self._held, self.robot.pose, qpos[:, 7:]),
            "feedforward": gain_factor * (torque + self.stiffness * self.scale * (action[:, None] @ jacobian)[:, 0]),
            "stiffness": factor * (self.stiffness * gram + np.diag(self._held * self.robot.kp)),
            "damping": factor * (self.damping * gram + np.diag(self._held * self.robot.kd)),
        }

    def for_torque(self, torque: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        jacobian, rest = self._linearize(qpos)
        normal = jacobian @ jacobian.mT + 1e-5 * np.eye(self.size)
        force = np.linalg.solve(normal, jacobian @ (torque - rest)[..., None])
        return (force + self.damping * jacobian @ qvel[:, 6:, None])[..., 0] / (self.stiffness * self.scale)


ACTION_MODES: dict[str, type[JointTargets | FootImpedance]] = {"position": JointTargets, "impedance": FootImpedance}
