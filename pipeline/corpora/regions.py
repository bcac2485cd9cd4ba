"""Stretches that are nested in a cell, as Label Studio exports its regions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..base.errors import AacpipeError
from ..tables.table import Table
from .clips import texts_at
from .columns import Columns
from .times import time_columns

_Regions = dict[tuple[str, str], tuple[list[str], list[str]]]  # the texts and the labels, by start and end


def with_row_for_each_region(columns: Columns) -> Table:
    """Give each region in the column of captions or labels a row with its times. Other tables stay as they are."""
    table, captions, labels = columns.table, list[int](), list[int]()
    with suppress(AacpipeError):  # whoever reads the table's clips reports that
        labels = columns.labels() or columns.matching(["events|regions|segments"])
        captions = columns.captions()
    column = next((at for at in (*captions, *labels) if any('"end"' in cell for cell in table.cells(at))), None)
    if column is None or time_columns(table):
        return table
    try:
        regions = [_regions_in(cell) for cell in table.cells(column)]
    except (ValueError, TypeError, AttributeError, RecursionError):  # it is text, or of another shape
        return table
    if captions and column not in captions:  # the short export lists the regions' texts in a column of their own
        texts = [list(filter(None, texts_at(table, *row, captions[0]))) for row in table.rows]
        if list(map(len, texts)) != list(map(len, regions)) or max(map(len, texts)) < 2:
            return table
        for of_row, captioned in zip(regions, texts, strict=True):
            for (region_texts, _), text in zip(of_row.values(), captioned, strict=True):
                region_texts.append(text)
    has_captions = any(texts for of_row in regions for texts, _ in of_row.values())
    starts = (start for of_row in regions for (start, _), (texts, _) in of_row.items() if texts or not has_captions)
    if not any(starts):
        return table  # its captions are of whole files
    titles = ["caption", "label"] if has_captions else ["label"]
    if table.header[column] in columns.options.named_columns:
        titles[0] = table.header[column]
    kept = [at for at in range(len(table.header)) if at not in (column, *captions)]
    rows = [
        (number, [*times, *map(json.dumps, values[-len(titles) :]), *(cells[at] for at in kept)])
        for (number, cells), of_row in zip(table.rows, regions, strict=True)
        for times, values in (of_row or {("", ""): ([], [])}).items()
    ]
    return replace(table, header=("start", "end", *titles, *(table.header[at] for at in kept)), rows=rows)


def _regions_in(cell: str) -> _Regions:
    regions: _Regions = defaultdict(lambda: ([], []))
    for value in _values(json.loads(cell.strip() or "[]", parse_int=str, parse_float=str)):
        texts, labels = _listed(value, "text", "caption"), _listed(value, "labels", "label")
        if texts or labels or "start" in value:
            region = regions[str(value.get("start") or ""), str(value.get("end") or "")]
            region[0].extend(texts)
            region[1].extend(labels)
    return regions


def _values(nested: Any) -> Iterator[dict[str, Any]]:
    """Yield the innermost objects, less those of a task that was skipped."""
    for part in nested if isinstance(nested, list) else [nested]:
        if not part.get("was_cancelled"):
            inner = part.get("result", part.get("value"))
            yield from _values(inner) if isinstance(inner, list | dict) else [part]


def _listed(value: dict[str, Any], *keys: str) -> list[str]:
    found: Any = next(filter(None, map(value.get, keys)), [])
    return found if isinstance(found, list) else [found]
