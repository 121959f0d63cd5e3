"""Time gaitscope.dynamics against Pinocchio, bard and ADAM, on the same URDFs with the same threads.

python benchmarks/dynamics.py compare [--dtype float64] [--backward] [--compile] [--device cuda]
python benchmarks/dynamics.py sweep [--plot FILE]
python benchmarks/dynamics.py build
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from dynamics_peers import LIBRARIES, ROBOTS, WORK, Case, Problem, bard_cases
from results import median_seconds

BATCHES = [4**i for i in range(9)]
SLOWEST_CALL = 0.5  # s; the sweep gives a library no larger batch after a call this slow


def with_backward(case: Case) -> Callable[[], object]:
    def call() -> object:
        result = case.call()
        return torch.autograd.grad(result.sum(), case.inputs)

    return call


def measure(
    problem: Problem, libraries: list[str], args: argparse.Namespace
) -> dict[str, dict[str, tuple[float, str]]]:
    """For each work and library, the time and name of its best mode. A wrong answer stops the benchmark."""
    cases = [(name, case) for name in libraries for case in LIBRARIES[name](problem, args.backward)]
    if args.compile and "bard" in libraries:
        cases += [("bard", case) for case in bard_cases(problem, args.backward, compiled=True)]
    results: dict[str, dict[str, tuple[float, str]]] = {work: {} for work in args.work}
    ours = {}
    for name, case in cases:
        if case.work not in args.work:
            continue
        call = with_backward(case) if args.backward else case.call
        with torch.set_grad_enabled(args.backward):
            first = case.call()  # also the warm-up
            if case.check:
                answer = torch.as_tensor(case.check(first)).detach().cpu().double()
                expected = ours.setdefault(case.work, answer)
                error = (answer.reshape(expected.shape) - expected).abs().max() / expected.abs().max()
                if not error < 5e-3:
                    sys.exit(f"{name} and gaitscope differ by {error:.2g} on {case.work}")
            if args.backward:
                call()
            timing = (median_seconds(call, args.seconds, args.device), case.mode)
        results[case.work][name] = min(timing, results[case.work].get(name, timing))
    return results


def compare(args: argparse.Namespace) -> None:
    print("| robot | work | " + " | ".join(args.libraries) + " |\n" + "| --- " * (2 + len(args.libraries)) + "|")
    for robot in args.robots:
        problem = Problem.make(robot, args.batch, getattr(torch, args.dtype), args.device)
        for work, row in measure(problem, args.libraries, args).items():
            ours = row.pop("gaitscope")[0]
            cells = {
                name: f"{t * 1e3:.3g} ms, **{t / ours:.{int(t < 100 * ours)}f}×** ({mode})"
                for name, (t, mode) in row.items()
            }
            cells["gaitscope"] = f"{ours * 1e3:.3g} ms"
            print(f"| {robot} | {work} | " + " | ".join(cells.get(x, "") for x in args.libraries) + " |", flush=True)


def sweep(args: argparse.Namespace) -> None:
    curves: dict[str, dict[str, list[float]]] = {robot: {name: [] for name in args.libraries} for robot in args.robots}
    (work,) = args.work
    for robot, times in curves.items():
        for batch in BATCHES:
            running = [name for name, t in times.items() if not t or t[-1] < SLOWEST_CALL]
            row = measure(Problem.make(robot, batch, getattr(torch, args.dtype), args.device), running, args)[work]
            for name, (seconds, _) in row.items():
                times[name].append(seconds)
            print(robot, batch, *(f"{name} {t * 1e3:.3g} ms" for name, (t, _) in row.items()), sep="\t", flush=True)
    if args.plot:
        plot(curves, f"{work.upper()}, {args.dtype} (Pinocchio: float64), {args.threads} threads", args.plot)


def plot(curves: dict[str, dict[str, list[float]]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (robot, times) in zip(panels, curves.items(), strict=True):
        for name, seconds in times.items():
            axes.loglog(BATCHES[: len(seconds)], [t * 1e3 for t in seconds], "o-", markersize=3, label=name)
        axes.set_xticks(BATCHES[::2], [f"{batch:,}" for batch in BATCHES[::2]])
        axes.set_xticks([], minor=True)
        axes.set(title=robot.capitalize(), xlabel="batch size")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("ms per call")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=90)


def first_calls(args: argparse.Namespace) -> None:
    """Seconds that the first call of each kernel takes in this process."""
    for robot in args.robots:
        problem = Problem.make(robot, args.batch, getattr(torch, args.dtype), args.device)
        for case in LIBRARIES["gaitscope"](problem, True):
            start = time.perf_counter()
            result = case.call()
            middle = time.perf_counter()
            sum(x.sum() for x in (result if isinstance(result, tuple) else [result])).backward()
            print(
                f"{robot}\t{case.work}\tforward {middle - start:.3f} s\tbackward {time.perf_counter() - middle:.3f} s"
            )


def build(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            print(f"{state} cache:", flush=True)
            options = ["--robots", *args.robots, "--dtype", args.dtype, "--device", args.device]
            command = [sys.executable, __file__, "first-calls", *options]
            subprocess.run(command, env=os.environ | {"GAITSCOPE_CACHE": cache}, check=True)


def main() -> None:
    commands = {"compare": compare, "sweep": sweep, "build": build, "first-calls": first_calls}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=list(ROBOTS))
    parser.add_argument("--peers", nargs="*", choices=list(LIBRARIES)[1:], default=list(LIBRARIES)[1:])
    parser.add_argument("--work", nargs="+", choices=WORK)
    parser.add_argument("--batch", type=int, default=4096)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.3, help="time spent on each figure")
    parser.add_argument("--backward", action="store_true", help="forward plus the gradient in the state")
    parser.add_argument("--compile", action="store_true", help="also try bard's compiled mode (minutes at first)")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    args.work = args.work or (["rnea"] if args.command == "sweep" else WORK[2:] if args.backward else WORK)
    if (args.command == "sweep" and len(args.work) > 1) or (args.backward and set(args.work) & set(WORK[:2])):
        parser.error("sweep takes one kind of --work, and --backward only rnea, crba and aba")
    args.libraries = ["gaitscope", *(name for name in args.peers if importlib.util.find_spec(name))]
    if missing := set(args.peers) - set(args.libraries):
        print("not installed:", *sorted(missing), file=sys.stderr)
    torch.set_num_threads(args.threads)
    commands[args.command](args)


if __name__ == "__main__":
    main()
