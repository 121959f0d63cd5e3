"""What each figure of a report is called, its unit, and which way is better."""

from dataclasses import dataclass

from ..jitter import PLAIN_TAG, TAPERED_TAG


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str = ""
    better: int = 0  # 1 if higher is better, -1 if lower is, and 0 if neither is known to be

    @property
    def scale(self) -> str:
        """Such as "m/s; lower is better"."""
        return "; ".join(filter(None, [self.unit, ("", "higher is better", "lower is better")[self.better]]))

    @property
    def label(self) -> str:
        return f"{self.name} ({self.scale})" if self.scale else self.name

    @property
    def words(self) -> str:
        """Its name within a sentence."""
        name = self.name.removeprefix("Untapered ")
        return name if name[1:2].isupper() else name[:1].lower() + name[1:]

    @property
    def symbol(self) -> str:
        """The unit, unless that is a description."""
        return self.unit if self.unit in _SYMBOLS else ""

    def with_unit(self, number: str) -> str:
        return f"{number} {self.symbol}".rstrip()


_GAP, _JITTER = "rank in swing − stance", "share of power over 10 Hz"
_SYMBOLS = ("m", "s", "m/s", "rad", "rad/s", "rad²", "rad/s³", "N m/s")
COST, SECONDS = "inference/multiply_adds", "train/seconds"
TALLIES = ("passed", "walks", "roadworthy")
"""The figures that are 0 or 1 in each run."""
FIGURES = {  # in the order of the page
    "passed": Figure("Passes its test"),
    "walks": Figure("Walks"),
    "roadworthy": Figure("Roadworthy"),
    "success_rate": Figure("Success rate", "share of tries", 1),
    "highest_step_up": Figure("Step climbed", "m", 1),
    "highest_step_down": Figure("Step descended", "m", 1),
    "transfer_margin": Figure("Transfer margin", "severity of simulated faults", 1),
    "push_margin": Figure("Push margin", "m/s", 1),
    "latency_margin": Figure("Latency margin", "s", 1),
    "shake_margin": Figure("Shake margin", "s", 1),
    "steady_error": Figure("Steady error", "the worst, as a share of its bound", -1),
    "velocity_rmse": Figure("Tracking error", "m/s", -1),
    "body_error": Figure("Body position error", "m", -1),
    "touchdown_speed": Figure("Touchdown speed", "m/s", -1),
    "chatter": Figure("Chatter", "rad", -1),
    "cost_of_transport": Figure("Cost of transport", "", -1),
    "yaw_rate_rmse": Figure("Yaw rate error", "rad/s", -1),
    "fall_rate": Figure("Fall rate", "share of robots", -1),
    TAPERED_TAG: Figure("Jitter", _JITTER, -1),
    PLAIN_TAG: Figure("Untapered jitter", _JITTER, -1),
    "jitter/segment_standing": Figure("Untapered jitter, standing", _JITTER, -1),
    "jitter/segment_forward": Figure("Untapered jitter, forward", _JITTER, -1),
    "jitter/segment_backward": Figure("Untapered jitter, backward", _JITTER, -1),
    "jitter/fast": Figure("Jitter at the physics rate", _JITTER, -1),
    "jitter/power": Figure("Power over 10 Hz", "rad²", -1),
    "jitter/jerk": Figure("RMS jerk", "rad/s³", -1),
    "jitter/action_second_difference": Figure("RMS second difference of actions", "", -1),
    "jitter/torque_rate": Figure("RMS torque rate", "N m/s", -1),
    "shake/margin": Figure("Shake margin in training", "s", 1),
    "chatter/overall": Figure("Chatter in training", "rad", -1),
    "rank_moving/gap": Figure("Gap of moving robots", _GAP),
    "rank_moving/legs_gap": Figure("Per-leg gap", _GAP),
    "rank/gap": Figure("Swing-stance gap", f"{_GAP}; neither sign is known to be better"),
    "rank/swing": Figure("Rank in swing", "effective rank"),
    "rank/stance": Figure("Rank in stance", "effective rank"),
    "rank_sensors/gap": Figure("Gap, sensor inputs only", _GAP),
    "rank_per_std/gap": Figure("Gap, per standard deviation", _GAP),
    "rank_raw/gap": Figure("Gap, by raw input", _GAP),
    "rank_no_normalizer/gap": Figure("Gap, normaliser left out", _GAP),
    "sensitivity/all_sensors": Figure("Sensitivity to the sensors", "share of the total"),
    "features/actor_rank": Figure("Actor's feature rank", "effective rank"),
    "features/actor_rank_share": Figure("Actor's feature rank", "share of its width"),
    "features/actor_dormant": Figure("Actor's dormant units", "share", -1),
    "features/critic_rank": Figure("Critic's feature rank", "effective rank"),
    "trial/tracking_error": Figure("Tracking error in trials", "m/s", -1),
    "trial/falls": Figure("Fall rate in trials", "share of robots", -1),
    "train/reward": Figure("Reward", "per step", 1),
    "train/tracking_error": Figure("Tracking error in training", "m/s", -1),
    "train/episode_seconds": Figure("Episode length", "s"),
    "amp/style_reward": Figure("Style reward", "per step", 1),
    SECONDS: Figure("Training time", "s", -1),
    COST: Figure("Cost of inference", "multiply-adds an action", -1),
}


def figure(key: str) -> Figure:
    """A figure of the user's own goes by its key."""
    return FIGURES.get(key) or Figure(key)
