"""Domain randomisation: each draw starts from the nominal model."""

from dataclasses import dataclass

import numpy as np

from ..robots import Robot
from .engines import Scene
from .settings import RandomizationConfig, Range


@dataclass
class Variation:
    """How some environments differ from the nominal robot, a row each. What is None stays as it was."""

    friction: np.ndarray  # (n,)
    link_mass: np.ndarray  # (n, bodies) factor
    payload: np.ndarray  # (n,) share of the robot's mass, added to the base
    com_shift: np.ndarray  # (n, 3) of the base, m
    gains: np.ndarray  # (n, J) factor
    delay: np.ndarray  # (n,) s
    # Factors, each (n,): the joints of one robot are of one make, and wear alike.
    damping: np.ndarray | None = None
    joint_friction: np.ndarray | None = None
    armature: np.ndarray | None = None
    strength: np.ndarray | None = None
    torsion: np.ndarray | None = None
    # These add to the errors of the robot's own sensors.
    encoder_offset: np.ndarray | None = None  # (n, J) rad
    imu_tilt: np.ndarray | None = None  # (n, 2) roll and pitch, rad
    gyro_bias: np.ndarray | None = None  # (n, 3) rad/s

    @staticmethod
    def nominal(robot: Robot, n: int) -> "Variation":
        friction = float(robot.model.geom(robot.foot_geoms[0][0]).friction[0])
        bodies, joints = np.ones((n, robot.model.nbody)), np.ones((n, len(robot.pose)))
        return Variation(np.full(n, friction), bodies, np.zeros(n), np.zeros((n, 3)), joints, np.zeros(n))

    @staticmethod
    def draw(robot: Robot, n: int, config: RandomizationConfig, rng: np.random.Generator) -> "Variation":
        def factor(bounds: Range) -> np.ndarray | None:
            return None if tuple(bounds) == (1, 1) else rng.uniform(*bounds, n)

        def error(largest: float, size: int) -> np.ndarray | None:
            return rng.uniform(-largest, largest, (n, size)) if largest else None

        return Variation(
            friction=rng.uniform(*config.friction, n),
            link_mass=rng.uniform(*config.link_mass, (n, robot.model.nbody)),
            payload=rng.uniform(*config.payload, n),
            com_shift=rng.uniform(-1, 1, (n, 3)) * (config.com_shift * robot.legs[0].length),
            gains=rng.uniform(*config.gains, (n, len(robot.pose))),
            delay=rng.uniform(*config.delay, n),
            damping=factor(config.damping),
            joint_friction=factor(config.joint_friction),
            armature=factor(config.armature),
            strength=factor(config.strength),
            torsion=factor(config.torsion),
            encoder_offset=error(config.encoder_offset, len(robot.pose)),
            imu_tilt=error(np.radians(config.imu_tilt), 2),
            gyro_bias=error(config.gyro_bias, 3),
        )

    def parameters(self, scene: Scene) -> dict[str, np.ndarray]:
        """For `Engine.reset`: MuJoCo's model fields and the motors' values. Inertia follows mass."""
        robot, model = scene.robot, scene.model
        n, factor = len(self.friction), self.link_mass.copy()
        factor[:, 1] = np.maximum(factor[:, 1] + self.payload * robot.mass / max(model.body_mass[1], 1e-9), 0.1)
        centre, friction = model.body_ipos[None].repeat(n, axis=0), model.geom_friction[None].repeat(n, axis=0)
        centre[:, 1] += self.com_shift
        friction[:, :, 0] = self.friction[:, None]  # on both sides of a contact, as MuJoCo takes the larger
        if self.torsion is not None:
            friction[:, :, 1:] *= self.torsion[:, None, None]
        scaled = {
            "dof_damping": (self.damping, model.dof_damping),
            "dof_frictionloss": (self.joint_friction, model.dof_frictionloss),
            "dof_armature": (self.armature, model.dof_armature),
            "torque_limit": (self.strength, robot.torque_limit),
            "stall_torque": (self.strength, scene.motors()["stall_torque"]),
        }
        return {
            name: factors[:, None] * nominal for name, (factors, nominal) in scaled.items() if factors is not None
        } | {
            "body_mass": model.body_mass * factor,
            "body_inertia": model.body_inertia * factor[..., None],
            "body_ipos": centre,
            "geom_friction": friction,
            "kp": robot.kp * self.gains,
            "kd": robot.kd * self.gains,
            "delay": np.rint(self.delay / model.opt.timestep).astype(np.int64),
        }
