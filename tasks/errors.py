"""The one error that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input from the user. The message names the cause and the fix; the command line exits with status 2."""


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one."""
    names = sorted(valid)
    if not names:
        return InputError(f"unknown {what} '{name}': there are none to choose from.")
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.0)[0]
    choices = f" Valid: {', '.join(names)}." if len(names) <= 12 else ""
    return InputError(f"unknown {what} '{name}'; did you mean '{nearest}'?{choices}")
