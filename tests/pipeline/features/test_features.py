import os
import shutil
import struct
import subprocess
import tracemalloc

import librosa
import numpy as np
import pytest
import soundfile
from factories import write_sound
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import aacpipe
from aacpipe.pipeline.audio.decoding import Audio, audio_from_samples
from aacpipe.pipeline.features.extractors import extractor_for
from aacpipe.pipeline.features.logmel import LogMel
from aacpipe.pipeline.features.median import sliding_median

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.*too large")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg to make its inputs")
DEFAULTS = LogMel()


def true_median(values, axis):
    padding = [(15, 15) if each == axis else (0, 0) for each in range(2)]
    return np.median(sliding_window_view(np.pad(values, padding, "symmetric"), 31, axis=axis), axis=-1)


def by_librosa(path, settings=DEFAULTS):
    signal = librosa.load(path, sr=settings.sample_rate)[0]
    spectrum = np.abs(librosa.stft(signal, n_fft=settings.n_fft, hop_length=settings.hop_length))
    harmonic, percussive = librosa.decompose.hpss(spectrum)
    if spectrum.shape[1] in (2, 3):  # where scipy 1.17's median filter reads outside its input
        medians = true_median(spectrum, 1), true_median(spectrum, 0)
        harmonic = spectrum * librosa.util.softmask(*medians, power=2, split_zeros=True)
        percussive = spectrum * librosa.util.softmask(*medians[::-1], power=2, split_zeros=True)
    bank = librosa.filters.mel(sr=settings.sample_rate, n_fft=settings.n_fft, n_mels=settings.n_mels)
    return librosa.power_to_db(bank @ np.square([spectrum, harmonic, percussive]), top_db=None)


def assert_matches(ours, reference):
    assert ours.dtype == np.float32
    assert ours.shape == reference.shape
    assert np.isfinite(ours).all()
    assert np.abs(ours - reference)[reference >= reference.max() - 80].max() < 0.01


@given(rows=st.integers(1, 70), columns=st.integers(1, 40), levels=st.sampled_from([2, 5, 10**6]), seed=st.integers(0))
def test_the_median_is_exact_for_any_shape_and_any_ties(rows, columns, levels, seed):
    padded = np.random.default_rng(seed).integers(levels, size=(rows + 30, columns)).astype(np.float32)
    assert np.array_equal(sliding_median(padded), np.median(sliding_window_view(padded, 31, axis=0), axis=-1))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("8.wav", {"subtype": "PCM_U8", "rate": 8000}),
        ("16.WAV", {"subtype": "PCM_16", "rate": 44_100, "channels": 2, "seconds": 19.3}),
        ("24.wav", {"subtype": "PCM_24", "rate": 96_000, "channels": 6}),
        ("32.wav", {"subtype": "PCM_32", "rate": 11_111}),
        ("float.wav", {"subtype": "FLOAT"}),
        ("double.wav", {"subtype": "DOUBLE", "rate": 192_000}),
        ("mu.wav", {"subtype": "ULAW", "rate": 8000}),
        ("a.flac", {"rate": 48_000, "seconds": 4}),
        ("a.ogg", {"rate": 44_100, "seconds": 4}),
        ("a.opus", {"format": "OGG", "subtype": "OPUS", "rate": 48_000, "seconds": 4}),
        ("a.mp3", {"rate": 44_100, "channels": 2, "seconds": 7}),
        ("a.aiff", {}),
        ("20ms.wav", {"seconds": 0.02, "rate": 44_100}),
        ("one sample.wav", {"seconds": 1 / 44_100, "rate": 44_100}),
        ("two frames.wav", {"seconds": 0.1}),
        ("three frames.wav", {"seconds": 0.2}),
        ("whole hops.wav", {"seconds": 93 * 2048 / 22_050}),
    ],
)
@pytest.mark.slow
def test_features_match_librosa(tmp_path, name, options):
    path = write_sound(tmp_path / name, **options)
    assert_matches(aacpipe.audio_features(path), by_librosa(path))


@pytest.mark.parametrize(
    "signal",
    [
        np.zeros(30_000),
        np.ones(30_000),
        np.sin(np.arange(60_000) * 0.3),
        np.sin(np.arange(60_000) ** 2 * 1e-5) * 32_768,
        np.eye(1, 60_000, 30_000)[0],
        np.random.default_rng(0).normal(0, 1, 90_000) * np.logspace(0, -40, 90_000),
    ],
    ids=["silence", "offset", "pure tone", "far above full scale", "click", "fade"],
)
@pytest.mark.slow
def test_extreme_signals_match_librosa(tmp_path, signal):
    soundfile.write(tmp_path / "a.wav", signal, 44_100, "FLOAT")
    assert_matches(aacpipe.audio_features(tmp_path / "a.wav"), by_librosa(tmp_path / "a.wav"))


