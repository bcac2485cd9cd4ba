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
from .detector import SHORTEST_BACKGROUND_SECONDS, Detectors
from .odds import expit, logit

_LEAST_BACKGROUND = 0.4  # the mean probability of a background that is more than a guess
_CAPTIONED_SHARE = 0.3  # of a clip's sound, from which on the decoder alone describes it
_CLEARLY = 2  # by how much an event's logit must pass its threshold, for a clip's caption to name it on that alone
_LABEL_WEIGHT, _SUREST_LABEL = 0.25, 6  # the captioner's logit for the main label adds to its evidence, up to a bound


class Verdict(NamedTuple):
    """Each array has a value for each label. Those with a score of LABEL_THRESHOLD are guessed."""

    scores: np.ndarray
    onsets: np.ndarray  # steps
    is_borne_out: np.ndarray  # whether it is more than a guess
    evidence: float  # for the labels that are


class Judge:
    def __init__(self, detectors: Detectors, phrases: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> None:
        self.detectors, self._labels, self._phrases, self._vocabulary = detectors, sorted(phrases), phrases, vocabulary

    def checked(
        self, clip: Mapping[Features, np.ndarray], draft: Description, evidence: float, *, trims: bool
    ) -> tuple[Description, float]:
        """Correct a draft and the captioner's evidence for it. `trims` drops the labels that are only guessed."""
        verdict = _verdict_on(clip, self.scores_in(draft), evidence, self.detectors)
        alternatives, scores, trimmed = draft.alternatives, verdict.scores, ""
        guessed = sorted(np.flatnonzero(scores >= LABEL_THRESHOLD).tolist(), key=lambda label: verdict.onsets[label])
        is_named = {self._labels[label] for label in guessed} == draft.given_labels
        if guessed and (not is_named or draft.guess in NOTHING_KNOWN):
            guess = Alternative(self.sentence(guessed), float(scores[guessed].prod()))
            others = [other for other in alternatives if other.caption != guess.caption]
            alternatives = [guess, *others][: len(alternatives)]
        if trims and (doubted := [label for label in guessed if not verdict.is_borne_out[label]]):
            scores[doubted] *= WITHHELD
            trimmed = self.sentence([label for label in guessed if label not in doubted])
        confidence = None if draft.confidence is None else self.confidence(verdict.evidence)
        description = replace(draft, alternatives=alternatives, trimmed=trimmed, confidence=confidence)
        return description.with_scores(self._labels, scores), float(verdict.evidence)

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


def _verdict_on(
    clip: Mapping[Features, np.ndarray], of_captioner: np.ndarray, evidence: float, detectors: Detectors
) -> Verdict:
    """Judge a clip, given the captioner's score for each label and its evidence."""
    outputs = expit(detectors.logits(clip, against_background=False))
    weights = 10 ** (detectors.levels(clip) / 20)
    weights /= weights.sum()
    if weights @ outputs[:, CAPTIONED] >= _CAPTIONED_SHARE:
        evidence = detectors.tuning.weight_in_clips * evidence + logit(weights @ outputs[:, CAPTIONED:].max(axis=1))
        return Verdict(of_captioner, np.zeros_like(of_captioner), of_captioner >= LABEL_THRESHOLD, evidence)
    verdict = _explaining(outputs[:, FIRST_LABEL:], weights, of_captioner, evidence, detectors)
    if len(outputs) * detectors.seconds_a_step < SHORTEST_BACKGROUND_SECONDS:
        return verdict
    return _with_standing_out(verdict, detectors.logits(clip, against_background=True), of_captioner, detectors)


def _explaining(
    chances: np.ndarray, weights: np.ndarray, of_captioner: np.ndarray, evidence: float, detectors: Detectors
) -> Verdict:
    """Guess the labels, and weigh how much of the sound they explain. `weights` has each step's share of it."""
    peaks = smoothed(chances, detectors.seconds_a_step).max(axis=0)
    scores, main = (of_captioner + peaks) / 2, int((weights @ chances + of_captioner / 2).argmax())
    if max(of_captioner.max(), peaks[main]) >= LABEL_THRESHOLD:
        scores[main] = max(scores[main], LABEL_THRESHOLD)
    is_doubted = detectors.is_background & (chances.mean(axis=0) < _LEAST_BACKGROUND)
    is_doubted[main] = False
    is_borne_out = (scores >= LABEL_THRESHOLD) & ~is_doubted
    explained = logit(weights @ chances[:, is_borne_out].max(axis=1, initial=0))
    evidence += _LABEL_WEIGHT * logit(of_captioner[main]).clip(-_SUREST_LABEL, _SUREST_LABEL)
    onsets = (chances >= peaks / 2).argmax(axis=0)
    return Verdict(scores, onsets, is_borne_out, detectors.tuning.weight_in_clips * evidence + explained)


def _with_standing_out(verdict: Verdict, logits: np.ndarray, of_captioner: np.ndarray, detectors: Detectors) -> Verdict:
    """Add the events that stand out clearly from the background. They replace labels that explain too little."""
    logits, tuning = smoothed(logits[:, FIRST_LABEL:], detectors.seconds_a_step), detectors.tuning
    peaks = logits.max(axis=0)
    margins = peaks + tuning.weight_in_events * (of_captioner - 0.5) - logit(detectors.thresholds) - _CLEARLY
    if not (is_clear := (margins > 0) & ~detectors.is_background).any():
        return verdict
    return Verdict(
        scores=np.maximum(verdict.scores, expit(margins) * is_clear),
        onsets=np.where(is_clear, (logits >= peaks - _CLEARLY).argmax(axis=0), verdict.onsets),
        is_borne_out=is_clear | verdict.is_borne_out if verdict.evidence >= detectors.least_evidence else is_clear,
        evidence=max(verdict.evidence, tuning.least_evidence + margins[is_clear].min()),
    )
