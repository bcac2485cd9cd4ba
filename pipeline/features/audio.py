"""Decoding any recording into blocks of mono float32 samples: soundfile first, ffmpeg for what it can't read."""

import math
import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ..base.errors import InputError
from .settings import FeatureSettings
from .wav_length import CorrectedWav, find_data_chunk

LONGEST_CLIP_HOURS = 24
GIVEN_SAMPLES = "the given samples"
_BLOCK_SECONDS = 6
_BLOCK_VALUES = 1 << 20  # bounds a block of many channels at a high rate
_UNKNOWN_LENGTH = 1 << 62  # libsndfile's frame count for a stream is at least this


@dataclass(frozen=True)
class Audio:
    origin: str  # for messages
    sample_rate: int
    channel_blocks: Iterable[np.ndarray]  # each (samples, channels), float32; can be read once
    declared_samples: int | None = None  # by the header
    decoder_log: str = ""

    @property
    def checked_blocks(self) -> Iterator[np.ndarray]:
        """Raises InputError at the first sign that this is no usable sound."""
        samples = 0
        for block in self.channel_blocks:
            samples += len(block)
            _check_duration(self.origin, samples / self.sample_rate)
            if not np.isfinite(block).all():
                raise InputError(self.origin, "it holds NaN or infinite samples")
            yield block
        if not samples:
            raise InputError(self.origin, "it holds no samples")

    @property
    def blocks(self) -> Iterator[np.ndarray]:
        """The mean of the channels."""
        return map(_mean_of_channels, self.checked_blocks)


def audio_from_samples(samples: Any, sample_rate: float, *, origin: str = GIVEN_SAMPLES) -> Audio:
    """Wrap an array of shape (samples,), (samples, channels) or (channels, samples). Integers are full-scale PCM."""
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise InputError(origin, f"expected a 1-D or 2-D array of numbers, not {array.dtype} of shape {array.shape}")
    if not sample_rate >= 1:
        raise InputError(origin, f"{sample_rate} is no sample rate")
    if array.dtype.kind != "f":
        half_range = 2.0 ** (8 * array.dtype.itemsize - 1)
        array = array / half_range - (array.dtype.kind == "u")
    array = array[:, None] if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] else array
    step = _block_length(round(sample_rate), array.shape[1])
    starts = range(0, len(array) if array.size else 0, step)
    blocks = (array[start : start + step].astype(np.float32) for start in starts)
    return Audio(origin, round(sample_rate), blocks)


@contextmanager
def open_audio(path: Path) -> Iterator[Audio]:
    with ExitStack() as stack:
        try:
            audio = _open(path, stack)
        except OSError as error:
            raise InputError(path, (error.strerror or str(error)).lower()) from error
        yield audio


def resampled(audio: Audio, rate: int) -> Iterator[np.ndarray]:
    """Resample as `librosa.load` does: soxr's high quality, with the length rounded up."""
    if audio.sample_rate == rate:
        yield from audio.blocks
        return
    stream = soxr.ResampleStream(audio.sample_rate, rate, 1, dtype="float32", quality="HQ")
    consumed = produced = 0
    for block in audio.blocks:
        resampled = stream.resample_chunk(block)
        consumed += len(block)
        produced += len(resampled)
        yield resampled
    tail = stream.resample_chunk(np.zeros(0, np.float32), last=True)
    owed = math.ceil(consumed * (rate / audio.sample_rate)) - produced
    yield np.pad(tail, (0, max(owed - len(tail), 0)))[:owed]


def windows(blocks: Iterable[np.ndarray], size: int, *, multiple_of: int = 1) -> Iterator[np.ndarray]:
    """Yield windows of `size` samples. The end is padded with zeros to a `multiple_of`.

    If less than half a window would be left, the last two share evenly, so that none is too short to make sense of.
    """
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while 2 * count >= 3 * size:
            samples = np.concatenate(held) if held[1:] else held[0]
            yield samples[:size]
            held, count = [samples[size:]], count - size
    rest = np.pad(np.concatenate(held), (0, -count % multiple_of)).reshape(-1, multiple_of)
    yield from (part.ravel() for part in np.array_split(rest, 1 if rest.size <= size else 2))


