"""What a fit found, as numbers, as text and as a robot YAML."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.text import table
from ...robots import Robot
from .payload import Payload
from .values import KINDS, by_kind, file_values

FORMAT_VERSION = 1
_UNITS = ("N m s/rad", "N m", "kg m²", "rad", "")


@dataclass(frozen=True)
class Trace:
    """The part of a log that was held out. Arrays are (n, logged joints), in rad."""

    joint_names: list[str]
    time: np.ndarray  # (n,)
    target: np.ndarray
    measured: np.ndarray
    error_before: np.ndarray  # simulated minus measured, with the file's values
    error_after: np.ndarray


@dataclass(frozen=True)
class Fit:
    """The vectors are those of `values.py`. A hanging robot's log gives a `trace`, and a standing one's a `payload`."""

    robot: Robot  # as it was before
    values: np.ndarray
    width: np.ndarray  # of half of each 95% interval; NaN where the file's value is kept
    asked: np.ndarray  # whether a log of this kind could determine the value
    notes: list[str]
    trace: Trace | None = None
    payload: Payload | None = None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        names, trace, own = self.robot.joint_names, self.trace, file_values(self.robot)
        columns = (by_kind(vector) for vector in (self.values, self.width, own))
        joints = {name: {} for name in names}
        for kind, *rows in zip(KINDS, *columns, strict=True):
            for name, value, width, before in zip(names, *rows, strict=True):
                joints[name][kind] = {"value": value, "interval": _interval(value, width, kind), "before": before}
        payload = self._payload_keys()
        return {
            "format_version": FORMAT_VERSION,
            "error_before": trace and _rms(trace.error_before),
            "error_after": trace and _rms(trace.error_after),
            "delay": self.values[-1],
            "delay_interval": _interval(self.values[-1], self.width[-1], "delay"),
            "joints": joints,
            "payload": payload.get("payload"),
            "payload_interval": self.payload and _interval(payload["payload"], self.payload.width, "payload"),
            "payload_position": payload.get("payload_position"),
            "torque_error_before": self.payload and self.payload.error_before,
            "torque_error_after": self.payload and self.payload.error_after,
            "undetermined": [f"{kind}.{name}" for kind, open_ in self._undetermined().items() for name in open_]
            + ["delay"] * self._delay_is_open(),
            "notes": self.notes,
        }

    def describe(self) -> str:
        lines = []
        if self.trace:
            before, after = _rms(self.trace.error_before), _rms(self.trace.error_after)
            lines.append(f"Error on the part held out: {before:.4f} rad before, {after:.4f} rad after (RMS).")
        if payload := self.payload:
            lines.append(
                f"Error of the torques held out: {payload.error_before:.3f} N m before, {payload.error_after:.3f} N m "
                f"after (RMS).\nPayload: {_within(self._payload_keys()['payload'], payload.width)} kg."
            )
        if np.isfinite(self.width[-1]):
            lines.append(f"Delay: {_within(1000 * self.values[-1], 1000 * self.width[-1])} ms.")
        if kinds := np.flatnonzero(by_kind(self.asked).any(axis=1)).tolist():
            rows = [["joint", *(f"{KINDS[kind]}, {_UNITS[kind]}".strip(", ") for kind in kinds)]]
            cells = zip(self.robot.joint_names, by_kind(self.values).T, by_kind(self.width).T, strict=True)
            rows += [[name, *map(_within, values[kinds], widths[kinds])] for name, values, widths in cells]
            lines += ["", table(rows), ""]
        lines.append("± gives 95% intervals.")
        every = self.robot.joint_names
        kept = [
            f"{kind} of {'every joint' if n == every else ', '.join(n)}" for kind, n in self._undetermined().items()
        ]
        if kept := kept + ["the delay"] * self._delay_is_open():
            lines.append(f"The log does not determine these, which keep the file's values: {'; '.join(kept)}.")
        return "\n".join(lines + self.notes)

    def updated(self, content: dict[str, Any]) -> dict[str, Any]:
        """The content of the robot's YAML, with the fitted values and their uncertainties."""
        names, changes, widths = self.robot.joint_names, self._payload_keys(), dict(content.get("uncertainty", {}))
        for kind, values, width in zip(KINDS, by_kind(self.values), by_kind(self.width), strict=True):
            if (fitted := np.isfinite(width)).any():
                stated = np.where(fitted, width, getattr(self.robot.uncertainty, kind))
                changes[kind] = dict(zip(names, map(_rounded, values), strict=True))
                widths[kind] = dict(zip(names, map(_rounded, stated), strict=True))
        if np.isfinite(self.width[-1]):
            changes["delay"], widths["delay"] = _rounded(self.values[-1]), _rounded(min(self.width[-1], 0.1))
        if self.payload:
            widths["payload"] = _rounded(self.payload.width)
        return content | changes | {"uncertainty": widths}

    def _undetermined(self) -> dict[str, list[str]]:
        marks = zip(KINDS, by_kind(self.asked & np.isnan(self.width)), strict=True)
        return {kind: np.array(self.robot.joint_names)[mark].tolist() for kind, mark in marks if mark.any()}

    def _delay_is_open(self) -> bool:
        return bool(self.asked[-1] and np.isnan(self.width[-1]))

    def _payload_keys(self) -> dict[str, Any]:
        """The whole payload, with the one that the robot had. Its place is stated if its mass is clearly above 0."""
        if self.payload is None:
            return {}
        edits, centre = self.robot.edits, self.robot.model.body_ipos[1]
        had, place = edits.get("payload", 0.0), np.array(edits.get("payload_position") or centre)
        if (mass := had + self.payload.mass) < max(self.payload.width, 0.02 * self.robot.mass):
            return {"payload": _rounded(mass)}
        place = (had * place + self.payload.mass * centre + self.payload.moment) / mass
        return {"payload": _rounded(mass), "payload_position": place.round(4).tolist()}


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt((errors**2).mean()))


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _interval(value: float, width: float, kind: str) -> list[float] | None:
    least = -np.inf if kind in ("encoder_offset", "payload") else 0.0
    return None if np.isnan(width) else [max(value - width, least), value + width]


def _within(value: float, width: float) -> str:
    """A value with the digits that its half-width justifies."""
    if np.isnan(width):
        return f"{value:.3g} (kept)"
    digits = int(np.clip(1 - np.floor(np.log10(width + 1e-9)), 0, 6))
    return f"{value:z.{digits}f} ± {width:.{digits}f}"
