import numpy as np
import pytest
from listener import RATE, sound

from aacpipe.model.listening.activity import find_activity
from aacpipe.pipeline.audio.decoding import audio_from_samples

TIME = np.arange(150 * RATE) / RATE
HISS = np.random.default_rng(0).normal(size=len(TIME))
BACKGROUNDS = {
    "silence": lambda: 0 * HISS,
    "hiss": lambda: 0.002 * HISS,
    "hum": lambda: 0.001 * HISS + 0.02 * np.sin(2 * np.pi * 50 * TIME),
    "drift": lambda: HISS * 10 ** ((-65 + TIME / 5) / 20),
    "gusts": lambda: 0.01 * HISS * (1 + 0.3 * np.sin(2 * np.pi * TIME / 3)),
}


def sounds_in(samples):
    return np.array(find_activity(audio_from_samples(samples.astype(np.float32), RATE)).sounds)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_sounds_are_found_where_they_are_and_a_background_is_none(background):
    samples = BACKGROUNDS[background]()
    assert not len(sounds_in(samples))
    for kind, start in [("bell", 0), ("dog", 70), ("rain", 148)]:
        samples[start * RATE : (start + 2) * RATE] += sound(kind)
    np.testing.assert_allclose(sounds_in(samples), [(0, 2), (70, 71.9), (148, 150)], atol=0.25)


def test_the_level_of_the_recording_does_not_matter():
    samples = 0.002 * HISS[: 20 * RATE]
    samples[5 * RATE : 7 * RATE] += sound("bell")
    np.testing.assert_allclose(sounds_in(samples / 10), sounds_in(samples), atol=0.06)


def test_a_sound_of_minutes_does_not_become_the_background():
    samples = 0.002 * HISS
    samples[20 * RATE : 130 * RATE] += sound("rain", seconds=110)
    np.testing.assert_allclose(sounds_in(samples), [(20, 130)], atol=1.1)


@pytest.mark.parametrize("length", [1, 500, RATE // 2])
def test_the_shortest_recordings_have_a_background_only(length):
    assert not len(sounds_in(0.1 * HISS[:length]))
