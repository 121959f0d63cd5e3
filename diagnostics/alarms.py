"""Alarms that say in plain words what went wrong in a run, and what to try."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .symptoms import Symptoms
from .thresholds import AlarmThresholds

_STATE_VERSION = 1
_SMOOTHER = "Try a larger cost on the action's rate, random delays and sensor noise, or a Lipschitz penalty."
ADVICE = {
    "kl_blowup": "Try a lower learning rate, or one that adapts to a KL target.",
    "rate_at_floor": "Try a larger KL target, more exploration noise, or fewer epochs.",
    "rising_falls": "Try an earlier checkpoint, and see what changed since in the KL divergence or the rewards.",
    "stalled_curriculum": "Try an easier start, or a smaller full value.",
    "chatter": _SMOOTHER,
    "would_shake": _SMOOTHER,
    "rising_jitter": _SMOOTHER,
    "rank_collapse": "Try a lower learning rate, fewer epochs, or a network with LayerNorm such as SimBa.",
    "rank_inflation": "Try fewer epochs, or an earlier checkpoint.",
    "dormant_units": "Try a lower learning rate, or normalised observations.",
    "starved_phase": "Try more exploration noise or a reward for stepping, and check the footfall picture.",
    "unused_sensors": "Try less sensor noise, stronger pushes and wider randomisation.",
    "discriminator_won": "Try a larger gradient penalty, and check that the robot can follow the clips.",
}


@dataclass(frozen=True)
class Alarm:
    """One finding, at the iteration that confirmed it."""

    name: str
    iteration: int
    message: str


class HealthAlarms:
    """The alarms of one run, fed each iteration's scalars. An alarm fires once, and again only after it cleared.

    They read nothing but those scalars, so a log can be replayed. `advice` takes the place of `ADVICE`, by the alarm's
    name, or for one curriculum by `stalled_curriculum/NAME`.
    """

    def __init__(self, thresholds: AlarmThresholds | None = None, advice: Mapping[str, str] | None = None) -> None:
        self.thresholds, self.advice = thresholds or AlarmThresholds(), ADVICE | dict(advice or {})
        self.fired: list[Alarm] = []
        self._symptoms = Symptoms(self.thresholds)
        self._streaks: dict[str, int] = {}  # Positive: checks failed in a row. Negative: checks passed in a row.
        self._active: list[str] = []
        self._standing: dict[str, Alarm] = {}

    def update(self, iteration: int, scalars: Mapping[str, float], last: bool = False) -> list[Alarm]:
        """The alarms that this iteration raises, which may be the run's `last`. `fired` keeps them all."""
        new = []
        for key, (text, patience, clearing) in self._symptoms.examine(iteration, scalars, last).items():
            if text is None:
                continue
            name, streak = key.partition("/")[0], self._streaks.get(key, 0)
            streak = self._streaks[key] = max(streak, 0) + 1 if text else min(streak, 0) - 1
            alarm = Alarm(name, iteration, f"{text} {self.advice.get(key, self.advice[name])}")
            if streak >= patience and key not in self._active:
                self._active.append(key)
                new.append(alarm)
            elif streak <= -clearing and key in self._active:
                self._active.remove(key)
            if text and key in self._active:
                self._standing[key] = alarm
            else:
                self._standing.pop(key, None)
        self.fired += new
        return new

    def standing(self) -> list[Alarm]:
        """The alarms that were still true when last checked, with the iteration and the figures of that check."""
        return list(self._standing.values())

    def state_dict(self) -> dict[str, Any]:
        """Plain values from which `load_state_dict` goes on exactly."""
        return {
            "version": _STATE_VERSION,
            "fired": [asdict(alarm) for alarm in self.fired],
            "recent": dict(self._symptoms.recent),
            "references": dict(self._symptoms.references),
            "streaks": dict(self._streaks),
            "active": list(self._active),
            "standing": {key: asdict(alarm) for key, alarm in self._standing.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Undo `state_dict`."""
        if state["version"] > _STATE_VERSION:
            raise ValueError(f"The alarms' state has version {state['version']}: upgrade gaitscope to read it.")
        self.fired = [Alarm(**alarm) for alarm in state["fired"]]
        self._symptoms.recent, self._symptoms.references = dict(state["recent"]), dict(state["references"])
        self._streaks, self._active = dict(state["streaks"]), list(state["active"])
        self._standing = {key: Alarm(**alarm) for key, alarm in state.get("standing", {}).items()}
