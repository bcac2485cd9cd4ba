"""Images of formulas, stored like any other input."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.tasks import LATEX
from ..corpora.layouts.im2latex import find_images
from .kind import Extractor, FeatureKind

_END_OF_ROW = -1


@dataclass(frozen=True)
class Image(FeatureKind, Extractor):
    """A frame for each pixel's ink, in raster order, and one after each row."""

    kind: str = "image"

    task = LATEX
    where_inputs_go = "Put them into a folder beside the lists."

    def extractor(self, device: str) -> Extractor:
        return self

    def from_file(self, path: Path) -> np.ndarray:
        from .ink import read_ink

        return packed_image(read_ink(path))

    def find_files(self, folder: Path) -> list[Path]:
        return find_images(folder)


def packed_image(ink: np.ndarray) -> np.ndarray:
    return np.pad(ink.astype(np.float32), ((0, 0), (0, 1)), constant_values=_END_OF_ROW).reshape(-1, 1, 1)


def unpacked_image(frames: np.ndarray) -> np.ndarray:
    width = int(np.argmax(frames == _END_OF_ROW))
    return frames.reshape(-1, width + 1)[:, :width]
