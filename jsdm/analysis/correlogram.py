"""How latent correlations fall with the distance between two sites."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from jsdm.analysis.odds_ratios import Pairs, named_pairs
from jsdm.errors import InputError
from jsdm.posterior.community import Species
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source, community_of
from jsdm.posterior.summary import CI_PROB

_POINTS = 60


def correlogram(
    fit: Source,
    pairs: Pairs | None = None,
    *,
    species: Species = None,
    distances: ArrayLike | None = None,
    ci_prob: float = CI_PROB,
    summary: bool = True,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataArray:
    """The latent correlation between two sites, against the distance between them, given the covariates.

    It is of each species with itself, through `Spatial` and `Patches`; or of one species at the one site with
    another at the other, through `Spatial` alone, with any pair's own field. The two sites share no `Local`
    factor, group or time, even at distance 0. `Patches` has no range, so its part is the average over
    surveyed places that far apart.

    Parameters
    ----------
    fit : Fit or Parameters
    pairs : list of (str, str) or DataFrame, optional
        As for `odds_ratios`. Without them, each species is taken with itself.
    species : list of str, optional
        Which species to take with themselves. By default all.
    distances : array_like, optional
        In the coordinates' units, or in km for degrees. By default from 0 to three times the longest
        range, within a fifth and a half of the survey's extent.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the draws themselves, over `chain` and `draw` in place of `stat`.
    cores : int, optional
        By default all.
    progress : bool

    Returns
    -------
    xarray.DataArray
        Over (species, distance, stat), or (pair, distance, stat).

    Raises
    ------
    InputError
        If the model has no spatial effect, both `pairs` and `species` are given, or a distance is negative or
        infinite.

    Examples
    --------
    >>> curves = jsdm.correlogram(fit, species="Agrostis_capillaris", distances=[100, 1000, 10000])
    >>> curves.sel(stat="mean").to_series().is_monotonic_decreasing
    True
    """
    if pairs is not None and species is not None:
        raise InputError("Give pairs= for two species, or species= for each with itself, not both.")
    named = None if pairs is None else named_pairs(pairs)
    latent = Latent(community_of(fit), (), species if named is None else named.ravel())
    labeller, place = Labeller(latent, ci_prob, summary), latent.survey.coordinates
    spatial = [
        fitted
        for fitted in latent.effects.values()
        if fitted.effect.needs_coordinates and (fitted.effect.shared or named is None)
    ]
    if place is None or not spatial:
        lacking = "Spatial or Patches" if named is None else "Spatial"
        raise InputError(f"This model has no {lacking} effect, so distance plays no part in it.")
    places = np.unique(place.points(latent.survey.sites), axis=0)
    known = [fitted.spatial_ranges for fitted in spatial if fitted.spatial_ranges is not None]
    ranges = np.concatenate([np.empty((0, latent.n_draws)), *known])
    apart = _usual(places, ranges) if distances is None else _checked(distances)
    first, second = [np.arange(len(latent.species))] * 2 if named is None else latent.positions(named).T
    sizes = {"species" if named is None else "pairs": len(first), "distances": len(apart)}
    result = labeller.empty(sizes, "Ask for fewer.")

    spread = np.sqrt(latent.average_site().variance())
    decays = [(fitted, fitted.spatial_correlation(apart)) for fitted in spatial]

    def curves(some: slice) -> np.ndarray:
        a, b = first[some], second[some]
        covariance = np.zeros((len(a), len(apart), latent.n_draws))
        for fitted, decay in decays:
            if decay is not None:
                shared = fitted.effect.shared
                products = fitted.loadings[a] * fitted.loadings[b] if shared else fitted.own_variance[a, None]
                covariance += np.einsum("pkd,rkd->prd", products, decay)
        return covariance / (spread[a] * spread[b])

    labeller.fill(result, curves, "Correlogram", "curve", cores, progress)
    if named is None:
        found = labeller.label(result, "correlation", {"species": latent.species, "distance": apart})
    else:
        found = labeller.label_pairs(result, "correlation", named, {"distance": apart})
    found["distance"].attrs |= {"units": "km"} if place.spherical else {}
    return found.assign_attrs(given="none")


def _usual(places: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Distances out to where the fields have faded, closest together where the curves bend most."""
    extent = np.linalg.norm(np.ptp(places, axis=0))
    faded = 3 * np.median(ranges.max(0)) if len(ranges) else extent
    return np.clip(faded, extent / 5, extent / 2) * np.linspace(0, 1, _POINTS) ** 2


def _checked(distances: ArrayLike) -> np.ndarray:
    apart = pd.Series(np.atleast_1d(np.array(distances, object)).tolist()).to_numpy()
    if apart.dtype.kind not in "iuf" or not len(apart) or not (apart >= 0).all():
        raise InputError(f"distances= is a list of numbers that are 0 or more, not {distances!r:.80}.")
    if np.isinf(apart).any():
        raise InputError("distances= must be finite.")
    return apart.astype(float)
