"""The log-likelihood of counts, classes and amounts, and its gradient, in one pass.

Every record says that z lies between two thresholds, which `thresholds` describes. As in `probit`, the work
is in float32 and in short loops without branches. An interval is held as its lower end and its width, so that
a narrow one keeps its digits. A cell's log probability is right to about 1e-5, relatively so in the tails.
"""

import numpy as np

from jsdm.families.blocks import by_cell, in_blocks
from jsdm.families.single import PEAK, RUN, decay, f32, growth, log, log_ratio, scaled_tail, sum_of_logs
from jsdm.numerics.jit import inlined, vectorised
from jsdm.numerics.simd import align_stack

COUNTS, AMOUNTS, CLASSES, PRESENCE = range(4)
"""The kinds of record."""
SLIVER = 1e-6
"""The density of an amount is the probability of an interval this wide, on the log scale, over its width."""

_OPEN = f32(1e9)  # the width of an interval that has no end
_NARROW = f32(0.2)  # below this width, for its distance from the mean, a series beats a difference of tails
_AT_ONCE = 512  # cells

# The rows of the room to work in. The first four are filled before the curves, and the next three by them.
_POWER, _GAIN, _LOG_VALUE, _COUNTED, _LOWER, _WIDTH, _WEIGHT = range(7)
_LOWER_BY_POWER, _WIDTH_BY_POWER, _START, _NEAR, _FAR, _NEAR_BELL, _FAR_BELL, _BY_WIDTH = range(7, 15)


@inlined
def _measured(record: f32, gain: f32) -> np.bool:
    """Whether it is a count or an amount above 0. Other kinds of record have no curve, and so no gain."""
    return (record > 0) & (record < np.inf) & (gain > 0)


@vectorised
def _curves(records: np.ndarray, room: np.ndarray) -> None:
    """The intervals of counts and amounts, and their slopes in log power. `_LOG_VALUE` brings the unit."""
    align_stack()
    power, gain, log_value, counted = room[_POWER], room[_GAIN], room[_LOG_VALUE], room[_COUNTED]
    lower, width, weight = room[_LOWER], room[_WIDTH], room[_WEIGHT]
    lower_by_power, width_by_power = room[_LOWER_BY_POWER], room[_WIDTH_BY_POWER]
    for cell in range(records.size):
        measured = _measured(records[cell], gain[cell])
        value = records[cell] if measured else f32(1)
        log_value[cell] = log(value) - log_value[cell]
        inverse = f32(1) / (value + value + f32(1) if counted[cell] > 0 else f32(SLIVER) * value)
        width[cell] = log_ratio(inverse * counted[cell]) + f32(SLIVER) * (f32(1) - counted[cell])
        weight[cell] = inverse if measured & (counted[cell] == 0) else f32(1)
    for cell in range(records.size):
        step = power[cell] * width[cell]
        whole, width[cell] = growth(step)
        width_by_power[cell] = power[cell] * log_value[cell] + step * whole / width[cell] - f32(1)
    for cell in range(records.size):
        measured = _measured(records[cell], gain[cell])
        whole, less_one = growth(power[cell] * log_value[cell])
        # Whatever is not counted has its threshold of presence at 0.
        size = gain[cell] if measured | (counted[cell] > 0) else f32(0)
        lower[cell] = size * (less_one if counted[cell] > 0 else whole)
        lower_by_power[cell] = size * power[cell] * log_value[cell] * whole - lower[cell]
        width[cell] = size * whole * width[cell] + (f32(0) if measured else _OPEN)


