"""TensorBoard event files, written in step with checkpoints.

Each process writes a file of its own, synchronously, one record per iteration. A checkpoint remembers how long each
file was, and resuming cuts them back to that, so no step is ever logged twice.
"""

import io
import os
import struct
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

_PATTERN = "events.out.tfevents.*"
_Event: Any = event_pb2.Event  # pyright: ignore[reportAttributeAccessIssue]


class EventLog:
    def __init__(self, folder: Path, kept: dict[str, int], next_step: int) -> None:
        """Go on after the lengths in `kept`, which `lengths` gave; whatever was logged since then is dropped."""
        for file in folder.glob(_PATTERN):
            if file.name not in kept:
                file.unlink()
            elif file.stat().st_size > kept[file.name]:
                os.truncate(file, kept[file.name])
        # Readers go by name, and the next machine's clock may be behind: so the count comes before the time.
        self._kept, self._name = kept, f"events.out.tfevents.{len(kept):04d}.{int(time.time())}"
        self._file = open(folder / self._name, "wb")  # noqa: SIM115
        self._records = RecordWriter(self._file)
        self._write(_Event(file_version="brain.Event:2"))
        # This tells a TensorBoard that is already running to forget the dropped steps.
        self._write(_Event(step=next_step, session_log={"status": "START"}))

    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        self._records.write(event.SerializeToString())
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

    def add_layout(self, layout: dict[str, Any]) -> None:
        from torch.utils.tensorboard.summary import custom_scalars

        self._write(_Event(summary=custom_scalars(layout)))

    def lengths(self) -> dict[str, int]:
        """Of every file, once all of it is on the disk."""
        os.fsync(self._file.fileno())
        return self._kept | {self._name: self._file.tell()}

    def close(self) -> None:
        with suppress(OSError):  # every record was flushed, or its failure has been raised already
            self._file.close()


def read_scalars(folder: Path) -> dict[str, dict[int, float]]:
    """Each tag's values by iteration. A file is read up to the first record that is unfinished or damaged."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for file in sorted(folder.glob(_PATTERN)):
        data, at = file.read_bytes(), 0
        # A record is its length in 8 bytes, a checksum in 4, the event, and another checksum.
        while at + 12 <= len(data) and (end := at + 12 + struct.unpack_from("<Q", data, at)[0]) + 4 <= len(data):
            try:
                event = _Event.FromString(data[at + 12 : end])
            except DecodeError:
                break
            for value in event.summary.value:
                if value.WhichOneof("value") == "simple_value":
                    curves[value.tag][event.step] = value.simple_value
            at = end + 4
    return dict(curves)
