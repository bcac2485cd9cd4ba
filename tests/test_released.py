"""Artifacts that a release wrote must open in every later one. Add a folder for a new format; never redo an old one.

Each was made by `run data --name=released --max-steps=8` with the TINY settings, on
`make_clotho(development=12, evaluation=2)`, with `n_mels=8` and `min_keyword_count=2`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import cli, cli_json, counts, make_clotho, read_rows, states

import aacpipe
from aacpipe.pipeline.store.versions import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, here):
    return shutil.copytree(Path(__file__).parent / "released" / f"format-{request.param}", here / "artifacts")


def test_a_released_run_evaluates_as_it_did_and_resumes(released):
    assert states() == {
        "extract": "fresh",
        "build-vocab": "fresh",
        "train released": "unfinished",
        "evaluate released on evaluation": "fresh",
    }
    predictions = read_rows(released / "runs/released/evaluations/evaluation.csv")
    cli("evaluate", "--run=released", "-o", "now.csv")
    assert read_rows(Path("now.csv")) == predictions
    assert "Resuming from step 8" in cli("train", "--name=released").stderr


def test_released_features_and_tables_are_what_is_computed_now(released, here):
    dataset = make_clotho(here / "data", development=12, evaluation=2)
    counts(dataset, "--set=n_mels=8", "--artifacts=now")
    then, now = aacpipe.open_features(released), aacpipe.open_features("now")
    assert then.keys() == now.keys()
    for clip in now:
        np.testing.assert_allclose(then[clip], now[clip], atol=0.01)
    assert not cli_json("build-vocab", dataset, "--set=min_keyword_count=2")["rebuilt"]
