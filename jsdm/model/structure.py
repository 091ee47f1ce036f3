"""How many factors a survey needs, and which few species need a factor of their own.

1. Factors are added to a `FactorAnalysis` while an eigenvalue of the pairs' score statistics stands above
   those of noise, whose edge the Marchenko-Pastur law gives.
2. They are rotated by varimax, and those that only a few species load on are taken out again.
3. Each pair whose score then stands out, at a false discovery rate of 2%, gets a factor. It becomes a guild
   if other species score with both of its members.
4. A factor or guild that neighbouring sites share is counted as a spatial factor. Such a pair gets a field of
   its own, as does one whose species' patchiness is correlated.
5. Where associations can change, `changing_structure` adds the factors that their changes need.

Nothing here is random, so a survey's model is the same whatever the seed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree

from jsdm.families import Family
from jsdm.model.changing_structure import Changing, find_changes
from jsdm.model.factor_analysis import FactorAnalysis
from jsdm.model.own_sets import (
    ABOVE_NOISE,
    LARGEST_GUILD,
    SMOOTH_SET,
    Scores,
    find_sets,
    joined,
)
from jsdm.model.patchiness import (
    Basis,
    differ_between_levels,
    factors_between_levels,
    of_levels,
    of_patterns,
    patchy_together,
    unusually_patchy,
    without_own_variation,
)

MOST_FACTORS = 30
FALSE_DISCOVERY_RATE = 0.02

# Any misfit stands out among thousands of sites. This is the least that is worth a factor, in correlations.
_LEAST_EIGENVALUE = 0.75
_MEMBER = 3.5  # standard errors
_SMOOTH = 0.15  # the correlation between neighbouring sites from which a factor is spatial
_NEIGHBOURS = 3
_MOST_SPATIAL_PAIRS = 8


class Levels(NamedTuple):
    """What the records show between the levels of a grouping."""

    factors: int
    own: bool
    """Whether species also differ between them each in its own way."""


class Structure(NamedTuple):
    """What a survey's records ask for."""

    factors: int
    """How many factors many species share."""
    spatial: int
    """How many of those are alike at neighbouring sites."""
    sets: list[list[int]]
    """The species of each lone pair or guild, the clearest first."""
    changing: Changing | None = None
    """What changing associations ask for. The fields above include it."""
    patchy: tuple[int, ...] = ()
    """The species that are far patchier than most."""
    levels: Mapping[str, Levels] = {}
    """For each effect whose values several sites share."""
    spatial_pairs: list[list[int]] = []  # noqa: RUF012
    """The pairs that share a spatial field with no other species."""


