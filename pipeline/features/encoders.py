"""AST, CLAP and Whisper behind one call: some seconds of samples in, the states of some layers over time out."""

import logging
import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, avg_pool1d, gelu

from ..audio.decoding import LONGEST_CLIP_HOURS, Audio, resampled, windows
from ..base.devices import choose_device
from ..base.errors import AacpipeError, explaining_memory, first_line
from ..base.wording import counted, duration
from ..corpora.times import Stretch, file_of
from .encoder_files import CONFIG, family_of
from .kind import AudioExtractor, require_finite

log = logging.getLogger(__name__)

_WORTH_A_FORECAST, _LENGTHS_SAMPLED = 10, 200  # clips
_SHORTEST_SECONDS = 0.1  # an encoder's own spectrogram needs a few frames
_WHISPER_WINDOW_SECONDS = 10.24  # as AST's. Attention over all 30 s would only be slower


class Encoder(ABC):
    window_seconds: float  # the most that `states` takes at once
    pads_to_window = True  # so a short sound costs as much as a whole one

    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model.float().eval(), processor
        self.sample_rate: int = processor.sampling_rate

    @abstractmethod
    def states(self, samples: np.ndarray, layers: int) -> Tensor:
        """Return (steps, layers, width), where the steps span the samples evenly and leave out any padding."""

    def _prepared(self, samples: np.ndarray, name: str, **options: Any) -> Tensor:
        inputs = self._processor(samples, sampling_rate=self.sample_rate, return_tensors="pt", **options)
        return inputs[name].to(self._model.device, torch.float32)


class Ast(Encoder):
    """AST's patches lie on a grid of frequency by time. A step is the mean of a column."""

    _HOP_SECONDS = 0.01

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.window_seconds = model.config.max_length * self._HOP_SECONDS

    def states(self, samples: np.ndarray, layers: int) -> Tensor:
        config = self._model.config
        output = self._model(self._prepared(samples, "input_values"), output_hidden_states=True)
        states = _evenly_spaced([*output.hidden_states[1:-1], output.last_hidden_state], layers)
        rows = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
        columns = states[2:].unflatten(0, (rows, -1)).mean(0)  # the first two tokens stand for the whole clip
        return columns[: math.ceil(len(samples) / self.sample_rate / self._HOP_SECONDS / config.time_stride)]


class Clap(Encoder):
    """CLAP's stages differ in width and resolution, so only the last is kept, whatever `layers` says."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.window_seconds = processor.max_length_s

    def states(self, samples: np.ndarray, layers: int) -> Tensor:
        # Nothing is ever cut off. `truncation` also chooses the mel filters and the channels that the model expects.
        truncation = "fusion" if self._model.config.enable_fusion else "rand_trunc"
        features = self._prepared(samples, "input_features", truncation=truncation)
        is_longer = torch.zeros(1, 1, dtype=torch.bool, device=features.device)
        columns = self._model(features, is_longer).last_hidden_state[0].mean(1).T  # from (width, frequency, time)
        return columns[: math.ceil(len(columns) * len(samples) / self.sample_rate / self.window_seconds), None]


class Whisper(Encoder):
    """Whisper's own `forward` insists on 30 s. Running its layers on just the sound is several times as fast."""

    pads_to_window = False
    merged_steps = 1

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.window_seconds = min(_WHISPER_WINDOW_SECONDS, processor.chunk_length)

    def states(self, samples: np.ndarray, layers: int) -> Tensor:
        model = self._model
        state = gelu(model.conv2(gelu(model.conv1(self._prepared(samples, "input_features", padding="longest"))))).mT
        state = state + model.embed_positions.weight[: state.shape[1]]
        if self.merged_steps > 1:
            state = avg_pool1d(state.mT, self.merged_steps, ceil_mode=True).mT.contiguous()
        states = [state := layer(state, None) for layer in model.layers]
        return _evenly_spaced([*states[:-1], model.layer_norm(state)], layers)


_FAMILIES: dict[str, tuple[type[Encoder], str]] = {
    "AST": (Ast, "ASTFeatureExtractor"),
    "CLAP": (Clap, "ClapFeatureExtractor"),
    "Whisper": (Whisper, "WhisperFeatureExtractor"),
}


def load_encoder(folder: Path, device: torch.device, merged_steps: int = 1) -> Encoder:
    """Load the encoder in a folder, without running any code from there."""
    family = family_of(folder)
    kind, processor_class = _FAMILIES[family]
    if merged_steps > 1 and kind is not Whisper:
        raise AacpipeError(f"merged_steps is a setting of Whisper, but {folder} holds {family}. Leave it out.")
    try:
        with _quietly(), torch.random.fork_rng(devices=[]):
            processor = getattr(transformers, processor_class).from_pretrained(folder)
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            model_class, part = _class_and_audio_part(family, config)
            model, report = getattr(transformers, model_class).from_pretrained(folder, output_loading_info=True)
    except Exception as error:  # a damaged file raises whatever its parser does
        raise AacpipeError(f"The {family} model in {folder} can't be loaded: {first_line(error)}.") from error
    if missing := sorted(name for name in report["missing_keys"] if name.startswith(part)):
        raise AacpipeError(f"The weights in {folder} lack parts of the {family} encoder, such as {missing[0]}.")
    encoder = kind(model.get_submodule(part.rstrip(".")).to(device), processor)
    if isinstance(encoder, Whisper):
        encoder.merged_steps = merged_steps
    return encoder


