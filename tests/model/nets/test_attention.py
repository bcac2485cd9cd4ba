from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from factories import TINY, cli, cli_json, read_rows, write_rows
from scripted import Scripted, best

import aacpipe
from aacpipe.model.config.settings import DecodingSettings, LossSettings, NetworkSettings
from aacpipe.model.inference.architectures import WholeClips
from aacpipe.model.nets import attention
from aacpipe.model.nets.attention import AttentionCaptioner
from aacpipe.model.nets.losses import tagging_loss
from aacpipe.model.nets.network import Batch, Sizes
from aacpipe.model.report.content import read_curves
from aacpipe.model.training import validation
from aacpipe.model.training.batches import stack_padded
from aacpipe.model.training.optimisation import Muon, orthogonalised
from aacpipe.pipeline.text.vocabulary import BOS

SETTINGS = NetworkSettings(architecture="attention", conv_channels=2, hidden=16, encoder_layers=2)
COMPACT = ["--preset=compact", "--device=cpu", *TINY]


def network_and_clips(*lengths, is_spectrogram=True):
    torch.manual_seed(0)
    network = AttentionCaptioner(SETTINGS, Sizes((3, 8), words=7, keywords=3), is_spectrogram=is_spectrogram).eval()
    return network, [np.random.default_rng(n).normal(0, 5, (n, 3, 8)).astype("f4") for n in lengths]


@torch.inference_mode()
def test_neither_padding_nor_later_words_nor_other_captions_change_an_output():
    network, clips = network_and_clips(3, 20, is_spectrogram=False)
    inputs = torch.randint(4, 7, (2, 3, 6))
    together = network.next_words(*stack_padded(clips, 25), inputs)
    alone = network.next_words(*stack_padded(clips[:1], 3), inputs[:1, 2:, :4])
    torch.testing.assert_close(alone[0, 0], together[0, 2, :4])


@torch.inference_mode()
@pytest.mark.parametrize("is_spectrogram", [True, False])
def test_batched_and_cached_decoding_equals_reading_each_caption_from_its_start(is_spectrogram):
    network, clips = network_and_clips(90, 1, 17, 40, is_spectrogram=is_spectrogram)

    def rule(index, words):
        clip = stack_padded([clips[index]], len(clips[index]))
        return network.next_words(*clip, torch.tensor([[[BOS, *words]]]))[0, 0, -1].numpy()

    settings = DecodingSettings(beam=3, length_penalty=0.5)
    batched, plain = (best(decoder, 4, settings, 6) for decoder in (WholeClips(network, clips), Scripted(rule, 4)))
    assert [found.tokens for found in batched] == [found.tokens for found in plain]
    assert [found.score for found in batched] == pytest.approx([found.score for found in plain], abs=1e-5)


@torch.inference_mode()
@pytest.mark.parametrize("frames", [64, 65, 77, 200])
def test_convolving_a_long_clip_in_pieces_changes_nothing(frames, monkeypatch):
    network, [clip] = network_and_clips(frames)
    whole = network.front(torch.from_numpy(clip)[None])
    monkeypatch.setattr(attention, "_FRAMES_AT_ONCE", 32)
    torch.testing.assert_close(network.front(torch.from_numpy(clip)[None]), whole)


def test_every_frame_of_a_long_clip_is_heard():
    network, [clip] = network_and_clips(5_003)
    features = torch.from_numpy(clip)[None].requires_grad_()
    network.next_words(features, torch.tensor([len(clip)]), torch.tensor([[[BOS]]]))[..., 4].sum().backward()
    assert all(step.any() for step in features.grad[0].split(8))


def test_the_tagging_loss_is_for_each_present_keyword_and_skips_those_without_labels():
    logits, present = torch.tensor([[0.0, 0.0, 0.0, 50.0]]), torch.tensor([[1.0, 0.0, 1.0]])
    loss = tagging_loss(logits, present, torch.ones(1))
    assert loss.item() == pytest.approx(3 * np.log(2) / 2)


