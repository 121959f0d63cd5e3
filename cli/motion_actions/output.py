"""The files that an action writes: a clip and its preview."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...core.errors import InputError

if TYPE_CHECKING:
    from ...motion import Clip
    from ...robots import Robot


def add_output_arguments(parser: argparse.ArgumentParser, default: str = "NAME_ROBOT.npz") -> None:
    parser.add_argument("target", nargs="?", metavar="OUTPUT", help=f"the .npz to write; default: {default}")
    parser.add_argument("--output", metavar="OUTPUT", help="the same, as a flag")
    preview = parser.add_mutually_exclusive_group()
    preview.add_argument("--preview", metavar="FILE", help=".png, .jpg, .mp4 or .gif; default: a .png beside OUTPUT")
    preview.add_argument("--no-preview", action="store_true", help="write the clip alone")


@dataclass(frozen=True)
class Output:
    file: Path
    preview: Path | None

    @classmethod
    def checked(cls, args: argparse.Namespace, default: str) -> Self:
        """The files that `args` name, checked before the work. The input is never replaced, nor a file not named."""
        from ...deploy.preview import check_preview_name

        if args.target and args.output:
            raise InputError(f"both {args.target} and {args.output} are named as the output; keep one.")
        named = args.target or args.output
        file = Path(named).expanduser() if named else Path(Path(default).name)
        if file.suffix.lower() != ".npz" or file.is_dir():
            raise InputError(f"{file} cannot hold a clip; name a file that ends in .npz.")
        if file.exists() and (not named or ("file" in args and file.samefile(Path(args.file).expanduser()))):
            raise InputError(f"this would replace {file}; name another file with --output.")
        preview = Path(args.preview).expanduser() if args.preview else file.with_suffix(".png")
        check_preview_name(preview)
        file.parent.mkdir(parents=True, exist_ok=True)
        return cls(file, None if args.no_preview else preview)

    def write(self, clip: "Clip", robot: "Robot", notes: list[str], extras: dict[str, Any] | None = None) -> None:
        from ...deploy.preview import write_preview
        from ...motion import save_clip

        save_clip(clip, self.file, extras, robot)
        print(f"Wrote {self.file}: {clip.frames} frames at {clip.fps:.4g} Hz for {robot.name}.")
        if self.preview:
            write_preview(clip, robot, self.preview, notes)
            print(f"Wrote {self.preview}.")
