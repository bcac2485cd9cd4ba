"""Toy datasets of speech, parallel text and formula images, in the layouts of the real ones."""

import numpy as np
import soundfile
from PIL import Image

NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}
PITCHES = {"LOW": 300, "MID": 900, "HIGH": 2700}
SYMBOLS = ("x", "\\alpha", "{")
SMALL = [
    f"--set={setting}"
    for setting in ("hidden=16", "conv_channels=2", "max_words=12", "batch_size=8", "steps=4", "validate_every=2")
]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def sequences(symbols, count, seed, longest=4):
    random = np.random.default_rng(seed)
    return [list(map(str, random.choice(list(symbols), random.integers(2, longest + 1)))) for _ in range(count)]


def make_parallel(folder, train=60):
    """Numbers in English, and in German in reverse order."""
    for seed, (stem, count) in enumerate({"train": train, "val": 6, "test_2016": 8}.items()):
        sentences = sequences(NUMBERS, count, seed, longest=5)
        write_lines(folder / f"{stem}.en", (" ".join(words) + "." for words in sentences))
        write_lines(folder / f"{stem}.de", (" ".join(map(NUMBERS.get, words[::-1])) + "!" for words in sentences))
    return folder


def make_sphinx(folder, speakers=10):
    """A word is a tone. Each speaker has three utterances."""
    for seed, (split, count) in enumerate({"train": 3 * speakers, "test": 3}.items()):
        ids, transcripts = [f"{split}/s{n // 3}/{split}{n}" for n in range(count)], sequences(PITCHES, count, seed)
        for index, (name, words) in enumerate(zip(ids, transcripts, strict=True)):
            tones = [np.hanning(2400) * np.sin(np.arange(2400) * PITCHES[word] * np.pi / 8000) for word in words]
            noise = np.random.default_rng([seed, index]).normal(0, 0.01, 2400 * len(words))
            (folder / "wav" / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / "wav" / f"{name}.flac", 0.5 * np.concatenate(tones) + noise, 16_000)
        write_lines(folder / "etc" / f"toy_{split}.fileids", ids)
        lines = (f"<s> {' '.join(words)} </s> ({split}{n})" for n, words in enumerate(transcripts))
        write_lines(folder / "etc" / f"toy_{split}.transcription", lines)
    return folder


def formula_ink(symbols):
    """A cross, a ring and a corner, ten pixels high: 1 for ink."""
    glyphs = np.zeros((3, 18, 14))
    glyphs[0, 4:14, 6:8] = glyphs[0, 8:10, 3:11] = glyphs[1, 4:14, 4:10] = glyphs[2, 4:14, 3:5] = 1
    glyphs[1, 5:13, 5:9], glyphs[2, 12:14, 3:10] = 0, 1
    return np.hstack([glyphs[SYMBOLS.index(symbol)] for symbol in symbols])


def write_formula(path, symbols):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * (1 - formula_ink(symbols))).astype(np.uint8)).save(path)
    return path


def make_im2latex(folder, train=24):
    formulas = []
    for seed, (split, count) in enumerate({"train": train, "validate": 4, "test": 5}.items()):
        own = sequences(SYMBOLS, count, seed, longest=6)
        for index, symbols in enumerate(own):
            write_formula(folder / "images" / f"{split}{index}.png", symbols)
        write_lines(folder / f"{split}_filter.lst", (f"{split}{n}.png {len(formulas) + n}" for n in range(count)))
        formulas += map(" ".join, own)
    write_lines(folder / "formulas.norm.lst", formulas)
    return folder


MAKERS = {"speech": make_sphinx, "translation": make_parallel, "latex": make_im2latex}
