"""Fine-tuning by example: a model keeps a few clips beside its network, which stays exactly as it is.

Training on so few would move every score a little, and so lose some of the sounds that the model was just sure of.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import torch

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.passages import MINUTE
from ...pipeline.corpora.times import span_in
from ...pipeline.store.features import StoredFeatures
from ...pipeline.text.vocabulary import Vocabulary
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import require_fresh
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import BEST_GUESS, USUAL
from ..inference.examples import SAME_CLIP, Example
from ..inference.models import TrainedModel, as_checkpoint, phrases_of
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run
from ..training.data import TrainingData
from ..training.group import Group
from .fine_tuning import FineTuning

log = logging.getLogger(__name__)


class Correcting:
    """A run that takes no steps. It stands in for a `Training`."""

    def __init__(self, dataset: Dataset, tuning: FineTuning, device: torch.device, group: Group) -> None:
        self._dataset, self._tuning, self._device, self._group = dataset, tuning, device, group
        origin = tuning.unchanged_origin()
        origin.network.to(device)
        captioner = Captioner([replace(origin, detector=origin.detector and origin.detector.to(device))])
        require_fresh(dataset, captioner.feature_settings)
        self._new = list(_examples(captioner, dataset, tuning))
        kept = _unlike(captioner, [np.array(example.vector) for example in self._new])
        self._model = replace(origin, examples=[*kept, *self._new])
        for label, [phrase, *_] in phrases_of([self._model]).items():
            if label not in captioner.labels:
                log.info("The new label %s has the caption '%s'.", label, phrase)
        self._file = as_checkpoint(self._model.description() | {"weights": self._model.network.state_dict()})

    def new_record(self, inputs: Fingerprints, preset: str) -> RunRecord:
        model, tuning = self._model, self._tuning
        return RunRecord(
            config=model.config,
            inputs=inputs,
            training_splits=tuning.data.training_splits,
            training_clips=len(self._new),
            held_out=[],
            parameters=sum(parameter.numel() for parameter in model.network.parameters()),
            total_steps=0,
            dataset=self._dataset.name,
            dataset_id=self._dataset.id,
            vocabulary_size=len(model.words),
            earlier_data=[old.source for old in tuning.replayed],
            effects=tuning.effects_after(model, tuning.effects_before(self._device)),
            preset=preset,
        )

    def carry_out(self, run: Run, record: RunRecord, last_step: int, max_seconds: float) -> RunRecord:
        record = replace(record, model_key=key_of_bytes(self._file))
        if self._group.is_leader:
            publish(run.model_file, self._file)
            run.write(record)
        return record


def _examples(captioner: Captioner, dataset: Dataset, tuning: FineTuning) -> Iterator[Example]:
    data, [model] = tuning.data, captioner.models
    spelt = Vocabulary(model.words).spelt
    phrases = [(f" {spelt(phrase)} ", label) for label, said in phrases_of([model]).items() for phrase in said]

    def example(caption: str, labels: list[str], clip: ClipFeatures) -> Example:
        [[vector]] = captioner.sound_vectors([clip])
        # What adds nothing new is mostly like its surroundings, and would claim the other sounds of that place.
        is_new = caption and not any(phrase == f" {caption} " and label in model.labels for phrase, label in phrases)
        taken_for = [] if is_new else _likeliest_labels(captioner, clip)
        return Example(caption, labels, vector.astype(float).round(4).tolist(), taken_for)

    for clip, frames in _training_clips(captioner, dataset, data):
        caption, labels = spelt(data.text.captions_of(clip)[0]), data.labels.get(clip)
        if labels is None:  # without labels, a corrected event would be missing from every count
            labels = [label for phrase, label in phrases if phrase in f" {caption} "]
        elif not labels:
            caption = ""
        yield example(caption, sorted(set(labels)), frames)
    for frames in _without_known_sounds(captioner, dataset, data.training_splits):
        yield example("", [], frames)


def _likeliest_labels(captioner: Captioner, clip: ClipFeatures) -> list[str]:
    """Return the two labels that the networks come nearest to giving, whatever any examples say."""
    [(_, draft, evidence)] = captioner.drafts([clip], BEST_GUESS)
    description = captioner.judge.checked(clip, draft, evidence, trims=False)[0] if captioner.judge else draft
    return [label for label in description.labels if label in captioner.models[0].labels][:2]


def _without_known_sounds(captioner: Captioner, dataset: Dataset, splits: Collection[str]) -> Iterator[ClipFeatures]:
    """Yield what the user has marked [unsure]."""
    sets = {kind: dataset.feature_set(kind.name) for kind in captioner.feature_settings}
    for passage in dataset.passages(captioner.feature_settings[0]):
        places = {kind: place for kind in sets if (place := (sets[kind].index.passages or {}).get(passage.key))}
        start, end = span_in(passage.name)
        is_stretch = end - start < MINUTE  # and not a minute of a whole file
        # Between a tape's labels, the model's other sounds may well be heard.
        if (
            passage.marks
            or passage.split not in splits
            or len(places) < len(sets)
            or (dataset.has_times and not is_stretch)
        ):
            continue
        clip = {kind: sets[kind].read(passage.key, place) for kind, place in places.items()}
        # The model's own [unsure] corrects nothing, and may be of a faint known sound, whose like would then be lost.
        if is_stretch or not next(captioner.describe_features([clip], USUAL)).is_unsure:
            yield clip


def without_examples_among(model: TrainedModel, dataset: Dataset, data: TrainingData) -> TrainedModel:
    """Drop the examples of clips that a model has been trained on since, which would override their new captions."""
    if not model.examples:
        return model
    captioner = Captioner([model])
    vectors = captioner.sound_vectors(frames for _, frames in _training_clips(captioner, dataset, data))
    return replace(model, examples=_unlike(captioner, [vector for [vector] in vectors]))


def _training_clips(
    captioner: Captioner, dataset: Dataset, data: TrainingData
) -> Iterator[tuple[ClipId, ClipFeatures]]:
    stores = {kind: StoredFeatures(dataset.feature_set(kind.name)) for kind in captioner.feature_settings}
    for clip in data.training:
        if all(clip in store for store in stores.values()):
            yield clip, {kind: store.frames(clip) for kind, store in stores.items()}


def _unlike(captioner: Captioner, vectors: list[np.ndarray]) -> list[Example]:
    """Return the model's examples that are of none of the clips with these vectors."""
    [model], whitened = captioner.models, captioner.likenesses[0].whitened
    later = whitened(np.array(vectors))
    return [old for old in model.examples if (later @ whitened(np.array(old.vector))).max() < SAME_CLIP]
