"""Watch a run's policy and steer it, in MuJoCo's viewer or in a browser, or film it without a display."""

import argparse
import logging
import re
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.files import VIDEOS
from ..deploy.web import check_web
from . import add_ground_arguments, add_run_arguments, open_run
from .outputs import output_file

if TYPE_CHECKING:
    from ..deploy.following import Follower
    from ..deploy.playback import Playback
    from ..tasks.setup import Setup

log = logging.getLogger(__name__)
_LOOPBACK = "127.0.0.1"
_FPS, _FILM_SECONDS, _MAX_SECONDS, _MAX_SIZE = 25, 8.0, 600, (1280, 720)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--video", metavar="FILE", help="write an .mp4 or .gif instead of opening a window")
    instead.add_argument("--web", action="store_true", help="serve a page instead, which follows a run as it trains")
    parser.add_argument("--host", help=f"the address that --web listens on (default {_LOOPBACK}: this machine alone)")
    parser.add_argument("--port", type=int, help="its port (default: the first free one from 8080)")
    parser.add_argument(
        "--command",
        type=float,
        nargs=3,
        metavar=("FORWARD", "SIDEWAYS", "YAW"),
        help="m/s, m/s and rad/s (default: stand in the viewer; a tour of five commands in a video)",
    )
    parser.add_argument("--seconds", type=float, help=f"default: until the window closes; {_FILM_SECONDS:g} in a video")
    parser.add_argument("--push", type=float, metavar="SPEED", help="in a video, push by this many m/s every 3 s")
    parser.add_argument("--size", metavar="WxH", help="of a video (default 640x400)")
    parser.add_argument(
        "--terrain",
        "--ground",
        dest="ground",
        metavar="KIND[=SIZE]",
        help="a tile of the run's terrain (default: its first kind), or with a size the test's course: stairs=0.15, "
        "slopes=20, rough=0.05 or boxes=0.1, in m or degrees; or map=FILE",
    )
    parser.add_argument("--level", type=int, help="the difficulty of a tile, from 0 (default: the middle level)")
    add_ground_arguments(parser, "default: down from a tile's hill, and up a course; a tile's up starts in a pit")


def _read_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{2,4})[xX]([0-9]{2,4})", text)
    size = (int(found[1]), int(found[2])) if found else (0, 0)
    if not all(16 <= side <= most and side % 2 == 0 for side, most in zip(size, _MAX_SIZE, strict=True)):
        raise InputError("--size must be two even numbers from 16x16 to {}x{}, not '{}'.".format(*_MAX_SIZE, text))
    return size


def run(args: argparse.Namespace) -> None:
    if args.seconds is not None and not 0 < args.seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds must be above 0 and at most {_MAX_SECONDS}, not {args.seconds:g}.")
    if args.command and not all(abs(value) <= 10 for value in args.command):
        raise InputError(f"--command takes three numbers from -10 to 10, not {args.command}.")
    if args.size and args.video is None:
        raise InputError("--size belongs to a video; add --video FILE.")
    if args.push is not None and args.video is None:
        raise InputError("--push belongs to a video; add --video FILE.")
    if args.push is not None and not 0 <= args.push <= 10:
        raise InputError(f"--push must be from 0 to 10 m/s, not {args.push:g}.")
    if (args.host is not None or args.port is not None) and not args.web:
        raise InputError("--host and --port belong to a page; add --web.")
    if args.port is not None and not 0 <= args.port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {args.port}.")
    if args.ground is None and any(value is not None for value in (args.direction, args.map_length, args.map_height)):
        raise InputError("--direction, --map-length and --map-height belong to a ground; add --terrain KIND.")
    if args.web:
        check_web()
    size = _read_size(args.size or "640x400")
    stored, checkpoint = open_run(args)

    import numpy as np

    from ..deploy.following import Follower
    from ..deploy.metadata import ranges_text
    from ..deploy.render import camera_distance, find_backend, render_frames, write_video
    from ..deploy.viewer import KEYS, check_viewer, watch

    follower = Follower(stored, checkpoint, follows=args.checkpoint is None)
    playback = _playback(follower, stored.setup(), args)
    if args.command and not playback.steered:
        raise InputError(f"the task '{stored.config.task.name}' gives its own commands; leave --command out.")
    trained = ranges_text(zip(playback.low, playback.high, strict=True))
    if args.command and playback.insist(args.command):
        log.warning(f"--command is not among those of training, which are {trained}.")
    if args.web:
        _serve(playback, follower, args)
        return
    if args.video is None:
        check_viewer()
        print("\n".join(f"{keys:<14} {effect}" for keys, effect in KEYS.items()), flush=True)
        watch(playback, args.seconds)
        return
    file = output_file(args.video, "--video", VIDEOS)
    find_backend()
    poses = np.array(list(playback.record(args.seconds or _FILM_SECONDS, _FPS, args.command, args.push or 0)))
    ghost = np.array(playback.ghosts) if playback.ghosts else None
    write_video(render_frames(playback.model, poses, size, camera_distance(stored.robot), ghost=ghost), file, _FPS)
    print(f"Wrote {file}: {len(poses) / _FPS:g} s. Falls: {playback.falls}.")


def _playback(follower: "Follower", setup: "Setup", args: argparse.Namespace) -> "Playback":
    from ..deploy.playback import Playback
    from ..trainer.evaluation.terrain import check_travels, read_grounds

    if args.ground is None:
        return Playback(follower.policy, setup, args.level)
    (named,) = read_grounds([args.ground], setup, args.direction, args.map_length, args.map_height)
    if named.size is None and not named.field:
        return Playback(follower.policy, setup, args.level, named.kind, named.direction)
    if args.level is not None:
        raise InputError("--level picks a tile of the run's terrain; leave it out, or the ground's size.")
    check_travels(setup)
    return Playback(follower.policy, setup, course=named.course(setup, named.directions[0]))


def _serve(playback: "Playback", follower: "Follower", args: argparse.Namespace) -> None:
    from ..deploy.web.server import WebViewer, serving

    with serving(host := args.host or _LOOPBACK, args.port) as server:
        viewer, port = WebViewer(server, playback, follower), server.get_port()
        print(f"Open http://{f'[{host}]' if ':' in host else host}:{port} in a browser. Ctrl-C stops.")
        if host == _LOOPBACK:
            print(f"From another machine, first run there: ssh -L {port}:{host}:{port} THIS_MACHINE", flush=True)
        else:
            print("There is no password: whoever reaches that address can watch and steer.", flush=True)
        viewer.play(args.seconds)
