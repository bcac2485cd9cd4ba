import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from factories import TINY, cli, cli_json, read_rows, replace_text, states, write_rows, write_sound

from aacpipe.model.commands.recipe import members
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.pipeline.base.errors import InputError
from aacpipe.pipeline.features.hpss import LogMelExtractor

FRESH = dict.fromkeys(["extract", "build-vocab", "train tiny", "evaluate tiny on evaluation"], "fresh")


def stale():
    return [stage for stage, state in states().items() if state != "fresh"]


def modification_times():
    paths = Path("artifacts").rglob("[!.]*.*")
    return {path: path.stat().st_mtime_ns for path in paths if "cache" not in path.parts}


def test_status_before_anything_writes_nothing(here):
    assert states() == dict.fromkeys(["extract", "build-vocab", "train"], "missing")
    assert not list(here.iterdir())


def test_a_second_run_changes_nothing_and_prints_the_same_scores(trained):
    before = modification_times()
    assert states() == FRESH
    result = cli_json("run", "data", "--name=tiny", *TINY)
    assert modification_times() == before
    assert result["evaluate"] == cli_json("evaluate", "--run=tiny")


def test_editing_a_training_caption_stales_text_and_runs_but_never_features(trained):
    replace_text(Path("data/clotho_captions_development.csv"), "A dog barks.", "A dog howls.")
    assert stale() == ["build-vocab", "train tiny", "evaluate tiny on evaluation"]
    assert "changed captions or keywords in 1 clip (development/d0.wav)" in cli("status").stdout
    cli("build-vocab")
    assert stale() == ["train tiny", "evaluate tiny on evaluation"]
    old_model = Path("artifacts/runs/tiny/model.pt").read_bytes()
    assert cli_json("run", "data", "--name=tiny")["extract"]["extracted"] == 0
    assert states().items() >= FRESH.items()
    assert Path("artifacts/runs/tiny.old-1/model.pt").read_bytes() == old_model


def test_editing_the_test_split_stales_no_run(trained):
    replace_text(Path("data/clotho_captions_evaluation.csv"), "A dog barks.", "A dog howls.")
    write_sound(Path("data/evaluation/e0.wav"), seed=999)
    assert stale() == ["extract", "build-vocab", "evaluate tiny on evaluation"]
    assert "already finished" in cli("run", "data", "--name=tiny").stdout
    assert states() == FRESH


def test_reordering_rows_or_deleting_all_audio_stales_nothing(trained):
    header, *rows = read_rows(Path("data/clotho_captions_development.csv"))
    write_rows(Path("data/clotho_captions_development.csv"), [header, *reversed(rows)])
    assert states() == FRESH
    for split in ("development", "validation", "evaluation"):
        shutil.rmtree(Path("data", split))
    assert states() == FRESH


def test_status_of_a_run_whose_features_and_tables_were_deleted(trained):
    for folder in ("data", "artifacts/features", *Path().glob("artifacts/datasets/*/text")):
        shutil.rmtree(folder)
    assert states() == FRESH | {"extract": "missing", "build-vocab": "missing"}


def test_run_goes_on_past_bad_clips_and_sums_them_up(dataset):
    (dataset / "development/d1.wav").write_bytes(b"")
    (dataset / "evaluation/e1.wav").unlink()
    output = cli("run", dataset, *TINY).stdout
    assert "only 3 of 4 clips" in output
    assert "Left out 1 clip without an audio file" in output
    assert "Left out 1 clip with unusable audio" in output


def test_recipes_have_the_papers_sizes_and_share_their_members():
    recipes = [members(name, [], TrainRequest()) for name in ["table1", *(f"submission{n}" for n in range(1, 5))]]
    assert [len({request.seed for request in recipe}) for recipe in recipes] == [4, 20, 50, 12, 30]
    assert set(recipes[0]) < set(recipes[1]) < set(recipes[2])


@pytest.mark.slow
def test_a_recipe_trains_what_is_missing_and_prints_its_table(trained):
    first = cli_json("recipe", "table1", "data", *TINY)
    assert list(first["rows"]) == ["model1-1", "model2-1", "model3-1", "model4-1", "ensemble"]
    together = cli_json("evaluate", *(f"--run=model{n}-1" for n in range(1, 5)))
    assert first["rows"]["ensemble"]["cider_d"] == together["cider_d"]
    shutil.rmtree("artifacts/runs/model3-1")
    again = cli("recipe", "table1", "data", *TINY)
    assert re.findall(r"Training '(.*?)'", again.stderr) == ["model3-1"]
    assert re.search(rf"\nensemble +{100 * together['bleu_1']:.1f} ", again.stdout)


def test_every_stage_runs_on_clotho_as_published(shared_data, here):
    result = cli_json("run", shared_data / "clotho-v2.1", "--max-steps=1", "--set=batch_size=4")
    assert [result["extract"][key] for key in ("extracted", "missing", "failed")] == [40, 5889, 0]
    assert result["build-vocab"]["vocabulary_size"] > 2144
    assert (result["evaluate"]["clips"], result["evaluate"]["missing"]) == (28, 1017)


@pytest.mark.slow
def test_the_demo_learns_to_hear(here, monkeypatch):
    # The demo's best model comes halfway, and stopping there leaves its schedule as it is.
    monkeypatch.setattr("aacpipe.model.commands.run.TrainRequest", partial(TrainRequest, max_steps=200))
    output = cli("demo").stdout
    assert "Synthetic clips that the model never trained on" in output
    assert int(re.search(r"(\d+) of 60 captions name the right sounds in the right order", output)[1]) >= 54


def test_staleness_follows_the_clips_that_are_usable(dataset, monkeypatch):
    from_audio = LogMelExtractor.from_audio

    def without_a_codec(self, audio):
        if audio.origin.endswith("e1.wav"):
            raise InputError(audio.origin, "it lacks a codec")
        return from_audio(self, audio)

    (dataset / "development/d1.wav").write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(LogMelExtractor, "from_audio", without_a_codec)
        assert cli_json("run", dataset, "--jobs=1", *TINY)["evaluate"]["clips"] == 3
    (dataset / "development/d1.wav").unlink()
    output = cli("run", dataset, *TINY).stdout
    assert "already finished" in output
    assert "\n4 clips" in output


def test_a_dataset_that_cannot_be_read_is_out_of_reach(trained):
    shutil.rmtree("data")
    Path("data").mkdir()
    assert states() == FRESH
    assert "can't be checked against the dataset" in cli("status").stderr


def test_naming_the_audio_folder_by_mistake_changes_nothing(trained):
    assert "has no captions" in cli("run", "data/development", code=1).stderr
    assert states() == FRESH


def test_options_and_words_that_would_be_dropped_get_a_warning(trained):
    assert "just these options" not in cli("extract", "data", "--partial").stderr
    assert "just these options" in cli("extract", "data", "--whole-files").stderr
    assert "cuts" not in cli("run", "data", "--name=whole", "--max-steps=1", *TINY).stderr
    assert "off after 2 tokens" in cli("train", "--name=cut", "--max-steps=1", *TINY, "--set=max_words=2").stderr
