"""Velocity tracking, as an rsl_rl `VecEnv`: episodes, commands, pushes and rewards over a fleet of robots."""

from typing import Any

import numpy as np
import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from ..core.errors import InputError, unknown
from ..motion import Gait, MotionLibrary
from ..robots import Robot
from .config import CommandConfig, Range, TaskConfig
from .fleet import Fleet
from .randomization import Variation
from .terms.observations import Observer
from .terms.rewards import NEEDS_CLOCK, REWARDS
from .terrain import Curriculum, Terrain

_LOW_TRUNK = 0.5  # share of the standing height; with feet-only collisions nothing else stops a sinking trunk
_WILD_SPEED = 1e3  # m/s or rad/s; MuJoCo objects only at 1e10, and far less would ruin a normaliser for good
_STORED = ("_episode_end", "_command_end", "_push_at", "_features", "_critic_obs")


def draw_commands(config: CommandConfig, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) forward, sideways and yaw commands."""
    low, high = zip(config.forward, config.sideways, config.yaw, strict=True)
    return rng.uniform(low, high, (count, 3)) * (rng.random((count, 1)) >= config.standing)


class VelocityEnv(VecEnv):
    """Observation groups are "actor" and "critic". Besides "time_outs", the extras of a step hold, per environment:

    - "final_critic_obs": the critic's observation before any reset, on steps with a time-out;
    - "falls" and "diverged": bool; a diverged environment's reward is 0 and its transition is not to be learnt from;
    - "amp_pairs": AMP features before and after the step, the latter from before any reset.
    """

    cfg: TaskConfig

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
        if strangers := [name for name in config.rewards if name not in REWARDS]:
            raise unknown("key", f"task.rewards.{strangers[0]}", [f"task.rewards.{name}" for name in REWARDS])
        self.robot, self.cfg, self.library = robot, config, library  # pyright: ignore[reportIncompatibleVariableOverride]
        self.num_envs, self.device = num_envs, "cpu"
        self.rng = np.random.default_rng(seed)
        terrain = Terrain(config.terrain) if config.terrain.kinds else None
        self.curriculum = Curriculum(terrain, num_envs) if terrain else None
        randomize = config.randomization
        self.fleet = Fleet(
            robot,
            config,
            gait,
            num_envs,
            ground=terrain,
            threads=threads,
            noise=randomize.noise * randomize.enabled,
            max_delay=randomize.delay[1],
        )
        self.features, self.num_actions = self.fleet.features, self.fleet.actions.size
        self.critic_observer = Observer(config.critic_obs, self.fleet.state)
        self.reward_names = [n for n, weight in config.rewards.items() if weight and (gait or n not in NEEDS_CLOCK)]
        for name in self.reward_names:
            if (shape := np.shape(REWARDS[name](self.fleet.state))) != (num_envs,):
                raise InputError(f"reward '{name}' must return one number per environment, not shape {shape}.")
        self._weights = np.array([config.rewards[name] for name in self.reward_names], np.float32)
        self._totals = np.zeros(len(self.reward_names))
        self._counted = 0

        # Timers hold the step of the episode at which something happens.
        self.max_episode_length = self._length = max(1, round(config.episode_seconds / self.fleet.dt))
        self._episode_end, self._command_end, self._push_at = np.zeros((3, num_envs), np.int64)
        self.restart()

    def restart(self) -> None:
        """Begin new episodes everywhere, of all lengths, so that time-outs do not come in waves."""
        self._start(np.arange(self.num_envs))
        self._episode_end[:] = self.rng.integers(1, self._length + 1, self.num_envs)
        self._features = self._amp_features()
        self._observe()

    @property
    def episode_length_buf(self) -> torch.Tensor:
        return torch.from_numpy(self.fleet.steps + self._length - self._episode_end)

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self._episode_end[:] = self.fleet.steps + self._length - lengths.cpu().numpy()

    def get_observations(self) -> TensorDict:
        groups = {"actor": torch.from_numpy(self.fleet.obs), "critic": torch.from_numpy(self._critic_obs)}
        return TensorDict(groups, batch_size=[self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        fleet, state = self.fleet, self.fleet.state
        fleet.step(actions.detach().cpu().numpy())
        diverged = fleet.pool.diverged | (np.abs(state.qvel).max(axis=1) > _WILD_SPEED)
        falls = self.fallen() & ~diverged
        crossed = self.curriculum.left_tile(state.qpos[:, :2]) if self.curriculum else np.zeros_like(falls)
        time_outs = ((fleet.steps >= self._episode_end) | crossed) & ~falls & ~diverged
        reward = self._reward(diverged) - np.float32(self.cfg.fall_penalty) * falls

        before, self._features = self._features, self._amp_features()
        pairs = np.concatenate([before, self._features], axis=1)
        extras = {"time_outs": time_outs, "falls": falls, "diverged": diverged, "amp_pairs": pairs}
        dones = falls | time_outs | diverged
        if len(ended := np.flatnonzero(dones)):
            if time_outs.any():
                extras["final_critic_obs"] = self.critic_observer.read(state)
            if self.curriculum:
                stuck = time_outs & ~crossed & self._lagging()
                self.curriculum.finish(ended, crossed[ended] & ~falls[ended], (falls | stuck)[ended], self.rng)
            self._start(ended)
            self._features = self._amp_features()
        self._run_timers()
        self._observe()
        tensors = {name: torch.from_numpy(value) for name, value in extras.items()}
        return self.get_observations(), torch.from_numpy(reward), torch.from_numpy(dones), tensors

    def _reward(self, diverged: np.ndarray) -> np.ndarray:
        """The weighted sum, floored at 0 so that ending an episode never pays."""
        terms = np.empty((len(self.reward_names), self.num_envs), np.float32)
        for row, name in zip(terms, self.reward_names, strict=True):
            row[:] = REWARDS[name](self.fleet.state)
        if diverged.any():
            terms[:, diverged] = 0
        self._totals += terms.sum(axis=1)
        self._counted += self.num_envs
        return np.maximum(np.einsum("t,tn->n", self._weights, terms), 0)

    def _lagging(self) -> np.ndarray:
        """(N,) bool: who makes less than a third of a brisk command's speed."""
        command, velocity = self.fleet.command[:, :2], self.fleet.state.kinematics.linear[:, :2]
        wanted = np.vecdot(command, command)
        return (wanted > 0.3**2) & (np.vecdot(command, velocity) < wanted / 3)

    def _amp_features(self) -> np.ndarray:
        state = self.fleet.state
        return self.features.amp(state.qpos, state.qvel, state.kinematics, state.height)

    def _observe(self) -> None:
        self.fleet.observe(self.rng)
        self._critic_obs = self.critic_observer.read(self.fleet.state)

    def fallen(self) -> np.ndarray:
        """(N,) bool."""
        return self.fleet.fallen() | (self.fleet.state.height < _LOW_TRUNK * self.robot.height)

    def place(self, ids: np.ndarray, frames: np.ndarray | None) -> None:
        """Reset and randomise robots: most to these frames of the library, with their commands; the rest standing."""
        count, rng, randomize = len(ids), self.rng, self.cfg.randomization
        qpos, qvel = self.robot.standing_qpos[None].repeat(count, axis=0), np.zeros((count, self.fleet.model.nv))
        phase = rng.random(count)
        if frames is not None and (library := self.library):
            phase, rows = library.phase[frames], rng.random(count) < self.cfg.reference_starts
            qpos[rows], qvel[rows] = library.qpos[frames[rows]], library.qvel[frames[rows]]
            self.fleet.command[ids[rows]] = library.command[frames[rows]]
            qpos[rows, 2] -= np.minimum(library.foot_height[frames[rows]].min(axis=1), 0)  # feet may be underground
        if self.curriculum:
            qpos[:, :2] = self.curriculum.origins(ids) + rng.uniform(-0.2, 0.2, (count, 2))
        variation = Variation.draw(self.robot, count, randomize, rng) if randomize.enabled else None
        self.fleet.reset(ids, qpos, qvel, phase, variation)

    def _start(self, ids: np.ndarray) -> None:
        count, randomize = len(ids), self.cfg.randomization
        self.fleet.command[ids] = self._draw_commands(count)
        self.place(ids, self.rng.integers(len(self.library.qpos), size=count) if self.library else None)
        self._episode_end[ids] = self._length
        self._command_end[ids] = self._draw_steps(self.cfg.commands.hold, count)
        self._push_at[ids] = self._draw_steps(randomize.push_every, count)

    def _run_timers(self) -> None:
        steps, randomize = self.fleet.steps, self.cfg.randomization
        if len(ids := np.flatnonzero(steps >= self._command_end)):
            self.fleet.command[ids] = self._draw_commands(len(ids))
            self._command_end[ids] += self._draw_steps(self.cfg.commands.hold, len(ids))
        if randomize.enabled and len(ids := np.flatnonzero(steps >= self._push_at)):
            self.fleet.push(ids, self.rng.uniform(-randomize.push_speed, randomize.push_speed, (len(ids), 2)))
            self._push_at[ids] += self._draw_steps(randomize.push_every, len(ids))

    def _draw_steps(self, seconds: Range, count: int) -> np.ndarray:
        return np.rint(self.rng.uniform(*seconds, count) / self.fleet.dt).astype(np.int64)

    def _draw_commands(self, count: int) -> np.ndarray:
        if self.cfg.commands.from_clips and self.library:
            return self.library.command[self.rng.integers(len(self.library.command), size=count)]
        return draw_commands(self.cfg.commands, count, self.rng)

    def take_reward_means(self) -> dict[str, float]:
        """Each term's weighted mean per step since the last call."""
        means = self._totals * self._weights / max(self._counted, 1)
        self._totals, self._counted = np.zeros_like(self._totals), 0
        return dict(zip(self.reward_names, means.tolist(), strict=True))

    def get_state(self) -> dict[str, Any]:
        """All that the next steps depend on: arrays and plain values."""
        own = {name: getattr(self, name).copy() for name in _STORED}
        level = self.curriculum.level.copy() if self.curriculum else None
        return {"fleet": self.fleet.get_state(), "own": own, "rng": self.rng.bit_generator.state, "level": level}

    def set_state(self, stored: dict[str, Any]) -> None:
        self.fleet.set_state(stored["fleet"])
        for name, value in stored["own"].items():
            setattr(self, name, value.copy())
        self.rng.bit_generator.state = stored["rng"]
        if self.curriculum:
            self.curriculum.level[:] = stored["level"]
