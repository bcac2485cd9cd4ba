from pathlib import Path

import numpy as np
from factories import cli, counts, make_clotho, states, write_sound

import aacpipe
from aacpipe.pipeline.base.locks import sole_writer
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
    for what in ("used by no run", "1 clip that the dataset no longer has", "left by a killed", "Nothing was deleted"):
        assert listing.count(what) == 1
    assert (stored_arrays(), leftover.exists()) == (3 * 43 + 1, True)

    assert "Freed" in cli("prune", "--yes").stdout
    assert (stored_arrays(), leftover.exists()) == (2 * 43, False)
    assert states()["train tiny"] == "fresh"
    assert counts() == (0, 43, 0, 0)
    for (split, name), array in aacpipe.open_features().items():
        assert np.array_equal(array, aacpipe.audio_features(Path("data", split, name)))


def test_prune_keeps_the_work_of_an_interrupted_extract(trained):
    [index] = Path("artifacts").glob("features/*/index.h5")
    before = index.read_bytes()
    counts(make_clotho(Path("data"), development=40))
    index.write_bytes(before)
    assert cli("prune", "--yes").stdout == "Nothing to free.\n"
    assert counts() == (0, 47, 0, 0)


def test_prune_keeps_out_while_a_run_trains(trained):
    with sole_writer(Path("artifacts/runs/tiny")):
        assert "Another process" in cli("prune", "--yes", code=1).stderr
