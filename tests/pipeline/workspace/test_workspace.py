"""Datasets side by side: nothing is mixed up, and nothing is lost."""

import json
import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
from factories import (
    TINY,
    cli,
    cli_json,
    counts,
    datasets,
    features_of,
    make_clotho,
    read_rows,
    replace_text,
    states,
    write_rows,
    write_sound,
)

import aacpipe
from aacpipe.model.commands import run as run_command
from aacpipe.model.config.settings import Config
from aacpipe.model.training.data import TrainingData
from aacpipe.pipeline.store import features as feature_store
from aacpipe.pipeline.store.shards import ShardFolder
from aacpipe.pipeline.workspace import scanning
from aacpipe.pipeline.workspace.workspace import Workspace

RUNS = Path("artifacts/runs")


def make_other(folder=Path("other"), column="caption"):
    """Other sounds under other words. Some of its names are also those of `make_clotho`."""
    rows = [
        [f"d{n}.wav", "development" if n < 22 else "evaluation", f"A kettle {'boils' if n % 2 else 'whistles'}"]
        for n in range(25)
    ]
    for seed, (name, _, _) in enumerate(rows):
        write_sound(folder / name, 500 + seed)
    write_rows(folder / "list.csv", [["file_name", "split", column], *rows])
    return folder


def stored():
    return {clip: array.tobytes() for clip, array in aacpipe.open_features().items()}


def record_of(run):
    return json.loads((RUNS / run / "run.json").read_text())


@pytest.mark.parametrize("stage", ["extract_for_training", "build_vocab", "train"])
@pytest.mark.slow
def test_a_run_keeps_to_its_own_data_whatever_another_does_meanwhile(dataset, trained_once, monkeypatch, stage):
    real = getattr(run_command, stage)

    def then_another_run(*arguments, **options):
        result = real(*arguments, **options)
        monkeypatch.setattr(run_command, stage, real)
        cli("run", make_other(), "--name=b", "-j1", *TINY)
        return result

    monkeypatch.setattr(run_command, stage, then_another_run)
    result = cli_json("run", dataset, "--name=a", "-j1", "--device=cpu", *TINY)
    assert (result["evaluate"]["dataset"], result["evaluate"]["clips"]) == ("data", 4)
    assert (record_of("a")["training_clips"], record_of("b")["training_clips"]) == (36, 20)
    assert (RUNS / "a/metrics.jsonl").read_text() == (trained_once / RUNS / "tiny/metrics.jsonl").read_text()
    assert set(states().values()) == {"fresh"}


def test_one_run_reads_its_dataset_and_its_index_once(trained, monkeypatch):
    reads, read_corpus, read_columns = Counter(), scanning.read_corpus, feature_store.read_columns
    monkeypatch.setattr(scanning, "read_corpus", lambda *given: reads.update(["corpus"]) or read_corpus(*given))

    def counting(path, names=None):
        reads["index"] += names is None
        return read_columns(path, names)

    monkeypatch.setattr(feature_store, "read_columns", counting)
    cli("run", "data", "--name=new", *TINY)
    assert reads == {"corpus": 1, "index": 1}


def switch_and_return():
    cli("extract", make_other(), "-j1")
    cli("prune", "--yes")


def add_clips():
    write_sound(Path("data/development/new.wav"), 99)
    replace_text(Path("data/clotho_captions_development.csv"), "d0.wav", "new.wav,A gong.,A gong rings.\nd0.wav")


def other_settings_last():
    cli("extract", "--set=n_mels=16", code=0 if Path("data/development").exists() else 1)
    cli("prune", "--yes")


def move_the_dataset():
    Path("data").rename("moved")
    return "moved"


def read_other_columns():
    cli("extract", "data", "--caption-column=caption_1")
    shutil.rmtree(datasets()[1].home)


@pytest.mark.parametrize("gone", ["development/d1*.wav", "*/*.wav"])
@pytest.mark.parametrize(
    "meanwhile", [None, switch_and_return, add_clips, other_settings_last, move_the_dataset, read_other_columns]
)
def test_a_listed_clip_whose_file_is_gone_keeps_its_features(dataset, gone, meanwhile):
    counts(dataset, "-j1")
    before, paths = stored(), list(dataset.glob(gone))
    for path in paths:
        path.unlink()
    if gone == "*/*.wav":
        shutil.rmtree(dataset / "development")
    result = cli_json("extract", (meanwhile and meanwhile()) or dataset)
    assert (result["reused"], result["gone"], result["missing"]) == (43, len(paths), 0)
    assert f"Keeping the features of {len(paths)} clips" in cli("extract").stderr
    cli("prune", "--yes")
    assert stored().items() >= before.items()


def test_a_run_stays_fresh_without_its_audio_but_a_clip_that_is_no_longer_listed_goes(trained):
    Path("data/development/d0.wav").unlink()
    assert set(states().values()) == {"fresh"}
    assert "already finished" in cli("run", "data", "--name=tiny").stdout
    table = Path("data/clotho_captions_development.csv")
    write_rows(table, [row for row in read_rows(table) if row[0] != "d0.wav"])
    cli("extract")
    assert "1 clip that no dataset has" in cli("prune", "--yes").stdout


