"""The `key=value` words of a command line."""

from collections.abc import Iterable
from typing import Any

from .errors import InputError, shown
from .yaml_reader import parse_yaml


class Word(str):
    """The value of a `key=value` word as it was typed. What it means depends on the type of its key."""

    def read_as(self, hint: Any, key: str) -> Any:
        """The plain value for a key of this type.

        A path or a name may hold `#`, `: ` or only digits, so text is taken as typed, and so is the one entry of a
        list of text without brackets. All else is read as YAML.
        """
        is_text = hint in (str, str | None) or (hint in (list[str], list[str] | None) and not self.startswith("["))
        if is_text and self not in ("", "null"):
            return str(self)
        return parse_yaml(str(self), f"the value of {shown(key)}")


def parse_words(words: Iterable[str], example: str = "seed=1") -> dict[str, Word]:
    """The values by key, in the order given. `example` is a valid word, for the message."""
    values: dict[str, Word] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"{shown(word)} is not a setting; write key=value without spaces, such as {example}.")
        if key in values:
            raise InputError(f"{shown(key)} is given twice; keep one.")
        values[key] = Word(text)
    return values
