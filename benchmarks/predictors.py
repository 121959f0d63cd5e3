"""Does the shake margin predict shaking, and does any diagnostic predict a policy's margins? Needs Menagerie.

    python benchmarks/predictors.py runs/predictors runs/road/*/    # the runs of road.py are the careful policies
    python benchmarks/predictors.py benchmarks --only               # prints the tables of what is there

It trains careless policies into FOLDER: short runs with no delay, no noise and no cost on the action's rate. Each of
them and of the given runs adds a row to FOLDER/predictors.csv.
"""

import argparse
import itertools
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import pandas as pd
import torch
from results import append, read

import gaitscope
from gaitscope.diagnostics import DelayLoop, Shake, shake_margin
from gaitscope.diagnostics.jacobians import jacobians
from gaitscope.diagnostics.shake import LONGEST_DELAY
from gaitscope.policies import TorchPolicy
from gaitscope.tasks.engines import training_engine
from gaitscope.tasks.environment import Env
from gaitscope.tasks.jitter import trajectory_chatter, trajectory_jitter
from gaitscope.tasks.rollout import Trajectory, follow, held
from gaitscope.tasks.setup import Setup
from gaitscope.tasks.shake import measure_shake, simulated_onset
from gaitscope.tasks.shake.rest import DAMPING_SHARE
from gaitscope.tasks.velocity import margins
from gaitscope.tasks.velocity.commands import steady_commands, trained_bounds
from gaitscope.tasks.velocity.walk_test import walk_commands
from gaitscope.trainer.probes import make_probe, make_tracker

ROBOTS = ("quadruped", "unitree_go1", "unitree_go2", "boston_dynamics_spot")
CARELESS = ([*itertools.product(ROBOTS, ("mlp", "simba"))] * 2)[:14]
NO_CARE = {"randomization": {"delay": [0, 0], "noise": 0}, "rewards": {"action_rate": 0}}
SHORT = {"iterations": 80, "threads": 1, "evaluate": False, "diagnostics": {"enabled": False}}
RANKED = {"gap": "rank_moving/gap", "legs_gap": "rank_moving/legs_gap", "jacobian_norm": "features/actor_jacobian_norm"}
PREDICTORS = ("shake", "swing", "jitter", "chatter", *RANKED)
WALKERS, SECONDS, STATES, STEP, RESAMPLES = 32, 3, 64, 0.002, 2000


def careless_run(folder: Path, seed: int) -> gaitscope.Run:
    if (run := folder / f"careless_{seed}").exists():
        return gaitscope.load_run(run)
    robot, policy = CARELESS[seed]
    return gaitscope.train(SHORT, robot=robot, policy=policy, seed=100 + seed, task=NO_CARE, run_dir=str(run))


def swing_margin(run: gaitscope.Run, env: Env, motion: Trajectory) -> float:
    """The least shake margin of any leg in the air, on a fixed trunk, under the mean Jacobian of that leg's swing."""
    robot, columns, found, actor = env.robot, env.observer.columns(), [], run.actor()
    for foot, leg in enumerate(robot.legs):
        swings, own = np.flatnonzero(~motion.contact[..., foot] & ~motion.fallen), list(leg.joints)
        picks = np.unravel_index(np.random.default_rng(0).choice(swings, STATES), motion.fallen.shape)
        J = jacobians(actor.mean, torch.from_numpy(motion.obs[picks]))[0].mean(0).numpy()[own]
        data = mujoco.MjData(robot.model)
        data.qpos[7:], inertia = motion.qpos[picks][:, 7:].mean(0), np.zeros((robot.model.nv,) * 2)
        mujoco.mj_forward(robot.model, data)
        for row, unit in zip(inertia, np.eye(len(inertia)), strict=True):
            mujoco.mj_mulM(robot.model, data, row, unit)
        push, n = STEP * np.linalg.inv(inertia[6:, 6:][np.ix_(own, own)]), len(own)
        damping = (robot.kd + DAMPING_SHARE * robot.model.dof_damping[6:])[own]
        speed = np.c_[-push * robot.kp[own], np.eye(n) - push * damping]  # semi-implicit Euler
        drive = push * (robot.kp * robot.action_scale)[own]
        A, B = np.r_[np.eye(n, 2 * n) + STEP * speed, speed], np.r_[STEP * drive, drive]
        # The state is the leg's angles, speeds and last action, and then the same of each older frame.
        frames = itertools.product(range(env.observer.history), ("joint_pos", "joint_vel", "last_action"))
        gains = np.hstack([J[:, columns[name][age, own]] * env.observer.terms[name].scale for age, name in frames])
        controller = np.r_[gains, gains, np.eye(gains.shape[1] - 3 * n, gains.shape[1])]
        found.append(shake_margin(DelayLoop(A, B, controller, STEP, round(env.dt / STEP))).margin)
    return min(found)


def while_walking(run: gaitscope.Run, policy: TorchPolicy, setup: Setup) -> dict[str, float]:
    """The diagnostics of nominal robots under the walk test's commands."""
    with Env(setup, WALKERS, setup.settings.physics, engine=partial(training_engine, setup.settings, 1)) as env:
        schedule = held(walk_commands(setup, WALKERS, 0), SECONDS, env.dt)
        motion = follow(policy, env, schedule, fell=env.task.failed).after(round(1 / env.dt))
        return {
            "swing": swing_margin(run, env, motion),
            "jitter": trajectory_jitter(motion, run.robot)["jitter/joint_hann"],
            "chatter": trajectory_chatter(motion, setup),
        }


