"""How stored/version_2/ and interface.json were made, by release 2 (commit 52e9740). They are never made again.

Release 1 (commit 1dd8b8e) made stored/version_1/ in the same way. The next release adds a folder of its own.
"""

import contextlib
import importlib
import inspect
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import readings
from readings import as_json, dotted, printed

import gaitscope
from gaitscope.robots import write_robot_yaml

HERE = Path(__file__).resolve().parent
COMMANDS = [
    *("train", "eval", "play", "export", "compare", "report", "diagnose", "robot check"),
    *(f"motion {action}" for action in ("info", "convert", "generate", "refine", "audit")),
]
NOT_CONSTRUCTED = {"Env", "InputError", "Policy", "Robot", "Run", "State", "Stateful", "Task", "Model", "CannotFollow"}
NOT_CONSTRUCTED |= {"Control", "SimulationError", "Kernel"}
TINY = [
    "iterations=2",
    "num_envs=8",
    "threads=1",
    "ppo.steps=8",
    "ppo.minibatches=2",
    "ppo.precision=float32",
    "task.history=1",
    "diagnostics.pictures_every=0",
]
STYLE = "amp.hidden=[8] amp.replay=16 amp.batch=8 amp.generated=4"
QUIET = "evaluate=false diagnostics.enabled=false"
RUNS = {
    "flat_run": f"network.hidden=[16] {STYLE} amp.warm_start=2 num_envs=32",
    "child_run": f"rough init_from=flat_run task.terrain.levels=2 task.terrain.resolution=0.1 {QUIET}",
    "student_run": f"distill_from=flat_run distill_rounds=2 policy=simba network.width=4 {QUIET}",
    "terms_run": f"../../examples/custom_terms.yaml network.options.units=4 amp.weight=0 {QUIET} --trust",
    "goal_run": "modules=../../examples/walk_to_goal.py task.name=walk_to_goal network.hidden=[8] task.radius=0.5",
    "tracking_run": f"tracking task.clip=plan.npz task.warm_start=1 network.hidden=[8] {QUIET}",
    "getup_run": f"getup network.hidden=[8] {QUIET}",
    "paper_run": f"paper robot=quadruped network.hidden=[8] {QUIET}",
}
STUDY = """seeds: 1
settings:
  {iterations: 2, num_envs: 4, threads: 1, evaluate: false, amp.weight: 0, ppo.steps: 8, ppo.precision: float32,
   task.history: 1, diagnostics.pictures_every: 0}
arms:
  mlp: {policy: mlp, network.hidden: [8]}
  simba: {policy: simba, network.width: 4}
"""


def record(run, file):
    env, policy, steps = gaitscope.load_run(run).make_env(12), gaitscope.load_policy(run), []
    obs = env.get_observations()["actor"]
    for step in range(40):
        state, action = env.env.state, policy(obs)
        row = {"obs": obs.numpy(), "contacts": state.contact, "actions": action.numpy(), "joint_pos": state.qpos[:, 7:]}
        steps.append({key: value.copy() for key, value in (row | {"resets": np.full(12, step == 0)}).items()})
        obs = env.step(action)[0]["actor"]
    arrays = {key: np.stack([row[key] for row in steps]) for key in steps[0]}
    np.savez_compressed(file, format_version=1, dt=0.02, foot_names=["FL", "FR", "RL", "RR"], **arrays)


