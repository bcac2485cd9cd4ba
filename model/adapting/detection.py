"""Training a model's detector, once its captioner is fitted."""

import copy
import threading
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d

from ...pipeline.base.devices import takes_bf16
from ...pipeline.base.progress import with_progress
from ...pipeline.corpora.label_sets import distinct, meanings
from ...pipeline.features.kinds import Features
from ..config.settings import TrainingSettings
from ..inference.detector import Detector
from ..inference.models import TrainedModel
from ..inference.odds import NEVER
from ..nets.detector import CAPTIONED, FIRST_LABEL, UNKNOWN, FrameClassifier
from ..nets.network import precision, sent
from ..training.optimisation import Muon
from .timed_batches import Example, TimedBatches
from .timed_clips import TimedClip

Spans = list[tuple[float, float, int]]  # each sound's start, end and output

_MOST_CLIPS = 4000  # of each dataset, since all are held in memory
_NEW_SHARE = 0.25  # of a fine-tuning's draws
_SCHEDULE = TrainingSettings(learning_rate=3e-3, warmup_steps=30, schedule="cosine", weight_decay=0.05)
_HEARD_DB = 20  # below its loudest frame, a clip without times is taken to hold its sound
_REMEMBERED_WEIGHT, _VARIED = 30, 0.5  # the noise, in deviations, lets few steps stand for unheard recordings
_STREAM = 3  # keeps these random numbers apart from those of the other phases


