"""The user's own embeddings, from .npy files that are named and nested like the audio. Nothing is ever unpickled."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..base.errors import AacpipeError, InputError, first_line
from ..base.paths import expanded
from ..base.settings import bounded
from ..corpora.corpus import ClipId, Corpus, Item
from ..corpora.folders import Folders
from ..corpora.names import (
    ARRAY_SUFFIX,
    Fit,
    Name,
    Wanted,
    folders_of,
    is_audio_name,
    match,
    name_key,
    shared_folders,
    stem_key,
    youtube_spellings,
)
from ..corpora.splits import split_key, split_of_folder
from .kind import Embeddings, Extracted, Extractor

NO_AUDIO = "this model has learned from your own embeddings, so it takes their .npy arrays and no audio"
MOST_VALUES = 64_000_000  # storing an array takes about 16 bytes of memory a value
_MOST_SAMPLED = 100  # files
_MOST_TRIED = 10  # subfolders
MISSHAPEN = "its shape is"


@dataclass(frozen=True)
class Arrays(Embeddings, Extractor):
    """The folder's name stands for the encoder. So it may move, and two encoders of one width lie side by side."""

    kind: str = "npy"
    layers: int = bounded(4, 1, 64)
    width: int = bounded(0, 0)

    argument = "FOLDER"
    found_settings = ("encoder_key", "layers", "width")
    card_note = "It takes the embeddings of an encoder that is not included."
    where_inputs_go = (
        "--features npy:FOLDER names the folder of the arrays. Its files are named and nested like the audio, as "
        "park/dog.npy for park/dog.wav."
    )
    file_noun, inputs_noun = ".npy", "arrays"

    def __post_init__(self) -> None:
        if not self.place:
            raise ValueError("kind cannot be 'npy'. Name the folder of your arrays, as npy:FOLDER.")

    def extractor(self, device: str) -> Extractor:
        return self

    @property
    def name(self) -> str:
        return self._named_after("encoder_key", "layers", "width", "frame_seconds")

    @property
    def shape(self) -> str:
        return f"arrays of {self.layers} by {self.width}"

    @property
    def input_folder(self) -> Path:
        return Path(self.place)

    def input_files(self, corpus: Corpus, datasets: Collection[Path]) -> dict[ClipId, Path]:
        return arrays_of(corpus, self.input_folder, list(map(_folder_name, datasets)))

    def find_files(self, folder: Path) -> list[Path]:
        return find_arrays(folder)

    @property
    def provenance(self) -> str:
        return f" from {self.place}"

    def to_read(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Take the shape from the arrays or, if their folder is gone, from the set that was made of them."""
        if self.encoder_key:
            return self.relocated(extracted)
        folder = Path(expanded(self.place)).resolve()
        place: dict[str, Any] = {"kind": f"npy:{folder}", "encoder_key": folder.name or "npy"}
        known = next((vars(stored) for stored in extracted.sets.values() if stored.kind == place["kind"]), None)
        if not (known := _usual_shape(folder, find_arrays(folder)) if folder.is_dir() else known):
            raise AacpipeError(
                f"There is no folder {folder}. Give --features npy:FOLDER the one that holds your arrays."
            )
        return replace(self, **{key: value for key, value in known.items() if key not in stated} | place)

    def pinned(self, key_cache: Path | None = None) -> Self:
        """Refuse a folder that was filled anew by another encoder, which would otherwise fail clip by clip."""
        if files := find_arrays(self.input_folder):
            layers, width = _usual_shape(self.input_folder, files).values()
            if (layers, width) != (self.layers, self.width):
                raise AacpipeError(
                    f"The arrays in {self.place} have the layers and width {layers} and {width}, not "
                    f"{self.layers} and {self.width}. Train a new run on them, with --features {self.kind}."
                )
        return self

    def relocated(self, extracted: Extracted) -> Self:
        if self.input_folder.is_absolute() and self.input_folder.is_dir():  # an export has only the folder's name
            return self
        return extracted.sets.get(self.name, replace(self, kind=f"npy:{self.input_folder.resolve()}"))

    def without_paths(self) -> Self:
        return replace(self, kind=f"npy:{self.input_folder.name}")

    def from_file(self, path: Path) -> np.ndarray:
        return self.from_array(_mapped(path), path)

    def from_array(self, array: np.ndarray, origin: object) -> np.ndarray:
        layers, frames, width = _shape_of(array, origin)
        if (layers, width) != (self.layers, self.width):
            usual = f"({self.layers}, frames, {self.width})" if self.layers > 1 else f"(frames, {self.width})"
            raise InputError(origin, f"{MISSHAPEN} {array.shape}, but the layers and width must be as in {usual}")
        with np.errstate(over="ignore"):
            values = np.array(array.reshape(layers, frames, width).transpose(1, 0, 2), np.float32, order="C")
        if not np.isfinite(values).all():
            raise InputError(origin, "it holds NaN or infinite values")
        return values


def _usual_shape(folder: Path, files: list[Path]) -> dict[str, Any]:
    """Return the layers and width of most of the files, going by an even sample."""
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


def _mapped(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(path, f"it cannot be opened ({error.strerror})") from error
    except Exception as error:  # a damaged header raises whatever its parser does
        is_audio = is_audio_name(path.name) or not path.suffix
        cause = NO_AUDIO if is_audio else f"it is no plain .npy array ({first_line(error)})"
        raise InputError(path, cause) from error


def _shape_of(array: np.ndarray, origin: object) -> tuple[int, ...]:
    """Check an array, and return its layers, frames and width."""
    if array.dtype.kind != "f":
        raise InputError(origin, f"it holds {array.dtype}, not floats")
    if not (1 <= array.ndim <= 3 and array.size):
        raise InputError(origin, f"{MISSHAPEN} {array.shape}, not (width,), (frames, width) or (layers, frames, width)")
    if array.size > MOST_VALUES:
        raise InputError(origin, f"it has more than the limit of {MOST_VALUES:,} values; keep fewer frames or layers")
    return (1, 1, *array.shape)[-3:]


def find_arrays(root: Path) -> list[Path]:
    return list(Folders().files(root, lambda name: name.lower().endswith(ARRAY_SUFFIX)))


def _folder_name(dataset: Path) -> str:
    """Return what a dataset's subfolder is called among the arrays of several."""
    return name_key((dataset.parent if dataset.is_file() else dataset).name)


def arrays_of(corpus: Corpus, root: Path, other_datasets: Collection[str]) -> dict[ClipId, Path]:
    """Return each clip's file, whose folders must be the audio's, or be named after its dataset or split."""
    dataset, splits = _folder_name(corpus.path), {split_key(item.split) for item in corpus.items}
    offered = {"/".join(file.parts[len(root.parts) :])[: -len(ARRAY_SUFFIX)]: file for file in find_arrays(root)}

    @cache
    def split_of(folder: str) -> str:
        return split_key(folder if split_key(folder) in splits else split_of_folder(folder) or "")

    housed = {split_of(folder) for path in offered for folder in folders_of(name_key(path))}

    def rate(request: Wanted, audio: Name, array: Name) -> Fit | None:
        shared, split = shared_folders(audio.folders, array.folders), split_key(request.groups[0])
        for folder in array.folders[: len(array.folders) - shared]:
            if other := split_of(folder):
                # A split without a folder may have been carved out of another, whose own clips have the first claim.
                is_right = other == split or (other in splits and split not in housed)
            else:  # without the audio, nothing is known of the folders above those in the clip's name
                is_right = folder == dataset or (shared == len(audio.folders) and folder not in other_datasets)
            if not is_right:
                return None
        is_in_split = split in map(split_of, array.folders)
        is_spelt_alike = array.stem == audio.stem or array.stem == Name.of(request.spellings[-1]).stem
        return shared, dataset in array.folders, is_in_split, is_spelt_alike, -len(array.folders)

    def request_for(item: Item) -> Wanted:
        parent, slash, name = name_key(str(item.source or item.name)).rpartition("/")
        listed = name_key(item.name).rpartition("/")[2].removesuffix(ARRAY_SUFFIX)
        names = dict.fromkeys(
            [name, stem_key(name), *(youtube_spellings(listed) if corpus.layout == "AudioCaps" else [listed])]
        )
        recording = item.source or (item.split, item.name)
        return Wanted(recording, tuple(parent + slash + name for name in names), (item.split, dataset))

    files = match(list(map(request_for, corpus.items)), offered, rate, _only)
    return {(item.split, item.name): file for item, file in zip(corpus.items, files, strict=True) if file}


def likely_folder(corpus: Corpus) -> tuple[Path, int] | None:
    """Return the folder in a dataset that has arrays for the most clips without audio, and for how many."""
    missing = {(item.split, item.name) for item in corpus.items if item.source is None}
    root, counts = corpus.path if corpus.path.is_dir() else corpus.path.parent, Counter[Path]()
    files = find_arrays(root) if missing else []
    subfolders = sorted({root / file.relative_to(root).parts[0] for file in files if file.parent != root})
    for folder in [*subfolders[:_MOST_TRIED], root] if files else ():
        with suppress(AacpipeError):  # it holds the arrays of several encoders
            counts[folder] = len(missing.intersection(arrays_of(corpus, folder, ())))
    return next(iter((+counts).most_common(1)), None)


def _only(request: Wanted, _: Name, files: list[Path]) -> Path:
    if len(files) > 1:
        raise AacpipeError(f"'{request.spellings[0]}' could be {files[0]} or {files[1]}. Keep one of them.")
    return files[0]
