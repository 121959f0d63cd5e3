"""The server, and the loop that plays to it in real time."""

import contextlib
import html
import io
import socket
from collections.abc import Iterator

import viser

from ...core.errors import InputError, shown
from ..following import Follower
from ..playback import Playback, real_time
from .charts import Charts
from .controls import Controls
from .scene import Scene

DEFAULT_PORT = 8080
_SLOWER = 5  # in slow motion
_POSE_RATE, _CHART_RATE, _CHECK_RATE = 50, 10, 1  # at most this often, Hz


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Never. With viser's, any page that connects may open a public tunnel to this machine."""


@contextlib.contextmanager
def serving(host: str, port: int | None) -> Iterator[viser.ViserServer]:
    """Listen on `host`. Without a `port`, the first free one from 8080 is taken; with 0, any."""
    try:  # viser would hang on a foreign address, and move on from a busy port without a word
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port or 0), family=family).close()
    except (OSError, TypeError) as error:
        where = shown(host) + (f" at port {port}" if port else "")
        raise InputError(f"cannot listen on {where} ({error}); choose another --host or --port.") from None
    with contextlib.redirect_stdout(io.StringIO()):  # its banner
        server = _Server(host, DEFAULT_PORT if port is None else port, verbose=False)
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


class WebViewer:
    """One robot, which all pages see and steer. While no page is open it rests, and leaves the cores to training."""

    def __init__(self, server: viser.ViserServer, playback: Playback, follower: Follower) -> None:
        self.server, self.playback, self.follower, self.ticks, gui = server, playback, follower, 0, server.gui
        gui.main_panel.dock_right()
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        gui.set_panel_label(playback.robot.name)
        self.status = gui.add_html("")
        self.controls, self.charts, self.scene = Controls(gui, playback), Charts(gui, playback), Scene(server, playback)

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
        if not controls.paused.value and not (controls.slow.value and self.ticks % _SLOWER):
            playback.step()
            self.charts.record()
        with self.server.atomic():
            if self._due(_POSE_RATE):
                self.scene.update()
            if self._due(_CHART_RATE):
                self.charts.draw()
                words = html.escape(f"{self.follower.describe()} Falls: {playback.falls}.")
                self.status.content = f'<div style="padding:0 .8em .6em;font-size:.85em">{words}</div>'
        self.ticks += 1

    def _due(self, rate: float) -> bool:
        return self.ticks % max(1, round(1 / (rate * self.playback.env.dt))) == 0
