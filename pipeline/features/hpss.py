"""Computing the log-mel features: HPSS as `librosa.decompose.hpss` does it by default, fused with the mel projection.

The work is a chain of generators over blocks, so memory holds the result and a few seconds of audio, however long the
recording is.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..audio.decoding import Audio, resampled
from ..base.devices import keep_small_blocks
from .kernels import kernel, transpose
from .kind import AudioExtractor, require_finite
from .median import REACH, sliding_median
from .spectra import magnitudes, window_and_mel_bank

POWER_FLOOR = 1e-10  # -100 dB
CHANNELS = 3  # the mixture, its harmonic part, its percussive part
_FRAMES_AT_ONCE = 32  # so few stay in the cache
_CACHE_LINE = 16  # floats
_TINY = np.float32(1e-30)


class LogMelExtractor(AudioExtractor):
    """Keeps the window and the mel bank, so that workers need not load librosa."""

    def __init__(self, sample_rate: int, n_fft: int, hop_length: int, n_mels: int) -> None:
        self.sample_rate, self.hop_length, self.highest_hertz = sample_rate, hop_length, sample_rate / 2
        self.window, bank = window_and_mel_bank(sample_rate, n_fft, n_mels)
        self.bank = MelBank(bank)

    def from_audio(self, audio: Audio) -> np.ndarray:
        keep_small_blocks()
        with np.errstate(over="ignore", invalid="ignore"):
            spectra = magnitudes(resampled(audio, self.sample_rate), self.window, self.hop_length, _FRAMES_AT_ONCE)
            blocks = _with_context(spectra, self.bank.bins)
            power = np.concatenate([separated_mel_power(block, self.bank) for block in blocks])
        require_finite(power, audio)
        np.log10(np.maximum(power, POWER_FLOOR, out=power), out=power)
        power *= 10
        return power


def _with_context(blocks: Iterable[np.ndarray], bins: int) -> Iterator[np.ndarray]:
    """Regroup frames into blocks that carry the median's reach on both sides, mirrored at the recording's ends.

    Each block reuses the memory of the last. Its rows are padded to whole cache lines, which vectors read faster.
    """
    size = _FRAMES_AT_ONCE + 2 * REACH
    held = np.zeros((size + _FRAMES_AT_ONCE, bins + -bins % _CACHE_LINE), np.float32)
    count = missing_before = REACH
    for block in blocks:
        held[count : count + len(block), :bins] = block
        count += len(block)
        if count >= size:
            if missing_before:
                held[:REACH], missing_before = held[2 * REACH - 1 : REACH - 1 : -1], 0
            yield held[:size]
            count -= _FRAMES_AT_ONCE
            held[:count] = held[_FRAMES_AT_ONCE : _FRAMES_AT_ONCE + count]
    yield np.pad(held[missing_before:count], ((missing_before, REACH), (0, 0)), mode="symmetric")


class MelBank:
    """A mel filter bank without its zeros: each band's weights over the only bins that it covers."""

    def __init__(self, dense: np.ndarray) -> None:
        spans = [np.trim_zeros(band) for band in dense]
        self.bins = dense.shape[1]
        self.first_bins = (dense > 0).argmax(axis=1).astype(np.int64)
        self.offsets = np.cumsum([0, *map(len, spans)], dtype=np.int64)
        self.weights = np.concatenate(spans).astype(np.float32)


def separated_mel_power(with_context: np.ndarray, bank: MelBank) -> np.ndarray:
    """Turn magnitudes (15 + frames + 15, bins or more) into the mel power of each channel, (frames, 3, mels)."""
    magnitude = with_context[REACH:-REACH]
    (frames, width), end = magnitude.shape, REACH + bank.bins
    across_bins = np.empty((width + 2 * REACH, frames), np.float32)
    transpose(magnitude, across_bins[REACH:-REACH])
    across_bins[:REACH] = across_bins[2 * REACH - 1 : REACH - 1 : -1]
    across_bins[end : end + REACH], across_bins[end + REACH :] = across_bins[end - 1 : end - REACH - 1 : -1], 0
    percussive = np.empty_like(magnitude)
    transpose(sliding_median(across_bins), percussive)
    harmonic = sliding_median(with_context)
    power = np.empty((frames, CHANNELS, len(bank.first_bins)), np.float32)
    _mask_and_project(magnitude, harmonic, percussive, bank.first_bins, bank.offsets, bank.weights, power)
    return power


@kernel(
    "void(float32[:, ::1], float32[:, ::1], float32[:, ::1], int64[::1], int64[::1], float32[::1], float32[:, :, ::1])",
    fastmath={"reassoc", "nsz"},  # lets the sums be vectorised
)
def _mask_and_project(
    magnitude: np.ndarray,
    harmonic: np.ndarray,
    percussive: np.ndarray,
    first_bins: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    power: np.ndarray,
) -> None:
    frames, bins = magnitude.shape
    parts = np.empty((CHANNELS, bins), np.float32)
    for frame in range(frames):
        for index in range(bins):
            mixture, h, p = magnitude[frame, index], harmonic[frame, index], percussive[frame, index]
            h, p = h * h + _TINY, p * p + _TINY  # silence is split evenly
            scale = np.float32(1) / (h + p)
            h, p = h * scale * mixture, p * scale * mixture
            parts[0, index], parts[1, index], parts[2, index] = mixture * mixture, h * h, p * p
        for band in range(len(first_bins)):
            triangle = weights[offsets[band] : offsets[band + 1]]
            first = first_bins[band]
            whole, tonal, sudden = parts[0, first:], parts[1, first:], parts[2, first:]
            of_whole = of_tonal = of_sudden = np.float32(0)
            for index in range(len(triangle)):
                of_whole += triangle[index] * whole[index]
                of_tonal += triangle[index] * tonal[index]
                of_sudden += triangle[index] * sudden[index]
            power[frame, 0, band], power[frame, 1, band], power[frame, 2, band] = of_whole, of_tonal, of_sudden
