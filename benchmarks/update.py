"""The learner's share of an iteration, fused against autograd, on random observations of the quadruped's sizes.

python benchmarks/update.py [--threads 2] [--envs 1024] [--precision bfloat16] [--cpu-time]
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable

import torch
from tensordict import TensorDict

from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.trainer.algorithms.amp import Amp
from gaitscope.trainer.algorithms.ppo_update import FastPPO
from gaitscope.trainer.config import AmpConfig, PPOConfig

ACTOR_INPUTS, CRITIC_INPUTS, ACTIONS, PAIR = 131, 143, 12, 86
REPEATS = 5


def swap_neighbours(size: int) -> Reflection:
    return Reflection([min(i ^ 1, size - 1) for i in range(size)], [1] * size)


class Trial:
    """A learner that runs iterations and keeps the seconds of each part."""

    def __init__(self, build: Callable[..., torch.nn.Module], fused: bool, options: argparse.Namespace) -> None:
        torch.manual_seed(0)
        config, envs, threads = PPOConfig(precision=options.precision), options.envs, options.threads
        mirror = swap_neighbours(ACTOR_INPUTS), swap_neighbours(ACTIONS)
        actor = PolicyModel("actor", ACTOR_INPUTS, ACTIONS, build, noise=config.noise, mirror=mirror)
        critic = PolicyModel("critic", CRITIC_INPUTS, 1, build)
        self.obs = [
            TensorDict({"actor": torch.randn(envs, ACTOR_INPUTS), "critic": torch.randn(envs, CRITIC_INPUTS)}, [envs])
            for _ in range(config.steps)
        ]
        self.ppo = FastPPO(actor, critic, self.obs[0], config, fused=fused, threads=threads)
        self.amp = Amp(torch.randn(4096, PAIR), AmpConfig(), fused=fused, threads=threads)
        self.pairs, self.threads = torch.randn(config.steps * envs, PAIR), 1 if fused else threads
        self.clock = time.process_time if options.cpu_time else time.perf_counter
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def timed(self, name: str, work: Callable[[], object]) -> None:
        started = self.clock()
        work()
        self.seconds[name].append(self.clock() - started)

    def act(self) -> None:
        nobody = torch.zeros(len(self.obs[0]), dtype=torch.bool)
        for obs in self.obs:
            reward = -0.01 * (self.ppo.act(obs)[:, 0] - obs["actor"][:, 0]).square()
            self.ppo.process_env_step(obs, reward, nobody, {"diverged": nobody})

    def iterate(self, seed: int) -> None:
        torch.set_num_threads(self.threads)
        generator = torch.Generator().manual_seed(seed)
        with torch.no_grad():
            self.timed("begin", lambda: self.ppo.begin(generator))
            self.timed("act", self.act)
            self.timed("style_reward", lambda: self.amp.style_reward(self.pairs))
            self.timed("compute_returns", lambda: self.ppo.compute_returns(self.obs[0]))
        self.timed("update_actor", self.ppo.update_actor)
        self.timed("update_critic", self.ppo.update_critic)
        self.timed("Amp.update", lambda: self.amp.update(self.pairs, generator))
        self.seconds["all"].append(sum(part[-1] for name, part in self.seconds.items() if name != "all"))


def autograd_flops(model: PolicyModel, passes: int) -> int:
    """Of a sample's matrix products, forward and backward, with no gradient by the observation."""
    first, *others = (layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    return 2 * passes * (2 * first + 3 * sum(others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with --threads 1")
    options = parser.parse_args()
    for build in (MLP, SimBa):
        trials = [Trial(build, fused, options) for fused in (False, True)]
        for seed in range(1 + REPEATS):
            for trial in trials:
                trial.iterate(seed)
        plain, fused = ({name: statistics.median(part[1:]) for name, part in t.seconds.items()} for t in trials)
        print(f"{build.__name__:<16} {'autograd, ms':>12} {'fused, ms':>10} {'ratio':>6}")
        for name, seconds in plain.items():
            print(f"{name:<16} {1e3 * seconds:12.1f} {1e3 * fused[name]:10.1f} {seconds / fused[name]:6.2f}")
        ppo = trials[0].ppo
        work = ppo.config.epochs * len(ppo.order) / 1e9 * (autograd_flops(ppo.actor, 2) + autograd_flops(ppo.critic, 1))
        rates = [work / (times["update_actor"] + times["update_critic"]) for times in (plain, fused)]
        print(f"{'GFLOP/s':<16} {rates[0]:12.0f} {rates[1]:10.0f}   both updates, counting autograd's operations\n")


if __name__ == "__main__":
    main()
