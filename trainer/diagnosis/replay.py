"""The rows on which a policy from elsewhere is tried and measured: a recording's, with the states if it has any."""

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...diagnostics.memory import FORGETTING, Advance, with_states
from .recording import Recording

_TRIAL_STATES = 1024
_MOST_ROBOTS, _MOST_STEPS, _MOST_NUMBERS = 64, 50_000, 2**27  # of a replay: the steps of all robots, and their states


class Replay:
    """`rows` are (T, N, D + state_size), at the recording's `span`. `trial` and `answers` are of finite ones."""

    def __init__(self, data: Recording, file: str, seed: int) -> None:
        self._data, self._file, self._seed = data, file, seed
        self.width, self.state_size, self.notes = data.obs.shape[2], 0, []
        self._use(data.obs, np.s_[:, :])

    def remember(self, advance: Advance, size: int) -> None:
        """Add the states of a recurrent policy, which no recording holds."""
        data, robots = self._data, min(self._data.obs.shape[1], _MOST_ROBOTS)
        steps = min(len(data.obs), max(2, min(_MOST_STEPS, _MOST_NUMBERS // size) // robots))
        resets = None if data.resets is None else torch.from_numpy(data.resets[:steps, :robots])
        rows = with_states(advance, torch.from_numpy(data.obs[:steps, :robots]), size, resets).numpy()
        first = 0 if resets is not None and resets[0].all() else min(FORGETTING, steps // 2)
        self.state_size = size
        self._use(rows[first:], np.s_[first:steps, :robots])
        self.notes.append(
            f"The policy is recurrent. Its {size} states were rebuilt by playing the recording to it, and are held in "
            f"its Jacobians. Ranks use steps {first} to {steps - 1} of {robots} robot{'s' * (robots > 1)}."
            + " Without 'resets', each robot is taken to have one episode."
            * (resets is None)
        )

    def _use(self, rows: np.ndarray, span: tuple[slice, ...]) -> None:
        self.rows, self.span, flat = rows, span, rows.reshape(-1, rows.shape[2])
        actions = None if self._data.actions is None else self._data.actions[span].reshape(len(flat), -1)
        usable = np.isfinite(flat).all(axis=1) & (actions is None or np.isfinite(actions).all(axis=1))
        if not usable.any():
            raise InputError(f"no step in {self._file} is finite; check how it was recorded.")
        chosen = np.random.default_rng(self._seed).choice(np.flatnonzero(usable), _TRIAL_STATES)
        self.trial: Tensor = torch.from_numpy(flat[chosen])
        self.answers = None if actions is None else torch.from_numpy(actions[chosen])
