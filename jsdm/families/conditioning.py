"""Each species' probability given other species' records at its site, in a probit factor model.

What the Gaussian terms of `propagation` miss is mostly skewness, and it is put right record by record: with
one true term restored the answer is a ratio from a 2×2 table, and the shifts in log odds add up. With one
record this is the exact ratio. Units and axes are those of `propagation`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from jsdm.families.propagation import (
    LINEAR,
    MEAN,
    PRECISION,
    SHIFT,
    VARIANCE,
    WIDEN,
    absorb,
    match,
    project,
    unconditioned,
    without,
)
from jsdm.numerics.bivariate import table
from jsdm.numerics.factor_sums import add_products, loaded
from jsdm.numerics.jit import compiled
from jsdm.numerics.lanes import LANES, aligned_zeros, load, padded, store, zeros
from jsdm.numerics.normal import Floats, log_cdf, scaled_tail
from jsdm.numerics.simd import align_stack, exp, log, step

BOUNDED = 2.0
"""In place of a sign, for a record that bounds z on both sides."""

_MOST_SWEEPS = 100
_MOST_CORRECTED = 16  # With more records than this, each of the rest adds little skewness.
_TOLERANCE = 1e-2  # The last sweep's largest move, in standard deviations. What it leaves is far smaller.
_ORDER = 12  # The last power in Mehler's series.
_LARGEST_LAST = 1e-7  # Its last two terms must be smaller.
_FACTORIALS = np.array([math.factorial(n) for n in range(_ORDER + 1)], float)


@step
def _hazard(z: float) -> float:
    """φ(z) / Φ(z)."""
    tail, size = scaled_tail(abs(z)), exp(-0.5 * z * z)
    above, below = (1.0, tail) if z < 0.0 else (size, 1.0 - tail * size)
    return above / (below * math.sqrt(2 * math.pi))


@compiled
def _add_log_odds_given(record: float, other: Floats, own: Floats, covariance: Floats, total: Floats) -> None:
    """Add a species' log odds when its own term is left out and one other record's term is the true one."""
    align_stack()
    for d in range(total.size):
        mean, variance, between = own[MEAN, d], own[VARIANCE, d], covariance[d]
        shift, widen = without(mean, variance, own[LINEAR, d], own[PRECISION, d])
        other_mean, other_variance = (
            other[MEAN, d] + shift * between,
            other[VARIANCE, d] + widen * between**2,
        )
        grow = 1.0 + widen * variance
        mean, variance, between = mean + shift * variance, variance * grow, between * grow

        shift, widen = without(other_mean, other_variance, other[LINEAR, d], other[PRECISION, d])
        grow = 1.0 + widen * other_variance
        scale = 1.0 / math.sqrt(1.0 + variance + widen * between**2)
        other_scale = record / math.sqrt(1.0 + other_variance * grow)
        h, k = (mean + shift * between) * scale, (other_mean + shift * other_variance) * other_scale
        log_p11, _, log_p01, _, _, _ = table(h, k, between * grow * scale * other_scale, True)
        total[d] += log_p11 - log_p01


@compiled
def _expand(record: float, own: Floats, series: Floats, work: Floats) -> None:
    """Write the coefficients g (power, draw) of a species' true term over its Gaussian one, in Hermite form.

    They are the derivatives at 0 of exp(shift·t + widen·t²/2) Φ(k + slope·t) / Φ(k). What differentiating Φ
    gives is another such exponential, so both follow three-term recurrences.
    """
    draws = range(own.shape[1])
    shifts, widens, ks, slopes, last, before = work[0], work[1], work[2], work[3], work[4], work[5]
    for d in draws:
        mean, variance = own[MEAN, d], own[VARIANCE, d]
        shift, widen = without(mean, variance, own[LINEAR, d], own[PRECISION, d])
        grow = 1.0 + widen * variance
        scale = record / math.sqrt(1.0 + variance * grow)
        shifts[d], widens[d] = shift, widen
        ks[d], slopes[d] = (mean + shift * variance) * scale, grow * scale
    for d in draws:
        last[d] = _hazard(ks[d]) * slopes[d]
    for d in draws:
        series[0, d], series[1, d], before[d] = 1.0, shifts[d] + last[d], 0.0
    for n in range(1, _ORDER):
        for d in draws:
            first, second = shifts[d] - ks[d] * slopes[d], widens[d] - slopes[d] * slopes[d]
            before[d] = first * last[d] + (n - 1) * second * before[d]
        last, before = before, last
        for d in draws:
            series[n + 1, d] = shifts[d] * series[n, d] + n * widens[d] * series[n - 1, d] + last[d]


@compiled
def _correct_by_series(
    other: Floats, present: Floats, absent: Floats, covariance: Floats, odds: Floats, work: Floats
) -> bool:
    """Multiply a species' `odds` by what one other record's true term does to them, if the series converges.

    By Mehler's formula, that term multiplies the chance of an outcome by Σ gₙ g′ₙ covarianceⁿ / n!, where g
    and g′ are from `_expand`, and `other` holds gₙ / n!. The result is that of `_add_log_odds_given`, at a
    fraction of the cost.
    """
    for d in range(0, odds.size, LANES):
        above, below, last_terms, power = zeros(odds), zeros(odds), zeros(odds), load(covariance, (d,))
        for n in range(1, _ORDER + 1):
            weight = load(other, (n, d)) * power
            if_present, if_absent = weight * load(present, (n, d)), weight * load(absent, (n, d))
            above, below, power = above + if_present, below + if_absent, power * load(covariance, (d,))
            if n >= _ORDER - 1:
                last_terms += if_present * if_present + if_absent * if_absent
        store(work, (0, d), above)
        store(work, (1, d), below)
        store(work, (2, d), last_terms)
    inexact = 0
    for d in range(odds.size):
        inexact += not work[2, d] < _LARGEST_LAST**2
    if inexact:
        return False
    for d in range(odds.size):
        odds[d] *= (1.0 + work[0, d]) / (1.0 + work[1, d])
    return True


@compiled
def _finish(own: Floats, corrections: int, odds: Floats, total: Floats) -> None:
    """Make a probability of a sum of corrected log odds, each with the Gaussian answer once, times `odds`."""
    for d in range(total.size):
        mean, variance = own[MEAN, d], own[VARIANCE, d]
        shift, widen = without(mean, variance, own[LINEAR, d], own[PRECISION, d])
        h = (mean + shift * variance) / math.sqrt(1.0 + variance + widen * variance * variance)
        log_odds = total[d] + (1 - corrections) * (log_cdf(h) - log_cdf(-h)) + log(odds[d])
        lesser = exp(-abs(log_odds))
        total[d] = (lesser if log_odds < 0.0 else 1.0) / (1.0 + lesser)


@compiled
def _propagate(
    prior: Floats,
    loadings: Floats,
    records: Floats,
    bounds: Floats,
    centre: Floats,
    spread: Floats,
    state: Floats,
) -> None:
    """Fit every record's Gaussian term, leaving the factors' distribution in `centre` and `spread`."""
    n_factors, n_draws = centre.shape
    link, move = aligned_zeros((n_factors, n_draws), prior), aligned_zeros((2, n_draws), prior)
    work = np.empty((4, n_draws), np.float32)
    for _ in range(_MOST_SWEEPS):
        moving = 0
        for i in range(records.size):
            if records[i] != 0.0:
                project(prior[i], loadings[i], centre, spread, link, state[i])
                if bounds.size:
                    match(1.0, bounds[i], state[i], move, work)
                else:
                    match(records[i], None, state[i], move, work)
                absorb(move, link, centre, spread)
                for d in range(n_draws):
                    shift, widen, variance = move[SHIFT, d], move[WIDEN, d], state[i, VARIANCE, d]
                    moving += (shift * shift + widen * widen * variance) * variance > _TOLERANCE**2
        if moving == 0:
            break
    for i in range(records.size):
        if records[i] != 0.0:
            project(prior[i], loadings[i], centre, spread, link, state[i])


@compiled
def _least_gaussian(records: Floats, state: Floats, chosen: NDArray[np.intp]) -> int:
    """Fill `chosen` with the records whose true terms skew the factors most, and count them."""
    skew = np.zeros(records.size)
    for i in range(records.size):
        corrected = abs(records[i]) == 1.0
        skew[i] = 0.0 if corrected else -1.0
        for d in range(state.shape[2] if corrected else 0):
            skew[i] += state[i, VARIANCE, d] * math.sqrt(state[i, VARIANCE, d]) * state[i, PRECISION, d]
    for count in range(chosen.size):
        best, most = -1, -1.0
        for i in range(records.size):
            if skew[i] > most:
                best, most = i, skew[i]
        if best < 0:
            return count
        chosen[count], skew[best] = best, -1.0
    return chosen.size


@compiled
def _from_threshold(record: float, bounds: Floats, own: Floats, out: Floats) -> None:
    """Copy a record's state, with z measured from its threshold in `bounds` (3, draw), or else from 0."""
    for d in range(own.shape[1]):
        cut = bounds[0 if record > 0 else 1, d] if len(bounds) else 0.0
        out[MEAN, d], out[LINEAR, d] = own[MEAN, d] - cut, own[LINEAR, d] - cut * own[PRECISION, d]
        out[VARIANCE, d], out[PRECISION, d] = own[VARIANCE, d], own[PRECISION, d]


