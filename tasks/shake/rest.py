"""The robot on which shaking is judged, and the point at which its policy brings it to rest."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...diagnostics.shake import Shake, as_shares
from ..engines import PoolEngine, Scene
from ..environment import Env
from ..rollout import Policy
from ..setup import Setup

DAMPING_SHARE = 0.1
REST_SPEED = 0.02  # RMS over the joints, rad/s
_QUIET_SECONDS, _WATCHED_SECONDS, _LONGEST_SECONDS = 0.2, 0.6, 6.0


def loose_env(setup: Setup, count: int, max_delay: float = 0.0) -> Env:
    """Robots with a tenth of their passive damping, and without dry friction, latency, backlash and encoder steps."""
    robot = setup.robot
    motors = replace(robot.motors, backlash=0 * robot.motors.backlash)
    sensors = replace(robot.sensors, encoder_step=0 * robot.sensors.encoder_step)
    setup = replace(setup, robot=replace(robot, delay=None, motors=motors, sensors=sensors))
    return Env.for_testing(setup, count, max_delay=max_delay, engine=partial(_loose_engine, setup.threads))


def _loose_engine(threads: int, scene: Scene, count: int) -> PoolEngine:
    for kind in ("dof", "tendon"):
        getattr(scene.model, f"{kind}_damping")[:] *= DAMPING_SHARE
        getattr(scene.model, f"{kind}_frictionloss")[:] = 0
    return PoolEngine(scene, count, threads)


def start_standing(env: Env) -> bool:
    """Begin afresh in the standing pose, under a command to stand. False if the task has none."""
    env.reseed(0)
    env.reset(np.arange(env.num_envs))
    return env.task.command_standing()


@dataclass(frozen=True)
class Settling:
    """What a robot did when it was told to stand."""

    rests: bool
    fell: bool
    speeds: np.ndarray  # (T, J) of the joints, at the end
    steps: bool  # whether a foot was lifted or put down in that time


def settle(policy: Policy, env: Env, smoothing: float = 0.0) -> Settling:
    """Drive robots that were just started until the first one rests, falls, or moves no less than it did before.

    `smoothing` is the time constant of a low-pass filter on the actions, s. It calms a fast oscillation, and moves no
    point of rest.
    """
    quiet, watched = (max(2, round(seconds / env.dt)) for seconds in (_QUIET_SECONDS, _WATCHED_SECONDS))
    state, speeds, squares, contacts, rests, fell = env.state, [], [], [], False, False
    for step in range(1, round(_LONGEST_SECONDS / env.dt) + 1):
        action = env.act(policy)
        env.advance(action + (state.action - action) * (smoothing / (smoothing + env.dt)))
        speeds.append(speed := state.qvel[0, 6:].copy())
        squares.append(float(speed @ speed) / len(speed))
        contacts.append(state.contact[0].copy())
        fell = bool(env.task.fallen()[0] or env.diverged[0])
        rests = not fell and step >= quiet and max(squares[-quiet:]) < REST_SPEED**2
        before, now = sum(squares[-2 * watched : -watched]), sum(squares[-watched:])
        if fell or rests or (step % watched == 0 and step > 2 * watched and now > max(0.8 * before, 0.01 * watched)):
            break
    last = slice(-2 * watched, None)
    return Settling(rests, fell, np.array(speeds[last]), bool((contacts[last] != contacts[-1]).any()))


def observed_shake(env: Env, margin: float, speeds: np.ndarray, note: str) -> Shake:
    """With the strongest rhythm in (T, J) joint speeds."""
    size = 16 * len(speeds)
    spectrum = np.abs(np.fft.rfft((speeds - speeds.mean(0)) * np.hanning(len(speeds))[:, None], size, axis=0))
    peak = int((spectrum**2).sum(1).argmax())
    amplitudes = as_shares(dict(zip(env.robot.joint_names, spectrum[peak], strict=True)))
    return Shake(margin, peak / (size * env.dt), amplitudes, note=note)
