"""The posterior of the pairs that are too weak to stand out in the search before sampling.

Shared factors alone would pool such a pair with the unrelated ones, and its interval would be narrow whatever
its records say. So any pair's noise may be correlated, under a spike-and-slab prior. That changes no species'
own probability, and so hardly the rest of the posterior. It is found after sampling, from each pair's
likelihood in some of the draws, and the pairs are taken as independent.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import expit, logsumexp, ndtri, softmax

from jsdm.cores import on_one_thread
from jsdm.model.change_scores import orthonormal
from jsdm.model.own_factors import WEAK_CHANGE_SD, WEAK_SD, weak_odds
from jsdm.posterior.batches import batches
from jsdm.posterior.community import Community
from jsdm.posterior.latent import Latent
from jsdm.posterior.weak_pairs import CORRELATIONS, LARGEST, MEMBER, MEMBERS, SLOT, TERM

_SLOTS = 8  # Each costs results as much time as a factor.
_LEAST_CHANCE = 0.01  # below which a pair moves no interval
_MOST_CHANCE = 0.95  # so that signs come from the search, which holds the false discovery rate
_CANDIDATES = 192
_VALUES = 64  # of a pair's correlation, and four times as many if it can change
_DRAWS, _CELLS = (16, 100), 5e7  # The mean is over so many draws, or as many as make so many records.
_AT_ONCE = 2**20


class _Candidates(NamedTuple):
    """Pairs, with values of their correlation to try."""

    members: np.ndarray
    """(pair, 2)."""
    values: np.ndarray
    """(pair, value, term)."""
    log_weights: np.ndarray
    """(pair, value): each value's share of the slab."""


