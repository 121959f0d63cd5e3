"""Do runs move in the style of their first clip? Stride period and duty factor, under the clip's own velocities.

gaitscope train amp.clips=CLIP task.commands.from_clips=true run_dir=runs/styled
gaitscope train amp.clips=CLIP task.commands.from_clips=true amp.weight=0 run_dir=runs/plain
python benchmarks/style.py runs/styled runs/plain
"""

import sys

import numpy as np
import torch

from gaitscope.motion import MotionLibrary, clip_contacts, stride_timing
from gaitscope.trainer.evaluation.rollout import roll_out
from gaitscope.trainer.evaluation.walk import SETTLE, careful_fleet, foot_phases, held
from gaitscope.trainer.store.run import Run

ROBOTS, SECONDS = 16, 8.0


def main() -> None:
    torch.set_num_threads(1)
    for folder in sys.argv[1:]:
        run = Run.open(folder)
        clip, fleet = run.clips()[0], careful_fleet(run.config, run.robot, ROBOTS)
        wanted = stride_timing(clip_contacts(clip, run.robot), clip.fps)
        commands = np.random.default_rng(0).choice(MotionLibrary(run.robot, [clip], 1 / fleet.dt).command, ROBOTS)
        trajectory = roll_out(run.actor().mean, fleet, held(commands, SECONDS, fleet.dt))
        first, up = round(SETTLE / fleet.dt), ~trajectory.fallen[-1]
        print(f"{folder}: {up.sum()} of {ROBOTS} robots stayed up")
        if up.any():
            got = stride_timing(trajectory.contact[first:, up], 1 / fleet.dt)
            error = (trajectory.velocity - trajectory.command)[first:, up, :2]
            print(f"  stride period {got.period:.2f} s (clip {wanted.period:.2f})")
            print(f"  duty factor {got.duty_factor:.3f} (clip {wanted.duty_factor:.3f})")
            print(f"  velocity RMSE {np.sqrt((error**2).sum(-1).mean()):.2f} m/s")
            print(f"  foot phases {foot_phases(trajectory.contact[first:, up])}")


if __name__ == "__main__":
    main()
