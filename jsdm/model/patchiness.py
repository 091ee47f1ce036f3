"""What each species does on its own in space or between groups, by empirical Bayes on its scores.

Two species that are each patchy, or each differ between transects, would otherwise look associated by chance.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.sparse import csr_array

from jsdm.model.own_sets import Scores, find_sets

PATCHY = "unusually_patchy"
"""Among a model's fixed arrays, the positions of species whose spatial scales are barely pooled."""
PATCHY_SPREAD = 1.5
MOST_OWN_LEVELS = 200
"""With more, chance correlations between levels stay under about 0.1."""

_STRENGTHS = np.r_[0, np.geomspace(1, 1e4, 20)]  # of a species' own variation, from none to great
_MOST_FACTORS = 10
_CLEAR, _TIMES_THE_MEDIAN = 20, 4  # a fall in deviance, and a ratio of variances


class Basis(NamedTuple):
    """Ways in which each species may vary alone."""

    vectors: Any
    """(site, vector), orthonormal, dense or sparse."""
    variances: np.ndarray
    """Of a species' weight on each, over that of noise, at a strength of 1."""


def of_patterns(patterns: np.ndarray) -> Basis:
    """The basis of spatial patterns (site, pattern), from the broadest down."""
    return Basis(np.linalg.qr(patterns)[0], 1 / np.arange(1, patterns.shape[1] + 1))


def of_levels(levels: np.ndarray) -> Basis:
    """The basis of each site's level, numbered from 0. At a level with one site, all is noise."""
    sizes = np.bincount(levels)
    return Basis(csr_array((sizes[levels] ** -0.5, (np.arange(len(levels)), levels))), (sizes - 1) / 20)


class _Fitted(NamedTuple):
    weights: np.ndarray
    """(vector, species), of the scores."""
    variances: np.ndarray
    """(vector, species): those of the weights over that of noise, at each species' likeliest strength."""
    evidence: np.ndarray
    """(species): by how much that strength lowers the deviance."""

    def size(self, information: np.ndarray) -> np.ndarray:
        """(species): roughly, the share of its latent variance that is in the basis."""
        return (self.variances - 1).sum(0) / (information.sum(0) + 1e-9)


def _fitted(score: np.ndarray, information: np.ndarray, basis: Basis) -> _Fitted:
    weights, noise = basis.vectors.T @ score, information.mean(0) + 1e-9
    variances = 1 + np.outer(_STRENGTHS, basis.variances)
    deviance = (1 / variances) @ (weights**2 / noise) + np.log(variances).sum(1, keepdims=True)
    return _Fitted(weights, variances[deviance.argmin(0)].T, deviance[0] - deviance.min(0))


def without_own_variation(score: np.ndarray, information: np.ndarray, bases: list[Basis]) -> np.ndarray:
    """The scores (site, species), filtered so that they are about independent between sites."""
    for basis in bases:
        fitted = _fitted(score, information, basis)
        score = score - basis.vectors @ ((1 - fitted.variances**-0.5) * fitted.weights)
        score[information == 0] = 0  # unsurveyed
    return score


def unusually_patchy(score: np.ndarray, information: np.ndarray, basis: Basis) -> tuple[int, ...]:
    """The species that are clearly patchy, and far more so than most."""
    fitted = _fitted(score, information, basis)
    size = fitted.size(information)
    return tuple(np.flatnonzero((fitted.evidence > _CLEAR) & (size > _TIMES_THE_MEDIAN * np.median(size))))


def patchy_together(score: np.ndarray, information: np.ndarray, basis: Basis, rate: float) -> list[list[int]]:
    """The sets of patchy species whose fields correlate, by Fisher's z at a false discovery `rate`."""
    fitted = _fitted(score, information, basis)
    if len(patchy := np.flatnonzero(fitted.evidence > _CLEAR / 2)) < 2:
        return []
    # Each weight counts as far as it is the field's and not noise.
    variances, sd = fitted.variances[:, patchy], np.sqrt(fitted.size(information)[patchy].clip(max=1))
    weights = fitted.weights[:, patchy] * np.sqrt(variances - 1) / variances
    unit = weights / np.linalg.norm(weights, axis=0)
    correlation = (unit.T @ unit * (1 - np.eye(len(patchy)))).clip(-0.999, 0.999)
    freedom = np.maximum(_effective_patterns(unit) - 3, 0)
    scores = Scores(np.arctanh(correlation) * np.sqrt(freedom), correlation * np.outer(sd, sd))
    return [patchy[members].tolist() for members in find_sets(scores, rate)]


def _effective_patterns(unit: np.ndarray) -> np.ndarray:
    """(species, species): how many independent values the correlation of two unit columns rests on.

    Broad fields lie in a few patterns, and so agree by chance more often. Each species' own weights tell how
    broad it is, by their shares in bands of 4, 4, 8, 16, ... patterns.
    """
    starts = np.r_[0, 2 ** np.arange(2, (len(unit) - 1).bit_length())]
    shares = np.add.reduceat(unit**2, starts)
    return 1 / (shares.T / np.diff(starts, append=len(unit)) @ shares)


def differ_between_levels(score: np.ndarray, information: np.ndarray, levels: np.ndarray) -> bool:
    """Whether species clearly differ between levels, of which there are few enough for chance to matter."""
    n_species, evidence = score.shape[1], _fitted(score, information, of_levels(levels)).evidence
    # By chance, a species' evidence has a mean of at most 0.5 and a standard deviation of about 1.
    return bool(
        levels.max() < MOST_OWN_LEVELS and evidence.sum() > n_species / 2 + 3 * n_species**0.5 + _CLEAR / 2
    )


def factors_between_levels(score: np.ndarray, levels: np.ndarray) -> int:
    """How many eigenvalues of the correlations between levels, net of those within, stand above noise."""
    basis, (n_sites, n_species) = of_levels(levels).vectors, score.shape
    between, n_levels = basis.T @ score, basis.shape[1]
    within = score - basis @ between
    covariance = between.T @ between / n_levels - within.T @ within / max(n_sites - n_levels, 1)
    sd = np.sqrt((between**2).mean(0) + 1e-9)
    correlation = np.where(np.eye(n_species), 1, covariance / np.outer(sd, sd))
    ratio = n_species / n_levels + n_species / max(n_sites - n_levels, 1)
    return min(int((np.linalg.eigvalsh(correlation) > (1 + ratio**0.5) ** 2).sum()), _MOST_FACTORS)


def spatial_spreads(spread: float, arrays: xr.Dataset, n_species: int) -> np.ndarray:
    """Each species' `species_spread` in a spatial effect. Even species would shrink a few patchy ones."""
    spreads = np.full(n_species, float(spread))
    if spread and PATCHY in arrays:
        spreads[arrays[PATCHY].to_numpy()] = max(spread, PATCHY_SPREAD)
    return spreads
