"""Running an ONNX model over a recording: a window around the middle of each frame in, its embedding out."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import onnx
from joblib import cpu_count

from ..audio.decoding import Audio, resampled
from ..base.errors import AacpipeError, InputError, first_line, needing_extra
from . import yamnet
from .kind import AudioExtractor, require_finite
from .onnx_graph import Graph

_FRAMES_AT_ONCE = 32
_FEWEST_SAMPLES = 256  # a shorter input is a row of a table, and no waveform


class Encoder:
    """A model, cut down to its embeddings. It reads `length` steps, which are samples or YAMNet's spectra."""

    def __init__(self, settings: Any, device: str) -> None:
        graph = Graph(settings.place, settings.verified_files())
        self._input, given = graph.input.name, graph.input.type.tensor_type
        self._type = onnx.helper.tensor_dtype_to_np_dtype(given.elem_type)
        shape = [max(axis.dim_value, 0) for axis in given.shape.dim]  # 0 where any size will do
        has_batch = len(shape) > 1 and shape != yamnet.PATCH
        sizes = [size for size in shape[has_batch:] if size != 1]
        self.is_yamnet = sizes == yamnet.PATCH
        self._input_scale = None if self._type.kind == "f" else graph.quantisation(self._input)
        is_sound = self.is_yamnet or (len(sizes) == 1 and not 0 < sizes[0] < _FEWEST_SAMPLES)
        if not (is_sound and (self._type.kind == "f" or self._input_scale)):
            raise AacpipeError(
                f"{settings.place} reads {self._type} of the shape {[size or 'any' for size in shape]}. An encoder "
                "reads waveforms, as [batch, samples], or YAMNet's patches of 96 by 64, in floats or with a scale."
            )
        self.rate, self.length = (yamnet.RATE, sizes[0]) if self.is_yamnet else _rate_and_length(settings, sizes[0])
        self.hop = yamnet.HOP if self.is_yamnet else 1  # samples
        window = self.length * self.hop / self.rate
        if settings.encoder_rate not in (0, self.rate) or abs((settings.window_seconds or window) - window) > 0.02:
            raise AacpipeError(
                f"{settings.place} hears {window:g} s at {self.rate} Hz. Correct encoder_rate or window_seconds."
            )
        self.frame_seconds: float = settings.frame_seconds or min(max(round(window / 2, 2), 0.02), 5.0)
        if self.frame_seconds > window:
            raise AacpipeError(f"frame_seconds is above the {window:g} s that this encoder hears.")

        self.tensor = tensor = graph.embeddings(settings.tensor)
        self._has_channels_first, self._output_scale = graph.has_channels_first(tensor), graph.quantisation(tensor)
        # Unsigned weights are a third slower. After its first layer, YAMNet's values are mostly too small to overflow.
        graph.unsign_weights(graph.layers[: 1 if self.is_yamnet else None])
        self._fixed_batch = shape[0] if has_batch else 1
        if self.is_yamnet and shape[0] == 1 and graph.free_batch(tensor):
            self._fixed_batch = 0
        self.batch = self._fixed_batch or (_FRAMES_AT_ONCE if self.is_yamnet else 1)
        self._shape = [-1] * has_batch + [size or self.length for size in shape[has_batch:]]
        self._session = _session(graph.cut_at(tensor), device)
        noise = np.random.default_rng(0).normal(0, 0.1, (self._fixed_batch or 1, self.length, *sizes[1:]))
        forwards, backwards = self.embed(noise), self.embed(noise[::-1])
        if np.abs(forwards - backwards[::-1]).max() > 0.01 * np.abs(forwards).max():
            raise AacpipeError(f"The first axis of '{tensor}' is not the batch. Name another with --set tensor=NAME.")

    def embed(self, windows: np.ndarray) -> np.ndarray:
        """Return (windows, width) for up to a batch of windows. Other axes of the tensor are averaged."""
        count = self._fixed_batch or len(windows)
        values = np.resize(windows, (count, *windows.shape[1:])).reshape(self._shape)
        if self._input_scale:
            (scale, zero), limits = self._input_scale, np.iinfo(self._type)
            values = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
        output = self._session.run(None, {self._input: values.astype(self._type)})[0]
        if self._output_scale:
            output = (output.astype(np.float32) - self._output_scale[1]) * self._output_scale[0]
        output = np.moveaxis(output, 1, -1) if self._has_channels_first and output.ndim > 2 else output
        width = next((size for size in reversed(output.shape[output.ndim > 1 :]) if size > 1), 1)
        embeddings = output.reshape(count, -1, width).mean(1, dtype=np.float32)[: len(windows)]
        # YAMNet's are sparse with a long tail, and their roots are easier to learn from. Others' are not known to be.
        return np.copysign(np.sqrt(np.abs(embeddings)), embeddings) if self.is_yamnet else embeddings


