"""The short-time Fourier transform, a block at a time, and librosa's window and mel bank for it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import scipy.fft
from joblib import Memory
from numpy.lib.stride_tricks import sliding_window_view
from platformdirs import user_cache_path


def magnitudes(blocks: Iterable[np.ndarray], window: np.ndarray, hop: int) -> Iterator[np.ndarray]:
    """Yield the centred, zero-padded STFT's magnitudes, as blocks of (frames, bins)."""
    size = len(window)
    margin = np.zeros(size // 2, np.float32)
    pending = margin
    for block in (block for source in (blocks, [margin]) for block in source):
        pending = np.concatenate([pending, block])
        if len(pending) >= size:
            frames = sliding_window_view(pending, size)[::hop]
            yield np.abs(scipy.fft.rfft(frames * window))
            pending = pending[len(frames) * hop :]


def window_and_mel_bank(sample_rate: int, n_fft: int, n_mels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return librosa's Hann window and mel bank, from the user's cache: loading librosa takes a hundred clips' time."""
    with suppress(OSError):  # a home that can't be written to only costs that time
        return Memory(user_cache_path("aacpipe"), verbose=0).cache(_from_librosa)(sample_rate, n_fft, n_mels)
    return _from_librosa(sample_rate, n_fft, n_mels)


def _from_librosa(sample_rate: int, n_fft: int, n_mels: int) -> tuple[np.ndarray, np.ndarray]:
    from librosa import filters

    return filters.get_window("hann", n_fft).astype(np.float32), filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=n_mels)
