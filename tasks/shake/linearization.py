"""A resting robot and its policy as matrices, by finite differences of the code that really runs them.

So nothing here knows a term, an action mode or a task. The plant's state x is the change in position (nv), the velocity
(nv), the motors' lagging torques if they lag, and then the engine's other outputs. The controller is all the rest.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import mujoco
import numpy as np

from ...diagnostics.delay_loop import DelayLoop
from ..engines import PoolEngine
from ..engines.still import StillEngine
from ..environment import Env
from ..rollout import Policy

_STEP = 2.0**-9  # of what is computed in float32
_POSITION_STEP, _PHYSICS_STEP = 1e-6, 1e-5
_OUTPUTS = ("qvel", "torque", "contact_force")  # of an engine, besides qpos

Arrays = dict[str, np.ndarray]


class Unrepeatable(Exception):
    """Equal inputs gave different outputs, so differences say nothing about slopes."""


class _ScriptedEngine(StillEngine):
    """An engine that notes its commands, and steps to the outputs that it was given."""

    coming: Arrays
    commands: Arrays

    def step(self, targets: np.ndarray, **others: np.ndarray) -> None:
        self.commands = {name: np.array(values) for name, values in {"targets": targets, **others}.items()}
        self.set_state(self.coming)

    def get_state(self) -> Arrays:
        return {}

    def set_state(self, state: Arrays) -> None:
        for name, values in state.items():
            getattr(self, name)[:] = values


class Linearizer:
    """Linearises `env`, which holds one robot on the MuJoCo pool, wherever it is at the time."""

    def __init__(self, env: Env) -> None:
        self._env, self._engine, self._model = env, cast(PoolEngine, env.engine), env.scene.model
        self._lagging = (self._model.nv - 6) * bool(env.robot.motors.lag.any())
        outputs = self._model.nv + sum(getattr(env.engine, name).size for name in _OUTPUTS)
        # What is nudged: the engine's outputs before a step and after it, the action, and the environment's memory.
        self._sizes = [outputs, outputs, env.actions.size, sum(part.size for part in _memory(env.get_state(), 1))]
        self._nudged = Env.for_testing(env.setup, 2 * sum(self._sizes) + 2, engine=_ScriptedEngine)
        self._physics: PoolEngine | None = None

    def linearize(self, policy: Policy) -> tuple[DelayLoop, dict[str, int], dict[str, np.ndarray]]:
        """The arguments of `shake_margin`. It takes the environment's next observation."""
        env, nv = self._env, self._model.nv
        action, gains = _policy_slopes(policy, env)
        commands, slopes = self._controller_slopes(action)
        by_outputs, by_next, by_action, by_memory = np.split(slopes, np.cumsum(self._sizes)[:-1], axis=1)
        A, B = self._plant(commands)
        # The memory already holds the present outputs. Less their part, it follows from the step before alone.
        present, (actions, seen) = by_next[B.shape[1] :], (len(action), env.observer.size)

        def controller(gains: np.ndarray, fixed: float) -> np.ndarray:
            by_policy = np.r_[by_action @ gains[:actions], gains[actions:]]
            memory = fixed * np.pad(by_memory, ((0, len(gains) - actions), (0, 0)))
            memory[:, :seen] += by_policy[:, :seen]
            outputs = memory @ present
            outputs[: len(by_outputs)] += fixed * by_outputs
            unseen = np.zeros((len(outputs), self._lagging))
            return np.c_[outputs[:, : 2 * nv], unseen, outputs[:, 2 * nv :], memory, by_policy[:, seen:]]

        whole, (states, inputs) = controller(gains, 1), B.shape
        read = np.r_[A.any(axis=0), np.ones(whole.shape[1] - states, bool)] | whole.any(axis=0)
        told = np.array(whole.any(axis=1))
        told[inputs:] = told[0] = True
        kept, x = np.ix_(told, read), read[:states]
        loop = DelayLoop(A[x][:, x], B[x][:, told[:inputs]], whole[kept], self._model.opt.timestep, env.scene.substeps)
        parts = {
            name: controller(gains * np.isin(np.arange(gains.shape[1]), columns), 0)[kept]
            for name, columns in env.observer.columns().items()
        }
        speeds = (np.cumsum(x) - 1).tolist()
        return loop, {name: speeds[nv + self._model.joint(name).dofadr[0]] for name in env.robot.joint_names}, parts

    def _controller_slopes(self, action: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """The engine's commands at rest; and the derivatives of their vectors and of the next memory."""
        env, engine, count = self._nudged, cast(_ScriptedEngine, self._nudged.engine), self._nudged.num_envs
        before, after, by_action, by_memory = np.split(_nudges(count // 2 - 1), np.cumsum(self._sizes)[:-1], axis=1)
        state = _spread(self._env.get_state(), env.get_state(), count)
        for part in _memory(state, count):
            nudge, by_memory = np.split(by_memory, [part[0].size], axis=1)
            part += nudge.reshape(part.shape)
        env.set_state(state | {"engine": self._outputs(before)})
        engine.coming = self._outputs(after)
        env.advance((action + by_action).astype(np.float32))
        env.observe()
        results = [*_vectors(engine.commands).values(), *_memory(env.get_state(), count)]
        at_rest = {name: values[-1] for name, values in engine.commands.items()}
        return at_rest, _slopes(np.hstack([values.reshape(count, -1) for values in results]))

    def _outputs(self, nudges: np.ndarray) -> Arrays:
        """The resting robot's, with a row for each nudge."""
        outputs = {"qpos": _moved(self._model, self._engine.qpos[0], nudges[:, : self._model.nv])}
        nudges = nudges[:, self._model.nv :]
        for name in _OUTPUTS:
            own = getattr(self._engine, name)
            nudge, nudges = np.split(nudges, [own.size], axis=1)
            outputs[name] = own + nudge.reshape(-1, *own.shape[1:])
        return outputs

    def _plant(self, commands: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A and B of one physics step, by the commands that are vectors. Gain matrices multiply zeros at rest."""
        model, nv, vectors = self._model, self._model.nv, _vectors({k: v[None] for k, v in commands.items()})
        sizes = [nv, nv, self._lagging, *(values.size for values in vectors.values())]
        steps = np.where(np.arange(sum(sizes)) < nv, _POSITION_STEP, _PHYSICS_STEP)
        qpos, qvel, torque, *nudges = np.split(np.r_[np.diag(steps), [0 * steps]], np.cumsum(sizes)[:-1], axis=1)
        engine = self._physics = self._physics or PoolEngine(self._env.scene, len(qpos), threads=1)
        live: Callable[[str], np.ndarray] = engine.pool.bind
        for name in ("qpos", "qvel", "qfrc_applied", "qacc_warmstart"):
            live(name)[:] = self._engine.pool.bind(name)
        live("qpos")[:] = _moved(model, live("qpos")[-1], qpos)
        live("qvel")[:] += qvel
        lagging = live("qfrc_applied")[:, nv - self._lagging :]
        lagging += torque
        rows = {name: np.tile(values, (len(qpos), *[1] * values.ndim)) for name, values in commands.items()}
        rows |= {name: rows[name] + nudge for name, nudge in zip(vectors, nudges, strict=True)}
        engine.substeps = 1
        engine.step(**rows)
        for change, reached in zip(qpos := np.zeros(qpos.shape), live("qpos"), strict=True):
            mujoco.mj_differentiatePos(model, change, 1, live("qpos")[-1], reached)
        results = np.c_[qpos, live("qvel"), lagging, engine.torque, engine.contact_force.reshape(len(qpos), -1)]
        A, B = np.split((results[:-1] - results[-1]).T / steps, [sum(sizes[:3])], axis=1)
        return np.pad(A, ((0, 0), (0, len(A) - A.shape[1]))), B

    def close(self) -> None:
        if self._physics:
            self._physics.close()


def _policy_slopes(policy: Any, env: Env) -> tuple[np.ndarray, np.ndarray]:
    """The (A,) action, and the (A + S, D + S) derivatives of it and of the next hidden state."""
    obs, hidden = env.observe()[0], env.memory(getattr(policy, "state_size", 0))[0]
    rows = (np.r_[obs, hidden] + _nudges(len(obs) + len(hidden))).astype(np.float32)
    results = np.hstack(policy.step(*map(np.copy, np.split(rows, [len(obs)], axis=1)))) if len(hidden) else policy(rows)
    return results[-1, : env.actions.size], _slopes(results)


def _nudges(size: int) -> np.ndarray:
    """(2 size + 2, size) each entry up, each down, and twice none."""
    return _STEP * np.r_[np.eye(size), -np.eye(size), np.zeros((2, size))]


def _slopes(results: np.ndarray) -> np.ndarray:
    """Central differences, from a row of results for each of `_nudges`."""
    if not np.allclose(results[-1], results[-2], rtol=1e-5, atol=1e-5):
        raise Unrepeatable
    up, down = np.split(results[:-2].astype(float), 2)
    return (up - down).T / (2 * _STEP)


def _moved(model: mujoco.MjModel, qpos: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """(N, nq) after (N, nv) changes."""
    moved = np.tile(qpos.astype(float), (len(changes), 1))
    for row in np.flatnonzero(changes.any(axis=1)):
        mujoco.mj_integratePos(model, moved[row], np.ascontiguousarray(changes[row]), 1)
    return moved


def _vectors(commands: Arrays) -> Arrays:
    return {name: values for name, values in commands.items() if values.ndim == 2}


def _memory(state: dict[str, Any], count: int) -> Iterator[np.ndarray]:
    """The arrays of `Env.get_state` through which one step's observation depends on the steps before."""
    yield from (state["env"]["obs"], state["state"]["action"])
    for name, arrays in state["terms"].items():
        if name.startswith("actor/"):
            yield from (part for part in arrays.values() if part.dtype.kind == "f" and part.shape[:1] == (count,))


def _spread(one: Any, many: Any, count: int) -> Any:
    """The state `many` of `count` robots, in which each has become the robot of the state `one`."""
    if isinstance(many, dict):
        return {key: _spread(one[key], part, count) for key, part in many.items()}
    batched = isinstance(many, np.ndarray) and many.shape[:1] == (count,) and len(one) == 1
    return one.repeat(count, axis=0) if batched else one
