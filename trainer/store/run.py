"""A run's folder. It stands alone: see docs/formats.md."""

import json
import math
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from ... import motion, robots
from ...core.errors import InputError
from ...core.files import check_version, replacing
from ...motion import Clip
from ...policies import PolicyModel, TorchPolicy
from ...robots import Robot
from ...tasks.environment import Env
from ...tasks.layout import Layout
from ...tasks.registry import task_class
from ...tasks.task import Setup
from ...tasks.velocity.config import TaskConfig
from ..config import Config
from ..evaluation.selection import best_iteration
from ..machine import describe_machine
from ..networks import build_actor
from ..references import follows_clip, make_setup
from ..settings import import_modules, module_file, module_name, require_trust, to_yaml
from .checkpoints import list_checkpoints, read_checkpoint, read_newest
from .folder import FORMAT_VERSION, INPUTS, PARENT, read_json, stored_config, undone_on_failure
from .parent import Parent
from .verdicts import Verdicts

if TYPE_CHECKING:
    from ...motion.trajopt import Plan

_PACKAGES = ("gaitscope", "mujoco", "torch", "rsl-rl-lib", "numpy")


def to_json(content: Any) -> str:
    """Strict JSON: NaN and infinities become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(content), indent=2)


def write_text(file: Path, text: str) -> None:
    with replacing(file) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def _plan(file: Any, clip: Clip) -> "Plan | None":
    from ...motion.trajopt import load_plan

    return load_plan(file, clip)


@dataclass(eq=False)
class Run:
    folder: Path
    config: Config

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Reads the config, and runs no code: call `trust_modules` before building anything."""
        folder = Path(os.path.expanduser(folder))
        return cls(folder, stored_config(folder))

    @staticmethod
    def stage(folder: Path, config: Config, robot: Robot, clips: list[Clip], parent: Parent | None = None) -> "Run":
        """Store a new run's inputs in a scratch folder. Training reads these copies, so resuming sees the same bits."""
        robots.save_robot(robot, folder / "robot")
        for index, clip in enumerate(clips):
            (folder / "clips").mkdir(exist_ok=True)
            plan = _plan(task.clip, clip) if (task := follows_clip(config)) else None
            motion.save_clip(clip, folder / "clips" / f"{index:04d}.npz", plan and plan.extras())
        for file in filter(None, map(module_file, config.modules)):
            _copy(file, folder / "modules" / file.name)
        versions = {name: metadata.version(name) for name in _PACKAGES} | {"python": platform.python_version()}
        facts = {"format_version": FORMAT_VERSION, "seed": config.seed, "versions": versions}
        if parent:
            parent.save(folder / PARENT)
            facts["parent"] = {"run": parent.config.run_dir, "iteration": parent.learner["iteration"]}
        write_text(folder / "run.json", to_json(facts | {"machine": describe_machine()}))
        return Run(folder, config)

    def copy_into(self, folder: Path, config: Config, layout: Layout) -> "Run":
        """Make a staged run real. `config.yaml` comes last: a folder that has it can be resumed."""
        for name in INPUTS:
            shutil.rmtree(folder / name, ignore_errors=True)  # of a run that died at this point
        with undone_on_failure(folder):
            for file in filter(Path.is_file, sorted(self.folder.rglob("*"))):
                _copy(file, folder / file.relative_to(self.folder))
            (run := Run(folder, config)).write_description(layout)
        return run

    def write_description(self, layout: Layout) -> None:
        """Write the layout and the config. A run of an older format so becomes one of today's."""
        write_text(self.folder / "layout.json", json.dumps(asdict(layout)))
        if (facts := read_json(self.folder / "run.json"))["format_version"] != FORMAT_VERSION:
            write_text(self.folder / "run.json", to_json(facts | {"format_version": FORMAT_VERSION}))
        write_text(self.folder / "config.yaml", to_yaml(self.config))

    def trust_modules(self, trust: bool) -> None:
        """Run the user's modules that the run names, from its own copies; refused without `trust`."""
        require_trust(self.config.modules, trust, f"run {self.folder}")
        import_modules(self._stored_modules())
        if self.config.modules:  # a task of the user's has settings that were unknown until now
            self.config = stored_config(self.folder)

    def _stored_modules(self) -> list[str]:
        stored = self.folder / "modules"
        return [str(stored / Path(name).name) if name.endswith(".py") else name for name in self.config.modules]

    @cached_property
    def robot(self) -> Robot:
        return robots.load_robot(self.folder / "robot" / "robot.yaml")

    def clips(self) -> list[Clip]:
        """The user's clips, as fitted to the robot; none for a run on generated gaits."""
        clips = [motion.load_clip(file, self.robot) for file in sorted((self.folder / "clips").glob("*.npz"))]
        if (self.config.amp.clips or follows_clip(self.config)) and not clips:
            raise InputError(f"run {self.folder} has lost its clips/ folder; restore it from a backup.")
        return clips

    def parent(self) -> Parent | None:
        """The run's own copy of what it starts from."""
        return Parent.load(self.folder / PARENT) if self.config.init_from or self.config.distill_from else None

    @property
    def checkpoint_folder(self) -> Path:
        return self.folder / "checkpoints"

    def checkpoints(self) -> dict[int, Path]:
        """By iteration, oldest first."""
        return list_checkpoints(self.checkpoint_folder)

    def checkpoint(self, which: str | int | None = None) -> dict[str, Any]:
        """The newest whole checkpoint, or the `best` by tests of the policies, or that of an iteration, or a file."""
        files = self.checkpoints()
        if which not in (None, "best"):
            file = files.get(int(which)) if str(which).isdecimal() else Path(os.path.expanduser(str(which)))
            if file is None or not os.path.isfile(file):
                raise InputError(f"run {self.folder} has no checkpoint '{which}'; it has iterations {list(files)}.")
            return read_checkpoint(file)
        if (state := read_newest(self.checkpoint_folder)) is None:
            raise InputError(f"run {self.folder} has no checkpoint yet; `gaitscope train --resume` it first.")
        if which == "best":
            return self.checkpoint(best_iteration(self))
        return state

    def setup(self, training: bool = False) -> Setup:
        """What the run's environments are made from. Clips that only give a style are read for `training` alone."""
        task = self.config.task
        with_clips = training or not isinstance(task, TaskConfig) or task.commands.from_clips
        config = replace(self.config, modules=self._stored_modules())
        setup = make_setup(config, self.robot, self.clips() if with_clips else None)
        return (
            replace(setup, plan=_plan(self.folder / "clips/0000.npz", setup.clip)) if training and setup.clip else setup
        )

    @cached_property
    def layout(self) -> Layout:
        """The shape of the policy's inputs and outputs."""
        file = self.folder / "layout.json"
        if not file.is_file():  # version 1 did not store it
            return Env.layout_of(self.setup())
        try:
            return Layout.from_plain(read_json(file))
        except (LookupError, TypeError):
            raise InputError(f"{file} is damaged; restore it from a backup, or delete it.") from None

    def actor(self, checkpoint: dict[str, Any] | None = None) -> PolicyModel:
        """The network of a checkpoint, by default the newest. `actor.mean(obs)` gives its actions."""
        with torch.random.fork_rng(devices=[]):
            actor = build_actor(self.config, self.layout, [*map(module_name, self._stored_modules())])
        with self.fitting():
            actor.load_state_dict((checkpoint or self.checkpoint())["learner"]["actor_state_dict"])
        return actor.eval()

    def test(self, checkpoint: dict[str, Any], seed: int = 0) -> dict[str, Any]:
        """The result of the task's own test, with the checkpoint's `iteration`. Its verdict is stored."""
        setup = self.setup()
        result = task_class(self.config.task.name, setup.modules).test(TorchPolicy(self.actor(checkpoint)), setup, seed)
        Verdicts(self.folder, seed).add(checkpoint, result)
        return result | {"iteration": checkpoint["learner"]["iteration"]}

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Around loading a checkpoint into what the config describes."""
        try:
            yield
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"the checkpoint does not fit {self.folder / 'config.yaml'}; undo edits to it ({cause})."
            ) from None

    def summary(self) -> dict[str, Any]:
        """Empty for a run that has not written one."""
        file = self.folder / "summary.json"
        if not file.is_file():
            return {}
        check_version((summary := read_json(file)).get("format_version"), FORMAT_VERSION, str(file))
        return summary

    def machine(self) -> dict[str, Any]:
        """What `describe_machine` said when the run began."""
        machine = read_json(self.folder / "run.json").get("machine")
        return machine if isinstance(machine, dict) else {}
