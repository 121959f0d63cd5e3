"""A `Playback` in a browser, through viser: the `web` extra."""

from importlib.util import find_spec

from ...core.errors import InputError


def check_web() -> None:
    """Call it before importing this package's modules."""
    if find_spec("viser") is None:
        raise InputError("--web needs the `web` extra: pip install 'viser>=1.1'.")
