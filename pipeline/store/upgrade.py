"""All that is known of earlier formats.

Readers pass what they find through these functions, so read-only artifacts open as they are, and the rest of the code
sees today's format alone. `move_files` runs at the first write. docs/formats.md tells what each format added.
"""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..audio.parts import WAV_FORMS, Part, parts_of
from ..base.atomic import mirror
from ..base.content_keys import UNREADABLE, key_of_bytes, key_of_file
from ..base.errors import DamagedArtifact
from ..base.records import FORMAT_VERSION, read_record, write_record
from ..base.settings import build, fingerprint, flatten
from ..base.tasks import CAPTIONING
from ..corpora.columns import TableOptions
from ..corpora.corpus import ClipId
from ..text.ragged import Ragged
from .artifacts import DATASET_FILE, LISTING_FILE, TABLES_FILE, Artifacts, ids_for, real_place, stage_files
from .hdf5 import open_hdf5, read_columns, write_columns

_EARLIER_KEYS_FILE = "earlier-keys.h5"
_FIRST_WITH_PLAIN_KEYS = 5  # the format
_READ_IN_FULL, _READ_PAST_HEADER = "read in full", "read past its header"


def move_files(artifacts: Artifacts) -> None:
    """Bring the files of earlier artifacts to today's layout. The caller holds their lock."""
    version = _version_of(artifacts)
    if version == FORMAT_VERSION:
        return
    if keys := earlier_keys(artifacts):  # first, since they outlive the shards and the record that tell them
        write_columns(artifacts.root / _EARLIER_KEYS_FILE, {"key": sorted(keys)}, {})
    for dataset_id, record in root_datasets(artifacts).items():
        folder = artifacts.homes / dataset_id
        for name in stage_files(artifacts.root):
            mirror(artifacts.root / name, folder / name)
        with suppress(DamagedArtifact):
            write_columns(folder / LISTING_FILE, listing_columns(artifacts.root), {})
        write_record(folder / DATASET_FILE, record)
    if version:
        record = {key: entry for key, entry in artifacts.last_used().items() if key != "dataset"}
        write_record(artifacts.record_file, record)


def _version_of(artifacts: Artifacts) -> int | None:
    """Return the format of aacpipe.json, or None if there is no such file."""
    if read_record(artifacts.record_file) is None:
        return None
    return int(json.loads(artifacts.record_file.read_bytes())["format_version"])


# Formats 1 to 3 hold one dataset, whose files lie in the root and whose record is a part of aacpipe.json.


def root_datasets(artifacts: Artifacts) -> dict[str, dict[str, Any]]:
    """Return the record of the dataset in the root by its id, or nothing if the datasets have folders."""
    known = artifacts.last_used()
    if "dataset" not in known or artifacts.dataset_folders():
        return {}
    try:
        stored = {"task": CAPTIONING.name, "features": known.get("features", "")} | known["dataset"]
        record = {key: stored[key] for key in ("path", "options", "task", "features")}
        options = build(TableOptions, record["options"], origin=str(artifacts.record_file))
        return {next(ids_for(real_place(Path(record["path"])), options)): record}
    except (KeyError, TypeError) as error:
        raise DamagedArtifact(f"{artifacts.record_file} is damaged. Delete it and run the command again.") from error


def home_of(artifacts: Artifacts, dataset_id: str) -> Path:
    """Return the folder of a dataset's listing, indexes and tables."""
    folder = artifacts.homes / dataset_id
    return artifacts.root if not (folder / DATASET_FILE).exists() and dataset_id in root_datasets(artifacts) else folder


def dataset_homes(artifacts: Artifacts) -> list[Path]:
    """Return the `home_of` each dataset, from the one last used on."""
    return artifacts.dataset_folders() or [artifacts.root for _ in root_datasets(artifacts)]


def listing_columns(home: Path) -> dict[str, Any]:
    """Read a stored listing. Format 4 has no keys, labels or groups, and before it the text tables stand in."""
    lacking: dict[str, Any] = {
        name: [] for name in ("key", "labels", "group", "phrases", "mixed_from", "marks", "passages")
    }
    with suppress(DamagedArtifact):
        return lacking | read_columns(home / LISTING_FILE)[0]
    names = "clip_split", "clip_name", "clip_digest", "caption_text", "clip_captions/values", "clip_captions/offsets"
    splits, clips, digests, captions, *rows = read_columns(home / TABLES_FILE, names)[0].values()
    texts = [json.dumps([captions[caption] for caption in row]) for row in Ragged(*rows)]
    return lacking | {"split": splits, "name": clips, "texts": texts, "digest": digests}


# Columns and entries that later formats added or changed.


def index_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Complete an index. Before format 4 it has no sums, which are then computed from the frames."""
    return {"moments_split": [], "moments": [], "passages": None} | columns


def former_keys(index: Mapping[str, Any]) -> dict[ClipId, str]:
    """Return the keys of unlisted and unusable clips, which format 4 has in its indexes for want of a history."""
    return {(split, name): key for split, name, key in map(json.loads, index.get("former", []))}


def history_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Complete a history. The first ones of format 5 know of no edits."""
    return {"first_digest": [""] * len(columns["name"])} | columns


