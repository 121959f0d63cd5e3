"""The files of a run, which stands alone: see docs/formats.md. `trainer.run.Run` builds policies and tests on them."""

import json
import logging
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from ... import motion, robots
from ...core.errors import InputError
from ...core.files import check_version, replacing
from ...motion import Clip
from ...robots import Robot
from ...tasks.height_map import height_map_of, save_height_map
from ...tasks.layout import Layout
from ...tasks.registry import task_class
from ...tasks.task import Task
from ...tasks.terrain import HeightField
from ..config import Config
from ..machine import describe_machine
from ..settings import foreign, import_modules, module_file, module_name, require_trust, stored_modules, to_yaml
from ..task_setup import task_of
from .checkpoints import Damaged, list_checkpoints, read_checkpoint, read_newest
from .folder import (
    FORMAT_VERSION,
    HEIGHT_MAP,
    INPUTS,
    PARENT,
    files_in,
    read_json,
    stored_config,
    to_json,
    undone_on_failure,
    write_text,
)
from .identity import Identity, digest, digest_files, digest_weights, settings_without_paths, source_of
from .migrations import checkpoints as old_checkpoints
from .parent import Parent

log = logging.getLogger(__name__)

_PACKAGES = ("gaitscope", "mujoco", "torch", "rsl-rl-lib", "numpy")
# The suffixes in each input's folder.
_FILES = {"robot": (".yaml", ".mjz"), "clips": (".npz",), "modules": (".py",), "terrain": (".npy",)}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


