"""From a clip to a plan: optimise a window, keep its beginning, and move on."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from ...core.errors import InputError
from ...robots import Robot
from .. import Clip
from ..options import MAX_VALUES
from .cost import TrackingCost
from .departure import Departure, find_departure
from .ilqr import Trajectory, improve, with_feedback
from .physics import Physics, build_model
from .plan import Plan
from .reference import first_guess, read_reference, starting_state
from .window import Window

MAX_STEPS = 12_000
_HORIZONS = {"quadruped": 0.5, "biped": 1.0}  # s; a biped must see the step that would catch its fall
_CAUTION = 100.0  # bolder feedback than this trusts the derivatives of contact too far


@dataclass(frozen=True)
class Search:
    """The optimiser's settings."""

    horizon: float | None = None  # the length of a window, s; it should see a jump's landing from before the take-off
    advance: float = 0.15  # how much of each window is kept, s
    iterations: int = 12  # the most for one window
    threads: int = 0  # 0 uses all cores


class CannotFollow(Exception):
    """The optimiser found no way for the robot to follow the clip."""

    def __init__(self, departure: Departure, saturated: list[str]) -> None:
        super().__init__(departure, saturated)
        self.departure, self.saturated = departure, saturated

    def __str__(self) -> str:
        more = len(self.saturated) - 6
        names = ", ".join(self.saturated[:6]) + (f" and {more} more" if more > 0 else "")
        return f"{self.departure}. " + (
            f"At their torque limit before that: {names}." if names else "No joint was at its torque limit before that."
        )


def refine(
    robot: Robot,
    clip: Clip,
    physics: Physics = Physics(),  # noqa: B008
    search: Search = Search(),
    start: Plan | None = None,
    progress: Callable[[float], object] | None = None,
) -> Plan:
    """The feasible motion nearest to `clip`, at the rate of `physics`. Raises `CannotFollow` rather than return a fall.

    `start` is a plan of the same length to begin from. `progress` is called with the share of the clip that is done.
    """
    robot.require_servos("`motion refine`")
    _check_length(robot, clip, physics.rate)
    clip, model = clip.resampled(physics.rate), build_model(robot, physics)
    seconds = search.horizon or _HORIZONS["biped" if robot.is_biped else "quadruped"]
    steps, advance = clip.frames - 1, max(1, round(min(search.advance, seconds) * physics.rate))
    horizon = min(max(advance, round(seconds * physics.rate)), steps)
    reference = read_reference(robot, model, clip)
    if start is not None and start.torques.shape != (steps, model.nu):
        raise InputError(f"the plan to start from has {len(start.torques)} steps, and the clip needs {steps}.")
    servoed = first_guess(robot, model, reference)
    guess = Trajectory(start.states, start.torques, start.gains) if start else servoed
    state, kept, ahead = starting_state(reference), [], guess.part(0, 0)

    # These matrices are too small for BLAS threads, which would only spin on the cores that the pool needs.
    window = Window(model, TrackingCost(robot, reference), servoed.gains, search.threads)
    with threadpool_limits(1, "blas"), closing(window):
        for first in range(0, steps, advance):
            window.move_to(first, state)
            ahead = ahead.then(guess.part(first + len(ahead.controls), min(first + horizon, steps)))
            (ahead,) = window.rollouts(ahead.controls[None], ahead.gains, ahead.states[:-1])
            if np.isfinite(ahead.cost):
                ahead = with_feedback(window, improve(window, ahead, search.iterations), _CAUTION)
            kept.append(ahead.part(0, advance))
            qpos = kept[-1].states[:, : model.nq]
            if left := find_departure(robot, model, qpos, clip.qpos[first : first + len(qpos)], physics.rate, first):
                torques = np.concatenate([part.controls for part in kept])[max(0, left.frame - horizon) : left.frame]
                saturated = (np.abs(torques) >= window.limit).any(axis=0)
                raise CannotFollow(left, [robot.joint_names[joint] for joint in np.flatnonzero(saturated)])
            state, ahead = kept[-1].states[-1], ahead.part(advance, horizon)
            if progress:
                progress(min(1.0, (first + advance) / steps))

    qpos, qvel = np.split(np.concatenate([*(part.states[:-1] for part in kept), state[None]]), [model.nq], axis=1)
    torques, gains = np.concatenate([part.controls for part in kept]), np.concatenate([part.gains for part in kept])
    return Plan(replace(clip, qpos=qpos), qvel, torques, gains, physics)


def _check_length(robot: Robot, clip: Clip, rate: float) -> None:
    most = min(MAX_STEPS, MAX_VALUES // (2 * robot.model.nv * len(robot.pose)))  # the gains must fit in a clip file
    if not 2 <= clip.duration * rate + 1e-9 < most + 1:
        raise InputError(
            f"'{clip.name}' lasts {clip.duration:.3g} s, and a plan for {robot.name} at {rate:g} Hz lasts "
            f"{2 / rate:.3g} to {most / rate:.3g} s; choose a part with frames=[FIRST,LAST], or another rate."
        )
