"""The one error that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input from the user. The message names the cause and the fix; the command line exits with status 2."""


def shown(value: object) -> str:
    """A user's value for a message: its repr, which is one line, cut short."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:120]}..."


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one."""
    names, name = sorted(valid), str(name)[:200]
    if not names:
        return InputError(f"unknown {what} {shown(name)}: there are none to choose from.")
    folded = {valid_name.casefold(): valid_name for valid_name in names}
    nearest = folded[difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.0)[0]]
    choices = f" Valid: {', '.join(names)}." if len(names) <= 12 else ""
    return InputError(f"unknown {what} {shown(name)}; did you mean '{nearest}'?{choices}")
