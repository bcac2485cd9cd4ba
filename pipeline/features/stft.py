"""The short-time Fourier transform, a block at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view


def magnitudes(blocks: Iterable[np.ndarray], window: np.ndarray, hop: int) -> Iterator[np.ndarray]:
    """The centred, zero-padded STFT's magnitudes, as blocks of (frames, bins)."""
    size = len(window)
    margin = np.zeros(size // 2, np.float32)
    pending = margin
    for block in (block for source in (blocks, [margin]) for block in source):
        pending = np.concatenate([pending, block])
        if len(pending) >= size:
            frames = sliding_window_view(pending, size)[::hop]
            yield np.abs(scipy.fft.rfft(frames * window))
            pending = pending[len(frames) * hop :]
