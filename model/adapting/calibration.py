"""Fitting a captioner's confidence when its run ends, so that it tells the share of such captions that is right."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ...pipeline.base.settings import fingerprint
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.text.tables import TextTables
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.confidence import Calibration, directions
from ..inference.models import TrainedModel
from ..runs.record import FEWEST_TO_CHOOSE_BY
from ..training.data import TrainingData

_TRAINING_CLIPS, _VALIDATION_CLIPS, _FAMILIAR_STEPS = 600, 400, 4096  # at most
_FEWEST_USES, _USUALLY = 5, 0.95  # a word names a keyword that this share of the clips with it have
_COMMON = 0.75  # unless this share of all clips has it
_PRIOR_SLOPE = 1.0

Clips = Sequence[tuple[TrainingData, ClipId]]
Naming = Mapping[str, set[str]]  # the keywords of each word


@torch.inference_mode()
def calibrate(model: TrainedModel, sources: Sequence[TrainingData]) -> Calibration | None:
    """Fit a calibration to the run's data and any that it replays, if those have ten validation clips."""
    unseen = [(data, [] if data.validates_on_training else data.validation) for data in sources]
    if len(validation := _sample(unseen, _VALIDATION_CLIPS)) < FEWEST_TO_CHOOSE_BY:
        return None
    training = _sample([(data, data.training) for data in sources], _TRAINING_CLIPS)
    captioner = Captioner([model])
    naming = _naming(training, set(model.keywords))
    calibration = _unscaled(captioner, training, naming)

    parts, captions = [], list[list[str]]()
    for batch, [member] in captioner.encoded(_features(validation)):
        best = [hypotheses[0] for hypotheses in captioner.decoded([member], len(batch))]
        parts.append(calibration.evidence(member.steps(), member.keyword_probabilities().cpu(), best))
        captions += ([model.words[token] for token in hypothesis.tokens] for hypothesis in best)
    evidence = torch.cat(parts)
    calibration = calibration._replace(mean=evidence.mean(0), deviation=evidence.std(0).clamp(min=0.05))
    right = [is_right(words, data.text, clip, naming) for words, (data, clip) in zip(captions, validation, strict=True)]
    logistic = platt_scaling(calibration.scores(evidence).numpy(), np.array(right))
    return calibration._replace(logistic=torch.tensor(logistic))


def _unscaled(captioner: Captioner, training: Clips, naming: Naming) -> Calibration:
    steps = [of_clip for _, [member] in captioner.encoded(_features(training)) for of_clip in member.steps()]
    centre, [model] = torch.cat(steps).mean(0), captioner.models
    familiar = torch.cat([directions(of_clip, centre) for of_clip in steps])
    familiar = familiar[np.random.default_rng(0).permutation(len(familiar))[:_FAMILIAR_STEPS]].half()
    places = {keyword: place for place, keyword in enumerate(model.keywords)}
    pairs = sorted((token, places[keyword]) for token, word in enumerate(model.words) for keyword in naming[word])
    return Calibration(centre, familiar, torch.tensor(pairs, dtype=torch.int64).view(-1, 2), *torch.ones(3, 1))


def is_right(words: Sequence[str], text: TextTables, clip: ClipId, naming: Naming) -> bool:
    """Tell whether a caption names no keyword that its clip lacks, and half of those that most references name."""

    def named(words: Iterable[str]) -> set[str]:
        return {keyword for word in words for keyword in naming[word]} if text.keywords else set(words)

    captions = _references(text, clip)
    references = Counter(chain.from_iterable(map(named, captions)))
    agreed, said = {keyword for keyword, count in references.items() if 2 * count > len(captions)}, named(words)
    return said <= references.keys() | _keywords(text, clip) and 2 * len(said & agreed) >= len(agreed)


@torch.inference_mode(False)
def platt_scaling(scores: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Fit a logistic's slope and offset (Platt, 1999). A prior keeps the slope sensible if few captions are wrong."""
    targets = torch.tensor(np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2)))
    fitted = torch.tensor([_PRIOR_SLOPE, 0], dtype=torch.float64, requires_grad=True)

    def loss() -> torch.Tensor:
        fitted.grad, (slope, offset) = None, fitted
        misfit = binary_cross_entropy_with_logits(
            slope * torch.tensor(scores).double() + offset, targets, reduction="sum"
        )
        (total := misfit + 2 * (slope - _PRIOR_SLOPE) ** 2 + 0.005 * offset**2).backward()
        return total

    torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe").step(loss)
    slope, offset = fitted.tolist()
    return max(slope, 0.05), offset


def _sample(sources: Sequence[tuple[TrainingData, list[ClipId]]], most: int) -> Clips:
    return [(data, clip) for data, clips in sources for clip in sorted(clips, key=fingerprint)[: most // len(sources)]]


def _features(clips: Clips) -> Iterator[ClipFeatures]:
    return ({data.settings: data.features.frames(clip)} for data, clip in clips)


def _naming(clips: Clips, keywords: set[str]) -> Naming:
    """Find each word's keywords: its lemma, and any that it hardly comes without, as "baby" by "infant"."""
    beside: dict[str, Counter[str]] = defaultdict(Counter)
    uses, tagged = Counter[str](), Counter[str]()
    for data, clip in clips:
        of_clip = _keywords(data.text, clip)
        tagged.update(of_clip)
        for word in set(chain(*_references(data.text, clip))):
            uses[word] += 1
            beside[word].update(of_clip)
    telling = {keyword for keyword in keywords if tagged[keyword] < _COMMON * len(clips)}
    naming: dict[str, set[str]] = defaultdict(set)
    for word in (word for word in uses if uses[word] >= _FEWEST_USES):
        naming[word] = {keyword for keyword, count in beside[word].items() if count >= _USUALLY * uses[word]} & telling
    for text in {id(data): data.text for data, _ in clips}.values():
        for form, keyword in zip(text.keyword_forms, text.keyword_of_form, strict=True):
            naming[form] |= {text.keywords[keyword]} & keywords
    return naming


def _references(text: TextTables, clip: ClipId) -> list[list[str]]:
    return [[text.words[token] for token in text.caption_tokens[row]] for row in text.clip_captions[text.rows[clip]]]


def _keywords(text: TextTables, clip: ClipId) -> set[str]:
    of_captions = (text.caption_keywords[row] for row in text.clip_captions[text.rows[clip]])
    return {text.keywords[keyword] for keyword in chain(text.meta_keywords[text.rows[clip]], *of_captions)}
