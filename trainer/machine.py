"""What this machine and this job offer: cores and a device."""

import os
import platform
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..core.errors import InputError
from ..sim import available_cores
from .config import Config
from .settings import with_values


def cores_per_process() -> int:
    return max(1, available_cores() // local_processes())


def local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def describe_machine() -> dict[str, Any]:
    return {"platform": platform.platform(), "cores": cores_per_process(), "bfloat16": _has_bfloat16()}


def settle_automatic(config: Config, cores: int | None = None) -> Config:
    """The config with this machine's values for the automatic settings that affect rounding, for a run to hold."""
    ppo, values = config.ppo, {}
    if not ppo.threads:
        values["ppo.threads"] = max(1, min((cores or cores_per_process()) // 2, config.num_envs * ppo.steps // 1536))
    if ppo.precision == "auto":
        values["ppo.precision"] = "bfloat16" if config.device == "cpu" and _has_bfloat16() else "float32"
    return with_values(config, values)


def fit_to_machine(config: Config, began_on: dict[str, Any], stated: Container[str]) -> tuple[Config, list[str]]:
    """Change what would make a resumed run crawl on a lesser machine, unless it is `stated`, and say what changed."""
    ppo, cores, values, notes = config.ppo, cores_per_process(), {}, []
    emulated = ppo.precision == "bfloat16" and config.device == "cpu" and not _has_bfloat16()
    if emulated and "ppo.precision" not in stated and (began_on.get("bfloat16", True) or "device" in stated):
        values["ppo.precision"] = "float32"
        notes.append("This CPU has no bfloat16 instructions: going on with ppo.precision=float32.")
    if cores < began_on.get("cores", 0):
        if ppo.threads > (fewer := max(1, cores // 2)) and "ppo.threads" not in stated:
            values["ppo.threads"] = fewer
            notes.append(f"This machine has fewer cores: going on with ppo.threads={fewer}.")
        if config.threads > cores and "threads" not in stated:
            values["threads"] = 0
    return with_values(config, values), notes


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run torch on this many threads, and then give the caller back its own number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
