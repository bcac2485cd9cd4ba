"""The embeddings of an audio model in an ONNX file. This module loads neither onnx nor ONNX Runtime."""

import logging
import mmap
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..base.errors import AacpipeError, first_line, needing_extra
from ..base.paths import expanded
from ..base.settings import bounded
from .encoder_files import ONNX_MODEL, key_of_encoder
from .frozen import FrozenEncoder

if TYPE_CHECKING:
    from .onnx_encoder import OnnxExtractor

log = logging.getLogger(__name__)

# In protobuf, a tensor's entry that names its file of weights: field 13, the key "location", and the value's length.
_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")


@dataclass(frozen=True)
class Onnx(FrozenEncoder):
    """onnx:FILE is YAMNet, or a model that reads waveforms. Its frames are (frames, 1, width)."""

    kind: str = "onnx"
    frame_seconds: float = bounded(0.0, 0, 5)  # for 0, `extract` records half the window
    encoder_rate: int = bounded(0, 0, 384_000)  # Hz, of the waveforms
    window_seconds: float = bounded(0.0, 0, 60)  # 0 leaves it to the shape of the model's input
    tensor: str = ""  # the one to store, in place of the usual

    argument = "FILE"
    found_settings = ("encoder_key", "encoder_rate", "window_seconds")  # the user need state them only once
    choices = ("frame_seconds", "encoder_rate", "window_seconds", "tensor")

    def __post_init__(self) -> None:
        if not self.place:
            raise ValueError("kind cannot be 'onnx'. Name the model's file, as onnx:FILE.")
        if 0 < self.frame_seconds < 0.02:
            raise ValueError(f"frame_seconds must be between 0.02 and 5, not {self.frame_seconds}.")

    def extractor(self, device: str) -> "OnnxExtractor":
        with needing_extra("onnx", "onnx", "An onnx: encoder"):
            from .onnx_encoder import OnnxExtractor

        return OnnxExtractor(self, device)

    def pinned(self, key_cache: Path | None = None) -> Self:
        """Settle which files are meant, try the model, and choose the length of a frame."""
        if self.encoder_key and self.frame_seconds:
            return self
        keyed = self._keyed(key_cache)
        encoder = keyed.extractor("cpu").encoder
        log.info("Taking the tensor '%s' of %s every %g s.", encoder.tensor, self.place, encoder.frame_seconds)
        return replace(keyed, frame_seconds=encoder.frame_seconds)

    def in_export(self, folder: Path) -> Self:
        return replace(self, kind=f"onnx:{folder.resolve() / self._folder_in_export / ONNX_MODEL}")

    @property
    def _local_path(self) -> Path:
        path = Path(expanded(self.place))
        return path.parent.resolve() / path.name  # the model may be a link, with its weights beside that link

    def _keyed(self, key_cache: Path | None) -> Self:
        key = key_of_encoder(self._files().values(), key_cache)
        return replace(self, kind=f"onnx:{self._local_path}", encoder_key=key)

    def _files(self) -> dict[str, Path]:
        model = self._local_path
        if not model.is_file():
            raise AacpipeError(f"There is no file {model}. If it has moved, run `extract --features onnx:FILE`.")
        files = {name: model.parent / name for name in _names_of_weights(model)}
        for name, path in files.items():
            # An export copies these files. In the hub's cache, the model and its weights are links into one folder.
            is_inside = any(map(Path(os.path.realpath(path)).is_relative_to, (model.parent, model.resolve().parent)))
            if not is_inside or Path(name).anchor or ".." in Path(name).parts:
                raise AacpipeError(f"The weights '{name}' of {model} lead outside its folder. Save them in it.")
            if not path.is_file():
                raise AacpipeError(f"{model} keeps its weights in '{name}', which is missing. Put it beside the model.")
        return {ONNX_MODEL: model} | files


def _names_of_weights(model: Path) -> list[str]:
    """Return the files in which a model keeps weights. They are part of its key, which `train` finds without onnx."""
    names = set()
    try:
        with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            for entry in _LOCATION.finditer(content):
                length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
                names.add(content[entry.end() : entry.end() + length].decode().replace("\0", ""))
    except (OSError, ValueError) as error:
        raise AacpipeError(f"Cannot read {model}: {first_line(error)}.") from error
    return sorted(names)