def table_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Complete text tables. Before format 4, the co-occurrences are a matrix of keywords by words."""
    if (matrix := columns.pop("cooccurrence", None)) is not None:
        rows = Ragged.cut(np.nonzero(matrix)[1], matrix.sum(axis=1))
        columns |= {"cooccurrence/values": rows.values, "cooccurrence/offsets": rows.offsets}
    return {"unknown_words": [], "source_words": []} | columns


def table_record(record: dict[str, Any]) -> dict[str, Any]:
    return {"medium": "audio"} | record


def config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings of self-critical training, which followed the fit up to format 4."""
    training = {key: value for key, value in stored.get("training", {}).items() if not key.startswith("self_critical")}
    return {**stored, "training": training}


def checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Complete a model file or a resume file."""
    lacking: dict[str, Any] = dict.fromkeys(["clip_seconds", "calibration", "guide", "grammar", "detector", "record"])
    lacking |= {"extractor_version": 1, "source_words": [], "labels": {}, "anchor": {}, "examples": []}
    content = lacking | content
    if content["format_version"] == 4 and content["record"] and content["step"] == content["record"]["total_steps"]:
        content["anchor"] = {}  # the weights of such a fine-tuning are pulled back already
    return content


def vocabularies(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete an export's vocabularies.json."""
    members = stored["keywords"]
    lacking: dict[str, Any] = {"source_words": [], "labels": {}, "examples": []}
    return {key: [empty] * len(members) for key, empty in lacking.items()} | stored


def run_record(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what format 4 needed because it scored a fine-tuning after saving it."""
    return {key: value for key, value in stored.items() if key != "effects_of"}


def evaluation(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete a saved evaluation. Up to format 4, SBERT and FENSE read the captions as they were written."""
    return {"is_tokenised": False} | stored


def run_record_holds(stored: Mapping[str, Any], read_resume_file: Callable[[], Mapping[str, Any]]) -> bool:
    """Tell whether a run.json can be trusted. Before format 4 it has no checksum, so it must fit its resume file."""
    if "dataset_id" in stored or not (saved := read_resume_file()):
        return True
    # An encoder may have moved between the two writes.
    places = {"features.kind": "", "features.revision": ""}
    settings = [fingerprint(flatten(config(record["config"])) | places) for record in (stored, saved)]
    return settings[0] == settings[1] and stored["step"] <= saved["step"]


def holds_unguarded(table: Path, rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether a file of predictions has these rows as formats 1 to 4 wrote them, with no guard on formulas."""
    with suppress(OSError, ValueError, csv.Error), table.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file)) == list(map(list, rows))
    return False


# Formats 1 to 4 stored wrong features of some recordings. Such a file gets a key of its own, so that it alone is
# extracted again. Telling which they are is slow, so only files with features from those formats are examined.


def earlier_keys(artifacts: Artifacts) -> set[str]:
    """Return the keys that earlier formats stored features under."""
    keys, version = set[str](), _version_of(artifacts)
    with suppress(DamagedArtifact):
        keys.update(read_columns(artifacts.root / _EARLIER_KEYS_FILE)[0]["key"])
    if version and version >= _FIRST_WITH_PLAIN_KEYS:
        return keys
    for path in artifacts.features.glob("*/shards/*.h5"):
        with suppress(DamagedArtifact), open_hdf5(path) as shard:
            if (version or shard.attrs["format_version"]) < _FIRST_WITH_PLAIN_KEYS:
                keys.update(key.decode() for key in shard["keys"][()])
    return keys


def possible_keys(file_key: str) -> list[str]:
    """Return the key of a file's bytes, and the keys that `mended_key` may make of it."""
    return [file_key, _marked(file_key, _READ_IN_FULL), _marked(file_key, _READ_PAST_HEADER)]


def mended_key(path: Path) -> str:
    """Return the key of a recording's bytes, or another one if an earlier format misread it."""
    try:
        key, mark = key_of_file(path), _mark_of_misreading(path)
    except (OSError, ImportError):  # a machine for training may have no decoder
        return UNREADABLE
    return _marked(key, mark) if key and mark else key


def _marked(key: str, mark: str) -> str:
    return key_of_bytes(f"{key}, {mark}".encode())


def _mark_of_misreading(path: Path) -> str:
    if not (parts := parts_of(path)):
        from ..audio.decoding import needs_more_than_a_header

        return _READ_IN_FULL if needs_more_than_a_header(path) else ""
    if any(map(_was_misread_by_format_4, parts)):
        return _READ_PAST_HEADER
    return _READ_IN_FULL if parts[1:] or _was_misread_by_format_3(parts[0]) else ""


def _was_misread_by_format_4(part: Part) -> bool:
    if part.form == b"fLaC":
        return part.changes_rate or bool(part.header)
    is_past_32_bits = part.form == b"RIFF" and part.actual >= 1 << 32
    return part.actual > part.declared and (part.form not in WAV_FORMS or is_past_32_bits or bool(part.trailer))


def _was_misread_by_format_3(part: Part) -> bool:
    is_stale_rf64 = part.form == b"RF64" and part.actual > part.declared
    is_oddly_tagged = part.trailer and not (part.trailer.rstrip(b" _").isalnum() or part.trailer.startswith(b"ID3"))
    return part.form in WAV_FORMS and bool(is_stale_rf64 or is_oddly_tagged)
