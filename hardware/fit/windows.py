"""A log cut into windows of a few seconds, which are simulated side by side."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ...robots import Robot
from ..logs import Log
from ..rig import UPRIGHT

SCORED, WARM_UP, SHORTEST = 4.0, 1.0, 0.5  # s: of a window; before it, so that its start is forgotten; of a stretch
_MOST_FITTED, _MOST_HELD_OUT, _FEWEST_SECONDS = 48.0, 240.0, 3.0  # s


@dataclass(frozen=True)
class Window:
    """Rows of a log without a gap or a change of gains. Those before `first` are simulated, but not scored."""

    start: int
    first: int
    stop: int


@dataclass(frozen=True)
class Recording:
    """A log with targets, and its robot. `kp` and `kd` are (T, logged joints), whoever stated them."""

    robot: Robot
    log: Log
    target: np.ndarray
    kp: np.ndarray
    kd: np.ndarray

    @property
    def joints(self) -> list[int]:
        """The robot's index of each logged joint."""
        return [self.robot.joint_names.index(name) for name in self.log.joint_names]

    def for_all_joints(self, logged: np.ndarray, others: np.ndarray | float) -> np.ndarray:
        """(..., J) from (..., logged joints)."""
        whole = np.full((*logged.shape[:-1], len(self.robot.pose)), others, float)
        whole[..., self.joints] = logged
        return whole

    def rows(self, windows: list[Window]) -> np.ndarray:
        return np.concatenate([np.arange(window.first, window.stop) for window in windows])

    def base_quat(self, rows: slice) -> np.ndarray:
        """(n, 4) the base's tilt by the IMU, as w, x, y, z; upright for a log without one."""
        log = self.log
        if log.base_quat is not None:
            down = Rotation.from_quat(log.base_quat[rows], scalar_first=True).inv().apply([0, 0, -1])
        elif log.gravity is not None:
            down = log.gravity[rows]
        else:
            return np.tile(UPRIGHT, (rows.stop - rows.start, 1))
        x, y, z = self.robot.file_frame @ down.T
        angles = np.c_[np.arctan2(-y, -z), np.arctan2(x, np.hypot(y, z))]
        return Rotation.from_euler("xy", angles).as_quat(scalar_first=True)


def split(recording: Recording) -> tuple[list[Window], list[Window]]:
    """The windows to fit, from the first two thirds of the usable rows, and those held out, from the rest."""
    log, stretches = recording.log, _stretches(recording)
    ends = np.cumsum([0] + [stop - start for start, stop in stretches])
    if ends[-1] * log.dt < _FEWEST_SECONDS:
        raise InputError(
            f"only {ends[-1] * log.dt:.2g} s of it are in stretches of {SHORTEST} s or more with no gap and with "
            f"constant gains above 0, and a fit needs {_FEWEST_SECONDS:g} s; record for longer."
        )
    fitted, held_out = [], []
    for (start, stop), before in zip(stretches, ends, strict=False):
        warm_up = min(round(WARM_UP / log.dt), (stop - start) // 4)
        cut = int(np.clip(start + ends[-1] * 2 // 3 - before, start + warm_up, stop))
        for windows, low, high in ((fitted, start + warm_up, cut), (held_out, cut, stop)):
            edges = np.linspace(low, high, math.ceil((high - low) * log.dt / SCORED) + 1).astype(int).tolist()
            windows += [Window(a - warm_up, a, b) for a, b in pairwise(edges) if (b - a) * log.dt >= SHORTEST / 5]
    every = math.ceil(sum(window.stop - window.first for window in held_out) * log.dt / _MOST_HELD_OUT)
    return _liveliest(recording, fitted), held_out[::every]


def _stretches(recording: Recording) -> list[tuple[int, int]]:
    log, kp, kd = recording.log, recording.kp, recording.kd
    usable = log.valid & (kp > 0).all(axis=1)
    changes = (kp[1:] != kp[:-1]).any(axis=1) | (kd[1:] != kd[:-1]).any(axis=1) | np.diff(usable)
    edges = np.r_[0, np.flatnonzero(changes) + 1, len(usable)].tolist()
    return [(start, stop) for start, stop in pairwise(edges) if usable[start] and (stop - start) * log.dt >= SHORTEST]


def _liveliest(recording: Recording, windows: list[Window]) -> list[Window]:
    """Of a long log, the windows that add most to the motion of the joints that have had least."""
    every = max(1, round(0.02 / recording.log.dt))
    motion = np.array([np.abs(np.diff(recording.target[w.first : w.stop : every], axis=0)).sum(0) for w in windows])
    chosen, left, seconds = [], list(range(len(windows))), 0.0
    while left and seconds < _MOST_FITTED:
        best = left.pop(int(np.log(0.1 + motion[chosen].sum(axis=0) + motion[left]).sum(axis=1).argmax()))
        chosen.append(best)
        seconds += (windows[best].stop - windows[best].first) * recording.log.dt
    return [windows[index] for index in sorted(chosen)]
