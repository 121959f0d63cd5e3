"""Imitation of a teacher by DAgger (Ross et al. 2011): the warm start."""

from typing import Any, Protocol

import numpy as np
import torch

from ...tasks.environment import Env
from ...tasks.terms.base import arrays_of, restore_arrays
from .optim import seeded
from .ppo_update import FastPPO, thinned

_ROUND = 12  # control steps between fits
_FIT_STEPS, _BATCH, _RATE = 40, 256, 3e-3
_NOISE = 0.3  # on the actions
_SETTLED = 100  # how many times over the normaliser counts these observations
_PUSH, _PUSH_SPEED = 0.03, 0.4  # chance of a push in each step, and the most that a teacher is asked to catch, m/s


class Teacher(Protocol):
    """Knows what the robots of an `Env` should do, and decides where they start."""

    def prepare(self) -> None:
        """Before a step: reset the robots that need it, and set the commands."""
        ...

    def actions(self) -> np.ndarray:
        """(N, A) for the present state."""
        ...

    def follow_up(self) -> None:
        """After a step."""
        ...


class Imitation:
    """An `Algorithm` of `rounds` iterations. Each drives the robots, and regresses the actor on all lessons so far.

    The teacher drives at first, and hands over to the actor, so that the actor is corrected where it strays.
    `student` holds the actor, and the optimiser with which PPO will go on. With `memory`, only so many
    rounds of lessons are kept.
    """

    def __init__(
        self,
        env: Env,
        student: FastPPO,
        teacher: Teacher,
        rounds: int,
        seed: tuple[int, ...] = (0,),
        memory: int | None = None,
    ) -> None:
        self._memory = min(memory or rounds, rounds)
        self.env, self.student, self.teacher, self.rounds, self.iteration = env, student, teacher, rounds, 0
        self._adam, self._generator = student.actor_adam.sibling("warm start"), seeded(*seed)
        self._seen = torch.zeros(self._memory * _ROUND, env.num_envs, env.observer.size, device=student.device)
        self._taught = torch.zeros(self._memory * _ROUND, env.num_envs, env.actions.size, device=student.device)

    def collect(self) -> dict[str, float]:
        env, rng, errors = self.env, self.env.rng, []
        for step in range(first := self.iteration % self._memory * _ROUND, first + _ROUND):
            self.teacher.prepare()
            self._seen[step], self._taught[step] = map(torch.from_numpy, (env.observe(), self.teacher.actions()))
            own = self.student.mean_action(self._seen[step])
            errors.append(float((own - self._taught[step]).abs().mean()))
            action = self._taught[step].lerp(own, min(1.0, 2 * self.iteration / self.rounds)).cpu()
            env.advance((action + _NOISE * torch.randn(action.shape, generator=self._generator)).numpy())
            pushed = np.flatnonzero(rng.random(env.num_envs) < _PUSH)
            env.push(
                pushed, rng.uniform(-1, 1, (len(pushed), 2)) * min(env.settings.randomization.push_speed, _PUSH_SPEED)
            )
            self.teacher.follow_up()
        return {"imitation/action_error": float(np.mean(errors))}

    def update(self) -> dict[str, float]:
        student, newest = self.student, self.iteration % self._memory * _ROUND
        self.iteration += 1
        end, last = self.iteration * _ROUND, self.iteration == self.rounds
        student.actor.observe(thinned(self._seen[newest : newest + _ROUND]))
        inputs, targets = self._seen[:end].flatten(0, 1), self._taught[:end].flatten(0, 1)
        rate = _RATE * (1 if self._memory == self.rounds else 1.05 - self.iteration / self.rounds)  # a long one settles
        for done in range(_FIT_STEPS):
            rows = torch.randint(len(inputs), (_BATCH,), generator=self._generator).to(student.device)
            self._adam.rate = rate * (1 - done / _FIT_STEPS if last else 1)
            student.imitate(self._adam, inputs[rows], targets[rows])
        return {}

    def hand_over(self) -> None:
        """Make the actor and the environment ready for PPO."""
        student = self.student
        if (normalizer := student.actor.normalizer) is not None:
            # What was taught holds for these statistics, and no trust region limits how a change in them moves it.
            normalizer.get_buffer("count").mul_(_SETTLED)
        student.actor_adam.rate /= 10 if student.config.target_kl else 1  # a first step of full size would undo much
        self.env.start_staggered()

    def state_dict(self) -> dict[str, Any]:
        return {
            "iteration": self.iteration,
            "actor": self.student.actor.state_dict(),
            "adam": self._adam.state_dict(),
            "generator": self._generator.get_state(),
            "lessons": [self._seen, self._taught],
            "teacher": {name: torch.from_numpy(values) for name, values in arrays_of(self.teacher).items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration, (self._seen[:], self._taught[:]) = state["iteration"], state["lessons"]
        self.student.actor.load_state_dict(state["actor"])
        self._adam.load_state_dict(state["adam"])
        self._generator.set_state(state["generator"])
        restore_arrays(self.teacher, {name: values.numpy() for name, values in state["teacher"].items()})
