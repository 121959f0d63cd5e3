"""The parts that learn, put together as a config describes them: environment, networks, warm start and PPO."""

import logging
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..core.errors import InputError
from ..native import CompilerError
from ..policies import PolicyModel
from ..tasks.environment import Env
from ..tasks.teacher import WarmStart
from ..tasks.tracing import Untraceable
from .algorithms.amp import Amp
from .algorithms.fused import FusedGru, FusedNetwork, why_not_fused
from .algorithms.imitation import Imitation, RecurrentImitation
from .algorithms.native_rollout import NativeRollout
from .algorithms.network import AutogradNetwork, Model, Network
from .algorithms.ppo import PPO
from .algorithms.recurrent import RecurrentAutograd
from .config import Config, PPOConfig
from .machine import find_device
from .networks import build_actor, build_critic
from .ranks import Ranks
from .stages.carrying import carry_over
from .stages.distilling import ParentTeacher
from .store.parent import Parent

log = logging.getLogger(__name__)

_WARM_START = 2  # its stream of random numbers, after PPO's
_HEIR_LEAD, _STUDENT_LEAD = 2, 8  # iterations for the critic alone: one that is inherited, and a new one
_STUDENT_MEMORY = 16  # rounds of lessons


class Learner:
    """The networks and algorithms of one rank. Seed and config decide every weight.

    `config` must have been through `settle_automatic`.
    """

    def __init__(self, config: Config, env: Env, ranks: Ranks | None = None, parent: Parent | None = None) -> None:
        self.config, self.env, self.ranks, self.layout = config, env, ranks or Ranks(), env.layout()
        device, ppo, setup, threads = find_device(config.device), config.ppo, env.setup, env.setup.threads or 1
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self.actor = build_actor(config, self.layout, setup.modules).to(device)
            self.critic = build_critic(config, self.layout, setup.modules).to(device)
            fused, self.style = _fuses(self.actor, self.critic, ppo, device), None
            network = partial(_network, config=ppo, fused=fused, threads=threads)
            if setup.library and config.amp.weight:
                reference = torch.from_numpy(setup.library.pairs()).to(device)
                self.style = Amp(
                    reference, config.amp, (ppo.steps, env.num_envs), network if fused else AutogradNetwork
                )
        self._warm_start = None
        if not (config.init_from or config.distill_from):
            self._warm_start = setup.task.warm_start(config, setup)
        elif parent and config.distill_from:
            teacher = ParentTeacher(env, parent)
            self._warm_start = WarmStart(lambda _: teacher, config.distill_rounds)
        elif parent:
            notes = carry_over(parent, config, env, {"actor": self.actor, "critic": self.critic})
            for note in notes if self.ranks.rank == 0 else ():
                log.info(note)
        lead = self._warm_start.critic_lead if self._warm_start else 0
        self.ppo = PPO(
            env,
            self.actor,
            self.critic,
            ppo,
            self.style,
            network=network,
            seed=(config.seed, self.ranks.rank),
            iterations=config.iterations,
            critic_lead=_STUDENT_LEAD if config.distill_from else _HEIR_LEAD if config.init_from else lead,
            # Collectives must come in one order on every rank, and a GPU has one queue anyway.
            threads=(threads if fused else min(threads, 2)) if self.ranks.size == 1 and device == "cpu" else 1,
        )
        self.ppo.native, self.seconds = _native_rollout(self.ppo, self.style), self.ppo.seconds
        if parent:
            self._inherit(parent)

    def _inherit(self, parent: Parent) -> None:
        """Take the parent's discriminator. Start gently too, as a new optimiser's steps are of full size."""
        if self.config.init_from and self.config.ppo.target_kl:
            self.ppo.actor_optimizer.rate = (
                min(parent.learner["actor_adam"]["rate"], self.config.ppo.learning_rate) / 10
            )
        if self.style and parent.learner["amp"] and parent.config.amp.hidden == self.config.amp.hidden:
            self.style.load(parent.learner["amp"], None)

    @property
    def iteration(self) -> int:
        return self.ppo.iteration

    def warm_start(self) -> None:
        """Imitate the task's teacher or the parent's policy, if there is one. For a new run."""
        if not (start := self._warm_start) or not start.rounds:
            return
        with self.seconds.timing("warm_start"):
            seed, memory = (*self.ppo.seed, _WARM_START), _STUDENT_MEMORY if self.config.distill_from else None
            kind = RecurrentImitation if self.actor.state_size else Imitation
            imitation = kind(self.env, self.ppo, start.teacher(self.env), start.rounds, seed, memory)
            for _ in range(start.rounds):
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
            log.info("This machine gives the run another engine, so its episodes start afresh.")
        elif own:
            self.env.set_state(tree_map_only(Tensor, Tensor.numpy, own["env"]))

    def unfinished_schedule(self) -> str | None:
        """A warning for a run that stops now, if its step was to shrink and has not done so yet."""
        if not self.config.ppo.anneal or self.iteration >= self.config.iterations:
            return None
        return (
            f"the run stopped with its step still at {self.ppo.step_scale:.0%} of full size, so this policy is noisier "
            f"than a finished one. Resume it; a new run with iterations={max(1, self.iteration)} would finish by now."
        )


def _network(model: Model, config: PPOConfig, fused: bool, threads: int) -> Network:
    remembers, bfloat16 = getattr(model, "state_size", 0), config.precision == "bfloat16"
    if fused:
        return (FusedGru if remembers else FusedNetwork)(model, bfloat16, threads)
    return (RecurrentAutograd if remembers else AutogradNetwork)(model, bfloat16, config.lipschitz)


def _native_rollout(ppo: PPO, style: Amp | None) -> NativeRollout | None:
    """Where `auto` has the fused kernels and yet cannot have this, one line says why."""
    actor, wanted = ppo.actor_network, ppo.config.rollout
    if wanted == "stepwise" or (wanted == "auto" and not isinstance(actor, FusedNetwork)):
        return None
    try:
        if not isinstance(actor, FusedNetwork):
            raise Untraceable("it needs the fused update")
        return NativeRollout(ppo.env, actor, ppo.rollout, style and style.pairs)
    except (Untraceable, CompilerError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
    if wanted == "native":
        raise InputError(f"the rollout cannot be native ({reason}); use ppo.rollout=auto.")
    log.info(f"Rolling out step by step, which is slower than one native call: {reason}.")
    return None


def _fuses(actor: PolicyModel, critic: PolicyModel, config: PPOConfig, device: str) -> bool:
    """Whether the fused kernels compute the networks. Where `auto` cannot have them, one line says why."""
    if config.update == "autograd":
        return False
    if (reason := why_not_fused(actor, critic, config, device)) and config.update == "fused":
        raise InputError(f"the fused update cannot run this ({reason}); use ppo.update=auto.")
    if reason:
        log.info(f"Updating with autograd, which is slower than the fused kernels: {reason}.")
    return not reason
