"""Metropolis moves that rotate, stretch and shift an effect's factors, while its loadings undo it.

The new factors are a linear mix of the old ones and a constant. The loadings and the intercepts undo the mix,
so no latent mean changes and only the priors matter. Those depend on the mix through a few small matrices of
sums of products, which makes a move about a thousand times cheaper than a gradient.

For factors W (factor, unit) and loadings Λ (factor, species), a move is W' = A W + b and Λ' = A⁻ᵀ Λ. It is
accepted with the ratio of the priors times its Jacobian, |A| ^ (units - species). Any nugget
is mixed as W is, and its sites count as further units.
"""

import numpy as np

from jsdm.numerics.jit import compiled, vectorised
from jsdm.numerics.simd import exp

_RANGE_STEP = 0.05
_SLAB = 256  # units at a time, which then stay in the cache
# A factor's row of the state: its position and log prior density. Then its sum of squared loadings, and the
# log of its multiple of the scale, each followed by the same of any nugget. From `_OWN` on come its mix, the
# mix of its loadings, and the series at its position.
_POSITION, _PRIOR, _SIZE, _MULTIPLE, _OWN = 0, 1, 2, 4, 6
# What each of a move's uniform draws decides.
_KIND, _ONE, _OTHER, _EXTENT, _ACCEPT = range(5)


@vectorised
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(first.size):
        total += first[at] * second[at]
    return total


