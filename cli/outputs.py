"""The files that commands write, checked before the work that fills them."""

import os
from pathlib import Path

from ..core.errors import InputError
from ..core.files import DISK_FULL


def output_file(path: str | Path, flag: str, suffixes: tuple[str, ...]) -> Path:
    """`path`, once it has one of `suffixes` and a folder that can be written into; a missing folder is made."""
    file = Path(os.path.expanduser(path))
    if os.path.isdir(file):
        raise InputError(f"{file} is a folder; give {flag} the name of a {suffixes[0]} file.")
    if file.suffix.lower() not in suffixes:
        raise InputError(f"{flag} must end in {' or '.join(suffixes)}, and {file} does not.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        raise InputError(f"cannot make the folder {file.parent} ({error.strerror}); choose another {flag}.") from None
    if not os.access(file.parent, os.W_OK):
        raise InputError(f"cannot write into {file.parent}; choose another {flag}.")
    return file
