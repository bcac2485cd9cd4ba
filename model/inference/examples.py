"""The clips that a model was corrected with. A sound that is much like some of them gets their caption."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...pipeline.corpora.labels import words_of
from .descriptions import LABEL_THRESHOLD, Alternative, Description, Detail
from .likeness import Likeness, to_group
from .odds import expit, logit

SAME_CLIP = 0.98  # a likeness

# benchmarks/fine_tuning.py shows what these trade: new sounds that are named, against old ones that are lost.
_LEAST_LIKENESS = 0.3  # after the two reductions below
_FOR_CROWDING, _FOR_SURENESS = 0.5, 0.08  # shares of the crowding, and of the network's own confidence
_FOR_ONE_EXAMPLE = 0.2  # what the likeness to a lone member of a varied group is reduced by
_SLOPE = 5  # turns a margin into log-odds


class Example(NamedTuple):
    caption: str  # empty for a clip that holds none of the model's sounds
    labels: list[str]
    vector: list[float]  # its `sound_vector`, which is all that is kept of its audio
    taken_for: list[str]  # if not empty, it corrects only the sounds whose likeliest label is among these


class Match(NamedTuple):
    log_odds: float  # above 0, the example has the say
    example: Example

    def applied_to(self, description: Description, labels: Sequence[str], least: float, detail: Detail) -> Description:
        """Give a description the example's caption and labels, with more than the model's `least` confidence."""
        example, confidence = self.example, float(expit(self.log_odds + logit(max(least, LABEL_THRESHOLD))))
        scores = [
            confidence if label in example.labels else (1 - confidence) * description.labels.get(label, 0)
            for label in labels
        ]
        description = replace(description.with_scores(labels, scores), trimmed="", is_unsure=False)
        if not example.caption:
            return replace(description, confidence=1 - confidence, is_unsure=detail.min_confidence != 0)
        others = [other for other in description.alternatives if other.caption != example.caption]
        alternatives = [Alternative(example.caption, confidence), *others][: len(description.alternatives)]
        return replace(description, alternatives=alternatives, confidence=confidence)


class Examples:
    """One model's examples, in groups that have the same caption and labels."""

    def __init__(self, examples: Sequence[Example], likeness: Likeness) -> None:
        groups = defaultdict(list)
        for example in examples:
            groups[example.caption, *example.labels].append(example)
        self.groups, self._likeness = list(groups.values()), likeness
        self._vectors = [likeness.whitened(np.array([example.vector for example in group])) for group in self.groups]

    def best_match(self, vector: np.ndarray, sureness: float, likeliest: str) -> Match:
        """Match a sound, given the networks' `likeliest` label for it. Their `sureness` counts against any match."""
        matches = [
            Match(log_odds - _SLOPE * _FOR_SURENESS * sureness, example)
            for log_odds, example in self._matches(vector)
            if not example.taken_for or likeliest in example.taken_for
        ]
        return max(matches, key=lambda match: match.log_odds, default=Match(-math.inf, self.groups[0][0]))

    def chances(self, vector: np.ndarray) -> np.ndarray:
        """Rate each group from 0 to 1."""
        return expit(np.array([match.log_odds for match in self._matches(vector)]))

    def _matches(self, vector: np.ndarray) -> Iterator[Match]:
        """Yield each group's log-odds, with its nearest example."""
        whitened = self._likeness.whitened(vector)
        least = _LEAST_LIKENESS + _FOR_CROWDING * self._likeness.crowding(whitened)
        for group, vectors in zip(self.groups, self._vectors, strict=True):
            to_each = vectors @ whitened
            likeness = max(float(to_group(whitened, vectors)), to_each.max() - _FOR_ONE_EXAMPLE)
            likeness = to_each.max() + _FOR_ONE_EXAMPLE if to_each.max() >= SAME_CLIP else likeness
            yield Match(float(_SLOPE * (likeness - least)), group[to_each.argmax()])


def phrases_in(examples: Sequence[Example]) -> dict[str, list[str]]:
    """Return a phrase for each label of some examples: the first caption of that label alone, or else its words."""
    phrases = {label: [words_of(label)] for example in examples for label in example.labels}
    return phrases | {one.labels[0]: [one.caption] for one in reversed(examples) if len(one.labels) == 1}
