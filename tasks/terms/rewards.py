"""Reward terms. Each maps the state to one number per environment; its sign comes from its weight.

Lengths and torques are in the robot's own units (its height, its gains), so one set of weights fits many robots.
"""

from typing import TypeVar

import numpy as np

from ...core.registry import Registry
from ...motion.gaits import foot_lift
from ...robots.anatomy import posed
from ...robots.gains import GRAVITY
from ..state import CONTACT_FORCE, State
from .base import Reader, Stateful
from .observations import mean_linear_error, mean_yaw_error

T = TypeVar("T", bound=Reader | type[Stateful])
REWARDS = Registry[Reader | type[Stateful]]("reward")


def reward(term: T) -> T:
    """Register a function `State -> (N,)` or a `Stateful` class under its name, for `task.rewards.NAME=WEIGHT`."""
    REWARDS.add(term, term)
    return term


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", values, values)


def _closeness(squared_error: np.ndarray, width: float) -> np.ndarray:
    """1 at no error. The wide half shows the way from afar; the narrow half pays for precision."""
    return 0.5 * (np.exp(squared_error * (-1 / width**2)) + np.exp(squared_error * (-6 / width**2)))


def _fall_speed(s: State) -> float:
    """The robot's unit of speed, sqrt(g height), m/s."""
    return (GRAVITY * s.robot.height) ** 0.5


def _step_height(s: State) -> float:
    """How high the gait clock lifts a foot, m."""
    return s.robot.step_height * (s.gait.lift if s.gait else 1)


def _at_rest(s: State) -> np.ndarray:
    """1 for a robot that is told to stand and does. It falls to 0 as a push or a stop makes steps necessary."""
    return (1 - s.moving) * np.exp(_squares(s.kinematics.linear[:, :2]) * (-1 / (0.15 * _fall_speed(s)) ** 2))


def _keeps_time(s: State) -> np.ndarray:
    """1 where the feet are to be as the clock says. Where they are not to step, it falls to 0 under a push."""
    rolling = (s.moving - s.stepping) * np.exp(s.kinematics.linear[:, 1] ** 2 * (-1 / (0.15 * _fall_speed(s)) ** 2))
    return s.stepping + rolling + _at_rest(s)


@reward
def track_linear(s: State) -> np.ndarray:
    """Closeness of the planar velocity to the command, in (0, 1]."""
    return _closeness(_squares(s.kinematics.linear[:, :2] - s.command[:, :2]), 0.5)


@reward
def track_yaw(s: State) -> np.ndarray:
    """Closeness of the yaw rate to the command, in (0, 1]."""
    return _closeness((s.qvel[:, 5] - s.command[:, 2]) ** 2, 0.7)


@reward
def progress(s: State) -> np.ndarray:
    """Share of the commanded planar velocity that is made, in [0, 1]. It leads on where `track_linear` is flat."""
    wanted = s.command[:, :2]
    along = np.einsum("ni,ni->n", s.kinematics.linear[:, :2], wanted)
    return np.clip(along, 0, _squares(wanted)) / np.maximum(_squares(wanted), 0.3**2)


@reward
class steady_linear(mean_linear_error):
    """Closeness of the mean planar velocity to the command, in (0, 1]. In `track_linear`, surges hide a bias."""

    def __call__(self, s: State) -> np.ndarray:
        return _closeness(_squares(self.error), 0.2)


@reward
class steady_yaw(mean_yaw_error):
    """Closeness of the mean yaw rate to the command, in (0, 1]. In `track_yaw`, each step's twist hides a slow turn."""

    def __call__(self, s: State) -> np.ndarray:
        return _closeness(self.error**2, 0.3)


@reward
def gait_contact(s: State) -> np.ndarray:
    """Share of feet that are not where the gait clock wants them, up or down. A pushed robot that stands may step."""
    wrong = _squares((s.contact != (s.swing == 0)).astype(np.float32)) / s.contact.shape[1]
    return wrong * _keeps_time(s)


@reward
def gait_height(s: State) -> np.ndarray:
    """Mean squared distance of the feet from the clock's swing arc, in step heights up to one."""
    error = _squares(np.minimum(s.foot_height / _step_height(s) - foot_lift(s.swing), 1)) / s.contact.shape[1]
    return error * _keeps_time(s)


