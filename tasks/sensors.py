"""What the actor's sensors get wrong in the same way all through an episode. Fresh noise is the `Observer`'s."""

import numpy as np

from ..robots import Robot


class SensorErrors:
    """The errors of `Robot.sensors`, plus a draw. Methods are named after the terms they alter."""

    SAVED = ("encoder_offset", "gyro_bias", "imu")

    def __init__(self, robot: Robot, count: int) -> None:
        self._robot, self._own = robot, robot.sensors
        self.encoder_offset, self.gyro_bias = (
            np.zeros((count, k), np.float32, order="F") for k in (len(robot.pose), 3)
        )
        self.imu = np.zeros((count, 3, 3), np.float32, order="F")  # turns a vector from the IMU's frame into the base's
        self.vary(np.arange(count), np.zeros((1, len(robot.pose))), np.zeros((1, 2)), np.zeros((1, 3)))

    def vary(
        self, ids: np.ndarray, offset: np.ndarray | None, tilt: np.ndarray | None, bias: np.ndarray | None
    ) -> None:
        """Set some robots' errors, from the fields of a `Variation`."""
        if offset is not None:
            self.encoder_offset[ids] = (self._own.encoder_offset + offset) * (self._robot.roles == "motor")
        if bias is not None:
            self.gyro_bias[ids] = self._own.gyro_bias + bias
        if tilt is not None:
            (sr, sp), (cr, cp) = np.sin(angles := (self._own.imu_tilt + tilt).T), np.cos(angles)
            rows = [[cp, sp * sr, sp * cr], [0 * cp, cr, -sr], [-sp, cp * sr, cp * cr]]
            self.imu[ids] = np.array(rows).transpose(2, 0, 1)

    def gravity(self, true: np.ndarray) -> np.ndarray:
        return np.einsum("ni,nij->nj", true, self.imu, order="F")

    def gyro(self, true: np.ndarray) -> np.ndarray:
        return self.gravity(true) + self.gyro_bias

    def joint_pos(self, true: np.ndarray) -> np.ndarray:
        """`true` counts from the standing pose, and an encoder's steps from 0."""
        servos = self._robot.servo_joints
        reading = true + self.encoder_offset[:, servos]
        step, pose = self._own.encoder_step[servos], self._robot.pose[servos]
        if not step.any():
            return reading
        return np.where(step > 0, np.rint((reading + pose) / np.where(step > 0, step, 1)) * step - pose, reading)
