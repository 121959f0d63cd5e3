"""Running a deterministic policy in an environment, without rewards or resets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .environment import Env

Policy = Callable[[np.ndarray], np.ndarray]  # (N, D) raw observations -> (N, A) actions; call it by `Env.act`


def drive(policy: Policy, env: Env, steps: int) -> Iterator[int]:
    """Observe, act, and yield the count of steps so far. Between steps the caller may command, push or reset."""
    for step in range(1, steps + 1):
        env.advance(env.act(policy))
        yield step


@dataclass
class Trajectory:
    """Arrays are (T, N, ...), at the end of each control step."""

    dt: float
    command: np.ndarray
    obs: np.ndarray  # what the actor sees at that instant
    action: np.ndarray  # what led there
    qpos: np.ndarray
    velocity: np.ndarray  # forward, sideways and yaw, in the base frame
    torque: np.ndarray
    contact: np.ndarray
    foot_height: np.ndarray
    fallen: np.ndarray  # by then
    fast_joint_pos: np.ndarray | None = None  # (T substeps, N, J), from an environment that records
    memory: np.ndarray | None = None  # the state with which the actor meets `obs`; (T, N, 0) unless it is recurrent

    def after(self, steps: int) -> "Trajectory":
        """Without its first `steps`, and without the substeps."""
        arrays = {name: values[steps:] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays | {"fast_joint_pos": None})


def record(
    policy: Policy,
    env: Env,
    steps: int,
    before_step: Callable[[int], None],
    fell: Callable[[], np.ndarray] | None = None,
) -> Trajectory:
    """Drive robots that were just reset. `before_step` gets the index of each step; `fell` is `task.fallen` if None."""
    state, rows, seen, fast, fallen = env.state, [], [], [], np.zeros(env.num_envs, bool)
    size, memories = getattr(policy, "state_size", 0), []
    before_step(0)
    for step in drive(policy, env, steps):
        fallen = fallen | (fell or env.task.fallen)() | env.diverged
        velocity = np.concatenate([state.kinematics.linear[:, :2], state.qvel[:, 5:6]], axis=1)
        values = (env.task.command, state.action, state.qpos, velocity, state.torque, state.contact, state.foot_height)
        rows.append([value.copy() for value in (*values, fallen)])
        seen.append(env.obs)
        if (substeps := env.substep_qpos()) is not None:
            fast.append(substeps[..., 7:].swapaxes(0, 1).copy())
        if step < steps:
            before_step(step)
        memories.append(env.memory(size).copy())
    command, *columns = (np.stack(column) for column in zip(*rows, strict=True))
    obs = np.stack([*seen[1:], env.observe()])
    return Trajectory(env.dt, command, obs, *columns, np.concatenate(fast) if fast else None, np.stack(memories))  # pyright: ignore[reportCallIssue]


def follow(
    policy: Policy,
    env: Env,
    commands: np.ndarray,
    before_step: Callable[[int], None] | None = None,
    fell: Callable[[], np.ndarray] | None = None,
) -> Trajectory:
    """`record` under (T, N, k) commands."""

    def command(step: int) -> None:
        env.task.command[:] = commands[step]
        if before_step:
            before_step(step)

    return record(policy, env, len(commands), command, fell)


def held(commands: np.ndarray, seconds: float, dt: float) -> np.ndarray:
    """(N, k) commands as (T, N, k)."""
    return np.broadcast_to(commands, (round(seconds / dt), *commands.shape))
