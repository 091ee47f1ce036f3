"""The weak pairs that a survey's records get."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit, logsumexp, ndtr, softmax
from scipy.stats import multivariate_normal, norm
from stated import small_survey, stated_fit, visited_survey

import jsdm
from benchmarks.pairs.communities import among, pairs, surveyed
from jsdm.posterior.fit import with_weak_pairs
from jsdm.posterior.weak_pair_posterior import log_likelihood_ratios, systematic_samples

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning", "ignore::jsdm.InputNotice")

GRID = np.linspace(-0.9, 0.9, 181)
SEARCHLESS = [jsdm.Local(1, own_factors=(), weak_pairs=True)]


def survey_with(table, n_species=20, rare=0.0):
    """The first two species have these numbers of sites with both, the first, the second and neither."""
    records = np.random.default_rng(0).normal(-rare, size=(sum(table), n_species)) > 0
    records[:, :2] = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], table, axis=0)
    return jsdm.Survey(pd.DataFrame(records.astype(int)).add_prefix("sp"))


def first_pair(survey, mean=0.0, **options):
    """Draws of its correlation, where nothing else associates any species."""
    values = {"coefficients": mean, "local_loadings": 0, "local_factors": 0}
    fit = with_weak_pairs(stated_fit(survey, "~ 1", SEARCHLESS, draws=2_000, **values, **options))
    return jsdm.correlations(fit, ["sp0", "sp1"], summary=False).to_numpy()[..., 0, 1].ravel()


def exact_posterior(table, mean):
    """The chance that the pair is weak, and the slab's weights on the grid."""
    both = np.array([multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf([mean, mean]) for rho in GRID])
    one = ndtr(mean)
    cells = np.array([both, one - both, one - both, 1 - 2 * one + both]).clip(1e-300)
    log_likelihood = np.array(table) @ np.log(cells)
    slab = log_likelihood - log_likelihood[90] + norm.logpdf(GRID, 0, 0.45) + np.log(0.01)
    return expit(logsumexp(slab) - np.log(19 / 2)), softmax(slab)


@pytest.mark.parametrize(
    ("table", "mean"),
    [
        ([85, 65, 65, 85], 0.0),
        ([62, 88, 88, 62], 0.0),
        ([32, 18, 18, 32], 0.0),
        ([7, 20, 20, 253], -1.34),
        ([3, 45, 45, 207], -1.0),
    ],
)
def test_the_posterior_is_close_to_that_from_the_exact_table(table, mean):
    draws, (chance, slab) = first_pair(survey_with(table, rare=-mean), mean), exact_posterior(table, mean)
    assert 0.05 < chance < 0.9
    # The likelihood is approximate. At the least chance, 4,000 draws give these two errors of 0.07 and 0.01.
    assert np.log((draws != 0).sum() / (draws == 0).sum()) == pytest.approx(
        np.log(chance / (1 - chance)), abs=0.4
    )
    assert draws[draws != 0].mean() == pytest.approx(slab @ GRID, abs=0.05)
    assert draws[draws != 0].std() == pytest.approx(np.sqrt(slab @ GRID**2 - (slab @ GRID) ** 2), rel=0.25)


def test_however_clear_a_weak_pair_is_it_gets_no_sign():
    draws = first_pair(survey_with([120, 30, 30, 120]))
    assert np.median(draws) == pytest.approx(np.sin(0.3 * np.pi), abs=0.1)
    assert np.quantile(draws, 0.025) == 0


def test_the_likelihood_ratio_is_exact_for_normal_records():
    # Noise that is seen with an error of variance 0.5.
    seen = np.random.default_rng(0).normal(size=(2, 1, 30, 1))
    found = log_likelihood_ratios(
        seen / 1.5, np.full(seen.shape, 1 / 1.5), np.tile(GRID[:, None], (1, 1, 30))
    )
    exact = [multivariate_normal(cov=[[1.5, x], [x, 1.5]]).logpdf(seen[:, 0, :, 0].T).sum() for x in GRID]
    np.testing.assert_allclose(found[0], exact - exact[90], atol=1e-9)


def test_systematic_samples_keep_each_chance_and_repeat_nothing():
    chances = np.array([0.95, 0.6, 0.5, 0.3, 0.02, 0.01])
    samples = systematic_samples(chances, 20_000, np.random.default_rng(0))
    counts = (samples[..., None] == np.arange(6)).sum(1)
    assert (samples.shape[1], counts.max()) == (3, 1)
    assert (np.abs(counts.mean(0) - chances) < 4 * np.sqrt(chances * (1 - chances) / 20_000)).all()


def test_a_change_is_found_in_the_terms_of_the_formula():
    # The pair agrees at 62% of the sites on one side, and at 38% on the other: correlations of ±0.37.
    records = pd.concat([survey_with(x).occurrences for x in ([124, 76, 76, 124], [76, 124, 124, 76])])
    sites = pd.DataFrame(
        {"side": np.repeat([10.0, 30.0], 400), "twin": np.random.default_rng(1).normal(size=800)}
    )
    survey = jsdm.Survey(records.reset_index(drop=True), sites.eval("twin = twin + side / 5"))
    values = dict.fromkeys(
        ["coefficients", "local_loadings", "local_changes", "curves_loadings", "curves_scale"], 0
    )
    fit = stated_fit(survey, "~ 1", SEARCHLESS, association_formula="~ side + twin", draws=200, **values)
    grid = pd.DataFrame({"side": [10.0, 30.0], "twin": [2.0, 6.0]})
    found = jsdm.odds_ratios(with_weak_pairs(fit), [("sp0", "sp1")], grid)["correlation"].sel(stat="median")
    np.testing.assert_allclose(found[0], [0.37, -0.37], atol=0.08)


