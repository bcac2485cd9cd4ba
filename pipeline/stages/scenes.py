"""Planning a scene from labelled sounds, and mixing it. A plan follows from its random generator alone."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from ..base.errors import InputError
from ..base.settings import fingerprint
from ..corpora.labels import words_of
from ..features.audio import Audio, is_audible, resampled, windows

RATE = 22_050  # Hz; the band that the default features cover
MIXER_VERSION = 1  # raise it when the same plan would sound different
KEPT_SECONDS = 30  # of each recording

Random = np.random.Generator

_FRAME = RATE // 20
_EVENT_SECONDS = 5.0  # at most
_EVENT_COUNTS = {0: 0.08, 1: 0.2, 2: 0.36, 3: 0.36}  # and their chances
_AT_ONCE, _BACKGROUND, _NOISE, _LONG_PAUSE = 0.06, 0.6, 0.3, 0.2  # chances
_SPEED = 0.18  # pace and pitch change by a factor of up to e ** this, either way
_TRIMMED_DB, _LOUD_DB = -60, -10  # below a recording's loudest frame
_EQUALISER_DB = 7
_FADE = RATE // 100
_AMBIENCES = """
    ambience ambiance ambient atmosphere atmo background bed noise hum roomtone crowd walla babble traffic city street
    forest jungle cricket cicada rain rainfall drizzle storm rainstorm thunderstorm wind breeze sea ocean surf wave
    river stream creek brook waterfall fire campfire fireplace
"""


def excerpt(audio: Audio) -> np.ndarray:
    """The loudest half minute as int16, at full scale and without the silence at its ends."""
    samples = max(windows(resampled(audio, RATE), KEPT_SECONDS * RATE), key=lambda window: float(window.var()))
    if not is_audible([samples], RATE):
        raise InputError(audio.origin, "it is silent")
    samples = samples - np.median(samples)
    heard = np.flatnonzero(_levels(samples) > _TRIMMED_DB)
    samples = samples[max(heard[0] - 1, 0) * _FRAME : (heard[-1] + 2) * _FRAME]
    return np.rint(samples * (32_767 / np.abs(samples).max())).astype(np.int16)


def _levels(samples: np.ndarray) -> np.ndarray:
    """Of each frame, in decibels below the loudest."""
    frames = np.pad(samples.astype(np.float64), (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    power = np.square(frames).mean(axis=1)
    return 10 * np.log10(power / power.max() + 1e-12)


@dataclass(frozen=True, eq=False)
class LabelledSound:
    name: str  # in its dataset
    key: str  # of its content
    labels: tuple[str, ...]
    file: Path  # of its `excerpt`

    @cached_property
    def levels(self) -> np.ndarray:
        return _levels(np.load(self.file))

    @property
    def seconds(self) -> float:
        return len(self.levels) * _FRAME / RATE

    @property
    def is_steady(self) -> bool:
        """It has no pauses, as rain and engines have none."""
        low, high = np.percentile(self.levels, [15, 85])
        return self.seconds >= 2 and high - low < 12


class Roles(NamedTuple):
    """The labels whose sounds come and go, and those whose sounds last through a scene."""

    events: set[str]
    backgrounds: set[str]


class Palette:
    """The sounds of one split by label."""

    def __init__(self, sounds: Iterable[LabelledSound], roles: Roles) -> None:
        self._sounds: dict[str, list[LabelledSound]] = defaultdict(list)
        for sound in sounds:
            for label in sound.labels:
                self._sounds[label].append(sound)
        self.events, self.backgrounds = (sorted(own.intersection(self._sounds)) for own in roles)
        self._tickets = {
            label: np.array([int(each.key[:16], 16) for each in own], np.uint64) for label, own in self._sounds.items()
        }

    def draw(self, labels: Sequence[str], besides: Collection[str], random: Random) -> LabelledSound | None:
        """Each label is as likely, and then each of its sounds."""
        if not (free := [label for label in labels if label not in besides]):
            return None
        label = free[random.integers(len(free))]
        # Each sound has its own lot, so one that is added or removed changes only the scenes that it wins.
        mask, factor = random.integers(2**64, size=2, dtype=np.uint64)
        return self._sounds[label][int(((self._tickets[label] ^ mask) * (factor | np.uint64(1))).argmin())]


def roles_of(sounds: Sequence[LabelledSound], given: Mapping[str, str]) -> Roles:
    """A label's role is `given`, or goes by its words. If that leaves no background, steady sounds are both."""
    labels = {label for sound in sounds for label in sound.labels}
    roles = {label: given.get(label) or ("background" if _is_ambience(label) else "event") for label in labels}
    events, backgrounds = ({label for label in labels if roles[label] != other} for other in ("background", "event"))
    if not backgrounds:
        votes: Counter[str] = Counter()
        for sound in sounds:
            votes.update(dict.fromkeys(sound.labels, 1 if sound.is_steady else -1))
        backgrounds = {label for label, vote in votes.items() if vote > 0 and label not in given}
    return Roles(events or labels, backgrounds)


def _is_ambience(label: str) -> bool:
    """By its head noun, so "crackling fire" and "rain on a roof" are, and "fire alarm" is not."""
    words = re.findall("[a-z]+", re.split(" (?:on|in|at|of|through|and) ", words_of(label).lower())[0])
    nouns = [word for word in words if not word.endswith("ing")]
    return bool(nouns) and nouns[-1].removesuffix("s") in _AMBIENCES.split()


class Event(NamedTuple):
    sound: LabelledSound
    start: float  # seconds, in the scene
    seconds: float
    offset: float  # seconds, in the sound
    speed: float
    peak_db: float
    tone: int  # seeds its equalisation

    @property
    def end(self) -> float:
        return self.start + self.seconds


