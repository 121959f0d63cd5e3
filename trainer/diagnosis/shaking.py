"""The shake margin as `diagnose` reports it, and that of a policy trained elsewhere."""

from pathlib import Path
from typing import Any

from ...core.files import buffered
from ...core.text import printable, table
from ...diagnostics.chart import chart_style
from ...diagnostics.shake import Shake, describe_shake, eigenvalue_chart
from ...tasks.shake import measure_shake, simulated_onset
from .description import DescribedPolicy


def diagnose_described(file: str, description: str, plot: Path | None) -> dict[str, Any]:
    """An ONNX policy's shake margin, on the robot of a `Description`, and the simulated onset beside it."""
    policy = DescribedPolicy(file, description)
    shake = measure_shake(policy, policy.setup)
    onset = simulated_onset(policy, policy.setup) if shake.loop else None
    if not shake.margin:
        policy.notes.append(f"A wrong joint order, pose, gain or scale in {description} would do this too.")
    facts = {"policy": file, "description": description, "robot": policy.setup.robot.name}
    found = shake_details(shake, plot) | {"simulated_onset": onset and onset.figures()}
    return facts | found | {"messages": policy.notes}


def shake_details(shake: Shake, plot: Path | None) -> dict[str, Any]:
    """The margin's figures, its `shake_gains`, and `shake_plot`: the picture, if there are eigenvalues to draw."""
    if plot and shake.loop:
        with chart_style(), buffered(plot) as stream:
            eigenvalue_chart(shake).figure.savefig(stream, format=plot.suffix[1:].lower(), dpi=150)
    return shake.figures() | {"shake_gains": shake.gains, "shake_plot": str(plot) if plot and shake.loop else None}


def describe_details(details: dict[str, Any]) -> list[str]:
    """The lines for `shake_details`."""
    lines = [f"Shake margin: {printable(describe_shake(details))}."]
    if onset := details.get("simulated_onset"):
        lines.append(f"Simulated onset: {printable(describe_shake(onset | {'shake_note': None}))}.")
    if gains := [[name, f"{gain:+.2f}"] for name, gain in details["shake_gains"].items() if abs(gain) >= 0.005]:
        lines += [f"  {line}" for line in table([["10% more gain on", "adds growth, 1/s"], *gains]).splitlines()]
    return lines + [f"Wrote {details['shake_plot']}."] * bool(details["shake_plot"])


def describe_described(result: dict[str, Any]) -> str:
    """The result of `diagnose_described`, for a terminal."""
    title = printable(f"{result['policy']}, standing on {result['robot']}")
    return "\n".join([title, *describe_details(result), *map(printable, result["messages"])])
