"""NumPy's .npy and .npz files and joblib's compressed pickles, with sizes checked before anything is allocated."""

import bz2
import io
import lzma
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..options import MAX_BYTES
from .pickles import check_text, read_pickle

_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda", b"\x1f\x8b")  # at each level, and as gzip
_BZIP2, _LZMA, _LZ4 = b"BZh", (b"\xfd7zXZ", b"\x5d\x00\x00"), b"\x04\x22\x4d\x18"
COMPRESSED = (*_ZLIB, _BZIP2, *_LZMA, _LZ4)  # how such files start


def read_compressed(file: Path) -> Any:
    """The content of a pickle that `joblib.dump` has compressed."""
    data = file.read_bytes()
    if data.startswith(_LZ4):
        raise InputError(f"{file} is compressed with LZ4; unpack it with `lz4 -d`, or save it with compress=3.")
    if data.startswith(_ZLIB):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    else:
        unpacker = bz2.BZ2Decompressor() if data.startswith(_BZIP2) else lzma.LZMADecompressor(memlimit=MAX_BYTES)
    try:
        data = unpacker.decompress(data, MAX_BYTES + 1)
    except (zlib.error, lzma.LZMAError, OSError) as error:
        raise InputError(f"{file} is a damaged compressed file ({error}); copy or export it again.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{file} unpacks to more than the limit of {MAX_BYTES >> 20} MiB; split it.")
    if not unpacker.eof:
        raise InputError(f"{file} is a compressed file that is cut short; copy or export it again.")
    if not data.startswith(b"\x80"):
        raise InputError(f"{file} is compressed and holds no pickle; unpack it first.")
    return read_pickle(data, file)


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
