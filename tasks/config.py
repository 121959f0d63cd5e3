"""The settings of the velocity-tracking task."""

from dataclasses import dataclass
from typing import Literal

from ..core.schema import option, section
from ..robots.physics import PhysicsConfig

Range = tuple[float, float]


@dataclass
class CommandConfig:
    forward: Range = option((-1.1, 1.1), "Forward velocity commands, m/s.", -10, 10)
    sideways: Range = option((-0.6, 0.6), "Sideways velocity commands, m/s.", -10, 10)
    yaw: Range = option((-1.1, 1.1), "Yaw rate commands, rad/s.", -10, 10)
    standing: float = option(0.05, "Share of commands that say stand still.", 0, 1)
    hold: Range = option((2.0, 6.0), "How long a command lasts, s.", 0.1, 1e4)
    from_clips: bool = option(False, "Draw commands from the reference clips' own velocities, not from the ranges.")


@dataclass
class RandomizationConfig:
    enabled: bool = option(True, "Randomise at all; off also removes pushes and observation noise.")
    friction: Range = option((0.4, 1.25), "Sliding friction of every contact.", 0.01, 10)
    link_mass: Range = option((0.9, 1.1), "Factor on each link's mass and inertia.", 0.1, 10)
    payload: Range = option((-0.03, 0.1), "Mass added to the base, as a share of the robot's.", -0.5, 5)
    com_shift: float = option(0.05, "Largest shift of the base's centre of mass, in leg lengths per axis.", 0, 1)
    gains: Range = option((0.85, 1.15), "Factor on each joint's kp and kd.", 0.1, 10)
    delay: Range = option((0.0, 0.015), "Action delay, s, rounded to physics steps.", 0, 0.2)
    push_speed: float = option(0.4, "Largest change of the base's planar velocity in a push, m/s per axis.", 0, 10)
    push_every: Range = option((3.0, 8.0), "Time between pushes, s.", 0.1, 1e4)
    noise: float = option(1.0, "Factor on the actor's observation noise.", 0, 100)


@dataclass
class TerrainConfig:
    kinds: list[Literal["rough", "slopes", "stairs"]] = option([], "Kinds of terrain; none is a flat floor.")
    levels: int = option(6, "Curriculum levels, from flat to the full difficulty.", 1, 20)
    roughness: float = option(0.05, "Peak-to-peak height of rough ground at the last level, m.", 0, 1)
    slope: float = option(18.0, "Slope at the last level, degrees.", 0, 60)
    stair_height: float = option(0.1, "Stair height at the last level, m.", 0, 1)
    stair_depth: float = option(0.3, "Stair depth, m.", 0.1, 1)
    resolution: float = option(0.05, "Spacing of the height field's samples, m.", 0.02, 0.5)


@dataclass
class StrideConfig:
    period: float | None = option(None, "The gait clock's stride, s. Null: that of the clips or of the gait.", 0.1, 10)
    duty: float | None = option(None, "Share of a stride that a foot is down. Null: the same.", 0.05, 0.95)
    height: float | None = option(None, "How high a foot lifts, m, before `amp.lift`. Null: the same.", 0.001, 2)
    rear_lag: float | None = option(
        None, "A rear foot lands this much of a stride after the one before it; a trot has 0.5. Null: the same.", 0, 1
    )


@dataclass
class TaskConfig:
    episode_seconds: float = option(12.0, "Length of an episode, s.", 0.05, 1e4)
    action: Literal["position", "impedance"] = option(
        "position", "Actions are joint targets, or foot targets under impedance control with gravity compensation."
    )
    clock: bool | None = option(
        None, "Give the policy a gait clock and reward keeping to it. Null: on, unless `amp.clips` share no rhythm."
    )
    history: int = option(3, "Frames of sensor readings that the actor sees.", 1, 50)
    actor_obs: list[str] = option(
        ["command", "clock", "gyro", "gravity", "joint_pos", "joint_vel", "last_action"], "The actor's observations."
    )
    critic_obs: list[str] = option(
        [
            *("command", "clock", "gyro", "gravity", "joint_pos", "joint_vel", "last_action"),
            *("base_velocity", "base_height", "foot_contact", "foot_height", "physics", "height_scan"),
        ],
        "The critic's observations, which have no noise and no history.",
    )
    rewards: dict[str, float] = option(
        {
            "track_linear": 0.7,
            "track_yaw": 0.3,
            "gait_contact": -0.3,
            "gait_height": -0.3,
            "upright": -2.0,
            "base_height": -3.0,
            "base_wobble": -0.01,
            "foot_slip": -0.05,
            "posture": -0.1,
            "joint_limits": -1.0,
            "action_rate": -0.02,
            "torque": -0.2,
            "inertial_power": -0.05,
        },
        "Weight of each reward term; 0 turns it off. Set one as `task.rewards.NAME=WEIGHT`.",
        -1e6,
        1e6,
    )
    fall_penalty: float = option(5.0, "Subtracted from the reward when the robot falls.", 0, 1e6)
    reference_starts: float = option(0.8, "Share of episodes that start from a frame of a reference clip.", 0, 1)
    stride: StrideConfig = section(StrideConfig)
    physics: PhysicsConfig = section(PhysicsConfig)
    commands: CommandConfig = section(CommandConfig)
    randomization: RandomizationConfig = section(RandomizationConfig)
    terrain: TerrainConfig = section(TerrainConfig)
