"""Rows of different lengths in two arrays, so that work on all of them needs no loop in Python."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """A list of arrays, in which row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any] | np.ndarray], dtype: type) -> Self:
        rows = list(rows)
        return cls.cut(np.fromiter(chain.from_iterable(rows), dtype), list(map(len, rows)))

    @classmethod
    def cut(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))

    @classmethod
    def of_cells(cls, rows: np.ndarray, columns: np.ndarray, count: int) -> Self:
        """Make a sparse table of `count` rows, each of which lists its columns once and in order."""
        cells = np.sort(_cells(rows, columns))
        cells = cells[np.diff(cells, prepend=-1) != 0]
        return cls.cut(cells.astype(np.int32), np.bincount(cells >> 32, minlength=count))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def holding(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

    def where(self, is_kept: np.ndarray) -> Self:
        """Select rows."""
        return self.cut(self.values[np.repeat(is_kept, self.lengths)], self.lengths[is_kept])

    def merged(self, runs: "Ragged") -> Self:
        """Join consecutive rows into one for each of `runs`, which lists their numbers."""
        return replace(self, offsets=self.offsets[runs.offsets])

    def expanded(self, table: "Ragged") -> Self:
        """Replace each value by that row of `table`."""
        lengths = table.lengths[self.values]
        ends = self.cut(lengths, lengths).offsets
        places = np.repeat(table.offsets[self.values] - ends[:-1], lengths) + np.arange(ends[-1])
        return replace(self, values=table.values[places], offsets=ends[self.offsets])

    def distinct(self) -> Self:
        """Return each row's values once and in order, less the negative ones."""
        return self.of_cells(self.rows[self.values >= 0], self.values[self.values >= 0], len(self))

    def sums(self) -> np.ndarray:
        return np.bincount(self.rows, self.values, len(self))

    def totals_of_equals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return for each value how often its row holds it, or the sum of the `weights` of those places."""
        cell = np.unique(_cells(self.rows, self.values), return_inverse=True)[1]
        return np.bincount(cell, weights)[cell]


def _cells(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows.astype(np.int64) << 32 | columns
