"""Decoding any recording into blocks of mono float32 samples: by libsndfile, or by PyAV where that falls short."""

import math
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ..base.errors import InputError, first_line
from ..base.workers import remark
from . import containers
from .containers import Piece
from .parts import Part, PartFile, parts_of

LONGEST_CLIP_HOURS = 24
GIVEN_SAMPLES = "the given samples"
SILENT_BELOW = 1e-4  # -80 dB of full scale, which still takes in 16-bit dither
HIGHEST_HERTZ = 11_025  # that the usual features hold

_LOWEST_HERTZ = 20
_CANCELLED_SHARE = 0.1  # of the channels' power
_SAMPLED_EVERY = 17
_WEB_PAGE = (b"<!doctype", b"<html", b"<?xml", b"<head")
# libsndfile shortens such files without an error, and says so only in its log.
_CUT_SHORT = re.compile(r"(?:SSND|riff|Riff size) : (\d+) \(should be (\d+)|lacks an end-of-stream bit")
_FRAMES_A_BLOCK = 64
_BLOCK_SECONDS = 6
_BLOCK_VALUES = 1 << 20  # bounds a block of many channels at a high rate
_UNKNOWN_LENGTH = 1 << 62  # libsndfile's frame count for a stream is at least this


@dataclass(frozen=True)
class Audio:
    origin: str  # for messages
    sample_rate: int
    channel_blocks: Iterable[np.ndarray]  # each (samples, channels), float32; can be read once
    faults: dict[str, str] = field(default_factory=dict)  # details by kind, known once it has all been read

    @property
    def checked_blocks(self) -> Iterator[np.ndarray]:
        """Yield the blocks with their channels. Raise InputError at the first sign that this is no usable sound."""
        samples, power_apart, power_mixed = 0, 0.0, 0.0
        for block in self.channel_blocks:
            samples += len(block)
            _check_duration(self.origin, samples / self.sample_rate)
            if not np.isfinite(block).all():
                raise InputError(self.origin, "it holds NaN or infinite samples")
            if block.shape[1] > 1:  # channels that are unrelated give equal sums
                sampled = block[::_SAMPLED_EVERY].astype(np.float64)
                power_apart += np.square(sampled).sum()
                power_mixed += np.square(sum(sampled.T)).sum()
            yield block
        if not samples:
            raise InputError(self.origin, "it holds no samples")
        if power_mixed < _CANCELLED_SHARE * power_apart and power_apart > SILENT_BELOW**2 * samples / _SAMPLED_EVERY:
            self.faults["cancelling channels"] = "its channels cancel out when they are averaged; keep only one of them"

    @property
    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the blocks in mono, and then warn of any faults."""
        yield from map(mean_of_channels, self.checked_blocks)
        for detail in self.faults.values():
            remark(f"{self.origin}: {detail}.")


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
    if array.ndim == 1:
        array = array[:, None]
    elif array.shape[0] < array.shape[1]:
        array = array.T
    step = _block_length(round(sample_rate), array.shape[1])
    starts = range(0, len(array) if array.size else 0, step)
    blocks = (array[start : start + step].astype(np.float32) for start in starts)
    return Audio(origin, round(sample_rate), blocks)


@contextmanager
def open_audio(path: Path) -> Iterator[Audio]:
    faults: dict[str, str] = {}
    with closing(_pieces(path, faults)) as pieces:
        if not (first := next(pieces, None)):
            raise InputError(path, "it holds no samples")
        yield Audio(str(path), first[0], _at_one_rate(chain([first], pieces), first[0]), faults)


def is_audible(blocks: Iterable[np.ndarray], rate: int, highest_hertz: float = HIGHEST_HERTZ) -> bool:
    """Whether anything from 20 Hz up to `highest_hertz` reaches -80 dB. An offset or ultrasound alone does not."""
    for samples in windows(blocks, _BLOCK_SECONDS * rate):
        size = min(math.ceil(rate / 2), len(samples))
        hertz = np.fft.rfftfreq(size, 1 / rate)
        in_band, taper = (hertz >= _LOWEST_HERTZ) & (hertz <= highest_hertz), _taper(size)
        for start in (*range(0, len(samples) - size, math.ceil(size / 4)), len(samples) - size):
            frame = samples[start : start + size]
            if np.ptp(frame) >= SILENT_BELOW:
                heard = np.fft.irfft(np.fft.rfft((frame - frame.mean()) * taper) * in_band, size)
                if np.abs(heard).max() >= SILENT_BELOW:
                    return True
    return False


def is_audible_file(path: Path, highest_hertz: float = HIGHEST_HERTZ) -> bool:
    with open_audio(path) as audio:
        return is_audible(map(mean_of_channels, audio.checked_blocks), audio.sample_rate, highest_hertz)


@lru_cache(maxsize=4)
def _taper(size: int) -> np.ndarray:
    return np.kaiser(size, 12)  # which lets less than -90 dB leak into the band


def resampled(audio: Audio, rate: int) -> Iterator[np.ndarray]:
    """Resample as `librosa.load` does: soxr's high quality, with the length rounded up."""
    if audio.sample_rate == rate:
        yield from audio.blocks
        return
    stream = soxr.ResampleStream(audio.sample_rate, rate, 1, dtype="float32", quality="HQ")
    consumed = produced = 0
    for block in audio.blocks:
        samples = stream.resample_chunk(block)
        consumed += len(block)
        produced += len(samples)
        yield samples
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


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile seeks after every read if it can, which restarts the MP3 decoder and changes its output.
        return False


