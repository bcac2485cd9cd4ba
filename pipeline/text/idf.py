"""The three IDF tricks of the NTT paper's section 2.2, as distributions and weights. Documents are lists of words."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

Document = Sequence[str]


class Idf:
    """ln(documents / documents with the word). A word that is in none counts as being in one."""

    def __init__(self, documents: Sequence[Document]) -> None:
        frequencies = Counter(word for document in documents for word in set(document))
        self._values = {word: math.log(len(documents) / count) for word, count in frequencies.items()}
        self._unseen = math.log(max(len(documents), 1))

    def __getitem__(self, word: str) -> float:
        return self._values.get(word, self._unseen)

    def mean(self, document: Document) -> float:
        return sum(self[word] for word in document) / max(len(document), 1)


def normalised(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """Scale to a sum of one. Weights that are all zero prefer nothing, so they become uniform."""
    total = math.fsum(weights)
    return np.asarray(weights, np.float64) / total if total > 0 else np.full(len(weights), 1 / max(len(weights), 1))


def caption_distribution(captions: Sequence[Document]) -> np.ndarray:
    """How likely each of a clip's captions is to be drawn: by its mean IDF among that clip's captions."""
    idf = Idf(captions)
    return normalised([idf.mean(caption) for caption in captions])


def replacement_weights(caption: Document, idf: Idf) -> np.ndarray:
    """Xie et al. (2019): a word's distance below the caption's highest TF-IDF, scaled to a mean of one."""
    counts = Counter(caption)
    scores = [counts[word] / len(caption) * idf[word] for word in caption]
    highest = max(scores)
    return normalised([highest - score for score in scores]) * len(caption)


def replacement_distribution(words: Sequence[str], captions: Sequence[Document], idf: Idf) -> np.ndarray:
    """Xie et al. (2019): a substitute is drawn by its distance below the highest count × IDF of any word."""
    counts = Counter(word for caption in captions for word in caption)
    scores = [counts[word] * idf[word] for word in words]
    highest = max(scores, default=0.0)
    return normalised([highest - score for score in scores])
