"""Single-precision products of small or thin matrices.

BLAS is made for large square ones, and on a likelihood's shapes takes up to twice as long. Here a tile of the
product stays in the vector registers, and only the second matrix is copied, panel by panel.
Each sum is taken in order, so the result does not depend on the tiles or on where the arrays lie.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from jsdm.numerics.jit import compiled, inlined

_WIDE = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features())  # type: ignore[attr-defined]
_ROWS, _VECTOR = (8, 16) if _WIDE else (6, 8)  # a tile is two vectors wide
_PANEL = 2 * _VECTOR
_INDEX, _ALIGNED = ir.IntType(64), ir.IntType(32)(4)


def _spread(builder: Any, value: Any, width: int) -> Any:
    empty = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def _lesser(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.icmp_signed("<", x, y), x, y)


class _Matrix:
    """Emits loads and stores of a matrix's rows, `width` columns at a time."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, width: int) -> None:
        self._place = (context, builder, kind, array := context.make_array(kind)(context, builder, value))
        self._builder, self.shape = builder, cgutils.unpack_tuple(builder, array.shape)
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), width)
        self._suffix = f"v{width}f{kind.dtype.bitwidth}.p0"

    def pointer(self, row: Any, column: Any) -> Any:
        return cgutils.get_item_pointer(*self._place, [row, column])

    def load(self, row: Any, column: Any, *, masked: bool = False) -> Any:
        """With `masked`, columns beyond the last are 0."""
        address = self._builder.bitcast(self.pointer(row, column), self.vector.as_pointer())
        if masked:
            return self._masked("load", self.vector, address, _ALIGNED, self._mask(column), self.vector(None))
        return self._builder.load(address, align=4)

    def store(self, row: Any, column: Any, values: Any, *, masked: bool = False) -> None:
        """With `masked`, columns beyond the last are left out."""
        address = self._builder.bitcast(self.pointer(row, column), self.vector.as_pointer())
        if masked:
            self._masked("store", ir.VoidType(), values, address, _ALIGNED, self._mask(column))
        else:
            self._builder.store(values, address, align=4)

    def either(self, column: Any, emit: Callable[[bool], None]) -> None:
        """Emit the same twice, and mask only at the edge, since masks are slow on some processors."""
        end = self._builder.add(column, _INDEX(self.vector.count))
        with self._builder.if_else(self._builder.icmp_signed(">", end, self.shape[1])) as branches:
            for masked, branch in zip((True, False), branches, strict=True):
                with branch:
                    emit(masked)

    def _mask(self, column: Any) -> Any:
        builder, width, small = self._builder, self.vector.count, ir.IntType(32)
        left = _spread(builder, builder.trunc(builder.sub(self.shape[1], column), small), width)
        return builder.icmp_signed("<", ir.VectorType(small, width)(list(range(width))), left)

    def _masked(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        name = f"llvm.masked.{name}.{self._suffix}"
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, kind, name), arguments)


def _panel(width: int) -> Callable[..., None]:
    """Make `f(first, second, panel, out, column)`, which does `width` columns of `_multiply`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second, panel, out = (
            _Matrix(context, builder, kind, value, width)
            for kind, value in zip(signature.args[:4], arguments, strict=False)
        )
        column, (n_rows, n_inner), zero = arguments[4], first.shape, _INDEX(0)
        sums = [cgutils.alloca_once(builder, panel.vector) for _ in range(_ROWS)]

        def copy(masked: bool) -> None:
            with cgutils.for_range(builder, n_inner) as inner:
                panel.store(inner.index, zero, second.load(inner.index, column, masked=masked))

        def write(masked: bool) -> None:
            found = [builder.fpext(builder.load(each), out.vector) for each in sums]
            if signature.args[3].dtype == numba.float64:
                before = [out.load(row, column, masked=masked) for row in rows]
                found = list(map(builder.fadd, before, found))
            for row, values in zip(rows, found, strict=True):
                out.store(row, column, values, masked=masked)

        second.either(column, copy)
        with cgutils.for_range_slice(builder, zero, n_rows, _INDEX(_ROWS)) as (top, _):
            # The last tile repeats the last row as often as it must.
            last = builder.sub(n_rows, _INDEX(1))
            rows = [_lesser(builder, builder.add(top, _INDEX(at)), last) for at in range(_ROWS)]
            for each in sums:
                builder.store(panel.vector(None), each)
            with cgutils.for_range(builder, n_inner) as inner:
                values = panel.load(inner.index, zero)
                for row, each in zip(rows, sums, strict=True):
                    factor = _spread(builder, builder.load(first.pointer(row, inner.index)), width)
                    product = builder.fmul(factor, values, flags=["contract"])
                    builder.store(builder.fadd(builder.load(each), product, flags=["contract"]), each)
            out.either(column, write)
        return context.get_dummy_value()

    return intrinsic(lambda _context, a, b, c, d, _: (numba.void(a, b, c, d, numba.intp), emit))


_wide, _narrow = _panel(_PANEL), _panel(_VECTOR)


@compiled
def aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """An empty matrix that starts on a cache line."""
    room = np.empty(n_rows * n_columns + 16, np.float32)
    start = -np.intp(room.ctypes.data) % 64 // 4
    return room[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@compiled
def _multiply(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Write the product to a float32 `out`, or add it to a float64 one."""
    panel = aligned(len(second), _PANEL)
    for column in range(0, second.shape[1], _PANEL):
        if second.shape[1] - column > _VECTOR:
            _wide(first, second, panel, out, column)
        else:
            _narrow(first, second, panel, out, column)


@inlined
def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first @ second`, where the second is in C order."""
    out = aligned(len(first), second.shape[1])
    _multiply(first, second, out)
    return out


@inlined
def add_product(first: np.ndarray, second: np.ndarray, total: np.ndarray) -> None:
    """Add the same to a float64 `total` in C order."""
    _multiply(first, second, total)
