"""The old place of `Run`, until its users have moved."""

from ..run import Run
from .folder import to_json, write_text

__all__ = ["Run", "to_json", "write_text"]
