"""Running an environment's traced step for a whole rollout, in one native call."""

import copy
import ctypes
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import first_line
from ...native import address, table, thread_team
from ..engines import CompiledEngine, MixedEngine, PoolEngine
from ..environment import Env
from ..saving import restore_arrays
from .graph import Untraceable
from .program import C, assemble, load_interpreter, port
from .starts import StartBank, parts_of
from .step import Records, TracedEnv

_BLOCK = 16  # robots: whole blocks of the engine, and whole cache lines of its outputs
_MACHINERY = ("environment", "simulation", "observer", "reward_sum")  # the files that only call terms and tasks


@dataclass
class Actor:
    """A native function `int (const void* job, const Team&)`, and its (steps, groups) jobs."""

    function: int
    jobs: Any  # a ctypes array of them


class Runner:
    """Takes `env` through the steps of `records`. It raises `Untraceable` if that needs Python.

    No result depends on `threads`. Robots on the MuJoCo pool are one more group, whose engine is called back in Python.
    """

    def __init__(self, env: Env, records: Records, threads: int = 1) -> None:
        self.env, self.records, self._team = env, records, thread_team(threads)
        try:
            self._bank = StartBank(env)
            self._traced = traced = TracedEnv(env, self._bank, records)
            traced.trace()
        except Exception as error:
            raise Untraceable(_explain(error)) from error
        self._library, self._program = load_interpreter(), assemble(traced.graph)
        self._orders: Any = traced.engine
        self.drawn: list[np.ndarray] = traced.step_rng.drawn  # pyright: ignore[reportAttributeAccessIssue]
        self._kept: list[Any] = []  # what C++ points at
        self._failure: BaseException | None = None
        engines = [env.engine.pool, env.engine.compiled] if isinstance(env.engine, MixedEngine) else [env.engine]
        self._pool = next((engine for engine in engines if isinstance(engine, PoolEngine)), None)
        self._compiled = next((engine for engine in engines if isinstance(engine, CompiledEngine)), None)
        self._first_on_pool = env.num_envs - (len(self._pool.qpos) if self._pool else 0)
        self._groups = table(C.Group, self._make_groups())
        self.groups = [slice(first, first + count) for first, count in self._groups[["first", "count"]].tolist()]
        self._job, self._ready_for = self._make_job(), None

    def run(self, actor: Actor | None, steps: int | None = None) -> None:
        """Fill the records; without an `actor`, from their actions."""
        self.simulate(actor, steps)
        self.settle()

    def simulate(self, actor: Actor | None, steps: int | None = None) -> np.ndarray:
        """The part of `run` that fills the records. It gives time shares: actor, engine, the rest."""
        env, job = self.env, self._job
        job.steps, job.key = steps or len(self.records.reward), _next_key(env.rng)
        job.actor = actor and actor.function
        if actor:
            job.actor_jobs, job.actor_job_size = ctypes.addressof(actor.jobs), ctypes.sizeof(actor.jobs[0])
        if self._ready_for != job.key:
            self._prepare(job.key)
        self._ready_for = None
        if self._library.run(job, self._team):
            raise self._failure or MemoryError("The rollout could not allocate its working memory.")
        acting, simulating, total = self._groups["seconds"].sum(axis=0)
        return np.array([acting, simulating, total - acting - simulating]) / total

    def settle(self) -> None:
        """The rest of `run`: it brings the environment up to date."""
        self._unpack(self._parts(), self._job.steps)

    def prepare_ahead(self) -> None:
        """Draw the next run's starts and take in the environment's arrays now, which changes no result.

        Until that run, only what also moves `env.rng` may change the environment, as a step or `set_state` does.
        """
        self._prepare(key := _next_key(copy.deepcopy(self.env.rng)))
        self._ready_for = key

    def _prepare(self, key: int) -> None:
        self._draw_starts(key)
        self._pack(self._parts())

    @property
    def last_critic_obs(self) -> np.ndarray:
        """What the environment's `critic_obs` is to be, once it has settled."""
        return self._traced.carried["env", "critic_obs"]

    @property
    def last_terms(self) -> np.ndarray:
        """(terms, robots) the reward's terms, summed over the last run."""
        return self._traced.carried["env", "tally"].T[:-1]

    def _parts(self) -> dict[str, Any]:
        return parts_of(self.env) | {"curriculum": self.env.curriculum}

    def _pack(self, parts: dict[str, Any]) -> None:
        for (part, name), memory in self._traced.carried.items():
            values = 0 if (part, name) == ("env", "tally") else getattr(parts[part], name)
            memory[:] = np.reshape(values, memory.shape) if np.ndim(values) else values

    def _unpack(self, parts: dict[str, Any], steps: int) -> None:
        env, carried = self.env, self._traced.carried
        for part, name in [*self._bank.places, *[("curriculum", "level")] * bool(env.curriculum)]:
            like = getattr(parts[part], name)
            restore_arrays(parts[part], {name: carried[part, name].reshape(like.shape).astype(like.dtype, copy=False)})
        env.age += steps * env.dt
        env.diverged = self.records.diverged[steps - 1, :, 0].copy()
        env.rewards.tally(self.last_terms, carried["env", "tally"][:, -1], steps)
        if isinstance(env.engine, MixedEngine):
            env.engine.gather()
        env.task.note_ends(np.count_nonzero(self.records.done[:steps]))
        env.sense_again()

    def _draw_starts(self, key: int) -> None:
        self._bank.draw(key)
        if self._compiled:
            self._starts = places, rows = self._compiled.simulator.start_rows(*self._bank.engine.last_reset)
            engine = self._job.engine
            engine.places, engine.starts, engine.width = address(places), address(rows), len(places)

    def _make_groups(self) -> list[dict[str, Any]]:
        """The pool's comes first, since it takes longest."""
        groups, last = [], self._first_on_pool
        if self._pool:
            self._kept.append(callback := ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(self._run_pool))
            own = {"ports": self._ports(self._pool, last), "callback": ctypes.cast(callback, ctypes.c_void_p).value}
            groups.append({"first": last, "count": self.env.num_envs - last} | own)
        ports = self._compiled and self._ports(self._compiled, 0)
        size = _BLOCK * (2 if last >= 4 * _BLOCK * self._team.size else 1)  # two share the cost of an instruction
        return groups + [{"first": at, "count": min(size, last - at), "ports": ports} for at in range(0, last, size)]

    def _ports(self, engine: Any, first: int) -> int:
        def bind(memory: np.ndarray | str) -> dict[str, int]:
            if not isinstance(memory, str):
                return port(memory)
            return port(np.reshape(getattr(engine, memory), (len(engine.qpos), -1), copy=False), first)

        return self._keep(table(C.Port, map(bind, self._program.memories)))

    def _make_job(self) -> Any:
        program, orders = self._program, self._orders
        return C.Job(
            program=self._keep(np.array(program.instructions, np.int32)),
            lists=self._keep(np.array(program.lists, np.int32)),
            constants=self._keep(np.array(program.constants, np.float32)),
            kernels=self._keep(np.array(program.kernels, np.uintp)),
            length=len(program.instructions),
            slots=program.slots,
            constant_count=len(program.constants),
            group_count=len(self._groups),
            groups=address(self._groups),
            engine=C.Engine(**self._compiled.simulator.entry_points() if self._compiled else {}),
            **{name: address(getattr(orders, name)) for name in ("targets", "restarts", "kicks")},
        )

    def _keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return address(array)

    def _run_pool(self, operation: int) -> int:
        pool, orders, own = self._pool, self._orders, slice(self._first_on_pool, None)
        assert pool
        try:
            if operation == C.kSimulate:
                pool.step(orders.targets[own], **{name: values[own] for name, values in orders.impedance.items()})
            elif operation == C.kPush:
                ids = np.flatnonzero(orders.kicks[own].any(axis=1))
                pool.push(ids, np.pad(orders.kicks[own][ids], ((0, 0), (0, 1))))
            else:
                ids = np.flatnonzero(orders.restarts[own, 0] >= 0)
                restarts, (qpos, qvel, parameters) = orders.restarts[own][ids], self._bank.engine.last_reset
                qpos = qpos[rows := restarts[:, 0].astype(np.intp)]
                qpos[:, :3] += restarts[:, 1:]
                pool.reset(ids, qpos, qvel[rows], {name: values[rows] for name, values in parameters.items()})
        except BaseException as error:  # it cannot pass through C++
            self._failure = error
            return 1
        return 0


def _next_key(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _explain(error: Exception) -> str:
    """The term or the task's method in which tracing stopped, with its line, and why."""
    cause = error.__cause__ if isinstance(error.__cause__, Untraceable) else error
    reason = str(cause) if isinstance(cause, Untraceable) else f"{type(cause).__name__}: {first_line(cause)}"
    for frame, line in traceback.walk_tb(error.__traceback__):
        file, name = Path(frame.f_code.co_filename), frame.f_code.co_qualname
        is_machinery = file.parent == Path(__file__).parents[1] and file.stem in _MACHINERY
        if not is_machinery and file.parent != Path(__file__).parent:
            return f"{name} ({file.name}, line {line}) cannot be traced: {reason}"
    return reason
