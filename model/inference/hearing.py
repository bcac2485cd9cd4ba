"""Scoring the stretches that a detector proposes, with the captioner's second opinion on each."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..nets.detector import CAPTIONED, FIRST_LABEL, UNKNOWN
from .captioner import Captioner, ClipFeatures
from .descriptions import NOTHING, Description, Detail
from .detections import Candidate, candidates_in
from .odds import expit

_CONTEXT_SECONDS, _LONGEST_SECONDS = 1, 15  # that the captioner hears on each side of a candidate, and of it


class Heard(NamedTuple):
    candidate: Candidate
    draft: Description  # of the captioner, if it was asked
    scores: np.ndarray  # (labels,) from 0 to 1

    @property
    def label(self) -> int | None:
        """The place of the candidate's label, if it is of one."""
        return self.candidate.output - FIRST_LABEL if self.candidate.output >= FIRST_LABEL else None


def heard_in(captioner: Captioner, clip: ClipFeatures, detail: Detail, *, with_unknown: bool = False) -> list[Heard]:
    """Score a clip's candidates. `with_unknown` adds those of any sound, known or not."""
    assert captioner.judge
    judge, detectors = captioner.judge, captioner.judge.detectors
    candidates = candidates_in(detectors.logits(clip, against_background=True), detectors.seconds_a_step)
    least = detectors.tuning.least_unknown if with_unknown else math.inf
    least = -math.inf if with_unknown and captioner.examples else least  # whose sounds the detector never learned
    candidates = [one for one in candidates if one.output != UNKNOWN or one.peaks[UNKNOWN] >= least]
    weight = detectors.tuning.weight_in_events
    asked = [bool(weight or detail.keywords) or one.output == CAPTIONED for one in candidates]
    drafts = captioner.drafts((around(clip, one) for one in compress(candidates, asked)), detail)
    heard = []
    for candidate, is_asked in zip(candidates, asked, strict=True):
        draft = next(drafts)[1] if is_asked else NOTHING
        logits = candidate.peaks[FIRST_LABEL:] + (weight * (judge.scores_in(draft) - 0.5) if is_asked else 0)
        heard.append(Heard(candidate, draft, expit(logits).round(4).clip(max=0.9999)))  # as they are written
    return heard


def around(clip: ClipFeatures, candidate: Candidate) -> ClipFeatures:
    """Return what the captioner hears of a candidate."""
    end = min(candidate.end, candidate.start + _LONGEST_SECONDS)
    return cut(clip, candidate.start - _CONTEXT_SECONDS, end + _CONTEXT_SECONDS)


def cut(clip: ClipFeatures, start: float, end: float) -> ClipFeatures:
    """Return the frames of a stretch, and at least one."""
    part = {}
    for kind, frames in clip.items():
        first = min(max(int(start / kind.seconds_a_frame), 0), len(frames) - 1)
        part[kind] = frames[first : max(math.ceil(end / kind.seconds_a_frame), first + 1)]
    return part
