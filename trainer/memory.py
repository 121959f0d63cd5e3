"""Refusing a run that cannot fit into memory, before any of it is allocated. The estimate is rough, and errs low."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..core.errors import InputError
from ..motion import Clip
from ..robots import Robot
from ..tasks.task import Task
from .config import Config
from .machine import local_processes
from .task_setup import task_of

_FLOAT, _ROBOT = 4, 10_000  # bytes; the second is what an engine holds for each robot
_ROUND, _KEPT_ROUNDS = 12, 16  # steps in a round of imitation; rounds that distilling keeps


def check_memory(config: Config, robot: Robot, clips: Sequence[Clip] = (), task: type[Task] | None = None) -> None:
    """Refuse a run whose `estimate` is over any limit. `clips` are the user's, and `task` is a stored run's."""
    parts = estimate(config, robot, clips, task)
    shared = {"the machine or its container has": _machine_limit(), "the SLURM job has": _slurm_limit()}
    limits = {source: size / local_processes() for source, size in shared.items()} | {
        "`ulimit` leaves": _process_limit()
    }
    source, limit = min(limits.items(), key=lambda item: item[1])
    if (needed := sum(parts.values())) > limit:
        each = " for each process" * (local_processes() > 1)
        raise InputError(
            f"this run needs at least {needed / 2**30:,.1f} GiB of memory, and {source} {limit / 2**30:,.1f}{each}; "
            f"lower {max(parts, key=parts.__getitem__)}."
        )


def estimate(
    config: Config, robot: Robot, clips: Sequence[Clip] = (), task: type[Task] | None = None
) -> dict[str, float]:
    """The bytes that one process needs, by the keys that decide them."""
    joints, amp, ppo = len(robot.pose), config.amp, config.ppo
    frame, pair = 3 * joints + 6, 2 * (2 * joints + 3 * len(robot.legs) + 7)
    inputs, samples = frame * config.task.history, config.num_envs * ppo.steps
    size_keys, widths = _network(config)
    styled = amp.weight > 0

    state = config.network.width * (1 + config.network.mirror) * (config.network.kind == "gru")
    sample = inputs + state + frame + 3 * joints + 6 + pair * styled
    if ppo.update == "autograd" and config.device == "cpu":  # shuffled copies, and a minibatch's activations
        sample += inputs + frame + 2 * sum(widths) / ppo.minibatches
    floats: dict[str, float] = {
        "num_envs or ppo.steps": samples * sample + config.num_envs * _ROBOT / _FLOAT,
        # Two networks with Adam's two moments, the copy of all that from before the update, and a gradient.
        f"the network's size ({size_keys})": 13 * _weights([inputs, *widths]),
    }
    keys, rounds = _imitation(config)
    floats[keys] = _ROUND * rounds * config.num_envs * (inputs + state + joints)
    if styled:
        floats["amp.replay"] = 2 * pair * amp.replay
        floats["amp.batch or amp.hidden"] = 4 * amp.batch * (pair + sum(amp.hidden)) + 7 * _weights([pair, *amp.hidden])
    parts = {keys: _FLOAT * count for keys, count in floats.items()}
    if config.device != "cpu":  # these lie in the device's memory, but for the copy that a checkpoint takes
        parts = {keys: count / 2 for keys, count in parts.items() if "num_envs" not in keys}
        parts["num_envs"] = config.num_envs * _ROBOT
    return parts | (task or task_of(config)).library_memory(config, robot, clips)


def _imitation(config: Config) -> tuple[str, int]:
    """The keys that set how many rounds of a teacher's lessons are kept before PPO, and that number."""
    if config.distill_from:
        return "num_envs, for which distilling keeps the teacher's lessons", min(config.distill_rounds, _KEPT_ROUNDS)
    return "num_envs or amp.warm_start", config.amp.warm_start if config.amp.weight and not config.init_from else 0


def _network(config: Config) -> tuple[str, list[int]]:
    """The keys that set its size, and its layers' widths. Those of a user's network are unknown."""
    network = config.network
    if network.kind == "simba":
        return "network.width, network.blocks", [network.width, *[4 * network.width, network.width] * network.blocks]
    if network.kind == "gru":
        return "network.width, network.hidden", [3 * network.width, network.width, *network.hidden]
    return "network.hidden", network.hidden if network.kind == "mlp" else []


def _weights(sizes: list[int]) -> int:
    return sum(a * b for a, b in pairwise(sizes))


def _machine_limit(root: Path = Path("/")) -> float:
    """The least of the machine's memory and the limits of this process's cgroups, as a container or a job has."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")] if hasattr(os, "sysconf") else []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        for part in (group := Path(path.lstrip("/")), *group.parents):
            if (text := _read(root / "sys/fs/cgroup" / mount / part / name).strip()).isdigit():
                limits.append(int(text))
    return min(limits, default=math.inf)


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _slurm_limit() -> float:
    """What the job was given on this node. A cluster without cgroups enforces it by killing the job."""
    node, per_cpu, cpus = (
        os.environ.get(f"SLURM_{name}", "") for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    megabytes = int(node) if node.isdigit() else int(per_cpu) * int(cpus) if per_cpu.isdigit() and cpus.isdigit() else 0
    return megabytes * 2**20 or math.inf


def _process_limit() -> float:
    """What `ulimit -v` and `ulimit -d` leave of this process's address space. Only Linux enforces them."""
    if not (usage := Path("/proc/self/statm")).exists():
        return math.inf
    import resource

    pages = usage.read_text().split()
    limits = [
        (resource.getrlimit(resource.RLIMIT_AS)[0], pages[0]),
        (resource.getrlimit(resource.RLIMIT_DATA)[0], pages[5]),
    ]
    left = [limit - int(used) * resource.getpagesize() for limit, used in limits if limit != resource.RLIM_INFINITY]
    return max(0, min(left, default=math.inf))
