"""Which clips a new run validates on. The seed plays no part, so all members of an ensemble hold out the same."""

from collections import Counter
from itertools import chain

from ...pipeline.base.settings import fingerprint
from ...pipeline.base.tasks import CAPTIONING, SPEECH
from ...pipeline.corpora.corpus import ClipId, Item, part_of
from ...pipeline.corpora.holding_out import for_validation
from ...pipeline.corpora.times import without_span
from ...pipeline.workspace.dataset import Dataset
from ..config.settings import Config


def divide(
    usable: list[ClipId], splits: list[str], validating: str | None, dataset: Dataset, config: Config
) -> tuple[list[ClipId], list[ClipId]]:
    """Return the training clips and the validation clips. Each of several datasets gives some of both."""
    wanted, listing = config.data.validation_clips, dataset.listing
    keys = listing.keys if config.task.medium == "audio" else {}  # a common sentence may well recur

    def by_recording(clips: list[ClipId]) -> list[ClipId]:
        items = []
        for clip in clips:
            name = clip[1].partition("/")[2] if dataset.parts else clip[1]
            labels, group = tuple(listing.labels.get(clip, ())), listing.groups.get(clip, "")
            items.append(Item(clip[0], name, None, tuple(listing.texts.get(clip, ())), labels=labels, group=group))
        return [clips[at] for at in for_validation(items, [keys.get(clip, "") for clip in clips], wanted)]

    held_out: list[ClipId] = []
    of_tapes: list[ClipId] = []  # of all datasets, since two may label the same ones
    for part in dataset.parts or [""]:
        clips = [clip for clip in usable if not part or part_of(clip) == part]
        trainable = [clip for clip in clips if clip[0] in splits]
        # Splits that are named outright are pooled as in the paper, which validates on clips out of the pool.
        unseen = [clip for clip in clips if clip[0] == validating and not config.data.splits]
        if unseen or not trainable:
            held_out += unseen
        elif any(without_span(name) != name for _, name in trainable):
            of_tapes += trainable
        elif config.task is CAPTIONING or any(clip in listing.groups for clip in trainable):
            held_out += by_recording(trainable)
        else:
            held_out += (config.task is SPEECH and by_speaker(trainable, wanted)) or at_random(trainable, wanted)
    validation = set(chain(held_out, by_recording(of_tapes) if of_tapes else ()))
    training = sorted(clip for clip in usable if clip[0] in splits and clip not in validation)
    return training, sorted(validation or sorted(training, key=fingerprint)[:wanted])


def at_random(clips: list[ClipId], wanted: int) -> list[ClipId]:
    return sorted(clips, key=fingerprint)[: min(max(min(wanted, len(clips) // 10), 1), len(clips) - 1)]


def by_speaker(clips: list[ClipId], wanted: int) -> list[ClipId]:
    """Return the clips of whole folders, which speech corpora keep a speaker in, or none if the folders are too few."""
    folders = {clip: clip[1].rpartition("/")[0] for clip in clips}
    sizes, room, chosen = Counter(folders.values()), min(wanted, len(clips) // 10), Counter[str]()
    for folder in sorted(sizes, key=fingerprint):
        if chosen.total() + sizes[folder] <= room:
            chosen[folder] = sizes[folder]
    return [clip for clip in clips if folders[clip] in chosen] if 2 * chosen.total() >= room else []
