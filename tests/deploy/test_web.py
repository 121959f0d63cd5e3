"""`play --web`, against a server of our own on the loopback address. `Page` speaks to it as a browser does."""

import http.client
import re
import shutil
import socket
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import replace

import mujoco
import numpy as np
import pytest

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.core.rotations import yaw_quat
from gaitscope.deploy.following import Follower
from gaitscope.deploy.playback import Playback
from gaitscope.trainer.store.checkpoints import checkpoint_path, write_checkpoint

viser = pytest.importorskip("viser")
from msgspec import msgpack  # noqa: E402
from websockets.exceptions import InvalidStatus  # noqa: E402
from websockets.sync.client import connect  # noqa: E402

from gaitscope.deploy.web import scene  # noqa: E402
from gaitscope.deploy.web.server import WebViewer, serving  # noqa: E402


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Page:
    def __init__(self, viewer, connection):
        self.viewer, self.connection = viewer, connection
        lens = {"fov": 1, "near": 0.1, "far": 100, "image_height": 1, "image_width": 1, "up_direction": [0, 0, 1]}
        self.send("ViewerCameraMessage", wxyz=[1, 0, 0, 0], position=[1, 1, 1], look_at=[0, 0, 0], **lens)
        wait_for(viewer.server.get_clients)

    def send(self, kind, **fields):
        self.connection.send(msgpack.encode({"type": kind, **fields}))

    def set(self, label, value):
        """Move a slider, tick a box or click a button, and wait until the server has seen it."""
        inputs = self.viewer.server.gui._gui_input_handle_from_uuid
        uuid, control = next(item for item in inputs.items() if item[1].label == label)
        before = control.update_timestamp
        self.send("GuiUpdateMessage", uuid=uuid, updates={"value": value})
        wait_for(lambda: control.update_timestamp != before)
        if isinstance(value, str):
            wait_for(lambda: not self.viewer.controls._clicks.empty())

    def wait(self, ticks):
        for _ in range(ticks):
            self.viewer.tick()


@contextmanager
def viewing(run):
    follower = Follower(run, run.checkpoint(), follows=True)
    with serving("127.0.0.1", 0) as server:
        yield WebViewer(server, Playback(follower.policy, run.setup()), follower)


@pytest.fixture
def page(walking_run):
    with viewing(walking_run) as viewer:
        address, protocol = f"ws://127.0.0.1:{viewer.server.get_port()}", f"viser-v{viser.__version__}"
        with connect(address, subprotocols=[protocol], proxy=None, max_size=None, max_queue=None) as connection:
            yield Page(viewer, connection)


def test_a_page_steers_and_shows_velocity_and_feet(page, walking_run):
    playback, charts = page.viewer.playback, page.viewer.charts
    page.set("Forward, m/s", 0.6)
    page.wait(151)
    start = playback.qpos[0]
    page.wait(50)
    commanded, achieved = map(float, re.findall(r">([+-]\d\.\d\d)<", charts.table.content)[:2])
    assert commanded == 0.6 and achieved == pytest.approx(playback.qpos[0] - start, abs=0.02) and achieved > 0.4
    due, down = ([path.count("M") for path in re.findall(r'd="([^"]*)"', charts.feet.content)][i::2] for i in (0, 1))
    strides = 4 * walking_run.robot.stride_frequency * walking_run.config.task.stride.tempo
    np.testing.assert_allclose([due, down], np.full((2, 4), strides), atol=2)

    page.set("Yaw, rad/s", 1e9)
    page.set("Pause", True)
    still = playback.qpos.copy()
    page.wait(3)
    assert (playback.qpos == still).all() and playback.command[2] == pytest.approx(playback.high[2])
    for button in ("Stand still", "Start again"):
        page.set("Robot", button)
        page.wait(1)
    assert not playback.command.any() and playback.qpos[0] == 0


def test_a_push_goes_by_where_the_robot_faces_and_a_fall_is_counted(page):
    env = page.viewer.playback.env
    qpos = env.robot.standing_qpos
    qpos[3:7] = yaw_quat(np.array(np.pi / 2))
    env.reset(np.arange(1), qpos[None])
    for label, value in {"Pause": True, "Push, m/s": 4.0, "Push": "Left"}.items():
        page.set(label, value)
    page.wait(1)
    np.testing.assert_allclose(env.state.qvel[0, :2], [-4, 0], atol=1e-5)
    page.set("Push", "Left")
    page.set("Pause", False)
    page.wait(60)
    playback, charts = page.viewer.playback, page.viewer.charts
    assert "Falls: 1." in page.viewer.status.content and env.state.gravity[0, 2] > -0.9  # it is shown where it fell
    page.wait(75)
    assert env.state.gravity[0, 2] < -0.99 and np.abs(charts.achieved).max() > 1
    page.set("Pause", True)
    page.set("Robot", "Start again")
    page.wait(5)
    assert playback.falls == 0 and "Falls: 0." in page.viewer.status.content and not np.any(charts.plot.data[1:])


