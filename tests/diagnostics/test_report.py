import csv
import html
import json
import math
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from gaitscope.diagnostics import RunRecord, compare_runs, write_report
from gaitscope.diagnostics.report.wording import to_uncertainty
from gaitscope.diagnostics.stats import correlation, holm


def arm(name, gap, jitter, rng, seeds=4):
    steps, runs = np.arange(1, 31) * 1e5, []
    for seed in range(seeds):
        curves = {"rank/gap": (steps, rng.normal(gap, 0.2) + rng.normal(0, 0.1, 30))}
        final = {"velocity_rmse": rng.normal(0.2, 0.01), "jitter": rng.normal(jitter, 0.002), "walks": True}
        runs.append(RunRecord(f"{name}-{seed}", name, seed, {"actor": 36108}, curves, final))
    return runs


def rows(page):
    """The cells of every table's rows, by the row's name."""
    found = re.findall(r'<tr><th scope="row">(.*?)</th>(.*?)</tr>', page)
    return {html.unescape(name): re.findall(r">([^<]*)</td>", cells) for name, cells in found}


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    return arm("mlp", -0.3, 0.06, rng) + arm("simba", 2.1, 0.02, rng)


def test_verdict_names_planted_differences_only(runs):
    found = compare_runs(runs)
    assert found.verdict[0] == "The arms differ in swing-stance gap and jitter."
    assert any(line.startswith("simba has a lower jitter than mlp") for line in found.verdict)
    assert "The seeds cannot tell the arms apart in tracking error." in found.verdict
    assert "a larger gap goes with less jitter" in found.gap_and_jitter
    assert "same arm, no relation shows" in found.gap_and_jitter
    assert found.caveats == []


def test_a_gap_that_comes_from_standing_robots_alone_is_no_verdict(runs):
    moving = [replace(run, final={**run.final, "rank_moving/gap": 0.1 * run.seed}) for run in runs]
    assert compare_runs(moving).verdict[0] == "The arms differ in jitter."
    starved = [replace(run, final={**run.final, "rank_moving/gap": math.nan, "chatter": run.seed}) for run in runs]
    assert compare_runs(starved).measures == ["velocity_rmse", "chatter"]  # neither the plain gap nor jitter stands in


def test_runs_of_different_tasks_are_named_as_such(runs):
    mixed = [replace(run, settings={"task.name": "getup" if run.arm == "mlp" else "velocity"}) for run in runs]
    assert "different tasks, whose tests do not compare: getup and velocity" in compare_runs(mixed).caveats[0]


def test_statistics_match_scipy(runs):
    found, values = compare_runs(runs[1:]), [run.final["jitter"] for run in runs]
    contrast, oracle = found.contrasts[-1], stats.ttest_ind(values[4:], values[1:4], equal_var=False)
    assert (contrast.difference.low, contrast.difference.high) == pytest.approx(oracle.confidence_interval())
    assert contrast.p_value == pytest.approx(oracle.pvalue)
    mean = found.arms["simba"]["jitter/joint"]
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(values[4:], 0).confidence_interval())
    r, p = stats.pearsonr([run.figures["rank/gap"] for run in runs[1:]], values[1:])
    assert f"r = {r:+.2f}, p = {p:.2g}" in found.gap_and_jitter
    assert holm([0.01, 0.04, math.nan, 0.03]) == pytest.approx([0.03, 0.06, math.nan, 0.06], nan_ok=True)


def test_equal_arms_are_rarely_told_apart():
    rng = np.random.default_rng(0)
    studies = [[run for name in "abc" for run in arm(name, 0, 0.02, rng, seeds=3)] for _ in range(200)]
    assert np.mean(["cannot tell" in compare_runs(study).verdict[0] for study in studies]) >= 0.93


def test_weak_evidence_is_said_to_be_weak(runs):
    short = replace(runs[4], curves={"rank/gap": ([1e5, 2e5], [1.0, math.nan])}, final={"walks": False})
    found = compare_runs([runs[0], short])
    assert "at least two per arm" in found.verdict[0]
    for words in ("Budgets are unequal", "only one seed", "does not walk in 1 of 1", "not measured in 1 of 1"):
        assert words in " ".join(found.caveats)


def test_learning_is_charted_against_wall_time_and_equal_time_is_a_fair_budget(tmp_path):
    def run(arm, steps, seconds):
        curves = {"train/reward": ([1, steps], [0, 1]), "train/seconds": ([0, steps], [0, seconds])}
        return RunRecord(arm, arm, 0, curves=curves)

    found = write_report([run("a", 9e6, 800), run("b", 2e6, 780)], tmp_path / "r.html")
    assert "about equal training time, from 780 to 800 s" in found.caveats[0]
    ticks = "".join(ElementTree.parse(tmp_path / "r_figures" / "time_train_reward.svg").getroot().itertext()).split()
    assert "800" in ticks and "8M" not in ticks
    assert "Budgets are unequal" in compare_runs([run("a", 9e6, 800), run("b", 2e6, 600)]).caveats[0]