class StoredRun:
    """A run's folder. Each input is loaded once, and `identity` describes what was loaded."""

    def __init__(self, folder: Path, config: Config) -> None:
        self._given, self._absolute, self.config = folder, folder.absolute(), config
        self._loaded: dict[str, str] = {}  # the digests of the inputs that have been loaded
        self._edits_told: list[str] = []

    @property
    def folder(self) -> Path:
        """The path as it was given, or the absolute one once the working directory has changed."""
        return self._given if self._given.absolute() == self._absolute else self._absolute

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """The run in `folder`. Opening it runs no code: call `trust_modules` before building anything."""
        folder = Path(os.path.expanduser(folder))
        return cls(folder, stored_config(folder))

    @classmethod
    def stage(cls, folder: Path, config: Config, robot: Robot, clips: list[Clip], parent: Parent | None = None) -> Self:
        """Store a new run's inputs in a scratch folder. Training reads these copies, so resuming sees the same bits."""
        robots.save_robot(robot, folder / "robot")
        for index, clip in enumerate(clips):
            motion.save_clip(clip, folder / "clips" / f"{index:04d}.npz", task_of(config).clip_extras(config, clip))
        for file in filter(None, map(module_file, config.modules)):
            _copy(file, folder / "modules" / file.name)
        if field := height_map_of(config.task.terrain):
            save_height_map(field, folder / HEIGHT_MAP)
        if parent:
            parent.save(folder / PARENT)
        origin = parent and {"run": parent.config.run_dir, "iteration": parent.learner["iteration"]}
        return cls._begin(folder, config, origin)

    def restage(self, folder: Path, config: Config) -> Self:
        """As `stage`, with this run's own copies as the inputs."""
        self._copy_inputs(folder)
        return self._begin(folder, config, self._facts().get("parent"))

    @classmethod
    def _begin(cls, folder: Path, config: Config, parent: dict[str, Any] | None) -> Self:
        versions = {name: metadata.version(name) for name in _PACKAGES} | {"python": platform.python_version()}
        facts = {"format_version": FORMAT_VERSION, "seed": config.seed, "versions": versions}
        facts |= {"machine": describe_machine()} | ({"parent": parent} if parent else {})
        write_text(folder / "run.json", to_json(facts))
        write_text(folder / "config.yaml", to_yaml(config))
        return cls(folder, config)

    def _copy_inputs(self, folder: Path) -> None:
        files = [file for name, suffixes in _FILES.items() for file in files_in(self.folder / name, suffixes)]
        for file in [*files, *files_in(self.folder, (PARENT, "run.json"))]:
            _copy(file, folder / file.relative_to(self.folder))

    def copy_into(self, folder: Path, config: Config, layout: Layout) -> Self:
        """Make a staged run real. `config.yaml` comes last: a folder that has it can be resumed."""
        for name in INPUTS:
            shutil.rmtree(folder / name, ignore_errors=True)  # of a run that died at this point
        run = type(self)(folder, config)
        run._loaded = {name: self._digest(name) for name in _FILES}
        with undone_on_failure(folder):
            self._copy_inputs(folder)
            run.write_description(layout)
        return run

    def write_description(self, layout: Layout) -> None:
        """Write the layout, the id and the config. A run of an older format so becomes one of today's."""
        write_text(self.folder / "layout.json", json.dumps(asdict(layout)))
        if (facts := self._facts()) != (now := facts | {"format_version": FORMAT_VERSION, "id": self.id}):
            write_text(self.folder / "run.json", to_json(now))
        write_text(self.folder / "config.yaml", to_yaml(self.config))

    def _facts(self) -> dict[str, Any]:
        return read_json(self.folder / "run.json")

    def machine(self) -> dict[str, Any]:
        """What `describe_machine` said when the run began."""
        return machine if isinstance(machine := self._facts().get("machine"), dict) else {}

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`; empty for a run that has not written one."""
        file = self.folder / "summary.json"
        if not file.is_file():
            return {}
        check_version((summary := read_json(file)).get("format_version"), FORMAT_VERSION, str(file))
        return summary

    @property
    def identity(self) -> Identity:
        """The run by content: each input as it was loaded, or as it is stored now if it has not been."""
        inputs = {name: self._digest(name) for name in _FILES}
        return Identity(**inputs, parent=self._parent_digest, settings=settings_without_paths(self.config))

    @cached_property
    def id(self) -> str:
        """The digest of the identity with which the run began. Its checkpoints carry it, and so do its copies."""
        return self._facts().get("id") or digest(asdict(self.identity))

    def _digest(self, name: str) -> str:
        if name in self._loaded:
            return self._loaded[name]
        files = files_in(self.folder / name, _FILES[name])
        if name == "modules":  # the run has no copy of those that it imports by name
            files += [file for entry in self.config.modules if not entry.endswith(".py") for file in source_of(entry)]
        return digest_files(files)

    @contextmanager
    def _loading(self, name: str) -> Iterator[None]:
        self._loaded.pop(name, None)
        before = self._digest(name)
        yield
        self._loaded[name] = before

    @cached_property
    def _parent_digest(self) -> str:
        file = self.folder / PARENT
        return digest_weights(read_checkpoint(file)["learner"]) if file.is_file() else ""

    def trust_modules(self, trust: bool) -> None:
        """Run the user's modules that the run names, from its own copies; refused without `trust`."""
        require_trust(foreign(self.module_entries()), trust, f"run {self.folder}")
        vars(self).pop("module_names", None)
        import_modules(self.module_entries())
        if self.module_names:  # a task of the user's has settings that were unknown until now
            self.config = stored_config(self.folder)

    def module_entries(self) -> list[str]:
        """The `modules` of the config, with the run's own copies in place of files."""
        return stored_modules(self.folder, self.config.modules)

    @cached_property
    def module_names(self) -> tuple[str, ...]:
        """The `__name__` of each of the run's modules."""
        with self._loading("modules"):
            return tuple(map(module_name, self.module_entries()))

    @property
    def task(self) -> type[Task]:
        """The run's task; one of the user's needs `trust_modules` first."""
        return task_class(self.config.task.name, self.module_names)

    @cached_property
    def robot(self) -> Robot:
        with self._loading("robot"):
            return robots.load_robot(self.folder / "robot" / "robot.yaml")

    def clips(self) -> list[Clip]:
        """The user's clips, as fitted to the robot; none for a run on generated gaits."""
        return list(self._clips)

    def clip_files(self) -> list[Path]:
        return files_in(self.folder / "clips", _FILES["clips"])

    @cached_property
    def _clips(self) -> list[Clip]:
        if not (files := self.clip_files()) and (self.config.amp.clips or getattr(self.config.task, "clip", None)):
            raise InputError(f"run {self.folder} has lost its clips/ folder; restore it from a backup.")
        with self._loading("clips"):
            return [motion.load_clip(file, self.robot) for file in files]

    @cached_property
    def height_map(self) -> HeightField | None:
        """The run's own copy of the user's height map, if its terrain has one."""
        if "map" in self.config.task.terrain.kinds and not (self.folder / HEIGHT_MAP).is_file():
            raise InputError(f"run {self.folder} has lost its {HEIGHT_MAP}; restore it from a backup.")
        with self._loading("terrain"):
            return height_map_of(self.config.task.terrain, self.folder / HEIGHT_MAP)

    def parent(self) -> Parent | None:
        """The run's own copy of what it starts from."""
        return Parent.load(self.folder / PARENT) if self.config.init_from or self.config.distill_from else None

    @property
    def checkpoint_folder(self) -> Path:
        return self.folder / "checkpoints"

    def checkpoints(self) -> dict[int, Path]:
        """The checkpoints' files by iteration, oldest first."""
        return list_checkpoints(self.checkpoint_folder)

    def checkpoint(self, which: str | int | os.PathLike | None = None) -> dict[str, Any]:
        """The newest whole checkpoint, or that of an iteration, or a file. One of another run is refused."""
        if which is None:
            if (state := read_newest(self.checkpoint_folder)) is None:
                raise InputError(f"run {self.folder} has no checkpoint yet; `gaitscope train --resume` it first.")
            return self._own(state, self.checkpoints().get(state["learner"]["iteration"], self.checkpoint_folder))
        files = self.checkpoints()
        file = files.get(int(str(which))) if str(which).isdecimal() else Path(os.path.expanduser(str(which)))
        if file is None or not os.path.isfile(file):
            raise InputError(f"run {self.folder} has no checkpoint '{which}'; it has iterations {list(files)}.")
        return self._own(read_checkpoint(file), file)

    def readable_checkpoints(self, warn: bool = True) -> Iterator[dict[str, Any]]:
        """Every checkpoint that is whole, oldest first."""
        found = False
        for file in self.checkpoints().values():
            try:
                state, found = self._own(read_checkpoint(file), file), True
            except FileNotFoundError:  # training has pruned it meanwhile
                continue
            except Damaged as error:
                if warn:
                    log.warning(f"{error} It is left out.")
                continue
            yield state
        if not found:
            raise InputError(f"no checkpoint in {self.checkpoint_folder} can be read; restore one from a backup.")

    def _own(self, checkpoint: dict[str, Any], file: Path) -> dict[str, Any]:
        if "run" in checkpoint:
            own = checkpoint["run"] == self.id
        else:
            own = old_checkpoints.belongs_to(checkpoint, file, self.folder)
        if not own:
            raise InputError(
                f"{file} is a checkpoint of another run than {self.folder}, whose robot, gains or settings may not "
                "suit it; name the run that trained it."
            )
        if (edits := self.edits(checkpoint)) not in ([], self._edits_told):
            log.warning(f"{self.folder} has been edited since {file.name} was trained, in: {', '.join(edits)}.")
            self._edits_told = edits
        return checkpoint

    def edits(self, checkpoint: dict[str, Any]) -> list[str]:
        """The inputs and settings that shape the policy, and are no longer those that the checkpoint trained with."""
        if "identity" not in checkpoint:
            return []
        return self.identity.for_tests().differences(Identity(**checkpoint["identity"]).for_tests())
