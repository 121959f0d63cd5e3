"""The baseline for time to walk: what a careful user would write today.

`mujoco.batch`, stock rsl_rl and a task in NumPy, with the figures of mjbatch's Go1 example, on our quadruped.
No AMP and no randomisation. `time_to_walk.py` runs it and judges its checkpoints.

    python benchmarks/baseline.py FOLDER [--seed N] [--iterations N]
"""

import argparse
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from rsl_rl.env import VecEnv
from rsl_rl.modules import MLP
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

ROBOT = Path(__file__).parents[1] / "robots" / "models" / "quadruped.xml"
FEET = ("FL_foot", "FR_foot", "RL_foot", "RR_foot")
ENVS, SUBSTEPS, STEP, EPISODE = 1024, 5, 0.004, 500
KP, KD, ACTION_SCALE = 35.0, 0.5, 0.5
STRIDE_HZ, STEP_HEIGHT, FOOT_RADIUS = 2.0, 0.08, 0.022
COMMANDS = np.array([1.0, 0.5, 1.0])  # exactly those of the walk test, so that no sample is wasted
POSE = np.tile([0.0, 0.8, -1.6], 4)

LEGS, LEG_SIGN = np.array([3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]), np.tile([-1.0, 1, 1], 4)
OBS = np.r_[np.arange(14), 14 + LEGS, 26 + LEGS, 38 + LEGS]
OBS_SIGN = np.r_[[1, -1, 1], [-1, 1, -1], [1, -1, 1], [1, -1, -1], [-1, -1], np.tile(LEG_SIGN, 3)]


def observe(
    qpos: np.ndarray, qvel: np.ndarray, command: np.ndarray, phase: np.ndarray, action: np.ndarray
) -> np.ndarray:
    """(N, 50). The actor sees the true base velocity too, which makes its task easier than ours."""
    w, xyz = qpos[:, 3:4], qpos[:, 4:7]

    def into_base(vector: np.ndarray) -> np.ndarray:
        twice = 2 * np.cross(xyz, vector)
        return vector - w * twice + np.cross(xyz, twice)

    clock = np.stack([np.sin(2 * np.pi * phase), np.cos(2 * np.pi * phase)], axis=1)
    base = [into_base(qvel[:, :3]), 0.25 * qvel[:, 3:6], into_base(np.array([0, 0, -1.0])), command, clock]
    return np.concatenate([*base, qpos[:, 7:] - POSE, 0.05 * qvel[:, 6:], action], axis=1, dtype=np.float32)


class MirroredMLP(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mlp = MLP(inputs, outputs, (128, 128), "elu")
        self.into = torch.tensor(np.eye(inputs)[:, OBS] * OBS_SIGN, dtype=torch.float32)
        self.back = torch.tensor(np.eye(outputs)[:, LEGS] * LEG_SIGN, dtype=torch.float32)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return 0.5 * (self.mlp(obs) + self.mlp(obs @ self.into) @ self.back)


def build_model() -> Any:
    spec = mujoco.MjSpec.from_file(str(ROBOT))
    for geom in spec.geoms:
        geom.contype, geom.conaffinity = int(geom.name in FEET), 0
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=0, conaffinity=1)
    for joint in spec.joints[1:]:
        spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp=KP, kv=KD)
    spec.option.timestep, spec.option.solver, spec.option.iterations = STEP, mujoco.mjtSolver.mjSOL_PGS, 10
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    return spec.compile()


