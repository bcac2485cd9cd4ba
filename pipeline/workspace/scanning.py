"""Scanning a dataset's files into a listing. While none of them changes, a cached survey stands in for reading them."""

import json
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from ..base.atomic import publish
from ..base.content_keys import UNREADABLE, content_keys, key_of_bytes, key_of_file
from ..base.errors import AacpipeError
from ..base.progress import noting_warnings
from ..base.settings import fingerprint
from ..base.tasks import TASKS
from ..corpora.columns import TableOptions
from ..corpora.corpus import Corpus, Finding
from ..corpora.folders import Folders
from ..corpora.reading import read_corpus
from ..corpora.times import Stretch, file_of
from ..store.artifacts import Artifacts
from ..store.listings import Listing
from ..store.upgrade import earlier_keys, mended_key, possible_keys
from ..text.tables import text_digest

log = logging.getLogger(__name__)

Name = TypeVar("Name")


@dataclass(frozen=True)
class Scan:
    """What a dataset's files hold now."""

    outline: Corpus  # without its items
    listing: Listing  # with the keys of only those files that can be read
    corpus: Callable[[], Corpus]  # reads the tables, unless the scan has


def scan(artifacts: Artifacts, path: Path, options: TableOptions, *, reread: bool = False) -> Scan:
    """List a dataset's clips, and key their files. `reread` trusts no time stamp, and reads every file."""
    began_ns, survey_file = time.time_ns(), artifacts.cache / f"survey-{fingerprint([str(path), asdict(options)])}.json"
    if not reread and (survey := read_survey(survey_file, began_ns)):
        for warning in survey.warnings:
            log.warning("%s", warning)
        return Scan(survey.outline, survey.listing, cache(partial(read_corpus, path, options)))

    folders = Folders()
    with noting_warnings(__name__.partition(".")[0]) as warnings:
        corpus = read_corpus(path, options, folders)
    items = {(item.split, item.name): item for item in corpus.items}
    sources = {clip: item.source for clip, item in items.items() if item.source}
    earlier = earlier_keys(artifacts) if corpus.task.medium == "audio" else ()
    listing = Listing(
        texts={clip: item.texts for clip, item in items.items()},
        digests={clip: text_digest(item) for clip, item in items.items()},
        keys=keys_of_sources(sources, key_cache(artifacts, path), earlier, reread=reread),
    )
    outline = replace(corpus, items=())
    if len(listing.keys) == len(sources):  # a file that can't be opened now may be later
        write_survey(survey_file, Survey(outline, warnings, listing), folders, began_ns)
    return Scan(outline, listing, lambda: corpus)


def keys_of_sources(
    sources: Mapping[Name, Path | Stretch | str],
    cache_file: Path,
    earlier: Collection[str] = (),
    *,
    reread: bool = False,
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
        stored = [name for name, key in of_files.items() if any(k in earlier for k in keys_for(sources[name], key))]
        of_files |= file_keys(stored, cache_file.with_suffix(".mended.json"), mended_key)
    return {
        name: key_of_source(source, of_files.get(name, ""))
        for name, source in sources.items()
        if of_files.get(name) != UNREADABLE
    }


def key_of_source(source: Path | Stretch | str, file_key: str) -> str:
    if isinstance(source, Path):
        return file_key
    return key_of_bytes((source if isinstance(source, str) else f"{file_key}{source.span}").encode())


def keys_for(source: Path | Stretch | str, file_key: str) -> list[str]:
    """Return the keys that a source may be stored under, given that of its file's bytes."""
    return [key_of_source(source, key) for key in possible_keys(file_key)]


def key_cache(artifacts: Artifacts, dataset: Path | None, arrays: Path | None = None) -> Path:
    """Return the file that caches the keys of a dataset's own files, or of its arrays in a folder."""
    return artifacts.cache / f"keys-{fingerprint([str(dataset), str(arrays)] if arrays else str(dataset))}.json"


# The code that reads and keys a dataset is watched with it, so that another release reads it anew.
_READERS = [str(Path(__file__).parents[1] / name) for name in ("corpora", "corpora/layouts", "tables", "audio", "text")]


@dataclass(frozen=True)
class Survey:
    outline: Corpus  # without its items
    warnings: list[str]  # that reading it gave
    listing: Listing


def write_survey(path: Path, survey: Survey, folders: Folders, read_at_ns: int) -> None:
    """`folders` are all that the reading looked into. Nothing is stored while a file in them may still change."""
    for folder in _READERS:
        folders.at(folder)
    if not (stamp := folders.stamp(read_at_ns)):
        return
    corpus, clips = survey.outline, survey.listing.digests
    content = {
        "corpus": [str(corpus.path), corpus.layout, corpus.task.name, corpus.caveat],
        "findings": list(map(astuple, corpus.findings)),
        "warnings": survey.warnings,
        "splits": [split for split, _ in clips],
        "names": [name for _, name in clips],
        "digests": list(clips.values()),
        "keys": survey.listing.key_column,
        "texts": list(survey.listing.texts.values()),
    }
    body = json.dumps(content).encode()
    whole = json.dumps([folders.paths, stamp, key_of_bytes(body)]).encode() + b"\n" + body
    with suppress(AacpipeError, OSError):  # read-only artifacts are merely slower to check
        if not path.exists() or path.read_bytes() != whole:
            publish(path, whole)


def read_survey(path: Path, now_ns: int) -> Survey | None:
    """It takes one `stat` a file. There is none if anything has changed."""
    try:
        head, body = path.read_bytes().split(b"\n")
        (paths, stamp, checksum), folders = json.loads(head), Folders()
    except (OSError, ValueError, TypeError):
        return None
    for folder in paths:
        folders.at(folder)
    if checksum != key_of_bytes(body) or not set(paths).issuperset(_READERS) or folders.stamp(now_ns) != stamp:
        return None
    content = json.loads(body)
    place, layout, task, caveat = content["corpus"]
    findings = tuple(Finding(*each) for each in content["findings"])
    clips = list(zip(content["splits"], content["names"], strict=True))
    return Survey(
        Corpus(Path(place), layout, TASKS[task], (), findings, caveat=caveat),
        content["warnings"],
        Listing.of_columns(clips, content["texts"], content["digests"], content["keys"]),
    )
