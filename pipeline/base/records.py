"""The format version that every artifact carries, and small JSON files that carry it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .atomic import publish
from .errors import AacpipeError, DamagedArtifact
from .settings import fingerprint

FORMAT_VERSION = 5


def write_record(path: Path, record: Mapping[str, Any], *, checksum: bool = False) -> None:
    """Store a record with the format version, and with a `checksum` if nobody is meant to edit it."""
    content = {"format_version": FORMAT_VERSION, **record} | ({"checksum": fingerprint(record)} if checksum else {})
    publish(path, json.dumps(content, indent=2).encode() + b"\n")


def read_record(path: Path) -> dict[str, Any] | None:
    """Return the record without its version, or None if there is no such file."""
    try:
        record = dict(json.loads(path.read_bytes()))
        check_version(path, record.pop("format_version", None))
        if "checksum" in record and record.pop("checksum") != fingerprint(record):
            raise ValueError("its checksum is wrong")
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise DamagedArtifact(f"{path} is damaged ({error}). Delete it and run the command again.") from error
    return record


def check_version(path: Path, version: object) -> None:
    if not isinstance(version, int):
        raise DamagedArtifact(f"{path} has no format version: it is damaged, or was not written by aacpipe.")
    if version > FORMAT_VERSION:
        raise AacpipeError(
            f"{path} has format version {version}, from a newer aacpipe; this one reads up to {FORMAT_VERSION}. "
            "Upgrade aacpipe to use it."
        )


class Result(dict[str, Any]):
    """What a command prints with --json. It shows itself as the command does without."""

    def __init__(self, content: Mapping[str, Any], text: str = "") -> None:
        super().__init__(content)
        self._text = text

    def as_json(self) -> dict[str, Any]:
        return dict(self)

    def describe(self) -> str:
        return self._text

    __repr__ = describe
