"""Before PPO, the actor imitates a model-based teacher that follows the clips (DAgger, Ross et al. 2011)."""

import numpy as np
import torch

from ...tasks.env import VelocityEnv
from ...tasks.teacher import Teacher
from .ppo_update import FastPPO, thinned

_ROUND = 12  # control steps between fits
_FIT_STEPS, _BATCH, _RATE = 40, 256, 3e-3
_NOISE = 0.3  # on the actions
_SETTLED = 100  # how many times over the normaliser counts these observations
_PUSH = 0.03  # chance of a push in each step


def warm_start(ppo: FastPPO, env: VelocityEnv, rounds: int, generator: torch.Generator) -> None:
    """Alternate between driving the robots and regressing the actor on the teacher's actions in all states so far.

    The teacher drives at first, and hands over to the actor, so that the actor is corrected where it strays.
    """
    fleet, library, actor, rng = env.fleet, env.library, ppo.actor, env.rng
    assert library is not None
    teacher, adam, count = Teacher(fleet, library), ppo.actor_adam.sibling("warm start"), env.num_envs
    seen = torch.zeros(rounds * _ROUND, count, fleet.observer.size, device=ppo.device)
    taught = torch.zeros(rounds * _ROUND, count, env.num_actions, device=ppo.device)
    frames, lost = np.zeros(count, np.intp), np.ones(count, bool)
    for step in range(len(seen)):
        if len(ids := np.flatnonzero(lost)):
            frames[ids] = rng.choice(library.has_next, len(ids))
            env.place(ids, frames[ids])
        fleet.command[:] = library.command[frames]
        fleet.set_phase(library.phase[frames])
        seen[step], taught[step] = torch.from_numpy(fleet.observe(rng)), torch.from_numpy(teacher.actions(frames))
        with torch.no_grad():
            own = ppo.forward(actor.mlp, actor.obs_normalizer(seen[step]))
        action = taught[step].lerp(own, min(1.0, 2 * (step // _ROUND) / rounds)).cpu()
        fleet.step((action + _NOISE * torch.randn(action.shape, generator=generator)).numpy())
        pushed = np.flatnonzero(rng.random(count) < _PUSH)
        fleet.push(pushed, rng.uniform(-1, 1, (len(pushed), 2)) * env.cfg.randomization.push_speed)
        frames = library.next[frames]
        lost = (
            (fleet.state.gravity[:, 2] > -0.85) | env.fallen() | fleet.pool.diverged | (library.next[frames] == frames)
        )

        if (step + 1) % _ROUND == 0:
            actor.observe(thinned(seen[step + 1 - _ROUND : step + 1]))
            inputs, targets = actor.obs_normalizer(seen[: step + 1].flatten(0, 1)), taught[: step + 1].flatten(0, 1)
            for done in range(_FIT_STEPS):
                rows = torch.randint(len(inputs), (_BATCH,), generator=generator).to(ppo.device)
                adam.rate = _RATE * (1 - done / _FIT_STEPS if step + 1 == len(seen) else 1)
                adam.step(torch.nn.functional.smooth_l1_loss(ppo.forward(actor.mlp, inputs[rows]), targets[rows]))
    if actor.normalizer is not None:
        # What was taught holds for these statistics, and no trust region limits how a change in them moves the policy.
        actor.normalizer.get_buffer("count").mul_(_SETTLED)
    ppo.actor_adam.rate /= 10 if ppo.config.target_kl else 1  # a first step of full size would undo much of it
    env.restart()
