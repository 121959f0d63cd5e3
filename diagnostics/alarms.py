"""Alarms that say in plain words what went wrong in a run, and what to try."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

from .jitter import PLAIN_TAG, TAPERED_TAG

_STATE_VERSION = 1
_WATCHED = (
    "rank/global",
    "rank/gap",
    "rank/gap_low",
    "features/actor_rank",
    "features/actor_dormant",
    "features/critic_dormant",
    PLAIN_TAG,
    TAPERED_TAG,
    "jitter/power",
)
_UNPROVEN = "This alarm is unproven: it has missed runs that were broken on purpose, so judge by the curves."


@dataclass(frozen=True)
class Alarm:
    """One finding, at the iteration that confirmed it."""

    name: str
    iteration: int
    message: str


@dataclass(frozen=True)
class AlarmThresholds:
    """When alarms fire. References such as a peak are medians of `patience` measurements, taken after the warm-up."""

    warmup_iterations: int = 40
    """Ignored altogether: ranks fall from their random start, and a robot that cannot stand has no gait."""
    climbing_gain: float = 0.05
    """While the reward gains this share of itself between the halves of `window`, the gait is still forming, and the
    alarms on mild jitter, starved phases, sensors and the discriminator wait."""
    window: int = 40
    """Logged values of the reward, and of AMP's figures, that are judged together."""
    patience: int = 3
    """Measurements in a row that must agree."""
    collapse_ratio: float = 0.5
    """Of the peak of the policy's rank, or of the actor's feature rank."""
    collapse_floor: float = 0.25
    """Of the highest possible rank; catches a collapse that was over before the warm-up ended."""
    inflation_ratio: float = 1.3
    """Of the feature rank when the gap was widest: about half the 66% rise that over-training gave in the paper."""
    established_gap: float = 0.5
    """A smaller gap, or one whose interval holds 0, is not there to be lost."""
    vanished_ratio: float = 0.25
    """Of the widest gap."""
    dormant_share: float = 0.4
    """A fresh ReLU layer may have a fifth of its units dormant; ELU and LayerNorm have next to none."""
    jitter_ratio: float = 2.0
    """Of the lowest jitter, and of the absolute power at that time."""
    jitter_floor: float = 0.04
    """About three times what leakage alone gives a smooth gait, so that it also serves where jitter is untapered."""
    jitter_loud: float = 0.1
    """The floor while the reward climbs, since a gait that is forming may shake."""
    motion_floor: float = 0.03
    """RMS joint motion in rad. Below it the robot stands, and jitter is a ratio of two noises."""
    starved_patience: int = 5
    """Measurements in a row without a gap."""
    discriminator_accuracy: float = 0.98
    style_floor: float = 0.1
    """The style reward of a discriminator score of −0.9, where −1 is certainty."""
    style_progress: float = 0.01
    """A style reward that gains this much between the halves of the window is still being learned."""
    sensor_share: float = 0.1
    """Of the policy's sensitivity. With less on its sensors, it all but plays a gait back without looking."""
    jitter_surge: float = 10.0
    """Of the lowest jitter. Past it a smooth gait has been lost, whether or not the reward climbs."""
    jitter_surge_share: float = 0.5
    """Of `jitter_floor`: the floor after such a surge. It is three times the tapered jitter of a rough healthy run."""


