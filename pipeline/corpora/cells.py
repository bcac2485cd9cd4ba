"""The texts in a cell, which JSON, pandas and labelling tools may have filled with a list or with objects."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_STRUCTURE = re.compile(r"""[\[\s]*(\[\s*(["'\]]|null\b|None\b)|\{\s*["'}])""")
_CAPTION_KEYS = ("caption", "captions", "text", "raw", "sentence", "description", "transcription", "transcript")
_KEYWORD_KEYS = ("keyword", "tag", "label", "name", "text")
_WRAPPERS = ("result", "value")  # Label Studio's


class UnknownStructure(Exception):
    """A cell holds data, and it is not clear which of it is the text."""


def cell_values(cell: str, keys: Sequence[str] = _CAPTION_KEYS) -> Sequence[str]:
    """A cell that only looks like the start of a structure, such as "[music] plays", is text."""
    if _STRUCTURE.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return _texts_in(parse(cell), keys)
    return (cell,)


def split_keywords(cell: str) -> Sequence[str]:
    """Split a list, or text at semicolons if it has any, since a keyword may then hold a comma."""
    if _STRUCTURE.match(cell):
        return cell_values(cell, _KEYWORD_KEYS)
    return cell.split(";") if ";" in cell else re.split("[,|\n]", cell)


def _texts_in(value: Any, keys: Sequence[str]) -> list[str]:
    if isinstance(value, str | None):
        return [value or ""]
    if isinstance(value, list) and not any(isinstance(each, list) for each in value):  # those would be tokens
        return [text for each in value for text in _texts_in(each, keys)]
    if isinstance(value, dict):
        if value.get("was_cancelled") or ("value" in value and value.get("type", "textarea") != "textarea"):
            return []  # Label Studio's skipped tasks, and its answers that are no text
        if key := next((key for key in (*keys, *_WRAPPERS) if key in value), None):
            return _texts_in(value[key], keys)
        raise UnknownStructure(
            f"an object with the keys {', '.join(map(str, value))[:200]}" if value else "an empty object"
        )
    raise UnknownStructure("a list of lists" if isinstance(value, list) else f"the value {value!r}")
