"""The parts that learn, put together as a config describes them: environment, networks, warm start and PPO."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..core.errors import InputError
from ..policies import PolicyModel, TorchPolicy
from ..tasks.environment import Env
from ..tasks.velocity.teacher import ClipTeacher
from .algorithms.amp import Amp
from .algorithms.fused import why_not_fused
from .algorithms.imitation import Imitation, Teacher
from .algorithms.ppo import PPO
from .algorithms.style import StyleReward
from .config import Config, PPOConfig
from .machine import find_device
from .networks import build_actor, build_critic
from .ranks import Ranks
from .stages.carrying import carry_over
from .stages.distilling import ParentTeacher
from .store.parent import Parent

_WARM_START = 2  # its stream of random numbers, after PPO's
_HEIR_LEAD, _STUDENT_LEAD = 2, 8  # iterations for the critic alone: one that is inherited, and a new one
_STUDENT_MEMORY = 16  # rounds of lessons


class Learner:
    """Seed and config decide every weight. `config` must have been through `settle_automatic`."""

    def __init__(self, config: Config, env: Env, ranks: Ranks | None = None, parent: Parent | None = None) -> None:
        self.config, self.env, self.ranks, self.layout = config, env, ranks or Ranks(), env.layout()
        device, amp, library = find_device(config.device), config.amp, env.setup.library
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self.actor = build_actor(config, self.layout, env.setup.modules).to(device)
            self.critic = build_critic(config, self.layout, env.setup.modules).to(device)
            fused, self.style = _fuses(self.actor, self.critic, config.ppo, device), None
            if library and amp.weight:
                discriminator = Amp(torch.from_numpy(library.pairs()), amp, device, fused, env.setup.threads or 1)
                self.style = StyleReward(discriminator, config.ppo.steps, env.num_envs)
        self.policy, self._teacher = TorchPolicy(self.actor), None
        self._rounds, lead = (amp.warm_start, amp.critic_lead) if self.style and amp.warm_start else (0, 0)
        if config.init_from or config.distill_from:
            self._rounds, lead = (config.distill_rounds, _STUDENT_LEAD) if config.distill_from else (0, _HEIR_LEAD)
        elif env.setup.plan and env.settings.warm_start:
            self._rounds, lead = env.settings.warm_start, _STUDENT_LEAD
        if parent and config.distill_from:
            self._teacher = ParentTeacher(env, parent)
        elif parent:
            notes = carry_over(parent, config, env, {"actor": self.actor, "critic": self.critic})
            for note in notes if self.ranks.rank == 0 else ():
                print(note, file=sys.stderr)
        self.ppo = PPO(
            env,
            self.actor,
            self.critic,
            config.ppo,
            self.style,
            seed=(config.seed, self.ranks.rank),
            device=device,
            critic_lead=lead,
            fused=fused,
            # Collectives must come in one order on every rank, and a GPU has one queue anyway.
            side_by_side=not fused and env.setup.threads > 1 and self.ranks.size == 1 and device == "cpu",
        )
        self.seconds = self.ppo.seconds
        if parent:
            self._go_on_from(parent)

    def _go_on_from(self, parent: Parent) -> None:
        """Take the parent's discriminator. Start gently too, as Adam's first steps are of full size in every weight."""
        if self.config.init_from and self.config.ppo.target_kl:
            self.ppo.core.actor_adam.rate = (
                min(parent.learner["actor_adam"]["rate"], self.config.ppo.learning_rate) / 10
            )
        if self.style and parent.learner["amp"] and parent.config.amp.hidden == self.config.amp.hidden:
            self.style.load(parent.learner["amp"], None)

    @property
    def iteration(self) -> int:
        return self.ppo.iteration

    def warm_start(self) -> None:
        """Imitate a teacher: the parent's policy, a clip's plan, or a controller that follows clips. For a new run."""
        if not self._rounds:
            return
        with self.seconds.timing("warm_start"):
            seed = (*self.ppo.seed, _WARM_START)
            if self._teacher:
                imitation = Imitation(self.env, self.ppo.core, self._teacher, self._rounds, seed, _STUDENT_MEMORY)
            else:
                imitation = Imitation(self.env, self.ppo.core, _model_teacher(self.env), self._rounds, seed)
            for _ in range(self._rounds):
                imitation.collect()
                imitation.update()
            imitation.hand_over()

    def own_state(self) -> dict[str, Any]:
        """This rank's environments and replay buffer. What all ranks have in common is `ppo.state_dict()`."""
        replay = self.style.own_state() if self.style else {}
        return {"env": tree_map_only(np.ndarray, torch.tensor, self.env.get_state()), **replay}

    def load(self, shared: dict[str, Any], own: dict[str, Any] | None) -> None:
        """Without `own`, as for a rank that the job did not have before, the environments start afresh."""
        self.ppo.load_state_dict(shared, own)
        if own and own["env"]["engine"].keys() != self.env.engine.get_state().keys():
            print("This machine gives the run another engine, so its episodes start afresh.", file=sys.stderr)
        elif own:
            self.env.set_state(tree_map_only(Tensor, Tensor.numpy, own["env"]))

    def close(self) -> None:
        self.ppo.close()


def _model_teacher(env: Env) -> Teacher:
    if not env.setup.plan:
        return ClipTeacher(env)
    from ..tasks.tracking.teacher import PlanTeacher  # it loads the optimiser, which other runs are spared

    return PlanTeacher(env)


def _fuses(actor: PolicyModel, critic: PolicyModel, config: PPOConfig, device: str) -> bool:
    """Whether the fused kernels compute the networks. Where `auto` cannot have them, one line says why."""
    if config.update == "autograd":
        return False
    if (reason := why_not_fused(actor, critic, config, device)) and config.update == "fused":
        raise InputError(f"the fused update cannot run this ({reason}); use ppo.update=auto.")
    if reason:
        print(f"Updating with autograd, which is slower than the fused kernels: {reason}.", file=sys.stderr)
    return not reason
