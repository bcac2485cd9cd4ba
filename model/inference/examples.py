"""The clips that a model was corrected with. A sound that is much like some of them gets their caption."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...pipeline.corpora.labels import words_of
from .likeness import Likeness, to_group
from .odds import expit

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


class Match(NamedTuple):
    log_odds: float  # above 0, the example has the say
    example: Example


class Examples:
    """One model's examples, in groups that have the same caption and labels."""

    def __init__(self, examples: Sequence[Example], likeness: Likeness) -> None:
        self._likeness, groups = likeness, defaultdict(list)
        for example in examples:
            groups[example.caption, *example.labels].append(example)
        self.firsts = [group[0] for group in groups.values()]
        self._groups = [self._likeness.whitened(np.array([one.vector for one in group])) for group in groups.values()]

    def best_match(self, vector: np.ndarray, sureness: float) -> Match:
        """Find the likeliest group. The network's `sureness` of its own caption counts against each."""
        log_odds = self._log_odds(vector, sureness)
        return Match(float(log_odds.max()), self.firsts[log_odds.argmax()])

    def chances(self, vector: np.ndarray) -> np.ndarray:
        """Rate each group from 0 to 1."""
        return expit(self._log_odds(vector, 0))

    def _log_odds(self, vector: np.ndarray, sureness: float) -> np.ndarray:
        whitened = self._likeness.whitened(vector)
        nearest = np.array([(group @ whitened).max() for group in self._groups])
        likeness = np.maximum([to_group(whitened, group) for group in self._groups], nearest - _FOR_ONE_EXAMPLE)
        likeness = np.where(nearest >= SAME_CLIP, nearest + _FOR_ONE_EXAMPLE, likeness)
        least = _LEAST_LIKENESS + _FOR_CROWDING * self._likeness.crowding(whitened) + _FOR_SURENESS * sureness
        return _SLOPE * (likeness - least)


def phrases_in(examples: Sequence[Example]) -> dict[str, list[str]]:
    """Return a phrase for each label of some examples: the first caption of that label alone, or else its words."""
    phrases = {label: [words_of(label)] for example in examples for label in example.labels}
    return phrases | {one.labels[0]: [one.caption] for one in reversed(examples) if len(one.labels) == 1}
