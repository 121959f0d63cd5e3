"""Does a policy walk? One definition, for tests, benchmarks and docs: see docs/evaluating.md."""

import math
from typing import Any

import numpy as np

from ...core.text import number, printable
from ...diagnostics import segment_jitter
from ...robots import Robot
from ..engines import RecordingPool
from ..environment import Env
from ..jitter import NO_JITTER, trajectory_jitter
from ..rollout import Policy, Trajectory, follow, held
from ..task import TEST_ROBOTS, Setup
from .commands import AXES, trained_bounds

SECONDS, SETTLE = 10.0, 1.0
_CLEARANCE = 0.02  # m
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
    """(3,) the test's commands lie between this and its negative."""
    pace = math.sqrt(size_scale(robot))
    return np.array([pace, 0.5 * pace, 1.0]) * robot.free_axes * (0.5 if robot.is_biped else 1)


def walk_commands(robot: Robot, count: int, seed: int) -> np.ndarray:
    """(count, 3) one command for each robot."""
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3)) * largest_command(robot)


def walk(
    policy: Policy, setup: Setup, seed: int = 0, robots: int = TEST_ROBOTS, seconds: float = SECONDS
) -> Trajectory:
    seconds *= math.sqrt(size_scale(setup.robot))
    with Env.for_testing(setup, robots) as env:
        return follow(policy, env, held(walk_commands(setup.robot, robots, seed), seconds, env.dt))


def _jitter_commands(env: Env) -> np.ndarray:
    """The test of *Mind the Phase*: stand for 2 s, then 5 s each at +0.5 and -0.5 m/s."""
    stages = ((0, 2), (0.5, 5), (-0.5, 5))
    return np.concatenate([held(np.tile([v, 0, 0], (env.num_envs, 1)), seconds, env.dt) for v, seconds in stages])


def jitter_test(policy: Policy, setup: Setup) -> dict[str, float]:
    """The `jitter/` tags of one nominal robot."""
    with Env.for_testing(setup, 1, engine=RecordingPool) as env:
        return trajectory_jitter(follow(policy, env, _jitter_commands(env)), setup.robot)


def segment_jitter_test(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, float]:
    """The `jitter/segment_` tags, of robots randomised as in training and not pushed. The authors take 64 robots."""
    delay, robot = setup.settings.randomization.delay[1], setup.robot
    with Env.for_testing(setup, _SEGMENT_ROBOTS, seed=seed, randomize=True, max_delay=delay) as env:
        standing = np.tile(robot.standing_qpos, (env.num_envs, 1))
        env.place(np.arange(env.num_envs), standing, np.zeros((env.num_envs, robot.model.nv)))
        run = follow(policy, env, _jitter_commands(env))
    return segment_jitter(run.qpos[..., 7:], run.command[..., 0], run.dt, run.fallen)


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
    foot_names, bound, scale, free = robot.foot_names, max_rmse(robot), size_scale(robot), np.array(robot.free_axes)
    pace = math.sqrt(scale)
    first, window = settle_steps(robot, run.dt), max(round(0.5 * pace / run.dt), 1)
    least_swing, clearance = 0.1 * pace, _CLEARANCE * scale
    command, error = run.command[-1], (run.velocity - run.command)[first:].astype(np.float64)
    smooth = np.lib.stride_tricks.sliding_window_view(error, window, axis=0).mean(axis=-1)
    share = np.sqrt((smooth**2).mean(axis=(0, 1)) / np.maximum((command**2).mean(axis=0), 1e-12))
    brisk = np.linalg.norm(command[:, :2], axis=1) > 0.3 * pace
    contact, height = run.contact[first:, brisk], run.foot_height[first:, brisk]
    swings = [_swings(contact[..., foot], height[..., foot]) for foot in range(len(foot_names))]
    result: dict[str, Any] = {
        "velocity_rmse": float(np.sqrt((error[..., :2] ** 2 * free[:2]).sum(axis=-1).mean())),
        "yaw_rate_rmse": float(np.sqrt((error[..., 2] ** 2).mean())),
        "fall_rate": float(run.fallen[-1].mean()),
        "error_over_standing": {AXES[axis]: float(share[axis]) for axis in np.flatnonzero(free)},
        "duty_factor": contact.mean(axis=(0, 1)).tolist(),
        "swing_seconds": [float(np.median(lengths)) * run.dt for lengths, _ in swings],
        "swing_height": [float(np.median(peaks)) for _, peaks in swings],
        "feet": foot_names,
        "scale": scale,
        "left_out_axes": [AXES[axis] for axis in np.flatnonzero(~free)],
    }
    rmse, falls = result["velocity_rmse"], result["fall_rate"]
    checks = [(rmse <= bound, f"velocity RMSE is {rmse:.3f} m/s, above {bound:.3g}")]
    checks += [
        (s <= 0.5, f"{axis} error is {s:.0%} of standing still's, above 50%")
        for axis, s in result["error_over_standing"].items()
    ]
    checks.append((falls <= 0.05, f"{falls:.0%} of the robots fell, above 5%"))
    per_foot = zip(foot_names, result["duty_factor"], result["swing_seconds"], result["swing_height"], strict=True)
    for foot, duty, seconds, peak in per_foot:
        checks.append((0.3 <= duty <= 0.85, f"foot {foot} is down {duty:.0%} of the time, outside 30% to 85%"))
        checks.append(
            (seconds >= least_swing - 1e-9, f"foot {foot} swings for {seconds:.2f} s, under {least_swing:.2g}")
        )
        centimetres = np.floor(1000 * peak + 1e-3) / 10  # a narrow miss must not round up to the limit
        checks.append((peak >= clearance, f"foot {foot} clears {centimetres:.1f} cm, under {100 * clearance:.2g}"))
    failures = [message for passed, message in checks if not passed]
    return {"walks": not failures, **result, "failures": failures}


