"""Simulated robots without a task: actions go in, and a `State` comes out."""

import time
from collections.abc import Callable
from typing import Self

import numpy as np

from ..robots.physics import PhysicsConfig
from .actions import ACTION_LIMIT, ACTION_MODES, ActionMode
from .engines import Engine, PoolEngine, Scene
from .randomization import Variation
from .sensing import Sensing
from .sensors import SensorErrors
from .setup import Setup
from .state import State
from .terrain import HeightField

MakeEngine = Callable[[Scene, int], Engine]  # from the scene and the number of robots

_WILD_SPEED = 1e3  # m/s or rad/s; MuJoCo objects only at 1e10, and far less would ruin a normaliser for good


class Simulation:
    """N robots on an engine, by default the MuJoCo pool. `max_delay` is the most to be added to their delay, s."""

    SAVED = ("gain_factor", "loss_factor", "qacc")

    def __init__(
        self,
        setup: Setup,
        num_envs: int,
        physics: PhysicsConfig,
        ground: HeightField | None = None,
        max_delay: float = 0.0,
        engine: MakeEngine | None = None,
    ) -> None:
        robot, settings = setup.robot, setup.settings
        self.setup, self.robot, self.settings, self.num_envs, self.ground = setup, robot, settings, num_envs, ground
        self.dt, self.physics_seconds = 1 / physics.control_rate, 0.0
        self.scene = Scene.build(robot, physics, ground, max_delay, settings.contact_bodies)
        self.engine = engine(self.scene, num_envs) if engine else PoolEngine(self.scene, num_envs, setup.threads)
        self.actions: ActionMode = ACTION_MODES[settings.action](robot)
        self.sensing = Sensing(robot, ground, bool(settings.terrain.kinds), len(self.scene.bodies))
        self.state = State.blank(robot, setup.gait, num_envs, self.actions.size, self.dt)
        self.state.contact_bodies = self.scene.bodies
        self.sensors = SensorErrors(robot, num_envs)
        self.gain_factor = np.tile(robot.motors.strength, (num_envs, 1))
        self.loss_factor = np.ones((num_envs, 2))  # on the joints' damping, and on their dry friction
        self.qacc = np.zeros((num_envs, robot.model.nv), np.float32)  # the mean over the last control step
        self.diverged = np.zeros(num_envs, bool)  # blew up in the last step, or got a NaN action
        if robot.delay:
            own = {"delay": self.scene.delay_steps(np.zeros(num_envs))}
            self.engine.reset(np.arange(num_envs), self.engine.qpos.copy(), self.engine.qvel.copy(), own)

    def reset(
        self,
        ids: np.ndarray,
        qpos: np.ndarray | None = None,
        qvel: np.ndarray | None = None,
        variation: Variation | None = None,
        xy: np.ndarray | float = 0.0,
    ) -> None:
        """Put robots into a state, by default standing at rest, and move them by `xy`. Heights are over the ground.

        Without `variation` their models stay as they were.
        """
        state, parameters = self.state, {}
        qpos = np.tile(self.robot.standing_qpos, (len(ids), 1)) if qpos is None else qpos.copy()
        qvel = np.zeros((len(ids), self.robot.model.nv)) if qvel is None else qvel
        qpos[:, :2] += xy
        if self.ground:
            qpos[:, 2] += self.ground_under(qpos[:, :2])
        if variation:
            parameters = variation.parameters(self.scene)
            self.gain_factor[ids] = variation.gains * self.robot.motors.strength
            for column, factor in enumerate((variation.damping, variation.joint_friction)):
                if factor is not None:
                    self.loss_factor[ids, column] = factor
            self.sensors.vary(ids, variation.encoder_offset, variation.imu_tilt, variation.gyro_bias)
            delay = parameters["delay"] / self.scene.substeps
            state.physics[ids] = np.array([variation.friction, variation.payload, delay]).T
        started = time.perf_counter()
        self.engine.reset(ids, qpos, qvel, parameters)
        self.physics_seconds += time.perf_counter() - started
        state.steps[ids] = state.action[ids] = state.previous_action[ids] = self.qacc[ids] = 0
        self.sensing.fill_rows(state, ids, self.engine, self.qacc)

    def ground_under(self, xy: np.ndarray) -> np.ndarray:
        """(n,) the highest ground under the feet of robots that stand at (n, 2) places."""
        assert self.ground
        return self.ground.height(xy[:, None] + self.robot.stance[:, :2]).max(axis=1)

    def simulate(self, action: np.ndarray, origin: np.ndarray | None = None) -> None:
        """One control step under (N, A) actions, which count from the (N, J) angles `origin` or the pose."""
        state, engine = self.state, self.engine
        state.previous_action, state.action = state.action, np.clip(action, -ACTION_LIMIT, ACTION_LIMIT, order="F")
        state.action[invalid := np.isnan(state.action).any(axis=1)] = 0
        control, before = self.actions.control(state.action, state.qpos, self.gain_factor), engine.qvel.copy("K")
        if origin is not None:
            control["targets"] = control["targets"] + (origin - self.robot.pose) * (self.robot.roles == "motor")
        control["targets"] = control["targets"] - self.sensors.encoder_offset  # a motor servos on its encoder
        started = time.perf_counter()
        engine.step(**control)
        self.physics_seconds += time.perf_counter() - started
        state.steps += 1
        self.qacc = (engine.qvel - before) / self.dt  # the instantaneous one is mostly contact chatter
        self.diverged = engine.diverged | invalid | (np.abs(engine.qvel).max(axis=1) > _WILD_SPEED)
        self.sensing.fill(state, engine, self.qacc)

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add a planar (n, 2) velocity to the bases, in the world frame. The next observation shows it."""
        if len(ids):
            self.engine.push(ids, change := np.concatenate([velocity, np.zeros((len(ids), 1))], axis=1))
            kinematics = self.state.kinematics
            kinematics.linear[ids] += np.einsum("ni,nij->nj", change, kinematics.rotation[ids])
            kinematics.foot_vel[ids] += change[:, None]

    def substep_qpos(self) -> np.ndarray | None:
        """(N, substeps, nq) of the last step, if the engine is a `RecordingPool`."""
        record = self.engine.control.out.record if isinstance(self.engine, PoolEngine) else None
        return record and record.qpos

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
