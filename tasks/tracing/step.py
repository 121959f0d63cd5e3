"""An environment of symbols, on which `Env.step` records one step for the native rollout."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dynamics import Kernel
from ...robots.kinematics import Features, Kinematics
from ..environment import Env
from ..state import State
from ..terms.user_terms import UserTerm
from .arrays import ROWS, Table, Traced, own_row, read, traced, with_other_row, write
from .graph import Graph, Untraceable
from .starts import Place, StartBank, parts_of

_SENSED = ("command", "contact", "gravity", "moving", "phase")  # of the State, what a step may read before it moves


@dataclass
class Records:
    """What a rollout fills: float32 or bool arrays of (steps, robots, width)."""

    actor_obs: np.ndarray  # these three and the next three are of the instant before the step
    critic_obs: np.ndarray
    actions: np.ndarray
    contact: np.ndarray
    moving: np.ndarray  # 0 or 1, times the vertical part of gravity in the trunk
    phase: np.ndarray
    reward: np.ndarray
    done: np.ndarray
    timed_out: np.ndarray
    diverged: np.ndarray
    length: np.ndarray  # of the episode so far, in steps
    final_critic_obs: np.ndarray  # only where `timed_out`
    amp_pairs: np.ndarray | None

    @staticmethod
    def allocate(env: Env, steps: int, **given: np.ndarray | None) -> "Records":
        """With new arrays for those that are not given."""
        seen, critic = env.observer.size, env.critic_observer.size
        widths = {"actor_obs": seen, "critic_obs": critic, "final_critic_obs": critic, "actions": env.actions.size}
        widths |= {"contact": len(env.robot.legs), "amp_pairs": 2 * env.features.shape[1]}

        def zeros(name: str) -> np.ndarray:
            is_flag = name in ("contact", "done", "timed_out", "diverged")
            return np.zeros((steps, env.num_envs, widths.get(name, 1)), bool if is_flag else np.float32)

        arrays: Any = {name: given[name] if name in given else zeros(name) for name in Records.__annotations__}
        return Records(**arrays)


def _columns(rows: int, count: int) -> np.ndarray:
    """Column-major zeros. The columns lie an odd number of cache lines apart, which spreads them over the cache."""
    return np.zeros((count, -(-rows // 16) * 16 | 16), np.float32).T[:rows]


class _TracedKernel:
    """A dynamics kernel, which the program calls on its group's rows."""

    def __init__(self, kernel: Kernel, graph: Graph, robots: int) -> None:
        self._kernel, self._graph, self._robots = kernel, graph, robots

    def numpy(self, *arguments: np.ndarray) -> dict[str, Traced]:
        if not (entry := self._kernel.entry_point(len(arguments))):
            raise Untraceable("a dynamics kernel is not compiled")
        address, positions, shapes = entry
        sizes = [*(len(own_row(arguments[position])) for position in positions), *map(math.prod, shapes.values())]
        memories = [np.zeros((self._robots, size), np.float32) for size in sizes]
        for memory, position in zip(memories, positions, strict=False):
            write(self._graph, memory, arguments[position])
        self._graph.effect("Call", detail=(address, memories))
        outputs = zip(shapes.items(), memories[len(positions) :], strict=True)
        return {name: read(self._graph, memory, *shape) for (name, shape), memory in outputs}


