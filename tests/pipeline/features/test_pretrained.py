import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from encoders import save_encoder, transformers
from factories import TINY, cli, cli_json, counts, finish, make_clotho, read_rows, spawn, write_sound

import aacpipe
from aacpipe.pipeline.audio.decoding import audio_from_samples
from aacpipe.pipeline.base.errors import InputError
from aacpipe.pipeline.features import encoders as embeddings
from aacpipe.pipeline.features.encoder_files import RECOMMENDED_ENCODER
from aacpipe.pipeline.features.extractors import extractor_for
from aacpipe.pipeline.features.pretrained import Pretrained

PRETRAINED = ["--preset=pretrained", "--device=cpu", *TINY]
FAMILIES = ["ast", "clap", "fused clap", "whisper"]


@pytest.fixture
def data(here):
    save_encoder(here / "whisper", "whisper")
    return make_clotho(here / "data", development=12, evaluation=2)


def embed(folder, samples, rate, **settings):
    extractor = extractor_for(Pretrained(f"hf:{folder}", **settings).pinned(), "cpu")
    return extractor.from_audio(audio_from_samples(samples, rate))


def noise(seconds, rate):
    return np.random.default_rng(0).normal(0, 0.1, round(seconds * rate)).astype("f4")


@torch.inference_mode()
def test_whispers_embeddings_are_the_means_of_its_own_hidden_states(tmp_path):
    model, processor = save_encoder(tmp_path, "whisper")
    samples = noise(2, 16_000)
    states = model.model.encoder(
        **processor(samples, sampling_rate=16_000, return_tensors="pt"), output_hidden_states=True
    )
    expected = torch.stack(states.hidden_states[1:], dim=2)[0].unflatten(0, (5, 20)).mean(1)
    np.testing.assert_allclose(embed(tmp_path, samples, 16_000, frame_seconds=0.4), expected, atol=1e-5)


@torch.inference_mode()
def test_asts_embeddings_are_the_means_of_its_columns_of_patches_without_the_padding(tmp_path):
    model, processor = save_encoder(tmp_path, "ast")
    samples = noise(3, 16_000)
    inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
    states = model.audio_spectrogram_transformer(**inputs, output_hidden_states=True)
    patches = torch.stack([states.hidden_states[2], states.last_hidden_state], dim=2)[0, 2:].view(3, 101, 2, 12)
    expected = patches[:, :30].mean(0).unflatten(0, (6, 5)).mean(1)
    np.testing.assert_allclose(embed(tmp_path, samples, 16_000, frame_seconds=0.5, layers=2), expected, atol=1e-5)


@torch.inference_mode()
@pytest.mark.parametrize("family", ["clap", "fused clap"])
def test_claps_embeddings_average_to_its_own_pooled_output(tmp_path, family):
    model, processor = save_encoder(tmp_path, family)
    samples = noise(10, 48_000)
    features = processor(samples, sampling_rate=48_000, return_tensors="pt").input_features
    expected = model.audio_model(features, torch.tensor([[False]])).pooler_output
    np.testing.assert_allclose(embed(tmp_path, samples, 48_000, frame_seconds=1.25).mean(0), expected, atol=1e-5)