def _class_and_audio_part(family: str, config: Any) -> tuple[str, str]:
    """Return the class whose names fit the checkpoint's, and the prefix of the audio encoder's weights in it."""
    if family != "CLAP":
        return {"AST": ("ASTModel", ""), "Whisper": ("WhisperModel", "encoder.")}[family]
    if config.model_type == "clap":
        return "ClapModel", "audio_model."
    is_bare = config.architectures == ["ClapAudioModel"]
    return ("ClapAudioModel", "") if is_bare else ("ClapAudioModelWithProjection", "audio_model.")


def _evenly_spaced(states: Sequence[Tensor], wanted: int) -> Tensor:
    """Stack evenly spaced layers, up to the last, as (steps, layers, width)."""
    count = min(wanted, len(states))
    return torch.stack([states[len(states) * number // count - 1][0] for number in range(1, count + 1)], dim=1)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence Transformers, which lists the classifier's or the text model's weights as unused."""
    reporting = transformers.logging
    verbosity, shows_bars = reporting.get_verbosity(), reporting.is_progress_bar_enabled()
    reporting.set_verbosity_error()
    reporting.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        reporting.set_verbosity(verbosity)
        if shows_bars:
            reporting.enable_progress_bar()


@dataclass
class EmbeddingExtractor(AudioExtractor):
    """Takes a recording of any length one window at a time. Each process loads the encoder once."""

    settings: Any  # a `Pretrained`
    device: str

    def from_audio(self, audio: Audio) -> np.ndarray:
        encoder = _encoder(self.settings, self.device)
        frame = round(self.settings.frame_seconds * encoder.sample_rate)  # samples
        frames_at_once = round(encoder.window_seconds * encoder.sample_rate) // frame
        if not frames_at_once:
            raise AacpipeError(f"frame_seconds is above the {encoder.window_seconds:g} s that this encoder hears.")
        parts = []
        for window in windows(resampled(audio, encoder.sample_rate), frames_at_once * frame, multiple_of=frame):
            states = self._states(encoder, window)  # on the CPU: MPS can only pool sizes that divide
            parts.append(adaptive_avg_pool1d(states.permute(1, 2, 0), len(window) // frame).permute(2, 0, 1).numpy())
        return require_finite(np.concatenate(parts), audio)

    def announce(self, sources: Sequence[Path | Stretch]) -> None:
        """Forecast from the time that one window takes here, and from the lengths of some of the sources."""
        if len(sources) < _WORTH_A_FORECAST:
            return
        encoder = _encoder(self.settings, self.device)
        window, times = encoder.window_seconds, []
        for _ in range(2):  # the first is slow
            began = time.perf_counter()
            self._states(encoder, np.zeros(round(window * encoder.sample_rate), np.float32))
            times.append(time.perf_counter() - began)
        sample = sources[:: math.ceil(len(sources) / _LENGTHS_SAMPLED)]
        counts = np.array([_seconds_of(source, unknown=window) / window for source in sample])
        total = min(times) * len(sources) * (np.ceil(counts) if encoder.pads_to_window else counts).mean()
        remark = ", and as long for a shorter clip" if encoder.pads_to_window else ""
        log.info(
            f"{self.settings.place} takes {min(times):.2g} s here for {window:.0f} s of sound{remark}. "
            f"In one process, that is about {duration(total)} for {counted(len(sources), 'clip')}."
        )

    @explaining_memory("Free some, or choose another --device.")
    def _states(self, encoder: Encoder, window: np.ndarray) -> torch.Tensor:
        lacking = max(round(_SHORTEST_SECONDS * encoder.sample_rate) - len(window), 0)
        with torch.inference_mode(), np.errstate(over="ignore", invalid="ignore"):
            return encoder.states(np.pad(window, (0, lacking)), self.settings.layers).cpu()


def _seconds_of(source: Path | Stretch, unknown: float) -> float:
    """Return the length of a source by its header, or `unknown` if it has none."""
    start, end = source.span if isinstance(source, Stretch) else (0, math.inf)
    with suppress(soundfile.SoundFileError, TypeError, UnicodeError):
        if (seconds := soundfile.info(file_of(source)).duration) < LONGEST_CLIP_HOURS * 3600:
            end = min(end, seconds)
    return max(end - start, 0) if end < math.inf else unknown


@lru_cache(maxsize=4)
def _encoder(settings: Any, device: str) -> Encoder:
    return load_encoder(settings.verified_files()[CONFIG].parent, choose_device(device), settings.merged_steps)
