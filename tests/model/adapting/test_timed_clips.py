import json
import shutil
from pathlib import Path

import pytest
from factories import cli, cli_json, counts, datasets, replace_text, states, write_rows, write_sound

import aacpipe
from aacpipe.model.adapting.replay import _read
from aacpipe.model.adapting.timed_clips import timed_data
from aacpipe.model.config.settings import Config
from aacpipe.model.runs.record import EarlierData, Fingerprints
from aacpipe.model.training.data import TrainingData
from aacpipe.pipeline.base.settings import build
from aacpipe.pipeline.corpora.layouts.scenes import ABOUT
from aacpipe.pipeline.stages import extract
from aacpipe.pipeline.store.hdf5 import read_columns, write_columns
from aacpipe.pipeline.workspace.workspace import Workspace

CONFIG = build(Config, {"text": {"min_word_count": 1}}, origin="test")
TRACKS = {
    "train/a": "1\t2\tdog\n2\t3\tbell\n",
    "train/quiet": "",
    "val/b": "0.5\t1.5\tdog\n3\t4\t[unsure]\n",
    "test/c": "1\t2\tbell\n",
}
SIDES = [(4, [(1, 2, "dog"), (2, 3, "bell")]), (5, [])], [(6, [(0.5, 1.5, "dog")]), (1, [])]


@pytest.fixture
def tapes(here):
    for number, (name, track) in enumerate(TRACKS.items()):
        write_sound(here / f"tapes/{name}.wav", number, seconds=4 + number).with_suffix(".txt").write_text(track)
    return here / "tapes"


def prepare(*names):
    extracted = counts(*names, "-j1")
    cli("build-vocab", "--set=min_word_count=1")
    return extracted


def sides(dataset=None, data=None):
    """The seconds and the marks of each timed clip, for training and for validation."""
    dataset = dataset or datasets()[0]
    data = data or TrainingData.read(dataset, CONFIG)
    step = data.settings.seconds_a_frame
    return tuple(
        [(round(len(clip.read()[data.settings]) * step), list(clip.marks)) for clip in side if clip.marks is not None]
        for side in timed_data(dataset, data)
    )


def fingerprints():
    return Fingerprints.current(datasets()[0], CONFIG.features, ["train", "val"])


def test_passages_go_with_their_tapes_and_are_no_clips(tapes, monkeypatch, caplog):
    assert prepare(tapes) == (4, 0, 0, 0)
    assert "past the end" not in caplog.text
    assert sides() == SIDES
    assert len(aacpipe.open_features()) == 4
    assert cli_json("status")["stages"][0]["detail"] == "4 clips"
    monkeypatch.setattr(extract, "_update", None)  # the minutes past the quiet tape's end are not tried again
    assert counts() == (0, 4, 0, 0)


@pytest.mark.parametrize("gone", ["folder", "audio"])
def test_passages_outlive_their_files_and_a_prune(tapes, gone):
    replace_text(tapes / "train/a.txt", "1\t2", "0\t1\tdog\n1\t2")
    prepare(tapes)
    replace_text(tapes / "train/a.txt", "0\t1\tdog\n", "")
    prepare()
    before = fingerprints()
    shutil.rmtree(tapes) if gone == "folder" else [file.unlink() for file in tapes.rglob("*.wav")]
    assert "1 clip that no dataset has" in cli("prune", "--yes").stdout
    assert (sides(), fingerprints(), states()["extract"]) == (SIDES, before, "fresh")


def test_an_edit_that_changes_only_passages_makes_features_and_runs_stale(tapes):
    prepare(tapes)
    before = fingerprints()
    replace_text(tapes / "test/c.txt", "\n", "\n3\t4\t[unsure]\n")
    assert (states()["extract"], fingerprints()) == ("fresh", before)
    replace_text(tapes / "train/a.txt", "1\t2", "0\t1\t[unsure]\n1\t2")
    assert states()["extract"] == "stale"
    assert counts("-j1") == (0, 4, 0, 0)
    assert before.changes(fingerprints(), CONFIG.task) == "the marked times of train or val changed"
    assert (1, []) in sides()[0]


