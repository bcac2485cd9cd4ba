"""The detector's examples: crops of timed clips, with a target for each step. Spectrograms are mixed anew each time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.features.kinds import Features
from ..nets.detector import UNKNOWN
from ..training.augmentation import low_passed, shifted

Random = np.random.Generator

_BATCH, _CROP_SECONDS, _FEWEST_FRAMES = 16, 6, 8
_WITH_BACKGROUND, _OVERLAID, _OVER_AMBIENCE, _LOW_PASSED = 0.75, 0.3, 0.7, 0.4  # chances
_STRETCH, _BAND_SHIFT, _EQUALISER_DB, _ABOVE_AMBIENCE_DB = 0.15, 2, 8, (0, 22)
_LEAST_BACKGROUND_SECONDS, _BACKGROUND_FRAMES = 0.8, 15
_HISS_DB = 1.5  # by which the bands of steady noise waver


class Example(NamedTuple):
    frames: np.ndarray  # (time, channels, width)
    targets: np.ndarray  # (time, outputs)
    pauses: np.ndarray  # the frames of its background, which may be none
    lasts: np.ndarray  # (outputs,) whether each is heard all through it

    @classmethod
    def of(
        cls, frames: np.ndarray, spans: Sequence[tuple[float, float, int]], outputs: int, seconds_a_frame: float
    ) -> "Example":
        """Make an example of a clip and of each sound's start, end and output."""
        edges = np.arange(len(frames)) * seconds_a_frame
        targets, is_pause = np.zeros((len(frames), outputs), bool), np.ones(len(frames), bool)
        for start, end, output in spans:
            targets[(edges + seconds_a_frame > start) & (edges < end), output] = True
        lasts = targets.mean(axis=0) > 0.95
        for start, end, output in spans:
            if not lasts[output]:
                is_pause &= (edges + 2 * seconds_a_frame < start) | (edges - seconds_a_frame > end)
        # A lone sound that fills its clip leaves no pause. One below other sounds is their background.
        is_alone = lasts.any() and is_pause.all()
        has_pauses = is_pause.sum() * seconds_a_frame > _LEAST_BACKGROUND_SECONDS and not is_alone
        return cls(frames.astype(np.float16), targets, np.flatnonzero(is_pause & has_pauses), lasts)

    @property
    def is_filled(self) -> bool:
        return bool(self.lasts.any())


class _Crop(NamedTuple):
    frames: np.ndarray
    targets: np.ndarray
    background: np.ndarray | None  # one frame


