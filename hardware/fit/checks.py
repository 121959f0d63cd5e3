"""Reasons to refuse a fit. A flipped sign or wrong gains would otherwise be absorbed by wrong values."""

import numpy as np

from ...core.errors import InputError
from .replay import Replay
from .solver import Solution, misfit, solve
from .values import DAMPING, MAX_DELAY, MAX_OFFSET, OFFSET, STRENGTH, by_kind, file_values
from .windows import Recording

MOVING = 0.02  # rad; the least deviation of the targets of a joint that counts as moving
CLEARLY_BETTER = 0.7  # in `misfit`: as much as halving one joint's error
_KP_FACTOR, _STRENGTH_FACTOR, _KD_SHARE = 1.33, 1.5, 0.15  # how far the gains may be off, without and with torques
_MOST_EARLY = 0.015  # s; a filter on the speed in a motor's control makes its angles lead a little
_MOST_UNEXPLAINED = 0.35  # of how far a joint is from its target
_ORDER = "correct the log's signs and zeros, or its order with joints=."


def listed(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _named(recording: Recording, marked: np.ndarray) -> str:
    """The logged joints that are marked."""
    return listed([name for name, mark in zip(recording.log.joint_names, marked, strict=True) if mark])


def check_angles(recording: Recording, rows: np.ndarray) -> None:
    """Refuse angles that the robot cannot have, or that do not follow their targets."""
    pos, target = recording.log.pos[rows].astype(float), recording.target[rows].astype(float)
    low, high = recording.robot.joint_range[recording.joints].T
    if (outside := ((pos < low - MAX_OFFSET) | (pos > high + MAX_OFFSET)).mean(axis=0) > 0.02).any():
        raise InputError(f"the angles of {_named(recording, outside)} lie outside the robot's ranges; {_ORDER}")
    # Above its resonance a joint does move against its target, so only what is slower than that is compared.
    size = max(1, round(0.5 / recording.log.dt))
    pos, target = (x[: len(x) // size * size].reshape(-1, size, x.shape[1]).mean(axis=1) for x in (pos, target))
    together = ((pos - pos.mean(axis=0)) * (target - target.mean(axis=0))).mean(axis=0)
    if (against := (target.std(axis=0) > MOVING) & (together < -0.5 * target.var(axis=0))).any():
        raise InputError(f"the angles of {_named(recording, against)} move against their targets; {_ORDER}")
    if (frozen := (target.std(axis=0) > 2 * MOVING) & (pos.std(axis=0) < 0.1 * target.std(axis=0))).any():
        raise InputError(
            f"the angles of {_named(recording, frozen)} stay still while their targets move; check those motors and "
            "encoders, or leave their columns out."
        )


def check_signs(replay: Replay, plain: Solution, best: Solution, free: np.ndarray) -> None:
    """Refuse a log that fits clearly better than `best` with some joints reversed, targets and angles alike.

    Suspects are found at `plain`, a fit in which no offset or strength has made up for gravity's wrong direction.
    """
    joints = replay.recording.joints
    signs = 1 - 2 * np.eye(len(replay.signs))[joints]
    gains = misfit(plain.errors) - misfit(replay.errors(np.tile(plain.values, (len(joints), 1)), signs))
    if not (suspects := gains > CLEARLY_BETTER / 4).any():
        return
    # Reversing a joint that is right can make up for part of a wrong one in its limb.
    for same_limb in replay.limbs[joints] == np.unique(replay.limbs)[:, None]:
        suspects &= ~same_limb | (gains >= 0.5 * gains[same_limb].max(initial=0))
    reversed_replay = Replay(replay.recording, replay.windows)
    reversed_replay.signs[joints] = np.where(suspects, -1, 1)
    if misfit(solve(reversed_replay, plain.values, free, best.prior).errors) < misfit(best.errors) - CLEARLY_BETTER:
        raise InputError(
            f"it fits far better with the sign of {_named(replay.recording, suspects)} reversed, as it would with left "
            f"and right swapped too; {_ORDER}"
        )


def check_gains(replay: Replay, loose: Solution) -> None:
    """Refuse gains under which the links' known weight and inertia would move the joints otherwise than they did.

    `loose` is a fit with each motor's strength free. Damping under 0 shows a kd that is too high. One that is too low
    cannot be told from damping, except by torques.
    """
    recording, joints = replay.recording, replay.recording.joints
    values, width = by_kind(loose.values)[:, joints], by_kind(loose.width)[:, joints]
    kp, kd, stated = replay.kp[0, joints], replay.kd[0, joints], recording.robot.motors.strength[joints]
    factor = _KP_FACTOR if recording.log.torque is None else _STRENGTH_FACTOR
    off, doubt = np.log(values[STRENGTH] / stated), width[STRENGTH] / values[STRENGTH]
    # One real joint can be far off, for a cable or a link that is not as modelled. Most of them cannot.
    typical = np.quantile(off, 0.5, weights=doubt**-2, method="inverted_cdf")
    wrong = np.abs(off) - doubt * (1 if abs(typical) > np.log(factor) else 4) > np.log(factor)
    if wrong.any():
        joint = int(np.where(wrong, doubt, np.inf).argmin())
        raise InputError(
            f"the gains do not fit {_named(recording, wrong)}: {recording.log.joint_names[joint]} moves as under "
            f"kp={kp[joint] * values[STRENGTH, joint] / stated[joint]:.2g}, not {kp[joint]:.3g}. Give the gains of the "
            "recording with kp= and kd=; if they are right, check the links' masses, and that the robot hung freely."
        )
    if (wrong := values[DAMPING] + 2 * width[DAMPING] < -_KD_SHARE * kd).any():
        joint = int(wrong.argmax())
        most = max(kd[joint] + values[DAMPING, joint] / values[STRENGTH, joint], 0)
        raise InputError(
            f"the gains do not fit {_named(recording, wrong)}: {recording.log.joint_names[joint]} moves as under a kd "
            f"of at most {most:.2g}, not {kd[joint]:.3g}. Give the gains of the recording with kp= and kd=."
        )


def check_explained(replay: Replay, solution: Solution) -> None:
    """Refuse a fit that leaves much of how far the joints were from their targets unexplained."""
    recording, errors = replay.recording, solution.errors
    target = recording.target[replay.rows]
    behind = np.sqrt(((target - replay.measured) ** 2).mean(axis=0))
    smooth = np.sqrt(np.maximum((errors[1:] * errors[:-1]).mean(axis=0), 0))  # white noise drops out
    if (poor := (target.std(axis=0) > MOVING) & (smooth > np.maximum(_MOST_UNEXPLAINED * behind, 0.005))).any():
        raise InputError(
            f"no values explain {_named(recording, poor)}, which stay up to {smooth[poor].max():.2g} rad off. Check "
            "kp= and kd=, the joints' order and signs, and that the robot hung with its base held and its limbs free."
        )


def check_bounds(replay: Replay, solution: Solution) -> None:
    """Refuse a fit that needs more delay or more offset than a working robot has."""
    recording, delay = replay.recording, solution.values[-1]
    if delay > 0.98 * MAX_DELAY or delay + solution.width[-1] < -_MOST_EARLY - recording.log.dt:
        raise InputError(
            f"its angles are {'over 0.1 s behind' if delay > 0 else 'ahead of'} its targets; stamp both by one clock, "
            "and check kp= and kd=."
        )
    moved = np.abs(by_kind(solution.values - file_values(recording.robot))[OFFSET, recording.joints])
    if (far := (moved > 0.98 * MAX_OFFSET) & (by_kind(solution.width)[OFFSET, recording.joints] < 0.1)).any():
        raise InputError(f"the zeros of {_named(recording, far)} are {MAX_OFFSET} rad or more off; {_ORDER}")


def check_ratio(recording: Recording, ratio: np.ndarray, width: np.ndarray) -> None:
    """Refuse (J,) ratios of the logged torque to the PD law's that no motor's strength accounts for."""
    stated = recording.robot.motors.strength
    high, low = _STRENGTH_FACTOR * np.maximum(stated, 1), np.minimum(stated, 1) / _STRENGTH_FACTOR
    if (wrong := ((ratio - width > high) | (ratio + width < low))[recording.joints]).any():
        raise InputError(
            f"the torques of {_named(recording, wrong)} are {np.median(ratio[recording.joints][wrong]):.2g} times "
            "those of the PD law. Give the gains of the recording with kp= and kd=, and torques at the joint, in N m."
        )