def test_a_gone_clip_may_move_to_another_split(here):
    counts(make_other(), "-j1")
    before = stored()["development", "d0.wav"]
    Path("other/d0.wav").unlink()
    replace_text(Path("other/list.csv"), "d0.wav,development", "d0.wav,evaluation")
    assert counts() == (0, 25, 0, 0)
    assert stored()["evaluation", "d0.wav"] == before


def test_a_missing_file_never_takes_the_features_of_its_namesake_in_another_dataset(dataset):
    counts(dataset, "-j1")
    (make_other() / "d0.wav").unlink()
    assert counts("other", "-j1") == (24, 0, 1, 0)


def test_the_same_table_over_other_audio_is_another_dataset_even_if_the_first_is_gone(dataset):
    counts(dataset, "-j1")
    before = stored()
    write_sound(dataset.rename("noisy") / "development/d0.wav", 999)
    assert counts("noisy") == (1, 42, 0, 0)
    assert "Nothing to free" in cli("prune", "--yes").stdout
    assert {clip: each.tobytes() for clip, each in features_of(datasets()[1]).items()} == before


def make_twin(folder):
    """The names and captions of `make_clotho`, over other sounds. Its first file is missing."""
    for seed, path in enumerate(sorted(make_clotho(Path(folder)).glob("*/*.wav"))):
        write_sound(path, 700 + seed)
    Path(folder, "development/d0.wav").unlink()


def test_a_link_that_leads_elsewhere_now_names_another_dataset(dataset):
    Path("current").symlink_to(dataset)
    counts("current", "-j1")
    shutil.rmtree(dataset / "development")
    make_twin("twin")
    Path("current").unlink()
    Path("current").symlink_to("twin")
    assert counts("current", "-j1") == (42, 0, 1, 0)
    assert "Nothing to free" in cli("prune", "--yes").stdout


def test_moved_artifacts_do_not_take_a_stranger_beside_them_for_their_dataset(trained):
    make_twin("elsewhere/data")
    Path("artifacts").rename("elsewhere/artifacts")
    status = cli_json("status", "--artifacts=elsewhere/artifacts")
    assert (status["dataset"], {stage["state"] for stage in status["stages"]}) == (str(trained / "data"), {"fresh"})


def test_features_survive_a_clip_being_unlisted_for_a_while_or_its_file_being_emptied(dataset):
    counts(dataset, "-j1")
    before, table = stored(), dataset / "clotho_captions_evaluation.csv"
    shutil.rmtree(dataset / "evaluation")
    table.rename("away.txt")
    (dataset / "development/d0.wav").write_bytes(b"")
    assert counts(code=1) == (0, 38, 0, 1)
    Path("away.txt").rename(table)
    assert counts(code=1) == (0, 42, 0, 1)
    cli("prune", "--yes")
    (dataset / "development/d0.wav").unlink()
    assert counts() == (0, 43, 0, 0)
    assert stored() == before


def test_a_copy_or_another_audio_folder_keeps_the_features_of_a_gone_clip(here):
    Path("tables").mkdir()
    shutil.move(make_other() / "list.csv", "tables")
    counts("tables", "--audio-dir=other", "-j1")
    (shutil.copytree(Path("other"), Path("copy")) / "d0.wav").unlink()
    assert counts("tables", "--audio-dir=copy") == (0, 25, 0, 0)
    shutil.rmtree("copy")
    assert counts("tables") == (0, 25, 0, 0)


def test_datasets_of_one_name_are_told_apart(trained):
    cli("run", "data", "--caption-column=caption_1", "--name=one", *TINY)
    cli("report", "--audio=none")
    cli("export", "--run=tiny", "-o", "out")
    assert Path("out/README.md").read_text().count("On 4 clips") == 2
    assert "another dataset" not in cli("evaluate", "data", "--run=tiny").stderr


def test_a_run_without_a_record_is_not_resumed_on_a_guess(trained):
    (RUNS / "tiny/resume.pt").unlink()
    (RUNS / "tiny/run.json").unlink()
    cli("extract", make_other(), "-j1")
    assert "name the run's dataset" in cli("train", "--name=tiny", "--restart", code=1).stderr


def test_damage_to_a_shard_costs_no_other_clip_whose_file_is_gone(dataset):
    counts(dataset, "-j1")
    before, shard = stored(), max(Path("artifacts").glob("features/*/shards/*"), key=lambda path: path.stat().st_size)
    for path in dataset.glob("*/*.wav"):
        path.unlink()
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    assert counts("--verify") == (0, 42, 1, 0)
    assert stored().items() < before.items()


