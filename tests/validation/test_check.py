"""Predictive checks: their statistics against plain NumPy and closed forms, and their verdicts."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from stated import small_survey, stated_fit

import jsdm
from benchmarks.validation.check_alarms import simulated
from jsdm import InputError, Local, Patches, Spatial
from jsdm.validation import envelope, findings, residuals
from jsdm.validation.discrepancies import Richness

QUICK = {"replicates": 100, "seed": 1, "cores": 1}
BETA, LOADING = np.array([-0.8, -0.3, 0.2, 0.6]), np.array([1.0, 0.8, -0.9, 0.0])


def flagged(result):
    return set(result.table.query("flagged > 0").index)


@pytest.fixture(scope="module")
def gappy():
    """Four species at 150 sites, and a check in which the draws' own Local factors are absurd."""
    plain = small_survey(150, 4)
    gaps = np.random.default_rng(1).random((150, 4)) < [0, 0.2, 0.5, 0.1]
    gaps[7] = True
    survey = jsdm.Survey(plain.occurrences.mask(gaps), plain.sites, coords=("x", "y"))
    fit = stated_fit(survey, "~ 1", [Local(1)], coefficients=BETA, local_loadings=LOADING, local_factors=9.0)
    return fit.survey, jsdm.check(fit, replicates=400, seed=1, cores=1)


def test_observed_statistics(gappy):
    survey, result = gappy
    records = survey.occurrences
    np.testing.assert_allclose(result["prevalence"]["observed"], records.mean())
    np.testing.assert_array_equal(result["richness"]["observed"], records.sum(axis=1))
    assert result["richness_spread"]["observed"] == pytest.approx(
        records.dropna(how="all").sum(axis=1).std(ddof=0)
    )
    assert result["c_score"]["observed"] == pytest.approx(jsdm.nulls.statistic(records.fillna(0), "c_score"))
    assert result["pairs"].sizes["pair"] == 6
    for at in range(6):
        pair = result["pairs"].isel(pair=at)
        table = pd.crosstab(records[pair["species_a"].item()], records[pair["species_b"].item()]).to_numpy()
        np.testing.assert_array_equal(pair["observed_table"], table.ravel()[::-1])
        assert pair["observed"] == pytest.approx(np.log(stats.fisher_exact(2 * table + 1)[0]), abs=1e-5)


def test_replicates_draw_local_factors_afresh_and_keep_the_gaps(gappy):
    survey, result = gappy
    surveyed, spread = survey.occurrences.notna().to_numpy(), np.sqrt(1 + LOADING**2)
    chance, error = ndtr(BETA / spread), 4 * 0.5 / np.sqrt(400)
    means = {name: result[name]["replicated"].sel(stat="mean") for name in ("prevalence", "richness")}
    assert (abs(means["prevalence"] - chance) < error / np.sqrt(surveyed.sum(0))).all()
    assert (abs(means["richness"] - surveyed @ chance) <= error * surveyed.sum(1)).all()
    tables = result["pairs"]["replicated_table"].sel(stat="mean").to_numpy()
    for (a, b), table in zip(np.transpose(np.triu_indices(4, 1)), tables, strict=True):
        count, rho = (surveyed[:, a] & surveyed[:, b]).sum(), np.prod((LOADING / spread)[[a, b]])
        both = stats.multivariate_normal.cdf((BETA / spread)[[a, b]], cov=[[1, rho], [rho, 1]])
        assert table.sum() == pytest.approx(count)
        assert abs(table[0] / count - both) < error / np.sqrt(count)


