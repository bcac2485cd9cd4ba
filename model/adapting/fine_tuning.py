"""What `--init` adds to a run: a start from the origin's weights, guards against forgetting, and scores to compare."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ...pipeline.base.settings import fingerprint
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted
from ...pipeline.text.vocabulary import SPECIAL_WORDS, caption_words
from ...pipeline.workspace.dataset import Dataset
from ..config.settings import Config
from ..inference.detector import Detector
from ..inference.models import TrainedModel
from ..runs.record import FEWEST_TO_CHOOSE_BY, Effect
from ..scoring.captions import FEW_CLIPS
from ..scoring.metric import METRICS
from ..training.data import TrainingData
from ..training.learner import Learner, Start
from ..training.validation import decoded_scores, token_figures
from .grammar import grammar_of
from .guide import guide_of
from .labels import Phrases, in_phrases_of, with_tuned_labels
from .rehearsal import can_rehearse, rehearsing
from .replay import Replayed, with_replay

log = logging.getLogger(__name__)

_FEWEST_TO_HEAR_ANEW = 200  # clips; with fewer, the network's front stays as it is
_MOST_CAPTIONS_OF_EXAMPLES = 100  # different ones
_MOST_SCORED, _MOST_FOR_PULLING_BACK = 200, 96  # clips
_GIVEN_UP = 0.05  # of each score, for pulling back

# How the origin's sounds are kept. Pulling back also replays whatever data is at hand.
Method = Literal["plain", "replay", "examples", "rehearsal", "pulling back"]


class FineTuning:
    def __init__(
        self,
        config: Config,
        origin: TrainedModel,
        dataset: Dataset,
        data: TrainingData,
        replayed: Sequence[Replayed],
        *,
        is_resumed: bool,
    ) -> None:
        """Prepare to fine-tune `origin` on the `data` of a dataset."""
        self._config, self._origin, self._dataset, self._is_resumed = config, origin, dataset, is_resumed
        self.data = in_phrases_of(origin, data)
        self.replayed = [old._replace(data=in_phrases_of(origin, old.data)) for old in replayed]
        self._is_few = len(data.training) < _FEWEST_TO_HEAR_ANEW
        self.method = self._method()
        if self.method == "examples":
            self.data = self.data.holding_out([], dataset, config)

    @property
    def _has_old_data(self) -> bool:
        """Whether all began with data that is at hand. An earlier fine-tuning of an export has data, but not that."""
        return any(old.source.is_first for old in self.replayed)

    def _method(self) -> Method:
        config, origin, data = self._config, self._origin, self.data
        if not config.data.replay:
            return "plain"
        # Even beside replay, a few clips that are drawn again and again claim whatever was recorded like them.
        if self._has_old_data and not (self._is_few and any(old.data.training for old in self.replayed)):
            return "replay"
        if config.training.by_example and config.task is CAPTIONING and self._is_few and not self._is_resumed:
            # Whole styles of captions take training. So do times, and a coarse likeness, unless training would forget.
            captions = {caption for clip in data.training for caption in data.text.captions_of(clip)}
            is_better_trained = self._has_old_data and (self._dataset.has_times or not can_rehearse(origin))
            if len(captions) <= _MOST_CAPTIONS_OF_EXAMPLES and not is_better_trained:
                return "examples"
        return "rehearsal" if can_rehearse(origin) and not self._has_old_data else "pulling back"

    def unchanged_origin(self) -> TrainedModel:
        """Return the origin under this run's settings, in which an encoder may lie elsewhere."""
        origin = self._origin
        model = grown(origin, self._config, origin.words, origin.keywords, origin.labels)
        return replace(origin, config=model.config, network=model.network.eval(), detector=model.detector)

    def start(self) -> Start:
        """Start from the origin, with its words, keywords and labels besides those of the data."""
        config, origin, new = self._config, self._origin, self.data
        rehearses = self.method == "rehearsal"
        of_examples = (word for example in origin.examples for word in caption_words(example.caption))
        text = new.text.with_more_words([*origin.words, *of_examples], new.training_splits)
        text = replace(text.without_keywords() if rehearses else text, source_words=list(origin.source_words))
        data = with_replay(replace(new, text=text), () if rehearses else self.replayed, config)
        data = with_tuned_labels(data, origin.labels, may_grow=not self._is_resumed, has_others=rehearses)
        torch.manual_seed(config.training.seed)
        model = grown(origin, config, data.text.words, data.text.keywords, data.phrases)
        model = replace(model, guide=guide_of(model, data, origin))
        model = replace(model, grammar=grammar_of(model, data, origin))
        start = Start(model, data, new.feature_statistics()[0], keeps_last=len(new.validation) < FEWEST_TO_CHOOSE_BY)
        if rehearses:
            return rehearsing(start, origin)
        if self.method != "pulling back":
            return start
        learned = origin.network.state_dict()  # a head that the origin lacks has nothing to go back to
        anchor = {name: weights.clone() for name, weights in model.network.state_dict().items() if name in learned}
        return replace(start, anchor=anchor, frozen=getattr(model.network, "front", None) if self._is_few else None)

    def announce(self, start: Start) -> None:
        config = self._config
        new_words = counted(len(start.model.words) - len(self._origin.words), "new word")
        new_labels = len(start.model.labels) - len(self._origin.labels)
        new_words += f" and {counted(new_labels, 'new label')}" if new_labels else ""
        log.info("Starting from '%s', with %s.", config.training.init, new_words)
        if self.method == "rehearsal":
            log.info("Against forgetting, the encoder stays as it is, and the model rehearses what it remembers.")
        elif config.data.replay and (names := " and ".join(old.name for old in self.replayed if old.data.training)):
            log.info("Against forgetting, %.0f%% of the clips are drawn from %s.", 100 * config.data.replay, names)
        if self.method == "pulling back" and not self._has_old_data:
            log.warning(
                "These artifacts lack data that '%s' learned from, so the model may forget what %s doesn't show. "
                "If you have that data, name it as a further DATASET, with --set replay=0.",
                config.training.init,
                self._dataset.name,
            )
        if self._origin.examples and not start.model.examples:
            log.info("Its examples are dropped, since training changes how it hears them.")
        if start.keeps_last:
            clips = counted(len(self.data.validation), config.task.item)
            log.info("A validation of %s is too small to choose a model by, so the last step's is kept.", clips)

    def effects_before(self, device: torch.device) -> list[Effect]:
        self._origin.network.to(device)
        effects = []
        for key, sample in self._samples().items():
            metric = self._telling_metric(sample)
            before = decoded_scores(_as_scored(self._origin), sample)[metric]
            effects.append(Effect(*key, len(sample.validation), before, metric=metric))
        return effects

    def effects_after(self, model: TrainedModel, effects: Sequence[Effect]) -> list[Effect]:
        scores = {key: decoded_scores(_as_scored(model), sample) for key, sample in self._samples().items()}
        return [
            replace(
                effect,
                after=scores.get((effect.dataset, effect.role), {}).get(effect.metric or model.config.task.metric),
            )
            for effect in effects
        ]

    def _telling_metric(self, sample: TrainingData) -> str:
        """Choose the metric that shows a change. CIDEr-D weighs words by their rarity, so it takes varied captions."""
        if self._config.task is not CAPTIONING:
            return self._config.task.metric
        if self._origin.labels and all(clip in sample.labels for clip in sample.validation):
            return "label_accuracy"
        references = {tuple(sample.text.captions_of(clip)) for clip in sample.validation}
        return "cider_d" if len(references) >= FEW_CLIPS else "bleu_1"

    def _samples(self) -> dict[tuple[str, str], TrainingData]:
        """Return the data to score by its dataset and role, with the clips to score as its validation clips."""
        samples = {(self._dataset.label, "new, training"): replace(self.data, validation=self.data.training)}
        if not self.data.validates_on_training:
            samples[self._dataset.label, "new, validation"] = self.data
        samples |= {(old.name, "old, validation"): old.data for old in self.replayed if old.data.validation}
        return {
            key: replace(data, validation=sorted(data.validation, key=fingerprint)[:_MOST_SCORED])
            for key, data in samples.items()
        }


