"""Planning a scene from labelled sounds, and mixing it. A plan follows from its random generator alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from ..audio.decoding import Audio, is_audible, resampled, windows
from ..base.errors import InputError
from ..base.settings import fingerprint
from .english import role_of

RATE = 22_050  # Hz; the band that the default features cover
MIXER_VERSION = 1  # raise it when the same plan would sound different
KEPT_SECONDS = 30  # of each recording

Random = np.random.Generator

_FRAME = RATE // 20
_EVENT_SECONDS = 5.0  # at most
_EVENT_COUNTS = {0: 0.07, 1: 0.15, 2: 0.38, 3: 0.4}  # and their chances
_SOLO, _AT_ONCE, _BACKGROUND, _NOISE, _HUM, _LONG_PAUSE = 0.25, 0.06, 0.55, 0.4, 0.3, 0.2  # chances
_SPEED = 0.18  # pace and pitch change by a factor of up to e ** this, either way
_TRIMMED_DB, _LOUD_DB = -60, -10  # below a recording's loudest frame
_EQUALISER_DB = 7
_FADE = RATE // 100


def excerpt(audio: Audio) -> np.ndarray:
    """Return the loudest half minute as int16, at full scale and without the silence at its ends."""
    samples = max(windows(resampled(audio, RATE), KEPT_SECONDS * RATE), key=lambda window: float(window.var()))
    if not is_audible([samples], RATE):
        raise InputError(audio.origin, "it is silent")
    samples = samples - np.median(samples)
    heard = np.flatnonzero(_levels(samples) > _TRIMMED_DB)
    samples = samples[max(heard[0] - 1, 0) * _FRAME : (heard[-1] + 2) * _FRAME]
    return np.rint(samples * (32_767 / np.abs(samples).max())).astype(np.int16)


def _levels(samples: np.ndarray) -> np.ndarray:
    """Return each frame's level, in decibels below the loudest."""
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
        """Whether it has no pauses, as rain and engines have none."""
        low, high = np.percentile(self.levels, [15, 85])
        return self.seconds >= 2 and high - low < 12


class Roles(NamedTuple):
    """The labels whose sounds come and go, and those whose sounds last through a scene."""

    events: set[str]
    backgrounds: set[str]

    def of(self, label: str) -> str:
        if label in self.backgrounds:
            return "both" if label in self.events else "background"
        return "event" if label in self.events else ""


class Palette:
    """The sounds of one split by label."""

    def __init__(self, sounds: Iterable[LabelledSound], roles: Roles) -> None:
        self._sounds: dict[str, list[LabelledSound]] = defaultdict(list)
        for sound in sounds:
            for label in sound.labels:
                self._sounds[label].append(sound)
        self.events, self.backgrounds = (sorted(labels.intersection(self._sounds)) for labels in roles)
        self._tickets = {
            label: np.array([int(sound.key[:16], 16) for sound in pool], np.uint64)
            for label, pool in self._sounds.items()
        }

    def draw(self, labels: Sequence[str], besides: Collection[str], random: Random) -> LabelledSound | None:
        """Draw one of `labels` that is not in `besides`, and then one of its sounds, both uniformly."""
        if not (free := [label for label in labels if label not in besides]):
            return None
        label = free[random.integers(len(free))]
        # Rendezvous hashing: a sound that is added or removed changes only the scenes that it wins.
        mask, factor = random.integers(2**64, size=2, dtype=np.uint64)
        lots = (self._tickets[label] ^ mask) * (factor | np.uint64(1))
        return self._sounds[label][int(lots.argmin())]


