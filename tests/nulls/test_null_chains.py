"""The chains against full enumeration."""

import itertools
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from jsdm import nulls
from jsdm.nulls.alignment import alignment
from jsdm.nulls.effects import EffectPosterior
from jsdm.nulls.link_choice import calibrated_chain
from jsdm.nulls.link_path import FIRST, LAST, best_crossing, link_at
from jsdm.nulls.metropolis import draw_effects
from jsdm.nulls.newton import Likelihood, PooledLikelihood
from jsdm.nulls.null_matrices import Curveball, KnownOdds
from jsdm.nulls.unknown_odds import UnknownOdds
from jsdm.numerics import bits
from jsdm.numerics.mixing import effective_size

SMALL = np.array([[1, 1, 1, 0], [1, 0, 0, 1], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]], bool)


def with_same_totals(matrix):
    rows = [set(itertools.permutations(row)) for row in matrix.tolist()]
    candidates = np.array(list(itertools.product(*map(sorted, rows))))
    return candidates[(candidates.sum(axis=1) == matrix.sum(axis=0)).all(axis=1)]


def assert_follows(draws, matrices, weights):
    counts = Counter(draw.astype(bool).tobytes() for draw in draws)
    observed = np.array([counts[matrix.astype(bool).tobytes()] for matrix in matrices])
    assert observed.sum() == len(draws)
    assert stats.chisquare(observed, len(draws) * weights / weights.sum()).pvalue > 1e-3


def draws_of(chain, sites, count=40_000):
    chain.start(thin=8 * chain.renewal)
    return bits.unpack(np.concatenate(list(chain.batches(count))), sites)


@pytest.mark.parametrize("matrix", [SMALL, ~SMALL.T, np.eye(2, dtype=bool)])
def test_curveball_is_uniform(matrix):
    matrices = with_same_totals(matrix)
    draws = draws_of(Curveball(matrix, np.random.default_rng(0)), len(matrix))
    assert_follows(draws, matrices, np.ones(len(matrices)))


@pytest.mark.parametrize(("matrix", "spread"), [(SMALL, 0.7), (~SMALL.T, 0.7), (np.eye(2, dtype=bool), 0)])
def test_weighted_chain_follows_the_odds(matrix, spread):
    rng = np.random.default_rng(0)
    log_odds, matrices = rng.normal(0, spread, matrix.shape), with_same_totals(matrix)
    draws = draws_of(KnownOdds(matrix, rng, log_odds), len(matrix))
    assert_follows(draws, matrices, np.exp((matrices * log_odds).sum(axis=(1, 2))))


def test_chains_work_across_words():
    """The sites that can change are spread over three words, with empty ones between."""
    live, rng = [0, 63, 64, 100, 129], np.random.default_rng(0)
    matrix, log_odds, matrices = (
        np.zeros((130, 4), bool),
        rng.normal(0, 0.5, (130, 4)),
        with_same_totals(SMALL),
    )
    matrix[live] = SMALL
    assert_follows(draws_of(Curveball(matrix, rng), 130)[:, live], matrices, np.ones(len(matrices)))
    weights = np.exp((matrices * log_odds[live]).sum(axis=(1, 2)))
    assert_follows(draws_of(KnownOdds(matrix, rng, log_odds), 130)[:, live], matrices, weights)


def test_a_given_fit_weights_by_its_odds():
    fit, matrices, draws = nulls.fit(SMALL, "cloglog"), with_same_totals(SMALL), []
    with pytest.warns(UserWarning, match="not calibrated"):
        nulls.monte_carlo_test(SMALL, lambda m: draws.append(m) or len(draws) % 3, null=fit, thin=60, seed=0)
    odds = (fit.probabilities / (1 - fit.probabilities)).values
    assert_follows(draws[1:], matrices, np.where(matrices, odds, 1).prod(axis=(1, 2)))


def test_window_restricts_the_chain_and_changes_nothing_else():
    """Under logit the odds cancel whatever the effects are, so matrices in the window are equally likely."""
    chain = UnknownOdds(SMALL, np.random.default_rng(0), nulls.Faddy(1, 1))
    chain.hold_alignment(alignment(SMALL) - 1, alignment(SMALL) + 1)
    everything = with_same_totals(SMALL)
    inside = everything[[abs(alignment(matrix) - alignment(SMALL)) <= 1 for matrix in everything]]
    assert 10 < len(inside) < len(everything)
    assert_follows(draws_of(chain, len(SMALL)), inside, np.ones(len(inside)))


