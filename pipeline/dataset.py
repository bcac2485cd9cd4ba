"""One dataset of a workspace: what its files hold now, and what is stored of it. Each is read once a command."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from .base.content_keys import content_keys, key_of_bytes, key_of_file
from .base.errors import AacpipeError
from .base.progress import noting_warnings
from .base.settings import fingerprint
from .base.tasks import CAPTIONING, Task
from .corpora.array_files import arrays_of, folder_name
from .corpora.columns import TableOptions
from .corpora.combined import combined, part_of, renamed
from .corpora.corpus import ClipId, Corpus
from .corpora.folders import Folders
from .corpora.layouts import read_corpus
from .corpora.times import Stretch, file_of
from .features.keys import key_of_recording
from .features.settings import FeatureSettings
from .store.artifacts import Artifacts
from .store.features import FeatureSet, StoredFeatures
from .store.surveys import Survey, read_survey, write_survey
from .store.text import LISTING_FILE, TABLES_FILE, Listed, TextSummary, read_cooccurrence, read_tables, stored_listing
from .text.tables import TextTables, text_digest

log = logging.getLogger(__name__)

RECORD = "dataset.json"
_FEW_EDITS = 3

Value = TypeVar("Value")


class Inputs(NamedTuple):
    """What one kind of features is made from."""

    sources: Mapping[ClipId, Path | Stretch | str]
    keys: dict[ClipId, str]  # of those that can be read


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
    parts: dict[str, "Dataset"] = field(default_factory=dict)  # of a `Combination`, by name

    def __post_init__(self) -> None:
        self.opened_ns = time.time_ns()
        self._feature_sets: dict[Path, FeatureSet] = {}
        self._arrays: dict[str, Inputs] = {}  # by feature set
        self._folders, self._warnings = Folders(), list[str]()  # of reading the corpus

    @property
    def name(self) -> str:
        return self.path.name if self.path else ""

    @property
    def place(self) -> str:
        return " + ".join(str(each.path or each.id) for each in self.parts.values() or [self])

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
        with noting_warnings(__package__) as self._warnings:
            return read_corpus(self.path, self.options, self._folders)

    @property
    def survey(self) -> Survey | None:
        """What an earlier command found, if no file has changed since. Once `corpus` is read, that counts instead."""
        return None if "corpus" in vars(self) else self._stored_survey

    @cached_property
    def _stored_survey(self) -> Survey | None:
        survey = read_survey(self._survey_file, self.opened_ns)
        for warning in survey.warnings if survey else ():
            log.warning("%s", warning)
        return survey

    @property
    def _survey_file(self) -> Path:
        return self.artifacts.cache / f"survey-{fingerprint([str(self.path), asdict(self.options)])}.json"

    @property
    def outline(self) -> Corpus:
        """The corpus, for whoever needs none of its items."""
        return self.survey.outline if self.survey else self.corpus

    @cached_property
    def in_reach(self) -> bool:
        """It is not on a machine that only has a copy of the artifacts. What is stored then stands for it."""
        try:
            return bool(self.path and self.path.exists() and self.outline)
        except AacpipeError as error:
            log.warning("The artifacts can't be checked against the dataset. %s", error)
            return False

    @property
    def task(self) -> Task:
        return self.outline.task if self.in_reach else self.stored_task

    @cached_property
    def listing(self) -> dict[ClipId, Listed]:
        """Every clip with its references, the same whether the dataset is in reach or not."""
        if not self.in_reach:
            return self.stored_listing()
        return {(item.split, item.name): Listed(item.texts, text_digest(item)) for item in self.corpus.items}

    def stored_listing(self) -> dict[ClipId, Listed]:
        return stored_listing(self.folder / LISTING_FILE, self.tables_file)

    @property
    def digests(self) -> dict[ClipId, str]:
        return self.survey.digests if self.survey else self._listed_digests

    @cached_property
    def _listed_digests(self) -> dict[ClipId, str]:
        return {clip: each.digest for clip, each in self.listing.items()}

    @property
    def uncaptioned(self) -> set[ClipId]:
        if self.survey:
            return self.survey.uncaptioned
        return {clip for clip, each in self.listing.items() if not each.texts}

    @cached_property
    def sources(self) -> dict[ClipId, Path | Stretch | str]:
        """The files that are there, or the sentences."""
        items = self.corpus.items if self.in_reach else ()
        return {(item.split, item.name): item.source for item in items if item.source}

    @cached_property
    def files(self) -> dict[ClipId, Path | Stretch]:
        return {clip: source for clip, source in self.sources.items() if not isinstance(source, str)}

    def key_of(self, path: Path) -> str:
        return key_of_recording(path) if self.task.medium == "audio" else key_of_file(path)

    @cached_property
    def file_keys(self) -> dict[Path, str]:
        paths = list(dict.fromkeys(map(file_of, self.files.values())))
        cache_file = self.artifacts.cache / f"files-{fingerprint(str(self.path))}.json" if paths else None
        return dict(zip(paths, content_keys(paths, cache_file, self.key_of), strict=True))

    @property
    def source_keys(self) -> dict[ClipId, str]:
        """The content keys of the sources that can be read."""
        return self.survey.source_keys if self.survey else self._keys_of_sources

    @cached_property
    def _keys_of_sources(self) -> dict[ClipId, str]:
        keys = {clip: key_of_bytes(text.encode()) for clip, text in self.sources.items() if isinstance(text, str)}
        for clip, source in self.files.items():
            if key := self.file_keys[file_of(source)]:
                keys[clip] = key_of_bytes(f"{key}{source.span}".encode()) if isinstance(source, Stretch) else key
        if self.in_reach and len(keys) == len(self.sources):  # a file that can't be opened now may be later
            survey = Survey(self.corpus, self._warnings, self.digests, keys, self.uncaptioned)
            write_survey(self._survey_file, survey, self._folders, self.opened_ns)
        return keys

    def inputs(self, settings: FeatureSettings) -> Inputs:
        """The dataset's own files, or the user's arrays in their place."""
        if not settings.array_folder:
            return Inputs(self.sources, self.source_keys)
        if settings.name not in self._arrays:
            index = self.feature_set(settings.name).sound_index  # which knows where this dataset's were last
            self.take_arrays(index.settings if index else settings)
        return self._arrays[settings.name]

    def take_arrays(self, settings: FeatureSettings) -> None:
        """From the very folder that `settings` name."""
        assert settings.array_folder
        others = [folder_name(each.path) for each in self.peers if each.path]
        files = arrays_of(self.corpus, settings.array_folder, others) if self.in_reach else {}
        cache_file = self.artifacts.cache / f"files-{fingerprint([str(self.path), settings.kind])}.json"
        keys = zip(files, content_keys(list(files.values()), cache_file if files else None), strict=True)
        self._arrays[settings.name] = Inputs(files, {clip: key for clip, key in keys if key})

    def input_keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        """The keys of `inputs`, which an unchanged dataset need not be read for."""
        return self.inputs(settings).keys if settings.array_folder else self.source_keys

    def keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        """Each listed clip's content key. One whose file is gone keeps the key that it was extracted under."""
        listed, at_hand, earlier = self.digests, self.input_keys(settings), dict[ClipId, str]()
        if len(at_hand) == len(listed):
            return at_hand
        for each in (*self.peers, self):
            # Names say nothing unless the files that are there agree, or the place does and few of them differ.
            stored = each.feature_set(settings.name).known_keys
            agree = Counter(key == stored[clip] for clip, key in at_hand.items() if clip in stored)
            is_here = (each.path, each.options.audio_dir) == (self.path, self.options.audio_dir)
            if agree[True] > agree[False] or (is_here and agree[False] <= _FEW_EDITS):
                earlier |= stored
        uses, known = Counter(name for _, name in earlier), earlier | at_hand
        moved = {clip[1]: key for clip, key in earlier.items() if clip not in listed and uses[clip[1]] == 1}
        return {clip: known.get(clip) or moved.get(clip[1], "") for clip in listed}

    def usable_keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        index = self.feature_set(settings.name).sound_index
        unusable = {index.keys[clip] for clip in index.problems} if index else set()
        return {clip: key for clip, key in self.keys(settings).items() if key and key not in unusable}

    def gone(self, settings: FeatureSettings) -> list[ClipId]:
        """The clips with features whose files are gone or can't be opened."""
        index, at_hand = self.feature_set(settings.name).index, self.input_keys(settings)
        if len(at_hand) == len(index.keys):
            return []
        return [clip for clip in index.keys if clip not in at_hand and clip not in index.problems]

    def feature_set(self, name: str, *, reread: bool = False) -> FeatureSet:
        new = FeatureSet(self.artifacts, name, self.home)
        if reread:
            self._feature_sets[new.index_file] = new
        return self._feature_sets.setdefault(new.index_file, new)

    def features(self, settings: FeatureSettings) -> StoredFeatures:
        return StoredFeatures(self.feature_set(settings.name))

    def by_part(self, clips: Iterable[ClipId]) -> dict[str, list[ClipId]]:
        groups: dict[str, list[ClipId]] = {name: [] for name in self.parts or [self.name]}
        for clip in clips:
            groups[part_of(clip) if self.parts else self.name].append(clip)
        return groups

    def clips_of(self, part: "Dataset") -> dict[ClipId, ClipId]:
        """What a part's clips are called here. None at all if it is no part."""
        name = next((name for name, each in self.parts.items() if each.id == part.id), None)
        if not name:
            return {}
        uncaptioned = part.uncaptioned
        return renamed(name, {clip: clip not in uncaptioned for clip in part.digests})

    @property
    def tables_file(self) -> Path:
        return self.home / TABLES_FILE

    @cached_property
    def tables(self) -> TextTables:
        return read_tables(self.tables_file)

    def tables_with_cooccurrence(self) -> TextTables:
        return replace(self.tables, cooccurrence=read_cooccurrence(self.tables_file))

    @property
    def text_summary(self) -> TextSummary:
        """It spares `status` the whole tables, but never differs from tables that a stage has handed on."""
        return TextSummary.of(self.tables) if "tables" in vars(self) else TextSummary.read(self.tables_file)


