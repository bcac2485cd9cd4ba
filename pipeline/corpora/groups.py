"""The groups that a dataset states, by a column or by --group-pattern: clips that must stay in one split."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..base.errors import AacpipeError, suggestion
from ..base.wording import counted
from ..tables.table import Table, column_key
from .columns import ColumnNotFoundError, Columns, TableOptions
from .corpus import Corpus, Finding, Item
from .names import name_key
from .splits import split_roles
from .times import without_span

log = logging.getLogger(__name__)

SHARED_RECORDING = "shared recording"
FEWEST_GROUPS = 3  # that a label must have, to spare one

# Patterns for `column_key`s.
_FOLD = "(cv|k)?fold(id|idx|index|no|num|number)?"
_RECORDING = (
    "(src|source|orig|original|parent)(id|(file|recording|audio|video|clip)(id|name|path)?)"
    "|(fs|freesound|xc|yt|youtube|video|rec|session|group)id|(recording|tape)(id|name)?"
)
_NO_VALUE = ("", "-", "?", "na", "n/a", "nan", "none", "null", "unknown")
_MOST_ASTRAY = 0.1  # the share of rows on which folds may disagree with recordings or splits


def group_column(table: Table, options: TableOptions) -> int | None:
    """Return the column that the user names, or else that of folds that keep recordings whole, or of recordings."""
    if title := options.group_column:
        if not table.columns(title):
            advice = suggestion(title, table.header)
            raise ColumnNotFoundError(f"{table.path} has no column '{title}' (--group-column). {advice}")
        return table.columns(title)[0]
    folds, recordings = (
        [column for column, title in enumerate(table.header) if re.fullmatch(pattern, column_key(title))]
        for pattern in (_FOLD, _RECORDING)
    )
    if options.group_pattern or not (folds or recordings):
        return None
    columns = Columns(table, options)
    with suppress(AacpipeError):  # some layouts find their names in another way
        recordings = sorted(set(recordings) - {columns.name()})
    counts = {column: len(set(table.cells(column))) for column in (*folds, *recordings)}
    recordings.sort(key=lambda column: (counts[column] < FEWEST_GROUPS, counts[column]))  # the largest groups first
    split = columns.split()
    for fold in folds:
        nested = [(column, fold) for column in recordings[:1] if counts[column] >= FEWEST_GROUPS]
        nested += [(fold, split)] if split is not None and recordings else []
        if counts[fold] >= FEWEST_GROUPS and all(_lies_within(table, *pair) for pair in nested):
            return fold
    return next(iter(recordings or folds), None)


def _lies_within(table: Table, inner: int, outer: int) -> bool:
    """Whether the rows that agree in one column nearly all agree in the other too."""
    pairs = Counter((cells[inner], cells[outer]) for _, cells in table.rows if cells[inner].lower() not in _NO_VALUE)
    agreeing = {value: count for (value, _), count in reversed(pairs.most_common())}
    return sum(agreeing.values()) >= (1 - _MOST_ASTRAY) * pairs.total()


def with_groups(corpus: Corpus, options: TableOptions) -> Corpus:
    """Settle the items' groups, and report those that lie in two splits. A column of no use is left out."""
    if options.group_column and options.group_pattern:
        raise AacpipeError("Give either --group-column or --group-pattern, not both.")
    if options.group_pattern:
        corpus = _by_pattern(corpus, options.group_pattern)
    elif options.group_column and not corpus.grouped_by:
        raise AacpipeError(
            f"--group-column is for a table of captions or labels, not for {corpus.path} ({corpus.layout}). "
            "Say which part of a name is the recording with --group-pattern."
        )
    if not corpus.grouped_by:
        return corpus
    groups = {item.group for item in corpus.items}
    blanks = {group for group in groups if group.lower() in _NO_VALUE}
    if blanks - {""}:
        corpus = _regrouped(corpus, lambda item: "" if item.group in blanks else item.group)
    is_asked_for = bool(options.group_column or options.group_pattern)
    if len(groups - blanks) > 1:
        shared = list(_in_several_splits(corpus))
        if shared and not is_asked_for and "fold" in corpus.grouped_by.lower():  # each split numbers its own folds
            corpus = _regrouped(corpus, lambda item: item.group and f"{item.split} {item.group}")
        else:
            corpus = corpus.with_findings(shared)
        if is_asked_for or _can_spare_one(corpus):
            return corpus
    if is_asked_for:
        log.warning("Names decide the groups, since %s tells no two clips apart.", corpus.grouped_by)
    return replace(_regrouped(corpus, lambda item: ""), grouped_by="")


def _regrouped(corpus: Corpus, group_of: Callable[[Item], str]) -> Corpus:
    return replace(corpus, items=tuple(replace(item, group=group_of(item)) for item in corpus.items))


def _by_pattern(corpus: Corpus, text: str) -> Corpus:
    """Group by what a pattern captures in a file's own name, or else in its name with the folders."""
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise AacpipeError(
            f"--group-pattern '{text}' is no regular expression: {error}. "
            r"For 101415-3-0-2.wav, '^(\d+)-' captures the recording 101415."
        ) from error

    def captured(item: Item) -> str:
        name = name_key(without_span(item.name))
        match = ("/" not in text and pattern.search(name.rpartition("/")[2])) or pattern.search(name)
        return "-".join(filter(None, match.groups() or [match[0]])) if match else ""

    corpus = _regrouped(corpus, captured)
    unmatched = [item.name for item in corpus.items if not item.group]
    if len(unmatched) == len(corpus.items):
        raise AacpipeError(
            f"--group-pattern '{text}' captures nothing in any name of {corpus.path}, such as '{unmatched[0]}'. "
            "Put parentheses around the part that names the recording, and single quotes around the pattern."
        )
    if unmatched:
        message = "--group-pattern captures nothing in %s, such as '%s'. Those are grouped as if it were not given."
        log.warning(message, counted(len(unmatched), "name"), unmatched[0])
    return replace(corpus, grouped_by=f"the pattern '{text}'")


def _in_several_splits(corpus: Corpus) -> Iterator[Finding]:
    firsts: dict[str, dict[str, str]] = defaultdict(dict)  # the first name of each group, by split
    for item in corpus.items:
        firsts[item.group].setdefault(item.split, item.name)
    for group, names in firsts.items():
        first, *others = names
        for split in others if group else ():
            detail = f"{corpus.grouped_by} gives '{group}' for {first}/{names[first]} too"
            yield Finding(SHARED_RECORDING, split, names[split], detail)


def _can_spare_one(corpus: Corpus) -> bool:
    """Whether some group has several clips, and some label of the training split has enough groups to spare one."""
    training = split_roles({item.split for item in corpus.items}).training
    grouped = [item for item in corpus.items if item.group and training in (None, item.split)]
    has_classes = 2 * len({item.labels for item in grouped}) <= len(grouped)  # and not a sentence for each clip
    pairs = {(label, item.group) for item in grouped for label in (has_classes and item.labels) or [""]}
    most = max(Counter(label for label, _ in pairs).values(), default=0)
    groups = [item.group for item in corpus.items if item.group]
    return most >= FEWEST_GROUPS and len(set(groups)) < len(groups)
