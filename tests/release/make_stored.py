"""How stored/version_1/ was made, by release 1 (commit 1dd8b8e). Its files are never made again.

`flat_run` is older: two iterations of its config.yaml, from before `task.stride` existed. A new version of a format
gets a folder of its own. All paths are relative, so that no file names the machine that wrote it.
"""

import contextlib
import importlib
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import readings
import torch
from readings import as_json, dotted, printed

from gaitscope.tasks.robots import load_robot, write_robot_yaml
from gaitscope.trainer.run import Run

HERE = Path(__file__).resolve().parent
SPINE = "../../examples/spine_quadruped.xml"
COMMANDS = [
    *("train", "eval", "play", "export", "compare", "report", "diagnose", "robot"),
    *(f"motion {action}" for action in ("info", "convert", "generate", "refine", "audit")),
]
ROUGH = """
    iterations=2 num_envs=2 threads=1 evaluate=false ppo.steps=8 ppo.precision=float32 diagnostics.pictures_every=0
    policy=simba network.width=8 amp.clips=clip.npz amp.hidden=[8] amp.replay=16 amp.batch=8 amp.warm_start=0
    task.history=1 task.terrain.kinds=[rough,stairs] task.terrain.levels=2 task.terrain.resolution=0.1
    task.actor_obs=[command,clock,gyro,gravity,joint_pos,joint_vel,last_action,height_scan]
"""
STUDY = """seeds: 1
settings:
  {iterations: 2, num_envs: 4, threads: 1, evaluate: false, amp.weight: 0, ppo.steps: 8, ppo.precision: float32,
   task.history: 1, diagnostics.pictures_every: 0}
arms:
  mlp: {policy: mlp, network.hidden: [8]}
  simba: {policy: simba, network.width: 4}
"""


def record(run, file):
    fleet, actor, steps = run.fleet(12), run.actor(), []
    commands = [[0.5, 0, 0], [-0.4, 0, 0.5], [0, 0.3, 0], [1, 0, -0.5]] * np.linspace(0.8, 1.1, 3)[:, None, None]
    fleet.command[:] = commands.reshape(12, 3)
    for step in range(70):
        obs = fleet.observe().copy()
        action = actor.mean(torch.from_numpy(obs)).detach().numpy()
        row = {"obs": obs, "contacts": fleet.state.contact, "actions": action, "joint_pos": fleet.state.qpos[:, 7:]}
        row |= {"resets": np.full(12, step == 0), "moving": np.ones(12, bool)}
        steps.append({key: value.copy() for key, value in row.items()})
        fleet.step(action)
    arrays = {key: np.stack([row[key] for row in steps]) for key in steps[0]}
    names = {"foot_names": ["FL", "FR", "RL", "RR"], "joint_names": run.robot.joint_names}
    np.savez_compressed(file, format_version=1, dt=0.02, **names, **arrays)


def make_files():
    robot = load_robot(SPINE)
    changed = replace(robot, name="bendy", kp=1.25 * robot.kp, torque_limit=0.9 * robot.torque_limit)
    write_robot_yaml(changed, Path("robot.yaml"), SPINE)
    printed("motion", "generate", "clip.npz", "forward=0.6", "seconds=1.5", "--no-preview")
    printed("motion", "refine", "clip.npz", "plan.npz", "frames=[0,15]", "torque=0.9", "threads=1", "--no-preview")
    printed("train", *ROUGH.split(), "run_dir=rough_run")
    Path("study.yaml").write_text(STUDY)
    printed("compare", "study.yaml", "run_dir=study", "--jobs", "1")
    printed("train", "iterations=30", "threads=1", "evaluate=false", "diagnostics.enabled=false", "run_dir=walker")
    printed("export", "walker", "--output", "policy.onnx")
    record(Run.open("walker"), "recording.npz")
    shutil.rmtree("walker")
    for file in [*Path().rglob(".lock"), *Path().rglob("iteration_000000.pt")]:
        file.unlink()
    for file in Path().rglob("run.json"):
        facts = json.loads(file.read_text())
        facts["machine"]["platform"] = facts["machine"]["platform"].split("-")[0]
        file.write_text(json.dumps(facts, indent=2))


def expect_values(folder):
    """In a copy of the stored files, which it changes."""
    expected = {
        "actions": {"flat_run": readings.actions("flat_run", 131), "rough_run": readings.actions("rough_run", 80)},
        "eval": as_json("eval", "flat_run"),
        "robot": readings.robot_values(folder / "robot.yaml"),
        "info": as_json("motion", "info", "clip.npz"),
        "audit": as_json("motion", "audit", "plan.npz"),
        "diagnose": as_json("diagnose", "policy.onnx", "recording.npz"),
    }
    printed("train", "--resume", "flat_run", "iterations=4")
    np.savez_compressed(folder / "flat_run_at_4.npz", **readings.weights("flat_run"))
    printed(*readings.MORE_SEEDS)
    return expected | {"second_seed": {arm: readings.reward_curve(f"study/{arm}/seed_1") for arm in ("mlp", "simba")}}


def list_interface():
    printed(*readings.NEW_RUN)
    names = json.loads((HERE / "released_names.json").read_text())
    return {
        "arguments": {
            f"{module}.{name}": readings.arguments(getattr(importlib.import_module(module), name))
            for module in names
            for name, listed in names[module].items()
            if listed is not None
        },
        "flags": {command: readings.flags(command) for command in COMMANDS},
        "config": list(readings.settings("new_run")),
        "tags": readings.tags("new_run"),
        "summary": list(dotted(json.loads(Path("new_run/summary.json").read_text()))),
        "robot check": list(dotted(as_json("robot", "check", "quadruped", "--no-picture"))),
    }


if __name__ == "__main__":
    stored = HERE / "stored" / "version_1"
    with contextlib.chdir(stored):
        make_files()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(shutil.copytree(stored, f"{scratch}/copy")):
        (HERE / "interface.json").write_text(json.dumps(list_interface(), indent=1) + "\n")
        (stored / "expected.json").write_text(json.dumps(expect_values(stored), indent=1) + "\n")
