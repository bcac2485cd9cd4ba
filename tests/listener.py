"""Three made-up sounds, and a small model that really learns to tell them apart."""

import numpy as np
import soundfile
from factories import cli, write_rows

RATE = 22_050
CAPTIONS = {"bell": "a bell rings", "dog": "a dog barks", "rain": "rain falls"}
SMALL = ["conv_channels=4", "hidden=16", "steps=150", "validate_every=75", "warmup_steps=10", "learning_rate=0.02"]
SMALL += ["mixup_alpha=0.4", "time_mask_share=0.1", "band_mask=8", "word_replacement=0.15"]  # for so few, alike clips


def sound(kind, seed=0, seconds=2.0):
    """A steady tone, low bursts, or noise. "siren" is a sweep, which the model never hears."""
    random, time = np.random.default_rng([seed, ord(kind[0])]), np.arange(round(seconds * RATE)) / RATE
    pitch = random.uniform(0.9, 1.1)
    samples = {
        "bell": np.sin(2 * np.pi * 1800 * pitch * time),
        "dog": np.sign(np.sin(2 * np.pi * 150 * pitch * time)) * (time % 0.5 < 0.3),
        "rain": random.uniform(-1, 1, len(time)),
        "siren": np.sin(2 * np.pi * 5000 * time + 1500 * np.sin(2 * np.pi * pitch * time)),
    }[kind]
    return (random.uniform(0.2, 0.5) * samples + random.normal(0, 1e-3, len(time))).astype(np.float32)


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


def tape(seconds, **starts):
    """Faint hiss, with two seconds of each kind of sound at its start."""
    samples = np.random.default_rng(0).normal(0, 1e-3, seconds * RATE).astype(np.float32)
    for kind, start in starts.items():
        samples[start * RATE : (start + 2) * RATE] = sound(kind, 1000)
    return samples


def train_detector(folder):
    """The run "detector" in ./artifacts, from scenes that `compose` makes of the three sounds."""
    for kind in CAPTIONS:
        for seed in range(12):
            write(folder / kind / f"{kind[0]}{chr(97 + seed) * 3}.wav", sound(kind, seed))
    phrases = write_rows(folder.parent / "phrases.csv", [["label", "phrase"], *CAPTIONS.items()])
    cli("compose", folder, "scenes", f"--phrases={phrases}", "--scenes=200", "-j1")
    settings = [*SMALL, "detector_steps=300", "n_mels=32"]
    cli("run", "scenes", "--preset=compact", "--name=detector", "-j1", *(f"--set={each}" for each in settings))


def train_listener(folder):
    """The run "listener" in ./artifacts, with labels. Half of its clips have a pause at each end, as events are cut."""
    rows = [["file_name", "caption", "label", "split"]]
    for kind, caption in CAPTIONS.items():
        for seed in range(20):
            samples = sound(kind, seed)
            if seed % 2:
                samples = np.concatenate([tape(1)[: RATE // 2], samples, tape(1)[: RATE // 2]])
            path = write(folder / f"{kind}{seed}.wav", samples)
            rows.append([path.name, caption, kind, "train" if seed < 16 else "validation"])
    write_rows(folder / "captions.csv", rows)
    cli("run", folder, "--preset=compact", "--name=listener", "-j1", *(f"--set={each}" for each in SMALL))
