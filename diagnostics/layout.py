"""What TensorBoard shows first, and the charts of its Custom Scalars tab."""

from collections.abc import Mapping

from .jitter import TAPERED_TAG

_HEADLINES = {
    "train/reward": "reward",
    "amp/style_reward": "style_reward",
    "trial/tracking_error": "tracking_error",
    "trial/falls": "falls",
    "trial/touchdown_speed": "touchdown_speed",
    "trial/cost_of_transport": "cost_of_transport",
    "chatter/overall": "chatter",
    "shake/margin": "shake_margin",
    "rank_moving/gap": "gap_moving",
    "rank_moving/legs_gap": "gap_legs",
    "rank/global": "policy_rank",
    "features/actor_rank_share": "feature_rank_share",
    "features/actor_dormant": "dormant_share",
    "sensitivity/all_sensors": "sensor_share",
}


def headline_scalars(scalars: Mapping[str, float]) -> dict[str, float]:
    """Copies of those of the main tags that `scalars` has, under `0_overview/`, which TensorBoard sorts first.

    Jitter is among them only where the joint targets are not known, so that there is no chatter.
    """
    headlines = _HEADLINES if "chatter/overall" in scalars else _HEADLINES | {TAPERED_TAG: "jitter"}
    return {f"0_overview/{name}": scalars[tag] for tag, name in headlines.items() if tag in scalars}


def tensorboard_layout() -> dict[str, dict[str, list]]:
    """The argument for `SummaryWriter.add_custom_scalars`."""

    def lines(*patterns: str) -> list:
        return ["Multiline", [f"^{pattern}$" for pattern in patterns]]

    def gap(prefix: str) -> list:
        return ["Margin", [f"{prefix}/gap", f"{prefix}/gap_low", f"{prefix}/gap_high"]]

    return {
        "Learning": {
            "KL divergence and its target": lines("train/kl", "train/kl_target"),
            "Clip fraction and explained variance": lines("train/clip_fraction", "train/explained_variance"),
            "Curricula, as shares of their full values": lines("curriculum/.*"),
        },
        "Shaking": {
            "Chatter by joint": lines("chatter_joint/.*"),
            "Frequencies": lines("(chatter|shake)/frequency"),
        },
        "Phase rank": {
            "Swing and stance": lines("rank/swing", "rank/stance", "rank/global"),
            "Gap with its 95% interval": gap("rank"),
            "Gap beside shuffled labels": lines("rank/gap", "rank/gap_null"),
            "States per phase": lines("rank/count_.*"),
        },
        "Checks on the gap": {
            "Moving robots: swing and stance": lines("rank_moving/swing", "rank_moving/stance"),
            "Moving robots: gap with its 95% interval": gap("rank_moving"),
            "Gap by definition": lines("rank(_moving|_sensors|_raw|_per_std|_per_state|_no_normalizer)?/gap"),
            "Sensor inputs: gap with its 95% interval": gap("rank_sensors"),
            "Gap by foot": lines("rank_foot/.*_gap"),
            "Gap by leg": lines("rank_leg/.*_gap", "rank_moving/legs_gap"),
        },
        "Features": {
            "Actor ranks": lines("features/actor_(rank|pca_rank|srank)"),
            "Critic ranks": lines("features/critic_(rank|pca_rank|srank)"),
            "Rank as a share of the width": lines("features/.*_rank_share"),
            "Dormant share": lines("features/.*_dormant"),
            "Weight norms": lines("features/.*_(weight|head)_norm"),
            "Pre-activation norms": lines("features/.*_preactivation_norm"),
            "Jacobian norms": lines("features/.*_jacobian_norm"),
            "Sensitivity by input": lines("sensitivity/.*"),
        },
        "Jitter": {
            "Share of power above 10 Hz": lines("jitter/(joint|fast)(_hann)?"),
            "Power above 10 Hz": lines("jitter/(fast_)?power"),
            "By joint": lines("jitter_joint/.*"),
        },
        "Reward and style": {
            "Reward": lines("train/reward", "amp/style_reward"),
            "Discriminator": lines("amp/score_policy", "amp/score_reference", "amp/accuracy"),
        },
    }
