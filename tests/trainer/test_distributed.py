"""Two processes on loopback. Most tests start the ranks as two machines would: no launcher ends one for the other."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from gaitscope.trainer.run import Run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

# Named in `modules`: each rank stores its state after every iteration, and one dies where it is told to.
SPY = """
import os, signal, torch
from gaitscope.trainer.algorithms.ppo import PPO

def update(learner, update=PPO.update):
    rank = os.environ["RANK"]
    if os.environ.get("DIE_AT") == f"{rank}:{learner.iteration}":
        os.kill(os.getpid(), signal.SIGKILL)
    scalars = update(learner)
    torch.save([learner.state_dict(), learner.rollout.actor_obs], f"rank{rank}.pt")
    return scalars

PPO.update = update
"""
# One pair of processes tries several commands, since starting it is what takes the time.
COMMANDS = """
import json, os, sys
from gaitscope.cli.main import main
for port, words in json.loads(sys.argv[1]):
    os.environ["MASTER_PORT"] = port
    print("status", main(["train", *words]), flush=True)
"""
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [str(server.getsockname()[1]) for server in sockets]
    for server in sockets:
        server.close()
    return ports


def two_machines(folder, commands, **variables):
    """`commands` are pairs: the words of rank 0 and of rank 1. Returns each rank's output."""
    ports, processes = free_ports(len(commands)), []
    for rank in range(2):
        own = json.dumps([(port, pair[rank]) for port, pair in zip(ports, commands, strict=True)])
        environment = os.environ | LOOPBACK | variables | {"RANK": str(rank), "WORLD_SIZE": "2"}
        options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen([sys.executable, "-c", COMMANDS, own], text=True, **options))
    try:
        return [process.communicate(timeout=500)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def words(tiny_words):
    return tiny_words("iterations=4", "checkpoint_every=2", "amp.warm_start=1", "modules=spy.py")


@pytest.fixture(scope="module")
def job(tmp_path_factory, words):
    """The folder in which `torchrun` has trained."""
    folder = tmp_path_factory.mktemp("job")
    (folder / "spy.py").write_text(SPY)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *launcher, f"--master-port={free_ports(1)[0]}", "-m", "gaitscope.trainer", "train"]
    result = subprocess.run([*command, *words], cwd=folder, env=os.environ | LOOPBACK, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("Finished") == 1, result.stdout + result.stderr
    return folder


def test_ranks_stay_equal_and_one_writes(job, differences, run_outcome):
    (first, seen_first), (second, seen_second) = (torch.load(job / f"rank{rank}.pt") for rank in range(2))
    assert not differences(first, second) and not torch.equal(seen_first, seen_second)
    assert first["amp"]["discriminator"]["normalizer.count"] > 0
    (folder,) = (job / "runs").iterdir()
    outcome = run_outcome(folder)
    assert not differences(first, outcome["learner"]) and outcome["summary"]["steps"] == 2 * 4 * 8 * 8
    assert [step for step, _ in outcome["log"]["train/reward"]] == [1, 2, 3, 4]


def test_a_killed_rank_ends_the_job_with_a_checkpoint_that_resumes(job, words, tmp_path, differences, run_outcome):
    (tmp_path / "spy.py").write_text(SPY)
    survivor, _ = two_machines(tmp_path, [[[*words, "run_dir=run"]] * 2], DIE_AT="1:3")
    assert "another process of the job has gone" in survivor and "status 1" in survivor, survivor
    assert list(Run.open(tmp_path / "run").checkpoints()) == [0, 2]

    resume, new = ["--resume", "run", "--trust"], [word for word in words if not word.startswith("modules")]
    commands = [
        (new, [*new, "sed=1"]),
        (new, [*new, "robot=missing.xml"]),
        ([*new, "run_dir=run"], new),
        (new, [*new, "seed=1"]),
        (resume, resume),
    ]
    for output in two_machines(tmp_path, commands):
        assert [line[7:] for line in output.splitlines() if line.startswith("status ")] == list("22220"), output
        for cause in ("unknown key 'sed'", "missing.xml does not exist", "already holds a run", "'seed' differs"):
            assert cause in output
    assert not (tmp_path / "runs").exists()
    assert not differences(run_outcome(next((job / "runs").iterdir())), run_outcome(tmp_path / "run"))
