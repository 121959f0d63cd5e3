import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from gaitscope.cli import report
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.motion import Clip
from gaitscope.robots import load_robot
from gaitscope.trainer import memory
from gaitscope.trainer.settings import resolve, with_values
from gaitscope.trainer.task_setup import make_setup


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.parametrize(("limit", "column"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_a_limit_of_the_process_counts(robot, limit, column, monkeypatch):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[column]) * resource.getpagesize()
    limits = {getattr(resource, limit): used + 2**30}
    monkeypatch.setattr(resource, "getrlimit", lambda which: (limits.get(which, resource.RLIM_INFINITY),) * 2)
    memory.check_memory(resolve({}), robot)
    with pytest.raises(InputError, match=r"`ulimit` leaves 1\.0; lower .*network\.hidden"):
        memory.check_memory(resolve({"network": {"hidden": [8192] * 4}}), robot)
    with pytest.raises(InputError, match=r"network\.width"):
        memory.check_memory(resolve({"policy": "simba", "network": {"width": 4096}}), robot)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("4:memory:/slurm/job_7/step_0", "memory/slurm/job_7/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_jobs_cgroup_counts(line, file, tmp_path):
    for name, text in {"proc/self/cgroup": f"3:cpu:/\n{line}\n", f"sys/fs/cgroup/{file}": "1048576\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert memory._machine_limit(tmp_path) == 2**20


def test_distilling_counts_the_teachers_lessons_against_slurms_limit(robot, monkeypatch):
    monkeypatch.setattr(memory, "_machine_limit", lambda: 2**40)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1280")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    config = with_values(resolve({}), {"num_envs": 40_000, "amp.warm_start": 0})
    memory.check_memory(config, robot)
    with pytest.raises(InputError, match=r"the SLURM job has 5\.0; lower num_envs, for which distilling"):
        memory.check_memory(with_values(config, {"distill_from": "teacher"}), robot)


def test_the_users_clips_count_at_the_control_rate(robot, monkeypatch):
    monkeypatch.setattr(memory, "_machine_limit", lambda: 2**30)
    clips = [Clip("an hour", 1.0, np.tile(robot.standing_qpos, (3601, 1)), robot.joint_names)]
    memory.check_memory(resolve({"amp": {"clips": "a"}}), robot, clips)
    with pytest.raises(InputError, match=r"amp\.clips"):
        memory.check_memory(resolve({"amp": {"clips": "a"}, "task": {"physics": {"control_rate": 500}}}), robot, clips)


def test_the_estimate_for_clips_errs_low_by_less_than_half(robot):
    config = resolve({"amp": {"generated": 20}, "task": {"physics": {"control_rate": 200}}})
    make_setup(resolve({"amp": {"generated": 1}}), robot, [])  # loads the kernels
    tracemalloc.start()
    try:
        make_setup(config, robot, [])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimated = sum(size for keys, size in memory.estimate(config, robot).items() if "amp.generated" in keys)
    assert 0.5 < estimated / peak < 1


def test_an_allocation_that_fails_all_the_same_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr(report, "run", lambda _: torch.empty(2**58, dtype=torch.uint8))
    assert main(["report", "."]) == 1
    assert capsys.readouterr().err.startswith("gaitscope: out of memory")
