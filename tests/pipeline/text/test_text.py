from dataclasses import fields
from math import log

import numpy as np
import pytest
from factories import cli, cli_json, make_clotho, write_rows

from aacpipe.pipeline.base.tasks import TextSettings
from aacpipe.pipeline.corpora.corpus import Item
from aacpipe.pipeline.text.building import make_tables
from aacpipe.pipeline.text.keywords import content_words, lemma_of
from aacpipe.pipeline.text.tables import TextTables
from aacpipe.pipeline.text.vocabulary import Vocabulary, caption_words


def tables_of(*clips, min_keyword_count=1):
    """Each clip is (captions, tags), or (captions, tags, split)."""
    items = [Item((*rest, "train")[0], f"{i}.wav", None, texts, tags) for i, (texts, tags, *rest) in enumerate(clips)]
    return make_tables(items, "train", TextSettings(min_word_count=1, min_keyword_count=min_keyword_count))


def shares(*weights):
    return pytest.approx([weight / sum(weights) for weight in weights])


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("A dog barks, then (twice!) stops.", "a dog barks then twice stops"),
        ("It rains. Then it stops...", "it rains then it stops"),
        ("The man’s “old” walkie-talkie doesn’t work", "the man 's old walkie-talkie does n't work"),
        ("Un cafe\u0301 bruyant — très\u00a0animé…", "un café bruyant très animé"),
        ("Собака «громко» лает.", "собака громко лает"),
        ("कुत्ता भौंकता है।", "कुत्ता भौंकता है"),
        ("狗在叫，很吵。", "狗 在 叫 很 吵"),
        ("A 3.5 kHz tone", "a 3.5 khz tone"),
        ("?!", ""),
        ("It cannot stop. Gonna go.", "it can not stop gon na go"),
    ],
)
def test_tokenising_drops_punctuation_and_no_word(caption, words):
    assert caption_words(caption) == words.split()


@pytest.mark.parametrize("caption", ["the man's dog doesn't bark", "狗在叫"])
def test_decoding_closes_the_tokenisers_gaps(caption):
    vocabulary = Vocabulary.from_captions([caption_words(caption)], 1)
    assert vocabulary.decode(vocabulary.encode(caption_words(caption))) == caption


def test_a_word_needs_at_least_the_minimum_count():
    vocabulary = Vocabulary.from_captions([["b"] * 5, ["a"] * 5, ["c"] * 4, ["z"] * 6], 5)
    assert vocabulary.words == ["<pad>", "<bos>", "<eos>", "<unk>", "z", "a", "b"]
    assert vocabulary.encode(["a", "c"]) == [5, 3]


def test_lemmas():
    words = ["singing", "birds", "evening", "leaves", "broken", "saw", "louder", "children", "foley"]
    assert list(map(lemma_of, words)) == ["sing", "bird", "evening", "leaf", "break", "saw", "loud", "child", "foley"]
    assert content_words("01 BirdsSinging_in-the.park2.wav café;a") == ["birds", "singing", "park", "café"]


def test_clips_are_drawn_by_the_mean_idf_of_their_joined_captions():
    tables = tables_of((("a dog", "a cat"), ()), (("a dog",), ()), (("a cow moos",), ()))
    # "a" is in all three clips, "dog" in two, and each other word in one.
    assert tables.clip_probability.tolist() == shares((log(3 / 2) + log(3)) / 4, log(3 / 2) / 2, 2 * log(3) / 3)


def test_captions_are_drawn_by_their_mean_idf_within_the_clip():
    tables = tables_of((("a dog", "a dog barks", "a cat"), ()), (("the same", "the same"), ()))
    assert tables.caption_probability[:3].tolist() == shares(log(3 / 2) / 2, (log(3 / 2) + log(3)) / 3, log(3) / 2)
    assert tables.caption_probability[3:].tolist() == [0.5, 0.5]


def test_words_of_low_tf_idf_are_replaced_most_and_put_in_most():
    tables = tables_of((("a dog barks",), ()), (("a dog",), ()), (("a cat cat",), ()))
    a, dog, barks, cat = 0, log(3 / 2), log(3), log(3)
    assert (tables.replacement_weights[0] / 3).tolist() == shares(barks - a, barks - dog, 0)
    assert tables.words[4:] == ["a", "cat", "dog", "barks"]
    top = 2 * cat
    assert tables.replacement_distribution.tolist() == shares(0, 0, 0, 0, top - 3 * a, 0, top - 2 * dog, top - barks)


def test_keywords_priors_and_the_papers_cooccurrence_example():
    cars = ("Cars are driving and birds are singing", "A car passes by while birds are chirping and singing")
    tables = tables_of((cars, ("cars", "singing", "bird")), (("People talk near a car",), ("talking", "car")))
    assert tables.keywords == ["car", "bird", "sing", "talk"]
    lemmas = dict(zip(tables.keyword_forms, np.take(tables.keywords, tables.keyword_of_form), strict=True))
    assert (lemmas["cars"], lemmas["birds"], lemmas["singing"], lemmas["talk"]) == ("car", "bird", "sing", "talk")
    assert [tables.meta_keywords[clip].tolist() for clip in range(2)] == [[0, 1, 2], [0, 3]]
    assert [tables.caption_keywords[caption].tolist() for caption in range(3)] == [[0, 1, 2], [0, 1, 2], [0, 3]]
    assert tables.meta_keyword_prior.tolist() == [1, 0.5, 0.5, 0.5]
    assert tables.caption_keyword_prior.tolist() == pytest.approx([1, 2 / 3, 2 / 3, 1 / 3])
    assert tables.caption_length.tolist() == [7, 10, 5]
    with_sing = set(np.take(tables.words, tables.cooccurrence[2]))
    assert with_sing == {
        "cars",
        "are",
        "driving",
        "and",
        "birds",
        "singing",
        "a",
        "car",
        "passes",
        "by",
        "while",
        "chirping",
    }


def test_file_names_give_keywords_and_captions_stand_in_for_metadata():
    named = [Item("train", "x/Waves_01.wav", None, ("A dog barks",), tags) for tags in [("sea",), ()]]
    with_tags, without = (make_tables([item], "train", TextSettings(1, 1)).keywords for item in named)
    assert (with_tags, without) == (["sea", "wave"], ["bark", "dog", "wave"])


def test_other_splits_change_no_statistic():
    training = (("a dog barks", "dogs bark"), ("dog",)), (("a cat",), ("cat",))
    alone, beside = tables_of(*training), tables_of(*training, (("a dog meets zebras",), ("zebra", "cat"), "test"))
    for name in [field.name for field in fields(TextTables)][3:11]:
        assert list(map(str, getattr(alone, name))) == list(map(str, getattr(beside, name))), name
    assert np.array_equal(alone.clip_probability, beside.clip_probability[:2])


def test_build_vocab_needs_no_audio_and_does_nothing_twice(here):
    first = cli_json("build-vocab", make_clotho(here / "data", audio=False))
    assert (first["vocabulary_size"], first["keyword_count"], first["rebuilt"]) == (4 + 11, 3, True)
    assert cli_json("build-vocab") == first | {"rebuilt": False}


def test_lost_words_are_never_silent(here):
    table = write_rows(here / "t.csv", [["file_name", "caption"], ["a.wav", "rare words only"], ["b.wav", "..."]])
    warnings = cli("build-vocab", table).stderr
    assert "100% of the training words" in warnings
    assert "b.wav: no words in the caption '...'" in warnings


def test_clotho_v1_gives_the_papers_vocabulary(shared_data, here):
    assert cli_json("build-vocab", shared_data / "clotho-v1")["vocabulary_size"] == 2144