@vectorised
def _intervals(means: np.ndarray, records: np.ndarray, room: np.ndarray) -> None:
    """Overwrite each mean with its slope. The probability is `_NEAR` × exp(`_FAR`)."""
    align_stack()
    lower, width, weight, start = room[_LOWER], room[_WIDTH], room[_WEIGHT], room[_START]
    near, far, near_bell, far_bell = room[_NEAR], room[_FAR], room[_NEAR_BELL], room[_FAR_BELL]
    by_width = room[_BY_WIDTH]
    # An absence is mirrored, and so is any interval that lies mostly below the mean.
    for cell in range(means.size):
        low = (lower[cell] - means[cell]) * (f32(1) if records[cell] > 0 else f32(-1))
        mirrored = low + low + width[cell] < 0
        start[cell] = -low - width[cell] if mirrored else low
        by_width[cell] = f32(-1) if mirrored else f32(1)
    for cell in range(means.size):
        near[cell], far[cell] = scaled_tail(start[cell]), scaled_tail(start[cell] + width[cell])
    # Above the mean, the bell at the nearer end is taken out as the exponent, so nothing underflows.
    for cell in range(means.size):
        below, above = min(start[cell], f32(0)), max(start[cell], f32(0))
        reach = width[cell] + below
        near_bell[cell] = decay(f32(-0.5) * below * below)
        far_bell[cell] = decay(-reach * (f32(0.5) * reach + above))
    for cell in range(means.size):
        low, span, side = start[cell], width[cell], by_width[cell]
        middle, square = low + f32(0.5) * span, span * span * f32(1 / 12)
        narrow, bend = span * (f32(1) + middle) < _NARROW, (middle * middle - f32(1)) * square
        whole = near[cell] if low > 0 else f32(1) - near_bell[cell] * near[cell]
        probability = (
            PEAK * span * (f32(1) + f32(0.5) * bend) if narrow else whole - far_bell[cell] * far[cell]
        )
        inverse = PEAK / probability
        slope = side * (
            middle * (f32(1) - square) if narrow else (near_bell[cell] - far_bell[cell]) * inverse
        )
        upper_bell = far_bell[cell] if side > 0 else near_bell[cell]
        widening = f32(1) + bend - f32(0.5) * span * slope if narrow else span * upper_bell * inverse
        surveyed = f32(0) if records[cell] < 0 else f32(1)
        top = surveyed * (middle if narrow else f32(0) if low < 0 else low)
        means[cell] = slope * (f32(1) if records[cell] > 0 else -surveyed)
        by_width[cell] = widening * (f32(1) if span < _OPEN else f32(0))
        near[cell] = max(surveyed * probability * weight[cell], f32(1) - surveyed)
        far[cell] = f32(-0.5) * top * top


@vectorised
def _spread(of_species: np.ndarray, sds: np.ndarray, log_effort: np.ndarray, room: np.ndarray) -> None:
    """Give each cell of some sites what `_curves` needs."""
    powers, gains, log_units, counts = of_species[0], of_species[1], of_species[2], of_species[3]
    for row in range(len(log_effort)):
        sd, at, effort = sds[min(row, len(sds) - 1)], row * len(powers), f32(log_effort[row])
        power, gain = room[_POWER, at:], room[_GAIN, at:]
        log_value, counted = room[_LOG_VALUE, at:], room[_COUNTED, at:]
        for j in range(len(powers)):
            power[j], gain[j] = powers[j], gains[j] / sd[j]
            log_value[j], counted[j] = log_units[j] + counts[j] * effort, counts[j]


@vectorised
def _classes(
    records: np.ndarray,
    classes: np.ndarray,
    ordinal: np.ndarray,
    cuts: np.ndarray,
    sds: np.ndarray,
    room: np.ndarray,
    found: np.ndarray,
) -> int:
    """Write the intervals of the cells that have a class. List those in `found`, and count them.

    Its rows are a cell's row, species and position among the classes.
    """
    count, (n_sites, n_species) = 0, records.shape
    for row in range(n_sites):
        for j in range(np.uint64(n_species)):
            found[count, 0], found[count, 1] = row, j
            count += (records[row, j] > 0) & (records[row, j] < np.inf) & ordinal[j]
    for at in range(count):
        row, j, k = found[at, 0], found[at, 1], 0
        for position in range(len(classes) - 1):
            k += classes[position] < records[row, j]
        cell, inverse, found[at, 2] = row * n_species + j, f32(1) / sds[min(row, len(sds) - 1), j], k
        room[_LOWER, cell] = cuts[k, j] * inverse
        room[_WIDTH, cell] = (cuts[k + 1, j] - cuts[k, j]) * inverse if k + 1 < len(classes) else _OPEN
    return count