class TimedBatches:
    def __init__(self, examples: Sequence[Example], weights: np.ndarray, features: Features) -> None:
        self._examples, self._chances, self._is_spectrogram = examples, weights / weights.sum(), features.has_hpss
        self._length = max(round(_CROP_SECONDS / features.seconds_a_frame / 2) * 2, _FEWEST_FRAMES)
        self._ambiences = [example for example in examples if len(example.pauses) and not example.targets.any()]
        if self._is_spectrogram and not self._ambiences:  # or a sound that fills its clips is never heard as an event
            hiss = np.random.default_rng(0).normal(0, _HISS_DB, (4 * self._length, *examples[0].frames.shape[1:]))
            self._ambiences = [Example.of(hiss, [], examples[0].targets.shape[1], features.seconds_a_frame)]
        self._overlays = [example for example in examples if len(example.pauses) and not example.is_filled]

    def batch(self, random: Random) -> tuple[Tensor, ...]:
        """Return frames, backgrounds, whether each has one, and targets."""
        rows = []
        for place in random.choice(len(self._examples), _BATCH, p=self._chances):
            crop = self._crop(example := self._examples[place], random)
            crop = _filtered(self._mixed(crop, example, random), random) if self._is_spectrogram else crop
            has_background = crop.background is not None and random.random() < _WITH_BACKGROUND
            background = crop.background if has_background else crop.frames[:1]
            # What is taken out with the background can't be heard, and a target for it would teach guessing.
            targets = crop.targets & ~example.lasts if has_background and len(example.pauses) else crop.targets
            rows.append((crop.frames, background, has_background, targets.astype(np.float32)))
        return tuple(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))

    def _crop(self, example: Example, random: Random) -> _Crop:
        """Cut a crop at another pace. A clip that is too short goes on backwards, or starts again."""
        count, span = len(example.frames), self._length * math.exp(random.uniform(-1, 1) * _STRETCH)
        start = random.uniform(-0.15 * span * (count > span), max(count - 0.85 * span, 1))
        places = np.linspace(start, start + span, self._length).clip(0).astype(int) % (2 * count)
        places = np.minimum(places, 2 * count - 1 - places) if random.random() < 0.5 else places % count
        background = None
        if len(example.pauses):
            sample = example.frames[random.choice(example.pauses, _BACKGROUND_FRAMES)].astype(np.float32)
            background = np.sort(sample, axis=0)[_BACKGROUND_FRAMES // 2][None]
        return _Crop(example.frames[places].astype(np.float32), example.targets[places], background)

    def _mixed(self, crop: _Crop, example: Example, random: Random) -> _Crop:
        """Perhaps add another clip's sounds at about the same level, and perhaps an ambience below them."""
        if self._overlays and random.random() < _OVERLAID:
            other = self._crop(self._overlays[random.integers(len(self._overlays))], random)
            gain_db = crop.frames.max() - other.frames.max() + random.uniform(-6, 6)
            crop = _added(crop, other, gain_db, is_ambience=False)
        if self._ambiences and random.random() < _OVER_AMBIENCE and not (example.is_filled and len(example.pauses)):
            ambience = self._crop(self._ambiences[random.integers(len(self._ambiences))], random)
            is_heard = crop.targets[:, UNKNOWN + 1 :].any(axis=1)
            gain_db = _level(crop.frames[is_heard] if is_heard.any() else crop.frames) - _level(ambience.frames)
            gain_db -= random.uniform(*_ABOVE_AMBIENCE_DB) + 5 * example.is_filled
            crop = _added(crop, ambience, gain_db + _curve(crop.frames.shape[2], 6, random), is_ambience=True)
        return crop


def _added(crop: _Crop, other: _Crop, gain_db: float | np.ndarray, *, is_ambience: bool) -> _Crop:
    def summed(decibels: np.ndarray, more: np.ndarray) -> np.ndarray:
        return 10 * np.log10(_power(decibels) + _power(more + np.float32(gain_db)))

    assert other.background is not None
    background = other.background + np.float32(gain_db) if is_ambience else None
    if crop.background is not None:
        background = summed(crop.background, other.background)
    return _Crop(summed(crop.frames, other.frames), crop.targets | other.targets, background)


def _filtered(crop: _Crop, random: Random) -> _Crop:
    """Change a crop and its background alike, as another microphone or sample rate would."""
    frames = crop.frames if crop.background is None else np.concatenate([crop.frames, crop.background])
    bands = frames.shape[2]
    frames = shifted(frames, random.uniform(-1, 1) * _BAND_SHIFT) + _curve(bands, _EQUALISER_DB, random)
    if random.random() < _LOW_PASSED:
        frames = low_passed(frames, random.uniform(0.66, 0.97) * bands, random.uniform(-110, -60))
    notch = random.integers(bands)
    frames[..., notch : notch + random.integers(bands // 8 + 1)] -= random.uniform(0, 25)
    return crop._replace(frames=frames) if crop.background is None else _Crop(frames[:-1], crop.targets, frames[-1:])


def _curve(bands: int, most_db: float, random: Random) -> np.ndarray:
    return np.interp(np.linspace(0, 4, bands), np.arange(5), random.uniform(-most_db, most_db, 5)).astype(np.float32)


def _level(decibels: np.ndarray) -> float:
    return 10 * math.log10(_power(decibels[:, 0]).mean())


def _power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(math.log(10) / 10))
