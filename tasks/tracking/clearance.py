"""How near a robot's links come to each other while it follows a clip.

Training simulates no collisions between links, so nothing else would keep a hand out of the hip that it swings past.
"""

import copy

import mujoco
import numpy as np

from ...core.arrays import look_up
from ...robots import Robot

_PAIRS = 24  # of bodies, the nearest in each pose
_POSES = 1000  # at most; a longer clip is sampled
_REACH, _WANTED = 0.2, 0.08  # in leg lengths: how near a pair must be to count, and the gap that it should keep


class Clearance:
    """The gaps between the nearest pairs of bodies, linearised in the joint angles around the clip's poses."""

    def __init__(self, robot: Robot, qpos: np.ndarray) -> None:
        """`qpos` (T, nq) are the clip's frames."""
        self._model, length = copy.copy(robot.model), robot.legs[0].length
        self._model.geom_margin[:] = self._model.body_margin[:] = _REACH * length / 2  # the two margins add up
        self._model.pair_margin[:] = _REACH * length
        self._data, self._unit = mujoco.MjData(self._model), _WANTED * length
        self._every = -(-len(qpos) // _POSES)
        self._joints = qpos[:: self._every, 7:]
        self._spare = np.ones((len(self._joints), _PAIRS), np.float32)  # the gap less the wanted one, m
        self._slopes = np.zeros((*self._spare.shape, len(robot.pose)), np.float32)
        # Neighbouring links are always close, and need keep only half the gap that they have when standing.
        standing = {pair: gap for pair, (gap, _) in self._gaps(robot.standing_qpos).items()}
        for row, pose in enumerate(qpos[:: self._every]):
            spare = [
                (gap - min(self._unit, standing.get(pair, np.inf) / 2), slope)
                for pair, (gap, slope) in self._gaps(pose).items()
                if standing.get(pair, np.inf) > 0
            ]
            for column, (gap, slope) in enumerate(sorted(spare, key=lambda item: item[0])[:_PAIRS]):
                self._spare[row, column], self._slopes[row, column] = gap, slope

    def _gaps(self, qpos: np.ndarray) -> dict[tuple[int, int], tuple[float, np.ndarray]]:
        """By pair of bodies that may collide and are near: their distance, and its (J,) gradient by the joints."""
        model, data, gaps = self._model, self._data, {}
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_collision(model, data)
        jacobians = np.zeros((2, 3, model.nv))
        for contact in sorted(data.contact, key=lambda contact: contact.dist):
            first, second = model.geom_bodyid[contact.geom].tolist()
            if first and second and (pair := (min(first, second), max(first, second))) not in gaps:
                for jacobian, body in zip(jacobians, (first, second), strict=True):
                    mujoco.mj_jac(model, data, jacobian, None, contact.pos, body)
                gaps[pair] = float(contact.dist), contact.frame[:3] @ (jacobians[1] - jacobians[0])[:, 6:]
        return gaps

    def shortfall(self, frames: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """(N,) by how much robots at these frames and (N, J) angles miss the wanted gaps. Touching counts about 1."""
        spare, slopes, near = (look_up(x, frames // self._every) for x in (self._spare, self._slopes, self._joints))
        spare = spare + np.einsum("nkj,nj->nk", slopes, joints - near)
        return np.maximum(-spare, 0).max(axis=1) / np.float32(self._unit)
