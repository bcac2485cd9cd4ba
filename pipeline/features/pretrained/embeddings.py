"""A recording of any length to frames of embeddings, one window at a time."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.nn.functional import adaptive_avg_pool1d

from ...audio.decoding import LONGEST_CLIP_HOURS, Audio, resampled, windows
from ...base.devices import choose_device
from ...base.errors import AacpipeError, InputError, explaining_memory
from ...base.wording import counted, duration
from ...corpora.times import Stretch, file_of
from ..base import AudioExtractor
from ..settings import FeatureSettings
from .encoders import Encoder, load_encoder
from .files import verified_folder

_LENGTHS_SAMPLED = 200
_SHORTEST_SECONDS = 0.1  # an encoder's own spectrogram needs a few frames


class EmbeddingExtractor(AudioExtractor):
    """Gives (frames, layers, width). It pickles small; each process loads the encoder once."""

    def __init__(self, settings: FeatureSettings, device: str) -> None:
        self.settings, self._device = settings, device

    def from_audio(self, audio: Audio) -> np.ndarray:
        encoder = _encoder(self.settings, self._device)
        frame = round(self.settings.frame_seconds * encoder.sample_rate)  # samples
        frames_at_once = round(encoder.window_seconds * encoder.sample_rate) // frame
        if not frames_at_once:
            raise AacpipeError(f"frame_seconds is above the {encoder.window_seconds:g} s that this encoder hears.")
        parts = []
        for window in windows(resampled(audio, encoder.sample_rate), frames_at_once * frame, multiple_of=frame):
            states = self._states(encoder, window)  # on the CPU: MPS can only pool sizes that divide
            parts.append(adaptive_avg_pool1d(states.permute(1, 2, 0), len(window) // frame).permute(2, 0, 1).numpy())
        embeddings = np.concatenate(parts)
        if not np.isfinite(embeddings).all():
            raise InputError(audio.origin, "its samples are too large to be sound")
        return embeddings

    def forecast(self, sources: Sequence[Path | Stretch]) -> str:
        """What these will cost, from the time that one window takes here and the lengths of some of them."""
        encoder = _encoder(self.settings, self._device)
        window, times = encoder.window_seconds, []
        for _ in range(2):  # the first is slow
            began = time.perf_counter()
            self._states(encoder, np.zeros(round(window * encoder.sample_rate), np.float32))
            times.append(time.perf_counter() - began)
        sample = sources[:: math.ceil(len(sources) / _LENGTHS_SAMPLED)]
        counts = np.array([_seconds_of(source, unknown=window) / window for source in sample])
        total = min(times) * len(sources) * (np.ceil(counts) if encoder.pads_to_window else counts).mean()
        remark = ", and as long for a shorter clip" if encoder.pads_to_window else ""
        return (
            f"{self.settings.encoder} takes {min(times):.2g} s here for {window:.0f} s of sound{remark}. "
            f"In one process, that is about {duration(total)} for {counted(len(sources), 'clip')}."
        )

    @explaining_memory("Free some, or choose another --device.")
    def _states(self, encoder: Encoder, window: np.ndarray) -> torch.Tensor:
        lacking = max(round(_SHORTEST_SECONDS * encoder.sample_rate) - len(window), 0)
        with torch.inference_mode(), np.errstate(over="ignore", invalid="ignore"):
            return encoder.states(np.pad(window, (0, lacking)), self.settings.layers).cpu()


def _seconds_of(source: Path | Stretch, unknown: float) -> float:
    """By its header, if it has one."""
    start, end = source.span if isinstance(source, Stretch) else (0, math.inf)
    with suppress(soundfile.SoundFileError, TypeError, UnicodeError):
        if (seconds := soundfile.info(file_of(source)).duration) < LONGEST_CLIP_HOURS * 3600:
            end = min(end, seconds)
    return max(end - start, 0) if end < math.inf else unknown


@lru_cache(maxsize=4)
def _encoder(settings: FeatureSettings, device: str) -> Encoder:
    return load_encoder(verified_folder(settings), choose_device(device), settings.merged_steps)