class AudioExtractor(ABC):
    settings: FeatureSettings

    @abstractmethod
    def from_audio(self, audio: Audio) -> np.ndarray: ...

    def from_file(self, path: Path) -> np.ndarray:
        with open_audio(path) as audio:
            return self.from_audio(audio)


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile seeks after every read if it can, which restarts the MP3 decoder and changes its output.
        return False


def _open(path: Path, stack: ExitStack) -> Audio:
    with path.open("rb") as file:
        head = file.read(64)
        chunk = find_data_chunk(file)
    if not head:
        raise InputError(path, "the file is empty")
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        raise InputError(path, "it is a web page, not audio; download it again")
    source: Any = os.fsencode(path) if os.name == "posix" else path
    if chunk and chunk.understated:
        source = stack.enter_context(CorrectedWav(path, chunk))
    try:
        stream = stack.enter_context(_Stream(source))
    except (soundfile.SoundFileError, TypeError):  # the TypeError is soundfile's answer to a name ending in .raw
        return _open_with_ffmpeg(path, stack)
    declared = stream.frames if stream.frames < _UNKNOWN_LENGTH else None
    _check_duration(path, (declared or 0) / stream.samplerate)
    return Audio(str(path), stream.samplerate, _read_blocks(path, stream), declared, stream.extra_info)


def _open_with_ffmpeg(path: Path, stack: ExitStack) -> Audio:
    if not shutil.which("ffmpeg"):
        raise InputError(path, "it is damaged, or in a format such as M4A or video, which needs ffmpeg on the PATH")
    # The whitelist keeps a playlist in disguise from fetching anything. AU is the simplest format that streams.
    command = ["ffmpeg", "-nostdin", "-loglevel", "error", "-protocol_whitelist", "file", "-i", f"file:{path}"]
    command += ["-map", "0:a:0", "-codec:a", "pcm_f32be", "-map_metadata", "-1", "-f", "au", "-"]
    messages = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages))
    stack.callback(process.kill)
    assert process.stdout

    def failure() -> InputError:
        messages.seek(0)
        said = messages.read(4096).decode(errors="replace").replace(f"file:{path}: ", "")
        if "matches no streams" in said:
            return InputError(path, "it has no sound track")
        return InputError(path, f"it is damaged or not audio (ffmpeg: {(said.strip().splitlines() or ['failed'])[-1]})")

    try:
        stream = stack.enter_context(_Stream(os.dup(process.stdout.fileno())))
    except soundfile.SoundFileError:
        process.stdout.close()
        process.wait()
        raise failure() from None

    def blocks() -> Iterator[np.ndarray]:
        yield from _read_blocks(path, stream)
        if process.wait():
            raise failure()

    return Audio(str(path), stream.samplerate, blocks())


def _read_blocks(path: Path, stream: _Stream) -> Iterator[np.ndarray]:
    length = _block_length(stream.samplerate, stream.channels)
    is_16_bit = stream.subtype == "PCM_16"  # numpy scales these to the same floats in a fraction of the time
    try:
        while len(block := stream.read(length, dtype="int16" if is_16_bit else "float32", always_2d=True)):
            yield block * np.float32(2**-15) if is_16_bit else block
    except soundfile.LibsndfileError as error:
        detail = error.error_string.removeprefix("Error : ").rstrip(".")
        raise InputError(path, f"it is truncated or damaged ({detail})") from error


def _block_length(sample_rate: int, channels: int) -> int:
    return min(_BLOCK_SECONDS * sample_rate, _BLOCK_VALUES // max(channels, 1))


def _mean_of_channels(block: np.ndarray) -> np.ndarray:
    if block.shape[1] == 1:
        return block[:, 0]
    # Summing columns is ten times as fast as numpy's mean along a short axis.
    return sum(block.T[1:], block[:, 0]) / np.float32(block.shape[1])


def _check_duration(origin: object, seconds: float) -> None:
    if seconds > LONGEST_CLIP_HOURS * 3600:
        raise InputError(origin, f"it is longer than the limit of {LONGEST_CLIP_HOURS} hours; cut it into parts")
