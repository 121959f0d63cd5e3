"""The settings of the task of getting up."""

from dataclasses import dataclass

from ...core.options import option
from ..settings import TaskSettings


@dataclass
class GetupConfig(TaskSettings):
    upright_starts: float = option(0.2, "Share of training's episodes that start nearly standing.", 0, 1)
    name = "getup"
    episode_seconds = 3.0
    history = 2
    rewards = {
        "getup_upright": 1.0,
        "getup_height": 1.0,
        "getup_pose": 1.0,
        "past_range": -0.1,
        "action_rate": -0.02,
        "torque": -0.2,
        "base_wobble": -0.001,
    }
