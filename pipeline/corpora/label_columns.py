"""Labels that take more than one column: a genus and a species, a column for each label, or a probability."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..base.errors import AacpipeError
from ..base.wording import counted
from ..tables.table import Row, Table, column_key
from .clips import ClipTable
from .columns import Columns, is_usual_column
from .corpus import Finding, passed_over
from .labels import NO_CALL, is_absence
from .times import seconds_in

Source = TypeVar("Source", bound=ClipTable)

_MARKS = {  # whether a sound is present
    **dict.fromkeys(("pos", "present", "1", "1.0", "1,0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("neg", "absent", "0", "0.0", "0,0", "false", "no", "n"), False),
    **dict.fromkeys(("unk", "unknown", "?", "-1", "-1.0", "na", "nan", ""), None),
}
_SURE_MARKS = {"pos", "neg", "unk", "present", "absent"}
_NO_SOUND = re.compile(
    r"|.*(verified|checked|reviewed|predicted)|score.*|channels?|fold|take|index|unnamed\d+|duration|test|val(id.*)?"
)
_COUNTS_OR_IDENTIFIES = re.compile(r"[\W_](id|number|count)$", re.IGNORECASE)
_SMALLEST_GRID = 6  # a few detections may fill a smaller one by chance
_LIKELY, _NEVER_DETECTED = 0.5, 0.1  # a detector reports nothing as unlikely as the second


def with_full_labels(columns: Columns, label: int) -> Table:
    """Put its genus before each species' epithet, and a tool's own identification where a person gave none."""
    table, key = columns.table, column_key(columns.table.header[label])
    genus, automatic = columns.matching(["genus|gen"]), columns.matching(["autoid", "top1match"])
    if columns.options.label_column:
        return table
    if key == "manualid" and automatic:
        labels = [cells[label].strip() or cells[automatic[0]] for _, cells in table.rows]
    elif key in ("species", "sp", "specificepithet") and genus:
        pairs = [(cells[genus[0]].strip(), cells[label].strip()) for _, cells in table.rows]
        is_shared = len({pair for pair in pairs if all(pair)}) > len({species for _, species in pairs if species})
        labels = [_binomial(*pair) if is_shared or pair[1].islower() else pair[1] for pair in pairs]
    else:
        return table
    rows = zip(table.rows, labels, strict=True)
    return replace(table, rows=[(at, [*cells[:label], text, *cells[label + 1 :]]) for (at, cells), text in rows])


def _binomial(genus: str, species: str) -> str:
    is_whole = re.split("[ _]", species.lower())[0] == genus.lower() != species.lower()  # but there is Pica pica
    return species if is_whole or not species else f"{genus} {species}".strip()


def from_marks(columns: Columns, *, is_timed: bool) -> Table | None:
    """Read a column for each label, with marks such as POS or 1. The result has a row for each, and ends in "label"."""
    table, rows = columns.table, list[Row]()
    if not (marked := _columns_of_marks(columns)):
        return None
    for number, cells in table.rows:
        try:
            present = {table.header[column]: _MARKS[cells[column].strip().lower()] for column in marked}
        except KeyError as error:
            raise AacpipeError(
                f"{table.where(number)}: {error} does not say whether a sound is present. Write POS or 1, or NEG or 0."
            ) from None
        labels = [label for label in present if present[label]]
        is_known = is_timed or None not in present.values()  # a stretch without a label is no clip either way
        rows += ((number, [*cells, label]) for label in labels or [NO_CALL if is_known else ""])
    return replace(table, header=(*table.header, "label"), rows=rows)


def _columns_of_marks(columns: Columns) -> list[int]:
    table, words = columns.table, {}
    for column, title in enumerate(table.header):
        key = column_key(title)
        is_other = is_usual_column(key) or _NO_SOUND.fullmatch(key) or _COUNTS_OR_IDENTIFIES.search(title)
        if not (is_other or title in columns.options.named_columns):
            words[column] = Counter(filter(None, (cell.strip().lower() for cell in table.cells(column))))

    def is_marked(counts: Counter[str]) -> bool:
        if counts.keys() <= _MARKS.keys():
            return bool(counts)
        has_both = {True, False} <= set(map(_MARKS.get, counts))  # then a slip must not hide the column
        return has_both and 2 * sum(counts[mark] for mark in _MARKS) > counts.total()

    marked = [column for column in words if is_marked(words[column])]
    # A few columns of 0 and 1 among other facts are flags, such as "stereo".
    are_most = 2 * len(marked) > max(sum(map(bool, words.values())), 2)
    return [column for column in marked if are_most or not _SURE_MARKS.isdisjoint(words[column])]


def may_be_flags(columns: Columns) -> bool:
    """Whether a table's marks are only such as 0 and 1, which may as well say "downloaded" or "keep"."""
    return _SURE_MARKS.isdisjoint(cell.strip().lower() for cell in columns.table.cells(*_columns_of_marks(columns)))


