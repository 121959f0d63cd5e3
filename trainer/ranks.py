"""The processes that train one policy under `torchrun`."""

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