def test_files_hold_the_data_and_text_stays_text(runs, tmp_path):
    name = '=1+1<script src="x.js"></script>'
    runs = [replace(run, name=name, arm=name + run.arm, alarms=[name]) for run in runs]
    runs[0] = replace(runs[0], final={name: math.nan})
    write_report(runs, tmp_path / "out" / "r.html", title=name)
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.extend([tag, *dict(attributes)])
    parser.feed((tmp_path / "out" / "r.html").read_text(encoding="utf-8"))
    assert not {"script", "src", "href"} & set(elements)
    assert elements.count("svg") == 5 and elements.count("title") == 1 + 7 + 8 + 7 + 7  # Each seed is named.
    table = list(csv.DictReader((tmp_path / "out" / "r.csv").read_text(encoding="utf-8").splitlines()))
    assert table[1]["run"] == "'" + name and float(table[1]["jitter/joint"]) == runs[1].final["jitter"]
    assert float(table[1]["rank/gap"]) == pytest.approx(runs[1].curves["rank/gap"][1][23:].mean())
    data = json.loads((tmp_path / "out" / "r.json").read_text(), parse_constant=pytest.fail)
    assert data["version"] == 1 and data["runs"][0]["final"][name] is None


def test_bare_runs_still_make_a_page(tmp_path):
    curves = {"rank/gap": ([], []), "train/reward": ([0], [1.0]), "jitter/joint": ([1, 2], [math.nan, math.nan])}
    write_report([RunRecord("a", "mlp", 0), RunRecord("b", "mlp", 1, curves=curves)], tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "nothing is compared" in page and "nan" not in page


def test_only_a_report_is_overwritten(runs, tmp_path):
    for _ in range(2):
        write_report(runs, tmp_path / "r.html")
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(FileExistsError, match=r"summary\.json"):
        write_report(runs, tmp_path / "summary.html")
    assert (tmp_path / "summary.json").read_text() == "{}"
    with pytest.raises(ValueError, match="count twice"):
        write_report(runs + runs[:1], tmp_path / "r.html")


def test_correlation_within_arms_is_that_of_a_regression_with_an_intercept_for_each():
    x, y = np.random.default_rng(0).normal(size=(2, 3, 4))
    design = np.column_stack([x.ravel(), np.eye(3).repeat(4, axis=0)])
    weights, residual = np.linalg.lstsq(design, y.ravel())[:2]
    t = weights[0] / math.sqrt(residual[0] / 8 * np.linalg.inv(design.T @ design)[0, 0])
    _, p = correlation([list(zip(a, b, strict=True)) for a, b in zip(x, y, strict=True)])
    assert p == pytest.approx(2 * stats.t.sf(abs(t), 8))


def test_the_verdict_reads_tapered_jitter_where_every_run_has_it(runs):
    noise = np.random.default_rng(1).normal(1e-3, 1e-4, 4)
    tapered = [replace(run, final=run.final | {"jitter/joint_hann": noise[run.seed]}) for run in runs]
    found = compare_runs(tapered)
    assert found.verdict[0] == "The arms differ in swing-stance gap." and found.contrasts[-1].figure.endswith("hann")
    assert compare_runs([*tapered[:-1], runs[-1]]).verdict == compare_runs(runs).verdict
    in_training = [replace(run, curves=run.curves | {"jitter/joint_hann": ([3e6], [1e-3])}) for run in runs]
    assert compare_runs(in_training).verdict == compare_runs(runs).verdict


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [
        (0.12345, 0.04, "0.12"),
        (0.12345, 0.014, "0.123"),
        (0.1, 0.0021, "0.1000"),
        (12345.0, 460.0, "12,300"),
        (-0.004, 0.5, "0.0"),
        (0.12345, math.nan, "0.123"),
        (0.12345, 1e-17, "0.123"),
    ],
)
def test_numbers_are_rounded_to_their_uncertainty(value, uncertainty, text):
    assert to_uncertainty(value, uncertainty) == text


