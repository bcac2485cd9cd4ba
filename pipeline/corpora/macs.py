"""MACS: one YAML file, with several people's sentences and tags for each clip."""

import json
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError
from ..tables.table import Row, Table
from ..tables.text_files import decode, read_bytes

MACS_SUFFIXES = (".yaml", ".yml")

_MAX_DEPTH = 20
_LINE = 0  # the key under which a mapping keeps its line; the file's own keys are all text
_SHAPE = "files: [{filename, annotations: [{sentence, tags}]}]"


def read_macs(path: Path) -> Table:
    """Return the annotations as a table of one row a caption."""
    text, assumed = decode(path, read_bytes(path))
    rows: list[Row] = []
    line = 1
    try:
        for file in _load(path, text)["files"]:
            line = file[_LINE]
            for annotation in file["annotations"] or [{}]:
                tags = annotation.get("tags", "")
                cells = [file["filename"], annotation.get("annotator_id", ""), annotation.get("sentence", "")]
                if not all(isinstance(cell, str) for cell in (*cells, *tags)):
                    raise TypeError
                cells.append(tags if isinstance(tags, str) else json.dumps(tags))
                rows.append((annotation.get(_LINE, line), cells))
    except (AttributeError, LookupError, TypeError) as error:
        raise AacpipeError(f"{path}, line {line}: this is not laid out as MACS is. It should read {_SHAPE}.") from error
    return Table(path, ("file_name", "annotator_id", "caption", "tags"), rows, encoding_assumed=assumed)


def _load(path: Path, text: str) -> Any:
    """Build the document from parser events: unlike `yaml.load` this keeps lines, and `no` and `007` stay text."""
    import yaml

    stack: list[tuple[Any, list[Any]]] = [(None, [])]
    anchored: dict[str, Any] = {}
    try:
        for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, []))
                if len(stack) > _MAX_DEPTH:
                    raise TypeError
                continue
            if isinstance(event, yaml.ScalarEvent):
                value: Any = "" if not event.style and event.value in ("null", "~") else event.value
            elif isinstance(event, yaml.AliasEvent):
                value = anchored[event.anchor]
            elif isinstance(event, yaml.CollectionEndEvent):
                event, value = stack.pop()
                if isinstance(event, yaml.MappingStartEvent):
                    value = {_LINE: event.start_mark.line + 1, **dict(zip(value[::2], value[1::2], strict=True))}
            else:
                continue
            anchored[event.anchor] = value
            stack[-1][1].append(value)
    except yaml.YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise AacpipeError(f"{path}{line}: not valid YAML ({problem}). Mend it, or download the file again.") from error
    return stack[0][1][0]