def needs_more_than_a_header(path: Path) -> bool:
    """Whether a file without `parts_of` is longer than it seems, or has gaps in its sound."""
    with suppress(InputError), _failing_alone(path), _open_stream(path) as stream:
        return containers.has_gaps(path) if stream is None else _is_cut_short(stream, path)
    return False  # and decoding it will say what is wrong


def _pieces(path: Path, faults: dict[str, str]) -> Generator[Piece, None, None]:
    with _failing_alone(path), path.open("rb") as file:
        if not (head := file.read(64)):
            raise InputError(path, "the file is empty")
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(_WEB_PAGE):
            raise InputError(path, "it is a web page, not audio; download it again")
        parts = parts_of(path) or [Part(0, 0)]
        if any(part.changes_rate for part in parts):
            raise InputError(path, "its sample rate changes midway, or is not its header's; convert it with ffmpeg")
        for part in parts:
            view = PartFile(file, part) if len(parts) > 1 or part.header else None
            with _open_stream(view or path) as stream:
                if stream is not None and not _is_cut_short(stream, path):
                    yield from _read_blocks(path, stream, part, faults)
                else:
                    yield from _gathered(containers.decode(view and PartFile(file, part), path, faults))


@contextmanager
def _failing_alone(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into an InputError, so that the other files go on."""
    try:
        yield
    except (InputError, ImportError):  # without a decoder, no file would do
        raise
    except OSError as error:
        raise InputError(path, (error.strerror or str(error)).lower()) from error
    except Exception as error:
        raise InputError(path, f"the decoder fails on it ({type(error).__name__}: {first_line(error)})") from error


def _open_stream(source: Path | PartFile) -> AbstractContextManager[_Stream | None]:
    """Open a file with libsndfile. The context gives None if that can't read it."""
    try:
        return _Stream(os.fsencode(source) if isinstance(source, Path) and os.name == "posix" else source)
    except (soundfile.SoundFileError, TypeError):  # the TypeError is soundfile's answer to a name ending in .raw
        return nullcontext()


def _is_cut_short(stream: _Stream, path: Path) -> bool:
    return stream.format == "MP3" and containers.outlasts_its_header(path, stream.frames, stream.samplerate)


def _read_blocks(path: Path, stream: _Stream, part: Part, faults: dict[str, str]) -> Iterator[Piece]:
    rate, count = stream.samplerate, 0
    declared = stream.frames if stream.frames < _UNKNOWN_LENGTH else 0
    _check_duration(path, declared / rate)
    length = _block_length(rate, stream.channels)
    is_16_bit = stream.subtype == "PCM_16"  # numpy scales these to the same floats in a fraction of the time
    try:
        while len(block := stream.read(length, dtype="int16" if is_16_bit else "float32", always_2d=True)):
            count += len(block)
            yield rate, block * np.float32(2**-15) if is_16_bit else block
    except soundfile.LibsndfileError as error:
        detail = error.error_string.removeprefix("Error : ").rstrip(".")
        raise InputError(path, f"it is truncated or damaged ({detail})") from error
    is_short = count < 0.99 * declared and (stream.format != "MP3" or containers.xing_frame(path) is not None)
    is_short |= any(not stated or int(stated) > int(actual) for stated, actual in _CUT_SHORT.findall(stream.extra_info))
    if part.is_truncated if part.declared or part.actual else is_short:
        faults["truncated"] = f"it ends after {count / rate:.1f} s, sooner than it should"


def _gathered(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join a codec's frames into blocks. Each lasts some milliseconds, too little to be worth a call further on."""
    for (rate, _), alike in groupby(pieces, key=lambda piece: (piece[0], piece[1].shape[1])):
        while frames := [frame for _, frame in islice(alike, _FRAMES_A_BLOCK)]:
            yield rate, np.concatenate(frames)


def _at_one_rate(pieces: Iterable[Piece], rate: int) -> Iterator[np.ndarray]:
    """Yield the blocks at `rate`, resampling any part of a joined file that has another."""
    for part_rate, alike in groupby(pieces, key=lambda piece: piece[0]):
        blocks = (block for _, block in alike)
        if part_rate == rate:
            yield from blocks
        else:
            part = Audio("a part", part_rate, blocks)
            yield from (block[:, None] for block in resampled(part, rate) if len(block))


def _block_length(sample_rate: int, channels: int) -> int:
    return min(_BLOCK_SECONDS * sample_rate, _BLOCK_VALUES // max(channels, 1))


def mean_of_channels(block: np.ndarray) -> np.ndarray:
    if block.shape[1] == 1:
        return block[:, 0]
    # Summing columns is ten times as fast as numpy's mean along a short axis.
    return sum(block.T[1:], block[:, 0]) / np.float32(block.shape[1])


def _check_duration(origin: object, seconds: float) -> None:
    if seconds > LONGEST_CLIP_HOURS * 3600:
        raise InputError(origin, f"it is longer than the limit of {LONGEST_CLIP_HOURS} hours; cut it into parts")
