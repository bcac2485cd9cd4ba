"""Learning from the captions' CIDEr-D, and the guide that steers decoding."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import TINY, cli, cli_json, make_clotho

import aacpipe
from aacpipe.model.adapting import guide, self_critical
from aacpipe.model.adapting.self_critical import train_self_critically
from aacpipe.model.decoding.guidance import NO_KEYWORD
from aacpipe.model.report.content import read_curves
from aacpipe.model.runs.run import Run
from aacpipe.model.scoring.cider import CiderReward, cider
from aacpipe.model.scoring.ngrams import Ngrams
from aacpipe.model.training import loop
from aacpipe.model.training.batches import batch_source
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.validation import decoded_scores
from aacpipe.pipeline.text.vocabulary import EOS
from aacpipe.pipeline.workspace.workspace import Workspace

BRIEFLY = ["--preset=compact", "--set=conv_channels=4", "--set=hidden=16", "--set=steps=4", "--set=validate_every=2"]


def test_the_reward_is_cider_d():
    random = np.random.default_rng(0)

    def caption():
        return random.integers(6, size=random.integers(1, 14)).tolist()

    def text(tokens):
        return " ".join(map(str, tokens))

    references, said = [[caption() for _ in range(3)] for _ in range(30)], [caption() for _ in range(30)]
    reward = CiderReward(references)
    expected = cider(Ngrams(list(map(text, said)), [list(map(text, own)) for own in references])).per_clip
    assert [reward([own], wanted)[0] for own, wanted in zip(said, references, strict=True)] == pytest.approx(expected)


def test_the_reward_alone_teaches_a_decoder_and_leaves_the_encoder(listener, monkeypatch):
    [model] = listener.models
    network, data = model.network, TrainingData.read(Workspace().dataset(), model.config)
    for parameter in network.output.parameters():
        parameter.data *= 0.3
    network.output.bias.data[model.words.index("rain")] += 5
    encoder, before = [each.clone() for each in network.encoder.parameters()], decoded_scores(model, data)["cider_d"]
    for name, value in {"_WORD_LOSS_WEIGHT": 0, "_LEARNING_RATE": 0.02}.items():
        monkeypatch.setattr(f"aacpipe.model.adapting.self_critical.{name}", value)
    train_self_critically(
        network, model.config, data, batch_source(data, model.config, network.feature_mean.numpy()), 60
    )
    assert decoded_scores(model, data)["cider_d"] > before + 1
    assert all(map(torch.equal, encoder, network.encoder.parameters()))


@pytest.mark.parametrize("gain", [0.1, -0.1])
def test_it_is_kept_only_if_validation_gains_and_a_lost_model_comes_back(listener, monkeypatch, gain):
    def weights(run):
        return aacpipe.load(run).models[0].network.output.weight

    def validate(model, data, batches, step):
        result = real_validate(model, data, batches, step)
        return replace(result, cider_d=1 + gain * (not torch.equal(model.network.output.weight, plain)))

    cli("train", "--name=plain", *BRIEFLY, "--set=self_critical_steps=0", "--set=validate_every=4")
    real_validate, plain = loop.validate, weights("plain")
    for module in (loop, self_critical):
        monkeypatch.setattr(module, "validate", validate)
    assert (
        "Self-critical" not in cli("train", "--name=more", *BRIEFLY, "--set=validate_every=4", "--max-steps=1").stderr
    )
    assert ("undone" in cli("train", "--name=more").stderr) == (gain < 0) == torch.equal(weights("more"), plain)
    first = (path := Path("artifacts/runs/more/model.pt")).read_bytes()
    path.unlink()
    cli("train", "--name=more")
    assert path.read_bytes() == first

    # The four steps are followed by two, and not by the preset's 750.
    curve = read_curves(path.with_name("metrics.jsonl"))["validation_cider_d"]
    assert curve[1:] == [(4, 1), (6, 1 + gain)]
    assert Run(path.parent).read().best_step == (6 if gain > 0 else 4)
    assert ("step 4 and 2 self-critical steps" in cli("train", "--name=more").stdout) == (gain > 0)


def test_it_says_why_it_is_left_out(trained):
    assert "for the attention network" in cli("train", *TINY, "--set=self_critical_steps=1").stderr
    assert "too few validation clips" in cli("train", *BRIEFLY).stderr


def test_a_model_that_scores_high_already_is_left_alone(listener):
    for limit in (0, 10):
        result = cli("train", *BRIEFLY, f"--name=below{limit}", f"--set=self_critical_below={limit}")
        assert ("Self-critical training of step" in result.stderr) == bool(limit)


def test_a_word_is_as_rare_as_its_clips_are_drawn(listener, monkeypatch):
    monkeypatch.setattr(guide, "_FEWEST_WORDS", 0)
    [model] = listener.models
    data, tokens = (
        TrainingData.read(Workspace().dataset(), model.config),
        [model.words.index(w) for w in ("barks", "a")],
    )
    more_dogs = replace(data, weights=np.array([4.0 if "dog" in name else 1 for _, name in data.training]))
    for each, shares in ((data, [1, 1 / 3, 2 / 3]), (more_dogs, [1, 4 / 6, 5 / 6])):
        assert (-guide.guide_of(model, each, None).rarity[[EOS, *tokens]]).exp().tolist() == pytest.approx(shares)


def test_the_guide_follows_its_words_through_exports_ensembles_and_fine_tuning(listener, here):
    def entries(model):
        keywords = [None if own == NO_KEYWORD else model.keywords[own] for own in model.guide.keyword]
        return dict(zip(model.words, zip(keywords, model.guide.rarity.tolist(), strict=True), strict=True))

    known = entries(listener.models[0])
    assert [known[word] for word in ("barks", "a")] == [("bark", 0), (None, 0)]
    cli("export", "--run=listener", "-o", "out")
    cli("run", make_clotho(here / "new"), "--init=out", "--max-steps=1", "-j1")
    [exported], [tuned] = aacpipe.load("out").models, aacpipe.load("out-tuned").models
    assert entries(exported.with_words(exported.words[:4] + exported.words[:3:-1])) == known
    assert entries(tuned).items() > known.items()
    assert cli_json("caption", "data/dog0.wav", "--run=out")["captions"] == {"dog0.wav": "a dog barks"}
