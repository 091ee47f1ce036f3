"""What results make of stated weak pairs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtr
from scipy.stats import multivariate_normal
from stated import small_survey, stated_fit

import jsdm

LOADINGS = np.array([[0.8, -0.5, 0.3, 0.0, 0.6, 0.0]])
VARIANCES = 1 + LOADINGS[0] ** 2
MEANS = np.array([0.3, -0.4, 0.0, 0.5, -0.2, 0.1])
# The first species has two partners, and the last slot is empty.
MEMBERS, CORRELATIONS = [(0, 1), (0, 2), (3, 5), (-1, -1)], [[0.4], [-0.2], [-0.6], [0.0]]


def plain_fit(own_factors=(), **options):
    effects = [jsdm.Local(1, own_factors=own_factors, weak_pairs=True)]
    return stated_fit(small_survey(), "~ 1", effects, coefficients=MEANS, local_loadings=LOADINGS, **options)


def with_pairs(fit, members=MEMBERS, correlations=CORRELATIONS):
    """The fit with these weak pairs in each draw, in slots that differ between draws."""
    chains, draws = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
    order = np.random.default_rng(0).random((chains, draws, len(members))).argsort()
    dims, idata = ("chain", "draw", "weak_pair"), fit.idata.copy()
    idata["weak_pairs"] = xr.Dataset(
        {
            "weak_pair_members": ((*dims, "weak_pair_member"), np.array(members)[order]),
            "weak_pair_correlations": ((*dims, "weak_pair_term"), np.array(correlations)[order]),
        }
    )
    return replace(fit, idata=idata)


def true_correlations():
    covariance = LOADINGS.T @ LOADINGS + np.eye(6)
    for (a, b), (rho,) in zip(MEMBERS[:3], CORRELATIONS, strict=False):
        covariance[[a, b], [b, a]] += rho
    return covariance / np.sqrt(np.outer(VARIANCES, VARIANCES))


def both_present(a, b):
    h, rho = (MEANS / np.sqrt(VARIANCES))[[a, b]], true_correlations()[a, b]
    return multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(h)


@pytest.mark.parametrize("which", [range(6), [1, 0], [5, 0, 3], [4, 5]])
def test_a_correlation_is_the_same_whichever_other_species_are_asked_for(which):
    found = jsdm.correlations(with_pairs(plain_fit()), [f"sp{at}" for at in which], summary=False)
    expected = np.broadcast_to(true_correlations()[np.ix_(which, which)], found.shape)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("given", [(), "local"])
def test_no_species_own_probability_changes(given):
    fit = plain_fit()
    xr.testing.assert_allclose(jsdm.predict(with_pairs(fit), given=given), jsdm.predict(fit, given=given))


def test_tables_conditional_predictions_richness_and_simulation_agree():
    fit, site = with_pairs(plain_fit(draws=200)), pd.DataFrame({"rain": [0.0]})
    chances, both = ndtr(MEANS / np.sqrt(VARIANCES)), both_present(3, 5)
    assert jsdm.odds_ratios(fit, [("sp3", "sp5")], site)["p11"].sel(stat="mean").item() == pytest.approx(
        both, abs=1e-4
    )
    given = jsdm.predict(fit, site, species="sp5", observed={"sp3": 1}).sel(stat="mean").item()
    assert given == pytest.approx(both / chances[3], abs=1e-3)

    # 16,000 communities give a share a standard error of at most 0.004.
    records = jsdm.simulate(fit, communities=400, seed=1).to_numpy().reshape(-1, 6).astype(float)
    together = records.T @ records / len(records)
    expected = [[chances[a] if a == b else both_present(a, b) for a in range(6)] for b in range(6)]
    np.testing.assert_allclose(together, expected, atol=0.016)

    counts = jsdm.richness(fit, site, species=["sp3", "sp5"], summary=False, seed=1)["predictive_richness"]
    assert (counts == 2).mean() == pytest.approx(both, abs=4 * 0.5 / 400**0.5)


def test_given_local_they_associate_no_species_at_surveyed_sites_but_still_do_at_new_ones():
    fit, pair = with_pairs(plain_fit()), ["sp3", "sp5"]
    assert jsdm.pairs(fit, pair, given="local")["correlation"].item() == 0
    for grid, expected in (None, 0), (fit.survey.sites[:3], -0.6):
        found = jsdm.odds_ratios(fit, [pair], grid, given="local")["correlation"]
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_they_count_as_the_pairs_own_association():
    fit = with_pairs(plain_fit())
    row = jsdm.pairs(fit).set_index(["species_a", "species_b"]).loc["sp0", "sp1"]
    scale = np.sqrt(VARIANCES[0] * VARIANCES[1])
    assert [row["correlation_own"], row["correlation_shared"]] == pytest.approx([0.4 / scale, -0.4 / scale])
    parts = jsdm.partition_associations(fit, [("sp0", "sp1")]).sel(stat="mean")[0]
    assert parts.sel(component="pair").item() == pytest.approx(0.4 / scale)


@pytest.mark.parametrize(
    "result",
    [
        jsdm.partition_variance,
        jsdm.ordination,
        lambda fit: jsdm.correlations(fit, ["sp0", "sp1", "sp2"], residual=False),
        lambda fit: jsdm.diagnose(fit).table.to_xarray(),
    ],
)
def test_results_about_the_effects_and_the_chains_leave_them_in_the_noise(result):
    fit = stated_fit(small_survey())
    xr.testing.assert_identical(result(with_pairs(fit)), result(fit))


def test_they_take_only_what_a_lone_pairs_factor_leaves():
    fit = plain_fit([("sp3", "sp4")], local_own_strengths=1.0)
    before, after = (jsdm.correlations(each).sel(stat="mean") for each in (fit, with_pairs(fit)))
    assert after[3, 4].item() == pytest.approx(before[3, 4].item())
    assert after[3, 5].item() == pytest.approx(-0.6 * np.sqrt(1 / 2))


def test_a_species_with_strong_partners_keeps_some_noise():
    fit = with_pairs(plain_fit(), [(3, 5), (3, 4), (2, 3)], [[0.9], [0.9], [-0.9]])
    found = jsdm.correlations(fit).sel(stat="mean").to_numpy()
    assert found[3, 5] == pytest.approx(0.3)
    assert np.linalg.eigvalsh(found).min() > 0.05


def test_a_weak_pair_can_change_and_bends_no_probability():
    plain = plain_fit(association_formula="~ rain", local_changes=0, curves_loadings=0, curves_scale=0)
    fit, rain = with_pairs(plain, [(3, 5), (0, 1)], [[0.1, 0.4], [0.2, 0.0]]), plain.survey.sites["rain"]
    expected = (0.1 + 0.4 * plain.specification.association.terms[:, 0]).clip(-0.9, 0.9)
    found = jsdm.odds_ratios(fit, [("sp3", "sp5")])["correlation"].sel(stat="mean")[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    xr.testing.assert_allclose(jsdm.predict(fit), jsdm.predict(plain))

    # 8,000 communities, at the site where it is strongest.
    wettest = pd.DataFrame({"rain": np.full(200, rain.max())})
    records = jsdm.simulate(fit, wettest, communities=40, seed=1).to_numpy().reshape(-1, 6)
    both = multivariate_normal(cov=[[1, expected.max()], [expected.max(), 1]]).cdf(MEANS[[3, 5]])
    assert (records[:, 3] * records[:, 5]).mean() == pytest.approx(both, abs=4 * 0.5 / 8_000**0.5)
