"""Two deaf systems to hold a model against. One that does not beat them has learned captions, but not to hear."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import aligned
from .captions import Predictions, References, Scorer
from .cider import cider_of_each_as_constant
from .metric import title
from .ngrams import Ngrams
from .scores import Scores

MAX_TRAINING_CLIPS = 5000  # all of Clotho's; a larger dataset is sampled
_SEED = 0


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


def score_baselines(predictions: Predictions, references: References, training_captions: References) -> Baselines:
    """Score the best constant training caption, and the predictions shuffled among the clips."""
    caption = best_constant_caption(training_captions)
    # Joining a random order into one cycle moves every prediction.
    names = list(references)
    order = np.random.default_rng(_SEED).permutation(len(names))
    shuffled = {names[clip]: predictions[names[other]] for clip, other in zip(order, np.roll(order, 1), strict=True)}
    scorer = Scorer(references, CAPTIONING, warns=False)
    return Baselines(caption, scorer.score(dict.fromkeys(names, caption)), scorer.score(shuffled))


def best_constant_caption(training_captions: References) -> str:
    """Return the training caption with the highest CIDEr-D over the training clips. No other split is looked at."""
    names = sorted(name for name, group in training_captions.items() if group)
    chosen = np.sort(np.random.default_rng(_SEED).permutation(len(names))[:MAX_TRAINING_CLIPS])
    clips = {names[index]: training_captions[names[index]] for index in chosen}
    scores = cider_of_each_as_constant(Ngrams([], Scorer(clips, CAPTIONING, warns=False).referenced))
    return [caption for group in clips.values() for caption in group][int(scores.argmax())]