def while_exploring(run: gaitscope.Run, policy: TorchPolicy, setup: Setup) -> dict[str, float]:
    """The ranks as training logs them: of randomised robots, under the exploration noise."""
    tracker, noise = make_tracker(run.layout, run.robot.foot_names, 0), policy.model.log_std.detach().exp().numpy()
    with Env.for_training(setup, 4 * WALKERS) as env:
        rows, state = [], env.state
        for _ in range(round(SECONDS / env.dt)):
            env.step(policy(env.obs) + noise * env.rng.normal(size=state.action.shape).astype(np.float32))
            rows.append((env.obs, state.contact.copy(), state.moving > 0))
    tracker.record(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)))
    scalars = tracker.measure(make_probe(policy.model)).scalars
    return {name: scalars[tag] for name, tag in RANKED.items()}


def while_standing(run: gaitscope.Run, policy: TorchPolicy, setup: Setup) -> dict[str, float]:
    """The shake margin and the simulated onset, in s and Hz."""
    shake = measure_shake(policy, setup)
    onset = (shake.loop and simulated_onset(policy, setup)) or Shake(math.nan)
    found = {"shake": shake.margin, "frequency": shake.frequency}
    return found | {"onset": onset.margin, "onset_frequency": onset.frequency}


def road_margins(run: gaitscope.Run, policy: TorchPolicy, setup: Setup) -> dict[str, float]:
    """From the run's verdict, if it has one."""
    stored, commands = verdict.figures if (verdict := run.verdict()) else {}, steady_commands(trained_bounds(setup))
    return {
        name: getattr(margins, key)(policy, setup, commands) if stored.get(key) is None else stored[key]
        for name, key in {"latency": "latency_margin", "transfer": "transfer_margin"}.items()
    }


def measure(run: gaitscope.Run) -> dict[str, Any]:
    parts = while_standing, road_margins, while_walking, while_exploring
    policy, setup = TorchPolicy(run.actor()), replace(run.setup(), threads=1)
    facts = {"robot": run.robot.name, "policy": run.config.network.kind}
    facts["careless"] = int(not setup.settings.randomization.delay[1])
    return facts | {key: f"{value:.4g}" for part in parts for key, value in part(run, policy, setup).items()}


def spearman(samples: np.ndarray, within: bool) -> np.ndarray:
    """Of the first two columns of (..., runs, 3) samples. `within` ranks each robot's runs, by the third, apart."""
    first, second, robots = np.moveaxis(samples, -1, 0)
    peers = (robots[..., None] == robots[..., None, :]) | (not within)
    x, y = ((np.sign(v[..., None] - v[..., None, :]) * peers).sum(-1) / peers.sum(-1) for v in (first, second))
    with np.errstate(invalid="ignore"):
        return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def with_interval(rows: pd.DataFrame, predictor: str, outcome: str, within: bool) -> str:
    """With the 95% interval of a bootstrap over runs."""
    columns = rows.assign(robot=rows.robot.factorize()[0])[[predictor, outcome, "robot"]].dropna().to_numpy()
    resamples = np.random.default_rng(0).choice(columns, (RESAMPLES, len(columns)))
    low, high = np.nanpercentile(spearman(resamples, within), [2.5, 97.5])
    missing = f", {len(columns)} runs" * (len(columns) < len(rows))
    return f"{spearman(columns, within):+.2f} ({low:+.2f} to {high:+.2f}){missing}"


def print_errors(rows: pd.DataFrame) -> None:
    print(
        f"{len(rows)} policies: {rows.groupby(['careless', 'policy']).size().to_dict()}, {rows.robot.nunique()} robots."
    )
    both = rows.dropna(subset="onset")
    stable = (both[["shake", "onset"]] >= LONGEST_DELAY).all(axis=1)
    print(f"{len(both)} come to rest, and {stable.sum()} of those are stable throughout by both measures.")
    print(f"They disagree on `calm` for {((both.shake < 0.04) != (both.onset < 0.04)).sum()}. Of the others:")
    for name, own in both[~stable].groupby(rows.careless.map({0: "careful", 1: "careless"})):
        error, hertz = 1000 * (own.shake - own.onset), (own.frequency - own.onset_frequency).abs()
        print(
            f"  {len(own)} {name}: median error {error.abs().median():.0f} ms, from {error.min():+.0f} to "
            f"{error.max():+.0f}; {(error.abs() <= 200 * own.onset + 1e-6).sum()} within 20%; "
            f"{(hertz <= 1).sum()} of {hertz.count()} frequencies within 1 Hz"
        )


def print_correlations(title: str, rows: pd.DataFrame, within: bool) -> None:
    outcomes = ("transfer", "latency")
    print(f"\n| {title}, {len(rows)} policies | {' | '.join(outcomes)} |\n|" + " --- |" * 3)
    for name in PREDICTORS:
        print(f"| {name} | {' | '.join(with_interval(rows, name, outcome, within) for outcome in outcomes)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--only", type=int, nargs="*", default=range(len(CARELESS)), help="of the careless runs")
    args = parser.parse_args()
    file = args.folder / "predictors.csv"
    wanted = {f"careless_{seed}": partial(careless_run, args.folder, seed) for seed in args.only}
    wanted |= {"/".join(run.parts[-2:]): partial(gaitscope.load_run, run) for run in args.runs}
    for name, load in wanted.items():
        if not any(row["run"] == name for row in read(file)):
            append(file, {"run": name} | measure(load()))
    print_errors(rows := pd.read_csv(file))
    rows = rows.dropna(subset="latency")
    print_correlations("pooled", rows, within=False)
    print_correlations("within robots", rows, within=True)
    print_correlations("careful, within robots", rows[rows.careless == 0], within=True)


if __name__ == "__main__":
    main()
