"""A dataset as a command sees it: one listing, with the features and text tables that are stored for it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..base.errors import AacpipeError
from ..base.paths import is_reachable
from ..base.tasks import CAPTIONING, Task
from ..corpora.corpus import ClipId, Corpus, Passage, part_of, renamed
from ..corpora.times import Stretch
from ..features.kinds import Features
from ..store.artifacts import TABLES_FILE, Artifacts
from ..store.datasets import DatasetRecord
from ..store.features import FeatureSet
from ..store.listings import History, Listing, read_history
from ..store.text import StoredTables
from ..store.upgrade import home_of
from .scanning import Scan, Source, key_cache, keys_of_sources, sources_of

Value = TypeVar("Value")


class Inputs(NamedTuple):
    """The files or sentences that one kind of features is made from, with their content keys."""

    keys: Mapping[ClipId, str]  # of every clip that has a file, or had one
    at_hand: Mapping[ClipId, str]  # of those whose files can be read
    sources: Callable[[], Mapping[ClipId, Source]]  # finds the files or sentences, for which it may read the tables


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset that a `Workspace` has opened. Whatever is out of reach is taken as it was stored."""

    artifacts: Artifacts
    record: DatasetRecord
    listing: Listing  # a clip whose file is gone has the key that it had
    scan: Scan | AacpipeError  # or why its files can't be read
    records: Mapping[str, DatasetRecord] = field(default_factory=dict)  # of all the workspace's datasets
    parts: Mapping[str, "Dataset"] = field(default_factory=dict)  # of a combination, by name
    new_history: History | None = None  # unless the stored one holds
    displaces: bool = False  # whether what is stored under its id is of another dataset
    _feature_sets: dict[Path, FeatureSet] = field(default_factory=dict)
    _tables: dict[Path, StoredTables] = field(default_factory=dict)
    _array_inputs: dict[Features, Inputs] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def path(self) -> Path | None:
        return self.record.path

    @property
    def task(self) -> Task:
        return self.record.task

    @property
    def is_available(self) -> bool:
        """Whether the source files can be read."""
        return isinstance(self.scan, Scan)

    @property
    def has_times(self) -> bool:
        """Whether it tells when its labels are heard, as composed scenes and labelled tapes do."""
        return any(self.listing.marks.values()) or any(passage.marks for passage in self.listing.passages)

    def scanned(self) -> Scan:
        """Return what the source files hold, for work that can't do without them."""
        if isinstance(self.scan, AacpipeError):
            raise self.scan
        return self.scan

    @property
    def corpus(self) -> Corpus:
        return self.scanned().corpus()

    @cached_property
    def files(self) -> dict[ClipId, Path | Stretch]:
        """The file or the stretch of each clip that is on disk."""
        sources = sources_of(self.corpus) if self.is_available else {}
        return {clip: source for clip, source in sources.items() if not isinstance(source, str)}

    @property
    def label(self) -> str:
        """The dataset's name, or its id if another has that name too."""
        has_namesake = any(other.name == self.name and other.id != self.id for other in self.records.values())
        return self.id if has_namesake else self.name

    @property
    def argument(self) -> Path | str:
        """The dataset's path for a suggested command, or its folder if that path is gone or has several readings."""
        readings = sum(other.path == self.path for other in self.records.values())
        if self.path and is_reachable(self.path) and readings == 1:
            return self.path
        folder = self.artifacts.homes / self.id
        return folder if self.id and folder.exists() else "DATASET"

    @property
    def home(self) -> Path:
        return home_of(self.artifacts, self.id)

    @property
    def text(self) -> StoredTables:
        path = self.home / TABLES_FILE
        return self._tables.setdefault(path, StoredTables(path))

    def feature_set(self, name: str, *, reread: bool = False) -> FeatureSet:
        """Return a feature set with this dataset's index, which is read once unless `reread` is set."""
        new = FeatureSet(self.artifacts, name, self.home)
        if reread:
            self._feature_sets[new.index_file] = new
        return self._feature_sets.setdefault(new.index_file, new)

    def history(self) -> History:
        return self.new_history or read_history(self.home, self.record.features)

    def inputs(self, settings: Features) -> Inputs:
        """Key the dataset's own files, or the user's arrays in the folder that they were last extracted from."""
        index = self.feature_set(settings.name).intact_index
        return self.inputs_named_by(index.settings if index else settings)

    def inputs_named_by(self, settings: Features, *, reread: bool = False) -> Inputs:
        """Key the dataset's own files, or the user's arrays in the very folder that `settings` name."""
        if not (folder := settings.input_folder):
            at_hand = self.scanned().listing.keys if self.is_available else {}
            return Inputs(self.listing.keys, at_hand, lambda: sources_of(self.corpus))
        if self.parts and self.is_available:
            keys = gathered(self.parts, lambda part: part.inputs(settings).keys)
            return Inputs(keys, gathered(self.parts, lambda part: part.inputs(settings).at_hand), dict)
        if reread or settings not in self._array_inputs:
            others = [record.path for record in self.records.values() if record.path]
            files = settings.input_files(self.corpus, others) if self.is_available else {}
            at_hand = keys_of_sources(files, key_cache(self.artifacts, self.path, folder), reread=reread)
            keys = self.listing.known_keys(at_hand, self.history().keys_of(settings.input_name))
            self._array_inputs[settings] = Inputs(keys, at_hand, lambda: files)
        return self._array_inputs[settings]

    def usable_keys(self, settings: Features) -> dict[ClipId, str]:
        """Return the keys of `inputs`, less those that `extract` could make nothing of."""
        index = self.feature_set(settings.name).intact_index
        unusable = {index.keys[clip] for clip in index.problems} if index else set()
        return {clip: key for clip, key in self.inputs(settings).keys.items() if key not in unusable}

    def passages(self, settings: Features) -> list[Passage]:
        """Return the passages that these features can be made of. The user's arrays are only of clips."""
        is_of_audio = settings.task is CAPTIONING and not settings.input_folder
        return [passage for passage in self.listing.passages if passage.key and is_of_audio]


