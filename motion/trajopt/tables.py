"""Progress and audits in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.progress import Progress
from rich.table import Table

from ...core.console import TextConsole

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
                console.print(f"{label}: {share:.0%}")

        yield show


def print_figures(figures: dict[str, Any]) -> None:
    """The figures of an audit, and its `sweep` if they hold one."""
    console, summary = TextConsole(), _table("figure", "value")
    if "follows" in figures:
        summary.add_row("follows its plan", "yes" if figures["follows"] else f"NO: {figures['departure']}")
        summary.add_row("ends standing", "yes" if figures["standing"] else "no")
        summary.add_row("on the ground besides the feet", ", ".join(figures["other_ground_contacts"]) or "nothing")
    for key, label, form in _ROWS:
        if key in figures:
            summary.add_row(label, _written(form, figures[key]))
    console.print(summary)
    if "joints" in figures:
        console.print(f"  * depends on the contact model and the time step, here {1000 * figures['time_step']:.3g} ms")
        joints = _table("joint", "peak, N m", "limit", "share", "saturated")
        for name, joint in figures["joints"].items():
            saturated = f"{joint['saturated_time']:.3f} s" if joint["saturated_time"] else ""
            joints.add_row(
                name, f"{joint['peak_torque']:.1f}", f"{joint['limit']:.1f}", f"{joint['share']:.0%}", saturated
            )
        console.print(joints)
    if cases := figures.get("sweep"):
        again = any("replanned" in case for case in cases)
        table = _table("sweep", "the plan", *["planned again"] * again)
        for case in cases:
            outcomes = [case, case.get("replanned")][: 1 + again]
            texts = ["" if outcome is None else outcome["departure"] or "holds" for outcome in outcomes]
            table.add_row(f"{case['quantity']} × {case['factor']:g}", *texts)
        console.print(table)


def print_comparison(source: dict[str, Any], refined: dict[str, Any]) -> None:
    """The audits of a clip and of its plan, side by side."""
    table = _table("figure", "source", "refined")
    for key, label, form in _ROWS:
        if key in source:
            table.add_row(label, _written(form, source[key]), _written(form, refined[key]))
    table.add_row("peak torque, of the limit", "", f"{max(joint['share'] for joint in refined['joints'].values()):.0%}")
    TextConsole().print(table)


def _written(form: str, value: float | None) -> str:
    return "no foot touches" if value is None else form.format(value)


def _table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD)
