"""The kinds of settings that a study tells apart."""

from ..config import Config
from ..settings import keys_marked

BOOKKEEPING = frozenset(keys_marked(Config(), "bookkeeping", "per_machine"))
"""Runs that differ only in these are seeds of one arm."""
CHANGEABLE = BOOKKEEPING & frozenset(keys_marked(Config(), "resumable"))
"""What may change between a study's starts."""
INPUT_KEYS = {
    "robot": ("robot",),
    "clips": ("amp.clips", "task.clip"),
    "modules": ("modules",),
    "terrain": ("task.terrain.height_map",),
    "parent": ("init_from", "distill_from"),
}
"""The parts of a run's identity, and the keys that name them."""
INPUT_OF = {key: part for part, keys in INPUT_KEYS.items() for key in keys}
