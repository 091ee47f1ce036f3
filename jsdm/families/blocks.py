"""A whole survey's log-likelihood and its gradient in one pass, from a family's function of cells.

That function is `score(cells, sds, d_sds, start, arguments)`, for a block of sites from `start` on. It
returns their log-likelihood, and overwrites `cells` (site, species), the latent means over their noise's
standard deviations, with its slopes in them. Those standard deviations are `sds` (site or 1, species). If the
likelihood depends on them in any other way, it adds that slope to `d_sds`. All three are float32.
"""

from collections.abc import Callable

import numpy as np

from jsdm.families.single import f32
from jsdm.numerics.jit import inlined, vectorised
from jsdm.numerics.products import add_product, product

UNSURVEYED = -1
"""The code of a cell that is left out of the likelihood."""

_CELLS_IN_CACHE = 24_000


@inlined
def _copy(source: np.ndarray, start: int, block: np.ndarray, first: int) -> None:
    """Copy the columns from `start` on into `block`, from its row `first` on."""
    for row in range(len(source)):
        for at in range(np.uint64(block.shape[1])):  # unsigned, so that no index is tested for being negative
            block[first + row, at] = source[row, np.uint64(start) + at]


@vectorised
def _weights(responses: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights, sds, inverse = np.empty(responses.shape, f32), np.empty((1, len(sd)), f32), np.empty(len(sd))
    for species in range(len(sd)):
        sds[0, species], inverse[species] = sd[species], 1 / sd[species]
    for column in range(len(responses)):
        for species in range(len(sd)):
            weights[column, species] = responses[column, species] * inverse[species]
    return weights, sds


@vectorised
def block_of(
    fixed: np.ndarray, factors: np.ndarray, weights: np.ndarray, start: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `size` rows from `start` on (column, row), and their means (row, species)."""
    block = np.empty((len(weights), size), f32)
    _copy(fixed, start, block, 0)
    _copy(factors, start, block, len(fixed))
    return block, product(block.T, weights)


@vectorised
def add_slopes(
    block: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    start: int,
    d_factors: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    """Carry the slopes in a block's means back to the factors and the weights."""
    loadings = np.empty((weights.shape[1], len(d_factors)), f32)
    for factor in range(len(d_factors)):
        for species in range(len(loadings)):
            loadings[species, factor] = weights[len(weights) - len(d_factors) + factor, species]
    by_site = product(slopes, loadings)
    for factor in range(len(d_factors)):
        for site in range(np.uint64(len(slopes))):
            d_factors[factor, np.uint64(start) + site] = by_site[site, factor]
    add_product(block, slopes, d_weights)


@vectorised
def _through_sd(weights: np.ndarray, sd: np.ndarray, d_sds: np.ndarray, d_weights: np.ndarray) -> np.ndarray:
    """Turn the gradient for the weights into that for the responses, and return that for `sd`."""
    d_sd, inverse = np.empty(len(sd)), np.empty(len(sd))
    for species in range(len(sd)):
        d_sd[species], inverse[species] = d_sds[0, species], 1 / sd[species]
    for column in range(len(weights)):
        for species in range(len(sd)):
            d_weights[column, species] *= inverse[species]
            d_sd[species] -= d_weights[column, species] * weights[column, species]
    return d_sd


@inlined
def in_blocks(
    score: Callable,
    fixed: np.ndarray,
    factors: np.ndarray,
    responses: np.ndarray,
    sd: np.ndarray,
    arguments: object,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood at means `[fixed; factors].T @ responses`, and its gradients for the last three.

    `fixed` and `factors` are (column, site), `responses` is (column, species) and `sd` (species).
    """
    weights, sds = _weights(responses, sd)
    d_factors, d_responses, d_sds = np.empty(factors.shape), np.zeros(weights.shape), np.zeros(sds.shape, f32)
    # Whole tiles of `product`, and enough to repay its copying. A power of two would crowd part of the cache.
    step, total = 48 * max(5, _CELLS_IN_CACHE // len(sd) // 48 | 1), 0.0
    for start in range(0, fixed.shape[1], step):
        block, cells = block_of(fixed, factors, weights, start, min(step, fixed.shape[1] - start))
        total += score(cells, sds, d_sds, start, arguments)
        add_slopes(block, weights, cells, start, d_factors, d_responses)
    return np.asarray(total), d_factors, d_responses, _through_sd(weights, sd, d_sds, d_responses)


@vectorised
def _divide(values: np.ndarray, by: np.ndarray, out: np.ndarray) -> None:
    for cell in range(values.size):
        out[cell] = values[cell] / by[cell]


@vectorised
def _to_moments(mean: np.ndarray, sd: np.ndarray, slopes: np.ndarray, d_sd: np.ndarray) -> None:
    for cell in range(mean.size):
        inverse = f32(1) / sd[cell]
        slopes[cell] *= inverse
        d_sd[cell] -= slopes[cell] * mean[cell] * inverse


@inlined
def by_cell(
    score: Callable, mean: np.ndarray, sd: np.ndarray, arguments: object
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood where each cell has its own `mean` and `sd`, and its gradients for both."""
    cells, d_sd = np.empty(mean.shape, f32), np.zeros(sd.shape, f32)
    _divide(mean.ravel(), sd.ravel(), cells.ravel())
    total = score(cells, sd, d_sd, 0, arguments)
    _to_moments(mean.ravel(), sd.ravel(), cells.ravel(), d_sd.ravel())
    return np.asarray(total), cells, d_sd
