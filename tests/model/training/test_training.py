import json
import shutil
import sys
from itertools import product
from pathlib import Path

import pytest
import torch
from factories import TINY, cli, cli_json, config_of, finish, make_clotho, replace_text, spawn, states, write_sound

import aacpipe
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.runs.metrics import read_metrics
from aacpipe.model.runs.record import Validation
from aacpipe.model.training import loop
from aacpipe.model.training.batches import CropBatches
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.model.training.learner import Learner, Start
from aacpipe.pipeline.base.errors import explaining_memory
from aacpipe.pipeline.workspace.workspace import Workspace

ON_CPU = [*TINY, "--device=cpu"]


def stored(run, file="model.pt"):
    return torch.load(Path("artifacts/runs", run, file))


def same_weights(a, b, file="model.pt"):
    ours, theirs = stored(a, file)["weights"], stored(b, file)["weights"]
    return all(ours[name].equal(theirs[name]) for name in ours)


@pytest.mark.slow
def test_the_seed_decides_the_result(trained):
    cli("train", "--name=again", *ON_CPU)
    cli("train", "--name=other", "--seed=1", *ON_CPU)
    assert same_weights("tiny", "again")
    assert not same_weights("tiny", "other")


@pytest.mark.slow
def test_a_run_in_pieces_ends_bit_identical(trained):
    assert cli_json("train", "--name=pieces", "--max-steps=3", *ON_CPU)["step"] == 3
    assert states()["train pieces"] == "unfinished"
    assert aacpipe.load("pieces").caption("data/evaluation/e0.wav")
    cli("train", "--name=pieces", "--max-steps=9", *ON_CPU)
    assert "Resuming from step 9" in cli("train", "--name=pieces", "--device=cpu").stderr
    assert same_weights("tiny", "pieces")
    assert same_weights("tiny", "pieces", "resume.pt")
    whole, pieces = (read_metrics(Path("artifacts/runs", run, "metrics.jsonl")) for run in ("tiny", "pieces"))
    assert [entry for entry in pieces if "loss" in entry] == [entry for entry in whole if "loss" in entry]


@pytest.mark.slow
def test_so_does_one_with_muon_averaging_and_augmentation_and_tensorboard_sees_each_step_once(trained):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    cli("train", "--preset=compact", *ON_CPU)
    cli("train", "--preset=compact", "--name=pieces", "--max-steps=5", *ON_CPU)
    shutil.copy("artifacts/runs/pieces/resume.pt", "earlier.pt")
    cli("train", "--name=pieces", "--max-steps=7", "--device=cpu")
    shutil.copy("earlier.pt", "artifacts/runs/pieces/resume.pt")  # as after a kill
    cli("train", "--name=pieces", "--device=cpu")
    assert same_weights("compact", "pieces")
    assert same_weights("compact", "pieces", "resume.pt")

    events = accumulator.EventAccumulator("artifacts/runs/pieces/tensorboard").Reload()
    logged = [entry["loss"] for entry in read_metrics(Path("artifacts/runs/compact/metrics.jsonl")) if "loss" in entry]
    assert [event.value for event in events.Scalars("training/loss")] == pytest.approx(logged)
    assert events.Scalars("validation/cider_d")[-1].step == 12


@pytest.mark.parametrize("missing", ["tensorboard", "tensorboard.compat.proto.event_pb2"])
def test_training_does_without_a_missing_or_broken_tensorboard(trained, monkeypatch, missing):
    pytest.importorskip("tensorboard")
    monkeypatch.setitem(sys.modules, missing, None)
    assert ("TensorBoard" in cli("train", "--name=plain", *ON_CPU).stderr) == (missing != "tensorboard")
    assert not Path("artifacts/runs/plain/tensorboard").exists()


def test_the_logged_total_is_the_papers_weighted_sum(trained):
    cli("train", "--name=w", "--preset=model1-param2", "--set=keyword_decay=0.1", *ON_CPU)
    steps = [entry for entry in read_metrics(Path("artifacts/runs/w/metrics.jsonl")) if "loss" in entry]
    assert [entry["step"] for entry in steps] == list(range(1, 13))
    for entry in steps:
        keywords = 0.9 ** (entry["step"] - 1) * (entry["caption_keyword_loss"] + 0.8 * entry["meta_keyword_loss"])
        others = entry["word_loss"] + 0.01 * entry["length_loss"] + entry["cooccurrence_loss"]
        assert entry["loss"] == pytest.approx(keywords + others, abs=1e-5)


@pytest.mark.parametrize(("select_by", "best_step"), [("cider_d", 8), ("word_loss", 4)])
@pytest.mark.slow
def test_the_model_is_the_best_on_validation_not_the_last(trained, monkeypatch, select_by, best_step):
    results = {4: (0.2, 1.0), 8: (0.5, 2.0), 12: (0.5, 3.0)}
    monkeypatch.setattr(loop, "validate", lambda model, data, batches, step, decodes: Validation(step, *results[step]))
    options = [f"--set=select_by={select_by}", *ON_CPU]
    assert cli_json("train", "--name=whole", *options)["best"]["step"] == best_step
    cli("train", "--name=stopped", f"--max-steps={best_step}", *options)
    assert same_weights("whole", "stopped")
    assert not same_weights("whole", "stopped", "resume.pt")


