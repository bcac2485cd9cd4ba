"""Datasets that are renamed, swapped, replaced and forgotten: each clip keeps its own features, and no other's."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import TINY, cli, cli_json, counts, datasets, replace_text, states, write_rows, write_sound

import aacpipe
from aacpipe.pipeline.base import content_keys
from aacpipe.pipeline.features.hpss import LogMelExtractor

CLIPS = 6
DOGS, CATS = ([f"A {animal} number {n}" for n in range(CLIPS)] for animal in ("dog", "cat"))
OTHER_CAPTIONS = {"other captions": CATS, "one caption alike": [DOGS[0], *CATS[1:]], "the same captions": DOGS}

pytestmark = pytest.mark.usefixtures("here")


def make(folder, seed, captions=DOGS, prefix=""):
    """Return the features that the dataset should have."""
    names = [f"{prefix}{n}.wav" for n in range(len(captions))]
    write_rows(Path(folder, "captions.csv"), [["file_name", "caption"], *zip(names, captions, strict=True)])
    return {name: record(Path(folder, name), [seed, n]) for n, name in enumerate(names)}


def record(path, seed):
    return aacpipe.audio_features(write_sound(path, seed, seconds=0.2)).tobytes()


def extracted(folder, *arguments, **options):
    expected = make(folder, *arguments, **options)
    counts(folder, "-j1")
    return expected


def delete_audio(*folders):
    for path in [path for folder in folders for path in Path(folder).glob("*.wav")]:
        path.unlink()


def stored(*dataset):
    if dataset:
        counts(*dataset, "-j1")
    return {name: array.tobytes() for (_, name), array in aacpipe.open_features().items()}


def replace_folder(old, new):
    shutil.rmtree(old)
    Path(new).rename(old)


def swap_folders(one, other):
    Path(one).rename("between")
    Path(other).rename(one)
    Path("between").rename(other)


@pytest.mark.parametrize("captions", OTHER_CAPTIONS.values(), ids=OTHER_CAPTIONS)
@pytest.mark.parametrize("move", [replace_folder, swap_folders])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_dataset_that_takes_another_s_place_keeps_its_own_features(captions, move, is_edited):
    first, second = extracted("data", 1), extracted("v2", 2, captions)
    delete_audio("data", "v2")
    move("data", "v2")
    if is_edited:
        replace_text(Path("data/captions.csv"), "number 3", "number three")
    assert cli_json("status", "data")["stages"][0]["state"] == "stale"
    assert stored("data") == second
    cli("prune", "--yes")
    assert stored("data") == second
    if move is swap_folders:
        assert stored("v2") == first


@pytest.mark.parametrize("captions", OTHER_CAPTIONS.values(), ids=OTHER_CAPTIONS)
@pytest.mark.parametrize("place", ["data", "new"])
def test_a_renamed_dataset_may_be_recorded_again_before_it_is_extracted(captions, place):
    extracted("data", 1)
    expected = extracted("v2", 2, captions)
    delete_audio("data", "v2")
    shutil.rmtree("data")
    Path("v2").rename(place)
    expected["5.wav"] = record(Path(place, "5.wav"), 3)
    assert stored(place) == expected


@pytest.mark.parametrize("name", ["data", "third"])
def test_a_folder_that_is_renamed_again_has_its_latest_features(name):
    expected = extracted("data", 1)
    Path("data").rename("aside")
    expected["0.wav"] = record(Path("aside/0.wav"), 2)
    counts("aside", "-j1")
    delete_audio("aside")
    Path("aside").rename(name)
    extracted("aside", 3, CATS)
    assert [stored(name), stored(name)] == [expected, expected]


@pytest.mark.parametrize("edit", [("number 3", "number three"), ("dog", "hound")], ids=["one", "all"])
def test_twins_whose_captions_are_edited_alike_keep_their_own_features(edit):
    expected = {"noisy": extracted("noisy", 1), "clean": extracted("clean", 2)}
    delete_audio(*expected)
    for folder in expected:
        table = Path(folder, "captions.csv")
        table.write_text(table.read_text().replace(*edit))
    assert {folder: stored(folder) for folder in expected} == expected


def test_a_row_that_only_its_twin_had_does_not_make_a_dataset_that_twin():
    clean, _ = extracted("clean", 1, DOGS[:5]), extracted("noisy", 2)
    delete_audio("clean", "noisy")
    shutil.copy("noisy/captions.csv", "clean")
    assert stored("clean") == clean


@pytest.mark.parametrize("captions", OTHER_CAPTIONS.values(), ids=OTHER_CAPTIONS)
def test_a_dataset_that_is_moved_by_copying_keeps_its_features_and_a_twin_is_refused(captions):
    extracted("data", 1)
    expected = extracted("v2", 2, captions)
    delete_audio("v2")
    shutil.copytree("v2", "copy")
    replace_folder("data", "copy")
    shutil.rmtree("v2")
    if captions == DOGS:
        assert "the dataset could be" in cli("extract", "data", code=1).stderr
        shutil.rmtree(next(each.home for each in datasets() if each.name == "data"))
    assert stored("data") == expected


def test_a_copy_in_another_s_place_gets_its_own_features_or_is_refused():
    extracted("data", 1)
    cats = extracted("cats", 2, CATS)
    extracted("mixed", 3, [*DOGS[:4], *CATS[4:]])
    delete_audio("data", "cats", "mixed")
    Path("data/captions.csv").write_bytes(Path("mixed/captions.csv").read_bytes())  # or were two captions edited?
    assert "could be mixed-" in cli("extract", "data", code=1).stderr
    Path("data/captions.csv").write_bytes(Path("cats/captions.csv").read_bytes())
    assert stored("data") == cats


def test_a_dataset_that_was_never_extracted_inherits_nothing_by_its_names_or_its_place():
    extracted("data", 1)
    expected = make("v2", 2, CATS)
    Path("v2/0.wav").unlink()
    replace_folder("data", "v2")
    assert [counts("data", "-j1"), counts("data")] == [(5, 0, 1, 0), (0, 5, 1, 0)]
    assert stored().items() < expected.items()


def test_a_clip_that_never_had_a_file_takes_none_from_the_twin_that_its_dataset_replaces():
    extracted("data", 1)
    make("v2", 2)
    Path("v2/0.wav").unlink()
    counts("v2", "-j1")
    replace_folder("data", "v2")
    assert counts("data") == (0, 5, 1, 0)


def test_the_same_table_without_audio_inherits_nothing_from_a_dataset_that_is_still_there():
    extracted("clean", 1)
    make("noisy", 2)
    delete_audio("noisy")
    assert "None of the 6 clips" in cli("extract", "noisy", code=1).stderr


def test_twins_keep_apart_when_one_is_deleted_and_are_refused_when_nothing_tells_them_apart():
    clean, _ = extracted("clean", 1), extracted("noisy", 2)
    delete_audio("clean")
    shutil.copytree("clean", "copy")
    shutil.rmtree("noisy")
    assert stored("clean") == clean
    shutil.rmtree("clean")
    assert "the dataset could be" in cli("extract", "copy", code=1).stderr
    record(Path("copy/0.wav"), [1, 0])
    assert stored("copy") == clean


@pytest.mark.parametrize("again", [1, 4, 5])
@pytest.mark.parametrize("is_recaptioned", [False, True])
def test_clips_that_are_recorded_again_cost_the_others_nothing(again, is_recaptioned):
    expected = extracted("data", 1)
    delete_audio("data")
    expected |= {f"{n}.wav": record(Path(f"data/{n}.wav"), [2, n]) for n in range(again)}
    if is_recaptioned:
        replace_text(Path("data/captions.csv"), "number 0", "number nought")
    assert counts("-j1") == (again, CLIPS - again, 0, 0)
    # A name with other audio and another caption may belong to a new batch, so the earlier clips are kept.
    assert ("Nothing to free" if is_recaptioned else f"{again} clip") in cli("prune", "--yes").stdout
    assert stored("data") == expected


def test_every_caption_may_be_rewritten_after_the_audio_is_gone():
    expected = extracted("data", 1)
    make("data", 1, CATS)
    delete_audio("data")
    assert stored("data") == expected
    assert len(datasets()) == 1


@pytest.mark.parametrize(
    "batch",
    [{"captions": CATS}, {"captions": DOGS}, {"captions": CATS, "prefix": "new"}],
    ids=["names", "table", "none"],
)
@pytest.mark.parametrize("order", ["data january", "january data", "data prune january", "together"])
def test_a_renamed_dataset_outlives_a_new_batch_in_its_old_place(batch, order):
    january = extracted("data", 1)
    cli("extract", "--set=n_mels=8")
    delete_audio("data")
    Path("data").rename("january")
    february = make("data", 2, **batch)
    cli("prune", "--yes")
    for step in order.split():
        cli(*{"prune": ["prune", "--yes"], "together": ["extract", "data", "january"]}.get(step, ["extract", step]))
    cli("prune", "--yes")
    assert (stored("january"), stored("data")) == (january, february)
    assert counts("january", "--set=n_mels=8") == (0, CLIPS, 0, 0)


def test_a_file_that_two_batches_share_does_not_make_them_one():
    january = extracted("data", 1)
    Path("data").rename("january")
    make("data", 2, prefix="new")
    shutil.copy("january/0.wav", "data/new0.wav")
    delete_audio("january")
    assert "holds other clips than it did" in cli("extract", "data", "-j1").stderr
    cli("prune", "--yes")
    assert stored("january") == january


@pytest.mark.parametrize("prefix", ["", "new"], ids=["the same names", "other names"])
@pytest.mark.parametrize("order", ["data;january", "january;data", "data january"])
@pytest.mark.parametrize("moves_the_folder", [True, False])
def test_a_batch_that_shares_a_clip_with_the_next_is_kept(prefix, order, moves_the_folder):
    january = extracted("data", 1)
    tone = Path("data/0.wav").read_bytes()
    delete_audio("data")
    if moves_the_folder:
        Path("data").rename("january")
    else:
        Path("january").mkdir()
        Path("data/captions.csv").rename("january/captions.csv")
    make("data", 2, CATS, prefix)
    Path("data/0.wav").write_bytes(tone)
    rows = [[f"{prefix}{n}.wav", CATS[n]] for n in range(1, CLIPS)]
    write_rows(Path("data/captions.csv"), [["file_name", "caption"], ["0.wav", DOGS[0]], *rows])
    for folders in order.split(";"):
        cli("extract", *folders.split(), "-j1")
    cli("prune", "--yes")
    assert stored("january") == january


@pytest.mark.parametrize("captions", OTHER_CAPTIONS.values(), ids=OTHER_CAPTIONS)
def test_a_new_batch_takes_nothing_from_the_renamed_one_for_a_file_that_it_lacks(captions):
    january = extracted("data", 1)
    delete_audio("data")
    Path("data").rename("january")
    february = make("data", 2, captions)
    Path("data/0.wav").unlink()
    del february["0.wav"]
    assert (stored("data"), stored("january")) == (february, january)


@pytest.mark.parametrize("captions", OTHER_CAPTIONS.values(), ids=OTHER_CAPTIONS)
def test_a_dataset_of_arrays_alone_outlives_a_new_batch_in_its_old_place(captions):
    def extract_batch(first, captions):
        make("data", 1, captions)
        delete_audio("data")
        Path("arrays").mkdir(exist_ok=True)
        for n in range(CLIPS):
            np.save(f"arrays/{n}.npy", np.full(2, float(first + n)))
        counts("data", "--features=npy:arrays")

    extract_batch(0, DOGS)
    Path("data").rename("january")
    extract_batch(10, captions)
    shutil.rmtree("arrays")
    cli("prune", "--yes")
    counts("january", "--features=npy:arrays")
    assert [array.item(0) for array in aacpipe.open_features().values()] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("is_original_gone", [False, True])
def test_a_dataset_that_was_copied_with_its_artifacts_may_be_edited_at_once(here, monkeypatch, is_original_gone):
    (here / "one").mkdir()
    monkeypatch.chdir(here / "one")
    expected = extracted("data", 1)
    delete_audio("data")
    monkeypatch.chdir(shutil.copytree(here / "one", here / "two"))
    make("data", 1, DOGS[:5])
    delete_audio("data")
    del expected["5.wav"]
    if is_original_gone:
        shutil.rmtree(here / "one")
        expected["0.wav"] = record(Path("data/0.wav"), 2)
    assert stored("data") == expected


def test_a_dataset_in_a_folder_that_is_closed_to_the_user_is_out_of_reach(here, monkeypatch):
    expected = extracted("private/data", 1)
    real_stat, real_access = os.stat, os.access

    def stat(path, *arguments, **options):
        if str(path).startswith(str(here / "private/data")):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_stat(path, *arguments, **options)

    monkeypatch.setattr(os, "stat", stat)  # no mode keeps root out
    monkeypatch.setattr(os, "access", lambda path, mode: "private/data" not in str(path) and real_access(path, mode))
    assert (stored(), states()["extract"]) == (expected, "fresh")


@pytest.mark.slow
def test_a_run_follows_its_dataset_out_of_a_place_that_another_has_taken(trained):
    Path("data").rename("january")
    extracted("data", 2)
    assert states()["train tiny"] == "stale"
    cli("extract", "january")
    assert (states()["train tiny"], states()["evaluate tiny on evaluation"]) == ("fresh", "fresh")
    assert "already finished" in cli("train", "--name=tiny", *TINY).stdout


@pytest.mark.slow
def test_a_fine_tuning_on_a_new_batch_replays_the_batch_that_was_in_its_place(trained):
    shutil.rmtree("data")
    make("data", 2, CATS)
    effects = cli_json("run", "data", "--init=tiny", "--set=steps=1", "-j1")["train"]["effects"]
    assert (effects[-1]["role"], effects[-1]["clips"]) == ("old, validation", 3)


def test_arrays_that_are_gone_stay_with_their_own_dataset():
    for folder, captions in (("data", DOGS), ("v2", CATS)):
        make(folder, 1, captions)
        delete_audio(folder)
        Path("arrays", folder).mkdir(parents=True)
        for n in range(CLIPS):
            np.save(f"arrays/{folder}/{n}.npy", np.full(2, n + 10.0 * (folder == "v2")))
        counts(folder, "--features=npy:arrays")
    shutil.rmtree("arrays")
    replace_folder("data", "v2")
    counts("data", "--features=npy:arrays")
    assert [array.item(0) for array in aacpipe.open_features().values()] == [10, 11, 12, 13, 14, 15]


def test_features_are_never_paired_with_the_captions_of_other_audio():
    extracted("data", 1)
    make("data", 2, CATS)
    cli("build-vocab")
    with pytest.raises(aacpipe.AacpipeError, match="Run `aacpipe extract"):
        aacpipe.open_features().captions(("train", "0.wav"))


@pytest.mark.parametrize("name", ["history.h5", "listing.h5", "dataset.json", "features/*/index.h5"])
def test_any_one_of_a_dataset_s_files_may_be_lost(name):
    expected = extracted("data", 1)
    delete_audio("data")
    next(datasets()[0].home.glob(name)).unlink()
    shutil.rmtree("artifacts/cache", ignore_errors=True)
    cli("prune", "--yes")
    assert stored("data") == expected


@pytest.fixture
def alike(monkeypatch):
    """All files have the same times, as those do that are written within one tick of the clock."""
    real = os.stat

    def stat(*arguments, **options):
        return os.stat_result(real(*arguments, **options), {"st_mtime_ns": 1, "st_ctime_ns": 1})

    monkeypatch.setattr(os, "stat", stat)


def test_swapped_links_to_files_of_one_size_and_time_are_seen(alike):
    expected = make("pool", 1)
    write_rows(Path("data/captions.csv"), [["file_name", "caption"], ["a.wav", "A dog"], ["b.wav", "A cat"]])
    for link, target in (("a", 0), ("b", 1)):
        Path(f"data/{link}.wav").symlink_to(f"../pool/{target}.wav")
    counts("data", "-j1")
    swap_folders("data/a.wav", "data/b.wav")
    assert states()["extract"] == "stale"
    assert stored("data") == {"a.wav": expected["1.wav"], "b.wav": expected["0.wav"]}


def test_verify_trusts_no_time_stamp(alike):
    extracted("data", 1)
    record(Path("data/0.wav"), 2)
    assert [counts(), counts("--verify", "-j1"), counts()] == [(0, 6, 0, 0), (1, 5, 0, 0), (0, 6, 0, 0)]


def test_a_folder_that_is_swapped_during_the_work_stores_nothing_under_a_wrong_key(monkeypatch):
    monkeypatch.setattr(content_keys, "_CLOCK_RESOLUTION_NS", 0)
    first, second, from_audio = make("data", 1), make("v2", 2), LogMelExtractor.from_audio

    def swapping(*arguments):
        if not Path("swapped").exists():
            Path("swapped").touch()
            swap_folders("data", "v2")
        return from_audio(*arguments)

    monkeypatch.setattr(LogMelExtractor, "from_audio", swapping)
    assert "it changed while" in cli("extract", "data", "-j1", code=1).stderr
    assert (stored("v2"), stored("data")) == (first, second)


@pytest.mark.parametrize("also", [[], ["other"]], ids=["alone", "combined"])
def test_a_dataset_is_forgotten_with_its_folder(also):
    other = extracted("other", 2, CATS)
    extracted("data", 1)
    cli("extract", "data", *also)
    cli("build-vocab")
    shutil.rmtree(next(each.home for each in datasets() if each.name == "data"))
    assert "6 clips that no dataset has" in cli("prune", "--yes").stdout
    assert (stored(), Path("artifacts/text/tables.h5").exists()) == (other, False)
    copy, index = (next(folder.glob("features/*/index.h5")) for folder in (Path("artifacts"), datasets()[0].home))
    assert copy.read_bytes() == index.read_bytes()

    shutil.rmtree(datasets()[0].home)
    with pytest.raises(aacpipe.AacpipeError, match="holds no features"):
        aacpipe.open_features()
    assert cli_json("status")["dataset"] is None
    cli("prune", "--yes")
    assert not list(Path("artifacts/features").iterdir())


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: (path.unlink(), path.write_text("spoilt"))])
def test_the_copies_for_scripts_are_written_and_never_read(spoil):
    extracted("other", 2, CATS)
    expected = extracted("data", 1)
    Path("data/0.wav").unlink()
    cli("extract")
    cli("build-vocab")
    copies = [*Path("artifacts").glob("features/*/[!.]*.*"), Path("artifacts/text/tables.h5")]
    assert sorted(path.name for path in copies) == ["gone.csv", "index.h5", "tables.h5"]
    before = cli_json("status"), [path.read_bytes() for path in copies]
    for path in copies:
        spoil(path)
    assert (stored(), cli_json("status"), cli("prune", "--yes").stdout) == (expected, before[0], "Nothing to free.\n")
    cli("extract")
    assert [path.read_bytes() for path in copies] == before[1]


def test_open_features_reads_on_through_prunes_and_expands_the_home_folder(monkeypatch, here):
    monkeypatch.setenv("HOME", str(here))
    expected = extracted("data", 1)
    features = aacpipe.open_features("~/artifacts")
    for n in (0, 1):
        assert features["train", "5.wav"].tobytes() == expected["5.wav"]
        record(Path(f"data/{n}.wav"), 9 + n)
        replace_text(Path("data/captions.csv"), "A dog number 5" if n else "A dog number 4", "Edited")
        cli("extract")
        assert "Freed" in cli("prune", "--yes").stdout
    assert [features["train", f"{n}.wav"].tobytes() for n in range(2, 6)] == list(expected.values())[2:]
    assert features.captions(("train", "5.wav")) == ["A dog number 5"]
    with pytest.raises(aacpipe.AacpipeError, match="damaged or gone"):
        features["train", "0.wav"]


def test_a_clip_recorded_again_is_an_edit_even_where_the_folders_inode_is_unknown(dataset):
    counts(dataset)
    [path] = Path("artifacts").glob("datasets/*/dataset.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"inode": 0}))
    write_sound(dataset / "development/d0.wav", seed=999)
    assert "other clips" not in cli("extract").stderr
    assert len(datasets()) == 1
