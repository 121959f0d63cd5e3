"""TensorBoard event files, written in step with checkpoints.

Each process writes a file of its own, synchronously, one record per iteration. A checkpoint remembers how long each
file was, and resuming cuts them back to that, so no step is ever logged twice.
"""

import io
import logging
import math
import os
import re
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto import event_pb2

from .folder import files_in

log = logging.getLogger(__name__)

_NAME = re.compile(r"events\.out\.tfevents\.(\d{4})\.\d+")  # other programs put the time first, and then a host
_Event: Any = event_pb2.Event  # pyright: ignore[reportAttributeAccessIssue]


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C. TensorBoard's own is a loop in Python, too slow for a long run's log."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _event_files(folder: Path) -> dict[Path, int]:
    """The event files that gaitscope wrote, each with the count of the starts before its own."""
    return {file: int(match[1]) for file in files_in(folder) if (match := _NAME.fullmatch(file.name))}


class EventLog:
    """The event file of one start of training."""

    def __init__(self, folder: Path, kept: dict[str, int], next_step: int) -> None:
        """Go on after the lengths in `kept`, which `lengths` gave; whatever was logged since then is dropped."""
        for file, count in _event_files(folder).items():
            if count >= len(kept):
                file.unlink()
            elif file.stat().st_size > kept.get(file.name, math.inf):
                os.truncate(file, kept[file.name])
        # Readers go by name, and the next machine's clock may be behind: so the count comes before the time.
        self._kept, self._name = kept, f"events.out.tfevents.{len(kept):04d}.{int(time.time())}"
        self.copies: list[Callable[..., None]] = []  # each is called with the arguments of `add`
        self._file = open(folder / self._name, "wb")  # noqa: SIM115
        self._write(_Event(file_version="brain.Event:2"))
        # This tells a TensorBoard that is already running to forget the dropped steps.
        self._write(_Event(step=next_step, session_log={"status": "START"}))

    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        data = event.SerializeToString()
        length = struct.pack("<Q", len(data))
        self._file.write(length + _checksum(length) + data + _checksum(data))
        self._file.flush()

    def add(self, step: int, scalars: dict[str, float], images: dict[str, np.ndarray] | None = None) -> None:
        """Images are (H, W, 3) uint8."""
        event = _Event(step=step)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        for tag, pixels in (images or {}).items():
            from PIL import Image

            Image.fromarray(pixels).quantize(64).save(png := io.BytesIO(), "PNG")
            size = {"height": pixels.shape[0], "width": pixels.shape[1], "colorspace": 3}
            event.summary.value.add(tag=tag, image={**size, "encoded_image_string": png.getvalue()})
        self._write(event)
        for copy in self.copies:
            copy(step, scalars, images or {})

    def add_layout(self, layout: dict[str, Any]) -> None:
        from torch.utils.tensorboard.summary import custom_scalars

        self._write(_Event(summary=custom_scalars(layout)))

    def lengths(self) -> dict[str, int]:
        """The length of every file, once all of it is on the disk."""
        os.fsync(self._file.fileno())
        return self._kept | {self._name: self._file.tell()}

    def close(self) -> None:
        with suppress(OSError):  # every record was flushed, or its failure has been raised already
            self._file.close()


def read_scalars(folder: Path, notes: list[str] | None = None) -> dict[str, dict[int, float]]:
    """Each tag's values by iteration. What is damaged is left out, and told in `notes`, or else as a warning."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    damage = [] if notes is None else notes
    for file in _event_files(folder):
        for event in map(_Event.FromString, _records(file, damage)):
            for value in event.summary.value:
                if value.WhichOneof("value") == "simple_value":
                    curves[value.tag][event.step] = value.simple_value
    for note in damage if notes is None else ():
        log.warning(note)
    return dict(curves)


def read_seconds(folder: Path) -> dict[int, float]:
    """By iteration, the wall time of training until it was logged. Start-up and pauses between starts do not count."""
    seconds = {0: 0.0}
    for file in sorted(_event_files(folder)):
        before, opened = max(seconds.values()), None
        for event in map(_Event.FromString, _records(file, [])):
            opened = opened or event.wall_time
            if event.summary.value:
                seconds.setdefault(event.step, before + max(event.wall_time - opened, 0))
    return seconds if len(seconds) > 1 else {}


def _records(file: Path, damage: list[str]) -> Iterator[bytes]:
    """The events whose checksums hold. A record is a length in 8 bytes, its checksum in 4, an event, its checksum."""
    data, at, skipped = file.read_bytes(), 0, 0
    while data[at + 8 : at + 12] == _checksum(length := data[at : at + 8]):
        if (end := at + 12 + struct.unpack("<Q", length)[0]) + 4 > len(data):
            break
        if data[end : end + 4] == _checksum(event := data[at + 12 : end]):
            yield event
        else:
            skipped += 1
        at = end + 4
    if skipped:
        damage.append(f"{file} is damaged: a wrong checksum leaves out {skipped} of its records.")
    if at < len(data):
        damage.append(f"{file} is cut short or damaged at byte {at:,}; what follows is left out.")
