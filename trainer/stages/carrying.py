"""`init_from`: copying a parent's networks into a new run, whose inputs, scales and pose may differ."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ...policies import Mirrored, PolicyModel
from ...policies.state import state_size, step
from ...tasks.environment import Env
from ..config import Config
from ..networks import build_actor, build_critic
from ..store.parent import Columns, Parent
from .curriculum import continue_curriculum
from .units import Affine, columns_of, from_parent, same_command, to_parent

_SHAPE = ("kind", "hidden", "width", "blocks", "layer_norm", "residual", "options", "normalize")


def carry_over(parent: Parent, config: Config, env: Env, models: Mapping[str, PolicyModel]) -> list[str]:
    """Fill the "actor" and the "critic". Returns, in words, what is new to them and what could not be carried over."""
    for key in _SHAPE:
        if getattr(config.network, key) != getattr(parent.config.network, key):
            raise InputError(
                f"init_from needs the parent's network, and 'network.{key}' differs; leave it out, or use distill_from."
            )
    notes, other_task = [], config.task.name != parent.config.task.name
    parts = {
        "actor": (env.observer, build_actor, from_parent(parent, env)),
        "critic": (env.critic_observer, build_critic, Affine(np.ones(1), np.zeros(1))),
    }
    for use, (observer, build, outputs) in parts.items():
        old, new = parent.columns[use], columns_of(observer)
        shared = [
            n
            for n in new
            if n in old and len(old[n][0]) == len(new[n][0]) and (n != "command" or same_command(parent, env))
        ]
        frames = [frame for name in shared for frame in zip(old[name], new[name], strict=False)]
        pairs = np.array([[column for frame in frames for column in frame[side]] for side in (0, 1)], int)
        with torch.random.fork_rng(devices=[]):
            stored = build(parent.config, parent.layout, env.setup.modules)
        stored.load_state_dict(parent.learner[f"{use}_state_dict"])
        device = next(models[use].parameters()).device
        _fill(models[use].cpu(), stored, pairs, to_parent(parent, use, env, observer, pairs), outputs)
        models[use].to(device)
        if lost := _unmatched(old, new, shared):
            notes.append(f"Not carried over to the {use}: {lost}.")
        if added := _unmatched(new, old, shared):
            notes.append(f"New to the {use}, and without effect at first: {added}.")
        if use == "actor" and isinstance(stored.mlp, Mirrored) != isinstance(models[use].mlp, Mirrored):
            notes.append("Not carried over: only one of the two actors is mirrored, so they act differently.")
        elif use == "actor" and "clock" in shared and _has_lead_foot(stored) != _has_lead_foot(models[use]):
            notes.append("Not carried over: only one of the two actors has a lead foot, so they stand differently.")
    if other_task and not parent.from_pose:
        notes.append(
            f"Not carried over: the meaning of the actions, which here count from the {env.task.actions_from}."
        )
    if config.ppo.noise != parent.config.ppo.noise:  # stated, or another task's
        models["actor"].log_std.data.fill_(np.log(config.ppo.noise))
    continue_curriculum(env, parent.terrain)
    return notes


def _has_lead_foot(model: PolicyModel) -> bool:
    return isinstance(model.mlp, Mirrored) and model.mlp.clock is not None


def _unmatched(own: Columns, other: Columns, shared: list[str]) -> str:
    whole = [name for name in own if name not in shared]
    return ", ".join(whole + [f"older frames of {name}" for name in shared if len(own[name]) > len(other[name])])


@torch.no_grad()
def _fill(model: PolicyModel, old: PolicyModel, pairs: np.ndarray, inputs: Affine, outputs: Affine) -> None:
    """Make `model` compute `outputs(old(x))`, where `x[pairs[0]] = inputs(obs[pairs[1]])`.

    The normaliser gets the statistics in the new units, and the linear layers at both ends take up the rest. Inputs
    that the parent did not have get weights of 0, and those that it has lost stay at their means.
    """
    (source, target), network, old_network = torch.from_numpy(pairs), _network(model), _network(old)
    gain, offset, output_gain, output_offset = (torch.tensor(part, dtype=torch.float32) for part in (*inputs, *outputs))
    slope, shift = gain, offset  # from the new network's inputs to the old one's
    if (new := model.normalizer) is not None and (known := old.normalizer) is not None:
        new.get_buffer("count").copy_(known.get_buffer("count"))
        new.get_buffer("_mean")[0, target] = (known.mean[source] - offset) / gain
        new.get_buffer("_std")[0, target] = known.std[source] / gain.abs()
        new.get_buffer("_var")[0, target] = known.get_buffer("_var")[0, source] / gain**2
        slope, shift = gain * (new.std[target] + new.eps) / (known.std[source] + known.eps), 0 * offset
    state, (first, last) = {name: value.clone() for name, value in old_network.state_dict().items()}, _ends(old)
    for name in first:
        weight = state[f"{name}weight"][:, source]
        state[f"{name}weight"] = torch.zeros(len(weight), model.obs_dim).index_copy(1, target, weight * slope)
        state.get(f"{name}bias", torch.zeros(len(weight))).add_(weight @ shift)
    for name in last:
        state[f"{name}weight"] *= output_gain[:, None]
        state.get(f"{name}bias", output_offset.clone()).mul_(output_gain).add_(output_offset)
    if model.distribution is not None:
        model.log_std.copy_(old.log_std + output_gain.abs().log())

    seen = torch.randn(8, model.obs_dim, generator=torch.Generator().manual_seed(0))
    wanted = _outputs(old_network, torch.zeros(8, old.obs_dim).index_copy(1, source, seen[:, target] * slope + shift))
    fits = all(state[name].shape == value.shape for name, value in network.state_dict().items())
    if fits:
        network.load_state_dict(state)
        fits = torch.allclose(_outputs(network, seen), wanted * output_gain + output_offset, rtol=1e-3, atol=1e-3)
        network.train()
    if not fits:
        raise InputError(
            "the parent's network cannot be converted to this run's observations and actions, since it does not begin "
            "and end with linear layers; use distill_from instead of init_from."
        )


def _network(model: PolicyModel) -> nn.Module:
    return model.mlp.network if isinstance(model.mlp, Mirrored) else model.mlp


def _outputs(network: nn.Module, obs: Tensor) -> Tensor:
    """Those of a recurrent network are of its second step, where its state counts too."""
    state = torch.zeros(len(obs), state_size(network.eval()))
    return step(network, obs, step(network, obs, state)[1])[0]


def _ends(model: PolicyModel) -> tuple[list[str], list[str]]:
    """The prefixes, in the network's state, of the linear layers that take its input, and give its output."""
    network, obs = _network(model).eval(), torch.zeros(2, model.obs_dim)
    calls: dict[str, tuple[Tensor, Tensor]] = {}

    def note(name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[f"{name}.".lstrip(".")] = inputs[0], output

    layers = [(name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_hook(partial(note, name)) for name, layer in layers]
    output = _outputs(network, obs)
    for hook in hooks:
        hook.remove()
    return [name for name, (x, _) in calls.items() if x is obs], [name for name, (_, y) in calls.items() if y is output]
