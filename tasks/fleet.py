"""Simulated robots that take actions and give the actor's observations. Training and evaluation both drive one."""

import time
from typing import Any

import numpy as np

from ..motion import Gait
from ..robots import Robot
from ..robots.kinematics import Features
from ..robots.scene import GROUND, build_scene
from ..sim import BatchEnvPool
from .actions import ACTION_LIMIT, ACTION_MODES, ActionMode
from .config import PhysicsConfig, TaskConfig
from .randomization import Variation
from .state import CONTACT_FORCE, PHYSICS_SIZE, State
from .terms.observations import Mirrors, Observer
from .terrain import SCAN_OFFSETS, HeightField

_FALLEN_TILT = 0.5  # cosine of 60 degrees
_STORED = ("command", "steps", "start_phase", "gain_factor", "obs")


class Fleet:
    """`step` or `reset`, then `observe`. Write commands into `command` at any time before `observe`."""

    def __init__(
        self,
        robot: Robot,
        config: TaskConfig,
        gait: Gait | None,
        num_envs: int,
        *,
        physics: PhysicsConfig | None = None,
        ground: HeightField | None = None,
        threads: int = 0,
        noise: float = 0.0,
        max_delay: float = 0.0,
        record: bool = False,
    ) -> None:
        physics = physics or config.physics
        self.robot, self.num_envs, self.ground = robot, num_envs, ground
        self.model, self.dt = build_scene(robot, physics, ground), 1 / physics.control_rate
        self.substeps = round(self.dt / self.model.opt.timestep)
        self.pool = BatchEnvPool(self.model, num_envs, threads)
        self.control = self.pool.configure_control(
            robot.joint_names,
            kp=robot.kp,
            kd=robot.kd,
            torque_limit=robot.torque_limit,
            max_delay=round(max_delay / self.model.opt.timestep),
            contacts=[*robot.foot_geoms, *self._trunk_geoms()],
            ground_only=True,
            record=record,
        )
        self.features = Features(robot)
        self.actions: ActionMode = ACTION_MODES[config.action](robot)
        self.physics_seconds = 0.0
        self._scans = bool(config.terrain.kinds)
        self._strides_per_step = robot.stride_frequency * (gait.tempo if gait else 1) * self.dt
        self._soles = robot.stance[:, 2].astype(np.float32)

        self.command = np.zeros((num_envs, 3), np.float32)
        self.steps = np.zeros(num_envs, np.int64)  # since the last reset
        self.start_phase = np.zeros(num_envs)
        self.gain_factor = np.ones((num_envs, len(robot.pose)))
        self.state = State(robot, gait)
        self.state.action = np.zeros((num_envs, self.actions.size), np.float32)
        self.state.previous_action = self.state.action.copy()
        self.state.physics = np.zeros((num_envs, PHYSICS_SIZE), np.float32)
        self.stand(np.arange(num_envs))
        self.observer = Observer(config.actor_obs, self.state, config.history, noise)
        self.obs = np.zeros((num_envs, self.observer.size), np.float32)

    def _trunk_geoms(self) -> list[list[int]]:
        """One contact group of all that is not part of a leg, if any of it collides."""
        model = self.model
        in_leg = np.zeros(model.nbody, bool)
        in_leg[[model.jnt_bodyid[leg.joints[0] + 1] for leg in self.robot.legs]] = True
        for body in range(1, model.nbody):
            in_leg[body] |= in_leg[model.body_parentid[body]]
        collides = (model.geom_contype | model.geom_conaffinity) != 0
        geoms = np.flatnonzero(collides & ~in_leg[model.geom_bodyid] & (model.geom_bodyid > 0)).tolist()
        return [geoms] if geoms else []

    def mirrors(self) -> Mirrors | None:
        if self.robot.mirror is None:
            return None
        feet = np.arange(len(self.robot.legs)) ^ 1, np.ones(len(self.robot.legs))
        return Mirrors(self.robot.mirror, feet, self.actions.mirror(self.robot.mirror, feet))

    def stand(self, ids: np.ndarray, variation: Variation | None = None, xy: np.ndarray | None = None) -> None:
        """Reset to the standing pose, at rest, at `xy` (n, 2) or the origin."""
        qpos = np.tile(self.robot.standing_qpos, (len(ids), 1))
        qpos[:, :2] = 0 if xy is None else xy
        self.reset(ids, qpos, np.zeros((len(ids), self.model.nv)), np.zeros(len(ids)), variation)

    def reset(
        self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, phase: np.ndarray, variation: Variation | None = None
    ) -> None:
        """Start episodes. The height in `qpos` counts from the ground. Without `variation` the models stay as is."""
        state, patches = self.state, None
        if self.ground:
            qpos = qpos.copy()
            qpos[:, 2] += self.ground.height(qpos[:, None, :2] + self.robot.stance[:, :2]).max(axis=1)
        if variation:
            patches = variation.patches(self.model, self.robot.mass)
            self.gain_factor[ids] = variation.gains
            self.control.kp[ids], self.control.kd[ids] = (
                self.robot.kp * variation.gains,
                self.robot.kd * variation.gains,
            )
            self.control.delay[ids] = delay = np.rint(variation.delay / self.model.opt.timestep)
            state.physics[ids] = np.array([variation.friction, variation.payload, delay / self.substeps]).T
        started = time.perf_counter()
        self.pool.reset(ids, qpos=qpos, qvel=qvel, patches=patches)
        self.physics_seconds += time.perf_counter() - started
        self.steps[ids], self.start_phase[ids] = 0, phase
        state.action[ids] = state.previous_action[ids] = 0
        self._refresh(np.zeros_like(self.control.out.qvel))

    def step(self, action: np.ndarray) -> None:
        """Apply (N, A) actions for one control step."""
        state, out = self.state, self.control.out
        state.previous_action, state.action = state.action, np.clip(action, -ACTION_LIMIT, ACTION_LIMIT)
        arguments, before = self.actions.control(state.action, state.qpos, self.gain_factor), out.qvel.copy()
        started = time.perf_counter()
        self.pool.control_step(nstep=self.substeps, **arguments)
        self.physics_seconds += time.perf_counter() - started
        self.steps += 1
        # The mean acceleration over the step: the instantaneous one is mostly contact chatter.
        self._refresh((out.qvel - before) / self.dt)

    def _refresh(self, qacc: np.ndarray) -> None:
        state, out = self.state, self.control.out
        state.set_motion(out.qpos, out.qvel, self.features.kinematics(out.qpos, out.qvel, qacc))
        state.torque = out.torque
        state.contact = out.contact_force[:, : len(self._soles), 2] > CONTACT_FORCE
        state.height, state.foot_height = out.qpos[:, 2], state.kinematics.foot_pos[..., 2] - self._soles
        state.scan = np.zeros((self.num_envs, len(SCAN_OFFSETS) if self._scans else 0), np.float32)
        if self.ground:
            under_feet = self.ground.height(state.kinematics.foot_pos[..., :2])
            level = under_feet.mean(axis=1)
            state.height, state.foot_height = state.height - level, state.foot_height - under_feet
            if self._scans:
                scan = self.pool.sample_hfield_height(GROUND, SCAN_OFFSETS, self.robot.base, alignment="yaw")
                state.scan[:] = scan - (out.qpos[:, 2:3] - self.robot.height)
        self._read_command()

    def _read_command(self) -> None:
        self.state.set_command(self.command, (self.start_phase + self.steps * self._strides_per_step) % 1)

    def observe(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """The actor's (N, D) observation: a new array each time, with noise if there is an `rng`. Once per step."""
        self._read_command()
        self.obs = self.observer.advance(self.obs, self.observer.read(self.state, rng), np.flatnonzero(self.steps == 0))
        return self.obs

    def set_phase(self, phase: np.ndarray) -> None:
        """Put the gait clocks at (N,) `phase`."""
        self.start_phase[:] = phase - self.steps * self._strides_per_step

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add a planar (n, 2) velocity to the bases, in the world frame."""
        self.pool.bind("qvel")[ids, :2] += velocity

    def fallen(self) -> np.ndarray:
        """(N,) bool: the trunk tilts past 60 degrees or touches the ground."""
        tilted = self.state.gravity[:, 2] > -_FALLEN_TILT
        trunk = self.control.out.contact_force[:, len(self._soles) :]
        return tilted | trunk.any(axis=(1, 2)) if trunk.size else tilted

    def get_state(self) -> dict[str, Any]:
        """All that the next steps depend on, as arrays."""
        own = {name: getattr(self, name).copy() for name in _STORED}
        seen = {name: getattr(self.state, name).copy() for name in ("action", "previous_action", "physics")}
        return {"pool": self.pool.get_state(), "own": own, "seen": seen}

    def set_state(self, stored: dict[str, Any]) -> None:
        self.pool.set_state(stored["pool"])
        for name, value in stored["own"].items():
            setattr(self, name, value.copy())
        for name, value in stored["seen"].items():
            setattr(self.state, name, value.copy())
        self._refresh(np.zeros_like(self.control.out.qvel))
