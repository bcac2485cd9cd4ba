"""Judging a network on the validation clips. The total loss can't serve: it falls as the keyword weight decays."""

import numpy as np
import torch

from ...pipeline.text.vocabulary import PAD
from ..decoding.captioner import Captioner
from ..nets.batch import Batch
from ..scoring.captions import cider_d
from .batches import BatchSource
from .checkpoint import TrainedModel
from .data import TrainingData
from .runs import Validation


def validate(model: TrainedModel, data: TrainingData, batches: BatchSource, step: int) -> Validation:
    model.network.eval()
    clips = ({model.config.features: data.features.frames(clip)} for clip in data.validation)
    predictions = {str(index): caption for index, caption in enumerate(Captioner([model]).caption_features(clips))}
    references = {str(index): data.text.captions_of(clip) for index, clip in enumerate(data.validation)}
    loss, tokens = np.sum([_summed_word_loss(model, batch) for batch in batches.validation_batches()], axis=0)
    model.network.train()
    return Validation(step, float(cider_d(predictions, references)), float(loss / tokens))


def is_better(new: Validation, best: Validation, select_by: str) -> bool:
    def rank(validation: Validation) -> tuple[float, float]:
        return validation.cider_d if select_by == "cider_d" else 0, -validation.word_loss  # the loss breaks ties

    return rank(new) > rank(best)


@torch.inference_mode()
def _summed_word_loss(model: TrainedModel, batch: Batch) -> tuple[float, int]:
    batch = batch.to(model.network.device)
    log_probabilities = model.network.next_words(batch.features, batch.frames, batch.inputs)
    chosen = log_probabilities.gather(-1, batch.targets[..., None]).squeeze(-1)[batch.targets != PAD]
    return -chosen.sum().item(), len(chosen)
