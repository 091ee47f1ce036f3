"""Communities that are ordinary in nature, and improbable under a prior that treats all species alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

import jsdm


class Community(NamedTuple):
    survey: jsdm.Survey
    correlation: np.ndarray
    slopes: np.ndarray
    """Of `wet`, over each species' latent standard deviation."""


def surveyed(
    rng: np.random.Generator,
    correlation: np.ndarray,
    n_sites: int = 300,
    *,
    slopes: np.ndarray | None = None,
    intercepts: np.ndarray | None = None,
    smooth: bool = False,
    patchy: int = 0,
    spatial_share: float = 0.8,
    fields: np.ndarray | None = None,
    coordinates: bool = True,
) -> Community:
    """Sites in a square of side 100, with one covariate, `wet`, which is `smooth` in space or not.

    The first `patchy` species have `spatial_share` of their residual variance in fields of range 20, whose
    correlations are `fields`, or none. `correlation` is that of the rest.
    """
    n_species, points = len(correlation), rng.uniform(0, 100, (n_sites, 2))
    root = np.linalg.cholesky(np.exp(-cdist(points, points) / 20))
    wet = root @ rng.normal(size=n_sites) if smooth else rng.normal(size=n_sites)
    wet = (wet - wet.mean()) / wet.std()
    slopes = rng.normal(0, 0.3, n_species) if slopes is None else slopes
    residual = rng.normal(size=(n_sites, n_species)) @ np.linalg.cholesky(correlation).T
    fields = np.eye(patchy) if fields is None else fields
    own = root @ rng.normal(size=(n_sites, patchy)) @ np.linalg.cholesky(fields).T
    share = np.where(np.arange(n_species) < patchy, spatial_share, 0)
    residual *= np.sqrt(1 - share)
    residual[:, :patchy] += np.sqrt(spatial_share) * (own - own.mean(0))
    truth = correlation * np.sqrt(np.outer(1 - share, 1 - share))
    truth[:patchy, :patchy] += spatial_share * fields
    usual = rng.normal(-0.3, 0.4, n_species)
    usual[: 0 if intercepts is None else len(intercepts)] = () if intercepts is None else intercepts
    present = usual + np.outer(wet, slopes) + residual > 0
    sites = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "wet": wet})
    table = pd.DataFrame(present.astype(int), columns=[f"sp{j:03}" for j in range(n_species)])
    return Community(jsdm.Survey(table, sites, coords=("x", "y") if coordinates else None), truth, slopes)


def among(n_species: int, *blocks: np.ndarray) -> np.ndarray:
    """These blocks of correlations, then independent species."""
    return block_diag(*blocks, np.eye(n_species - sum(map(len, blocks))))


def guild(size: int, correlation: float) -> np.ndarray:
    return np.where(np.eye(size), 1, correlation)


def pairs(*correlations: float) -> list[np.ndarray]:
    return [guild(2, each) for each in correlations]


def chain(neighbours: float, ends: float) -> np.ndarray:
    return np.array([[1, neighbours, ends], [neighbours, 1, neighbours], [ends, neighbours, 1]])


def dense(rng: np.random.Generator, n_species: int, factors: int) -> np.ndarray:
    loadings = rng.normal(0, 0.5, (n_species, factors))
    covariance = loadings @ loadings.T + np.eye(n_species)
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def subset(community: Community, n_species: int) -> Community:
    """The same records of the first few species."""
    survey, correlation, slopes = community
    fewer = jsdm.Survey(survey.occurrences.iloc[:, :n_species], survey.sites, coords=("x", "y"))
    return Community(fewer, correlation[:n_species, :n_species], slopes[:n_species])


TEN = pairs(*[-0.7, 0.7] * 5)
CASES = {
    "one_pair": lambda rng: surveyed(rng, among(30, *pairs(-0.8))),
    "ten_pairs": lambda rng: surveyed(rng, among(60, *TEN)),
    "pairs_beside_factors": lambda rng: surveyed(rng, among(50, *TEN[:4], dense(rng, 42, 3))),
    "twelve_guilds": lambda rng: surveyed(rng, among(60, *[guild(5, 0.5)] * 12)),
    "among_2": lambda rng: subset(surveyed(rng, among(200, *pairs(-0.8))), 2),
    "among_30": lambda rng: subset(surveyed(rng, among(200, *pairs(-0.8))), 30),
    "among_200": lambda rng: surveyed(rng, among(200, *pairs(-0.8))),
    "one_contrarian": lambda rng: surveyed(
        rng, np.eye(40), 100, slopes=np.r_[0.8, rng.normal(-0.6, 0.1, 39)], smooth=True
    ),
    "none": lambda rng: surveyed(rng, np.eye(40)),
    "a_few_patchy": lambda rng: surveyed(rng, np.eye(40), patchy=6),
    "all_patchy": lambda rng: surveyed(rng, np.eye(30), patchy=30, spatial_share=0.5),
    "chains": lambda rng: surveyed(rng, among(40, chain(0.6, 0), chain(-0.6, 0), chain(0.75, 0.56))),
    "mixed_guilds": lambda rng: surveyed(rng, among(60, *(guild(n, 0.6) for n in (2, 3, 4, 8, 20)))),
    "spatial_pairs": lambda rng: surveyed(rng, np.eye(30), patchy=4, fields=among(4, *pairs(0.95, -0.95))),
    "rare_pairs": lambda rng: surveyed(rng, among(40, *pairs(0.8, 0.8, 0.8)), intercepts=np.full(6, -1.5)),
    "no_coordinates": lambda rng: surveyed(rng, among(60, *TEN), coordinates=False),
    "many_factors": lambda rng: surveyed(rng, dense(rng, 80, 10)),
    "mostly_rare": lambda rng: surveyed(
        rng, dense(rng, 200, 2), intercepts=rng.exponential(0.4, 200) - 2.3, coordinates=False
    ),
    "confounded": lambda rng: surveyed(
        rng,
        np.eye(30),
        150,
        smooth=True,
        patchy=30,
        spatial_share=0.5,
        fields=dense(rng, 30, 3),
        slopes=rng.normal(0, 0.5, 30),
    ),
}


def lone_pairs(correlation: float, n_sites: int) -> Callable[[np.random.Generator], Community]:
    """Two lone pairs of this strength, one of each sign, among 30 species without coordinates."""
    return lambda rng: surveyed(rng, among(30, *pairs(correlation, -correlation)), n_sites, coordinates=False)


STRENGTHS = {
    f"lone_{tenths / 10}_{n_sites}": lone_pairs(tenths / 10, n_sites)
    for n_sites in (100, 300, 1_000)
    for tenths in (2, 3, 4, 5, 6, 7, 9)
}
