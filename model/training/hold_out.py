"""Which clips a new run validates on."""

from collections import Counter
from itertools import chain

from ...pipeline.base.settings import fingerprint
from ...pipeline.base.tasks import SPEECH
from ...pipeline.corpora.corpus import ClipId, part_of
from ...pipeline.corpora.names import stem_key
from ...pipeline.corpora.times import without_span
from ...pipeline.workspace.dataset import Dataset
from ..config.settings import Config


def divide(
    usable: list[ClipId], splits: list[str], validating: str | None, dataset: Dataset, config: Config
) -> tuple[list[ClipId], list[ClipId]]:
    """Return the training clips and the validation clips. Each of several datasets gives some of both."""
    wanted, split_off = config.data.validation_clips, hold_out_speakers if config.task is SPEECH else hold_out
    sides: list[tuple[list[ClipId], list[ClipId]]] = []
    of_tapes: list[ClipId] = []  # of all datasets, since two may label the same ones
    for part in dataset.parts or [""]:
        clips = [clip for clip in usable if not part or part_of(clip) == part]
        trainable = [clip for clip in clips if clip[0] in splits]
        # Splits that are named outright are pooled as in the paper, which validates on clips out of the pool.
        unseen = [clip for clip in clips if clip[0] == validating and not config.data.splits]
        if unseen or not trainable:
            sides.append((trainable, unseen))
        elif any(without_span(name) != name for _, name in trainable):
            of_tapes += trainable
        else:
            sides.append(split_off(trainable, wanted))
    if of_tapes:
        sides.append(hold_out_recordings(of_tapes, wanted, of_parts=bool(dataset.parts)))
    training, validation = (sorted(chain(*side)) for side in zip(*sides, strict=True))
    return training, validation or sorted(sorted(training, key=fingerprint)[:wanted])


def hold_out(clips: list[ClipId], wanted: int) -> tuple[list[ClipId], list[ClipId]]:
    """Split at random by name, not by seed, so that all members of an ensemble hold out the same clips."""
    count = min(max(min(wanted, len(clips) // 10), 1), len(clips) - 1)
    shuffled = sorted(clips, key=fingerprint)
    return sorted(shuffled[count:]), sorted(shuffled[:count])


def hold_out_recordings(
    clips: list[ClipId], wanted: int, *, of_parts: bool = False
) -> tuple[list[ClipId], list[ClipId]]:
    """Hold out whole recordings with all their stretches, even if that takes more than a tenth."""
    recordings = {clip: stem_key(without_span(clip[1].partition("/")[2] if of_parts else clip[1])) for clip in clips}
    if len(sizes := Counter(recordings.values())) == 1:
        return clips, []
    smallest = min(sorted(sizes, key=fingerprint), key=sizes.__getitem__)
    chosen = _filling(sizes, min(wanted, len(clips) // 10)) or {smallest}
    return [clip for clip in clips if recordings[clip] not in chosen], [c for c in clips if recordings[c] in chosen]


def hold_out_speakers(clips: list[ClipId], wanted: int) -> tuple[list[ClipId], list[ClipId]]:
    """Hold out whole folders, which speech corpora keep a speaker's clips in, so that validation meets new voices."""
    sizes = Counter(_folder(clip) for clip in clips)
    held_out = _filling(sizes, room := min(wanted, len(clips) // 10))
    if room > 2 * sum(sizes[folder] for folder in held_out) or not held_out:  # the folders are too few to be speakers
        return hold_out(clips, wanted)
    return [clip for clip in clips if _folder(clip) not in held_out], [c for c in clips if _folder(c) in held_out]


def _filling(sizes: Counter[str], room: int) -> set[str]:
    """Choose groups at random by name, for as long as they fit into `room`."""
    chosen = set()
    for group in sorted(sizes, key=fingerprint):
        if sizes[group] <= room:
            room -= sizes[group]
            chosen.add(group)
    return chosen


def _folder(clip: ClipId) -> str:
    return clip[1].rpartition("/")[0]
