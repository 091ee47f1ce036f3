"""The table of a nearest-neighbour field, and its values at a range.

A `table` (knot, place, neighbour + 1) holds cubic B-spline coefficients, over log range, of every place's
weights and then its log standard deviation. Sampling therefore solves no linear system. It reads the table in
`blocks` of places, whose weights stay in the fastest cache.
"""

import numpy as np

from jsdm.numerics.eight_lanes import WIDTH, tile_to_rows
from jsdm.numerics.jit import compiled
from jsdm.numerics.lanes import LANES, load, padded, prefetch, store
from jsdm.numerics.simd import step

BLOCK = LANES
_LINE = 16  # single-precision numbers in a cache line


def to_blocks(table: np.ndarray) -> np.ndarray:
    """The table in single precision, as (block, neighbour + 1, knot, place in the block)."""
    cells = padded(table.transpose(2, 0, 1), np.float32)
    return np.ascontiguousarray(cells.reshape(*cells.shape[:2], -1, BLOCK).transpose(2, 0, 1, 3))


def from_blocks(blocks: np.ndarray, n_places: int) -> np.ndarray:
    """The reverse of `to_blocks`."""
    table = blocks.transpose(2, 0, 3, 1).reshape(blocks.shape[2], -1, blocks.shape[1])
    return np.ascontiguousarray(table[:, :n_places])


@step
def _basis(n_knots: int, position: float, slope: bool) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four knots that matter at a position, and what multiplies each one's coefficient."""
    intervals = n_knots - 3
    first = int(min(position * intervals, intervals - 1)) if position > 0 else 0
    u = position * intervals - first
    v = 1 - u
    if slope:
        a, b, c, d = -v * v / 2, u * (1.5 * u - 2), v * (2 - 1.5 * v), u * u / 2
        return first, (a * intervals, b * intervals, c * intervals, d * intervals)
    return first, (v**3 / 6, 2 / 3 + u * u * (u / 2 - 1), 2 / 3 + v * v * (v / 2 - 1), u**3 / 6)


@compiled
def interpolate(table: np.ndarray, position: float, out: np.ndarray) -> None:
    """The splines' values (place, neighbour + 1) at a position from 0 to 1."""
    first, (a, b, c, d) = _basis(len(table), position, False)
    flat, rows = out.reshape(-1), table.reshape(len(table), -1)
    p, q, r, s = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
    for cell in range(flat.size):
        flat[cell] = a * p[cell] + b * q[cell] + c * r[cell] + d * s[cell]


@step
def bases_at(blocks: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each lane's position, its first knot and the multiples (lane, value or slope, 4), flat."""
    knots, bases = np.empty(len(position), np.int64), np.empty(8 * len(position), np.float32)
    for lane in range(len(position)):
        for slope in range(2):
            knots[lane], basis = _basis(blocks.shape[2], position[lane], slope > 0)
            for term in range(4):
                bases[8 * lane + 4 * slope + term] = basis[term]
    return knots, bases


@step
def interpolate_block(
    blocks: np.ndarray,
    block: int,
    knots: np.ndarray,
    bases: np.ndarray,
    back: bool,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    """Rows (neighbour + 1, place) of a block's values. On the way `back`, the rows of slopes follow them."""
    n_cells, lowest, highest = blocks.shape[1], knots[0], knots[0]
    for knot in knots:
        lowest, highest = min(lowest, knot), max(highest, knot)
    for cell in range(n_cells):
        for knot in range(lowest, highest + 4):  # The processor does not foresee these gaps.
            for place in range(0, BLOCK, _LINE):
                prefetch(blocks, (block - 1 if back else block + 1, cell, 0, knot * BLOCK + place))
        for lane in range(len(knots)):
            first = knots[lane] * BLOCK
            p, q = load(blocks, (block, cell, 0, first)), load(blocks, (block, cell, 0, first + BLOCK))
            r, s = (
                load(blocks, (block, cell, 0, first + 2 * BLOCK)),
                load(blocks, (block, cell, 0, first + 3 * BLOCK)),
            )
            for slope in range(1 + back):
                at = 8 * lane + 4 * slope
                total = bases[at] * p + bases[at + 1] * q + bases[at + 2] * r + bases[at + 3] * s
                store(tiles, ((slope * WIDTH + lane) * BLOCK,), total)
        for slope in range(1 + back):
            tile_to_rows(tiles, slope, out, (slope * n_cells + cell) * BLOCK, 1)
