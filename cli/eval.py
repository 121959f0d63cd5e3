"""Test whether a run's policy does its task, such as walking, under careful physics, and where it fails."""

import argparse

from ..core.errors import InputError
from ..core.files import PICTURES
from . import add_ground_arguments, add_run_arguments, open_run
from .outputs import output_file

_ROBOTS, _TRIES, _MAX_ROBOTS = 8, 50, 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the test's commands (default 0)")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    parser.add_argument("--footfall", metavar="PNG", help="draw when each foot is down")
    parser.add_argument(
        "--sweep",
        nargs="*",
        action="extend",
        metavar="NAME[=V,V]",
        help="also sweep friction, payload, latency, pushes (default: those four), damping, joint_friction, armature, "
        "strength, torsion, encoder_offset, imu_tilt or gyro_bias, perhaps over your own values",
    )
    parser.add_argument(
        "--terrain",
        nargs="*",
        action="extend",
        metavar="KIND[=SIZE]",
        help="also find the hardest stairs, slopes, rough (default: those three) or boxes that it crosses; or try one "
        "size, in m or degrees, such as stairs=0.15; or cross the run's map, or map=FILE",
    )
    add_ground_arguments(parser, "default: both")
    parser.add_argument(
        "--robots", type=int, help=f"for each value of a sweep (default {_ROBOTS}), and each size of ground ({_TRIES})"
    )
    parser.add_argument("--plot", metavar="PNG", help="the picture of the sweeps (default: RUN/sweep.png)")


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}.")
    if args.sweep is None and args.plot:
        raise InputError("--plot belongs to a sweep; add --sweep.")
    ground_options = args.direction, args.map_length, args.map_height
    if args.terrain is None and any(value is not None for value in ground_options):
        raise InputError("--direction, --map-length and --map-height belong to a ground; add --terrain.")
    if args.robots is not None and not 1 <= args.robots <= _MAX_ROBOTS:
        raise InputError(f"--robots must be between 1 and {_MAX_ROBOTS}, not {args.robots}.")
    stored, checkpoint = open_run(args)

    from ..deploy.footfall import write_footfall
    from ..tasks.velocity.walk_test import walk
    from ..trainer.evaluation.policy import tested_policy
    from ..trainer.evaluation.sweep import describe_sweeps, plot_sweeps, read_sweeps, sweep
    from ..trainer.evaluation.terrain import check_travels, describe_terrain, read_grounds, terrain_test
    from ..trainer.store.folder import to_json

    name, setup = stored.config.task.name, stored.setup()
    grounds = [] if args.terrain is None else read_grounds(args.terrain, setup, *ground_options)
    if not setup.task.command_ranges(setup) and (args.sweep is not None or grounds or args.footfall):
        raise InputError(f"--sweep, --terrain and --footfall need velocity commands, which the task '{name}' lacks.")
    if args.robots is not None and args.sweep is None and not any(ground.is_one_course for ground in grounds):
        raise InputError("--robots belongs to a sweep or to one size of ground; add --sweep, or --terrain stairs=0.15.")
    if grounds:
        check_travels(setup)  # refuses before the long tests
    sweeps = {} if args.sweep is None else read_sweeps(args.sweep)
    plot = output_file(args.plot or stored.folder / "sweep.png", "--plot", PICTURES) if sweeps else None
    footfall = output_file(args.footfall, "--footfall", PICTURES) if args.footfall else None
    subject = tested_policy(stored.actor(checkpoint), stored.config.ppo), setup

    # Each test adds its figures to `result` and its words to `text`.
    result = stored.test(checkpoint, args.seed)
    text = [f"Iteration {result['iteration']} of {stored.folder}", setup.task.describe(result)]
    if footfall:
        write_footfall(walk(*subject, args.seed), stored.robot.foot_names, footfall)
        text.append(f"Wrote {footfall}.")
    if grounds:
        result["terrain"] = terrain_test(*subject, grounds, args.robots or _TRIES, args.seed, known=result)
        result |= {key: found for key, found in result["terrain"].items() if key != "crossings"}
        text.append(describe_terrain(result["terrain"]))
    if plot:
        robots = args.robots or _ROBOTS
        result["sweeps"] = {name: sweep(*subject, name, values, robots, args.seed) for name, values in sweeps.items()}
        result["sweep_plot"] = str(plot)
        plot_sweeps(result["sweeps"], stored.robot, plot)
        text += [describe_sweeps(result["sweeps"]), f"\nWrote {plot}."]
    print(to_json(result) if args.json else "\n".join(text))
