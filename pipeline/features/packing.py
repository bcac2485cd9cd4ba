"""Images and sentences as the store keeps every input: float32 frames of one shape. This module is light."""

import numpy as np

_END_OF_ROW = -1


def packed_image(ink: np.ndarray) -> np.ndarray:
    """From (height, width) to a frame for each pixel, in raster order, and one after each row."""
    return np.pad(ink.astype(np.float32), ((0, 0), (0, 1)), constant_values=_END_OF_ROW).reshape(-1, 1, 1)


def unpacked_image(frames: np.ndarray) -> np.ndarray:
    width = int(np.argmax(frames == _END_OF_ROW))
    return frames.reshape(-1, width + 1)[:, :width]


def packed_text(text: str) -> np.ndarray:
    """A frame for each character: its code point. Token ids would tie the features to one vocabulary."""
    return np.fromiter(map(ord, text), np.float32, len(text)).reshape(-1, 1, 1)


def unpacked_text(frames: np.ndarray) -> str:
    return "".join(map(chr, frames.ravel().astype(int).tolist()))


class Inaudible(dict):
    """The features of a recording in which there is nothing to hear. A model would name some sound even so."""
