"""The short trial by which a run follows its deterministic policy: nominal robots on a flat floor, never pushed."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..diagnostics import chatter_scalars
from ..sim import ControlRecord
from ..tasks.engines import CompiledEngine, PoolEngine, Scene
from ..tasks.environment import Env
from ..tasks.jitter import targets_of, trajectory_jitter
from ..tasks.rollout import Policy, Trajectory, follow, held
from ..tasks.velocity.commands import cruise_command
from ..tasks.velocity.gait_costs import read_costs
from ..tasks.velocity.walk_test import jitter_commands, walk_commands

ROBOTS = 16  # the compiled engine steps so many at the cost of one
_SETTLE, _WINDOW = 1.0, 2.0  # s
_JITTER_ROWS, _CRUISE_ROW = [0, ROBOTS // 2], 1


class _Recorded:
    """An engine that takes each physics step by itself, and keeps them all until they are taken."""

    def __init__(self, kind: type[CompiledEngine | PoolEngine], scene: Scene, num_envs: int) -> None:
        self._engine, self.substeps = kind(replace(scene, substeps=1), num_envs, 1), scene.substeps
        self.diverged = np.zeros(num_envs, bool)
        self._rows: list[list[np.ndarray]] = []
        self._commands: list[dict[str, np.ndarray]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        engine, self.diverged[:] = self._engine, False
        targets = np.array(targets, np.float32, order="C")
        self._commands.append({"targets": targets, **impedance})
        for _ in range(self.substeps):
            force = engine.contact_force.copy("K")
            engine.step(targets, **impedance)
            self._rows.append([engine.qpos.copy("K"), engine.qvel.copy("K"), engine.torque.copy("K"), force])
            self.diverged |= engine.diverged

    def take(self, steps: int) -> tuple[list[dict[str, np.ndarray]], ControlRecord]:
        """The arguments of the last control `steps`, and their physics steps."""
        commands, columns = self._commands[-steps:], zip(*self._rows[-steps * self.substeps :], strict=True)
        self._rows, self._commands = [], []
        return commands, ControlRecord(*(np.array(column).swapaxes(0, 1) for column in columns))


class HealthTrial:
    """The same three seconds at every call, under the physics and on the kind of engine that `training` has.

    Robots whose command is a velocity get those of the walk test, apart from two for the jitter test and one that
    cruises. The others do what their task's `probe` says.
    """

    def __init__(self, training: Env) -> None:
        setup, kind = training.setup, PoolEngine if isinstance(training.engine, PoolEngine) else CompiledEngine
        engine: Any = partial(_Recorded, kind)
        self.env = Env(replace(setup, threads=1), ROBOTS, setup.settings.physics, engine=engine)
        self._commands = None
        if ranges := setup.task.command_ranges(setup):
            self._commands = walk_commands(setup, ROBOTS, seed=0)
            self._commands[_JITTER_ROWS] = jitter_commands(setup)
            self._commands[_CRUISE_ROW] = cruise_command(np.array([ranges.low, ranges.high]))

    def run(self, policy: Policy) -> tuple[dict[str, float], Trajectory]:
        """The `trial/`, `chatter/` and `jitter/` tags, and the motion after the robots have settled."""
        env, skip = self.env, round(_SETTLE / self.env.dt)
        if self._commands is None:
            run = env.task.probe(policy, _SETTLE + _WINDOW)
        else:
            env.reset(np.arange(ROBOTS))
            run = follow(policy, env, held(self._commands, _SETTLE + _WINDOW, env.dt), fell=env.task.failed)
        assert isinstance(env.engine, _Recorded)
        run = run.after(skip)
        commands, record = env.engine.take(len(run.qpos))
        scalars = {"trial/falls": float(run.fallen[-1].mean())}
        if self._commands is not None:
            scalars |= self._following(run, record)
        robot, up = env.robot, ~run.fallen[-1] | run.fallen[-1].all()  # all of them, if none stayed up
        targets = np.array([targets_of(robot, command) for command in commands])
        scalars |= chatter_scalars(targets[:, up], env.dt, robot.names_of(robot.servo_joints))
        return scalars | self._jitter(run, record), run

    def _following(self, run: Trajectory, record: ControlRecord) -> dict[str, float]:
        """How well the robots follow their commands, as the walk test counts it, and what cruising costs."""
        error, tested = (run.velocity - run.command) ** 2, run.command[-1].any(axis=0)
        cruise = ControlRecord(*(values[[_CRUISE_ROW]] for values in vars(record).values()))
        costs = read_costs(cruise, self.env.robot, self.env.scene.model.opt.timestep)
        return {
            "trial/tracking_error": math.sqrt((error * tested)[..., :2].sum(axis=-1).mean()),
            "trial/yaw_error": math.sqrt(error[..., 2].mean()),
            **{
                f"trial/{name}": math.nan if run.fallen[-1, _CRUISE_ROW] else costs[name]
                for name in ("touchdown_speed", "cost_of_transport")
            },
        }

    def _jitter(self, run: Trajectory, record: ControlRecord) -> dict[str, float]:
        rows = {name: values[:, _JITTER_ROWS] for name, values in vars(run).items() if isinstance(values, np.ndarray)}
        fast = record.qpos[_JITTER_ROWS, :, 7:].swapaxes(0, 1)
        return trajectory_jitter(replace(run, **rows, fast_joint_pos=fast), self.env.robot)

    def close(self) -> None:
        self.env.close()
