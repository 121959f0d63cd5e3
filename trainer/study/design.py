"""What a study states besides its arms and seeds: its budget in time, and what its report tests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from ...core.errors import InputError, shown
from ...diagnostics.report.measures import check_measures


@dataclass(frozen=True)
class Design:
    measures: list[str] = field(default_factory=list)  # the figures to test; none for the report's own choice
    baseline: str | None = None  # the arm with which each other is compared; None to compare all pairs
    seconds: float | None = None  # of training, for each run; None for equal steps

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """From a study's file, its words or its `study.json`. Other keys are ignored."""
        measures, baseline, seconds = (values.get(key) for key in DESIGN_KEYS)
        measures = [measures] if isinstance(measures, str) else [] if measures is None else measures
        if not isinstance(measures, list) or not all(isinstance(name, str) for name in measures):
            raise InputError(f"'measures' must be a list such as [push_margin,chatter], not {shown(measures)}.")
        try:
            check_measures(measures)
        except ValueError as error:
            raise InputError(str(error)) from None
        if seconds is not None and not (type(seconds) in (int, float) and 0 < seconds <= 1e9):
            raise InputError(f"'seconds' must be each run's training time, such as 300, not {shown(seconds)}.")
        return cls(measures, None if baseline is None else str(baseline), seconds)


DESIGN_KEYS = tuple(key.name for key in fields(Design))
