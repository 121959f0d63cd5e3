"""What a port of a run's policy got wrong, going by its log."""

from typing import Any

import numpy as np

from ...core.errors import InputError
from ...policies import Policy
from ..logs import Log
from .matching import TooFewSteps
from .replay import answers
from .response import check_derivative, check_following, check_gravity, check_ranges, check_stance
from .steps import Finding, Steps
from .wiring import Interface, check_actions, check_observations, check_rate, check_targets, replay_error


def check_port(log: Log, port: Interface, policy: Policy, trained_delay: float, notes: list[str]) -> dict[str, Any]:
    """The `findings`, what was `checked`, the `replay_error` and the joints' `delay` behind their targets in s."""
    result: dict[str, Any] = {"findings": [], "checked": [], "replay_error": np.nan, "delay": np.nan}
    result["trained_delay"] = trained_delay
    if log.joint_names != port.robot.joint_names or not (steps := Steps.of(log, port.dt)):
        notes.append("The port is not checked: that needs all the joints' angles, and their targets or observations.")
        return result
    obs, actions, target = (steps.signals.get(name) for name in ("obs", "action", "target"))
    size = sum(columns.size for columns in port.columns.values())
    if obs is not None and obs.shape[1] != size:
        raise InputError(
            f"log {log.file} has {obs.shape[1]} observations, and the policy takes {size}; log its whole input."
        )
    if actions is not None and actions.shape[1] != (count := answers(policy, np.zeros((1, size))).shape[1]):
        raise InputError(f"log {log.file} has {actions.shape[1]} actions, and the policy gives {count}; check the run.")
    findings, checked = list(check_rate(steps, port)), ["the loop's rate"]
    try:
        if obs is not None:
            findings += check_observations(steps, port)
            checked.append("observations against readings")
        replayed = None if obs is None else answers(policy, obs)
        if replayed is not None and actions is not None:
            findings += check_actions(steps, port, policy, replayed)
            result["replay_error"] = replay_error(replayed, actions)
            checked.append("actions against the policy's")
        sent = replayed if actions is None else actions
        if target is not None and port.from_pose and sent is not None:
            findings += check_targets(steps, port, sent)
            checked.append("targets against actions")
    except TooFewSteps:
        notes.append("The log is too short, or drops too many steps, to compare its observations, actions and targets.")
    if obs is None or actions is None:
        notes.append(
            "To replay the policy, log its input as obs_0, obs_1, ... and its output as action_0, action_1, ..."
        )
    misread = any(each.kind in ("history order", "term order") for each in findings)
    physical, result["delay"] = _check_physics(steps, port, None if misread else obs)
    if result["delay"] > trained_delay + 0.3 * steps.period:
        late = f"about {1e3 * result['delay']:.0f} ms late, and training went up to {1e3 * trained_delay:.0f} ms"
        physical.append(Finding("delay", f"the joints follow their logged targets {late}."))
    checked += ["readings against the robot's geometry", *["joints against targets"] * bool(result["delay"] >= 0)]
    return result | {"findings": [vars(each) for each in (*findings, *physical)], "checked": checked}


def _check_physics(steps: Steps, port: Interface, obs: np.ndarray | None) -> tuple[list[Finding], float]:
    """Readings that the log lacks are taken from its observations."""
    robot, dt, pos = port.robot, steps.period, steps.signals["pos"]
    terms = {"vel": "joint_vel", "gyro": "gyro", "gravity": "gravity"}
    vel, gyro, gravity = (steps.signals.get(name, port.term(term, obs)) for name, term in terms.items())
    findings = list(check_ranges(robot, pos))
    if vel is not None:
        findings += check_derivative("joint_vel", robot.joint_names, vel, pos, dt)
    if gravity is not None:
        findings += check_gravity(gravity)
    if findings:  # the other checks build on these readings
        return findings, np.nan
    if gravity is not None and gyro is not None:
        # Roll and pitch turn the direction of gravity. Yaw hardly does, and shows only in the feet.
        upright = gravity[:, 2:] < -0.9
        tilt = np.where(upright, np.arcsin(gravity[:, 1::-1].clip(-1, 1)) * [-1, 1], np.nan)
        findings += check_derivative("gyro, or else gravity,", ["roll", "pitch"], gyro[:, :2], tilt, dt)
        findings += [] if findings else check_stance(robot, pos, gyro, gravity, dt)
    if (target := steps.signals.get("target")) is None:
        return findings, np.nan
    down = np.tile([0.0, 0.0, -1.0], (len(pos), 1)) if gravity is None else gravity
    following, delay = check_following(robot, pos, target, down, dt)
    return findings + following, delay
