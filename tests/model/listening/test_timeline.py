import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, read_rows, write_sound
from hypothesis import given
from hypothesis import strategies as st

import aacpipe
from aacpipe.model.inference.captioner import Captioner
from aacpipe.model.inference.descriptions import Alternative, Description, Segment
from aacpipe.model.listening.timeline import merged
from aacpipe.pipeline.audio.decoding import windows


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 12), st.integers(1, 3))
def test_windows_hold_every_sample_once_and_none_is_much_too_short(block_sizes, frames, frame):
    samples, size = np.arange(1, sum(block_sizes) + 1), frames * frame
    cut = list(windows(np.split(samples, np.cumsum(block_sizes)[:-1]), size, multiple_of=frame))
    assert np.concatenate(cut).tolist() == [*samples, *[0] * (-len(samples) % frame)]
    assert all(0 < len(window) <= size and not len(window) % frame for window in cut)
    assert len(cut) == 1 or min(map(len, cut)) >= size // 2


def test_equal_neighbours_merge_and_keep_the_details_of_the_surest():
    said = [("rain", 0.2), ("rain", 0.7), ("rain", 0.3), ("wind", 0.1), ("rain", 0.5)]
    found = merged(Segment([Alternative(*each)], {}, at, at + 1) for at, each in enumerate(said))
    assert [(each.start, each.end, each.caption, each.alternatives[0].probability) for each in found] == [
        (0, 3, "rain", 0.7),
        (3, 4, "wind", 0.1),
        (4, 5, "rain", 0.5),
    ]


@pytest.fixture
def scripted(trained, monkeypatch):
    """A recording with noise from 4 to 6 s of its 8.5, and a model that tells noise from silence."""

    def describe(self, clips, detail):
        for clip in clips:
            [features] = clip.values()
            yield Description(
                [Alternative("a <loud> noise" if features.max() > -20 else "silence", 0.5)], {"hiss": 0.25}
            )

    monkeypatch.setattr(Captioner, "describe_features", describe)
    samples = np.random.default_rng(0).uniform(-2e-4, 2e-4, 68_000)
    samples[32_000:48_000] = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000)
    soundfile.write("long.wav", samples, 8_000)
    return ["caption", "long.wav", "--run=tiny", "--window=2"]


def test_each_format(scripted):
    assert cli(*scripted).stdout.splitlines() == [
        "long.wav\t00:00:00.000\t00:00:04.000\tsilence",
        "long.wav\t00:00:04.000\t00:00:06.000\ta <loud> noise",
        "long.wav\t00:00:06.000\t00:00:08.500\tsilence",
    ]
    for name in ["out.srt", *["out.vtt", "out.json", "out.csv", "out.txt"] * 2]:  # each replaces its like
        assert cli(*scripted, "-o", name).stdout == f"Wrote 3 captions to {name}.\n"
    assert Path("out.srt").read_text().split("\n\n")[1] == "2\n00:00:04,000 --> 00:00:06,000\na <loud> noise"
    header, _, cue, *_ = Path("out.vtt").read_text().split("\n\n")
    assert header.startswith("WEBVTT ")
    assert cue == "00:00:04.000 --> 00:00:06.000\na &lt;loud&gt; noise"
    assert read_rows(Path("out.csv"))[::3] == [
        ["file_name", "start", "end", "caption_predicted"],
        ["long.wav", "6.0", "8.5", "silence"],
    ]
    assert Path("out.txt").read_text() == cli(*scripted).stdout
    assert Path("out.srt").read_text() == cli(*scripted, "--format=srt").stdout
    assert json.loads(Path("out.json").read_text()) == cli_json(*scripted)
    assert cli_json(*scripted, "--alternatives=1", "--keywords=1")["segments"]["long.wav"][0] == {
        "start": 0,
        "end": 4,
        "caption": "silence",
        "alternatives": [{"caption": "silence", "probability": 0.5}],
        "keywords": {"hiss": 0.25},
    }


def test_the_python_api_takes_files_and_samples_and_the_usual_window_is_a_training_clips(scripted):
    model = aacpipe.load("tiny")
    for audio in ("long.wav", soundfile.read("long.wav")):
        assert [(each.start, each.end) for each in model.timeline(audio, window=3)] == [(0, 3), (3, 6), (6, 8.5)]
    assert model.timeline("long.wav") == model.timeline("long.wav", window=1)  # it hears 16 frames of 93 ms


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("film.srt", "1\n00:00:01,000 --> 00:00:02,000\nкто там\n\n"),
        ("film.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nhello\n\n"),
        ("truth.json", '{"a": 1}'),
        ("notes.txt", "0.0\t1.5\tMy dog\n"),
        ("captions.csv", "file_name,caption\n"),
    ],
)
def test_other_peoples_files_are_not_replaced(scripted, name, content):
    Path(name).write_text(content, "utf-8")
    assert "holds something else" in cli(*scripted, "-o", name, code=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window=0.1"], "at least 0.5 seconds"),
        (["--window=nan"], "at least 0.5 seconds"),
        (["data/evaluation", "--format=vtt"], "for one recording, not 5"),
        (["-o", "out.srt", "--keywords=3"], "no place for"),
    ],
)
def test_what_cannot_be_done_is_refused(scripted, options, message):
    assert message in cli(*scripted, *options, code=1).stderr


def test_digital_silence_is_not_given_a_sound(trained):
    samples = np.concatenate([np.zeros(32_000), np.random.default_rng(0).uniform(-0.5, 0.5, 16_000)])
    quiet, loud = aacpipe.load("tiny").timeline((samples, 8_000), window=2)
    assert (quiet.start, quiet.end, quiet.caption) == (0, 4, "[silence]")
    assert loud.caption != "[silence]"


def test_a_broken_recording_fails_alone(scripted):
    Path("broken.wav").write_text("")
    result = cli_json(*scripted, "broken.wav", code=1)
    assert (list(result["segments"]), result["failed"]) == (["long.wav"], {"broken.wav": "the file is empty"})


@pytest.mark.slow
def test_memory_does_not_grow_with_the_recording(trained):
    model, peaks = aacpipe.load("tiny"), []
    for minutes in (3, 3, 9):  # the first loads what is needed
        path = write_sound(Path(f"{minutes}.wav"), seconds=60 * minutes, rate=4_000)
        tracemalloc.start()
        assert model.timeline(path, window=2)[-1].end == 60 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1e6  # the further samples are 6 MB, and their features 3 MB


def test_without_timestamps_a_long_recording_keeps_its_one_line_and_gets_a_hint(trained):
    result = cli("caption", write_sound(Path("long.wav"), seconds=70, rate=4_000), "--run=tiny")
    assert result.stdout.count("\t") == 1
    assert "--timestamps" in result.stderr


def test_alternatives_and_keywords_come_with_probabilities(trained):
    arguments = "caption", "data/evaluation/e0.wav", "--run=tiny"
    result = cli_json(*arguments, "--alternatives=3", "--keywords=2")
    for option in ["--alternatives=2", "--keywords=2"] * 2:
        assert "Wrote" in cli(*arguments, option, "-o", "details.txt").stdout
    alternatives, keywords = result["alternatives"]["e0.wav"], result["keywords"]["e0.wav"]
    assert alternatives[0]["caption"] == cli_json(*arguments)["captions"]["e0.wav"]
    assert len({each["caption"] for each in alternatives}) == 3
    assert 0 < sum(each["probability"] for each in alternatives) < 1
    assert keywords.keys() < {"dog", "bell", "rain"}
    assert 1 > next(iter(keywords.values())) > list(keywords.values())[1] > 0
