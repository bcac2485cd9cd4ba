"""Replay: a fine-tuning draws part of its clips from the data that its origin learned from, against forgetting."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.settings import fingerprint
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.text.tables import joined, normalised
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..config.settings import Config
from ..runs.record import EarlierData, RunRecord
from ..runs.run import MODEL_FILE, Run, all_runs, find_model_file
from ..training.data import TrainingData


class Replayed(NamedTuple):
    source: EarlierData
    name: str
    data: TrainingData
    dataset: Dataset  # without the passages that a later dataset has too


def find_replayed(workspace: Workspace, dataset: Dataset, config: Config) -> list[Replayed]:
    """Find the data of a new fine-tuning's origin, and that of the origin's own origin in turn."""
    path, sources = find_model_file(workspace, config.training.init), []
    if path.name == MODEL_FILE and (record := Run(path.parent).read()):
        origin_dataset = record.own_dataset(workspace, needs_no_files=True)
        own = EarlierData(origin_dataset.id if origin_dataset else "", record.config.data, held_out=record.held_out)
        own = replace(own, is_first=not (record.config.training.init and record.config.data.replay))
        sources = [own, *record.earlier_data]
    return _read(workspace, sources, dataset, config)


def reopen_replayed(workspace: Workspace, dataset: Dataset, record: RunRecord) -> list[Replayed]:
    """Open the very data that a fine-tuning began with."""
    replayed = _read(workspace, record.earlier_data, dataset, record.config)
    unchanged = [earlier for earlier in replayed if earlier.source in record.earlier_data]
    if record.config.data.replay and not record.finished and len(unchanged) < len(record.earlier_data):
        raise AacpipeError(
            f"The data of '{record.config.training.init}' that this run mixes in has changed or is gone. "
            "Give the run another --name, or pass --restart."
        )
    return unchanged


def with_replay(data: TrainingData, replayed: Sequence[Replayed], config: Config) -> TrainingData:
    """Mix the replayed clips into the data, so that they make up `data.replay` of the draws."""
    share = config.data.replay
    # The new data may hold all of a dataset.
    earlier = [old for old in map(_without_unknown_sounds, replayed) if old.training]
    if not (share and earlier):
        return data
    weights = [(1 - share) * normalised(data.draw_weights)]
    data = replace(data, epoch_clips=round(len(data.training) / (1 - share)))
    most_draws = config.training.total_steps(data.epoch) * config.training.batch_size
    sizes = np.sqrt([len(old.training) for old in earlier])  # so that a few earlier corrections still count
    for number, (old, portion) in enumerate(zip(earlier, share * normalised(sizes), strict=True)):
        places = np.sort(np.random.default_rng(config.training.seed).permutation(len(old.training))[:most_draws])
        names = {old.training[place]: (f"replayed {number}", "/".join(old.training[place])) for place in places}
        data = replace(
            data,
            text=joined(data.text, old.text, names, portion),
            features=data.features.with_clips_of(old.features, names),
            training=[*data.training, *names.values()],
            labels={**data.labels, **{name: old.labels[clip] for clip, name in names.items() if clip in old.labels}},
            phrases={**old.phrases, **data.phrases},
        )
        weights.append(portion * normalised(old.draw_weights[places]))
    return replace(data, weights=np.concatenate(weights))


def _without_unknown_sounds(old: Replayed) -> TrainingData:
    """Leave out the scenes that call their sound unknown, since the new data may have words for it."""
    data, scenes = old.data, old.dataset.listing.marks
    is_kept = np.array([clip not in scenes or bool(data.labels.get(clip)) for clip in data.training], bool)
    weights = None if data.weights is None else data.weights[is_kept]
    return replace(data, training=list(compress(data.training, is_kept)), weights=weights)


def _read(workspace: Workspace, sources: Sequence[EarlierData], new: Dataset, config: Config) -> list[Replayed]:
    """Read what is stored of each source.

    The sources are in order from the latest on. A clip that a later dataset has too is left out, since its caption may
    have been corrected there.
    """
    taken, replayed = set(new.inputs(config.features).keys.values()), []
    later = taken | {passage.key for passage in new.listing.passages}
    for dataset_id in dict.fromkeys(source.dataset_id for source in sources):
        uses = [source for source in sources if source.dataset_id == dataset_id]
        source = replace(uses[0], is_first=any(use.is_first for use in uses))
        held_out = _hold_out_of(source, workspace)
        if not (data := _stored_data(workspace, source, held_out, config)):
            continue
        dataset = workspace.open(dataset_id)
        keys = dataset.feature_set(config.features.name).index.keys
        is_kept = np.array([keys[clip] not in taken for clip in data.training])
        data = replace(
            data,
            training=list(compress(data.training, is_kept)),
            validation=[clip for clip in data.validation if keys[clip] not in taken],
            weights=None if data.weights is None else data.weights[is_kept],
        )
        passages = [passage for passage in dataset.listing.passages if passage.key not in later]
        later.update(keys.values(), (passage.key for passage in passages))
        dataset = replace(dataset, listing=replace(dataset.listing, passages=passages))
        taken.update(keys.values())
        digest = fingerprint([(*clip, keys[clip], data.text.digests[clip]) for clip in data.training])
        if data.held_out and held_out is None:
            digest = source.fingerprint or digest  # which clips it was taken of can no longer be told
        replayed.append(Replayed(replace(source, fingerprint=digest), dataset.label, data, dataset))
    return replayed


def _stored_data(
    workspace: Workspace, source: EarlierData, held_out: Sequence[ClipId] | None, config: Config
) -> TrainingData | None:
    if source.dataset_id not in workspace.records():
        return None
    dataset, config = workspace.open(source.dataset_id), replace(config, data=source.settings)
    try:
        data = TrainingData.as_stored(dataset, config)
    except AacpipeError:
        return None
    if held_out is not None:
        data = data.holding_out(held_out, dataset, config)
    return data if data.text.settings.tokens == config.text.tokens else None


def _hold_out_of(source: EarlierData, workspace: Workspace) -> Sequence[ClipId] | None:
    """Return what the origin held out. Records of earlier releases don't say, but their runs all held out alike."""
    if source.held_out is not None:
        return source.held_out
    earlier = (record for record in map(Run.read, all_runs(workspace)) if record and record.inputs.labels is None)
    alike = (run for run in earlier if (run.dataset_id, run.config.data) == (source.dataset_id, source.settings))
    return next((record.held_out for record in alike), None)
