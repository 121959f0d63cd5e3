"""Does a policy walk? One definition, for tests, benchmarks and docs: see docs/evaluating.md."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...core.text import number, printable
from ...diagnostics import segment_jitter
from ...robots import Robot
from ..engines import RecordingPool
from ..environment import Env
from ..jitter import NO_JITTER, trajectory_chatter, trajectory_jitter
from ..misses import missed
from ..rollout import Policy, Trajectory, follow, held
from ..side_by_side import Job, SideBySide
from ..task import TEST_ROBOTS, Setup, Task
from .advice import walk_advice
from .commands import AXES

SECONDS, SETTLE = 10.0, 1.0
MAX_FALLS = 0.05
_CLEARANCE = 0.02  # m
_BRISK = 0.3  # m/s; the feet are judged under faster commands
_JITTER_SPEED = 0.5
_SEGMENT_ROBOTS = 16
_SMALL = 0.25  # m of standing height


def size_scale(robot: Robot) -> float:
    """The factor on the test's lengths, 1 unless the robot is small. Speeds and times take its square root."""
    return min(robot.height / _SMALL, 1.0)


def settle_steps(robot: Robot, dt: float) -> int:
    """How many steps at the start do not count."""
    return round(SETTLE * math.sqrt(size_scale(robot)) / dt)


def max_rmse(robot: Robot) -> float:
    """The largest planar velocity RMSE of a policy that walks, m/s."""
    return (0.2 if robot.is_biped else 0.25) * math.sqrt(size_scale(robot))


def largest_command(robot: Robot) -> np.ndarray:
    """(3,) the test's commands lie between this and its negative, if the run trained on all of those."""
    pace = math.sqrt(size_scale(robot))
    return np.array([pace, 0.5 * pace, 1.0]) * robot.free_axes * (0.5 if robot.is_biped else 1)


def walk_ranges(setup: Setup) -> np.ndarray:
    """(2, 3) the test's lowest and highest command: cut to the run's ranges, or those where the two do not meet."""
    largest, trained = largest_command(setup.robot), setup.task.command_ranges(setup)
    low, high = np.maximum(-largest, trained.low), np.minimum(largest, trained.high)
    return np.where(low <= high, [low, high], [trained.low, trained.high]) + 0.0


def walk_commands(setup: Setup, count: int, seed: int) -> np.ndarray:
    """(count, 3) one command for each robot."""
    low, high = walk_ranges(setup)
    return (low + high) / 2 + np.random.default_rng(seed).uniform(-1, 1, (count, 3)) * (high - low) / 2


def walk(
    policy: Policy, setup: Setup, seed: int = 0, robots: int = TEST_ROBOTS, seconds: float = SECONDS
) -> Trajectory:
    seconds *= math.sqrt(size_scale(setup.robot))
    with Env.for_testing(setup, robots) as env:
        return follow(policy, env, held(walk_commands(setup, robots, seed), seconds, env.dt))


def jitter_commands(setup: Setup) -> np.ndarray:
    """(2, 3) the trained commands that are nearest to +0.5 and -0.5 m/s, on the first axis that has any.

    Where one of them would be to stand, the other takes its place.
    """
    trained = setup.task.command_ranges(setup)
    axis = np.eye(3)[np.argmax((trained.low != 0) | (trained.high != 0))]
    pair = trained.clip(np.outer([_JITTER_SPEED, -_JITTER_SPEED], axis))
    return np.where(pair.any(axis=1, keepdims=True), pair, pair[::-1])


def _jitter_schedule(env: Env) -> np.ndarray:
    """The test of *Mind the Phase*: stand for 2 s, then 5 s under each of the `jitter_commands`."""
    commands = [env.setup.task.command_ranges(env.setup).clip(np.zeros(3)), *jitter_commands(env.setup)]
    stages = zip(commands, (2, 5, 5), strict=True)
    return np.concatenate([held(np.tile(command, (env.num_envs, 1)), seconds, env.dt) for command, seconds in stages])


def jitter_test(policy: Policy, setup: Setup) -> dict[str, float]:
    """The `jitter/` tags of one nominal robot."""
    with Env.for_testing(setup, 1, engine=RecordingPool) as env:
        return trajectory_jitter(follow(policy, env, _jitter_schedule(env)), setup.robot)


def segment_jitter_test(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, float]:
    """The `jitter/segment_` tags, of robots randomised as in training and not pushed. The authors take 64 robots."""
    with Env.for_testing(setup, _SEGMENT_ROBOTS, seed=seed, randomize=True) as env:
        ids = np.arange(env.num_envs)
        env.start_episodes(ids, states=Task.start(env.task, ids))  # standing, whatever the task's own starts
        run = follow(policy, env, _jitter_schedule(env))
    along = run.command[..., run.command.any(axis=(0, 1)).argmax()]
    return segment_jitter(run.qpos[..., 7 + setup.robot.servo_joints], along, run.dt, run.fallen)


