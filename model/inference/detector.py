"""A model's detector: its frame classifiers together, from a recording's features to each label's logits over time."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...pipeline.features.kinds import Features, detector_features
from ..nets.detector import FIRST_LABEL, FrameClassifier
from .odds import NEVER

SHORTEST_BACKGROUND_SECONDS = 8  # a shorter recording can't tell which logits are usual in its background

_BLOCK_SECONDS, _MARGIN_SECONDS = 15, 4  # that are classified at once, and heard to each side
_BACKGROUND_SECONDS = 120  # a sound that lasts half as long becomes part of the background
_USUAL_LOGIT = -4  # of a label in a background that is nothing like it
_USUAL_DB = 12  # by which a background itself varies


class Tuning(NamedTuple):
    """What validation can't tell, since real strangers are harder than any of its own. benchmarks/ has the method."""

    threshold: float  # from which each label's own is found
    least_evidence: float  # that some labels explain a whole clip
    least_unknown: float  # the logit at which an unknown sound is worth a row
    weight_in_events: float  # of the captioner's opinion
    weight_in_clips: float


# Two classifiers are seldom both wrong, and a captioner on embeddings adds little to them.
_OF_SPECTROGRAM, _WITH_ENCODER = Tuning(0.73, 1.6, 1, 1.5, 2), Tuning(0.6, 2.5, -0.5, 0, 1)


class Detector(nn.Module):
    """The first classifier hears a spectrogram. A model on embeddings has a second one for those."""

    thresholds: Tensor  # (labels,) the score at which each becomes an event
    is_background: Tensor  # (labels,) whether each usually lasts all through a clip
    event_logistic: Tensor  # the slope and the offset that turn an event's logit into the log-odds of being right
    clip_logistic: Tensor  # the same for the evidence for a clip's caption
    least_evidence: Tensor  # below which that caption is withheld

    def __init__(self, features: Features, shapes: Sequence[tuple[int, ...]], labels: int) -> None:
        super().__init__()
        self.kinds = detector_features(features)
        self.classifiers = [
            FrameClassifier(shape, labels, is_spectrogram=kind.has_hpss)
            for kind, shape in zip(self.kinds, shapes, strict=True)
        ]
        self._classifiers = nn.ModuleList(self.classifiers)  # registers them; the plain list keeps their type
        self.seconds_a_step = self.kinds[0].seconds_a_frame * self.classifiers[0].stride
        self.tuning = _WITH_ENCODER if self.kinds[1:] else _OF_SPECTROGRAM
        self.register_buffer("shapes", torch.tensor(shapes))
        self.register_buffer("thresholds", torch.full([labels], self.tuning.threshold))
        self.register_buffer("is_background", torch.zeros(labels, dtype=torch.bool))
        self.register_buffer("event_logistic", torch.tensor([1.0, 0]))
        self.register_buffer("clip_logistic", torch.tensor([1.0, 0]))
        self.register_buffer("least_evidence", torch.tensor(self.tuning.least_evidence))

    @classmethod
    def of_state(cls, features: Features, state: Mapping[str, Tensor], labels: int) -> Self:
        """Restore a detector. If it is to have more labels than it had, the new ones start untrained."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            detector = cls(features, state["shapes"].tolist(), labels)
        for name, tensor in detector.state_dict().items():
            (tensor[: len(state[name])] if tensor.ndim else tensor).copy_(state[name])
        return detector.eval()

    def logits(self, clip: Mapping[Features, np.ndarray], *, against_background: bool) -> np.ndarray:
        """Return (steps, outputs), the mean of the classifiers' logits.

        Against the background, only what stands out from it counts. Otherwise a steady sound does too.
        """
        levels = self.levels(clip)
        times = (np.arange(len(levels)) + 0.5) * self.seconds_a_step
        is_quiet = _are_quiet(levels, self.seconds_a_step)
        is_usual = levels <= np.median(levels[is_quiet]) + _USUAL_DB
        total = np.zeros((len(times), FIRST_LABEL + len(self.thresholds)), np.float32)
        for kind, classifier in zip(self.kinds, self.classifiers, strict=True):
            frames, pace = clip[kind], kind.seconds_a_frame
            steps = (np.arange(len(frames)) * pace / self.seconds_a_step).astype(int).clip(max=len(levels) - 1)
            logits = _classified(classifier, frames, pace, is_quiet[steps] if against_background else None)
            own_times = (np.arange(len(logits)) + 0.5) * pace * classifier.stride
            total += np.stack([np.interp(times, own_times, column) for column in logits.T], axis=1)
        total /= len(self.classifiers)
        return _less_usual(total, is_usual, self.seconds_a_step) if against_background else total

    def levels(self, clip: Mapping[Features, np.ndarray]) -> np.ndarray:
        """Return each step's level in decibels."""
        powers = np.exp(clip[self.kinds[0]][:, 0].astype(float) * (math.log(10) / 10)).sum(axis=1)
        return 10 * np.log10(np.maximum.reduceat(powers, np.arange(0, len(powers), self.classifiers[0].stride)))


