"""Recognising a scanned dataset among the stored ones, so that a clip whose file is gone keeps its own features.

Two listings share a clip if its file has the same content in both or, where the file is gone, if its name and texts are
the same. Nothing is counted: a stored dataset loses only to one that shares all the same clips and more. Its folder
decides between equals, and what is still in doubt is refused.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..base.errors import AacpipeError
from ..corpora.corpus import ClipId
from ..store.datasets import DatasetRecord
from ..store.history import OWN_FILES, History
from ..store.listings import Listing


@dataclass(frozen=True, eq=False)
class Match:
    """How a scanned listing compares with the history of one stored dataset."""

    listing: Listing
    record: DatasetRecord
    history: History
    is_here: bool  # the stored dataset was last seen at the scanned path
    is_same_folder: bool  # it was last seen in the scanned folder, under whatever name
    remains: Callable[[], Listing] = Listing  # scans what is in its own place now

    @cached_property
    def names(self) -> dict[ClipId, ClipId]:
        """What each listed clip was called in the history. It may have moved to another split."""
        listed, earlier = self.listing.digests, self.history.digests
        uses = Counter(name for _, name in earlier)
        moved = {clip[1]: clip for clip in earlier if clip not in listed and uses[clip[1]] == 1}
        return {clip: old for clip in listed if (old := clip if clip in earlier else moved.get(clip[1]))}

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
        return {clip for clip, old in self.names.items() if clip in now and old in then} - self.same_files

    @cached_property
    def shared(self) -> set[ClipId]:
        return self.same_files | (self.same_texts - self.other_files)

    @property
    def is_name_reused(self) -> bool:
        """Whether a clip has both another file and other texts, so that the names may mean other clips now."""
        return bool(self.other_files - self.same_texts)

    @cached_property
    def in_its_place(self) -> "Match":
        """How the stored dataset compares with what is in its own place now."""
        return replace(self, listing=self.remains())

    @property
    def has_moved(self) -> bool:
        return not self.in_its_place.shared

    @property
    def has_given_up_clips(self) -> bool:
        """Whether some of the shared clips are no longer in the stored dataset's place."""
        there = self.in_its_place
        return self.has_moved or not self.shared <= there.names.keys() - there.other_files

    def is_twin_of(self, own: "Match") -> bool:
        """Whether it fits better than `own` only by later edits, which the two may well get in turn."""
        better = (self.shared - own.shared) & own.names.keys()
        return all(
            self.history.first_digest(self.names[clip]) == own.history.first_digest(own.names[clip]) for clip in better
        )

    @cached_property
    def keys(self) -> dict[str, dict[ClipId, str]]:
        """The keys that the listed clips inherit. One whose texts changed inherits only if its name can be trusted."""
        is_in_place = self.is_here and (self.shared or not self.record.inode)
        trusts_names = not self.is_name_reused and (self.same_files or self.is_same_folder or is_in_place)
        heirs = self.names.keys() if trusts_names else self.same_texts | self.same_files
        return {
            name: {clip: keys[old] for clip, old in self.names.items() if clip in heirs and old in keys}
            for name, keys in self.history.keys.items()
        }

    def disputed_with(self, other: "Match") -> set[ClipId]:
        """Return the listed clips that have different keys in the two histories."""
        disputed = set()
        for name, keys in self.history.keys.items():
            for clip in self.names.keys() & other.names.keys():
                ours, theirs = keys.get(self.names[clip]), other.history.keys_of(name).get(other.names[clip])
                if ours and theirs and ours != theirs:
                    disputed.add(clip)
        return disputed

    @property
    def is_whole(self) -> bool:
        """Whether the listing is the stored dataset, with perhaps more clips or other texts."""
        history = continued(self.listing, [self])
        return bool(self.shared) and not self.other_files and not lost_keys(self.history, self.listing, history)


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
    """A copy of a dataset has the same files, but each of the two has arrays of its own."""
    return replace(match, history=replace(match.history, keys={OWN_FILES: match.history.keys_of()}))


def continued(listing: Listing, ancestors: Sequence[Match]) -> History:
    """Return a listing's history. A replaced file keeps its earlier key until `extract` has used the new one."""
    history = History(listing.digests, {OWN_FILES: listing.keys})
    for match in reversed(ancestors):
        for name, keys in match.keys.items():
            history = history.with_keys(name, keys)
    if not ancestors:
        return history
    first_digests = {clip: ancestors[0].history.first_digest(old) for clip, old in ancestors[0].names.items()}
    edited = {clip: digest for clip, digest in first_digests.items() if digest and digest != listing.digests[clip]}
    return replace(history, first_digests=edited)


def with_unlisted(history: History, own: Match) -> History:
    """Add the clips that a dataset no longer lists, since it may list them again."""
    unlisted = own.history.digests.keys() - own.names.values()
    for name, keys in own.history.keys.items():
        history = history.with_keys(name, {clip: keys[clip] for clip in unlisted & keys.keys()})
    digests = {**history.digests, **{clip: own.history.digests[clip] for clip in sorted(unlisted)}}
    return replace(history, digests=digests, unlisted=frozenset(unlisted))


def is_displaced(own: Match, history: History) -> bool:
    """Whether a listing is of another dataset than the one stored for its place, rather than an edit of that."""
    lost = lost_keys(own.history, own.listing, history)
    of_gone_files = (own.history.keys_of().get(old) for clip, old in own.names.items() if clip not in own.listing.keys)
    is_edit = own.is_same_folder and not own.is_name_reused and lost.isdisjoint(of_gone_files)
    return bool(lost) and (lost == own.history.listed_keys or not is_edit)


def is_displaced_by_arrays(own: Match, name: str, at_hand: Mapping[ClipId, str]) -> bool:
    """As `is_displaced`, for a dataset that has no files but the user's arrays of the set `name`."""
    history = replace(own.history, keys={OWN_FILES: own.history.keys_of(name)})
    by_arrays = replace(own, listing=replace(own.listing, keys=at_hand), history=history)
    return is_displaced(by_arrays, continued(by_arrays.listing, [by_arrays]))


def lost_keys(earlier: History, listing: Listing, history: History) -> set[str]:
    """Return the keys of the `earlier` clips that no clip has any longer."""
    return earlier.listed_keys - history.with_keys(OWN_FILES, listing.keys).listed_keys


def known_keys(listing: Listing, at_hand: Mapping[ClipId, str], earlier: Mapping[ClipId, str]) -> dict[ClipId, str]:
    """Return each listed clip's key: that of its file, or else the one that it had."""
    return {clip: key for clip in listing.digests if (key := at_hand.get(clip) or earlier.get(clip))}
