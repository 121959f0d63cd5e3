"""The settings that every task has. A task's own class adds to `TaskSettings`, and may change its defaults."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from ..core.options import Group, NoEffect, option, section
from ..robots.physics import PhysicsConfig

Range = tuple[float, float]

NEEDS_CLOCK = ("gait_contact", "gait_height", "low_step")  # rewards
STYLE_ALONE = NoEffect("with amp.weight=1", lambda c: c.amp.weight == 1)
NO_RAMP = NoEffect("with task.ramp=0", lambda c: not c.task.ramp)
_OFF = [NoEffect("with task.randomization.enabled=false", lambda c: not c.task.randomization.enabled)]
_FLAT = NoEffect("on a flat floor (see task.terrain.kinds)", lambda c: not c.task.terrain.kinds)


def _without(kind: str) -> list[NoEffect]:
    return [_FLAT, NoEffect(f"without '{kind}' in task.terrain.kinds", lambda c: kind not in c.task.terrain.kinds)]


_NO_MAP = [NoEffect("without 'map' in task.terrain.kinds", lambda c: "map" not in c.task.terrain.kinds)]


@dataclass
class RandomizationConfig(Group):
    enabled: bool = option(True, "Randomise at all; off also removes pushes and observation noise.")
    friction: Range = option((0.4, 1.25), "Sliding friction of every contact.", 0.01, 10, no_effect=_OFF)
    link_mass: Range = option((0.9, 1.1), "Factor on each link's mass and inertia.", 0.1, 10, no_effect=_OFF)
    payload: Range = option((-0.03, 0.1), "Mass added to the base, as a share of the robot's.", -0.5, 5, no_effect=_OFF)
    com_shift: float = option(
        0.05, "Largest shift of the base's centre of mass, in leg lengths per axis.", 0, 1, no_effect=_OFF
    )
    gains: Range = option((0.85, 1.15), "Factor on each joint's kp and kd.", 0.1, 10, no_effect=_OFF)
    delay: Range = option((0.0, 0.035), "Action delay, s, rounded to physics steps.", 0, 0.2, no_effect=_OFF)
    push_speed: float = option(
        1.5, "Largest change of the base's planar velocity in a push, m/s per axis.", 0, 10, no_effect=_OFF
    )
    push_every: Range = option((1.5, 4.0), "Time between pushes, s.", 0.1, 1e4, no_effect=_OFF)
    noise: float = option(1.0, "Factor on the actor's observation noise.", 0, 100, no_effect=_OFF)
    damping: Range = option((0.0, 1.2), "Factor on the joints' passive damping.", 0, 100, no_effect=_OFF)
    joint_friction: Range = option((0.0, 1.5), "Factor on the joints' dry friction.", 0, 100, no_effect=_OFF)
    armature: Range = option((0.9, 1.3), "Factor on the joints' armature.", 0.1, 10, no_effect=_OFF)
    strength: Range = option((0.85, 1.1), "Factor on the motors' torque limits.", 0.05, 10, no_effect=_OFF)
    torsion: Range = option((0.1, 1.4), "Factor on torsional and rolling friction.", 0.01, 100, no_effect=_OFF)
    encoder_offset: float = option(0.03, "Largest offset of each encoder, rad.", 0, 1, no_effect=_OFF)
    imu_tilt: float = option(2.0, "Largest roll and pitch of the IMU's mounting, degrees.", 0, 45, no_effect=_OFF)
    gyro_bias: float = option(0.02, "Largest bias of the gyro, rad/s per axis.", 0, 10, no_effect=_OFF)
    push_ramp: float = option(
        50.0,
        "Pushes grow from nothing over this much of each robot's training, in simulated s.",
        0,
        1e9,
        no_effect=_OFF,
    )
    push_falls: float = option(
        0.0,
        "Each robot's pushes start small, and grow until this share of them make it fall. 0: they do not adapt.",
        0,
        0.9,
        no_effect=_OFF,
    )


@dataclass
class TerrainConfig(Group):
    kinds: list[Literal["rough", "slopes", "stairs", "boxes", "map"]] = option(
        [], "Kinds of terrain; none is a flat floor."
    )
    levels: int = option(6, "Curriculum levels, from flat to the full difficulty.", 1, 20, no_effect=[_FLAT])
    roughness: float = option(
        0.05, "Peak-to-peak height of rough ground at the last level, m.", 0, 1, no_effect=_without("rough")
    )
    slope: float = option(18.0, "Slope at the last level, degrees.", 0, 60, no_effect=_without("slopes"))
    stair_height: float = option(0.1, "Stair height at the last level, m.", 0, 1, no_effect=_without("stairs"))
    stair_depth: float = option(0.3, "Stair depth, m.", 0.1, 1, no_effect=_without("stairs"))
    box_height: float = option(
        0.1, "Height of the tallest boxes at the last level, m.", 0, 1, no_effect=_without("boxes")
    )
    height_map: str | None = option(
        None, "Your own ground, seen from above: a greyscale picture or a 2-D `.npy`.", path=True, no_effect=_NO_MAP
    )
    map_length: float | None = option(None, "Its length from left to right, along x, m.", 1, 50, no_effect=_NO_MAP)
    map_height: float | None = option(
        None, "From its lowest to its highest point, m. Null: its values are metres.", 1e-3, 10, no_effect=_NO_MAP
    )
    resolution: float = option(0.05, "Spacing of the height field's samples, m.", 0.02, 0.5, no_effect=[_FLAT])


def reward_weights(weights: dict[str, float], *no_effect: NoEffect) -> dict[str, float]:
    """The `rewards` field of a task's settings, with these defaults."""
    doc = "Weight of each reward term; 0 turns it off. Set one as `task.rewards.NAME=WEIGHT`."
    return option(weights, doc, -1e6, 1e6, no_effect=[STYLE_ALONE, *no_effect], resumable=True)


