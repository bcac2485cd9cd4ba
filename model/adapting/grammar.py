"""Counting in a model's training captions which words may follow each other, and which may come twice."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.text.keywords import search_words
from ...pipeline.text.ragged import Ragged
from ...pipeline.text.vocabulary import BOS, EOS, SPECIAL_WORDS, Vocabulary
from ..decoding.fluency import REPEATABLE, Grammar
from ..inference.models import TrainedModel
from ..training.data import TrainingData

# A word may come twice if it does so in this share of the captions that have it, or in that share of all captions.
_OF_ITS_CAPTIONS, _OF_ALL_CAPTIONS = 0.25, 0.02
_FEWEST_ENDINGS = 0.1  # the share of its uses in which a function word must end a caption, as "by" does
_INFLECTION = re.compile(r"^([^aeiou]*[aeiouy].+?)(?:ing|ed|(?<![su])s)$")
_VARYING_END = re.compile(r"(?<=(.))\1e?$|e$")  # as in "drive" and "driving", or "drip" and "dripping"


def grammar_of(model: TrainedModel, data: TrainingData, origin: TrainedModel | None = None) -> Grammar | None:
    """Return a captioner's grammar. All that a fine-tuning's `origin` may say stays allowed."""
    if model.config.task is not CAPTIONING or (origin and not origin.grammar):
        return None
    text = data.text
    is_taught = np.zeros(len(text.caption_tokens), bool)
    is_taught[np.concatenate([text.clip_captions[text.rows[clip]] for clip in data.training])] = True
    captions = text.caption_tokens.where(is_taught)
    is_function_word = np.array([not search_words(word) for word in model.words])
    stems = _stems(model)
    is_repeatable = is_function_word | _is_repeated(captions, stems) | _is_shared_by_labels(model, stems)
    is_repeatable[: len(SPECIAL_WORDS)] = True
    triples = _triples(captions, is_function_word)
    if origin and origin.grammar:
        tokens = np.array(Vocabulary(model.words, "words").encode(origin.words))
        tokens[: len(SPECIAL_WORDS)] = range(len(SPECIAL_WORDS))
        is_repeatable[tokens[origin.grammar.stem.numpy() == REPEATABLE]] = True
        triples = np.concatenate([triples, tokens[origin.grammar.triples.numpy()]])
    shape = (len(model.words),) * 3
    distinct = np.unravel_index(np.unique(np.ravel_multi_index(tuple(triples.T), shape)), shape)
    stems[is_repeatable] = REPEATABLE
    return Grammar(torch.from_numpy(stems), torch.from_numpy(np.stack(distinct, axis=1)).int())


def _stems(model: TrainedModel) -> np.ndarray:
    """Number the words so that the forms of one get the same number.

    The text tables know the lemmas of keywords alone, and training has no language package. So the rest go by spelling.
    """
    assert model.guide
    keywords = model.guide.keyword.tolist()
    lemmas = (model.keywords[row] if row >= 0 else word for word, row in zip(model.words, keywords, strict=True))
    stems = [_VARYING_END.sub("", _INFLECTION.sub(r"\1", lemma)) for lemma in lemmas]
    return np.unique(stems, return_inverse=True)[1]


def _is_repeated(captions: Ragged, stems: np.ndarray) -> np.ndarray:
    """Tell for each word whether captions often repeat it, as they do the function words of any language."""
    captions = captions.holding(stems[captions.values])
    times = captions.totals_of_equals()
    using, repeating = (np.bincount(captions.values, (times > least) / times, len(stems))[stems] for least in (0, 1))
    return repeating > np.minimum(_OF_ITS_CAPTIONS * using, max(_OF_ALL_CAPTIONS * len(captions), 10))


def _is_shared_by_labels(model: TrainedModel, stems: np.ndarray) -> np.ndarray:
    """Tell for each word whether naming two labels may take it twice, as "a door creaks then a door slams" does."""
    vocabulary = Vocabulary(model.words, "words")

    def most_uses(phrases: Sequence[str]) -> Counter[int]:
        most = Counter[int]()
        for phrase in phrases:
            most |= Counter(stems[vocabulary.encode(search_words(phrase))].tolist())
        return most

    uses = sum(map(most_uses, model.labels.values()), Counter[int]())
    return np.isin(stems, [stem for stem, count in uses.items() if count > 1])


def _triples(captions: Ragged, is_function_word: np.ndarray) -> np.ndarray:
    """Return each word with the two before it, less the endings in a function word that seldom ends a caption."""
    second = np.insert(captions.values, captions.offsets[:-1], BOS)
    first = np.where(second == BOS, BOS, np.roll(second, 1))
    third = np.insert(captions.values, captions.offsets[1:], EOS)
    uses, endings = (np.bincount(words, minlength=len(is_function_word)) for words in (second, second[third == EOS]))
    is_open = is_function_word & (endings < _FEWEST_ENDINGS * uses)
    return np.stack([first, second, third], axis=1)[~(is_open[second] & (third == EOS))]
