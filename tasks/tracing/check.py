"""Comparing the native step with NumPy's, since a trace can miss what a term does outside its arrays."""

from typing import Any

import numpy as np

from ..environment import Env
from ..terms.user_terms import UserTerm, is_built_in
from .graph import Untraceable
from .runner import Runner

_WARM_UP, _COMPARED = 8, 2  # steps
_TOLERANCE = 2e-3


class _Replay:
    """Stands for `Env.step_rng`, and gives the numbers that the native step drew."""

    def __init__(self, drawn: list[np.ndarray]) -> None:
        self._drawn = iter(drawn)

    def random(self, size: Any, dtype: Any = float) -> np.ndarray:
        return next(self._drawn).reshape(size).astype(dtype)


def step_both_ways(runner: Runner, actions: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """One step from the same state, natively and then by `Env.step`: by name, both results with a row per robot.

    Starts are drawn otherwise, so what follows them is left out for robots whose episode ended.
    """
    env, records, saved = runner.env, runner.records, runner.env.get_state()
    records.actions[0] = actions
    runner.run(None, steps=1)
    own, terms = _arrays(env), runner.last_terms.copy()
    env.set_state(saved)
    rng, tally, seen = env.step_rng, env.rewards.tally, []
    env.step_rng, env.rewards.tally = _Replay(runner.drawn), lambda values, _: seen.append(values)  # pyright: ignore[reportAttributeAccessIssue]
    try:
        step = env.step(actions)
    finally:
        env.step_rng, env.rewards.tally = rng, tally
    pairs = {f"the reward '{name}'": (terms[row], seen[0][row]) for row, name in enumerate(env.rewards.readers)}
    for name in ("reward", "done", "timed_out", "diverged", *["amp_pairs"] * (records.amp_pairs is not None)):
        pairs[f"a step's `{name}`"] = getattr(records, name)[0], getattr(step, name)
    pairs |= {name: (own[name][~step.done], values[~step.done]) for name, values in _arrays(env).items()}
    ended = step.timed_out & (not env.task.repeats)
    pairs["a step's `final_critic_obs`"] = records.final_critic_obs[0, ended], step.final_critic_obs[ended]
    return {name: (np.reshape(native, np.shape(numpy)), numpy) for name, (native, numpy) in pairs.items()}


def _arrays(env: Env) -> dict[str, np.ndarray]:
    views = (env.observer, env.obs, "actor"), (env.critic_observer, env.critic_obs, "critic")
    arrays = {
        f"the {use}'s observation '{name}'": obs[:, columns]
        for observer, obs, use in views
        for name, columns in observer.columns().items()
    }
    levels = {"the terrain's level": env.curriculum.level.copy()} if env.curriculum else {}
    return arrays | levels | {"the time of the next push": env.push_at.copy(), "qvel": env.state.qvel.copy()}


def check(runner: Runner, fresh: bool = True) -> None:
    """Raise `Untraceable` if the two steps differ. It leaves the environment as it was.

    It compares on `fresh` episodes from a fixed seed, or else once in the present state. A few robots may differ, since
    rounding decides on which side of a threshold they fall.
    """
    env, records, rng = runner.env, runner.records, np.random.default_rng(0)
    saved, seconds = env.get_state(), env.physics_seconds
    try:
        if fresh:
            env.reseed(0)
            env.start_staggered()
            records.actions[:_WARM_UP] = rng.normal(0, 0.5, records.actions[:_WARM_UP].shape)
            runner.run(None, steps=min(_WARM_UP, len(records.actions)))
        for _ in range(_COMPARED if fresh else 1):
            actions = rng.normal(0, 0.5, records.actions.shape[1:]).astype(np.float32)
            for name, (native, numpy) in step_both_ways(runner, actions).items():
                close = np.isclose(native, numpy, _TOLERANCE, _TOLERANCE, equal_nan=True)
                if np.count_nonzero(~close.all(axis=tuple(range(1, close.ndim)))) > max(env.num_envs // 16, not fresh):
                    raise Untraceable(f"{name} gives other values when it is traced")
    finally:
        env.set_state(saved)
        env.rewards.take_means()
        env.physics_seconds = seconds


def runs_user_code(env: Env) -> bool:
    """Only that could read what neither a trace nor a start sees, such as the time or a file."""
    return not is_built_in(env.task) or any(isinstance(term, UserTerm) for term in env.stateful.values())
