"""Writing a clip and its preview."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.text import printable

if TYPE_CHECKING:
    from ...motion import Clip
    from ...robots import Robot


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="OUTPUT", help="the .npz to write; default: NAME_ROBOT.npz")
    parser.add_argument("--output", metavar="OUTPUT", help="the same, as a flag")
    preview = parser.add_mutually_exclusive_group()
    preview.add_argument("--preview", metavar="FILE", help=".png, .jpg, .mp4 or .gif; default: a .png beside OUTPUT")
    preview.add_argument("--no-preview", action="store_true", help="write the clip alone")


def write_outputs(
    args: argparse.Namespace, clip: "Clip", robot: "Robot", notes: list[str], original: Path | None = None
) -> None:
    """Save the clip and its preview where `args` say, and print that and the notes. `original` is never replaced."""
    from ...deploy.preview import check_preview_name, write_preview
    from ...motion import save_clip

    if args.target and args.output:
        raise InputError(f"both {args.target} and {args.output} are named as the output; keep one.")
    named = args.target or args.output
    file = Path(named).expanduser() if named else Path(Path(f"{clip.name}_{robot.name}.npz").name)
    if file.is_dir():
        raise InputError(f"{file} is a folder; name the .npz file to write.")
    if file.exists() and (not named or (original and file.samefile(original))):
        raise InputError(f"{file} {'is the input' if named else 'exists already'}; name another file with --output.")
    preview = Path(args.preview).expanduser() if args.preview else file.with_suffix(".png")
    check_preview_name(preview)
    save_clip(clip, file, robot=robot)
    print(f"Wrote {file}: {clip.frames} frames at {clip.fps:.4g} Hz for {robot.name}.")
    if not args.no_preview:
        write_preview(clip, robot, preview, notes)
        print(f"Wrote {preview}.")
    for note in notes:
        print(f"- {printable(note)}")
