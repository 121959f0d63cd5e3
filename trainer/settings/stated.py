"""What a user states about a run, as layers of settings that are not yet resolved."""

import glob
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ...core.errors import InputError
from ...core.nested import Settings, flatten, nest
from ...core.schema import Draft
from ...tasks.registry import settings_class, unloaded_settings
from ..config import PRESETS, Config

MAX_INTERPOLATIONS = 32  # values that each repeat the one before would otherwise grow without bound


@dataclass(frozen=True)
class Layer:
    """Nested settings from one source, such as a file or the command line."""

    values: Settings
    folder: Path | None = None  # where its relative paths are looked for first
    interpolated: bool = True  # false for values that have been resolved already
    own: bool = True  # the user wrote it, so a key in it that has no effect is a mistake


@dataclass(frozen=True)
class Stated:
    """Layers of settings, of which later ones win. `a | b` lays `b` on top of `a`."""

    layers: tuple[Layer, ...] = ()
    trust: bool = False  # whether files that the settings name may run code

    @classmethod
    def final(cls, values: Settings) -> Self:
        """Nested values that have been resolved and checked already, such as those of a stored run."""
        return cls((Layer(values, interpolated=False, own=False),))

    def __or__(self, other: "Stated") -> Self:
        return replace(self, layers=self.layers + other.layers, trust=self.trust or other.trust)

    def __contains__(self, key: object) -> bool:
        return any(f"{stated}.".startswith(f"{key}.") for stated in self.sources)

    @cached_property
    def sources(self) -> dict[str, Layer]:
        """By dotted key, the last layer that states it."""
        return {key: layer for layer in self.layers for key, _ in flatten(layer.values)}

    def raw(self, key: str) -> Any:
        """A key's value as it was written, or None if it is not stated."""
        return dict(flatten(self.sources[key].values))[key] if key in self.sources else None

    def get(self, key: str) -> Any:
        """A setting that is needed before the recipe is known, such as `robot`. All that is stated is checked too."""
        return self._anchored(self._early, key)

    def known(self, key: str) -> Any:
        """`get`, or None for a key with an interpolation, whose value may depend on the recipe."""
        early = self._early
        return None if "${" in str(self.raw(key)) else self._anchored(early, key)

    def config(self, task: type | None = None) -> Config:
        """The layers on top of the keys' own defaults, resolved. `task` is the class of that section, if known."""
        draft = self._draft(task or settings_class(self._task_name))
        for key in (key for key, declared in draft.keys.items() if declared.path):
            draft.merge({key: self._anchored(draft, key)}, interpolate=False)
        draft.merge({"policy": kind if (kind := draft.get("network.kind")) in PRESETS else None})
        return draft.finish()

    @cached_property
    def _early(self) -> Draft[Config]:
        interpolated = "".join(str(layer.values) for layer in self.layers if layer.interpolated)
        if interpolated.count("${") - interpolated.count("${formula:") > MAX_INTERPOLATIONS:
            raise InputError(f"the settings hold more than the limit of {MAX_INTERPOLATIONS} interpolations.")
        own_keys = (key.split(".")[1] for key in self.sources if key.startswith("task."))
        return self._draft(unloaded_settings(self._task_name, own_keys))

    @property
    def _task_name(self) -> str:
        return str(self.raw("task.name") or "velocity")

    def _draft(self, task: type) -> Draft[Config]:
        draft = Draft(Config, sections={"task": task})
        for layer in self.layers:
            values = dict(flatten(layer.values))
            for key in [key for key, value in values.items() if layer.interpolated and _is_missing(value)]:
                if self.sources[key] is layer:
                    raise InputError(f"'{key}' is ???, so it must be given; add {key}=VALUE.")
                del values[key]
            if (policy := values.get("policy")) not in (None, "null"):  # it sets `network.kind`, in its own layer
                if policy != (kind := values.get("network.kind")) and policy in PRESETS and kind in PRESETS:
                    raise InputError(f"'policy' is {policy}, but 'network.kind' beside it is {kind}; keep one.")
                draft.merge({"policy": policy, "network.kind": policy}, layer.interpolated)
            draft.merge(nest(values.items()), layer.interpolated)
        return draft

    def _anchored(self, draft: Draft[Config], key: str) -> Any:
        """A key's value. A relative path in a file that exists beside that file means that one."""
        value, declared = draft.get(key), draft.keys[key]
        if not (declared.path and key in self.sources and (folder := self.sources[key].folder)):
            return value

        def anchored(path: Any) -> Any:
            if not path or (declared.or_name and "." not in path):
                return path
            if os.path.exists(folder / path):
                return str(folder / path)
            pattern = os.path.join(glob.escape(str(folder)), path)
            return pattern if glob.glob(pattern) else path

        return [*map(anchored, value)] if isinstance(value, list) else anchored(value)


def _is_missing(value: Any) -> bool:
    """Whether it is OmegaConf's mark of a value that a later layer must give. A command line's `Word` is as typed."""
    return type(value) is str and value == "???"
