"""Computed sounds that belong to no label, from which a model learns to keep quiet. Each follows from its generator.

They are caricatures: voices and sirens, struck things, gusts, engines, static and crowds. Their ranges are wide on
purpose, so that a real sound of a kind that was never taught is nearer to one of them than to a label.
"""

import math

import numpy as np
from scipy import fft, signal

RATE = 22_050  # Hz; the band that the default features cover

Random = np.random.Generator

_TAPS = 2048  # of a filter, which resolves 11 Hz
_TAPER = signal.get_window("hann", _TAPS).astype(np.float32)


def strange_event(length: int, random: Random) -> np.ndarray:
    kinds = _calls, _calls, _calls, _strikes, _strikes, _rustle, _gust, _engine, _static
    samples = kinds[random.integers(len(kinds))](length, random)
    return _unit(reverberant(samples, random) if random.random() < 0.6 else samples)


def strange_ambience(length: int, random: Random) -> np.ndarray:
    """Return a steady bed of noise, and up to two layers of things that go on in it."""
    samples = _unit(_static(length, random) if random.random() < 0.25 else _gust(length, random, random.uniform(0, 4)))
    kinds = _crowd, _crowd, _engine, _gust, _calls, _strikes, _rustle
    for _ in range(random.integers(3)):
        layer = kinds[random.integers(len(kinds))](length, random)
        layer = reverberant(layer, random) if random.random() < 0.7 else layer
        samples += _unit(layer) * 10 ** (random.uniform(-8, 14) / 20)
    return _unit(samples)


def reverberant(samples: np.ndarray, random: Random) -> np.ndarray:
    """Add the echoes of a room or a yard."""
    size = round(between(0.1, 1.5, random) * RATE)
    tail = random.standard_normal(size, np.float32) * np.logspace(0, -3, size, dtype=np.float32)
    wet = _convolved(samples, tail / np.linalg.norm(tail))[: len(samples)]
    return samples + wet * between(0.1, 2, random)


