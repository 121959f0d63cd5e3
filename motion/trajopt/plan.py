"""A plan: a feasible clip with the torques and feedback that produce it, and its place in a clip file."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from ...core.errors import InputError
from ...core.files import check_version
from .. import Clip, load_extras
from .physics import Collisions, Physics

PLAN_VERSION = 1


@dataclass(frozen=True, eq=False)
class Plan:
    """A feasible clip with its controls. Step t applies `torques[t] + gains[t] (state - states[t])`, within limits.

    The difference of states is position, rotation vector in the base's axes, joint angles, then `qvel`.
    """

    clip: Clip  # T + 1 frames, at the rate of `physics`
    qvel: np.ndarray  # (T + 1, nv)
    torques: np.ndarray  # (T, J), N m
    gains: np.ndarray  # (T, J, 2 nv)
    physics: Physics

    @property
    def states(self) -> np.ndarray:
        """(T + 1, nq + nv)"""
        return np.c_[self.clip.qpos, self.qvel]

    def extras(self) -> dict[str, np.ndarray]:
        """The arrays that `save_clip` stores beside the clip, for `load_plan`."""
        physics = self.physics
        return {
            "plan_version": np.array(PLAN_VERSION),
            "plan_states": self.states,
            "plan_torques": self.torques,
            "plan_gains": self.gains.astype(np.float32),
            "plan_rate": np.array(physics.rate, float),
            "plan_collisions": np.array(physics.collisions),
            "plan_factors": np.array([physics.friction, physics.mass, physics.torque], float),
        }


def load_plan(path: str | Path, clip: Clip, notes: list[str] | None = None) -> Plan | None:
    """The plan in the file that `clip` was loaded from. None if it has none, or if loading changed the clip."""
    extras = {key.removeprefix("plan_"): array for key, array in load_extras(path).items() if key.startswith("plan_")}
    if "version" not in extras:
        return None
    check_version(extras["version"].tolist(), PLAN_VERSION, f"the plan in {path}")

    def damaged(key: str) -> InputError:
        return InputError(
            f"{path} has a damaged plan (extra_plan_{key}); make it again with `gaitscope motion refine`."
        )

    def numbers(key: str, shape: tuple[int, ...] | None = None, least: float = -np.inf) -> np.ndarray:
        array = extras.get(key)
        if array is None or array.dtype.kind != "f" or shape not in (None, array.shape):
            raise damaged(key)
        if not (np.isfinite(array) & (array > least)).all():
            raise damaged(key)
        return array.astype(float)

    states, rate, (frames, nq) = numbers("states"), float(numbers("rate", (), 0)), clip.qpos.shape
    if states.shape != (frames, 2 * nq - 1) or rate != clip.fps or not np.allclose(states[:, :nq], clip.qpos):
        if notes is not None:
            notes.append("The file's plan is not used: it is for another robot, or the clip was changed on loading.")
        return None
    collisions = [name for name in get_args(Collisions) if name == str(extras.get("collisions"))]
    if not collisions:
        raise damaged("collisions")
    physics = Physics(rate, collisions[0], *numbers("factors", (3,), 0).tolist())
    torques, gains = numbers("torques", (frames - 1, nq - 7)), numbers("gains", (frames - 1, nq - 7, 2 * nq - 2))
    return Plan(clip, states[:, nq:], torques, gains, physics)
