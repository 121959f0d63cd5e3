"""The delay at which a standing robot starts to shake, found by simulating one delay after another."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from ...diagnostics.chatter import joint_chatter
from ...diagnostics.shake import LONGEST_DELAY, Shake
from ..engines import PoolEngine
from ..environment import Env
from ..jitter import targets_of
from ..rollout import Policy, drive
from ..setup import Setup
from .rest import loose_env, observed_shake, settle, start_standing

_ROBOTS, _COARSE = 4, 0.01  # delays that are tried at once; the first search's step, s
_SECONDS, _NUDGE = 4, 0.2  # of a trial; RMS rad/s on each joint
_AS_MUCH = 0.9  # a steady oscillation measures a little more or less each second
_STILL = 1e-4  # rad/s; under it, rounding would decide
_LEAST_CHATTER = 1e-3  # rad; twice next to nothing is no shaking


class _Trials:
    """Robots that have settled without a delay, and are then nudged with one."""

    def __init__(self, policy: Policy, env: Env) -> None:
        self.policy, self.env, self.settling, self.settled = policy, env, settle(policy, env), env.get_state()
        self.dt = env.scene.model.opt.timestep

    def run(self, delays: list[int]) -> Iterator[tuple[bool, np.ndarray, np.ndarray]]:
        """For each delay in physics steps: whether the robot fell, its (T, J) joint speeds, and `_target_angles`."""
        env, engine = self.env, cast(PoolEngine, self.env.engine)
        nudge = _NUDGE * np.random.default_rng(0).normal(size=env.state.qvel.shape[1] - 6)
        for first in range(0, len(delays), _ROBOTS):
            env.set_state(self.settled)
            engine.control.delay[:] = np.resize(some := delays[first : first + _ROBOTS], _ROBOTS)
            engine.pool.bind("qvel")[:, 6:] += nudge
            fell, speeds, actions, poses = np.zeros(_ROBOTS, bool), [], [], []
            for _ in drive(self.policy, env, round(_SECONDS / env.dt)):
                fell |= env.task.fallen() | env.diverged
                speeds.append(env.state.qvel[:, 6:].copy())
                actions.append(env.state.action.copy())
                poses.append(env.state.qpos.copy())
            speeds, actions, poses = (np.stack(steps, axis=1) for steps in (speeds, actions, poses))
            for row in range(len(some)):
                yield fell[row], speeds[row], _target_angles(env, actions[row], poses[row])

    def first_failure(self, shakes: Callable[[np.ndarray, np.ndarray], bool], note: str) -> Shake:
        """The shortest delay at which the robot falls or `shakes`, in steps of 10 ms and then of the physics."""

        def first(delays: list[int]) -> Iterator[Shake]:
            for delay, (fell, speeds, targets) in zip(delays, self.run(delays), strict=True):
                margin = round(delay * self.dt, 9)
                if fell:
                    yield Shake(margin, note=note)
                elif shakes(speeds, targets):
                    yield observed_shake(self.env, margin, speeds[len(speeds) // 2 :], note)

        step = max(1, round(_COARSE / self.dt))
        found = next(first(list(range(step, round(LONGEST_DELAY / self.dt) + 1, step))), None)
        if found:
            last = round(found.margin / self.dt)
            found = next(first(list(range(last - step + 1, last))), found)
        return found or Shake(LONGEST_DELAY, note=note)


def simulated_onset(policy: Policy, setup: Setup) -> Shake | None:
    """The shortest delay at which a nudged robot falls, or shakes as much in the fourth second as in the second.

    It is what the shake margin predicts, and takes seconds. None if the robot does not come to rest.
    """
    with loose_env(setup, _ROBOTS, LONGEST_DELAY) as env:
        if not start_standing(env) or not (trials := _Trials(policy, env)).settling.rests:
            return None

        def persists(speeds: np.ndarray, _: np.ndarray) -> bool:
            second, fourth = (_oscillation(part) for part in np.array_split(speeds, _SECONDS)[1::2])
            return fourth > max(_AS_MUCH * second, _STILL)

        return trials.first_failure(persists, "simulated")


def restless_margin(policy: Policy, setup: Setup, why: str) -> Shake:
    """The margin of a policy that has no point of rest: the shortest delay at which it falls or its chatter doubles."""
    with loose_env(setup, _ROBOTS, LONGEST_DELAY) as env:
        start_standing(env)
        trials, note = _Trials(policy, env), f"{why}, so this is the delay at which it falls or its chatter doubles"

        def chatter(targets: np.ndarray) -> float:
            return joint_chatter(targets[len(targets) // 2 :, None], env.dt).overall

        ((fell, _, targets),) = trials.run([0])
        if fell:
            return Shake(0.0, note=note)
        limit = 2 * max(chatter(targets), _LEAST_CHATTER)
        return trials.first_failure(lambda _, targets: chatter(targets) >= limit, note)


def _target_angles(env: Env, actions: np.ndarray, qpos: np.ndarray) -> np.ndarray:
    """(T, motors) of one robot. A wheel's is the integral of its target speed, less the mean of that speed."""
    robot = env.robot
    control = env.actions.control(actions, qpos, np.ones((len(qpos), len(robot.pose))))
    spins = control["targets"][:, robot.wheel_joints]
    return np.c_[targets_of(robot, control), env.dt * (spins - spins.mean(axis=0)).cumsum(axis=0)]


def _oscillation(speeds: np.ndarray) -> float:
    """The RMS of (T, J) speeds, without their slow drift."""
    line = np.vander(np.linspace(-1, 1, len(speeds)), 2)
    return float(np.sqrt(np.mean((speeds - line @ np.linalg.lstsq(line, speeds)[0]) ** 2)))
