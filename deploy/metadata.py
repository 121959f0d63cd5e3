"""The metadata of an export: all that a program without gaitscope must know to run the policy."""

import inspect
import json
from collections.abc import Iterable
from dataclasses import asdict
from importlib import metadata
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..robots.robot_file import ENCODER_KEYS
from ..tasks.actions import ACTION_LIMIT
from ..tasks.environment import Env
from ..tasks.state import CONTACT_FORCE, STANDING_COMMAND
from ..tasks.terms import observations
from ..tasks.terrain import SCAN_OFFSETS
from ..trainer.store.verdicts import Verdict

# An export has the lowest version that describes it, so that older runners drive all that they can. Version 2 has
# actions that do not count from the standing pose, and version 3 has wheels or a recurrent state.
FORMAT_VERSION = 3
# The built-in terms that a robot can measure or estimate.
_MEANINGS = {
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
AXES = {"forward": "m/s", "sideways": "m/s", "yaw": "rad/s"}
_WHEEL_LAW = (
    "A wheel's action is a speed: torque = clip(kd (action_scale clip(action, +-action_clip) - qdot), +-torque_limit)."
)
_WITH_WHEELS = {
    "joint_pos": " The wheels are left out.",
    "clock": " Both are also 0 while it rolls: with |sideways| and clock.turning_radius |yaw| - |forward| both at most "
    "that threshold.",
}
_ORIGINS = {"pose": "default_pose", "joints": "q at the control step", "reference": "reference.targets[next frame]"}


def describe_policy(env: Env, iteration: int) -> dict[str, Any]:
    """The metadata, as plain values for JSON. A policy that needs more than they can tell is refused."""
    if (task := env.settings).action != "position":
        raise InputError(
            f"a policy with task.action={task.action} cannot be exported: its torques come from gaitscope's "
            "dynamics at every step. Train with task.action=position for deployment."
        )
    robot, gait, ranges = env.robot, env.state.gait, env.task.command_ranges(env.setup)
    feet = [
        {
            "name": leg.name,
            "body": robot.model.body(robot.model.site(site).bodyid[0]).name,
            "point": robot.model.site(site).pos.tolist(),
            "standing_height": float(stance[2]),
        }
        for leg, site, stance in zip(robot.legs, robot.foot_sites, robot.stance, strict=True)
    ]
    origin, driven, wheels = env.task.actions_from, robot.motor_joints, robot.names_of(robot.wheel_joints)
    passive = {
        name: angle
        for name, angle, role in zip(robot.joint_names, robot.pose.tolist(), robot.roles, strict=True)
        if role == "passive"
    }
    rolling = {"turning_radius": robot.turning_radius} if robot.rolls and env.task.command_size == 3 else {}
    return {
        "format_version": FORMAT_VERSION if wheels else 1 if origin == "pose" else 2,
        "gaitscope_version": metadata.version("gaitscope"),
        "robot": robot.name,
        "task": task.name,
        "iteration": iteration,
        "control_rate": task.physics.control_rate,
        "base": {"body": robot.base, "height": robot.height, "rotation": robot.file_frame.tolist()},
        "feet": feet,
        "joint_names": robot.names_of(driven),
        **({"wheels": wheels, "wheel_law": _WHEEL_LAW} if wheels else {}),
        "default_pose": robot.pose[driven].tolist(),
        **({"passive_pose": passive} if passive else {}),
        **{key: getattr(robot, key)[driven].tolist() for key in ("kp", "kd", "torque_limit", "action_scale")},
        "joint_limits": _plain(robot.joint_range[driven]),
        "motors": _plain({key: _of_joints(value, driven) for key, value in vars(robot.motors).items()}),
        "sensors": _plain(vars(robot.sensors) | {key: getattr(robot.sensors, key)[driven] for key in ENCODER_KEYS}),
        "randomization": _plain(asdict(task.randomization)) if task.randomization.enabled else None,
        "action_clip": ACTION_LIMIT,
        "action_mode": "position",
        "actions_from": origin,
        "control_law": f"torque = clip(kp ({_ORIGINS[origin]} + action_scale clip(action, +-action_clip) - q) "
        "- kd qdot, +-torque_limit), at 200 Hz or more",
        "clock": {"frequency": robot.stride_frequency * gait.tempo} | rolling if gait else None,
        "standing_threshold": STANDING_COMMAND,
        "command_ranges": dict(zip(AXES, np.c_[ranges.low, ranges.high].tolist(), strict=True)) if ranges else {},
        "trained_to_stand": ranges and bool(ranges.stands),
        "observation_size": env.observer.size,
        "history": {"length": env.observer.history, "order": "newest_first", "start": "repeat_first"},
        "observations": [
            {"name": name, "size": columns.shape[1], "scale": term.scale, "offsets": columns[:, 0].tolist()}
            | _explain(name, term, env)
            for (name, columns), term in zip(env.observer.columns().items(), env.observer.terms.values(), strict=True)
        ],
        **env.task.export_metadata(),
    }


def describe_verdict(verdict: Verdict | None) -> dict[str, Any]:
    """The metadata's `verdict`, which every task has, and `road_test` and `shake`, each null if it was not measured."""
    if verdict is None:
        return {"verdict": {"result": "not tested", "failures": []}, "road_test": None, "shake": None}
    failures = {"failures": list(verdict.failures)}
    margins = {key: verdict.figures.get(key) for key in ("push_margin", "latency_margin")}
    shake = {key: verdict.figures.get(f"shake_{key}") for key in ("margin", "frequency", "joints", "inputs", "note")}
    road = {"roadworthy": verdict.passed} | margins | failures
    return {
        "verdict": {"result": "passed" if verdict.passed else "failed"} | failures,
        "road_test": road if "roadworthy" in verdict.figures else None,
        "shake": None if shake["margin"] is None else shake,
    }


def ranges_text(ranges: Iterable[Any]) -> str:
    """Three pairs of a lowest and a highest command, such as `0.3 to 0.9 m/s forward, 0 m/s sideways, ...`."""
    spans = [" to ".join(dict.fromkeys(f"{round(float(end), 2):zg}" for end in ends)) for ends in ranges]
    return ", ".join(f"{span} {unit} {axis}" for span, (axis, unit) in zip(spans, AXES.items(), strict=True))


def _of_joints(value: Any, joints: np.ndarray) -> Any:
    """These rows of a (J, ...) array, or of each in a tuple."""
    return [part[joints] for part in value] if isinstance(value, tuple) else None if value is None else value[joints]


def _plain(value: Any) -> Any:
    """The value with lists for arrays, and None for an infinite limit, since JSON has no infinity."""
    return json.loads(json.dumps(value, default=np.ndarray.tolist), parse_constant=lambda _: None)


def _explain(name: str, term: observations.Term, env: Env) -> dict[str, Any]:
    """A term's `meaning` in words, and whether it is `custom`: the user's own."""
    if term.read is observations.command:
        built_in = env.task.__module__.startswith("gaitscope.") or env.task.command_ranges(env.setup) is not None
        return {"custom": not built_in, "meaning": env.task.command_meaning()}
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
    remark = _WITH_WHEELS.get(name, "") * env.robot.rolls
    return {"custom": False, "meaning": _MEANINGS[name] + remark, **points}
