"""Audio that holds none of the labels: the recordings of --other, and what a dataset itself has between its sounds."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio.decoding import Audio
from ..audio.stretches import for_each_recording
from ..base.atomic import publish
from ..base.content_keys import key_of_file
from ..base.errors import AacpipeError
from ..base.progress import with_progress
from ..base.wording import counted
from ..corpora.audio_files import find_audio
from ..corpora.corpus import ClipId, Corpus, Item
from ..corpora.holding_out import group_items, hold_out
from ..corpora.neighbours import UNLABELLED
from ..corpora.passages import tapes_of
from ..corpora.splits import split_roles
from ..corpora.times import WHOLE_FILE, Span, Stretch, file_of
from ..tables.problems import Problem, report_once
from ..workspace.dataset import Dataset
from ..workspace.scanning import key_cache, keys_for, keys_of_sources
from .labelled_sounds import FEWEST_RECORDINGS, SPLITS, cached_sound, store_excerpts
from .scenes import KEPT_SECONDS, LabelledSound

_MOST_RECORDINGS = 1000  # of --other, and as many of the dataset's own
_MOST_OF_ONE, _MOST_FURTHER = 40, 500  # excerpts: of one recording, and of all besides the first of each
_MARGIN, _SHORTEST_GAP = 0.5, 2  # seconds
_IS_LISTED = "it is in the dataset too"

Pools = Mapping[str, Sequence[LabelledSound]]  # by split


class _Recording(NamedTuple):
    item: Item
    file: Path
    spans: Sequence[Span] = (WHOLE_FILE,)  # that hold none of the labels
    shortest: float = 0  # seconds that a span must have


def other_files(places: Sequence[Path], corpus: Corpus) -> dict[Path, str]:
    """Return the recordings that --other names, each with a name."""
    # A table names its files, so other audio may lie in a folder beside it.
    roots = [root.resolve() for root in {corpus.path, corpus.audio_folder} - {corpus.path.parent} if root]
    files: dict[Path, str] = {}
    for place in places:
        real = place.resolve()
        if real.is_dir() and any(real.is_relative_to(root) or root.is_relative_to(real) for root in roots):
            raise AacpipeError(
                f"--other {place} overlaps the dataset {corpus.path}, so it may hold labelled sounds. "
                "Keep the audio that holds none of them in a folder apart."
            )
        if not (found := find_audio(real) if real.is_dir() else [real]):
            raise AacpipeError(f"--other {place} holds no audio files. Name a folder of recordings, or one recording.")
        files |= {file: (place / file.relative_to(real)).as_posix() for file in found}
    return files


def other_sounds(
    dataset: Dataset, given: Mapping[Path, str], sounds: Mapping[ClipId, LabelledSound], pools: Pools, jobs: int | None
) -> Pools:
    """Return excerpts without labels for each split of the labelled `pools`, and report the unusable `given` files."""
    if not ((own := _of_dataset(dataset.corpus)) or given):
        return dict.fromkeys(pools, ())
    listed = {*map(file_of, dataset.files.values()), *(recording.file for recording in own)}
    cache = key_cache(dataset.artifacts, dataset.path, Path())
    keys = keys_of_sources({file: file for file in (*listed, *given)}, cache)
    known = {keys[file] for file in listed if file in keys}
    problems = {file: "it cannot be opened" for file in given if file not in keys}
    problems |= {file: _IS_LISTED for file in given if keys.get(file) in known}
    distinct = {keys[file]: file for file in sorted(given) if file not in problems}
    others = [_Recording(Item("train", given[file], file), file) for file in distinct.values()]
    own, others = (_measured(recordings, keys, dataset, problems, jobs) for recordings in (own, others))

    split_of = {sound: split for split, pool in pools.items() for sound in pool}
    items = {(item.split, item.name): item for item in dataset.corpus.items}
    labelled = {items[clip]: split_of[sound] for clip, sound in sounds.items() if sound in split_of}
    own, others = _placed(own, labelled, keys, pools), _placed(others, {}, keys, pools)
    if "validation" in pools and all(recording.item.split != "validation" for recording in others):
        others = [part for recording in others for part in _with_end_held_out(recording)]

    parts = {Stretch(file, span): item for item, file, spans, _ in _thinned(own) + _thinned(others) for span in spans}
    excerpts = {part: cached_sound(dataset, parts[part].name, keys_for(part, keys[part.path])[0]) for part in parts}
    causes = store_excerpts(dataset, dict(excerpts.items()), jobs)
    copies = {key_of_file(sound.file) for sound in sounds.values()}  # a FLAC matches its WAV
    causes |= {part: _IS_LISTED for part, sound in excerpts.items() if key_of_file(sound.file) in copies}
    problems |= {file_of(part): cause for part, cause in causes.items()}
    usable = [part for part in parts if part not in causes]
    used = {part.path for part in usable}.intersection(distinct.values())
    if unused := [Problem("", given[file], problems[file]) for file in given if file in problems and file not in used]:
        report_once(f"Leaving out {counted(len(unused), 'file')} of --other", unused)
    if given and not used:
        raise AacpipeError("--other has no usable audio. Give recordings that hold none of the labels.")
    return {split: [excerpts[part] for part in usable if parts[part].split == split] for split in pools}


def _of_dataset(corpus: Corpus) -> list[_Recording]:
    """Return what a dataset says holds none of its labels. Each item's split is "train", "validation" or "test"."""
    items = (item for item in corpus.items if item.holds_none and item.texts)
    recordings = [_Recording(item, item.source) for item in items if isinstance(item.source, Path)]
    for tape in tapes_of(corpus):
        # Like its clips, a tape with times in its name is a group of its own.
        item = Item(tape.split, f"{tape.name}{WHOLE_FILE if tape.clips else ''}", tape.file)
        if tape.file and tape.negatives:
            recordings.append(_Recording(item, tape.file, tape.negatives))
        if tape.file and tape.is_complete:
            recordings.append(_Recording(item, tape.file, tape.gaps(_MARGIN), _SHORTEST_GAP))
    splits = {item.split for item in corpus.items} | {recording.item.split for recording in recordings}
    roles = dict(zip(split_roles(splits), SPLITS, strict=True))
    return [_in_split(recording, roles.get(recording.item.split, "")) for recording in recordings]