@reward
class low_step(Stateful):
    """Mean share by which the feet's peaks fall short of 0.65 step heights, in the last half of their swings.

    `gait_height` pays a foot that is late to stay low. This term does not ask when the foot was up.
    """

    def __init__(self, s: State) -> None:
        self.peak = np.zeros(s.contact.shape, np.float32, order="F")  # m

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.peak[ids] = 0

    def update(self, s: State) -> None:
        self.peak = np.maximum(self.peak, s.foot_height) * (s.swing > 0)

    def __call__(self, s: State) -> np.ndarray:
        lack = np.maximum(1 - self.peak / (0.65 * _step_height(s)), 0)
        return (lack * (s.swing > 0.5)).mean(axis=1) * s.stepping


@reward
class stutter(Stateful):
    """Share of feet that land after less than 0.1 s in the air."""

    def __init__(self, s: State) -> None:
        self.aloft = np.zeros(s.contact.shape, np.float32, order="F")  # s
        self.short = np.zeros(len(s.contact), np.float32)

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.aloft[ids] = 0

    def update(self, s: State) -> None:
        self.short = (s.contact & (self.aloft > 0) & (self.aloft < 0.099)).mean(axis=1, dtype=np.float32)
        self.aloft = (self.aloft + s.dt) * ~s.contact

    def __call__(self, s: State) -> np.ndarray:
        return self.short


@reward
class landing(Stateful):
    """Squared excess speed of the feet that have just landed, summed, in units of sqrt(g height).

    The first 0.15 is free, and at most 0.6 more counts. Near the ground the actions' noise makes a foot tap, and if
    taps cost, it pays to stamp once. The speed is the downward one of a step before, or the mean since then if that is
    more. The cost is paid over a few steps, since the reward's floor would cut off one large payment.
    """

    def __init__(self, s: State) -> None:
        self.aloft = np.zeros(s.contact.shape, bool, order="F")
        self.height, self.sinking = (np.zeros(s.contact.shape, np.float32, order="F") for _ in range(2))  # m, m/s
        self.impact = np.zeros(len(s.contact), np.float32)

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.aloft[ids], self.impact[ids] = False, 0

    def update(self, s: State) -> None:
        height = s.kinematics.foot_pos[..., 2].copy("K")
        speed = np.maximum(self.sinking, (self.height - height) / s.dt)
        impact = _squares(np.clip(speed / _fall_speed(s) - 0.15, 0, 0.6) * (self.aloft & s.contact))
        self.impact = self.impact + (impact - self.impact) * min(s.dt / 0.08, 1)
        self.aloft, self.height, self.sinking = ~s.contact, height, np.maximum(-s.kinematics.foot_vel[..., 2], 0)

    def __call__(self, s: State) -> np.ndarray:
        return self.impact


@reward
def stumble(s: State) -> np.ndarray:
    """Share of feet that hit something from the side: their force is over twice as level as it is vertical."""
    force = s.foot_force
    return (_squares(force[..., :2]) > 4 * force[..., 2] ** 2 + CONTACT_FORCE**2).mean(axis=1, dtype=np.float32)


@reward
def step_clearance(s: State) -> np.ndarray:
    """How much of the way to the top of a step the swinging feet have risen, if one lies where the robot is told to go.

    It pays, since a cost would teach the robot to stay away from steps. Heights count in step heights.
    """
    if (ground := s.task.env.ground) is None:
        return np.zeros_like(s.height)
    way = np.einsum("nij,nj->ni", s.kinematics.rotation[:, :2, :2], s.command[:, :2])
    way = (way / np.sqrt(_squares(way) + 0.01)[:, None])[:, None] * (0.6 * s.robot.height)
    feet = s.kinematics.foot_pos[..., :2]
    rise = np.maximum(ground.height(feet + way) - ground.height(feet), 0)
    return (np.minimum(s.foot_height, 1.3 * rise) * (s.swing > 0)).mean(axis=1) / s.robot.step_height


@reward
def unwanted_contact(s: State) -> np.ndarray:
    """How many of `task.contact_bodies` touch the ground with anything but a foot."""
    return (_squares(s.body_force) > CONTACT_FORCE**2).sum(axis=1, dtype=np.float32)


@reward
class air_time(Stateful):
    """Mean time that the feet have been in the air, in half strides of the robot.

    A foot that has been up for longer counts 0, and so do all under a command to stand.
    """

    def __init__(self, s: State) -> None:
        self.aloft = np.zeros(s.contact.shape, np.float32, order="F")

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.aloft[ids] = 0

    def update(self, s: State) -> None:
        self.aloft = (self.aloft + np.float32(2 * s.dt * s.robot.stride_frequency)) * ~s.contact

    def __call__(self, s: State) -> np.ndarray:
        return (self.aloft * (self.aloft < 1)).mean(axis=1) * s.stepping


@reward
def upright(s: State) -> np.ndarray:
    """Squared sine of the trunk's tilt."""
    return _squares(s.gravity[:, :2])


