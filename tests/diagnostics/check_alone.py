"""For .ci/check-diagnostics: `check_alone.py INSTALLED rsl_rl-VERSION...`, all of them folders that pip filled."""

import contextlib
import io
import re
import sys
from importlib.metadata import distributions
from pathlib import Path

installed, *versions = (Path(word).resolve() for word in sys.argv[1:])
(package,) = distributions(path=[str(installed)])
assert {re.split(r"\W", line)[0] for line in package.requires} == {"jinja2", "matplotlib", "numpy", "scipy", "torch"}
assert all(file.is_relative_to("gaitscope/diagnostics") for file in package.files if file.suffix == ".py")
sys.modules.update(dict.fromkeys(["mujoco", "omegaconf", "rsl_rl"]))  # Importing any of them now fails.


def use_without_a_trainer():
    import torch

    from gaitscope import diagnostics

    assert Path(diagnostics.__file__).is_relative_to(installed)
    assert not {"matplotlib", "scipy"} & set(sys.modules)
    torch.set_num_threads(1)
    tracker = diagnostics.RankTracker(["left", "right"])
    tracker.record(torch.randn(24, 64, 5), torch.rand(24, 64, 2) < 0.5)
    found = tracker.measure(diagnostics.Probe(lambda obs: obs[:, :3]))
    assert abs(found.scalars["rank/swing"] - 3) < 1e-4 and "pictures/inputs" in diagnostics.pictures(found)
    runs = [diagnostics.RunRecord("", arm, s, final={"jitter": ord(arm) + s / 99}) for arm in "ab" for s in range(3)]
    assert diagnostics.write_report(runs, "report.html").verdict[0] == "The arms differ in jitter."


def use_with(folder):
    from stock_runners import check_monitor, check_recurrent_monitor

    for name in [name for name in sys.modules if name.partition(".")[0] in ("rsl_rl", "omegaconf")]:
        if name.startswith("rsl_rl") or sys.modules[name] is None:
            del sys.modules[name]
    sys.path.insert(0, str(folder))
    major = int(folder.name.partition("-")[2].partition(".")[0])
    with contextlib.redirect_stdout(io.StringIO()):
        check_monitor(folder / "logs", major, **({"state_dependent_std": True} if "-3.3" in folder.name else {}))
        check_recurrent_monitor(major, folder / "logs" / "recurrent")
    assert Path(sys.modules["rsl_rl"].__file__).is_relative_to(folder)
    print(f"Monitor works on {folder.name}.")


use_without_a_trainer()
for version in versions:
    use_with(version)
