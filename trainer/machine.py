"""What this machine and this job offer: cores, memory, a device, and other processes under `torchrun`."""

import os
import platform
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ..core.errors import InputError
from ..sim import available_cores
from . import in_job
from .config import Config


@dataclass(frozen=True)
class Ranks:
    """The processes that train one policy. Alone, every method is trivial."""

    rank: int = 0
    size: int = 1

    @staticmethod
    def join() -> "Ranks":
        """Join the job that `torchrun` started, if it did."""
        if not in_job():
            return Ranks()
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
        # NCCL connects at the first collective on a GPU, so a job on the CPU never uses it.
        dist.init_process_group(backend, timeout=timedelta(minutes=10))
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

    def collect(self, value: Any) -> list[Any]:
        """Every rank's `value` on the first rank. The others get an empty list."""
        values = [value] * self.size if self.rank == 0 else None
        if self.size > 1:
            dist.gather_object(value, values)
        return values or []

    def share(self, value: Any) -> Any:
        """The first rank's `value`, on every rank."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, src=0)
        return values[0]

    def lost_one(self, error: RuntimeError) -> bool:
        """Whether `error` is how a collective says that a rank has gone. Gloo's has no class of its own."""
        return self.size > 1 and (isinstance(error, dist.DistError) or "gloo" in str(error).lower())

    @contextmanager
    def together(self) -> Iterator[None]:
        """A user's error inside, on any rank, is raised on all of them. Nothing inside may communicate."""
        try:
            yield
        except InputError as error:
            with suppress(RuntimeError):  # the others have gone already
                self.gather(f"rank {self.rank}: {error}")
            raise
        if message := next(filter(None, self.gather(None)), None):
            raise InputError(message)


def cores_per_process() -> int:
    return max(1, available_cores() // _local_processes())


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def describe_machine() -> dict[str, Any]:
    return {"platform": platform.platform(), "cores": cores_per_process(), "bfloat16": _has_bfloat16()}


def settle_automatic(config: Config) -> None:
    """Replace the automatic settings that affect rounding by their values here, so that the run's config holds them."""
    if not config.ppo.threads:
        config.ppo.threads = max(1, min(cores_per_process() // 2, config.num_envs * config.ppo.steps // 1536))
    if config.ppo.precision == "auto":
        config.ppo.precision = "bfloat16" if config.device == "cpu" and _has_bfloat16() else "float32"


def fit_to_machine(config: Config, began_on: dict[str, Any], stated: Container[str]) -> list[str]:
    """Change what would make a resumed run crawl on a lesser machine, unless it is `stated`, and say what changed."""
    ppo, cores, notes = config.ppo, cores_per_process(), []
    emulated = ppo.precision == "bfloat16" and config.device == "cpu" and not _has_bfloat16()
    if emulated and "ppo.precision" not in stated and (began_on.get("bfloat16", True) or "device" in stated):
        ppo.precision = "float32"
        notes.append("This CPU has no bfloat16 instructions: going on with ppo.precision=float32.")
    if cores < began_on.get("cores", 0):
        if ppo.threads > max(1, cores // 2) and "ppo.threads" not in stated:
            ppo.threads = max(1, cores // 2)
            notes.append(f"This machine has fewer cores: going on with ppo.threads={ppo.threads}.")
        if config.threads > cores and "threads" not in stated:
            config.threads = 0
    return notes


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


def _weights(sizes: list[int]) -> int:
    return sum(a * b for a, b in pairwise(sizes))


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
        "the network's size": 12 * _weights([inputs, *widths]),
    }
    if (amp := config.amp).weight:
        floats["amp.replay, amp.batch or amp.hidden"] = (
            4 * frame * amp.replay + 8 * amp.batch * sum(amp.hidden) + 6 * _weights([2 * frame, *amp.hidden])
        )
        floats["num_envs or amp.warm_start"] = 24 * amp.warm_start * config.num_envs * inputs
    needed, limit = (4 * sum(floats.values()) + 10_000 * config.num_envs) * _local_processes(), _memory_limit()
    if needed > limit:
        raise InputError(
            f"this run needs about {needed / 2**30:.0f} GiB of memory and the machine has {limit / 2**30:.0f}; "
            f"lower {max(floats, key=floats.__getitem__)}."
        )