@pytest.mark.parametrize("preset", [f"model{n}{form}" for n, form in product(range(1, 7), ["", "-single", "-param2"])])
@pytest.mark.slow
def test_every_preset_trains_and_decodes(trained, preset):
    assert cli_json("train", "--preset", preset, "--max-steps=2", "--set=batch_size=2")["step"] == 2
    words = aacpipe.load(preset).caption("data/evaluation/e3.wav").split()
    assert words
    assert set(words) <= set(stored(preset)["words"][4:])


def test_bf16_follows_float32_closely(trained):
    cli("train", "--name=half", "--set=precision=bf16", "--max-steps=2", *ON_CPU)
    full, half = (read_metrics(Path("artifacts/runs", run, "metrics.jsonl"))[1]["loss"] for run in ("tiny", "half"))
    assert half != full
    assert half == pytest.approx(full, rel=0.02)


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
def test_a_run_moves_between_gpu_and_cpu(trained):
    for device, step in [("auto", 4), ("cpu", 8), ("auto", 12)]:
        assert cli_json("train", "--name=gpu", f"--device={device}", f"--max-steps={step}", *TINY)["step"] == step
    clip = "data/evaluation/e3.wav"
    assert aacpipe.load("gpu", device="cpu").caption(clip) == aacpipe.load("gpu").caption(clip)


def test_a_missing_or_stale_stage_gets_the_command_to_run(dataset):
    message = cli("train", code=1).stderr
    assert "`aacpipe extract DATASET`" in message
    assert "`aacpipe build-vocab DATASET`" in message
    cli("extract", dataset)
    cli("build-vocab")
    assert f"`aacpipe extract {dataset} --set n_mels=32`" in cli("train", "--set=n_mels=32", code=1).stderr
    replace_text(dataset / "clotho_captions_development.csv", "A dog", "One dog")
    message = cli("train", code=1).stderr
    assert f"1 clip (development/d0.wav). Run `aacpipe build-vocab {dataset}`" in message
    assert "extract" not in message


@pytest.mark.slow
def test_training_needs_no_dataset_and_no_audio_or_language_package(trained):
    shutil.rmtree("data")
    absent = ["librosa", "soundfile", "soxr", "nltk", "lemminflect", "joblib"]
    without_them = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    finish(spawn("train", "--name=elsewhere", *ON_CPU, before=without_them))
    assert same_weights("tiny", "elsewhere")
    assert json.loads(finish(spawn("evaluate", "--run=elsewhere", "--json", before=without_them))[0])["clips"] == 4


def test_artifacts_of_two_datasets_are_not_mixed_up_without_either(trained):
    cli("build-vocab", make_clotho(trained / "other", audio=False, development=50))
    shutil.rmtree("other")
    assert "'extract' is missing" in cli("train", *ON_CPU, code=1).stderr


def test_a_finished_run_is_kept_unless_the_user_says_otherwise(trained):
    model = Path("artifacts/runs/tiny/model.pt").read_bytes()
    assert "already finished" in cli("train", "--name=tiny", *ON_CPU).stdout
    assert "training.seed was 0, now 1" in cli("train", "--name=tiny", "--seed=1", code=1).stderr
    write_sound(trained / "data/development/d0.wav", seed=999)
    cli("extract")
    assert "other data: the audio" in cli("train", "--name=tiny", code=1).stderr
    assert Path("artifacts/runs/tiny/model.pt").read_bytes() == model
    cli("train", "--name=tiny", "--restart")
    assert Path("artifacts/runs/tiny.old-1/model.pt").read_bytes() == model
    assert not same_weights("tiny", "tiny.old-1")


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(trained, monkeypatch):
    healthy = CropBatches.training_batch

    def poisoned(self, step, group):
        [batch] = healthy(self, step, group)
        return [batch._replace(features=batch.features * torch.nan) if step == 6 else batch]

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(CropBatches, "training_batch", poisoned)
        assert "not finite at step 7" in cli("train", "--name=nan", *ON_CPU, code=1).stderr
    assert "diverged at step 7" in cli("status").stdout
    assert stored("nan", "resume.pt")["step"] == 6
    cli("train", "--name=nan", *ON_CPU)
    assert same_weights("tiny", "nan")


def test_without_a_validation_split_some_clips_are_held_out(here):
    result = cli_json("run", make_clotho(here / "data", development=40), *TINY)
    assert (result["evaluate"]["split"], result["evaluate"]["clips"]) == ("held-out", 4)
    assert json.loads(Path("artifacts/runs/model1/run.json").read_text())["training_clips"] == 36


