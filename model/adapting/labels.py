"""Which labels a run learns, and the phrases that its model keeps for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.compose.english import clause_of
from ...pipeline.corpora.label_sets import distinct, meanings, spelt_as
from ...pipeline.corpora.labels import caption_of, words_of
from ...pipeline.text.vocabulary import SPECIAL_WORDS, caption_words
from ..inference.models import TrainedModel, phrases_of
from ..training.data import TrainingData

Phrases = Mapping[str, Sequence[str]]  # of each label, in the order of the network's outputs


def with_labels(data: TrainingData, known: Phrases, *, may_grow: bool) -> TrainingData:
    """Return the data with the `known` labels, and after them its own new ones if the model `may_grow`."""
    labels, phrases = spelt_as(known, data.labels), dict(known)
    if may_grow:
        for label in distinct(labels.get(clip, ()) for clip in data.training):
            phrases[label] = list(data.phrases.get(label) or known.get(label) or [words_of(label)])
    return replace(data, labels=labels, phrases=phrases)


def in_phrases_of(origin: TrainedModel, data: TrainingData) -> TrainingData:
    """Let a fine-tuning's labels and captions stand for each other, as they do in its origin.

    A clip that has only labels gets their phrases as its caption. One whose caption is just a phrase gets that label.
    """
    if origin.config.task is not CAPTIONING:
        return data
    known = phrases_of([origin])
    text, meant = data.text, meanings(known, distinct(data.labels.values()))
    labels = {clip: list(dict.fromkeys(meant[label] for label in names)) for clip, names in data.labels.items()}
    clips = dict.fromkeys([*data.training, *data.validation])
    bare = [clip for clip in clips if clip in labels and tuple(text.captions_of(clip)) == caption_of(data.labels[clip])]
    # A model that learned from class folders alone says only their names.
    says_labels = {"and", *SPECIAL_WORDS, *caption_words(" ".join(map(words_of, known)))}.issuperset(origin.words)
    phrases = {**known, **data.phrases}

    def phrase_of(label: str) -> str:
        phrase = phrases.get(label, [words_of(label)])[0]
        return clause_of(label) if phrase == words_of(label) and not says_labels else phrase

    phrases = {label: [phrase_of(label)] for label in distinct(labels.values())} | phrases
    texts = {clip: " and ".join(map(phrase_of, labels[clip])) for clip in bare}
    captions = {clip: text.captions_of(clip) for clip in clips if known and clip not in labels}
    named = meanings(known, distinct(captions.values()))
    for clip, said in captions.items():
        if all(named[caption] in known for caption in said):
            labels[clip] = sorted({named[caption] for caption in said})
    words = [word for said in texts.values() for word in caption_words(said)]
    text = text.with_more_words([*origin.words, *words], data.training_splits)
    text = text.reworded(texts) if texts else text
    return replace(data, text=text, labels=labels, phrases=phrases)


def with_tuned_labels(data: TrainingData, known: Phrases, *, may_grow: bool, has_others: bool) -> TrainingData:
    """Do the same for a fine-tuning, whose data has its replayed clips, and whose origin may know no labels.

    A label that no clip is known to lack would be given to everything. So replayed clips with only captions are taken
    to lack the labels, and if that is not enough, an origin without labels gets none.
    """
    own = [clip for clip in data.training if clip[0] in data.training_splits]
    replayed, has_own_labels = set(data.training).difference(own), any(clip in data.labels for clip in own)
    if has_own_labels and replayed.isdisjoint(data.labels):
        data = replace(data, labels={**data.labels, **dict.fromkeys(replayed, ())})
    are_varied = has_others or len({tuple(data.labels[clip]) for clip in data.training if clip in data.labels}) > 1
    return with_labels(data, known, may_grow=may_grow and bool(known or (has_own_labels and are_varied)))