def condition(
    prior: Floats,
    loadings: Floats,
    variances: Floats,
    records: Floats,
    targets: NDArray[np.intp],
    bounds: Floats | None = None,
) -> Floats:
    """The probabilities (site, target, draw) of the species at `targets`.

    `prior` (site, species, draw) holds latent means, `loadings` is (species, factor, draw) and `variances`
    (site, factor, draw) are the factors'. `records` (site, species) are 1 for present, -1 for absent and 0
    for unknown. No species is conditioned on its own record.

    With `bounds` (site, species, 3, draw), as `propagation.match` takes them, 1 and -1 are above and below a
    threshold. A `BOUNDED` record skews the factors little, so its Gaussian term is not corrected.
    """
    bounds = np.empty((*records.shape, 0, prior.shape[-1])) if bounds is None else bounds
    inputs = (padded(each, float) for each in (prior, loadings, variances, bounds))
    return _condition(*inputs, records, targets)[..., : prior.shape[-1]]


@compiled
def _condition(
    prior: Floats,
    loadings: Floats,
    variances: Floats,
    bounds: Floats,
    records: Floats,
    targets: NDArray[np.intp],
) -> Floats:
    n_species, n_factors, n_draws = loadings.shape
    out = np.empty((len(prior), targets.size, n_draws))
    link, covariance = aligned_zeros((n_factors, n_draws), prior), np.zeros(n_draws)
    strongest, odds, work = np.empty(_MOST_CORRECTED, np.intp), np.empty(n_draws), np.empty((6, n_draws))
    series = aligned_zeros((_MOST_CORRECTED, _ORDER + 1, n_draws), prior)
    present, absent = aligned_zeros(series.shape[1:], prior), aligned_zeros(series.shape[1:], prior)
    others = aligned_zeros((_MOST_CORRECTED, 4, n_draws), prior)
    factors = [loaded(loadings[i : i + 1]) for i in range(n_species)]
    for site in range(len(prior)):
        centre, spread = unconditioned(variances[site])
        state = aligned_zeros((n_species, 4, n_draws), prior)
        _propagate(prior[site], loadings, records[site], bounds[site], centre, spread, state)
        chosen = _least_gaussian(records[site], state, strongest)
        for rank, i in enumerate(strongest[:chosen]):
            _from_threshold(records[site, i], bounds[site, i], state[i], others[rank])
        # Only many records leave correlations weak enough for the series, and repay expanding each target.
        many = chosen == _MOST_CORRECTED
        for rank in range(chosen if many else 0):
            _expand(records[site, strongest[rank]], others[rank], series[rank], work)
            for n in range(_ORDER + 1):
                for d in range(n_draws):
                    series[rank, n, d] /= _FACTORIALS[n]
        for target in range(targets.size):
            j, total, corrections = targets[target], out[site, target], 0
            project(prior[site, j], loadings[j], centre, spread, link, state[j])
            if many:
                _expand(1.0, state[j], present, work)
                _expand(-1.0, state[j], absent, work)
            for d in range(n_draws):
                total[d], odds[d] = 0.0, 1.0
            for rank, i in enumerate(strongest[:chosen]):
                if i == j:
                    continue
                for d in range(n_draws):
                    covariance[d] = 0.0
                add_products(covariance, link, loadings[i], factors[i])
                if not (many and _correct_by_series(series[rank], present, absent, covariance, odds, work)):
                    _add_log_odds_given(records[site, i], others[rank], state[j], covariance, total)
                    corrections += 1
            _finish(state[j], corrections, odds, total)
    return out


def signs(records: np.ndarray) -> Floats:
    """Records as 1 for a presence, -1 for an absence and 0 for unknown."""
    return np.ascontiguousarray(np.nan_to_num(2.0 * np.sign(records) - 1))
