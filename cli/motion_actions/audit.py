"""Report the physics of a clip: slip and penetration, and for a refined one, a closed-loop replay of its plan."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...core.options import option
from .reading import print_notes, read_clip
from .refine import SearchSettings

if TYPE_CHECKING:
    from ...motion.trajopt import Plan
    from ...robots import Robot

_MAX_CASES = 256


@dataclass
class Settings(SearchSettings):
    substeps: int = option(1, "Replay with this many physics steps for each of the plan's.", 1, 20)
    friction: list[float] | None = option(None, "Sweep these factors on friction, such as [0.5, 0.8].", 0.01, 10)
    mass: list[float] | None = option(None, "Sweep these factors on the masses.", 0.01, 10)
    torque: list[float] | None = option(None, "Sweep these factors on the torque limits.", 0.01, 10)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a clip in any known layout, with or without a plan")
    parser.add_argument("--json", action="store_true", help="print the figures and notes as JSON alone")
    parser.add_argument("--plot", metavar="FILE", help="also draw them over time: .png, .pdf or .svg")
    parser.add_argument("--sweep", action="store_true", help="vary friction, mass and torque limits; see the keys")
    parser.add_argument("--replan", action="store_true", help="sweep, and plan again wherever the plan breaks")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from ...motion.trajopt import audit_clip, audit_plan, load_plan
    from ...motion.trajopt.plots import check_plot_name, plot_audit
    from ...motion.trajopt.sweeping import FACTORS
    from ...motion.trajopt.tables import print_figures

    plot = Path(args.plot).expanduser() if args.plot else None
    if plot:
        check_plot_name(plot)
    factors = {quantity: values for quantity in FACTORS if (values := getattr(settings, quantity))}
    if sum(map(len, factors.values())) > _MAX_CASES:
        raise InputError(f"a sweep has at most {_MAX_CASES} factors; list fewer.")
    if not args.replan and any(
        getattr(settings, key) != getattr(Settings, key) for key in ("horizon", "advance", "iterations")
    ):
        raise InputError("'horizon', 'advance' and 'iterations' act only when planning again; add --replan.")
    sweeps = args.sweep or args.replan or bool(factors)

    robot, clip, notes = read_clip(args, settings)
    plan = load_plan(args.file, clip, notes)
    if plan is None:
        if sweeps or settings.substeps > 1:
            raise InputError(
                f"{args.file} has no plan for {robot.name} to replay; make one with `gaitscope motion refine`."
            )
        notes.append("Torques and forces need a plan, which `gaitscope motion refine` makes.")
    audit = audit_plan(robot, plan, settings.substeps) if plan else audit_clip(robot, clip)
    figures = audit.figures
    if plan and sweeps:
        figures = figures | {"sweep": _sweep(robot, plan, factors or FACTORS, settings, args.replan)}
    if plot:
        plot_audit(robot, clip, audit, plot)
        notes.append(f"Wrote {plot}.")
    if args.json:
        print(json.dumps(figures | {"notes": notes}, indent=2))
        return
    print_figures(figures)
    print_notes(notes)


def _sweep(robot: "Robot", plan: "Plan", factors: Any, settings: Settings, again: bool) -> list[dict[str, Any]]:
    from ...motion.trajopt import Departure, replan, sweep
    from ...motion.trajopt.tables import progress_bar

    def outcome(result: object) -> dict[str, Any]:
        if isinstance(result, Departure):
            return {"holds": False, "time": result.time, "departure": str(result)}
        return {"holds": True, "time": None, "departure": None}

    rows = []
    for case in sweep(robot, plan, factors, settings.threads):
        rows.append({"quantity": case.quantity, "factor": case.factor, **outcome(case.departure)})
        if again and case.departure:
            with progress_bar(f"planning for {case.quantity} × {case.factor:g}") as progress:
                rows[-1]["replanned"] = outcome(replan(robot, plan, case, settings.search(), progress))
    return rows