def trained_detector(
    model: TrainedModel, own: Sequence[TimedClip], replayed: Sequence[TimedClip], steps: int, stop: threading.Event
) -> Detector | None:
    """Train the model's detector further, or a new one if the run's own data tells when its labels are heard."""
    features, labels, earlier = model.config.features, model.labels, model.detector
    if not (steps and own and (earlier or (labels and any(clip.marks for clip in own)))):
        return copy.deepcopy(earlier)
    random = np.random.default_rng([model.config.training.seed, _STREAM])
    torch.manual_seed(int(random.integers(2**32)))
    if earlier:
        detector = Detector.of_state(features, earlier.state_dict(), len(labels))
    else:
        detector = Detector(features, [frames.shape[1:] for frames in own[0].read().values()], len(labels))
    outputs = outputs_of([*own, *replayed], labels)
    examples, chances = _examples(detector, own, replayed, outputs, random)
    timed = {outputs[mark.label] for clip in (*own, *replayed) for mark in clip.marks or ()} - {UNKNOWN}
    learned = set(range(FIRST_LABEL, FIRST_LABEL + len(earlier.thresholds))) if earlier else set()
    shares_filled = np.array([example.targets.mean(axis=0) for example in examples[detector.kinds[0]]])
    for output in timed - learned:
        column = shares_filled[:, output]
        detector.is_background[output - FIRST_LABEL] = bool((column > 0.95).sum() > 0.8 * (column > 0).sum())
    detector.to(model.network.device)
    bf16 = takes_bf16(model.config.training.precision, model.network.device)
    for kind, classifier in zip(detector.kinds, detector.classifiers, strict=True):
        batches, own_steps = TimedBatches(examples[kind], chances, kind), steps if kind.has_hpss else -(-steps // 4)
        kept = 0 if timed >= learned else FIRST_LABEL + len(learned)  # what the data teaches again can't be lost
        _fit(classifier, batches, own_steps, random, stop, kept=kept, bf16=bf16)
    return detector.eval()


def _examples(
    detector: Detector,
    own: Sequence[TimedClip],
    replayed: Sequence[TimedClip],
    outputs: Mapping[str, int],
    random: np.random.Generator,
) -> tuple[dict[Features, list[Example]], np.ndarray]:
    """Read the clips, and return their examples of each kind of features with how often each is to be drawn."""
    parts = [[part[place] for place in random.permutation(len(part))[:_MOST_CLIPS]] for part in (own, replayed)]
    shares, count = (_NEW_SHARE, 1 - _NEW_SHARE), FIRST_LABEL + len(detector.thresholds)
    examples: dict[Features, list[Example]] = {kind: [] for kind in detector.kinds}
    for clip in (*parts[0], *parts[1]):
        spans = spans_of(clip, frames := clip.read(), outputs)
        for kind in examples:
            examples[kind].append(Example.of(frames[kind], spans, count, kind.seconds_a_frame))
    return examples, np.array([share / len(part) for part, share in zip(parts, shares, strict=True) for _ in part])


def outputs_of(clips: Sequence[TimedClip], labels: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Return the detector's output for each label that the clips have. One that the model lacks is unknown."""
    written = distinct([*(clip.labels or ()), *(mark.label for mark in clip.marks or ())] for clip in clips)
    places = {label: place for place, label in enumerate(labels, FIRST_LABEL)}
    return {label: places.get(spelt, UNKNOWN) for label, spelt in meanings(labels, written).items()}


def spans_of(clip: TimedClip, frames: Mapping[Features, np.ndarray], outputs: Mapping[str, int]) -> Spans:
    """Return a clip's sounds. If their times are not known, all last from its first loud frame to its last."""
    if clip.marks is not None:
        return [(start, end, outputs[label]) for start, end, label in clip.marks]
    kind, spectrogram = next(iter(frames.items()))
    levels = spectrogram[:, 0].max(axis=1)
    start, end = np.flatnonzero(levels >= levels.max() - _HEARD_DB)[[0, -1]] + [0, 1]
    heard = [CAPTIONED] if clip.labels is None else [outputs[label] for label in clip.labels]
    return [(start * kind.seconds_a_frame, end * kind.seconds_a_frame, output) for output in heard]


def _fit(
    classifier: FrameClassifier,
    batches: TimedBatches,
    steps: int,
    random: np.random.Generator,
    stop: threading.Event,
    *,
    kept: int,
    bf16: bool,
) -> None:
    """Train a classifier. If some first outputs are to be `kept`, only its last layer learns."""
    may_forget = not kept
    output, device = classifier.output, classifier.output.weight.device
    learning = list((classifier if may_forget else output).parameters())
    matrices = [weights for weights in learning if weights.ndim > 2]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(weights for weights in learning if weights.ndim <= 2)]
    optimisers += [Muon(matrices, _SCHEDULE.weight_decay, bf16=bf16)] if matrices else []
    remembered, latest = classifier.remembered.float(), list[torch.Tensor]()
    earlier = copy.deepcopy(output).requires_grad_(False)
    earlier.bias[kept:] = NEVER
    classifier.train(may_forget)
    for step in with_progress(range(steps), "Learning times", steps, unit="step"):
        if stop.is_set():  # the run goes on from its last checkpoint
            raise KeyboardInterrupt
        *inputs, targets = (sent(tensor, device) for tensor in batches.batch(random))
        with torch.set_grad_enabled(may_forget), precision(device, bf16):
            encoded = classifier.encode(*inputs).float()
        targets = max_pool1d(targets.mT, classifier.stride).mT
        counts = torch.ones_like(targets)
        counts[..., FIRST_LABEL:] -= targets[..., CAPTIONED, None] * (1 - targets[..., FIRST_LABEL:])  # not known there
        loss = binary_cross_entropy_with_logits(output(encoded), targets, counts)
        if not may_forget:
            varied = remembered + _VARIED * remembered.std(0) * torch.randn_like(remembered)
            loss = loss + _REMEMBERED_WEIGHT * binary_cross_entropy_with_logits(
                output(varied), earlier(varied).sigmoid()
            )
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _SCHEDULE.learning_rate_at(step, steps) * (1 if may_forget else 10)
            optimiser.step()
            optimiser.zero_grad()
        latest = [encoded[:, encoded.shape[1] // 2].detach(), *latest[: len(remembered) // len(encoded) - 1]]
    if may_forget:
        sample = torch.cat(latest)
        classifier.remembered.copy_(sample[torch.arange(len(remembered)) % len(sample)])
