"""Rows of eight numbers as `Lanes`, and the way between them and a matrix that runs the other way.

Rows lie one after another in a flat array, so that their spacing is known when compiling. A tile is flat too,
and holds `LANES` numbers for each of the eight lanes. Transposed, it is `LANES` rows.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from jsdm.numerics.lanes import LANES, Lanes
from jsdm.numerics.simd import step

WIDTH = 8
_PARTS = LANES // WIDTH


def _address(context: Any, builder: Any, kind: Any, rows: Any, row: Any) -> Any:
    pointer = context.get_value_type(Lanes(kind.dtype, WIDTH)).as_pointer()
    return builder.gep(builder.bitcast(context.make_array(kind)(context, builder, rows).data, pointer), [row])


def _get(_context: Any, rows: Any, row: Any) -> Any:
    """`get(rows, row)` gives one row."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, rows, *arguments), align=4)

    return Lanes(rows.dtype, WIDTH)(rows, numba.intp), emit


def _put(_context: Any, rows: Any, row: Any, values: Any) -> Any:
    """`put(rows, row, values)` is the reverse of `get`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, rows, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return numba.void(rows, numba.intp, Lanes(rows.dtype, WIDTH)), emit


def _transpose(_context: Any, source: Any, first: Any, gap: Any, target: Any, to: Any, to_gap: Any) -> Any:
    """Transpose eight rows of `source`, `gap` apart from the `first` on, into rows of `target`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def addresses(array: Any, first: Any, gap: Any) -> list[Any]:
            numbers = [builder.add(first, builder.mul(gap, gap.type(row))) for row in range(WIDTH)]
            return [_address(context, builder, source, array, row) for row in numbers]

        def swapped(rows: list[Any], row: int, bit: int) -> Any:
            """A row, once this bit of every number's row has changed places with that of its lane."""
            lanes = [(lane & ~bit) + (row & bit) + (WIDTH if lane & bit else 0) for lane in range(WIDTH)]
            picks = ir.VectorType(ir.IntType(32), WIDTH)(lanes)
            return builder.shuffle_vector(rows[row & ~bit], rows[row | bit], picks)

        rows = [builder.load(address, align=4) for address in addresses(*arguments[:3])]
        for bit in 1, 2, 4:
            rows = [swapped(rows, row, bit) for row in range(WIDTH)]
        for row, address in zip(rows, addresses(*arguments[3:]), strict=True):
            builder.store(row, address, align=4)
        return context.get_dummy_value()

    return numba.void(source, numba.intp, numba.intp, source, numba.intp, numba.intp), emit


get: Callable[..., Any] = intrinsic(_get)
put: Callable[..., None] = intrinsic(_put)
_square: Callable[..., None] = intrinsic(_transpose)


@step
def zero_rows(count: int, dtype: Any) -> np.ndarray:
    """At least this many rows of zeros, starting on a cache line."""
    room = np.zeros(count * WIDTH + 16, dtype)
    return room[(64 - np.intp(room.ctypes.data) % 64) // room.itemsize :]


@step
def tile_to_rows(tiles: np.ndarray, tile: int, rows: np.ndarray, first: int, gap: int) -> None:
    """Transpose a tile into rows that are `gap` apart from the `first` on."""
    for part in range(_PARTS):
        _square(tiles, tile * LANES + part, _PARTS, rows, first + part * WIDTH * gap, gap)


@step
def read_columns(
    matrix: np.ndarray, start: int, tile: np.ndarray, rows: np.ndarray, first: int, gap: int
) -> None:
    """Make rows of up to `LANES` columns of a short matrix, from `start` on, by way of a tile."""
    for lane in range(len(matrix)):
        for at in range(min(LANES, matrix.shape[1] - start)):
            tile[lane * LANES + at] = matrix[lane, np.uint64(start + at)]
    tile_to_rows(tile, 0, rows, first, gap)


@step
def write_columns(matrix: np.ndarray, start: int, tile: np.ndarray, rows: np.ndarray) -> None:
    """The reverse of `read_columns`, from the first `LANES` rows."""
    for part in range(_PARTS):
        _square(rows, part * WIDTH, 1, tile, part, _PARTS)
    for lane in range(len(matrix)):
        for at in range(min(LANES, matrix.shape[1] - start)):
            matrix[lane, np.uint64(start + at)] = tile[lane * LANES + at]
