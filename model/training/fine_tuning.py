"""Starting from a trained model, with more words and keywords than it had."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...pipeline.text.vocabulary import SPECIAL_WORDS
from .checkpoint import TrainedModel
from .config import Config


@torch.no_grad()
def grown(origin: TrainedModel, config: Config, words: list[str], keywords: list[str]) -> TrainedModel:
    """A model with the weights of `origin`. Its keywords are `keywords`, and after them the origin's others."""
    keywords = list(dict.fromkeys([*keywords, *origin.keywords]))
    model = TrainedModel.untrained(config, words, keywords, origin.network.feature_mean.shape, origin.source_words)
    network, learned = model.network, origin.network.state_dict()
    rows = dict.fromkeys(network.word_parameters(), (words, origin.words, len(SPECIAL_WORDS)))
    rows |= dict.fromkeys(network.keyword_parameters(), (keywords, origin.keywords, 0))

    for name, tensor in network.state_dict(keep_vars=True).items():
        if name in learned:  # an origin without keywords lacks their blocks
            tensor.copy_(_regrouped(learned[name], tensor, *rows[tensor]) if tensor in rows else learned[name])
    return model


def _regrouped(learned: Tensor, fresh: Tensor, names: Sequence[str], known: Sequence[str], special: int) -> Tensor:
    """Known names keep their rows. A new one starts near the mean of those, so it is neither favoured nor ruled out."""
    position = {name: row for row, name in enumerate(known)}
    mean = learned[special:].mean(dim=0)
    return torch.stack(
        [learned[position[name]] if name in position else mean + fresh[row] for row, name in enumerate(names)]
    )
