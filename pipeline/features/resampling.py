"""Changing a recording's sample rate, a block at a time."""

import math
from collections.abc import Iterator

import numpy as np
import soxr

from .audio import Audio


def resampled(audio: Audio, rate: int) -> Iterator[np.ndarray]:
    """Resample as `librosa.load` does: soxr's high quality, with the length rounded up."""
    if audio.sample_rate == rate:
        yield from audio.blocks
        return
    stream = soxr.ResampleStream(audio.sample_rate, rate, 1, dtype="float32", quality="HQ")
    consumed = produced = 0
    for block in audio.blocks:
        resampled = stream.resample_chunk(block)
        consumed += len(block)
        produced += len(resampled)
        yield resampled
    tail = stream.resample_chunk(np.zeros(0, np.float32), last=True)
    owed = math.ceil(consumed * (rate / audio.sample_rate)) - produced
    yield np.pad(tail, (0, max(owed - len(tail), 0)))[:owed]
