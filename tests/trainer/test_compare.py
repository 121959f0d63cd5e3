import csv
import json
import signal
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from gaitscope.cli.main import main
from gaitscope.motion import generate_clips, save_clip
from gaitscope.robots import load_robot
from gaitscope.trainer.run import Run
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.study import local, schedule
from gaitscope.trainer.study.conduct import share_cores
from gaitscope.trainer.study.plan import read_study

TINY = {"iterations": 2, "num_envs": 16, "amp": {"weight": 0}, "evaluate": False, "diagnostics.pictures_every": 0}
ARMS = {"mlp": {"policy": "mlp"}, "simba": {"policy": "simba", "network.width": 16}}
pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**sections):
        content = {"seeds": 1, "settings": TINY, "arms": ARMS} | sections
        (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return "tiny.yaml"

    return write


def test_default_study_is_mlp_against_simba_seed_by_seed():
    jobs = read_study(None, ["seeds=[4,7]", "ppo.epochs=7"]).jobs("float32")
    assert [job.folder.as_posix() for job in jobs] == [
        f"runs/from_random_weights/{arm}/seed_{seed}" for seed in (4, 7) for arm in ("mlp", "simba")
    ]
    assert [(job.config.network.kind, job.config.seed) for job in jobs[1:3]] == [("simba", 4), ("mlp", 7)]
    assert {(job.config.ppo.epochs, job.config.amp.warm_start) for job in jobs} == {(7, 0)}


def test_settings_extend_configs_and_interpolate_with_each_jobs_own_seed(study, tmp_path):
    (tmp_path / "base.yaml").write_text("{ppo.epochs: 7, seed: 9, ppo.minibatches: '${ppo.epochs}'}")
    settings = TINY | {"extends": ["rough", "base.yaml"], "amp": {"weight": 0}, "task.terrain.kinds": ["rough"]}
    arms = {"a": {"ppo.epochs": 3}, "b": {"network.hidden": ["1${seed}"]}}
    jobs = read_study(study(seeds=2, settings=settings, arms=arms)).jobs("float32")
    assert [(c.seed, c.ppo.minibatches) for c in (job.config for job in jobs)] == [(0, 3), (0, 7), (1, 3), (1, 7)]
    assert [job.config.network.hidden for job in jobs[1::2]] == [[10], [11]]
    assert {(job.config.task.terrain.resolution, job.config.iterations) for job in jobs} == {(0.03, 2)}


def test_budgets_count_steps_not_iterations(study):
    arms = read_study(study(arms={"long": {"iterations": 4, "num_envs": 8}, "wide": None})).arms
    assert [(config.iterations, config.num_envs) for config in arms.values()] == [(4, 8), (2, 16)]


@pytest.mark.parametrize(
    ("sections", "words", "message"),
    [
        (
            {"arms": ARMS | {"last": {"ppo.epoks": 3}}},
            [],
            "arm 'last': unknown key 'ppo.epoks'; did you mean 'ppo.epochs'",
        ),
        ({"arms": ARMS | {"last": {"network.blocks": 3}}}, [], "arm 'last': 'network.blocks' has no effect"),
        ({"arms": ARMS | {"last": {"task.rewards.uprigt": 1}}}, [], "upright"),
        ({"arms": ARMS | {"last": {"num_envs": 32}}}, [], "budgets differ (mlp 768, simba 768, last 1,536"),
        ({"arms": {"a": {"policy": "mlp"}, "b": {"policy": "simba"}}}, ["policy=mlp"], "the same settings"),
        ({"arms": {"../up": {}}}, [], "cannot name a folder"),
        ({"arms": {"A": {}, "a": {}}}, [], "only in case"),
        ({"arms": ["mlp"]}, [], "needs `arms`"),
        ({"arms": {"a": {"modules": ["mine.py"]}}}, [], "--trust"),
        ({"seed": 3}, [], "did you mean 'seeds'"),
        ({}, ["seed=1"], "takes `seeds`"),
        ({}, ["seeds=[1,1]"], "twice"),
        ({}, ["seeds=0"], "count from 1"),
        ({}, ["run_dir=."], "holds no study"),
        ({"measures": ["chater"]}, [], "did you mean 'chatter'"),
        ({}, ["measures=[chatter,3]"], "must be a list"),
        ({"baseline": "mpl"}, [], "Valid: mlp, simba"),
        ({}, ["seconds=60"], "leave 'iterations' out"),
        ({}, ["seconds=soon"], "training time"),
        ({}, ["--ablate", "mlp"], "name a SimBa's arm"),
        ({}, ["--jobs", "0"], "1 or more"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(study, tmp_path, capsys, sections, words, message):
    assert main(["compare", study(**sections), *words]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.yaml"]


def test_an_ablation_takes_each_part_away_from_one_arm(study):
    planned = read_study(study(), ablate="simba")
    networks = {arm: config.network for arm, config in planned.arms.items()}
    assert {arm: (own.width, own.normalize, own.layer_norm, own.residual) for arm, own in networks.items()} == {
        "simba": (16, True, True, True),
        "no_normalizer": (16, False, True, True),
        "no_layer_norm": (16, True, False, True),
        "no_residual": (16, True, True, False),
    }
    assert (planned.folder.name, planned.manifest.design.baseline) == ("tiny_simba_ablation", "simba")


def test_the_papers_study_has_its_network_and_optimiser():
    config = read_study("paper_spot_small", ["robot=quadruped"]).arms["simba"]
    assert (config.network.width, config.network.blocks, config.ppo.optimizer, config.ppo.anneal) == (256, 1, "adam", 0)


def test_unknown_study_gets_the_nearest(capsys):
    assert main(["compare", "mlp_vs_simbo"]) == 2
    assert "did you mean 'mlp_vs_simba'" in capsys.readouterr().err


def test_cores_are_shared_without_oversubscription():
    assert share_cores(2, 6, 1, None) == (2, 1)
    assert share_cores(16, 6, 1, None) == (6, 2)
    assert share_cores(16, 6, 8, None) == (2, 8)
    assert share_cores(16, 6, 1, 1) == (1, 16)
    assert share_cores(16, 6, 1, None, gpus=2) == (2, 8)


def test_jobs_start_in_order_and_fill_the_slots(study, monkeypatch):
    monkeypatch.setattr(schedule, "_POLL", 0)
    jobs, started, live, peaks = read_study(study(seeds=3)).jobs("float32"), [], set(), []

    def start(job):
        started.append(job)
        if job is jobs[1]:
            raise OSError("no room")
        live.add(job.name)
        peaks.append(len(live))
        return SimpleNamespace(poll=lambda: live.remove(job.name) or (-9 if job is jobs[2] else 0))

    assert schedule.run_jobs(jobs, 2, start).failed == jobs[1:3]
    assert started == jobs and max(peaks) == 2


def test_a_study_survives_a_failure_goes_on_and_refuses_changes(study, tmp_path, monkeypatch, capsys):
    folder, command = tmp_path / "runs" / "tiny", ["compare", study(), "--jobs", "2"]
    (obstacle := folder / "simba" / "seed_0" / "notes.txt").parent.mkdir(parents=True)
    obstacle.write_text("mine")
    (folder / "study.json").write_text('{"format_version": 1, "arms": []}')
    assert main(command) == 1
    assert "simba/seed_0 failed: run_dir" in capsys.readouterr().out
    report = json.loads((folder / "report.json").read_text())
    assert list(report["arms"]) == ["mlp"] and "Left out, as unfinished: simba/seed_0." in report["caveats"]

    obstacle.unlink()
    workers, new_worker = [], local._Worker
    monkeypatch.setattr(local, "_Worker", lambda *arguments: workers.append(new_worker(*arguments)) or workers[-1])
    assert main([*command, "iterations=3", "--jobs", "1"]) == 0
    assert [worker.process.returncode for worker in workers] == [0]  # one process did both, and has ended
    resumed, started = ((folder / arm / "seed_0.log").read_text() for arm in ARMS)
    assert "from iteration 2 of 3" in resumed and "with simba" in started and "simba" not in resumed
    for row in (rows := list(csv.DictReader((folder / "report.csv").read_text().splitlines()))):
        reward = read_scalars(folder / row["run"])["train/reward"]
        assert list(reward) == [1, 2, 3] and int(row["steps"]) == 3 * 16 * 24
        assert float(row["train/reward"]) == pytest.approx((reward[2] + reward[3]) / 2)
        assert 0 < float(row["train/seconds"]) < Run.open(folder / row["run"]).summary()["seconds"]
    assert [row["arm"] for row in rows] == ["mlp", "simba"]
    layout = Run.open(folder / "simba" / "seed_0").layout
    weights = 16 * layout.actor.size + 2 * 16 * 64 + 16 * layout.action.size
    assert float(rows[1]["inference/multiply_adds"]) == 2 * weights  # for the robot, and for its mirror image

    logs = [log.read_bytes() for log in folder.glob("*/*.log")]
    assert main([*command, "iterations=3"]) == 0
    assert main([*command, "iterations=3", "seeds=[5]", "ppo.epochs=9"]) == 2
    assert "was trained with ppo.epochs=" in capsys.readouterr().err
    assert main(command) == 2
    assert "has done 3 already" in capsys.readouterr().err
    assert [log.read_bytes() for log in folder.glob("*/*.log")] == logs


def test_a_study_on_clips_and_previews_can_be_started_again(study, tmp_path, run_jobs_here, monkeypatch, capsys):
    run_jobs_here(monkeypatch)
    (clip,) = generate_clips(load_robot("quadruped"), "trot", np.array([[0.6, 0, 0]]), seconds=2)
    save_clip(clip, tmp_path / "clips" / "trot.npz")
    (tmp_path / "clips" / "trot.png").write_bytes(b"\x89PNG\0")
    command = ["compare", study(arms={"styled": {"amp": {"weight": 0.4, "clips": "clips", "warm_start": 0}}})]
    assert main(command) == 0
    assert Run.open(tmp_path / "runs" / "tiny" / "styled" / "seed_0").config.task.stride.period
    assert main(command) == 0 and "All 1 jobs" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--ray"]], ids=["local", "ray"])
def test_ctrl_c_saves_the_running_job_and_starts_no_other(study, tmp_path, monkeypatch, flags):
    if flags:
        # Ray reads these as it is imported. They keep it on the loopback interface, and silent.
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        pytest.importorskip("ray")
    run, ended = tmp_path / "runs" / "tiny" / "mlp" / "seed_0", threading.Event()

    def interrupt():
        while not ended.is_set() and not read_scalars(run).get("train/reward"):
            time.sleep(0.1)
        if not ended.is_set():
            signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        assert main(["compare", *flags, study(), "iterations=1000", "checkpoint_every=1000", "--jobs", "1"]) == 130
    finally:
        ended.set()
    summary = json.loads((run / "summary.json").read_text())
    assert summary["status"] == "interrupted" and 0 < summary["iteration"] < 1000
    assert (run / "checkpoints" / f"iteration_{summary['iteration']:06d}.pt").is_file()
    assert not (run.parents[1] / "simba").exists()


def test_missing_ray_names_the_extra(study, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["compare", study(), "--ray", "auto"]) == 2
    assert "pip install ray" in capsys.readouterr().err


def test_a_grid_crosses_its_values_with_each_other_and_with_the_arms(study, capsys):
    arms = read_study(study(arms=None, grid={"ppo.epochs": [2, 5], "policy": ["mlp", "simba"]})).arms
    assert {name: (config.ppo.epochs, config.network.kind) for name, config in arms.items()} == {
        f"epochs={epochs} {kind}": (epochs, kind) for epochs in (2, 5) for kind in ("mlp", "simba")
    }
    assert list(read_study(study(grid={"ppo": {"lam": [0.5]}})).arms) == ["mlp lam=0.5", "simba lam=0.5"]
    for grid, message in [
        ({"ppo.epochs": list(range(1, 34))}, "66 arms"),
        ({"policy": ["mlp"]}, "keep one"),
        ({"seed": 1}, "a list"),
    ]:
        assert main(["compare", study(grid=grid)]) == 2 and message in capsys.readouterr().err
