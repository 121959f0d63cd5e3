"""Modules that have moved since a release still answer to their old paths, as the very same objects."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old path: new path, both under `gaitscope.`. A package's row covers the modules inside it.
MOVED = {
    "tasks.config": "tasks.velocity.config",
    "tasks.env": "tasks.vec_env",
    "tasks.errors": "core.errors",
    "tasks.files": "core.files",
    "tasks.kinematics": "robots.kinematics",
    "tasks.motion": "motion",
    "tasks.motion.preview": "deploy.preview",
    "tasks.observations": "tasks.terms.observations",
    "tasks.render": "deploy.render",
    "tasks.rewards": "tasks.terms.rewards",
    "tasks.robots": "robots",
    "tasks.scene": "robots.scene",
    "tasks.schema": "core.schema",
    "tasks.trajopt": "motion.trajopt",
    "tasks.yaml_reader": "core.yaml_reader",
    "trainer.amp": "trainer.algorithms.amp",
    "trainer.checkpoints": "trainer.store.checkpoints",
    "trainer.cli": "cli.main",
    "trainer.events": "trainer.store.events",
    "trainer.ppo": "trainer.algorithms.ppo_update",
}


class _Finder:
    """Both finder and loader, in the sense of `importlib`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        old = name.removeprefix("gaitscope.")
        rows = [row for row in MOVED if old == row or old.startswith(f"{row}.")]
        if old == name or not rows:
            return None
        row = max(rows, key=len)
        return ModuleSpec(name, self, origin=f"gaitscope.{MOVED[row]}{old.removeprefix(row)}")

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.origin)


def install() -> None:
    """First in line, or Python would load a second copy of a module inside a moved package."""
    sys.meta_path.insert(0, _Finder())
