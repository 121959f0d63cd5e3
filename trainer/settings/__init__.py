"""From a config file and `key=value` words to a frozen `Config`. Nothing here needs torch."""

from .modules import import_modules, module_file, module_name, require_trust
from .reading import anchor_paths, parse_overrides, read_settings, split_arguments
from .resolving import check_new_run, resolve, resolve_resumed, restore, shipped, to_yaml, why_idle, with_values

__all__ = [
    "anchor_paths",
    "check_new_run",
    "import_modules",
    "module_file",
    "module_name",
    "parse_overrides",
    "read_settings",
    "require_trust",
    "resolve",
    "resolve_resumed",
    "restore",
    "shipped",
    "split_arguments",
    "to_yaml",
    "why_idle",
    "with_values",
]
