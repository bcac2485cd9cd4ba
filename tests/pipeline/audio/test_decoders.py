"""What rests on the decoding libraries. CI runs this file with their newest releases too, where there is no torch."""

import io
import struct
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from aacpipe import AacpipeError, audio_features
from aacpipe.cli import main
from aacpipe.pipeline.audio import parts
from aacpipe.pipeline.audio.decoding import open_audio
from aacpipe.pipeline.base.content_keys import key_of_bytes, key_of_file
from aacpipe.pipeline.store import upgrade

RATE = 48_000
GIB = 1 << 30
LATIN_1 = b"caf\xe9\xff\xfe"
ID3 = b"ID3\3\0\0\0\0\0\x10" + bytes(16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sounds").mkdir()


def noise(seconds, rate=RATE):
    return np.random.default_rng(0).integers(-9000, 9000, round(seconds * rate), np.int16)


def encoded(samples, format, rate=RATE, **options):
    soundfile.write(buffer := io.BytesIO(), samples, rate, format=format, **options)
    return buffer.getvalue()


def saved(content, name="a"):
    (path := Path("sounds", name)).write_bytes(content)
    return path


def decoded(path):
    with open_audio(path) as audio:
        return np.concatenate(list(audio.blocks)) * 2**15, audio.faults


def muxed(format, codec, tag=b"simple", **options):
    """Two seconds of sound, with that tag on the file and on its track."""
    with av.open(buffer := io.BytesIO(), "w", format, options=options) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        container.metadata["title"] = stream.metadata["title"] = stream.metadata["handler_name"] = "QQQQQQ"
        frame = av.AudioFrame.from_ndarray(noise(2)[None], format="s16", layout="mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue().replace(b"QQQQQQ", tag)


def command(*arguments):
    result = CliRunner().invoke(main, [*arguments, "sounds", "-j1"], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize("tag", [b"simple", LATIN_1])
@pytest.mark.parametrize(("format", "codec"), [("ipod", "alac"), ("mp4", "alac"), ("matroska", "flac")])
def test_a_container_gives_its_samples_whatever_the_encoding_of_its_tags(format, codec, tag):
    samples, faults = decoded(saved(muxed(format, codec, tag)))
    assert (np.array_equal(samples, noise(2)), faults) == (True, {})


def test_a_wav_that_only_pyav_reads_may_be_joined_or_understate_its_length():
    wav = muxed("wav", "adpcm_yamaha", LATIN_1)
    whole, header = decoded(saved(wav))[0], with_length(wav, 1000)
    assert len(decoded(saved(2 * wav))[0]) == 2 * len(whole) >= 4 * RATE
    assert np.array_equal(decoded(saved(header + wav[len(header) :]))[0], whole)


@pytest.mark.parametrize("tag", [b"simple", LATIN_1])
def test_m4a_and_mp3_without_a_length_are_checked_and_extracted(tag):
    saved(muxed("ipod", "aac", tag), "a.m4a")
    path = saved(muxed("mp3", "mp3", tag, write_xing="0"), "b.mp3")
    assert len(decoded(path)[0]) / RATE == pytest.approx(2, abs=0.1)
    assert command("check")[0] == 0
    assert "2 extracted, 0 reused, 0 missing, 0 failed" in command("extract")[1]


@pytest.mark.parametrize("error", [TypeError, IndexError, RuntimeError])
@pytest.mark.parametrize("place", ["av.open", "av.AudioResampler"])
def test_a_file_on_which_the_decoder_raises_anything_fails_alone(monkeypatch, place, error):
    saved(muxed("ipod", "aac"), "a.m4a")
    saved(encoded(noise(1), "WAV"), "b.wav")

    def failing(*_, **__):
        raise error("unforeseen")

    monkeypatch.setattr(place, failing)
    for name in ("check", "extract"):
        code, output = command(name)
        assert (code, f"({error.__name__}: unforeseen)" in output) == (1, True)
    assert "1 extracted, 0 reused, 0 missing, 1 failed" in output


def with_length(content, length):
    """Return the header of a WAV, AIFF or AU that declares `length` bytes of samples, cut to 32 bits."""
    order = "little" if content.startswith(b"RIFF") else "big"
    if content.startswith(b".snd"):
        return content[:8] + (length % 2**32).to_bytes(4) + content[12:24]
    name, extra = (b"SSND", 8) if content.startswith(b"FORM") else (b"data", 0)
    return content[: content.index(name) + 4] + ((length + extra) % 2**32).to_bytes(4, order) + bytes(extra)


def long_file(options, length, declared, trailer=b"", in_passing=b""):
    """Return a sparse file of silence that ends in noise. `in_passing` stands where the declared samples end."""
    content = encoded(noise(0.1), **options, rate=192_000)
    header = with_length(content, length if declared is None else declared)
    with (path := Path("sounds/long")).open("wb") as file:
        file.write(header)
        file.seek(len(header) + (length if declared is None else declared) % 2**32)
        file.write(in_passing)
        file.seek(2 * len(header) + length - len(content))
        file.write(content[len(header) :] + trailer)
        file.truncate()
    return path


@pytest.fixture
def no_search_for_joins(monkeypatch):
    """It would read all the gigabytes, as hashing would."""
    monkeypatch.setattr(parts, "_matches", lambda *_: ())
    monkeypatch.setattr(upgrade, "key_of_file", lambda _: "bytes")


WAV, RIFX, AIFF, AU = {"format": "WAV"}, {"format": "WAV", "endian": "BIG"}, {"format": "AIFF"}, {"format": "AU"}
LIST = b"LIST" + struct.pack("<I", 9001) + b"x" * 9002 + b"cue " + struct.pack("<I", 4) + bytes(4)
ANNO = b"ANNO" + struct.pack(">I", 30) + b"x" * 30
LOOKALIKE = b"abcd\1\2\3\4"


@pytest.mark.usefixtures("no_search_for_joins")
@pytest.mark.parametrize(
    ("options", "length", "declared", "trailer", "in_passing", "was_misread"),
    [
        (WAV, 5 * GIB, None, b"", b"", True),  # None wraps around, as sox writes it
        (WAV, 9 * GIB, None, LIST, LOOKALIKE, True),
        (WAV, 5 * GIB, None, ID3, b"", True),
        (WAV, 4 * GIB, None, b"", b"", True),
        (WAV, 4 * GIB + 20_000, 0xFFFF_FFFF, b"", b"", True),  # as ffmpeg writes it
        (WAV, 5 * GIB, 0xFFFF_FFFF, LIST, b"", True),
        (WAV, 5 * GIB, 0, b"", LOOKALIKE, True),
        (WAV, 5 * GIB, 0x7FFF_FFFF, b"", b"", True),
        (WAV, 3 * GIB, 0x7FFF_F000, b"", LOOKALIKE, True),
        (WAV, 3 * GIB, 0x7FFF_F000, b"", b"", False),
        (WAV, 3 * GIB, None, LIST, b"", False),
        (WAV, 4 * GIB - 2000, None, LIST, b"", False),
        (RIFX, 5 * GIB, None, ANNO, b"", True),
        (AIFF, 5 * GIB, None, ANNO, b"", True),
        (AIFF, 5 * GIB, 0x7F00_0000, ANNO, b"", True),
        (AIFF, 5 * GIB, -8, b"", b"", False),  # a chunk of length 0, as ffmpeg pipes it
        (AU, 5 * GIB, None, b"", b"", True),
        (AU, 5 * GIB, 0xFFFF_FFFF, b"", b"", False),
        (AU, 3 * GIB, None, b"", b"", False),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_the_decoder_is_shown_all_the_samples_of_a_huge_file(
    options, length, declared, trailer, in_passing, was_misread
):
    path = long_file(options, length, declared, trailer, in_passing)
    (part,) = parts.parts_of(path)
    with path.open("rb") as file, soundfile.SoundFile(parts.PartFile(file, part)) as stream:
        assert stream.frames == length // 2
        stream.seek(-len(noise(0.1)), soundfile.SEEK_END)
        assert np.array_equal(stream.read(dtype="int16"), noise(0.1))
    assert (upgrade.mended_key(path) != "bytes") == was_misread
    assert upgrade.mended_key(path) != key_of_bytes(b"bytes, read in full")


@pytest.mark.usefixtures("no_search_for_joins")
def test_the_limit_of_hours_goes_by_the_true_length():
    with pytest.raises(AacpipeError, match="limit of 24 hours"):
        decoded(long_file(WAV, 32 * GIB + 20_000, None))


@pytest.mark.parametrize("options", [WAV, RIFX, AIFF, AU], ids=str)
@pytest.mark.parametrize("declared", [0, 1000, 0x7F00_0000, 4 * RATE])
def test_a_wrong_length_is_ignored_and_only_too_long_a_one_is_a_fault(options, declared):
    content = encoded(noise(1), **options)
    header = with_length(content, declared)
    samples, faults = decoded(saved(header + content[len(header) :]))
    assert np.array_equal(samples, noise(1))
    assert list(faults) == ["truncated"] * (declared == 4 * RATE)


def flac(seconds, rate):
    return encoded(noise(seconds, rate), "FLAC", rate)


def frames_of(stream):
    return stream[stream.index(b"\xff\xf8", 42) :]


@pytest.mark.parametrize("tag", [b"", ID3], ids=["plain", "tagged"])
@pytest.mark.parametrize("rates", [(48_000, 44_100), (8000, 16_000, 8000), (11_025, 22_051), (12_000, 37_800)], ids=str)
def test_a_flac_whose_rate_changes_is_refused_and_its_old_features_are_not_used(rates, tag):
    path = saved(tag + flac(2, rates[0]) + b"".join(frames_of(flac(2, rate)) for rate in rates[1:]))
    with pytest.raises(AacpipeError, match="its sample rate changes midway"):
        audio_features(path)
    assert upgrade.mended_key(path) != key_of_file(path)


def test_a_flac_with_more_frames_than_its_header_says_is_read_to_its_end():
    path = saved(flac(1, RATE) + frames_of(flac(2, RATE)))
    assert np.array_equal(decoded(path)[0], np.r_[noise(1), noise(2)])
    assert upgrade.mended_key(path) != key_of_file(path)


@pytest.mark.parametrize("tag", [b"", ID3], ids=["plain", "tagged"])
def test_joined_flacs_of_two_rates_keep_their_lengths(tag):
    assert len(decoded(saved(tag + flac(1, RATE) + flac(2, 44_100)))[0]) == pytest.approx(3 * RATE, abs=1)


@pytest.mark.parametrize("tag", [b"", ID3], ids=["plain", "tagged"])
@pytest.mark.parametrize("rate", [8000, 11_025, 12_000, 37_800, 96_000])
def test_a_sound_flac_keeps_its_key_though_its_bytes_look_like_frames(rate, tag):
    random = np.random.default_rng(0)
    clicks = (random.random(200_000) < 0.01) * random.integers(-3, 4, 200_000)
    like_sync_codes = np.where(random.random(50_000) < 0.3, -8, random.integers(-32_768, 32_767, 50_000))
    samples = np.r_[clicks, like_sync_codes].astype(np.int16)
    path = saved(tag + encoded(samples, "FLAC", rate))
    assert np.array_equal(decoded(path)[0], samples)
    assert upgrade.mended_key(path) == key_of_file(path)
