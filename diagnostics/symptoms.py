"""What a run's scalars say is wrong with it."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean, median
from typing import NamedTuple

from .jitter import PLAIN_TAG, TAPERED_TAG
from .thresholds import AlarmThresholds

_MEASURED = (
    "rank/global",
    "rank_moving/gap",
    "rank_moving/gap_low",
    "features/actor_rank",
    PLAIN_TAG,
    TAPERED_TAG,
    "jitter/power",
)
_NAMED_JOINTS = 4


class Finding(NamedTuple):
    """One check of one iteration."""

    text: str | None
    """What is wrong; "" if all is well, and None if there was nothing to judge."""
    patience: int
    """How many such findings in a row raise the alarm."""
    clearing: int
    """How many good ones in a row clear it."""


class Symptoms:
    """The checks behind the alarms, and what they remember of earlier iterations."""

    def __init__(self, thresholds: AlarmThresholds) -> None:
        self.thresholds = thresholds
        self.recent: dict[str, list[float]] = {}
        self.references: dict[str, float] = {}

    def examine(self, iteration: int, scalars: Mapping[str, float], last: bool) -> dict[str, Finding]:
        """By the alarm's name. One that is raised for each of several things has that thing after a slash."""
        limits, now = self.thresholds, {tag: float(value) for tag, value in scalars.items() if math.isfinite(value)}
        few, many = limits.patience, limits.window // 2  # to clear what is measured at times, and at every iteration
        surge = now.get("train/kl", 0.0) > limits.kl_surge * self._kl_limit(now)
        found = {
            "kl_blowup": Finding(self._kl(now), 1 if surge else few, many),
            "rate_at_floor": Finding(self._rate(now), limits.rate_patience, many),
            "rising_falls": Finding(self._falls(now), 1, few),
        }
        curricula = [tag for tag in now if tag.startswith("curriculum/")]
        self._remember(now, curricula, limits.stall_window)
        self._remember(now, ["train/reward"], max(2 * limits.stall_window, limits.window))
        if "features/actor_rank" in now:
            self.references.setdefault("first_rank", now["features/actor_rank"])
        if iteration < limits.warmup_iterations:
            return found
        self._remember(now, _MEASURED, few)
        self._remember(now, ("amp/style_reward", "amp/accuracy"), limits.window)
        settled = not self._climbs(limits.window)
        found |= {
            "chatter": Finding(self._chatter(now), limits.chatter_patience, few),
            # A healthy run's margin may dip once, but the last policy is the one that is kept.
            "would_shake": Finding(self._shake(now) if "shake/margin" in scalars else None, 1 if last else 2, 1),
            "rank_collapse": Finding(self._collapse(now), few, few),
            "rank_inflation": Finding(self._inflation(now), few, few),
            "dormant_units": Finding(self._dormant(now), few, few),
            "rising_jitter": Finding(self._jitter(now, settled), few, few),
            "starved_phase": Finding(self._starved(now), limits.starved_patience, few),
            "unused_sensors": Finding(self._sensors(now) if settled else None, few, few),
            "discriminator_won": Finding(self._discriminator(now) if settled else None, few, many),
        }
        for name in (tag.partition("/")[2] for tag in curricula):
            found[f"stalled_curriculum/{name}"] = Finding(self._stalled(name), 1, limits.stall_window)
        return found

    def _remember(self, now: dict[str, float], tags: Iterable[str], length: int) -> None:
        self.recent |= {tag: [*self.recent.get(tag, []), now[tag]][-length:] for tag in tags if tag in now}

    def _typical(self, tag: str) -> float:
        """The median of the last measurements; NaN, which fails every comparison, until there are enough."""
        values = self.recent.get(tag, [])
        return median(values) if len(values) >= self.thresholds.patience else math.nan

    def _halves(self, tag: str, window: int) -> tuple[float, float]:
        """Means of the older and the newer half of the window; NaN until it is full."""
        values = self.recent.get(tag, [])[-window:]
        if len(values) < max(window, 2):
            return math.nan, math.nan
        return fmean(values[: len(values) // 2]), fmean(values[len(values) // 2 :])

    def _climbs(self, window: int) -> bool:
        """Whether the reward has gained in the window, or it is too early to tell."""
        early, late = self._halves("train/reward", window)
        return "train/reward" in self.recent and not late - early <= self.thresholds.climbing_gain * abs(late)

    def _kl_limit(self, now: dict[str, float]) -> float:
        return max(self.thresholds.kl_limit, self.thresholds.kl_ratio * now.get("train/kl_target", 0.0))

    def _kl(self, now: dict[str, float]) -> str | None:
        if (kl := now.get("train/kl")) is None:
            return None
        if kl <= self._kl_limit(now):
            return ""
        usual = f"its target is {now['train/kl_target']:.2g}" if "train/kl_target" in now else "0.01 to 0.05 is usual"
        return f"The KL divergence has blown up to {kl:.3g}, where {usual}: such updates undo what was learnt."

    def _rate(self, now: dict[str, float]) -> str | None:
        # Without a target the rate is the user's own, and late in a schedule it shrinks on purpose.
        if not {"train/learning_rate", "train/kl_target"} <= now.keys() or now.get("train/step_scale", 1.0) < 0.5:
            return None
        if now["train/learning_rate"] > 2 * self.thresholds.rate_floor:  # it may bounce one notch off the floor
            return ""
        return (
            f"The learning rate is pinned at its floor of {self.thresholds.rate_floor:g}, since larger steps overshoot "
            f"the KL target of {now['train/kl_target']:.2g}. The policy has all but stopped learning."
        )

    def _falls(self, now: dict[str, float]) -> str | None:
        """Of the trial, since in training the pushes and the ground grow until robots fall."""
        if (falls := now.get("trial/falls")) is None:
            return None
        limits, fewest = self.thresholds, self.references.get("falls", math.inf)
        if falls < fewest and now.get("jitter/motion_rms", math.inf) >= limits.motion_floor:
            self.references["falls"] = falls
        if falls - fewest < limits.falls_rise:
            return ""
        return f"Without noise or pushes, {falls:.0%} of the robots now fall within seconds, where {fewest:.0%} did."

    def _stalled(self, name: str) -> str | None:
        limits, shares = self.thresholds, self.recent[f"curriculum/{name}"]
        enough = {"pushes": limits.far_enough_pushes, "terrain": limits.far_enough_terrain}.get(name, limits.far_enough)
        if shares[-1] > enough or shares[-1] - min(shares) >= limits.stall_gain:
            return ""
        # A robot that is still learning to stay up, or to walk at all, rightly holds its curricula back.
        if len(shares) < limits.stall_window or self._climbs(len(self.recent.get("train/reward", []))):
            return None
        return (
            f"The curriculum of {name} has stalled at {shares[-1]:.0%} of its full value: it has not grown in "
            f"{limits.stall_window} iterations, so the policy is not meeting what it was meant to learn."
        )

    def _chatter(self, now: dict[str, float]) -> str | None:
        if (chatter := now.get("chatter/overall")) is None:
            return None
        if chatter <= self.thresholds.chatter_limit:
            return ""
        return (
            f"The policy shakes {_worst_joints(now, 'chatter_joint/')} at {now.get('chatter/frequency', math.nan):.1f} "
            f"Hz: its chatter is {chatter:.2f} rad, where a smooth gait has a few hundredths."
        )

    def _shake(self, now: dict[str, float]) -> str:
        """A robot that merely falls has no frequency, and one that never rests has no margin."""
        margin, least = now.get("shake/margin", math.inf), self.thresholds.shake_margin
        if "shake/frequency" not in now or margin > least - 1e-6:  # a log holds float32
            return ""
        cause = f"A delay of {1000 * margin:.0f} ms would make the policy shake" if margin else "The policy shakes"
        return (
            f"{cause} {_worst_joints(now, 'shake_joint/')} at {now['shake/frequency']:.1f} Hz. "
            f"A real robot needs a shake margin of {1000 * least:.0f} ms."
        )

    def _collapse(self, now: dict[str, float]) -> str | None:
        limits, change = self.thresholds, ""
        names = {"features/actor_rank": "The actor's feature rank", "rank/global": "The policy's rank"}
        if not names.keys() & now.keys():
            return None
        if now.get("rank/global", math.inf) < limits.collapse_floor * now.get("rank/max", 0.0):
            change = f"The policy's rank is {now['rank/global']:.1f} of a possible {now['rank/max']:.0f}"
        # A wide layer sheds directions that its few actions never needed, so a rank above their number is not judged.
        if now.get("features/actor_rank", 0.0) > now.get("rank/max", math.inf):
            now = {tag: value for tag, value in now.items() if tag != "features/actor_rank"}
        rank, first = now.get("features/actor_rank", math.inf), self.references.get("first_rank", 0.0)
        if rank < limits.collapse_floor * first:
            change = f"The actor's feature rank fell from {first:.1f} to {rank:.1f}"
        for tag, name in names.items():
            if self._typical(tag) > self.references.get(tag, 0.0):
                self.references[tag] = self._typical(tag)
            if now.get(tag, math.inf) < limits.collapse_ratio * self.references.get(tag, 0.0):
                change = f"{name} fell from {self.references[tag]:.1f} to {now[tag]:.1f}"
        return change and f"{change}: the policy responds along only a few directions."

    def _inflation(self, now: dict[str, float]) -> str | None:
        tags = "rank_moving/gap", "features/actor_rank"
        if not now.keys() >= set(tags):
            return None
        limits, (gap, rank), (gap_now, rank_now) = self.thresholds, map(self._typical, tags), (now[tag] for tag in tags)
        if self._typical("rank_moving/gap_low") > 0 and gap > self.references.get("moving_gap", limits.established_gap):
            self.references |= {"moving_gap": gap, "rank_at_gap": rank}
        gap, rank = self.references.get("moving_gap", math.nan), self.references.get("rank_at_gap", math.nan)
        if gap_now < limits.vanished_ratio * gap and rank_now > limits.inflation_ratio * rank:
            return (
                f"The actor's feature rank rose from {rank:.1f} to {rank_now:.1f} while the gap of moving robots fell "
                f"from {gap:+.2f} to {gap_now:+.2f}. That may be over-training, but this alarm is unproven: it has "
                "missed runs that were broken on purpose."
            )
        return ""

    def _dormant(self, now: dict[str, float]) -> str | None:
        shares = {name: now[tag] for name in ("actor", "critic") if (tag := f"features/{name}_dormant") in now}
        if not shares:
            return None
        name = max(shares, key=lambda network: shares[network])
        if shares[name] > self.thresholds.dormant_share:
            return f"{shares[name]:.0%} of the units in the {name}'s last hidden layer are dormant."
        return ""

    def _jitter(self, now: dict[str, float], settled: bool) -> str | None:
        limits, tag = self.thresholds, TAPERED_TAG if TAPERED_TAG in now else PLAIN_TAG
        if "chatter/overall" in now or tag not in now or now.get("jitter/motion_rms", math.inf) < limits.motion_floor:
            return None
        # The two figures keep their references apart: a resumed run may have begun with the plain one.
        share_key, power_key = ("jitter_hann", "power_hann") if tag == TAPERED_TAG else ("jitter", "power")
        if self._typical(tag) < self.references.get(share_key, math.inf):
            power = self._typical("jitter/power")
            self.references |= {share_key: self._typical(tag), power_key: power if power > 0 else 0.0}
        jitter, lowest = now[tag], self.references.get(share_key, math.inf)
        # The share also rises when the stride merely shrinks, so the shaking itself must have grown.
        louder = now.get("jitter/power", math.inf) > limits.jitter_ratio * self.references.get(power_key, 0.0)
        floor = limits.jitter_floor if settled else limits.jitter_loud
        if jitter > limits.jitter_surge * lowest:
            floor = limits.jitter_surge_share * limits.jitter_floor
        if louder and jitter > max(floor, limits.jitter_ratio * lowest):
            return f"Joint jitter rose from {lowest:.1%} to {jitter:.1%} of the joints' power."
        return ""

    def _starved(self, now: dict[str, float]) -> str | None:
        if (share := now.get("rank_moving/least_lift_share")) is None:
            return None
        if share < self.thresholds.lift_share:
            return f"The robots take no steps: told to move, they have one foot up for only {share:.1%} of the time."
        return ""

    def _sensors(self, now: dict[str, float]) -> str | None:
        if (share := now.get("sensitivity/all_sensors")) is None:
            return None
        if share < self.thresholds.sensor_share:
            return (
                f"The policy hardly uses its sensors: they have {share:.1%} of its sensitivity, so it may not notice a "
                "push or a slip."
            )
        return ""

    def _discriminator(self, now: dict[str, float]) -> str | None:
        limits, accuracy = self.thresholds, self.recent.get("amp/accuracy")
        if "amp/style_reward" not in now or not accuracy:
            return None
        early, late = self._halves("amp/style_reward", limits.window)
        stuck = late < limits.style_floor and late - early < limits.style_progress
        if stuck and fmean(accuracy) > limits.discriminator_accuracy:
            return (
                f"The discriminator has won outright: it is right {fmean(accuracy):.1%} of the time, and the style "
                f"reward is stuck at {late:.2f}, which teaches nothing."
            )
        return ""


def _worst_joints(now: Mapping[str, float], family: str) -> str:
    """The names in a family of tags whose values are at least half of the largest, worst first."""
    values = {tag.removeprefix(family): value for tag, value in now.items() if tag.startswith(family)}
    names = sorted((name for name in values if 2 * values[name] >= max(values.values())), key=lambda n: -values[n])
    more = f" and {len(names) - _NAMED_JOINTS} more" if len(names) > _NAMED_JOINTS else ""
    return ", ".join(names[:_NAMED_JOINTS]) + more or "its joints"