@compiled
def products(factors: np.ndarray, weights: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """(node, factor + 1, factor + 1): sums of products of the innovations of the factors and of a constant.

    At a node, a unit's innovation is the sum over its `neighbours` (neighbour, unit), itself among them, with
    `weights` (node, neighbour, unit).
    """
    (n_nodes, count, n_units), size = weights.shape, len(factors) + 1
    sums, innovations = np.zeros((n_nodes, size, size)), np.empty((size, _SLAB))
    near = np.ones((size, count, _SLAB))
    for start in range(0, n_units, _SLAB):
        length = min(_SLAB, n_units - start)
        for row in range(size - 1):
            for neighbour in range(count):
                for at in range(length):
                    near[row, neighbour, at] = factors[row, neighbours[neighbour, np.uint64(start + at)]]
        for node in range(n_nodes):
            for row in range(size):
                for at in range(_SLAB):
                    innovations[row, at] = 0.0
                for neighbour in range(count):
                    for at in range(length):
                        weight = weights[node, neighbour, np.uint64(start + at)]
                        innovations[row, at] += weight * near[row, neighbour, at]
                for column in range(row + 1):
                    sums[node, row, column] += _dot(innovations[row], innovations[column])
                    sums[node, column, row] = sums[node, row, column]
    return sums


@compiled
def _series(coefficients: np.ndarray, position: float, out: np.ndarray) -> None:
    """Chebyshev series (degree, entry) at a position from 0 to 1."""
    x = 2 * position - 1
    before, term = x, 1.0
    for entry in range(out.size):
        out[entry] = 0.0
    for degree in range(len(coefficients)):
        for entry in range(out.size):
            out[entry] += term * coefficients[degree, entry]
        before, term = term, 2 * x * term - before


@compiled
def _form(matrix: np.ndarray, vector: np.ndarray) -> float:
    """vᵀ M v, with M flat."""
    total = 0.0
    for row in range(vector.size):
        inner = 0.0
        for column in range(vector.size):
            inner += matrix[row * vector.size + column] * vector[column]
        total += inner * vector[row]
    return total


@compiled
def _mix(rows: np.ndarray, first: int, second: int, a: float, b: float, c: float, d: float) -> None:
    for at in range(rows.shape[1]):
        x, y = rows[first, at], rows[second, at]
        rows[first, at], rows[second, at] = a * x + b * y, c * x + d * y


@compiled
def _propose(
    state: np.ndarray,
    series: np.ndarray,
    sizes: tuple[int, int, int],
    uniform: np.ndarray,
    step: float,
    changed: np.ndarray,
) -> float:
    """Make one symmetric move on `state`, and mark the factors `changed`. Returns its log Jacobian."""
    (n_units, n_species, n_nuggets), n_factors, fields = sizes, len(state), len(series) > 1
    mix, undo = (
        state[:, _OWN : _OWN + n_factors + 1],
        state[:, _OWN + n_factors + 1 : _OWN + 2 * n_factors + 1],
    )
    kind, one = uniform[_KIND], int(uniform[_ONE] * n_factors)
    other = (one + 1 + int(uniform[_OTHER] * (n_factors - 1))) % n_factors
    changed[one] = True
    if kind < 0.4 and one != other:
        changed[other] = True
        if kind < 0.05:  # swap two factors
            _mix(state, one, other, 0.0, 1.0, 1.0, 0.0)
        elif kind < 0.3:  # turn them
            angle = step * np.exp(-3 * uniform[_EXTENT])
            cos, sin = np.cos(angle), np.sin(angle)
            _mix(mix, one, other, cos, sin, -sin, cos)
            _mix(undo, one, other, cos, sin, -sin, cos)
        else:  # add a little of one to the other
            share = 2 * step / np.sqrt(n_units + n_nuggets + n_species)
            _mix(mix, one, other, 1.0, share, 0.0, 1.0)
            _mix(undo, one, other, 1.0, 0.0, -share, 1.0)
        return 0.0
    if kind < 0.5:  # shift one, by about the standard deviation of its mean
        mix[one, -1] += 2.4 * step * np.exp(state[one, -1]) / np.sqrt(state[one, -2])
        return 0.0
    # Stretch one or all. Or change their ranges, and stretch them so that they stay as rough.
    every, total = uniform[_EXTENT] * (n_factors + 1) < 1, 0.0
    for factor in range(0 if every else one, n_factors if every else one + 1):
        row, log_stretch = state[factor], 1.5 * step / np.sqrt(n_units * (n_factors if every else 1))
        if fields and kind < 0.78:
            row[_POSITION], before = row[_POSITION] + _RANGE_STEP * step, row[-1]
            _series(series, min(max(row[_POSITION], 0.0), 1.0), row[-series.shape[1] :])
            log_stretch = row[-1] - before
        changed[factor], total, stretch = True, total + log_stretch, np.exp(log_stretch)
        for at in range(n_factors + 1):
            mix[factor, at] *= stretch
        for at in range(n_factors):
            undo[factor, at] /= stretch
    return (n_units + n_nuggets - n_species) * total


@compiled
def _update(row: np.ndarray, squares: np.ndarray, n_units: int, range_prior: tuple[float, float]) -> None:
    """Find the sizes and the log prior density of a factor's row."""
    (alpha, beta), n_factors = range_prior, round(np.sqrt(squares.shape[1]))
    undo, series = _OWN + n_factors + 1, _OWN + 2 * n_factors + 1
    row[_SIZE] = _form(squares[0], row[undo:series])
    row[_SIZE + 1] = _form(squares[1], row[_OWN : undo - 1]) if len(squares) > 1 else 1.0
    row[_PRIOR] = -0.5 * _form(row[series:], row[_OWN:undo]) * np.exp(-2 * row[-1]) - n_units * row[-1]
    # NaN beyond the bounds, which rejects.
    row[_PRIOR] += (alpha - 1) * np.log(row[_POSITION]) + (beta - 1) * np.log(1 - row[_POSITION])


@compiled
def _density(
    state: np.ndarray,
    units: np.ndarray,
    sizes: tuple[int, int, int],
    priors: np.ndarray,
    log_scales: np.ndarray,
) -> float:
    """The log prior density, with scales on the log scale. It also writes the effects' `log_scales`.

    A factor's own log scale is its log multiple plus its effect's entry in `units`.
    """
    total = state[:, _PRIOR].sum()
    for effect in range(len(priors)):
        mean_square, count = 0.0, sizes[1 + effect]
        for factor in range(len(state)):
            multiple = state[factor, _MULTIPLE + effect]
            # A nugget is measured against its field.
            log_sd = multiple + units[effect] - effect * (state[factor, _MULTIPLE] + units[0])
            total -= count * log_sd + 0.5 * state[factor, _SIZE + effect] * exp(-2 * log_sd)
            if priors.shape[1] > 1:
                total -= 0.5 * ((multiple - priors[effect, factor, 0]) / priors[effect, factor, 1]) ** 2
            mean_square += exp(2 * multiple) / len(state)
        log_scales[effect] = units[effect] + 0.5 * np.log(mean_square)
        total -= 0.5 * ((log_scales[effect] - priors[effect, -1, 0]) / priors[effect, -1, 1]) ** 2
    return total


@compiled
def run(
    series: np.ndarray,
    squares: np.ndarray,
    position: np.ndarray,
    multiples: np.ndarray,
    scales: np.ndarray,
    sizes: tuple[int, int, int],
    scale_priors: np.ndarray,
    range_prior: tuple[float, float],
    uniform: np.ndarray,
    normal: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Make a move for each `normal` draw and row of five `uniform` ones. Together they are reversible.

    `series` (degree, entry) gives, by position, the flat `products` and then the mean log standard deviation
    of the innovations. With one degree the factors are independent and `position` means nothing. `sizes` are
    the numbers of units, of species and of a nugget's sites. `range_prior` is the position's beta prior.

    The rest have a row for the effect, and another for any nugget. `squares` are the flat products with
    themselves of the loadings, and of the nuggets in the fields' units. `scale_priors` are the log-normal
    parameters of the factors' `multiples`, if they are to move, and then of the scale.

    `position`, `multiples` and `scales` move in place. Returns the mix of the factors (factor, factor + 1),
    that of the loadings, the change in log prior density, and the number of moves accepted.
    """
    (n_effects, n_factors), own_scales = multiples.shape, scale_priors.shape[1] > 1
    undo, own_series, accepted = _OWN + n_factors + 1, _OWN + 2 * n_factors + 1, 0
    now, changed = np.zeros((n_factors, own_series + series.shape[1])), np.zeros(n_factors, np.bool_)
    units, log_scales = np.empty(n_effects), np.empty(n_effects)
    for effect in range(n_effects):
        units[effect] = np.log(
            scales[effect] / np.sqrt(_dot(multiples[effect], multiples[effect]) / n_factors)
        )
        for factor in range(n_factors):
            now[factor, _MULTIPLE + effect] = np.log(multiples[effect, factor])
    for factor in range(n_factors):
        row = now[factor]
        row[_OWN + factor], row[undo + factor], row[_POSITION] = 1.0, 1.0, position[factor]
        _series(series, position[factor], row[own_series:])
        _update(row, squares, sizes[0], range_prior)
    new, new_units = now.copy(), units.copy()
    first = density = _density(now, units, sizes, scale_priors, log_scales)

    for move in range(len(normal)):
        jacobian, size, new_size = 0.0, 0.0, 0.0
        if uniform[move, _KIND] < 0.9:
            jacobian = _propose(new, series, sizes, uniform[move], normal[move], changed)
        elif own_scales:  # one factor's scale and its nugget's with it, or its nugget's alone
            one, first_moved = int(uniform[move, _ONE] * n_factors), int(uniform[move, _OTHER] * n_effects)
            for effect in range(first_moved, n_effects):
                new[one, _MULTIPLE + effect] += 1.7 * normal[move] / np.sqrt(sizes[1 + first_moved])
            changed[one] = True
        else:
            new_units[0] += 1.7 * normal[move] / np.sqrt(n_factors * sizes[1])
        # The scales keep up with the loadings and the nuggets.
        for factor in range(n_factors):
            row, before, nugget = new[factor], new[factor, _SIZE], new[factor, _SIZE + 1]
            if changed[factor]:
                _update(row, squares, sizes[0], range_prior)
            if changed[factor] and own_scales:
                row[_MULTIPLE] += 0.5 * np.log(row[_SIZE] / before)
                row[_MULTIPLE + 1] += 0.5 * np.log(row[_SIZE] / before * row[_SIZE + 1] / nugget)
            size, new_size = size + before, new_size + row[_SIZE]
        new_units[0] += 0.0 if own_scales else 0.5 * np.log(new_size / size)
        total = _density(new, new_units, sizes, scale_priors, log_scales)

        source, target = now, new
        if uniform[move, _ACCEPT] < np.exp(total - density + jacobian):
            density, units[0], source, target = total, new_units[0], new, now
            accepted += 1
        new_units[0] = units[0]
        for factor in range(n_factors):
            for at in range(now.shape[1] if changed[factor] else 0):
                target[factor, at] = source[factor, at]
            changed[factor] = False

    change = _density(now, units, sizes, scale_priors, log_scales) - first
    for effect in range(n_effects):
        change -= log_scales[effect] - np.log(scales[effect])
        scales[effect] = np.exp(log_scales[effect])
        for factor in range(n_factors):
            change -= now[factor, _MULTIPLE + effect] - np.log(multiples[effect, factor])
            position[factor] = now[factor, _POSITION]
            multiples[effect, factor] = np.exp(now[factor, _MULTIPLE + effect])
    return now[:, _OWN:undo], now[:, undo:own_series], change, accepted
