"""Imitation of a teacher by DAgger (Ross et al. 2011): the warm start."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...tasks.environment import Env
from ...tasks.teacher import Teacher
from .optim import Optimizer, seeded
from .ppo import PPO, THINNING
from .recurrent import Past, runs

_ROUND = 12  # control steps between fits
_FIT_STEPS, _BATCH, _RATE = 40, 256, 3e-3
_RUNS, _RUN_STEPS = 128, 4  # a recurrent actor's batch
_NOISE = 0.3  # on the actions
_SETTLED = 100  # how many times over the normaliser counts these observations
_PUSH, _PUSH_SPEED = 0.03, 0.4  # chance of a push in each step, and the most that a teacher is asked to catch, m/s


class Imitation:
    """An `Algorithm` of `rounds` iterations. Each drives the robots, and regresses the actor on all lessons so far.

    The teacher drives at first, and hands over to the actor, so that the actor is corrected where it strays.
    `student` holds the actor, and the optimiser with which PPO will go on. With `memory`, only so many
    rounds of lessons are kept.
    """

    def __init__(
        self,
        env: Env,
        student: PPO,
        teacher: Teacher,
        rounds: int,
        seed: tuple[int, ...] = (0,),
        memory: int | None = None,
    ) -> None:
        self._memory = min(memory or rounds, rounds)
        self.env, self.student, self.teacher, self.rounds, self.iteration = env, student, teacher, rounds, 0
        self._optimizer = Optimizer("warm start", student.actor_network, _RATE, student.config.max_grad_norm)
        self._generator, device = seeded(*seed), student.actor.log_std.device
        self._seen = torch.zeros(self._memory * _ROUND, env.num_envs, env.observer.size, device=device)
        self._taught = torch.zeros(self._memory * _ROUND, env.num_envs, env.actions.size, device=device)

    def collect(self) -> dict[str, float]:
        env, rng, errors = self.env, self.env.rng, []
        for step in range(first := self.iteration % self._memory * _ROUND, first + _ROUND):
            self.teacher.prepare()
            self._seen[step], self._taught[step] = map(torch.from_numpy, (env.observe(), self.teacher.actions()))
            own = self._answer(step)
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
        student.actor.observe(self._seen[newest : newest + _ROUND : THINNING])
        inputs, targets = self._seen[:end].flatten(0, 1), self._taught[:end].flatten(0, 1)
        rate = _RATE * (1 if self._memory == self.rounds else 1.05 - self.iteration / self.rounds)  # a long one settles
        for done in range(_FIT_STEPS):
            self._optimizer.rate = rate * (1 - done / _FIT_STEPS if last else 1)
            self._regress(inputs, targets)
            self._optimizer.step()
        return {}

    def _answer(self, step: int) -> Tensor:
        """The actor's own actions at the newest lesson."""
        return self.student.actor_network(self._seen[step])

    def _regress(self, inputs: Tensor, targets: Tensor) -> None:
        rows = torch.randint(len(inputs), (_BATCH,), generator=self._generator)
        self.student.actor_network.regress(inputs, targets, rows, smooth_l1=True)

    def hand_over(self) -> None:
        """Make the actor and the environment ready for PPO."""
        student = self.student
        if (normalizer := student.actor.normalizer) is not None:
            # What was taught holds for these statistics, and no trust region limits how a change in them moves it.
            normalizer.get_buffer("count").mul_(_SETTLED)
        if student.config.target_kl:
            student.actor_optimizer.rate /= 10  # a first step of full size would undo much
        self.env.start_staggered()


class RecurrentImitation(Imitation):
    """For an actor that remembers. It learns on short runs of steps, each from the state that it had then."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._network: Any = self.student.actor_network
        shape, size = self._seen.shape[:2], self.student.actor.state_size
        self._past = Past(self._seen.new_zeros(*shape, size), self._seen.new_zeros(*shape, 1, dtype=torch.bool))

    def _answer(self, step: int) -> Tensor:
        (states, ended), memory = self._past, torch.from_numpy(self.env.memory(self.student.actor.state_size))
        states[step], ended[step - 1, :, 0] = memory, torch.from_numpy(self.env.state.steps == 0)
        own, memory[:] = self._network.step(self._seen[step], states[step])
        return own

    def _regress(self, inputs: Tensor, targets: Tensor) -> None:
        count = self.env.num_envs
        sizes = len(inputs) // count // _ROUND, _ROUND - _RUN_STEPS + 1, count  # no run leaves its round
        rounds, steps, robots = (torch.randint(size, (_RUNS,), generator=self._generator) for size in sizes)
        rows = runs((rounds * _ROUND + steps) * count + robots, _RUN_STEPS, count)
        self._network.imitate(inputs, targets, self._past, rows)
