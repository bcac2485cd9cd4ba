"""Random changes to a clip's features that leave its captions true. One that is off draws no random number."""

import math

import numpy as np
import torch

from ...pipeline.features.kinds import Features
from ..config.settings import AugmentationSettings

_LONGEST_TIME_MASK_SECONDS = {"captioning": 0.8, "speech": 0.1}  # a mask must not hide a whole event or word
_BAND_MASKS = 2
_EQUALISER_POINTS = 5
_CUTOFFS = 0.66, 0.97  # as shares of the mel bands; of the usual ones, from 3.4 to 10 kHz
_STOP_BAND_DB = -110, -60
_ROLL_OFF_DB = 50  # a band


class Augmenter:
    def __init__(self, settings: AugmentationSettings, features: Features, mean: np.ndarray) -> None:
        """Prepare to augment clips of these features. Masks are filled with the `mean` frame."""
        self._settings, self._features, self._mean = settings, features, mean.astype(np.float32)

    def __call__(self, clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Augment a clip as the network reads it, perhaps in place."""
        change = {"audio": self._sound, "image": self._image}.get(self._features.task.medium)
        return change(clip, random) if change else clip

    def _image(self, ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return zoomed(ink, *np.exp(random.uniform(-1, 1, 2) * self._settings.zoom)) if self._settings.zoom else ink

    def _sound(self, clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
        settings, features = self._settings, self._features
        if settings.time_stretch:
            clip = stretched(clip, math.exp(random.uniform(-1, 1) * settings.time_stretch), random.random())
        if features.in_decibels:
            clip = self._filtered(clip, random)
            for _ in range(_BAND_MASKS if settings.band_mask else 0):
                bands = _span(clip.shape[2], settings.band_mask, random)
                clip[..., bands] = self._mean[:, bands]
        if settings.time_mask_share:
            longest = max(round(_LONGEST_TIME_MASK_SECONDS[features.task.name] / features.seconds_a_frame), 1)
            for _ in range(random.poisson(settings.time_mask_share * len(clip) / (longest / 2))):
                clip[_span(len(clip), longest, random)] = self._mean
        return clip

    def _filtered(self, clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
        settings = self._settings
        if settings.band_shift:
            clip = shifted(clip, random.uniform(-1, 1) * settings.band_shift)
        if settings.gain_db or settings.equaliser_db:
            points = random.uniform(-1, 1, _EQUALISER_POINTS) * settings.equaliser_db
            curve = np.interp(np.linspace(0, 1, clip.shape[2]), np.linspace(0, 1, len(points)), points)
            clip += (curve + random.uniform(-1, 1) * settings.gain_db).astype(np.float32)
        if settings.low_pass and random.random() < settings.low_pass:
            clip = low_passed(clip, random.uniform(*_CUTOFFS) * clip.shape[2], random.uniform(*_STOP_BAND_DB))
        return clip


def low_passed(clip: np.ndarray, cutoff: float, floor_db: float) -> np.ndarray:
    """Remove all but a floor of rounding noise above the band `cutoff`."""
    loss = _ROLL_OFF_DB * np.maximum(np.arange(clip.shape[2]) - cutoff, 0)
    return np.maximum(clip - loss.astype(np.float32), np.minimum(clip, np.float32(max(floor_db, -100))))


def stretched(clip: np.ndarray, pace: float, phase: float) -> np.ndarray:
    """Drop or repeat frames. Interpolating would blur the clicks and onsets that tell sounds apart."""
    taken = (np.arange(max(round(len(clip) / pace), 1)) + phase) * pace
    return clip[np.minimum(taken.astype(int), len(clip) - 1)]


def shifted(clip: np.ndarray, bands: float) -> np.ndarray:
    """Move the spectrum up, as a higher pitch roughly would. The outermost band fills the gap."""
    width = clip.shape[2]
    sources = np.clip(np.arange(width) - bands, 0, width - 1)
    below = sources.astype(int)
    lower, upper = clip.take(below, axis=2), clip.take(np.minimum(below + 1, width - 1), axis=2)
    return lower + (upper - lower) * (sources - below).astype(np.float32)


def zoomed(ink: np.ndarray, down: float, across: float) -> np.ndarray:
    size = max(round(ink.shape[0] * down), 1), max(round(ink.shape[1] * across), 1)
    resized = torch.nn.functional.interpolate(torch.from_numpy(ink)[None, None], size, mode="bicubic")
    return resized[0, 0].clamp(0, 1).numpy()


def _span(size: int, longest: int, random: np.random.Generator) -> slice:
    length = random.integers(min(longest, size // 2) + 1)
    start = random.integers(size - length + 1)
    return slice(start, start + length)
