"""What needs a GPU or a cluster to go wrong, against stand-ins for both."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch.distributed as dist

from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.trainer import training
from gaitscope.trainer.ranks import Ranks
from gaitscope.trainer.settings import resolve
from gaitscope.trainer.study import cluster, conduct

NCCL = "NCCL error in: NCCLUtils.cpp:94, invalid usage\nLast error:\nDuplicate GPU detected : rank 0 and rank 1"


def test_a_failed_collective_keeps_its_cause():
    ranks = Ranks(0, 2)
    cause = ranks.explain(dist.DistBackendError(NCCL))
    assert "Duplicate GPU detected" in cause and "has gone" not in cause and "\n" not in cause
    assert "has gone" in ranks.explain(RuntimeError("[gloo/transport/tcp/pair.cc:547] Connection closed by peer"))
    assert ranks.explain(RuntimeError("shapes cannot be multiplied")) is None


def test_a_job_that_cannot_be_joined_says_why(monkeypatch, capsys):
    def refuse(*_, **__):
        raise dist.DistBackendError(NCCL)

    monkeypatch.setattr("gaitscope.trainer.ranks.in_job", lambda: True)
    monkeypatch.setattr(dist, "init_process_group", refuse)
    assert main(["train", "robot=never_read.xml"]) == 1 and "Duplicate GPU detected" in capsys.readouterr().err


def test_a_failure_on_one_rank_reaches_the_others(monkeypatch):
    sent = []
    monkeypatch.setattr(Ranks, "gather", lambda _, value: sent.append(value) or sent)
    with pytest.raises(OSError), Ranks(1, 2).together():
        raise OSError("no room")
    with pytest.raises(ConnectionError, match="rank 1: no room"), Ranks(0, 2).together():
        pass


def test_ranks_need_one_kind_of_device():
    def agree(*devices):
        sent = []
        for device in devices:
            training._check_agreement(
                resolve({"device": device}), SimpleNamespace(gather=lambda v: sent.append(v) or sent)
            )

    agree("cuda:0", "cuda:1", "cuda")
    with pytest.raises(InputError, match="'device' differs between ranks 0 and 1"):
        agree("cpu", "cuda")


def test_ray_without_a_gpu_is_refused_at_once(tmp_path, monkeypatch, capsys):
    nodes = [{"Alive": True, "Resources": {"CPU": 64}}, {"Alive": False, "Resources": {"CPU": 4, "GPU": 1}}]
    ray = SimpleNamespace(nodes=lambda: nodes)
    monkeypatch.setattr(conduct, "connected", lambda _: nullcontext(cluster.Cluster(ray, {})))
    assert main(["compare", "device=cuda", f"run_dir={tmp_path}", "--ray", "auto"]) == 2
    assert "no node of Ray has one" in capsys.readouterr().err and not list(tmp_path.iterdir())
    nodes[1]["Alive"] = True
    assert [cluster.Cluster(ray, {}).most_cores(device) for device in ("cpu", "cuda")] == [64, 4]
