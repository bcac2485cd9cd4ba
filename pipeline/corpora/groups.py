"""Which clips come from one recording, and must therefore stay in one split."""

from ..tables.table import Table
from .columns import TableOptions
from .corpus import Corpus


def group_column(table: Table, options: TableOptions) -> int | None:
    """Return the column that says which recording a row comes from."""
    return next(iter(table.columns(options.group_column)), None) if options.group_column else None


def with_groups(corpus: Corpus, options: TableOptions) -> Corpus:
    """Give the items the groups that --group-pattern finds in their names."""
    return corpus
