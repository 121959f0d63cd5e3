"""The processes that train one policy under `torchrun`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..core.errors import InputError
from . import in_job


@dataclass(frozen=True)
class Ranks:
    """This process's place among them. Alone, every method is trivial."""

    rank: int = 0
    size: int = 1

    @staticmethod
    def join() -> "Ranks":
        """Join the job that `torchrun` started, if it did."""
        if not in_job():
            return Ranks()
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
        # NCCL connects at the first collective on a GPU, so a job on the CPU never uses it.
        try:
            dist.init_process_group(backend, timeout=timedelta(minutes=10))
        except (RuntimeError, ValueError) as error:
            raise ConnectionError(f"cannot join the job's other processes: {_cause(error)}.") from error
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

    def explain(self, error: RuntimeError) -> str | None:
        """Why a collective failed; None if `error` is of another kind. Gloo's errors have no class of their own."""
        text = str(error).lower()
        if self.size == 1 or not (isinstance(error, dist.DistError) or "gloo" in text or "nccl" in text):
            return None
        if re.search("by peer|broken pipe|remote process exit", text):
            return f"another process of the job has gone ({_cause(error)})"
        return f"the job's processes cannot communicate: {_cause(error)}"

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error inside, on any rank, ends all of them with its cause. Nothing inside may communicate."""
        try:
            yield
        except Exception as error:
            mistake = isinstance(error, InputError)
            with suppress(RuntimeError):  # the others have gone already
                self.gather((mistake, f"rank {self.rank}: {error if mistake else _cause(error)}"))
            raise
        for mistake, message in filter(None, self.gather(None)):
            raise InputError(message) if mistake else ConnectionError(message)


def _cause(error: Exception) -> str:
    """An error's text on one line. NCCL puts the place in its source first, and the reason last."""
    text = " ".join(str(error).partition("Exception raised from")[0].split()).rstrip(".") or type(error).__name__
    return text if len(text) <= 600 else f"{text[:200]} ... {text[-400:]}"
