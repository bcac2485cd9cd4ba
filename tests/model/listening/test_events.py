import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from factories import cli, cli_json, read_rows, write_rows
from listener import RATE, sound, tape, write

from aacpipe.pipeline.corpora.reading import read_corpus

EVENTS = ["caption", "tapes/night.wav", "--run=listener", "--events"]


@pytest.fixture
def night(listener):
    return write(Path("tapes/night.wav"), tape(40, bell=5, dog=20))


@pytest.mark.parametrize("gain", [1, 0.05])
def test_events_follow_the_sounds_at_any_level(listener, gain):
    found = listener.events((gain * tape(40, bell=5, dog=20), RATE))
    assert [each.caption for each in found] == ["a bell rings", "a dog barks"]
    np.testing.assert_allclose([(each.start, each.end) for each in found], [(5, 7), (20, 21.8)], atol=0.25)


def test_a_sound_that_lasts_the_whole_recording_is_an_event_but_faint_hiss_is_not(listener):
    [event] = listener.events((sound("rain", seconds=20), RATE))
    assert (event.start, event.end, event.caption) == (0, 20, "rain falls")
    result = cli("caption", write(Path("hiss.wav"), tape(20)), "--run=listener", "--events")
    assert (result.stdout.strip(), "Nothing sounds in 1 recording" in result.stderr) == ("", True)


def test_each_format_holds_the_same_events(night):
    segments = cli_json(*EVENTS, "--confidence")["segments"]["night.wav"]
    assert [list(each) for each in segments] == [["start", "end", "caption", "confidence"]] * 2
    for format_name in ("text", "srt", "vtt", "audacity"):
        printed = cli(*EVENTS, f"--format={format_name}").stdout
        assert printed.index("a bell rings") < printed.index("a dog barks")
    assert "Choose one" in cli(*EVENTS, "--timestamps", code=1).stderr


@pytest.mark.parametrize(
    "output", [["-o", "tapes/events.csv", "--confidence"], ["-o", "tapes/night.txt", "--format=audacity"]]
)
def test_a_table_and_a_label_track_are_datasets(night, output):
    cli(*EVENTS, *output)
    items = read_corpus(Path(output[1])).items
    assert [item.texts for item in items] == [("a bell rings",), ("a dog barks",)]
    np.testing.assert_allclose([item.source.span for item in items], [(5, 7), (20, 21.8)], atol=0.25)
    assert "Wrote" in cli(*EVENTS, *output).stdout


def test_a_verdict_is_never_read_back_as_a_caption_or_a_label(night):
    Path("tapes/night.txt").write_text("5\t7\t[unsure]\n20\t22\t[applause]\n")
    rows = [["file_name", "start", "end", "caption_predicted"], ["tapes/night.wav", 5, 7, "[unsure]"]]
    table = write_rows(Path("said.csv"), [*rows, ["tapes/night.wav", 20, 22, "[applause]"]])
    for dataset in (Path("tapes"), table):
        corpus = read_corpus(dataset)
        assert [item.source.span for item in corpus.items] == [(20, 22)]
        assert [negative.span for negative in corpus.negatives] == [(5, 7)]


def test_a_threshold_withholds_an_events_caption(night):
    cli(*EVENTS, "--min-confidence=1", "-o", "events.csv")
    assert [row[-1] for row in read_rows(Path("events.csv"))[1:]] == ["[unsure]"] * 2


def test_memory_does_not_grow_with_the_recording(listener):
    peaks = []
    for minutes in (2, 2, 6):  # the first loads what is needed
        path = write(Path(f"{minutes}.wav"), tape(60 * minutes, bell=5, dog=60 * minutes - 9))
        tracemalloc.start()
        assert len(listener.events(path)) == 2
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2e6  # the further samples are 21 MB