@vectorised
def _add_slopes(
    means: np.ndarray, sds: np.ndarray, room: np.ndarray, slopes: np.ndarray, d_sds: np.ndarray
) -> None:
    """From the slopes in `means` and in the widths, add those in the log power, the log scale and the sds."""
    by_power, by_scale, by_width = room[_LOWER_BY_POWER], room[_LOWER], room[_BY_WIDTH]
    width_by_power, n_species = room[_WIDTH_BY_POWER], slopes.shape[1]
    for cell in range(means.size):
        by_power[cell] = by_width[cell] * width_by_power[cell] - means[cell] * by_power[cell]
        by_scale[cell] = means[cell] * by_scale[cell] - by_width[cell]
    for row in range(means.size // n_species):
        sd, d_sd = sds[min(row, len(sds) - 1)], d_sds[min(row, len(sds) - 1)]
        own_power, own_scale = by_power[row * n_species :], by_scale[row * n_species :]
        for j in range(n_species):
            slopes[0, j] += own_power[j]
            slopes[1, j] += own_scale[j]
            d_sd[j] += own_scale[j] / sd[j]


@vectorised
def _score(cells: np.ndarray, sds: np.ndarray, d_sds: np.ndarray, start: int, arguments: tuple) -> float:
    records, log_effort, classes, of_species, cuts, ordinal, curved, slopes, d_cuts = arguments
    n_species, total = cells.shape[1], 0.0
    step = max(1, _AT_ONCE // n_species)
    room, found = (
        np.empty((_BY_WIDTH + 1, step * n_species + 8), f32),
        np.empty((step * n_species + 1, 3), np.intp),
    )
    for first in range(0, len(cells), step):
        last, own = min(first + step, len(cells)), min(first, len(sds) - 1)
        means, seen = cells[first:last].reshape(-1), records[start + first : start + last]
        if curved:
            _spread(of_species, sds[own:], log_effort[start + first : start + last], room)
            _curves(seen.reshape(-1), room)
        else:
            for cell in range(means.size):
                room[_LOWER, cell], room[_WIDTH, cell], room[_WEIGHT, cell] = 0, _OPEN, 1
        count = _classes(seen, classes, ordinal, cuts, sds[own:], room, found) if len(classes) else 0
        _intervals(means, seen.reshape(-1), room)
        for part in range(0, means.size, RUN):
            total += sum_of_logs(room[_NEAR, part:], room[_FAR, part:], min(RUN, means.size - part))
        for at in range(count):
            row, j, k = found[at, 0], found[at, 1], found[at, 2]
            cell, of_sd = row * n_species + j, min(first + row, len(sds) - 1)
            d_cuts[0, k, j] -= means[cell] / sds[of_sd, j]
            d_cuts[1, k, j] += room[_BY_WIDTH, cell]
            if not curved:
                d_sds[of_sd, j] += (means[cell] * room[_LOWER, cell] - room[_BY_WIDTH, cell]) / sds[of_sd, j]
        if curved:
            _add_slopes(means, sds[own:], room, slopes, d_sds[own:])
    return total


@vectorised
def _prepared(
    records: np.ndarray,
    log_power: np.ndarray,
    log_scale: np.ndarray,
    log_gaps: np.ndarray,
    kinds: np.ndarray,
    log_units: np.ndarray,
    log_effort: np.ndarray,
    classes: np.ndarray,
) -> tuple:
    n_species, curved = len(kinds), False
    of_species, ordinal = np.zeros((4, n_species), f32), np.empty(n_species, np.bool)
    cuts = np.zeros((len(log_gaps) + 1, n_species))
    for j in range(n_species):
        of_species[0, j], of_species[2, j] = np.exp(log_power[0, j]), log_units[j]
        of_species[3, j] = 1 if kinds[j] == COUNTS else 0
        if kinds[j] <= AMOUNTS:
            of_species[1, j], curved = np.exp(-log_power[0, j] - log_scale[0, j]), True
        ordinal[j] = kinds[j] == CLASSES
        if ordinal[j]:
            for k in range(len(log_gaps)):
                cuts[k + 1, j] = cuts[k, j] + np.exp(log_gaps[k, j])
    slopes, d_cuts = np.zeros((2, n_species)), np.zeros((2, len(cuts), n_species))
    return records, log_effort, classes, of_species, cuts, ordinal, curved, slopes, d_cuts


@vectorised
def _gradients(arguments: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the log power, the log scale and the log gaps."""
    _, _, _, _, cuts, ordinal, _, slopes, d_cuts = arguments
    d_gaps = np.zeros((len(cuts) - 1, cuts.shape[1]))
    for j in range(len(ordinal)):
        if not ordinal[j]:
            continue
        slopes[0, j] = slopes[1, j] = above = 0.0
        for k in range(len(d_gaps) - 1, -1, -1):
            above += d_cuts[0, k + 1, j]
            d_gaps[k, j] = above * (cuts[k + 1, j] - cuts[k, j]) + d_cuts[1, k, j]
    return slopes[:1].copy(), slopes[1:].copy(), d_gaps


@vectorised
def log_likelihood(
    fixed: np.ndarray, factors: np.ndarray, responses: np.ndarray, sd: np.ndarray, *given: np.ndarray
) -> tuple:
    """`blocks.in_blocks` for the arguments of `_prepared`, followed by the `_gradients`.

    `records` are -1 where unsurveyed, and infinite for a presence with no amount.
    """
    arguments = _prepared(*given)
    return in_blocks(_score, fixed, factors, responses, sd, arguments) + _gradients(arguments)


@vectorised
def cell_log_likelihood(mean: np.ndarray, sd: np.ndarray, *given: np.ndarray) -> tuple:
    """`blocks.by_cell`, for the same."""
    arguments = _prepared(*given)
    return by_cell(_score, mean, sd, arguments) + _gradients(arguments)
