# The C++ core (csrc/module.cc). It trusts its arguments: arrays are C-contiguous, float64 unless said, ids int64.
from typing import Any

import numpy as np

_Errors = dict[int, str]  # MuJoCo's message by environment

def has_callbacks() -> bool: ...

class Core:
    def __init__(self, addresses: list[int], variant_of: list[int], threads: int, persistent: bool, /) -> None: ...
    def tables(self) -> dict[str, np.ndarray]: ...
    def model_fields(self) -> list[tuple[Any, ...]]: ...
    def data_fields(self) -> list[tuple[Any, ...]]: ...
    def expand(self, field: int, input: bool, /) -> None: ...
    def restore(self, field: int, /) -> None: ...
    def bind(self, name: str, /) -> None: ...
    def save_model(self, env: int, /) -> bytes: ...
    def step(self, ids: np.ndarray | None, nstep: int, background: bool, /) -> _Errors: ...
    def forward(self, ids: np.ndarray | None, /) -> _Errors: ...
    def reset(
        self,
        ids: np.ndarray | None,
        qpos: np.ndarray | None,
        qvel: np.ndarray | None,
        keyframe: int,
        patches: dict[int, np.ndarray],
        /,
    ) -> _Errors: ...
    def set_const(self, ids: np.ndarray | None, /) -> None: ...
    def configure_control(
        self,
        joints: list[int],
        actuator: int,
        max_delay: int,
        groups: list[list[int]],
        ground_only: bool,
        bodies: list[int],
        /,
    ) -> None: ...
    def set_torque_curves(self, angles: list[list[float]], shares: list[list[float]], /) -> None: ...
    def control_step(
        self,
        targets: np.ndarray,
        nstep: int,
        feedforward: np.ndarray | None,
        stiffness: np.ndarray | None,
        damping: np.ndarray | None,
        record: tuple[np.ndarray, ...],
        background: bool,
        /,
    ) -> _Errors: ...
    def started(self) -> bool: ...
    def wait(self) -> _Errors: ...
    def site_jacobians(
        self, ids: np.ndarray | None, sites: list[int], jacp: np.ndarray, jacr: np.ndarray, /
    ) -> _Errors: ...
    def sample_heights(
        self,
        ids: np.ndarray | None,
        geom: int,
        body: int,
        offsets: np.ndarray,
        alignment: int,
        clearance: bool,
        heights: np.ndarray,
        /,
    ) -> _Errors: ...
    def rollout(
        self,
        ids: np.ndarray | None,
        steps: int,
        ctrl: np.ndarray,
        gains: np.ndarray | None,
        nominal: np.ndarray | None,
        states: np.ndarray,
        applied: np.ndarray,
        sensors: np.ndarray,
        /,
    ) -> _Errors: ...
    def linearize(
        self, ids: np.ndarray | None, eps: float, a: np.ndarray, b: np.ndarray, c: np.ndarray, /
    ) -> _Errors: ...
