"""Scanning a dataset's files into a listing. While none of them changes, a cached survey stands in for reading them."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from ..base.atomic import publish
from ..base.content_keys import UNREADABLE, content_keys, key_of_bytes, key_of_file
from ..base.errors import AacpipeError
from ..base.progress import noting_warnings
from ..base.settings import fingerprint
from ..base.tasks import TASKS
from ..corpora.columns import TableOptions
from ..corpora.corpus import ClipId, Corpus, Finding, Passage
from ..corpora.folders import Folders
from ..corpora.labels import are_sentences
from ..corpora.passages import passages_of
from ..corpora.reading import read_corpus
from ..corpora.times import Stretch, file_of
from ..store.artifacts import Artifacts
from ..store.listings import Listing
from ..store.upgrade import earlier_keys, mended_key, possible_keys
from ..text.tables import text_digest

log = logging.getLogger(__name__)

Name = TypeVar("Name")
Source = Path | Stretch | str  # a text is a sentence to translate
# The code that reads and keys a dataset is watched with it, so that another release reads it anew.
_PACKAGES = "corpora", "corpora/layouts", "tables", "audio", "text", "store", "workspace"
_READERS = [str(Path(__file__).parents[1] / package) for package in _PACKAGES]


@dataclass(frozen=True)
class Scan:
    """What a dataset's files hold now."""

    outline: Corpus  # without its items
    listing: Listing  # with the keys of only those files that can be read
    corpus: Callable[[], Corpus]  # reads the tables, unless the scan has


def scan(artifacts: Artifacts, path: Path, options: TableOptions, *, reread: bool = False) -> Scan:
    """List a dataset's clips, and key their files. `reread` trusts no time stamp, and reads every file."""
    began_ns, survey_file = time.time_ns(), artifacts.cache / f"survey-{fingerprint([str(path), asdict(options)])}.json"
    if not reread and (survey := _read_survey(survey_file, began_ns)):
        for warning in survey["warnings"]:
            log.warning("%s", warning)
        place, layout, task, caveat = survey["corpus"]
        findings = tuple(starmap(Finding, survey["findings"]))
        outline = Corpus(Path(place), layout, TASKS[task], (), findings, caveat=caveat)
        return Scan(outline, Listing.of_columns(survey["listing"]), cache(partial(read_corpus, path, options)))

    folders = Folders()
    with noting_warnings(__name__.partition(".")[0]) as warnings:
        corpus = read_corpus(path, options, folders)
    items, sources = {(item.split, item.name): item for item in corpus.items}, sources_of(corpus)
    earlier = earlier_keys(artifacts) if corpus.task.medium == "audio" else set()
    labels = {clip: item.labels for clip, item in items.items() if item.labels or item.holds_none}
    passages = passages_of(corpus)
    wanted: dict[ClipId | Passage, Source] = {passage: source for passage, source in passages.items() if source}
    wanted.update(sources.items())
    keys = keys_of_sources(wanted, key_cache(artifacts, path), earlier, reread=reread)
    listing = Listing(
        texts={clip: item.texts for clip, item in items.items()},
        digests={clip: text_digest(item) for clip, item in items.items()},
        keys={clip: key for clip, key in keys.items() if not isinstance(clip, Passage)},
        labels={} if are_sentences(corpus.items) else labels,
        groups={clip: item.group for clip, item in items.items() if item.group},
        phrases=corpus.phrases,
        mixed_from=corpus.mixed_from,
        marks=corpus.marks,
        passages=[passage._replace(key=keys.get(passage, "")) for passage in passages],
    )
    if len(keys) == len(wanted):  # a file that can't be opened now may be later
        survey = {
            "corpus": [str(corpus.path), corpus.layout, corpus.task.name, corpus.caveat],
            "findings": list(map(astuple, corpus.findings)),
            "warnings": warnings,
            "listing": listing.columns(),
        }
        _write_survey(survey_file, survey, folders, began_ns)
    return Scan(replace(corpus, items=()), listing, lambda: corpus)


def sources_of(corpus: Corpus) -> dict[ClipId, Source]:
    return {(item.split, item.name): item.source for item in corpus.items if item.source}


def keys_of_sources(
    sources: Mapping[Name, Source], cache_file: Path, earlier: Set[str] = frozenset(), *, reread: bool = False
) -> dict[Name, str]:
    """Return the content key of each sentence, and of each file or stretch that can be read.

    For recordings, `earlier` are the artifacts' `earlier_keys`.
    """

    def file_keys(names: Iterable[Name], cache_file: Path, key_of: Callable[[Path], str]) -> dict[Name, str]:
        paths = {name: file_of(source) for name in names if not isinstance(source := sources[name], str)}
        files = list(dict.fromkeys(paths.values()))
        keys = dict(zip(files, content_keys(files, cache_file if files else None, key_of, reread=reread), strict=True))
        return {name: keys[path] for name, path in paths.items()}

    of_files = file_keys(sources, cache_file, key_of_file)
    if earlier:
        stored = [name for name, key in of_files.items() if not earlier.isdisjoint(keys_for(sources[name], key))]
        of_files |= file_keys(stored, cache_file.with_suffix(".mended.json"), mended_key)
    readable = (name for name in sources if of_files.get(name) != UNREADABLE)
    return {name: _key_of_source(sources[name], of_files.get(name, "")) for name in readable}


def keys_for(source: Source, file_key: str) -> list[str]:
    """Return the keys that a source may be stored under, given that of its file's bytes."""
    return [_key_of_source(source, key) for key in possible_keys(file_key)]


def key_cache(artifacts: Artifacts, dataset: Path | None, arrays: Path | None = None) -> Path:
    """Return the file that caches the keys of a dataset's own files, or of its arrays in a folder."""
    return artifacts.cache / f"keys-{fingerprint([str(dataset), str(arrays)] if arrays else str(dataset))}.json"


def _key_of_source(source: Source, file_key: str) -> str:
    if isinstance(source, Path):
        return file_key
    return key_of_bytes((source if isinstance(source, str) else f"{file_key}{source.span}").encode())


def _write_survey(path: Path, survey: dict[str, Any], folders: Folders, read_at_ns: int) -> None:
    """Store a survey under a stamp of the `folders` that were looked into, unless a file there may still change."""
    for folder in _READERS:
        folders.at(folder)
    if stamp := folders.stamp(read_at_ns):
        body = json.dumps(survey).encode()
        content = json.dumps([folders.paths, stamp, key_of_bytes(body)]).encode() + b"\n" + body
        with suppress(AacpipeError, OSError):  # read-only artifacts are merely slower to check
            if not path.exists() or path.read_bytes() != content:
                publish(path, content)


def _read_survey(path: Path, now_ns: int) -> dict[str, Any] | None:
    """Return a survey unless a file has changed since, which takes one `stat` a file to tell."""
    try:
        head, body = path.read_bytes().split(b"\n")
        paths, stamp, checksum = json.loads(head)
    except (OSError, ValueError, TypeError):
        return None
    folders = Folders()
    for folder in paths:
        folders.at(folder)
    holds = checksum == key_of_bytes(body) and set(paths).issuperset(_READERS) and folders.stamp(now_ns) == stamp
    return json.loads(body) if holds else None
