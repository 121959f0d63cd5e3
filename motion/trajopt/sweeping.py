"""Where a plan breaks when friction, mass or the torque limits are not what it assumed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import unknown
from ...robots import Robot
from ...sim import BatchEnvPool
from .departure import Departure, find_departure
from .physics import Physics, build_model, scaled_fields
from .plan import Plan
from .refining import CannotFollow, Search, refine

FACTORS = {"friction": (0.3, 0.5, 0.75, 1.25), "mass": (0.8, 0.9, 1.1, 1.2, 1.4), "torque": (0.4, 0.6, 0.8, 0.9)}


@dataclass(frozen=True)
class Case:
    """The plan with one quantity multiplied by a factor."""

    quantity: str  # "friction", "mass" or "torque"
    factor: float
    departure: Departure | None  # None if it holds

    def physics(self, plan: Plan) -> Physics:
        return replace(plan.physics, **{self.quantity: self.factor * getattr(plan.physics, self.quantity)})


def sweep(robot: Robot, plan: Plan, factors: Mapping[str, Sequence[float]] = FACTORS, threads: int = 0) -> list[Case]:
    """Play the plan in closed loop under each factor in turn, all in one batch."""
    if strangers := factors.keys() - FACTORS.keys():
        raise unknown("quantity to sweep:", min(strangers), FACTORS)
    changes = [(quantity, factor) for quantity, values in factors.items() for factor in values]
    if not changes:
        return []
    model, count, states = build_model(robot, plan.physics), len(changes), plan.states
    fields = [scaled_fields(model, **dict.fromkeys(FACTORS, 1.0) | {quantity: factor}) for quantity, factor in changes]
    qpos, qvel = np.split(np.tile(states[0], (count, 1)), [model.nq], axis=1)
    with BatchEnvPool(model, count, threads) as pool:
        pool.reset(None, qpos, qvel, {name: np.array([case[name] for case in fields]) for name in fields[0]})
        played = pool.rollout(np.tile(plan.torques, (count, 1, 1)), plan.gains, states[:-1]).states
    return [
        Case(quantity, factor, find_departure(robot, model, poses, plan.clip.qpos, plan.physics.rate))
        for (quantity, factor), poses in zip(changes, played[..., : model.nq], strict=True)
    ]


def replan(
    robot: Robot, plan: Plan, case: Case, search: Search, progress: Callable[[float], object] | None = None
) -> Plan | Departure:
    """A new plan for the same motion under the physics of `case`, begun from the old one; or where that fails too."""
    try:
        return refine(robot, plan.clip, case.physics(plan), search, plan, progress)
    except CannotFollow as failure:
        return failure.departure
