"""The functions behind `import gaitscope`; docs/extending.md describes them."""

from .environments import make_env, make_gym
from .runs import Run, load_policy, load_run, train

__all__ = ["Run", "load_policy", "load_run", "make_env", "make_gym", "train"]
