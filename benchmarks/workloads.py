"""Datasets of Clotho's shape for timing. The captions are nonsense, with the paper's 2144 words and 421 keywords."""

import csv
from itertools import islice, product

import numpy as np
import soundfile
import soxr

RATE = 44_100
WORDS = ["zq" + "".join(letters) for letters in islice(product("bcdfghjklmnpqrtv", repeat=3), 2140)]


def sound(recording, seconds):
    """16-bit samples: a recording, looped, or else noise."""
    if recording:
        samples, rate = soundfile.read(recording, always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), rate, RATE)
    else:
        samples = np.random.default_rng(0).normal(0, 0.1, 30 * RATE)
    return np.resize((samples * 30_000).astype(np.int16), round(seconds * RATE))


def make_dataset(folder, samples, **clips_by_split):
    """Write the clips that the folder lacks, and its tables."""
    for split, count in clips_by_split.items():
        number = ["development", "evaluation"].index(split)
        (folder / split).mkdir(parents=True, exist_ok=True)
        captions, metadata = [["file_name", *(f"caption_{n}" for n in range(1, 6))]], [["file_name", "keywords"]]
        random = np.random.default_rng(number)
        for index in range(count):
            name, marker = f"{index}.wav", np.array([number, *divmod(index, 1000)], np.int16)
            if not (folder / split / name).exists():  # the marker makes each clip's content its own
                soundfile.write(folder / split / name, np.concatenate([marker, samples[3:]]), RATE)
            sentences = (random.integers(len(WORDS), size=random.integers(8, 16)) for _ in range(5))
            captions.append([name, *(" ".join(WORDS[word] for word in sentence) for sentence in sentences)])
            metadata.append([name, ";".join(WORDS[(7 * index + tag) % 421] for tag in range(7))])
        for kind, rows in (("captions", captions), ("metadata", metadata)):
            with (folder / f"clotho_{kind}_{split}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
    return folder


def make_long_recording(path, samples, hours):
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(round(hours * 3600 * RATE / len(samples))):
            file.write(samples)
