import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, write_sound

from aacpipe.pipeline.compose import compose as composing
from aacpipe.pipeline.compose import labelled_sounds, other_sounds
from aacpipe.pipeline.compose.strangers import RATE, filtered


@pytest.fixture
def sounds(here):
    for number in range(12):
        write_sound(here / f"sounds/{'dog' if number % 2 else 'bell'}/{number}.wav", number, seconds=0.3)


@pytest.fixture
def compose(monkeypatch):
    """Compose a few scenes, and return the result with each split's sounds."""
    pools, palette = [], composing.Palette
    monkeypatch.setattr(composing, "Palette", lambda pool, roles: pools.append(pool) or palette(pool, roles))

    def run(*options, source="sounds"):
        pools.clear()
        result = cli_json("compose", source, "scenes", "--scenes=3", "-j1", *options)
        return result, dict(zip(result["splits"], pools, strict=True))

    return run


def names(pools, *, labelled):
    return {split: [sound.name for sound in pool if bool(sound.labels) == labelled] for split, pool in pools.items()}


def seconds(pools):
    return {split: [round(sound.seconds) for sound in pool if not sound.labels] for split, pool in pools.items()}


def test_other_recordings_are_held_out_whole_and_leave_the_labelled_sounds_alone(sounds, compose, monkeypatch):
    assert "add --other" in cli("compose", "sounds", "scenes", "--scenes=3", "-j1").stdout
    plain, before = compose()
    for number in range(20):
        write_sound(Path(f"other/{1000 + 37 * (number // 2)}-{'AB'[number % 2]}.wav"), 100 + number, seconds=0.3)
    result, pools = compose("--other=other", "--other=other/1000-A.wav")
    assert (plain["other"], result["other"]) == (dict.fromkeys(pools, 0), {"train": 16, "validation": 2, "test": 2})
    assert (names(pools, labelled=True), result["splits"]) == (names(before, labelled=True), plain["splits"])
    assert len({name[:-6] for name in names(pools, labelled=False)["test"]}) == 1
    monkeypatch.setattr(labelled_sounds, "excerpt", None)
    monkeypatch.setattr(other_sounds, "_seconds", None)
    assert "seconds, in 20 excerpts" in cli("compose", "sounds", "scenes", "--scenes=3", "--other=other").stdout


def test_one_long_ambience_is_sampled_in_bounded_memory_and_its_end_validates(sounds, compose, monkeypatch):
    write_sound(Path("short.wav"), seconds=24, rate=8000)
    assert seconds(compose("--other=short.wav")[1]) == {"train": [16], "validation": [8], "test": []}
    monkeypatch.setattr(other_sounds, "_MOST_OF_ONE", 3)
    pitches = np.repeat(100 + 10 * np.arange(40), 30 * 4000)  # another for each half minute
    soundfile.write("long.wav", 0.3 * np.sin(2 * np.pi * np.cumsum(pitches) / 4000), 4000)
    tracemalloc.start()
    pools = compose("--other=long.wav")[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    heard = {
        split: [round(abs(np.fft.rfft(np.load(sound.file)[:22_050])).argmax()) for sound in pool if not sound.labels]
        for split, pool in pools.items()
    }
    assert heard == {"train": [100, 280, 450], "validation": [460, 480, 490], "test": []}
    assert peak < 40e6  # all its samples are 106 MB at the rate of scenes


def test_a_long_recording_is_not_crowded_out_by_many_short_ones(sounds, compose, monkeypatch):
    monkeypatch.setattr(other_sounds, "_MOST_RECORDINGS", 3)
    monkeypatch.setattr(other_sounds, "_MOST_FURTHER", 1)
    for number in range(8):
        write_sound(Path(f"other/{1000 + 37 * number}-A.wav"), 100 + number, seconds=0.3)
    write_sound(Path("site.wav"), seconds=120)
    found = names(compose("--other=other", "--other=site.wav")[1], labelled=False)
    assert (len(set().union(*found.values())), found["train"].count("site.wav")) == (3, 2)


def test_bad_silent_and_labelled_files_are_reported_and_left_out(sounds, compose):
    write_sound(Path("other/wind.wav"), 99)
    Path("other/broken.wav").write_text("no audio")
    soundfile.write("other/silent.wav", np.zeros(8000), 8000)
    shutil.copy("sounds/dog/1.wav", "other/copy.wav")
    soundfile.write("other/same.flac", *soundfile.read("sounds/dog/3.wav", dtype="int16"))
    told = cli("compose", "sounds", "scenes", "--scenes=3", "-j1", "--other=other").stderr
    for line in (
        "4 files of --other",
        "silent.wav: it is silent",
        "copy.wav: it is in the dataset",
        "same.flac: it is in",
    ):
        assert line in told
    assert names(compose("--other=other")[1], labelled=False)["train"] == ["other/wind.wav"]


@pytest.mark.parametrize(
    ("other", "out", "message"),
    [
        ("nowhere", "scenes", "does not exist"),
        ("empty", "scenes", "holds no audio files"),
        ("sounds/dog", "scenes", "overlaps the dataset"),
        (".", "../scenes", "overlaps the dataset"),
        ("sounds/dog/1.wav", "scenes", "no usable audio"),
        ("other", "other/scenes", "would lie within"),
    ],
)
def test_other_audio_that_cannot_serve_is_refused(sounds, other, out, message):
    Path("empty").mkdir()
    write_sound(Path("other/wind.wav"), 99)
    code = 2 if other == "nowhere" else 1
    assert message in cli("compose", "sounds", out, "--scenes=3", "-j1", "--other", other, code=code).stderr
    assert not list(Path(out).rglob("*.flac"))


def test_a_datasets_own_negatives_go_with_their_tapes_unless_the_marking_is_partial(here, compose):
    tracks = {
        "train/a": "4.5\t5\tdog\n7\t7.5\tbell\n",  # between them lies only a second that is clear of both
        "train/quiet": "",
        "val/b": "0\t1.5\tdog\n3\t4\t[unsure]\n6\t9\tnocall\n",
    }
    for number, (name, track) in enumerate(tracks.items()):
        write_sound(here / f"tapes/{name}.wav", number, seconds=13, rate=8000).with_suffix(".txt").write_text(track)
    found = seconds(compose(source="tapes")[1])
    assert {split: sorted(found[split]) for split in found} == {"train": [4, 5, 13], "validation": [1, 3, 11]}
    assert seconds(compose("--partial", source="tapes")[1]) == {"train": [], "validation": [3]}


def test_a_clip_that_holds_none_stays_with_the_labelled_clips_of_its_recording(here, compose):
    for number in range(10):
        for label in ("dog", "nocall"):
            write_sound(here / f"sounds/{label}/XC{5000 + 71 * number}_{len(label)}.wav", [number, len(label)], 0.3)
    pools = compose()[1]
    labelled, others = (
        {split: sorted(Path(name).stem[:-2] for name in found) for split, found in names(pools, labelled=flag).items()}
        for flag in (True, False)
    )
    assert (others, len(others["test"])) == (labelled, 1)


@pytest.mark.parametrize("length", [1, 2048, 30_001])
def test_a_filter_has_its_gains_and_no_delay(length):
    low, high = (np.sin(2 * np.pi * hertz * np.arange(length) / RATE) for hertz in (200, 5000))
    samples = filtered(low + high, np.array([500, 2000]), np.array([2, 0.25]))
    assert len(samples) == length
    np.testing.assert_allclose(samples[1024:-1024], (2 * low + 0.25 * high)[1024:-1024], atol=0.01)
