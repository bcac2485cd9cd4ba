import shutil
from pathlib import Path

import numpy as np
from factories import TINY, cli, counts, datasets, features_of, make_clotho, states, write_sound

import aacpipe
from aacpipe.pipeline.base.atomic import sole_writer
from aacpipe.pipeline.store.shards import shard_contents


def stored_arrays():
    return sum(len(shard_contents(path)) for path in Path("artifacts/features").glob("*/shards/*.h5"))


def test_prune_shows_first_and_frees_only_what_nothing_refers_to(trained):
    assert cli("prune").stdout == "Nothing to free.\n"
    cli("extract", "--set=n_mels=16")
    write_sound(Path("data/evaluation/e0.wav"), seed=999)
    cli("extract", "--set=n_mels=32")
    cli("extract")
    cli("extract", "--set=n_mels=32")
    leftover = Path("artifacts/runs/tiny/.0123456789abcdef.partial")
    leftover.write_bytes(b"x")
    assert stored_arrays() == 3 * 43 + 1

    listing = cli("prune").stdout
    for what in ("used by no run", "1 clip that no dataset has any longer", "left by a killed", "Nothing was deleted"):
        assert listing.count(what) == 1
    assert (stored_arrays(), leftover.exists()) == (3 * 43 + 1, True)

    assert "Freed" in cli("prune", "--yes").stdout
    assert (stored_arrays(), leftover.exists()) == (2 * 43, False)
    assert states()["train tiny"] == "fresh"
    assert counts() == (0, 43, 0, 0)
    for (split, name), array in aacpipe.open_features().items():
        assert np.array_equal(array, aacpipe.audio_features(Path("data", split, name)))


def test_prune_keeps_the_work_of_an_interrupted_extract(trained):
    [index] = Path("artifacts").glob("datasets/*/features/*/index.h5")
    before = index.read_bytes()
    counts(make_clotho(Path("data"), development=40))
    index.write_bytes(before)
    assert cli("prune", "--yes").stdout == "Nothing to free.\n"
    assert counts() == (0, 47, 0, 0)


def test_prune_keeps_out_while_a_run_trains(trained):
    with sole_writer(Path("artifacts/.locks/runs/tiny")):
        assert "Another process" in cli("prune", "--yes", code=1).stderr


def test_prune_keeps_out_beside_a_search_and_keeps_its_features_afterwards(trained):
    Path("space.toml").write_text("dropout = [0.1]")
    search = ["tune", "--space=space.toml", "--set=n_mels=16", *TINY, "--set=steps=1"]
    cli(*search, "data", "--trials=1")
    cli("extract")
    with sole_writer(Path("artifacts/tunings/model1")):
        assert "Another process" in cli("prune", "--yes", code=1).stderr
    assert cli("prune", "--yes").stdout == "Nothing to free.\n"
    cli(*search, "--trials=2")


def test_prune_frees_what_killed_commands_leave_and_the_copies_for_reports(trained):
    cli("export", "--run=tiny")
    cli("report", "-j1")
    [shards] = Path("artifacts").glob("features/*/shards")
    left = [shutil.copytree(shards, "artifacts/features/logmel-hpss-00000000/shards"), Path("artifacts/cache/mp3")]
    left += [
        shutil.copytree("artifacts/exports/tiny", f"artifacts/exports/.tiny.0a1b.{end}") for end in ("partial", "old")
    ]
    left.append(shutil.copy("artifacts/report.html", "artifacts/.0123456789abcdef.partial"))
    assert len(cli("prune", "--yes").stdout.splitlines()) == len(left) + 1
    assert not any(Path(path).exists() for path in left)
    assert set(states().values()) == {"fresh"}
    assert aacpipe.load("artifacts/exports/tiny").caption("data/evaluation/e0.wav")


def test_compacting_keeps_every_datasets_index_true(trained):
    write_sound(shutil.copytree(Path("data"), Path("copy")) / "development/d0.wav", seed=998)
    cli("extract", "copy")
    for folder in ("data", "copy"):
        write_sound(Path(folder, "evaluation/e0.wav"), seed=999)
        cli("extract", folder)
    assert "1 clip that no dataset has" in cli("prune", "--yes").stdout
    for dataset in datasets():
        for (split, name), array in features_of(dataset).items():
            assert np.array_equal(array, aacpipe.audio_features(dataset.path / split / name))


def test_prune_merges_the_shards_of_many_small_extractions(here):
    for count in range(1, 13):
        counts(make_clotho(Path("data"), development=count), "-j1")
    before = dict(aacpipe.open_features())
    assert "12 small shards to merge" in cli("prune", "--yes").stdout
    assert len(list(Path("artifacts/features").glob("*/shards/*.h5"))) == 1
    assert all(np.array_equal(array, before[clip]) for clip, array in aacpipe.open_features().items())
    assert counts() == (0, 12, 0, 0)
    assert cli("prune", "--yes").stdout == "Nothing to free.\n"
