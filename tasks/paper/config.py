"""The settings of the paper's task. Its commands, randomisation and PPO are in `configs/recipes/paper.yaml`."""

from dataclasses import dataclass

from ..velocity.config import TaskConfig

_OBSERVED = ["base_velocity", "gyro", "gravity", "command", "joint_pos", "joint_vel", "last_action"]
_STEP = 0.02  # s; Isaac Lab's weights are per second
_WEIGHTS = {
    "paper_gait": 10,
    "paper_linear": 5,
    "paper_yaw": 5,
    "paper_air_time": 5,
    "paper_clearance": 0.5,
    "paper_smoothness": -1,
    "paper_time_variance": -1,
    "paper_base_motion": -2,
    "paper_orientation": -3,
    "paper_slip": -0.5,
    "paper_posture": -0.7,
    "paper_joint_velocity": -0.01,
    "paper_torque": -5e-4,
    "paper_acceleration": -1e-4,
}


@dataclass
class PaperConfig(TaskConfig):
    name = "paper"
    episode_seconds = 20.0
    clock = False
    history = 1
    actor_obs = _OBSERVED
    critic_obs = _OBSERVED
    fall_penalty = 0.0
    rewards = {name: round(weight * _STEP, 8) for name, weight in _WEIGHTS.items()}
