"""A small synthetic dataset in Clotho's layout: one or two computed sounds in a row, with captions from templates."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from ..base.atomic import publish
from ..tables.formats import write_table

RATE = 22_050
SOUND_SECONDS = 2

Random = np.random.Generator
_TIME = np.arange(SOUND_SECONDS * RATE) / RATE


def _tone(hertz: np.ndarray | float) -> np.ndarray:
    return np.sin(2 * np.pi * np.cumsum(np.broadcast_to(hertz, _TIME.shape)) / RATE)


def _beeps(random: Random) -> np.ndarray:
    return _tone(random.uniform(1800, 2600)) * (_TIME * random.uniform(1.5, 2.5) % 1 < 0.5)


def _siren(random: Random) -> np.ndarray:
    return _tone(random.uniform(750, 950) + 300 * _tone(random.uniform(0.7, 1.3)))


def _engine(random: Random) -> np.ndarray:
    pitch = random.uniform(50, 90)
    return np.sum([_tone(pitch * harmonic) / harmonic for harmonic in range(1, 7)], axis=0) / 2


def _steam(random: Random) -> np.ndarray:
    return np.diff(random.normal(0, 0.2, len(_TIME) + 1))


def _knocks(random: Random) -> np.ndarray:
    since_knock = _TIME % random.uniform(0.4, 0.6)
    return (_tone(random.uniform(180, 300)) + random.normal(0, 0.3, len(_TIME))) * np.exp(-60 * since_knock) / 2


def _bird(random: Random) -> np.ndarray:
    phase = _TIME * random.uniform(2.5, 4) % 1
    return _tone(random.uniform(3800, 4800) + 4000 * phase) * (phase < 0.4)


SOUNDS: dict[str, tuple[Callable[[Random], np.ndarray], list[str]]] = {
    "alarm": (_beeps, ["an alarm beeps", "an alarm is beeping"]),
    "siren": (_siren, ["a siren wails", "a siren is wailing"]),
    "engine": (_engine, ["an engine hums", "a low engine is humming"]),
    "steam": (_steam, ["steam hisses", "steam is hissing"]),
    "knocks": (_knocks, ["someone knocks", "someone knocks on a door"]),
    "bird": (_bird, ["a bird chirps", "a small bird is chirping"]),
}


def make_synthetic_dataset(folder: Path, clips_by_split: dict[str, int]) -> dict[tuple[str, str], list[str]]:
    """Write the same dataset every time, and return the sounds in each `(split, name)`."""
    contents = {}
    for number, (split, count) in enumerate(clips_by_split.items()):
        captions, metadata = [], []
        for index in range(count):
            random = np.random.default_rng([number, index])
            name = f"{index:04d}.wav"
            sounds = random.choice(list(SOUNDS), random.choice([1, 2, 2]), replace=False).tolist()
            publish(folder / split / name, _recording(sounds, random))
            captions.append([name, *(_caption(sounds, random) for _ in range(5))])
            metadata.append([name, ";".join(sounds)])
            contents[split, name] = sounds
        header = ["file_name", *(f"caption_{n}" for n in range(1, 6))]
        write_table(folder / f"clotho_captions_{split}.csv", header, captions)
        write_table(folder / f"clotho_metadata_{split}.csv", ["file_name", "keywords"], metadata)
    return contents


def _recording(sounds: list[str], random: Random) -> memoryview:
    parts = []
    for sound in sounds:
        parts += [np.zeros(int(random.uniform(0.1, 0.5) * RATE)), SOUNDS[sound][0](random) * random.uniform(0.2, 0.6)]
    samples = np.concatenate(parts)
    wav = io.BytesIO()
    soundfile.write(wav, samples + random.normal(0, 0.002, len(samples)), RATE, "PCM_16", format="WAV")
    return wav.getbuffer()


def _caption(sounds: list[str], random: Random) -> str:
    joint = str(random.choice([" and then ", " before "]))
    return joint.join(random.choice(SOUNDS[sound][1]) for sound in sounds).capitalize() + "."
