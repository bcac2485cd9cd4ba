import os
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from factories import cli, cli_json, counts, make_clotho, read_rows, replace_text, states, write_rows, write_sound

import aacpipe
from aacpipe.pipeline.base import content_keys
from aacpipe.pipeline.features.hpss import LogMelExtractor
from aacpipe.pipeline.store import shards


def assert_stored_as_computed(dataset):
    stored = aacpipe.open_features()
    assert len(stored) > 0
    for split, name in stored:
        assert np.array_equal(stored[split, name], aacpipe.audio_features(dataset / split / name))


def test_only_new_and_changed_clips_cost_anything(dataset):
    assert counts(dataset) == (43, 0, 0, 0)
    assert counts(dataset) == (0, 43, 0, 0)
    make_clotho(dataset, development=39)
    assert counts(dataset) == (3, 43, 0, 0)
    write_sound(dataset / "development/d0.wav", seed=999)
    assert states()["extract"] == "stale"
    assert counts() == (1, 45, 0, 0)
    assert_stored_as_computed(dataset)


def test_an_edit_that_keeps_size_and_modification_time_is_seen(dataset, monkeypatch):
    monkeypatch.setattr(content_keys, "_CLOCK_RESOLUTION_NS", 0)
    counts(dataset)
    path = dataset / "development/d0.wav"
    before = path.stat()
    write_sound(path, seed=999)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert counts(dataset) == (1, 42, 0, 0)


def test_unchanged_files_are_not_read_again(dataset, monkeypatch):
    monkeypatch.setattr(content_keys, "_CLOCK_RESOLUTION_NS", 0)
    counts(dataset)
    monkeypatch.delattr(content_keys, "key_of_file")
    assert counts(dataset) == (0, 43, 0, 0)


def test_moving_copying_renaming_and_recaptioning_cost_nothing(dataset, here):
    counts(dataset)
    copy = shutil.copytree(dataset, here / "copy", copy_function=shutil.copyfile)
    assert counts(copy) == (0, 43, 0, 0)
    moved = copy.rename(here / "moved")
    (moved / "development/d1.wav").rename(moved / "development/renamed.wav")
    replace_text(moved / "clotho_captions_development.csv", "d1.wav,A bell", "renamed.wav,A gong")
    assert counts(moved) == (0, 43, 0, 0)
    assert_stored_as_computed(moved)


def test_settings_live_side_by_side(dataset):
    default = cli_json("extract", dataset)["feature_set"]
    assert counts(dataset, "--set", "n_mels=32") == (43, 0, 0, 0)
    assert aacpipe.open_features()["evaluation", "e0.wav"].shape == (3, 32, 11)
    assert aacpipe.open_features(feature_set=default)["evaluation", "e0.wav"].shape == (3, 64, 11)
    assert counts(dataset) == counts(dataset, "--set", "features.n_mels=32") == (0, 43, 0, 0)


def test_bad_clips_are_named_and_counted_and_the_rest_goes_on(dataset):
    (dataset / "development/d3.wav").unlink()
    assert counts(dataset) == (42, 0, 1, 0)
    (dataset / "development/d4.wav").write_text("<html>")
    result = cli("extract", dataset, code=1)
    assert "41 reused, 1 missing, 1 failed" in result.stdout
    assert "development/d3.wav" in result.stderr
    assert "development/d4.wav: it is a web page" in result.stderr
    assert ("development", "d4.wav") not in aacpipe.open_features()
    assert_stored_as_computed(dataset)


def test_a_long_list_of_problems_shows_ten_and_names_a_file(dataset):
    for index in range(12):
        (dataset / f"development/d{index}.wav").unlink()
    lines = cli("extract", dataset).stderr.splitlines()
    assert sum("development/d" in line for line in lines) == 10
    assert len(read_rows(Path(lines[-1].partition("2 more, listed in ")[2]))) == 1 + 12


def test_finding_no_audio_fails_and_keeps_what_is_stored(dataset, here):
    counts(dataset)
    assert counts(make_clotho(here / "bare", audio=False), code=1) == (0, 0, 43, 0)
    assert len(aacpipe.open_features()) == 43


def test_a_damaged_shard_costs_only_its_clips(dataset, here, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 50_000)
    counts(dataset)
    shard = min(here.glob("artifacts/features/*/shards/*.h5"))
    held = shards.shard_contents(shard)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(aacpipe.AacpipeError, match=r"damaged.*extract --verify"):
        dict(aacpipe.open_features())
    assert states()["extract"] == "stale"
    assert 0 < len(held) < 10
    assert counts(dataset, "--verify") == (len(held), 43 - len(held), 0, 0)
    assert_stored_as_computed(dataset)


def test_a_damaged_index_or_cache_costs_no_clip(dataset, here):
    counts(dataset)
    next(here.glob("artifacts/datasets/*/features/*/index.h5")).write_bytes(b"junk")
    write_rows(here / "artifacts/cache/audio.json", [["junk"]])
    assert states()["extract"] == "stale"
    assert counts(dataset) == (0, 43, 0, 0)
    assert states()["extract"] == "fresh"


def test_worker_processes_store_the_same_arrays(dataset):
    assert counts(dataset, "--jobs", 2) == (43, 0, 0, 0)
    assert_stored_as_computed(dataset)


def test_a_bare_folder_with_odd_names(here):
    names = ["café.wav", " a, b.WAV", "deep/er.flac", os.fsdecode(b"latin\xe9.wav")]
    for seed, name in enumerate(names):
        write_sound(here / "plain" / f"{seed}{Path(name).suffix}", seed)
        (here / "sounds" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(here / "plain" / f"{seed}{Path(name).suffix}", here / "sounds" / name)
    (here / "sounds/._café.wav").write_bytes(b"litter")
    assert counts("sounds") == (4, 0, 0, 0)
    assert {name for _, name in aacpipe.open_features()} == set(names)
    assert ("train", unicodedata.normalize("NFD", "café.wav")) in aacpipe.open_features()
    assert states()["extract"] == "fresh"


def test_column_options_are_remembered(here):
    write_sound(here / "elsewhere/a.wav")
    table = write_rows(here / "own/t.csv", [["take", "heard", "note"], ["a.wav", "a dog barks", "x"]])
    options = ["--name-column", "take", "--caption-column", "heard", "--audio-dir", "elsewhere"]
    assert counts(table, *options) == (1, 0, 0, 0)
    assert cli_json("build-vocab", "--set", "min_word_count=1")["vocabulary_size"] == 4 + 3
    assert counts(table) == (0, 1, 0, 0)


def test_a_file_replaced_during_extraction_never_lends_its_features_to_the_old_content(dataset, monkeypatch):
    path, from_audio = dataset / "development/d0.wav", LogMelExtractor.from_audio
    original = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(
            LogMelExtractor, "from_audio", lambda *arguments: (from_audio(*arguments), write_sound(path, 999))[0]
        )
        assert counts(dataset, "--jobs=1", code=1) == (42, 0, 0, 1)
    path.write_bytes(original)
    assert counts(dataset) == (1, 42, 0, 0)
    assert_stored_as_computed(dataset)


def test_a_shard_that_cannot_be_read_is_not_taken_for_damaged(trained, monkeypatch):
    before = sorted(trained.glob("artifacts/features/*/shards/*.h5"))
    key_of_file = content_keys.key_of_file
    monkeypatch.setattr(content_keys, "key_of_file", lambda path: "" if path.suffix == ".h5" else key_of_file(path))
    assert "Cannot read" in cli("extract", "--verify", code=1).stderr
    assert sorted(trained.glob("artifacts/features/*/shards/*.h5")) == before
