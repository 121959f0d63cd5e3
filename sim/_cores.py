"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def available_cores() -> int:
    """The cores allowed by CPU affinity and by the container's quota (cgroup v1 or v2), rounded up. At least 1."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.ceil(min([cores, *cgroup_quotas(Path("/"))])))


def cgroup_quotas(root: Path) -> Iterator[float]:
    """Each CPU quota, in cores, of this process's cgroups and their ancestors, in the file system at `root`."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for mount in {controllers, "cpu"} if controllers else {""}:
            # A container often sees its own group at the top of the mount, and the host's path does not exist.
            for folder in (root / "sys/fs/cgroup" / mount / part for part in (group, *group.parents)):
                files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
                words = " ".join(_read(folder / name) for name in files).split()
                if len(words) == 2 and all(word.isdigit() and int(word) > 0 for word in words):
                    yield int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