class Joystick(VecEnv):
    def __init__(self, seed: int, threads: int) -> None:
        model = build_model()
        self.num_envs, self.num_actions, self.max_episode_length, self.device, self.cfg = ENVS, 12, EPISODE, "cpu", {}
        self.batch, self.rng, self.home = Batch(model, ENVS, threads), np.random.default_rng(seed), model.key_qpos[0]
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.geoms, self.feet = self.batch.bind("geom_xpos"), [model.geom(name).id for name in FEET]
        self.episode_length_buf = torch.zeros(ENVS, dtype=torch.long)
        self.command, self.phase, self.action = np.zeros((ENVS, 3)), np.zeros(ENVS), np.zeros((ENVS, 12))
        self.reset(np.arange(ENVS))

    def reset(self, ids: np.ndarray) -> None:
        self.qpos[ids], self.qvel[ids], self.action[ids], self.episode_length_buf[ids] = self.home, 0, 0, 0
        self.command[ids], self.phase[ids] = (
            self.rng.uniform(-1, 1, (len(ids), 3)) * COMMANDS,
            self.rng.random(len(ids)),
        )

    def get_observations(self) -> TensorDict:
        obs = observe(self.qpos, self.qvel, self.command, self.phase, self.action)
        return TensorDict({"policy": torch.from_numpy(obs)}, batch_size=[ENVS])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        previous, self.action = self.action, actions.numpy().astype(np.float64)
        self.ctrl[:] = POSE + ACTION_SCALE * self.action
        self.batch.step(nstep=SUBSTEPS)
        self.phase += STRIDE_HZ * SUBSTEPS * STEP
        self.episode_length_buf += 1
        obs = observe(self.qpos, self.qvel, self.command, self.phase, self.action)
        velocity, gravity = obs[:, :3], obs[:, 6:9]
        wanted = STEP_HEIGHT * np.maximum(np.sin(2 * np.pi * (self.phase[:, None] + [0, 0.5, 0.5, 0])), 0)
        reward = (
            1.0 * np.exp(-np.square(velocity[:, :2] - self.command[:, :2]).sum(1) / 0.25)
            + 0.5 * np.exp(-np.square(self.qvel[:, 5] - self.command[:, 2]) / 0.25)
            + 0.5 * np.exp(-np.square(self.geoms[:, self.feet, 2] - FOOT_RADIUS - wanted).sum(1) / 0.005)
            - 2.0 * np.square(gravity[:, :2]).sum(1)
            - 0.2 * np.square(velocity[:, 2])
            - 0.01 * np.square(self.qvel[:, 3:5]).sum(1)
            - 0.03 * np.square(self.qpos[:, 7:] - POSE).sum(1)
            - 0.01 * np.square(self.action - previous).sum(1)
        )
        fallen = (gravity[:, 2] > -0.5) | (self.qpos[:, 2] < 0.16)
        time_outs = (self.episode_length_buf.numpy() >= EPISODE) & ~fallen
        if len(ids := np.flatnonzero(fallen | time_outs)):
            self.reset(ids)
            obs[ids] = observe(self.qpos[ids], self.qvel[ids], self.command[ids], self.phase[ids], self.action[ids])
        return (
            TensorDict({"policy": torch.from_numpy(obs)}, batch_size=[ENVS]),
            torch.from_numpy(np.maximum(reward, 0) * SUBSTEPS * STEP).float(),
            torch.from_numpy(fallen | time_outs),
            {"time_outs": torch.from_numpy(time_outs)},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--iterations", type=int, default=300)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)
    gaussian = {"class_name": "GaussianDistribution", "init_std": 0.5}
    ppo = {"num_learning_epochs": 5, "num_mini_batches": 4, "learning_rate": 1e-3, "gamma": 0.99, "entropy_coef": 0.005}
    config = {
        "num_steps_per_env": 24,
        "save_interval": 2,
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "schedule": "fixed", **ppo},
        "actor": {"class_name": "MLPModel", "network_cfg": {"class_name": MirroredMLP}, "distribution_cfg": gaussian},
        "critic": {"class_name": "MLPModel", "hidden_dims": [128, 128]},
    }
    runner = OnPolicyRunner(Joystick(args.seed, args.threads), config, args.folder)
    runner.learn(args.iterations, init_at_random_ep_len=True)


if __name__ == "__main__":
    main()
