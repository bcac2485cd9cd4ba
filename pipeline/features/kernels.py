"""What the compiled parts of the features share: numba's options, vectors of floats, and a transposition."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8  # floats in a vector


def kernel(signature: str, **options: Any) -> Callable[[Callable], Callable]:
    """Compile on import, so that a parent process fills numba's disk cache before its workers read it."""
    return numba.njit(signature, cache=True, nogil=True, error_model="numpy", **options)


def vector_at(builder: Any, data: Any, start: Any, stride: Any, row: int) -> Any:
    """Return LLVM's pointer to the vector that lies `row` strides after the place `start` of an array's data."""
    index = builder.add(start, builder.mul(stride, stride.type(row)))
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(ir.FloatType(), LANES).as_pointer())


@intrinsic
def _transpose_tile(_: Any, source: Any, target: Any, row: Any, column: Any) -> tuple[Any, Callable]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1))
        (row, column), (rows, columns) = arguments[2:], (builder.extract_value(source.shape, axis) for axis in (0, 1))
        start = builder.add(builder.mul(row, columns), column)
        lines = [builder.load(vector_at(builder, source.data, start, columns, line), align=4) for line in range(LANES)]
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        halves = [ir.VectorType(ir.IntType(32), LANES)(half) for half in (zipped[:LANES], zipped[LANES:])]
        for _ in range(LANES.bit_length() - 1):  # each round interleaves the upper lines with the lower ones
            pairs = zip(lines[: LANES // 2], lines[LANES // 2 :], strict=True)
            lines = [builder.shuffle_vector(upper, lower, half) for upper, lower in pairs for half in halves]
        start = builder.add(builder.mul(column, rows), row)
        for line, vector in enumerate(lines):
            builder.store(vector, vector_at(builder, target.data, start, rows, line), align=4)

    return types.void(source, target, types.intp, types.intp), generate


@kernel("void(float32[:, ::1], float32[:, ::1])")
def transpose(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` with the transpose of `source`, several times as fast as numpy copies one."""
    rows, columns = source.shape
    if min(rows, columns) < LANES:
        for row in range(rows):
            for column in range(columns):
                target[column, row] = source[row, column]
        return
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            # The last tile in each direction overlaps its neighbour, so none reaches outside.
            top, left = min(row, rows - LANES), min(column, columns - LANES)
            _transpose_tile(source, target, top, left)  # type: ignore[call-arg]
