"""Computing the log-mel features: HPSS as `librosa.decompose.hpss` does it by default, fused with the mel projection.

The work is a chain of generators over blocks, so memory holds the result and a few seconds of audio, however long the
recording is.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..audio.decoding import Audio, resampled
from ..base.devices import keep_small_blocks
from .kind import AudioExtractor, require_finite
from .median import REACH, kernel, sliding_median
from .spectra import magnitudes, window_and_mel_bank

POWER_FLOOR = 1e-10  # -100 dB
CHANNELS = 3  # the mixture, its harmonic part, its percussive part
_FRAMES_AT_ONCE = 64
_TINY = np.finfo(np.float32).tiny


class LogMelExtractor(AudioExtractor):
    """Keeps the window and the mel bank, so that workers need not load librosa."""

    def __init__(self, sample_rate: int, n_fft: int, hop_length: int, n_mels: int) -> None:
        self.sample_rate, self.hop_length, self.highest_hertz = sample_rate, hop_length, sample_rate / 2
        self.window, bank = window_and_mel_bank(sample_rate, n_fft, n_mels)
        self.bank = MelBank(bank)

    def from_audio(self, audio: Audio) -> np.ndarray:
        keep_small_blocks()
        with np.errstate(over="ignore", invalid="ignore"):
            spectra = magnitudes(resampled(audio, self.sample_rate), self.window, self.hop_length)
            power = np.concatenate([separated_mel_power(block, self.bank) for block in _with_context(spectra)])
        require_finite(power, audio)
        np.log10(np.maximum(power, POWER_FLOOR, out=power), out=power)
        power *= 10
        return power


def _with_context(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Regroup frames into blocks that carry the median's reach on both sides, mirrored at the recording's ends."""
    held: list[np.ndarray] = []
    missing_before = REACH
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) < _FRAMES_AT_ONCE + 2 * REACH:
            continue
        frames = np.concatenate([np.concatenate(held)[REACH - 1 :: -1], *held] if missing_before else held)
        missing_before = 0
        while len(frames) > _FRAMES_AT_ONCE + 2 * REACH:
            yield frames[: _FRAMES_AT_ONCE + 2 * REACH]
            frames = frames[_FRAMES_AT_ONCE:]
        held = [frames]
    yield np.pad(np.concatenate(held), ((missing_before, REACH), (0, 0)), mode="symmetric")


class MelBank:
    """A mel filter bank without its zeros: each band's weights over the only bins that it covers."""

    def __init__(self, dense: np.ndarray) -> None:
        spans = [np.trim_zeros(band) for band in dense]
        self.first_bins = (dense > 0).argmax(axis=1).astype(np.int64)
        self.offsets = np.cumsum([0, *map(len, spans)], dtype=np.int64)
        self.weights = np.concatenate(spans).astype(np.float32)


def separated_mel_power(with_context: np.ndarray, bank: MelBank) -> np.ndarray:
    """Turn magnitudes (15 + frames + 15, bins) into the mel power of each channel, (frames, 3, mels)."""
    magnitude = with_context[REACH:-REACH]
    frames, bins = magnitude.shape
    across_bins = np.empty((bins + 2 * REACH, frames), np.float32)
    _transpose(magnitude, across_bins[REACH:-REACH])
    across_bins[:REACH] = across_bins[2 * REACH - 1 : REACH - 1 : -1]
    across_bins[-REACH:] = across_bins[-REACH - 1 : -2 * REACH - 1 : -1]
    percussive = np.empty_like(magnitude)
    _transpose(sliding_median(across_bins), percussive)
    harmonic = sliding_median(with_context)
    power = np.empty((frames, CHANNELS, len(bank.first_bins)), np.float32)
    _mask_and_project(magnitude, harmonic, percussive, bank.first_bins, bank.offsets, bank.weights, power)
    return power


@kernel("void(float32[:, ::1], float32[:, ::1])")
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    rows, columns = source.shape
    whole = rows - rows % 8
    for first in range(0, whole, 8):  # eight rows at a time stay in the cache
        strip = source[first : first + 8]
        for column in range(columns):
            line = target[column, first : first + 8]
            for row in range(8):
                line[row] = strip[row, column]
    for row in range(whole, rows):
        for column in range(columns):
            target[column, row] = source[row, column]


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
    one = np.float32(1)
    for frame in range(frames):
        for index in range(bins):
            h, p, mixture = harmonic[frame, index], percussive[frame, index], magnitude[frame, index]
            larger = max(h, p)
            ratio = min(h, p) / larger if larger >= _TINY else one  # silence is split evenly
            stronger = mixture / (one + ratio * ratio)
            weaker = stronger * ratio * ratio
            parts[0, index] = mixture * mixture
            parts[1, index] = stronger * stronger if h >= p else weaker * weaker
            parts[2, index] = weaker * weaker if h >= p else stronger * stronger
        for band in range(len(first_bins)):
            triangle = weights[offsets[band] : offsets[band + 1]]
            for channel in range(CHANNELS):
                covered = parts[channel, first_bins[band] :]
                total = np.float32(0)
                for index in range(len(triangle)):
                    total += triangle[index] * covered[index]
                power[frame, channel, band] = total
