"""An `Env` as a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .actions import ACTION_LIMIT
from .environment import Env


class GymEnv(VectorEnv):
    """Observations are the actor's, and the reward is the task's alone.

    A step that ends an episode returns its last observation. The next one ignores that robot's action, and returns
    the first observation of a new episode with a reward of 0. A robot whose physics diverges, or whose action
    is NaN, is truncated, and its last observation is the one before.
    """

    def __init__(self, env: Env) -> None:
        self.env, self.num_envs, self.metadata = env, env.num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = Box(-np.inf, np.inf, (env.observer.size,), np.float32)
        self.single_action_space = Box(-ACTION_LIMIT, ACTION_LIMIT, (env.actions.size,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._done = np.zeros(self.num_envs, bool)
        env.gives_amp_pairs = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        """Start every robot's episode. One `seed` serves all of them; without it, the random numbers go on."""
        if options:
            raise ValueError(f"this environment takes no reset options, and got {sorted(options)}.")
        super().reset(seed=seed)
        if seed is not None:
            self.env.reseed(seed)
        self.env.start_episodes(np.arange(self.num_envs))
        self._done[:] = False
        return self.env.observe().copy(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        actions = np.asarray(actions, np.float32)
        if actions.shape != self.action_space.shape:
            raise ValueError(f"actions must have the shape {self.action_space.shape}, not {actions.shape}.")
        before, step = self.env.obs, self.env.step(actions, due=self._done)
        self._done, obs = step.done, np.where(step.diverged[:, None], before, self.env.obs)
        return obs, step.reward.astype(np.float64), step.failed, step.timed_out | step.diverged, {}

    def close_extras(self, **kwargs: Any) -> None:
        self.env.close()
