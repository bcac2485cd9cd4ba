"""What `compose` mixes: a dataset's labelled sounds, decoded once, with each recording in one split."""

import io
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ..audio.decoding import Audio
from ..audio.stretches import for_each_recording
from ..base.atomic import partial_file, publish
from ..base.errors import AacpipeError
from ..base.progress import with_progress
from ..base.tasks import CAPTIONING
from ..base.wording import counted, first_few
from ..corpora.corpus import ClipId, Item
from ..corpora.splits import split_roles
from ..corpora.times import file_of, without_span
from ..tables.problems import Problem, report_once
from ..workspace.dataset import Dataset
from ..workspace.scanning import key_cache, keys_of_sources
from .scenes import MIXER_VERSION, LabelledSound, excerpt

log = logging.getLogger(__name__)

SPLITS = ("train", "validation", "test")
_FEWEST_RECORDINGS = {"validation": 3, "test": 5}  # that a label must have, to spare one for that split


def labelled_items(dataset: Dataset) -> list[Item]:
    """Return the clips that have a label. A clip's first caption stands in for a missing one."""
    corpus = dataset.corpus
    corpus.require_medium_of(CAPTIONING)
    corpus.warn_of_unused()
    items = [replace(item, labels=item.labels or item.texts[:1]) for item in corpus.items if item.texts or item.labels]
    if not items:
        raise AacpipeError(
            f"{corpus.path} has no labels. Sort the audio into a folder for each kind of sound, "
            "or add a table with the columns file_name and label, or label tracks."
        )
    if bare := [Problem(item.split, item.name) for item in corpus.items if not (item.texts or item.labels)]:
        report_once(f"Leaving out {counted(len(bare), 'clip')} without a label", bare)
    return items


def read_sounds(dataset: Dataset, items: list[Item], jobs: int | None) -> dict[ClipId, LabelledSound]:
    """Return the usable sounds, and report the others. Each is decoded once, into the cache."""
    sounds, problems = {}, {}
    cache = dataset.artifacts.sounds.absolute()  # workers outlive a change of the working directory
    for item in items:
        clip = item.split, item.name
        if key := dataset.scanned().listing.keys.get(clip):
            sounds[clip] = LabelledSound(item.name, key, item.labels, cache / f"{key}.{MIXER_VERSION}.npy")
        else:
            problems[clip] = "no such file, or it cannot be opened"
    pending = {dataset.files[clip]: sound.file for clip, sound in sounds.items() if not sound.file.exists()}
    causes = {}
    outcomes = for_each_recording(partial(_stored_excerpt, cache), pending, jobs)
    for source, file, cause, _ in with_progress(outcomes, "Reading", len(pending)):
        if file is None:
            causes[source] = cause
        else:
            file.replace(pending[source])
    problems |= {clip: causes[dataset.files[clip]] for clip in sounds if dataset.files[clip] in causes}
    if problems:
        unusable = [Problem(*clip, cause) for clip, cause in problems.items()]
        report_once(f"Leaving out {counted(len(unusable), 'sound')}", unusable)
    return {clip: sound for clip, sound in sorted(sounds.items()) if clip not in problems}


def _stored_excerpt(cache: Path, audio: Audio) -> Path:
    """Store an excerpt under a temporary name. Samples that went back from the workers would queue in memory."""
    buffer, file = io.BytesIO(), partial_file(cache)
    np.save(buffer, excerpt(audio))
    publish(file, buffer.getbuffer())
    return file


def sounds_by_split(sounds: Mapping[ClipId, LabelledSound], dataset: Dataset) -> dict[str, list[LabelledSound]]:
    """Sort the sounds into the dataset's own splits. One that it lacks gets a tenth of each label's recordings."""
    roles = dict(zip(split_roles({split for split, _ in sounds}), SPLITS, strict=True))
    if others := sorted({split for split, _ in sounds} - roles.keys()):
        log.warning("Leaving out %s: only splits for training, validation and testing are used.", ", ".join(others))
    recordings: dict[str, list[ClipId]] = defaultdict(list)  # by content, so that copies stay together too
    files = {clip: file_of(dataset.files[clip]) for clip in sounds if clip[0] in roles}
    for clip, key in keys_of_sources(files, key_cache(dataset.artifacts, dataset.path)).items():
        recordings[key].append(clip)

    votes = {key: Counter(roles[split] for split, _ in clips) for key, clips in sorted(recordings.items())}
    splits = {key: max(reversed(SPLITS), key=counts.__getitem__) for key, counts in votes.items()}
    if torn := [without_span(recordings[key][0][1]) for key in votes if len(votes[key]) > 1]:
        message = "Keeping %s of several splits in the one with most of its sounds:\n%s"
        log.warning(message, counted(len(torn), "recording"), first_few(torn))
    if "train" not in splits.values():
        raise AacpipeError(f"{dataset.path} has no usable labelled sound to train on. `aacpipe check` tells why.")

    taught = (key for key in splits if splits[key] == "train")
    labels = {key: {label for clip in recordings[key] for label in sounds[clip].labels} for key in taught}
    splits |= _spared(labels, [split for split in _FEWEST_RECORDINGS if split not in splits.values()])
    if set(splits.values()) == {"train"}:
        log.warning("The recordings are too few to keep any out of training, so scores on the scenes will be too high.")
    by_split: dict[str, list[LabelledSound]] = {split: [] for split in SPLITS if split in splits.values()}
    for key, split in splits.items():
        by_split[split] += (sounds[clip] for clip in recordings[key])
    return by_split


def _spared(labels: Mapping[str, set[str]], splits: Sequence[str]) -> dict[str, str]:
    """Assign to `splits` the recordings that training can spare, given the labels of each."""
    totals, spared = Counter(chain(*labels.values())), dict[str, str]()
    for split in splits:
        room = Counter({label: max(total // 10, total >= _FEWEST_RECORDINGS[split]) for label, total in totals.items()})
        for key, its_labels in labels.items():
            if key not in spared and all(room[label] for label in its_labels):
                spared[key] = split
                room.subtract(its_labels)
    return spared