def test_replicates_made_in_rounds_use_each_draw_once(monkeypatch):
    # Draw d makes the first d species certain and the others impossible, so richness tells the draw.
    certain = np.where(np.arange(100)[:, None] > np.arange(100), 30.0, -30.0).reshape(2, 50, 1, 100)
    fit = stated_fit(small_survey(5, 100), effects=[], draws=50, coefficients=certain)
    monkeypatch.setattr("jsdm.validation.checking._BYTES", fit.draws.nbytes // 5 + 1)
    seen, judge = [], Richness.judge
    monkeypatch.setattr(Richness, "judge", lambda self, found: seen.extend(found[:, 0]) or judge(self, found))
    jsdm.check(fit, **QUICK)
    assert sorted(seen) == list(range(100))
    assert {richness % 5 for richness in seen[:20]} == {0}


def test_calibration_and_autocorrelation_of_the_survey(gappy):
    survey, result = gappy
    chance = ndtr(BETA / np.sqrt(1 + LOADING**2))  # each in a class of its own
    np.testing.assert_allclose(result["calibration"]["probability"], chance, rtol=1e-6)
    np.testing.assert_allclose(result["calibration"]["observed"], survey.occurrences.mean(), rtol=1e-6)
    np.testing.assert_array_equal(result["calibration"]["cells"], survey.occurrences.count())

    left, points = np.nan_to_num(survey.occurrences - chance), survey.sites[["x", "y"]]
    apart = cdist(points, points)
    paired = np.isin(apart.argsort().argsort(), residuals._RANKS)
    first, second = np.nonzero(np.triu(paired | paired.T))
    classes = pd.qcut(apart[first, second], 8, labels=False)
    expected = [
        2 * (left[a] * left[b]).sum() / (left[a] ** 2 + left[b] ** 2).sum()
        for a, b in ((first[classes == each], second[classes == each]) for each in range(8))
    ]
    np.testing.assert_allclose(result["autocorrelation"]["observed"], expected, atol=1e-5)


def test_leading_patterns_against_a_full_decomposition():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2)) @ rng.normal(0, 0.4, (2, 150)) + rng.normal(size=(300, 150))
    covariance = np.cov(values.T)
    exact = np.linalg.eigvalsh(covariance - np.diag(covariance.diagonal()))[::-1][:4] / covariance.trace()
    found = residuals._leading(values.astype(np.float32), rng.standard_normal((150, 12), np.float32), 4)[0]
    np.testing.assert_allclose(found[:2], exact[:2], rtol=1e-4)
    # Within the noise they converge slowly, from below, and alike for the survey and its replicate.
    assert (0.7 * exact[2:] < found[2:]).all()
    assert (found[2:] <= exact[2:]).all()


def test_many_skewed_and_correlated_items_are_flagged_at_the_stated_level():
    rng, alarms, trials = np.random.default_rng(0), 0, 1500
    for _ in range(trials):
        counts = rng.poisson(rng.gamma(4, 0.25, (200, 1)) * np.geomspace(0.1, 20, 20))
        distances = abs(envelope.standardised(counts.T.astype(float), 1.0))
        alarms += envelope.pvalues(distances[:, 0], distances.max(0)).min() <= envelope.LEVEL + 1e-12
    low, high = stats.binom.interval(0.999, trials, envelope.LEVEL)
    assert low <= alarms <= high


def with_no_factors(survey):
    """A fit of independent species that differ only in prevalence, from the exact beta posterior."""
    present, surveyed = survey.occurrences.sum(), survey.occurrences.count()
    chances = np.random.default_rng(0).beta(present + 1, surveyed - present + 1, (2, 50, 1, len(present)))
    return stated_fit(survey, "~ 1", [], draws=50, coefficients=stats.norm.ppf(chances))


