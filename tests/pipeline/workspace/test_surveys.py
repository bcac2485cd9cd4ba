"""A command that reads no table must say what one that reads them all would."""

import os
import shutil
from pathlib import Path

import pytest
from factories import cli, cli_json, counts, make_clotho, replace_text, write_rows, write_sound

from aacpipe.pipeline.base import content_keys
from aacpipe.pipeline.workspace import scanning

TABLE, CLIP = Path("data/clotho_captions_development.csv"), Path("data/development/d1.wav")


@pytest.fixture
def readings(here, monkeypatch):
    """The datasets that were read since ./data was extracted. Files count as settled at once."""
    monkeypatch.setattr(content_keys, "_CLOCK_RESOLUTION_NS", 0)
    make_clotho(Path("data"), development=6, evaluation=2)
    cli("extract", "data", "-j1")
    cli("build-vocab")
    paths, read = [], scanning.read_corpus
    monkeypatch.setattr(scanning, "read_corpus", lambda path, *rest: paths.append(path) or read(path, *rest))
    return paths


def edit_keeping_size_and_time():
    before = TABLE.stat()
    replace_text(TABLE, "distance", "DISTANCE")
    os.utime(TABLE, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_unchanged_dataset_is_not_read(readings):
    assert counts() == (0, 8, 0, 0)
    assert [stage["state"] for stage in cli_json("status")["stages"]] == ["fresh", "fresh", "missing"]
    assert not readings


@pytest.mark.parametrize(
    "change",
    [
        edit_keeping_size_and_time,
        lambda: write_sound(CLIP, seed=7, seconds=1.5),
        lambda: CLIP.unlink(),
        lambda: make_clotho(Path("data"), validation=2),
        lambda: shutil.rmtree(next(Path("artifacts/features").glob("*/shards"))),
    ],
)
def test_every_change_is_seen(readings, change):
    before = cli_json("status")
    change()
    after = cli_json("status")
    assert before != after == cli_json("status")
    shutil.rmtree("artifacts/cache")
    assert cli_json("status") == after


def test_a_damaged_survey_is_made_anew(readings):
    [survey], before = Path("artifacts/cache").glob("survey-*"), cli_json("status")
    replace_text(survey, "d1.wav", "d9.wav")
    assert cli_json("status") == before == cli_json("status")
    assert len(readings) == 1


def test_what_reading_warned_of_is_said_again(readings):
    write_sound(Path("own/a.wav"), seed=1)
    Path("own/captions.csv").write_bytes(b"file_name,caption\na.wav,caf\xe9 noise\nb.wav,lost\n")
    write_rows(Path("own/old/captions.csv"), [["file_name", "caption"]])
    first, second = (cli("-q", "extract", "own", "-j1").stderr for _ in range(2))
    assert "Windows-1252" in first
    assert "b.wav" in first
    assert (second, len(readings)) == (first, 1)


def test_a_file_that_may_still_change_is_not_trusted(readings, monkeypatch):
    monkeypatch.setattr(content_keys, "_CLOCK_RESOLUTION_NS", 10**12)
    cli("status")
    cli("status")
    assert len(readings) == 2


def test_a_combination_is_known_from_its_parts(readings):
    make_clotho(Path("other"), development=3)
    cli("extract", "data", "other", "-j1")
    cli("build-vocab")
    readings.clear()
    known = cli_json("status")
    assert not readings
    shutil.rmtree("artifacts/cache")
    assert cli_json("status") == known
    assert [stage["state"] for stage in known["stages"]][:2] == ["fresh", "fresh"]
