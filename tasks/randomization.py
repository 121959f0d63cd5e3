"""Domain randomisation: each draw starts from the nominal model."""

from dataclasses import dataclass, field

import numpy as np

from ..robots import Robot
from .engines import Scene
from .settings import RandomizationConfig, Range

_WEAKEST = 0.05  # share of its stated strength that a drawn motor has at least


@dataclass
class Variation:
    """How some environments differ from the nominal robot, a row each. What is None stays as it was."""

    friction: np.ndarray  # (n,)
    link_mass: np.ndarray  # (n, bodies) factor
    payload: np.ndarray  # (n,) share of the robot's mass, added to the base
    com_shift: np.ndarray  # (n, 3) of the base, m
    gains: np.ndarray  # (n, J) factor
    delay: np.ndarray  # (n,) s, on top of the robot's own
    # Factors, each (n,): the joints of one robot are of one make, and wear alike.
    damping: np.ndarray | None = None
    joint_friction: np.ndarray | None = None
    armature: np.ndarray | None = None
    strength: np.ndarray | None = None  # or (n, J)
    torsion: np.ndarray | None = None
    # These add to the errors of the robot's own sensors.
    encoder_offset: np.ndarray | None = None  # (n, J) rad
    imu_tilt: np.ndarray | None = None  # (n, 2) roll and pitch, rad
    gyro_bias: np.ndarray | None = None  # (n, 3) rad/s
    # (n, J) by MuJoCo's field: how far the joints' stated values are off. The factors apply to the sum.
    errors: dict[str, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def nominal(robot: Robot, n: int) -> "Variation":
        friction = float(robot.model.geom(robot.foot_geoms[0][0]).friction[0])
        bodies, joints = np.ones((n, robot.model.nbody)), np.ones((n, len(robot.pose)))
        return Variation(np.full(n, friction), bodies, np.zeros(n), np.zeros((n, 3)), joints, np.zeros(n))

    @staticmethod
    def draw(robot: Robot, n: int, config: RandomizationConfig, rng: np.random.Generator) -> "Variation":
        """Within the settings' ranges, around a robot that is drawn within the uncertainty that its YAML states."""

        def factor(bounds: Range) -> np.ndarray | None:
            return None if tuple(bounds) == (1, 1) else rng.uniform(*bounds, n)

        def error(largest: float | np.ndarray, size: int) -> np.ndarray | None:
            return largest * (2 * rng.random((n, size)) - 1) if np.count_nonzero(largest) else None

        doubt, joints = robot.uncertainty, len(robot.pose)
        variation = Variation(
            friction=rng.uniform(*config.friction, n),
            link_mass=rng.uniform(*config.link_mass, (n, robot.model.nbody)),
            payload=rng.uniform(*payload_range(robot, config), n),
            com_shift=rng.uniform(-1, 1, (n, 3)) * (config.com_shift * robot.legs[0].length),
            gains=rng.uniform(*config.gains, (n, joints)),
            delay=rng.uniform(*delay_range(robot, config), n),
            damping=factor(config.damping),
            joint_friction=factor(config.joint_friction),
            armature=factor(config.armature),
            strength=factor(config.strength),
            torsion=factor(config.torsion),
            encoder_offset=error(np.maximum(config.encoder_offset, doubt.encoder_offset), joints),
            imu_tilt=error(np.radians(config.imu_tilt), 2),
            gyro_bias=error(config.gyro_bias, 3),
        )
        widths = {"dof_damping": doubt.damping, "dof_frictionloss": doubt.friction, "dof_armature": doubt.armature}
        variation.errors = {name: drawn for name, w in widths.items() if (drawn := error(w, joints)) is not None}
        if (off := error(doubt.strength, joints)) is not None:
            share = np.maximum(1 + off / robot.motors.strength, _WEAKEST)
            variation.gains *= share
            variation.strength = share if variation.strength is None else share * variation.strength[:, None]
        return variation

    def parameters(self, scene: Scene) -> dict[str, np.ndarray]:
        """For `Engine.reset`: MuJoCo's model fields and the motors' values. Inertia follows mass."""
        robot, model, motors = scene.robot, scene.model, scene.motors
        n, factor = len(self.friction), self.link_mass.copy()
        factor[:, 1] = np.maximum(factor[:, 1] + self.payload * robot.mass / max(model.body_mass[1], 1e-9), 0.1)
        centre, friction = model.body_ipos[None].repeat(n, axis=0), model.geom_friction[None].repeat(n, axis=0)
        centre[:, 1] += self.com_shift
        friction[:, :, 0] = self.friction[:, None]  # on both sides of a contact, as MuJoCo takes the larger
        if self.torsion is not None:
            friction[:, :, 1:] *= self.torsion[:, None, None]
        parameters = {
            "body_mass": model.body_mass * factor,
            "body_inertia": model.body_inertia * factor[..., None],
            "body_ipos": centre,
            "geom_friction": friction,
            "kp": motors["kp"] * self.gains,
            "kd": motors["kd"] * self.gains,
            "delay": scene.delay_steps(self.delay),
        }
        for name, errors in self.errors.items():
            parameters[name] = np.maximum(getattr(model, name) + np.pad(errors, ((0, 0), (6, 0))), 0)
        scaled = {
            "dof_damping": (self.damping, model.dof_damping),
            "dof_frictionloss": (self.joint_friction, model.dof_frictionloss),
            "dof_armature": (self.armature, model.dof_armature),
            "torque_limit": (self.strength, motors["torque_limit"]),
            "stall_torque": (self.strength, motors["stall_torque"]),
        }
        for name, (factors, nominal) in scaled.items():
            if factors is not None:
                parameters[name] = factors.reshape(n, *(factors.shape[1:] or [1])) * parameters.get(name, nominal)
        return parameters


def delay_range(robot: Robot, config: RandomizationConfig) -> Range:
    """What training adds to the robot's own delay, s. The sum covers `config.delay`, and its uncertainty."""
    if robot.delay is None:
        return config.delay
    low, high = _covering((config.delay[0] - robot.delay, config.delay[1] - robot.delay), robot.uncertainty.delay)
    return max(low, -robot.delay), high


def payload_range(robot: Robot, config: RandomizationConfig) -> Range:
    """As a share of the robot's mass."""
    doubt = robot.uncertainty.payload
    return _covering(config.payload, doubt / robot.mass) if doubt else config.payload


def _covering(bounds: Range, width: float) -> Range:
    return min(bounds[0], -width), max(bounds[1], width)
