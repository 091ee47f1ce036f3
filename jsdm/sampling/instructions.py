"""Writing the interpreter's instructions, for operations on arrays of places in its memory.

Its loops want their operands to lie one after another. Others are worked on run by run, or copied once.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from jsdm.sampling.interpreter import Operation

_SHORTEST_RUN = 32  # of adjacent places, on average, for working run by run to beat gathering
_LINE = 8  # places in a cache line


class Writer:
    """Instructions, with the table and the starting memory that they need. The inputs begin the memory."""

    def __init__(self, n_inputs: int) -> None:
        self._rows: list[tuple[int, ...]] = []
        self._table, self._entries = [np.empty(0, np.int64)], 0
        self._constants: list[tuple[int, np.ndarray]] = []
        self._copies: dict[bytes, int] = {}
        self._size = n_inputs

    def take(self) -> np.ndarray:
        """The instructions written since the last call."""
        rows, self._rows = self._rows, []
        return np.array(rows, np.int64).reshape(-1, 6)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The table, and the memory with its constants."""
        memory = np.zeros(self._size)
        for start, values in self._constants:
            memory[start : start + values.size] = values.ravel()
        return np.concatenate(self._table), memory

    def reserve(self, dims: tuple[int, ...]) -> np.ndarray:
        """New places."""
        size = math.prod(dims)
        start = self._size + (-self._size % _LINE if size >= _SHORTEST_RUN else 0)
        self._size = start + size
        return np.arange(start, self._size).reshape(dims)

    def constant(self, values: Any, dims: tuple[int, ...]) -> np.ndarray:
        """Places that hold these values from the start, broadcast to `dims`."""
        places = self.reserve(dims)
        self._constants.append((_start(places), np.broadcast_to(values, dims)))
        return places

    def adjacent(self, places: np.ndarray) -> int:
        """Where the values at these places lie one after another, once copied if they must be."""
        if not _breaks(places).any():
            return _start(places)
        if (key := places.tobytes()) not in self._copies:
            self._copies[key] = _start(self.copied(places))
        return self._copies[key]

    def laid_out(self, places: np.ndarray) -> np.ndarray:
        """The same values' places after `adjacent`."""
        return self.adjacent(places) + np.arange(places.size).reshape(places.shape)

    def copied(self, places: np.ndarray) -> np.ndarray:
        """New places with the same values."""
        out = self.reserve(places.shape)
        for operation, stride in (Operation.COPY, 1), (Operation.FILL, 0):
            if _few(breaks := _breaks(places, stride)):
                self._by_run(operation, out, [places], breaks)
                return out
        self._emit(Operation.GATHER, out, self._listed(places))
        return out

    def each(self, operation: Operation, *operands: np.ndarray) -> np.ndarray:
        """An operation element by element, on operands that broadcast."""
        operands = np.broadcast_arrays(*operands)
        if operands[0].ndim == 2 and _scattered([x.T for x in operands]) < _scattered(operands):
            return self.each(operation, *(x.T for x in operands)).T
        strides = [1] * len(operands)
        if operation == Operation.MUL:
            for first, second in operands, operands[::-1]:
                if _few(_breaks(second, 0)) and _breaks(second).any():
                    operation, operands, strides = Operation.SCALE, (first, second), [1, 0]
        found = [
            x if _few(_breaks(x, by)) else self.laid_out(x) for x, by in zip(operands, strides, strict=True)
        ]
        out = self.reserve(operands[0].shape)
        self._by_run(operation, out, found, np.any(list(map(_breaks, found, strides)), axis=0))
        return out

    def summed(self, places: np.ndarray, axes: Sequence[int] | None, dims: tuple[int, ...]) -> np.ndarray:
        """Sums over these axes, which leave `dims`."""
        axes = range(places.ndim) if axes is None else axes
        rows = np.moveaxis(places, list(axes), range(-len(axes), 0))
        start, out = self.adjacent(rows), self.reserve(dims)
        self._emit(Operation.SUM, out, start, rows.size // max(out.size, 1))
        return out

    def product(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of two matrices."""
        if not first.size or not second.size:
            return self.constant(0.0, (len(first), second.shape[1]))
        first_transposed, second_transposed = (_breaks(x.T).sum() < _breaks(x).sum() for x in (first, second))
        if first_transposed and second_transposed:
            return self.product(second.T, first.T).T
        entries = self._listed([*first.shape, second.shape[1], first_transposed, second_transposed])
        starts = (
            self.adjacent(first.T if first_transposed else first),
            self.adjacent(second.T if second_transposed else second),
        )
        self._emit(Operation.DOT, out := self.reserve((len(first), second.shape[1])), *starts, entries)
        return out

    def increased(self, whole: np.ndarray, where: tuple, parts: np.ndarray) -> np.ndarray:
        """`whole`, with `parts` added at an index."""
        start, out = self.adjacent(parts), self.copied(whole)
        self._rows.append((Operation.SCATTER, 0, start, self._listed(out[where]), 0, parts.size))
        return out

    def call(self, address: int, entries: list[int], shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
        """The outputs of a `compiled_op`, given the table's entries for its inputs."""
        outputs = list(map(self.reserve, shapes))
        entries = entries + [number for out in outputs for number in (_start(out), out.size)]
        self._rows.append((Operation.CALL, 0, address, self._listed(entries), 0, 0))
        return outputs

    def _by_run(
        self, operation: Operation, out: np.ndarray, operands: list[np.ndarray], breaks: np.ndarray
    ) -> None:
        for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1), out.size] if out.size else []):
            self._emit(operation, out.ravel()[start:stop], *[x.flat[start] for x in operands * 3][:3])

    def _listed(self, entries: Any) -> int:
        """Add to the table, and say where."""
        self._table.append(np.ravel(entries).astype(np.int64))
        start, self._entries = self._entries, self._entries + self._table[-1].size
        return start

    def _emit(
        self, operation: Operation, out: np.ndarray, first: int, second: int = 0, third: int = 0
    ) -> None:
        self._rows.append((operation, _start(out), first, second, third, out.size))


def _start(places: np.ndarray) -> int:
    return int(places.flat[0]) if places.size else 0


def _breaks(places: np.ndarray, stride: int = 1) -> np.ndarray:
    """After each place but the last, whether a run with this stride ends there."""
    return np.diff(places.ravel()) != stride


def _few(breaks: np.ndarray) -> bool:
    return bool(np.count_nonzero(breaks) * _SHORTEST_RUN <= breaks.size)


def _scattered(operands: Sequence[np.ndarray]) -> int:
    """How often the operands neither go on to the next place nor stay."""
    return sum(int(np.count_nonzero(_breaks(x) & _breaks(x, 0))) for x in operands)
