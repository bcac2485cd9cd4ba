"""Recognising a scanned dataset among the stored ones, so that a clip whose file is gone keeps its own features.

Two listings share a clip if its file has the same content in both or, where the file is gone, if its name and texts are
the same. Nothing is counted: a stored dataset loses only to one that shares all the same clips and more. Its folder
decides between equals, and what is still in doubt is refused.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from ..base.errors import AacpipeError
from ..corpora.corpus import ClipId
from ..corpora.times import without_span
from ..features.kind import OWN_FILES
from ..store.datasets import DatasetRecord
from ..store.listings import History, Listing


@dataclass(frozen=True, eq=False)
class Match:
    """A comparison of a scanned listing with the history of one stored dataset."""

    listing: Listing
    record: DatasetRecord
    history: History
    is_here: bool  # the stored dataset was last seen at the scanned path
    is_same_folder: bool  # it was last seen in the scanned folder, under whatever name
    remains: Callable[[], Listing] = Listing  # scans what is in its own place now

    @cached_property
    def names(self) -> dict[ClipId, ClipId]:
        """The name that each listed clip had in the history, where it may have been in another split."""
        listed, earlier = self.listing.digests, self.history.digests
        uses = Counter(name for _, name in earlier)
        moved = {clip[1]: clip for clip in earlier if clip not in listed and uses[clip[1]] == 1}
        names = {clip: clip if clip in earlier else moved.get(clip[1]) for clip in listed}
        return {clip: old for clip, old in names.items() if old}

    @cached_property
    def same_texts(self) -> set[ClipId]:
        return {clip for clip, old in self.names.items() if self.listing.digests[clip] == self.history.digests[old]}

    @cached_property
    def same_files(self) -> set[ClipId]:
        now, then = self.listing.keys, self.history.keys_of()
        return {clip for clip, old in self.names.items() if clip in now and now[clip] == then.get(old)}

    @cached_property
    def other_files(self) -> set[ClipId]:
        now, then = self.listing.keys, self.history.keys_of()
        return {clip for clip, old in self.names.items() if clip in now and old in then and now[clip] != then[old]}

    @cached_property
    def shared(self) -> set[ClipId]:
        return self.same_files | (self.same_texts - self.other_files)

    @property
    def is_name_reused(self) -> bool:
        """Whether a clip has both another file and other texts, so that the names may mean other clips now."""
        return bool(self.other_files - self.same_texts)

    @cached_property
    def in_its_place(self) -> "Match":
        """The comparison of the stored dataset with what is in its own place now."""
        return replace(self, listing=self.remains())

    @property
    def has_moved(self) -> bool:
        return not self.in_its_place.shared

    @property
    def has_given_up_clips(self) -> bool:
        """Whether some of the shared clips are no longer in the stored dataset's place."""
        there = self.in_its_place
        return self.has_moved or not self.shared <= there.names.keys() - there.other_files

    def is_twin_of(self, other: "Match") -> bool:
        """Tell whether this fits better than `other` only by later edits, which the two may well get in turn."""
        better = (self.shared - other.shared) & other.names.keys()
        return all(self.first_digest(clip) == other.first_digest(clip) for clip in better)

    def first_digest(self, clip: ClipId) -> str:
        return self.history.first_digests.get(self.names[clip]) or self.history.digests[self.names[clip]]

    def keys_of(self, clips: Set[ClipId]) -> dict[str, dict[ClipId, str]]:
        """Return the keys that some listed clips have in the history, by `input_name`."""
        return {
            name: {clip: keys[old] for clip, old in self.names.items() if clip in clips and old in keys}
            for name, keys in self.history.keys.items()
        }

    @cached_property
    def heirs(self) -> Set[ClipId]:
        """The listed clips that inherit their keys. One whose texts changed does only if its name can be trusted."""
        is_in_place = self.is_here and (self.shared or not self.record.inode)
        trusts_names = not self.is_name_reused and (self.same_files or self.is_same_folder or is_in_place)
        return self.names.keys() if trusts_names else self.same_texts | self.same_files

    def disputed_with(self, other: "Match") -> set[ClipId]:
        """Return the listed clips that have different keys in the two histories."""
        ours, theirs = self.keys_of(self.names.keys()), other.keys_of(other.names.keys())
        names = ours.keys() & theirs.keys()
        return {clip for name in names for clip, key in ours[name].items() if theirs[name].get(clip, key) != key}

    @property
    def is_whole(self) -> bool:
        """Whether the listing is the stored dataset, with perhaps more clips or other texts."""
        history = continued(self.listing, [self])
        return bool(self.shared) and not self.other_files and not self.lost_keys(history)

    def lost_keys(self, history: History) -> set[str]:
        """Return the keys of the stored dataset that no clip has in the listing, or in its new `history`."""
        return self.history.listed_keys - history.with_keys({OWN_FILES: self.listing.keys}).listed_keys


