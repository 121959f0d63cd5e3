"""`distill_from`: a parent's policy as the teacher of a new run."""

import numpy as np
import torch

from ...core.errors import InputError
from ...policies import TorchPolicy
from ...tasks.environment import Env
from ..networks import build_actor
from ..store.parent import Parent
from .units import columns_of, from_parent, same_command, to_parent


class ParentTeacher:
    """A `Teacher` with its own view, free of noise, of the student's robots. They run episodes on all levels."""

    def __init__(self, env: Env, parent: Parent) -> None:
        task = parent.config.task
        if task.name != env.settings.name and not (parent.from_pose and same_command(parent, env)):
            raise InputError(f"distill_from needs the teacher's task, '{task.name}'; leave task.name out.")
        self.env, self.observer = env, env.add_observer("teacher", task.actor_obs, task.history)
        own = columns_of(self.observer)
        if lacking := [
            name for name in parent.columns["actor"] | own if own.get(name) != parent.columns["actor"].get(name)
        ]:
            raise InputError(
                f"the teacher's observation '{lacking[0]}' differs in this run's task; keep its clock and terrain."
            )
        with torch.random.fork_rng(devices=[]):
            actor = build_actor(parent.config, parent.layout, env.setup.modules)
        actor.load_state_dict(parent.learner["actor_state_dict"])
        self._policy, self.obs = TorchPolicy(actor.eval()), np.zeros((env.num_envs, self.observer.size), np.float32)
        self._inputs = to_parent(parent, "actor", env, self.observer, np.tile(np.arange(self.observer.size), (2, 1)))
        self._outputs, self._ended = from_parent(parent, env), np.ones(env.num_envs, bool)

    def prepare(self) -> None:
        env = self.env
        if len(ids := np.flatnonzero(self._ended)):
            if env.curriculum:
                env.curriculum.level[ids] = env.rng.integers(env.settings.terrain.levels, size=len(ids))
            env.start_episodes(ids)
        env.task.update()

    def actions(self) -> np.ndarray:
        self.obs = self.observer.advance(self.obs, self.env.state, self.env.rng)
        memory = self.env.memory(self._policy.state_size, "teacher")
        actions, memory[:] = self._policy.step(self._inputs(self.obs), memory)
        return self._outputs(actions)

    def follow_up(self) -> None:
        env, task = self.env, self.env.task
        self._ended = task.failed() | task.finished() | env.diverged | (env.state.steps >= env.episode_end)
        if env.curriculum:
            self._ended |= env.curriculum.left_tile(env.state.qpos[:, :2])