def _swings(contact: np.ndarray, height: np.ndarray) -> tuple[list[int], list[float]]:
    """Length in steps and peak height of each whole swing of one foot, from (T, N) arrays."""
    lengths, peaks = [], []
    for down, lifted in zip(contact.T, height.T, strict=True):
        touches = np.flatnonzero(down)
        for last, landing in zip(touches[:-1][np.diff(touches) > 1], touches[1:][np.diff(touches) > 1], strict=True):
            lengths.append(int(landing - last - 1))
            peaks.append(float(lifted[last + 1 : landing].max()))
    return lengths or [0], peaks or [0.0]


def judge(run: Trajectory, robot: Robot) -> dict[str, Any]:
    """The figures of a walk test, `walks`, and under `failures` each condition that was missed."""
    scale, command = size_scale(robot), run.command[-1]
    pace, tested = math.sqrt(scale), command.any(axis=0)
    first, window = settle_steps(robot, run.dt), max(round(0.5 * pace / run.dt), 1)
    error = (run.velocity - run.command)[first:].astype(np.float64)
    smooth = np.lib.stride_tricks.sliding_window_view(error, window, axis=0).mean(axis=-1)
    share = np.sqrt((smooth**2).mean(axis=(0, 1)) / np.maximum((command**2).mean(axis=0), 1e-12))
    brisk = np.linalg.norm(command[:, :2], axis=1) > _BRISK * pace
    watched = brisk if brisk.any() else slice(None)
    contact, height = run.contact[first:, watched], run.foot_height[first:, watched]
    swings = [_swings(contact[..., foot], height[..., foot]) for foot in range(len(robot.legs))]
    result: dict[str, Any] = {
        "velocity_rmse": float(np.sqrt((error[..., :2] ** 2 * tested[:2]).sum(axis=-1).mean())),
        "yaw_rate_rmse": float(np.sqrt((error[..., 2] ** 2).mean())),
        "fall_rate": float(run.fallen[-1].mean()),
        "error_over_standing": {AXES[axis]: float(share[axis]) for axis in np.flatnonzero(tested)},
        "duty_factor": contact.mean(axis=(0, 1)).tolist(),
        "swing_seconds": [float(np.median(lengths)) * run.dt for lengths, _ in swings],
        "swing_height": [float(np.median(peaks)) for _, peaks in swings],
        "feet": robot.foot_names,
        "feet_judged": bool(brisk.any()) and not robot.rolls,
        "on_wheels": robot.rolls,
        "scale": scale,
        "left_out_axes": [AXES[axis] for axis in np.flatnonzero(~tested)],
    }
    failures = [message for _, message in _misses(result, robot)]
    return {"walks": not failures, **result, "failures": failures}


def _misses(result: dict[str, Any], robot: Robot) -> Iterator[tuple[str, str]]:
    """Each fault, as `walk_advice` knows it, with its message."""
    if not result["error_over_standing"]:
        yield "commands", "the run's commands are all 0, so it has not learnt to go anywhere"
    if not (rmse := result["velocity_rmse"]) <= max_rmse(robot):
        yield "tracking", f"velocity RMSE is {missed(rmse, max_rmse(robot), 3, ' m/s')}"
    for axis, share in result["error_over_standing"].items():
        if not share <= 0.5:
            yield "tracking", f"{axis} error, as a share of standing still's, is {missed(100 * share, 50, 0, '%')}"
    if (falls := result["fall_rate"]) > MAX_FALLS:
        yield "falls", f"the share of robots that fell is {missed(100 * falls, 100 * MAX_FALLS, 0, '%')}"
    if result["feet_judged"]:
        yield from (("feet", message) for message in _foot_failures(result))


def _foot_failures(result: dict[str, Any]) -> Iterator[str]:
    least_swing, clearance = 0.1 * math.sqrt(result["scale"]), _CLEARANCE * result["scale"]
    columns = (result[key] for key in ("feet", "duty_factor", "swing_seconds", "swing_height"))
    for foot, duty, seconds, peak in zip(*columns, strict=True):
        if not 0.3 <= duty <= 0.85:
            share = missed(100 * duty, 30 if duty < 0.3 else 85, 0, "%")
            yield f"the share of time that foot {foot} is down is {share}"
        if seconds < least_swing - 1e-9:
            yield f"foot {foot} swings for {missed(seconds, least_swing, 2, ' s')}"
        if not peak >= clearance:
            yield f"foot {foot} clears {missed(100 * peak, 100 * clearance, 1, ' cm')}"


