"""The kinematics of gears and closed loops: how the joints without a motor follow those with one."""

import copy
import math

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import Leg, joint_names, search_ranges, tied_joints
from .notes import listing_where

_Disable = mujoco.mjtDisableBit
_OTHER_ROWS = (_Disable.mjDSBL_CONTACT, _Disable.mjDSBL_LIMIT, _Disable.mjDSBL_FRICTIONLOSS)
# How readily a joint gives way when a loop is closed, against a free one: it moves only where none of those can.
_SPRUNG, _HELD = 4e-4, 1e-7
_DAMPING = 1e-13  # for rows that nothing moves, such as the third of a loop in a plane
_CLOSED, _APART = 1e-6, 1e-4  # m or rad
_LONGEST_STEP, _NEWTON_STEPS = 0.3, 12  # rad; a longer step might assemble a loop inside out


class Linkage:
    """A robot's equality constraints, taken as rigid. It is false without any, and then changes nothing.

    Angles and speeds are (B, J). `passive` (J,) marks the joints without a motor.
    """

    def __init__(self, model: mujoco.MjModel, passive: np.ndarray) -> None:
        self.model, self.coupled = model, np.zeros(model.njnt - 1, bool)
        self.coupled[[joint for joints in tied_joints(model) for joint in joints]] = True
        self.followers = self.coupled & passive
        self._give = self.coupled * np.where(passive, np.where(model.jnt_stiffness[1:] > 0, _SPRUNG, 1), _HELD)
        self.rest = model.qpos0[7:]  # (J,) the model's own angles, with the loops closed
        if self:
            self.model = model = copy.copy(model)
            model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
            model.opt.disableflags |= sum(map(int, _OTHER_ROWS))
            self._data = mujoco.MjData(model)
            low, high = search_ranges(model).T  # outside its range, a file's zero may be a loop's dead point
            outside, margin = self.coupled & ((self.rest < low) | (self.rest > high)), 0.2 * (high - low)
            inside = np.where(outside, np.clip(self.rest, low + margin, high - margin), self.rest)
            self.rest = self.close(inside[None])[0]

    def __bool__(self) -> bool:
        return bool(self.coupled.any())

    def gaps(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """MuJoCo's (B, E) violations of the equalities, m or rad, and their (B, E, J) Jacobians."""
        model, data, rows = self.model, self._data, []
        for data.qpos[7:] in angles:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_makeConstraint(model, data)
            rows.append((data.efc_pos.copy(), data.efc_J.reshape(-1, model.nv)[:, 6:].copy()))
        return np.array([gap for gap, _ in rows]), np.array([jacobian for _, jacobian in rows])

    def close(self, angles: np.ndarray, give: np.ndarray | None = None) -> np.ndarray:
        """Angles that nearly meet the constraints, with the followers moved until they do, by Newton's method."""
        angles, rows = angles.copy(), np.arange(len(angles) * bool(self))
        for _ in range(_NEWTON_STEPS):
            if not len(rows):
                break
            gaps, jacobian = self.gaps(angles[rows])
            step = -(self._inverse(jacobian, give) @ gaps[..., None])[..., 0]
            size = np.abs(step).max(axis=1)
            angles[rows] += step * (_LONGEST_STEP / np.maximum(size, _LONGEST_STEP))[:, None]
            rows = rows[size**2 > _CLOSED]  # the error that is left is about the step's square
        return angles

    def reach(self, angles: np.ndarray, start: np.ndarray, lead: np.ndarray | None = None) -> np.ndarray:
        """Any angles, with the followers where they get to as the other joints move there from the closed (J,) `start`.

        With the (J,) mask `lead`, those joints are moved, as nearly as can be, and the rest follow, motors too.
        """
        sprung, give = self._give == _SPRUNG, None
        if lead is not None:
            give = self.coupled * np.where(sprung, _HELD, np.where(lead, _SPRUNG, 1))
        lead = ~self.followers if lead is None else (lead & ~sprung) | ~self.coupled
        now = np.where(self.coupled, start, angles)
        steps = math.ceil(np.abs((angles - now) * lead).max(initial=0) / _LONGEST_STEP)
        for left in range(steps, 0, -1):
            now = self.close(now + (angles - now) * lead / left, give)
        return now

    def mend(self, angles: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The same angles where they meet the constraints, and elsewhere those of `reach`."""
        if self and len(rows := self._open_rows(angles)):
            angles = angles.copy()
            angles[rows] = self.reach(angles[rows], start)
        return angles

    def settle(self, qpos: np.ndarray, qvel: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole (B, nq) and (B, nv) states, with the followers where, and as fast as, the constraints need them.

        Where a loop cannot reach its motors' angles, they go only part of the way there from the closed (J,) `pose`.
        """
        if not self:
            return qpos, qvel
        angles, rows = qpos[:, 7:].copy(), np.arange(len(qpos))
        for share in (1, 0.5, 0.25, 0):
            if not len(rows := rows[self._open_rows(angles[rows])]):
                break
            angles[rows] = self.reach(qpos[rows, 7:] + (1 - share) * self.coupled * (pose - qpos[rows, 7:]), pose)
        return np.c_[qpos[:, :7], angles], np.c_[qvel[:, :6], (self.transmission(angles) @ qvel[:, 6:, None])[..., 0]]

    def refuse_bound_motors(self, pose: np.ndarray, name: str) -> None:
        """Each motor must be able to move while the others stand still."""
        bound = ~self.followers & (np.diag(self.transmission(pose[None])[0]) < 0.9)
        if motors := listing_where(joint_names(self.model), bound):
            raise InputError(
                f"{name} has a gear or a closed loop that keeps the motors of {motors} from moving on their own. "
                "Under `joints` in a robot YAML, make those that have no motor `passive`."
            )

    def transmission(self, angles: np.ndarray) -> np.ndarray:
        """(B, J, J) G, or one identity: entry (i, j) is how far joint i moves with joint j. Followers' columns are 0.

        Torques t on all the joints act as G^T t on the motors alone.
        """
        identity = np.eye(len(self.coupled), dtype=angles.dtype)
        if not self:
            return identity[None]
        jacobian = self.gaps(angles)[1]
        return ((identity - self._inverse(jacobian) @ jacobian) * ~self.followers).astype(angles.dtype)

    def members(self, legs: list[Leg]) -> list[np.ndarray]:
        """For each leg, its own joints and those that are tied to them and to no other leg."""
        groups, ties = [set(leg.joints) for leg in legs], tied_joints(self.model)
        for group in groups * len(ties):
            group.update(*[tie for tie in ties if tie & group])
        own = [group.difference(*[other for other in groups if other is not group]) for group in groups]
        return [np.array(sorted(group), int) for group in own]

    def drivers(self, legs: list[Leg]) -> list[np.ndarray]:
        """For each leg, the joints that place its foot and no other: its own, with motors in place of followers."""
        return [joints[~self.followers[joints]] for joints in self.members(legs)]

    def _open_rows(self, angles: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.abs(self.gaps(angles)[0]).max(axis=1) > _APART)

    def _inverse(self, jacobian: np.ndarray, give: np.ndarray | None = None) -> np.ndarray:
        """(B, J, E) the weighted pseudo-inverse."""
        weighted = jacobian * (self._give if give is None else give)
        return np.linalg.solve(weighted @ jacobian.mT + _DAMPING * np.eye(jacobian.shape[1]), weighted).mT
