import hashlib
import random
from collections import Counter, defaultdict

import pytest

from aacpipe.pipeline.corpora.corpus import Item
from aacpipe.pipeline.corpora.holding_out import for_validation, group_items, hold_out

LABELS = ("dog", "car horn", "rain", "class4")


def digest(*values):
    return hashlib.md5(repr(values).encode()).hexdigest()


def word(number):
    return "".join(chr(ord("g") + int(digit)) for digit in str(number))


# Each gets a recording's id, its number in its class, a piece's number, and the label.
SCHEMES = {
    "UrbanSound": lambda id, nth, piece, label: f"{id}-{LABELS.index(label)}-{piece // 3}-{piece}",
    "ESC": lambda id, nth, piece, label: f"{id % 5 + 1}-{id}-{chr(65 + piece % 26) * (1 + piece // 26)}",
    "segments": lambda id, nth, piece, label: f"XC{id}_seg{piece:02}",
    "offsets": lambda id, nth, piece, label: f"XC{id}_{piece * 5000}_{piece * 5000 + 5000}",
    "dates": lambda id, nth, piece, label: f"site_202405{id % 3 + 17}_{id:06}_{piece}",
    "copies": lambda id, nth, piece, label: word(id) + (f" ({piece + 1})" if piece else ""),
    "chunks": lambda id, nth, piece, label: f"rec{nth * 4 + LABELS.index(label)}_chunk{piece}",
    "subfolders": lambda id, nth, piece, label: f"{word(id)}/{piece}",
    "label first": lambda id, nth, piece, label: f"{label}_{id}_{piece}",
    "piece first": lambda id, nth, piece, label: f"seg{piece}_{id}",
    "id inside": lambda id, nth, piece, label: f"0.{id * (piece + 7) % 997:03}_{piece}_XC{id}_{3 * piece}.0s",
    "hash first": lambda id, nth, piece, label: f"{digest(id)[:12]}_{piece}",
}


def clip(name, label="", group="", text=""):
    return Item("train", name, None, (text,), labels=(label,) if label else (), group=group)


def sliced(scheme, recordings=30):
    """Each item's recording. Most have few pieces, some have a hundred, and some are in two classes."""
    draws, items = random.Random(0), {}
    ids = draws.sample(range(1000, 200_000), 4 * recordings)
    for place, label in enumerate(LABELS):
        for nth in range(recordings):
            id = ids[nth if nth < 3 and scheme != "chunks" else place * recordings + nth]
            for piece in range(min(int(draws.paretovariate(0.8)), 100)):
                items[clip(f"{label}/{SCHEMES[scheme](id, nth, piece, label)}.wav", label)] = id
    return items


def splits_of(items, keys=None):
    """As `compose` chooses them."""
    items = list(items)
    labels = [item.labels for item in items]
    groups = group_items(items, keys or [""] * len(items), labels)
    chosen = hold_out(groups, labels, 0.1, {"validation": 3, "test": 5})
    return {item: chosen.get(group, "train") for item, group in zip(items, groups, strict=True)}


def validation_of(items, wanted=96):
    items = list(items)
    return {items[position] for position in for_validation(items, [""] * len(items), wanted)}


def torn(recordings, splits):
    found = defaultdict(set)
    for item, recording in recordings.items():
        found[recording].add(splits[item])
    return [recording for recording, its_splits in found.items() if len(its_splits) > 1]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_recording_is_split_and_each_label_gives_about_a_tenth(scheme):
    recordings = sliced(scheme)
    splits, validation = splits_of(recordings), validation_of(recordings)
    assert torn(recordings, splits) == torn(recordings, {item: item in validation for item in recordings}) == []
    assert len({(item.labels, split) for item, split in splits.items()}) == 3 * len(LABELS)
    assert len({item.labels for item in validation}) == len(LABELS)
    assert 0.12 < 1 - Counter(splits.values())["train"] / len(splits) < 0.25
    assert len(validation) == pytest.approx(min(96, len(recordings) / 10), rel=0.25)
    assert len({recordings[item] for item in validation}) >= 12


@pytest.mark.parametrize("scheme", [*SCHEMES][:-1])  # hashes that start alike may share a group
def test_a_few_long_recordings_are_held_out_whole(scheme):
    recordings = {
        clip(f"{label}/{SCHEMES[scheme](id, nth, piece, label)}.wav", label): id
        for place, label in enumerate(LABELS)
        for nth, id in enumerate(range(50_000 + 7777 * place, 90_000, 1111)[:5])
        for piece in range(12)
    }
    splits = splits_of(recordings)
    assert torn(recordings, splits) == []
    assert Counter(splits.values()) == {"train": 144, "validation": 48, "test": 48}


