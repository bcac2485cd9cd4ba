"""What decoding knows of a model's training captions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from factories import cli, cli_json, make_clotho, write_rows
from listener import sound, write

import aacpipe
from aacpipe.model.adapting import guide
from aacpipe.model.adapting.grammar import grammar_of
from aacpipe.model.config.settings import Config
from aacpipe.model.decoding.fluency import REPEATABLE
from aacpipe.model.decoding.guidance import NO_KEYWORD, Guide
from aacpipe.model.inference.captioner import Captioner
from aacpipe.model.training.data import TrainingData
from aacpipe.pipeline.text.ragged import Ragged
from aacpipe.pipeline.text.vocabulary import EOS, Vocabulary
from aacpipe.pipeline.workspace.workspace import Workspace


def learned_from(captions, *, labels=None, lemmas=None, unseen=()):
    """Return a stand-in for a model, with the grammar of these training captions."""
    texts, lemmas = [caption.split() for caption in (*captions, *unseen)], lemmas or {}
    vocabulary, keywords = Vocabulary.from_captions(texts, 1), sorted(set(lemmas.values()))
    rows = torch.tensor([keywords.index(lemmas[word]) if word in lemmas else NO_KEYWORD for word in vocabulary.words])
    model = SimpleNamespace(config=Config(), words=vocabulary.words, keywords=keywords, labels=labels or {})
    model.guide, clips = Guide(rows, rows), range(len(texts))
    text = SimpleNamespace(rows=clips, clip_captions=np.array(clips)[:, None])
    text.caption_tokens = Ragged.of(map(vocabulary.encode, texts), np.int32)
    model.grammar = grammar_of(model, SimpleNamespace(text=text, training=range(len(captions))))
    return model


def triples_of(model):
    return {" ".join(model.words[token] for token in triple) for triple in model.grammar.triples.tolist()}


def stems_of(model):
    return dict(zip(model.words, model.grammar.stem.tolist(), strict=True))


def repeatable(model):
    return {word for word, stem in stems_of(model).items() if stem == REPEATABLE and word[0] != "<"}


def test_the_forms_of_a_word_share_a_stem_and_other_words_do_not():
    families = "blow blows blowing blew, drip drips dripping dripped, drive drives driving, pass passes passing"
    families = f"{families}, ring rings ringing, sing sings, buzz buzzes, bus buses, fly flies, bed, bee bees, string"
    families = [family.split() for family in families.split(", ")]
    lemmas = {"blew": "blow", "flies": "fly"}
    stems = stems_of(learned_from([word for family in families for word in family], lemmas=lemmas))
    assert [len({stems[word] for word in family}) for family in families] == [1] * len(families)
    assert len({stems[family[0]] for family in families}) == len(families)


def test_function_words_may_repeat_in_any_language_and_a_word_that_people_seldom_repeat_may_not():
    assert repeatable(learned_from(["the wind blows"] * 9 + ["wind meets wind"])) == {"the"}
    assert repeatable(learned_from(["ein hund und ein hahn", "ein hund bellt"])) == {"ein"}
    assert repeatable(learned_from(["hund und hahn"] * 80 + ["hund und hahn und kuh"] * 12)) == {"und"}


def test_a_word_of_two_labels_may_repeat_though_no_training_scene_has_both():
    labels = {"creak": ["a door creaks"], "slam": ["a door slams", "something slams"], "knock": ["knock knock"]}
    model = learned_from(["a door creaks", "a door slams", "something slams", "knock"], labels=labels)
    assert repeatable(model) == {"a", "something", "door", "knock"}


def test_triples_are_of_training_captions_alone_and_a_rare_open_ending_is_left_out():
    captions = ["cars pass by", "rain on"] + ["rain on tin"] * 10
    assert triples_of(learned_from(captions, unseen=["cars on tin"])) == {
        *("<bos> <bos> cars", "<bos> cars pass", "cars pass by", "pass by <eos>"),
        *("<bos> <bos> rain", "<bos> rain on", "rain on tin", "on tin <eos>"),
    }


def test_a_stuttering_network_still_gives_whole_captions(listener):
    [model] = listener.models
    model.network.output.bias.data[model.words.index("dog")] += 12
    clips = [listener.features_of((sound("dog", 99), 22_050))]
    [fluent], [plain] = (
        Captioner([model], replace(model.config.decoding, block_repeats=is_on, known_ngrams=is_on)).caption_features(
            clips
        )
        for is_on in (True, False)
    )
    assert (fluent, "dog dog" in plain) == ("a dog barks", True)


def test_the_grammar_follows_its_words_through_exports_and_gains_those_of_a_fine_tuning(listener, here):
    [model] = listener.models
    assert {"<bos> a dog", "a dog barks", "dog barks <eos>"} < triples_of(model)
    cli("export", "--run=listener", "-o", "out")
    [exported] = aacpipe.load("out").models
    reordered = exported.with_words(exported.words[:4] + exported.words[5:] + exported.words[4:5])
    assert (triples_of(reordered), stems_of(reordered)) == (triples_of(model), stems_of(model))

    rows = [[write(here / f"new/{seed}.wav", sound("dog", seed)).name, "a hound barks"] for seed in range(3)]
    write_rows(here / "new/captions.csv", [["file_name", "caption"], *rows])
    cli("run", "new", "--init=out", "--max-steps=1", "-j1")
    gained = {"<bos> a hound", "a hound barks", "hound barks <eos>"}
    assert triples_of(aacpipe.load("out-tuned").models[0]) == triples_of(model) | gained


def test_consensus_changes_only_the_order_of_the_alternatives(listener):
    [model] = listener.models
    rarity = torch.zeros(len(model.words)).index_fill(0, torch.tensor(model.words.index("bell")), 1)
    model = replace(model, guide=Guide(torch.full_like(model.guide.keyword, NO_KEYWORD), rarity))
    clips = [listener.features_of((sound("dog", 99), 22_050))]

    def alternatives(consensus, wanted, beam=4):
        captioner = Captioner([model], replace(model.config.decoding, consensus=consensus, beam=beam))
        [(_, members)] = captioner.encoded(clips)
        with torch.inference_mode():
            [found] = captioner.decoded(members, 1, wanted)
        return [" ".join(model.words[token] for token in hypothesis.tokens) for hypothesis in found]

    plain, [chosen] = alternatives(0, 16, beam=8), alternatives(1e6, 1)
    assert (plain[0], chosen) == ("a dog barks", "a bell rings")
    assert alternatives(1e6, 16) == [chosen, *(other for other in plain if other != chosen)]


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
