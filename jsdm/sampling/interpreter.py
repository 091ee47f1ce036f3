"""The loop that runs a model's instructions. It is compiled once, and then serves every model.

An instruction is a row (operation, target, first, second, third, size). Its target and operands are places in
one vector of floats, the memory, unless its operation says otherwise.
"""

from enum import IntEnum, auto
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from jsdm.numerics.jit import compiled
from jsdm.numerics.simd import add_up, exp, log_complement


class Operation(IntEnum):
    """What an instruction does."""

    COPY = auto()
    FILL = auto()
    GATHER = auto()
    """From the places listed in the table, starting at its entry `first`."""
    SCATTER = auto()
    """Add `first` to the places listed in the table, starting at its entry `second`."""
    SUM = auto()
    """Of each of `size` rows of length `second`."""
    DOT = auto()
    """The table has, from `third`, the three lengths and whether each matrix is stored transposed."""
    CALL = auto()
    """The function at the address `first`, with the table from its entry `second`."""
    SCALE = auto()
    """Multiply by the one number at `second`."""
    # The rest work element by element, and are named as PyTensor's scalar Ops are.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    TRUEDIV = auto()
    POW = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    SIGMOID = auto()
    SOFTPLUS = auto()
    ARCSINH = auto()
    ABS = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    SWITCH = auto()


@intrinsic
def _call(_context: Any, *_: Any) -> Any:
    """Call the C function at an address, which takes two addresses and returns an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *passed = numba.core.cgutils.unpack_tuple(builder, arguments[0])
        kind = ir.FunctionType(address.type, [address.type] * 2)
        return builder.call(builder.inttoptr(address, kind.as_pointer()), passed)

    return numba.int64(numba.types.UniTuple(numba.int64, 3)), emit


@compiled
def _dot(out: np.ndarray, first: np.ndarray, second: np.ndarray, entries: np.ndarray) -> None:
    rows, inner, columns, first_transposed, second_transposed = entries
    first, second, product = first[: rows * inner], second[: inner * columns], out.reshape(rows, columns)
    if first_transposed:
        np.dot(first.reshape(inner, rows).T, second.reshape(inner, columns), product)
    elif second_transposed:
        np.dot(first.reshape(rows, inner), second.reshape(columns, inner).T, product)
    else:
        np.dot(first.reshape(rows, inner), second.reshape(inner, columns), product)


@compiled
def execute(instructions: np.ndarray, table: np.ndarray, memory: np.ndarray) -> bool:
    """Carry out the instructions in turn. Returns False if a called function raised an error."""
    for row in range(len(instructions)):
        operation, size = instructions[row, 0], instructions[row, 5]
        # Unsigned, so that Numba does not test each index for being negative.
        to, a = np.uint64(instructions[row, 1]), np.uint64(instructions[row, 2])
        b, c = np.uint64(instructions[row, 3]), np.uint64(instructions[row, 4])
        each = range(np.uint64(size))
        if operation == Operation.MUL:
            for at in each:
                memory[to + at] = memory[a + at] * memory[b + at]
        elif operation == Operation.SCALE:
            value = memory[b]
            for at in each:
                memory[to + at] = memory[a + at] * value
        elif operation == Operation.ADD:
            for at in each:
                memory[to + at] = memory[a + at] + memory[b + at]
        elif operation == Operation.SUB:
            for at in each:
                memory[to + at] = memory[a + at] - memory[b + at]
        elif operation == Operation.TRUEDIV:
            for at in each:
                memory[to + at] = memory[a + at] / memory[b + at]
        elif operation == Operation.COPY:
            for at in each:
                memory[to + at] = memory[a + at]
        elif operation == Operation.FILL:
            value = memory[a]
            for at in each:
                memory[to + at] = value
        elif operation == Operation.GATHER:
            for at in each:
                memory[to + at] = memory[np.uint64(table[a + at])]
        elif operation == Operation.SCATTER:
            for at in each:
                memory[np.uint64(table[b + at])] += memory[a + at]
        elif operation == Operation.SUM:
            for at in each:
                memory[to + at] = add_up(memory[a + at * b : a + at * b + b])
        elif operation == Operation.DOT:
            _dot(memory[to : to + np.uint64(size)], memory[a:], memory[b:], table[c : c + np.uint64(5)])
        elif operation == Operation.CALL:
            if not _call(np.int64(a), np.int64(memory.ctypes.data), np.int64(table[b:].ctypes.data)):
                return False
        elif operation == Operation.SQRT:
            for at in each:
                memory[to + at] = np.sqrt(memory[a + at])
        elif operation == Operation.EXP and _moderate(memory, a, size):
            for at in each:
                memory[to + at] = exp(memory[a + at])
        elif operation == Operation.ARCSINH and _moderate(memory, a, size):
            for at in each:
                x = memory[a + at]
                memory[to + at] = np.copysign(log_complement(-abs(x) - x * x / (1 + np.sqrt(1 + x * x))), x)
        else:
            for at in each:
                memory[to + at] = _element(operation, memory[a + at], memory[b + at], memory[c + at])
    return True


@compiled
def _moderate(memory: np.ndarray, start: np.uint64, size: int) -> bool:
    """Whether these numbers all suit the functions that vectorise."""
    within = True
    for at in range(np.uint64(size)):
        within &= abs(memory[start + at]) < 500
    return within


@compiled
def _element(operation: int, x: float, y: float, z: float) -> float:
    """The operations that would gain little from a loop of their own, and those on extreme numbers."""
    if operation == Operation.EXP:
        return np.exp(x)
    if operation == Operation.LOG:
        return np.log(x)
    if operation == Operation.SWITCH:
        return y if x else z
    if operation == Operation.LT:
        return np.float64(x < y)
    if operation == Operation.LE:
        return np.float64(x <= y)
    if operation == Operation.EQ:
        return np.float64(x == y)
    if operation == Operation.ARCSINH:
        return np.arcsinh(x)
    if operation == Operation.LOG1P:
        return np.log1p(x)
    if operation == Operation.SIGMOID:
        return 1 / (1 + np.exp(-x))
    if operation == Operation.SOFTPLUS:
        return max(x, 0.0) + np.log1p(np.exp(-abs(x)))
    if operation == Operation.POW:
        return x**y
    return abs(x)


@compiled
def integrate(
    instructions: np.ndarray,
    table: np.ndarray,
    memory: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    steps: np.ndarray,
    kicks: np.ndarray,
    drifts: np.ndarray,
) -> bool:
    """In turn kick the momentum, let the position drift, and have the instructions renew the gradient.

    The position is the start of the memory, and the gradient a later part of it.
    """
    for stage in range(len(drifts)):
        kick, drift = kicks[stage], drifts[stage]
        for at in range(momentum.size):
            momentum[at] += kick * steps[at] * gradient[at]
            memory[at] += drift * steps[at] * momentum[at]
        if not execute(instructions, table, memory):
            return False
    return True
