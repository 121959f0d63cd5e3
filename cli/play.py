"""Watch a run's policy in MuJoCo's viewer and steer it with the keyboard, or film it without a display."""

import argparse
import re

from ..core.errors import InputError
from ..core.files import VIDEOS
from . import add_run_arguments, open_run
from .outputs import output_file

_FPS, _FILM_SECONDS, _MAX_SECONDS, _MAX_SIZE = 25, 8.0, 600, (1280, 720)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--video", metavar="FILE", help="write an .mp4 or .gif instead of opening a window")
    parser.add_argument(
        "--command",
        type=float,
        nargs=3,
        metavar=("FORWARD", "SIDEWAYS", "YAW"),
        help="m/s, m/s and rad/s (default: stand in the viewer; a tour of four commands in a video)",
    )
    parser.add_argument("--seconds", type=float, help=f"default: until the window closes; {_FILM_SECONDS:g} in a video")
    parser.add_argument("--size", metavar="WxH", help="of a video (default 640x400)")
    parser.add_argument("--ground", metavar="KIND", help="the kind of the run's terrain to start on (default: first)")
    parser.add_argument("--level", type=int, help="its difficulty, from 0 (default: the middle level)")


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
    size = _read_size(args.size or "640x400")
    stored, checkpoint = open_run(args)

    import numpy as np

    from ..deploy.playback import Playback
    from ..deploy.render import camera_distance, find_backend, render_frames, write_video
    from ..deploy.viewer import KEYS, check_viewer, watch
    from ..policies import TorchPolicy

    playback = Playback(TorchPolicy(stored.actor(checkpoint)), stored.setup(), args.level, args.ground)
    if args.command and not playback.steered:
        raise InputError(f"the task '{stored.config.task.name}' gives its own commands; leave --command out.")
    if args.video is None:
        check_viewer()
        print("\n".join(f"{keys:<14} {effect}" for keys, effect in KEYS.items()), flush=True)
        playback.command[:] = args.command or 0
        watch(playback, args.seconds)
        return
    file = output_file(args.video, "--video", VIDEOS)
    find_backend()
    poses = np.array(list(playback.record(args.seconds or _FILM_SECONDS, _FPS, args.command)))
    write_video(render_frames(playback.model, poses, size, camera_distance(stored.robot)), file, _FPS)
    print(f"Wrote {file}: {len(poses) / _FPS:g} s. Falls: {playback.falls}.")
