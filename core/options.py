"""Declaring settings: dataclass fields that carry their meaning, their range, and what kind of key they are."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import FrozenInstanceError, dataclass
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class NoEffect:
    """A condition under which nothing reads a setting, so that stating it is a mistake."""

    reason: str  # completes "'key' has no effect ..."
    holds: Callable[[Any], object]  # of the whole config
    entries: tuple[str, ...] = ()  # of a mapping: only these names; by default all


@dataclass(frozen=True)
class Declaration:
    """What `option` says about a setting, beside its type and its default."""

    doc: str = ""
    low: float = -math.inf
    high: float = math.inf
    no_effect: Sequence[NoEffect] = ()
    resumable: bool = False  # a run that has begun may change it
    path: bool = False  # it names files, which a config file's folder may hold, and which a run compares by content
    or_name: bool = False  # of a path: without a dot, it is the name of a robot or a module
    per_machine: bool = False  # it may differ between the ranks of a job, and between the seeds of an arm
    bookkeeping: bool = False  # runs that differ only in it are seeds of one arm
    inherited: bool = True  # a run takes it over from its parent


def option(
    default: Any, doc: str, low: float = -math.inf, high: float = math.inf, *, resumable: bool = False, **kind: Any
) -> Any:
    """A setting. Numbers, also those inside a list or mapping, must lie in [low, high].

    `kind` sets the other fields of `Declaration`, such as `path=True`.
    """
    return _field(default, {"declaration": Declaration(doc, low, high, resumable=resumable, **kind)})


def _field(default: Any, metadata: Any) -> Any:
    if isinstance(default, list | dict) or dataclasses.is_dataclass(default):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def section(cls: type, *, no_effect: Sequence[NoEffect] = (), inherited: bool = True) -> Any:
    """A nested group of settings. The other arguments hold for every setting in it."""
    declaration = Declaration(no_effect=no_effect, inherited=inherited)
    return dataclasses.field(default_factory=cls, metadata={"declaration": declaration})


def _refuse(*_: object, **__: object) -> NoReturn:
    raise FrozenInstanceError("resolved settings are frozen; make a changed copy with dataclasses.replace")


class Group:
    """The base of a dataclass of settings. One that is built by hand can be changed; a resolved one is frozen.

    A subclass changes the default of a setting by plain assignment, and keeps its type, range and meaning. For a
    section, it assigns a dict of the keys that differ.
    """

    def __init_subclass__(cls) -> None:
        for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
            default = vars(cls).get(name, inherited)
            if inherited.metadata and not isinstance(default, dataclasses.Field):
                usual = inherited.default_factory() if callable(inherited.default_factory) else None
                if isinstance(default, dict) and isinstance(usual, Group):
                    default = type(usual)(**vars(usual) | default)
                cls.__annotations__[name] = inherited.type
                setattr(cls, name, _field(default, inherited.metadata))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_frozen" in self.__dict__:
            _refuse()
        super().__setattr__(name, value)


class _FrozenList(list):
    __setitem__ = __delitem__ = __iadd__ = append = extend = insert = pop = remove = clear = sort = reverse = _refuse  # pyright: ignore[reportAssignmentType]

    def __reduce__(self) -> tuple:
        return list, (list(self),)


class _FrozenDict(dict):
    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse  # pyright: ignore[reportAssignmentType]

    def __reduce__(self) -> tuple:
        return dict, (dict(self),)


def freeze(value: T) -> T:
    """Make a group, and all that is in it, refuse changes."""
    if isinstance(value, Group):
        vars(value).update({name: freeze(item) for name, item in vars(value).items()}, _frozen=True)
    elif isinstance(value, list | dict):
        return (_FrozenList if isinstance(value, list) else _FrozenDict)(value)  # pyright: ignore[reportReturnType]
    return value
