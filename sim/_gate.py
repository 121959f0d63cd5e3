"""The only way into the C++ core: one call at a time, and none after close."""

import ctypes
import os
import threading

import mujoco

from . import _core

_CALLBACKS = ("passive", "control", "contactfilter", "sensor", "act_dyn", "act_gain", "act_bias")


class Gate:
    """`with gate as core:` holds the core for one call."""

    def __init__(self, core: _core.Core) -> None:
        self._core: _core.Core | None = core
        self._lock = threading.Lock()
        self._process = os.getpid()

    def __enter__(self) -> _core.Core:
        core = self._acquire()
        try:
            if core.started():
                raise RuntimeError("the pool is busy: a step begun by start() is running; call wait() first")
            if _core.has_callbacks():
                _refuse_python_callbacks()
        except BaseException:
            self._lock.release()
            raise
        return core

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def wait(self) -> dict[int, str]:
        core = self._acquire()
        try:
            if not core.started():
                raise RuntimeError("nothing to wait for; call start() first")
            return core.wait()
        finally:
            self._lock.release()

    def close(self) -> None:
        if self._core is None:
            return
        core = self._acquire()
        try:
            core.wait()
        finally:
            self._core = None
            self._lock.release()

    def _acquire(self) -> _core.Core:
        if os.getpid() != self._process:
            raise RuntimeError("a pool's threads do not survive fork(); create the pool in the process that uses it")
        if not self._lock.acquire(False):
            raise RuntimeError("the pool is busy: a call is already running in another thread")
        if self._core is None:
            self._lock.release()
            raise RuntimeError("the pool is closed")
        return self._core


def _refuse_python_callbacks() -> None:
    for name in _CALLBACKS:
        callback = getattr(mujoco, f"get_mjcb_{name}")()
        if callback is not None and not isinstance(callback, ctypes._CFuncPtr):  # pyright: ignore[reportAttributeAccessIssue]
            raise RuntimeError(
                f"mjcb_{name} is a Python function, which the pool's threads cannot call; "
                f"remove it with mujoco.set_mjcb_{name}(None)"
            )
