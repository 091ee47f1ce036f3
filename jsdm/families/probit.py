"""The probit log-likelihood of a whole survey and its gradient, in one pass.

The work is in float32 and branch-free, so that it vectorises. A cell's log probability is right to about
3e-7, relatively so in the lower tail, however far out. Its slope stops growing at a mean of 1e7.
"""

import numpy as np

from jsdm.families.blocks import UNSURVEYED, by_cell, in_blocks
from jsdm.families.single import PEAK, RUN, decay, f32, scaled_tail, sum_of_logs
from jsdm.numerics.jit import vectorised
from jsdm.numerics.products import aligned
from jsdm.numerics.simd import align_stack


@vectorised
def probabilities(means: np.ndarray, records: np.ndarray, scaled: np.ndarray, exponents: np.ndarray) -> None:
    """Write each cell's probability as scaled × exp(exponent), and overwrite its mean with the log's slope.

    In one loop the steps would wait for each other, whereas in short loops the processor works on many cells
    at once.
    """
    align_stack()
    for cell in range(means.size):
        scaled[cell] = scaled_tail(means[cell])
    for cell in range(means.size):
        exponents[cell] = decay(f32(-0.5) * means[cell] * means[cell])  # held here until the next loop
    # An unsurveyed cell has sign 0. Testing for it at each store would make those masked, and slow.
    for cell in range(means.size):
        record = f32(records[cell])
        sign = f32(0) if record == f32(UNSURVEYED) else record + record - f32(1)
        z, tail, bell = sign * means[cell], scaled[cell], exponents[cell]
        # Below zero the bell cancels from the slope and is added to the log, so nothing underflows.
        probability = f32(1) - bell * tail if z > 0 else tail
        means[cell] = sign * PEAK * (bell if z > 0 else f32(1)) / probability
        scaled[cell] = max(probability, f32(1) - abs(sign))
        below = f32(0) if z > 0 else z
        exponents[cell] = f32(-0.5) * below * below


@vectorised
def _score(cells: np.ndarray, sds: np.ndarray, d_sds: np.ndarray, start: int, records: np.ndarray) -> float:
    align_stack()
    means, seen, total = cells.reshape(-1), records[start : start + len(cells)].reshape(-1), 0.0
    room = aligned(2, RUN)
    scaled, exponents = room[0], room[1]
    for first in range(0, means.size, RUN):
        probabilities(means[first : first + RUN], seen[first : first + RUN], scaled, exponents)
        total += sum_of_logs(scaled, exponents, min(RUN, means.size - first))
    return total


@vectorised
def log_likelihood(
    fixed: np.ndarray, factors: np.ndarray, responses: np.ndarray, sd: np.ndarray, records: np.ndarray
) -> tuple:
    """`blocks.in_blocks`, for `records` (site, species) of 1, 0 or `UNSURVEYED`."""
    return in_blocks(_score, fixed, factors, responses, sd, records)


@vectorised
def cell_log_likelihood(mean: np.ndarray, sd: np.ndarray, records: np.ndarray) -> tuple:
    """`blocks.by_cell`, for the same."""
    return by_cell(_score, mean, sd, records)
