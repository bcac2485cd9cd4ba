"""The user's own embeddings, as --features npy:FOLDER."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import cli, cli_json, counts, make_clotho, states, write_rows, write_sound

import aacpipe

NPY = "--features=npy:arrays"
SMALL = ["--preset=pretrained", "--set=hidden=16", "--set=steps=60", "--set=warmup_steps=5", "--set=learning_rate=0.02"]


def save(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def embedding(number, shape=(5, 6)):
    """Its kind of sound stands out."""
    return np.random.default_rng(number).normal(0, 0.1, shape) + np.eye(shape[-1])[number % 3]


def save_all(folder="arrays", shape=(5, 6), sign=1):
    for split, count in (("development", 36), ("validation", 3), ("evaluation", 4)):
        for number in range(count):
            save(f"{folder}/{split}/{split[0]}{number}.npy", sign * embedding(number, shape))


@pytest.fixture
def silent(here):
    """A dataset without audio, and its arrays."""
    save_all()
    return make_clotho(here / "data", audio=False)


@pytest.mark.parametrize(
    ("shape", "stored", "dtype"), [((6,), (1, 6, 1), "f2"), ((5, 6), (1, 6, 5), ">f8"), ((2, 5, 6), (2, 6, 5), "f4")]
)
def test_every_shape_and_float_is_stored_as_given(here, shape, stored, dtype):
    write_rows(here / "data/captions.csv", [["file_name", "caption"], ["park/dog.wav", "A dog"]])
    save("arrays/park/dog.npy", given := np.asfortranarray(embedding(0, shape).astype(dtype)))
    assert counts("data", NPY) == (1, 0, 0, 0)
    found = aacpipe.open_features()["train", "park/dog.wav"]
    assert found.shape == stored
    np.testing.assert_array_equal(found.transpose(0, 2, 1).reshape(shape), given.astype("f4"))


def test_a_bad_array_fails_alone_and_a_mended_one_is_taken(silent):
    class Touching:
        def __reduce__(self):
            return Path.touch, (Path("ran").absolute(),)

    bad = {
        "layers and width": np.zeros((5, 7)),
        "NaN": np.full((5, 6), np.nan),
        "infinite": np.full((5, 6), 1e300),
        "no plain .npy array": np.array([Touching()]),
        "not floats": np.zeros((5, 6), int),
        "(0, 6)": np.zeros((0, 6)),
    }
    for number, array in enumerate(bad.values()):
        save(f"arrays/development/d{number}.npy", array)
    Path("arrays/development/d6.npy").write_bytes(Path("arrays/development/d7.npy").read_bytes()[:-8])
    Path("arrays/development/d7.npy").unlink()
    told = cli("extract", "data", NPY, code=1)
    assert "35 extracted, 0 reused, 1 missing, 7 failed" in told.stdout
    assert [cause for cause in [*bad, "No .npy file for 1 clip"] if cause not in told.stderr] == []
    assert not Path("ran").exists()
    save_all()
    assert counts("data", NPY)[2:] == (0, 0)
    save("arrays/evaluation/e0.npy", embedding(99))
    assert states()["extract"] == "stale"
    assert counts("data", NPY) == (1, 42, 0, 0)


def test_an_array_past_the_limit_fails_alone(silent):
    np.lib.format.open_memmap("arrays/development/d0.npy", "w+", "f2", (64_000_000 // 6 + 1, 6))
    told = cli("extract", "data", NPY, code=1)
    assert "42 extracted, 0 reused, 0 missing, 1 failed" in told.stdout
    assert "limit of 64,000,000 values" in told.stderr


def test_no_clip_gets_another_one_s_array(here):
    rows = [["x.wav", "train"], ["x.wav", "test"], ["y.wav", "train"], ["y.wav", "test"], ["z.wav", "train"]]
    rows += [["z.wav", "test"], ["a/1.wav", "train"], ["b/1.wav", "train"], ["c/1.wav", "train"]]
    write_rows(here / "data/captions.csv", [["file_name", "split", "caption"], *([*row, "A dog"] for row in rows)])
    for number, name in enumerate(["train/x", "test/x", "y", "test/z.wav", "a/1", "b/1", "d/1"]):
        save(f"arrays/{name}.npy", np.full(2, float(number)))
    cli("extract", "data", NPY)
    found = {"/".join(clip): array.item(0) for clip, array in aacpipe.open_features().items()}
    assert found == {"train/x.wav": 0, "test/x.wav": 1, "test/z.wav": 3, "train/a/1.wav": 4, "train/b/1.wav": 5}


def test_a_wrong_folder_is_named(silent):
    assert "There is no folder" in cli("extract", "data", "--features=npy:nowhere", code=1).stderr
    assert "holds no usable .npy files" in cli("extract", "data", "--features=npy:data", code=1).stderr
    save("other/unrelated.npy", embedding(0))
    assert "like the audio" in cli("extract", "data", "--features=npy:other", code=1).stderr
    assert "npy:FOLDER" in cli("extract", "data", "--features=npy", code=1).stderr


@pytest.mark.slow
def test_a_model_learns_from_arrays_and_takes_no_audio(silent, here):
    cli("run", "data", NPY, *SMALL)
    cli("export", "--run=pretrained", "-o", "shared")
    assert str(here) not in Path("shared/config.json").read_text() + Path("shared/README.md").read_text()
    assert cli_json("evaluate", "--run=shared")["cider_d"] > 5
    model = aacpipe.load("shared", artifacts="elsewhere")
    assert [each.split()[1] for each in model.caption([embedding(300), embedding(301, (9, 6))])] == ["dog", "bell"]
    assert "rain" in cli_json("caption", "arrays/evaluation", "--run=shared")["captions"]["e2.npy"]

    sound = write_sound(here / "a.wav")
    for command in (["caption"], ["caption", "--events"], ["search", "dog"]):
        assert "no audio" in cli(*command, sound, "--run=shared", code=1).stderr
    for given in (sound, (np.zeros(8000), 8000), sound.read_bytes()):
        with pytest.raises(aacpipe.AacpipeError, match="no audio"):
            model.caption(given)
    cli("report")
    assert '"features.kind":"npy:arrays"' in Path("artifacts/report.html").read_text()


@pytest.mark.slow
def test_two_encoders_of_one_width_lie_side_by_side_and_outlive_their_folders(silent):
    save_all("others", sign=-1)
    for name in ("arrays", "others"):
        cli("run", "data", f"--features=npy:{name}", f"--name={name}", *SMALL, "--max-steps=2")
    assert "stale" not in states().values()
    cli("evaluate", "--run=arrays", "--run=others")
    assert "different features" in cli("caption", "arrays", "--run=arrays", "--run=others", code=1).stderr
    cli("run", "data", "--init=arrays", "--features=npy:others", "--max-steps=1")
    for folder in ("arrays", "others", "data"):
        shutil.rmtree(folder)
    cli("prune", "--yes")
    assert "Resuming" in cli("train", "--name=arrays", NPY, *SMALL, "--max-steps=3").stderr
    cli("train", *SMALL, "--max-steps=1")


def test_each_of_several_datasets_has_its_own_subfolder(here):
    for name, sign in (("one", 1), ("two", -1)):
        make_clotho(here / name, audio=False)
        save_all(f"arrays/{name}", sign=sign)
    assert counts("one", "two", NPY)[2:] == (0, 0)
    features = aacpipe.open_features()
    np.testing.assert_array_equal(features["train", "one/d0.wav"], -features["train", "two/d0.wav"])


@pytest.mark.parametrize("audio", [False, True])
def test_another_dataset_s_or_split_s_array_is_not_taken(here, audio):
    for name in ("one", "two"):
        make_clotho(here / name, audio=audio, development=2, evaluation=1)
    save_all("arrays/one")
    Path("arrays/one/evaluation/e0.npy").rename("arrays/one/development/e0.npy")
    assert counts("one", NPY) == (2, 0, 1, 0)
    assert "has its .npy file on disk" in cli("extract", "two", NPY, code=1).stderr


def test_arrays_that_mirror_the_audio_are_found_however_the_table_names_it(here):
    names = {
        "birds/1.wav": "birds/1.wav",
        "cars/1.wav": "cars/1.wav",
        "Dog.WAV": "dog.wav",
        " cat.wav": "deep/cat.flac",
    }
    write_rows(here / "birds/captions.csv", [["file_name", "caption"], *([name, "A dog"] for name in names)])
    for number, file in enumerate(names.values()):
        write_sound(here / "birds" / file, number)
        save(Path("arrays", file).with_suffix(".npy"), np.full(2, float(number)))
    cli("extract", "birds", NPY)
    assert [aacpipe.open_features()["train", name].item(0) for name in names] == [0, 1, 2, 3]

    rows = [["audiocap_id", "youtube_id", "start_time", "caption"], [1, "abcdefgh_jk", 30, "A dog"]]
    save("arrays/Yabcdefgh_jk.npy", np.ones(2))
    assert counts(write_rows(here / "audiocaps/train.csv", rows).parent, NPY)[2:] == (0, 0)


@pytest.mark.slow
def test_a_run_follows_its_arrays_to_other_places(silent, here, monkeypatch):
    command = "run", "data", NPY, *SMALL, "--max-steps=2"
    cli(*command)
    cli("export", "--run=pretrained", "-o", "shared")
    cli("caption", "arrays/evaluation", "--run=shared", "-o", "said.csv")
    score = cli_json("score", "said.csv", "data")["bleu_1"]
    (here / "moved").mkdir()
    for name in ("data", "arrays", "artifacts", "shared"):
        Path(name).rename(here / "moved" / name)
    monkeypatch.chdir("moved")
    assert (cli_json(*command)["extract"]["extracted"], "stale" in states().values()) == (0, False)
    cli("extract", "data", NPY, "--artifacts=new")
    assert cli_json("evaluate", "--run=shared", "--artifacts=new")["bleu_1"] == score

    save_all("second/arrays", sign=-1)
    cli("extract", make_clotho(here / "second", audio=False), "--features=npy:second/arrays")
    cli("evaluate", here / "second", "--run=pretrained")
    save_all(shape=(5, 7))
    assert "Train a new run" in cli("run", "data", "--name=pretrained", code=1).stderr


def test_audio_with_two_suffixes_finds_its_array(here):
    for number in range(2):
        write_sound(here / f"sounds/{number}.mp3.wav", number)
        (here / "arrays").mkdir(exist_ok=True)
        np.save(here / f"arrays/{number}.mp3.npy", np.full((3, 4), float(number)))
    assert counts("sounds", "--features=npy:arrays") == (2, 0, 0, 0)
    assert [array.mean() for array in aacpipe.open_features().values()] == [0, 1]
