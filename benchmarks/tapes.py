"""Long recordings for the benchmarks: real ESC-10 sounds at known times, over several backgrounds."""

from typing import NamedTuple

import librosa
import numpy as np
from esc import recordings

RATE = 22_050
AMBIENCES = ("rain", "sea_waves", "fire_crackling")
BACKGROUNDS = ("hiss", "hum", "drift", "rain")


class Event(NamedTuple):
    label: str
    start: float
    end: float


def sounds_of(dataset, fold):
    """Each recording's label and samples, at full scale and without what is 40 dB fainter at its ends."""
    found = []
    for _, label, file in (each for each in recordings(dataset) if each[0] == fold):
        samples = librosa.effects.trim(librosa.load(file, sr=RATE)[0], top_db=40)[0]
        found.append((label, samples / np.abs(samples).max()))
    return found


def background(kind, length, sounds, random):
    time, hiss = np.arange(length) / RATE, random.normal(size=length)
    if kind == "hum":  # at -38 dB
        return 0.001 * hiss + sum(0.015 / n * np.sin(2 * np.pi * 50 * n * time) for n in (1, 2, 3, 5))
    if kind == "drift":  # from -65 to -35 dB and back, every five minutes
        return hiss * 10 ** ((-50 - 15 * np.cos(2 * np.pi * time / 300)) / 20)
    if kind == "rain":  # one recording, over and over, at -38 dB
        rains = [samples for label, samples in sounds if label == "rain"]
        rain = np.resize(rains[random.integers(len(rains))], length)
        return 0.0126 * rain / rain.std()
    return 0.002 * hiss  # -54 dB


def tape(sounds, kind, seed, *, seconds=600, count=28):
    """The samples and their events, whose peaks are from -14 to -3 dB."""
    random = np.random.default_rng([seed, BACKGROUNDS.index(kind)])
    samples, events = background(kind, seconds * RATE, sounds, random), []
    passing = [each for each in sounds if each[0] not in AMBIENCES]
    for place, chosen in enumerate(random.permutation(len(passing))[:count]):
        label, sound = passing[chosen]
        first = round((place * seconds / count + random.uniform(1, seconds / count - 7)) * RATE)
        samples[first : first + len(sound)] += sound * random.uniform(0.2, 0.7)
        events.append(Event(label, first / RATE, (first + len(sound)) / RATE))
    return samples.astype(np.float32), events