def filtered(samples: np.ndarray, hertz: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Filter by the curve through these gains, without a delay."""
    response = fft.irfft(np.interp(fft.rfftfreq(_TAPS, 1 / RATE), hertz, gains).astype(np.float32))
    return _convolved(samples, fft.fftshift(response) * _TAPER)[_TAPS // 2 :][: len(samples)]


def _convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve by overlap-add. Unlike scipy's, it keeps to a few sizes of FFT, whose plans stay in their cache."""
    size = 2 ** math.ceil(math.log2(2 * len(response)))
    step = size - len(response)
    blocks = np.pad(samples.astype(np.float32), (0, -len(samples) % step + step)).reshape(-1, step)
    pieces = fft.irfft(fft.rfft(blocks, size) * fft.rfft(response, size))
    pieces[1:, : len(response)] += pieces[:-1, step:]
    return pieces[:, :step].ravel()


def _calls(length: int, random: Random) -> np.ndarray:
    """Harmonic calls with one voice: speech, birds, horns, sirens."""
    pitch, seconds = between(80, 5000, random), between(0.06, 3, random)
    bend, wobble = between(0.01, 0.5, random), between(0.002, 0.15, random) * (random.random() < 0.4)
    pause, breath = between(0.02, 0.8, random), between(0.003, 0.5, random)
    slope, wobble_hertz, sharpness = random.uniform(0, 2.5), between(2, 30, random), between(0.1, 2, random)
    samples, at = np.zeros(length, np.float32), 0
    while at < length:
        size = min(round(seconds * between(0.6, 1.6, random) * RATE), length - at)
        time = np.arange(size, dtype=np.float32) / RATE
        contour = bend * _curve(size, int(random.integers(2, 6)), random) + wobble * np.sin(
            2 * np.pi * wobble_hertz * time
        )
        call = _harmonics(pitch * np.exp(contour), slope, random) + breath * random.standard_normal(size, np.float32)
        progress = np.linspace(0, 1, size, dtype=np.float32) ** random.uniform(0.4, 1.2)
        envelope = np.sin(np.pi * progress).clip(0) ** sharpness
        samples[at : at + size] = _coloured(call, 9, random) * envelope * between(0.4, 1, random)
        at += size + round(pause * between(0.5, 2, random) * RATE)
    return _coloured(samples, 8, random)


def _strikes(length: int, random: Random) -> np.ndarray:
    """Something that is struck again and again: knocks, steps, dishes, bells."""
    lowest, ring = between(70, 4000, random), between(0.01, 1.2, random)
    gap, irregularity = max(between(0.1, 1.5, random), ring / 3), between(0.1, 1, random)
    time = np.arange(min(round(5 * ring * RATE), length), dtype=np.float32) / RATE
    samples = np.zeros(length, np.float32)
    for _ in range(random.integers(1, 4)):
        modes = lowest * np.exp(random.uniform(0, 2.5, (random.integers(2, 12), 1))).astype(np.float32)
        modes = np.minimum(modes, 0.45 * RATE)
        decays = np.exp(-time / (ring * random.uniform(0.2, 1, modes.shape)).astype(np.float32))
        hit = random.uniform(0.1, 1, len(modes)).astype(np.float32) @ (np.sin(2 * np.pi * modes * time) * decays)
        thud = random.standard_normal(len(time), np.float32) * np.exp(-time / between(0.003, 0.15, random))
        hit += _unit(_coloured(thud, 15, random)) * hit.std() * between(0.05, 3, random)
        at = 0 if not samples.any() else round(random.uniform(0, gap) * RATE)
        while at < length:
            samples[at : at + len(hit)] += hit[: length - at] * between(0.25, 1, random)
            at += round(2 * gap * np.exp(irregularity * random.standard_normal()) * RATE) + 1
    return samples


def _rustle(length: int, random: Random) -> np.ndarray:
    """Noise that comes in fits, each of its own colour: paper, scraping, splashes."""
    points, depth_db = round(length / RATE * between(2, 25, random)) + 2, random.uniform(6, 16)
    samples = np.zeros(length, np.float32)
    for _ in range(random.integers(1, 4)):
        noise = _unit(_coloured(random.standard_normal(length, np.float32), 10, random))
        samples += noise * _swell(depth_db * _curve(length, points, random))
    return samples


def _gust(length: int, random: Random, swell_db: float = 6) -> np.ndarray:
    """Noise that swells slowly and may howl: wind, traffic, fans."""
    points = round(length / RATE * between(0.2, 2, random)) + 2
    samples = _unit(_coloured(random.standard_normal(length, np.float32), 7, random, tilt_db=random.uniform(-8, 0)))
    for _ in range(random.integers(1, 4) * (random.random() < 0.3)):
        pitch = between(150, 3000, random) * np.exp(between(0.01, 0.3, random) * _curve(length, points, random))
        flutter = _curve(length, round(length / RATE * between(10, 300, random)) + 2, random)
        samples += _sine(np.cumsum(pitch, dtype=float) / RATE) * flutter * between(0.1, 2, random)
    return samples * _swell(swell_db * _curve(length, points, random))


def _static(length: int, random: Random) -> np.ndarray:
    """Noise within the sharp edges of a band, which fades and crackles: radios, lines and faulty recorders."""
    crackles = (random.random(length) < between(1e-5, 1e-2, random)) * between(2, 20, random)
    samples = _coloured(random.standard_normal(length) * (1 + crackles), 2, random, tilt_db=random.uniform(-4, 1))
    band = between(100, 1200, random), between(2500, 10_000, random)
    samples = signal.sosfilt(signal.butter(random.integers(2, 7), band, "bandpass", fs=RATE, output="sos"), samples)
    points = round(length / RATE * between(0.3, 3, random)) + 2
    return samples * _swell(between(0.3, 7, random) * _curve(length, points, random))


def _engine(length: int, random: Random) -> np.ndarray:
    """A hum, and noise that throbs with it: motors and machines."""
    pitch = between(20, 400, random) * np.exp(between(0.002, 0.2, random) * _curve(length, 4, random))
    hum = _unit(_coloured(_harmonics(pitch, random.uniform(0.3, 1.5), random), between(1, 14, random), random))
    throb = 1 + random.random() * _sine(between(1, 50, random) / RATE * np.arange(length))
    return hum + _gust(length, random, swell_db=1) * throb * between(0.05, 2, random)


def _crowd(length: int, random: Random) -> np.ndarray:
    """Many short calls of about one pitch: talk, a flock, frogs."""
    pitch, seconds, slope = between(100, 5000, random), between(0.06, 0.5, random), random.uniform(0.5, 2)
    pitch = between(110, 260, random) if random.random() < 0.5 else pitch
    calls = []
    for _ in range(16):
        size = round(seconds * between(0.5, 2, random) * RATE)
        contour = pitch * between(0.7, 1.5, random) * np.exp(0.1 * _curve(size, 3, random))
        calls.append(_unit(_coloured(_harmonics(contour, slope, random), 10, random)) * np.hanning(size))
    samples = np.zeros(length, np.float32)
    for at in random.integers(length, size=round(length / RATE / seconds * between(0.5, 8, random)) + 1):
        call = calls[random.integers(len(calls))][: length - at]
        samples[at : at + len(call)] += call * between(0.15, 1, random)
    return samples


def _harmonics(hertz: np.ndarray, slope: float, random: Random) -> np.ndarray:
    """Play one period of random harmonics at a changing pitch. Their strengths fall with their number ** `slope`."""
    numbers = np.arange(1, min(max(int(0.45 * RATE / hertz.max()), 1), 200) + 1)
    strengths = (
        random.uniform(0.3, 1, len(numbers)) * numbers**-slope * np.exp(2j * np.pi * random.random(len(numbers)))
    )
    period = _unit(fft.irfft(np.r_[0, strengths], 8192))
    return period[(np.cumsum(hertz, dtype=float) * (len(period) / RATE)).astype(int) & (len(period) - 1)]


def _coloured(samples: np.ndarray, spread_db: float, random: Random, tilt_db: float = 0) -> np.ndarray:
    """Filter by a random curve, which falls by `tilt_db` an octave."""
    octaves = np.linspace(5, 13.5, random.integers(4, 18))
    gains = 10 ** ((spread_db * random.standard_normal(len(octaves)) + tilt_db * (octaves - 9)) / 20)
    return filtered(samples, 2**octaves, gains)


def _curve(length: int, points: int, random: Random) -> np.ndarray:
    """Return a line through random values with a deviation of 1."""
    values = random.standard_normal(points).astype(np.float32)
    ramp = np.linspace(0, 1, -(-length // (points - 1)), endpoint=False, dtype=np.float32)
    return (values[:-1, None] + np.diff(values)[:, None] * ramp).ravel()[:length]


def _swell(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(math.log(10) / 20))  # far quicker than a power of ten


def _sine(turns: np.ndarray) -> np.ndarray:
    return np.sin((turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi))  # float64's is slow


def between(low: float, high: float, random: Random) -> float:
    """Draw a value whose logarithm is uniform."""
    return float(low * (high / low) ** random.random())


def _unit(samples: np.ndarray) -> np.ndarray:
    return (samples / max(samples.std(), 1e-12)).astype(np.float32)
