"""What each alarm advises, given the run's own settings."""

from collections.abc import Iterable
from typing import Any

from .config import Config

Change = tuple[str, Any, Any]  # a key, its value in this run, and the value to try

_HIGH_RATE, _HIGH_FIRST_RATE = 0.005, 0.01  # one that stays, and one that adapts to a KL target
_SIZE_KEYS = {
    "rough": "roughness",
    "slopes": "slope",
    "stairs": "stair_height",
    "boxes": "box_height",
    "map": "map_height",
}


def advice_for(config: Config) -> dict[str, str]:
    """By alarm. It names the settings that are known to cause the fault, or if the run has none, the next to try."""
    ppo, amp, task, random = config.ppo, config.amp, config.task, config.task.randomization
    rate, noise = ("ppo.learning_rate", ppo.learning_rate), ("ppo.noise", ppo.noise)
    fewer_epochs = [("ppo.epochs", ppo.epochs, 2)] * (ppo.epochs > 5)
    more_noise = [(*noise, 0.5)] * (ppo.noise < 0.1)
    raw_inputs = [("network.normalize", False, True)] * (not config.network.normalize)
    wild_steps = [
        *[(*rate, 0.001)] * (ppo.learning_rate > (_HIGH_FIRST_RATE if ppo.target_kl else _HIGH_RATE)),
        *[("ppo.target_kl", ppo.target_kl, 0.02)] * (ppo.target_kl is None or ppo.target_kl > 0.1),
        *fewer_epochs,
    ]
    smaller_steps = ("ppo.target_kl", ppo.target_kl, (ppo.target_kl or 0) / 2)
    randomize = [("task.randomization.enabled", False, True)] * (not random.enabled)
    cost = "task.rewards.action_rate", task.rewards.get("action_rate", 0)
    careless = [(*cost, -0.03)] * (cost[1] >= 0 and amp.weight < 1) + (
        randomize
        or [("task.randomization.delay", random.delay, (0, 0.045))] * (random.delay[1] < 0.02)
        + [("task.randomization.noise", random.noise, 1)] * (random.noise < 0.5)
    )
    penalty = "ppo.lipschitz", ppo.lipschitz, 2 * ppo.lipschitz or 0.002
    smoother = _try(careless or ([(*cost, 3 * cost[1])] if amp.weight < 1 else [penalty]))
    eager = [("amp.gradient_penalty", amp.gradient_penalty, 5)] * (amp.gradient_penalty < 1)
    eager += [("amp.updates", amp.updates, 2)] * (amp.updates > 4)
    free_falls = [("task.fall_penalty", task.fall_penalty, 20)] * (task.fall_penalty < 2 and amp.weight < 1)
    advice = {
        "kl_blowup": _try(wild_steps + more_noise + raw_inputs or [(*rate, ppo.learning_rate / 3)]),
        "chatter": smoother,
        "would_shake": smoother,
        "rank_collapse": _try(wild_steps + raw_inputs or [smaller_steps]),
        "dormant_units": _try(wild_steps + raw_inputs or [(*rate, ppo.learning_rate / 3)]),
        "starved_phase": _try(more_noise or [(*noise, 2 * ppo.noise)]),
        "discriminator_won": _try(eager) or "Check that the robot can follow the clips: `gaitscope motion audit CLIP`.",
        "rising_falls": f"{_try(wild_steps + free_falls)} `gaitscope diagnose RUN` finds the best checkpoint.".lstrip(),
        "stalled_curriculum/pushes": "Even the gentlest pushes fell too many robots. "
        + _try([("task.randomization.push_speed", random.push_speed, random.push_speed / 2)]),
        "stalled_curriculum/commands": "The robots miss the speeds that they have. Try narrower `task.commands`.",
        "stalled_curriculum/terrain": _try(_easier_ground(config)),
    }
    if ppo.learning_rate > _HIGH_RATE and not ppo.target_kl:  # whatever else goes wrong then follows from that
        advice = dict.fromkeys(advice, _try(wild_steps))
    if ppo.target_kl:
        wider = "ppo.target_kl", ppo.target_kl, max(0.02, 2 * ppo.target_kl)
        advice["rate_at_floor"] = _try([wider] * (ppo.target_kl < 0.005) + more_noise + fewer_epochs or [wider])
    if ppo.epochs <= 2:
        advice["rank_inflation"] = "Compare with an earlier checkpoint: `gaitscope diagnose RUN`."
    return advice


def _easier_ground(config: Config) -> list[Change]:
    terrain = config.task.terrain
    sizes = {_SIZE_KEYS[kind]: getattr(terrain, _SIZE_KEYS[kind]) for kind in terrain.kinds}
    changes = [(f"task.terrain.{key}", size, size / 2) for key, size in sizes.items() if size]
    return changes or [("task.terrain.levels", terrain.levels, min(2 * terrain.levels, 20))]


def _try(changes: Iterable[Change]) -> str:
    """Such as `Train again with ppo.epochs=2 (now 16).`, in words that the command line takes; "" for no changes."""
    words = [f"{key}={_word(new)} (now {_word(old)})" for key, old, new in changes]
    return f"Train again with {' and '.join(words)}." if words else ""


def _word(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{','.join(map(_word, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else f"{value:.3g}"
