"""Which labels a run learns, and the phrases that its model keeps for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...pipeline.corpora.label_sets import distinct, spelt_as
from ...pipeline.corpora.labels import words_of
from ..training.data import TrainingData

Phrases = Mapping[str, Sequence[str]]  # of each label, in the order of the network's outputs


def with_labels(data: TrainingData, known: Phrases, *, may_grow: bool) -> TrainingData:
    """Return the data with the `known` labels, and after them its own new ones if the model `may_grow`."""
    labels, phrases = spelt_as(known, data.labels), dict(known)
    if may_grow:
        for label in distinct(labels.get(clip, ()) for clip in data.training):
            phrases[label] = list(data.phrases.get(label) or known.get(label) or [words_of(label)])
    return replace(data, labels=labels, phrases=phrases)
