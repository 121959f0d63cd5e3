"""The server, and the loop that plays to it in real time."""

import contextlib
import html
import io
import json
import socket
from collections.abc import Iterator

import viser
from viser._messages import RunJavascriptMessage

from ...core.errors import InputError, shown
from ..following import Follower
from ..playback import Playback, real_time
from .charts import Charts
from .controls import Controls
from .guard import guarding
from .scene import Scene

DEFAULT_PORT = 8080
_FALL_SECONDS = 1.5  # for which a robot that has fallen is shown where it lies
_SLOWER = 5  # in slow motion
_POSE_RATE, _CHART_RATE, _CHECK_RATE = 50, 10, 1  # at most this often, Hz


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Never. With viser's, any page that connects may open a public tunnel to this machine."""

    def set_title(self, title: str) -> None:
        """Name the browser's tab, which viser has no call for."""
        self._websock_server.queue_message(RunJavascriptMessage(f"document.title = {json.dumps(title)};"))

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


@contextlib.contextmanager
def serving(host: str, port: int | None) -> Iterator[_Server]:
    """Listen on `host`. Without a `port`, the first free one from 8080 is taken; with 0, any."""
    try:  # viser would hang on a foreign address, and move on from a busy port without a word
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port or 0), family=family).close()
    except (OSError, TypeError) as error:
        where = shown(host) + (f" at port {port}" if port else "")
        raise InputError(f"cannot listen on {where} ({error}); choose another --host or --port.") from None
    with contextlib.ExitStack() as stack:
        with guarding(host), contextlib.redirect_stdout(io.StringIO()):  # its banner
            server = _Server(host, DEFAULT_PORT if port is None else port, verbose=False)
            stack.callback(server.stop)
        yield server


class WebViewer:
    """One robot, which all pages see and steer. While no page is open it rests, and leaves the cores to training."""

    def __init__(self, server: _Server, playback: Playback, follower: Follower) -> None:
        self.server, self.playback, self.follower, self.ticks, gui = server, playback, follower, 0, server.gui
        gui.main_panel.dock_right()
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        name = f"{follower.run.folder.resolve().name} ({playback.robot.name})"
        gui.set_panel_label(name)
        server.set_title(f"{name} - gaitscope")
        self._lying = 0  # ticks for which the robot has been shown fallen
        self.status = gui.add_html("")
        self.controls = Controls(gui, playback, self._start_again)
        self.charts, self.scene = Charts(gui, playback), Scene(server, playback)

    def play(self, seconds: float | None) -> None:
        """Until interrupted, or for `seconds`."""
        for _ in real_time(self.playback.env.dt, seconds):
            if self.server.get_clients():
                self.tick()

    def tick(self) -> None:
        """The work of one control period."""
        playback, controls = self.playback, self.controls
        if self._due(_CHECK_RATE) and self.follower.check():
            playback.policy, playback.falls = self.follower.policy, 0
        controls.apply()
        self._lying = self._lying + 1 if playback.fallen else 0
        waits = 0 < self._lying < _FALL_SECONDS / playback.env.dt
        if not (waits or controls.paused.value or (controls.slow.value and self.ticks % _SLOWER)):
            self._step()
        with self.server.atomic():
            if self._due(_POSE_RATE):
                self.scene.update()
            if self._due(_CHART_RATE):
                self.charts.draw()
                self.status.content = self._status()
        self.ticks += 1

    def _step(self) -> None:
        falls = self.playback.falls
        self.playback.step()
        self.charts.record()
        if self.playback.falls > falls:
            for client in self.server.get_clients().values():
                words = ("The robot fell", f"That is fall {self.playback.falls}. It starts again.")
                client.add_notification(*words, auto_close_seconds=2 * _FALL_SECONDS, color="red")

    def _status(self) -> str:
        falls = f"Falls: {self.playback.falls}." + " It has just fallen." * self.playback.fallen
        falls = f'<b style="color:#d62728">{falls}</b>' if self.playback.falls else falls
        words = html.escape(self.follower.describe())
        return f'<div style="padding:0 .8em .6em;font-size:.85em">{words} {falls}</div>'

    def _start_again(self) -> None:
        self.playback.reset()
        self.charts.clear()

    def _due(self, rate: float) -> bool:
        return self.ticks % max(1, round(1 / (rate * self.playback.env.dt))) == 0
