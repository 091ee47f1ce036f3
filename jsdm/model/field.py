"""Nearest-neighbour fields: each place is normal given a few earlier ones, with weights from `splines`.

Eight factors go through the places together, one in each lane of a row, so that a neighbour is a single load.
A place's mean and standard deviation are found in single precision, and its value from those in double. So
the inverse still undoes the map to the last digits, and the Jacobian is exact.
"""

from typing import Any

import numpy as np

from jsdm.model.centring import LOG_ROOT_2PI
from jsdm.model.splines import BLOCK, bases_at, interpolate, interpolate_block
from jsdm.numerics.eight_lanes import WIDTH, get, put, read_columns, write_columns, zero_rows
from jsdm.numerics.jit import compiled
from jsdm.numerics.lanes import LANES, double, exp, load, single, sqrt, store
from jsdm.numerics.simd import log, step


@step
def _as_row(numbers: np.ndarray) -> Any:
    row = np.zeros(WIDTH, np.float32)
    for lane in range(len(numbers)):
        row[lane] = numbers[lane]
    return get(row, 0)


@step
def _spreads(
    weights: np.ndarray, count: int, exposure: Any, information: np.ndarray, start: int, out: np.ndarray
) -> None:
    """A block's rows of standard deviations, and then of the shares of those that the information leaves."""
    size = min(BLOCK, len(information) - start)
    for at in range(size):
        put(out, BLOCK + at, exposure * information[np.uint64(start + at)])
    for at in range(0, size * WIDTH, LANES):  # several rows at once
        sd, precision = exp(load(weights, (count * BLOCK * WIDTH + at,))), load(out, (BLOCK * WIDTH + at,))
        store(out, (at,), sd)
        store(out, (BLOCK * WIDTH + at,), 1 / sqrt(1 + precision * sd * sd))


