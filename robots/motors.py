"""How a robot's motors and sensors fall short of ideal ones. Slide joints have m for rad, and N for N m."""

from dataclasses import dataclass

import numpy as np

STALL_RATIO = 2.0  # stall torque over torque limit where only a top speed is known: full torque up to half of it


@dataclass(frozen=True, eq=False)
class Motors:
    """Arrays are (J,). In the direction of motion a motor gives at most

        min(torque_limit * share(angle), stall_torque * (1 - speed / velocity_limit)),

    and never less than 0. It brakes with torque_limit * share(angle). `strength` multiplies the result.
    """

    velocity_limit: np.ndarray  # rad/s at which the torque reaches 0; inf for none
    stall_torque: np.ndarray  # N m; the torque limit where there is no velocity limit
    lag: np.ndarray  # time constant with which the torque follows its command, s
    backlash: np.ndarray  # the gear's whole play, rad
    strength: np.ndarray  # the torque that a motor gives, over the torque that it is told to give
    # (J, K) rising angles and (J, K) shares of the torque limit: linear between the points, level beyond them.
    torque_curve: tuple[np.ndarray, np.ndarray] | None = None

    @staticmethod
    def ideal(torque_limit: np.ndarray) -> "Motors":
        joints = len(torque_limit)
        return Motors(np.full(joints, np.inf), torque_limit, np.zeros(joints), np.zeros(joints), np.ones(joints))

    def torque_range(self, limit: np.ndarray, angle: np.ndarray, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest torque of each joint, (J,) each, under the torque limits `limit`."""
        if self.torque_curve is not None:
            limit = limit * np.array([np.interp(*joint) for joint in zip(angle, *self.torque_curve, strict=True)])
        driving = np.clip(self.stall_torque * (1 - np.abs(speed) / self.velocity_limit), 0, limit)
        return -np.where(speed <= 0, driving, limit), np.where(speed >= 0, driving, limit)


@dataclass(frozen=True, eq=False)
class Sensors:
    encoder_offset: np.ndarray  # (J,) added to the true angle, rad
    encoder_step: np.ndarray  # (J,) readings are multiples of it, rad; 0 for none
    imu_tilt: np.ndarray  # (2,) roll and pitch of the IMU against the base, rad
    gyro_bias: np.ndarray  # (3,) added to the angular velocity, rad/s

    @staticmethod
    def ideal(joints: int) -> "Sensors":
        return Sensors(np.zeros(joints), np.zeros(joints), np.zeros(2), np.zeros(3))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far a robot's true values may lie on either side of the stated ones, in their own units; 0 if not stated."""

    damping: np.ndarray  # these five are (J,)
    friction: np.ndarray
    armature: np.ndarray
    encoder_offset: np.ndarray
    strength: np.ndarray
    payload: float = 0.0
    delay: float = 0.0

    @staticmethod
    def none(joints: int) -> "Uncertainty":
        return Uncertainty(np.zeros(joints), np.zeros(joints), np.zeros(joints), np.zeros(joints), np.zeros(joints))