def test_claps_audio_part_may_be_saved_alone_and_weights_in_torchs_format(tmp_path):
    model, processor = save_encoder(tmp_path / "whole", "clap")
    with_projection = transformers.ClapAudioModelWithProjection(model.config.audio_config)
    with_projection.audio_model = model.audio_model
    for name, part in {"bare": model.audio_model, "projected": with_projection, "old": model}.items():
        part.save_pretrained(tmp_path / name)
        processor.save_pretrained(tmp_path / name)
    (tmp_path / "old/model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "old/pytorch_model.bin")
    whole, *others = (
        embed(tmp_path / name, noise(1, 48_000), 48_000) for name in ("whole", "bare", "projected", "old")
    )
    np.testing.assert_allclose(others, [whole] * 3, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sound_shows_in_the_frame_of_its_time_however_long_the_recording(tmp_path, family):
    save_encoder(tmp_path, family)
    quiet = noise(23, 22_050) / 100
    loud = quiet.copy()
    loud[round(20.52 * 22_050) : round(20.76 * 22_050)] *= 300
    before, after = (embed(tmp_path, samples, 22_050) for samples in (quiet, loud))
    assert len(before) == 72  # 23 s in frames of 0.32 s
    assert abs(np.abs(after - before).sum(axis=(1, 2)).argmax() - 64) <= 1
    assert len(embed(tmp_path, quiet[:3], 22_050)) == 1


def test_samples_too_large_to_be_sound_fail_their_clip(tmp_path):
    save_encoder(tmp_path, "whisper")
    with pytest.raises(InputError, match="too large"):
        embed(tmp_path, noise(1, 16_000) * 1e30, 16_000)


def test_extraction_is_incremental_and_knows_an_encoder_by_its_content(data):
    first = cli_json("extract", data, "--features=hf:whisper")
    assert (first["extracted"], first["kind"], len(first["revision"])) == (14, f"hf:{Path.cwd() / 'whisper'}", 32)
    assert aacpipe.open_features()["development", "d0.wav"].shape == (2, 12, 4)
    write_sound(data / "development/d0.wav", seed=99)
    Path("whisper").rename("moved")
    assert counts("--features=hf:moved") == (1, 13, 0, 0)
    save_encoder(Path("moved"), "whisper", seed=1)
    changed = cli_json("extract", "--features=hf:moved")
    assert changed["extracted"] == 14
    assert changed["revision"] != first["revision"]


def test_train_takes_the_latest_embeddings_unless_a_setting_names_others(data):
    def features_of(name, *options):
        cli("train", *PRETRAINED, f"--name={name}", "--max-steps=1", *options)
        features = json.loads(Path(f"artifacts/runs/{name}/run.json").read_text())["config"]["features"]
        return Path(features["kind"]).name, features["layers"]

    save_encoder(Path("ast"), "ast")
    cli("build-vocab", data)
    assert f"--features {RECOMMENDED_ENCODER}`" in cli("train", *PRETRAINED, code=1).stderr
    for options in (["--features=hf:whisper"], ["--features=hf:ast", "--set=layers=2"], []):
        cli("extract", *options)
    assert features_of("a") == ("ast", 2)
    assert features_of("b", "--set=features.kind=hf:whisper") == ("whisper", 4)
    assert "ast --set layers=3`" in cli("train", *PRETRAINED, "--set=layers=3", code=1).stderr
    assert counts("--features=hf:whisper") == (0, 14, 0, 0)
    assert features_of("c") == ("whisper", 4)
    assert counts("--features=hf:ast") == (14, 0, 0, 0)  # `extract` takes the default layers, not the last
    assert features_of("d", "--set=layers=2") == ("ast", 2)
    assert "Resuming" in cli("train", "--name=a", "--max-steps=2").stderr
    assert "Use --preset pretrained" in cli("train", "--preset=model1", "--features=hf:ast", code=1).stderr


def test_run_extracts_and_an_export_then_needs_neither_the_artifacts_nor_the_encoder(data):
    cli("run", data, *PRETRAINED, "--features=hf:whisper")
    said = dict(read_rows(Path("artifacts/runs/pretrained/evaluations/evaluation.csv"))[1:])
    wanted = ["caption", data / "evaluation", "--alternatives=2"]
    original = cli_json(*wanted, "--run=pretrained")
    assert original["captions"] == said
    assert cli_json("report", "--audio=none")["clips"] == 2
    assert str(Path.cwd()) not in Path("artifacts/report.html").read_text()
    cli("export", "--run=pretrained", "-o", "made")
    assert str(Path.cwd()) not in Path("made/config.json").read_text() + Path("made/README.md").read_text()

    Path("whisper").rename("moved")
    embeddings._encoder.cache_clear()  # as in a new process
    assert "If it has moved" in cli(*wanted, "--run=pretrained", code=1).stderr
    cli("extract", "--features=hf:moved")
    assert cli_json(*wanted, "--run=pretrained") == original
    save_encoder(Path("moved"), "whisper", seed=1)
    embeddings._encoder.cache_clear()
    assert "has changed" in cli(*wanted, "--run=pretrained", code=1).stderr

    for folder in ("moved", "artifacts"):
        shutil.rmtree(folder)
    Path("made").rename("elsewhere")
    assert cli_json(*wanted, "--run=elsewhere") == original
    assert cli_json("run", data, "--init=elsewhere", "--max-steps=1")["train"]["run"] == "elsewhere-tuned"


@pytest.mark.slow
def test_training_on_stored_embeddings_needs_no_encoder(data):
    cli("extract", data, "--features=hf:whisper")
    cli("build-vocab")
    shutil.rmtree("whisper")
    without = "import sys; sys.modules.update(dict.fromkeys(['transformers', 'huggingface_hub', 'soundfile', 'nltk']))"
    assert "finished" in finish(spawn("train", *PRETRAINED, before=without))[0]
    assert "extra pretrained" in finish(spawn("extract", "--features=hf:some/name", before=without), code=1)[1]


@pytest.fixture
def hub(here, monkeypatch):
    """Stands in for the hub: `branches` says which commit each is at, and `requests` lists what was asked for."""

    class Hub:
        def __init__(self):
            self.branches, self.requests = {}, []

        def push(self, commit, seed):
            save_encoder(here / "server" / commit, "whisper", seed)
            self.branches["main"] = commit

        def snapshot_download(self, name, revision, allow_patterns):
            self.requests.append(name)
            commit = self.branches.get(revision or "main", revision)
            if not (commit and (here / "server" / commit).exists()):
                raise RuntimeError("404 Client Error.\nMore words")
            folder = here / "hub" / f"models--{name.replace('/', '--')}" / "snapshots" / commit
            folder.mkdir(parents=True, exist_ok=True)
            for path in (path for pattern in allow_patterns for path in (here / "server" / commit).glob(pattern)):
                shutil.copy(path, folder)
            return str(folder)

    hub = Hub()
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.snapshot_download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here / "hub"))
    return hub