def test_only_its_own_page_is_served_at_whatever_port_ssh_forwards():
    with serving("127.0.0.1", 0) as server:
        port = server.get_port()

        def get(host):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/", headers={"Host": host})
            with connection.getresponse() as response:
                return response.status

        def open_socket(host, origin):
            options = {"origin": origin, "subprotocols": [f"viser-v{viser.__version__}"], "max_queue": None}
            try:
                with connect(f"ws://{host}", sock=socket.create_connection(("127.0.0.1", port)), **options):
                    return 101
            except InvalidStatus as refusal:
                return refusal.response.status_code

        for own in (f"127.0.0.1:{port}", "localhost:9000", "[::1]:9000"):
            assert (get(own), open_socket(own, f"http://{own}")) == (200, 101)
        for other in (f"site.example:{port}", f"localhost.site.example:{port}", "127.0.0.1.site.example"):
            assert (get(other), open_socket(other, f"http://{other}")) == (403, 403)
        for origin in ("https://site.example", "null", "http://127.0.0.1:1", f"http://127.0.0.1:{port}.site.example"):
            assert open_socket(f"127.0.0.1:{port}", origin) == 403


def test_it_follows_a_run_that_trains_and_outlasts_a_bad_checkpoint(walking_run, tmp_path):
    run = Run.open(shutil.copytree(walking_run.folder, tmp_path / "run"))
    later, pinned = run.checkpoint(), Follower(run, run.checkpoint(), follows=False)
    later["learner"]["iteration"] = 7
    for name, weights in later["learner"]["actor_state_dict"].items():
        weights *= 0 if name.endswith(("weight", "bias")) else 1
    with viewing(run) as viewer:
        checkpoint_path(run.checkpoint_folder, 7).write_text("cut short")
        for _ in range(50):
            viewer.tick()
        assert "Iteration 1, following the run. Iteration 7 cannot be read." in viewer.status.content
        assert viewer.playback.env.state.action.any()
        write_checkpoint(checkpoint_path(run.checkpoint_folder, 7), later)
        viewer.tick()
        assert "Iteration 7, following the run. Falls" in viewer.status.content
        assert not viewer.playback.env.state.action.any()
    assert not pinned.check() and pinned.iteration == 1


def test_the_meshes_lie_where_mujoco_has_its_geoms(walking_run):
    task = walking_run.config.task
    config = replace(walking_run.config, task=replace(task, terrain=replace(task.terrain, kinds=["slopes"], levels=2)))
    playback = Playback(walking_run.policy(), Run(walking_run.folder, config).setup())
    model, data, rng = playback.model, mujoco.MjData(playback.model), np.random.default_rng(0)
    data.qpos[:] = playback.qpos
    mujoco.mj_kinematics(model, data)
    for corners in rng.choice(scene._relief(playback.env.ground).triangles, 50):
        point = corners.mean(axis=0)
        distance = mujoco.mj_rayHfield(model, data, 0, point + np.array([0, 0, 1]), np.array([0, 0, -1.0]))
        assert distance == pytest.approx(1, abs=0.006) and np.cross(*(corners[1:] - corners[0]))[2] > 0
    shapes = [(body, mesh) for (body, _), meshes in scene._shapes(model).items() for mesh in meshes]
    assert len(shapes) == model.ngeom - 1
    for body, mesh in shapes:
        corners = mesh.vertices @ data.xmat[body].reshape(3, 3).T + data.xpos[body]
        geom = min(np.flatnonzero(model.geom_bodyid == body), key=lambda g: _misfit(model, data, g, corners))
        assert _misfit(model, data, geom, corners) < 0.002


def _misfit(model, data, geom, corners):
    local = (corners - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
    return np.abs([local.max(axis=0) - model.geom_aabb[geom, 3:], local.min(axis=0) + model.geom_aabb[geom, 3:]]).max()


def test_names_stay_text(walking_run):
    run, robot = Run.open(walking_run.folder), walking_run.robot
    with viewing(run) as viewer:
        viewer.playback.robot = replace(robot, legs=[replace(leg, name="<img src=x>") for leg in robot.legs])
        viewer.tick()
        assert "&lt;img" in viewer.charts.feet.content and "<img" not in viewer.charts.feet.content


def test_the_command_serves_on_loopback_and_rests_unwatched(walking_run, monkeypatch, capsys):
    play, seen = WebViewer.play, {}

    def visit(viewer, seconds):
        server, browser = viewer.server, urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seen["address"] = f"http://{server.get_host()}:{server.get_port()}"
        seen["page"] = browser.open(seen["address"]).read()
        assert server.request_share_url() is None
        play(viewer, seconds)
        assert viewer.ticks == 0 and [slider.value for slider in viewer.controls.sliders] == [2, 0, 0]

    monkeypatch.setattr(viser._viser, "ViserTunnel", pytest.fail)
    monkeypatch.setattr(WebViewer, "play", visit)
    assert (
        main(["play", str(walking_run.folder), "--web", "--port=0", "--seconds=0.1", "--command", "2", "0", "0"]) == 0
    )
    assert seen["address"].startswith("http://127.0.0.1:") and f"Open {seen['address']} " in capsys.readouterr().out
    assert b"<html" in seen["page"]


def test_mistakes(walking_run, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for words, message in [
            (["--web", f"--port={busy.getsockname()[1]}"], "choose another --host or --port"),
            (["--web", "--port=70000"], "from 0 to 65535"),
            (["--port=8000"], "add --web"),
            (["--web", "--video=a.mp4"], "not allowed with"),
        ]:
            assert main(["play", str(walking_run.folder), *words]) == 2
            assert message in capsys.readouterr().err