def _rate_and_length(settings: Any, fixed_length: int) -> tuple[int, int]:
    """Return the sample rate and the samples of a window, for a model that reads waveforms."""
    known = {
        "encoder_rate=HERTZ": settings.encoder_rate,
        "window_seconds=SECONDS": fixed_length or settings.window_seconds,
    }
    if missing := " ".join(f"--set {setting}" for setting, value in known.items() if not value):
        raise AacpipeError(
            f"{settings.place} reads waveforms, and its file doesn't say of what kind. Pass {missing}. "
            "Perch takes 32000 Hz and 5 s, and BirdNET 48000 Hz and 3 s."
        )
    return settings.encoder_rate, fixed_length or round(settings.window_seconds * settings.encoder_rate)


def _session(model: bytes, device: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports its use to its makers
    with needing_extra("onnx", "onnxruntime", "An onnx: encoder"):
        import onnxruntime

    options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    options.intra_op_num_threads = min(max(int(threads), 1), cpu_count()) if threads.isdecimal() else cpu_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # its errors are raised as well
    kind, _, index = device.partition(":")
    on_gpu = kind in ("auto", "cuda") and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    providers = [("CUDAExecutionProvider", {"device_id": index or "0"})] * on_gpu
    return onnxruntime.InferenceSession(model, options, [*providers, "CPUExecutionProvider"])


@dataclass
class OnnxExtractor(AudioExtractor):
    """Takes a recording of any length some frames at a time. Each process loads the model once."""

    settings: Any  # an `Onnx`
    device: str

    def __post_init__(self) -> None:
        self.highest_hertz = self.settings.encoder_rate / 2 or yamnet.HIGHEST_HERTZ

    @property
    def encoder(self) -> Encoder:
        return _encoder(self.settings, self.device)

    def from_audio(self, audio: Audio) -> np.ndarray:
        encoder, parts = self.encoder, []
        with np.errstate(over="ignore", invalid="ignore"):
            for samples, starts in _spans(audio, encoder):
                steps = require_finite(yamnet.log_mel(samples) if encoder.is_yamnet else samples, audio)
                for batch in np.split(starts, range(encoder.batch, len(starts), encoder.batch)):
                    parts.append(encoder.embed(np.stack([steps[start : start + encoder.length] for start in batch])))
        if not all(np.isfinite(part).all() for part in parts):
            raise InputError(audio.origin, "the encoder gives NaN or infinite values for it")
        return np.concatenate(parts)[:, None]


def _spans(audio: Audio, encoder: Encoder) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the samples that some frames need, and the step at which each one's window starts in them.

    A window is centred on its frame. The recording is mirrored at its ends, where silence would be a sound of its own.
    """
    lengths: list[int] = []

    def counted_blocks() -> Iterator[np.ndarray]:
        for block in audio.channel_blocks:
            lengths.append(len(block))
            yield block

    hop, margin = encoder.hop, yamnet.MARGIN * encoder.is_yamnet
    at_once = math.ceil(_FRAMES_AT_ONCE / encoder.batch) * encoder.batch
    held, dropped, done, total = np.zeros(0, np.float32), 0, 0, math.inf
    for block in chain(resampled(replace(audio, channel_blocks=counted_blocks()), encoder.rate), [None]):
        if block is None:  # resampling may add a sample, so the frames are counted from the original ones
            total = math.ceil(round(sum(lengths) / audio.sample_rate / encoder.frame_seconds, 9))
        else:
            held = np.concatenate([held, block])
        while done < total:
            middles = (np.arange(done, min(done + at_once, total)) + 0.5) * encoder.frame_seconds * encoder.rate / hop
            starts = np.rint(middles - encoder.length / 2).astype(int)
            begin, end = starts[0] * hop - margin - dropped, (starts[-1] + encoder.length) * hop + margin - dropped
            if end > len(held) and block is not None:
                break
            mirrored = np.pad(held, (max(-begin, 0), max(end - len(held), 0)), "reflect")
            yield mirrored[max(begin, 0) :][: end - begin], starts - starts[0]
            spent = max((starts[-1] - encoder.length) * hop - dropped, 0)  # one more window stays, to be mirrored
            held, dropped, done = held[spent:], dropped + spent, done + len(starts)


@lru_cache(maxsize=4)
def _encoder(settings: Any, device: str) -> Encoder:
    try:
        return Encoder(settings, device)
    except AacpipeError:
        raise
    except Exception as error:  # a damaged file raises whatever its parser does
        raise AacpipeError(
            f"{settings.place} can't be run as an ONNX model ({first_line(error)}). If it is damaged, download it "
            "again, and unpack it if it comes in an archive."
        ) from error
