"""Judging a network on the validation clips. The total loss can't serve: it falls as the keyword weight decays."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from ...pipeline.base.settings import fingerprint
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.text.vocabulary import PAD
from ..inference.captioner import Captioner
from ..inference.models import TrainedModel
from ..nets.batch import Batch
from ..runs.record import Validation
from ..scoring.captions import main_metric
from ..scoring.metric import METRICS
from .batches import BatchSource
from .data import TrainingData

_GIVEN_UP = 0.05  # of each score


def validate(model: TrainedModel, data: TrainingData, batches: BatchSource, step: int) -> Validation:
    """Only captioners are decoded. The other tasks go by accuracy and perplexity, as the CFE paper does."""
    model.network.eval()
    score = main_score(model, data) if model.config.task is CAPTIONING else None
    loss, right, tokens = np.sum([_token_sums(model, batch) for batch in batches.validation_batches()], axis=0)
    model.network.train()
    return Validation(step, score, float(loss / tokens), float(100 * right / tokens))


def pull_back(
    model: TrainedModel, anchor: Mapping[str, torch.Tensor], data: TrainingData, batches: BatchSource
) -> float:
    """Move the weights towards `anchor` as far as the training clips allow. Return how much of the change stays.

    Weights between a model and its fine-tuning know some of both (Wortsman et al., 2022).
    """
    own = (clip for clip in data.training if clip[0] in data.training_splits)  # not the replayed ones
    sample = replace(data, validation=sorted(own, key=fingerprint)[:96])
    network, sign = model.network.eval(), -1 if METRICS[model.config.task.metric].lower_is_better else 1
    tuned = {name: each.clone() for name, each in network.state_dict().items()}

    def scores_at(share: float) -> np.ndarray:
        mixed = {name: anchor[name].lerp(each, share) for name, each in tuned.items() if each.is_floating_point()}
        network.load_state_dict(tuned | mixed)
        _, right, tokens = np.sum(
            [_token_sums(model, each) for each in batches.validation_batches(sample.validation)], axis=0
        )
        return np.array([right / tokens, sign * main_score(model, sample)])

    full, percent = scores_at(1), 100
    while percent > 10 and (scores_at((percent - 5) / 100) >= full - _GIVEN_UP * abs(full)).all():
        percent -= 5
    scores_at(percent / 100)
    return percent / 100


def is_better(new: Validation, best: Validation, select_by: str) -> bool:
    def rank(validation: Validation) -> tuple[float, float]:
        return 0 if select_by == "word_loss" else getattr(validation, select_by), -validation.word_loss  # breaks ties

    return rank(new) > rank(best)


def main_score(model: TrainedModel, data: TrainingData) -> float:
    """Decode the validation data, and score it by the task's metric."""
    clips = ({model.config.features: data.features.frames(clip)} for clip in data.validation)
    predictions = {str(index): caption for index, caption in enumerate(Captioner([model]).caption_features(clips))}
    references = {str(index): data.text.captions_of(clip) for index, clip in enumerate(data.validation)}
    return main_metric(model.config.task, predictions, references).corpus


@torch.inference_mode()
def _token_sums(model: TrainedModel, batch: Batch) -> tuple[float, int, int]:
    """The loss, the tokens that were the likeliest, and all tokens."""
    batch = batch.to(model.network.device)
    is_token = batch.targets != PAD
    log_probabilities = model.network.next_words(batch.features, batch.frames, batch.inputs)[is_token]
    targets = batch.targets[is_token]
    loss = -log_probabilities.gather(-1, targets[:, None]).sum().item()
    return loss, int((log_probabilities.argmax(-1) == targets).sum()), len(targets)