def probability_in(cell: str) -> float | None:
    number = _MARKS[word] if (word := cell.strip().lower()) in _MARKS else seconds_in(cell)
    return float(number) if number is not None and number <= 1 else None


def holds_probabilities(table: Table, column: int) -> bool:
    """Whether most of a column's cells are probabilities, and none is a greater number."""
    cells = Counter(filter(str.strip, table.cells(column)))
    others = [cell for cell in cells if probability_in(cell) is None]
    return 2 * sum(map(cells.__getitem__, others)) < cells.total() and not any(map(seconds_in, others))


def probability_column(columns: Columns, *, is_row_a_label: bool = True) -> int | None:
    """Return the column that says how likely a row's label is. Where a row is a clip, a score may be its quality."""
    scores = ["conf(idence)?(score)?|prob(ability)?|score|softlabel"] if is_row_a_label else []
    candidates = columns.matching(["(is)?present|presence", *scores])
    return next((column for column in candidates if holds_probabilities(columns.table, column)), None)


def without_unlikely(sources: Sequence[Source]) -> tuple[list[Source], list[Finding]]:
    """Mark the labels with a probability under 0.5 as absent, if the tables also list sounds that are not there.

    A detector lists only what it has found, however unsure it is, so its rows are all kept.
    """
    probabilities = {
        (place, index): probability
        for place, source in enumerate(sources)
        if source.probability is not None
        for index, (_, cells) in enumerate(source.table.rows)
        if (probability := probability_in(cells[source.probability])) is not None
        and not is_absence(cells[source.labels[0]])
    }
    if not (unlikely := [row for row, probability in probabilities.items() if probability < _LIKELY]):
        return list(sources), []
    lists_absent = min(probabilities.values()) < _NEVER_DETECTED or _is_grid(sources[unlikely[0][0]])
    if not lists_absent or len(unlikely) == len(probabilities):
        why = (
            f"they seem to be a detector's, so {counted(len(unlikely), 'label')} with one under {_LIKELY} will be used"
        )
        what = f"the probabilities in {sources[unlikely[0][0]].table.path}"
        return list(sources), [passed_over(what, f"{why}. Delete the rows that you do not trust")]
    copies = [replace(source, table=replace(source.table, rows=source.table.rows[:])) for source in sources]
    for place, index in unlikely:
        (number, cells), label = copies[place].table.rows[index], copies[place].labels[0]
        copies[place].table.rows[index] = number, [*cells[:label], NO_CALL, *cells[label + 1 :]]
    return copies, []


def _is_grid(source: ClipTable) -> bool:
    """Whether each of several clips has a row for each of several labels."""
    times = (source.times.start, source.times.end) if source.times else ()
    pairs = {
        (tuple(cells[at] for at in (source.name, *times)), cells[source.labels[0]]) for _, cells in source.table.rows
    }
    clips, labels = (len(set(part)) for part in zip(*pairs, strict=True))
    return min(clips, labels) > 1 and len(pairs) == clips * labels >= _SMALLEST_GRID
