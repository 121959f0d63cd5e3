"""Where each version of rsl_rl keeps its networks and observations. All goes by attributes: rsl_rl is not imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .probe import Probe

_SUPPORTED = "Monitor needs an OnPolicyRunner with PPO, from rsl-rl-lib 2.3, 3, 5 or 6."


@dataclass(frozen=True)
class RunnerView:
    """A runner's networks, and how to get their (N, D) raw observations."""

    actor: Probe
    critic: Probe
    from_act: Callable[..., tuple[Tensor, Tensor]]
    """The arguments of `alg.act` -> copies of the actor's observations and of the critic's."""
    from_env: Callable[[Any], Tensor]
    """Observations as an environment returns them -> the actor's."""


def rsl_rl_probe(model: Any) -> Probe:
    """A probe of an rsl_rl `MLPModel`, actor or critic. It takes the model's observation groups, concatenated."""
    _check_feed_forward(model)
    mean = nn.Identity() if model.distribution is None else model.distribution.as_deterministic_output_module()
    return Probe(nn.Sequential(model.mlp, mean), model.obs_normalizer)


def view_runner(runner: Any) -> RunnerView:
    """Look into an `OnPolicyRunner` of rsl_rl 2.3, 3, 5 or 6."""
    alg = getattr(runner, "alg", None)
    if alg is not None and hasattr(alg, "critic"):  # 5 and 6 have a model each.
        actor, critic = alg.get_policy(), getattr(alg.critic, "_orig_mod", alg.critic)  # Looks through torch.compile.
        if hasattr(actor, "noise_std_type"):  # 4 has no distribution objects.
            raise ValueError(_SUPPORTED)
        return _grouped(rsl_rl_probe(actor), rsl_rl_probe(critic), actor.obs_groups, critic.obs_groups)
    policy: Any = getattr(alg, "policy", None)
    if not hasattr(policy, "critic"):
        raise ValueError(_SUPPORTED)
    _check_feed_forward(policy)
    if hasattr(policy, "obs_groups"):  # 3 keeps both networks and their normalisers in one module.
        mean = _MeanOnly() if getattr(policy, "state_dependent_std", False) else nn.Identity()
        actor = Probe(nn.Sequential(policy.actor, mean), policy.actor_obs_normalizer)
        critic = Probe(policy.critic, policy.critic_obs_normalizer)
        return _grouped(actor, critic, policy.obs_groups["policy"], policy.obs_groups["critic"])

    # In 2.3 the runner normalises, and the algorithm never sees a raw observation.
    own_critic = runner.privileged_obs_type is not None
    normalizers = runner.obs_normalizer, runner.privileged_obs_normalizer if own_critic else runner.obs_normalizer

    def from_act(obs: Tensor, critic_obs: Tensor) -> tuple[Tensor, Tensor]:
        return _undo(normalizers[0], obs), _undo(normalizers[1], critic_obs)

    actor, critic = Probe(policy.actor, normalizers[0]), Probe(policy.critic, normalizers[1])
    return RunnerView(actor, critic, from_act, lambda obs: obs[0] if isinstance(obs, tuple) else obs)


def after_each_iteration(runner: Any, callback: Callable[[int], None]) -> None:
    """Have `learn` call back with the iteration's number, after each update."""
    if hasattr(runner, "iteration_callbacks"):
        runner.iteration_callbacks.append(lambda _, iteration, *__: callback(iteration))
        return
    learn, update, iteration = runner.learn, runner.alg.update, 0

    def counting_learn(*args: Any, **kwargs: Any) -> Any:
        nonlocal iteration
        iteration = runner.current_learning_iteration  # Inside `learn`, this lags the update from the second on.
        return learn(*args, **kwargs)

    def update_and_call_back(*args: Any, **kwargs: Any) -> Any:
        nonlocal iteration
        result = update(*args, **kwargs)
        callback(iteration)
        iteration += 1
        return result

    runner.learn, runner.alg.update = counting_learn, update_and_call_back


def runner_log(runner: Any) -> Any:
    """Whatever has the `writer` and `disable_logs`: the runner's logger, or in older versions the runner."""
    return getattr(runner, "logger", runner)


class _MeanOnly(nn.Module):
    def forward(self, mean_and_std: Tensor) -> Tensor:
        return mean_and_std[..., 0, :]


def _check_feed_forward(model: Any) -> None:
    if model.is_recurrent or any(getattr(model, name, None) for name in ("cnns", "actor_cnns", "critic_cnns")):
        raise ValueError(f"The diagnostics need a feed-forward MLPModel on flat inputs, not {type(model).__name__}.")


def _grouped(actor: Probe, critic: Probe, actor_groups: Sequence[str], critic_groups: Sequence[str]) -> RunnerView:
    def from_act(obs: Any) -> tuple[Tensor, Tensor]:
        return _joined(actor_groups, obs), _joined(critic_groups, obs)

    return RunnerView(actor, critic, from_act, partial(_joined, actor_groups))


def _joined(groups: Sequence[str], obs: Any) -> Tensor:
    return torch.cat([obs[group] for group in groups], dim=-1)


def _undo(normalizer: Any, obs: Tensor) -> Tensor:
    return obs.clone() if isinstance(normalizer, nn.Identity) else normalizer.inverse(obs)
