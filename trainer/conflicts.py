"""Settings that are each valid, but contradict one another or would do nothing."""

import re
from collections.abc import Iterable, Iterator

from ..core.errors import InputError, unknown
from .config import Config

_MAX_DELAY = 1000  # physics steps: the pool's limit


def check_together(config: Config, changed: Iterable[str] = ()) -> None:
    """`changed` are the dotted keys that the user has moved from what they would be; each must have an effect."""
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]{1,3})?", config.device):
        raise unknown("value of 'device':", config.device, ["cpu", "cuda", "mps"])
    if config.ppo.minibatches > (samples := config.num_envs * config.ppo.steps):
        raise InputError(f"'ppo.minibatches' is more than the {samples} samples of num_envs x ppo.steps; lower it.")
    physics, delay = config.task.physics, config.task.randomization.delay[1]
    if delay * physics.control_rate * (physics.substeps or 1) > _MAX_DELAY:
        raise InputError(f"'task.randomization.delay' is over {_MAX_DELAY} physics steps; lower it, or the substeps.")
    if not config.amp.gaits:
        raise InputError("'amp.gaits' is empty; name a gait, or set amp.weight=0 to train without clips.")
    if config.task.commands.from_clips and not (config.amp.clips or config.amp.weight):
        raise InputError("'task.commands.from_clips' needs clips; set amp.clips.")
    for key in changed:
        if reason := why_idle(config, key):
            raise InputError(f"'{key}' has no effect {reason}; leave it out.")


def why_idle(config: Config, key: str) -> str | None:
    """Why `config` does not read the dotted `key`; None if it does."""
    return next((reason for pattern, reason in _idle(config) if re.fullmatch(pattern, key)), None)


def _idle(config: Config) -> Iterator[tuple[str, str]]:
    """Patterns of the keys that this config does not read, each with the reason."""
    amp, task = config.amp, config.task
    if config.network.kind in ("mlp", "simba"):
        yield r"network\.options\..*", "on a built-in network"
    if not amp.weight:
        yield r"amp\.(?!weight|gaits|clips|mirror|read\.).*|task\.reference_starts", "with amp.weight=0"
        if not task.commands.from_clips:
            yield r"amp\.(clips|mirror)", "with amp.weight=0"
    if not amp.warm_start:
        yield r"amp\.critic_lead", "with amp.warm_start=0"
    if not amp.clips:
        yield r"amp\.read\..*", "without amp.clips"
    elif task.commands.from_clips:
        yield r"task\.commands\.(forward|sideways|yaw|standing)", "with task.commands.from_clips=true"
    if amp.clips and amp.weight:
        yield r"amp\.gaits", "with amp.clips"
    if amp.clips and (task.commands.from_clips or task.clock is False):
        yield r"amp\.generated", "with amp.clips, under their own commands or without a gait clock"
    if task.clock is False or (task.clock is None and amp.clips and not amp.weight):
        yield r"task\.rewards\.gait_(contact|height)", "without a gait clock (see task.clock)"
        if amp.clips or not amp.weight:
            yield r"amp\.(gaits|lift)|task\.stride\..*", "without generated clips or a gait clock"
    if not task.randomization.enabled:
        yield r"task\.randomization\.(?!enabled).*", "with task.randomization.enabled=false"
    if not task.terrain.kinds:
        yield r"task\.terrain\.(?!kinds).*", "on a flat floor (see task.terrain.kinds)"
    for kind, keys in {"rough": "roughness", "slopes": "slope", "stairs": "stair_.*"}.items():
        if kind not in task.terrain.kinds:
            yield rf"task\.terrain\.{keys}", f"without '{kind}' in task.terrain.kinds"
    if not config.diagnostics.enabled:
        yield r"diagnostics\.(?!enabled).*", "with diagnostics.enabled=false"
