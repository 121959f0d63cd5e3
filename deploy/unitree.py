"""The folder that Unitree's C++ runner loads: that of `unitree_rl_mjlab`, and of `unitree_rl_lab`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.files import replacing
from ..core.yaml_reader import dump_yaml
from ..policies import PolicyModel
from ..policies.export import trace
from ..robots import Robot
from .unitree_robots import UnitreeRobot, identify

FORMAT_VERSION = 1
SETTINGS_FILE, MODEL_FILE = Path("params/deploy.yaml"), Path("exported/policy.onnx")
# Our observations, and the runner's names for them.
_TERMS = {
    "command": "velocity_commands",
    "clock": "gait_phase",
    "gyro": "base_ang_vel",
    "gravity": "projected_gravity",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel_rel",
    "last_action": "last_action",
}
_AXES = {"forward": "lin_vel_x", "sideways": "lin_vel_y", "yaw": "ang_vel_z"}
_FULL_STICK = 1.0  # the runner takes a stick's deflection for m/s or rad/s, and only clips it to the ranges


@dataclass(frozen=True)
class Bundle:
    robot: str
    settings: dict[str, Any]
    model: bytes
    notes: list[str]  # where the runner will not do what training did

    def write(self, folder: Path) -> None:
        """Both files are written before either replaces an older one, as they only make sense together."""
        for file in (SETTINGS_FILE, MODEL_FILE):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / SETTINGS_FILE) as settings, replacing(folder / MODEL_FILE) as model:
            settings.write_text(dump_yaml(self.settings), encoding="utf-8")
            model.write_bytes(self.model)


def make_bundle(policy: PolicyModel, robot: Robot, description: dict[str, Any], obs: Tensor) -> Bundle:
    """From a policy, its `describe_policy`, and (3 or more, D) of our observations to check the model on."""
    known, terms = identify(robot), _served_terms(description)
    # The runner's vector is term after term, each with its oldest frame first. These are our columns in that order.
    columns = [start + entry for term in terms for start in term["offsets"][::-1] for entry in range(term["size"])]
    adapter = _Adapter(policy, columns, terms, description)
    model = trace(adapter, obs[:, columns], batched=False)
    return Bundle(known.name, _settings(known, terms, description), model, _notes(description))


def _served_terms(description: dict[str, Any]) -> list[dict[str, Any]]:
    if description["actions_from"] != "pose":
        raise InputError(
            f"Unitree's runner follows velocity commands, not the task '{description['task']}'; leave --for out."
        )
    terms = description["observations"]
    if strangers := [term for term in terms if term["custom"] or term["name"] not in _TERMS]:
        names = ", ".join(f"'{term['name']}'" + " (not the built-in one)" * term["custom"] for term in strangers)
        raise InputError(
            f"Unitree's runner cannot give the actor's observation {names}; "
            f"train with task.actor_obs from among {', '.join(_TERMS)}, or leave --for out."
        )
    names = {term["name"] for term in terms}
    if "clock" in names and "command" not in names:
        raise InputError(
            "Unitree's runner cannot give the observation 'clock' without 'command', which says when it is zero; "
            "add that to task.actor_obs, or leave --for out."
        )
    return terms


class _Adapter(nn.Module):
    """From the runner's vector to clipped actions: it clips neither the action nor its copy in `last_action`."""

    def __init__(self, policy: PolicyModel, columns: list[int], terms: list[dict], description: dict) -> None:
        super().__init__()
        self.policy, self.order = policy, torch.from_numpy(np.argsort(columns))
        self.clip, self.standing = description["action_clip"], description["standing_threshold"]
        masks = {term["name"]: torch.zeros(len(columns), dtype=torch.bool) for term in terms}
        for term in terms:
            masks[term["name"]][term["offsets"][0] :][: term["size"]] = True
        self.command, self.clock = (masks[name].float() if "clock" in masks else None for name in ("command", "clock"))

    def forward(self, given: Tensor) -> Tensor:
        obs = given.index_select(1, self.order)
        if self.command is not None and self.clock is not None:
            moving = ((obs * self.command).square().sum(1, keepdim=True) > self.standing**2).float()
            ticking = ((obs * self.clock).square().sum(1, keepdim=True) > 0).float()
            # Some runners never zero the clock. Others zero it under a command of 0.1, where ours still runs: training
            # has no such pair, so the command goes too, and the robot stands.
            obs = obs * (1 - self.clock * (1 - moving) - self.command * moving * (1 - ticking))
        return self.policy.mean(obs).clamp(-self.clip, self.clip)


def _settings(known: UnitreeRobot, terms: list[dict[str, Any]], description: dict[str, Any]) -> dict[str, Any]:
    """`deploy.yaml`. The runner reads the observations in this order, and needs the keys that are null or empty."""
    joints, pose = description["joint_names"], description["default_pose"]

    def by_motor(key: str) -> list[float]:
        return [description[key][joints.index(name)] if name else 0.0 for name in known.motors]

    def entry(term: dict[str, Any]) -> dict[str, Any]:
        params = {"period": 1 / description["clock"]["frequency"]} if term["name"] == "clock" else {}
        scale = [term["scale"]] * term["size"]
        return {"params": params, "clip": None, "scale": scale, "history_length": len(term["offsets"])}

    # Released sticks must say stand still, even where training's range leaves 0 out.
    ranges = {_AXES[axis]: [min(low, 0), max(high, 0)] for axis, (low, high) in description["command_ranges"].items()}
    action = {"clip": None, "scale": description["action_scale"], "offset": list(pose), "joint_ids": None}
    origin = {key: description[key] for key in ("gaitscope_version", "iteration")}
    return {
        "gaitscope": {"format_version": FORMAT_VERSION, "robot": known.name} | origin,
        "joint_ids_map": [known.motors.index(name) for name in joints],
        "step_dt": 1 / description["control_rate"],
        "stiffness": by_motor("kp"),
        "damping": by_motor("kd"),
        "default_joint_pos": pose,
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": action},
        "observations": {_TERMS[term["name"]]: entry(term) for term in terms},
    }


def _notes(description: dict[str, Any]) -> list[str]:
    notes = []
    for axis, (low, high) in description["command_ranges"].items():
        if (most := max(-low, high)) > _FULL_STICK:
            notes.append(f"A full stick commands {_FULL_STICK:g} {axis}; training went to {most:g}.")
        if low > 0 or high < 0:
            notes.append(f"A released stick commands 0 {axis}, outside training's range of {low:g} to {high:g}.")
    return notes
