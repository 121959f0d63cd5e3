"""On 12 cm stairs: a teacher with the true state and a height scan, its student with the robot's own sensors, and PPO
on that student for as long as the two took together.

    python benchmarks/distillation.py runs/stairs [--seed N]
"""

import argparse
from pathlib import Path

from results import trained

import gaitscope
from gaitscope.trainer.evaluation.terrain import NamedGround, terrain_test

RISE, TRIES = 0.12, 100
# Few robots reach the curriculum's top, so it lies above the test's rise.
STAIRS = {"task.terrain.kinds": "[stairs]", "task.terrain.stair_height": 0.16, "amp.lift": 2.5, "evaluate": "false"}
OWN = "command,clock,gyro,gravity,joint_pos,joint_vel,last_action"
TRUE = "base_velocity,base_height,foot_contact,foot_height,physics,height_scan"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folders = {name: args.folder / f"{name}_{args.seed}" for name in ("teacher", "student", "ppo")}
    blind, seconds = STAIRS | {"seed": args.seed, "task.actor_obs": f"[{OWN}]"}, {}
    teacher = blind | {"task.actor_obs": f"[{OWN},{TRUE}]", "iterations": 600}
    seconds["teacher"] = trained(folders["teacher"], teacher, "rough")["seconds"]
    student = blind | {"distill_from": folders["teacher"], "iterations": 150}
    seconds["student"] = seconds["teacher"] + trained(folders["student"], student)["seconds"]
    alone = blind | {"iterations": 100_000, "max_seconds": round(seconds["student"])}
    seconds["ppo"] = trained(folders["ppo"], alone, "rough")["seconds"]
    print("| policy | training in all, s | up | down |\n| --- | --- | --- | --- |")
    for name, folder in folders.items():
        run = gaitscope.load_run(folder)
        up, down = terrain_test(run.policy(), run.setup(), [NamedGround("stairs", RISE)], TRIES)["crossings"]
        print(f"| {name} | {seconds[name]:.0f} | {up['crossed'] / TRIES:.0%} | {down['crossed'] / TRIES:.0%} |")


if __name__ == "__main__":
    main()
