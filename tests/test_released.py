"""Artifacts that a release wrote must open in every later one. Add a folder for a new format; never redo an old one.

Each was made by `run data --name=released --max-steps=8` with the TINY settings, on
`make_clotho(development=12, evaluation=2)`, with `n_mels=8` and `min_keyword_count=2`. Formats 2 to 4 also have
such a run of `compact`, and an export of both with a run of `pretrained` on a tiny AST. `said.json` is what they said.
`tasks-N` holds the same for the other tasks, on their toy datasets, and a search.
"""

import json
import shutil
from pathlib import Path

import listener
import numpy as np
import pytest
from factories import TINY, cli, cli_json, counts, datasets, features_of, make_clotho, read_rows, states, write_sound
from task_data import MAKERS

import aacpipe
from aacpipe.pipeline.base.records import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, here):
    return shutil.copytree(Path(__file__).parent / "released" / f"format-{request.param}", here / "artifacts")


def test_a_released_run_evaluates_as_it_did_and_resumes(released):
    assert {stage: state for stage, state in states().items() if "compact" not in stage} == {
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


@pytest.mark.parametrize("released", range(2, 5), indirect=True)
@pytest.mark.parametrize("run", ["compact", "all"])
def test_a_released_attention_run_and_export_say_what_they_did(released, here, run):
    if run == "all":
        pytest.importorskip("transformers")
    then = json.loads((released / "said.json").read_text())[run]
    now = cli_json("caption", write_sound(here / "a.wav"), f"--run={run}", "--keywords=9")
    assert now["captions"] == then["captions"]
    assert now["keywords"]["a.wav"] == pytest.approx(then["keywords"]["a.wav"], abs=1e-3)


@pytest.mark.parametrize("released", range(2, 5), indirect=True)
def test_a_released_attention_run_resumes(released):
    assert "Resuming from step 8" in cli("train", "--name=compact").stderr


def test_the_command_that_began_a_run_resumes_it_though_its_preset_has_changed(here):
    shutil.copytree(Path(__file__).parent / "released/format-3", here / "artifacts")
    began = json.loads(Path("artifacts/runs/compact/run.json").read_text())["config"]
    flags = [*TINY, "--set=n_mels=8", "--set=decoder_layers=1"]
    assert "low_pass" not in began["augmentation"]
    for other, change in [("compact-cfe", "encoder"), ("compact-short", "warmup_steps"), ("pretrained", "log-mel")]:
        assert change in cli("train", f"--preset={other}", "--name=compact", *TINY, flags[-1], code=1).stderr
    assert "Resuming from step 8" in cli("train", "--preset=compact", *flags).stderr
    cli("train", "--preset=compact", "--name=new", "--max-steps=1", *flags)
    assert [aacpipe.load(run).models[0].config.augmentation.low_pass for run in ("compact", "new")] == [0, 0.4]


def test_a_released_run_can_be_fine_tuned_and_exported(released, here):
    cli("export", "--run=released")
    cli("run", make_clotho(here / "data", development=6), "--init=artifacts/exports/released", "--max-steps=1")
    assert aacpipe.load("released-tuned").timeline("data/development/d0.wav")


@pytest.mark.parametrize("version", range(3, 5))
@pytest.mark.parametrize("task", MAKERS)
def test_released_artifacts_of_the_other_tasks_score_as_they_did_and_resume(here, task, version):
    shutil.copytree(Path(__file__).parent / "released" / f"tasks-{version}" / task, here / "artifacts")
    [saved] = Path("artifacts/runs/released/evaluations").glob("*.json")
    then = json.loads(saved.read_text())["summary"]
    assert cli_json("evaluate", "--run=exported")["perplexity"] == pytest.approx(then["perplexity"], rel=1e-4)
    assert "Resuming from step 2" in cli("train", "--name=released").stderr
    counts(MAKERS[task](here / "data"), "-j1", "--artifacts=now")
    for clip, now in aacpipe.open_features("now").items():
        np.testing.assert_allclose(aacpipe.open_features()[clip], now, atol=0.01)
    if task == "translation":
        told = cli("tune", "--name=released", "--space=artifacts/space.toml", "--trials=2").stderr
        assert ("Trial 1 of" in told, "Trial 2 of" in told) == (False, True)


def test_released_artifacts_keep_their_dataset_and_scores_beside_a_new_one(released, here):
    before = {path: path.read_bytes() for path in released.glob("runs/released/evaluations/*")}
    features = dict(aacpipe.open_features())
    cli("run", make_clotho(here / "new", development=20, test=3), "--init=released", "--max-steps=1")
    cli("evaluate", "--run=released")
    assert "Freed" not in cli("prune", "--yes").stdout
    assert states()["evaluate released on evaluation"] == "fresh"
    assert {path: path.read_bytes() for path in before} == before
    assert "Resuming from step 8" in cli("train", "--name=released").stderr
    kept = features_of(datasets()[1], n_mels=8)
    assert all(np.array_equal(kept[clip], array) for clip, array in features.items())


def test_reading_released_artifacts_changes_none_of_their_files(released):
    before = {path: path.read_bytes() for path in released.rglob("*") if path.is_file()}
    for command in ("status", "prune --yes", "export --run=released", "train --name=new --set=n_mels=8 --max-steps=1"):
        cli(*command.split())
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("first", ["extract", "prune"])
def test_format_4_keeps_the_features_of_clips_that_were_unlisted_or_emptied(here, first):
    """After an extraction, d0 was taken out of the table, d1 was emptied, and the dataset was extracted again."""
    shutil.copytree(Path(__file__).parent / "released/former-4", here / "artifacts")
    dataset = make_clotho(here / "no-longer-here", audio=False, development=12, evaluation=2)
    if first == "prune":
        assert "1 clip that no dataset has" not in cli("prune", "--yes").stdout
    assert counts(dataset, "--set=n_mels=8") == (0, 14, 0, 0)


def test_a_released_combination_with_stretches_and_its_fine_tunings_resume(here):
    """`both` is of two datasets with weights. `replayed` starts from it, and `anchored` from an export of it."""
    shutil.copytree(Path(__file__).parent / "released/combined-4", here / "artifacts")
    for run in ("replayed", "anchored", "both"):
        assert "Resuming from step 2" in cli("train", f"--name={run}").stderr
    assert [each["role"] for each in cli_json("train", "--name=replayed")["effects"]][-1] == "old, validation"
    [both] = Path("artifacts/datasets").glob("data-tapes-*")
    assert list(cli_json("evaluate", both, "--run=both")["datasets"]) == ["data", "tapes"]


def test_a_released_fine_tuning_resumes_without_the_origin_that_knows_its_hold_out(here):
    shutil.copytree(Path(__file__).parent / "released/combined-4", here / "artifacts")
    shutil.rmtree("artifacts/runs/both")
    assert "Resuming from step 2" in cli("train", "--name=replayed").stderr


@pytest.mark.parametrize("model", ["model.pt", "export"])
def test_a_released_calibrated_and_guided_model_is_as_sure_as_it_was(here, model):
    """It is the run of `train_listener`."""
    folder = Path(__file__).parent / "released/listener-4"
    then = json.loads((folder / "said.json").read_text())
    files = [listener.write(here / f"{kind}.wav", listener.sound(kind, 99)) for kind in ("dog", "siren")]
    now = cli_json(
        "caption", *files, "--run", folder / model, "--confidence", "--alternatives=2", "-j1", "--min-confidence=0"
    )
    assert (now["captions"], now["calibrated"]) == (then["captions"], True)
    assert now["confidence"] == pytest.approx(then["confidence"], abs=0.01)
    second = [each["alternatives"]["dog.wav"][1]["probability"] for each in (now, then)]
    assert second[0] == pytest.approx(second[1], rel=0.01)