def find_structure(
    design: np.ndarray,
    records: np.ndarray,
    family: Family,
    points: np.ndarray | None,
    patterns: np.ndarray,
    levels: Mapping[str, np.ndarray],
    changing: np.ndarray | None = None,
) -> Structure:
    """The structure of `records` (site, species), beside each species' own mix of `patterns` (site, pattern).

    A species may also differ alone between the levels of each grouping of the sites in `levels`.
    Without the sites' `points`, nothing is spatial. Associations may change with the terms in `changing`.
    """
    n_species = records.shape[1]
    if n_species < 2:
        return Structure(0, 0, [])
    analysis, patches = FactorAnalysis(design, records, family), of_patterns(patterns)
    bases = [patches, *map(of_levels, levels.values())]
    between = {name: factors_between_levels(analysis.score, each) for name, each in levels.items()}
    most = min(MOST_FACTORS, (n_species - 1) // 2)
    while (new := _further_loadings(analysis, bases, most - analysis.loadings.shape[1])).size:
        analysis.refit(np.c_[analysis.loadings, new])
    if (wide := _widely_shared(analysis)).shape != analysis.loadings.shape:
        analysis.refit(wide, rounds=3)  # with more, they would turn back towards what was taken out
    sets = find_sets(_scores(analysis, bases), FALSE_DISCOVERY_RATE)
    near = None if points is None else _neighbours(points)
    local = [
        members for members in sets if near is None or not _spatial_set(analysis.score[:, members], near)
    ]
    in_space = [members for members in sets if members not in local]
    if near is not None:
        together = patchy_together(analysis.score, analysis.information, patches, FALSE_DISCOVERY_RATE)
        # A species with several such partners is the sign of a shared field that the analysis has missed.
        in_space += joined([each for each in together if each not in sets])
    pairs = [members for members in in_space if len(members) == 2][:_MOST_SPATIAL_PAIRS]
    moved = len(joined([members for members in in_space if members not in pairs]))
    spatial = 0 if near is None else _count_spatial(analysis.factors, near)
    found = Structure(wide.shape[1] + moved, spatial + moved, local)
    if changing is not None:
        more = find_changes(analysis, bases, changing, near, local)
        factors = max(found.factors, more.shared) + more.spatial
        found = Structure(factors, found.spatial + more.spatial, more.sets, more)
    left = analysis.score, analysis.information
    by_name = {
        name: Levels(between[name], differ_between_levels(*left, each)) for name, each in levels.items()
    }
    return found._replace(patchy=unusually_patchy(*left, patches), levels=by_name, spatial_pairs=pairs)


def _scores(analysis: FactorAnalysis, bases: list[Basis]) -> Scores:
    information = analysis.information
    score = without_own_variation(analysis.score, information, bases)
    slope, expected = analysis.missing_covariance(score), information.T @ information
    np.fill_diagonal(slope, 0)
    # The root of the quasi-likelihood ratio, with a variance that runs from the expected to the observed one.
    # For rare species this is the Poisson deviance, by which two that met once do not stand out.
    ratio = ((score**2).T @ score**2 + 1e-9) / (expected + 1e-9)
    ratio = np.where(np.abs(ratio - 1) < 1e-3, 1.001, ratio)
    deviance = 2 * (ratio * np.log(ratio) - ratio + 1) / (ratio - 1) ** 2
    return Scores(slope * np.sqrt(deviance / (expected + 1e-9)), slope / (expected + 1e-9))


def _further_loadings(analysis: FactorAnalysis, bases: list[Basis], room: int) -> np.ndarray:
    """Starting loadings (species, factor) for at most `room` factors that the analysis lacks."""
    n_sites, n_species = analysis.score.shape
    if room < 1:
        return np.empty((n_species, 0))
    values, vectors = eigh(_scores(analysis, bases).z, subset_by_index=[n_species - room, n_species - 1])
    noise = 2 * np.sqrt(n_species) + n_species / np.sqrt(n_sites)
    information = analysis.information.mean(0) + 1e-9
    sizes = values / (np.sqrt(n_sites) * (information @ vectors**2))
    # A strong factor bends the scores, and weaker eigenvalues may vanish once it is fitted.
    chosen = (values > max(ABOVE_NOISE * noise, values[-1] / 2)) & (sizes > _LEAST_EIGENVALUE)
    loadings = vectors[:, chosen] * np.sqrt(values[chosen] / np.sqrt(n_sites) / information[:, None])
    return np.clip(loadings, -1, 1)


def _widely_shared(analysis: FactorAnalysis) -> np.ndarray:
    """The loadings, rotated, of the factors that are more than a few species' own."""
    n_species = len(analysis.loadings)
    rotation = _varimax(analysis.loadings * np.sqrt(analysis.information.mean(0))[:, None])
    loadings, factors = analysis.loadings @ rotation, analysis.factors @ rotation
    squares = loadings**2 * (analysis.information.T @ factors**2)  # each loading's z, squared
    # Members stand out from noise, and from a tenth of the strongest.
    member = squares > np.maximum(_MEMBER**2, np.sort(squares, axis=0)[-2] / 10)
    count, rest = member.sum(0), np.where(member, 0, squares).sum(0)
    few = count <= np.clip(n_species // 4, 2, LARGEST_GUILD)
    # The rest must look like noise, or be slight. A pair's or a trio's factor is weak, and fits much noise.
    alone = (rest < 2.5 * (n_species - count)) | (rest < squares.sum(0) * np.where(count <= 3, 0.5, 0.1))
    return loadings[:, ~(few & alone)]


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation that maximises the variance of each factor's squared loadings."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(100 if loadings.shape[1] > 1 else 0):
        rotated = loadings @ rotation
        left, _, right = np.linalg.svd(loadings.T @ (rotated**3 - rotated * (rotated**2).mean(0)))
        rotation = left @ right
    return rotation


def _neighbours(points: np.ndarray) -> np.ndarray:
    """(site, neighbour): the nearest other sites, which may be at the same place."""
    found = KDTree(points).query(points, range(1, min(_NEIGHBOURS + 1, len(points)) + 1))[1]
    itself_last = np.argsort(found == np.arange(len(points))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :-1], axis=1)


def _lagged_products(values: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Sums of products of the columns of `values` (site, column) with those at neighbouring sites."""
    products = values.T @ values[near].mean(1)
    return (products + products.T) / 2


def _count_spatial(factors: np.ndarray, near: np.ndarray) -> int:
    """How many independent mixtures of the factors (site, factor) are alike at neighbouring sites."""
    if not factors.size:
        return 0
    factors, count = factors - factors.mean(0), factors.shape[1]
    squares = factors.T @ factors + 1e-9 * np.eye(count)
    correlations = eigh(_lagged_products(factors, near), squares, eigvals_only=True)
    return int((correlations > max(_SMOOTH, 2 * np.sqrt(count / near.size))).sum())


def _spatial_set(score: np.ndarray, near: np.ndarray) -> bool:
    """Whether the association in the members' `score` (site, member) reaches to neighbouring sites."""
    here = np.triu(score.T @ score, 1)
    return bool((here * _lagged_products(score, near)).sum() > SMOOTH_SET * (here**2).sum())