@compiled
def field(
    given: np.ndarray,
    position: np.ndarray,
    weight: np.ndarray,
    information: np.ndarray,
    blocks: np.ndarray,
    neighbours: np.ndarray,
    invert: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fields (factor, place) from raw coordinates, as the maps in `centring` do for loadings.

    With no information the raw coordinates are the field's independent innovations. The last result is
    empty, since the gradient finds the weights again sooner than they could be copied.
    """
    n_places, count = neighbours.shape
    found, density, jacobian = np.empty(given.shape), -given.size * LOG_ROOT_2PI, 0.0
    for first in range(0, len(given), WIDTH):
        own = slice(first, first + WIDTH)
        own_given, own_found, exposure = given[own], found[own], _as_row(weight[own])
        knots, bases = bases_at(blocks, position[own])
        tiles, spreads = zero_rows(2 * BLOCK, np.float32), zero_rows(2 * BLOCK, np.float32)
        weights, values = zero_rows((count + 1) * BLOCK, np.float32), zero_rows(n_places, np.float32)
        tile, rows = zero_rows(BLOCK, np.float64), zero_rows(BLOCK, np.float64)
        sums, log_shares = np.zeros(2 * WIDTH), np.zeros(WIDTH)
        squares = log_sds = zero = get(sums, 0)
        for block in range(len(blocks)):
            start, shares = block * BLOCK, zero + 1
            interpolate_block(blocks, block, knots, bases, False, tiles, weights)
            read_columns(own_given, start, tile, rows, 0, 1)
            _spreads(weights, count, exposure, information, start, spreads)
            for at in range(min(BLOCK, n_places - start)):
                place, total = np.uint64(start + at), single(zero)
                for near in range(count):
                    total += get(weights, near * BLOCK + at) * get(values, neighbours[place, near])
                mean, sd, share = double(total), double(get(spreads, at)), double(get(spreads, BLOCK + at))
                # Not share² × mean, whose rounding would be large beside a very small sd.
                width = share * sd
                centre = mean - double(exposure * information[place]) * width * width * mean
                if invert:
                    value = get(rows, at)
                    put(rows, at, (value - centre) / width)
                else:
                    value = centre + width * get(rows, at)
                    put(rows, at, value)
                put(values, place, single(value))
                innovation = (value - mean) / sd
                squares += innovation * innovation
                log_sds += double(get(weights, count * BLOCK + at))
                shares = shares * share
            write_columns(own_found, start, tile, rows)
            put(sums, 0, shares)
            for lane in range(WIDTH):
                log_shares[lane] += log(sums[lane])
        put(sums, 0, -0.5 * squares - log_sds)
        put(sums, 1, log_sds + get(log_shares, 0))
        for lane in range(len(knots)):
            density, jacobian = density + sums[lane], jacobian + sums[WIDTH + lane]
    return found, np.asarray(density), np.asarray(jacobian), np.empty(0)


@compiled
def field_back(
    d_value: np.ndarray,
    d_density: float,
    d_jacobian: float,
    value: np.ndarray,
    _empty: np.ndarray,
    raw: np.ndarray,
    position: np.ndarray,
    weight: np.ndarray,
    information: np.ndarray,
    blocks: np.ndarray,
    neighbours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gradients for raw, position and weight, to single precision. Nothing is divided by a small sd."""
    n_places, count = neighbours.shape
    d_raw, d_position, d_weight = np.empty(raw.shape), np.empty(len(raw)), np.empty(len(raw))
    for first in range(0, len(raw), WIDTH):
        own = slice(first, first + WIDTH)
        own_raw, own_d_raw, own_value, own_d_value = raw[own], d_raw[own], value[own], d_value[own]
        (knots, bases), exposure = bases_at(blocks, position[own]), _as_row(weight[own])
        tiles, spreads = zero_rows(2 * BLOCK, np.float32), zero_rows(2 * BLOCK, np.float32)
        weights, rows = zero_rows(2 * (count + 1) * BLOCK, np.float32), zero_rows(BLOCK, np.float32)
        slopes, sums = weights[(count + 1) * BLOCK * WIDTH :], np.zeros(2 * WIDTH)
        along = through_shares = zero = get(sums, 0)
        # A place's row of values shares a cache line with the row of the gradient that it is owed.
        pairs = zero_rows(2 * len(blocks) * BLOCK, np.float32)
        for start in range(0, n_places, BLOCK):
            read_columns(own_value, start, tiles, pairs, 2 * start, 2)
            read_columns(own_d_value, start, tiles, pairs, 2 * start + 1, 2)
        for block in range(len(blocks) - 1, -1, -1):
            start = block * BLOCK
            interpolate_block(blocks, block, knots, bases, True, tiles, weights)
            read_columns(own_raw, start, tiles, rows, 0, 1)
            _spreads(weights, count, exposure, information, start, spreads)
            for at in range(min(BLOCK, n_places - start) - 1, -1, -1):
                place, sd, share = start + at, get(spreads, at), get(spreads, BLOCK + at)
                kept, noise, owed = share * share, share * get(rows, at), get(pairs, 2 * place + 1)
                kept_mean = get(pairs, 2 * place) - sd * noise  # cheaper than summing over the neighbours
                pull = exposure * information[np.uint64(place)] * sd
                innovation = noise - pull * kept_mean
                d_noise = owed * sd - d_density * innovation
                d_mean, drift = kept * (owed + d_density * innovation * pull), single(zero)
                for near in range(count):
                    other, cell = 2 * neighbours[np.uint64(place), near], near * BLOCK + at
                    drift += get(slopes, cell) * get(pairs, other)
                    put(pairs, other + 1, get(pairs, other + 1) + d_mean * get(weights, cell))
                put(rows, at, d_noise * share)
                through_share = pull * kept * (d_noise * (2 * kept_mean + sd * noise) + sd * d_jacobian)
                d_log_sd = d_noise * noise + d_density * (innovation * innovation - 1) + d_jacobian
                along += double(d_mean * drift + (d_log_sd - through_share) * get(slopes, count * BLOCK + at))
                through_shares += double(through_share)
            write_columns(own_d_raw, start, tiles, rows)
        put(sums, 0, along)
        put(sums, 1, through_shares)
        for lane in range(len(knots)):
            d_position[first + lane] = sums[lane]
            d_weight[first + lane] = -0.5 * sums[WIDTH + lane] / weight[first + lane]
    return d_raw, d_position, d_weight


@compiled
def krige(
    table: np.ndarray, basis: np.ndarray, values: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances (target, column) of fields with `values` (place, column) at known places.

    `table` is (target, neighbour + 1, knot), with the variance last, and `basis` (knot, column) evaluates it
    at each column's own range.
    """
    (n_targets, count), n_columns = neighbours.shape, basis.shape[1]
    mean, variance = np.zeros((n_targets, n_columns)), np.empty((n_targets, n_columns))
    weights = np.empty((count + 1, n_columns))
    for target in range(n_targets):
        np.dot(table[target], basis, weights)
        for near in range(count):
            known = values[neighbours[target, near]]
            for column in range(n_columns):
                mean[target, column] += weights[near, column] * known[column]
        for column in range(n_columns):
            variance[target, column] = max(weights[count, column], 0.0)
    return mean, variance


@compiled
def continue_field(
    values: np.ndarray, innovations: np.ndarray, position: float, table: np.ndarray, neighbours: np.ndarray
) -> None:
    """Fill the last places of `values`, one for each innovation, given all the places before them."""
    (n_new, count), weights = neighbours.shape, np.empty(table.shape[1:])
    interpolate(table, position, weights)
    for new in range(n_new):
        total = np.exp(weights[new, count]) * innovations[new]
        for near in range(count):
            total += weights[new, near] * values[neighbours[new, near]]
        values[len(values) - n_new + new] = total
