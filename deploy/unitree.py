"""The folder that Unitree's C++ runner loads: that of `unitree_rl_mjlab`, and of `unitree_rl_lab`.

Every list in it is in the order of the SDK's motors, and `joint_ids_map` is the identity. Versions of the runner differ
on whether gains go through that map, so only then do all of them give each motor its own.
"""

from contextlib import ExitStack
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
from .unitree_robots import UnitreeRobot

FORMAT_VERSION = 1
CONFIG_FILE, SETTINGS_FILE, MODEL_FILE = Path("config.yaml"), Path("params/deploy.yaml"), Path("exported/policy.onnx")
_HEADER = "# Written by `gaitscope export --for unitree`.\n"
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
_PER_MOTOR = ("joint_pos", "joint_vel", "last_action")
_AXES = {"forward": "lin_vel_x", "sideways": "lin_vel_y", "yaw": "ang_vel_z"}
_PASSIVE_KD = 3


@dataclass(frozen=True)
class Bundle:
    """The three files that take the place of the runner's `config` folder."""

    config: dict[str, Any]
    settings: dict[str, Any]
    model: bytes

    def write(self, folder: Path) -> None:
        """All files are written before any replaces an older one, as they only make sense together."""
        texts = {CONFIG_FILE: self.config, SETTINGS_FILE: self.settings}
        files = {file: (_HEADER + dump_yaml(content)).encode() for file, content in texts.items()}
        with ExitStack() as stack:
            for file, content in (files | {MODEL_FILE: self.model}).items():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(replacing(folder / file)).write_bytes(content)


def check_folder(folder: Path) -> None:
    """Refuse a place where a bundle cannot go, or would overwrite the `config.yaml` of a run or of the runner."""
    if folder.suffix.lower() == ".onnx" or folder.is_file():
        raise InputError(f"--for unitree writes a folder, and {folder} names a file; choose another --output.")
    if (config := folder / CONFIG_FILE).is_file() and not config.read_bytes().startswith(_HEADER.encode()):
        raise InputError(f"{config} is not from an export, and would be overwritten; choose another --output.")


def check_observations(description: dict[str, Any]) -> None:
    """Refuse a policy whose inputs the runner cannot give."""
    if description["actions_from"] != "pose" or not description["command_ranges"]:
        raise InputError(
            f"Unitree's runner follows velocity commands, not the task '{description['task']}'; leave --for out."
        )
    terms = description["observations"]
    if unknown := [term for term in terms if term["custom"] or term["name"] not in _TERMS]:
        names = ", ".join(f"'{term['name']}'" + " (not the built-in one)" * term["custom"] for term in unknown)
        raise InputError(
            f"Unitree's runner cannot give the actor's observation {names}; "
            f"train with task.actor_obs from among {', '.join(_TERMS)}, or leave --for out."
        )
    if not any(term["name"] == "command" for term in terms):
        raise InputError(
            "Unitree's runner cannot steer or stop a policy without 'command' among its observations; "
            "add that to task.actor_obs, or leave --for out."
        )


def make_bundle(policy: PolicyModel, robot: UnitreeRobot, description: dict[str, Any], obs: Tensor) -> Bundle:
    """The bundle of a policy, from its metadata and (3 or more, D) of our observations to check the model on."""
    slots = [[motor.name for motor in robot.motors].index(name) for name in description["joint_names"]]
    adapter = _Adapter(policy, description, slots, len(robot.motors))
    given = torch.zeros(len(obs), adapter.width).index_copy(1, adapter.columns, obs)
    settings = _settings(robot, description)
    return Bundle(_config(robot, settings["default_joint_pos"]), settings, trace(adapter, given, batched=False))


