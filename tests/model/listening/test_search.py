from dataclasses import replace
from pathlib import Path

import pytest
from factories import cli, cli_json
from listener import sound, tape, write

from aacpipe.model.inference.captioner import Captioner
from aacpipe.model.listening.model import Model
from aacpipe.pipeline.features.hpss import LogMelExtractor
from aacpipe.pipeline.text.keywords import query_words


@pytest.fixture
def library(listener):
    for kind in ("bell", "dog", "rain"):
        for seed in (98, 99):
            write(Path(f"library/{kind}{seed}.wav"), sound(kind, seed))


def search(query, *options, folder="library", code=0):
    return cli_json("search", query, folder, "--run=listener", "-j1", *options, code=code)


@pytest.mark.parametrize(("query", "kind"), [("barking dogs", "dog"), ("Bells rang!", "bell"), ("rainy", "rain")])
def test_other_forms_of_a_word_find_its_clips(library, query, kind):
    hits = search(query)["hits"]
    assert {hit["name"] for hit in hits[:2]} == {f"{kind}98.wav", f"{kind}99.wav"}
    assert hits[1]["score"] > 2 * hits[2]["score"]
    assert (len(hits), hits[0]["start"], hits[0]["end"]) == (6, 0, 2)


@pytest.mark.parametrize(
    ("query", "wanted", "excluded"),
    [
        ("Not a siren", "", "siren"),
        ("dog without rain or wind", "dog", "rain wind"),
        ("dog without rain and wind", "dog", "rain wind"),
        ("dog without rain, wind, and sirens", "dog", "rain wind sirens"),
        ("dog without rain, wind and sirens", "dog", "rain wind sirens"),
        ("dog, no rain, strong wind, or sirens", "dog", "rain strong wind sirens"),
        ("no siren, a dog", "dog", "siren"),
        ("no siren, dogs and cats", "dogs cats", "siren"),
        ("no siren, a dog or a cat", "dog cat", "siren"),
        ("no siren and a dog", "dog", "siren"),
        ("without rain, a dog barks and a bell rings", "dog barks bell rings", "rain"),
        ("a dog but not a siren", "dog", "siren"),
        ("not a siren but a dog or a cat", "dog cat", "siren"),
        ("not a siren, but a dog or a cat", "dog cat", "siren"),
        ("a dog that isn’t barking while it rains", "dog rains", "barking"),
        ("it isn't a siren. A dog", "dog", "siren"),
        ("neither rain nor wind", "", "rain wind"),
        ("a dog with no rain", "dog", "rain"),
        ("a dog, not with rain", "dog", "rain"),
        ("not only a dog but also a knot and a note", "dog knot note", ""),
    ],
)
def test_a_negation_reaches_to_the_end_of_its_clause_or_list(query, wanted, excluded):
    assert query_words(query) == (wanted.split(), excluded.split())


def test_excluded_sounds_come_last_even_if_they_are_unfamiliar(library):
    write(Path("library/both.wav"), sound("dog", 97) + sound("rain", 97))
    hits = search("not a dog or rain")["hits"]
    assert {hit["name"] for hit in hits[:2]} == {"bell98.wav", "bell99.wav"}
    assert hits[1]["score"] > 0.8 > 0.4 > hits[2]["score"]
    found = search("a dog barks, but no bell or walrus barks")
    assert [found[key] for key in ("words", "excluded", "unknown")] == [["dog", "bark"], ["bell"], ["walrus"]]
    assert {hit["name"] for hit in found["hits"][:2]} == {"dog98.wav", "dog99.wav"}
    assert "doesn't know 'walrus'" in search("no walrus", code=1)["error"]


def test_a_moment_of_a_long_recording_is_found(listener):
    [hit] = listener.search("a dog", write(Path("night.wav"), tape(40, bell=5, dog=20)), top=1)
    assert (hit.name, hit.start, hit.end) == ("night.wav", pytest.approx(20, abs=0.25), pytest.approx(21.8, abs=0.25))


