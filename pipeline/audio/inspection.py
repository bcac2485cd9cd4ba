"""Going through one recording for faults that don't stop it from being decoded."""

from collections import deque
from typing import NamedTuple

import numpy as np
import xxhash

from .decoding import SILENT_BELOW, Audio, is_audible, mean_of_channels

CLIPPED_SHARE = 1e-3
_FULL_SCALE = 0.98  # the largest µ-law value


class Inspection(NamedTuple):
    seconds: float
    content_key: str  # of the decoded samples, so the same for a WAV and its FLAC; empty for silence
    faults: dict[str, str]  # details by kind


def inspect_recording(audio: Audio) -> Inspection:
    digest = xxhash.xxh3_128()
    samples = clipped = values = 0
    peak = 0.0

    def measured(block: np.ndarray) -> np.ndarray:
        nonlocal samples, clipped, values, peak
        digest.update(block.data)
        samples, values = samples + len(block), values + block.size
        level = np.abs(block)
        peak = max(peak, float(level.max()))
        flat_top = (level[2:] >= _FULL_SCALE) & (block[2:] == block[1:-1]) & (block[2:] == block[:-2])
        clipped += int(np.count_nonzero(flat_top | (level[2:] > 1)))
        return mean_of_channels(block)

    blocks, faults = map(measured, audio.checked_blocks), audio.faults
    audible = is_audible(blocks, audio.sample_rate)
    deque(blocks, maxlen=0)  # measure the rest too, after the first sound
    if peak < SILENT_BELOW:
        faults["silent"] = "it never reaches -80 dB of full scale"
    elif "cancelling channels" not in faults and not audible:
        faults["silent"] = "it holds only an offset, infrasound or ultrasound: nothing from 20 Hz to 11 kHz"
    if clipped > CLIPPED_SHARE * values:
        faults["clipped"] = f"{clipped / values:.1%} of its samples are stuck at full scale or above it"
    content_key = "" if "silent" in faults else f"{audio.sample_rate} {digest.hexdigest()}"
    return Inspection(samples / audio.sample_rate, content_key, faults)
