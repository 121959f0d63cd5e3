import re
import runpy
import sys
from pathlib import Path


def test_masses_are_identified(example_urdf, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "examples" / "identify_masses.py"
    monkeypatch.setattr(sys, "argv", [script.name, str(example_urdf("xarm7"))])
    runpy.run_path(str(script), run_name="__main__")
    report = capsys.readouterr().out
    assert "not identifiable from these torques: link_base, link1\n" in report
    assert float(re.search(r"mean error over 5 seeds: ([\d.]+)%", report)[1]) < 1
