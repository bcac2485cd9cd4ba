"""Turning the plan of a scene into samples."""

import math

import numpy as np
import soxr

from .scenes import Event, Noise, Scene
from .strangers import RATE, Random, filtered, reverberant, strange_ambience, strange_event

_EQUALISER_DB = 7
_FADE = RATE // 100
_ECHO = 0.3  # the chance that a sound gets one


def mix(scene: Scene) -> np.ndarray:
    samples = np.zeros(round(scene.seconds * RATE), np.float32)
    for event in (*scene.events, *scene.unlabelled):
        place = samples[round(event.start * RATE) : round(event.end * RATE)]
        play = _computed if event.sound.is_computed else _played
        place += play(event, len(place), is_lasting=event is scene.background or event is scene.ambience)
    if scene.noise:
        samples += _noise(scene.noise, len(samples))
    return samples / max(np.abs(samples).max() / 0.98, 1)


def _computed(event: Event, length: int, *, is_lasting: bool) -> np.ndarray:
    samples = (strange_ambience if is_lasting else strange_event)(length, np.random.default_rng(event.tone))
    return _faded(samples) * 10 ** ((event.peak_db - event.sound.crest_db) / 20)


def _played(event: Event, length: int, *, is_lasting: bool) -> np.ndarray:
    source, first, count = np.load(event.sound.file), round(event.offset * RATE), math.ceil(length * event.speed)
    if is_lasting:
        source = np.resize(_faded(source.astype(np.float32)), first + count)
    samples = soxr.resample(source[first : first + count].astype(np.float32), RATE * event.speed, RATE)[:length]
    random = np.random.default_rng(event.tone)
    samples = _equalised(samples[::-1] if event.is_reversed else samples, random)
    samples = reverberant(samples, random) if random.random() < _ECHO else samples
    samples = np.pad(_faded(samples), (0, length - len(samples)))
    return samples * (10 ** (event.peak_db / 20) / max(np.abs(samples).max(), 1))


def _equalised(samples: np.ndarray, random: Random) -> np.ndarray:
    """Colour a sound as another microphone or room would."""
    octaves = np.arange(6, 14)  # from 64 Hz to 8 kHz
    return filtered(samples, 2.0**octaves, 10 ** (random.uniform(-_EQUALISER_DB, _EQUALISER_DB, len(octaves)) / 20))


def _faded(samples: np.ndarray) -> np.ndarray:
    """Fade both ends in place, since a cut would click."""
    ramp = np.arange(1, min(_FADE, len(samples)) + 1) / _FADE
    samples[: len(ramp)] *= ramp
    samples[::-1][: len(ramp)] *= ramp
    return samples


def _noise(noise: Noise, length: int) -> np.ndarray:
    random, hertz = np.random.default_rng(noise.seed), np.geomspace(50, RATE / 2, 64)
    samples = filtered(random.standard_normal(length, np.float32), hertz, hertz ** (-noise.slope / 2))
    if noise.hum_db is not None:
        harmonics = np.arange(1, random.integers(2, 10))
        phases = 2 * np.pi * random.choice([50, 60]) * np.arange(RATE // 10) / RATE  # whole periods of either
        hum = np.sin(np.outer(phases, harmonics)) @ (random.uniform(0.1, 1, len(harmonics)) / harmonics)
        samples += np.resize(hum * (10 ** (noise.hum_db / 20) * samples.std() / hum.std()), length)
    return samples * (10 ** (noise.level_db / 20) / samples.std())
