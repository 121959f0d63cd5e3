"""MuJoCo's viewer around a `Playback`, with the keyboard for a joystick."""

import queue
import sys
import threading
from typing import Any

import mujoco
import numpy as np

from ..core.errors import InputError
from .playback import Playback, real_time
from .render import backend_works, camera_distance, has_display

# GLFW's key codes. The viewer has its own use for every letter.
_UP, _DOWN, _LEFT, _RIGHT, _COMMA, _PERIOD, _SPACE, _ENTER, _BACKSPACE = 265, 264, 263, 262, 44, 46, 32, 257, 259
_NUDGES = {_UP: (0, 1), _DOWN: (0, -1), _COMMA: (1, 1), _PERIOD: (1, -1), _LEFT: (2, 1), _RIGHT: (2, -1)}
_NUDGE, _PUSH = 0.1, 0.5  # m/s or rad/s
KEYS = {
    "Up, Down": "faster, slower",
    "Left, Right": "turn",
    "Comma, Period": "step left, right",
    "Space": "stand still",
    "Enter": "push",
    "Backspace": "start again",
}


def check_viewer() -> None:
    """Refuse where no window can open: the viewer would hang or end the process."""
    if not has_display() or (sys.platform != "darwin" and not backend_works("glfw")):
        raise InputError("no window can open here, for lack of a display or of OpenGL; use --video FILE.mp4 or --web.")


def press(playback: Playback, key: int, rng: np.random.Generator) -> None:
    """Act on a key. Commands stay within the ranges of training."""
    if key in _NUDGES:
        axis, sign = _NUDGES[key]
        wanted = round(float(playback.command.clip(*playback.limits)[axis]) + sign * _NUDGE, 6)
        playback.command[axis] = np.clip(wanted, *playback.limits[:, axis])
    elif key == _SPACE:
        playback.command[:] = 0
    elif key == _ENTER:
        playback.push(_PUSH, rng.uniform(0, 2 * np.pi))
    elif key == _BACKSPACE:
        playback.reset()


def watch(playback: Playback, seconds: float | None) -> None:
    """Run in real time until the window closes, or for `seconds` of simulated time."""
    from mujoco import viewer

    model, data, keys = playback.model, mujoco.MjData(playback.model), queue.SimpleQueue[int]()
    data.qpos[:], others = playback.qpos, set(threading.enumerate())
    try:
        window = viewer.launch_passive(model, data, key_callback=keys.put, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:
        if "mjpython" not in str(error):
            raise
        raise InputError("on macOS the viewer needs mjpython: run `mjpython -m gaitscope.trainer play RUN`.") from None
    try:
        with window:
            _follow(window, playback)
            _loop(window, data, playback, keys, seconds)
    finally:
        for thread in set(threading.enumerate()) - others:  # leaving while it still draws crashes the interpreter
            thread.join(timeout=10)


def _follow(window: Any, playback: Playback) -> None:
    with window.lock():
        camera = window.cam
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        camera.distance, camera.azimuth, camera.elevation = 1.5 * camera_distance(playback.robot), 60, -20


def _loop(
    window: Any, data: mujoco.MjData, playback: Playback, keys: "queue.SimpleQueue[int]", seconds: float | None
) -> None:
    rng, dt, grid = np.random.default_rng(0), playback.env.dt, mujoco.mjtGridPos
    for steps in real_time(dt, seconds):
        if not window.is_running():
            break
        while not keys.empty():
            press(playback, keys.get(), rng)
        playback.step()
        with window.lock():
            data.qpos[:], data.time = playback.qpos, steps * dt
            mujoco.mj_fwdKinematics(playback.model, data)
        values = "{:+.1f} m/s\n{:+.1f} m/s\n{:+.1f} rad/s\n{}".format(*playback.trained_command(), playback.falls)
        help_text = (None, grid.mjGRID_BOTTOMLEFT, "\n".join(KEYS), "\n".join(KEYS.values()))
        window.set_texts([(None, grid.mjGRID_TOPLEFT, "Forward\nSideways\nYaw\nFalls", values), help_text])
        window.sync()