class Detectors:
    """The detectors of an ensemble, or a lone one. An output is the mean of those that have it."""

    def __init__(self, members: Sequence[tuple[Detector, Sequence[str]]], labels: Sequence[str]) -> None:
        """Take each detector with its own labels. The outputs are in the order of `labels`."""
        self._members, self._labels = [detector for detector, _ in members], len(labels)
        self._places = [np.array([labels.index(label) for label in own]) for _, own in members]
        self.kinds = list(dict.fromkeys(kind for member in self._members for kind in member.kinds))
        self.seconds_a_step, self.levels = self._members[0].seconds_a_step, self._members[0].levels
        self.tuning = Tuning(*np.mean([member.tuning for member in self._members], axis=0).tolist())
        self.thresholds = self._of_labels(self._buffers("thresholds"), 0.5).round(4)
        self.is_background = self._of_labels(self._buffers("is_background"), 0) > 0.5
        self.event_logistic, self.clip_logistic, self.least_evidence = (
            np.mean(self._buffers(name), axis=0) for name in ("event_logistic", "clip_logistic", "least_evidence")
        )

    def logits(self, clip: Mapping[Features, np.ndarray], *, against_background: bool) -> np.ndarray:
        each = [member.logits(clip, against_background=against_background) for member in self._members]
        steps = np.arange(len(each[0]))
        each = [logits[steps * len(logits) // len(steps)] for logits in each]
        shared = np.mean([logits[:, :FIRST_LABEL] for logits in each], axis=0)
        return np.hstack([shared, self._of_labels([logits[:, FIRST_LABEL:] for logits in each], NEVER)])

    def _buffers(self, name: str) -> list[np.ndarray]:
        return [member.get_buffer(name).cpu().numpy() for member in self._members]

    def _of_labels(self, values: Sequence[np.ndarray], otherwise: float) -> np.ndarray:
        """Return each label's mean value, or `otherwise` for one that only a model's examples have."""
        counts = np.bincount(np.concatenate(self._places), minlength=self._labels)
        total = np.zeros((*values[0].shape[:-1], len(counts)))
        for places, own in zip(self._places, values, strict=True):
            total[..., places] += own
        return np.where(counts, total / counts.clip(min=1), otherwise)


def _are_quiet(levels: np.ndarray, seconds_a_step: float) -> np.ndarray:
    """Mark the steps that tell the background: all of a long recording, and the quieter ones of a short one."""
    share = np.clip(len(levels) * seconds_a_step / _BACKGROUND_SECONDS, 0.25, 1)
    return levels <= np.quantile(levels, share)


@torch.inference_mode()
def _classified(
    classifier: FrameClassifier, frames: np.ndarray, seconds_a_frame: float, is_quiet: np.ndarray | None
) -> np.ndarray:
    """Classify a block at a time, each against the median of the quiet frames around it, if any are marked."""
    stride, device, parts = classifier.stride, classifier.output.weight.device, []
    seconds = _BACKGROUND_SECONDS if is_quiet is None else _BLOCK_SECONDS
    size, margin = (math.ceil(time / seconds_a_frame / stride) * stride for time in (seconds, _MARGIN_SECONDS))
    for start in range(0, len(frames), size):
        before = min(start, margin)
        block, background = frames[start - before : start + size + margin], frames[:1]
        if is_quiet is not None:
            background = _median(frames[_around(start + size // 2, is_quiet, seconds_a_frame)])[None]
        inputs = (torch.tensor(array, device=device)[None] for array in (block, background, is_quiet is not None))
        parts.append(classifier(*inputs)[0, before // stride :][: size // stride].cpu().numpy())
    return np.concatenate(parts)


def _less_usual(logits: np.ndarray, is_usual: np.ndarray, seconds_a_step: float) -> np.ndarray:
    """Lower each output by as much as the background itself raises it, as the voices of a market do a baby's cry."""
    size, lowered = math.ceil(_BLOCK_SECONDS / seconds_a_step), logits.copy()
    if len(logits) * seconds_a_step < SHORTEST_BACKGROUND_SECONDS:
        return logits
    for start in range(0, len(logits), size):
        usual = _median(logits[_around(start + size // 2, is_usual, seconds_a_step)])
        lowered[start : start + size] -= np.maximum(usual - _USUAL_LOGIT, 0)
    return lowered


def _around(middle: int, is_quiet: np.ndarray, seconds_each: float) -> np.ndarray:
    """Return up to a hundred or so of the quiet places around one, or of all places there if none is quiet."""
    half = round(_BACKGROUND_SECONDS / 2 / seconds_each)
    places = np.arange(max(min(middle, len(is_quiet) - 1) - half, 0), min(middle + half, len(is_quiet)))
    places = places[is_quiet[places]] if is_quiet[places].any() else places
    return places[:: math.ceil(len(places) / 128)]


def _median(rows: np.ndarray) -> np.ndarray:
    return np.sort(rows, axis=0)[len(rows) // 2]  # several times as fast as np.median
