"""What is read from gaitscope, alike by the release (see make_stored.py) and by the tests of every later version."""

import contextlib
import inspect
import io
import json
import re
from pathlib import Path

import numpy as np
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaitscope
from gaitscope.cli.main import main
from gaitscope.motion import load_clip
from gaitscope.motion.trajopt import load_plan
from gaitscope.robots import load_robot

# The stored flat run's settings as a new run, with all that is logged turned on.
NEW_RUN = ["train", "flat_run/config.yaml", "run_dir=new_run", "num_envs=256", "diagnostics.pictures_every=1"]
NEW_RUN += ["evaluate=false"]
MORE_SEEDS = ["compare", "study.yaml", "run_dir=study", "seeds=2"]


def printed(*words):
    """The output of a command that must succeed."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:  # after --help
            status = stop.code
    assert not status, output.getvalue()
    return output.getvalue()


def as_json(*words):
    return json.loads(printed(*words, "--json"))


def flags(command):
    return sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", printed(*command.split(), "--help"))))


def arguments(function):
    """Each argument's kind, with a `?` if it may be left out."""
    return {
        p.name: p.kind.name + "?" * (p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        for p in inspect.signature(function).parameters.values()
    }


def dotted(nest, prefix=""):
    """The leaves of nested dicts, by dotted key."""
    leaves = {}
    for key, value in nest.items():
        leaves |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return leaves


def settings(run):
    return dotted(yaml.safe_load(Path(run, "config.yaml").read_text()))


def tags(run):
    found = EventAccumulator(str(run)).Reload().Tags()
    return {kind: sorted(found[kind]) for kind in ("scalars", "images", "histograms", "tensors")}


def reward_curve(run):
    return [[event.step, event.value] for event in EventAccumulator(str(run)).Reload().Scalars("train/reward")]


def weights(run):
    """Of the newest checkpoint's actor and critic, normalisers included."""
    learner = torch.load(max(Path(run, "checkpoints").glob("iteration_*.pt")), weights_only=True)["learner"]
    nets = {net: learner[f"{net}_state_dict"] for net in ("actor", "critic")}
    return {key: value.numpy() for key, value in dotted(nets).items()}


def actions(source, inputs):
    """The answers of a run's or an export's policy to two arbitrary observations."""
    obs = np.sin(np.arange(2 * inputs, dtype=np.float32)).reshape(2, inputs) / 4
    return gaitscope.load_policy(source, trust=True)(obs).tolist()


def robot_values(file):
    robot = load_robot(file)
    arrays = ("pose", "kp", "kd", "torque_limit", "action_scale", "height", "stance")
    values = {name: np.asarray(getattr(robot, name)).tolist() for name in arrays}
    return values | {"name": robot.name, "joint_names": robot.joint_names, "mass": float(robot.model.body_mass.sum())}


def clip_and_plan(file):
    clip = load_clip(file, load_robot("quadruped"))
    return clip, load_plan(file, clip)
