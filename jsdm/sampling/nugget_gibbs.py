"""Gibbs sweeps over the split of each factor into its field and its nugget, while their sum stays the same.

The records fix each sum, the more closely the more species there are, and gradients then shift the split
slowly. Given the sums only the priors matter, so all the sweeps cost about as much as a few gradients.

Nuggets here are in the field's units, and are means over the sites at each place. The field's innovations are
its values less what their neighbours predict, standardised.
"""

from typing import NamedTuple

import numpy as np

from jsdm.numerics.jit import compiled

_SWEEPS = 8  # On real surveys, these leave the scales about independent of where they began.
# Each step lands on the far side of its conditional mean, which keeps a scale going one way (Adler 1981).
_OVERRELAXATION = 0.8


class Places(NamedTuple):
    """Each place's number of `sites`, and the terms of innovations that its value enters."""

    sites: np.ndarray
    first_term: np.ndarray
    innovation_of_term: np.ndarray


class Prior(NamedTuple):
    """The log-normal parameters of the nuggets' scale, and of each factor's multiple of it."""

    scale_mean: float
    scale_sd: float
    multiple_means: np.ndarray
    multiple_sd: float


class Sums(NamedTuple):
    """What stays the same, with a row for each factor."""

    innovations: np.ndarray
    """Of the sums' means at each place."""
    within: np.ndarray
    """The sum of their squared departures from those means."""
    field_sd: np.ndarray
    weights: np.ndarray
    """Of the terms in `Places`."""


@compiled
def log_prior(sd: np.ndarray, prior: Prior) -> float:
    """The log density of the logarithms of the nuggets' own scales, but for a constant."""
    log_sd, mean_square = np.empty(len(sd)), 0.0
    for factor in range(len(sd)):
        log_sd[factor] = np.log(sd[factor]) - prior.multiple_means[factor]
        mean_square += sd[factor] ** 2 / len(sd)
    of_scale = (np.log(mean_square) / 2 - prior.scale_mean) / prior.scale_sd
    return -(of_scale**2 + len(sd) * log_sd.var() / prior.multiple_sd**2) / 2


@compiled
def _step(slope: float, precision: float, normal: float) -> float:
    """An overrelaxed step under a normal density, from the `slope` of its logarithm."""
    return (1 + _OVERRELAXATION) * slope / precision + normal * np.sqrt((1 - _OVERRELAXATION**2) / precision)


@compiled
def run(
    nuggets: np.ndarray,
    sd: np.ndarray,
    innovations: np.ndarray,
    sums: Sums,
    places: Places,
    prior: Prior,
    rng: np.random.Generator,
) -> None:
    """Move the `nuggets` (factor, place), their scales `sd` and the field's `innovations`, in place."""
    (n_factors, n_places), (sites, first_term, innovation_of_term) = nuggets.shape, places
    backwards = rng.random() < 0.5  # which makes the whole reversible
    turns, revisits = 2 * _SWEEPS * n_factors, sites.sum() - n_places
    for count in range(turns):
        turn = turns - 1 - count if backwards else count
        factor = turn // 2 % n_factors
        nugget, innovation, weights = nuggets[factor], innovations[factor], sums.weights[factor]
        variance = (sd[factor] / sums.field_sd[factor]) ** 2
        if turn % 2 == 0:  # each place's nugget
            for at in range(n_places):
                place = n_places - 1 - at if backwards else at
                precision = sites[place] / variance
                slope = -precision * nugget[place]
                for term in range(first_term[place], first_term[place + 1]):
                    slope += weights[term] * innovation[innovation_of_term[term]]
                    precision += weights[term] ** 2
                shift = _step(slope, precision, rng.standard_normal())
                nugget[place] += shift
                for term in range(first_term[place], first_term[place + 1]):
                    innovation[innovation_of_term[term]] -= weights[term] * shift
            continue
        # All of them grow with their scale. The field's density proposes, and the rest accepts.
        of_sums, slope, precision, old = sums.innovations[factor], 0.0, 0.0, sd[factor]
        for place in range(n_places):
            slope += (of_sums[place] - innovation[place]) * innovation[place]
            precision += (of_sums[place] - innovation[place]) ** 2
        growth, before = 1 + _step(slope, precision, rng.standard_normal()), log_prior(sd, prior)
        sd[factor] *= growth
        odds = log_prior(sd, prior) - before - (1 + revisits) * np.log(growth)  # NaN below 0, which rejects
        if -rng.standard_exponential() < odds - sums.within[factor] / variance * (growth**-2 - 1) / 2:
            for place in range(n_places):
                nugget[place] *= growth
                innovation[place] = of_sums[place] - growth * (of_sums[place] - innovation[place])
        else:
            sd[factor] = old
