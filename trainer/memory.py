"""Refusing a run that cannot fit into memory, before any of it is allocated. The estimate is rough, and errs low."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..core.errors import InputError
from ..motion import Clip
from ..robots import Robot
from ..tasks.velocity.config import TaskConfig
from .config import Config
from .machine import local_processes

_FLOAT, _ROBOT = 4, 10_000  # bytes; the second is what an engine holds for each robot


def check_memory(config: Config, robot: Robot, clips: Sequence[Clip] = ()) -> None:
    """`clips` are the user's."""
    parts = estimate(config, robot, clips)
    limits = {"the machine has": _machine_limit() / local_processes(), "`ulimit` leaves": _process_limit()}
    source, limit = min(limits.items(), key=lambda item: item[1])
    if (needed := sum(parts.values())) > limit:
        each = " for each process" * (local_processes() > 1)
        raise InputError(
            f"this run needs at least {needed / 2**30:,.1f} GiB of memory, and {source} {limit / 2**30:,.1f}{each}; "
            f"lower {max(parts, key=parts.__getitem__)}."
        )


def estimate(config: Config, robot: Robot, clips: Sequence[Clip] = ()) -> dict[str, float]:
    """Bytes of one process, by the keys that decide them."""
    joints, amp, ppo = len(robot.pose), config.amp, config.ppo
    frame, pair = 3 * joints + 6, 2 * (2 * joints + 3 * len(robot.legs) + 7)
    inputs, samples = frame * config.task.history, config.num_envs * ppo.steps
    size_keys, widths = _network(config)
    styled = isinstance(config.task, TaskConfig) and amp.weight > 0

    sample = inputs + frame + 3 * joints + 6 + pair * styled
    if ppo.update == "autograd" and config.device == "cpu":  # shuffled copies, and a minibatch's activations
        sample += inputs + frame + 2 * sum(widths) / ppo.minibatches
    floats: dict[str, float] = {
        "num_envs or ppo.steps": samples * sample + config.num_envs * _ROBOT / _FLOAT,
        # Two networks with Adam's two moments, the copy of all that from before the update, and a gradient.
        f"the network's size ({size_keys})": 13 * _weights([inputs, *widths]),
    }
    if styled:
        floats["num_envs or amp.warm_start"] = 12 * amp.warm_start * config.num_envs * (inputs + joints)
        floats["amp.replay"] = 2 * pair * amp.replay
        floats["amp.batch or amp.hidden"] = 4 * amp.batch * (pair + sum(amp.hidden)) + 7 * _weights([pair, *amp.hidden])
    parts = {keys: _FLOAT * count for keys, count in floats.items()}
    if config.device != "cpu":  # these lie in the device's memory, but for the copy that a checkpoint takes
        parts = {keys: count / 2 for keys, count in parts.items() if "num_envs" not in keys}
        parts["num_envs"] = config.num_envs * _ROBOT
    return parts | _library(config, robot, clips)


def _network(config: Config) -> tuple[str, list[int]]:
    """The keys that set its size, and its layers' widths. Those of a user's network are unknown."""
    network = config.network
    if network.kind == "simba":
        return "network.width, network.blocks", [network.width, *[4 * network.width, network.width] * network.blocks]
    return "network.hidden", network.hidden if network.kind == "mlp" else []


def _weights(sizes: list[int]) -> int:
    return sum(a * b for a, b in pairwise(sizes))


def _library(config: Config, robot: Robot, clips: Sequence[Clip]) -> dict[str, float]:
    """The reference clips at the control rate, while they are being laid end to end."""
    amp, task = config.amp, config.task
    if not isinstance(task, TaskConfig) or not (amp.weight or task.commands.from_clips):
        return {}
    copies = 2 if amp.mirror and robot.mirror is not None else 1
    # Poses, velocities and accelerations in float64 and float32, the kinematics, and the features.
    second = task.physics.control_rate * copies * (70 * (len(robot.pose) + 6) + 60 * len(robot.legs))
    parts = {"amp.clips' length or task.physics.control_rate": second * sum(clip.duration for clip in clips)}
    if not clips or (task.clock and not task.commands.from_clips):
        stride = 1 / robot.stride_frequency
        first, others = task.stride.period or stride, stride * (len(amp.gaits) - 1)
        # Inverse kinematics takes all of a gait's frames at once, and holds two Jacobians of each foot.
        solving = task.physics.control_rate * len(robot.legs) * (48 * (len(robot.pose) + 6) + 400)
        keys = "amp.generated, task.stride.period or task.physics.control_rate"
        parts[keys] = amp.generated * max(solving * first, second * (first + others))
    return parts


def _machine_limit() -> float:
    """The machine's memory, or its container's."""
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for file in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits, default=math.inf)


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
