"""From an engine's raw arrays to the `State` that terms read."""

import numpy as np

from ..core.rotations import rotate_planar
from ..robots import Robot
from ..robots.kinematics import Features
from .engines import Engine
from .state import CONTACT_FORCE, State
from .terrain import SCAN_OFFSETS, HeightField


class Sensing:
    """Kinematics, contacts and heights of a batch. No `ground` is a plane; with `scans` there is a height scan."""

    DERIVED = ("joint_offset", "gravity", "contact", "trunk_contact", "height", "foot_height", "scan")

    def __init__(self, robot: Robot, ground: HeightField | None, scans: bool, bodies: int = 0) -> None:
        """The last `bodies` contact groups are those of `task.contact_bodies`."""
        self._bodies = bodies
        self.robot, self.ground, self.scans, self.features = robot, ground, scans, Features(robot)
        self._soles = robot.stance[:, 2].astype(np.float32)
        self._pose = robot.pose[robot.servo_joints].astype(np.float32)

    def fill(self, state: State, engine: Engine, qacc: np.ndarray) -> None:
        """Set all that follows from the engine's present instant."""
        force, state.torque = engine.contact_force, engine.torque  # views, which a reset keeps up to date
        state.foot_force, state.body_force = force[:, : len(self._soles)], force[:, force.shape[1] - self._bodies :]
        self.derive(state, engine.qpos, engine.qvel, qacc, engine.contact_force)

    def fill_rows(self, state: State, ids: np.ndarray, engine: Engine, qacc: np.ndarray) -> None:
        """The same for some robots of a filled state."""
        part = State(self.robot, None)
        self.derive(part, engine.qpos[ids], engine.qvel[ids], qacc[ids], engine.contact_force[ids])
        for name in self.DERIVED:
            getattr(state, name)[ids] = getattr(part, name)
        for name, rows in vars(part.kinematics).items():
            getattr(state.kinematics, name)[ids] = rows

    def derive(self, state: State, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray, force: np.ndarray) -> None:
        """Set what follows from the motion and from the (N, groups, 3) contact forces."""
        feet = len(self._soles)
        state.qpos, state.qvel = qpos, qvel
        state.kinematics = kinematics = self.features.kinematics(qpos, qvel, qacc)
        state.joint_offset = qpos[:, 7 + self.robot.servo_joints] - self._pose
        state.gravity = -kinematics.rotation[:, 2]
        state.contact = force[:, :feet, 2] > CONTACT_FORCE
        state.trunk_contact = np.logical_or.reduce(force[:, feet : force.shape[1] - self._bodies], axis=(1, 2))
        state.height, state.foot_height = qpos[:, 2].copy(), kinematics.foot_pos[..., 2] - self._soles
        if self.ground:
            under_feet = self.ground.height(kinematics.foot_pos[..., :2])
            state.height, state.foot_height = state.height - under_feet.mean(axis=1), state.foot_height - under_feet
        state.scan = self._scan(qpos, kinematics.rotation)

    def _scan(self, qpos: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        scan = np.zeros_like(qpos, np.float32, order="C", shape=(len(qpos), len(SCAN_OFFSETS) * self.scans))
        if not self.scans:
            return scan
        if self.ground:
            heading = np.arctan2(rotation[:, 1, 0], rotation[:, 0, 0])
            scan[:] = self.ground.interpolate(qpos[:, None, :2] + rotate_planar(SCAN_OFFSETS, heading[:, None]))
        return scan - (qpos[:, 2:3] - np.float32(self.robot.height))