@on_one_thread
def draw_weak_pairs(community: Community) -> xr.Dataset:
    """Weak pairs for each of a community's draws. The same draws always get the same ones."""
    rng, (n_sites, n_species) = np.random.default_rng(0), community.survey.occurrences.shape
    chains, draws = community.draws.sizes["chain"], community.draws.sizes["draw"]
    enough = int(np.clip(_CELLS / (n_sites * n_species), *_DRAWS))
    latent = Latent(community.thin(-(-enough // chains)), [effect.name for effect in community.effects])
    # The prior is on uncorrelated mixtures of the association formula's terms.
    stated = community.association.design.matrix if community.association else np.ones((n_sites, 1))
    terms = np.c_[np.ones(n_sites), orthonormal(stated[:, 1:])]

    members, values, log_weights = _candidates(latent, terms, rng)
    slopes = np.zeros((len(members), terms.shape[1], latent.n_draws))
    for sites, score, information in _residuals(latent):
        of_pairs, at_sites = score[members.T], values @ terms[sites].T
        log_weights += log_likelihood_ratios(of_pairs, information[members.T], at_sites)
        slopes += terms[sites].T @ of_pairs.prod(0)
    # The Bayes factor is the mean likelihood ratio, which exceeds that of the mean log. Draws differ, since
    # in some the shared factors have taken the pair up.
    by_draw = log_weights[..., None] + values @ (slopes - slopes.mean(-1, keepdims=True))
    log_factors = logsumexp(logsumexp(by_draw, axis=2), axis=1) - np.log(latent.n_draws)
    chances = expit(np.log(weak_odds(n_species)) + log_factors).clip(max=_MOST_CHANCE)

    # The likeliest pairs, for as long as the slots have room.
    order = np.argsort(-chances, kind="stable")
    kept = order[(chances[order] >= _LEAST_CHANCE) & (chances[order].cumsum() <= _SLOTS)]
    chosen = systematic_samples(chances[kept], chains * draws, rng)
    found, correlations = np.full((*chosen.shape, 2), -1, np.int32), np.zeros((*chosen.shape, terms.shape[1]))
    for at, pair in enumerate(kept):
        found[here := chosen == at] = members[pair]
        correlations[here] = rng.choice(values[pair], here.sum(), p=softmax(log_weights[pair]))
    correlations = (correlations @ np.linalg.lstsq(stated, terms)[0].T).astype(np.float32)
    variables = {MEMBERS: (MEMBER, found), CORRELATIONS: (TERM, correlations)}
    return xr.Dataset(
        {
            name: (("chain", "draw", SLOT, last), each.reshape(chains, draws, *each.shape[1:]))
            for name, (last, each) in variables.items()
        },
        {name: community.draws[name].to_numpy() for name in ("chain", "draw")},
    )


def log_likelihood_ratios(score: np.ndarray, information: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """(pair, value): of noise with `correlations` (pair, value, site), against independent noise.

    `score` and `information` are (member, pair, site, draw), in units of the noise. Each record's likelihood
    is taken as normal in its latent mean, with that slope and curvature, as expectation propagation takes it.
    """
    (one, other), (of_one, of_other) = score, information
    parts = one * other, one**2 * of_other + other**2 * of_one, of_one * of_other
    products, squares, both = (each.mean(-1)[:, None] for each in parts)
    rho = correlations.astype(score.dtype).clip(-LARGEST, LARGEST)
    left = 1 - rho**2 * both
    return (rho * (2 * products - rho * squares) / left - np.log(left)).sum(-1, dtype=float) / 2


def systematic_samples(chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(sample, slot): items, each in a sample with its own chance. An empty slot has `len(chances)`."""
    order = rng.permuted(np.tile(np.arange(len(chances)), (count, 1)), axis=1)
    points = rng.random((count, 1)) + np.arange(max(np.ceil(chances.sum()), 1))
    passed = (chances[order].cumsum(1)[:, None] <= points[..., None]).sum(-1)
    return np.take_along_axis(np.c_[order, np.full(count, len(chances))], passed, 1)


def _residuals(latent: Latent) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Runs of sites, and their score and information (species, site, draw), in units of the noise."""
    rows, family, survey, draws = latent.rows(), latent.family, latent.survey, latent.community.draws
    records, values = family.records(survey).T, family.values(draws)
    size = max(_AT_ONCE // (max(len(records), _CANDIDATES) * max(latent.n_draws, _VALUES)), 16)
    for sites in batches(len(rows), size):
        block, parameters = latent.at(rows[sites]), family.parameters_as_fitted(values, draws, survey, sites)
        mean, sd = block.mean(), np.sqrt(block.noise_variance())
        arrays = np.broadcast_arrays(records[:, sites, None], mean, sd, *parameters)
        found = family.residuals(*(each.reshape(len(records), -1) for each in arrays))
        score, information = (each.reshape(mean.shape) for each in found)
        yield sites, (score * sd).astype(np.float32), (information * sd**2).clip(0, 1).astype(np.float32)


def _candidates(latent: Latent, terms: np.ndarray, rng: np.random.Generator) -> _Candidates:
    """The likeliest pairs, and values around each one's estimate, from a normal approximation."""
    n_species, n_terms = len(latent.species), terms.shape[1]
    slopes, (expected, squares) = (
        np.zeros((n_terms, n_species, n_species)),
        np.zeros((2, n_species, n_species)),
    )
    for sites, score, information in _residuals(latent):
        flat, weights = score.reshape(n_species, -1), information.reshape(n_species, -1)
        for slope, term in zip(slopes, terms[sites].T.astype(np.float32), strict=True):
            slope += (score * term[:, None]).reshape(flat.shape) @ flat.T
        expected += weights @ weights.T
        squares += weights @ (flat**2).T
    # With the observed information where it is more, two rare species that met once are not sure.
    curvature = np.maximum(expected, squares + squares.T - expected) / latent.n_draws
    sd = np.r_[WEAK_SD, np.full(n_terms - 1, WEAK_CHANGE_SD / max(n_terms - 1, 1) ** 0.5)]
    variance = 1 / (curvature[..., None] + sd**-2)
    mean = np.moveaxis(slopes, 0, -1) / latent.n_draws * variance
    log_odds = np.log(weak_odds(n_species)) + (mean**2 / variance + np.log(variance / sd**2)).sum(-1) / 2

    for names in (names for effect in latent.community.effects for names in effect.own_sets):
        log_odds[np.ix_(*[latent.species.get_indexer(list(names))] * 2)] = -np.inf
    pairs = np.argwhere(np.triu(log_odds > np.log(_LEAST_CHANCE / 3), 1))
    pairs = pairs[np.argsort(-log_odds[*pairs.T], kind="stable")[:_CANDIDATES]]

    # A Latin hypercube, somewhat wider than the approximation.
    count = _VALUES * (4 if n_terms > 1 else 1)
    normal = rng.permuted(np.tile(ndtri((np.arange(count) + 0.5) / count), (n_terms, 1)), axis=1).T
    width = np.sqrt(variance[*pairs.T])[:, None] * (1 + 0.5 / n_terms**0.5)
    values = mean[*pairs.T][:, None].clip(-LARGEST, LARGEST) + width * normal
    log_weights = (np.log(width / sd) + (normal**2 - (values / sd) ** 2) / 2).sum(-1) - np.log(count)
    return _Candidates(pairs, values, np.where(np.abs(values[..., 0]) > LARGEST, -np.inf, log_weights))
