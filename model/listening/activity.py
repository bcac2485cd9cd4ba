"""Where something sounds in a recording, going by how far each band stands out from that recording's own background."""

from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...pipeline.audio.decoding import Audio, resampled
from ...pipeline.corpora.times import Span
from ...pipeline.features.spectra import magnitudes

_RATE, _FFT, _HOP = 22_050, 2048, 1102  # a frame every 50 ms
_FRAMES_A_SECOND = 20
_BAND_EDGES = np.array([4, 16, 30, 46, 66, 90, 120, 156, 200, 256, 330, 420, 540, 700, 900])  # bins: 43 Hz to 9.7 kHz
_FLOOR_DB = -90  # in one band; digital silence counts as this

_BACKGROUND_SECONDS = 61  # a longer sound becomes part of the background
_DRIFT_DB_A_SECOND = 0.2
_LOUDEST_BANDS = 3
_BRIEF_DB, _LASTING_DB, _ALWAYS_DB = 7, 5, 20  # how far a click must rise, a sound of a quarter second, and any
_SPREADS = 8
_LONGEST_PAUSE_SECONDS = 1.5  # within one sound, as between barks
_STEP_DB = 8


class Activity(NamedTuple):
    seconds: float
    sounds: list[Span]  # in order and apart
    background_db: float  # the median level of all that is left, relative to full scale

    def sounds_at(self, time: float) -> bool:
        before = bisect(self.sounds, time, key=lambda sound: sound.start)
        return before > 0 and time < self.sounds[before - 1].end

    @property
    def pauses(self) -> list[Span]:
        edges = [0, *(at for sound in self.sounds for at in sound), self.seconds]
        return [Span(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def find_activity(audio: Audio) -> Activity:
    """Find the sounds of a recording. Only the bands' levels are kept, which take 4 MB an hour."""
    levels, seconds = _band_levels(audio)
    background = _background(levels)
    is_sound = _is_raised(background.mean(axis=1)).repeat(_FRAMES_A_SECOND)[: len(levels)]
    levels -= ndimage.maximum_filter1d(background, 3, axis=0).repeat(_FRAMES_A_SECOND, axis=0)[: len(levels)]
    is_sound |= _stands_out(levels, _BRIEF_DB)
    is_sound |= _stands_out(ndimage.median_filter(levels, size=(_FRAMES_A_SECOND // 2 + 1, 1)), _LASTING_DB)
    spans = (Span(start * _HOP / _RATE, min(end * _HOP / _RATE, seconds)) for start, end in _runs(is_sound))
    background_db = 10 * np.log10(np.median((10 ** (background / 10)).sum(axis=1)))
    return Activity(seconds, [span for span in spans if span.start < span.end], float(background_db))


def _band_levels(audio: Audio) -> tuple[np.ndarray, float]:
    """Return the levels in decibels, (frames, bands), and the length in seconds."""
    window, count = np.hanning(_FFT).astype(np.float32), 0
    window *= (2 / _FFT / np.square(window).sum()) ** 0.5  # so that the bands add up to the power of the samples

    def counted() -> Iterator[np.ndarray]:
        nonlocal count
        for block in resampled(audio, _RATE):
            count += len(block)
            yield block

    spectra = (np.square(block, dtype=np.float64) for block in magnitudes(counted(), window, _HOP))
    powers = (np.add.reduceat(block, _BAND_EDGES, axis=1)[:, :-1] for block in spectra)
    levels = np.concatenate([(10 * np.log10(block + 10 ** (_FLOOR_DB / 10))).astype(np.float32) for block in powers])
    if len(levels) > 2:  # the outer frames reach past the ends, where a cut looks like a click
        levels[[0, -1]] = np.minimum(levels[[0, -1]], levels[[1, -2]])
    return levels, count / _RATE


def _background(levels: np.ndarray) -> np.ndarray:
    """Return the background, (seconds, bands). An opening removes all that is brief, but follows drifts and steps."""
    whole = len(levels) // _FRAMES_A_SECOND * _FRAMES_A_SECOND
    medians = np.median(levels[:whole].reshape(-1, _FRAMES_A_SECOND, levels.shape[1]), axis=1)
    medians = np.concatenate([medians, np.median(levels[-_FRAMES_A_SECOND:], axis=0, keepdims=True)])
    opened, half = ndimage.grey_opening(medians, size=(_BACKGROUND_SECONDS, 1), mode="mirror"), _BACKGROUND_SECONDS // 2
    # Mirrored, a drift that rises towards an end would be a peak. There the background may go on rising gently.
    cone = -_DRIFT_DB_A_SECOND * np.abs(np.arange(-half, half + 1))[:, None]
    drifting = np.maximum(opened, ndimage.grey_erosion(medians, structure=cone, mode="nearest"))
    drifting[half:-half] = opened[half:-half]
    return drifting


def _stands_out(above_background: np.ndarray, least_db: float) -> np.ndarray:
    """Mark the frames with a sound. The more a background fluctuates, as rain does, the more a sound must rise."""
    excess = np.sort(above_background, axis=1)[:, -_LOUDEST_BANDS:].mean(axis=1)
    low, usual = np.percentile(excess, [5, 25])
    return excess > min(usual + max(least_db, _SPREADS * (usual - low)), _ALWAYS_DB)


def _is_raised(floor: np.ndarray) -> np.ndarray:
    """Mark the seconds in which the background is a step up: a long sound that began or ended at once."""
    change = np.diff(floor, prepend=floor[0])
    is_step = np.abs(ndimage.uniform_filter1d(change, 3)) * 3 > _STEP_DB
    steps = np.cumsum(change * is_step)
    return (steps > steps.min() + _STEP_DB) & (floor > floor.min() + _STEP_DB)


def _runs(is_sound: np.ndarray) -> Iterator[tuple[int, int]]:
    frames = np.flatnonzero(is_sound)
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > _LONGEST_PAUSE_SECONDS * _FRAMES_A_SECOND) + 1):
        if len(run):
            yield int(run[0]), int(run[-1]) + 1
