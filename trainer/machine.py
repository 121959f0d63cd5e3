"""What this machine and this job offer: cores, memory, a device, and other processes under `torchrun`."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ..sim import available_cores
from ..tasks.errors import InputError
from .config import Config


@dataclass(frozen=True)
class Ranks:
    """The processes that train one policy. Alone, every method is trivial."""

    rank: int = 0
    size: int = 1

    @staticmethod
    def join(device: str) -> "Ranks":
        """Join the job that `torchrun` started, if it did."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return Ranks()
        dist.init_process_group("cpu:gloo,cuda:nccl" if "cuda" in device else "gloo", timeout=timedelta(minutes=10))
        return Ranks(dist.get_rank(), dist.get_world_size())

    def close(self) -> None:
        if self.size > 1:
            dist.destroy_process_group()

    def gather(self, value: Any) -> list[Any]:
        """Every rank's `value`, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values


def cores_per_process() -> int:
    return max(1, available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def settle_automatic(config: Config) -> None:
    """Replace the automatic settings that affect rounding by their values here, so that the run's config holds them."""
    if not config.ppo.threads:
        config.ppo.threads = max(1, min(cores_per_process() // 2, config.num_envs * config.ppo.steps // 1536))
    if config.ppo.precision == "auto":
        native = config.device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        config.ppo.precision = "bfloat16" if native else "float32"


def find_device(name: str) -> str:
    """The torch device for the `device` setting; under `torchrun`, `cuda` is the process's own GPU."""
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("device=mps needs a Mac with Apple silicon and a torch that supports it; use device=cpu.")
    if name.startswith("cuda"):
        index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
        if index >= (count := torch.cuda.device_count()):
            raise InputError(
                f"device={name} needs a GPU, and torch sees {count}; install a CUDA torch or use device=cpu."
            )
        torch.cuda.set_device(index)
        return f"cuda:{index}"
    return name


def _memory_limit() -> float:
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for file in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits, default=float("inf"))


def check_memory(config: Config, joints: int) -> None:
    """Refuse a run that cannot fit, before any of it is allocated. The estimate is rough, and errs low."""
    network, frame = config.network, 3 * joints + 6
    widths = (
        network.hidden
        if network.kind == "mlp"
        else [network.width, *[4 * network.width, network.width] * network.blocks]
    )
    inputs, samples = frame * config.task.history, config.num_envs * config.ppo.steps
    floats = {
        "num_envs or ppo.steps": samples * (5 * inputs + 8 * frame + 3 * sum(widths) / config.ppo.minibatches),
        "the network's size": 12 * sum(a * b for a, b in zip([inputs, *widths], widths, strict=False)),
        "amp.replay, amp.batch or amp.hidden": 4 * frame * config.amp.replay
        + 8 * config.amp.batch * sum(config.amp.hidden),
    }
    needed, limit = 4 * sum(floats.values()) + 10_000 * config.num_envs, _memory_limit()
    if needed > limit:
        raise InputError(
            f"this run needs about {needed / 2**30:.0f} GiB of memory and the machine has {limit / 2**30:.0f}; "
            f"lower {max(floats, key=floats.__getitem__)}."
        )