def test_a_base_stays_fresh_for_its_own_data_and_only_the_truth_is_told_of_it(trained):
    cli("run", make_other(), "--init=tiny", "--set=steps=2", "-j1")
    assert set(states().values()) == {"fresh"}
    assert "Run `" not in cli("status").stdout
    cli("report", "--audio=none", "--split=development")
    page = Path("artifacts/report.html").read_text()
    assert "It was trained on another dataset, data." in page
    assert page.count("was trained on the audio of 20 clips") == 1  # of the tuned run
    cli("export", "--run=tiny", "-o", "out")
    card = Path("out/README.md").read_text()
    assert "| Training data | data |\n| Splits | development |\n| Clips | 36 |" in card
    assert "On 4 clips of the split 'evaluation' of data:" in card
    assert "'development' of other, but it was trained on another dataset, data:" in card
    assert "which it was trained on" not in card
    assert set(states().values()) == {"fresh"}


def test_scores_on_another_dataset_are_kept_beside_the_runs_own(trained):
    own = {path: path.read_bytes() for path in (RUNS / "tiny/evaluations").iterdir()}
    cli("extract", make_other(), "-j1")
    result = cli("evaluate", "--run=tiny")
    assert "on 'evaluation' of other:" in result.stdout
    assert f"`aacpipe evaluate {trained / 'data'} --run=tiny`" in result.stderr
    assert own == {path: path.read_bytes() for path in own}
    assert states()["evaluate tiny on evaluation"] == states()["evaluate tiny on evaluation of other"] == "fresh"
    assert cli_json("evaluate", "data", "--run=tiny")["clips"] == 4


def test_copies_of_training_audio_in_another_dataset_are_warned_of(trained):
    shutil.copy("data/development/d5.wav", make_other() / "d24.wav")
    cli("extract", "other", "-j1")
    assert "trained on the audio of 1 clip" in cli("evaluate", "--run=tiny").stderr


@pytest.mark.slow
def test_going_back_to_a_dataset_finds_its_columns_its_run_and_its_scores(dataset, monkeypatch):
    first = cli_json("run", make_other(column="heard"), "--caption-column=heard", "-j1", *TINY)
    second = cli_json("run", dataset, "-j1", *TINY)
    monkeypatch.delattr("aacpipe.model.adapting.phases.fit")
    monkeypatch.delattr("aacpipe.model.commands.evaluate.evaluate")
    for path, then in [("other", first), (dataset, second), ("other", first)]:
        now = cli_json("run", path, *TINY)
        assert (now["train"], now["evaluate"], now["build-vocab"]["rebuilt"]) == (
            then["train"],
            then["evaluate"],
            False,
        )
    assert len(list(RUNS.iterdir())) == 2


@pytest.mark.slow
def test_a_run_resumes_on_its_own_dataset_and_with_its_own_columns(trained):
    cli("train", "--name=half", "--max-steps=4", "--device=cpu", *TINY)
    cli("run", "data", "--caption-column=caption_1", "--name=one", *TINY)
    assert "Resuming from step 4" in cli("run", "data", "--name=half", "--max-steps=8").stderr
    cli("run", make_other(), "--name=b", "-j1", *TINY)
    assert "This takes data" in cli("train", "--name=half", "--device=cpu").stderr
    assert (RUNS / "half/metrics.jsonl").read_text() == (RUNS / "tiny/metrics.jsonl").read_text()
    assert "other data" in cli("train", "other", "--name=half", code=1).stderr


def test_the_usual_places_show_the_dataset_last_used(trained, monkeypatch):
    def shown():
        with (
            h5py.File(next(Path().glob("artifacts/features/*/index.h5"))) as index,
            h5py.File("artifacts/text/tables.h5") as text,
        ):
            return len(index["name"]), len(text["clip_name"]), len(aacpipe.open_features())

    cli("extract", make_other(), "-j1")
    cli("build-vocab")
    assert shown() == (25, 25, 25)
    cli("build-vocab", "data")
    assert shown() == (43, 43, 43)


def test_a_moved_dataset_is_the_same_one(trained):
    Path("data").rename("moved")
    assert "already finished" in cli("run", "moved", "--name=tiny").stdout
    assert [each.name for each in datasets()] == ["moved"]
    replace_text(Path("moved/clotho_captions_development.csv"), "A dog", "One dog")
    assert states()["train tiny"] == "stale"


def test_references_are_the_same_with_and_without_the_dataset(dataset):
    replace_text(dataset / "clotho_captions_evaluation.csv", "A dog barks.", "?!")
    with_it = cli_json("run", dataset, "-j1", *TINY)["evaluate"]
    shutil.rmtree(dataset)
    assert cli_json("evaluate", "--run=model1") == with_it


def test_statistics_are_those_of_the_training_clips_and_need_no_frame_read(here, monkeypatch):
    counts(make_clotho(here / "data", development=20), "-j1")
    make_clotho(here / "data", development=30)
    cli("extract")
    cli("build-vocab")
    with monkeypatch.context() as patch:
        patch.delattr(ShardFolder, "_frames")
        data = TrainingData.read(Workspace().dataset(), Config())
        mean, deviation = data.feature_statistics()
    frames = np.concatenate([data.features.frames(clip) for clip in data.training]).astype(np.float64)
    assert len(data.training) == 27
    np.testing.assert_allclose(mean, frames.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(deviation, np.maximum(frames.std(axis=0), 1), rtol=1e-9)
