import json
import math
import shlex
import shutil
from types import SimpleNamespace

import pytest
import torch

from gaitscope.cli.main import main
from gaitscope.trainer.run import Run
from gaitscope.trainer.settings import resolve, to_yaml
from gaitscope.trainer.store.events import EventLog, read_seconds
from gaitscope.trainer.study.records import _multiply_adds

GAPS = {20: 9.0, 40: 9.0, 60: 1.0, 80: math.nan, 100: 2.0}
pytestmark = pytest.mark.usefixtures("no_charts")


def make_run(folder, seed=0, status="finished", **settings):
    """A run's folder with known figures."""
    folder.mkdir(parents=True)
    config = resolve({"seed": seed, "iterations": 100, "num_envs": 10, "run_dir": str(folder)} | settings)
    (folder / "config.yaml").write_text(to_yaml(config))
    (folder / "run.json").write_text('{"format_version": 1}')
    log = EventLog(folder, {}, 1)
    for iteration in range(1, 101):
        log.add(iteration, {"train/reward": 0.5})
    for iteration, gap in GAPS.items():
        scalars = {"rank/gap": gap + seed, "features/actor_rank": iteration, "jitter/joint": 0.25}
        log.add(iteration, scalars)
    log.close()
    summary = {"format_version": 1, "status": status, "iteration": 100, "steps": 24_000, "parameters": {"actor": 7}}
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def report(tmp_path, *folders):
    assert main(["report", *map(str, folders), "--output", str(tmp_path / "out" / "r.html")]) == 0
    return json.loads((tmp_path / "out" / "r.json").read_text())


def test_plain_runs_are_grouped_by_config_and_finals_average_the_last_measurements(tmp_path):
    runs = tmp_path / "runs"
    make_run(runs / "a", 0)
    make_run(runs / "b", 1, threads=2, checkpoint_every=50)
    make_run(runs / "c", 0, policy="simba")
    make_run(runs / "d", 0, policy="simba", ppo={"epochs": 17})
    found = report(tmp_path, runs, runs / "a")
    epochs = resolve({}).ppo.epochs
    assert {run["name"]: run["arm"] for run in found["runs"]} == {
        "a": f"mlp ppo.epochs={epochs}",
        "b": f"mlp ppo.epochs={epochs}",
        "c": f"simba ppo.epochs={epochs}",
        "d": "simba ppo.epochs=17",
    }
    second = found["runs"][1]
    assert (second["steps"], second["parameters"]) == (24_000, {"actor": 7})
    figures = ("rank/gap", "features/actor_rank", "jitter/joint")
    assert [second["final"][name] for name in figures] == [2.5, 80, 0.25]


def test_the_page_lists_the_settings_that_name_the_arms(tmp_path):
    make_run(tmp_path / "runs" / "a", task={"rewards": {"action_rate": 0}})
    make_run(tmp_path / "runs" / "b", task={"rewards": {"action_rate": -0.5}}, iterations=101)
    report(tmp_path, tmp_path / "runs")
    table = (tmp_path / "out" / "r.html").read_text(encoding="utf-8").split('id="differing"')[1].split("</table>")[0]
    assert all(f">{text}<" in table for text in ("iterations", "101", "task.rewards.action_rate", "0.0", "-0.5"))


STRICT = """
import gaitscope

@gaitscope.task
class Strict(gaitscope.Task):
    class Settings(gaitscope.Task.Settings):
        episode_seconds = 0.1
        rewards = {"upright": -1.0}

    @classmethod
    def test(cls, policy, setup, seed=0):
        return super().test(policy, setup, seed) | {"failures": ["it draws too much current"]}
"""


def test_the_printed_command_tests_a_run_and_its_tasks_failures_count(tmp_path, run_python):
    (module := tmp_path / "strict.py").write_text(STRICT)
    words = ["iterations=1", "num_envs=8", "threads=1", "evaluate=false", "diagnostics.enabled=false"]
    assert main(["train", *words, f"modules={module}", "task.name=strict", f"run_dir={tmp_path / 'a b'}"]) == 0
    found = report(tmp_path, tmp_path / "a b")
    assert found["runs"][0]["verdict"] == "not tested" and found["recommendation"]["run"] is None
    main(shlex.split(found["caveats"][0].partition("to test it: gaitscope ")[2]))
    # In a new process, which has not run the module.
    printed = run_python("-c", "from gaitscope.cli.main import main; main()", "report", tmp_path / "a b").stdout
    assert "fails its test: it draws too much current" in printed and "Deploy" not in printed


