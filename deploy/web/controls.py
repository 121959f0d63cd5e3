"""The page's sliders and buttons."""

import queue
from collections.abc import Callable

import numpy as np
import viser

from ..metadata import AXES
from ..playback import Playback

_PUSHES = {"Ahead": 0.0, "Back": np.pi, "Left": np.pi / 2, "Right": -np.pi / 2}
_HARDEST_PUSH = 4.0  # m/s


class Controls:
    """The sliders and buttons. viser calls back on its own threads, so a click only queues its effect for `apply`."""

    def __init__(self, gui: viser.GuiApi, playback: Playback, start_again: Callable[[], None]) -> None:
        self.playback, self._clicks = playback, queue.SimpleQueue[Callable[[], None]]()
        self.sliders: list[viser.GuiSliderHandle] = []
        if playback.steered:
            values = np.array([*playback.limits, playback.command.clip(*playback.limits)]).round(2) + 0.0
            for (axis, unit), (low, high, start) in zip(AXES.items(), values.T.tolist(), strict=True):
                slider = gui.add_slider(f"{axis.title()}, {unit}", low, high, 0.01, start, visible=low < high)
                self.sliders.append(slider)
        self.push_speed = gui.add_slider("Push, m/s", 0.0, _HARDEST_PUSH, 0.1, 1.0)
        gui.add_button_group("Push", list(_PUSHES)).on_click(self._on_push)
        effects = {"Stand still": self._stand} if playback.steered and playback.stands else {}
        effects["Start again"] = start_again
        gui.add_button_group("Robot", list(effects)).on_click(
            lambda click: self._clicks.put(effects[click.target.value])
        )
        self.paused = gui.add_checkbox("Pause", False)
        self.slow = gui.add_checkbox("Slow motion", False)

    def apply(self) -> None:
        while not self._clicks.empty():
            self._clicks.get()()
        for axis, slider in enumerate(self.sliders):
            self.playback.command[axis] = _read(slider)

    def _on_push(self, click: viser.GuiEvent) -> None:
        angle = _PUSHES[click.target.value]
        self._clicks.put(lambda: self.playback.push(_read(self.push_speed), angle))

    def _stand(self) -> None:
        for slider in self.sliders:
            slider.value = 0.0


def _read(slider: viser.GuiSliderHandle) -> float:
    """A slider's value within its ends: viser keeps whatever number a page sends."""
    return float(np.clip(np.nan_to_num(slider.value), slider.min, slider.max))
