"""Holding a captioner's draft for a whole clip against the detector, which decides what is said and how surely."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...pipeline.compose.english import NOTHING_KNOWN
from ...pipeline.features.kinds import Features
from ...pipeline.text.vocabulary import Vocabulary
from ..nets.detector import CAPTIONED, FIRST_LABEL
from .descriptions import LABEL_THRESHOLD, WITHHELD, Alternative, Description
from .detections import smoothed
from .detector import Detectors
from .odds import expit, logit

_LEAST_BACKGROUND = 0.4  # the mean probability of a background that is more than a guess
_CAPTIONED_SHARE = 0.3  # of a clip's sound, from which on the decoder alone describes it
_STANDING_OUT = 3  # how much higher a logit against the background must be, to count as much as one over the whole clip


class Verdict(NamedTuple):
    guessed: list[int]  # labels by their places: events in the order of their starts, and then backgrounds
    borne_out: list[int]  # those less any background that is only guessed
    scores: np.ndarray  # (labels,)
    support: float  # a logit, which is high if those labels explain the clip


class Judge:
    def __init__(self, detectors: Detectors, phrases: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> None:
        self.detectors, self._labels, self._phrases, self._vocabulary = detectors, sorted(phrases), phrases, vocabulary

    def checked(
        self, clip: Mapping[Features, np.ndarray], draft: Description, evidence: float, *, trims: bool
    ) -> tuple[Description, float]:
        """Correct a draft, and add the detector's support to its evidence. `trims` drops a guessed background."""
        verdict = _verdict_on(clip, self.scores_in(draft), self.detectors)
        alternatives, scores, trimmed = draft.alternatives, verdict.scores, ""
        if verdict.guessed and {self._labels[label] for label in verdict.guessed} != draft.given_labels:
            guess = Alternative(self.sentence(verdict.guessed), float(scores[verdict.guessed].prod()))
            others = [other for other in alternatives if other.caption != guess.caption]
            alternatives = [guess, *others][: len(alternatives)]
        if trims and verdict.borne_out != verdict.guessed:
            scores[np.setdiff1d(verdict.guessed, verdict.borne_out)] *= WITHHELD
            trimmed = self.sentence(verdict.borne_out)
        if alternatives[0].caption in NOTHING_KNOWN:  # which no support makes a description
            verdict = verdict._replace(support=min(verdict.support, _logit(0)))
        evidence = self.detectors.tuning.weight_in_clips * evidence + verdict.support
        confidence = None if draft.confidence is None else self.confidence(evidence)
        description = replace(draft, alternatives=alternatives, trimmed=trimmed, confidence=confidence)
        return description.with_scores(self._labels, scores), evidence

    def confidence(self, evidence: float) -> float:
        return float(expit(self.detectors.clip_logistic @ [evidence, 1]))

    def scores_in(self, description: Description) -> np.ndarray:
        return np.array([description.labels[label] for label in self._labels])

    def sentence(self, labels: Sequence[int]) -> str:
        """Join the phrases of the labels at these places, as the templates of `compose` do."""
        events, backgrounds = list[str](), list[str]()
        for label in labels:
            phrase = self._vocabulary.spelt(self._phrases[self._labels[label]][0])
            (backgrounds if self.detectors.is_background[label] else events).append(phrase)
        return " while ".join(filter(None, [" and then ".join(events), " and ".join(backgrounds)]))


def _verdict_on(clip: Mapping[Features, np.ndarray], of_captioner: np.ndarray, detectors: Detectors) -> Verdict:
    """Judge a clip, given the captioner's score for each label."""
    outputs, step = expit(detectors.logits(clip, against_background=False)), detectors.seconds_a_step
    weights = 10 ** (detectors.levels(clip) / 20)
    weights /= weights.sum()
    if weights @ outputs[:, CAPTIONED] >= _CAPTIONED_SHARE:
        named = np.flatnonzero(of_captioner >= LABEL_THRESHOLD).tolist()
        return Verdict(named, named, of_captioner, _logit(weights @ outputs[:, CAPTIONED:].max(axis=1)))

    chances = outputs[:, FIRST_LABEL:]
    peaks = smoothed(chances, step).max(axis=0)
    scores, main = (of_captioner + peaks) / 2, int((weights @ chances + of_captioner / 2).argmax())
    if max(of_captioner.max(), peaks[main]) >= LABEL_THRESHOLD:
        scores[main] = max(scores[main], LABEL_THRESHOLD)
    onsets = (chances >= peaks / 2).argmax(axis=0)
    guessed = np.flatnonzero(scores >= LABEL_THRESHOLD).tolist()
    guessed.sort(key=lambda label: (detectors.is_background[label], onsets[label]))
    is_doubted = detectors.is_background & (chances.mean(axis=0) < _LEAST_BACKGROUND)
    borne_out = [label for label in guessed if label == main or not is_doubted[label]]

    # Either the labels make up most of the sound, or one of them stands out clearly from some other background.
    judged = borne_out or [main]
    standing_out = smoothed(detectors.logits(clip, against_background=True), step)[:, FIRST_LABEL:][:, judged].max()
    support = max(_logit(weights @ chances[:, judged].max(axis=1)), float(standing_out) - _STANDING_OUT)
    return Verdict(guessed, borne_out, scores, support)


def _logit(probability: float) -> float:
    return float(logit(np.clip(probability, 1e-4, 1 - 1e-4)))