def test_an_earlier_index_is_fresh_without_passages_and_extract_adds_them(tapes, caplog):
    prepare(tapes)
    before, path = fingerprints(), datasets()[0].feature_set(CONFIG.features.name).index_file
    columns, record = read_columns(path)
    write_columns(path, {name: column for name, column in columns.items() if name != "passages"}, record)
    assert (states()["extract"], before.changes(fingerprints(), CONFIG.task)) == ("fresh", "")
    assert sides() == ([], [])
    assert "Run `aacpipe extract" in caplog.text
    assert (counts("-j1"), sides()) == ((0, 4, 0, 0), SIDES)


def test_a_lost_shard_of_passages_is_made_again(tapes):
    prepare(tapes)
    feature_set = datasets()[0].feature_set(CONFIG.features.name)
    (feature_set.shards / next(filter(None, feature_set.index.passages.values())).shard).unlink()
    assert states()["extract"] == "stale"
    assert (counts("-j1"), sides()) == ((0, 4, 0, 0), SIDES)


def test_no_passage_with_a_held_out_clip_is_trained_on(here):
    write_sound(here / "tape.wav", seconds=122, rate=8000)
    rows = [(1, "train"), (61, "train"), (70, "val"), (121, "val")]
    rows = [["tape.wav", start, start + 1, "dog", split] for start, split in rows]
    prepare(write_rows(here / "events.csv", [["file", "start", "end", "label", "split"], *rows]))
    assert sides() == ([(60, [(1, 2, "dog")])], [(2, [(1, 2, "dog")])])


def test_a_combination_has_the_marks_of_scenes_and_of_two_tracks_of_one_tape(tapes, here):
    marks = {"0.wav": [[0.1, 0.5, "dog"], [0.2, 0.9, ""]], "1.wav": [], "2.wav": None}
    scenes = [{"file_name": name, "sounds": [{"labels": ["dog"]}]} for name in marks]
    for number, scene in enumerate(scenes):
        write_sound(here / "scenes" / scene["file_name"], 10 + number)
        scene.update({} if number == 2 else {"marks": marks[scene["file_name"]]})
    rows = [[name, "A dog barks", split] for name, split in zip(marks, ("train", "val", "train"), strict=True)]
    write_rows(here / "scenes/captions.csv", [["file_name", "caption", "split"], *rows])
    Path("scenes/manifest.json").write_text(json.dumps({"about": ABOUT, "scenes": scenes}))
    frogs = write_rows(here / "frogs.csv", [["file", "start", "end", "label"], ["tapes/train/a.wav", 3, 4, "frog"]])
    prepare("scenes", tapes, frogs)
    training, validation = sides()
    assert training == [(1, [(0.1, 0.5, "dog"), (0.2, 0.9, "")]), (4, [*SIDES[0][0][1], (3, 4, "frog")]), (5, [])]
    assert validation == [(1, []), *SIDES[1]]

    Path("scenes/manifest.json").write_text(json.dumps({"about": ABOUT, "scenes": scenes, "has_classes": False}))
    assert not Workspace().dataset([Path("scenes")]).listing.marks


def test_replay_leaves_out_the_passages_that_were_corrected(tapes, here):
    prepare(tapes)
    prepare(write_rows(here / "new.csv", [["file", "start", "end", "label"], ["tapes/val/b.wav", 3, 4, "frog"]]))
    workspace = Workspace()
    old, new = workspace.dataset([tapes]), workspace.dataset([here / "new.csv"])
    [replayed] = _read(workspace, [EarlierData(old.id, CONFIG.data)], new, CONFIG)
    assert sides(replayed.dataset, replayed.data) == (SIDES[0], [])


def test_partial_marking_is_remembered_and_gives_no_passages(tapes):
    prepare(tapes, "--partial")
    assert (datasets()[0].record.options.is_partly_marked, sides()) == (True, ([], []))
