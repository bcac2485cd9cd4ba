"""All of a recording is read, on its own clock, and what can't be heard is called so."""

import io
import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, counts, states

import aacpipe
from aacpipe.pipeline.audio.decoding import is_audible, open_audio
from aacpipe.pipeline.store import upgrade
from aacpipe.pipeline.workspace import scanning

RATE = 16_000
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg to make its inputs")


def hum(seconds, rate=RATE, hertz=310):
    return 0.25 * np.cos(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def hiss(seconds, rate=RATE):
    return np.random.default_rng(1).uniform(-0.4, 0.4, round(seconds * rate))


def as_bytes(samples, format, rate=RATE, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format=format, **options)
    return buffer.getvalue()


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def decoded(path):
    with open_audio(path) as audio:
        return np.concatenate(list(audio.blocks)), audio.sample_rate


def seconds_of(path):
    samples, rate = decoded(path)
    return len(samples) / rate


def without_xing(mp3):
    return mp3[mp3.index(mp3[:2], mp3.index(b"Xing") + 120) :]


def findings(folder, code):
    return {(each["kind"], each["name"]) for each in cli_json("check", folder, "-j1", code=code)["findings"]}


def test_a_vbr_mp3_without_a_xing_frame_is_read_to_its_end(here):
    whole = as_bytes(np.r_[hiss(0.5), hum(7)], "MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    path = saved("piped.mp3", without_xing(whole))
    assert soundfile.info(path).duration < 6
    (ours, _), theirs = decoded(path), soundfile.read(saved("whole.mp3", whole))[0]
    np.testing.assert_allclose(ours[1105 : 1105 + len(theirs)], theirs, atol=1e-4)  # after the codec's delay


@pytest.mark.parametrize("format", ["WAV", "RF64", "FLAC", "AIFF", "CAF", "AU", "OGG", "OPUS"])
def test_joined_files_are_their_parts_in_a_row(here, format):
    options = {"format": "OGG", "subtype": "OPUS"} if format == "OPUS" else {"format": format}
    parts = [as_bytes(samples, **options) for samples in (hum(1), np.c_[hiss(2), hum(2)], hum(0.5))]
    expected = np.concatenate([decoded(saved("part", part))[0] for part in parts])
    assert np.array_equal(decoded(saved("sounds/joined.wav", b"".join(parts)))[0], expected)
    assert findings("sounds", 0) == set()


@pytest.mark.parametrize("format", ["MP3", "OGG", "WAV"])
@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_a_later_part_keeps_its_length_and_pitch_at_any_rate(here, format, rate):
    samples, own_rate = decoded(saved("a", as_bytes(hiss(1), format) + as_bytes(hum(4, rate), format, rate)))
    assert (own_rate, len(samples) / RATE) == (RATE, pytest.approx(5, abs=0.2))
    assert np.abs(np.fft.rfft(samples[2 * RATE : 3 * RATE])).argmax() == 310


@pytest.mark.parametrize("name", [b"_PMX", b"id3 ", b"a-b.", b"LIST"])
@pytest.mark.parametrize("samples", [8000, 8001])
def test_a_chunk_of_any_name_after_the_samples_is_no_sound(here, name, samples):
    wav = as_bytes(hum(1)[:samples], "WAV", subtype="PCM_U8")
    assert len(decoded(saved("a.wav", wav + name + struct.pack("<I", 7000) + b"<y/>" * 1750))[0]) == samples


@pytest.mark.parametrize("declared", [0, 2000])
def test_an_rf64_whose_length_was_never_updated_is_read_to_its_end(here, declared):
    content = bytearray(as_bytes(hum(3), "RF64"))
    struct.pack_into("<QQQ", content, content.index(b"ds64") + 8, declared + 96, declared, declared // 2)
    assert seconds_of(saved("a.wav", content)) == 3


def make_video(name, sound):
    picture = "-f lavfi -i color=s=16x16:d=9:r=2"
    subprocess.run(["ffmpeg", "-v", "error", *f"{picture} {sound} -c:v mpeg4 -c:a aac".split(), name], check=True)
    return Path(name)


@needs_ffmpeg
@pytest.mark.parametrize("ending", ["mkv", "mp4", "ts"])
@pytest.mark.parametrize(
    ("sound", "silent"),
    [
        ("-itsoffset 3 -f lavfi -i sine=d=6", [0, 1, 2]),
        ("-f lavfi -i sine=d=9 -af aselect='not(between(t,4,6))'", [4, 5]),
    ],
)
def test_a_videos_sound_keeps_the_videos_times(here, ending, sound, silent):
    samples, rate = decoded(make_video(f"a.{ending}", sound))
    assert len(samples) / rate == pytest.approx(9, abs=0.3)
    assert [second for second in range(9) if abs(samples[round((second + 0.5) * rate) :][:500]).max() < 1e-3] == silent


@needs_ffmpeg
def test_only_the_files_that_were_misread_are_extracted_again(here, monkeypatch):
    vbr = as_bytes(np.r_[hiss(0.5), hum(5)], "MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    sound = {f"fine.{format.lower()}": as_bytes(hum(2), format) for format in ("WAV", "OGG", "MP3", "FLAC")}
    sound["constant.mp3"] = as_bytes(hum(2), "MP3", bitrate_mode="CONSTANT", compression_level=0.5).replace(
        b"Info", bytes(4)
    )
    sound["tagged.wav"] = sound["fine.wav"] + b"iXML" + struct.pack("<I", 6000) + bytes(6000)
    misread = {"piped.mp3": without_xing(vbr), "xmp.wav": sound["tagged.wav"].replace(b"iXML", b"_PMX")}
    misread |= {f"joined.{ending}": 2 * sound[f"fine.{ending}"] for ending in ("wav", "ogg", "mp3")}
    for name, content in (sound | misread).items():
        saved(f"sounds/{name}", content)
    make_video("sounds/fine.mkv", "-f lavfi -i sine=d=9")
    make_video("sounds/late.mkv", "-itsoffset 3 -f lavfi -i sine=d=6")
    examined, examine = [], upgrade.mended_key
    monkeypatch.setattr(scanning, "mended_key", lambda path: examined.append(path.name) or examine(path))
    counts("sounds", "-j1")
    assert examined == []

    def as_of_format(version):
        record = Path("artifacts/aacpipe.json")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": version}))
        Path("artifacts/earlier-keys.h5").unlink(missing_ok=True)
        shutil.rmtree("artifacts/cache", ignore_errors=True)

    as_of_format(3)  # which stored every file under the key of its bytes
    assert states()["extract"] == "stale"
    assert counts("-j1") == (len(misread) + 1, len(sound) + 1, 0, 0)

    cli("prune", "--yes")
    as_of_format(4)  # which stored the mended ones under keys of their own
    saved("sounds/new.mp3", 3 * sound["fine.mp3"])
    assert counts("-j1") == (1, len(misread) + len(sound) + 2, 0, 0)
    shutil.rmtree("artifacts/cache", ignore_errors=True)
    assert states()["extract"] == "fresh"
    assert "new.mp3" not in examined


@pytest.mark.parametrize("weights", [(1, -1), (1, -0.9), (1, -1, 0, 0)])
def test_channels_that_cancel_are_a_finding_and_a_warning(trained, weights):
    saved("new/a.wav", as_bytes(np.outer(hum(2), weights), "WAV"))
    saved("new/wide.wav", as_bytes(np.c_[hum(2), hiss(2)], "WAV"))
    saved("new/left.wav", as_bytes(np.outer(hum(2), (1, 0)), "WAV"))
    assert findings("new", 1) == {("cancelling channels", "a.wav")}
    for command in ("extract new", "caption new --run=tiny", "caption new --run=tiny --timestamps"):
        assert cli(*command.split(), "-j1").stderr.count("its channels cancel out") == 1


@pytest.mark.slow
def test_warnings_come_back_from_workers_and_do_not_flood(here, monkeypatch):
    monkeypatch.setattr("aacpipe.pipeline.base.workers._TASK_FILES", 2)
    for number in range(14):
        saved(f"new/{number}.wav", as_bytes(np.outer(hum(1, hertz=300 + number), (1, -1)), "WAV"))
    told = cli("extract", "new", "-j2").stderr
    assert (told.count("cancel out"), told.count("More files have faults")) == (10, 1)


@pytest.mark.parametrize(
    ("samples", "rate"),
    [
        (np.zeros(RATE), RATE),
        (np.full(3 * 44_100, -0.3), 44_100),
        (np.full(50, 0.1), RATE),
        (hum(3, hertz=4), RATE),
        (hum(1, 192_000, 40_000), 192_000),
    ],
    ids=["silence", "offset", "short offset", "infrasound", "ultrasound"],
)
def test_what_cannot_be_heard_is_a_finding_and_gets_no_invented_caption(trained, samples, rate):
    path = saved("new/a.wav", as_bytes(samples, "WAV", rate))
    assert findings("new", 0) == {("silent", "a.wav")}
    model = aacpipe.load("tiny")
    said = [cli_json("caption", path, "--run=tiny")["captions"]["a.wav"], model.caption((samples, rate))]
    assert {*said, *(segment.caption for segment in model.timeline(path))} == {"[silence]"}


@pytest.mark.parametrize("at", [0.01, 1.25, 6.01, 7.99])
def test_one_click_or_a_faint_hum_on_an_offset_can_be_heard(at):
    offset = np.full(8 * RATE, 0.2, np.float32)
    assert is_audible([offset + hum(8) / 500], RATE)
    offset[round(at * RATE)] += 0.5
    assert is_audible([offset], RATE)


def test_a_model_for_higher_sounds_hears_them():
    assert is_audible([hum(1, 192_000, 40_000)], 192_000, highest_hertz=96_000)
