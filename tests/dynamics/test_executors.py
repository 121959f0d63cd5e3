"""The executors agree, and rows are independent."""

import multiprocessing
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest
import torch

from gaitscope.dynamics import Model, forward_kinematics, fuse
from gaitscope.dynamics._cpp import CppKernel
from gaitscope.dynamics._request import trace

# Rows narrower than a SIMD vector, wider, and of one number.
OUTPUTS = ["frame_pos", "jacobian", "rnea", "aba", "kinetic_energy"]
DTYPES = [torch.float32, torch.float64]


@pytest.fixture
def kernel(hopper):
    return fuse(hopper.model, OUTPUTS, ["foot"])


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_near(actual, expected, limit):
    for name, x in expected.items():
        assert (actual[name] - x).abs().max() <= limit * x.abs().max(), name


def rows(tensors, index):
    return {name: x[index] for name, x in tensors.items()}


@pytest.mark.parametrize("robot", ["g1"], indirect=True)
def test_float32_on_a_humanoid(robot):
    state = robot.state(40, dtype=torch.float32)
    single = fuse(robot.model, OUTPUTS, robot.frames, executor="cpp")(**state)
    double = fuse(robot.model, OUTPUTS, robot.frames, executor="eager")(**{k: x.double() for k, x in state.items()})
    assert {x.dtype for x in single.values()} == {torch.float32}
    assert_near(single, double, 2e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_depends_on_nothing_else(hopper, kernel, dtype, set_threads):
    state = hopper.state(20_003, dtype=dtype)
    set_threads(1)
    whole = kernel(**state)
    for size in [*range(1, 36), 1000]:
        part = slice(7 * size, 8 * size)
        assert_equal(kernel(**rows(state, part)), rows(whole, part))
    for threads in (2, 3, 7):
        set_threads(threads)
        assert_equal(kernel(**state), whole)


@pytest.mark.parametrize("executor", ["cpp", "eager"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_nan_stays_in_its_row(hopper, executor, bad):
    kernel, state = fuse(hopper.model, OUTPUTS, ["foot"], executor=executor), hopper.state(40, dtype=torch.float32)
    clean, others = kernel(**state), torch.arange(40) != 5
    state["qpos"][5, 7] = bad
    dirty = kernel(**state)
    assert all(x[5].isnan().any() for x in dirty.values())
    assert_equal(rows(dirty, others), rows(clean, others))


@pytest.mark.parametrize("dtype", DTYPES)
def test_sine_and_cosine_at_any_angle(dtype):
    xml = '<mujoco><worldbody><body name="wheel"><joint/><geom size="1"/></body></worldbody></mujoco>'
    model = Model.from_mujoco(mujoco.MjModel.from_xml_string(xml))
    rng = np.random.default_rng(0)
    angles = np.r_[rng.normal(size=20_000) * 10 ** rng.uniform(-3, 9, 20_000), np.arange(-99, 99) * np.pi / 4, 1e30]
    q = torch.tensor(angles[:, None], dtype=dtype)
    rot = forward_kinematics(model, q, ["wheel"], executor="cpp")[1][:, 0]
    expected = torch.cat([q.double().cos(), q.double().sin()], 1)
    assert (rot[:, :2, 0] - expected).abs().max() <= torch.finfo(dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("target", ["AVX512", "AVX2", "DEFAULT"])
def test_every_vector_width_writes_every_output(hopper, monkeypatch, dtype, target):
    """The world's Jacobian is all zeros. Outputs are poisoned first, and so is a row after their end."""
    if target not in ("DEFAULT", here := torch.backends.cpu.get_cpu_capability()) and here != "AVX512":
        pytest.skip(f"this CPU lacks {target}")
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: target)
    q, frames = hopper.state(48, dtype=dtype)["qpos"], ["world", "foot", "world", "world"]
    reference = fuse(hopper.model, ["jacobian", "com", "potential_energy"], frames, executor="eager")
    q[5, 7] = 1e7  # an angle that takes the slow path
    for size in (37, 48):
        expected = list(reference(q[:size]).values())
        outputs = [x.new_full((size + 1, *x.shape[1:]), torch.nan) for x in expected]
        CppKernel(reference._prefix + "qpos", dtype.itemsize)([q[:size]], outputs)
        torch.testing.assert_close([x[:-1] for x in outputs], expected)
        assert all(x[-1].isnan().all() for x in outputs)


def test_numpy_equals_torch(hopper, kernel):
    state = hopper.state(50, dtype=torch.float32)
    expected, arrays = kernel(**state), {name: x.numpy() for name, x in state.items()}
    awkward = arrays | {"qpos": np.asfortranarray(arrays["qpos"]), "qvel": arrays["qvel"][::-1].copy()[::-1]}
    awkward["tau"] = np.broadcast_to(arrays["tau"], arrays["tau"].shape)  # read-only
    results = [kernel.numpy(**x) for x in (arrays, arrays, awkward)]
    kernel.numpy(**rows(arrays, slice(None, None, -1)))  # must not overwrite earlier results
    for result in results:
        assert_equal({name: torch.from_numpy(x) for name, x in result.items()}, expected)
    assert kernel.numpy(**rows(arrays, slice(0)))["jacobian"].shape == (0, 1, 6, 8)
    assert np.array_equal(kernel.numpy(**rows(arrays, 3))["aba"], expected["aba"][3])


def test_callers_on_several_threads(hopper, kernel, set_threads):
    set_threads(2)
    states = [hopper.state(9000, seed) for seed in range(4)]
    expected, start = [kernel(**state) for state in states], threading.Barrier(4)

    def call(state):
        start.wait()
        return [kernel(**state) for _ in range(5)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(call, states)), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_after_a_fork(hopper, kernel, set_threads):
    set_threads(2)
    arrays = {name: x.numpy() for name, x in hopper.state(20_000).items()}
    expected = kernel.numpy(**arrays)["aba"]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(kernel.numpy(**arrays)["aba"], expected)), daemon=True
    )
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_fusing_shares_work_and_adds_none(hopper):
    def size(outputs):
        key = fuse(hopper.model, outputs, ["foot"])._prefix + "qpos,qvel,qacc"
        return len(trace(key).nodes)

    assert size(["frame_pos"]) < size(["frame_pos", "frame_rot"]) < size(["frame_pos"]) + size(["frame_rot"]) / 2
    assert size(["rnea", "frame_acc"]) < size(["rnea"]) + size(["frame_acc"]) / 2


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
def test_triton_agrees_with_eager(hopper, monkeypatch, dtype, limit):
    """On CUDA if there is one, and otherwise in Triton's interpreter."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    pytest.importorskip("triton", reason="triton is not installed")
    results = []
    for executor in ("triton", "eager"):
        state = {name: x.to(device).requires_grad_() for name, x in hopper.state(37, dtype=dtype).items()}
        out = fuse(hopper.model, OUTPUTS, ["foot"], executor=executor)(**state)
        results.append(out | {"gradient": torch.autograd.grad(out["rnea"].sum(), state["qpos"])[0]})
    assert_near(*results, limit)


@pytest.mark.parametrize("bits", [32, 64])
def test_triton_compiles_for_an_h100(hopper, hopper_xml, tmp_path, bits):
    """The interpreter accepts code that the compiler refuses and runs no PTX, and compiling needs no GPU."""
    pytest.importorskip("triton", reason="triton is not installed")
    script = f"""
import triton, mujoco, torch
from triton.backends.compiler import GPUTarget
from gaitscope.dynamics import Model, fuse
from gaitscope.dynamics._triton import TritonKernel
model = Model.from_mujoco(mujoco.MjModel.from_xml_string({hopper_xml!r}))
key = fuse(model, ["aba", "jacobian"], ["foot"])._prefix + "qpos,qvel,tau"
kernel = TritonKernel(key, "cuda", torch.float{bits})._kernel
types = {{name: "i32" if name == "rows" else "*fp{bits}" for name in kernel.arg_names}}
binary = triton.compile(triton.compiler.ASTSource(kernel, types), GPUTarget("cuda", 90, 32), {{"num_warps": 1}})
assert binary.asm["cubin"]
print(binary.asm["ptx"])
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    ptx = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    def columns(access):
        return sorted(8 * int(offset) / bits for offset in re.findall(rf"{access}\.global\.f{bits} .*\+(\d+)\]", ptx))

    joints = hopper.model.nv
    assert columns("st") == sorted([*range(joints), *range(6 * joints)])
    assert set(columns("ld")) == set(range(hopper.model.nq))