def names_in_whole(part_name: str, part: Listing) -> dict[ClipId, ClipId]:
    """Return what the clips of a combination's part are called in the combination."""
    return renamed(part_name, {clip: bool(texts) for clip, texts in part.texts.items()})


def joined_listing(parts: Mapping[str, Listing]) -> Listing:
    names = {part_name: names_in_whole(part_name, part) for part_name, part in parts.items()}

    def joined(column: Callable[[Listing], Mapping[ClipId, Value]]) -> dict[ClipId, Value]:
        return {names[name][clip]: value for name, part in parts.items() for clip, value in column(part).items()}

    def passages() -> Iterator[Passage]:
        for name, part in parts.items():
            splits = {old[0]: new[0] for old, new in names[name].items()} if part.passages else {}
            for passage in part.passages:
                split = splits.get(passage.split, passage.split)
                clips = tuple(names[name][clip] for clip in passage.clips)
                yield passage._replace(split=split, name=f"{name}/{passage.name}", clips=clips)

    groups = joined(lambda part: part.groups)
    return Listing(
        texts=joined(lambda part: part.texts),
        digests=joined(lambda part: part.digests),
        keys=joined(lambda part: part.keys),
        labels=joined(lambda part: part.labels),
        groups={clip: f"{part_of(clip)}/{group}" for clip, group in groups.items()},
        phrases={label: phrases for part in parts.values() for label, phrases in part.phrases.items()},
        mixed_from=[key for part in parts.values() for key in part.mixed_from],
        marks=joined(lambda part: part.marks),
        passages=list(passages()),
    )


def gathered(
    parts: Mapping[str, Dataset], values_of: Callable[[Dataset], Mapping[ClipId, Value]]
) -> dict[ClipId, Value]:
    """Join a mapping of each part into one, under the names that the clips have in the combination."""
    joined: dict[ClipId, Value] = {}
    for part_name, part in parts.items():
        names = names_in_whole(part_name, part.listing)
        joined |= {names[clip]: value for clip, value in values_of(part).items()}
    return joined
