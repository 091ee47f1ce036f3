"""Short fits of communities that one normal prior for all species gets wrong."""

import numpy as np
import pytest

import jsdm
from benchmarks.pairs.communities import CASES, among, guild, pairs, subset, surveyed
from benchmarks.pairs.odd_communities import with_jsdm

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")


def test_lone_pairs_and_a_guild_keep_their_correlations_whatever_is_beside_them():
    community = surveyed(np.random.default_rng(0), among(40, *pairs(-0.8, 0.7, -0.7), guild(5, 0.6)))
    fit, found = with_jsdm(community, 100)
    assert 0.85 < found["kept"] < 1.15
    assert found["covered"] >= 10  # of 13; fewer has a chance of 0.003
    assert (found["signed"], found["false"]) == (13, 0)
    first = jsdm.pairs(fit, ["sp000", "sp001"]).iloc[0]
    assert first["correlation_own"] < -0.65
    assert abs(first["correlation_shared"]) < 0.1
    assert with_jsdm(subset(community, 2), 100)[1]["first_pair"] == pytest.approx(
        found["first_pair"], abs=0.1
    )


def test_a_few_patchy_species_are_not_associated_and_get_their_own_scales():
    fit, found = with_jsdm(CASES["a_few_patchy"](np.random.default_rng(0)), 100)
    assert found["signs"] == 0
    shares = jsdm.partition_variance(fit).sel(component="patches", stat="median")
    assert shares[:6].median() > 0.25
    assert shares[6:].median() < 0.08


def test_a_slope_that_opposes_the_communitys_is_not_shrunk():
    community = surveyed(np.random.default_rng(0), np.eye(40), 100, slopes=np.r_[0.8, np.full(39, -0.6)])

    def slope(**priors):
        fit, _ = with_jsdm(community, 100, priors=jsdm.Priors(**priors))
        return jsdm.coefficients(fit, "sp000").sel(term="wet", stat="mean").item()

    # Its records alone give 1.17, by maximum likelihood, so only the prior can take it below the truth.
    # The two means are 0.98 and 0.52, with Monte Carlo errors of 0.04 and 0.01.
    assert slope() > community.slopes[0] > slope(slope_tails=0)


def test_a_species_is_not_made_rare_by_shrinking_its_loadings():
    community = CASES["mostly_rare"](np.random.default_rng(0))
    presences = community.survey.occurrences.sum().to_numpy()
    rare = presences <= np.median(presences)

    def shortfall(**priors):
        fit, _ = with_jsdm(community, 100, priors=jsdm.Priors(**priors))
        own = np.log(fit.draws["local_species_scales"]).mean(("chain", "draw")).to_numpy()
        return own[~rare].mean() - own[rare].mean()

    # The truth is 0, and the default's shortfall is within 0.05 of it in five surveys.
    assert abs(shortfall()) < 0.1 < shortfall(marginal=False)
