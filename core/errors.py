"""The one error that stands for a user's mistake, and the words for it."""

from collections.abc import Iterable
from difflib import SequenceMatcher

_CLOSE, _FEW = 0.7, 12  # the likeness at which a name is suggested, and how many valid names are listed


class InputError(ValueError):
    """Bad input from the user. The message names the cause and the fix; the command line exits with status 2."""


def shown(value: object) -> str:
    """A user's value for a message: its repr, which is one line, cut short."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:120]}..."


def first_line(error: object) -> str:
    """What a library's long error says first, for a message of one line."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(".")


def unknown(what: str, name: object, valid: Iterable[str], listed_in: str = "") -> InputError:
    """The error for a name that is not among `valid`: with the nearest if one is close, and with all if they are few.

    `listed_in` is where the user finds them if they are many.
    """
    names, name = sorted(valid), str(name)[:200]
    if not names:
        return InputError(f"unknown {what} {shown(name)}: there are none to choose from.")
    close = [other for other in names if _is_close(name.casefold(), other.casefold())]
    nearest = max(close, key=lambda other: _likeness(name.casefold(), other.casefold()), default=None)
    message = f"unknown {what} {shown(name)}" + (f"; did you mean '{nearest}'?" if close else ".")
    if len(names) <= _FEW:
        return InputError(f"{message} Valid: {', '.join(names)}.")
    if close:
        return InputError(message)
    some = f"{', '.join(names[:_FEW])} and {len(names) - _FEW} more"
    return InputError(f"{message} Valid: {f'those in {listed_in}' if listed_in else some}.")


def _likeness(a: str, b: str) -> float:
    return SequenceMatcher(None, a, b).ratio()


def _is_close(name: str, other: str) -> bool:
    """Dotted keys are not alike for being in one group, nor unlike for being in two."""
    shared = max(at for at in range(len(name) + 1) if name[:at][-1:] in ("", ".") and other.startswith(name[:at]))
    last, other_last = name.rpartition(".")[2], other.rpartition(".")[2]
    likeness = max(_likeness(name[shared:], other[shared:]), _likeness(last, other_last))
    return likeness >= _CLOSE or sorted(last) == sorted(other_last) or (len(last) >= 3 and last in other[shared:])
