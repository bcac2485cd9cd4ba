"""What a dataset held when it was last read, for as long as none of its files changes. It is a cache."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from ..base.atomic import publish
from ..base.content_keys import key_of_bytes
from ..base.errors import AacpipeError
from ..base.tasks import TASKS
from ..corpora.corpus import Corpus, Finding
from ..corpora.folders import Folders
from .listings import Listing

# The code that reads and keys a dataset is watched with it, so that another release reads it anew.
_READERS = [str(Path(__file__).parent.with_name(name)) for name in ("corpora", "tables", "features", "text")]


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
