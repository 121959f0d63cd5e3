"""The YAML that describes the inputs of a policy trained elsewhere, so that it can drive a simulated robot."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from ...core.errors import InputError, shown, unknown
from ...core.files import check_version, existing_file
from ...core.options import option
from ...core.schema import build
from ...core.yaml_reader import read_yaml
from ...policies.runtime import Policy
from ...robots import Robot, load_robot
from ...robots.physics import PhysicsConfig
from ...robots.robot_file import is_yaml, stated_by
from ...tasks.settings import SENSORS, TaskSettings
from ...tasks.setup import Setup
from ...tasks.task import Task
from .exports import action_network
from .loading import MAX_BYTES
from .onnx_policy import OnnxPolicy

FORMAT_VERSION = 1
_VECTORS, _CONSTANTS = ("base_velocity", "gyro", "gravity"), {"command": [0, 0, 0]}
_TERMS = ("base_velocity", *SENSORS)
_CONTROL_KEYS = ("pose", "kp", "kd", "action_scale")  # inferred values would be another loop than the policy's own


@dataclass
class Description:
    format_version: int = option(FORMAT_VERSION, "Version of this format.")
    robot: str = option("", "A robot YAML, from this file's folder.")
    rate: float | None = option(None, "Policy steps per second, Hz.", 20, 500)
    joints: list[str] = option([], "The joints in the policy's order.")
    inputs: Any = option([], "The policy's inputs in order: names of terms, or lists of constants.")
    scales: dict[str, float] = option({}, "Factors on the terms, which are in SI units.", -1e6, 1e6)
    history: int = option(1, "Frames that the policy sees.", 1, 50)
    history_order: Literal["oldest_first", "newest_first"] | None = option(None, "The order of the frames.")
    history_by: Literal["frame", "input"] | None = option(None, "Whole frames follow each other, or each input's do.")


class _Standing(Task):
    """No command, and observations in SI units."""

    scales_observations = False


class DescribedPolicy(Policy):
    """An ONNX policy as a policy of `setup`. Its state is a flag that it has begun, older frames, and its own."""

    def __init__(self, file: str, description: str) -> None:
        path = Path(os.path.expanduser(description))
        stated, robot = _read(path)
        terms = list(dict.fromkeys(entry for entry in stated.inputs if entry in _TERMS))
        settings = TaskSettings(history=1, actor_obs=terms, physics=PhysicsConfig(float(stated.rate or 0)))
        self.setup, self._history = Setup(robot, settings, task=_Standing), stated.history
        order = [robot.joint_names.index(name) for name in stated.joints]
        self._actions = np.argsort(order)
        self._reads, self._constant, sizes = _frame(stated, robot, terms, order)
        self.observation_size, size = self._reads.shape
        frames = np.arange(stated.history * size).reshape(-1, size)
        frames = frames[::-1] if stated.history_order == "oldest_first" else frames
        parts = np.split(frames, np.cumsum(sizes)[:-1], axis=1) if stated.history_by == "input" else [frames]
        self._columns = np.concatenate([part.ravel() for part in parts])

        export = OnnxPolicy(onnx := existing_file(file, "policy", MAX_BYTES))
        if (width := sum(export.widths.values())) not in (0, len(self._columns)):
            listed = ", ".join(f"{shown(entry)} {n}" for entry, n in zip(stated.inputs, sizes, strict=True))
            raise InputError(
                f"{onnx} takes {width} inputs, and {path} describes {len(self._columns)} ({listed}, with a history of "
                f"{stated.history}); correct its 'inputs' or 'history'."
            )
        self._export, self._older = export, (stated.history - 1) * size
        self.state_size = 1 + self._older + export.state_size
        trial = 0.1 * torch.randn(4, len(self._columns) + export.state_size, generator=torch.Generator().manual_seed(0))
        self._network, self.notes = action_network(export, onnx, trial, None)
        if (actions := self._network(trial).shape[1]) != len(order):
            raise InputError(f"{onnx} gives {actions} actions, and {path} lists {len(order)} joints; they must match.")

    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frame, (begun, older, own) = obs @ self._reads + self._constant, np.hsplit(state, [1, 1 + self._older])
        frames = np.c_[frame, np.where(begun > 0.5, older, np.tile(frame, self._history - 1))].astype(np.float32)
        rows = torch.from_numpy(np.c_[frames[:, self._columns], own])
        actions, own = self._network(rows).numpy(), self._export.advance(rows).numpy() if own.size else own
        return actions[:, self._actions], np.c_[np.ones_like(begun), frames[:, : self._older], own]


def _frame(
    stated: Description, robot: Robot, terms: list[str], order: list[int]
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """One frame of the policy's inputs is `obs @ reads + constant`. Returns those two, and the size of each input."""
    terms = sorted(terms, key=lambda name: name != "base_velocity")  # an observation's terms without history come first
    blocks = {name: robot.file_frame if name in _VECTORS else np.eye(len(order))[:, order] for name in terms}
    edges = np.cumsum([0, *map(len, blocks.values())])
    reads, constants = [], []
    for entry in stated.inputs:
        if entry in terms:
            padding = edges[terms.index(entry)], edges[-1] - edges[terms.index(entry) + 1]
            reads.append(stated.scales.get(entry, 1.0) * np.pad(blocks[entry], (padding, (0, 0))))
            constants.append(np.zeros(len(blocks[entry])))
        else:
            constants.append(np.array(entry if isinstance(entry, list) else _CONSTANTS[entry], float))
            reads.append(np.zeros((edges[-1], len(constants[-1]))))
    return np.hstack(reads), np.concatenate(constants), list(map(len, constants))


