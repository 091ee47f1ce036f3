"""Double-precision polynomials, exp and log without branches or library calls, so that loops vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from jsdm.numerics.jit import vectorised

_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

step = numba.njit(forceinline=True, error_model="numpy", fastmath={"contract"}, **_NO_WRAPPERS)
"""A scalar step that is inlined into its loop and keeps its order of arithmetic whatever the loop's flags."""

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to a whole number, which lands in the lowest bits.
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TWO_52_BITS = int(np.float64(2.0**52).view(np.int64))


def polynomial(coefficients: list[float] | list[list[float]]) -> Callable[..., float]:
    """Make `f((x,))`, or `f((x, y))` from a list of polynomials in y; lowest power first.

    The result works only in compiled code. It is emitted as straight-line code, which vectorises and compiles
    far sooner than a loop over the coefficients.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def evaluate(terms: Any, axis: int) -> Any:
            if not isinstance(terms, list):
                return context.get_constant(numba.float64, terms)
            # Estrin's scheme: joining neighbours level by level keeps the chains of dependent steps short.
            x, values = (
                builder.extract_value(arguments[0], axis),
                [evaluate(term, axis + 1) for term in terms],
            )
            while len(values) > 1:
                joined = [
                    builder.fadd(builder.fmul(high, x, flags=["contract"]), low, flags=["contract"])
                    for low, high in zip(values[::2], values[1::2], strict=False)
                ]
                x, values = builder.fmul(x, x), joined + values[2 * len(joined) :]
            return values[0]

        return evaluate(coefficients, 0)

    return intrinsic(lambda _context, point: (numba.float64(point), emit))


def _align_stack(_context: Any) -> Any:
    """Call first in a function with more constants than registers, which LLVM then keeps on the stack.

    Unaligned, each of them straddles two cache lines in most runs, and the loop takes a third longer.
    It also asks for the widest vectors, where on Intel's processors LLVM would use only half of AVX-512.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = context.get_constant(numba.int64, 0)
        with builder.goto_entry_block():
            slot = builder.alloca(zero.type)
        slot.align = 64
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own `add` lacks it
        # An empty instruction that takes the slot's address keeps it from being optimised away.
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], True)
        return context.get_dummy_value()

    return numba.void(), emit


align_stack: Callable[..., None] = intrinsic(_align_stack)


def reinterpret(source: Any, target: Any) -> Callable[..., Any]:
    """Make a step that reads a number's bits as another type of the same size."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _context, value: (target(source), emit))


_bits = reinterpret(numba.float64, numba.int64)
_from_bits = reinterpret(numba.int64, numba.float64)
_exp_series = polynomial([1 / math.factorial(power) for power in range(13)])
_atanh_series = polynomial([2 / (2 * power + 1) for power in range(10)])


@step
def exp(x: float) -> float:
    """e to the x, for x up to 500; it underflows gradually to 0."""
    x = -750.0 if x < -750.0 else x
    shifted = x * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    rest = (x - power * _LN2_HIGH) - power * _LN2_LOW
    # Scaling in two stages reaches the subnormal numbers.
    return _exp_series((rest,)) * _from_bits((_bits(shifted) + (1023 + 256)) << 52) * 2.0**-256


@step
def log(x: float) -> float:
    """The natural logarithm of a positive normal number; NaN for 0 or less."""
    bits = _bits(x)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(bits - (power << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    exponent = _from_bits(_TWO_52_BITS + 2048 + power) - (2.0**52 + 2048)
    value = exponent * math.log(2) + ratio * _atanh_series((ratio * ratio,))
    return value if x > 0.0 else math.nan


@step
def log_complement(x: float) -> float:
    """log(1 - x), with every digit however small x is."""
    rest = 1.0 - x
    return log(rest) + ((1.0 - rest) - x) / rest


@vectorised
def add_up(values: np.ndarray) -> float:
    """The sum of a vector, in any order."""
    total = 0.0
    for at in range(values.size):
        total += values[at]
    return total
