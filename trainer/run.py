"""A run, ready for use: its environments' setup, its policies, and their verdicts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from ..core.errors import InputError
from ..policies import PolicyModel
from ..tasks.environment import Env
from ..tasks.layout import Layout
from ..tasks.setup import Setup
from ..tasks.task import Result
from .evaluation.policy import tested_policy
from .networks import build_actor
from .store.folder import read_json
from .store.stored_run import StoredRun
from .store.verdicts import Verdict, read_verdict, verdict_file, write_verdict
from .task_setup import make_setup

Checkpoint = dict[str, Any]
Choice = Checkpoint | str | int | os.PathLike | None  # a checkpoint, or what `Run.checkpoint` takes


class Run(StoredRun):
    """A stored run, and all that is built from it."""

    def setup(self, training: bool = False) -> Setup:
        """What the run's environments are made from. Clips that only give a style are read for `training` alone."""
        clips = self.clips() if training or self.task.tests_need_clips(self.config) else None
        config = replace(self.config, modules=list(self.module_names))
        return make_setup(config, self.robot, clips, self.clip_files() if training else (), self.height_map)

    @cached_property
    def layout(self) -> Layout:
        """The shape of the policy's inputs and outputs."""
        file = self.folder / "layout.json"
        if not file.is_file():  # it only saves building an environment
            return Env.layout_of(self.setup())
        try:
            return Layout.from_plain(read_json(file))
        except (LookupError, TypeError):
            raise InputError(f"{file} is damaged; restore it from a backup, or delete it.") from None

    def checkpoint(self, which: Choice = None) -> Checkpoint:
        """The newest whole checkpoint, or the `best` by tests of the policies, or that of an iteration, or a file."""
        if isinstance(which, dict):
            return which
        return super().checkpoint(self.best_iteration() if which == "best" else which)

    def actor(self, checkpoint: Choice = None) -> PolicyModel:
        """The network of a checkpoint, by default the newest. `actor.mean(obs)` gives its actions."""
        weights = self.checkpoint(checkpoint)["learner"]["actor_state_dict"]
        with torch.random.fork_rng(devices=[]):
            actor = build_actor(self.config, self.layout, self.module_names)
        with self.fitting():
            actor.load_state_dict(weights)
        return actor.eval()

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

    def verdict(self, checkpoint: Choice = None, seed: int = 0) -> Verdict | None:
        """The stored verdict of a checkpoint, by default the newest, or None for "not tested". It runs no user code.

        It is that of exactly these weights, robot, clips, modules and settings, under today's definition of the test.
        """
        if checkpoint is None and not self.checkpoints():
            return None
        return read_verdict(verdict_file(self.folder, self.identity, self.checkpoint(checkpoint), seed, "full"))

    def tested(self, checkpoint: Choice = None, seed: int = 0) -> Verdict:
        """The verdict of a checkpoint, which is tested now if it has none."""
        state = self.checkpoint(checkpoint)
        return self.verdict(state, seed) or self.record(state, self.test(state, seed), seed)

    def test(self, checkpoint: Checkpoint, seed: int = 0) -> Result:
        """Run the task's own test, and store its verdict. Returns its result, with the checkpoint's `iteration`."""
        result = self.task.test(tested_policy(self.actor(checkpoint), self.config.ppo), self.setup(), seed)
        self.record(checkpoint, result, seed)
        return result | {"iteration": checkpoint["learner"]["iteration"]}

    def record(self, checkpoint: Checkpoint, result: Result, seed: int = 0) -> Verdict:
        """Store a result of the task's test as the checkpoint's verdict."""
        failures = self.task.list_failures(result)
        text = self.task.fail_text if failures else self.task.pass_text
        return self._write(checkpoint, seed, "full", text, failures, result)

    def _write(
        self, state: Checkpoint, seed: int, test: str, text: str, failures: list[str], result: Result
    ) -> Verdict:
        iteration = state["learner"]["iteration"]
        verdict = Verdict(iteration, seed, text, failures, result | {"iteration": iteration})
        return write_verdict(verdict_file(self.folder, self.identity, state, seed, test), verdict)

    def finalists(self, seed: int = 0) -> set[int]:
        """The iterations that are worth the task's test, going by a short trial of every checkpoint."""
        setup, trials = self.setup(), []
        for state in self.readable_checkpoints():
            if not (trial := read_verdict(verdict_file(self.folder, self.identity, state, seed, "short"))):
                result = self.task.short_trial(tested_policy(self.actor(state), self.config.ppo), setup, seed)
                trial = self._write(state, seed, "short", "", [], result)
            trials.append(trial.figures)
        return self.task.finalists(trials)

    def best_iteration(self, seed: int = 0) -> int:
        """The first by the task's `ranking_rule`."""
        if len(chosen := sorted(self.finalists(seed))) == 1:
            return chosen[0]
        return self.task.rank([self.tested(iteration, seed).figures for iteration in chosen])[0]["iteration"]
