"""Policies to act with: raw observations in, actions out."""

import copy
import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from .export import METADATA_KEY, ExportError
from .model import PolicyModel

Array = TypeVar("Array", np.ndarray, torch.Tensor)


class Policy(ABC):
    """A function from (..., observation_size) raw observations, NumPy or torch, to mean actions of the same kind.

    A recurrent policy has a `state_size` above 0. `step` leaves its state to the caller, and only the copy that
    `remembering` gives keeps one between calls. So no test can carry a state from one episode into another unawares.
    """

    observation_size: int
    state_size: int = 0
    _remembers = False
    _state: np.ndarray | None = None

    @abstractmethod
    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (B, A) actions and the next state, at (B, D) observations and a (B, state_size) state, all float32."""

    def remembering(self) -> Self:
        """A copy that keeps a state for each row of the observations that it is called with, until `reset`."""
        twin = copy.copy(self)
        twin._remembers, twin._state = True, None
        return twin

    def reset(self, done: ArrayLike | torch.Tensor | None = None) -> None:
        """Start new episodes: for all robots, for those of a bool mask, or for those of a list of rows."""
        if done is None or self._state is None:
            self._state = None
            return
        rows, count = np.ravel(done.cpu().numpy() if isinstance(done, torch.Tensor) else done), len(self._state)
        if rows.dtype != bool and rows.shape == (count,) and np.isin(rows, (0, 1)).all():
            raise ValueError("these numbers may be a mask or a list of rows; give `reset` a mask of bools.")
        if rows.size:
            self._state[rows] = 0

    def act(self, obs: np.ndarray) -> np.ndarray:
        """The (B, A) actions at (B, D) float32 observations."""
        state = np.zeros((len(obs), self.state_size), np.float32) if self._state is None else self._state
        if not self.state_size:
            return self.step(obs, state)[0]
        if not self._remembers:
            raise ValueError(
                "a recurrent policy's state belongs to the robots that it drives; "
                "write `env.act(policy)` in place of `policy(env.observe())`."
            )
        if len(state) != len(obs):
            raise ValueError(f"the policy holds the states of {len(state)} robots, not of {len(obs)}; call `reset()`.")
        actions, self._state = self.step(obs, state)
        return actions

    def __call__(self, obs: Array) -> Array:
        values = np.asarray(obs.detach().cpu().float() if isinstance(obs, torch.Tensor) else obs, np.float32)
        if values.shape[-1:] != (self.observation_size,):
            raise ValueError(
                f"the policy takes {self.observation_size} observations, not an array of shape {values.shape}; "
                "use the environment that it trained in."
            )
        if self.state_size and values.ndim > 2:
            raise ValueError(f"a recurrent policy takes one step at a time, not an array of shape {values.shape}.")
        actions = self.act(np.require(values.reshape(-1, self.observation_size), requirements=["C", "W"]))
        actions = actions.reshape(*values.shape[:-1], actions.shape[1])
        return torch.from_numpy(actions).to(obs.device) if isinstance(obs, torch.Tensor) else actions  # pyright: ignore[reportReturnType]


class TorchPolicy(Policy):
    """An actor, with whatever weights it has at the moment."""

    def __init__(self, model: PolicyModel) -> None:
        self.model, self.observation_size, self.state_size = model, model.obs_dim, model.state_size

    @property
    def survives_fork(self) -> bool:
        """Whether a forked process can act with it, which lets a test run its trials side by side."""
        return self.model.log_std.is_cpu

    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        threads, device = torch.get_num_threads(), self.model.log_std.device
        torch.set_num_threads(1)  # idle ones would spin on the cores that a simulator needs next
        try:
            with torch.no_grad():
                actions, after = self.model.step(torch.from_numpy(obs).to(device), torch.tensor(state, device=device))
            return actions.cpu().numpy(), after.cpu().numpy().copy()  # the actions may be a view of the state
        finally:
            torch.set_num_threads(threads)


class OnnxPolicy(Policy):
    """An exported policy, run by ONNX Runtime. `description` is its metadata."""

    def __init__(self, file: str | Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise ExportError("running an export needs the `onnx` extra: pip install onnxruntime.") from None
        try:
            self._session = onnxruntime.InferenceSession(Path(file).read_bytes(), providers=["CPUExecutionProvider"])
            self.description: dict[str, Any] = json.loads(
                self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            )
        except OSError:
            raise
        except Exception:  # onnxruntime's errors share no base
            raise ExportError(f"{file} is damaged, or was not written by `gaitscope export`.") from None
        sizes = {port.name: port.shape[1] for port in self._session.get_inputs()}
        self.observation_size, self.state_size = sizes["obs"], sizes.get("state", 0)

    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.state_size:
            return np.asarray(self._session.run(None, {"obs": obs})[0]), state
        actions, after = self._session.run(["actions", "next_state"], {"obs": obs, "state": state})
        return np.asarray(actions), np.asarray(after)
