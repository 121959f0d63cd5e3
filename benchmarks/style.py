"""Do runs move in the style of their first clip? Stride period and duty factor, under the clip's own velocities.

gaitscope train amp.clips=CLIP task.commands.from_clips=true run_dir=runs/styled
gaitscope train amp.clips=CLIP task.commands.from_clips=true amp.weight=0 run_dir=runs/plain
python benchmarks/style.py runs/styled runs/plain
"""

import sys

import numpy as np

from gaitscope import load_run
from gaitscope.motion import MotionLibrary, clip_contacts, stride_timing
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow, held
from gaitscope.tasks.velocity.walk_test import SETTLE, foot_phases

ROBOTS, SECONDS = 16, 8.0


def main() -> None:
    for folder in sys.argv[1:]:
        run = load_run(folder)
        clip, env = run.clips()[0], Env.for_testing(run.setup(), ROBOTS)
        wanted = stride_timing(clip_contacts(clip, run.robot), clip.fps)
        commands = np.random.default_rng(0).choice(MotionLibrary(run.robot, [clip], 1 / env.dt).command, ROBOTS)
        trajectory = follow(run.policy(), env, held(commands, SECONDS, env.dt))
        first, up = round(SETTLE / env.dt), ~trajectory.fallen[-1]
        print(f"{folder}: {up.sum()} of {ROBOTS} robots stayed up")
        if up.any():
            got = stride_timing(trajectory.contact[first:, up], 1 / env.dt)
            error = (trajectory.velocity - trajectory.command)[first:, up, :2]
            print(f"  stride period {got.period:.2f} s (clip {wanted.period:.2f})")
            print(f"  duty factor {got.duty_factor:.3f} (clip {wanted.duty_factor:.3f})")
            print(f"  velocity RMSE {np.sqrt((error**2).sum(-1).mean()):.2f} m/s")
            print(f"  foot phases {foot_phases(trajectory.contact[first:, up])}")


if __name__ == "__main__":
    main()