def test_counts_say_more_of_a_pair_than_their_presences_do():
    # Among the sites that hold both species, their counts rise together. Their presences are unrelated.
    presences = survey_with([50, 50, 50, 50]).occurrences
    counts = presences * np.random.default_rng(0).choice([1, 2, 4, 8], presences.shape)
    counts.iloc[:50, :2] = np.resize([1, 2, 4, 8, 16], 50)[:, None]
    counts.iloc[50:150, :2] = presences.iloc[50:150, :2]
    assert (
        first_pair(jsdm.Survey(counts), family="counts").mean() > 0.1 > first_pair(jsdm.Survey(counts)).mean()
    )


def test_repeat_visits_show_a_pair():
    records = survey_with([120, 30, 30, 120]).occurrences
    survey = visited_survey(
        jsdm.Survey(records, small_survey(300).sites.set_axis(records.index), coords=("x", "y"))
    )
    assert np.median(first_pair(survey, family=jsdm.Detections())) > 0.4


def test_the_luck_of_a_visit_is_not_taken_for_an_association():
    rng, n_visits = np.random.default_rng(0), 600
    visits = pd.DataFrame({"site": np.arange(n_visits) // 2, "visit": np.arange(n_visits) % 2})
    luck = rng.normal(0, 1.5, (n_visits, 1))
    seen = (rng.random((300, 10)) < 0.5).repeat(2, 0) & (luck + rng.normal(size=(n_visits, 10)) > 0)
    survey = jsdm.Survey(pd.DataFrame(seen.astype(int)).add_prefix("sp").join(visits), visits=visits)
    values = dict.fromkeys(["coefficients", "local_loadings", "detection_coefficients"], 0)
    fit = stated_fit(
        survey, "~ 1", SEARCHLESS, family=jsdm.Detections(), draws=200, luck=luck.T, luck_scale=1.5, **values
    )
    found = jsdm.correlations(with_weak_pairs(fit)).sel(stat="mean").to_numpy()[np.triu_indices(10, 1)]
    assert abs(found.mean()) < 0.02


def test_a_survey_whose_only_pair_has_its_own_factor_gets_none():
    effects = [jsdm.Local(own_factors=[("sp0", "sp1")])]
    fit = stated_fit(survey_with([40, 10, 10, 40], 2), "~ 1", effects)
    xr.testing.assert_allclose(jsdm.correlations(with_weak_pairs(fit)), jsdm.correlations(fit))


def test_an_interrupt_while_they_are_drawn_loses_no_draws(monkeypatch):
    def interrupted(fit):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("jsdm.sampling.run.with_weak_pairs", interrupted)
    fit = jsdm.Model(small_survey(), effects=jsdm.Local()).fit(chains=1, tune=20, draws=5, progress=False)
    assert fit.idata["weak_pairs"].sizes["draw"] == 5


@pytest.fixture(scope="module")
def fits():
    """Of eight pairs at ±0.3, with weak pairs and without. Only a search with no result is alike in both."""
    community = surveyed(np.random.default_rng(0), among(30, *pairs(*[0.3, -0.3] * 4)), coordinates=False)
    effects = [[jsdm.Local(own_factors=(), weak_pairs=weak)] for weak in (True, False)]
    effort = {"seed": 1, "chains": 2, "draws": 150, "progress": False}
    return community, *(jsdm.Model(community.survey, "~ wet", each).fit(**effort) for each in effects)


def test_intervals_hold_weak_correlations_that_shared_factors_alone_miss(fits):
    community, *both = fits
    first = np.arange(0, 16, 2)
    signs, reach = np.sign(community.correlation[first, first + 1]), []
    for fit in both:
        bounds = jsdm.correlations(fit).sel(stat=["lower", "upper"]).to_numpy()[first, first + 1]
        reach.append((signs[:, None] * bounds).max(1))
    assert np.median(reach[0]) > 0.3 > np.median(reach[1])
    assert both[0].draws.identical(both[1].draws)
    assert "weak_pairs" not in both[1].idata


def test_they_are_saved_thinned_and_extended_with_the_draws(fits, tmp_path):
    fit = fits[1]
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_identical(jsdm.correlations(jsdm.load(tmp_path / "fit.nc")), jsdm.correlations(fit))
    whole, thinned = (jsdm.correlations(each, summary=False) for each in (fit, fit.thin(2)))
    np.testing.assert_allclose(thinned, whole.isel(draw=[0, -1]), atol=1e-12)
    assert jsdm.extend(fit, draws=5, progress=False).idata["weak_pairs"].sizes["draw"] == 155


def test_a_model_has_them_unless_it_is_told_to_have_no_own_factors():
    def has(**options):
        return (
            jsdm.Model(small_survey(), effects=jsdm.Local(**options)).specification.effects[0].has_weak_pairs
        )

    assert [has(), has(own_factors=[("sp0", "sp1")]), has(own_factors=[]), has(weak_pairs=False)] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(jsdm.InputError, match="weak_pairs= is True or False"):
        jsdm.Local(weak_pairs="no")
