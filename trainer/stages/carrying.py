"""Copying a parent's networks into a new run, whose inputs may differ."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ...policies import PolicyModel
from ...tasks.environment import Env
from ..config import Config
from ..store.parent import Columns, Parent

_SHAPE = ("kind", "hidden", "width", "blocks", "layer_norm", "residual", "options", "normalize")
_STATISTICS = tuple(f"obs_normalizer._{name}" for name in ("mean", "var", "std"))


def columns_of(env: Env) -> dict[str, Columns]:
    observers = {"actor": env.observer, "critic": env.critic_observer}
    return {use: {name: c.tolist() for name, c in seen.columns().items()} for use, seen in observers.items()}


def carry_over(parent: Parent, config: Config, env: Env, models: Mapping[str, PolicyModel]) -> list[str]:
    """Fill the "actor" and the "critic". Returns, in words, what is new to them and what could not be carried over."""
    for key in _SHAPE:
        if getattr(config.network, key) != getattr(parent.config.network, key):
            raise InputError(
                f"init_from needs the parent's network, and 'network.{key}' differs; leave it out, or use distill_from."
            )
    notes, other_task = [], config.task.name != parent.config.task.name
    for use, model in models.items():
        old, new = parent.columns[use], columns_of(env)[use]
        shared = [
            n for n in new if n in old and len(old[n][0]) == len(new[n][0]) and not (n == "command" and other_task)
        ]
        pairs = [pair for name in shared for pair in zip(old[name], new[name], strict=False)]
        source, target = (
            torch.tensor([c for frame in pairs for c in frame[side]], dtype=torch.long) for side in (0, 1)
        )
        _fill(model, parent.learner[f"{use}_state_dict"], source, target)
        if lost := _unmatched(old, new, shared):
            notes.append(f"Not carried over to the {use}: {lost}.")
        if added := _unmatched(new, old, shared):
            notes.append(f"New to the {use}, and without effect at first: {added}.")
    if config.network.mirror != parent.config.network.mirror:
        notes.append("Not carried over: network.mirror differs, so the actor does not start out as the parent's.")
    if env.task.actions_from != "pose" and other_task:
        notes.append(
            f"Not carried over: the meaning of the actions, which here count from the {env.task.actions_from}."
        )
    if config.ppo.noise != parent.config.ppo.noise:  # stated, or another task's
        models["actor"].log_std.data.fill_(np.log(config.ppo.noise))
    return notes


def _unmatched(own: Columns, other: Columns, shared: list[str]) -> str:
    whole = [name for name in own if name not in shared]
    return ", ".join(whole + [f"older frames of {name}" for name in shared if len(own[name]) > len(other[name])])


def _fill(model: PolicyModel, stored: dict[str, Tensor], source: Tensor, target: Tensor) -> None:
    """Column `source[i]` of the stored network's input becomes `target[i]`. Other inputs get weights of 0."""
    stored = {name.replace("mlp.network.", "mlp."): value for name, value in stored.items()}  # with a mirror or without
    first = next((name for name, part in model.named_modules() if isinstance(part, nn.Linear)), None)
    state = {}
    for name, fresh in model.state_dict().items():
        value = stored.get(name.replace("mlp.network.", "mlp."))
        if value is not None and (name in _STATISTICS or name == f"{first}.weight") and fresh.shape[1] == model.obs_dim:
            filled = (fresh if name in _STATISTICS else 0 * fresh).cpu().clone()
            filled[:, target] = value[:, source]
            value = filled
        if value is None or value.shape != fresh.shape:
            raise InputError(f"the parent's network does not fit in '{name}'; use distill_from instead of init_from.")
        state[name] = value
    model.load_state_dict(state)
