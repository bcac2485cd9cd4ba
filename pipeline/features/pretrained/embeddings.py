"""A recording of any length to frames of embeddings, one window at a time."""

from functools import lru_cache

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool1d

from ...base.devices import choose_device
from ...base.errors import AacpipeError, InputError, explaining_memory
from ..audio import Audio, AudioExtractor, resampled, windows
from ..settings import FeatureSettings
from .encoders import Encoder, load_encoder
from .files import verified_folder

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

    @explaining_memory("Free some, or choose another --device.")
    def _states(self, encoder: Encoder, window: np.ndarray) -> torch.Tensor:
        lacking = max(round(_SHORTEST_SECONDS * encoder.sample_rate) - len(window), 0)
        with torch.inference_mode(), np.errstate(over="ignore", invalid="ignore"):
            return encoder.states(np.pad(window, (0, lacking)), self.settings.layers).cpu()


@lru_cache(maxsize=4)
def _encoder(settings: FeatureSettings, device: str) -> Encoder:
    return load_encoder(verified_folder(settings), choose_device(device))
