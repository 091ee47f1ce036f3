"""A run of numbers that compiled code adds and multiplies as one, in the processor's vector registers.

Numba vectorises only innermost loops, so a sum over factors for many draws would go through memory at every
factor. With `Lanes` the loop over draws is the outer one, and the sum stays in registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from jsdm.numerics.jit import compiled
from jsdm.numerics.simd import step

LANES = 32
_ROUNDER = 1.5 * 2.0**23 + 127  # Adding it leaves a whole number, biased as an exponent, in the lowest bits.


class Lanes(numba.types.Type):
    """Numba's type for `count` floats."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Vector(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


@lower_cast(numba.types.Number, Lanes)
def _in_every_lane(context: Any, builder: Any, number: Any, lanes: Lanes, value: Any) -> Any:
    empty, index = context.get_value_type(lanes)(None), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, number, lanes.dtype), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, lanes.count)(None))


def _define(operation: Callable, instruction: str) -> None:
    """Between lanes of one type, or lanes and a number, which takes their precision."""

    def result(a: Any, b: Any) -> Any:
        kinds = {each for each in (a, b) if not isinstance(each, numba.types.Number)}
        return kind if len(kinds) == 1 and isinstance(kind := kinds.pop(), Lanes) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        both = [context.cast(builder, value, kind, signature.return_type) for value, kind in given]
        return getattr(builder, instruction)(*both, flags=["contract"])

    type_callable(operation)(lambda _context: result)
    for kinds in (Lanes, Lanes), (Lanes, numba.types.Number), (numba.types.Number, Lanes):
        lower_builtin(operation, *kinds)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(
        context, builder, kind, array, cgutils.unpack_tuple(builder, arguments[1])
    )
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


def _load(_context: Any, array: Any, index: Any) -> Any:
    """`load(array, (..., d))` gives a C-ordered array's values from `d` on. There must be `LANES` of them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (Lanes(array.dtype)(array, index), emit) if array.layout == "C" else None


def _store(_context: Any, array: Any, index: Any, values: Any) -> Any:
    """`store(array, (..., d), values)` is the reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    fits = array.layout == "C" and values == Lanes(array.dtype)
    return (numba.void(array, index, values), emit) if fits else None


def _zeros(_context: Any, array: Any) -> Any:
    """`zeros(array)` gives lanes of 0, in the array's precision."""
    lanes = Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)` asks for a cache line ahead of its use. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, flag = _address(context, builder, signature, arguments), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into every cache, as data
        return context.get_dummy_value()

    return numba.void(array, index), emit


prefetch: Callable[..., None] = intrinsic(_prefetch)
zeros: Callable[..., Any] = intrinsic(_zeros)
load: Callable[..., Any] = intrinsic(_load)
store: Callable[..., None] = intrinsic(_store)


def _of_each_lane(source: Any, target: Any, make: Callable[..., Any]) -> Callable[..., Any]:
    """A function between these precisions, which `make(builder, values, type of the result)` emits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return make(builder, arguments[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda _context, x: (Lanes(target, x.count)(Lanes(source, x.count)), emit))


def _root(builder: Any, values: Any, kind: Any) -> Any:
    name, signature = f"llvm.sqrt.v{kind.count}f32", ir.FunctionType(kind, [kind])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [values])


def _lowest_bits_as_exponent(builder: Any, values: Any, kind: Any) -> Any:
    whole = ir.VectorType(ir.IntType(32), kind.count)
    return builder.bitcast(builder.shl(builder.bitcast(values, whole), whole([23] * kind.count)), kind)


single = _of_each_lane(numba.float64, numba.float32, ir.IRBuilder.fptrunc)
double = _of_each_lane(numba.float32, numba.float64, ir.IRBuilder.fpext)
sqrt = _of_each_lane(numba.float32, numba.float32, _root)
_power_of_two = _of_each_lane(numba.float32, numba.float32, _lowest_bits_as_exponent)


@step
def exp(x: Any) -> Any:
    """e to the x, for lanes in single precision from -87 to 87."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (shifted - _ROUNDER) * math.log(2)
    tail = 1 / 24 + rest * (1 / 120 + rest * (1 / 720 + rest * (1 / 5040)))
    return (1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * tail)))) * _power_of_two(shifted)


def padded(values: np.ndarray, dtype: Any) -> np.ndarray:
    """The values in C order, with zeros to make their last axis a multiple of `LANES`."""
    if not (missing := -values.shape[-1] % LANES):
        return np.ascontiguousarray(values, dtype)
    longer = np.zeros((*values.shape[:-1], values.shape[-1] + missing), dtype)
    longer[..., :-missing] = values
    return longer


@compiled
def aligned_zeros(shape: tuple[int, ...], like: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line, so that no `load` or `store` straddles two."""
    size = np.prod(np.array(shape))
    room = np.zeros(size + 16, like.dtype)
    start = (64 - np.intp(room.ctypes.data) % 64) // room.itemsize
    return room[start : start + size].reshape(shape)
