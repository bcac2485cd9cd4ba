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


def with_tuned_labels(data: TrainingData, known: Phrases, *, may_grow: bool) -> TrainingData:
    """Do the same for a fine-tuning, whose data has its replayed clips, and whose origin may know no labels.

    A label that no clip is known to lack would be given to everything. So replayed clips with only captions are taken
    to lack the labels, and if that is not enough, an origin without labels gets none.
    """
    own = [clip for clip in data.training if clip[0] in data.training_splits]
    replayed, has_own_labels = set(data.training).difference(own), any(clip in data.labels for clip in own)
    if has_own_labels and replayed.isdisjoint(data.labels):
        data = replace(data, labels={**data.labels, **dict.fromkeys(replayed, ())})
    are_varied = len({tuple(data.labels[clip]) for clip in data.training if clip in data.labels}) > 1
    return with_labels(data, known, may_grow=may_grow and bool(known or (has_own_labels and are_varied)))
