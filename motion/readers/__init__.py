"""Clip files of every known layout, told by their content and not by their names."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.files import existing_file, read_text
from ..options import MAX_BYTES, MAX_TEXT_BYTES, ReadOptions
from .archives import COMPRESSED, read_compressed, read_numpy
from .columns import from_table
from .layouts import from_mapping, human_skeleton
from .pickles import read_pickle
from .recording import Recording, numbers
from .tables import Table, read_table


def read_recording(path: str | Path, options: ReadOptions, notes: list[str]) -> Recording:
    """The motion in a file, in the file's own conventions."""
    file = existing_file(path, "clip", MAX_BYTES)
    with np.errstate(all="ignore"):  # damaged values are refused later, with their frame
        content = _content(file, notes)
        if isinstance(content, dict):
            return from_mapping(file, content, options, notes)
        if isinstance(content, np.ndarray | list):  # as a program saves them, in the order of its model
            table = Table(numbers(file, {"table": content}, "table", (None, None)))
            return replace(from_table(file, table, options, notes), joint_order="model")
        if not isinstance(content, Table):
            raise InputError(f"{file} holds neither named arrays nor a table, so it is no clip.")
        return from_table(file, content, options, notes)


def _content(file: Path, notes: list[str]) -> Any:
    with open(file, "rb") as stream:
        start = stream.read(40)
    if not start:
        raise InputError(f"{file} is empty; copy or export it again.")
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\x93NUMPY")):
        return read_numpy(file)
    if start.startswith(COMPRESSED):
        return read_compressed(file)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{file} is only Git LFS's pointer to a clip; get the clip itself with `git lfs pull`.")
    if start.startswith((b"Kaydara FBX", b"; FBX")):
        raise human_skeleton(file, "FBX", "fbx_offline_to_robot.py")
    if start.startswith(b"\x80") or file.suffix.lower() in (".pkl", ".pickle"):
        return read_pickle(file.read_bytes(), file)
    text = read_text(existing_file(file, "text clip", MAX_TEXT_BYTES))
    if "\0" in text[:1000]:
        raise InputError(f"{file} is no clip that gaitscope knows: it is not NumPy, pickle or text.")
    if re.match(r"\s*HIERARCHY\s+ROOT\b", text, re.IGNORECASE):
        raise human_skeleton(file, "BVH", "bvh_to_robot.py")
    is_json = re.match(r"\s*(\{|\[\s*\[)", text) or re.search(r'"Frames"\s*:', text[:2000])
    return _json(file, text) if is_json else read_table(file, text, notes)


def _json(file: Path, text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = {}
        for key, value in pairs:
            if key in content:
                raise InputError(f"{file}: '{key[:40]}' is given twice; keep one.")
            content[key] = value
        return content

    try:
        return json.loads(text, object_pairs_hook=unique)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        start = text.find('"Frames"', 0, error.pos)
        frame = f"frame {text.count(']', start, error.pos)}, " if start >= 0 else ""
        raise InputError(f"{file}, {frame}line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file} is JSON that nests too deeply or has an endless number; it is no clip.") from None
