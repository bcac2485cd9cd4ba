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
    guessed: list[int]  # labels by their places: events in the order of their starts, and then backgrounds
    borne_out: list[int]  # those of them that are more than a guess
    scores: np.ndarray  # (labels,)
    evidence: float  # for those


class Judge:
    def __init__(self, detectors: Detectors, phrases: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> None:
        self.detectors, self._labels, self._phrases, self._vocabulary = detectors, sorted(phrases), phrases, vocabulary

    def checked(
        self, clip: Mapping[Features, np.ndarray], draft: Description, evidence: float, *, trims: bool
    ) -> tuple[Description, float]:
        """Correct a draft and the captioner's evidence for it. `trims` drops the labels that are only guessed."""
        verdict = _verdict_on(clip, self.scores_in(draft), evidence, self.detectors)
        alternatives, scores, trimmed = draft.alternatives, verdict.scores, ""
        is_named = {self._labels[label] for label in verdict.guessed} == draft.given_labels
        if verdict.guessed and (not is_named or draft.guess in NOTHING_KNOWN):
            guess = Alternative(self.sentence(verdict.guessed), float(scores[verdict.guessed].prod()))
            others = [other for other in alternatives if other.caption != guess.caption]
            alternatives = [guess, *others][: len(alternatives)]
        if trims and verdict.borne_out != verdict.guessed:
            scores[np.setdiff1d(verdict.guessed, verdict.borne_out)] *= WITHHELD
            trimmed = self.sentence(verdict.borne_out)
        confidence = None if draft.confidence is None else self.confidence(verdict.evidence)
        description = replace(draft, alternatives=alternatives, trimmed=trimmed, confidence=confidence)
        return description.with_scores(self._labels, scores), verdict.evidence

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
    """Judge a clip, given the captioner's score for each label and its evidence.

    Labels are borne out if together they explain most of the sound, or else each by standing out clearly from it.
    """
    outputs, tuning = expit(detectors.logits(clip, against_background=False)), detectors.tuning
    weights = 10 ** (detectors.levels(clip) / 20)
    weights /= weights.sum()
    if weights @ outputs[:, CAPTIONED] >= _CAPTIONED_SHARE:
        named = np.flatnonzero(of_captioner >= LABEL_THRESHOLD).tolist()
        explained = logit(weights @ outputs[:, CAPTIONED:].max(axis=1))
        return Verdict(named, named, of_captioner, explained + tuning.weight_in_clips * evidence)

    chances = outputs[:, FIRST_LABEL:]
    peaks = smoothed(chances, detectors.seconds_a_step).max(axis=0)
    scores, main = (of_captioner + peaks) / 2, int((weights @ chances + of_captioner / 2).argmax())
    if max(of_captioner.max(), peaks[main]) >= LABEL_THRESHOLD:
        scores[main] = max(scores[main], LABEL_THRESHOLD)
    is_borne_out = ~detectors.is_background | (chances.mean(axis=0) >= _LEAST_BACKGROUND)
    is_borne_out[main] = True
    is_borne_out &= scores >= LABEL_THRESHOLD
    evidence += _LABEL_WEIGHT * logit(of_captioner[main]).clip(-_SUREST_LABEL, _SUREST_LABEL)
    evidence = logit(weights @ chances[:, is_borne_out].max(axis=1, initial=0)) + tuning.weight_in_clips * evidence

    margins, onsets = _standing_out(clip, of_captioner, detectors)
    if (is_clear := margins > 0).any():
        is_borne_out = is_clear | is_borne_out & (evidence >= detectors.least_evidence)
        evidence = max(evidence, tuning.least_evidence + margins[is_clear].min())
        scores = np.maximum(scores, expit(margins) * is_clear)
    onsets = np.where(is_clear, onsets, (chances >= peaks / 2).argmax(axis=0))
    guessed = np.flatnonzero(scores >= LABEL_THRESHOLD).tolist()
    guessed.sort(key=lambda label: (detectors.is_background[label], onsets[label]))
    return Verdict(guessed, [label for label in guessed if is_borne_out[label]], scores, float(evidence))


def _standing_out(
    clip: Mapping[Features, np.ndarray], of_captioner: np.ndarray, detectors: Detectors
) -> tuple[np.ndarray, np.ndarray]:
    """Return by how much each label is more than clear against the background, and the step at which it starts."""
    logits = smoothed(detectors.logits(clip, against_background=True), detectors.seconds_a_step)[:, FIRST_LABEL:]
    peaks = logits.max(axis=0)
    margins = peaks + detectors.tuning.weight_in_events * (of_captioner - 0.5) - logit(detectors.thresholds) - _CLEARLY
    is_too_short = len(logits) * detectors.seconds_a_step < SHORTEST_BACKGROUND_SECONDS
    return np.where(detectors.is_background | is_too_short, -np.inf, margins), (logits >= peaks - _CLEARLY).argmax(
        axis=0
    )
