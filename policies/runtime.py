"""Policies to act with: raw observations in, actions out."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from .export import METADATA_KEY, ExportError
from .model import PolicyModel

Array = TypeVar("Array", np.ndarray, torch.Tensor)


class Policy(ABC):
    """A function from (..., observation_size) raw observations, NumPy or torch, to mean actions of the same kind."""

    observation_size: int

    @abstractmethod
    def act(self, obs: np.ndarray) -> np.ndarray:
        """The (B, A) actions at (B, D) float32 observations."""

    def __call__(self, obs: Array) -> Array:
        values = np.asarray(obs.detach().cpu().float() if isinstance(obs, torch.Tensor) else obs, np.float32)
        if values.shape[-1:] != (self.observation_size,):
            raise ValueError(
                f"the policy takes {self.observation_size} observations, not an array of shape {values.shape}; "
                "use the environment that it trained in."
            )
        actions = self.act(np.require(values.reshape(-1, self.observation_size), requirements=["C", "W"]))
        actions = actions.reshape(*values.shape[:-1], actions.shape[1])
        return torch.from_numpy(actions).to(obs.device) if isinstance(obs, torch.Tensor) else actions  # pyright: ignore[reportReturnType]


class TorchPolicy(Policy):
    """An actor, with whatever weights it has at the moment."""

    def __init__(self, model: PolicyModel) -> None:
        self.model, self.observation_size = model, model.obs_dim

    @property
    def survives_fork(self) -> bool:
        """Whether a forked process can act with it, which lets a test run its trials side by side."""
        return self.model.log_std.is_cpu

    def act(self, obs: np.ndarray) -> np.ndarray:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # idle ones would spin on the cores that a simulator needs next
        try:
            with torch.no_grad():
                return self.model.mean(torch.from_numpy(obs).to(self.model.log_std.device)).cpu().numpy()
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
        self.observation_size = self._session.get_inputs()[0].shape[1]

    def act(self, obs: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, {"obs": obs})[0])
