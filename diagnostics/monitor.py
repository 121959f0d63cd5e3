"""The diagnostics for a stock rsl_rl runner."""

import logging
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .alarms import HealthAlarms
from .chatter import chatter_scalars
from .guard import Guard
from .jitter import WINDOW_SECONDS, jitter_scalars
from .layout import headline_scalars, tensorboard_layout
from .measurement import Measurement
from .plots import pictures
from .runners import after_each_iteration, runner_log, view_runner
from .thresholds import AlarmThresholds
from .tracker import RankTracker

log = logging.getLogger(__name__)

Reader = Callable[[Any], Tensor]
"""Takes the environment, and returns a row per robot about its present state."""
Step = tuple[Tensor, Tensor, Tensor]
"""Joint positions, actions and dones."""

_SETTLE_SECONDS = 1.0
_FOOTFALL_STEPS = 200


class Monitor:
    """The diagnostics of an `OnPolicyRunner`. It attaches itself, and logs to the runner's writer during `learn`.

    Training is not changed, except by `deterministic_envs`. Mistakes in the arguments are refused here. Whatever
    fails later gives a warning, and training goes on.

    Args:
        runner: Of rsl-rl-lib 2.3, 3, 5 or 6, with PPO.
        contacts: environment -> (N, feet) bool.
        every: Iterations between measurements.
        pictures_every: Measurements between pictures.
        foot_names, leg_actions, input_groups, non_sensors: As for `RankTracker`. Feet are numbered by default.
        moving: environment -> (N,) bool: upright, under a command to move.
        joint_pos: environment -> (N, J) in rad; with `dt`, the control period in seconds, it turns jitter on.
        joint_names: Joints are numbered by default.
        eval_env: A second environment, in which the deterministic policy runs for the `jitter/` tags.
        deterministic_envs: In its place, so many of the training robots act without noise. They are spread over all
            of them, and listed in `deterministic_ids`. PPO still holds a noisy action for them, which had no effect,
            so their samples teach it nothing. With neither argument, jitter comes from the rollouts as they are,
            exploration noise and all, and goes under `noisy_jitter/`.
        action_scale: Radians of a joint's target for each unit of its action, as one number or (J,). It turns chatter
            on, which takes jitter's place in the overview and the alarms.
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
        deterministic_envs: int = 0,
        non_sensors: Sequence[str] | None = None,
        action_scale: float | Sequence[float] | Tensor | None = None,
    ) -> None:
        with _restoring_rngs():
            self.view = view_runner(runner)
        if every < 1 or pictures_every < 1:
            raise ValueError("every and pictures_every must be at least 1.")
        if (joint_pos is not None and not dt) or ((eval_env is not None or deterministic_envs) and joint_pos is None):
            raise ValueError("Jitter needs both joint_pos and dt, the control period in seconds.")
        if eval_env is runner.env:
            raise ValueError("eval_env must be a second environment: stepping the runner's own would change training.")
        if not 0 <= deterministic_envs < runner.env.num_envs or (deterministic_envs and eval_env is not None):
            raise ValueError(f"deterministic_envs must be 0 to {runner.env.num_envs - 1}, and 0 with an eval_env.")
        if action_scale is not None and eval_env is None and not deterministic_envs:
            raise ValueError(
                "Chatter needs robots without noise: give eval_env or deterministic_envs with action_scale."
            )
        self._action_scale = None if action_scale is None else torch.as_tensor(action_scale).detach().cpu()
        down = torch.as_tensor(contacts(runner.env))
        if down.ndim != 2 or len(down) != runner.env.num_envs:
            raise ValueError(f"contacts must return shape ({runner.env.num_envs}, feet), got {tuple(down.shape)}.")
        feet = foot_names or [f"foot{index}" for index in range(down.shape[1])]
        self.tracker = RankTracker(feet, leg_actions, input_groups, non_sensors=non_sensors)
        self.alarms = HealthAlarms(thresholds)
        self.latest: Measurement | None = None
        self._runner, self._every, self._pictures_every, self._measured = runner, every, pictures_every, 0
        self._joint_pos, self._joint_names, self._dt, self._eval_env = joint_pos, joint_names, dt, eval_env
        self.deterministic_ids = _spread(deterministic_envs, runner.env.num_envs)
        self._eval_state = torch.zeros(getattr(eval_env, "num_envs", 0), self.view.actor.state_size)
        self._guard = Guard()
        self._readers = {"contacts": contacts, "moving": moving, "joint_pos": joint_pos if eval_env is None else None}
        self._steps: deque[dict[str, Tensor]] = deque(maxlen=runner.cfg["num_steps_per_env"])
        self._footfalls: deque[Tensor] = deque(maxlen=_FOOTFALL_STEPS)
        self._window: deque[Step] = deque(maxlen=max(round(WINDOW_SECONDS / dt), 4) if dt else 0)
        # The runner has no hook between steps. `act` runs while the environment is still in the observed state.
        self._runner_act, runner.alg.act = runner.alg.act, self._act
        after_each_iteration(runner, self._after_iteration)

    def _act(self, *obs: Any) -> Tensor:
        step: dict[str, Tensor] = {}
        with self._guard("read the environment"):
            step = self._read(obs)
        self._steps.append(step)
        actions = self._runner_act(*obs)
        if "actions" in step:
            actions = actions.clone()  # PPO keeps the original
            actions[self.deterministic_ids] = step["actions"].to(actions)
        return actions

    def _read(self, obs: tuple[Any, ...]) -> dict[str, Tensor]:
        step = {name: torch.as_tensor(read(self._runner.env)).clone() for name, read in self._readers.items() if read}
        step["obs"], step["critic_obs"] = self.view.from_act(*obs)
        if self.deterministic_ids:
            step["actions"] = self.view.actor.outputs(step["obs"][self.deterministic_ids])
        return step

    def _after_iteration(self, iteration: int) -> None:
        if runner_log(self._runner).disable_logs:  # Not the main process of a distributed run.
            return
        if not all(self._steps):
            self._window.clear()  # It would have a hole.
            return
        with self._guard("measure"), _restoring_rngs():
            rollout = {name: torch.stack([step[name] for step in self._steps]) for name in self._steps[0]}
            self._record(iteration, rollout)
            if (iteration + 1) % self._every == 0:
                self._measure(iteration, rollout)

    def _record(self, iteration: int, rollout: dict[str, Tensor]) -> None:
        storage = self._runner.alg.storage
        self.tracker.record(rollout["obs"], rollout["contacts"], rollout.get("moving"))
        self._footfalls.extend(rollout["contacts"][:, 0].cpu().clone())
        if ids := self.deterministic_ids:
            own = rollout["joint_pos"][:, ids], rollout["actions"], storage.dones.flatten(1)[:, ids]
            self._window.extend(zip(*own, strict=True))
        self._check(iteration, {"train/reward": float(storage.rewards.mean())})

    def _measure(self, iteration: int, rollout: dict[str, Tensor]) -> None:
        self.latest = self.tracker.measure(self.view.actor, self.view.critic, rollout["critic_obs"])
        positions, storage = None, self._runner.alg.storage
        if self._joint_pos is not None and self._dt:
            with self._guard("measure jitter"):
                if self._eval_env is not None:
                    self._evaluate(self._eval_env, self._joint_pos, self._dt)
                if self._eval_env is None and not self.deterministic_ids:
                    noisy = self._jitter(rollout["joint_pos"], storage.actions, storage.dones.flatten(1), self._dt)[0]
                    self.latest.scalars |= {f"noisy_{tag}": value for tag, value in noisy.items()}
                elif len(self._window) == self._window.maxlen:  # A shorter window would leak more, and not compare.
                    joints, actions, dones = map(torch.stack, zip(*self._window, strict=True))
                    jitter, positions = self._jitter(joints, actions, dones, self._dt)
                    self.latest.scalars |= jitter
        self._check(iteration, self.latest.scalars)
        if (writer := runner_log(self._runner).writer) is not None:
            with self._guard("write their figures"):
                self._write(writer, iteration, self.latest, positions)
        self._measured += 1

    def _jitter(self, positions: Tensor, actions: Tensor, dones: Tensor, dt: float) -> tuple[dict[str, float], Tensor]:
        """The `jitter/` tags of (T, N, ...) steps, and the joint positions of the robots that were not reset."""
        valid = ~dones.bool().any(0).to(positions.device)
        names = self._joint_names or [f"joint{index}" for index in range(positions.shape[-1])]
        scalars = jitter_scalars(positions, actions, None, dt, names, valid)
        if self._action_scale is not None and valid.any():
            scalars |= chatter_scalars(actions.cpu()[:, valid.cpu()] * self._action_scale, dt, names)
        return scalars, positions[:, valid]

    def _check(self, iteration: int, scalars: Mapping[str, float]) -> None:
        writer = runner_log(self._runner).writer
        for alarm in self.alarms.update(iteration, scalars):
            log.warning("alarm at iteration %d: %s", iteration, alarm.message)
            if hasattr(writer, "add_text"):
                writer.add_text(f"alarms/{alarm.name}", alarm.message, iteration)

    def _write(self, writer: Any, iteration: int, measurement: Measurement, positions: Tensor | None) -> None:
        for tag, value in (measurement.scalars | headline_scalars(measurement.scalars)).items():
            writer.add_scalar(tag, value, iteration)
        if measurement.messages and hasattr(writer, "add_text"):
            writer.add_text("rank/messages", " ".join(measurement.messages), iteration)
        if not self._measured and hasattr(writer, "add_custom_scalars"):
            writer.add_custom_scalars(tensorboard_layout())
        if self._measured % self._pictures_every == 0 and hasattr(writer, "add_image"):
            for tag, image in pictures(measurement, torch.stack(list(self._footfalls)), positions, self._dt).items():
                writer.add_image(tag, image, iteration, dataformats="HWC")

    def _evaluate(self, env: Any, joint_pos: Reader, dt: float) -> None:
        """Fill the window from the second environment, after the policy has settled."""
        with torch.inference_mode():
            obs = env.get_observations()
            for _ in range(round(_SETTLE_SECONDS / dt) + (self._window.maxlen or 0)):
                actions, state = self.view.step(self.view.from_env(obs), self._eval_state)
                obs, _, dones, _ = env.step(actions := actions.to(env.device))
                self._eval_state = state.masked_fill(dones.view(-1, 1).bool().to(state.device), 0)
                self._window.append((joint_pos(env).clone(), actions, dones.clone()))


def _spread(count: int, envs: int) -> list[int]:
    """A random robot from each of `count` equal blocks. Simulators deal out terrains in blocks, or in turn."""
    edges = np.arange(count + 1) * envs // max(count, 1)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:]).tolist()


@contextmanager
def _restoring_rngs() -> Iterator[None]:
    """Environments and models may draw from the global generators, which training must find as it left them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