def _in_split(recording: _Recording, split: str) -> _Recording:
    return recording._replace(item=replace(recording.item, split=split))


def _measured(
    recordings: list[_Recording],
    keys: Mapping[Path, str],
    dataset: Dataset,
    problems: dict[Path, str],
    jobs: int | None,
) -> list[_Recording]:
    """`_cut` the recordings by their lengths, which headers may misstate. Those that fail are added to `problems`."""
    recordings = [recording for recording in recordings if recording.file in keys]
    recordings.sort(key=lambda one: (-(one.file.stat().st_size >> 22), keys[one.file]))  # a long ambience must stay
    del recordings[_MOST_RECORDINGS:]
    cache, lengths = dataset.artifacts.sounds / "lengths.json", {}
    with suppress(OSError, ValueError):
        lengths = json.loads(cache.read_bytes())
    if pending := sorted({recording.file for recording in recordings if keys[recording.file] not in lengths}):
        outcomes = for_each_recording(_seconds, pending, jobs)
        for file, seconds, cause, _ in with_progress(outcomes, "Measuring", len(pending), unit="file"):
            if seconds:
                lengths[keys[file_of(file)]] = seconds
            else:
                problems[file_of(file)] = cause
        publish(cache, json.dumps(lengths).encode())
    return [_cut(recording, lengths.get(keys[recording.file], 0)) for recording in recordings]


def _seconds(audio: Audio) -> float:
    return sum(map(len, audio.channel_blocks)) / audio.sample_rate


def _cut(recording: _Recording, length: float) -> _Recording:
    """Cut a recording's spans into equal parts that an excerpt can hold, up to the end of its file."""
    spans: list[Span] = []
    for start, end in recording.spans:
        if (seconds := min(end, length) - start) >= recording.shortest and seconds > 0:
            cuts = np.linspace(start, start + seconds, math.ceil(seconds / KEPT_SECONDS) + 1).tolist()
            spans += starmap(Span, pairwise(cuts))
    return recording._replace(spans=spans)


def _placed(
    recordings: list[_Recording], labelled: Mapping[Item, str], keys: Mapping[Path, str], pools: Pools
) -> list[_Recording]:
    """Put each recording into the split of its group's `labelled` clips. Of the other groups, some are held out."""
    if not (recordings := [recording for recording in recordings if recording.spans]):
        return []
    items = [*labelled, *(recording.item for recording in recordings)]
    contents = [keys.get(file_of(item.source), "") if isinstance(item.source, Path | Stretch) else "" for item in items]
    groups = group_items(items, contents, [item.labels or UNLABELLED for item in items])
    splits = dict(sorted(zip(groups, labelled.values(), strict=False), key=lambda pair: SPLITS.index(pair[1])))
    pairs = list(zip(groups[len(labelled) :], recordings, strict=True))
    splits = {group: recording.item.split for group, recording in pairs if recording.item.split != "train"} | splits
    free = [group for group, recording in pairs if group not in splits for _ in recording.spans[:_MOST_OF_ONE]]
    stated = {recording.item.split for recording in recordings}
    lacking = {split: fewest for split, fewest in FEWEST_RECORDINGS.items() if split in pools and split not in stated}
    splits |= hold_out(free, [UNLABELLED] * len(free), 0.1, lacking)
    return [_in_split(recording, split) for group, recording in pairs if (split := splits.get(group, "train")) in pools]


def _with_end_held_out(recording: _Recording) -> list[_Recording]:
    """Give the last tenth of a whole recording to validation, or of a short one up to a third."""
    length = recording.spans[-1].end
    cut = length - max(length / 10, min(length / 3, 10))
    if recording.item.split != "train" or length - cut < 1:
        return [recording]
    parts = {"train": Span(0, cut), "validation": Span(cut, length)}
    return [_in_split(_cut(recording._replace(spans=[span]), length), split) for split, span in parts.items()]


def _thinned(recordings: list[_Recording]) -> list[_Recording]:
    """Keep spans from all over each recording, as many as the limits allow. The longest recordings give way first."""
    sizes = np.array([len(recording.spans) for recording in recordings])
    most = max(count for count in range(1, _MOST_OF_ONE + 1) if (sizes.clip(max=count) - 1).sum() <= _MOST_FURTHER)
    places = (np.linspace(0, size - 1, min(size, most)).round().astype(int) for size in sizes)
    return [
        one._replace(spans=[one.spans[place] for place in kept]) for one, kept in zip(recordings, places, strict=True)
    ]