def _as_scored(model: TrainedModel) -> TrainedModel:
    """Return the model with its detector, unless that needs other features than the run's own."""
    return model if model.config.features.has_hpss else replace(model, detector=None)


def pull_back(learner: Learner) -> None:
    """Move the weights towards the learner's anchor, as far as the scores on the new training clips allow.

    Weights between a model and its fine-tuning know some of both (Wortsman et al., 2022).
    """
    model, data = replace(learner.model, detector=None), learner.data
    new_clips = (clip for clip in data.training if clip[0] in data.training_splits)
    sample = replace(data, validation=sorted(new_clips, key=fingerprint)[:_MOST_FOR_PULLING_BACK])
    # A head that the origin lacks can't go back with the rest, so the replayed clips' labels may suffer too.
    has_new_head = bool(model.labels) and not any(name.startswith("labeller.") for name in learner.anchor)
    replayed = [clip for clip in data.training if has_new_head and clip[0] not in data.training_splits]
    old_sample = replace(data, validation=sorted(replayed, key=fingerprint)[:_MOST_FOR_PULLING_BACK])
    network, sign = model.network.eval(), -1 if METRICS[model.config.task.metric].lower_is_better else 1
    tuned = {name: weights.clone() for name, weights in network.state_dict().items()}
    anchor = {name: old.to(learner.device) for name, old in learner.anchor.items() if old.is_floating_point()}

    def scores_at(percent: int) -> np.ndarray:
        network.load_state_dict(tuned | {name: anchor[name].lerp(tuned[name], percent / 100) for name in anchor})
        _, accuracy = token_figures(model, learner.batches.validation_batches(sample.validation))
        scores = decoded_scores(model, sample)
        old_scores = decoded_scores(model, old_sample) if replayed else {}
        of_labels = scores.get("label_accuracy", 0), old_scores.get("label_accuracy", 0)
        return np.array([accuracy, sign * scores[model.config.task.metric], *of_labels])

    full, percent = scores_at(100), 100
    while percent > 10 and (scores_at(percent - 5) >= full - _GIVEN_UP * abs(full)).all():
        percent -= 5
    scores_at(percent)
    learner.anchor = {}  # so that resuming the finished run doesn't pull it back again
    log.info("Against forgetting, %d%% of the change to the weights is kept.", percent)


