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
from .algorithms.imitation import Imitation
from .algorithms.ppo import PPO
from .algorithms.style import StyleReward
from .config import Config, PPOConfig
from .machine import find_device
from .networks import build_actor, build_critic
from .ranks import Ranks

_WARM_START = 2  # its stream of random numbers, after PPO's


class Learner:
    """Seed and config decide every weight. `config` must have been through `settle_automatic`."""

    def __init__(self, config: Config, env: Env, ranks: Ranks | None = None) -> None:
        self.config, self.env, self.ranks, self.layout = config, env, ranks or Ranks(), env.layout()
        device, amp, library = find_device(config.device), config.amp, env.setup.library
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self.actor = build_actor(config, self.layout).to(device)
            self.critic = build_critic(config, self.layout).to(device)
            fused, self.style = _fuses(self.actor, self.critic, config.ppo, device), None
            if library and amp.weight:
                discriminator = Amp(torch.from_numpy(library.pairs()), amp, device, fused, env.setup.threads or 1)
                self.style = StyleReward(discriminator, config.ppo.steps, env.num_envs)
        self.policy, self._rounds = TorchPolicy(self.actor), amp.warm_start if self.style else 0
        self.ppo = PPO(
            env,
            self.actor,
            self.critic,
            config.ppo,
            self.style,
            seed=(config.seed, self.ranks.rank),
            device=device,
            critic_lead=amp.critic_lead if self._rounds else 0,
            fused=fused,
            # Collectives must come in one order on every rank, and a GPU has one queue anyway.
            side_by_side=not fused and env.setup.threads > 1 and self.ranks.size == 1 and device == "cpu",
        )
        self.seconds = self.ppo.seconds

    @property
    def iteration(self) -> int:
        return self.ppo.iteration

    def warm_start(self) -> None:
        """Imitate a controller that follows the clips. For a new run only."""
        if not self._rounds:
            return
        with self.seconds.timing("warm_start"):
            seed = (*self.ppo.seed, _WARM_START)
            imitation = Imitation(self.env, self.ppo.core, ClipTeacher(self.env), self._rounds, seed)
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


def _fuses(actor: PolicyModel, critic: PolicyModel, config: PPOConfig, device: str) -> bool:
    """Whether the fused kernels compute the networks. Where `auto` cannot have them, one line says why."""
    if config.update == "autograd":
        return False
    if (reason := why_not_fused(actor, critic, config, device)) and config.update == "fused":
        raise InputError(f"the fused update cannot run this ({reason}); use ppo.update=auto.")
    if reason:
        print(f"Updating with autograd, which is slower than the fused kernels: {reason}.", file=sys.stderr)
    return not reason
