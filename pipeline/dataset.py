"""One dataset of a workspace: what its files hold now, and what is stored of it. Each is read once a command."""

import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .base.content_keys import content_keys, key_of_bytes, key_of_file
from .base.errors import AacpipeError, DamagedArtifact
from .base.settings import fingerprint
from .base.tasks import CAPTIONING, Task
from .corpora.columns import TableOptions
from .corpora.corpus import ClipId, Corpus
from .corpora.layouts import read_corpus
from .features.keys import key_of_recording
from .features.settings import FeatureSettings
from .store.artifacts import Artifacts
from .store.features import FeatureSet, StoredFeatures
from .store.text import Listed, TextSummary, read_listing, read_tables
from .text.tables import TextTables, text_digest

log = logging.getLogger(__name__)

RECORD, LISTING = "dataset.json", "listing.h5"
_FEW_EDITS = 3


@dataclass(eq=False)
class Dataset:
    artifacts: Artifacts
    peers: list["Dataset"]  # all of the workspace's
    id: str
    path: Path | None  # None before any dataset has been used
    options: TableOptions = field(default_factory=TableOptions)
    stored_task: Task = CAPTIONING
    last_features: str = ""
    is_in_root: bool = False  # formats 1 to 3 kept their one dataset's files there

    def __post_init__(self) -> None:
        self.opened_ns = time.time_ns()
        self._feature_sets: dict[Path, FeatureSet] = {}

    @property
    def name(self) -> str:
        return self.path.name if self.path else ""

    @property
    def label(self) -> str:
        """Its name, unless another dataset has that too."""
        return self.id if any(each.name == self.name for each in self.peers if each is not self) else self.name

    @property
    def folder(self) -> Path:
        return self.artifacts.homes / self.id

    @property
    def home(self) -> Path:
        """Where its indexes and tables are."""
        return self.artifacts.root if self.is_in_root and not (self.folder / RECORD).exists() else self.folder

    @property
    def argument(self) -> Path | str:
        """How a suggested command names it: by its path, or by its folder if that is gone or has several readings."""
        if self.path and self.path.exists() and all(each is self or each.path != self.path for each in self.peers):
            return self.path
        return self.folder if self.id and self.folder.exists() else "DATASET"

    @cached_property
    def corpus(self) -> Corpus:
        if not self.path:
            raise AacpipeError(f"Name a dataset: none has been used with {self.artifacts.root} yet.")
        return read_corpus(self.path, self.options)

    @cached_property
    def in_reach(self) -> bool:
        """It is not on a machine that only has a copy of the artifacts. What is stored then stands for it."""
        try:
            return bool(self.path and self.path.exists() and self.corpus)
        except AacpipeError as error:
            log.warning("The artifacts can't be checked against the dataset. %s", error)
            return False

    @property
    def task(self) -> Task:
        return self.corpus.task if self.in_reach else self.stored_task

    @cached_property
    def listing(self) -> dict[ClipId, Listed]:
        """Every clip with its references, the same whether the dataset is in reach or not."""
        if not self.in_reach:
            return self.stored_listing()
        return {(item.split, item.name): Listed(item.texts, text_digest(item)) for item in self.corpus.items}

    def stored_listing(self) -> dict[ClipId, Listed]:
        with suppress(DamagedArtifact):
            return read_listing(self.folder / LISTING)
        with suppress(DamagedArtifact):  # formats 1 to 3 have only the tables
            return {clip: Listed(self.tables.captions_of(clip), digest) for clip, digest in self.tables.digests.items()}
        return {}

    @cached_property
    def digests(self) -> dict[ClipId, str]:
        return {clip: each.digest for clip, each in self.listing.items()}

    @cached_property
    def sources(self) -> dict[ClipId, Path | str]:
        """The files that are there, or the sentences."""
        items = self.corpus.items if self.in_reach else ()
        return {(item.split, item.name): item.source for item in items if item.source}

    def key_of(self, path: Path) -> str:
        return key_of_recording(path) if self.task.medium == "audio" else key_of_file(path)

    @cached_property
    def source_keys(self) -> dict[ClipId, str]:
        """The content keys of the sources that can be read."""
        files = {clip: source for clip, source in self.sources.items() if isinstance(source, Path)}
        keys = {clip: key_of_bytes(text.encode()) for clip, text in self.sources.items() if isinstance(text, str)}
        cache_file = self.artifacts.cache / f"files-{fingerprint(str(self.path))}.json" if files else None
        keys.update(zip(files, content_keys(list(files.values()), cache_file, self.key_of), strict=True))
        return {clip: key for clip, key in keys.items() if key}

    def keys(self, set_name: str) -> dict[ClipId, str]:
        """Each listed clip's content key. One whose file is gone keeps the key that it was extracted under."""
        earlier: dict[ClipId, str] = {}
        for each in (*self.peers, self) if len(self.source_keys) < len(self.listing) else ():
            # Names say nothing unless the files that are there agree, or the place does and few of them differ.
            stored = each.feature_set(set_name).known_keys
            agree = Counter(key == stored[clip] for clip, key in self.source_keys.items() if clip in stored)
            is_here = (each.path, each.options.audio_dir) == (self.path, self.options.audio_dir)
            if agree[True] > agree[False] or (is_here and agree[False] <= _FEW_EDITS):
                earlier |= stored
        uses, known = Counter(name for _, name in earlier), earlier | self.source_keys
        moved = {clip[1]: key for clip, key in earlier.items() if clip not in self.listing and uses[clip[1]] == 1}
        return {clip: known.get(clip) or moved.get(clip[1], "") for clip in self.listing}

    def usable_keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        unusable = {entry.key for entry in self.feature_set(settings.name).entries.values() if not entry.location}
        return {clip: key for clip, key in self.keys(settings.name).items() if key and key not in unusable}

    def feature_set(self, name: str, *, reread: bool = False) -> FeatureSet:
        new = FeatureSet(self.artifacts, name, self.home)
        if reread:
            self._feature_sets[new.index_file] = new
        return self._feature_sets.setdefault(new.index_file, new)

    def features(self, settings: FeatureSettings) -> StoredFeatures:
        return StoredFeatures(self.feature_set(settings.name))

    @property
    def tables_file(self) -> Path:
        return self.home / "text" / "tables.h5"

    @cached_property
    def tables(self) -> TextTables:
        return read_tables(self.tables_file)

    @property
    def text_summary(self) -> TextSummary:
        """It spares `status` the whole tables, but never differs from tables that a stage has handed on."""
        return TextSummary.of(self.tables) if "tables" in vars(self) else TextSummary.read(self.tables_file)
