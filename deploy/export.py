"""A run's policy, made ready to leave: as ONNX that describes itself, or as the folder of Unitree's runner."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from ..policies import PolicyModel, to_onnx
from ..tasks.environment import Env
from ..tasks.velocity.config import TaskConfig
from ..trainer.store.run import Run
from .metadata import describe_policy
from .mjlab import mjlab_properties
from .unitree import Bundle, make_bundle


def _road_verdict(stored: dict[str, Any] | None) -> dict[str, Any] | None:
    """None for a checkpoint that has no stored result of the road test, which is too slow to run at every export."""
    if not stored or "roadworthy" not in stored:
        return None
    road = stored["road"]
    failures = [road["skipped"]] if road["skipped"] else [f"{f['plant']}: {f['message']}" for f in road["failures"]]
    return {key: stored[key] for key in ("roadworthy", "push_margin", "latency_margin")} | {"failures": failures}


@dataclass(frozen=True)
class Export:
    run: Run
    actor: PolicyModel
    description: dict[str, Any]
    obs: torch.Tensor  # (16, D) scattered around standing, on which a model is compared with the actor

    @classmethod
    def of(cls, run: Run, checkpoint: dict[str, Any]) -> Self:
        with Env.for_testing(run.setup(), 1) as env:
            description, standing = describe_policy(env, checkpoint["learner"]["iteration"]), env.observe()
        description["road_test"] = _road_verdict((verdict := run.verdict(checkpoint)) and verdict.figures)
        noise = torch.randn(16, env.observer.size, generator=torch.Generator().manual_seed(0))
        return cls(run, run.actor(checkpoint), description, torch.from_numpy(standing) + 0.2 * noise)

    def warning(self) -> str | None:
        """What to say about a velocity policy that is not known to be roadworthy."""
        verdict, name = self.description["road_test"], f"iteration {self.description['iteration']}"
        if not isinstance(self.run.config.task, TaskConfig) or (verdict and verdict["roadworthy"]):
            return None
        if verdict:
            return "\n  - ".join([f"{name} is not roadworthy; do not try it on a robot:", *verdict["failures"]])
        return f"{name} has not been road-tested. Run `gaitscope eval` on it, and export again to record the verdict."

    def onnx(self) -> bytes:
        with torch.no_grad():  # no two of its entries are equal, so a port that mixes up columns cannot match it
            sample = {"obs": self.obs[0].tolist(), "action": self.actor.mean(self.obs[:1])[0].tolist()}
        properties = mjlab_properties(self.description, self.run.folder.resolve().name)
        return to_onnx(self.actor, self.obs, self.description | {"sample": sample}, properties)

    def unitree(self) -> Bundle:
        return make_bundle(self.actor, self.run.robot, self.description, self.obs)