def takes_steps(result: dict[str, Any]) -> bool:
    """Whether, by the result of `judge`, most robots stay up and every foot clears the ground. Wheels need not."""
    lifts = min(result["swing_height"]) >= _CLEARANCE * result["scale"]
    return result["fall_rate"] < 0.5 and (lifts or result["on_wheels"])


def foot_phases(contact: np.ndarray) -> list[float]:
    """How far each foot runs behind the first, in strides in [0, 1), from (T, N, feet) contacts.

    It is the phase of the cross-spectrum at the first foot's strongest frequency: a trot gives 0, 0.5, 0.5, 0.
    """
    spectrum = np.fft.rfft(contact - contact.mean(axis=0), axis=0)
    strongest = spectrum[np.abs(spectrum[..., 0]).argmax(axis=0), np.arange(contact.shape[1])]
    lag = np.angle((strongest[:, :1] * strongest.conj()).sum(axis=0)) / (2 * np.pi)
    return (np.round(lag % 1, 3) % 1).tolist()


def _tested_ranges(setup: Setup) -> dict[str, Any]:
    """The test's `ranges`, and the `untrained_axes`, on which they had to be cut to the run's."""
    ranges, largest = walk_ranges(setup), largest_command(setup.robot)
    cut = np.flatnonzero((ranges != [-largest, largest]).any(axis=0))
    return {"ranges": dict(zip(AXES, ranges.T.tolist(), strict=True)), "untrained_axes": [AXES[axis] for axis in cut]}


def evaluate(policy: Policy, setup: Setup, seed: int = 0) -> tuple[dict[str, Any], Trajectory]:
    """The walk test and the jitter test, as `gaitscope eval` reports them, and the walk test's recording."""
    parts = {
        "walk": Job(partial(walk, seed=seed), cost=5),
        "jitter": Job(jitter_test, cost=1),
        "segments": Job(partial(segment_jitter_test, seed=seed), cost=3),
    }
    with SideBySide(policy, setup, parts) as trials:
        run, jitter = trials["walk"], trials["jitter"]
        result = judge(run, setup.robot) | _tested_ranges(setup)
        if result["walks"]:
            jitter |= trials["segments"]
    result["advice"] = walk_advice(setup, {fault for fault, _ in _misses(result, setup.robot)})
    settled = run.after(settle_steps(setup.robot, run.dt))
    result |= {"foot_phase": foot_phases(settled.contact), "jitter": jitter["jitter/joint"]}
    result["chatter"] = trajectory_chatter(settled, setup)
    return result | {"smoothness": {tag: value for tag, value in jitter.items() if tag.startswith("jitter/")}}, run


def describe(result: dict[str, Any]) -> str:
    """The result of `evaluate`, for a terminal."""
    duty = ", ".join(f"{foot} {share:.0%}" for foot, share in zip(result["feet"], result["duty_factor"], strict=True))
    verb = "drive" if result.get("on_wheels") else "walk"
    jitter = number(result["smoothness"]["jitter/joint_hann"], ".2g")
    return "\n".join(
        [
            f"The policy {verb}s." if result["walks"] else f"The policy does not {verb}:",
            *(f"  - {printable(failure)}" for failure in result["failures"]),
            *(f"    Try: {advice}." for advice in result["advice"]),
            f"  velocity RMSE {result['velocity_rmse']:.3f} m/s, yaw rate RMSE {result['yaw_rate_rmse']:.3f} rad/s, "
            f"falls {result['fall_rate']:.0%}, chatter {number(result.get('chatter'), '.2g')} rad, "
            f"tapered jitter {jitter}",
            *[f"  {NO_JITTER}"] * (jitter == "-"),
            f"  time on the ground: {printable(duty)}",
            *(f"  Note: {note}." for note in _notes(result)),
        ]
    )


def _notes(result: dict[str, Any]) -> list[str]:
    scale, notes = result["scale"], []
    if cut := [axis for axis in result["untrained_axes"] if axis not in result["left_out_axes"]]:
        ranges = ", ".join("{} {:g} to {:g}".format(axis, *result["ranges"][axis]) for axis in cut)
        notes.append(f"the test keeps to the commands that this run was trained on: {ranges}")
    if axes := " and ".join(result["left_out_axes"]):
        notes.append(f"{axes} motion is commanded 0 and left out, as the run did not train it or the robot cannot")
    if not result["feet_judged"] and not result.get("on_wheels"):
        notes.append(f"no command is above {_BRISK * math.sqrt(scale):.2g} m/s, so the steps are not judged")
    if scale < 1:
        notes.append(
            f"the robot stands under {_SMALL} m, so lengths are scaled by {scale:.2f}, "
            f"and speeds and times by {math.sqrt(scale):.2f}"
        )
    return notes
