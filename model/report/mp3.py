"""Small copies of recordings. Every browser plays MP3, and at a constant bit rate its size is known beforehand."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from ...pipeline.errors import AacpipeError, InputError
from ...pipeline.features.audio import open_audio
from ...pipeline.settings import fingerprint
from ...pipeline.store.atomic import publish
from ...pipeline.store.content_keys import key_of_file

RATE = 22_050  # Hz; the band that the default features cover
LONGEST_SECONDS = 120
_FRAME_SAMPLES = 576
_COMPRESSION_LEVEL = 0.85  # gives 32 kbit/s at this rate


class Mp3(NamedTuple):
    content: bytes
    is_cut: bool  # the recording goes on after LONGEST_SECONDS


def cached_mp3(cache: Path, path: Path) -> Mp3:
    """Encoding is by far the slowest part of a report, and the next run is reported on the same clips."""
    key = fingerprint([key_of_file(path), RATE, LONGEST_SECONDS, _COMPRESSION_LEVEL])
    places = {False: cache / f"{key}.mp3", True: cache / f"{key}-cut.mp3"}
    for is_cut, place in places.items():
        with suppress(OSError):
            return Mp3(place.read_bytes(), is_cut)
    mp3 = encode_mp3(path)
    with suppress(AacpipeError):  # a cache that can't be written only costs time
        publish(places[mp3.is_cut], mp3.content)
    return mp3


def encode_mp3(path: Path) -> Mp3:
    blocks, count = [], 0
    with open_audio(path) as audio:
        most = LONGEST_SECONDS * audio.sample_rate
        for block in audio.blocks:
            blocks.append(block)
            count += len(block)
            if count > most:
                break
    samples = np.concatenate(blocks)[:most]
    samples = soxr.resample(samples / max(np.abs(samples).max(), 1), audio.sample_rate, RATE)  # floats can be too loud
    samples = np.pad(samples, (0, max(_FRAME_SAMPLES - len(samples), 0)))  # of less, nothing might be written
    buffer = io.BytesIO()
    try:
        soundfile.write(
            buffer, samples, RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=_COMPRESSION_LEVEL
        )
    except soundfile.SoundFileError as error:
        raise InputError(path, "this libsndfile can't encode it as MP3") from error
    return Mp3(buffer.getvalue(), count > most)