def _read(path: Path) -> tuple[Description, Robot]:
    content = read_yaml(path, "description")
    check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(path))
    if "model" in content:
        raise InputError(f"{path} is a robot YAML; give a description of the policy's inputs that names it as 'robot'.")
    stated = build(Description, content)
    needed = ["robot", "rate", "joints", "inputs", *["history_order", "history_by"] * (stated.history > 1)]
    if missing := [key for key in needed if not getattr(stated, key)]:
        raise InputError(f"{path} does not state {', '.join(missing)}; docs/other-trainers.md has an example.")
    _check_inputs(stated)
    file = path.parent / os.path.expanduser(stated.robot)
    if not is_yaml(file):
        raise InputError(
            f"'robot' must be a YAML with the policy's own {', '.join(_CONTROL_KEYS)}, not {shown(stated.robot)}; "
            "`gaitscope robot check ROBOT` writes one to start from."
        )
    robot, given = load_robot(file), stated_by(file)
    robot.require_servos("`diagnose POLICY DESCRIPTION`")
    if missing := [key for key in _CONTROL_KEYS if not given.states(key, robot.joint_names).all()]:
        raise InputError(f"{file} must state every joint's {', '.join(missing)}, as the policy was trained with.")
    if strangers := [name for name in stated.joints if name not in robot.joint_names]:
        raise unknown("joint", strangers[0], robot.joint_names)
    if wrong := [name for name in robot.joint_names if stated.joints.count(name) != 1]:
        raise InputError(f"'joints' must list {wrong[0]} once; if the policy does not move it, lock it in {file}.")
    return stated, robot


def _check_inputs(stated: Description) -> None:
    if not isinstance(stated.inputs, list):
        raise InputError(f"'inputs' must be a list, such as [gyro, gravity, command], not {shown(stated.inputs)}.")
    for entry in stated.inputs:
        if not isinstance(entry, list):
            if entry not in (*_TERMS, *_CONSTANTS):
                raise unknown("input", str(entry), [*_TERMS, *_CONSTANTS])
        elif not all(type(value) in (int, float) and abs(value) < 1e9 for value in entry):
            raise InputError(f"a list under 'inputs' holds constants, such as [0, 1], not {shown(entry)}.")
    if not any(entry in _TERMS for entry in stated.inputs):
        raise InputError(f"'inputs' lists no sensor; name some of {', '.join(_TERMS)}.")
    if strangers := [name for name in stated.scales if name not in stated.inputs]:
        raise unknown("input under 'scales':", strangers[0], [name for name in stated.inputs if isinstance(name, str)])
