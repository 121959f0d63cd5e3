"""A run's policy with its metadata and verdict, from which ONNX or the folder of Unitree's runner is made."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from ..core.errors import InputError
from ..policies import PolicyModel, to_onnx
from ..tasks.environment import Env
from ..trainer.run import Run
from ..trainer.store.verdicts import Verdict
from .metadata import FORMAT_VERSION, describe_policy, describe_verdict
from .mjlab import mjlab_properties
from .unitree import Bundle, check_observations, make_bundle
from .unitree_check import identify
from .unitree_robots import UnitreeRobot

_STATE = "Give the input `state` zeros whenever the policy takes over, and after that the last step's `next_state`."


@dataclass(frozen=True)
class Export:
    run: Run
    checkpoint: dict[str, Any]
    actor: PolicyModel
    description: dict[str, Any]  # the metadata, but for the verdict and the sample
    obs: torch.Tensor  # (16, D) scattered around standing, on which a model is compared with the actor
    verdict: Verdict | None  # None if the checkpoint is not tested

    @classmethod
    def of(cls, run: Run, checkpoint: dict[str, Any]) -> Self:
        with Env.for_testing(run.setup(), 1) as env:
            description, standing = describe_policy(env, checkpoint["learner"]["iteration"]), env.observe()
        noise = torch.randn(16, env.observer.size, generator=torch.Generator().manual_seed(0))
        obs = torch.from_numpy(standing) + 0.2 * noise
        return cls(run, checkpoint, run.actor(checkpoint), description, obs, run.verdict(checkpoint))

    def tested(self) -> Self:
        """The same with a verdict, for which the task's test runs if none is stored."""
        return replace(self, verdict=self.run.tested(self.checkpoint))

    def onnx(self) -> bytes:
        metadata = self.description | describe_verdict(self.verdict) | {"sample": self._sample()}
        if size := self.actor.state_size:
            metadata |= {"format_version": FORMAT_VERSION, "state": {"size": size, "meaning": _STATE}}
        return to_onnx(self.actor, self.obs, metadata, mjlab_properties(metadata, self.run.folder.resolve().name))

    @torch.no_grad()
    def _sample(self) -> dict[str, list[float]]:
        """One call of the model. No two of its entries are equal, so a port that mixes up columns cannot match it."""
        _, state = self.actor.step(self.obs[1:2], torch.zeros(1, self.actor.state_size))
        action, after = self.actor.step(self.obs[:1], state.clone())
        sample = {"obs": self.obs, "action": action, "state": state, "next_state": after}
        return {name: values[0].tolist() for name, values in sample.items() if values.numel()}

    def unitree_robot(self) -> UnitreeRobot:
        """The robot as which Unitree's runner can drive this policy. If there is none, the reason is raised."""
        if self.actor.state_size:
            raise InputError(
                "Unitree's runner cannot carry the state of a recurrent policy from one step to the next; "
                "leave --for out, or train a feed-forward one with `policy=mlp distill_from=RUN`."
            )
        check_observations(self.description)
        return identify(self.run.robot)

    def unitree(self) -> Bundle:
        metadata = self.description | describe_verdict(self.verdict)
        return make_bundle(self.actor, self.unitree_robot(), metadata, self.obs)