def test_further_sums_restrict_the_chain_in_the_same_way():
    rng, everything = np.random.default_rng(0), with_same_totals(SMALL)
    chain = UnknownOdds(SMALL, rng, nulls.Faddy(1, 1))
    chain.bounds = chain.bounds._replace(scores=rng.normal(0, 0.55, (9, 2)), offsets=np.zeros(2))
    changes = np.einsum("mij,jk,ik->mk", everything * 1 - SMALL, *np.split(chain.bounds.scores, [4]))
    inside = everything[(abs(changes) <= 1).all(axis=1)]
    assert 10 < len(inside) < len(everything)
    assert_follows(draws_of(chain, len(SMALL)), inside, np.ones(len(inside)))


def test_no_species_moves_to_an_unsurveyed_cell():
    surveyed, everything = np.ones_like(SMALL), with_same_totals(SMALL)
    surveyed[0, 3] = surveyed[3, 0] = False
    allowed = everything[~everything[:, ~surveyed].any(axis=1)]
    assert 10 < len(allowed) < len(everything)
    chain = UnknownOdds(SMALL, np.random.default_rng(0), nulls.Faddy(1, 1), surveyed)
    assert_follows(draws_of(chain, len(SMALL)), allowed, np.ones(len(allowed)))


CENTRE = 100
HAZARD = np.exp(np.arange(-2 * CENTRE, 2 * CENTRE).clip(max=12) / 2)
LOG_ODDS = HAZARD + np.log(-np.expm1(-HAZARD))


def assert_effects_follow(records, lattice, log_density, spread, log_prior):
    """Against a sum over the lattice, for three species and then two sites with this prior `log_density`."""
    for site, species in np.argwhere(~np.isnan(records)):
        cell = lattice[species] + lattice[3 + site]
        log_density = log_density + records[site, species] * LOG_ODDS[cell] - HAZARD[cell]
    density = np.exp(log_density) / np.exp(log_density).sum()

    cells = (bits.list_presences(bits.pack(kind)) for kind in (records == 1, np.isnan(records)))
    out, jumps = np.empty((4000, 5), np.int64), np.full(5, 5)
    draw_effects(
        np.full(5, CENTRE), 3, *cells, LOG_ODDS, -HAZARD, spread, log_prior, jumps, 40, np.uint64(0), out
    )
    for species, site in (0, 3), (1, 3), (2, 4):
        value = expit(LOG_ODDS[out[:, species] + out[:, site]])
        exact = (density * expit(LOG_ODDS[lattice[species] + lattice[site]])).sum()
        assert value.mean() == pytest.approx(exact, abs=4 * value.std() / np.sqrt(effective_size(value)))


def test_effects_follow_their_posterior_under_normal_priors():
    """Only sums of effects matter, so the sum holds the first still."""
    lattice, spread, log_density = np.ix_([CENTRE], *[CENTRE + np.arange(-16, 17)] * 4), 1.5, 0
    for group in lattice[:3], lattice[3:]:
        scatter = sum((effect - sum(group) / len(group)) ** 2 for effect in group)
        log_density = log_density - len(group) / 2 * np.log(spread**2 + scatter)
    assert_effects_follow(np.array([[1.0, 0, 1], [0, 1, 0]]), lattice, log_density, spread, np.empty((0, 0)))


def test_effects_follow_their_posterior_under_given_priors_and_with_an_unsurveyed_cell():
    points, log_prior = CENTRE + np.arange(-4, 5), np.full((2, 2 * CENTRE), -1e3)
    log_prior[:, points] = np.outer([-0.3, 0.2], points - CENTRE)
    lattice = np.ix_(*[points] * 5)
    log_density = sum(log_prior[side, effect] for side, effect in zip([0, 0, 0, 1, 1], lattice, strict=True))
    assert_effects_follow(np.array([[1, 0, 1], [0, 1, np.nan]]), lattice, log_density, 1.5, log_prior)


