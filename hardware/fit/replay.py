"""A log's targets played on the rig, for many candidate values at once."""

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from ..rig import Rig, clamped_model, substeps_in
from .values import KINDS, MAX_DELAY, by_kind, typical_sizes
from .windows import Recording, Window

BIN = 0.02  # s; the optimiser sees errors averaged over this long, whatever the log's rate
_SHORTEST_STEP = 0.001  # s; of a faster log, only some rows are compared
_NUDGE = 0.02  # of a value's typical size, for finite differences


class Replay:
    """The simulated minus the measured angles of some windows. Joints that the log lacks hold the standing pose.

    Attributes:
        limbs: (J,) the child of the base from which each joint hangs.
        signs: (J,) -1 for a joint that the log counts against the model's direction.
        offset_in_loop: Whether the PD control acts on the logged angle, offset included, as a motor's own does.
    """

    def __init__(self, recording: Recording, windows: list[Window], bin_seconds: float = BIN) -> None:
        robot, log, whole = recording.robot, recording.log, recording.for_all_joints
        self.recording, self.windows = recording, windows
        self.signs, self.offset_in_loop = np.ones(len(robot.pose)), True
        self.limbs = robot.model.jnt_bodyid[1:].copy()
        while (deep := robot.model.body_parentid[self.limbs] > 1).any():
            self.limbs[deep] = robot.model.body_parentid[self.limbs[deep]]
        starts = [window.start for window in windows]
        self.kp, self.kd = whole(recording.kp[starts], robot.kp), whole(recording.kd[starts], robot.kd)
        stride = max(1, round(_SHORTEST_STEP / log.dt))
        self._substeps = substeps_in(robot, stride * log.dt, self.kp.max(axis=0), self.kd.max(axis=0))
        self.timestep = stride * log.dt / self._substeps
        self._model, self._rigs = clamped_model(robot, self.timestep), {}

        self._per_bin = max(1, round(bin_seconds / (stride * log.dt)))
        self.bin_seconds = self._per_bin * stride * log.dt
        bins = max(window.stop - window.start for window in windows) // (stride * self._per_bin)
        rows = np.add.outer(starts, stride * np.arange(bins * self._per_bin)).reshape(len(windows), bins, -1)
        first, stop = np.array([(window.first, window.stop) for window in windows]).T[..., None]
        self._scored = (rows[..., 0] >= first) & (rows[..., -1] < stop)
        self.rows = rows[self._scored][:, 0]
        self.measured = log.pos[rows[self._scored]].mean(axis=1, dtype=float)  # (scored bins, logged joints)

        count = max(4, round(0.03 / log.dt))
        curves = np.array([np.polyfit(np.arange(count) * log.dt, log.pos[row : row + count], 2) for row in starts])
        self._angles, self._speeds = whole(curves[:, 2], robot.pose), whole(curves[:, 1], 0.0)
        self._quat = np.concatenate([recording.base_quat(slice(row, row + 1)) for row in starts])
        self._integrals = [self._target_integral(window) for window in windows]

    def errors(self, candidates: np.ndarray, signs: np.ndarray | None = None) -> np.ndarray:
        """(C, scored bins, logged joints) in rad, for (C, values) and optionally (C, J) signs."""
        (windows, bins), joints = self._scored.shape, len(self.signs)
        values: dict[str, np.ndarray] = dict(
            zip(KINDS, by_kind(candidates).transpose(1, 0, 2)[:, :, None], strict=True)
        )
        sign, offset = self.signs if signs is None else signs[:, None], values.pop("encoder_offset")

        def flat(array: np.ndarray) -> np.ndarray:
            return np.broadcast_to(array, (len(candidates), windows, joints)).reshape(-1, joints)

        # Damping under 0 is taken from kd, so that a stated kd that is too high shows.
        values["kd"] = np.maximum(self.kd + np.minimum(values["damping"], 0) / values["strength"], 0)
        values |= {"kp": self.kp, "damping": np.maximum(values["damping"], 0)}
        if (count := len(candidates) * windows) not in self._rigs:
            self._rigs[count] = Rig(self.recording.robot, self._model, count)
        rig, quat = self._rigs[count], np.tile(self._quat, (len(candidates), 1))
        start = flat(sign * (self._angles - offset)), flat(sign * self._speeds)
        rig.reset(*start, quat, {key: flat(value) for key, value in values.items()})

        delays, which = np.unique(candidates[:, -1], return_inverse=True)
        targets = np.stack([self._targets(delay) for delay in delays], axis=1)
        factor, shift = flat(sign).astype(np.float32), flat(offset * self.offset_in_loop).astype(np.float32)
        sums = np.zeros((bins, joints, count))
        for step, target in enumerate(targets):
            if step % self._substeps == 0:
                sums[step // (self._substeps * self._per_bin)] += rig.angles.T
            rig.step(factor * (target[which].reshape(count, joints) - shift))
        angles = sums.reshape(bins, joints, -1, windows).transpose(2, 3, 0, 1)[:, self._scored] / self._per_bin
        return (sign * angles + offset)[..., self.recording.joints] - self.measured

    def linearised(self, values: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors, and their (scored bins, logged joints, values) finite differences by the `wanted` values.

        A clamped base keeps the limbs apart, so one candidate nudges a value of every limb.
        """
        robot, limb = self.recording.robot, self.limbs
        limbs, nudge = np.r_[np.tile(limb, len(KINDS)), -1], _NUDGE * typical_sizes(robot)
        columns = np.flatnonzero(wanted)
        turn = np.array([(limbs[columns[:index]] == limbs[column]).sum() for index, column in enumerate(columns)])
        turn[limbs[columns] < 0] = turn.max() + 1
        candidates = np.tile(values, (turn.max() + 2, 1))
        candidates[turn, columns] += nudge[columns]
        errors = self.errors(candidates)
        jacobian = np.zeros((len(values), *errors.shape[1:]))
        for column, candidate in zip(columns, turn, strict=True):
            moved = (limb[self.recording.joints] == limbs[column]) | (limbs[column] < 0)
            jacobian[column] = (errors[candidate] - errors[-1]) * moved / nudge[column]
        return errors[-1], np.moveaxis(jacobian, 0, -1)

    def _target_integral(self, window: Window) -> BSpline:
        """The integral over time of the targets, each of which holds from its own stamp to the next."""
        log = self.recording.log
        channel, start, stop = log.recorded["target"], window.start * log.dt, window.stop * log.dt
        low, high = channel.rows_at(np.array([start - MAX_DELAY, stop]))
        time = np.r_[start - 1, channel.time[low + 1 : high + 1], stop + 1] - start
        areas = np.cumsum(channel.values[low : high + 1] * np.diff(time)[:, None], axis=0)
        return make_interp_spline(time, np.vstack([0 * areas[0], areas]), k=1)

    def _targets(self, delay: float) -> np.ndarray:
        """(steps, windows, J) the mean target of each physics step, which is continuous in the delay."""
        time = np.arange(self._scored.shape[1] * self._per_bin * self._substeps + 1) * self.timestep - delay
        means = np.stack([np.diff(integral(time), axis=0) for integral in self._integrals], axis=1) / self.timestep
        return self.recording.for_all_joints(means, self.recording.robot.pose).astype(np.float32)