@pytest.mark.parametrize("shape", [(8, 40), (8, 9)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalised(left[None] * torch.logspace(1, -1, 8) @ right)[0] @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.25


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_muon_takes_the_steps_of_torchs():
    torch.manual_seed(0)
    start = torch.randn(6, 20)
    ours, theirs = start.clone(), start.clone()
    optimizers = Muon([ours], 0.1), torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, 6, 20):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.1
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # theirs computes in bf16


@pytest.mark.slow
def test_the_model_is_the_moving_average_of_the_weights(trained):
    states = []
    for step in (40, 41):
        cli(
            "train",
            *COMPACT,
            "--set=steps=60",
            "--set=validate_every=99",
            "--set=averaged_steps=4",
            f"--max-steps={step}",
        )
        states.append(torch.load("artifacts/runs/compact/resume.pt"))
    kept = torch.load("artifacts/runs/compact/model.pt")["weights"]
    for name in ("output.weight", "front.blocks.0.norm.running_var"):
        torch.testing.assert_close(kept[name], 0.75 * states[0]["average"][name] + 0.25 * states[1]["weights"][name])
        assert not kept[name].equal(states[1]["weights"][name])


def test_it_trains_in_bf16_without_keywords_and_joins_the_papers_network_in_an_ensemble(trained):
    cli("run", "data", *COMPACT, "--set=precision=bf16", "--set=min_keyword_count=999", "--set=hpss=false")
    assert "keywords:  none" in cli("caption", "data/evaluation/e0.wav", "--run=compact", "--keywords=2").stdout
    both = cli_json("caption", "data/evaluation/e0.wav", "--run=compact", "--run=tiny", "--keywords=2")
    assert both["keywords"] == cli_json("caption", "data/evaluation/e0.wav", "--run=tiny", "--keywords=2")["keywords"]


@pytest.mark.slow
def test_compact_learns_the_order_of_sounds(here):
    random, time = np.random.default_rng(0), np.arange(22_050) / 22_050
    sounds = {
        "hum": lambda: np.sin(2 * np.pi * random.uniform(150, 250) * time),
        "hiss": lambda: random.random(22_050) - 0.5,
    }
    sounds["whistle"] = lambda: np.sin(2 * np.pi * random.uniform(3000, 4000) * time)
    rows = []
    for index in range(75):
        order = random.permutation(list(sounds))[: 1 + index % 3]
        soundfile.write(f"{index}.wav", 0.3 * np.concatenate([sounds[name]() for name in order]), 22_050)
        rows.append([f"{index}.wav", " then ".join(order), "train" if index < 60 else "test" if index < 72 else "val"])
    write_rows(here / "captions.csv", [["file_name", "caption", "split"], *rows])
    small = [
        "conv_channels=4",
        "hidden=32",
        "decoder_layers=1",
        "steps=250",
        "validate_every=250",
        "learning_rate=0.01",
    ]
    cli("run", "captions.csv", "--preset=compact", "--device=cpu", *(f"--set={setting}" for setting in small))
    said = dict(read_rows(here / "artifacts/runs/compact/evaluations/test.csv"))
    assert sum(said[name] == caption for name, caption, _ in rows[60:72]) >= 11
    assert aacpipe.load("compact").caption("71.wav") == said["71.wav"]
    heard = cli_json("caption", "60.wav", "--run=compact", "--keywords=3")["keywords"]["60.wav"]
    assert [keyword for keyword, probability in heard.items() if probability > 0.5] == [rows[60][1]]


def test_the_gradients_in_bf16_follow_those_in_float32():
    torch.manual_seed(0)
    settings = NetworkSettings(architecture="attention", conv_channels=8, hidden=32, dropout=0.0)
    network = AttentionCaptioner(settings, Sizes((3, 16), words=20, keywords=3), is_spectrogram=True)
    words, keywords, shares = torch.randint(4, 20, (6, 2, 7)), torch.rand(6, 3).round(), torch.rand(6)
    features, frames = torch.randn(6, 40, 3, 16), torch.tensor([40, 40, 33, 20, 9, 9])
    batch = Batch(features, frames, words[..., :-1], words[..., 1:], frames, keywords, keywords, shares, shares)
    full, half = (
        torch.autograd.grad(network(batch, 0, None, LossSettings(), bf16=bf16)["loss"], network.parameters())
        for bf16 in (False, True)
    )
    for (name, _), exact, rounded in zip(network.named_parameters(), full, half, strict=True):
        assert 0 < (exact - rounded).norm() < (0.3 if name.startswith("front") else 0.1) * exact.norm(), name


def test_a_model_that_is_chosen_by_its_loss_is_decoded_only_at_the_end(trained, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 1.0])
    monkeypatch.setattr(validation, "token_figures", lambda *_: (next(losses), 50.0))
    best = cli_json("train", *COMPACT, "--set=steps=3", "--set=validate_every=1")["best"]
    curves = read_curves(Path("artifacts/runs/compact/metrics.jsonl"))
    assert [[step for step, _ in curves[f"validation_{name}"]] for name in ("word_loss", "cider_d")] == [[1, 2, 3], [3]]
    assert best["step"] == 2
    assert best["cider_d"] == pytest.approx(cli_json("evaluate", "--run=compact", "--split=validation")["cider_d"])
