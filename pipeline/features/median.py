"""The exact 31-point sliding median of HPSS, as a branch-free network of minima and maxima.

Sixteen neighbouring windows have sixteen values in common. These are sorted once. Each half of the windows then
merges in the further values that it shares and drops those that can no longer be its median, and so on down to
single windows. The network is traced from the plain Python below into vector instructions, a column to a lane.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 31
REACH = WIDTH // 2  # values on each side of a window's centre
_TILE = REACH + 1  # windows that share one sorted core
_LANES = 8

Value = TypeVar("Value")
Order = Callable[[Value, Value], tuple[Value, Value]]


def kernel(signature: str, **options: Any) -> Callable[[Callable], Callable]:
    """Compile on import, so that a parent process fills numba's disk cache before its workers read it."""
    return numba.njit(signature, cache=True, nogil=True, error_model="numpy", **options)


def sliding_median(padded: np.ndarray) -> np.ndarray:
    """Return the median of every 31 consecutive rows: (rows + 30, columns) to (rows, columns), float32."""
    rows, columns = padded.shape[0] - 2 * REACH, padded.shape[1]
    if rows < _TILE or columns < _LANES:
        padded = np.pad(padded, ((0, max(_TILE - rows, 0)), (0, max(_LANES - columns, 0))))
    medians = np.empty((padded.shape[0] - 2 * REACH, padded.shape[1]), np.float32)
    _fill_medians(np.ascontiguousarray(padded, np.float32), medians)
    return np.ascontiguousarray(medians[:rows, :columns])


def _merge(left: Sequence[Value], right: Sequence[Value], order: Order) -> list[Value]:
    """Merge two sorted runs whose lengths are powers of two, by Batcher's odd-even network."""
    if not left or not right:
        return [*left, *right]
    if len(left) == len(right) == 1:
        return list(order(left[0], right[0]))
    evens, odds = _merge(left[::2], right[::2], order), _merge(left[1::2], right[1::2], order)
    pairs = [order(odd, even) for odd, even in zip(odds, evens[1:], strict=False)]
    return [evens[0], *(value for pair in pairs for value in pair), *odds[len(pairs) :], *evens[len(pairs) + 1 :]]


def _tile_medians(values: Sequence[Value], order: Order) -> list[Value]:
    """Return the medians of the 16 windows in 46 values, using only `order(a, b) -> (smaller, larger)`."""

    @cache
    def sorted_run(start: int, length: int) -> list[Value]:
        if length == 1:
            return [values[start]]
        half = length // 2
        return _merge(sorted_run(start, half), sorted_run(start + half, half), order)

    def narrow(first: int, candidates: list[Value]) -> list[Value]:
        # There are as many candidates as windows, which start at `first`.
        if len(candidates) == 1:
            return candidates
        half = len(candidates) // 2
        earlier = _merge(candidates, sorted_run(first + half - 1, half), order)
        later = _merge(candidates, sorted_run(first + WIDTH, half), order)
        return narrow(first, earlier[half:-half]) + narrow(first + half, later[half:-half])

    return narrow(0, sorted_run(_TILE - 1, _TILE))


@intrinsic
def _fill_tile(_: Any, padded: Any, medians: Any, offset: Any, row_length: Any) -> tuple[Any, Callable]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
        start, stride = arguments[2:]
        vector = ir.VectorType(ir.FloatType(), _LANES)

        def address(array: Any, row: int) -> Any:
            index = builder.add(start, builder.mul(stride, stride.type(row)))
            return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())

        def order(a: Any, b: Any) -> tuple[Any, Any]:
            less, greater = builder.fcmp_ordered("<", a, b), builder.fcmp_ordered(">", a, b)
            return builder.select(less, a, b), builder.select(greater, a, b)

        values = [builder.load(address(source, row), align=4) for row in range(_TILE + 2 * REACH)]
        for row, median in enumerate(_tile_medians(values, order)):  # LLVM drops the comparisons that go unused
            builder.store(median, address(target, row), align=4)

    return types.void(padded, medians, types.intp, types.intp), generate


@kernel("void(float32[:, ::1], float32[:, ::1])")
def _fill_medians(padded: np.ndarray, medians: np.ndarray) -> None:
    rows, columns = medians.shape
    for row in range(0, rows, _TILE):
        for column in range(0, columns, _LANES):
            # The last tile in each direction overlaps its neighbour, so none reaches outside.
            offset = min(row, rows - _TILE) * columns + min(column, columns - _LANES)
            _fill_tile(padded, medians, offset, columns)  # type: ignore[call-arg]
