"""How time and memory grow with the number of environments, and with the length of a run. Needs Linux or macOS.

python benchmarks/scaling.py envs [key=value ...]      # 256 against 2,560 environments
python benchmarks/scaling.py length [key=value ...]    # memory along 1,000 iterations
python benchmarks/scaling.py speed [key=value ...]     # an iteration under other engines, updates and threads
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from results import iteration_seconds

OTHERS = (
    "task.physics.engine=mujoco",
    "ppo.update=autograd",
    "task.physics.engine=compiled",
    "threads=1",
)


def train(settings: list[str], python: str = sys.executable) -> tuple[float, list[float]]:
    """The median seconds per iteration, and the resident MB five times a second."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "gaitscope.trainer", "train", "evaluate=false", "run_dir=run", *settings]
        process, memory = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder), []
        while process.poll() is None:
            reading = subprocess.run(["ps", "-o", "rss=", "-p", str(process.pid)], capture_output=True, text=True)
            memory += [int(word) / 1000 for word in reading.stdout.split() if int(word)]
            time.sleep(0.2)
        return iteration_seconds(Path(folder, "run")), memory


def main() -> None:
    if sys.argv[1:2] == ["envs"]:
        for envs, iterations in ((256, 20), (2560, 6)):
            seconds, memory = train([f"num_envs={envs}", f"iterations={iterations}", *sys.argv[2:]])
            print(f"{envs} environments: {seconds:.3f} s an iteration, at most {max(memory):.0f} MB")
    elif sys.argv[1:2] == ["length"]:
        _, memory = train(["iterations=1000", *sys.argv[2:]])
        tenths = [memory[i * len(memory) // 10 : (i + 1) * len(memory) // 10] for i in range(10)]
        print("median MB in each tenth of the run:", *(f"{statistics.median(part):.0f}" for part in tenths))
    elif sys.argv[1:2] == ["speed"]:
        for words in ("", *OTHERS, ""):
            seconds, _ = train(["iterations=16", "diagnostics.pictures_every=0", *words.split(), *sys.argv[2:]])
            print(f"{words or 'default'}: {seconds:.3f} s an iteration")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
