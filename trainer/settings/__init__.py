"""From config files and `key=value` words to a frozen `Config`. Nothing here needs torch."""

from .migrations import restore
from .modules import foreign, import_modules, module_file, module_name, require_trust, stored_modules
from .reading import Configs, read_settings, shipped, split_arguments, stated_in
from .resolving import keys_marked, resolve, resolve_resumed, to_yaml, with_values
from .stated import Layer, Stated

__all__ = [
    "Configs",
    "Layer",
    "Stated",
    "foreign",
    "import_modules",
    "keys_marked",
    "module_file",
    "module_name",
    "read_settings",
    "require_trust",
    "resolve",
    "resolve_resumed",
    "restore",
    "shipped",
    "split_arguments",
    "stated_in",
    "stored_modules",
    "to_yaml",
    "with_values",
]
