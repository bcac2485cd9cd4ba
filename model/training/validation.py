"""Judging a network on the validation clips. The total loss can't serve: it falls as the keyword weight decays."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.text.vocabulary import PAD
from ..inference.captioner import Captioner
from ..inference.models import TrainedModel, phrases_of
from ..nets.network import Batch
from ..runs.record import Validation
from ..scoring.captions import main_metrics
from .batches import BatchSource
from .data import TrainingData


def validate(model: TrainedModel, data: TrainingData, batches: BatchSource, step: int, *, decodes: bool) -> Validation:
    """Judge a model by its tokens, as in the CFE paper. If it `decodes`, a captioner's captions are scored too."""
    was_training = model.network.training
    model.network.eval()
    scores = decoded_scores(replace(model, detector=None), data) if decodes and model.config.task is CAPTIONING else {}
    word_loss, accuracy = token_figures(model, batches.validation_batches())
    model.network.train(was_training)
    return Validation(step, scores.get("cider_d"), word_loss, accuracy, label_accuracy=scores.get("label_accuracy"))


def token_figures(model: TrainedModel, batches: Iterable[Batch]) -> tuple[float, float]:
    """Return the loss per token, and the percentage of tokens that are the model's likeliest."""
    loss, right, tokens = np.sum([_token_sums(model, batch) for batch in batches], axis=0)
    return float(loss / tokens), float(100 * right / tokens)


def is_better(new: Validation, best: Validation, select_by: str) -> bool:
    def rank(validation: Validation) -> tuple[float, float]:
        return 0 if select_by == "word_loss" else getattr(validation, select_by), -validation.word_loss  # breaks ties

    return rank(new) > rank(best)


def decoded_scores(model: TrainedModel, data: TrainingData) -> dict[str, float]:
    """Decode the validation data. Return the task's metric, and the accuracy if the model and the clips have labels."""
    clips = ({model.config.features: data.features.frames(clip)} for clip in data.validation)
    described = dict(zip(data.validation, Captioner([model]).describe_features(clips), strict=True))
    predictions = {str(index): described[clip].caption for index, clip in enumerate(described)}
    references = {str(index): data.text.captions_of(clip) for index, clip in enumerate(described)}
    scores = {name: metric.corpus for name, metric in main_metrics(model.config.task, predictions, references).items()}
    right = [described[clip].given_labels == set(data.labels[clip]) for clip in described if clip in data.labels]
    return scores | ({"label_accuracy": float(np.mean(right))} if right and phrases_of([model]) else {})


@torch.inference_mode()
def _token_sums(model: TrainedModel, batch: Batch) -> tuple[float, int, int]:
    """Return the summed loss, and the counts of the tokens that were the likeliest and of all tokens."""
    batch = batch.to(model.network.device)
    is_token = batch.targets != PAD
    log_probabilities = model.network.next_words(batch.features, batch.frames, batch.inputs)[is_token]
    targets = batch.targets[is_token]
    loss = -log_probabilities.gather(-1, targets[:, None]).sum().item()
    return loss, int((log_probabilities.argmax(-1) == targets).sum()), len(targets)
