"""Does a policy walk? One definition, for tests, benchmarks and docs: see docs/training.md."""

from typing import Any

import numpy as np

from ...robots import Robot
from ..engines import RecordingPool
from ..environment import Env
from ..jitter import trajectory_jitter
from ..rollout import Policy, Trajectory, follow, held
from ..task import TEST_ROBOTS, Setup

SECONDS, SETTLE = 10.0, 1.0
AXES = ("forward", "sideways", "yaw")


def max_rmse(robot: Robot) -> float:
    """The largest planar velocity RMSE of a policy that walks, m/s."""
    return 0.2 if robot.is_biped else 0.25


def walk_commands(robot: Robot, count: int, seed: int) -> np.ndarray:
    """(count, 3) one command for each robot."""
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3)) * [1.0, 0.5, 1.0] * (0.5 if robot.is_biped else 1)


def walk(
    policy: Policy, setup: Setup, seed: int = 0, robots: int = TEST_ROBOTS, seconds: float = SECONDS
) -> Trajectory:
    with Env.for_testing(setup, robots) as env:
        return follow(policy, env, held(walk_commands(setup.robot, robots, seed), seconds, env.dt))


def jitter_test(policy: Policy, setup: Setup) -> dict[str, float]:
    """The test of *Mind the Phase*: stand for 2 s, then 5 s each at +0.5 and -0.5 m/s. Gives the `jitter/` tags."""
    with Env.for_testing(setup, 1, engine=RecordingPool) as env:
        parts = [held(np.array([[speed, 0, 0]]), seconds, env.dt) for speed, seconds in ((0, 2), (0.5, 5), (-0.5, 5))]
        return trajectory_jitter(follow(policy, env, np.concatenate(parts)), setup.robot)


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
    foot_names, bound = robot.foot_names, max_rmse(robot)
    first, window = round(SETTLE / run.dt), round(0.5 / run.dt)
    command, error = run.command[-1], (run.velocity - run.command)[first:].astype(np.float64)
    smooth = np.lib.stride_tricks.sliding_window_view(error, window, axis=0).mean(axis=-1)
    share = np.sqrt((smooth**2).mean(axis=(0, 1)) / np.maximum((command**2).mean(axis=0), 1e-12))
    brisk = np.linalg.norm(command[:, :2], axis=1) > 0.3
    contact, height = run.contact[first:, brisk], run.foot_height[first:, brisk]
    swings = [_swings(contact[..., foot], height[..., foot]) for foot in range(len(foot_names))]
    result: dict[str, Any] = {
        "velocity_rmse": float(np.sqrt((error[..., :2] ** 2).sum(axis=-1).mean())),
        "yaw_rate_rmse": float(np.sqrt((error[..., 2] ** 2).mean())),
        "fall_rate": float(run.fallen[-1].mean()),
        "error_over_standing": dict(zip(AXES, share.tolist(), strict=True)),
        "duty_factor": contact.mean(axis=(0, 1)).tolist(),
        "swing_seconds": [float(np.median(lengths)) * run.dt for lengths, _ in swings],
        "swing_height": [float(np.median(peaks)) for _, peaks in swings],
        "feet": foot_names,
    }
    rmse, falls = result["velocity_rmse"], result["fall_rate"]
    checks = [(rmse <= bound, f"velocity RMSE is {rmse:.3f} m/s, above {bound}")]
    checks += [
        (s <= 0.5, f"{axis} error is {s:.0%} of standing still's, above 50%")
        for axis, s in zip(AXES, share, strict=True)
    ]
    checks.append((falls <= 0.05, f"{falls:.0%} of the robots fell, above 5%"))
    per_foot = zip(foot_names, result["duty_factor"], result["swing_seconds"], result["swing_height"], strict=True)
    for foot, duty, seconds, peak in per_foot:
        checks.append((0.3 <= duty <= 0.85, f"foot {foot} is down {duty:.0%} of the time, outside 30% to 85%"))
        checks.append((seconds >= 0.1 - 1e-9, f"foot {foot} swings for {seconds:.2f} s, under 0.1"))
        checks.append((peak >= 0.02, f"foot {foot} clears {100 * peak:.1f} cm, under 2"))
    failures = [message for passed, message in checks if not passed]
    return {"walks": not failures, **result, "failures": failures}


def foot_phases(contact: np.ndarray) -> list[float]:
    """How far each foot runs behind the first, in strides in [0, 1), from (T, N, feet) contacts.

    It is the phase of the cross-spectrum at the first foot's strongest frequency: a trot gives 0, 0.5, 0.5, 0.
    """
    spectrum = np.fft.rfft(contact - contact.mean(axis=0), axis=0)
    strongest = spectrum[np.abs(spectrum[..., 0]).argmax(axis=0), np.arange(contact.shape[1])]
    lag = np.angle((strongest[:, :1] * strongest.conj()).sum(axis=0)) / (2 * np.pi)
    return (np.round(lag % 1, 3) % 1).tolist()


def evaluate(policy: Policy, setup: Setup, seed: int = 0) -> tuple[dict[str, Any], Trajectory]:
    """The walk test and the jitter test, as `gaitscope eval` reports them, and the walk test's recording."""
    run = walk(policy, setup, seed)
    jitter = jitter_test(policy, setup)
    result = judge(run, setup.robot)
    result |= {"foot_phase": foot_phases(run.contact[round(SETTLE / run.dt) :]), "jitter": jitter["jitter/joint"]}
    return result | {"smoothness": {tag: value for tag, value in jitter.items() if tag.startswith("jitter/")}}, run


def describe(result: dict[str, Any]) -> str:
    """The result of `evaluate`, for a terminal."""
    duty = ", ".join(f"{foot} {share:.0%}" for foot, share in zip(result["feet"], result["duty_factor"], strict=True))
    return "\n".join(
        [
            "The policy walks." if result["walks"] else "The policy does not walk:",
            *(f"  - {failure}" for failure in result["failures"]),
            f"  velocity RMSE {result['velocity_rmse']:.3f} m/s, yaw rate RMSE {result['yaw_rate_rmse']:.3f} rad/s, "
            f"falls {result['fall_rate']:.0%}, tapered jitter {result['smoothness']['jitter/joint_hann']:.2g}",
            f"  time on the ground: {duty}",
        ]
    )
