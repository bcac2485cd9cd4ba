"""Scoring from files: the join by name, and what is written."""

import csv
import re
import tempfile
from pathlib import Path

import pytest

from aacpipe.model.commands.score import ScoreRequest, compare, score_files
from aacpipe.model.runs.evaluations import Evaluation
from aacpipe.model.scoring.captions import Scorer
from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.base.tasks import CAPTIONING
from aacpipe.pipeline.tables.formats import as_csv
from aacpipe.pipeline.workspace.workspace import Workspace

REFERENCES = {
    " dog, big .wav": ["A dog barks loudly.", "A big dog barks."],
    "café.wav": ["People talk in a cafe.", "Cups clink and people talk."],
    "=rain.wav": ["Rain falls on a roof.", "Heavy rain falls."],
}
PREDICTIONS = {" dog, big .wav": "a dog barks", "café.wav": 'people "talk"\r\na lot', "=rain.wav": "rain falls"}
ROWS = list(PREDICTIONS.items())
EXPECTED = Scorer(REFERENCES, CAPTIONING).score(PREDICTIONS)


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def references(tmp_path):
    rows = [[name, *captions] for name, captions in REFERENCES.items()]
    return write(tmp_path / "references.csv", ["file_name", "caption_1", "caption_2"], rows)


@pytest.fixture
def predicted(tmp_path):
    return lambda rows, name="predicted.csv": write(tmp_path / name, ["file_name", "caption_predicted"], rows)


def test_predictions_are_written_exactly_but_for_the_guard(tmp_path, references):
    rows = [("test", *row) for row in ROWS]
    (tmp_path / "out.csv").write_bytes(Evaluation("test", "", None, {}, "", predictions=rows).as_csv())
    guarded = ([name.replace("=", "'="), caption] for name, caption in ROWS)
    assert read(tmp_path / "out.csv") == [["file_name", "caption_predicted"], *guarded]
    assert score_files(tmp_path / "out.csv", ScoreRequest(references)).corpus == EXPECTED.corpus


def test_clip_scores_are_written_for_spreadsheets(tmp_path):
    (tmp_path / "clips.csv").write_bytes(as_csv(*EXPECTED.as_table()))
    header, *rows = read(tmp_path / "clips.csv")
    assert rows[2][0] == "'=rain.wav"
    assert [float(row[header.index("cider_d")]) for row in rows] == EXPECTED.per_clip["cider_d"]


def test_row_order_and_unicode_form_do_not_matter(predicted, references, caplog):
    rows = [(name.replace("é", "e\u0301"), caption) for name, caption in reversed(ROWS)]
    assert score_files(predicted(rows), ScoreRequest(references)).as_json() == EXPECTED.as_json()
    assert "predicted.csv" not in caplog.text


def test_another_folder_or_suffix_is_matched_aloud(predicted, references, caplog):
    rows = [("audio\\" + name.replace(".wav", ".flac"), caption) for name, caption in ROWS]
    assert score_files(predicted(rows), ScoreRequest(references)).corpus == EXPECTED.corpus
    assert "3 clips with another folder" in caplog.text


def test_an_ambiguous_stem_is_not_guessed(predicted, references):
    with pytest.raises(AacpipeError, match=r"(?s)missing 1 of the 3 clips.*=rain\.wav"):
        score_files(predicted([*ROWS[:2], ("a/=rain.wav", "rain"), ("b/=rain.wav", "hail")]), ScoreRequest(references))


def test_a_missing_clip_is_an_error_unless_allowed_and_then_shown(predicted, references, caplog):
    with pytest.raises(AacpipeError, match=r"(?s)predicted\.csv is missing 1 .*--partial.*=rain\.wav"):
        score_files(predicted(ROWS[:2]), ScoreRequest(references))
    scores = score_files(predicted(ROWS[:2]), ScoreRequest(references, partial=True))
    assert (scores.as_json()["clips"], scores.as_json()["missing"]) == (2, 1)
    assert scores.describe().startswith("only 2 of 3 clips")
    assert "=rain.wav" in caplog.text


def test_extra_and_repeated_rows_are_reported_and_change_nothing(predicted, references, caplog):
    assert (
        score_files(predicted([*ROWS, ROWS[2], ("owl.wav", "an owl")]), ScoreRequest(references)).corpus
        == EXPECTED.corpus
    )
    assert re.search(r"without references.*\n  owl.wav", caplog.text)
    assert re.search(r"duplicate.*\n  =rain.wav", caplog.text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS, ("café.wav", "silence")], r"different captions.*\n  café.wav"),
        ([("owl.wav", "an owl")], r"No name in .*'owl.wav'.*same split"),
        ([], r"predicted\.csv"),
    ],
)
def test_unscorable_files_are_refused(predicted, references, rows, message):
    with pytest.raises(AacpipeError, match=message):
        score_files(predicted(rows), ScoreRequest(references, partial=True))


def test_a_long_list_goes_to_a_file(predicted, references, caplog, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    score_files(predicted([*ROWS, *((f"{number}.wav", "x") for number in range(25))]), ScoreRequest(references))
    assert len(read(Path(re.search(r"15 more, listed in (.*)", caplog.text)[1]))) == 1 + 25


def test_comparing_files_uses_the_clips_that_both_have(predicted, references):
    a, b = predicted(ROWS, "a.csv"), predicted(ROWS[1:], "b.csv")
    assert compare(Workspace(), a, a, ScoreRequest(references)).a == EXPECTED.corpus
    with pytest.raises(AacpipeError, match=r"b\.csv is missing"):
        compare(Workspace(), a, b, ScoreRequest(references))
    comparison = compare(Workspace(), a, b, ScoreRequest(references, partial=True))
    assert (comparison.clips, comparison.missing, comparison.a) == (2, 1, comparison.b)
    with pytest.raises(AacpipeError, match="no clip in common"):
        compare(Workspace(), predicted(ROWS[:1]), b, ScoreRequest(references, partial=True))
