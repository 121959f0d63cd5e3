"""The tracking task's test: does a policy do what its clip does? docs/motions.md has the definition."""

from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from ...core.text import number
from ...motion.trajopt.states import turn_between, up_in_body
from ..environment import Env
from ..misses import missed
from ..rollout import Policy, drive
from ..task import TEST_ROBOTS, Setup, success_failures
from .reference import Reference

_SHARE = 0.7  # of the clip's route and rotation, at least; of the error of holding its mean pose, at most
_SMALL_ERROR = 0.07  # standing heights; an error of the bodies under this passes on any clip
_LARGE_ROTATION = 45.0  # degrees
_SMOOTHING = 1.0  # s, of a route, so that swaying on the spot is not travelling


def route_length(qpos: np.ndarray, dt: float) -> np.ndarray:
    """(...) the length of the trunk's smoothed route over the ground, m, from (T, ..., 7) poses."""
    route = uniform_filter1d(qpos[..., :2], max(round(_SMOOTHING / dt), 1), axis=0, mode="nearest")
    return np.linalg.norm(np.diff(route, axis=0), axis=-1).sum(axis=0)


def net_rotation(qpos: np.ndarray) -> np.ndarray:
    """(..., 3) the trunk's net roll, pitch and yaw in degrees, from (T, ..., 7) poses. A backflip has -360 of pitch."""
    return np.degrees(turn_between(qpos[:-1, ..., 3:7], qpos[1:, ..., 3:7]).sum(axis=0))


def holding_error(reference: Reference) -> float:
    """The bodies' mean error, m, of a robot that holds the clip's mean height, tilt and joint angles."""
    pose, frames = reference.qpos.mean(axis=0), np.arange(1, reference.last + 1)
    up = up_in_body(reference.qpos[:, 3:7]).mean(axis=0)
    pose[3:7] = Rotation.align_vectors([0, 0, 1], up)[0].as_quat(scalar_first=True)
    held = np.tile(pose, (len(frames), 1))
    errors = reference.compare(frames, held, np.zeros_like(reference.qvel[frames]), held[:, :2])
    return float(errors.body_distance().mean())


def tracking_test(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
    """64 robots, randomised as in training and not pushed, each try the whole clip. Errors count until one fails."""
    with Env.for_testing(setup, TEST_ROBOTS, seed=seed, randomize=True) as env:
        task: Any = env.task
        env.start_episodes(np.arange(TEST_ROBOTS))
        failed_at, poses, errors = np.zeros(TEST_ROBOTS, int), [env.state.qpos[:, :7].astype(float)], []
        for step in drive(policy, env, task.reference.last):
            failed_at[(failed_at == 0) & (task.failed() | env.diverged)] = step
            poses.append(env.state.qpos[:, :7].astype(float))
            errors.append([task.errors.body_distance(), np.linalg.norm(task.errors.trunk, axis=0)])
            if failed_at.all():
                break
            if len(down := np.flatnonzero((failed_at > 0) & task.fallen())):
                env.reset(down)  # a robot on the ground is slow to simulate
        return judge(task.reference, setup.robot.height, env.dt, np.array(poses), np.array(errors), failed_at)


def judge(
    reference: Reference, height: float, dt: float, poses: np.ndarray, errors: np.ndarray, failed_at: np.ndarray
) -> dict[str, Any]:
    """The test's result, from what N robots did in T steps.

    `poses` is (T + 1, N, 7), `errors` is (T, 2, N) of the bodies and of the trunk, and `failed_at` has the step at
    which each robot failed, or 0.
    """
    finished, clip = failed_at == 0, reference.qpos[:, :7].astype(float)
    body_errors, routes = errors[:, 0, finished].mean(axis=0), route_length(poses, dt)[finished]
    clip_route, clip_rotation = float(route_length(clip, dt)), net_rotation(clip)
    rotations = net_rotation(poses[:, finished])
    angle = float(np.linalg.norm(clip_rotation))
    turned = rotations @ clip_rotation / max(angle, 1e-9)
    limit = max(_SHARE * holding_error(reference), _SMALL_ERROR * height)
    least_route = _SHARE * clip_route if clip_route > height else -np.inf
    least_turn = _SHARE * angle if angle > _LARGE_ROTATION else -np.inf
    off, short, unturned = body_errors >= limit, routes < least_route, turned < least_turn  # of those that finished
    rate = float((~(off | short | unturned)).sum() / len(finished))
    if failures := success_failures(rate):
        if not finished.all():
            failures.append(f"{1 - finished.mean():.0%} fall or lose the clip before its end")
        for which, verb, values, bound, decimals, unit in (
            (off, "have their bodies off by", 100 * body_errors, 100 * limit, 1, " cm"),
            (short, "travel", routes, least_route, 2, " m"),
            (unturned, "turn by", turned, least_turn, 0, " degrees"),
        ):
            if which.any():
                figure = missed(values[which].mean(), bound, decimals, unit)
                failures.append(f"{which.sum() / len(finished):.0%} {verb} {figure}")
    counted = errors.swapaxes(0, 1)[:, finished | (np.arange(1, len(errors) + 1)[:, None] < failed_at)]
    body_error, trunk_error = counted.mean(axis=1) if counted.size else (np.nan, np.nan)
    seconds = np.unique(np.floor((failed_at[~finished] - 1) * dt + 1e-9), return_counts=True)
    return {
        "success_rate": rate,
        "fall_rate": float(1 - finished.mean()),
        "body_error": float(body_error),
        "body_error_limit": float(limit),
        "trunk_error": float(trunk_error),
        "clip_seconds": reference.last * dt,
        "failed_at": [{"second": int(second), "robots": int(count)} for second, count in zip(*seconds, strict=True)],
        "clip_route": clip_route,
        "route_range": [float(routes.min()), float(routes.max())] if finished.any() else None,
        "clip_rotation": clip_rotation.tolist(),
        "rotation_range": np.quantile(rotations, [0, 1], axis=0).T.tolist() if finished.any() else None,
        "failures": failures,
    }


def describe_tracking(result: dict[str, Any]) -> str:
    """The result of `tracking_test`, for a terminal."""
    lines = [
        "The policy does not follow its clip:" if result["failures"] else "The policy follows its clip.",
        *(f"  - {failure}" for failure in result["failures"]),
        f"  success {result['success_rate']:.0%} over {result['clip_seconds']:.1f} s, bodies off by "
        f"{number(100 * result['body_error'], '.1f')} cm, trunk {number(100 * result['trunk_error'], '.0f')} cm "
        "from its place in the world",
    ]
    if worst := sorted(result["failed_at"], key=lambda row: -row["robots"])[:5]:
        places = (f"{row['robots']} from {row['second']} to {row['second'] + 1} s" for row in worst)
        lines.append(f"  robots that fail: {', '.join(places)}")
    if result["route_range"]:
        low, high = result["route_range"]
        lines.append(f"  route {low:.2f} to {high:.2f} m, and {result['clip_route']:.2f} m in the clip")
    if result["rotation_range"] and np.linalg.norm(result["clip_rotation"]) > _LARGE_ROTATION:
        axis = int(np.abs(result["clip_rotation"]).argmax())
        (low, high), wanted = result["rotation_range"][axis], result["clip_rotation"][axis]
        lines.append(f"  net {('roll', 'pitch', 'yaw')[axis]} {low:.0f}° to {high:.0f}°, and {wanted:.0f}° in the clip")
    return "\n".join(lines)
