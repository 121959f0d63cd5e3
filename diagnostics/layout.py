"""The charts of TensorBoard's Custom Scalars tab."""


def tensorboard_layout() -> dict[str, dict[str, list]]:
    """The argument for `SummaryWriter.add_custom_scalars`."""

    def lines(*patterns: str) -> list:
        return ["Multiline", [f"^{pattern}$" for pattern in patterns]]

    def gap(prefix: str) -> list:
        return ["Margin", [f"{prefix}/gap", f"{prefix}/gap_low", f"{prefix}/gap_high"]]

    return {
        "Phase rank": {
            "Swing and stance": lines("rank/swing", "rank/stance", "rank/global"),
            "Gap with its 95% interval": gap("rank"),
            "Gap beside shuffled labels": lines("rank/gap", "rank/gap_null"),
            "States per phase": lines("rank/count_.*"),
        },
        "Checks on the gap": {
            "Moving robots: swing and stance": lines("rank_moving/swing", "rank_moving/stance"),
            "Moving robots: gap with its 95% interval": gap("rank_moving"),
            "Gap by definition": lines("rank(_moving|_per_std|_per_state)?/gap"),
            "Gap by foot": lines("rank_foot/.*_gap"),
            "Gap by leg": lines("rank_leg/.*_gap"),
        },
        "Features": {
            "Actor ranks": lines("features/actor_(rank|pca_rank|srank)"),
            "Critic ranks": lines("features/critic_(rank|pca_rank|srank)"),
            "Dormant share": lines("features/.*_dormant"),
            "Weight norms": lines("features/.*_(weight|head)_norm"),
            "Jacobian norms": lines("features/.*_jacobian_norm"),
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
