"""Two deaf systems to hold a model against. One that does not beat them has learned captions, but not to hear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...pipeline.base.wording import aligned
from .captions import Predictions, References, python_metrics, tokenize_predictions, tokenize_references, vocabulary_of
from .cider import cider_of_each_as_constant
from .metric import title
from .ngrams import Ngrams
from .scores import Scores

MAX_TRAINING_CLIPS = 5000  # all of Clotho's; a larger dataset is sampled


@dataclass(frozen=True)
class Baselines:
    constant_caption: str
    constant: Scores  # of that caption for every clip
    shuffled: Scores  # of the model's own captions, each given to another clip

    def as_json(self) -> dict[str, Any]:
        constant = {"caption": self.constant_caption, **self.constant.as_json()}
        return {"constant": constant, "shuffled": self.shuffled.as_json()}

    def describe(self) -> str:
        rows = [("Without hearing", "constant", "shuffled")]
        for name, score in self.constant.corpus.items():
            rows.append((title(name), f"{score:.4f}", f"{self.shuffled.corpus[name]:.4f}"))
        return "\n".join([*aligned(rows), f"The best constant training caption is {self.constant_caption!r}."])


def score_baselines(
    predictions: Predictions, references: References, training_captions: References, *, seed: int = 0
) -> Baselines:
    """Score the best constant training caption, and the predictions shuffled among the clips."""
    names = list(references)
    referenced = tokenize_references(references)
    tokenize_predictions(predictions, references)  # names any that are missing

    def score(captions: Sequence[str]) -> Scores:
        system = dict(zip(names, captions, strict=True))
        predicted = tokenize_predictions(system, references)
        return replace(
            Scores.of(python_metrics(predicted, referenced), system, seed=seed), vocabulary=vocabulary_of(predicted)
        )

    constant = best_constant_caption(training_captions, seed=seed)
    shuffled = [predictions[names[other]] for other in derangement(len(names), seed=seed)]
    return Baselines(constant, score([constant] * len(names)), score(shuffled))


def best_constant_caption(training_captions: References, *, seed: int = 0) -> str:
    """Return the training caption with the highest CIDEr-D over the training clips. No other split is looked at."""
    names = sorted(name for name, group in training_captions.items() if group)
    chosen = np.sort(np.random.default_rng(seed).permutation(len(names))[:MAX_TRAINING_CLIPS])
    clips = {names[index]: training_captions[names[index]] for index in chosen}
    scores = cider_of_each_as_constant(Ngrams([], tokenize_references(clips)))
    return [caption for group in clips.values() for caption in group][int(scores.argmax())]


def derangement(size: int, *, seed: int = 0) -> np.ndarray:
    """Return a permutation that moves everything, by joining a random order into one cycle. One item cannot move."""
    order = np.random.default_rng(seed).permutation(size)
    return np.roll(order, 1)[np.argsort(order)]
