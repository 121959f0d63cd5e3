"""A user's height map, from a picture or an array."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core.errors import InputError
from ..core.files import existing_file
from .settings import TerrainConfig
from .terrain import HeightField

MOST_SAMPLES = 4096  # along a side
_MOST_BYTES = 2**28
_NARROWEST, _WIDEST, _HIGHEST = 1.0, 50.0, 10.0  # m
_PICTURES = ("PNG", "TIFF", "JPEG", "BMP")
_SETTINGS = ("task.terrain.map_length", "task.terrain.map_height")


def height_map_of(config: TerrainConfig, copy: Path | None = None) -> HeightField | None:
    """The height map of these settings, if they have one: from the file that they name, or from a run's `copy`."""
    if "map" not in config.kinds:
        return None
    if not config.height_map:
        raise InputError("task.terrain.kinds has 'map'; name its file in task.terrain.height_map.")
    return read_height_map(copy or config.height_map, config.map_length, None if copy else config.map_height)


def read_height_map(
    path: str | Path, length: float | None, height: float | None, names: tuple[str, str] = _SETTINGS
) -> HeightField:
    """The ground in a greyscale picture or a 2-D `.npy`, seen from above with +x to the right.

    Its lowest point is put at 0. `length` is its extent along x, and `height` that up to its highest point, m.
    Floats need no `height`, and are then metres. `names` are what the user calls these two.
    """
    file = existing_file(path, "height map", _MOST_BYTES)
    values = _read_array(file) if file.suffix.lower() == ".npy" else _read_picture(file)
    if holes := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"height map {file} has {holes} samples that are NaN or infinite; fill them in.")
    if length is None:
        raise InputError(f"height map {file} does not say how long it is; give {names[0]}, in m from left to right.")
    if not _NARROWEST <= length <= _WIDEST or not 0 < (1 if height is None else height) <= _HIGHEST:
        raise InputError(
            f"{names[0]} must be {_NARROWEST:g} to {_WIDEST:g} m, and {names[1]} above 0 and up to {_HIGHEST:g}."
        )
    if height is None and values.dtype.kind != "f":
        raise InputError(
            f"height map {file} holds whole numbers, not metres; give {names[1]}, from its lowest to its highest point."
        )
    heights = values[::-1].astype(float) - float(values.min())
    if not (relief := heights.max()):
        raise InputError(f"height map {file} is level, as all its samples are {values.flat[0]}; check its export.")
    field = HeightField(heights * ((height or relief) / relief), length / (values.shape[1] - 1))
    if not _NARROWEST <= (width := 2 * field.half_size[1]) <= _WIDEST:
        raise InputError(
            f"height map {file} has {len(values)} rows of {values.shape[1]} samples, so it is {width:.3g} m wide, and "
            f"must be {_NARROWEST:g} to {_WIDEST:g} m. Check {names[0]}, and that it is a grid and no list of points."
        )
    if (top := field.heights.max()) > min(_HIGHEST, length):
        raise InputError(
            f"height map {file} is {top:.4g} m high, over {min(_HIGHEST, length):g}; if it is in other units, give "
            f"{names[1]}, in m from its lowest to its highest point."
        )
    return field


def save_height_map(field: HeightField, file: Path) -> None:
    """As a `.npy` in metres, which `read_height_map` reads back with the same length."""
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, np.ascontiguousarray(field.heights[::-1]))


def _check_size(file: Path, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 2 <= min(shape) <= max(shape) <= MOST_SAMPLES:
        raise InputError(
            f"height map {file} has shape {shape}; it must be a grid of 2 to {MOST_SAMPLES} samples a side."
        )


def _read_array(file: Path) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, OSError, EOFError, SyntaxError):
        raise InputError(f"height map {file} is damaged, or no plain array; write it with numpy.save.") from None
    if values.dtype.kind not in "fiub":
        raise InputError(f"height map {file} holds {values.dtype}, and must hold real numbers.")
    _check_size(file, values.squeeze().shape)
    return np.array(values.squeeze())


def _read_picture(file: Path) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_PICTURES) as picture:
            _check_size(file, picture.size[::-1])
            if getattr(picture, "n_frames", 1) > 1:
                raise InputError(f"height map {file} holds several pictures; save the one with the heights alone.")
            upright = ImageOps.exif_transpose(picture)
            assert upright
            if upright.mode[0] in "IF":  # more than 8 bits of grey
                return np.array(upright)
            pixels = np.array(upright.convert("RGBA"))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"height map {file} has over {MOST_SAMPLES} samples a side; make it smaller.") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"height map {file} is damaged, or is none of {', '.join(_PICTURES)} and .npy.") from None
    if (pixels[..., 3] < 255).any():
        raise InputError(f"height map {file} has transparent parts, which have no height; fill or crop them.")
    if (np.ptp(pixels[..., :3], axis=-1) > 2).any():
        raise InputError(f"height map {file} is in colour, which gives no heights; save it in grey, with white high.")
    return pixels[..., 1]
