"""Progress and audits in a terminal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import Progress

from ...core.console import TextConsole
from ...core.text import table

log = logging.getLogger(__name__)

# Key, label, and how to write the value.
_ROWS = (
    ("net_rotation_deg", "net rotation in pitch (backward is negative)", "{:.1f}°"),
    ("net_roll_deg", "net rotation in roll", "{:.1f}°"),
    ("net_yaw_deg", "net rotation in yaw", "{:.1f}°"),
    ("flight_time", "longest flight, from contacts", "{:.3f} s"),
    ("ballistic_time", "the same, from the centre of mass", "{:.3f} s"),
    ("takeoff_momentum", "angular momentum at take-off", "{:.2f} N m s"),
    ("momentum_drift", "its drift in flight *", "{:.2f} N m s"),
    ("peak_ground_force", "peak ground force *", "{:.2f} body weights"),
    ("mean_slip", "mean foot slip", "{:.3f} m/s"),
    ("peak_slip", "peak foot slip", "{:.3f} m/s"),
    ("penetration", "deepest foot in the ground", "{:.4f} m"),
    ("airborne_share", "time with no foot on the ground", "{:.0%}"),
    ("self_penetration", "deepest overlap of its own shapes", "{:.4f} m"),
    ("motor_excess", "torque past a motor's speed or angle limit", "{:.0%} of the limit"),
    ("joint_range_excess", "furthest past a joint's range", "{:.3f} rad"),
)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that shows a share of the work on standard error: as a bar, or in a log as a line a tenth."""
    console, tenths = TextConsole(stderr=True), 0
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)

        def show(share: float) -> None:
            nonlocal tenths
            bar.update(task, completed=share)
            if not console.is_terminal and int(10 * share) > tenths:
                tenths = int(10 * share)
                log.info("%s: %.0f%%", label, 100 * share)

        yield show


def print_figures(figures: dict[str, Any]) -> None:
    """The figures of an audit, and its `sweep` if they hold one."""
    rows = []
    if "follows" in figures:
        rows += [
            ("follows its plan", "yes" if figures["follows"] else f"NO: {figures['departure']}"),
            ("ends standing", "yes" if figures["standing"] else "no"),
            ("on the ground besides the feet", ", ".join(figures["other_ground_contacts"]) or "nothing"),
        ]
    print(table(rows + [(label, _written(form, figures[key])) for key, label, form in _ROWS if key in figures]))
    if "joints" in figures:
        print(f"* depends on the contact model and the time step, here {1000 * figures['time_step']:.3g} ms\n")
        forms = {"peak_torque": ".1f", "limit": ".1f", "share": ".0%", "saturated_time": ".3f"}
        rows = [[name, *(format(row[key], forms[key]) for key in forms)] for name, row in figures["joints"].items()]
        print(table([["joint", "peak, N m", "limit, N m", "share", "saturated, s"], *rows]))
    if cases := figures.get("sweep"):
        rows = [["sweep", "the plan", "planned again" if any("replanned" in case for case in cases) else ""]]
        for case in cases:
            outcomes = (each["departure"] or "holds" if each else "" for each in (case, case.get("replanned")))
            rows.append([f"{case['quantity']} × {case['factor']:g}", *outcomes])
        print(f"\n{table(rows)}")


def print_comparison(source: dict[str, Any], refined: dict[str, Any]) -> None:
    """The audits of a clip and of its plan, side by side."""
    shared = [row for row in _ROWS if row[0] in source]
    rows = [(label, _written(form, source[key]), _written(form, refined[key])) for key, label, form in shared]
    peak = max(joint["share"] for joint in refined["joints"].values())
    print(table([("", "source", "refined"), *rows, ("peak torque, of the limit", "", f"{peak:.0%}")]))


def _written(form: str, value: float | None) -> str:
    return "no foot touches" if value is None else form.format(value)