def community(correlation, n_sites=200, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.multivariate_normal(np.full(len(correlation), -0.3), correlation, n_sites)
    return jsdm.Survey(pd.DataFrame((latent > 0).astype(int)).add_prefix("sp"))


def test_no_factors_are_flagged_on_correlated_data_and_pass_on_independent_data():
    loadings = np.resize([0.6, 0.6, 0.6, -0.5], 12)
    correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    result = jsdm.check(with_no_factors(community(correlation)), **QUICK)
    assert {"pairs", "patterns", "richness_spread"} <= flagged(result)
    assert "The factors look too few: species share 1 more pattern than" in " ".join(result.sentences)
    assert "Try Local() among" in str(result)
    assert "Not tested: spatial autocorrelation (needs coordinates)" in " ".join(result.sentences)
    assert jsdm.check(with_no_factors(community(np.eye(12))), **QUICK).passed


def test_one_pair_among_many_is_named():
    correlation = np.eye(30)
    correlation[4, 17] = correlation[17, 4] = -0.75
    result = jsdm.check(with_no_factors(community(correlation)), **QUICK)
    found = result["pairs"].isel(pair=result["pairs"]["flagged"].to_numpy())
    assert (found["species_a"].item(), found["species_b"].item()) == ("sp4", "sp17")
    assert "1 of 435 pairs (0 found together too often, 1 too seldom)" in " ".join(result.sentences)


def test_patches_that_coincide_do_not_hide_a_missing_spatial_factor():
    plain = small_survey(200, 12)
    weights = np.random.default_rng(0).normal(0, 0.3, (20, 1)) * np.ones(12)
    effects, stated = [Patches(20)], {"coefficients": 0.0, "patches_loadings": weights}
    records = jsdm.simulate(stated_fit(plain, "~ 1", effects, **stated), seed=1)[0].to_pandas()
    survey = jsdm.Survey(records, plain.sites, coords=("x", "y"))
    result = jsdm.check(stated_fit(survey, "~ 1", effects, **stated), **QUICK)
    assert "patterns" in flagged(result)
    assert not {"autocorrelation", "prevalence"} & flagged(result)
    assert "Try Spatial() among" in str(result)


def test_advice_names_the_group_that_needs_more_factors():
    rng = np.random.default_rng(0)
    sites = pd.DataFrame({"route": rng.integers(30, size=240)})
    latent = np.outer(rng.normal(size=30)[sites["route"]], np.resize([1, -1], 12)) + rng.normal(
        size=(240, 12)
    )
    survey = jsdm.Survey(pd.DataFrame((latent > 0).astype(int)).add_prefix("sp"), sites)
    fit = stated_fit(survey, "~ 1", [jsdm.Group("route", factors=1)], coefficients=0, group_route_loadings=0)
    assert "Try Group('route', factors=2) among" in str(jsdm.check(fit, **QUICK))


@pytest.mark.parametrize(
    ("effect", "advice"),
    [
        (Spatial(1), "Spatial(factors=2)"),
        (
            Spatial(1, kernel="matern32", range=(2, 30), scale=1),
            "Spatial(factors=2, scale=1, kernel='matern32', range=(2.0, 30.0))",
        ),
        (Spatial(), "Spatial(factors=4)"),
        (jsdm.Local(own_factors=[("sp0", "sp1")]), "Local(factors=2, own_factors=(('sp0', 'sp1'),))"),
        (Patches(4, scale=0.2), "Patches(patterns=8, scale=0.2)"),
        (jsdm.Temporal("rain", factors=1, neighbours=4), "Temporal('rain', factors=2, neighbours=4)"),
        (jsdm.Group("habitat", factors=1, within="half"), "Group('habitat', factors=2, within=('half',))"),
    ],
)
def test_advice_keeps_the_users_settings_and_leaves_out_the_surveys(effect, advice):
    survey = small_survey()
    survey.sites["half"] = np.arange(40) // 20
    assert findings._enlarged(effect.with_defaults(survey), 1, survey) == advice


@pytest.mark.parametrize(
    "effects", [None, [Spatial(4), Local(nugget=True)], [Spatial(), Local(4, nugget=True)]]
)
@pytest.mark.parametrize("likeness", [0.0, 0.5])
@pytest.mark.parametrize("also", [[], ["autocorrelation"]])
def test_following_the_advice_gives_more_factors_and_keeps_their_nuggets(effects, likeness, also):
    survey = small_survey()
    before = jsdm.Model(survey, "~ 1", effects).specification
    patterns = xr.Dataset(
        {"flagged": ("pattern", [True, True]), "likeness": ("effect", [likeness])}, {"effect": ["spatial"]}
    )
    (advice,) = findings._advice({"patterns": patterns}, ["patterns", *also], before)
    advised = [eval(each, vars(jsdm)) for each in re.findall(r"\w+\(.*?\)", advice)]
    changed = {each.name: each for each in [*(effects or [Spatial(), Patches(), Local()]), *advised]}
    after = {each.name: each for each in jsdm.Model(survey, "~ 1", changed.values()).specification.effects}
    assert (after["spatial"].factors, after["local"].factors, after["local"].nugget) == (6, 6, True)
    assert after["spatial"].chooses == before.effects[0].chooses


def test_a_wrong_model_that_passes_is_not_said_to_fit():
    # One species follows a covariate that the model lacks, which none of the statistics can see.
    survey = community(np.eye(12))
    survey.sites["rain"] = np.linspace(0, 1, 200)
    survey.occurrences["sp0"] = (survey.sites["rain"] > 0.6).astype(float)
    result = jsdm.check(with_no_factors(survey), **QUICK)
    assert result.passed
    tested, skipped, never = result.sentences[:3]
    assert tested == (
        "No misfit was found in prevalence, each site's richness, the spread of richness, pairs' odds "
        "ratios, the C-score, shared patterns and calibration."
    )
    assert skipped.startswith("Not tested: spatial autocorrelation (needs coordinates) and changes in assoc")
    assert "a wrong model can pass" in never
    assert "whether a covariate is missing" in never
    assert " fits" not in " ".join(result.sentences)


def test_wrong_probabilities_and_an_odd_site_are_named():
    survey = community(np.eye(30))
    records = survey.occurrences.copy()
    records.iloc[5], records["sp3"] = 1, (np.arange(200) % 10 > 0).astype(float)
    result = jsdm.check(stated_fit(jsdm.Survey(records), "~ 1", [], coefficients=-0.3), **QUICK)
    assert result["prevalence"]["flagged"].to_series().loc[lambda x: x].index.tolist() == ["sp3"]
    assert f"richness at site '{records.index[5]}'. The worst has 30," in " ".join(result.sentences)
    low = jsdm.check(stated_fit(survey, "~ 1", [], coefficients=-0.5), **QUICK)
    assert "not calibrated: where the covariates give 31%, the share of presences is 3" in " ".join(
        low.sentences
    )


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning", "ignore::jsdm.InputNotice")
@pytest.mark.parametrize(
    ("truth", "effects", "statistic", "advice"),
    [
        ((0, 2), [Local(2)], None, None),
        ((2, 1), [Spatial(2), Patches(), Local(1)], None, None),
        ((2, 1), [Local(3)], "autocorrelation", "Try Spatial() and Patches() among"),
        ((0, 4), [Local(2)], "patterns", "Try Local(factors="),
    ],
)
def test_sampled_fits(truth, effects, statistic, advice):
    model = jsdm.Model(simulated(*truth, np.random.default_rng(0)), "~ rain", effects)
    result = jsdm.check(model.fit(seed=1, chains=1, draws=200, cores=1, progress=False), **QUICK)
    assert result.passed == (statistic is None)
    if statistic:
        assert statistic in flagged(result)
        assert advice in str(result)


def test_prior_check_against_the_closed_form():
    # A species' latent value is normal about 0, so the prior gives it half the sites, and narrow priors miss.
    priors = jsdm.Priors(mean_sd=0.01, intercept_spread=0.01)
    plain = small_survey(100, 4)
    survey = jsdm.Survey(plain.occurrences.assign(sp2=(np.arange(100) < 5).astype(int)), plain.sites)
    result = jsdm.check(jsdm.Model(survey, "~ 1", [], priors=priors), **QUICK)
    assert list(result.statistics) == ["prevalence", "richness", "richness_spread", "pairs", "c_score"]
    bounds = result["prevalence"]["replicated"].sel(stat=["mean", "lower", "upper"]).mean("species")
    np.testing.assert_allclose(
        bounds, [0.5, *stats.binom.interval(0.95, 100, 0.5)] / np.r_[1, 100, 100], atol=0.025
    )
    assert result["prevalence"]["flagged"].sel(species="sp2")
    assert str(result).startswith("Prior predictive check")


def test_prior_check_of_every_kind_of_effect():
    plain = small_survey()
    traits = pd.DataFrame({"mass": np.arange(6.0)}, plain.occurrences.columns)
    tree = "((sp0:1,sp1:1):1,(sp2:1,sp3:1):1,(sp4:1,sp5:1):1);"
    survey = jsdm.Survey(plain.occurrences, plain.sites, coords=("x", "y"), traits=traits, tree=tree)
    effects = [Spatial(), Patches(), jsdm.Group("habitat"), jsdm.Temporal("rain"), Local()]
    model = jsdm.Model(survey, "~ elevation", effects, trait_formula="~ mass")
    assert abs(
        jsdm.check(model, **QUICK)["richness"]["replicated"].sel(stat="mean").mean() - 3
    ) < 4 * 3 / np.sqrt(100)  # by symmetry


def test_what_is_kept_and_that_cores_do_not_matter():
    effects = [Spatial(), Patches(), jsdm.Group("habitat"), Local()]
    fit = stated_fit(small_survey(), "~ elevation", effects)
    one, two = (jsdm.check(fit, **QUICK | {"cores": cores}) for cores in (1, 2))
    for name, statistic in one.statistics.items():
        xr.testing.assert_identical(statistic, two[name])
    assert one.table["kept"].to_dict() == {
        **dict.fromkeys(["prevalence", "autocorrelation", "changes"], "spatial, patches, habitat"),
        **dict.fromkeys(["pairs", "c_score", "patterns"], "spatial, habitat"),
        **dict.fromkeys(["richness", "richness_spread", "calibration"], "none"),
    }


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::jsdm.InputNotice")
@pytest.mark.parametrize(
    ("records", "x"),
    [
        ({"a": [1, 0, 1]}, [0, 1, 2]),
        ({"all": [1, 1, 1, 1], "none": [0, 0, 0, 0]}, [5, 5, 5, 5]),
        ({"a": [1, 0, np.nan, np.nan], "b": [np.nan, np.nan, 0, 1], "c": [1, 0, 0, 1]}, [0, 0, 1, np.nan]),
    ],
)
def test_tiny_and_degenerate_surveys(records, x):
    survey = jsdm.Survey(pd.DataFrame(records), pd.DataFrame({"x": x, "y": 1.0}), coords=("x", "y"))
    result = jsdm.check(stated_fit(survey, "~ 1", [Local(1)]), **QUICK)
    assert ("pairs" in result.statistics) == (len(records) > 1)
    for statistic in result.statistics.values():
        assert all(np.isfinite(values).all() for values in statistic.values())


def test_refusals(gappy):
    fit = stated_fit(small_survey())
    for call, message in [
        (lambda: jsdm.check(fit.survey), "a Fit, or a Model for its priors, not a Survey"),
        (lambda: jsdm.check(fit, replicates=50), "replicates= must be a whole number from 100"),
        (lambda: jsdm.check(fit, ci_prob=95), "ci_prob= must be between"),
        (lambda: jsdm.check(fit, seed=-1), "seed= must be"),
        (lambda: gappy[1]["pair"], "Did you mean 'pairs'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
