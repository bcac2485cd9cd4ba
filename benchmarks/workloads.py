"""Datasets of Clotho's shape for timing. The captions are nonsense, with the paper's 2144 words and 421 keywords."""

import csv
import io
from itertools import islice, product

import numpy as np
import soundfile
import soxr

from aacpipe.pipeline.corpora.audio_files import find_audio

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


def make_large_dataset(folder, clips):
    """Clips of a tenth of a second, a thousand to a folder, and a prediction for each. Words follow Zipf's law."""
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in islice(product("tnsrldm", "aeiou", repeat=3), 30_000)])
    chances = np.cumsum(1 / np.arange(1, len(words) + 1))

    def sentence():
        drawn = words[np.searchsorted(chances, random.random(random.integers(6, 16)) * chances[-1])]
        return " ".join(drawn).capitalize() + "."

    names = [f"{index // 1000}/{index}.wav" for index in range(clips)]
    for name in names:
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        content = io.BytesIO()  # given a path, soundfile waits for the disk
        soundfile.write(content, random.integers(-9000, 9000, 2205, np.int16), 22_050, format="WAV")
        (folder / "data" / name).write_bytes(content.getbuffer())
    for path, column in (("predictions.csv", "caption_predicted"), ("data/captions.csv", "caption")):
        with (folder / path).open("w", newline="") as file:
            csv.writer(file).writerows([["file_name", column], *([name, sentence()] for name in names)])


def as_wav(clips, folder):
    """Copy all audio below `clips` into a folder as 16-bit WAV, which is how Clotho comes."""
    folder.mkdir(exist_ok=True)
    for path in find_audio(clips):
        soundfile.write(folder / f"{path.stem}.wav", *soundfile.read(path, dtype="int16"))
    return folder