def test_unknown_words_are_named(library):
    assert search("the dog and a walrus")["unknown"] == ["walrus"]
    assert "did you mean 'bell'" in search("belll", code=1)["error"]
    assert "names no sound" in search("the", code=1)["error"]


def test_a_second_query_listens_only_to_what_has_changed(library, monkeypatch):
    first, heard, word_chances = search("dog"), [], Captioner.word_chances

    def counting(self, clips):
        return word_chances(self, (heard.append(1) or clip for clip in clips))

    monkeypatch.setattr(Captioner, "word_chances", counting)
    assert (search("dog"), heard) == (first, [])
    write(Path("library/rain98.wav"), sound("dog", 97, seconds=2.5))
    assert "rain98.wav" in [hit["name"] for hit in search("dog", "--top=3")["hits"]]
    assert heard == [1]


def test_stored_features_are_not_computed_again(listener, monkeypatch):
    monkeypatch.setattr(LogMelExtractor, "from_audio", None)
    assert all(hit["name"].startswith("bell") for hit in search("bell", "--top=20", folder="data")["hits"])


def test_a_damaged_cache_is_only_slower_and_prune_frees_it(library):
    first = search("dog")
    [cached] = Path("artifacts/cache/search").glob("*/*.h5")
    cached.write_bytes(cached.read_bytes()[:900])
    assert search("dog") == first
    cli("prune", "--yes")
    assert not list(Path("artifacts/cache").glob("search/*/*.h5"))


def test_a_broken_file_fails_alone(library):
    Path("library/broken.wav").write_text("")
    result = search("dog", code=1)
    assert (len(result["hits"]), result["failed"]) == (6, {"broken.wav": "the file is empty"})


def test_an_example_finds_a_sound_without_a_word_from_the_same_cache(library, monkeypatch):
    for seed in range(3):
        write(Path(f"library/siren{seed}.wav"), sound("siren", seed))
    search("dog")
    monkeypatch.setattr(Captioner, "word_chances", None)
    hits = cli_json("search", "--like=library/siren0.wav", "library", "--run=listener")["hits"]
    assert ({hit["name"] for hit in hits[:2]}, len(hits)) == ({"siren1.wav", "siren2.wav"}, 8)
    assert 1 >= hits[1]["score"] > hits[2]["score"] >= hits[-1]["score"] >= 0
    both = search("not a bell", "--like=library/bell98.wav", "--like=library/dog98.wav")["hits"]
    assert both[0]["name"] == "dog99.wav"


def test_a_stretch_finds_the_other_moments_of_its_tape(listener):
    write(Path("night@1-2.wav"), tape(40, bell=5, dog=20) + tape(40, bell=30))
    [hit] = listener.search(None, "night@1-2.wav", like="night@1-2.wav@0:05-00:00:07.000", top=1)
    assert hit.start == pytest.approx(30, abs=0.25)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        ("gone.wav", "There is no file"),
        ("long.wav", "at most 120 s"),
        ("long.wav@5-3", "must end after"),
        ("long.wav@200-202", "200"),
        ("long.wav@1-2", "silent"),
    ],
)
def test_a_bad_example_is_refused(library, like, message):
    write(Path("long.wav"), 0 * tape(121))
    assert message in search("dog", f"--like={like}", code=1)["error"]


@pytest.mark.parametrize(
    ("label", "query"),
    [
        ("gun_shot", "gunshots"),
        ("gunshot", "a Gun Shot"),
        ("sp-12", "sp-12"),
        ("C#", "c#"),
        ("no", "no"),
        ("x_ray", "ray"),
    ],
)
def test_a_label_can_always_be_searched(listener, library, label, query):
    [model] = listener.models
    labels = {label if name == "dog" else name: phrases for name, phrases in model.labels.items()}
    renamed = Model([replace(model, labels=labels)], listener.artifacts, "")
    assert {hit.name for hit in renamed.search(query, "library", top=2)} == {"dog98.wav", "dog99.wav"}
    assert {hit.name[:4] for hit in renamed.search("rain but no bell", "library", top=2)} == {"rain"}