def make_files():
    robot = gaitscope.load_robot(spine := "../../examples/spine_quadruped.xml")
    changed = replace(robot, name="bendy", kp=1.25 * robot.kp, torque_limit=0.9 * robot.torque_limit)
    write_robot_yaml(changed, Path("robot.yaml"), spine)
    printed("motion", "generate", "clip.npz", "forward=0.6", "seconds=1", "--no-preview")
    printed("motion", "refine", "clip.npz", "plan.npz", "frames=[0,8]", "torque=0.9", "threads=1", "--no-preview")
    for name, text in RUNS.items():
        words = [word for word in text.split() if word != "--trust"]
        config = [words.pop(0)] if "=" not in words[0] else []
        settings = dict(word.split("=") for word in [*TINY, *words, f"run_dir={name}"])
        printed("train", *config, *(f"{key}={value}" for key, value in settings.items()), "--trust")
    shutil.copy("flat_run/checkpoints/iteration_000000.pt", "kept.pt")
    Path("study.yaml").write_text(STUDY)
    printed("compare", "study.yaml", "run_dir=study", "--jobs", "1")
    printed("export", "flat_run", "--output", "policy.onnx")
    printed("export", "flat_run", "--for", "unitree", "--output", "unitree")
    printed("export", "tracking_run", "--output", "tracking.onnx")
    record("flat_run", "recording.npz")
    for file in [*Path().rglob(".lock"), *Path().rglob("iteration_000000.pt"), *Path().rglob("*.html")]:
        file.unlink()
    for folder in [*Path().rglob("report_figures"), *Path().rglob("__pycache__")]:
        shutil.rmtree(folder)
    for file in Path().rglob("run.json"):
        facts = json.loads(file.read_text())
        facts["machine"]["platform"] = facts["machine"]["platform"].split("-")[0]
        file.write_text(json.dumps(facts, indent=2))


def expect_values(folder):
    """In a copy of the stored files, which it changes."""
    inputs = {run: json.loads(Path(run, "layout.json").read_text())["actor"]["size"] for run in RUNS}
    expected = {
        "inputs": inputs,
        "actions": {run: readings.actions(run, inputs[run]) for run in RUNS},
        "eval": as_json("eval", "goal_run", "--trust"),
        "robot": readings.robot_values(folder / "robot.yaml"),
        "info": as_json("motion", "info", "clip.npz"),
        "audit": as_json("motion", "audit", "plan.npz"),
        "diagnose": as_json("diagnose", "policy.onnx", "recording.npz"),
    }
    for run in RUNS:
        printed("train", "--resume", run, "iterations=3", "evaluate=false", "--trust")
    np.savez_compressed(folder / "flat_run_at_3.npz", **readings.weights("flat_run"))
    expected["resumed_reward"] = {run: readings.reward_curve(run)[-1][1] for run in RUNS}
    printed(*readings.MORE_SEEDS)
    return expected | {"second_seed": {arm: readings.reward_curve(f"study/{arm}/seed_1") for arm in ("mlp", "simba")}}


def list_interface():
    printed(*readings.NEW_RUN)
    names = json.loads((HERE / "released_names.json").read_text())
    found = {
        f"{module}.{name}": getattr(importlib.import_module(module), name) for module in names for name in names[module]
    }
    return {
        "arguments": {
            path: readings.arguments(value)
            for path, value in found.items()
            if callable(value) and path.rpartition(".")[2] not in NOT_CONSTRUCTED and not inspect.ismodule(value)
        },
        "flags": {command: readings.flags(command) for command in COMMANDS},
        "config": list(readings.settings("new_run")),
        "tags": readings.tags("new_run"),
        "summary": list(dotted(json.loads(Path("new_run/summary.json").read_text()))),
        "robot check": list(dotted(as_json("robot", "check", "quadruped", "--no-picture"))),
    }


def write_rows(file, content):
    """JSON with a line for each entry of each mapping at the top."""

    def rows(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()) + "\n }"

    file.write_text(
        "{\n" + ",\n".join(f" {json.dumps(key)}: {rows(value)}" for key, value in content.items()) + "\n}\n"
    )


if __name__ == "__main__":
    stored = HERE / "stored" / "version_2"
    stored.mkdir(parents=True)
    with contextlib.chdir(stored):
        make_files()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(shutil.copytree(stored, f"{scratch}/copy")):
        write_rows(HERE / "interface.json", list_interface())
        write_rows(stored / "expected.json", expect_values(stored))