class Combination(Dataset):
    """Datasets that are trained on together. It has an index and tables of its own, and its `path` is its folder."""

    @property
    def name(self) -> str:
        return "+".join(self.parts)

    @cached_property
    def corpus(self) -> Corpus:
        if lost := next((each for each in self.parts.values() if not each.path), None):
            raise AacpipeError(f"{lost.folder} is gone, and with it a part of {self.name}. Name the datasets again.")
        return combined({name: each.corpus for name, each in self.parts.items()})

    @cached_property
    def in_reach(self) -> bool:
        return all(each.in_reach for each in self.parts.values())

    @cached_property
    def _stored_survey(self) -> Survey | None:
        if not all(each.survey for each in self.parts.values()):
            return None
        uncaptioned = set(self.gathered(lambda part: dict.fromkeys(part.uncaptioned)))
        outline = combined({name: each.outline for name, each in self.parts.items()})
        return Survey(outline, [], self.gathered(lambda part: part.digests), self._keys_of_sources, uncaptioned)

    @cached_property
    def _keys_of_sources(self) -> dict[ClipId, str]:
        return self.gathered(lambda part: part.source_keys) if self.in_reach else {}

    def input_keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        return self.gathered(lambda part: part.input_keys(settings)) if self.in_reach else {}

    def keys(self, settings: FeatureSettings) -> dict[ClipId, str]:
        return self.gathered(lambda part: part.keys(settings)) if self.in_reach else super().keys(settings)

    def gathered(self, values_of: Callable[[Dataset], Mapping[ClipId, Value]]) -> dict[ClipId, Value]:
        names = ((self.clips_of(part), values_of(part)) for part in self.parts.values())
        return {own[clip]: value for own, values in names for clip, value in values.items()}
