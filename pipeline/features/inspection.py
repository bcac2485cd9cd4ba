"""Going through one recording or image for faults that don't stop it from being decoded."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from .audio import Audio, open_audio
from .wav_length import find_data_chunk

SILENT_BELOW = 1e-4  # -80 dB of full scale, which still takes in 16-bit dither
CLIPPED_SHARE = 1e-3
_FULL_SCALE = 0.98  # the largest µ-law value
# libsndfile shortens such files without an error, and says so only in its log.
_CUT_SHORT = re.compile(r"(SSND|riff|Riff size) : \d+ \(should be|lacks an end-of-stream bit")


class Inspection(NamedTuple):
    seconds: float
    content_key: str  # of the decoded samples, so the same for a WAV and its FLAC; empty for silence
    faults: dict[str, str]  # details by kind


def inspect_recording(path: Path) -> Inspection:
    digest = xxhash.xxh3_128()
    samples = clipped = values = 0
    peak = 0.0
    with open_audio(path) as audio:
        for block in audio.checked_blocks:
            digest.update(block.data)
            samples, values = samples + len(block), values + block.size
            level = np.abs(block)
            peak = max(peak, float(level.max()))
            flat_top = (level[2:] >= _FULL_SCALE) & (block[2:] == block[1:-1]) & (block[2:] == block[:-2])
            clipped += int(np.count_nonzero(flat_top | (level[2:] > 1)))
    seconds = samples / audio.sample_rate
    faults = {}
    if _is_truncated(path, audio, samples):
        faults["truncated"] = f"it ends after {seconds:.1f} s, sooner than it should"
    if peak < SILENT_BELOW:
        faults["silent"] = "it never reaches -80 dB of full scale"
    if clipped > CLIPPED_SHARE * values:
        faults["clipped"] = f"{clipped / values:.1%} of its samples are stuck at full scale or above it"
    return Inspection(seconds, "" if "silent" in faults else f"{audio.sample_rate} {digest.hexdigest()}", faults)


def inspect_image(path: Path) -> Inspection:
    from .image import read_ink

    ink = read_ink(path)
    return Inspection(0, f"{ink.shape} {xxhash.xxh3_128_hexdigest(ink.tobytes())}", {})


def _is_truncated(path: Path, audio: Audio, samples: int) -> bool:
    with path.open("rb") as file:
        if chunk := find_data_chunk(file):
            return chunk.truncated
        file.seek(0)
        # Without one of these tags, an MP3's length is only an estimate.
        length_is_exact = "MPEG" not in audio.decoder_log or re.search(b"Xing|Info", file.read(1 << 16))
    is_short = length_is_exact and samples < 0.99 * (audio.declared_samples or 0)
    return bool(is_short or _CUT_SHORT.search(audio.decoder_log))
