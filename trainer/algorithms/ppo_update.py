"""rsl_rl's PPO, rearranged for small networks on a CPU.

The losses, returns and rate schedule are rsl_rl's, and a test holds the two updates equal. What differs: values are
computed once per rollout; time-outs bootstrap from the episode's final observation; and actor and critic, which
share nothing, are updated by separate functions that can run side by side.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict
from torch import Tensor

from ...policies import Mirrored, PolicyModel
from ..config import PPOConfig
from .fused import FusedNetwork
from .optim import FlatAdam, average_across_ranks

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_THINNING = 4


def thinned(obs: Tensor) -> Tensor:
    """Every fourth step of (T, N, D) observations, flat. Neighbouring steps tell a normaliser nothing new."""
    return obs[::_THINNING].flatten(0, 1)


class FastPPO(PPO):
    """Per iteration: `begin`, then `act` and `process_env_step` for each step, `compute_returns`, and `update`.

    With `fused`, compiled kernels on `threads` threads take the place of torch; ask `why_not_fused` first.
    """

    actor: PolicyModel  # pyright: ignore[reportIncompatibleVariableOverride]
    critic: PolicyModel  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(
        self,
        actor: PolicyModel,
        critic: PolicyModel,
        obs: TensorDict,
        config: PPOConfig,
        device: str = "cpu",
        fused: bool = False,
        threads: int = 1,
    ) -> None:
        storage = RolloutStorage("rl", len(obs), config.steps, obs, [len(actor.log_std)], device)
        super().__init__(
            actor,
            critic,
            storage,
            num_learning_epochs=config.epochs,
            num_mini_batches=config.minibatches,
            clip_param=config.clip,
            gamma=config.gamma,
            lam=config.lam,
            entropy_coef=config.entropy,
            max_grad_norm=config.max_grad_norm,
            use_mixed_precision=config.precision == "bfloat16",
            device=device,
        )
        self.config = config
        self.actor_adam = FlatAdam("actor", actor.parameters(), config.learning_rate, config.max_grad_norm)
        self.critic_adam = FlatAdam("critic", critic.parameters(), config.learning_rate, config.max_grad_norm)
        self.actor_obs: Tensor = storage.observations["actor"]
        self.critic_obs: Tensor = storage.observations["critic"]
        self.means = torch.zeros_like(storage.actions)
        self.diverged = torch.zeros_like(storage.dones, dtype=torch.bool)
        self.fused, bfloat16 = fused, self.use_mixed_precision
        self._fused_actor = FusedNetwork.of(actor, self.actor_adam, bfloat16, threads) if fused else None
        self._fused_critic = FusedNetwork.of(critic, self.critic_adam, bfloat16, threads) if fused else None
        self.begin(torch.Generator())

    def begin(self, generator: torch.Generator) -> None:
        """Draw the coming iteration's random numbers."""
        storage = self.storage
        storage.clear()
        self._log_std = self.actor.log_std.detach().clone()
        unit = torch.randn(storage.actions.shape, generator=generator).to(self.device)
        self._noise = unit * self._log_std.exp()
        storage.actions_log_prob[:] = -(0.5 * unit.square() + self._log_std + _LOG_ROOT_TWO_PI).sum(-1, keepdim=True)
        self.order = torch.randperm(storage.dones.numel(), generator=generator).to(self.device)
        self._finals: list[tuple[int, Tensor, Tensor]] = []

    def act(self, obs: TensorDict) -> Tensor:
        step = self.storage.step
        actions = self.storage.actions[step]
        if self._fused_actor:
            seen = obs["actor"].contiguous()
            copies = (seen, self.actor_obs[step]), (obs["critic"].contiguous(), self.critic_obs[step])
            self._fused_actor.act(seen, self._noise[step], self.means[step], actions, copies)
            return actions
        self.actor_obs[step], self.critic_obs[step] = obs["actor"], obs["critic"]
        self.means[step] = mean = self.mean_action(self.actor_obs[step])
        return torch.add(mean, self._noise[step], out=actions)

    @torch.no_grad()
    def mean_action(self, obs: Tensor) -> Tensor:
        """(B, A) at (B, D) raw observations, in the precision of the update."""
        if self._fused_actor:
            return self._fused_actor(obs)
        return self.forward(self.actor.mlp, self.actor.obs_normalizer(obs))

    def imitate(self, adam: FlatAdam, obs: Tensor, targets: Tensor) -> None:
        """A step of `adam`, a sibling of `actor_adam`, on the smooth L1 error of the means at raw observations."""
        if self._fused_actor:
            self._fused_actor.regress(obs.contiguous(), targets.contiguous(), smooth_l1=True)
            self._fused_actor.descend(adam)
        else:
            means = self.forward(self.actor.mlp, self.actor.obs_normalizer(obs))
            adam.step(torch.nn.functional.smooth_l1_loss(means, targets))

    def process_env_step(self, obs: TensorDict, rewards: Tensor, dones: Tensor, extras: dict[str, Tensor]) -> dict:
        storage = self.storage
        storage.rewards[storage.step, :, 0], storage.dones[storage.step, :, 0] = rewards, dones
        self.diverged[storage.step, :, 0] = extras["diverged"]
        if "final_critic_obs" in extras:
            self._finals.append((storage.step, extras["time_outs"], extras["final_critic_obs"][extras["time_outs"]]))
        storage.step += 1
        return {}

    def compute_returns(self, obs: TensorDict) -> None:
        storage, value = self.storage, self._fused_critic or self.critic.mean
        storage.values[:] = value(self.critic_obs.flatten(0, 1)).view_as(storage.values)
        if self._finals:
            timed_out = torch.zeros_like(self.diverged)
            for step, rows, _ in self._finals:
                timed_out[step, :, 0] = rows
            final = torch.cat([final for *_, final in self._finals]).to(self.device)
            storage.rewards[timed_out] += self.gamma * value(final)[:, 0]
        # A step into a diverged state gets a TD error of 0, so that nothing is learnt from it.
        storage.rewards[:] = torch.where(self.diverged, storage.values, storage.rewards)
        if self.fused:
            self._estimate_advantages(value(obs["critic"]))
        else:
            super().compute_returns(obs.to(self.device))
        storage.advantages.masked_fill_(self.diverged, 0)

    def _estimate_advantages(self, last_values: Tensor) -> None:
        """rsl_rl's generalised advantage estimation, with only the recursion left in the loop."""
        storage = self.storage
        discount = self.gamma * (1.0 - storage.dones.float())
        errors = storage.rewards + discount * torch.cat([storage.values[1:], last_values[None]]) - storage.values
        advantages, carried = errors.numpy(), (self.lam * discount).numpy()
        with np.errstate(all="ignore"):  # the update reports what is not finite
            for step in reversed(range(len(advantages) - 1)):
                advantages[step] += carried[step] * advantages[step + 1]
        torch.add(errors, storage.values, out=storage.returns)
        storage.advantages[:] = (errors - errors.mean()) / (errors.std() + 1e-8) if errors.numel() > 1 else errors

    def update(self) -> tuple[dict[str, float], dict[str, float]]:
        return self.update_actor() | self.update_critic(), {}

    def _minibatches(self, *arrays: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Like rsl_rl, every epoch goes through the same shuffled minibatches; the arrays are shuffled already."""
        count, parts = len(self.order), self.num_mini_batches
        batches = [tuple(a[i * count // parts : (i + 1) * count // parts] for a in arrays) for i in range(parts)]
        return iter(batches * self.num_learning_epochs)

    def _minibatch_rows(self) -> list[Tensor]:
        """The same minibatches as indices into the flat rollout, each in the order of memory."""
        batches = [rows for (rows,) in self._minibatches(self.order)][: self.num_mini_batches]
        return [torch.from_numpy(np.sort(rows.numpy())) for rows in batches] * self.num_learning_epochs

    def _shuffled(self, array: Tensor) -> Tensor:
        return array.flatten(0, 1).index_select(0, self.order)

    def _inputs(self, model: PolicyModel, obs: Tensor) -> list[Tensor]:
        """The network's shuffled arguments, made once for all epochs."""
        inputs = [model.obs_normalizer(self._shuffled(obs))]
        if isinstance(model.mlp, Mirrored):
            inputs.append(model.mlp.inputs(inputs[0]))
        return [x.bfloat16() for x in inputs] if self.use_mixed_precision else inputs

    def forward(self, network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """The network's float32 output, computed in the precision of the update."""
        with torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.use_mixed_precision):
            return network(*inputs).float()

    def update_actor(self) -> dict[str, float]:
        """The clipped surrogate and the entropy bonus."""
        stats = self._fused_actor_steps(self._fused_actor) if self._fused_actor else self._autograd_actor_steps()
        surrogate, kl = (sum(column) / len(stats) for column in zip(*stats, strict=True))
        return {
            "loss/surrogate": surrogate,
            "train/kl": kl,
            "train/noise": float(self.actor.log_std.detach().exp().mean()),
            "train/learning_rate": self.actor_adam.rate,
        }

    def _fused_actor_steps(self, actor: FusedNetwork) -> list[tuple[float, float]]:
        storage, stats = self.storage, []
        arrays = self.actor_obs, storage.actions, self.means, storage.actions_log_prob, storage.advantages
        obs, *rollout = (array.flatten(0, 1) for array in arrays)
        for rows in self._minibatch_rows():
            loss, kl = actor.surrogate(obs, rollout, self._log_std, rows, self.clip_param, self.entropy_coef)
            stats.append((loss, kl := float(average_across_ranks(torch.tensor(kl)))))
            self._adapt_rate(kl)
            actor.descend(self.actor_adam)
        actor.observe(self.actor_obs[::_THINNING].unbind())
        return stats

    def _autograd_actor_steps(self) -> list[tuple[float, float]]:
        """Each step's loss and KL divergence. The gradients by mean and log-std are written out by hand."""
        storage, log_std, stats = self.storage, self.actor.log_std, []
        rollout = (storage.actions, self.means, storage.actions_log_prob[..., 0], storage.advantages[..., 0])
        arrays = [*map(self._shuffled, rollout), *self._inputs(self.actor, self.actor_obs)]
        for actions, old_mean, old_log_prob, advantages, *inputs in self._minibatches(*arrays):
            if self.config.lipschitz:
                inputs = [inputs[0].detach().requires_grad_()]
            mean = self.forward(self.actor.mlp, *inputs)
            with torch.no_grad():
                precision = (-log_std).exp()
                unit = (actions - mean) * precision
                squares = unit.square()
                ratio = (-0.5 * squares.sum(1) - (log_std + _LOG_ROOT_TWO_PI).sum() - old_log_prob).exp()
                gain = advantages * ratio
                clipped = advantages * ratio.clamp(1 - self.clip_param, 1 + self.clip_param)
                by_log_prob = gain * (gain <= clipped) / -len(gain)
                gradients: list[Any] = [
                    unit * precision * by_log_prob[:, None],
                    by_log_prob @ squares - by_log_prob.sum() - self.entropy_coef,
                ]
                change = self._log_std - log_std
                shift = (old_mean - mean).square_().mean(0) * precision.square()
                kl = float(average_across_ranks((0.5 * ((2 * change).exp() + shift - 1) - change).sum()))
                stats.append((-float(torch.minimum(gain, clipped).mean()), kl))
            self._adapt_rate(kl)
            outputs = [mean, log_std]
            if self.config.lipschitz:
                log_prob = -0.5 * ((actions - mean) * (-log_std).exp()).square().sum()
                (slope,) = torch.autograd.grad(log_prob, inputs, create_graph=True)
                outputs.append(self.config.lipschitz * slope.float().square().sum(1).mean())
                gradients.append(None)
            self.actor_adam.step(outputs, gradients)
        self.actor.observe(thinned(self.actor_obs))
        return stats

    def _adapt_rate(self, kl: float) -> None:
        adam, target = self.actor_adam, self.config.target_kl
        if target and kl > 2 * target:
            adam.rate = max(1e-5, adam.rate / 1.5)
        elif target and 0 < kl < target / 2:
            adam.rate = min(1e-2, adam.rate * 1.5)

    def update_critic(self) -> dict[str, float]:
        """The mean squared error of the returns."""
        losses = self._fused_critic_steps(self._fused_critic) if self._fused_critic else self._autograd_critic_steps()
        return {"loss/value": sum(losses) / len(losses)}

    def _fused_critic_steps(self, critic: FusedNetwork) -> list[float]:
        obs, returns, losses = self.critic_obs.flatten(0, 1), self.storage.returns.flatten(0, 1), []
        for rows in self._minibatch_rows():
            losses.append(critic.regress(obs, returns, rows))
            critic.descend(self.critic_adam)
        critic.observe(self.critic_obs[::_THINNING].unbind())
        return losses

    def _autograd_critic_steps(self) -> list[float]:
        losses = []
        arrays = [self._shuffled(self.storage.returns), *self._inputs(self.critic, self.critic_obs)]
        for returns, *inputs in self._minibatches(*arrays):
            loss = torch.nn.functional.mse_loss(self.forward(self.critic.mlp, *inputs), returns)
            self.critic_adam.step(loss)
            losses.append(loss.item())
        self.critic.observe(thinned(self.critic_obs))
        return losses

    def save(self) -> dict:
        return {
            "actor_state_dict": self.actor.state_dict(),
            "critic_state_dict": self.critic.state_dict(),
            "actor_adam": self.actor_adam.state_dict(),
            "critic_adam": self.critic_adam.state_dict(),
        }

    def load(self, loaded_dict: dict, load_cfg: dict | None = None, strict: bool = True) -> bool:
        self.actor.load_state_dict(loaded_dict["actor_state_dict"], strict)
        self.critic.load_state_dict(loaded_dict["critic_state_dict"], strict)
        self.actor_adam.load_state_dict(loaded_dict["actor_adam"])
        self.critic_adam.load_state_dict(loaded_dict["critic_adam"])
        return True

    def rollout(self) -> dict[str, Tensor]:
        """All that `update` reads besides the learner's own state, as live tensors."""
        stored = ("actions", "actions_log_prob", "advantages", "returns", "rewards", "values")
        own = ("actor_obs", "critic_obs", "means", "order", "_log_std")
        return {name: getattr(self.storage, name) for name in stored} | {name: getattr(self, name) for name in own}
