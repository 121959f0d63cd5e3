"""All that a program without gaitscope must know to run a policy: the metadata of an export. See docs/deploying.md."""

import inspect
import json
from dataclasses import asdict
from importlib import metadata
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..tasks.actions import ACTION_LIMIT
from ..tasks.environment import Env
from ..tasks.state import CONTACT_FORCE, STANDING_COMMAND
from ..tasks.terms import observations
from ..tasks.terrain import SCAN_OFFSETS
from ..tasks.velocity import TaskConfig
from ..trainer.store.run import to_json

FORMAT_VERSION = 2  # only where actions do not count from the standing pose, which a runner of version 1 would miss
# The built-in terms that a robot can measure or estimate.
_MEANINGS = {
    "command": "Forward and sideways velocity in m/s, and yaw rate in rad/s, wanted in the base frame.",
    "clock": "sin and cos of 2 pi clock.frequency t; both 0 while the command's norm is at most standing_threshold.",
    "gyro": "Angular velocity of the base in the base frame, rad/s.",
    "gravity": "Unit vector that points down, in the base frame.",
    "joint_pos": "Joint positions minus default_pose, rad.",
    "joint_vel": "Joint velocities, rad/s.",
    "last_action": "The previous action after clipping; zeros at the start.",
    "base_velocity": "Linear velocity of the base's origin in the base frame, m/s.",
    "base_height": "Height of the base over the mean of the ground under the feet, divided by base.height, minus 1.",
    "foot_contact": f"Per foot, 1 while the ground pushes it up with more than {CONTACT_FORCE:g} N, else 0.",
    "foot_height": "Per foot, the height of its point over the ground, minus its standing_height, m.",
    "height_scan": "Height of the ground at each of `points` (x, y from the base, turned by its yaw), minus the "
    "height of the base, plus base.height, m.",
}
_ORIGINS = {"pose": "default_pose", "joints": "q at the control step", "reference": "reference.targets[next frame]"}


def describe_policy(env: Env, iteration: int) -> dict[str, Any]:
    """Plain values for JSON. A policy that needs more than they can tell is refused."""
    if (task := env.settings).action != "position":
        raise InputError(
            f"a policy with task.action={task.action} cannot be exported: its torques come from gaitscope's "
            "dynamics at every step. Train with task.action=position for deployment."
        )
    robot, gait, velocity = env.robot, env.state.gait, isinstance(task, TaskConfig)
    axes = ("forward", "sideways", "yaw") if velocity else ()
    feet = [
        {
            "name": leg.name,
            "body": robot.model.body(robot.model.site(site).bodyid[0]).name,
            "point": robot.model.site(site).pos.tolist(),
            "standing_height": float(stance[2]),
        }
        for leg, site, stance in zip(robot.legs, robot.foot_sites, robot.stance, strict=True)
    ]
    origin = env.task.actions_from
    return {
        "format_version": 1 if origin == "pose" else FORMAT_VERSION,
        "gaitscope_version": metadata.version("gaitscope"),
        "robot": robot.name,
        "task": task.name,
        "iteration": iteration,
        "control_rate": task.physics.control_rate,
        "base": {"body": robot.base, "height": robot.height, "rotation": robot.file_frame.tolist()},
        "feet": feet,
        "joint_names": robot.joint_names,
        "default_pose": robot.pose.tolist(),
        **{key: getattr(robot, key).tolist() for key in ("kp", "kd", "torque_limit", "action_scale")},
        "joint_limits": _plain(robot.joint_range),
        "motors": _plain(asdict(robot.motors)),
        "sensors": _plain(asdict(robot.sensors)),
        "randomization": _plain(asdict(task.randomization)) if task.randomization.enabled else None,
        "action_clip": ACTION_LIMIT,
        "action_mode": "position",
        "actions_from": origin,
        **({"reference": _reference(env.task)} if origin == "reference" else {}),
        "control_law": f"torque = clip(kp ({_ORIGINS[origin]} + action_scale clip(action, +-action_clip) - q) "
        "- kd qdot, +-torque_limit), at 200 Hz or more",
        "clock": {"frequency": robot.stride_frequency * gait.tempo} if gait else None,
        "standing_threshold": STANDING_COMMAND,
        "command_ranges": {axis: list(getattr(task.commands, axis)) for axis in axes},
        "observation_size": env.observer.size,
        "history": {"length": env.observer.history, "order": "newest_first", "start": "repeat_first"},
        "observations": [
            {"name": name, "size": columns.shape[1], "scale": term.scale, "offsets": columns[:, 0].tolist()}
            | (_explain(name, term) if velocity or name != "command" else _explain_command(env))
            for (name, columns), term in zip(env.observer.columns().items(), env.observer.terms.values(), strict=True)
        ],
    }


def _reference(task: Any) -> dict[str, Any]:
    """A row for each control step. `qpos` and `qvel` are MuJoCo's, for the base frame of `base.rotation`."""
    tables = task.tables | {"qpos": task.reference.qpos, "qvel": task.reference.qvel}
    return {name: values.astype(float).round(6).tolist() for name, values in tables.items()}


def _plain(value: Any) -> Any:
    """Arrays become lists, and an infinite limit becomes None, since JSON has no infinity."""
    return json.loads(to_json(json.loads(json.dumps(value, default=np.ndarray.tolist))))


def mjlab_properties(description: dict[str, Any], run_name: str) -> dict[str, str]:
    """The same facts under the metadata keys of mjlab's exports, whose lists are joined by commas.

    mjlab keeps a term's history together, and we a frame's terms. So each frame of a term is listed as a term without
    history, in the order of the columns: `gyro`, and later `gyro_lag1`.
    """
    terms, joints = description["observations"], description["joint_names"]
    blocks = sorted(
        (start, term["name"] + (f"_lag{lag}" if lag else ""), term["scale"])
        for term in terms
        for lag, start in enumerate(term["offsets"])
    )
    lists = {
        "joint_names": joints,
        "joint_stiffness": description["kp"],
        "joint_damping": description["kd"],
        "default_joint_pos": description["default_pose"],
        "action_names": joints,
        "action_scale": description["action_scale"],
        "command_names": ["twist"] if description["command_ranges"] else [],
        "observation_names": [name for _, name, _ in blocks],
        "observation_terms_scale": [scale for _, _, scale in blocks],
        "observation_terms_history_length": [0] * len(blocks),
    }
    # A reader would take one joint for two, or add the actions to the standing pose.
    if any("," in name for name in joints) or description["actions_from"] != "pose":
        return {}
    return {"run_path": run_name} | {key: ",".join(map(str, values)) for key, values in lists.items()}


def _explain_command(env: Env) -> dict[str, Any]:
    """The command of a task other than the velocity's, which only the task's own docstring can describe."""
    return {"custom": not env.task.__module__.startswith("gaitscope."), "meaning": inspect.getdoc(env.task)}


def _explain(name: str, term: observations.Term) -> dict[str, Any]:
    if term.read.__module__ != observations.__name__:
        if not (meaning := inspect.getdoc(term.read)):
            raise InputError(
                f"observation '{name}' has no docstring, so the export could not say how to compute it; "
                "add one to the function, in the run's modules/ folder if it came from a file."
            )
        return {"custom": not term.read.__module__.startswith("gaitscope."), "meaning": meaning}
    if name not in _MEANINGS:
        raise InputError(
            f"the actor observes '{name}', which only a simulator knows; train without it in task.actor_obs."
        )
    points = {"points": SCAN_OFFSETS.tolist()} if name == "height_scan" else {}
    return {"custom": False, "meaning": _MEANINGS[name], **points}
