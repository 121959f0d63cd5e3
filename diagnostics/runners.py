"""Where each version of rsl_rl keeps its networks and observations. All goes by attributes: rsl_rl is not imported."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .memory import RslMemory
from .probe import Probe, evaluating

_SUPPORTED = "Monitor needs an OnPolicyRunner with PPO, from rsl-rl-lib 2.3, 3, 5 or 6."
_NOT_ACTOR = re.compile(r"critic|memory_c|distribution\.|(log_)?std$")
_TRIAL_STATES = 8


@dataclass(frozen=True)
class RunnerView:
    """A runner's networks, and how to get their (N, D) raw observations, which for a recurrent one end in its state."""

    actor: Probe
    critic: Probe
    from_act: Callable[..., tuple[Tensor, Tensor]]
    """The arguments of `alg.act` -> copies of the actor's observations and of the critic's."""
    from_env: Callable[[Any], Tensor]
    """Observations as an environment returns them -> the actor's, without a state."""
    step: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    """Those and a state -> the mean actions and the next state. The runner's own state stays as it is."""


class _Method(nn.Module):
    """A model's own method as a network, so that whatever a subclass does in it is measured too."""

    def __init__(self, model: nn.Module, method: Callable[[Any], Tensor], is_critic: bool = False) -> None:
        """`is_critic` picks the critic's parameters and memory from a model that holds both networks."""
        super().__init__()
        self.model, self.method, self.is_critic, self.memory = model, method, is_critic, _memory(model, is_critic)
        self.state_size = self.memory.size if self.memory else 0
        self.unflatten: Callable[[Tensor], Any] = lambda inputs: inputs

    def forward(self, rows: Tensor) -> Tensor:
        return self.step(rows)[0]

    def step(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs, state = rows.tensor_split([rows.shape[1] - self.state_size], 1)
        return self.call(self.unflatten(inputs), state)

    def call(self, obs: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.memory.call(self.method, obs, state) if self.memory else (self.method(obs), state)

    def with_state(self, obs: Tensor) -> Tensor:
        """(N, D) observations of all robots, and the state with which the runner is about to take them."""
        return torch.cat([obs, self.memory.read(len(obs))], 1) if self.memory else obs

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        for name, parameter in self.model.named_parameters():
            if name.startswith(("critic", "memory_c")) if self.is_critic else not _NOT_ACTOR.match(name):
                yield parameter


class _GroupProbe(Probe):
    """A probe of a method that takes observation groups. Its input is the groups that the method reads, side by side.

    It is tried on made-up observations shaped like `example`, and refused unless it gives the method's own outputs.
    """

    def __init__(self, method: _Method, groups: Sequence[str], normalizer: Any, mlp: nn.Module, example: Any) -> None:
        super().__init__(method, head=Probe(mlp).head, state_size=method.state_size)
        rng = torch.Generator().manual_seed(0)
        trial = {
            name: torch.rand(_TRIAL_STATES, *part.shape[1:], generator=rng).to(part)
            for name, part in example.items()
            if isinstance(part, Tensor)
        }
        normalized: list[Tensor] = []
        with normalizer.register_forward_pre_hook(lambda _, inputs: normalized.append(inputs[0].clone())):
            expected = _try(method, trial)
        unlisted = [name for name in trial if name not in groups]
        read = [name for name in unlisted if not _same(_try(method, trial, without=name), expected)]
        self._shapes = {name: trial[name].shape[1:] for name in (*groups, *read)}
        flat = self.flatten(trial)
        # The Jacobian is by the normalised observation only if that is what the model gives its normaliser.
        self._normalizer, self._normalized = normalizer, 0
        if hasattr(normalizer, "inverse") and normalized and _same(normalized[0], flat[:, : normalized[0].shape[-1]]):
            self._normalized, self.normalizer = normalized[0].shape[-1], self._normalize
        method.unflatten, fresh = self._groups, nn.functional.pad(flat, (0, self.state_size))
        if expected is None or not _same(self.outputs(fresh), expected.cpu()):
            raise ValueError(
                f"The mean output of {type(method.model).__name__} is no function of one observation, which the "
                "diagnostics need. In evaluation mode it must take any batch size, draw no noise and keep no memory "
                "outside rsl_rl's recurrent module."
            )

    def flatten(self, obs: Mapping[str, Tensor]) -> Tensor:
        """(N, D) a copy of the groups that the model reads."""
        return torch.cat([obs[name].reshape(len(obs[name]), -1) for name in self._shapes], dim=1)

    def _normalize(self, obs: Tensor) -> Tensor:
        return torch.cat([self._normalizer(obs[:, : self._normalized]), obs[:, self._normalized :]], dim=1)

    def _groups(self, inputs: Tensor) -> Any:
        """Undo `flatten` and `normalize`."""
        if width := self._normalized:
            inputs = torch.cat([self._normalizer.inverse(inputs[:, :width]), inputs[:, width:]], dim=1)
        parts = inputs.split([math.prod(shape) for shape in self._shapes.values()], dim=1)
        shaped = zip(self._shapes.items(), parts, strict=True)
        return _tensor_dict({name: part.reshape(len(part), *shape).clone() for (name, shape), part in shaped})


def _tensor_dict(groups: dict[str, Tensor]) -> Any:
    from tensordict import TensorDict  # comes with every rsl_rl that has groups

    return TensorDict(groups, batch_size=[len(next(iter(groups.values())))])  # pyright: ignore[reportArgumentType]


def _try(method: _Method, groups: dict[str, Tensor], without: str | None = None) -> Tensor | None:
    """The method's output, or None if it fails."""
    try:
        with torch.no_grad(), evaluating(method):
            obs = _tensor_dict({name: part.clone() for name, part in groups.items() if name != without})
            return method.call(obs, next(method.model.parameters()).new_zeros(_TRIAL_STATES, method.state_size))[0]
    except (LookupError, RuntimeError, ValueError):
        return None


def _same(a: Tensor | None, b: Tensor | None) -> bool:
    if a is None or b is None or a.shape != b.shape:
        return False
    return not (a - b).norm() > 5e-3 * b.norm()  # a GPU's matrix products may round to three digits


def rsl_rl_probe(model: Any, example: Any = None) -> _GroupProbe:
    """A probe of an rsl_rl `MLPModel` or a subclass. It takes the observation groups, and then any state, concatenated.

    A model of several groups needs an `example` of the environment's observations, for their widths.
    """
    _check_flat(model)
    if example is None:
        example = {model.obs_groups[0]: next(model.parameters()).new_zeros(1, model.obs_dim)}
    return _GroupProbe(_Method(model, model.__call__), model.obs_groups, model.obs_normalizer, model.mlp, example)


def view_runner(runner: Any) -> RunnerView:
    """Look into an `OnPolicyRunner` of rsl_rl 2.3, 3, 5 or 6."""
    alg: Any = getattr(runner, "alg", None)
    if hasattr(alg, "critic"):  # 5 and 6 have a model each.
        models = alg.get_policy(), getattr(alg.critic, "_orig_mod", alg.critic)  # Looks through torch.compile.
        if hasattr(models[0], "noise_std_type"):  # 4 has no distribution objects.
            raise ValueError(_SUPPORTED)
        return _grouped(*(rsl_rl_probe(model, alg.storage.observations[0]) for model in models))
    policy: Any = getattr(alg, "policy", None)
    if not hasattr(policy, "critic"):
        raise ValueError(_SUPPORTED)
    _check_flat(policy)
    act, value = _Method(policy, policy.act_inference), _Method(policy, policy.evaluate, is_critic=True)
    if hasattr(policy, "obs_groups"):  # 3 keeps both networks and their normalisers in one module.
        groups, example = policy.obs_groups, alg.storage.observations[0]
        return _grouped(
            _GroupProbe(act, groups["policy"], policy.actor_obs_normalizer, policy.actor, example),
            _GroupProbe(value, groups["critic"], policy.critic_obs_normalizer, policy.critic, example),
        )

    # In 2.3 the runner normalises, and the algorithm never sees a raw observation.
    own_critic = runner.privileged_obs_type is not None
    normalizers = runner.obs_normalizer, runner.privileged_obs_normalizer if own_critic else runner.obs_normalizer

    def from_act(obs: Tensor, critic_obs: Tensor) -> tuple[Tensor, Tensor]:
        return act.with_state(_undo(normalizers[0], obs)), value.with_state(_undo(normalizers[1], critic_obs))

    actor = Probe(act, normalizers[0], Probe(policy.actor).head, act.state_size)
    critic = Probe(value, normalizers[1], Probe(policy.critic).head, value.state_size)
    return RunnerView(
        actor, critic, from_act, lambda obs: obs[0] if isinstance(obs, tuple) else obs, partial(_step, actor)
    )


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


def _memory(model: Any, is_critic: bool) -> RslMemory | None:
    if not model.is_recurrent:
        return None
    holder = getattr(model, "memory_c" if is_critic else "memory_a", None) or getattr(model, "rnn", None)
    if not isinstance(getattr(holder, "rnn", None), nn.GRU | nn.LSTM):
        raise ValueError(f"The diagnostics cannot find rsl_rl's own GRU or LSTM in {type(model).__name__}.")
    return RslMemory(holder)


def _step(actor: Any, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    with torch.no_grad(), evaluating(actor.network):
        return actor.network.step(actor.normalize(torch.cat([obs, state.to(obs)], 1)).clone())


def _check_flat(model: Any) -> None:
    if any(getattr(model, name, None) for name in ("cnns", "actor_cnns", "critic_cnns")):
        raise ValueError(f"The diagnostics need an MLPModel or an RNNModel on flat inputs, not {type(model).__name__}.")


def _grouped(actor: _GroupProbe, critic: _GroupProbe) -> RunnerView:
    def rows(probe: Any, obs: Any) -> Tensor:
        return probe.network.with_state(probe.flatten(obs))

    return RunnerView(
        actor, critic, lambda obs: (rows(actor, obs), rows(critic, obs)), actor.flatten, partial(_step, actor)
    )


def _undo(normalizer: Any, obs: Tensor) -> Tensor:
    return obs.clone() if isinstance(normalizer, nn.Identity) else normalizer.inverse(obs)