def test_only_a_stored_verdict_of_a_checkpoint_that_exists_is_reported(tmp_path, train_tiny):
    for seed, name in enumerate("ab"):
        assert train_tiny(tmp_path / name, f"seed={seed}", "amp.weight=0", "checkpoint_every=1", "ppo.steps=128") == 0
    road = {"roadworthy": True, "push_margin": 2.5, "road": {"skipped": None, "failures": []}}
    steady = [{"fell": False, "error_over_bound": errors} for errors in ([0.2, 0.7, 0.1], [0.4, 0.3, 0])]
    road["road"] |= {"steady": steady, "costs": {"touchdown_speed": 0.6}}
    road |= {"highest_step": {"up": 0.12, "down": 0.15}, "shake_margin": 0.08}
    run = Run.open(tmp_path / "a")
    run.record(run.checkpoint(), {"walks": True, "failures": [], "jitter": 7.0} | road)
    found = report(tmp_path, run.folder)
    assert (found["recommendation"]["checkpoint"], found["runs"][0]["final"]["jitter/joint"]) == (2, 7)
    margins = {"steady_error": 0.7, "touchdown_speed": 0.6, "highest_step_down": 0.15, "shake_margin": 0.08}
    assert margins.items() <= found["runs"][0]["final"].items() and margins.keys() <= set(found["measures"])

    found = report(tmp_path, run.folder, tmp_path / "b")
    assert [own["final"].get("push_margin") for own in found["runs"]] == [2.5, None]
    assert all(own["final"]["jitter/joint"] < 1 for own in found["runs"])  # that of training, in both

    run.checkpoints()[2].unlink()
    assert report(tmp_path, run.folder)["recommendation"]["run"] is None
    shutil.rmtree(run.checkpoint_folder)
    assert "a cannot be tested or deployed" in " ".join(report(tmp_path, run.folder)["caveats"])


def test_a_study_keeps_its_names_and_order_and_leaves_out_unfinished_runs(tmp_path):
    make_run(tmp_path / "s" / "zebra" / "seed_0")
    make_run(tmp_path / "s" / "ant" / "seed_0", policy="simba")
    make_run(tmp_path / "s" / "ant" / "seed_1", 1, "interrupted", policy="simba")
    (tmp_path / "s" / "study.json").write_text('{"format_version": 1, "arms": ["zebra", "ant"]}')
    assert main(["report", str(tmp_path / "s")]) == 0
    found = json.loads((tmp_path / "s" / "report.json").read_text())
    assert [run["name"] for run in found["runs"]] == ["zebra/seed_0", "ant/seed_0"]
    assert "Left out, as unfinished: ant/seed_1." in found["caveats"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing"], "does not exist"),
        (["a", "copy"], "count twice"),
        (["a", "--output", "r.pdf"], "must end in .html"),
        (["a", "--output", "a/summary.html"], "summary.json exists"),
        (["a", "--measures", "chatter,passed"], "always tested"),
        (["future"], "newer than"),
    ],
)
def test_mistakes_get_one_message(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "copy", "future"):
        make_run(tmp_path / name)
    (tmp_path / "future" / "study.json").write_text('{"format_version": 99}')
    assert main(["report", *words]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.rglob("*.html"))


@pytest.mark.parametrize("beyond", [0, 5], ids=["between records", "inside one"])
def test_a_log_that_was_cut_short_gets_a_warning_and_a_caveat(tmp_path, capsys, beyond):
    (file,) = make_run(tmp_path / "a").glob("events*")
    data, at = file.read_bytes(), 0
    for _ in range(2 + 10):
        at += 16 + int.from_bytes(data[at : at + 8], "little")
    file.write_bytes(data[: at + beyond])
    caveats = " ".join(report(tmp_path, tmp_path / "a")["caveats"])
    assert "holds 10 of its 100 iterations" in caveats and ("cut short" in caveats) == bool(beyond)
    assert "warning: The log of a holds 10 of its 100" in capsys.readouterr().err


def test_wall_time_goes_on_across_starts_without_the_pause(tmp_path, monkeypatch):
    kept, now = {}, [0]
    monkeypatch.setattr("gaitscope.trainer.store.events.time", SimpleNamespace(time=lambda: now[0]))
    for opened, times in ((100, {1: 103, 2: 105}), (900, {3: 904})):
        now[0] = opened
        log = EventLog(tmp_path, kept, min(times))
        for iteration, now[0] in times.items():
            log.add(iteration, {"train/reward": 0.5})
        kept = log.lengths()
        log.close()
    assert read_seconds(tmp_path) == {0: 0, 1: 3, 2: 5, 3: 9}


def test_a_users_network_costs_double_only_if_it_is_mirrored_whatever_its_layers_are_called():
    weights = {"mlp.network.0.weight": torch.zeros(4, 3), "mlp.network.0.bias": torch.zeros(4)}
    assert [_multiply_adds(weights, mirror) for mirror in (False, True)] == [12, 24]