@pytest.mark.slow
def test_other_settings_match_librosa(tmp_path):
    settings = LogMel(sample_rate=16_000, n_fft=401, hop_length=160, n_mels=40)
    path = write_sound(tmp_path / "a.wav", seconds=7)
    assert_matches(extractor_for(settings).from_file(path).transpose(1, 2, 0), by_librosa(path, settings))


def test_real_recordings_match_librosa(shared_data):
    paths = sorted(shared_data.glob("clotho-v2.1/*/*.flac"))[::14] + sorted(shared_data.glob("esc10/*/*.ogg"))[::50]
    assert len(paths) == 11
    for path in paths:
        assert_matches(aacpipe.audio_features(path), by_librosa(path))


@pytest.mark.parametrize("declared", [0, 1000, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_a_wrong_length_in_a_wav_header_is_ignored(tmp_path, declared):
    path = write_sound(tmp_path / "a.wav")
    expected, content = aacpipe.audio_features(path), bytearray(path.read_bytes())
    struct.pack_into("<I", content, 4, min(declared + 36, 0xFFFF_FFFF))
    struct.pack_into("<I", content, 40, declared)
    path.write_bytes(content)
    assert np.array_equal(aacpipe.audio_features(path), expected)


def test_tags_after_the_samples_are_not_taken_for_sound(tmp_path):
    path = write_sound(tmp_path / "a.wav")
    expected = aacpipe.audio_features(path)
    path.write_bytes(path.read_bytes() + b"iXML" + struct.pack("<I", 9000) + b"x" * 9000)
    assert np.array_equal(aacpipe.audio_features(path), expected)


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-loglevel", "error", *arguments], check=True, capture_output=True).stdout


@needs_ffmpeg
def test_m4a_video_and_streamed_flac_give_the_same_features_as_their_wav(tmp_path, monkeypatch):
    wav = write_sound(tmp_path / "a.wav", rate=44_100, channels=2, seconds=4)
    ffmpeg("-i", wav, "-codec:a", "alac", tmp_path / "a.m4a")
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16:duration=4", "-i", wav, "-codec:a", "flac", tmp_path / "a.mkv")
    (tmp_path / "a.flac").write_bytes(ffmpeg("-i", wav, "-f", "flac", "-"))
    odd_name = shutil.copy(tmp_path / "a.m4a", tmp_path / os.fsdecode(b"http:caf\xe9?.m4a"))
    monkeypatch.setenv("PATH", "")
    for name in ("a.m4a", "a.mkv", "a.flac", odd_name):
        assert np.array_equal(aacpipe.audio_features(tmp_path / name), aacpipe.audio_features(wav))


@needs_ffmpeg
def test_a_mute_video_is_named_as_such(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16:duration=1", tmp_path / "a.mp4")
    with pytest.raises(aacpipe.AacpipeError, match="no sound track"):
        aacpipe.audio_features(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("\n<!DOCTYPE html><title>404</title>"), "web page"),
        (lambda path: path.write_bytes(b"RIFF junk" * 50), "damaged"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "no samples"),
        (lambda path: soundfile.write(path, [0, np.nan, 0], 8000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, np.full(99, 1e30), 8000, "FLOAT"), "too large"),
        (lambda path: soundfile.write(path, np.zeros(90_000), 1), "limit of 24 hours"),
    ],
)
def test_unusable_audio_names_the_file_and_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(aacpipe.AacpipeError, match=rf"bad\.wav.*{cause}"):
        aacpipe.audio_features(tmp_path / "bad.wav")


def test_samples_in_memory_give_the_files_features_in_any_layout(tmp_path):
    path, extractor = write_sound(tmp_path / "a.wav", rate=16_000, channels=2, seconds=4), extractor_for(DEFAULTS)
    floats, integers = soundfile.read(path)[0], soundfile.read(path, dtype="int16")[0]
    for samples in (floats, floats.T, floats.mean(axis=1), integers):
        assert np.array_equal(extractor.from_audio(audio_from_samples(samples, 16_000)), extractor.from_file(path))


def test_memory_holds_the_result_but_not_the_recording():
    extractor, block = extractor_for(DEFAULTS), np.random.default_rng(0).random((3 * 44_100, 1), np.float32)
    tracemalloc.start()
    features = extractor.from_audio(Audio("twenty minutes", 44_100, [block] * 400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(features) == 1 + 1200 * 22_050 // 2048
    assert peak < 2 * features.nbytes + 17e6 < 400 * block.nbytes / 5
