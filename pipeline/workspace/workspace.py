"""An artifacts folder with its datasets. A command opens one, and hands it down."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import cache, cached_property, partial
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.paths import is_reachable
from ..base.settings import fingerprint
from ..corpora.columns import TableOptions
from ..corpora.corpus import combined, names_for
from ..store.artifacts import DEFAULT_FOLDER, Artifacts, ids_for, real_place, safe_name
from ..store.datasets import DatasetRecord, folder_of, inode_at, read_datasets
from ..store.listings import Listing, read_history, read_listing
from ..store.upgrade import home_of
from .dataset import Dataset, joined_listing
from .recognition import Match, ancestors_among, continued, is_displaced, with_passages_of, with_unlisted
from .scanning import Scan, scan

log = logging.getLogger(__name__)


class Workspace(Artifacts):
    """Opens datasets. Each is scanned and recognised once, when it is first asked for, and `remember` stores it."""

    def __init__(self, root: Path = DEFAULT_FOLDER, *, reread: bool = False) -> None:
        super().__init__(root)
        self._reread = reread  # scans then trust no time stamp, and read every file
        self._records: dict[str, DatasetRecord] | None = None
        self._opened: dict[str, Dataset] = {}
        self._scans: dict[tuple[Path, TableOptions], Scan | AacpipeError] = {}

    def records(self) -> dict[str, DatasetRecord]:
        """Return the records by id: the stored ones from the last used on, and then any that this command has named."""
        if self._records is None:
            self._records = {record.id: record for record in self._stored}
        return self._records

    def dataset(self, paths: Sequence[Path] = (), options: TableOptions | None = None, prefer: str = "") -> Dataset:
        """Open the dataset at one path, the combination of those at several, or else the one last used.

        A path may be a dataset's folder in the artifacts. Omitted options default to those of the dataset whose id is
        `prefer`, or else to the last use.
        """
        if not paths and not self.records():
            nothing = AacpipeError(f"Name a dataset: none has been used with {self.root} yet.")
            return Dataset(self, DatasetRecord(""), Listing(), nothing)
        preferred = [prefer, *self.records().get(prefer, DatasetRecord("")).parts.values()]
        named = [self._named(path, options, preferred) for path in paths or [self.homes / next(iter(self.records()))]]
        if len(named) == 1:
            return named[0]
        parts = {part.id: part for dataset in named for part in dataset.parts.values() or [dataset]}
        if len(parts) == 1:
            raise AacpipeError(f"{paths[0]} is named twice. To draw it more often, give it a --weight.")
        return self._combination_of(parts)

    def open(self, dataset_id: str) -> Dataset:
        """Open the dataset of one of the `records`."""
        if dataset_id not in self._opened:
            record = self.records().get(dataset_id) or DatasetRecord(dataset_id)  # a combination's part may be gone
            try:
                self._keep(self._joined(record) if record.parts else self._recognised(record))
            except AacpipeError as error:
                listing, parts = self._stored_listing(record), self._parts_of(record)
                self._opened[dataset_id] = Dataset(self, record, listing, error, self.records(), parts)
        return self._opened[dataset_id]

    def displaced_from(self, dataset_id: str) -> list[DatasetRecord]:
        """Return the datasets that had this id until another took their place, perhaps during this very command."""
        displaced = [record for record in read_datasets(self) if record.copy_of == dataset_id]
        return [self.records().setdefault(record.id, record) for record in displaced]

    @cached_property
    def _stored(self) -> list[DatasetRecord]:
        """The records as this command found them, which is what each scan is compared with."""
        return list(map(self._relocated, read_datasets(self)))

    def _keep(self, dataset: Dataset) -> Dataset:
        self.records()[dataset.id], self._opened[dataset.id] = dataset.record, dataset
        return dataset

    def _named(self, path: Path, options: TableOptions | None, preferred: Sequence[str]) -> Dataset:
        records = list(self.records().values())
        if stored := next((record for record in records if (self.homes / record.id).resolve() == path.resolve()), None):
            if options and stored.parts:
                return self.dataset([self.homes / part_id for part_id in stored.parts.values()], options)
            if not (options and stored.path):
                return self.open(stored.id)
            path = stored.path
        path = real_place(path)
        readings = [record for record in records if record.path == path]
        if known := [record.id for record in readings if not options or options == record.options]:
            return self.open(min(known, key=lambda dataset_id: dataset_id not in preferred))
        options = options or TableOptions()
        if readings and any(
            earlier and not now for earlier, now in zip(*map(astuple, (readings[0].options, options)), strict=True)
        ):
            log.warning("%s is read with just these options. To keep those that it had before, give them again.", path)
        free_id = next(dataset_id for dataset_id in ids_for(path, options) if dataset_id not in self.records())
        return self._keep(self._recognised(DatasetRecord(free_id, path, options)))

    def _recognised(self, record: DatasetRecord) -> Dataset:
        """Scan a dataset, and find the keys of the clips whose files are gone."""
        current, inode = self._scan(record), inode_at(record.path)
        if isinstance(current, AacpipeError):
            raise current
        listing, is_new = current.listing, record.id not in self.records()
        has_all_files = len(listing.keys) == len(listing.digests) and all(passage.key for passage in listing.passages)
        is_unchanged = (record.listing, record.inode) == (listing.fingerprint, inode)
        if is_unchanged and has_all_files:
            return Dataset(self, record, listing, current, self.records())

        needs_others = is_new or not has_all_files
        others = [other for other in self._stored if needs_others and other.id != record.id and not other.parts]
        previous, *rest = (self._match(listing, record, stored) for stored in [record, *others])
        if previous.other_files and self._is_renamed(previous):
            previous = replace(previous, is_here=False)
        ancestors = ancestors_among([previous, *rest])
        if is_new and (moved := next((match for match in ancestors if self._is_moved_to(record, match)), None)):
            previous, record = moved, replace(moved.record, path=record.path, options=record.options)
        history = continued(listing, ancestors)
        displaces = not is_unchanged and previous.record.path == record.path and is_displaced(previous, history)
        record = replace(record, task=current.outline.task, listing=listing.fingerprint, inode=inode)
        if ancestors and not has_all_files and (listing.passages or not listing.keys):
            listing = with_passages_of(listing, read_listing(home_of(self, ancestors[0].record.id)))
        listing = replace(listing, keys=listing.known_keys(listing.keys, history.keys_of()))
        history = history if displaces else with_unlisted(history, previous)
        return Dataset(self, record, listing, current, self.records(), new_history=history, displaces=displaces)

    def _match(self, listing: Listing, scanned: DatasetRecord, stored: DatasetRecord) -> Match:
        history = read_history(home_of(self, stored.id), stored.features)
        has_same_audio = stored.options.audio_dir == scanned.options.audio_dir
        is_here = has_same_audio and stored.path == scanned.path
        is_same_folder = has_same_audio and stored.inode == inode_at(scanned.path)
        has_left = is_same_folder and stored.inode != inode_at(stored.path)  # whatever is there now is another dataset
        remains = Listing if has_left else partial(self._listing_at, stored)
        return Match(listing, stored, history, is_here, is_same_folder, remains)

    def _listing_at(self, record: DatasetRecord) -> Listing:
        """Scan a record's place. The listing is empty if that, or its folder of audio, is out of reach."""
        current, audio_dir = self._scan(record), Path(record.options.audio_dir or "")
        return current.listing if isinstance(current, Scan) and is_reachable(audio_dir) else Listing()

    def _is_renamed(self, match: Match) -> bool:
        """Tell whether a stored dataset's folder now stands beside its old place, under another name."""
        if match.is_same_folder or not (path := match.record.path):
            return False
        folder = folder_of(path)
        places = (sibling / path.relative_to(folder) for sibling in folder.parent.glob("*"))
        renamed = (replace(match.record, path=place) for place in places if inode_at(place) == match.record.inode)
        return any(replace(match, listing=self._listing_at(record)).shared for record in renamed)

    def _is_moved_to(self, new: DatasetRecord, match: Match) -> bool:
        """Tell whether a dataset at a new place is a stored one, which then keeps its id and with that its runs."""
        is_read_alike = match.record.options == new.options or len(match.same_texts) == len(match.listing.digests)
        is_taken = (opened := self._opened.get(match.record.id)) and opened.is_available
        return is_read_alike and match.is_whole and not is_taken and match.has_moved

    def _relocated(self, record: DatasetRecord) -> DatasetRecord:
        """Follow a dataset that was moved or copied together with the artifacts."""
        beside = replace(record, path=self.root.resolve().parent / record.beside)
        if not record.beside or beside.path == record.path or isinstance(current := self._scan(beside), AacpipeError):
            return record
        match = self._match(current.listing, beside, record)
        return beside if match.shared and (not match.other_files or match.has_moved) else record

    def _scan(self, record: DatasetRecord) -> Scan | AacpipeError:
        if not record.path:
            return AacpipeError(f"It is not known where the files of {record.id} are. Name the dataset by its path.")
        if (place := (record.path, record.options)) not in self._scans:
            try:
                self._scans[place] = scan(self, *place, reread=self._reread)
            except AacpipeError as error:
                self._scans[place] = error
            except PermissionError as error:  # as when shared artifacts know of a dataset in someone else's home
                self._scans[place] = AacpipeError(f"Cannot read {error.filename}: {error.strerror}.")
        return self._scans[place]

    def _stored_listing(self, record: DatasetRecord) -> Listing:
        home = home_of(self, record.id)
        if (listing := read_listing(home)).keys:
            return listing
        return replace(listing, keys=listing.known_keys({}, read_history(home, record.features).keys_of()))

    def _combination_of(self, parts: Mapping[str, Dataset]) -> Dataset:
        for record in self.records().values():
            if set(record.parts.values()) == parts.keys():
                return self.open(record.id)
        ordered = sorted(parts.values(), key=lambda part: (part.name, part.id))
        names = names_for([part.path or part.home for part in ordered])
        new_id = f"{safe_name('+'.join(names))}-{fingerprint(sorted(parts))[:8]}"
        part_ids = {name: part.id for name, part in zip(names, ordered, strict=True)}
        return self._keep(self._joined(DatasetRecord(new_id, parts=part_ids)))

    def _parts_of(self, record: DatasetRecord) -> dict[str, Dataset]:
        return {name: self.open(part_id) for name, part_id in record.parts.items()}

    def _joined(self, record: DatasetRecord) -> Dataset:
        """Join the listings of datasets that are trained on together."""
        parts = self._parts_of(record)
        current = Scan(
            combined({name: part.scanned().outline for name, part in parts.items()}),
            joined_listing({name: part.scanned().listing for name, part in parts.items()}),
            cache(lambda: combined({name: part.corpus for name, part in parts.items()})),
        )
        listing = joined_listing({name: part.listing for name, part in parts.items()})
        record = replace(record, task=current.outline.task, listing=listing.fingerprint)
        return Dataset(self, record, listing, current, self.records(), parts)
