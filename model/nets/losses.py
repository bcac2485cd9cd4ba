"""The losses, most of them from the NTT paper's section 2.4, each for a batch under mix-up.

`share` is β: every loss is taken against an example's own labels and its partner's, and weighted β to 1 − β.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding, logsigmoid, pad

from ...pipeline.text.vocabulary import PAD
from .network import UNLABELLED, Batch, Masked, mixed, partners
from .tagger import Labeller

SMALLEST_PRIOR = 1e-5  # equation 1 divides by the prior and by its complement


def word_loss(log_probabilities: Tensor, targets: Tensor, share: Tensor, smoothing: float) -> Tensor:
    """Return the label-smoothed cross-entropy, as a mean over the targets that are not padding."""
    uniform = log_probabilities.mean(-1)
    total = count = log_probabilities.new_zeros(())
    for labels, weight in ((targets, share), (partners(targets), 1 - share)):
        weights = weight[:, None] * (labels != PAD)
        chosen = log_probabilities.gather(-1, labels[..., None]).squeeze(-1)
        total = total - (weights * torch.lerp(chosen, uniform, smoothing)).sum()
        count = count + weights.sum()
    return total / count


def output_word_loss(output: nn.Linear, states: Tensor, targets: Tensor, share: Tensor, smoothing: float) -> Tensor:
    """Return `word_loss` of the output layer's log-softmax. A CPU does so without forming that, and skips padding."""
    if states.device.type != "cpu":  # finding the padding would make the host wait
        return word_loss(output(states).log_softmax(-1), targets, share, smoothing)
    labels = torch.stack([targets, partners(targets)], dim=-1)
    weights = torch.stack([share, 1 - share], dim=-1)[:, None] * (labels != PAD)
    is_word = weights.sum(-1) > 0
    states, labels, weights = states[is_word], labels[is_word], weights[is_word]
    chosen = (embedding(labels, output.weight) * states[:, None]).sum(-1) + output.bias[labels]
    uniform = (states * output.weight.mean(0)).sum(-1) + output.bias.mean()
    normaliser = _LogNormaliser.apply(states, output.weight, output.bias)
    by_label = normaliser[:, None] - torch.lerp(chosen, uniform[:, None], smoothing)
    return (weights * by_label).sum() / weights.sum()


class _LogNormaliser(torch.autograd.Function):
    """`linear(states, weight, bias).logsumexp(-1)`, in the memory of one matrix of logits."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        logits = pad(states, (0, 1), value=1) @ torch.cat([weight, bias[:, None]], dim=1).T
        peaks = logits.amax(-1)
        odds = logits.sub_(peaks[:, None]).exp_()
        totals = odds.sum(-1).float()
        context.save_for_backward(states, weight, odds, totals)
        return peaks + totals.log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight, odds, totals = context.saved_tensors
        scale = (gradient / totals)[:, None]
        of_weight_and_bias = odds.T @ torch.cat([states * scale, scale], dim=1).to(odds.dtype)
        return odds @ weight.to(odds.dtype) * scale, of_weight_and_bias[:, :-1], of_weight_and_bias[:, -1]


def keyword_loss(logits: Tensor, present: Tensor, share: Tensor, prior: Tensor) -> Tensor:
    """Return equation 1: binary cross-entropy, weighted so that rare keywords count as much as common ones."""
    prior = prior.clamp(SMALLEST_PRIOR, 1 - SMALLEST_PRIOR)
    present = mixed(present, share)  # the loss is linear in the labels
    logits = logits[:, : len(prior)]  # the data says nothing of the further keywords of a fine-tuned network
    terms = -(present / prior * logsigmoid(logits) + (1 - present) / (1 - prior) * logsigmoid(-logits))
    return terms.mean() if len(prior) else terms.sum()


def tagging_loss(logits: Tensor, present: Tensor, share: Tensor) -> Tensor:
    """Return the binary cross-entropy per present keyword. It is unweighted, so the outputs are probabilities."""
    total = binary_cross_entropy_with_logits(logits[:, : present.shape[1]], mixed(present, share), reduction="sum")
    return total / present.sum().clamp(min=len(present))


def label_loss(labeller: Labeller, steps: Masked, embedding: nn.Embedding, batch: Batch) -> Tensor:
    """Return a loss like `tagging_loss` for both heads of a labeller.

    Where a clip's labels are unknown, its words learn what is heard. So a correction's new words keep their label.
    """
    assert batch.labels is not None
    present, is_unknown = batch.labels.clamp(min=0), batch.labels[:, :1] == UNLABELLED
    caption = batch.targets.reshape(len(present), -1, batch.targets.shape[-1])[:, 0]  # each clip's first
    heard, read = labeller.of_sound(*steps), labeller.of_words(embedding(caption).detach(), caption != PAD)
    of_sound = binary_cross_entropy_with_logits(heard, mixed(present, batch.audio_share), reduction="none")
    of_words = binary_cross_entropy_with_logits(
        read, heard.detach().sigmoid().where(is_unknown, present), reduction="none"
    )
    is_known_mixture = mixed(is_unknown.float(), batch.audio_share) == 0
    return (of_sound * is_known_mixture + of_words).sum() / present.sum().clamp(min=len(present))


def length_loss(logits: Tensor, lengths: Tensor, share: Tensor) -> Tensor:
    """Return the cross-entropy over the lengths 1 to L_max."""
    is_length = torch.arange(1, logits.shape[1] + 1, device=logits.device) == lengths[:, None]
    return -(mixed(is_length.float(), share) * logits.log_softmax(-1)).sum(-1).mean()


def cooccurrence_loss(log_probabilities: Tensor, targets: Tensor, share: Tensor, unrelated: Tensor) -> Tensor:
    """Return equation 3: the probability given to the `unrelated` words."""
    masks = torch.stack([unrelated, partners(unrelated)], dim=-1).float()  # (batch, vocabulary, 2)
    weights = torch.stack([share[:, None] * (targets != PAD), (1 - share[:, None]) * partners(targets != PAD)], dim=-1)
    return (log_probabilities.exp() @ masks * weights).sum((1, 2)).mean() / unrelated.shape[1]