def ancestors_among(matches: Sequence[Match]) -> list[Match]:
    """Choose the stored datasets that a listing inherits its keys from, the surest first."""
    here = [match for match in matches if match.is_here and match.history.listed_keys]
    sharing = (match for match in matches if not match.is_here and match.shared)
    elsewhere = [match for match in sharing if not match.other_files or (match.is_same_folder and match.has_moved)]
    # A dataset that is still in its own place may merely have the same table, over other audio.
    related = [match for match in elsewhere if match.same_files or match.has_given_up_clips]
    rivals = [match for match in elsewhere if match.has_moved or not all(map(match.is_twin_of, here))]
    fitting = [match for match in here if match.shared] + (rivals if here else related)
    if not fitting:
        return here
    best = [match for match in fitting if not any(match.shared < other.shared for other in fitting)]
    first = max(best, key=lambda match: (match.is_same_folder, match.is_here))
    _refuse_doubt(first, _as_likely(first, best, here))
    agreeing = [match for match in (*here, *related) if match is not first and not first.disputed_with(match)]
    return [match if match.is_here or match.has_moved else _without_arrays(match) for match in (first, *agreeing)]


def _as_likely(chosen: Match, best: Sequence[Match], here: Sequence[Match]) -> list[Match]:
    """Return the stored datasets that the listing could just as well be as the `chosen` one of the `best`."""
    if chosen.is_same_folder:
        return []
    if chosen.is_here:  # one that has left its own place may have been copied to this
        return [match for match in best if match.record.path and not match.is_here and match.has_moved]
    if len(chosen.shared) < len(chosen.listing.digests):
        return [*best, *here]
    # The listing has just the texts of the chosen one, but edits may have given them to the dataset that was here.
    return [*best, *(match for match in here if match.shared and (not chosen.has_moved or chosen.is_twin_of(match)))]


def _refuse_doubt(chosen: Match, rivals: Sequence[Match]) -> None:
    for rival in rivals:
        if without_files := chosen.disputed_with(rival) - chosen.listing.keys.keys():
            raise AacpipeError(
                f"The file of {'/'.join(min(without_files))} is gone, and the dataset could be {chosen.record.id} or "
                f"{rival.record.id}, which had different files of that name. Put the file back. Or move the folder "
                "of the one that is not meant out of the artifacts' datasets/, run `extract`, and move it back."
            )


def _without_arrays(match: Match) -> Match:
    """Drop the keys of the user's arrays. A copy of a dataset has the same files, but arrays of its own."""
    return replace(match, history=replace(match.history, keys={OWN_FILES: match.history.keys_of()}))


def continued(listing: Listing, ancestors: Sequence[Match]) -> History:
    """Return a listing's history. A replaced file keeps its earlier key until `extract` has used the new one."""
    history = History(listing.digests, {OWN_FILES: listing.keys})
    for match in reversed(ancestors):
        history = history.with_keys(match.keys_of(match.heirs))
    if not ancestors:
        return history
    first_digests = {clip: ancestors[0].first_digest(clip) for clip in ancestors[0].names}
    edited = {clip: digest for clip, digest in first_digests.items() if digest and digest != listing.digests[clip]}
    return replace(history, first_digests=edited)


def with_unlisted(history: History, stored: Match) -> History:
    """Add the clips that a dataset no longer lists, since it may list them again."""
    unlisted = stored.history.digests.keys() - stored.names.values()
    for name, keys in stored.history.keys.items():
        history = history.with_keys({name: {clip: keys[clip] for clip in unlisted & keys.keys()}})
    digests = {**history.digests, **{clip: stored.history.digests[clip] for clip in sorted(unlisted)}}
    return replace(history, digests=digests, unlisted=frozenset(unlisted))


def with_passages_of(listing: Listing, earlier: Listing) -> Listing:
    """Give the passages whose files are gone the keys that they had."""
    keys = {passage.id: passage.key for passage in earlier.passages}
    passages = [passage._replace(key=passage.key or keys.get(passage.id, "")) for passage in listing.passages]
    if not listing.keys:  # without its recording, an empty track is not known to be one
        tapes = {without_span(name) for _, name in (*(passage.id for passage in passages), *listing.digests)}
        passages += (passage for passage in earlier.passages if without_span(passage.name) not in tapes)
    return replace(listing, passages=sorted(passages))


def is_displaced(stored: Match, history: History) -> bool:
    """Tell whether a listing is of another dataset than the one stored for its place, rather than an edit of that."""
    lost, keys = stored.lost_keys(history), stored.history.keys_of()
    of_gone_files = (keys.get(old) for clip, old in stored.names.items() if clip not in stored.listing.keys)
    is_same_folder = stored.is_same_folder or (stored.is_here and not stored.record.inode)  # as far as is known
    is_edit = is_same_folder and not stored.is_name_reused and lost.isdisjoint(of_gone_files)
    return bool(lost) and (lost == stored.history.listed_keys or not is_edit)


def is_displaced_by_arrays(stored: Match, name: str, at_hand: Mapping[ClipId, str]) -> bool:
    """Apply `is_displaced` to a dataset that has no files but the user's arrays of the set `name`."""
    history = replace(stored.history, keys={OWN_FILES: stored.history.keys_of(name)})
    by_arrays = replace(stored, listing=replace(stored.listing, keys=at_hand), history=history)
    return is_displaced(by_arrays, continued(by_arrays.listing, [by_arrays]))
