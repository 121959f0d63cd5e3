"""Does a policy follow its clip? docs/tasks.md has the definition."""

from typing import Any

import numpy as np

from ...core.text import number
from ...motion.trajopt.states import turn_between
from ..environment import Env
from ..rollout import Policy, drive
from ..task import TEST_ROBOTS, Setup, success_failures


def tracking_test(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
    """64 robots, randomised as in training and not pushed, each try the whole clip. Errors count until one fails."""
    delay = setup.settings.randomization.delay[1]
    with Env.for_testing(setup, TEST_ROBOTS, seed=seed, randomize=True, max_delay=delay) as env:
        task: Any = env.task
        env.start(np.arange(TEST_ROBOTS))
        reference, failed_at, sums = task.reference, np.zeros(TEST_ROBOTS, int), np.zeros(3)
        turned, before = np.zeros((TEST_ROBOTS, 3)), env.state.qpos[:, 3:7].astype(float)
        for step in drive(policy, env, reference.last):
            failed_at[(failed_at == 0) & (task.failed() | env.engine.diverged)] = step
            if not (running := failed_at == 0).any():
                break
            drift = np.linalg.norm(task.errors.trunk, axis=0)
            sums += [task.body_errors()[running].sum(), drift[running].sum(), running.sum()]
            turned += turn_between(before, before := env.state.qpos[:, 3:7].astype(float))
            if len(down := np.flatnonzero(~running & task.fallen())):
                env.stand(down)  # a robot on the ground is slow to simulate
    success, seconds = failed_at == 0, np.floor((failed_at - 1) * env.dt + 1e-9).astype(int)
    body_error, trunk_error = sums[:2] / sums[2] if sums[2] else (np.nan, np.nan)
    wanted = turn_between(*(reference.qpos[rows, 3:7].astype(float) for rows in (np.s_[:-1], np.s_[1:]))).sum(axis=0)
    failures = zip(*np.unique(seconds[~success], return_counts=True), strict=True)
    return {
        "success_rate": float(success.mean()),
        "fall_rate": float(1 - success.mean()),
        "body_error": float(body_error),
        "trunk_error": float(trunk_error),
        "clip_seconds": reference.last * env.dt,
        "failed_at": [{"second": int(second), "robots": int(count)} for second, count in failures],
        "clip_rotation": np.degrees(wanted).tolist(),
        "rotation_range": np.degrees(np.quantile(turned[success], [0, 1], axis=0)).T.tolist()
        if success.any()
        else None,
        "failures": success_failures(float(success.mean())),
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
    axis = int(np.abs(result["clip_rotation"]).argmax())
    if result["rotation_range"] and abs(wanted := result["clip_rotation"][axis]) > 90:
        low, high = result["rotation_range"][axis]
        lines.append(f"  net {('roll', 'pitch', 'yaw')[axis]} {low:.0f}° to {high:.0f}°, and {wanted:.0f}° in the clip")
    return "\n".join(lines)
