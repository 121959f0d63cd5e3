"""The settings of the tracking task."""

from dataclasses import dataclass

from ...core.options import option, section
from ...motion.options import ReadOptions
from ..settings import SENSORS, TaskSettings


@dataclass
class TrackingConfig(TaskSettings):
    clip: str | None = option(None, "The file of the clip to follow.", path=True)
    warm_start: int = option(
        16, "Rounds of imitating the clip's plan before PPO, if its file has one.", 0, 200, inherited=False
    )
    read: ReadOptions = section(ReadOptions, inherited=False)
    name = "tracking"
    history = 1
    fall_penalty = 0.0
    actor_obs = ["command", "clip_orientation", *SENSORS]
    critic_obs = [*actor_obs, "clip_bodies", "clip_progress", "base_velocity", "foot_contact", "physics"]
    rewards = {
        "clip_trunk_position": 0.5,
        "clip_trunk_orientation": 0.5,
        "clip_body_positions": 1.0,
        "clip_body_orientations": 1.0,
        "clip_linear_velocities": 1.0,
        "clip_angular_velocities": 1.0,
        "action_change": -0.1,
        "past_range": -10.0,
    }
