"""Write joint targets to play on a hanging robot, so that `gaitscope robot fit` can be run on its log.

They are checked in simulation against the joints' ranges, speeds and torques, and for self-collision.
See docs/hardware.md.
"""

import argparse
import shlex

from ...core.errors import InputError
from ...core.files import replacing
from ..outputs import output_file
from ..robot import file_stem

_WHY_OPEN = "An offset shows only where gravity turns the joint; softer gains and more seconds help the rest."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "settings",
        nargs="*",
        default=[],
        metavar="key=value",
        help="kp and kd (default: the robot's), seconds (30), rate (200 Hz)",
    )
    parser.add_argument("--output", metavar="FILE", help="a .csv, .npz or .pt (default: NAME_targets.csv, here)")
    parser.add_argument("--force", action="store_true", help="replace a file that holds something else")


def run(args: argparse.Namespace) -> None:
    from ...core.schema import build
    from ...core.text import table
    from ...core.words import parse_words
    from ...hardware.excitation import ExciteOptions, encoded, excite
    from ...hardware.fit.forecast import ENCODER_NOISE, left_undetermined
    from ...robots import load_robot

    options = build(ExciteOptions, parse_words(args.settings, "kp=20"))
    robot = load_robot(args.robot, args.trust)
    file = output_file(args.output or f"{file_stem(robot.name)}_targets.csv", "--output", (".csv", ".npz", ".pt"))
    found = excite(robot, options)
    content = encoded(found, robot.joint_names, file.suffix.lower())
    if file.is_file() and not args.force and (file.stat().st_size != len(content) or file.read_bytes() != content):
        raise InputError(f"{file} holds something else; --force replaces it, and --output names another file.")
    open_values = [f"{kind} of {', '.join(joints)}" for kind, joints in left_undetermined(robot, found).items()]
    with replacing(file) as temporary:
        temporary.write_bytes(content)

    columns = found.kp, found.kd, found.targets[0], found.targets.min(axis=0), found.targets.max(axis=0)
    rows = [[name, *(f"{x:z.4g}" for x in row)] for name, *row in zip(robot.joint_names, *columns, strict=True)]
    gains = shlex.join(word for word in args.settings if word.startswith(("kp=", "kd=")))
    print(
        table([["joint", "kp", "kd", "start and end, rad", "lowest", "highest"], *rows]),
        f"\nUnder these gains, with its base clamped, the simulated robot kept within its ranges and clear of itself, "
        f"and used at most {found.speed_share:.0%} of a joint's speed and {found.torque_share:.0%} of its torque.",
        f"With {ENCODER_NOISE:g} rad of noise, a log would determine every value"
        + (f" but these: {'; '.join(open_values)}. {_WHY_OPEN}" if open_values else "."),
        f"Wrote {file}: {found.time[-1]:g} s at {options.rate:g} Hz. Play it, record the angles, and then run: "
        f"gaitscope robot fit {shlex.quote(args.robot)} LOG {gains}{' --trust' * args.trust}".strip(),
        sep="\n",
    )
