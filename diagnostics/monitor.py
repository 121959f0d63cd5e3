"""The diagnostics for a stock rsl_rl runner. It is used through its attributes, so rsl_rl is not imported."""

import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .alarms import AlarmThresholds, HealthAlarms
from .jitter import WINDOW_SECONDS, jitter_scalars
from .layout import tensorboard_layout
from .measurement import Measurement
from .plots import pictures
from .probe import Probe
from .tracker import Watcher

Reader = Callable[[Any], Tensor]
"""Takes the environment, and returns a row per robot about its present state."""

_SETTLE_SECONDS = 1.0
_FOOTFALL_STEPS = 200


def rsl_rl_probe(model: Any) -> Probe:
    """A probe of an rsl_rl `MLPModel`, actor or critic. It takes the model's observation groups, concatenated."""
    if model.is_recurrent or hasattr(model, "cnns"):
        raise ValueError(f"The diagnostics need a feed-forward MLPModel on flat inputs, not {type(model).__name__}.")
    mean = nn.Identity() if model.distribution is None else model.distribution.as_deterministic_output_module()
    return Probe(nn.Sequential(model.mlp, mean), model.obs_normalizer)


class Monitor:
    """Attaches itself to an `OnPolicyRunner`, and logs to its writer during `learn`. Training is not changed.

    Args:
        runner: An rsl_rl `OnPolicyRunner`.
        contacts: environment -> (N, feet) bool.
        every: Iterations between measurements.
        pictures_every: Measurements between pictures.
        foot_names, leg_actions, input_groups: As for `Watcher`. Feet are numbered by default.
        moving: environment -> (N,) bool: upright, under a command to move.
        joint_pos: environment -> (N, J) in rad; with `dt`, the control period in seconds, it turns jitter on.
        joint_names: Joints are numbered by default.
        eval_env: A second environment, in which the deterministic policy runs for the `jitter/` tags. Without it only
            the training rollouts exist, exploration noise and all, and their figures go under `noisy_jitter/`.
        thresholds: Of the alarms, which are printed and kept in `alarms.fired`.
    """

    def __init__(
        self,
        runner: Any,
        contacts: Reader,
        *,
        every: int = 10,
        pictures_every: int = 10,
        foot_names: Sequence[str] | None = None,
        leg_actions: Sequence[Sequence[int]] | None = None,
        input_groups: Mapping[str, Sequence[int]] | None = None,
        moving: Reader | None = None,
        joint_pos: Reader | None = None,
        joint_names: Sequence[str] | None = None,
        dt: float | None = None,
        eval_env: Any = None,
        thresholds: AlarmThresholds | None = None,
    ) -> None:
        if not hasattr(runner, "iteration_callbacks") or not hasattr(runner.alg, "compute_returns"):
            raise ValueError("Monitor needs an OnPolicyRunner with PPO, from rsl-rl-lib 6.1.")
        if every < 1 or pictures_every < 1:
            raise ValueError("every and pictures_every must be at least 1.")
        if (joint_pos is not None and not dt) or (eval_env is not None and joint_pos is None):
            raise ValueError("Jitter needs both joint_pos and dt, the control period in seconds.")
        if eval_env is runner.env:
            raise ValueError("eval_env must be a second environment: stepping the runner's own would change training.")
        down = torch.as_tensor(contacts(runner.env))
        if down.ndim != 2 or len(down) != runner.env.num_envs:
            raise ValueError(f"contacts must return shape ({runner.env.num_envs}, feet), got {tuple(down.shape)}.")
        self._actor = runner.alg.get_policy()
        self._critic = getattr(runner.alg.critic, "_orig_mod", runner.alg.critic)  # Looks through torch.compile.
        self._probes = rsl_rl_probe(self._actor), rsl_rl_probe(self._critic)
        self.watcher = Watcher(foot_names or [f"foot{i}" for i in range(down.shape[1])], leg_actions, input_groups)
        self.alarms = HealthAlarms(thresholds)
        self.latest: Measurement | None = None
        self._every, self._pictures_every, self._measured = every, pictures_every, 0
        self._joint_pos, self._joint_names, self._dt, self._eval_env = joint_pos, joint_names, dt, eval_env
        self._footfalls: deque[Tensor] = deque(maxlen=_FOOTFALL_STEPS)
        readers = {"contacts": contacts, "moving": moving, "joint_pos": joint_pos if eval_env is None else None}
        self._steps: dict[str, deque[Tensor]] = {
            name: deque(maxlen=runner.cfg["num_steps_per_env"]) for name, read in readers.items() if read
        }
        act = runner.alg.act

        # The runner has no hook between steps. `act` runs while the environment is still in the observed state.
        def watched_act(obs: Any) -> Tensor:
            for name, read in readers.items():
                if read:
                    self._steps[name].append(torch.as_tensor(read(runner.env)).clone())
            return act(obs)

        runner.alg.act = watched_act
        runner.iteration_callbacks.append(self._after_iteration)

    def _after_iteration(self, runner: Any, iteration: int, *_: dict) -> None:
        if runner.logger.disable_logs:  # Not the main process of a distributed run.
            return
        storage, writer = runner.alg.storage, runner.logger.writer
        rollout = {name: torch.stack(list(steps)) for name, steps in self._steps.items()}
        self.watcher.record(_inputs(self._actor, storage.observations), rollout["contacts"], rollout.get("moving"))
        self._footfalls.extend(rollout["contacts"][:, 0].cpu().clone())
        self._check(writer, iteration, {"train/reward": float(storage.rewards.mean())})
        if (iteration + 1) % self._every:
            return
        self.latest = self.watcher.measure(*self._probes, _inputs(self._critic, storage.observations))
        scalars, positions = self.latest.scalars, None
        if self._joint_pos is not None and self._dt:
            prefix = "noisy_" if self._eval_env is None else ""
            if self._eval_env is None:
                positions, actions, dones = rollout["joint_pos"], storage.actions, storage.dones.flatten(1)
            else:
                positions, actions, dones = self._evaluate(self._eval_env, self._joint_pos, self._dt, runner.device)
            valid = ~dones.bool().any(0).to(positions.device)
            names = self._joint_names or [f"joint{index}" for index in range(positions.shape[-1])]
            jitter = jitter_scalars(positions, actions, None, self._dt, names, valid)
            scalars |= {prefix + tag: value for tag, value in jitter.items()}
            positions = positions[:, valid] if self._eval_env is not None else None
        self._check(writer, iteration, scalars)
        if writer is not None:
            self._write(writer, iteration, self.latest, positions)
        self._measured += 1

    def _check(self, writer: Any, iteration: int, scalars: Mapping[str, float]) -> None:
        for alarm in self.alarms.update(iteration, scalars):
            print(f"Alarm at iteration {iteration}: {alarm.message}", file=sys.stderr)
            if hasattr(writer, "add_text"):
                writer.add_text(f"alarms/{alarm.name}", alarm.message, iteration)

    def _write(self, writer: Any, iteration: int, measurement: Measurement, positions: Tensor | None) -> None:
        for tag, value in measurement.scalars.items():
            writer.add_scalar(tag, value, iteration)
        if measurement.messages and hasattr(writer, "add_text"):
            writer.add_text("rank/messages", " ".join(measurement.messages), iteration)
        if not self._measured and hasattr(writer, "add_custom_scalars"):
            writer.add_custom_scalars(tensorboard_layout())
        if self._measured % self._pictures_every == 0 and hasattr(writer, "add_image"):
            for tag, image in pictures(measurement, torch.stack(list(self._footfalls)), positions, self._dt).items():
                writer.add_image(tag, image, iteration, dataformats="HWC")

    def _evaluate(self, env: Any, joint_pos: Reader, dt: float, device: str) -> tuple[Tensor, Tensor, Tensor]:
        """Joint positions, actions and dones of one window in the second environment, after the policy has settled."""
        probe, window = self._probes[0], max(round(WINDOW_SECONDS / dt), 4)
        steps: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=window)
        with torch.inference_mode(), _restoring_rngs():
            obs = env.get_observations()
            for _ in range(round(_SETTLE_SECONDS / dt) + window):
                actions = probe.outputs(_inputs(self._actor, obs.to(device))).to(env.device)
                obs, _, dones, _ = env.step(actions)
                steps.append((joint_pos(env).clone(), actions, dones.clone()))
        positions, actions, dones = map(torch.stack, zip(*steps, strict=True))
        return positions, actions, dones


def _inputs(model: Any, obs: Any) -> Tensor:
    return torch.cat([obs[group] for group in model.obs_groups], dim=-1)


@contextmanager
def _restoring_rngs() -> Iterator[None]:
    """Environments draw from the global generators, which training must find as it left them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
