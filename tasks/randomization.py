"""Domain randomisation: each draw starts from the nominal model."""

from dataclasses import dataclass

import numpy as np

from ..robots import Robot
from .engines import Scene
from .settings import RandomizationConfig


@dataclass
class Variation:
    """How some environments differ from the nominal robot, a row each."""

    friction: np.ndarray  # (n,)
    link_mass: np.ndarray  # (n, bodies) factor
    payload: np.ndarray  # (n,) share of the robot's mass, added to the base
    com_shift: np.ndarray  # (n, 3) of the base, m
    gains: np.ndarray  # (n, J) factor
    delay: np.ndarray  # (n,) s

    @staticmethod
    def nominal(robot: Robot, n: int) -> "Variation":
        friction = float(robot.model.geom(robot.foot_geoms[0][0]).friction[0])
        bodies, joints = np.ones((n, robot.model.nbody)), np.ones((n, len(robot.pose)))
        return Variation(np.full(n, friction), bodies, np.zeros(n), np.zeros((n, 3)), joints, np.zeros(n))

    @staticmethod
    def draw(robot: Robot, n: int, config: RandomizationConfig, rng: np.random.Generator) -> "Variation":
        return Variation(
            friction=rng.uniform(*config.friction, n),
            link_mass=rng.uniform(*config.link_mass, (n, robot.model.nbody)),
            payload=rng.uniform(*config.payload, n),
            com_shift=rng.uniform(-1, 1, (n, 3)) * (config.com_shift * robot.legs[0].length),
            gains=rng.uniform(*config.gains, (n, len(robot.pose))),
            delay=rng.uniform(*config.delay, n),
        )

    def parameters(self, scene: Scene) -> dict[str, np.ndarray]:
        """For `Engine.reset`: MuJoCo's model fields and the motors' values. Inertia follows mass."""
        robot, model = scene.robot, scene.model
        n, factor = len(self.friction), self.link_mass.copy()
        factor[:, 1] = np.maximum(factor[:, 1] + self.payload * robot.mass / max(model.body_mass[1], 1e-9), 0.1)
        centre, friction = model.body_ipos[None].repeat(n, axis=0), model.geom_friction[None].repeat(n, axis=0)
        centre[:, 1] += self.com_shift
        friction[:, :, 0] = self.friction[:, None]  # on both sides of a contact, as MuJoCo takes the larger
        return {
            "body_mass": model.body_mass * factor,
            "body_inertia": model.body_inertia * factor[..., None],
            "body_ipos": centre,
            "geom_friction": friction,
            "kp": robot.kp * self.gains,
            "kd": robot.kd * self.gains,
            "delay": np.rint(self.delay / model.opt.timestep).astype(np.int64),
        }
