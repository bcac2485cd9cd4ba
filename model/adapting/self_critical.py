"""Self-critical training (Rennie et al., 2017): the decoder learns to prefer those of its own captions that score well.

A caption's end counts as one of its words, so breaking off in mid-phrase loses the n-grams that lead to a proper end.
"""

import logging
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...pipeline.base.progress import with_progress
from ...pipeline.base.wording import counted
from ...pipeline.text.vocabulary import BOS, EOS, PAD, UNK
from ..config.settings import Config
from ..inference.models import TrainedModel
from ..nets.attention import AttentionCaptioner
from ..nets.losses import output_word_loss
from ..nets.network import Batch
from ..nets.transformer import Memory
from ..runs.metrics import MetricsLog
from ..runs.record import FEWEST_TO_CHOOSE_BY, Validation
from ..scoring.cider import CiderReward
from ..training.batches import BatchSource
from ..training.data import TrainingData
from ..training.learner import Learner
from ..training.validation import validate

log = logging.getLogger(__name__)

_SAMPLES = 6  # captions of each clip, which are one another's baseline
_CLIPS_A_STEP = 16
_MOST_EPOCHS = 5
_MOST_COUNTED = 5_000  # clips, for the weights of the n-grams
_LEARNING_RATE = 1e-3
_WORD_LOSS_WEIGHT = 0.5  # without the usual loss beside it, the vocabulary shrinks
_STREAM = 2  # keeps these random numbers apart from those of the batches and of dropout


def refined(
    model: TrainedModel, before: Validation, learner: Learner, metrics: MetricsLog
) -> tuple[TrainedModel, Validation]:
    """Return the model after self-critical training, with its validation, or as it was if that doesn't help."""
    settings, data = model.config.training, learner.data
    if not isinstance(model.network, AttentionCaptioner):
        log.info("Self-critical training is left out, as it is for the attention network.")
        return model, before
    if len(data.validation) < FEWEST_TO_CHOOSE_BY:
        log.info("Self-critical training is left out, as there are too few validation clips to tell if it helps.")
        return model, before
    if (before.cider_d or 0) >= settings.self_critical_below:
        return model, before
    most = _MOST_EPOCHS * len(data.training) // _CLIPS_A_STEP
    steps = min(settings.self_critical_steps, most, math.ceil(learner.total_steps / 2))
    trained = replace(model, network=(network := model.network.copy()))
    train_self_critically(network, model.config, data, learner.batches, steps)
    after = replace(validate(trained, data, learner.batches, before.step), self_critical_steps=steps)
    network.eval()
    metrics.add({"step": learner.step + steps, **after.as_metrics()})
    helped = (after.cider_d or 0) > (before.cider_d or 0)
    verdict = "" if helped else " That is no better, so it is undone."
    message = "Self-critical training of step %d, for %s: validation %s.%s"
    log.info(message, after.step, counted(steps, "step"), f"CIDEr-D {after.cider_d:.3f}", verdict)
    return (trained, after) if helped else (model, before)


def train_self_critically(
    network: AttentionCaptioner, config: Config, data: TrainingData, source: BatchSource, steps: int
) -> None:
    """Change the decoder in place. The encoder stays as it is, and with it the keywords."""
    random = np.random.default_rng(np.random.SeedSequence(config.training.seed, spawn_key=[0, _STREAM]))
    reward = _reward_of(data)
    parameters = [*network.word_parameters(), *network.decoder.parameters()]
    optimizer = torch.optim.Adam(parameters)
    network.eval()
    for step in with_progress(range(steps), "Self-critical training", steps, unit="step"):
        for batch in source.validation_batches(source.draw_clips(_CLIPS_A_STEP, random)):
            loss = _loss(network, batch, reward, config.loss.label_smoothing, random)
            (loss * len(batch.frames) / _CLIPS_A_STEP).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(10 * (step + 1) / steps, 1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()


def _reward_of(data: TrainingData) -> CiderReward:
    text, clips = data.text, data.training[:: len(data.training) // _MOST_COUNTED + 1]
    captions = (text.clip_captions[text.rows[clip]] for clip in clips)
    return CiderReward([[[*text.caption_tokens[row].tolist(), EOS] for row in rows] for rows in captions])


def _loss(
    network: AttentionCaptioner, batch: Batch, reward: CiderReward, smoothing: float, random: np.random.Generator
) -> Tensor:
    references, batch = batch.targets, batch.to(network.device)
    with torch.no_grad():
        audio = network.hear(batch.features, batch.frames)
        samples = _sampled(network, network.decoder.memory(*audio), random).unflatten(0, (-1, _SAMPLES))
    scores = torch.tensor([reward(*map(_unpadded, pair)) for pair in zip(samples.cpu(), references, strict=True)])
    advantages = (scores - scores.mean(1, keepdim=True)) / (scores.std(1, keepdim=True) + 1e-3)

    inputs = torch.cat([torch.full_like(samples[..., :1], BOS), samples[..., :-1]], dim=-1)
    states, is_word = network.read(inputs, *audio), samples != PAD
    surprise = torch.nn.functional.cross_entropy(network.output(states[is_word]), samples[is_word], reduction="none")
    policy = (advantages.to(network.device)[..., None].expand_as(samples)[is_word] * surprise).mean()

    taught = network.read(batch.inputs, *audio).flatten(1, 2), batch.targets.flatten(1)
    return policy + _WORD_LOSS_WEIGHT * output_word_loss(network.output, *taught, batch.text_share, smoothing)


def _sampled(network: AttentionCaptioner, memory: Memory, random: np.random.Generator) -> Tensor:
    """Sample captions, as (clips × samples, words). Each ends in EOS and then PAD."""
    words, past = [torch.full((len(memory.mask) * _SAMPLES,), BOS, device=network.device)], None
    is_open = torch.ones_like(words[0], dtype=torch.bool)
    while len(words) <= network.settings.max_words and is_open.any():
        log_probabilities, past = network.step(words[-1], memory, past)
        log_probabilities[:, [PAD, BOS, UNK]] = -torch.inf
        totals = log_probabilities.softmax(-1).cumsum(-1)
        draws = 1 - torch.from_numpy(random.random((len(totals), 1), np.float32)).to(network.device)
        words.append(torch.searchsorted(totals, draws * totals[:, -1:])[:, 0].where(is_open, PAD))
        is_open &= words[-1] != EOS
    return torch.stack(words[1:], dim=1)


def _unpadded(captions: Tensor) -> list[list[int]]:
    return [words for row in captions.tolist() if (words := [token for token in row if token != PAD])]
