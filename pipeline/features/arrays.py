"""The user's own embeddings, from .npy files. Nothing in them is ever unpickled."""

from collections import Counter
from pathlib import Path

import numpy as np

from ..base.errors import AacpipeError, InputError, first_line
from ..corpora.array_files import find_arrays
from ..corpora.names import is_audio_name
from .settings import FeatureSettings

NO_AUDIO = "this model has learned from your own embeddings, so it takes their .npy arrays and no audio"
MOST_VALUES = 64_000_000  # storing an array takes about 16 bytes of memory a value
_MOST_SAMPLED = 100  # files


class ArrayExtractor:
    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings

    def from_file(self, path: Path) -> np.ndarray:
        return self.from_array(_mapped(path), path)

    def from_array(self, array: np.ndarray, origin: object) -> np.ndarray:
        layers, frames, width = _shape_of(array, origin)
        if (layers, width) != (wanted := (self.settings.layers, self.settings.width)):
            usual = f"({f'{wanted[0]}, ' if wanted[0] > 1 else ''}frames, {wanted[1]})"
            raise InputError(origin, f"its shape is {array.shape}, but the layers and width must be as in {usual}")
        with np.errstate(over="ignore"):
            values = np.array(array.reshape(layers, frames, width).transpose(1, 0, 2), np.float32, order="C")
        if not np.isfinite(values).all():
            raise InputError(origin, "it holds NaN or infinite values")
        return values


def usual_shape(folder: Path, files: list[Path]) -> dict[str, int]:
    """The layers and width of most of the files, going by an even sample."""
    shapes, why = Counter[tuple[int, int]](), "It needs one for each clip."
    for path in files[:: len(files) // _MOST_SAMPLED + 1]:
        try:
            layers, _, width = _shape_of(_mapped(path), path)
            shapes[layers, width] += 1
        except InputError as error:
            why = str(error)
    if not shapes:
        raise AacpipeError(f"{folder} holds no usable .npy files. {why}")
    return dict(zip(("layers", "width"), shapes.most_common(1)[0][0], strict=True))


def require_usual_shape(settings: FeatureSettings) -> None:
    """A folder that was filled anew by another encoder would otherwise fail clip by clip."""
    if not (settings.array_folder and (files := find_arrays(settings.array_folder))):
        return
    layers, width = usual_shape(settings.array_folder, files).values()
    if (layers, width) != (settings.layers, settings.width):
        raise AacpipeError(
            f"The arrays in {settings.array_folder} have the layers and width {layers} and {width}, not "
            f"{settings.layers} and {settings.width}. Train a new run on them, with --features {settings.kind}."
        )


def _mapped(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(path, f"it cannot be opened ({error.strerror})") from error
    except Exception as error:  # a damaged header raises whatever its parser does
        cause = (
            NO_AUDIO
            if is_audio_name(path.name) or not path.suffix
            else f"it is no plain .npy array ({first_line(error)})"
        )
        raise InputError(path, cause) from error


def _shape_of(array: np.ndarray, origin: object) -> tuple[int, ...]:
    """(layers, frames, width)."""
    if array.dtype.kind != "f":
        raise InputError(origin, f"it holds {array.dtype}, not floats")
    if not (1 <= array.ndim <= 3 and array.size):
        raise InputError(
            origin, f"its shape is {array.shape}, not (width,), (frames, width) or (layers, frames, width)"
        )
    if array.size > MOST_VALUES:
        raise InputError(origin, f"it has more than the limit of {MOST_VALUES:,} values; keep fewer frames or layers")
    return (1, 1, *array.shape)[-3:]
