"""Networks by name, and the actor and the critic that a config describes."""

import inspect
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from ..core.errors import InputError, first_line, unknown
from ..core.nested import as_settings
from ..core.registry import Registry
from ..motion import Clip
from ..policies import GRU, MLP, PolicyModel, Reflection, SimBa
from ..policies.state import state_size, step
from ..robots import Robot
from ..tasks.environment import Env
from ..tasks.layout import Layout
from .config import PRESETS, Config, NetworkConfig
from .settings import module_name
from .task_setup import make_setup

Builder = TypeVar("Builder", bound=Callable[..., nn.Module])
NETWORKS = Registry[Callable[..., nn.Module]]("network")
_SHAPE_KEYS = ("hidden", "width", "blocks", "layer_norm", "residual")


def network(builder: Builder) -> Builder:
    """Register a class or function `(inputs, outputs, ...) -> nn.Module` as `network.kind=<its name in lower case>`.

    It receives the stated `network.*` settings that it names as arguments, and `head_gain` if it names that.
    Diagnostics take the input of its last `nn.Linear` as its features. A recurrent one has a `state_size`, and
    `forward(x, state)` gives its outputs and the next (B, state_size) state.
    """
    NETWORKS.add(builder, builder, builder.__name__.lower())
    return builder


network(MLP)
network(SimBa)
network(GRU)


def _arguments(kind: str, modules: Sequence[str]) -> dict[str, inspect.Parameter]:
    """Those of the network's builder, after its inputs and outputs."""
    if kind not in NETWORKS:
        raise unknown("value of 'network.kind':", kind, NETWORKS)
    return dict(list(inspect.signature(NETWORKS.find(kind, modules)).parameters.items())[2:])


def own_defaults(config: Config, stated: Container[str]) -> dict[str, Any]:
    """The settings that follow from the network, where they are not stated.

    The GRU needs no history. A user's network keeps its default for an argument that is named like a built-in key.
    """
    kind, modules = config.network.kind, [*map(module_name, config.modules)]
    arguments, own = _arguments(kind, modules), NETWORKS.own(kind, modules)
    values: dict[str, Any] = {"task.history": 1} if kind == "gru" and not own and "task.history" not in stated else {}
    for key in () if kind in PRESETS else arguments.keys() & _SHAPE_KEYS:
        unstated = f"network.{key}" not in stated and key not in config.network.options
        if unstated and arguments[key].default is not inspect.Parameter.empty:
            values[f"network.options.{key}"] = as_settings(arguments[key].default)
    return values


def _network(config: NetworkConfig, modules: Sequence[str], inputs: int, outputs: int, head_gain: float) -> nn.Module:
    accepted, default = _arguments(config.kind, modules), NetworkConfig()
    for key in _SHAPE_KEYS:
        if (key not in accepted or key in config.options) and getattr(config, key) != getattr(default, key):
            raise InputError(f"'network.{key}' has no effect on a network of kind {config.kind}; leave it out.")
    if strangers := [name for name in config.options if name not in accepted]:
        raise unknown(f"argument of {config.kind} under 'network.options':", strangers[0], accepted)
    offered = {key: getattr(config, key) for key in _SHAPE_KEYS} | {"head_gain": head_gain} | config.options
    arguments = {name: value for name, value in offered.items() if name in accepted}
    return NETWORKS.find(config.kind, modules)(inputs, outputs, **arguments)


def check_network(config: Config, robot: Robot, clips: Sequence[Clip]) -> None:
    """Refuse a user's network whose output is no function of its own row of inputs and state, as PPO assumes."""
    modules, kind = [*map(module_name, config.modules)], config.network.kind
    if kind in PRESETS and not NETWORKS.own(kind, modules):
        return
    layout = Env.layout_of(make_setup(config, robot, clips))
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        obs, others = torch.randn(2, 8, layout.actor.size)
        try:
            net = _network(config.network, modules, layout.actor.size, layout.action.size, 1.0)
            size = state_size(net)
            first, again, among_others = [_answer(net, x, size) for x in (obs, obs, torch.cat([obs[:2], others[2:]]))]
        except InputError:
            raise
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"the network '{kind}' cannot be built and run ({type(error).__name__}: {first_line(error)}); "
                "check it, and give its own arguments as network.options.NAME=VALUE."
            ) from None
    if not isinstance(first, torch.Tensor) or first.shape != (len(obs), layout.action.size):
        raise InputError(
            f"the network '{kind}' must map a (B, inputs) tensor to one (B, outputs) tensor. One with a `state_size` "
            "also takes one (B, state_size) tensor, and returns the next one after its outputs."
        )
    if not torch.allclose(first, again, atol=1e-5):
        raise InputError(
            f"the network '{kind}' gives other outputs for the same observations, so it keeps a state or draws random "
            "numbers, as dropout does. PPO and the export cannot follow that; remove it. For memory, use policy=gru "
            "or task.history, or declare the state by `state_size` and `forward(x, state)`."
        )
    if not torch.allclose(first[:2], among_others[:2], atol=1e-5):
        raise InputError(
            f"the network '{kind}' lets one robot's observations change another's outputs, as BatchNorm does. "
            "PPO and the export cannot follow that; use LayerNorm."
        )


def _answer(net: nn.Module, obs: torch.Tensor, size: int) -> Any:
    """The outputs of a second step, on which the state has had its effect. None if that is of the wrong form."""
    outputs, state = None, torch.zeros(len(obs), size)
    for _ in range(2 if size else 1):
        match step(net, obs.clone(), state):
            case (outputs, torch.Tensor() as state) if state.shape == (len(obs), size):
                continue
            case _:
                return None
    return outputs


def build_actor(config: Config, layout: Layout, modules: Sequence[str] = ()) -> PolicyModel:
    """`modules` are those of the run's `Setup`."""
    network, mirror = config.network, None
    if network.mirror and (inputs := layout.actor.reflection()) and (outputs := layout.action.reflection()):
        mirror = Reflection(*inputs), Reflection(*outputs)
    sizes, build = (layout.actor.size, layout.action.size), partial(_network, network, modules, head_gain=0.01)
    clock = layout.groups.get("clock", [])
    lead = clock[0] if network.lead_foot and len(clock) == 2 else None
    return PolicyModel("actor", *sizes, build, network.normalize, config.ppo.noise, mirror, lead)


def build_critic(config: Config, layout: Layout, modules: Sequence[str] = ()) -> PolicyModel:
    """That of a recurrent actor is an MLP: it sees the true state, and has no need to remember."""
    network, mirror = config.network, None

    def build(inputs: int, outputs: int) -> nn.Module:
        own = _network(network, modules, inputs, outputs, 0.1)
        return MLP(inputs, outputs, network.hidden, 0.1) if state_size(own) else own

    if network.mirror_critic and (inputs := layout.critic.reflection()):
        mirror = Reflection(*inputs), Reflection([0], [1])
    return PolicyModel("critic", layout.critic.size, 1, build, network.normalize, None, mirror)
