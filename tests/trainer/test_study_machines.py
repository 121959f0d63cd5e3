"""Where a study's jobs run, against stand-ins for GPUs and for Ray."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gaitscope.trainer.settings import with_values
from gaitscope.trainer.study import cluster, local
from gaitscope.trainer.study.plan import read_study


@pytest.fixture
def jobs(tmp_path):
    words = ["device=cuda", "amp.weight=0", "seeds=2", f"run_dir={tmp_path}"]
    return read_study("mlp_vs_simba", words).jobs("float32")


def test_each_job_gets_a_gpu_that_is_free(jobs, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setattr(local, "LocalProcess", lambda job, cores, gpu, _: SimpleNamespace(gpu=gpu, poll=lambda: None))
    machine = local.ThisMachine()
    assert [machine.gpus(devices) for devices in (["cuda"], ["cuda:1", "cpu"], ["cpu"])] == [3, 1, 0]
    started = [machine.start(job, 1) for job in jobs[:3]]
    started[1].poll = lambda: 0
    assert [process.gpu for process in (*started, machine.start(jobs[3], 1))] == [f"cuda:{i}" for i in (0, 1, 2, 1)]
    assert local._order(jobs[0], 1, "cuda:2")["changes"]["device"] == "cuda:2"


def test_a_cluster_has_one_precision_and_gets_the_loggers_variables(jobs, monkeypatch):
    monkeypatch.setattr("gaitscope.trainer.machine._has_bfloat16", lambda: True)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(cluster, "RayProcess", lambda ray, job, cores, environment: environment)
    nodes = [{"Alive": True, "Resources": {"CPU": 64, "GPU": 2}}] * 2
    place = cluster.Cluster(SimpleNamespace(nodes=lambda: nodes), {})
    assert place.start(jobs[0], 1)["WANDB_MODE"] == "offline" and "PATH" not in place.start(jobs[0], 1)
    assert place.gpus(["cuda"]) == 4
    config = read_study("mlp_vs_simba", ["amp.weight=0"]).arms["mlp"]
    assert (place.precision(config), local.ThisMachine().precision(config)) == ("float32", "bfloat16")


def test_a_node_gives_its_job_the_variables_and_its_own_gpu(jobs, tmp_path, monkeypatch):
    (tmp_path / "study.json").touch()
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setattr(cluster, "LocalProcess", lambda job, cores, device: (os.environ["WANDB_MODE"], device))
    job = replace(jobs[0], config=with_values(jobs[0].config, {"device": "cuda:3"}))
    (host := cluster._Host()).start(job, 1, os.getcwd(), {"WANDB_MODE": "offline"})
    assert host._process == ("offline", "cuda")
