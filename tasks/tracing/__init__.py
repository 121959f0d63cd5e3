"""A whole rollout in one native call. `Env.step` is run once on symbols, and the recorded operations run in C++."""

from .check import check, runs_user_code
from .graph import Untraceable
from .runner import Actor, Runner
from .step import Records

__all__ = ["Actor", "Records", "Runner", "Untraceable", "check", "runs_user_code"]
