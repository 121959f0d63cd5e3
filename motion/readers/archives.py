"""NumPy's .npy and .npz files, with sizes checked before anything is allocated."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..options import MAX_BYTES
from .pickles import check_text, read_pickle


def _array(data: bytes, file: Path) -> Any:
    stream, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:  # how NumPy stores a dict, None, or names from some libraries
        return read_pickle(stream.read(), file)
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
    return check_text(array.copy())


def read_numpy(file: Path) -> Any:
    """The array in a .npy file, or the arrays of a .npz file by name."""
    try:
        with open(file, "rb") as stream:
            if stream.read(2) != b"PK":
                return _array(file.read_bytes(), file)
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            if not entries:
                raise InputError(f"{file} is an archive with no NumPy arrays; unpack it, or save a sheet as CSV.")
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise InputError(f"{file} unpacks to more than the limit of {MAX_BYTES >> 20} MiB; split it.")
            return {entry.filename[:-4]: _array(archive.open(entry).read(entry.file_size), file) for entry in entries}
    except InputError:
        raise
    except Exception as error:  # zipfile, its decompressors and NumPy's header parser each have their own errors
        raise InputError(f"{file} is a damaged NumPy file ({str(error)[:100]}); copy or export it again.") from None