class Noise(NamedTuple):
    level_db: float
    slope: float  # of its power over frequency: 0 is white, and 2 brown
    seed: int


@dataclass(frozen=True)
class Scene:
    seconds: float
    groups: tuple[tuple[Event, ...], ...]  # in a row; those of one group sound at once
    background: Event | None
    noise: Noise | None

    @property
    def events(self) -> list[Event]:
        return [*chain(*self.groups), *filter(None, [self.background])]

    @property
    def digest(self) -> int:
        """Of all that decides its sound."""
        events = [(event.sound.key, *event[1:]) for event in self.events]
        return int(fingerprint([MIXER_VERSION, self.seconds, events, self.noise]), 16) % 10**8


def plan_scene(palette: Palette, random: Random) -> Scene:
    count = random.choice(list(_EVENT_COUNTS), p=list(_EVENT_COUNTS.values()))
    level = random.uniform(-10, 0) if random.random() < 0.2 else 0
    bed = palette.draw(palette.backgrounds, (), random) if random.random() < (_BACKGROUND if count else 0.4) else None
    used, end = set(bed.labels if bed else ()), 0.0
    groups: list[tuple[Event, ...]] = []
    for _ in range(count):
        if not (sound := palette.draw(palette.events, used, random)):
            break
        used.update(sound.labels)
        if groups and random.random() < _AT_ONCE:
            first = groups[-1][0]
            groups[-1] += (_event(sound, first.start + random.uniform(0, first.seconds / 3), level, random),)
        else:
            groups.append((_event(sound, end + _pause(random), level, random),))
        end = max(end, groups[-1][-1].end)
    seconds = round(max(end + _pause(random), 2) if groups else random.uniform(3, 10), 3)
    background = None
    if bed:
        peak_db = level + (random.uniform(-22, -11) if groups else random.uniform(-22, -3))
        background = _rounded(
            Event(bed, 0, seconds, random.uniform(0, bed.seconds), _speed(random), peak_db, int(random.integers(2**32)))
        )
    noise = Noise(
        round(level + random.uniform(-66, -40), 1), round(random.uniform(0, 2), 2), int(random.integers(2**32))
    )
    return Scene(seconds, tuple(groups), background, noise if random.random() < _NOISE or not used else None)


def _event(sound: LabelledSound, start: float, level: float, random: Random) -> Event:
    """A long sound is cut around one of its loud moments."""
    speed = _speed(random)
    length = min(min(random.uniform(0.5, 2), 1) * _EVENT_SECONDS * speed, sound.seconds)
    moment = random.choice(np.flatnonzero(sound.levels > _LOUD_DB)) * _FRAME / RATE
    offset = min(max(moment - random.uniform(0.1, 0.8) * length, 0), sound.seconds - length)
    return _rounded(
        Event(sound, start, length / speed, offset, speed, level + random.uniform(-11, -2), int(random.integers(2**32)))
    )


def _rounded(event: Event) -> Event:
    start, seconds, offset, speed, peak_db = (round(float(value), 3) for value in event[1:-1])
    return Event(event.sound, start, seconds, offset, speed, peak_db, event.tone)


def _pause(random: Random) -> float:
    return random.uniform(0, 4.5 if random.random() < _LONG_PAUSE else 1)


def _speed(random: Random) -> float:
    return math.exp(random.uniform(-_SPEED, _SPEED))


def mix(scene: Scene) -> np.ndarray:
    samples = np.zeros(round(scene.seconds * RATE), np.float32)
    for event in scene.events:
        place = samples[round(event.start * RATE) : round(event.end * RATE)]
        place += _played(event, len(place), is_looped=event is scene.background)
    if scene.noise:
        samples += _noise(scene.noise, len(samples))
    return samples / max(np.abs(samples).max() / 0.98, 1)


def _played(event: Event, length: int, *, is_looped: bool) -> np.ndarray:
    source, first, count = np.load(event.sound.file), round(event.offset * RATE), math.ceil(length * event.speed)
    if is_looped:
        source = np.resize(_faded(source.astype(np.float32)), first + count)
    samples = soxr.resample(source[first : first + count].astype(np.float32), RATE * event.speed, RATE)[:length]
    samples = np.pad(_faded(_equalised(samples, event.tone)), (0, length - len(samples)))
    return samples * (10 ** (event.peak_db / 20) / max(np.abs(samples).max(), 1))


def _equalised(samples: np.ndarray, seed: int) -> np.ndarray:
    """As another microphone or room would colour it."""
    size, octaves = 1 << len(samples).bit_length(), np.arange(6, 14)  # from 64 Hz to 8 kHz
    gains = np.random.default_rng(seed).uniform(-_EQUALISER_DB, _EQUALISER_DB, len(octaves))
    curve = 10 ** (np.interp(np.fft.rfftfreq(size, 1 / RATE), 2.0**octaves, gains) / 20)
    return np.fft.irfft(np.fft.rfft(samples, size) * curve)[: len(samples)].astype(np.float32)


def _faded(samples: np.ndarray) -> np.ndarray:
    """A cut would click."""
    from_an_end = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
    return samples * np.minimum((from_an_end + 1) / _FADE, 1).astype(np.float32)


def _noise(noise: Noise, length: int) -> np.ndarray:
    size = 1 << length.bit_length()
    spectrum = np.fft.rfft(np.random.default_rng(noise.seed).normal(size=size))
    samples = np.fft.irfft(spectrum * np.maximum(np.fft.rfftfreq(size, 1 / RATE), 50) ** (-noise.slope / 2))[:length]
    return (samples * (10 ** (noise.level_db / 20) / samples.std())).astype(np.float32)
