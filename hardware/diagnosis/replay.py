"""A run's policy on the observations of a log, which holds no state of a recurrent one."""

import numpy as np
import torch

from ...diagnostics.memory import FORGETTING, with_states
from ...policies import Policy


def logged_rows(policy: Policy, obs: np.ndarray) -> np.ndarray:
    """(n, D + S) the observations of consecutive steps, each with the state that those before it lead to."""

    def advance(rows: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(policy.step(*np.hsplit(rows.numpy(), [obs.shape[1]]))[1])

    return with_states(advance, torch.tensor(obs[:, None], dtype=torch.float32), policy.state_size)[:, 0].numpy()


def answers(policy: Policy, obs: np.ndarray, remember: bool = True) -> np.ndarray:
    """(n, A) actions at the observations of consecutive steps, of which a dropped one is NaN.

    Those of a recurrent policy are NaN where its state is not known: at first, and after a dropped step. Unless it is
    to `remember`, its state stays zeros.
    """
    if not policy.state_size:
        return policy(obs)
    if not remember:
        return policy.step(obs.astype(np.float32), np.zeros((len(obs), policy.state_size), np.float32))[0]
    actions, steps = policy.step(*np.hsplit(logged_rows(policy, obs), [obs.shape[1]]))[0], np.arange(len(obs))
    last_gap = np.maximum.accumulate(np.where(np.isfinite(obs).all(1), 0, steps))
    actions[steps - last_gap < FORGETTING] = np.nan
    return actions
