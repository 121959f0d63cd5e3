"""The diagnosis of a log, alone or beside a run: as plain values, and as text."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.options import option
from ...core.text import number, printable, table
from ...diagnostics.chatter import STRIDE_HZ
from ...policies import TorchPolicy
from ...tasks.engines.still import StillEngine
from ...tasks.environment import Env
from ...tasks.state import STANDING_COMMAND
from ...trainer.diagnosis.external import describe_ranks, measure_ranks
from ...trainer.probes import UPRIGHT, make_probe, make_tracker
from ...trainer.run import Run
from ..logs import Channel, Log, LogOptions, read_log
from ..logs.names import plain
from .port import check_port
from .replay import logged_rows
from .shaking import log_shaking, window_starts
from .simulation import MOST_WINDOWS, simulated_shaking
from .wiring import Interface

_BANDS = (0.0, 5.0, 10.0, 25.0, np.inf)  # Hz
_RANKED_STEPS = 50_000


@dataclass
class DiagnosisOptions(LogOptions):
    command: list[float] | None = option(None, "The command throughout a log that holds none, such as [0.5,0,0].")


def _facts(log: Log) -> dict[str, Any]:
    sent = log.recorded.get("target")
    rates = {"rate": 1 / log.dt, "target_rate": 1 / sent.period if sent else None}
    notes = log.notes + ["Chatter needs the joints' targets, such as the columns JOINT_target."] * (sent is None)
    return {"log": str(log.file), "seconds": log.seconds, **rates, "messages": notes}


def diagnose_log(path: str, options: DiagnosisOptions) -> dict[str, Any]:
    if options.command is not None:
        raise InputError("command= is for the simulation of a run; write `diagnose RUN LOG`, or leave it out.")
    log = read_log(path, None, options)
    return _facts(log) | {"measured": log_shaking(log, window_starts(log))}


def diagnose_port(run: Run, which: str | None, path: str, options: DiagnosisOptions, seed: int) -> dict[str, Any]:
    """A log of the run's policy: its shaking beside the simulation's, the faults of its port, and its ranks."""
    run.robot.require_servos("`diagnose RUN LOG`")
    log = read_log(path, run.robot.joint_names, options)
    checkpoint, setup, result = run.checkpoint(which), run.setup(), _facts(log)
    policy, notes = TorchPolicy(actor := run.actor(checkpoint)), result["messages"]
    env = Env(setup, 1, setup.settings.physics, engine=StillEngine)  # pyright: ignore[reportArgumentType]
    port, randomization = Interface.of(env), setup.settings.randomization
    result |= {"run": str(run.folder), "iteration": checkpoint["learner"]["iteration"], "seed": seed}
    result["port"] = check_port(log, port, policy, randomization.delay[1] * randomization.enabled, notes)

    steered = run.task.command_ranges(setup) is not None
    commands = _commands(log, port, options.command, env.task.command_size) if steered else None
    result |= {"measured": None, "simulated": None, "diagnostics": {}}
    if not log.stretches(2.0):  # a wrong port may have been stopped at once, and its faults matter most
        notes.append("Jitter and chatter need 2 s without a gap.")
        return result
    starts = window_starts(log)
    if len(starts) > MOST_WINDOWS:
        notes.append(f"Log and simulation are compared in {MOST_WINDOWS} windows of 2 s, spread over the log.")
        starts = starts[np.linspace(0, len(starts) - 1, MOST_WINDOWS).astype(int)]
    stride_hz = (
        STRIDE_HZ[0],
        1.25 * port.clock_hz if port.clock_hz else max(STRIDE_HZ[1], 1.5 * run.robot.stride_frequency),
    )
    result["measured"] = log_shaking(log, starts, stride_hz)
    if steered and commands is None:
        notes.append("To simulate the log, give it the columns command_0, command_1, ..., or add command=[0.5,0,0].")
    else:
        result["simulated"] = simulated_shaking(policy, setup, log, starts, commands, stride_hz, notes)
    obs, contact = log.recorded.get("obs"), log.recorded.get("contact")
    if obs and contact and len(contact.values.T) == len(run.robot.legs):
        # A recurrent policy's state needs every step.
        rows = slice(_RANKED_STEPS) if policy.state_size else slice(None, None, -(-len(obs.time) // _RANKED_STEPS))
        time = obs.time[rows] + 0.01 * obs.period
        down = contact.values[contact.rows_at(time)][:, _foot_order(contact, run.robot.foot_names, notes)]
        moving = np.ones(len(time), bool)
        if commands:
            moving &= np.linalg.norm(commands.values[commands.rows_at(time)], axis=1) > STANDING_COMMAND
        if (gravity := port.term("gravity", obs.values[rows])) is not None:
            moving &= gravity[:, 2] < -UPRIGHT
        tracker = make_tracker(run.layout, run.robot.foot_names, seed)
        seen = logged_rows(policy, obs.values[: rows.stop])
        series = (values[:, None] for values in (seen[rows], down, moving))
        result["diagnostics"], remarks = measure_ranks(tracker, make_probe(actor), *series)
        notes += remarks
    elif obs:
        notes.append(
            f"Ranks by phase need the contacts of all {len(run.robot.legs)} feet, as {run.robot.foot_names[0]}_contact."
        )
    return result


def _commands(log: Log, port: Interface, given: list[float] | None, size: int) -> Channel | None:
    """The given command, or else those in the log, or else those in its observations."""
    commands, obs = log.recorded.get("command"), log.recorded.get("obs")
    if given is not None:
        commands = Channel(np.zeros(1), np.array([given]))
    elif commands is None and obs and (values := port.term("command", obs.values)) is not None:
        commands = Channel(obs.time, values)
    if commands and commands.values.shape[1] != size:
        raise InputError(f"the policy takes a command of {size} numbers, not {commands.values.shape[1]}; see command=.")
    return commands


def _foot_order(contact: Channel, feet: list[str], notes: list[str]) -> list[int]:
    logged = list(map(plain, contact.names or []))
    if sorted(logged) == sorted(map(plain, feet)):
        return [logged.index(plain(foot)) for foot in feet]
    notes.append(f"The log's contacts are taken to be of the feet {', '.join(feet)}, in that order.")
    return list(range(len(feet)))


def describe_log(result: dict[str, Any]) -> str:
    """The result of `diagnose_log` or `diagnose_port`, for a terminal."""
    rates = f"angles at {result['rate']:.4g} Hz" + (
        f", targets at {rate:.4g} Hz" if (rate := result["target_rate"]) else ""
    )
    parts = [printable(f"{result['log']}: {result['seconds']:.1f} s, {rates}")]
    if sides := [side for side in (result["measured"], result.get("simulated")) if side]:
        parts.append(_shaking_table(sides))
    if result.get("diagnostics"):
        parts.append(describe_ranks(result["diagnostics"]))
    parts.append("\n".join(map(printable, result["messages"])))
    if (port := result.get("port")) and port["checked"]:
        lines = [f"Checked for iteration {result['iteration']}: {'; '.join(port['checked'])}."]
        if port["delay"] >= 0:
            late, trained = (f"{1e3 * port[key]:.0f} ms" for key in ("delay", "trained_delay"))
            lines.append(
                f"The joints follow their targets after a delay of about {late}; training had up to {trained}."
            )
        lines.append("The port has faults:" if port["findings"] else "No fault was found in the port.")
        parts.append(
            "\n".join([*lines, *(printable(f"  - {each['kind']}: {each['message']}") for each in port["findings"])])
        )
    return "\n\n".join(filter(None, parts))


def _shaking_table(sides: list[dict[str, Any]]) -> str:
    """Each cell has the log's figure, and then the simulation's if there is one."""

    def cells(name: str | None) -> list[str]:
        figures = [side["joints"][name] if name else side for side in sides]
        row = [" / ".join(number(each.get(key), form) for each in figures) for key, form in columns.values()]
        for low, high in edges:
            row.append(" / ".join(number(1e3 * _band_rms(side, name, low, high), ".3g") for side in sides))
        return [name or "all", *row]

    edges = [band for band in pairwise(_BANDS) if band[0] < sides[0]["frequencies"][-1] - 0.5]
    columns = {"jitter": ("jitter", ".2g"), "chatter, rad": ("chatter", ".4f"), "at Hz": ("chatter_hz", ".1f")}
    bands = [f"{low:g}-{high:g} Hz" if high < np.inf else f"over {low:g} Hz" for low, high in edges]
    legend = "Jitter is the share of a joint's motion above 10 Hz. Each band has the RMS motion in it, in mrad."
    legend += " Cells are log / simulation." * (len(sides) > 1)
    return f"{table([['joint', *columns, *bands], *map(cells, [*sides[0]['joints'], None])])}\n{legend}"


def _band_rms(side: dict[str, Any], name: str | None, low: float, high: float) -> float:
    frequencies = np.array(side["frequencies"]) * (1 - 1e-6)
    power = np.mean([each["power"] for joint, each in side["joints"].items() if name in (None, joint)], axis=0)
    inside = ((frequencies > low) | (low == 0)) & (frequencies <= high)
    return float(np.sqrt(power[inside].sum())) if inside.any() else np.nan
