"""YAMNet's front end: 16 kHz samples in, the logarithms of 64 mel bands every 10 ms out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

RATE, HOP, HIGHEST_HERTZ = 16_000, 160, 7_500
PATCH = [96, 64]  # spectra and bands
_WINDOW = np.hanning(401)[:-1].astype(np.float32)  # periodic
MARGIN = (len(_WINDOW) - HOP) // 2  # samples by which a spectrum reaches past its 10 ms on either side

_BINS = np.log1p(np.fft.rfftfreq(512, 1 / RATE) / 700)[:, None]  # on HTK's mel scale, but for its factor
_PEAKS, _SPACING = np.linspace(np.log1p(125 / 700), np.log1p(HIGHEST_HERTZ / 700), PATCH[1] + 2, retstep=True)
_MEL_BANK = np.maximum(1 - np.abs(_BINS - _PEAKS[1:-1]) / _SPACING, 0).astype(np.float32)


def log_mel(samples: np.ndarray) -> np.ndarray:
    """Return (spectra, bands), without any padding."""
    import scipy.fft  # which is twice as fast as numpy's, but slow to load

    magnitudes = np.abs(scipy.fft.rfft(sliding_window_view(samples, len(_WINDOW))[::HOP] * _WINDOW, 512))
    return np.log(magnitudes @ _MEL_BANK + 0.001)
