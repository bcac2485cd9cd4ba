"""Fitting a detector's thresholds and confidences on validation clips, which hold unknown sounds too."""

from collections.abc import Sequence

import numpy as np
import torch

from ..inference.captioner import Captioner
from ..inference.descriptions import BEST_GUESS
from ..inference.hearing import heard_in
from ..inference.models import TrainedModel
from ..inference.odds import expit, logit
from ..nets.detector import FIRST_LABEL
from ..runs.record import FEWEST_TO_CHOOSE_BY
from .calibration import platt_scaling
from .detection import outputs_of
from .timed_clips import TimedClip

_MOST_CLIPS = 400
_PULL = 4  # towards the usual threshold, in events for a logit's difference. Validation has few recordings of a label
_MOST_WITHHELD = 0.7  # of the right captions on validation, most of which are of sounds in noise


def fit_thresholds(model: TrainedModel, clips: Sequence[TimedClip]) -> None:
    """Set the thresholds and confidences of a model's detector, as far as there are clips with times to tell them."""
    if not (detector := model.detector):
        return
    captioner = Captioner([model])
    assert captioner.judge
    clips = [clip for clip in clips if clip.marks is not None]
    outputs = outputs_of(clips, dict(sorted(captioner.phrases.items())))
    clips = clips[:: -(-len(clips) // _MOST_CLIPS) or 1]
    events, captions = [], []  # a label, a logit and whether it is right; and evidence and whether it is right
    drafts = captioner.drafts((clip.read() for clip in clips), BEST_GUESS, is_rated=True)
    for clip, (frames, draft, evidence) in zip(clips, drafts, strict=True):
        marks = [(start, end, outputs[label] - FIRST_LABEL) for start, end, label in clip.marks or ()]
        for heard in heard_in(captioner, frames, BEST_GUESS):
            if heard.label is not None:
                is_right = any(label == heard.label and heard.candidate.overlaps(*span) for *span, label in marks)
                events.append((heard.label, logit(heard.scores[heard.label]), is_right))
        description, evidence = captioner.judge.checked(frames, draft, evidence, trims=True)
        said, there = description.given_labels, {captioner.labels[label] for *_, label in marks if label >= 0}
        captions.append((evidence, bool(said) and said <= there and 2 * len(said) >= len(there)))

    if len(events) >= FEWEST_TO_CHOOSE_BY:
        labels, logits, are_right = map(np.array, zip(*events, strict=True))
        detector.event_logistic.copy_(torch.tensor(platt_scaling(logits, are_right)))
        for place, label in enumerate(model.labels):
            own = labels == captioner.labels.index(label)
            detector.thresholds[place] = best_threshold(logits[own], are_right[own], detector.tuning.threshold)
    if len(captions) >= FEWEST_TO_CHOOSE_BY:
        evidences, are_right = map(np.array, zip(*captions, strict=True))
        detector.clip_logistic.copy_(torch.tensor(platt_scaling(evidences, are_right)))
        most = np.quantile(evidences[are_right], _MOST_WITHHELD) if are_right.any() else np.inf
        detector.least_evidence.fill_(min(detector.tuning.least_evidence, most))


def best_threshold(logits: np.ndarray, are_right: np.ndarray, usual: float) -> float:
    """Return the score above which a label's right detections outnumber its false ones by the most."""
    choices = np.arange(5, 100) / 100
    kept = expit(2 * (logits[:, None] - logit(choices)))  # softly, so that no single detection decides
    gains = np.where(are_right, 1, -1) @ kept - _PULL * (logit(choices) - logit(usual)) ** 2
    return float(choices[gains.argmax()])
