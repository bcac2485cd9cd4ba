"""Planning a scene from labelled sounds. A plan follows from its random generator alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio.decoding import Audio, is_audible, resampled, windows
from ..base.errors import InputError
from ..base.settings import fingerprint
from ..corpora.corpus import Mark
from .english import role_of
from .strangers import RATE, Random

MIXER_VERSION = 3  # raise it when the same plan would sound different
KEPT_SECONDS = 30  # of each recording

FRAME = RATE // 20
_EVENT_SECONDS = 5.0  # at most
_EVENT_COUNTS = {0: 0.07, 1: 0.15, 2: 0.38, 3: 0.4}  # and their chances
_SOLO, _AT_ONCE, _BACKGROUND, _NOISE, _HUM, _LONG_PAUSE = 0.25, 0.06, 0.55, 0.4, 0.3, 0.2  # chances
_SPEED = 0.18  # pace and pitch change by a factor of up to e ** this, either way
_TRIMMED_DB, _HEARD_DB, _LOUD_DB = -60, -30, -10  # below a recording's loudest frame


def excerpt(audio: Audio) -> np.ndarray:
    """Return the loudest half minute as int16, at full scale and without the silence at its ends."""
    samples = max(windows(resampled(audio, RATE), KEPT_SECONDS * RATE), key=lambda window: float(window.var()))
    if not is_audible([samples], RATE):
        raise InputError(audio.origin, "it is silent")
    samples = samples - np.median(samples)
    heard = np.flatnonzero(_levels(samples) > _TRIMMED_DB)
    samples = samples[max(heard[0] - 1, 0) * FRAME : (heard[-1] + 2) * FRAME]
    return np.rint(samples * (32_767 / np.abs(samples).max())).astype(np.int16)


def _levels(samples: np.ndarray) -> np.ndarray:
    """Return each frame's level, in decibels below the loudest."""
    frames = np.pad(samples.astype(np.float64), (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    power = np.square(frames).mean(axis=1)
    return 10 * np.log10(power / power.max() + 1e-12)


@dataclass(frozen=True, eq=False)
class LabelledSound:
    name: str  # in its dataset
    key: str  # of its content
    labels: tuple[str, ...]
    file: Path  # of its `excerpt`

    @property
    def is_computed(self) -> bool:
        return not self.key

    @cached_property
    def levels(self) -> np.ndarray:
        return _levels(np.load(self.file))

    @cached_property
    def crest_db(self) -> float:
        """How far its peak lies above its level while it is heard."""
        if self.is_computed:
            return 15
        power = np.square(np.load(self.file) / 32_767).sum() / (FRAME * (self.levels > _HEARD_DB).sum())
        return -10 * math.log10(power)

    @property
    def seconds(self) -> float:
        return len(self.levels) * FRAME / RATE

    @property
    def is_steady(self) -> bool:
        """Whether it has no pauses, as rain and engines have none."""
        return self._stays_within(12)

    @property
    def is_lasting(self) -> bool:
        """Whether it goes on without falling silent, as a street or birdsong does."""
        return self._stays_within(20)

    def _stays_within(self, decibels: float) -> bool:
        low, high = np.percentile(self.levels, [15, 85])
        return self.seconds >= 2 and high - low < decibels


COMPUTED = LabelledSound("[computed]", "", (), Path())  # stands for a sound that `strangers` makes from a seed


class Roles(NamedTuple):
    """The labels whose sounds come and go, and those whose sounds last through a scene."""

    events: set[str]
    backgrounds: set[str]

    def of(self, label: str) -> str:
        if label in self.backgrounds:
            return "both" if label in self.events else "background"
        return "event" if label in self.events else ""


class Palette:
    """The sounds of one split by label. Those without any are under OTHER, and the lasting ones under AMBIENCE too."""

    OTHER, AMBIENCE = "", " "  # which no label can be

    def __init__(self, sounds: Iterable[LabelledSound], roles: Roles) -> None:
        self._sounds: dict[str, list[LabelledSound]] = defaultdict(list)
        for sound in sounds:
            for label in sound.labels or [self.OTHER]:
                self._sounds[label].append(sound)
            if not sound.labels and sound.is_lasting:
                self._sounds[self.AMBIENCE].append(sound)
        self.events, self.backgrounds = (sorted(labels.intersection(self._sounds)) for labels in roles)
        self._tickets = {
            label: np.array([int(sound.key[:16], 16) for sound in pool], np.uint64)
            for label, pool in self._sounds.items()
        }

    def draw(self, labels: Sequence[str], besides: Collection[str], random: Random) -> LabelledSound | None:
        """Draw one of `labels` that is not in `besides`, and then one of its sounds, both uniformly."""
        if not (free := [label for label in labels if label in self._sounds and label not in besides]):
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
    tone: int  # seeds its equalisation and echo
    is_reversed: bool = False

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def heard(self) -> tuple[float, float]:
        """Its start and end, without the near silence that its recording may have there."""
        if self.sound.is_computed:
            return self.start, self.end
        first, pace = int(self.offset * RATE / FRAME), FRAME / RATE / self.speed
        levels = self.sound.levels[first : first + math.ceil(self.seconds / pace)][:: -1 if self.is_reversed else 1]
        frames = np.flatnonzero(levels > levels.max() + _HEARD_DB)
        return self.start + frames[0] * pace, min(self.start + (frames[-1] + 1) * pace, self.end)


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
    strangers: tuple[Event, ...] = ()  # events without a label
    ambience: Event | None = None  # and a background without one

    @property
    def events(self) -> list[Event]:
        return [*chain(*self.groups), *filter(None, [self.background])]

    @property
    def unlabelled(self) -> list[Event]:
        return [*self.strangers, *filter(None, [self.ambience])]

    @property
    def marks(self) -> list[Mark]:
        """When each label is heard, and each stranger."""
        spans = [(event, event.heard) for event in chain(*self.groups, self.strangers)]
        spans += [(self.background, (0, self.seconds))] if self.background else []
        return [
            Mark(round(float(start), 3), round(float(end), 3), label)
            for event, (start, end) in spans
            for label in event.sound.labels or [""]
        ]

    @property
    def digest(self) -> int:
        """Eight digits that follow from all that decides the scene's sound."""
        events = [(event.sound.key, *event[1:]) for event in (*self.events, *self.unlabelled)]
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
            groups[-1] += (plan_event(sound, first.start + random.uniform(0, first.seconds / 3), level, random),)
        else:
            groups.append((plan_event(sound, end + _pause(random), level, random),))
        end = max(end, groups[-1][-1].end)
    seconds = round(max(end + _pause(random) * (random.random() < 0.5), 2) if groups else random.uniform(3, 10), 3)
    background = None
    if bed:
        peak_db = level + (random.uniform(-22, -11) if groups else random.uniform(-22, -3))
        offset = random.uniform(0, bed.seconds)
        background = rounded(Event(bed, 0, seconds, offset, _speed(random), peak_db, int(random.integers(2**32))))
    noise = _plan_noise(level + random.uniform(-66, -40 if bed else -33), random)  # louder, it would pass for rain
    return Scene(seconds, tuple(groups), background, noise if random.random() < _NOISE or not used else None)


def _solo(sound: LabelledSound, is_background: bool, random: Random) -> Scene:
    """Plan one sound from end to end. Without such scenes, any clip without a pause would get a background."""
    event = plan_event(sound, 0, random.uniform(-12, 2), random)
    noise = _plan_noise(event.peak_db + random.uniform(-60, -30), random) if random.random() < _NOISE else None
    return Scene(event.seconds, (), event, noise) if is_background else Scene(event.seconds, ((event,),), None, noise)


def _plan_noise(level_db: float, random: Random) -> Noise:
    hum_db = round(random.uniform(-5, 30), 1) if random.random() < _HUM else None
    return Noise(round(level_db, 1), round(random.uniform(0, 2), 2), int(random.integers(2**32)), hum_db)


def plan_event(sound: LabelledSound, start: float, level: float, random: Random, speed: float = 0) -> Event:
    """Plan an event. A long sound is cut around one of its loud moments."""
    speed = speed or _speed(random)
    length = min(min(random.uniform(0.5, 2), 1) * _EVENT_SECONDS * speed, sound.seconds)
    moment = random.choice(np.flatnonzero(sound.levels > _LOUD_DB)) * FRAME / RATE
    offset = min(max(moment - random.uniform(0.1, 0.8) * length, 0), sound.seconds - length)
    peak_db = level + random.uniform(-11, -2)
    return rounded(Event(sound, start, length / speed, offset, speed, peak_db, int(random.integers(2**32))))


def rounded(event: Event) -> Event:
    start, seconds, offset, speed, peak_db = (round(float(value), 3) for value in event[1:6])
    return Event(event.sound, start, seconds, offset, speed, peak_db, *event[6:])


def _pause(random: Random) -> float:
    return random.uniform(0, 4.5 if random.random() < _LONG_PAUSE else 1)


def _speed(random: Random) -> float:
    return math.exp(random.uniform(-_SPEED, _SPEED))
