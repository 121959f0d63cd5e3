"""Check every GPU path, and the speed on many cores, with one command that is meant to take under 10 minutes.

    python benchmarks/gpu.py [--output gpu.csv] [--parts kernels training]

kernels   The Triton kernels' values and gradients against those of the CPU's kernels.
bard      Their speed beside bard's, at batch 4,096. Needs bard and example-robot-data.
training  `device=cuda` from the command line: a run, the same one stopped and resumed, and its export.
cores     Steps a second on 1, 2, 4, 8 and 16 cores, with 8 times the robots, and with the networks on the GPU.

Without a GPU the same checks run on the CPU, with torch's eager operations in place of Triton, and rows say what was
skipped. A part that fails does not stop the others, and makes the exit status 1.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from dynamics_peers import LIBRARIES, ROBOTS, URDFS, Problem
from results import append, iteration_seconds, median_seconds

import gaitscope
from gaitscope.dynamics import fuse
from gaitscope.sim import available_cores
from gaitscope.tasks.environment import Env

_OUTPUTS = ["frame_pos", "frame_rot", "frame_vel", "jacobian", "rnea", "crba", "aba"]
_LIMITS = {torch.float32: 1e-3, torch.float64: 1e-10}  # of the error, over the largest value
_CORES = (1, 2, 4, 8, 16)


class Row(NamedTuple):
    what: str
    status: str  # passed, failed, measured or skipped
    value: float | str  # or the reason


def within(what: str, error: float, limit: float) -> Row:
    return Row(what, "passed" if error <= limit else "failed", error)


def kernels(device: str, args: argparse.Namespace, _: Path) -> Iterator[Row]:
    if device == "cpu":
        yield Row("Triton", "skipped", "no GPU")
    robot, executor = gaitscope.load_robot("quadruped"), "eager" if device == "cpu" else "triton"
    model, generator = robot.dynamics, torch.Generator().manual_seed(0)
    for dtype, limit in _LIMITS.items():
        qpos, *others = (torch.randn(args.batch + 1, n, generator=generator) for n in (model.nq, *[model.nv] * 3))
        qpos[:, 3:7] /= qpos[:, 3:7].norm(dim=1, keepdim=True)
        results = []
        for place, kind in ((device, executor), ("cpu", "cpp")):
            state = [values.to(place, dtype, copy=True).requires_grad_() for values in (qpos, *others)]
            out = fuse(model, _OUTPUTS, robot.foot_sites[:1], executor=kind)(*state)
            forces = fuse(model, ["rnea"], executor=kind)(*state[:3])["rnea"]
            results.append(out | {"gradient": torch.autograd.grad(forces.sum(), state[0])[0]})
        for name, expected in results[1].items():
            error = (results[0][name].cpu() - expected).abs().max() / expected.abs().max()
            yield within(f"{executor} against C++: {name}, {dtype}", error.item(), limit)


def bard(device: str, args: argparse.Namespace, _: Path) -> Iterator[Row]:
    if not URDFS.is_dir():
        yield Row("all", "skipped", "example-robot-data is not installed")
        return
    libraries = ["gaitscope", "bard"] if importlib.util.find_spec("bard") else ["gaitscope"]
    if "bard" not in libraries:
        yield Row("bard", "skipped", "it is not installed")
    for robot in list(ROBOTS)[: 1 if args.quick else None]:
        problem = Problem.make(robot, args.batch, torch.float32, device)
        for library in libraries:
            for case in LIBRARIES[library](problem, False):
                with torch.no_grad():
                    case.call()
                    seconds = median_seconds(case.call, 0 if args.quick else 0.3, device)
                yield Row(f"{library}: {case.work} of the {robot}, ms", "measured", 1e3 * seconds)


def command(*words: object) -> None:
    done = subprocess.run([sys.executable, "-m", "gaitscope.trainer", *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"gaitscope {words[0]}: {done.stderr.strip()[-500:]}")


def training(device: str, args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    if device == "cpu":
        yield Row("device=cuda", "skipped", "no GPU")
    whole, halves, half = scratch / "whole", scratch / "halves", 1 if args.quick else 10
    # Autograd is what a GPU uses. Without a schedule, a run's first half does not depend on its length.
    train = partial(command, "train", f"device={device}", "ppo.update=autograd", "ppo.anneal=0", *args.settings)
    train(f"run_dir={whole}", f"iterations={2 * half}", f"evaluate={not args.quick}")
    run = gaitscope.load_run(whole)
    if not args.quick:
        result = run.summary()["evaluation"]
        yield Row("the policy walks; its RMSE, m/s", "passed" if result["walks"] else "failed", result["velocity_rmse"])

    train(f"run_dir={halves}", f"iterations={half}", "evaluate=false")
    command("train", "--resume", halves, f"iterations={2 * half}")
    with Env.for_training(run.setup(training=True), 64) as env:
        obs = env.obs.copy()
    actions = run.policy()(obs)
    error = np.abs(gaitscope.load_run(halves).policy()(obs) - actions).max()
    yield within("a resumed run's actions against an unbroken one's", float(error), 1e-3)

    if not importlib.util.find_spec("onnxruntime"):
        yield Row("export", "skipped", "the `onnx` extra is not installed")
        return
    command("export", whole)
    error = np.abs(gaitscope.load_policy(whole / "policy.onnx")(obs) - actions).max()
    yield within("the export's actions against the run's", float(error), 1e-4)


def cores(device: str, args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    most, many, few = min(available_cores(), _CORES[-1]), args.batch, args.batch // 8
    cases = [(count, "cpu", few) for count in _CORES] + [(most, "cuda", few)]
    cases += [(1, "cpu", many), (most, "cpu", many), (most, "cuda", many)]
    for threads, place, robots in dict.fromkeys(cases):
        words = [f"threads={threads}", f"device={place}", f"num_envs={robots}"]
        what, folder = f"steps a second, {' '.join(words)}", scratch / f"{place}_{threads}_{robots}"
        if threads > most or place not in ("cpu", device):
            yield Row(what, "skipped", f"only {most} cores" if threads > most else "no GPU")
            continue
        words += [f"iterations={2 if args.quick else 8 if threads * few < robots else 40}", "amp.warm_start=1"]
        command("train", *words, "diagnostics.pictures_every=0", "evaluate=false", f"run_dir={folder}")
        summary = json.loads((folder / "summary.json").read_text())
        yield Row(what, "measured", summary["steps"] / summary["iteration"] / iteration_seconds(folder))


def main() -> None:
    parts = {part.__name__: part for part in (kernels, bard, training, cores)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--output", type=Path, default=Path("gpu.csv"), help="each row is added as it comes")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, which check the paths and time nothing well")
    args = parser.parse_args()
    args.batch, args.settings = (32, ["num_envs=32", "amp.warm_start=1"]) if args.quick else (4096, [])
    device, failed = "cuda" if torch.cuda.is_available() else "cpu", False
    name = torch.cuda.get_device_name() if device == "cuda" else "cpu"

    def rows(part: str, scratch: Path) -> Iterator[Row]:
        try:
            yield from parts[part](device, args, scratch)
        except Exception as error:
            traceback.print_exc()
            yield Row("the rest of this part", "failed", " ".join(str(error).split()))

    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            for what, status, value in rows(part, Path(scratch)):
                text = value if isinstance(value, str) else f"{value:.5g}"
                append(args.output, {"device": name, "part": part, "what": what, "status": status, "value": text})
                print(f"{status:<9}{part}: {what}: {text}", flush=True)
                failed |= status == "failed"
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
