"""xacro files, expanded by the `xacro` package without ROS."""

import io
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch
from xml.dom import minidom

from ..core.errors import InputError, first_line
from .notes import listing
from .packages import find_package


def expand_xacro(file: Path, text: str, arguments: dict[str, str], notes: list[str]) -> str:
    """The URDF that `text`, the content of `file`, stands for. This runs the Python expressions in it."""
    import xacro
    from xacro import substitution_args

    missing: dict[str, None] = {}

    def find(name: str) -> str:
        if not (folder := find_package(name, file)):  # it may only serve a simulator's plugin
            missing[name] = None
        return str(folder or f"package://{name}")

    # xacro has no hook for $(find ...), for which it would import ROS.
    with patch.object(substitution_args, "_eval_find", find), redirect_stderr(io.StringIO()) as printed:
        try:
            xacro.init_stacks(str(file.absolute()))
            xacro.process_doc(document := minidom.parseString(text.strip()), mappings=dict(arguments))
        except Exception as error:  # whatever the file's own expressions raise
            message = f"xacro cannot expand {file}: {' '.join(str(error).split())[:400]}."
            if "substitution argument" in message:
                message += " State it under `xacro_args` in a robot YAML."
            elif lost := [name for name in missing if f"/{name}/" in str(error)]:
                message += f" Put the package {listing(lost)} beside the robot's own, or on ROS_PACKAGE_PATH."
            raise InputError(message) from None
    if printed.getvalue().strip():
        notes.append(f"xacro says: {first_line(printed.getvalue())}.")
    return document.toxml()
