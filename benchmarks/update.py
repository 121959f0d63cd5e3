"""The learner's share of an iteration, fused against autograd, on random observations of the quadruped's sizes.

python benchmarks/update.py [--threads 2] [--envs 1024] [--precision bfloat16] [--optimizer muon] [--cpu-time]
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.trainer.algorithms.amp import Amp
from gaitscope.trainer.algorithms.fused import FusedNetwork
from gaitscope.trainer.algorithms.network import AutogradNetwork
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.config import AmpConfig, PPOConfig

ACTOR_INPUTS, CRITIC_INPUTS, ACTIONS, PAIR = 131, 143, 12, 86
REPEATS = 5


def swap_neighbours(size: int) -> Reflection:
    return Reflection([min(i ^ 1, size - 1) for i in range(size)], [1] * size)


class Trial:
    """A learner that runs iterations and keeps the seconds of each part."""

    def __init__(self, build: Callable[..., torch.nn.Module], fused: bool, options: argparse.Namespace) -> None:
        torch.manual_seed(0)
        config, envs, threads = PPOConfig(optimizer=options.optimizer), options.envs, options.threads
        mirror = swap_neighbours(ACTOR_INPUTS), swap_neighbours(ACTIONS)
        actor = PolicyModel("actor", ACTOR_INPUTS, ACTIONS, build, noise=config.noise, mirror=mirror)
        critic = PolicyModel("critic", CRITIC_INPUTS, 1, build)
        self.obs = [(torch.randn(envs, ACTOR_INPUTS), torch.randn(envs, CRITIC_INPUTS)) for _ in range(config.steps)]
        network = partial(FusedNetwork, threads=threads) if fused else AutogradNetwork
        self.amp = Amp(torch.randn(4096, PAIR), AmpConfig(), (config.steps, envs), network)
        self.amp.pairs.normal_()
        env: Any = SimpleNamespace(num_envs=envs)
        network = partial(network, bfloat16=options.precision == "bfloat16")
        self.ppo = PPO(env, actor, critic, config, self.amp, network=network, threads=threads)
        self.clock = time.process_time if options.cpu_time else time.perf_counter
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def timed(self, name: str, work: Callable[[], object]) -> None:
        started = self.clock()
        work()
        self.seconds[name].append(self.clock() - started)

    def act(self) -> None:
        rollout = self.ppo.rollout
        for index, (actor_obs, critic_obs) in enumerate(self.obs):
            self.ppo.actor_network.act(rollout, index, actor_obs, critic_obs)
            rollout.rewards[index] = -0.01 * (rollout.actions[index, :, :1] - actor_obs[:, :1]).square()

    def iterate(self, seed: int) -> None:
        """The three updates one after the other, and then as training does them."""
        ppo, rollout, generator = self.ppo, self.ppo.rollout, torch.Generator().manual_seed(seed)
        self.timed("begin", lambda: rollout.begin(ppo.actor.log_std, generator))
        self.timed("act", self.act)
        self.timed("style_reward", lambda: self.amp.mix(rollout.rewards, rollout.diverged))
        self.timed("advantages", lambda: rollout.estimate_advantages(ppo.critic_network, self.obs[0][1], 0.97, 0.85))
        self.timed("update_actor", ppo.update_actor)
        self.timed("update_critic", ppo.update_critic)
        self.timed("Amp.update", lambda: self.amp.update(rollout.diverged, generator))
        rollout.begin(ppo.actor.log_std, generator)
        self.act()
        self.timed("the three at once", ppo.update)


def autograd_flops(model: PolicyModel, passes: int) -> int:
    """Of a sample's matrix products, forward and backward, with no gradient by the observation."""
    first, *others = (layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    return 2 * passes * (2 * first + 3 * sum(others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--optimizer", choices=["adam", "muon"], default="adam")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with --threads 1")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for build in (MLP, SimBa):
        trials = [Trial(build, fused, options) for fused in (False, True)]
        for seed in range(1 + REPEATS):
            for trial in trials:
                trial.iterate(seed)
        plain, fused = ({name: statistics.median(part[1:]) for name, part in t.seconds.items()} for t in trials)
        print(f"{build.__name__:<18} {'autograd, ms':>12} {'fused, ms':>10} {'ratio':>6}")
        for name, seconds in plain.items():
            print(f"{name:<18} {1e3 * seconds:12.1f} {1e3 * fused[name]:10.1f} {seconds / fused[name]:6.2f}")
        ppo = trials[0].ppo
        work = (
            ppo.config.epochs
            * len(ppo.rollout.order)
            / 1e9
            * (autograd_flops(ppo.actor, 2) + autograd_flops(ppo.critic, 1))
        )
        rates = [work / (times["update_actor"] + times["update_critic"]) for times in (plain, fused)]
        print(f"{'GFLOP/s':<18} {rates[0]:12.0f} {rates[1]:10.0f}   both updates, counting autograd's operations\n")


if __name__ == "__main__":
    main()
