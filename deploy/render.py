"""Pictures and films of poses, with or without a display."""

import errno
import functools
import importlib
import itertools
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from PIL import Image

from ..core import mesa
from ..core.errors import InputError, first_line
from ..core.files import DISK_FULL, PICTURES, VIDEOS, buffered, replacing

if TYPE_CHECKING:
    from ..robots import Robot

_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).close()"
_GL_OFF = ("disable", "disabled", "off", "false", "0")


def backend_works(backend: str) -> bool:
    """Whether MuJoCo can draw with `glfw` (a window), `egl`, `osmesa` or `cgl`.

    A backend that fails may abort the process, and PyOpenGL binds to the first one it is given, so each is tried
    in a process of its own.
    """
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    try:
        probe = [sys.executable, "-P", "-c", _PROBE]
        return subprocess.run(probe, env=environment | {"MUJOCO_GL": backend}, capture_output=True).returncode == 0
    except OSError:
        return False


def has_display() -> bool:
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))


@functools.cache
def _first_working(backends: tuple[str, ...]) -> str | None:
    return next(filter(backend_works, backends), None)


def find_backend() -> str:
    """The GL backend to draw with: the one in MUJOCO_GL, else the first that works."""
    asked, bound = (os.environ.get(name, "").strip().lower() for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM"))
    if asked in _GL_OFF:
        raise InputError(f"MUJOCO_GL={asked} turns drawing off; unset it.")
    if asked in (*mesa.BACKENDS, "glfw", "cgl"):
        backends = [asked]
    elif sys.platform != "linux":
        backends = ["cgl" if sys.platform == "darwin" else "glfw"]
    else:
        backends = [bound] if bound in mesa.BACKENDS else [*["glfw"] * has_display(), *mesa.BACKENDS]
    if backend := _first_working(tuple(backends)):
        return backend
    raise InputError(
        f"OpenGL does not start (tried {', '.join(backends)}). Drawing without a display needs EGL or OSMesa; "
        "on Debian or Ubuntu: apt install libosmesa6, and leave MUJOCO_GL unset."
    )


def _context(width: int, height: int) -> Any:
    if (backend := find_backend()) in mesa.BACKENDS:
        mesa.import_triton_first()
        os.environ["PYOPENGL_PLATFORM"] = backend
    return importlib.import_module(f"mujoco.{backend}").GLContext(width, height)


def camera_distance(robot: "Robot") -> float:
    """From where the whole robot fills most of a picture, m."""
    _place(robot.model, data := mujoco.MjData(robot.model), robot.standing_qpos)
    above_base = float((data.geom_xpos[:, 2] + robot.model.geom_rbound).max()) - robot.height
    return max(robot.height * (3.0 if robot.is_biped else 4.0), 4.0 * float(abs(robot.stance).max()), 2.5 * above_base)


def render_frames(
    model: mujoco.MjModel,
    qpos: np.ndarray,
    size: tuple[int, int] = (640, 400),
    distance: float = 1.5,
    azimuth: float = 115.0,
    ghost: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """An (H, W, 3) picture per row of `qpos`, from a camera that follows the base.

    `model` comes from `build_scene(..., visuals=True)`. Rows of `ghost` are drawn see-through beside those of `qpos`.
    """
    gl = _context(*size)
    gl.make_current()
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    try:
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        data, scene, options = mujoco.MjData(model), mujoco.MjvScene(model, 5000), mujoco.MjvOption()
        camera, viewport = mujoco.MjvCamera(), mujoco.MjrRect(0, 0, *size)
        camera.distance, camera.azimuth, camera.elevation, camera.lookat = distance, azimuth, -15, qpos[0, :3]
        for index, pose in enumerate(qpos):
            camera.lookat = [pose[0], pose[1], 0.9 * camera.lookat[2] + 0.1 * pose[2]]
            _place(model, data, pose)
            mujoco.mjv_updateScene(model, data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
            if ghost is not None:
                solid = scene.ngeom
                _place(model, data, ghost[index])
                mujoco.mjv_addGeoms(model, data, options, mujoco.MjvPerturb(), mujoco.mjtCatBit.mjCAT_DYNAMIC, scene)
                for geom in scene.geoms[solid : scene.ngeom]:
                    geom.rgba, geom.transparent = [0.2, 0.6, 1.0, 0.3], 1
            mujoco.mjr_render(viewport, scene, context)
            pixels = np.empty((size[1], size[0], 3), np.uint8)
            mujoco.mjr_readPixels(pixels, None, viewport, context)
            yield pixels[::-1].copy()
    finally:
        context.free()
        gl.free()


def _place(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    data.qpos[:] = qpos
    mujoco.mj_fwdKinematics(model, data)


def write_picture(frames: Iterable[np.ndarray], file: Path, columns: int = 4) -> None:
    """Save frames side by side, `columns` to a row."""
    tiles = list(frames)
    columns = min(columns, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)]
    if file.suffix.lower() not in PICTURES:
        raise InputError(f"{file} is not a picture's name; end it in .png or .jpg.")
    with buffered(file) as stream:
        Image.fromarray(np.vstack(rows)).save(stream, Image.registered_extensions()[file.suffix.lower()])


def write_video(frames: Iterable[np.ndarray], file: Path, fps: float) -> None:
    """Save frames as .mp4 or .gif."""
    if file.suffix.lower() not in VIDEOS:
        raise InputError(f"{file} is not a video's name; end it in .mp4 or .gif.")
    first = next(rest := iter(frames))  # a failure to draw shows here, before there is a file or an encoder
    with replacing(file) as temporary:
        (_write_mp4 if file.suffix.lower() == ".mp4" else _write_gif)(first, rest, temporary, fps)


def _write_gif(first: np.ndarray, rest: Iterator[np.ndarray], file: Path, fps: float) -> None:
    others = map(Image.fromarray, rest)
    Image.fromarray(first).save(file, save_all=True, append_images=others, duration=1000 / fps, loop=0)


def _write_mp4(first: np.ndarray, rest: Iterator[np.ndarray], file: Path, fps: float) -> None:
    """imageio's own writer ignores how ffmpeg ends, and so takes a film that was cut short for a whole one."""
    try:
        from imageio_ffmpeg import get_ffmpeg_exe
    except ImportError:
        raise InputError("an .mp4 needs the `video` extra: pip install 'imageio[ffmpeg]'.") from None
    height, width = first.shape[:2]
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
    encoding = f"-vcodec libx264 -pix_fmt yuv420p -crf 25 -s {width + width % 2}x{height + height % 2}"
    command = [get_ffmpeg_exe(), *f"-y -v error -xerror {source} {encoding}".split(), str(file.absolute())]
    # With SIGXFSZ ignored, as Python has it, a limit on a file's size is an error that ffmpeg puts into words.
    ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, restore_signals=False)
    assert ffmpeg.stdin is not None
    try:
        with suppress(BrokenPipeError):  # it has failed, and says why below
            for frame in itertools.chain([first], rest):
                ffmpeg.stdin.write(Image.fromarray(frame).convert("RGB").tobytes())
    finally:
        complaint = ffmpeg.communicate()[1].decode(errors="replace")
    if ffmpeg.returncode or complaint:
        code = next((code for code in DISK_FULL if os.strerror(code) in complaint), None)
        cause = first_line(complaint) if complaint else f"its exit status is {ffmpeg.returncode}"
        raise OSError(code or errno.EIO, os.strerror(code) if code else f"ffmpeg failed: {cause}")
