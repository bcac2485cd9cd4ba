"""Judging a network on the validation clips. The total loss can't serve: it falls as the keyword weight decays."""

from collections.abc import Sequence

import numpy as np
import torch

from ...pipeline.store.artifacts import ClipId
from ...pipeline.text.vocabulary import PAD
from ..decoding.captioner import Captioner
from ..scoring.captions import cider_d
from .batches import BatchSource
from .checkpoint import TrainedModel
from .data import TrainingData
from .runs import Validation

_CLIPS_AT_ONCE = 16


def validate(model: TrainedModel, data: TrainingData, batches: BatchSource, step: int) -> Validation:
    model.network.eval()
    clips = ({model.config.features: data.features.frames(clip)} for clip in data.validation)
    predictions = {str(index): caption for index, caption in enumerate(Captioner([model]).caption_features(clips))}
    references = {str(index): data.text.captions_of(clip) for index, clip in enumerate(data.validation)}
    groups = (
        data.validation[first : first + _CLIPS_AT_ONCE] for first in range(0, len(data.validation), _CLIPS_AT_ONCE)
    )
    loss, tokens = np.sum([_summed_word_loss(model, data, batches, group) for group in groups], axis=0)
    model.network.train()
    return Validation(step, float(cider_d(predictions, references)), float(loss / tokens))


def is_better(new: Validation, best: Validation, select_by: str) -> bool:
    def rank(validation: Validation) -> tuple[float, float]:
        return validation.cider_d if select_by == "cider_d" else 0, -validation.word_loss  # the loss breaks ties

    return rank(new) > rank(best)


@torch.inference_mode()
def _summed_word_loss(
    model: TrainedModel, data: TrainingData, batches: BatchSource, clips: Sequence[ClipId]
) -> tuple[float, int]:
    """Over all captions of the clips, each clip being encoded once."""
    network, device = model.network, model.network.feature_mean.device
    captions = [data.text.clip_captions[data.text.rows[clip]] for clip in clips]
    owners = np.repeat(np.arange(len(clips)), [len(own) for own in captions])
    batch = batches.plain_batch([clips[owner] for owner in owners.tolist()], np.concatenate(captions).tolist()).to(
        device
    )
    firsts = np.searchsorted(owners, np.arange(len(clips)))
    state = tuple(part[owners] for part in network.start(batch.features[firsts], batch.frames[firsts]))
    log_probabilities, _ = network.decode(network.word_embedding(batch.inputs), state)
    chosen = log_probabilities.gather(-1, batch.targets[..., None]).squeeze(-1)[batch.targets != PAD]
    return -chosen.sum().item(), len(chosen)