@torch.no_grad()
def grown(origin: TrainedModel, config: Config, words: list[str], keywords: list[str], labels: Phrases) -> TrainedModel:
    """Return a model with the weights of `origin`. Its keywords are `keywords`, and after them the origin's others."""
    keywords = list(dict.fromkeys([*keywords, *origin.keywords]))
    shape = origin.network.feature_mean.shape
    model = TrainedModel.untrained(config, words, keywords, shape, origin.source_words, labels)
    network, learned = model.network, origin.network.state_dict()
    rows = dict.fromkeys(network.word_parameters(), (words, origin.words, len(SPECIAL_WORDS)))
    rows |= dict.fromkeys(network.keyword_parameters(), (keywords, origin.keywords, 0))
    rows |= dict.fromkeys(network.label_parameters(), (list(labels), list(origin.labels), 0))

    for name, tensor in network.state_dict(keep_vars=True).items():
        if name in learned:  # an origin without keywords or labels lacks their blocks
            tensor.copy_(_regrouped(learned[name], tensor, *rows[tensor]) if tensor in rows else learned[name])
    if origin.detector:
        return replace(model, detector=Detector.of_state(config.features, origin.detector.state_dict(), len(labels)))
    return model


def _regrouped(learned: Tensor, fresh: Tensor, names: Sequence[str], known: Sequence[str], special: int) -> Tensor:
    """Return a row for each name. A new one starts near the mean of the known, neither favoured nor ruled out."""
    position = {name: row for row, name in enumerate(known)}
    mean = learned[special:].mean(dim=0)
    rows = [learned[position[name]] if name in position else mean + fresh[row] for row, name in enumerate(names)]
    return torch.stack(rows)
