"""An `Env` as an rsl_rl `VecEnv`."""

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from .environment import Env


class RslRlEnv(VecEnv):
    """Observation groups are "actor" and "critic". Besides "time_outs", the extras of a step hold, per environment:

    - "final_critic_obs": the critic's observation before any reset, which a time-out is to bootstrap from;
    - "falls" and "diverged": bool; a diverged environment's reward is 0 and its transition is not to be learnt from;
    - "amp_pairs": AMP features before and after the step, the latter from before any reset.

    The reward is the task's alone: the style reward belongs to the trainer. `env` is the `Env` inside.
    """

    def __init__(self, env: Env) -> None:
        self.env, self.robot, self.cfg, self.device = env, env.robot, env.settings, "cpu"
        self.num_envs, self.num_actions, self.max_episode_length = env.num_envs, env.actions.size, env.episode_steps
        env.give_amp_pairs()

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
        tensors = {name: torch.from_numpy(value) for name, value in extras.items()}
        return self.get_observations(), torch.from_numpy(step.reward), torch.from_numpy(step.done), tensors

    def close(self) -> None:
        self.env.close()