@pytest.mark.parametrize("link", [nulls.Faddy(0.3, 1), nulls.Faddy(2, 1)], ids=str)
def test_link_is_recovered_given_the_totals(null_matrix, link):
    rng = np.random.default_rng(0)
    matrix = null_matrix(rng, 200, 150, link, spread=1.5) > 0
    chain = calibrated_chain(matrix, rng)
    assert chain.link.c == 1
    assert np.log(chain.link.b / link.b) == pytest.approx(0, abs=0.5)
    for draw in draws_of(chain, 200, count=3).astype(bool):
        assert_array_equal(draw.sum(axis=0), matrix.sum(axis=0))
        assert_array_equal(draw.sum(axis=1), matrix.sum(axis=1))
        assert chain.bounds.least <= alignment(draw) <= chain.bounds.most


def test_a_link_inside_the_region_gives_the_c_scores_of_the_true_link(null_matrix):
    """The link on the boundary that has the same alignment makes them 0.7 standard deviations too high."""
    rng, truth, shifts = np.random.default_rng(0), nulls.Faddy(0.2, 0.6), []
    for _ in range(3):
        matrix = null_matrix(rng, 450, 250, truth, spread=2) > 0
        chosen, true = calibrated_chain(matrix, rng), UnknownOdds(matrix, rng, truth)
        true.hold_curved_sums(matrix)
        true.hold_alignment(chosen.bounds.least, chosen.bounds.most)
        for chain in chosen, true:
            chain.start(thin=2 * chain.renewal, renewals=10)
        got, wanted = (bits.c_scores(chain.draw(70)) for chain in (chosen, true))
        shifts.append((got.mean() - wanted.mean()) / wanted.std())
    # Each mean is worth about 60 independent matrices.
    assert abs(np.mean(shifts)) < 3.5 * np.sqrt(2 / 60 / len(shifts))


@pytest.mark.parametrize("crossing", [None, 0.05, 0.4, 12.8])
def test_a_path_runs_through_the_region_without_a_jump(crossing):
    links = [link_at(place, crossing) for place in np.linspace(FIRST, LAST, 400)]
    assert all(link.in_region for link in links)
    chances = np.array([link.probability(1.0) for link in links])
    assert_allclose(chances[[0, -1]], [1 - 21**-0.05, 1 - np.exp(1 - np.e)])
    assert 0 < np.diff(chances).min() < np.diff(chances).max() < 0.015


def test_pooling_equals_the_full_fit_where_a_group_is_of_copies(finches):
    matrix, link = finches.to_numpy(float), nulls.Faddy(0.2, 0.6)
    copies = 1 + np.arange(len(matrix))[:, None] % 3
    pooled = PooledLikelihood(copies * matrix, copies * np.ones_like(matrix)).maximise(link)
    full = Likelihood(np.repeat(matrix, copies[:, 0], axis=0)).maximise(link)
    assert pooled.deviance == pytest.approx(full.deviance)


def test_a_large_matrix_with_almost_no_free_cells_keeps_the_boundary():
    nested = np.tri(80, dtype=bool)
    nested[40:42, 40:42] = np.eye(2)
    assert best_crossing(nested) is None


def test_a_singleton_does_not_make_the_steps_grow_with_the_sites():
    def renewal(sites):
        matrix = np.random.default_rng(0).random((sites, 30)) < 0.3
        matrix[:, 0] = np.arange(sites) == 0
        return Curveball(matrix, np.random.default_rng(0)).renewal

    assert renewal(20_000) < 1.2 * renewal(200)


def test_effective_size_of_an_autoregression():
    from scipy.signal import lfilter

    trace = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=100_000))
    assert effective_size(trace) == pytest.approx(100_000 * 0.2 / 1.8, rel=0.1)


def test_effects_forget_their_seed_where_presences_are_all_but_certain(finches):
    """Under the limit link, a common finch on a rich island can have a hazard of 1e100."""
    matrix, gaps = finches.to_numpy() > 0, []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        effects = EffectPosterior(matrix, np.ones_like(matrix), nulls.Limit(), rng).draw(2000, 5, rng)
        gaps.append(effects[:, 1:] - effects[:, :-1])
    gaps = np.delete(gaps, matrix.shape[1] - 1, axis=2)  # Species' and sites' effects have no common zero.
    assert (np.ptp(gaps.mean(axis=1), axis=0) < 0.5 * gaps.std(axis=1).mean(axis=0)).all()