def test_the_page_names_its_conditions_and_the_figures_stand_alone(tmp_path):
    name = r"_$\frac$ & 5%"  # Neither mathematics, nor LaTeX, nor hidden from a legend.
    runs = [
        RunRecord(
            f"{arm}{seed}",
            arm,
            seed,
            curves={"train/tracking_error": ([1, 2], [0.5, 0.2])},
            final={"velocity_rmse": 0.2 + 0.01 * seed},
            robot="go2",
            control_hz=hz,
            settings={"ppo.epochs": hz // 25, "ppo.gamma": 0.99},
        )
        for arm, hz in ((name, 50), ("fast", 100))
        for seed in range(3)
    ]
    found = write_report(runs, tmp_path / "r.html")
    assert "mix control rates of 50 and 100 Hz" in found.caveats[0] and compare_runs(runs[:3]).caveats == []
    page, folder = (tmp_path / "r.html").read_text(encoding="utf-8"), tmp_path / "r_figures"
    assert "Robot: go2." in page and rows(page)["ppo.epochs"] == ["2", "4"] and rows(page)["ppo.gamma"] == ["0.99"]
    assert "0.210 ± 0.025" in page  # 4.303 × 0.01 / √3
    for file in ("curve_train_tracking_error.svg", "final_velocity_rmse.svg"):
        assert name in "".join(ElementTree.parse(folder / file).getroot().itertext())
    table = (folder / "table.tex").read_text()
    assert r" & \_\$\textbackslash{}frac\$ \& 5\% & fast \\" in table and r"better) & 0.210 $\pm$ 0.025 &" in table

    (folder / "final_velocity_rmse.pdf").write_text("mine")
    with pytest.raises(FileExistsError, match=r"final_velocity_rmse\.pdf"):
        write_report(runs, tmp_path / "r.html", figure_format="pdf")
    (folder / "final_velocity_rmse.pdf").rename(folder / "mine.svg")
    write_report(runs, tmp_path / "r.html", figure_format="pdf")
    assert (folder / "final_velocity_rmse.pdf").read_bytes().startswith(b"%PDF")
    assert [file.name for file in folder.glob("*.svg")] == ["mine.svg"]


def test_many_arms_are_compared_with_the_first(tmp_path):
    runs = [RunRecord("", f"a{i}", seed, final={"velocity_rmse": i + seed / 9}) for i in range(65) for seed in (0, 1)]
    found = write_report(runs[:20], tmp_path / "r.html")
    assert [(c.baseline, c.arm) for c in found.contrasts] == [("a0", f"a{i}") for i in range(1, 10)]
    with pytest.raises(ValueError, match="at most 64 arms"):
        compare_runs(runs)


def test_cells_say_how_many_seeds_have_a_figure_and_what_was_not_tested(tmp_path):
    walker, faller = {"roadworthy": True, "push_margin": 2.7}, {"walks": False, "push_margin": None}
    finals = {"same": [walker] * 3, "mixed": [walker, walker, faller], "half": [walker, {}], "untested": [{}]}
    runs = [
        RunRecord(f"{arm}/{seed}", arm, seed, final=final | {"rank/gap": math.nan}, test_command=f"test {arm} {seed}")
        for arm, own in finals.items()
        for seed, final in enumerate(own)
    ]
    found = write_report(runs, tmp_path / "r.html")
    cells = rows((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert cells["Push margin (m/s; higher is better)"] == ["2.7", "2.7 (2 of 3)", "2.7 (1 of 2)", "not tested"]
    assert cells["Passes its test"] == ["3 of 3", "2 of 3", "1 of 1 (1 not tested)", "not tested"]
    assert cells["same/0"][-2:] == ["passed", "2.7"] and cells["mixed/2"][-2:] == ["failed", "not measured"]
    assert [caveat.rpartition(": ")[2] for caveat in found.caveats[:2]] == ["test half 1", "test untested 0"]
    assert [file.name for file in (tmp_path / "r_figures").glob("*.svg")] == ["final_push_margin.svg"]
    last = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))[-1]
    assert (last["verdict"], last["push_margin"], last["passed"]) == ("not tested", "", "")


def test_charts_keep_long_names_whole(tmp_path):
    names = [f"action_rate=-0.01 inertial_power=-0.05 lam={lam} track_linear=1.5 learning_rate=0.001" for lam in "12"]
    curves = {"train/reward": ([1, 2], [1e-7, 2e-7])}
    write_report([RunRecord(n, n, 0, {}, curves, {"velocity_rmse": 0.1}) for n in names], tmp_path / "r.html")
    for file in ("curve_train_reward.svg", "final_velocity_rmse.svg"):
        text = " ".join("".join(ElementTree.parse(tmp_path / "r_figures" / file).getroot().itertext()).split())
        assert all(name in text for name in names)


def test_a_run_that_ended_before_its_first_update_is_left_out_of_the_charts_against_time(tmp_path):
    trained = {"trial/falls": ([0, 9], [1, 0]), "train/seconds": ([0, 9], [0, 5])}
    runs = [RunRecord("a", "a", 0, curves=trained), RunRecord("b", "b", 0, curves={"trial/falls": ([0], [1])})]
    write_report(runs, tmp_path / "r.html")
    assert (tmp_path / "r_figures" / "time_trial_falls.svg").is_file()
