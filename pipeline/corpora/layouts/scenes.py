"""The folder that `compose` writes: a table of captions, and a manifest with each scene's labels and times."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..corpus import Corpus, Item, Mark
from ..discovery import Location
from . import tables

MANIFEST_FILE, TABLE_FILE, PHRASES_FILE = "manifest.json", "captions.csv", "phrases.csv"
ABOUT = "Scenes mixed by `aacpipe compose`. Their captions come from templates, and were not written by people."


class _Manifest(NamedTuple):
    labels: dict[str, tuple[str, ...]]  # of each scene, by its name
    phrases: dict[str, tuple[str, ...]]  # of each label
    mixed_from: list[str]
    marks: dict[str, list[Mark]]  # of each scene that has them


def recognise(location: Location) -> _Manifest | None:
    if location.path not in (location.root, location.root / TABLE_FILE) or location.options.label_column:
        return None
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):  # someone else's file
        stored = json.loads((location.root / MANIFEST_FILE).read_bytes())
        if stored["about"] == ABOUT and (location.root / TABLE_FILE).exists():
            scenes = stored["scenes"] if stored.get("has_classes", True) else []
            labels = {
                scene["file_name"]: tuple(str(label) for sound in scene["sounds"] for label in sound["labels"])
                for scene in scenes
            }
            marks = {
                scene["file_name"]: [Mark(float(start), float(end), str(label)) for start, end, label in scene["marks"]]
                for scene in scenes
                if "marks" in scene
            }
            phrases = {label: tuple(map(str, texts)) for label, texts in stored.get("phrases", {}).items()}
            return _Manifest(labels, phrases, list(map(str, stored.get("training_sounds", ()))), marks)
    return None


def read(location: Location, manifest: _Manifest) -> Corpus:
    def labelled(item: Item) -> Item:
        if item.name not in manifest.labels:  # the user has added it, or its sounds have only captions
            return item
        labels = tuple(dict.fromkeys(manifest.labels[item.name]))
        return replace(item, labels=labels, holds_none=not labels)

    location.table_files = [file for file in location.table_files if file != location.root / PHRASES_FILE]
    table = replace(location, path=location.root / TABLE_FILE)
    corpus = tables.read(location, tables.recognise(location) or tables.recognise(table))
    items = tuple(map(labelled, corpus.items))
    marks = {(item.split, item.name): manifest.marks[item.name] for item in items if item.name in manifest.marks}
    return replace(corpus, items=items, phrases=manifest.phrases, mixed_from=manifest.mixed_from, marks=marks)