def test_a_dataset_too_small_for_keywords_still_trains(here):
    result = cli("run", make_clotho(here / "data", development=1), "--set=min_word_count=1", *TINY)
    assert "No keyword is frequent enough" in result.stderr
    assert "validation has to use the training clip" in result.stderr


def test_pooling_warns_when_training_and_when_scoring(trained):
    assert "Training on 'evaluation'" in cli("train", "--preset=model1-pooled", *TINY).stderr
    assert "its scores are too high" in cli("evaluate", "--run=model1-pooled").stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--name=../up", "can't name a run"),
        ("--device=tpu", "no device 'tpu'"),
        ("--set=splits=trian", "no captioned split"),
    ],
)
def test_wrong_options_are_explained(trained, option, message):
    assert message in cli("train", option, code=1).stderr


def test_a_restart_that_cannot_begin_leaves_the_run_in_place(trained):
    cli("train", "--name=tiny", "--restart", "--device=tpu", code=1)
    assert states()["train tiny"] == "fresh"


def test_a_damaged_model_is_stale_and_comes_back_from_the_resume_file(trained):
    shutil.copytree("artifacts/runs/tiny", "artifacts/runs/copy")
    Path("artifacts/runs/tiny/model.pt").write_bytes(b"junk")
    assert states()["train tiny"] == "stale"
    cli("train", "--name=tiny")
    assert states()["train tiny"] == "fresh"
    assert same_weights("tiny", "copy")


def test_the_same_command_resumes_after_the_tables_were_built_another_way(trained):
    command = ["run", "data", "--preset=model2", *TINY]
    cli(*command, "--max-steps=2")
    cli("build-vocab", "--set=min_word_count=30")
    assert "Resuming from step 2" in cli(*command).stderr


def test_a_step_in_parts_has_the_gradient_of_the_whole_batch(learned, monkeypatch):
    learned("translation")
    plain = "dropout=0", "input_dropout=0", "normalisation=sentences", "optimizer=sgd", "word_replacement=0", "hidden=8"
    config, weights = config_of(TrainRequest("cfe-translation", assignments=(*plain, "batch_size=8"))), []
    for limit, parts in ((1 << 16, 1), (1, 8)):
        monkeypatch.setattr("aacpipe.model.training.batches._FRAMES_A_BATCH", limit)
        learner = Learner(
            Start.untrained(config, TrainingData.read(Workspace().dataset(), config)), torch.device("cpu"), Group()
        )
        monkeypatch.setattr(learner._optimisation, "apply_gradients", lambda *_: None)
        batch = learner.batches.training_batch(learner.step, learner.group)
        assert len(batch) == parts
        learner.learn_from(batch)
        weights.append([each.grad for each in learner.network.parameters()])
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"),
        MemoryError(),
    ],
)
@pytest.mark.parametrize(
    ("place", "command"),
    [
        ("training.learner.Learner.learn_from", "train --name=new"),
        ("training.validation._token_sums", "train --name=new"),
        ("inference.captioner.beam_search", "evaluate --run=tiny"),
    ],
)
def test_out_of_memory_is_one_message_wherever_it_happens(trained, monkeypatch, error, place, command):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(f"aacpipe.model.{place}", fail)
    told = cli(*command.split(), *(TINY if "train" in command else []), code=1).stderr
    assert f"Error: {'This machine' if isinstance(error, MemoryError) else 'The GPU'} is out of memory." in told


def test_the_cpus_allocator_is_understood_and_other_errors_pass():
    with pytest.raises(aacpipe.AacpipeError, match="This machine is out of memory"), explaining_memory(""):
        torch.empty(1 << 50)
    with pytest.raises(RuntimeError, match="size"), explaining_memory(""):
        torch.ones(2) + torch.ones(3)


def test_patience_stops_a_run_that_no_longer_improves_wherever_it_was_interrupted(trained, monkeypatch):
    losses = {2: 3.0, 4: 2.0, 6: 2.5, 8: 2.1, 10: 1.0}
    monkeypatch.setattr(loop, "validate", lambda *given, **_: Validation(given[-1], 0.0, losses.get(given[-1], 2.2)))
    patient = *ON_CPU, "--set=validate_every=2", "--set=patience=2"
    cli("train", "--name=resumed", "--max-steps=7", *patient)
    for name in ("straight", "resumed"):
        result = cli_json("train", f"--name={name}", *patient)
        assert (result["step"], result["best"]["step"], result["finished"], result["stopped_early"]) == (
            8,
            4,
            True,
            True,
        )
    assert same_weights("straight", "resumed")
    assert "already finished (stopped early, at step 8)" in cli("train", "--name=straight").stdout
    assert states()["train straight"] == "fresh"
    Path("artifacts/runs/straight/model.pt").unlink()
    assert cli_json("train", "--name=straight")["step"] == 8
    assert same_weights("straight", "resumed")
