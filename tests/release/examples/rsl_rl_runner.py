"""Train gaitscope's environment with a stock rsl_rl runner. It gets the task's reward, and no style reward.

python examples/rsl_rl_runner.py [--iterations 150] [--envs 1024] [--log runs/stock]
"""

import argparse

from rsl_rl.runners import OnPolicyRunner

import gaitscope


def runner_config() -> dict:
    network = {"class_name": "MLPModel", "hidden_dims": [128, 128], "activation": "elu", "obs_normalization": True}
    noise = {"class_name": "GaussianDistribution", "init_std": 0.8}
    return {
        "num_steps_per_env": 24,
        "save_interval": 50,
        "obs_groups": {"actor": ["actor"], "critic": ["critic"]},
        "actor": network | {"distribution_cfg": noise},
        "critic": dict(network),
        "algorithm": {"class_name": "PPO", "gamma": 0.96, "entropy_coef": 0.003, "num_learning_epochs": 2},
    }


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=150)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--log", default="runs/stock", help="the folder for TensorBoard and the checkpoints")
    args = parser.parse_args(words)
    env = gaitscope.make_env(robot="quadruped", num_envs=args.envs, seed=0)
    OnPolicyRunner(env, runner_config(), args.log).learn(args.iterations)
    env.close()


if __name__ == "__main__":
    main()
