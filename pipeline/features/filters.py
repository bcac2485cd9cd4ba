"""librosa's window and mel bank. Loading librosa takes longer than a hundred clips, so they are kept on disk."""

import atexit
import shutil
import tempfile
import warnings

import numba
import numpy as np
from joblib import Memory
from platformdirs import user_cache_path


def window_and_mel_bank(sample_rate: int, n_fft: int, n_mels: int) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # a cache that can't be written only costs time
        try:
            return Memory(user_cache_path("aacpipe"), verbose=0).cache(_from_librosa)(sample_rate, n_fft, n_mels)
        except OSError:
            return _from_librosa(sample_rate, n_fft, n_mels)


def _from_librosa(sample_rate: int, n_fft: int, n_mels: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        from librosa import filters
    except RuntimeError:  # librosa insists on a writable folder for numba's cache
        folder = tempfile.mkdtemp(prefix="aacpipe-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
        from librosa import filters
    return filters.get_window("hann", n_fft).astype(np.float32), filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=n_mels)