class _Adapter(nn.Module):
    """The policy as the runner needs it: from its vector to an action for each motor, which it would not clip."""

    def __init__(self, policy: PolicyModel, description: dict[str, Any], slots: list[int], motors: int) -> None:
        """`slots` are the SDK's numbers of the policy's joints, out of `motors`."""
        super().__init__()
        self.policy, self.clip, self.standing = policy, description["action_clip"], description["standing_threshold"]
        size = description["observation_size"]
        # For each of our columns, the runner's. Its vector is term after term, each with its oldest frame first.
        self.columns, self.width = torch.zeros(size, dtype=torch.long), 0
        self.command, self.clock = torch.zeros(2, size)  # 1 in the columns of these terms
        self.low, self.high = torch.full((size,), -torch.inf), torch.full((size,), torch.inf)
        for term in description["observations"]:
            entries, count = (slots, motors) if term["name"] in _PER_MOTOR else (range(term["size"]), term["size"])
            for start in reversed(term["offsets"]):
                self.columns[start : start + term["size"]] = self.width + torch.tensor(entries)
                self.width += count
            newest = slice(term["offsets"][0], term["offsets"][0] + term["size"])
            self.clock[newest], self.command[newest] = term["name"] == "clock", term["name"] == "command"
            if term["name"] == "command":
                self.low[newest], self.high[newest] = torch.tensor([*description["command_ranges"].values()]).T
        self.has_clock = bool(self.clock.any())
        self.to_motors = torch.eye(motors)[slots]

    def forward(self, given: Tensor) -> Tensor:
        obs = given.index_select(1, self.columns)
        moving = ((obs * self.command).square().sum(1, keepdim=True) > self.standing**2).float()
        # A stick passes through commands between standing and the trained ranges, which may leave out 0.
        obs = obs + moving * (obs.maximum(self.low).minimum(self.high) - obs)
        if self.has_clock:
            ticking = ((obs * self.clock).square().sum(1, keepdim=True) > 0).float()
            # Some runners never zero the clock. Others zero it under a command of 0.1, where ours still runs: training
            # has no such pair, so the command goes too, and the robot stands.
            obs = obs * (1 - self.clock * (1 - moving) - self.command * moving * (1 - ticking))
        return self.policy.mean(obs).clamp(-self.clip, self.clip) @ self.to_motors


def _settings(robot: UnitreeRobot, description: dict[str, Any]) -> dict[str, Any]:
    """`deploy.yaml`. The runner reads the observations in this order, and needs the keys that are null or empty."""

    def by_motor(key: str, otherwise: Any = 0.0) -> list[float]:
        values = dict(zip(description["joint_names"], description[key], strict=True))
        defaults = np.broadcast_to(otherwise, len(robot.motors)).tolist()
        return [values.get(motor.name, default) for motor, default in zip(robot.motors, defaults, strict=True)]

    def entry(term: dict[str, Any]) -> dict[str, Any]:
        params = {"period": 1 / description["clock"]["frequency"]} if term["name"] == "clock" else {}
        scale = [term["scale"]] * (len(robot.motors) if term["name"] in _PER_MOTOR else term["size"])
        return {"params": params, "clip": None, "scale": scale, "history_length": len(term["offsets"])}

    # Released sticks must say stand still, even where training's range leaves 0 out.
    ranges = {_AXES[axis]: [min(low, 0), max(high, 0)] for axis, (low, high) in description["command_ranges"].items()}
    action = {"clip": None, "scale": by_motor("action_scale"), "offset": by_motor("default_pose"), "joint_ids": None}
    facts = {key: description[key] for key in ("gaitscope_version", "iteration", "command_ranges", "verdict")}
    # A motor that the policy lacks keeps the gains of standing up, in case the robot has it after all.
    stand_kp, stand_kd = np.transpose([motor.stand_gains for motor in robot.motors])
    return {
        "gaitscope": {"format_version": FORMAT_VERSION, "robot": robot.name} | facts,
        "joint_ids_map": list(range(len(robot.motors))),
        "step_dt": 1 / description["control_rate"],
        "stiffness": by_motor("kp", stand_kp),
        "damping": by_motor("kd", stand_kd),
        "default_joint_pos": by_motor("default_pose"),
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": action},
        "observations": {_TERMS[term["name"]]: entry(term) for term in description["observations"]},
    }


def _config(robot: UnitreeRobot, pose: list[float]) -> dict[str, Any]:
    """`config.yaml`, the runner's states. Standing up ends in the policy's pose, so that it takes over smoothly."""
    count, stop = len(robot.motors), {"Passive": "LT + B.on_pressed"}
    times, poses = zip((0.0, ()), *robot.stand_up, (robot.stand_time, pose), strict=True)
    kp, kd = np.transpose([motor.stand_gains for motor in robot.motors]).tolist()
    stand_up = {"kp": kp, "kd": kd, "ts": list(times), "qs": [list(pose) for pose in poses]}
    states = {
        "_": {"Passive": {"id": 1}, "FixStand": {"id": 2}, "Velocity": {"id": 3, "type": "RLBase"}},
        "Passive": {
            "transitions": {"FixStand": "LT + up.on_pressed"},
            "mode": [1] * count,
            "kd": [_PASSIVE_KD] * count,
        },
        "FixStand": {"transitions": stop | {"Velocity": "RT + A.on_pressed"}} | stand_up,
        "Velocity": {"transitions": stop, "policy_dir": "config"},
    }
    return {"FSM": states}
