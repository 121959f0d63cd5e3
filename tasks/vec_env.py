"""An `Env` as an rsl_rl `VecEnv`."""

import warnings
from typing import Any

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from ..motion import Gait, MotionLibrary
from ..robots import Robot
from .environment import Env
from .task import Setup
from .velocity import TaskConfig


class RslRlEnv(VecEnv):
    """Observation groups are "actor" and "critic". Besides "time_outs", the extras of a step hold, per environment:

    - "final_critic_obs": the critic's observation before any reset, on steps with a time-out;
    - "falls" and "diverged": bool; a diverged environment's reward is 0 and its transition is not to be learnt from;
    - "amp_pairs": AMP features before and after the step, the latter from before any reset.

    The reward is the task's alone: the style reward belongs to the trainer. `env` is the `Env` inside.
    """

    def __init__(self, env: Env) -> None:
        self.env, self.robot, self.cfg, self.device = env, env.robot, env.settings, "cpu"
        self.num_envs, self.num_actions, self.max_episode_length = env.num_envs, env.actions.size, env.episode_steps
        env.pays_style = True

    @property
    def episode_length_buf(self) -> torch.Tensor:
        env = self.env
        return torch.from_numpy(env.state.steps + env.episode_steps - env.episode_end)

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        env = self.env
        env.episode_end[:] = env.state.steps + env.episode_steps - lengths.cpu().numpy()

    def get_observations(self) -> TensorDict:
        groups = {"actor": torch.from_numpy(self.env.obs), "critic": torch.from_numpy(self.env.critic_obs)}
        return TensorDict(groups, batch_size=[self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        step = self.env.step(actions.detach().cpu().numpy())
        extras = {"time_outs": step.timed_out, "falls": step.failed, "diverged": step.diverged}
        extras |= {"amp_pairs": step.amp_pairs, "final_critic_obs": step.final_critic_obs}
        tensors = {name: torch.from_numpy(value) for name, value in extras.items() if value is not None}
        return self.get_observations(), torch.from_numpy(step.reward), torch.from_numpy(step.done), tensors

    def restart(self) -> None:
        self.env.restart()

    def take_reward_means(self) -> dict[str, float]:
        """Each term's weighted mean per step since the last call."""
        return self.env.rewards.take_means()[0]

    def get_state(self) -> dict[str, Any]:
        return self.env.get_state()

    def set_state(self, stored: dict[str, Any]) -> None:
        self.env.set_state(stored)

    def close(self) -> None:
        self.env.close()


class VelocityEnv(RslRlEnv):
    """The velocity task, from its parts. `gaitscope.make_env` finds the gait and the clips by itself."""

    def __init__(
        self,
        robot: Robot,
        config: TaskConfig,
        num_envs: int,
        gait: Gait | None = None,
        library: MotionLibrary | None = None,
        seed: int | list[int] = 0,
        threads: int = 0,
    ) -> None:
        if gait is None and config.clock is not False and "clock" in config.actor_obs:
            warnings.warn(
                "without a `gait` this environment has no clock, which the default policy observes; "
                "use gaitscope.make_env, or set clock=False.",
                stacklevel=2,
            )
        super().__init__(Env.for_training(Setup(robot, config, gait, library, threads=threads), num_envs, seed))
