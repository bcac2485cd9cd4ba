"""Rehearsal: a fine-tuning keeps saying what its origin said of the sounds that the origin remembers.

A calibrated captioner holds a shuffled sample of its training clips' encoded steps. As long as its encoder stays as it
is, clips that are made up of those steps can stand in for its data, even in an export.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, kl_div

from ...pipeline.text.vocabulary import BOS, EOS, PAD
from ..decoding.guidance import NO_KEYWORD
from ..inference.confidence import Calibration, directions
from ..inference.models import TrainedModel
from ..inference.odds import NEVER
from ..nets.attention import AttentionCaptioner
from ..nets.network import Masked, Network
from ..training.group import Group
from ..training.learner import Learner, Start

_CLIPS, _BATCH, _MOST_WORDS = 2048, 32, 20
_SOUNDS, _STEPS, _NEIGHBOURS = 2, 6, 24  # at most so many sounds in a clip, and steps of each from among so many
_NEW_BATCHES, _NEW_STEPS = 16, 1024  # that the calibration comes to remember


def can_rehearse(model: TrainedModel) -> bool:
    return bool(model.calibration) and isinstance(model.network, AttentionCaptioner)


def rehearsing(start: Start, origin: TrainedModel) -> Start:
    """Keep the origin's calibration, and freeze all that it rests on."""
    model, network = start.model, start.model.network
    assert origin.calibration
    assert isinstance(network, AttentionCaptioner)
    tokens = {word: token for token, word in enumerate(model.words)}
    pairs = [(tokens[origin.words[word]], keyword) for word, keyword in origin.calibration.naming.tolist()]
    pairs += sorted((tokens[word], NO_KEYWORD) for word in tokens.keys() - origin.words)
    calibration = origin.calibration._replace(naming=torch.tensor(pairs, dtype=torch.int64).view(-1, 2))
    frozen = torch.nn.ModuleList(filter(None, [network.front, network.encoder, network.tagger]))
    model = replace(model, calibration=calibration, examples=origin.examples)
    return replace(start, model=model, anchor=teacher_of(model, origin), frozen=frozen)


@torch.inference_mode()
def with_new_sounds(model: TrainedModel, learner: Learner) -> Calibration:
    """Return the model's calibration, to which the learner's clips are familiar too."""
    calibration, network = model.calibration, model.network
    assert calibration
    assert isinstance(network, AttentionCaptioner)
    steps: list[Tensor] = []
    for step in range(_NEW_BATCHES):
        for batch in learner.batches.training_batch(step, Group()):
            values, mask = (part.cpu() for part in network.hear(*batch.to(network.device)[:2]))
            steps += (
                directions(clip[is_sound], calibration.centre) for clip, is_sound in zip(values, mask, strict=True)
            )
    sample = torch.cat(steps)
    sample = sample[torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))[:_NEW_STEPS]]
    return calibration._replace(familiar=torch.cat([calibration.familiar, sample.half()]))


def teacher_of(model: TrainedModel, origin: TrainedModel) -> dict[str, Tensor]:
    """Return the weights of a model that has just grown from `origin`, with its new words and labels ruled out."""
    weights, known = {name: part.clone() for name, part in model.network.state_dict().items()}, set(origin.words)
    weights["output.bias"][[word not in known for word in model.words]] = NEVER
    for head in ("of_sound", "of_words") if model.labels else ():
        weights[f"labeller.{head}.evidence.bias"][len(origin.labels) :] = NEVER
    return weights


class Rehearsal:
    """A loss that grows as a network departs from its teacher. It draws from torch's generator, as dropout does."""

    def __init__(self, model: TrainedModel, teacher: dict[str, Tensor]) -> None:
        assert model.calibration
        assert isinstance(model.network, AttentionCaptioner)
        self._teacher = model.network.copy().eval().requires_grad_(False)
        self._teacher.load_state_dict(teacher)
        share = model.config.data.replay
        self._weight = share / (1 - share)
        random = torch.Generator().manual_seed(model.config.training.seed)
        self._clips = _made_up_clips(model.calibration, self._teacher, random)
        self._captions = _sampled_captions(self._teacher, self._clips, random)

    def __call__(self, network: Network) -> Tensor:
        assert isinstance(network, AttentionCaptioner)
        rows = torch.randint(_CLIPS, [_BATCH])
        captions = self._captions[rows]
        captions = captions[:, : int((captions != PAD).sum(1).max())]
        inputs = *(part[rows].to(network.device) for part in self._clips), captions.to(network.device)
        (words, *labels), (wanted_words, *wanted_labels) = _logits(network, *inputs), _logits(self._teacher, *inputs)
        divergences = kl_div(words.log_softmax(-1), wanted_words.softmax(-1), reduction="none").sum(-1)
        is_word = inputs[-1] != PAD
        loss = self._weight * (divergences * is_word).sum() / is_word.sum()
        for logits, wanted in zip(labels, wanted_labels, strict=True):
            loss = loss + binary_cross_entropy_with_logits(logits, wanted.sigmoid(), reduction="sum") / _BATCH
        return loss


def _logits(network: AttentionCaptioner, steps: Tensor, is_sound: Tensor, captions: Tensor) -> list[Tensor]:
    """Return the logits of each next word, and those of the labels if there are any."""
    logits = [network.output(network.read(captions[:, None], steps, is_sound))[:, 0]]
    if labeller := network.labeller:
        said = torch.where(captions == BOS, EOS, captions)  # the head pools its words, so their order doesn't matter
        logits += (
            labeller.of_sound(steps, is_sound),
            labeller.of_words(network.word_embedding(said).detach(), said != PAD),
        )
    return logits


def _made_up_clips(calibration: Calibration, network: AttentionCaptioner, random: torch.Generator) -> Masked:
    """Make clips of a few sounds, each of which is some remembered steps that are much alike."""
    directions, norm = calibration.familiar.float(), network.encoder.norm
    nearest = (directions @ directions.T).topk(min(_NEIGHBOURS, len(directions))).indices
    sounds = nearest[torch.randint(len(directions), [_CLIPS, _SOUNDS], generator=random)]
    places = sounds.gather(2, torch.randint(sounds.shape[2], [_CLIPS, _SOUNDS, _STEPS], generator=random))
    has_sound = torch.arange(_SOUNDS) < torch.randint(1, _SOUNDS + 1, [_CLIPS, 1], generator=random)
    has_step = torch.arange(_STEPS) < torch.randint(1, _STEPS + 1, [_CLIPS, _SOUNDS, 1], generator=random)
    # Only directions are remembered. The encoder ends in a layer norm, which tells how long a step was.
    length = (
        (norm.weight.cpu().square().sum() - (calibration.centre - norm.bias.cpu()).square().sum()).clamp(min=0).sqrt()
    )
    steps = calibration.centre + length * directions[places.flatten(1)]
    return Masked(steps, (has_sound[..., None] & has_step).flatten(1))


@torch.no_grad()
def _sampled_captions(network: AttentionCaptioner, clips: Masked, random: torch.Generator) -> Tensor:
    """Return (clips, words): BOS, and the words that a network draws for each clip, then PAD."""
    memory, past = network.decoder.memory(*(part.to(network.device) for part in clips)), None
    tokens = [torch.full([len(clips.values)], BOS)]
    for _ in range(_MOST_WORDS):
        log_probabilities, past = network.step(tokens[-1].to(network.device), memory, past)
        drawn = torch.multinomial(log_probabilities.exp().cpu(), 1, generator=random)[:, 0]
        tokens.append(drawn.where((drawn != EOS) & (tokens[-1] != PAD), PAD))
    return torch.stack(tokens, dim=1)