SENSORS = ("gyro", "gravity", "joint_pos", "joint_vel", "last_action")
PRIVILEGED = ("base_velocity", "base_height", "foot_contact", "foot_height", "physics", "height_scan")


@dataclass
class TaskSettings(Group):
    generates_gaits: ClassVar[bool] = False  # whether the keys of the gait generator and its teacher, under `amp`, act

    name: str = option("velocity", "The task: a built-in one, or one that `modules` register.")
    episode_seconds: float = option(12.0, "Length of an episode, s.", 0.05, 1e4)
    action: Literal["position", "impedance"] = option(
        "position", "Actions are joint targets, or foot targets under impedance control with gravity compensation."
    )
    history: int = option(3, "Frames of sensor readings that the actor sees; 1 for the GRU, unless stated.", 1, 50)
    actor_obs: list[str] = option(["command", *SENSORS], "The actor's observations.")
    critic_obs: list[str] = option(
        ["command", *SENSORS, *PRIVILEGED], "The critic's observations, which have no noise and no history."
    )
    rewards: dict[str, float] = reward_weights({})
    fall_penalty: float = option(
        5.0, "Subtracted from the reward when an episode fails.", 0, 1e6, no_effect=[STYLE_ALONE]
    )
    ramp: float = option(
        0.0,
        "`fall_penalty` and the `ramped` rewards grow from nothing, as the square of time, over this many simulated s.",
        0,
        1e9,
    )
    ramped: list[str] = option([], "The rewards that grow so.", no_effect=[NO_RAMP])
    contact_bodies: list[str] = option(
        [], "Bodies, or patterns such as `*_thigh`, whose contact with the ground terms read as `State.body_force`."
    )
    physics: PhysicsConfig = section(PhysicsConfig)
    randomization: RandomizationConfig = section(RandomizationConfig)
    terrain: TerrainConfig = section(TerrainConfig)

    def commands_from_clips(self) -> bool:
        """Whether `amp.clips` are read even without a style reward."""
        return False
