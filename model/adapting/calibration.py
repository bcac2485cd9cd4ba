"""Fitting a captioner's confidence when its run ends, so that it tells the share of such captions that is right."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import torch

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
    """`sources` are the run's data, and any that a fine-tuning replays. It takes ten validation clips."""
    unseen = [(each, [] if each.validates_on_training else each.validation) for each in sources]
    if len(validation := _sample(unseen, _VALIDATION_CLIPS)) < FEWEST_TO_CHOOSE_BY:
        return None
    training, captioner = _sample([(each, each.training) for each in sources], _TRAINING_CLIPS), Captioner([model])
    naming = _naming(training, set(model.keywords))
    calibration = _unscaled(captioner, training, naming)

    parts, captions = [], list[list[str]]()
    for batch, [member] in captioner.encoded(_features(validation)):
        best = [own[0] for own in captioner.decoded([member], len(batch))]
        parts.append(calibration.evidence(member.steps(), member.keyword_probabilities().cpu(), best))
        captions += ([model.words[token] for token in each.tokens] for each in best)
    evidence = torch.cat(parts)
    calibration = calibration._replace(mean=evidence.mean(0), deviation=evidence.std(0).clamp(min=0.05))
    right = [is_right(words, data.text, clip, naming) for words, (data, clip) in zip(captions, validation, strict=True)]
    logistic = platt_scaling(calibration.scores(evidence).numpy(), np.array(right))
    return calibration._replace(logistic=torch.tensor(logistic))


def _unscaled(captioner: Captioner, training: Clips, naming: Naming) -> Calibration:
    steps = [own for _, [member] in captioner.encoded(_features(training)) for own in member.steps()]
    centre, [model] = torch.cat(steps).mean(0), captioner.models
    familiar = torch.cat([directions(own, centre) for own in steps])
    familiar = familiar[np.random.default_rng(0).permutation(len(familiar))[:_FAMILIAR_STEPS]].half()
    places = {keyword: place for place, keyword in enumerate(model.keywords)}
    pairs = sorted((token, places[each]) for token, word in enumerate(model.words) for each in naming[word])
    return Calibration(centre, familiar, torch.tensor(pairs, dtype=torch.int64).view(-1, 2), *torch.ones(3, 1))


def is_right(words: Sequence[str], text: TextTables, clip: ClipId, naming: Naming) -> bool:
    """It names no keyword that the references and tags lack, and half or more of those that most references name."""

    def named(words: Iterable[str]) -> set[str]:
        return {keyword for word in words for keyword in naming[word]} if text.keywords else set(words)

    references = Counter(chain.from_iterable(map(named, own := _references(text, clip))))
    agreed, said = {keyword for keyword, count in references.items() if 2 * count > len(own)}, named(words)
    return said <= references.keys() | _keywords(text, clip) and 2 * len(said & agreed) >= len(agreed)


def platt_scaling(scores: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """A logistic's slope and offset (Platt, 1999). A prior keeps the slope sensible where few captions are wrong."""
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    inputs, prior = np.stack([scores, np.ones_like(scores)], axis=1), np.array([_PRIOR_SLOPE, 0])
    precision, fitted = np.diag([4, 0.01]), prior
    step = np.linalg.inv(inputs.T @ inputs / 4 + precision)  # by a bound on the curvature, so it never overshoots
    for _ in range(500):
        chances = (1 + np.tanh(inputs @ fitted / 2)) / 2
        fitted = fitted - step @ (inputs.T @ (chances - targets) + precision @ (fitted - prior))
    return max(float(fitted[0]), 0.05), float(fitted[1])


def _sample(sources: Sequence[tuple[TrainingData, list[ClipId]]], most: int) -> Clips:
    return [(data, clip) for data, clips in sources for clip in sorted(clips, key=fingerprint)[: most // len(sources)]]


def _features(clips: Clips) -> Iterator[ClipFeatures]:
    return ({data.settings: data.features.frames(clip)} for data, clip in clips)


def _naming(clips: Clips, keywords: set[str]) -> Naming:
    """A keyword's own forms name it, and so does a word that hardly comes without it, as "infant" with "baby"."""
    beside: dict[str, Counter[str]] = defaultdict(Counter)
    uses, tagged = Counter[str](), Counter[str]()
    for data, clip in clips:
        tagged.update(own := _keywords(data.text, clip))
        for word in set(chain(*_references(data.text, clip))):
            uses[word] += 1
            beside[word].update(own)
    telling = {keyword for keyword in keywords if tagged[keyword] < _COMMON * len(clips)}
    naming: dict[str, set[str]] = defaultdict(set)
    for word in (word for word in uses if uses[word] >= _FEWEST_USES):
        naming[word] = {keyword for keyword, count in beside[word].items() if count >= _USUALLY * uses[word]} & telling
    for text in {id(data): data.text for data, _ in clips}.values():
        for form, keyword in zip(text.keyword_forms, text.keyword_of_form, strict=True):
            naming[form] |= {text.keywords[keyword]} & keywords
    return naming


def _references(text: TextTables, clip: ClipId) -> list[list[str]]:
    return [[text.words[token] for token in text.caption_tokens[own]] for own in text.clip_captions[text.rows[clip]]]


def _keywords(text: TextTables, clip: ClipId) -> set[str]:
    of_captions = (text.caption_keywords[own] for own in text.clip_captions[text.rows[clip]])
    return {text.keywords[keyword] for keyword in chain(text.meta_keywords[text.rows[clip]], *of_captions)}