def takes_steps(result: dict[str, Any]) -> bool:
    """Whether, by the result of `judge`, every foot clears the ground and most robots stay up."""
    return result["fall_rate"] < 0.5 and min(result["swing_height"]) >= _CLEARANCE * result["scale"]


def foot_phases(contact: np.ndarray) -> list[float]:
    """How far each foot runs behind the first, in strides in [0, 1), from (T, N, feet) contacts.

    It is the phase of the cross-spectrum at the first foot's strongest frequency: a trot gives 0, 0.5, 0.5, 0.
    """
    spectrum = np.fft.rfft(contact - contact.mean(axis=0), axis=0)
    strongest = spectrum[np.abs(spectrum[..., 0]).argmax(axis=0), np.arange(contact.shape[1])]
    lag = np.angle((strongest[:, :1] * strongest.conj()).sum(axis=0)) / (2 * np.pi)
    return (np.round(lag % 1, 3) % 1).tolist()


def untrained_axes(setup: Setup) -> list[str]:
    """Those on which the test's commands reach outside the run's ranges."""
    (low, high), largest = trained_bounds(setup), largest_command(setup.robot)
    return [AXES[axis] for axis in np.flatnonzero((low > -largest) | (high < largest))]


def evaluate(policy: Policy, setup: Setup, seed: int = 0) -> tuple[dict[str, Any], Trajectory]:
    """The walk test and the jitter test, as `gaitscope eval` reports them, and the walk test's recording."""
    run = walk(policy, setup, seed)
    jitter = jitter_test(policy, setup)
    result = judge(run, setup.robot) | {"untrained_axes": untrained_axes(setup)}
    if result["walks"]:
        jitter |= segment_jitter_test(policy, setup, seed)
    settled = run.contact[settle_steps(setup.robot, run.dt) :]
    result |= {"foot_phase": foot_phases(settled), "jitter": jitter["jitter/joint"]}
    return result | {"smoothness": {tag: value for tag, value in jitter.items() if tag.startswith("jitter/")}}, run


def describe(result: dict[str, Any]) -> str:
    """The result of `evaluate`, for a terminal."""
    duty = ", ".join(f"{foot} {share:.0%}" for foot, share in zip(result["feet"], result["duty_factor"], strict=True))
    jitter = number(result["smoothness"]["jitter/joint_hann"], ".2g")
    return "\n".join(
        [
            "The policy walks." if result["walks"] else "The policy does not walk:",
            *(f"  - {printable(failure)}" for failure in result["failures"]),
            f"  velocity RMSE {result['velocity_rmse']:.3f} m/s, yaw rate RMSE {result['yaw_rate_rmse']:.3f} rad/s, "
            f"falls {result['fall_rate']:.0%}, tapered jitter {jitter}",
            *[f"  {NO_JITTER}"] * (jitter == "-"),
            f"  time on the ground: {printable(duty)}",
            *(f"  Note: {note}." for note in _notes(result)),
        ]
    )


def _notes(result: dict[str, Any]) -> list[str]:
    scale, notes = result["scale"], []
    if axes := " and ".join(result["untrained_axes"]):
        notes.append(f"the walk test's fixed {axes} commands reach outside the ranges that this run was trained on")
    if axes := " and ".join(result["left_out_axes"]):
        notes.append(f"the robot has no joints for {axes} motion, which is commanded 0 and left out")
    if scale < 1:
        notes.append(
            f"the robot stands under {_SMALL} m, so lengths are scaled by {scale:.2f}, "
            f"and speeds and times by {math.sqrt(scale):.2f}"
        )
    return notes
