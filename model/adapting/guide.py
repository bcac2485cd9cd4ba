"""What guided decoding has to know of a model's words, counted in its training captions."""

import numpy as np
import torch

from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..decoding.guidance import NO_KEYWORD, Guide
from ..inference.models import TrainedModel
from ..training.data import TrainingData

_MOST_CLIPS = 10_000
_FEWEST_WORDS = 300  # a decoder uses all of a smaller vocabulary anyway, and a bonus only makes it wordy
_FEWEST_USES = 5  # a rarer word is too badly learned to earn more of a bonus


def guide_of(model: TrainedModel, data: TrainingData, origin: TrainedModel | None = None) -> Guide | None:
    """Return a captioner's guide. The words of a fine-tuning's `origin` stay as they were, as it saw more."""
    if model.config.task is not CAPTIONING:
        return None
    text, stride = data.text, len(data.training) // _MOST_CLIPS + 1
    weights = data.draw_weights / data.draw_weights.mean()
    uses, captions = np.zeros(len(model.words)), 0.0
    for clip, weight in zip(data.training[::stride], weights[::stride], strict=True):  # as often as it is drawn
        for caption in text.clip_captions[text.rows[clip]]:
            uses[text.caption_tokens[caption]] += weight  # once, even for a word that it repeats
            captions += weight
    rarities = np.log(captions / np.maximum(uses, _FEWEST_USES)).clip(min=0)
    rarities[: len(SPECIAL_WORDS) if len(model.words) >= _FEWEST_WORDS else None] = 0

    rarity = dict(zip(model.words, rarities.tolist(), strict=True))
    keyword = {form: text.keywords[row] for form, row in zip(text.keyword_forms, text.keyword_of_form, strict=True)}
    if origin and origin.guide:
        rarity |= zip(origin.words, origin.guide.rarity.tolist(), strict=True)
        pairs = zip(origin.words, origin.guide.keyword.tolist(), strict=True)
        keyword |= {word: origin.keywords[row] for word, row in pairs if row != NO_KEYWORD}
    places = {name: place for place, name in enumerate(model.keywords)}
    return Guide(
        torch.tensor([places.get(keyword.get(word, ""), NO_KEYWORD) for word in model.words]),
        torch.tensor([rarity[word] for word in model.words]),
    )