class _TracedFeatures(Features):
    def __init__(self, own: Features, kernel: _TracedKernel) -> None:
        vars(self).update(vars(own))
        self.kernel: Any = kernel

    def kinematics(self, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> Kinematics:
        return Kinematics(*map(traced, vars(super().kinematics(qpos, qvel, qacc)).values()))


class _TracedEngine:
    """The engine's arrays as symbols, and the memory through which the program gives it orders."""

    qpos: Traced
    qvel: Traced
    torque: Traced
    contact_force: Traced
    diverged: Traced

    def __init__(self, graph: Graph, env: Env) -> None:
        self._graph, names = graph, ("qpos", "qvel", "torque", "contact_force", "diverged")
        self._shapes = {name: getattr(env.engine, name).shape[1:] for name in names}
        widths = len(env.robot.pose), 4, 2
        self.targets, self.restarts, self.kicks = (np.zeros((env.num_envs, width), np.float32) for width in widths)
        self.impedance: dict[str, np.ndarray] = {}
        vars(self).update(self.read())

    def read(self) -> dict[str, Traced]:
        return {name: read(self._graph, name, *shape) for name, shape in self._shapes.items()}

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        write(self._graph, self.targets, targets)
        for name, values in impedance.items():
            self.impedance[name] = np.zeros((len(self.targets), *values.shape[1:]), np.float32)
            write(self._graph, self.impedance[name].reshape(len(self.targets), -1), values)
        self._graph.effect("Simulate")
        vars(self).update(self.read())

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        with self._graph.only_if(*own_row(velocity.any(axis=1))):
            write(self._graph, self.kicks, velocity[:, :2])
            self._graph.effect("Push")
        self.qvel[:, :2] += velocity[:, :2]


class _TracedRandom:
    """Stands for `Env.step_rng`. The last step's numbers are kept in `drawn`, for the check against NumPy."""

    def __init__(self, graph: Graph, robots: int) -> None:
        self._graph, self._robots, self.drawn = graph, robots, list[np.ndarray]()

    def random(self, size: Any, dtype: Any = None) -> Traced:
        rows, *shape = np.atleast_1d(size)
        if rows != ROWS:
            raise Untraceable("it draws other than a row of random numbers for each robot")
        values = with_other_row([self._graph.random() for _ in range(math.prod(shape))], *shape)
        self.drawn.append(_columns(self._robots, math.prod(shape)))
        write(self._graph, self.drawn[-1], values)
        return values


class _OutOfReach:
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> Any:
        raise Untraceable(self._reason)


class TracedEnv(Env):
    """A copy of `env` for two robots, with symbols in its arrays. Only restarts and pushes differ from `Env`'s step.

    Between steps the arrays lie in `carried`, with a column for each of their entries.
    """

    def __init__(self, env: Env, bank: StartBank, records: Records) -> None:
        vars(self).update(vars(env))
        self.graph, self.num_envs, self._bank, self._records = Graph(), ROWS, bank, records
        self.engine, self.step_rng = _TracedEngine(self.graph, env), _TracedRandom(self.graph, env.num_envs)  # pyright: ignore[reportAttributeAccessIssue]
        self.rng: Any = _OutOfReach("it draws from `rng` during a step")
        self._copy_parts(env)
        self.parts = parts_of(self) | ({"curriculum": self.curriculum} if self.curriculum else {})
        live = parts_of(env) | {"curriculum": env.curriculum}
        places = [*bank.places, *(("state", name) for name in _SENSED)]
        places += [("curriculum", name) for name in ("level", "column") if self.curriculum]
        shapes = {(part, name): getattr(live[part], name).shape[1:] for part, name in places}
        shapes |= {("env", "age"): (), ("env", "tally"): (len(env.rewards.readers) + 1,)}
        self.carried: dict[Place, np.ndarray] = {}
        for (part, name), shape in shapes.items():
            size = env.num_envs, math.prod(shape)
            is_obs = part == "env" and name in ("obs", "critic_obs", "features")  # which NumPy keeps in rows
            self.carried[part, name] = memory = np.zeros(size, np.float32) if is_obs else _columns(*size)
            setattr(self.parts[part], name, read(self.graph, memory, *shape))
        self.state.qpos, self.state.qvel = self.engine.qpos, self.engine.qvel

    def _copy_parts(self, env: Env) -> None:
        graph, self.state = self.graph, State(env.robot, env.state.gait)
        self.state.contact_bodies = env.state.contact_bodies
        self.state.dt, self.sensors, self.sensing = env.dt, copy.copy(env.sensors), copy.copy(env.sensing)
        self.sensing.features = _TracedFeatures(
            env.sensing.features, _TracedKernel(env.sensing.features.kernel, graph, env.num_envs)
        )
        if env.ground:
            self.ground = self.sensing.ground = ground = copy.copy(env.ground)
            vars(ground).update({name: Table(graph, vars(ground)[name]) for name in ("heights", "origins")})
            self.curriculum = copy.copy(env.curriculum)
            vars(self.curriculum).update(terrain=ground)

        def twin(owner: Any) -> Any:
            """A copy that refers to this environment."""
            if not hasattr(own := copy.copy(owner), "__name__"):
                for name, value in vars(own).items():
                    stand_in = self.state if isinstance(value, State) else self if value is env else value
                    stand_in = self.rng if value is env.rng else stand_in
                    if isinstance(value, Kernel):
                        stand_in = _TracedKernel(value, graph, env.num_envs)
                    elif any(isinstance(part, Kernel) for part in getattr(value, "__dict__", {}).values()):
                        stand_in = twin(value)
                    vars(own)[name] = stand_in
            return own

        self.task = self.state.task = twin(env.task)
        self.actions = twin(env.actions)
        self.stateful = {}
        for use, name in {"actor": "observer", "critic": "critic_observer", "reward": "rewards"}.items():
            setattr(self, name, part := copy.copy(getattr(env, name)))
            part.readers = {
                n: twin(term.own if isinstance(term, UserTerm) else term) for n, term in part.readers.items()
            }
            self._keep_stateful(use, part.readers)
        self.observer.errors = {name: getattr(self.sensors, name) for name in env.observer.errors}
        self.rewards.tally = self._tally  # pyright: ignore[reportAttributeAccessIssue]

    def trace(self) -> None:
        """Record the actor's call and the step that follows, with all that is written."""
        graph, state, records = self.graph, self.state, self._records
        before = {"actor_obs": self.obs, "critic_obs": self.critic_obs, "contact": state.contact, "phase": state.phase}
        for name, values in (
            before | {"moving": state.moving * state.gravity[:, 2], "length": state.steps + 1}
        ).items():
            write(graph, getattr(records, name), values)
        graph.effect("Act")
        step = self.step(read(graph, records.actions, self.actions.size))
        for name in ("reward", "done", "timed_out", "diverged", *["amp_pairs"] * (records.amp_pairs is not None)):
            write(graph, getattr(records, name), getattr(step, name))
        with graph.only_if(*own_row(step.timed_out)):
            write(graph, records.final_critic_obs, step.final_critic_obs)
        for (part, name), memory in self.carried.items():
            write(graph, memory, getattr(self.parts[part], name))

    def _tally(self, terms: np.ndarray, floored: np.ndarray) -> None:
        self.tally = self.tally + np.concatenate([terms, floored[None]]).T

    def _start_where(self, due: np.ndarray) -> None:
        graph, engine, bank = self.graph, self.engine, self._bank
        assert isinstance(engine, _TracedEngine)
        with graph.only_if(*own_row(due)):
            draws = with_other_row([graph.random() for _ in range(3)], 3)
            row = np.where(due, np.floor(draws[:, 0] * len(bank.table)), -1)
            start, shift = Table(graph, bank.table)[row], np.zeros_like(draws)
            if self.curriculum:
                xy = self.tile_places(slice(None), draws[:, 1:])
                shift[:, :2], shift[:, 2] = xy - start[:, :2], self.ground_under(xy)
            write(graph, engine.restarts, np.concatenate([row[:, None], shift], axis=1))
            graph.effect("Restart")
            moved, sensed = engine.read(), State(self.robot, None)
            self.sensing.derive(sensed, moved["qpos"], moved["qvel"], np.zeros_like(self.qacc), moved["contact_force"])
        first = self.robot.model.nq
        for (part, name), columns in bank.columns.items():
            values = getattr(self.parts[part], name)
            entries = values.reshape(ROWS, -1).copy()
            entries[:, columns] = np.where(due[:, None], start[:, first : first + len(columns)], entries[:, columns])
            values[...], first = entries.reshape(values.shape), first + len(columns)
        pairs = [(getattr(engine, name), values) for name, values in moved.items()]
        pairs += [(getattr(self.state, name), getattr(sensed, name)) for name in self.sensing.DERIVED]
        pairs += zip(vars(self.state.kinematics).values(), vars(sensed.kinematics).values(), strict=True)
        for values, new in pairs:
            values[due] = traced(new)[due]
        self.state.kinematics = copy.copy(self.state.kinematics)  # so that a task's `sense` sees that robots have moved

    def _push_where(self, due: np.ndarray, velocity: np.ndarray) -> None:
        self.push(np.arange(ROWS), np.where(due[:, None], velocity, 0))