@reward
def base_height(s: State) -> np.ndarray:
    """Squared relative error of the base's height."""
    return (s.height / s.robot.height - 1) ** 2


@reward
def base_wobble(s: State) -> np.ndarray:
    """Squared roll and pitch rates, and vertical speed in heights per second."""
    return _squares(s.qvel[:, 3:5]) + (s.kinematics.linear[:, 2] / s.robot.height) ** 2


@reward
def foot_slip(s: State) -> np.ndarray:
    """Squared planar speed of the feet that are down, summed."""
    velocity = s.kinematics.foot_vel
    return np.einsum("nf,nf->n", velocity[..., 0] ** 2 + velocity[..., 1] ** 2, s.contact.astype(np.float32))


@reward
class closing_feet(Stateful):
    """How far left and right feet have closed in beyond half the room between them, in stance widths."""

    def __init__(self, s: State) -> None:
        self.width = s.robot.stance_width.astype(np.float32)
        self.least = self.width - s.robot.foot_room.astype(np.float32) / 2

    def __call__(self, s: State) -> np.ndarray:
        across = s.kinematics.foot_local[..., 1]
        return (np.maximum(self.least - (across[:, ::2] - across[:, 1::2]), 0) / self.width).mean(axis=1)


@reward
def posture(s: State) -> np.ndarray:
    """Mean squared distance from the standing pose, in four action scales."""
    scale = s.robot.action_scale[s.robot.servo_joints]
    return _squares(s.joint_offset * (0.25 / scale).astype(np.float32)) / len(scale)


@reward
def standing_pose(s: State) -> np.ndarray:
    """Mean distance of the joints from the standing pose while it stands at rest, rad."""
    return np.abs(s.joint_offset).mean(axis=1) * _at_rest(s)


@reward
class standing_balance(Stateful):
    """Distance of the capture point from the middle of the feet under a command to stand, in heights up to a quarter.

    The capture point is where a foot would bring the robot to rest. Its centre of mass is taken as fixed to the base.
    Balancing wheels stay under the true centre, wherever a load has moved it, so for them only the speed counts.
    """

    def __init__(self, s: State) -> None:
        self.centre = posed(s.robot.model, s.robot.pose).subtree_com[0].astype(np.float32)
        self.seconds = float(np.sqrt(s.robot.height / GRAVITY))

    def __call__(self, s: State) -> np.ndarray:
        lean = s.qpos[:, :2] + s.kinematics.rotation[:, :2] @ self.centre - s.kinematics.foot_pos[..., :2].mean(axis=1)
        distance = np.sqrt(_squares(self.seconds * s.qvel[:, :2] + (0 if s.robot.rolls else lean)))
        return np.minimum(distance / s.robot.height, 0.25) * (1 - s.moving)


def _servo_ranges(s: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The servos' (N, S) angles and their two limits. A passive joint may well rest against its stop."""
    low, high = s.robot.joint_range[s.robot.servo_joints].T.astype(np.float32)
    return s.qpos[:, 7 + s.robot.servo_joints], low, high


@reward
def joint_limits(s: State) -> np.ndarray:
    """Squared depth of the joints in the last 0.1 rad of their ranges."""
    angles, low, high = _servo_ranges(s)
    return _squares(np.maximum(np.maximum(low - angles, angles - high) + 0.1, 0))


@reward
def action_rate(s: State) -> np.ndarray:
    """Mean squared change of the action."""
    return _squares(s.action - s.previous_action) / s.action.shape[1]


@reward
def action_change(s: State) -> np.ndarray:
    """Squared change of the action, summed."""
    return _squares(s.action - s.previous_action)


@reward
def past_range(s: State) -> np.ndarray:
    """How far the joints are past the middle 90% of their ranges, summed, rad."""
    angles, low, high = _servo_ranges(s)
    edge = 0.05 * np.where(np.isfinite(high - low), high - low, 0)
    return np.maximum(np.maximum(low + edge - angles, angles - (high - edge)), 0).sum(axis=1)


@reward
def torque(s: State) -> np.ndarray:
    """Mean squared share of the torque limits."""
    return _squares(s.torque / s.robot.torque_limit.astype(np.float32)) / len(s.robot.motor_joints)


@reward
def inertial_power(s: State) -> np.ndarray:
    """Power spent on swinging the limbs' own mass, by inverse dynamics, in units of weight times sqrt(g height)."""
    power = np.einsum("nj,nj->n", np.abs(s.kinematics.inverse_dynamics[:, 6:]), np.abs(s.qvel[:, 6:]))
    return power / (s.robot.mass * GRAVITY * _fall_speed(s))
