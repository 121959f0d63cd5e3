import os

import pytest

from gaitscope.sim import BatchEnvPool, _cores, available_cores

V1 = "cpu,cpuacct/cpu.cfs_"


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "200000 100000"}, [8, 2]),
        ("5:memory:/x\n4:cpu,cpuacct:/docker/x", {V1 + "quota_us": "300000\n", V1 + "period_us": "100000\n"}, [3]),
        ("4:cpu,cpuacct:/", {V1 + "quota_us": "-1", V1 + "period_us": "100000"}, []),
        (None, {}, []),
    ],
)
def test_quotas(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership} if membership else files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(_cores.cgroup_quotas(tmp_path)) == quotas


@pytest.mark.parametrize(("quotas", "cores"), [([], 6), ([8, 2.5], 3), ([0.2], 1), ([64], 6)])
def test_the_tighter_of_affinity_and_quota(monkeypatch, walker, quotas, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)), raising=False)
    monkeypatch.setattr(_cores, "cgroup_quotas", lambda root: quotas)
    assert available_cores() == cores
    assert BatchEnvPool(walker(), 4).threads == min(cores, 4)
