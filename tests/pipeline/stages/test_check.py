import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, make_clotho, read_rows, replace_text, write_sound


def found(result):
    return {(finding["kind"], finding["split"], finding["name"]) for finding in result["findings"]}


def test_a_sound_dataset_has_totals_and_no_findings(dataset, here):
    result = cli_json("check", dataset)
    assert result["findings"] == []
    assert result["splits"]["evaluation"] == {"clips": 4, "captions": 8, "readable": 4, "seconds": 7, "findings": {}}
    assert list(here.iterdir()) == [dataset]


def test_each_kind_of_fault_is_found(dataset):
    folder, table = dataset / "development", dataset / "clotho_captions_development.csv"
    (folder / "d0.wav").unlink()
    (folder / "d1.wav").write_bytes(b"")
    os.truncate(folder / "d2.wav", 9000)
    soundfile.write(folder / "d3.wav", np.zeros(9000), 8000)
    soundfile.write(dataset / "validation/v0.wav", np.zeros(9000), 8000)
    soundfile.write(folder / "d4.wav", np.clip(3 * np.sin(np.arange(9000) / 9), -1, 1), 8000)
    soundfile.write(folder / "d5.wav", np.sin(np.arange(90_000) / 70), 44_100)  # full scale, but not clipped
    replace_text(table, "d6.wav,A dog barks.", "d6.wav,")
    table.write_text(table.read_text() + table.read_text().splitlines()[8] + "\n")
    (dataset / "evaluation/e0.wav").unlink()
    soundfile.write(dataset / "evaluation/e0.flac", *soundfile.read(folder / "d8.wav", dtype="int16"))
    write_sound(folder / "=cmd().wav")

    result = cli_json("check", dataset, "-o", "findings.csv", code=1)
    kinds = {
        0: "missing",
        1: "unreadable",
        2: "truncated",
        3: "silent",
        4: "clipped",
        6: "empty caption",
        7: "duplicate row",
    }
    assert found(result) == {(kind, "development", f"d{index}.wav") for index, kind in kinds.items()} | {
        ("silent", "validation", "v0.wav"),
        ("in two splits", "evaluation", "e0.wav"),
        ("unlisted", "development", "=cmd().wav"),
    }
    assert result["splits"]["evaluation"]["findings"] == {"in two splits": 1}
    assert read_rows(Path("findings.csv"))[-1] == ["unlisted", "development", "'=cmd().wav", ""]
    assert "evaluation/e0.wav: the same audio as development/d8.wav" in cli("check", dataset, code=1).stdout


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "ogg", "mp3", "w64", "rf64"])
def test_truncation_is_found_in_every_format(here, suffix):
    write_sound(here / f"sounds/whole.{suffix}", seconds=6)
    cut = write_sound(here / f"sounds/cut.{suffix}", seconds=6)
    os.truncate(cut, cut.stat().st_size // 2)
    assert found(cli_json("check", "sounds", code=1)) == {("truncated", "train", cut.name)}


@pytest.fixture
def arrays(here):
    """A dataset without audio, with arrays for all clips but one."""
    make_clotho(here / "data", audio=False, development=8, evaluation=2)
    for seed, name in enumerate([*(f"development/d{n}" for n in range(1, 8)), "evaluation/e0", "evaluation/e1"]):
        (here / "data/beats" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(here / "data/beats" / name, np.random.default_rng(seed).random((3 + seed, 6)))
    return here / "data/beats"


def test_arrays_are_checked_in_place_of_the_audio(arrays):
    (arrays / "development/d1.npy").write_bytes(b"no array")
    np.save(arrays / "development/d2.npy", np.ones((3, 7)))
    np.save(arrays / "development/d3.npy", np.ones((1, 1, 3, 6)))
    np.save(arrays / "development/d4.npy", np.full((3, 6), np.nan))
    np.save(arrays / "evaluation/e0.npy", np.load(arrays / "development/d5.npy"))
    result = cli_json("check", "data", "--features=npy:data/beats", code=1)
    kinds = ["missing", "unreadable", "misshapen", "misshapen", "unreadable"]
    expected = {(kind, "development", f"d{index}.wav") for index, kind in enumerate(kinds)}
    assert found(result) == expected | {("in two splits", "evaluation", "e0.wav")}
    assert result["splits"]["development"]["readable"] == 3
    assert "There is no folder" in cli("check", "data", "--features=npy:gone", code=1).stderr


def test_arrays_in_a_dataset_without_audio_are_pointed_out(arrays):
    told = cli("check", "data", code=1).stdout
    assert f"arrays for 9 clips without audio. To check those, pass --features npy:{arrays}\n" in told
    np.save(arrays / "development/d0.npy", np.ones((3, 6)))
    assert "Nothing is wrong" in cli("check", "data", f"--features=npy:{arrays}").stdout
