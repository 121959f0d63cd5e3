"""The kernel cache, as separate processes see it."""

import json
import os
import platform
import shutil
import subprocess
import sys

import mujoco
import pytest
import torch

from gaitscope.dynamics import Model, cache_dir, rnea

PENDULUM = (
    '<mujoco><worldbody><body><joint axis="0 1 0"/><geom size=".1" pos="1 0 0" mass="{}"/></body></worldbody></mujoco>'
)
SCRIPT = f"""
import contextlib, io, json, sys, mujoco, torch
from gaitscope.dynamics import Model, crba, rnea
model, zero = Model.from_mujoco(mujoco.MjModel.from_xml_string({PENDULUM.format(2)!r})), torch.zeros(40, 1)
with contextlib.redirect_stderr(io.StringIO()) as messages:
    torque = rnea(model, zero, zero, zero)[20].item()
    if sys.argv[1:]:
        crba(model, zero)
print(json.dumps({{
    "torque": torque,
    "warnings": messages.getvalue().splitlines(),
    "traced": "gaitscope.dynamics._outputs" in sys.modules,
    "heavy": [name for name in ("torch._dynamo", "sympy", "triton") if name in sys.modules],
    "denormals": sys.float_info.min / 4 > 0,
}}))
"""


def start(cache, *arguments, **variables):
    environment = os.environ | {"GAITSCOPE_CACHE": str(cache)} | variables
    return subprocess.Popen([sys.executable, "-c", SCRIPT, *arguments], env=environment, stdout=subprocess.PIPE)


def finish(process):
    report = json.loads(process.communicate()[0])
    assert report["torque"] == pytest.approx(-2 * 9.81)
    assert report["denormals"], "loading a kernel changed the floating-point mode"
    return report


def libraries(cache):
    return [path for path in cache.rglob("*") if path.suffix in (".so", ".dll")]


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    cache = tmp_path_factory.mktemp("raced")
    return cache, [finish(process) for process in [start(cache), start(cache)]]


@pytest.fixture
def warm(raced, tmp_path):
    return shutil.copytree(raced[0], tmp_path / "moved cache")


def test_two_processes_build_once(raced):
    cache, reports = raced
    assert sorted(report["traced"] for report in reports) == [False, True]
    assert len(libraries(cache)) == 1


def test_a_hit_needs_no_tracing_no_compiler_and_no_heavy_import(warm):
    report = finish(start(warm, CXX="no-such-compiler"))
    assert (report["traced"], report["warnings"], report["heavy"]) == (False, [], [])


def test_a_truncated_library_is_rebuilt(warm):
    (library,) = libraries(warm)
    library.write_bytes(library.read_bytes()[:5000])
    report = finish(start(warm))
    assert (report["traced"], report["warnings"]) == (True, [])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 instruction sets")
def test_another_cpu_gets_its_own_library(warm):
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("this CPU already runs the plainest code")
    assert finish(start(warm, ATEN_CPU_CAPABILITY="default"))["traced"]
    assert len(libraries(warm)) == 2


def test_no_compiler_gives_one_warning(tmp_path):
    (warning,) = finish(start(tmp_path, "two kernels", CXX="no-such-compiler"))["warnings"]
    assert "no-such-compiler" in warning and "eager" in warning


def test_an_unwritable_cache_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()
    (warning,) = finish(start(tmp_path / "file", "two kernels"))["warnings"]
    assert "GAITSCOPE_CACHE" in warning


def test_an_edited_model_gets_a_new_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    zero = torch.zeros(1, 1, dtype=torch.float64)
    for mass in (3, 3 + 1e-9):
        model = Model.from_mujoco(mujoco.MjModel.from_xml_string(PENDULUM.format(mass)))
        assert rnea(model, zero, zero, zero).item() == pytest.approx(-mass * 9.81, rel=1e-14)
    assert len(libraries(cache_dir())) == len(libraries(tmp_path)) == 2
