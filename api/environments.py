"""Environments for other people's trainers."""

from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..tasks.environment import Env
from ..tasks.rehearsal import rehearse
from ..tasks.vec_env import RslRlEnv
from ..trainer.preparing import configure
from ..trainer.settings import Configs, read_settings
from ..trainer.task_setup import make_setup

if TYPE_CHECKING:
    from ..tasks.gym_env import GymEnv


def _environment(config: Configs, trust: bool, settings: dict[str, Any]) -> Env:
    resolved, robot, clips = configure(read_settings(config, settings, trust))
    rehearse(setup := make_setup(resolved, robot, clips), with_test=False)
    return Env.for_training(setup, resolved.num_envs, [resolved.seed, 0])


def make_env(config: Configs = None, *, trust: bool = False, **settings: Any) -> RslRlEnv:
    """The environment that `train` would use under the same arguments, as an rsl_rl `VecEnv`."""
    return RslRlEnv(_environment(config, trust, settings))


def make_gym(config: Configs = None, *, trust: bool = False, **settings: Any) -> "GymEnv":
    """The same as a `gymnasium.vector.VectorEnv` of the actor's observations."""
    try:
        from ..tasks.gym_env import GymEnv
    except ModuleNotFoundError:
        raise InputError("make_gym needs the `gym` extra: pip install gymnasium.") from None
    return GymEnv(_environment(config, trust, settings))