def test_a_hub_name_stays_at_its_recorded_commit_until_another_revision_is_asked_for(data, hub):
    assert "can't be fetched from the Hugging Face hub (404" in cli("extract", data, "--features=hf:a/b", code=1).stderr
    hub.push("1" * 40, seed=1)
    assert cli_json("run", data, *PRETRAINED)["extract"]["kind"] == RECOMMENDED_ENCODER
    hub.push("2" * 40, seed=2)
    hub.requests.clear()
    write_sound(data / "development/d0.wav", seed=99)
    again = cli_json("extract", f"--features={RECOMMENDED_ENCODER}")
    assert (again["revision"], again["extracted"], hub.requests) == ("1" * 40, 1, [])
    newer = cli_json("extract", f"--features={RECOMMENDED_ENCODER}", "--set=revision=main")
    assert (newer["revision"], newer["extracted"]) == ("2" * 40, 14)


def test_a_branch_serves_run_and_train_and_an_exports_copy_does_not_displace_the_hub(data, hub):
    hub.push("1" * 40, seed=1)
    named = [*PRETRAINED, "--features=hf:a/b", "--set=revision=main"]
    cli("run", data, *named)
    cli("export", "--run=pretrained", "-o", "out")
    cli("run", data, "--init=out", "--max-steps=1")
    shutil.rmtree("out")
    hub.requests.clear()
    cli("train", *named, "--name=second")
    for run in ("second", "out-tuned"):
        assert cli_json("caption", data / "evaluation/e0.wav", f"--run={run}")["captions"]
    assert not hub.requests


def half_of_the_shards(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    (folder / "model.safetensors.index.json").write_text("{}")


def without_a_layer(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: value.clone() for name, value in weights.items() if "encoder.layers.1" not in name}
    safetensors.torch.save_file(kept, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no readable config.json"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'), "AST, CLAP and Whisper"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "lacks preprocessor_config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "holds no weights"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "can't be loaded"),
        (half_of_the_shards, "lacks some of its 2 files"),
        (without_a_layer, "lack parts of the Whisper encoder"),
        (shutil.rmtree, "no encoder folder"),
    ],
)
def test_a_bad_encoder_gets_a_message(data, spoil, message):
    spoil(Path("whisper"))
    assert message in cli("extract", data, "--features=hf:./whisper", code=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features=whisper"], "or hf:MODEL"),
        (["--features=hf:~nobody-at-all/model"], "no encoder folder"),
        (["--features=hf:"], "or hf:MODEL"),
        (["--features=hf:whisper", "--set=n_mels=32"], "n_mels is no setting of"),
        (["--set=layers=2"], "layers is no setting of"),
        (["--features=hf:whisper", "--set=revision=1.0"], "is a folder"),
    ],
)
def test_bad_settings_get_a_message(data, options, message):
    assert message in cli("extract", data, *options, code=1).stderr


def test_extract_says_what_an_encoder_will_cost_before_it_starts(data):
    save_encoder(Path("ast"), "ast")
    said = cli("extract", data, "--features=hf:ast").stderr
    assert re.search(r"takes [\d.]+ s here for 10 s of sound, and as long for a shorter clip.*for 14 clips", said)
    assert "shorter clip" not in cli("extract", "--features=hf:whisper").stderr
    assert "takes" not in cli("extract", "--features=hf:whisper").stderr


def test_merged_steps_are_another_set_of_the_same_shape_and_for_whisper_alone(data):
    names = [cli_json("extract", data, "--features=hf:whisper", f"--set=merged_steps={n}")["feature_set"] for n in "12"]
    plain, merged = (aacpipe.open_features(feature_set=name)["evaluation", "e0.wav"] for name in names)
    assert plain.shape == merged.shape
    assert 0 < np.abs(plain - merged).mean() < plain.std() / 2
    save_encoder(Path("ast"), "ast")
    assert "a setting of Whisper" in cli("extract", "--features=hf:ast", "--set=merged_steps=2", code=1).stderr