def roles_of(sounds: Sequence[LabelledSound], stated: Mapping[str, str]) -> Roles:
    """Give each label its `stated` role, or one by its words. If that leaves no background, the steadiest are both."""
    totals = Counter(label for sound in sounds for label in sound.labels)
    roles = {label: stated.get(label) or role_of(label) for label in sorted(totals)}
    events = {label for label, role in roles.items() if role != "background"}
    backgrounds = {label for label, role in roles.items() if role in ("background", "both")}
    if not backgrounds:
        steady = Counter(label for sound in sounds for label in sound.labels if not roles[label] and sound.is_steady)
        shares = Counter({label: steady[label] / totals[label] for label in roles})
        backgrounds = {label for label, share in shares.most_common(max(len(roles) // 4, 1)) if share > 0.5}
    return Roles(events or set(roles), backgrounds)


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
    hum_db: float | None  # how much louder mains hum is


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
        """Eight digits that follow from all that decides the scene's sound."""
        events = [(event.sound.key, *event[1:]) for event in self.events]
        return int(fingerprint([MIXER_VERSION, self.seconds, events, self.noise]), 16) % 10**8


def plan_scene(palette: Palette, random: Random) -> Scene:
    if random.random() < _SOLO and (sound := palette.draw(sorted({*palette.events, *palette.backgrounds}), (), random)):
        return _solo(sound, sound.labels[0] not in palette.events, random)
    count = random.choice(list(_EVENT_COUNTS), p=list(_EVENT_COUNTS.values()))
    level = random.uniform(-10, 0) if random.random() < 0.2 else 0
    bed = palette.draw(palette.backgrounds, (), random) if random.random() < (_BACKGROUND if count else 0.2) else None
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
    seconds = round(max(end + _pause(random) * (random.random() < 0.5), 2) if groups else random.uniform(3, 10), 3)
    background = None
    if bed:
        peak_db = level + (random.uniform(-22, -11) if groups else random.uniform(-22, -3))
        offset = random.uniform(0, bed.seconds)
        background = _rounded(Event(bed, 0, seconds, offset, _speed(random), peak_db, int(random.integers(2**32))))
    noise = _plan_noise(level + random.uniform(-66, -40 if bed else -33), random)  # louder, it would pass for rain
    return Scene(seconds, tuple(groups), background, noise if random.random() < _NOISE or not used else None)


def _solo(sound: LabelledSound, is_background: bool, random: Random) -> Scene:
    """Plan one sound from end to end. Without such scenes, any clip without a pause would get a background."""
    event = _event(sound, 0, random.uniform(-12, 2), random)
    noise = _plan_noise(event.peak_db + random.uniform(-60, -30), random) if random.random() < _NOISE else None
    return Scene(event.seconds, (), event, noise) if is_background else Scene(event.seconds, ((event,),), None, noise)


def _plan_noise(level_db: float, random: Random) -> Noise:
    hum_db = round(random.uniform(-5, 30), 1) if random.random() < _HUM else None
    return Noise(round(level_db, 1), round(random.uniform(0, 2), 2), int(random.integers(2**32)), hum_db)


def _event(sound: LabelledSound, start: float, level: float, random: Random) -> Event:
    """Plan an event. A long sound is cut around one of its loud moments."""
    speed = _speed(random)
    length = min(min(random.uniform(0.5, 2), 1) * _EVENT_SECONDS * speed, sound.seconds)
    moment = random.choice(np.flatnonzero(sound.levels > _LOUD_DB)) * _FRAME / RATE
    offset = min(max(moment - random.uniform(0.1, 0.8) * length, 0), sound.seconds - length)
    peak_db = level + random.uniform(-11, -2)
    return _rounded(Event(sound, start, length / speed, offset, speed, peak_db, int(random.integers(2**32))))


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
    """Colour a sound as another microphone or room would."""
    size, octaves = fft.next_fast_len(len(samples) + _FRAME, real=True), np.arange(6, 14)  # from 64 Hz to 8 kHz
    gains = 10 ** (np.random.default_rng(seed).uniform(-_EQUALISER_DB, _EQUALISER_DB, len(octaves)) / 20)
    curve = np.interp(fft.rfftfreq(size, 1 / RATE), 2.0**octaves, gains).astype(np.float32)
    return fft.irfft(fft.rfft(samples, size) * curve, size)[: len(samples)]


def _faded(samples: np.ndarray) -> np.ndarray:
    """Fade both ends in place, since a cut would click."""
    ramp = np.arange(1, min(_FADE, len(samples)) + 1) / _FADE
    samples[: len(ramp)] *= ramp
    samples[::-1][: len(ramp)] *= ramp
    return samples


def _noise(noise: Noise, length: int) -> np.ndarray:
    size, random = fft.next_fast_len(length, real=True), np.random.default_rng(noise.seed)
    tilt = np.maximum(fft.rfftfreq(size, 1 / RATE), 50).astype(np.float32) ** (-noise.slope / 2)
    samples = fft.irfft(fft.rfft(random.standard_normal(size, np.float32)) * tilt, size)[:length]
    if noise.hum_db is not None:
        harmonics = np.arange(1, random.integers(2, 10))
        phases = 2 * np.pi * random.choice([50, 60]) * np.arange(RATE // 10) / RATE  # whole periods of either
        hum = np.sin(np.outer(phases, harmonics)) @ (random.uniform(0.1, 1, len(harmonics)) / harmonics)
        samples += np.resize(hum * (10 ** (noise.hum_db / 20) * samples.std() / hum.std()), length)
    return samples * (10 ** (noise.level_db / 20) / samples.std())