class HealthAlarms:
    """The alarms of one run, fed each iteration's scalars. An alarm fires once, and again only after it cleared."""

    def __init__(self, thresholds: AlarmThresholds | None = None) -> None:
        self.thresholds = thresholds or AlarmThresholds()
        self.fired: list[Alarm] = []
        self._recent: dict[str, list[float]] = {}
        self._references: dict[str, float] = {}
        self._streaks: dict[str, int] = {}  # Positive: checks failed in a row. Negative: checks passed in a row.
        self._active: list[str] = []

    def update(self, iteration: int, scalars: Mapping[str, float]) -> list[Alarm]:
        """The alarms that this iteration raises. `fired` keeps them all."""
        limits = self.thresholds
        if iteration < limits.warmup_iterations:
            return []
        fresh = {tag: float(value) for tag, value in scalars.items() if math.isfinite(value)}
        lengths = dict.fromkeys(_WATCHED, limits.patience)
        lengths |= dict.fromkeys(("train/reward", "amp/style_reward", "amp/accuracy"), limits.window)
        for tag, length in lengths.items():
            if tag in fresh:
                self._recent[tag] = [*self._recent.get(tag, []), fresh[tag]][-length:]
        early, late = self._halves("train/reward")
        settled = "train/reward" not in self._recent or late - early <= limits.climbing_gain * abs(late)
        # Each check gives None when it has nothing to judge, "" when all is well, and otherwise its message.
        checks = (
            ("rank_collapse", self._collapse(fresh), limits.patience),
            ("rank_inflation", self._inflation(fresh), limits.patience),
            ("dormant_units", self._dormant(fresh), limits.patience),
            ("rising_jitter", self._jitter(fresh, settled), limits.patience),
            ("starved_phase", self._starved(scalars) if settled else None, limits.starved_patience),
            ("unused_sensors", self._sensors(fresh) if settled else None, limits.patience),
            ("discriminator_won", self._discriminator(fresh) if settled else None, limits.patience),
        )
        new = []
        for name, message, patience in checks:
            if message is None:
                continue
            streak = self._streaks.get(name, 0)
            streak = self._streaks[name] = max(streak, 0) + 1 if message else min(streak, 0) - 1
            if streak >= patience and name not in self._active:
                self._active.append(name)
                new.append(Alarm(name, iteration, message))
            elif streak <= -patience and name in self._active:
                self._active.remove(name)
        self.fired += new
        return new

    def state_dict(self) -> dict[str, Any]:
        """Plain values from which `load_state_dict` goes on exactly."""
        return {
            "version": _STATE_VERSION,
            "fired": [asdict(alarm) for alarm in self.fired],
            "recent": dict(self._recent),
            "references": dict(self._references),
            "streaks": dict(self._streaks),
            "active": list(self._active),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Undo `state_dict`."""
        if state["version"] > _STATE_VERSION:
            raise ValueError(f"The alarms' state has version {state['version']}: upgrade gaitscope to read it.")
        self.fired = [Alarm(**alarm) for alarm in state["fired"]]
        self._recent, self._references = dict(state["recent"]), dict(state["references"])
        self._streaks, self._active = dict(state["streaks"]), list(state["active"])

    def _typical(self, tag: str) -> float:
        """The median of the last measurements; NaN, which fails every comparison, until there are enough."""
        values = self._recent.get(tag, [])
        return median(values) if len(values) >= self.thresholds.patience else math.nan

    def _halves(self, tag: str) -> tuple[float, float]:
        """Means of the older and the newer half of the window; NaN until it is full."""
        values = self._recent.get(tag, [])
        if len(values) < max(self.thresholds.window, 2):
            return math.nan, math.nan
        return fmean(values[: len(values) // 2]), fmean(values[len(values) // 2 :])

    def _collapse(self, now: dict[str, float]) -> str | None:
        limits, change = self.thresholds, ""
        names = {"features/actor_rank": "The actor's feature rank", "rank/global": "The policy's rank"}
        if not names.keys() & now.keys():
            return None
        if now.get("rank/global", math.inf) < limits.collapse_floor * now.get("rank/max", 0.0):
            change = f"The policy's rank is {now['rank/global']:.1f} of a possible {now['rank/max']:.0f}"
        for tag, name in names.items():
            if self._typical(tag) > self._references.get(tag, 0.0):
                self._references[tag] = self._typical(tag)
            if now.get(tag, math.inf) < limits.collapse_ratio * self._references.get(tag, 0.0):
                change = f"{name} fell from {self._references[tag]:.1f} to {now[tag]:.1f}"
        return change and (
            f"{change}: the policy responds along only a few directions. "
            "Try a lower learning rate, fewer PPO epochs, or a network with LayerNorm such as SimBa."
        )

    def _inflation(self, now: dict[str, float]) -> str | None:
        if "rank/gap" not in now or "features/actor_rank" not in now:
            return None
        limits, gap, rank = self.thresholds, self._typical("rank/gap"), self._typical("features/actor_rank")
        if self._typical("rank/gap_low") > 0 and gap > self._references.get("gap", limits.established_gap):
            self._references |= {"gap": gap, "rank_at_gap": rank}
        gap, rank = self._references.get("gap", math.nan), self._references.get("rank_at_gap", math.nan)
        if now["rank/gap"] < limits.vanished_ratio * gap and now["features/actor_rank"] > limits.inflation_ratio * rank:
            return (
                f"The actor's feature rank rose from {rank:.1f} to {now['features/actor_rank']:.1f} while the "
                f"swing-stance gap fell from {gap:+.2f} to {now['rank/gap']:+.2f}. That is a sign of over-training, "
                "which the reward may not show. Try fewer PPO epochs, or an earlier checkpoint. " + _UNPROVEN
            )
        return ""

    def _dormant(self, now: dict[str, float]) -> str | None:
        shares = {name: now[tag] for name in ("actor", "critic") if (tag := f"features/{name}_dormant") in now}
        if not shares:
            return None
        name = max(shares, key=lambda network: shares[network])
        if shares[name] > self.thresholds.dormant_share:
            return (
                f"{shares[name]:.0%} of the units in the {name}'s last hidden layer are dormant. "
                "Try a lower learning rate, normalised observations, or ELU or LayerNorm in place of plain ReLU."
            )
        return ""

    def _jitter(self, now: dict[str, float], settled: bool) -> str | None:
        limits, tag = self.thresholds, TAPERED_TAG if TAPERED_TAG in now else PLAIN_TAG
        if tag not in now or now.get("jitter/motion_rms", math.inf) < limits.motion_floor:
            return None
        # The two figures keep their references apart: a resumed run may have begun with the plain one.
        share_key, power_key = ("jitter_hann", "power_hann") if tag == TAPERED_TAG else ("jitter", "power")
        if self._typical(tag) < self._references.get(share_key, math.inf):
            power = self._typical("jitter/power")
            self._references |= {share_key: self._typical(tag), power_key: power if power > 0 else 0.0}
        jitter, lowest = now[tag], self._references.get(share_key, math.inf)
        # The share also rises when the stride merely shrinks, so the shaking itself must have grown.
        louder = now.get("jitter/power", math.inf) > limits.jitter_ratio * self._references.get(power_key, 0.0)
        floor = limits.jitter_floor if settled else limits.jitter_loud
        if jitter > limits.jitter_surge * lowest:
            floor = limits.jitter_surge_share * limits.jitter_floor
        if louder and jitter > max(floor, limits.jitter_ratio * lowest):
            return (
                f"Joint jitter rose from {lowest:.1%} to {jitter:.1%} of the joints' power, and may shake a real "
                "robot. Try a stronger action-rate reward, the Lipschitz penalty, or an earlier checkpoint."
            )
        return ""

    def _starved(self, scalars: Mapping[str, float]) -> str | None:
        counts = {phase: scalars[tag] for phase in ("swing", "stance") if (tag := f"rank/count_{phase}") in scalars}
        if not counts:
            return None
        phase = min(counts, key=lambda name: counts[name])
        if math.isnan(scalars.get(f"rank/{phase}", 0.0)) and not math.isnan(scalars.get("rank/global", 0.0)):
            return (
                f"The {phase} phase had only {counts[phase]:.0f} recent states, so the gap cannot be measured. Check "
                "in the footfall picture that the robot steps. A very clean trot does this too: then read the "
                "per-leg ranks, or use more environments."
            )
        return ""

    def _sensors(self, now: dict[str, float]) -> str | None:
        if (share := now.get("sensitivity/all_sensors")) is None:
            return None
        if share < self.thresholds.sensor_share:
            return (
                f"The policy hardly uses its sensors: they have {share:.1%} of its sensitivity, so it may not notice a "
                "push or a slip. Try stronger pushes and wider randomisation, or train without the gait clock."
            )
        return ""

    def _discriminator(self, now: dict[str, float]) -> str | None:
        limits, accuracy = self.thresholds, self._recent.get("amp/accuracy")
        if "amp/style_reward" not in now or not accuracy:
            return None
        early, late = self._halves("amp/style_reward")
        stuck = late < limits.style_floor and late - early < limits.style_progress
        if stuck and fmean(accuracy) > limits.discriminator_accuracy:
            return (
                f"The discriminator has won outright: it is right {fmean(accuracy):.1%} of the time, and the style "
                f"reward is stuck at {late:.2f}, which teaches nothing. Try a larger gradient penalty or a lower "
                "learning rate for it, and check that the robot can follow the clips at the commanded speeds."
            )
        return ""
