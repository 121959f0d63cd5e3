"""Declaring settings: dataclass fields that carry their meaning, their range, and when they have no effect."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Idle:
    """A condition under which nothing reads a setting, so that stating it is a mistake."""

    reason: str  # completes "'key' has no effect ..."
    holds: Callable[[Any], object]  # of the whole config
    entries: tuple[str, ...] = ()  # of a mapping: only these names; by default all


def option(
    default: Any,
    doc: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    idle: Sequence[Idle] = (),
    resumable: bool = False,
    was: Any = MISSING,
) -> Any:
    """A setting. Numbers, also those inside a list or mapping, must lie in [low, high].

    Args:
        idle: When it has no effect.
        resumable: Whether a run that has begun may change it.
        was: Release 1's default, if that was another; for a newer key, the value under which runs behave as they did
            then. A stored run that lacks the key gets it, and stating it is never refused as idle.
    """
    metadata = {"doc": doc, "low": low, "high": high, "idle": idle, "resumable": resumable, "was": was}
    return _field(default, metadata)


def _field(default: Any, metadata: Any) -> Any:
    if isinstance(default, list | dict | Group):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def section(cls: type, *, idle: Sequence[Idle] = (), choose: Callable[[dict], type] | None = None) -> Any:
    """A nested group of settings. `idle` holds for all of them; `choose` picks the class from the stated values."""
    return dataclasses.field(default_factory=cls, metadata={"idle": idle, "choose": choose})


def _refuse(*_: object, **__: object) -> NoReturn:
    raise FrozenInstanceError("resolved settings are frozen; make a changed copy with dataclasses.replace")


class Group:
    """The base of a dataclass of settings. One that is built by hand can be changed; a resolved one is frozen.

    A subclass changes the default of a setting by plain assignment, and keeps its type, range and meaning.
    """

    def __init_subclass__(cls) -> None:
        for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
            if not isinstance(default := vars(cls).get(name, inherited), dataclasses.Field):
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