def test_the_order_of_rows_is_of_no_account_and_a_few_more_files_change_little():
    items = list(sliced("UrbanSound"))
    before = splits_of(items)
    assert splits_of(reversed(items)) == before
    after = splits_of([*items, *(clip(f"dog/{name}.wav", "dog") for name in ("mine", "77-0-0-1", "77-0-0-2"))])
    assert sum(after[item] != before[item] for item in items) < 0.02 * len(items)


@pytest.mark.parametrize("name", ["{}", "{label}_{:03}", "take ({})", "2024_clip{}"])
def test_names_that_only_count_are_held_out_from_their_ends(name):
    items = [clip(f"{label}/{name.format(n, label=label)}.wav", label) for label in LABELS for n in range(1, 101)]
    assert list(splits_of(items).values()) == (["validation"] * 10 + ["train"] * 80 + ["test"] * 10) * 4


@pytest.mark.parametrize(
    "name", [digest, lambda n: n * 37, lambda n: f"freesound_{n * 37}", lambda n: f"cat {word(n)}"]
)
def test_names_of_separate_recordings_are_held_out_from_all_over(name):
    items = sorted((clip(f"{name(n)}.wav") for n in range(1000)), key=lambda item: item.name)
    places = [items.index(item) for item in validation_of(items)]
    assert (len(places), len({place // 200 for place in places})) == (96, 5)


@pytest.mark.parametrize("name", ["{0}_{1:03}", "{0}_speaker{2}_{1}", "03-0{0}-0{3}-0{2}-{1:02}"])
def test_a_class_s_number_is_no_recording(name):
    items = [
        clip(f"{label}/{name.format(code, number, number % 6, number // 6 % 2)}.wav", label)
        for code, label in enumerate(LABELS)
        for number in range(36)
    ]
    assert set(splits_of(items).values()) == {"train", "validation", "test"}


def test_a_word_of_the_names_is_a_recording_unless_the_captions_show_a_topic():
    words = {"hund": "A dog barks", "regen": "Rain is falling", "glocke": "A bell rings", "auto": "A car passes"}
    topics = [clip(f"{name}_{n:02}.wav", text=text) for name, text in words.items() for n in range(20)]
    assert Counter(item.name[:-7] for item in validation_of(topics)) == dict.fromkeys(words, 2)
    days = [clip(f"{name}_{n:02}.wav", text=[*words.values()][n % 4]) for name in words for n in range(20)]
    assert list(Counter(item.name[:-7] for item in validation_of(days)).values()) == [20]


@pytest.mark.parametrize("twin", ["dog/{}.flac", "dog/flac/{}.flac", "FLAC/dog/{}.flac"])
def test_a_file_s_formats_and_copies_stay_together(twin):
    names = [digest(n) for n in range(30)]
    forms = "dog/{}.wav", twin, "dog/copy of {}.wav"
    recordings = {clip(form.format(name), "dog"): name for form in forms for name in names}
    splits = splits_of(recordings, [*names, *[""] * 30, *names])
    assert (torn(recordings, splits), Counter(splits.values())["test"]) == ([], 9)


def test_a_copy_does_not_join_two_folds():
    items = [clip(f"{n}.wav", LABELS[n % 2], group=str(n // 10)) for n in range(50)]
    splits = splits_of(items, ["silence" if n % 10 == 0 else "" for n in range(50)])
    assert torn({item: "silence" if n % 10 == 0 else item.group for n, item in enumerate(items)}, splits) == []
    assert set(splits.values()) == {"train", "validation", "test"}


def test_no_label_loses_its_only_recording():
    items = [*sliced("UrbanSound"), *(clip(f"owl/4711-9-0-{n}.wav", "owl") for n in range(8))]
    assert {split for item, split in splits_of(items).items() if item.labels == ("owl",)} == {"train"}
    assert ("owl",) not in {item.labels for item in validation_of(items)}


def test_more_labels_than_validation_clips_do_not_swell_the_hold_out():
    items = [clip(f"{word(label)}/{n}.wav", word(label)) for label in range(100, 400) for n in range(10)]
    assert len({item.labels for item in validation_of(items, 20)}) == len(validation_of(items, 20)) == 20


def test_tapes_whose_labels_are_sentences_are_held_out():
    items = [clip(f"{tape}.wav@{n}-{n + 1}", f"Sentence {tape} {n}") for tape in range(10) for n in range(5)]
    assert len({item.name[0] for item in validation_of(items)}) == 1


def test_train_says_so_when_it_has_to_split_what_looks_like_a_recording(caplog):
    items = [clip(f"{label}/{place + 4711}_{n}.wav", label) for place, label in enumerate(LABELS) for n in range(20)]
    assert len(validation_of(items)) == 8
    assert "no recording to spare" in caplog.text
    assert set(splits_of(items).values()) == {"train"}
