"""The actor and the critic that a config describes."""

import inspect
from collections.abc import Sequence
from functools import partial

from torch import nn

from ..core.errors import InputError, unknown
from ..policies import NETWORKS, PolicyModel, Reflection
from ..policies.networks import find_network
from ..tasks.layout import Layout
from .config import Config, NetworkConfig

_SHAPE_KEYS = ("hidden", "width", "blocks", "layer_norm", "residual")


def _network(config: NetworkConfig, modules: Sequence[str], inputs: int, outputs: int, head_gain: float) -> nn.Module:
    if config.kind not in NETWORKS:
        raise unknown("value of 'network.kind':", config.kind, NETWORKS)
    builder = find_network(config.kind, modules)
    accepted, default = list(inspect.signature(builder).parameters)[2:], NetworkConfig()
    for key in _SHAPE_KEYS:
        if key not in accepted and getattr(config, key) != getattr(default, key):
            raise InputError(f"'network.{key}' has no effect on a network of kind {config.kind}; leave it out.")
    if strangers := [name for name in config.options if name not in accepted]:
        raise unknown(f"argument of {config.kind} under 'network.options':", strangers[0], accepted)
    offered = {key: getattr(config, key) for key in _SHAPE_KEYS} | {"head_gain": head_gain} | config.options
    return builder(inputs, outputs, **{name: value for name, value in offered.items() if name in accepted})


def build_actor(config: Config, layout: Layout, modules: Sequence[str] = ()) -> PolicyModel:
    """`modules` are those of the run's `Setup`."""
    network, mirror = config.network, None
    if network.mirror and (inputs := layout.actor.reflection()) and (outputs := layout.action.reflection()):
        mirror = Reflection(*inputs), Reflection(*outputs)
    sizes, build = (layout.actor.size, layout.action.size), partial(_network, network, modules, head_gain=0.01)
    return PolicyModel("actor", *sizes, build, network.normalize, config.ppo.noise, mirror)


def build_critic(config: Config, layout: Layout, modules: Sequence[str] = ()) -> PolicyModel:
    network, mirror = config.network, None
    if network.mirror_critic and (inputs := layout.critic.reflection()):
        mirror = Reflection(*inputs), Reflection([0], [1])
    build = partial(_network, network, modules, head_gain=0.1)
    return PolicyModel("critic", layout.critic.size, 1, build, network.normalize, None, mirror)
