"""Leave-one-out, against ArviZ, closed forms and real refits."""

import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import log_ndtr, ndtr
from scipy.stats import truncnorm
from stated import small_survey, stated_fit

import jsdm
from benchmarks.validation.loo_refits import simulated
from jsdm.validation.held_out import predict_held_out

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")


def exact_case(n_species, sd=0.3, draws=1_000):
    """Independent species whose intercepts were normal without site s0, and the score that it should get."""
    rng, survey = np.random.default_rng(1), small_survey(4, 2)
    means, shape = rng.normal(-0.5, 0.7, n_species), (2, draws, 1, n_species)
    signs = np.where(rng.random(n_species) < ndtr(means), 1, -1)
    records = np.full((4, n_species), np.nan)
    records[0] = signs > 0
    survey.occurrences = survey.occurrences.reindex(columns=[f"sp{j}" for j in range(n_species)])
    survey.occurrences[:] = records
    # Given the record, the latent value is a truncated normal, and the intercept is normal given that.
    spread = np.hypot(1, sd)
    latent = signs * spread * truncnorm.rvs(-signs * means / spread, np.inf, size=shape, random_state=rng)
    intercepts = means + latent * (sd / spread) ** 2 + sd / spread * rng.standard_normal(shape)
    fit = stated_fit(survey, effects=[], draws=draws, coefficients=intercepts)
    return fit, log_ndtr(signs * means / spread).sum()


@pytest.mark.parametrize("n_species", [8, 280, 2_000])
def test_the_fields_are_arviz_own(n_species):
    fit, _ = exact_case(n_species)
    signs, intercepts = 2 * fit.survey.occurrences.to_numpy()[0] - 1, fit.draws["coefficients"].to_numpy()
    likelihood = log_ndtr(signs * intercepts).sum(-1)
    with warnings.catch_warnings(action="ignore"):
        theirs = az.loo(az.from_dict({"log_likelihood": {"y": likelihood}}), pointwise=True, reff=1)
    result = jsdm.loo(fit)
    for field in "elpd", "p", "elpd_i", "pareto_k", "log_weights", "good_k", "n_samples", "n_data_points":
        np.testing.assert_allclose(np.ravel(result[field]), np.ravel(theirs[field]), rtol=1e-5, err_msg=field)


def test_few_species_have_the_exact_score():
    fit, exact = exact_case(8)
    result = jsdm.loo(fit)
    assert result.elpd == pytest.approx(exact, abs=0.05)
    assert list(result.elpd_i["site"]) == ["s0"]


def test_2000_species_stay_finite_and_are_not_passed_as_sound():
    fit, exact = exact_case(2_000, draws=250)
    with pytest.warns(jsdm.ConvergenceWarning, match="1 of 1 sites are unreliable.*'s0'.*refit=True"):
        result = jsdm.loo(fit)
    assert exact < result.elpd < 0
    assert (
        az.compare({"a": result, "b": result}, "pseudo-BMA", round_to="none")["diag_elpd"]
        .str.startswith("1 k")
        .all()
    )


def test_a_fit_that_has_not_converged_shows_in_arviz_compare():
    survey, rng = small_survey(), np.random.default_rng(0)
    draws = rng.normal(0, 0.01, (2, 1_000, 1, 6))
    apart = draws + np.array([0, 0.05])[:, None, None, None]
    sound, unsound = (
        stated_fit(survey, effects=[], draws=1_000, coefficients=each) for each in (draws, apart)
    )
    with pytest.warns(jsdm.ConvergenceWarning, match="has not converged"):
        scores = {"sound": jsdm.loo(sound), "unsound": jsdm.loo(unsound)}
    with pytest.warns(jsdm.ConvergenceWarning, match="chains that have NOT converged.*rank") as caught:
        az.compare(scores)
    assert all(f"elpd of {scores['unsound'].elpd:.1f} " in str(each.message) for each in caught)
    assert (scores["sound"].warning, scores["unsound"].warning) == (False, True)
    assert "have not converged" in str(jsdm.check(unsound, replicates=100, seed=1))


def test_the_order_of_the_table_plays_no_part():
    survey = small_survey()
    backwards = jsdm.Survey(survey.occurrences[::-1], survey.sites[::-1], coords=("x", "y"))
    assert backwards.sites.index[0] == "s39"
    one, other = (jsdm.loo(stated_fit(each, "~ rain", [])) for each in (survey, backwards))
    assert az.compare({"one": one, "other": other}, round_to="none")["dse"].max() < 1e-6
    np.testing.assert_allclose(one.pareto_k, other.pareto_k)


def test_a_few_species_with_heavy_tails_are_not_passed_as_sound():
    result = jsdm.loo(exact_case(3, sd=5)[0])
    assert result.pareto_k.item() > result.good_k


def test_a_sites_own_factors_play_no_part():
    survey = small_survey()
    factors = np.random.default_rng(0).normal(size=(2, 20, 1, 40))
    stated = {"coefficients": 0, "local_loadings": 1}
    survey.occurrences = survey.occurrences.iloc[:, :2]
    fit = stated_fit(survey, effects=[jsdm.Local(1)], local_factors=factors, **stated)
    # At zero means and a correlation of 1/2, the species agree two times in three.
    agree = survey.occurrences["sp0"] == survey.occurrences["sp1"]
    result = jsdm.loo(fit)
    np.testing.assert_allclose(result.elpd_i, np.log(np.where(agree.sort_index(), 1 / 3, 1 / 6)), atol=0.005)
    assert (result.pareto_k <= result.good_k).all()


def test_the_result_suits_arviz_and_the_plot_on_any_cores():
    survey = small_survey(150)
    survey.sites["year"] = np.arange(150) % 7
    survey.occurrences = survey.occurrences.rename("${}$_^".format)
    survey.sites = survey.sites.set_axis(survey.occurrences.index)
    effects = [jsdm.Spatial(), jsdm.Patches(), jsdm.Group("habitat"), jsdm.Temporal("year"), jsdm.Local()]
    fit = stated_fit(survey, "~ rain", effects)
    result = jsdm.loo(fit, cores=1)
    assert result.elpd_i.identical(jsdm.loo(fit, cores=3).elpd_i)
    table = az.compare({"all": result, "none": jsdm.loo(stated_fit(survey, effects=[]))}, round_to="none")
    assert table.loc["all", "elpd"] == pytest.approx(result.elpd_i.sum())

    scores, _ = jsdm.plot.loo(result)
    scores.figure.canvas.draw()
    np.testing.assert_array_equal(scores.lines[2].get_ydata(), result.elpd_i[result.pareto_k > result.good_k])
    assert scores.texts[0].get_text() == result.elpd_i.idxmin().item()
    plt.close()


@pytest.fixture
def refits(monkeypatch):
    """Stated draws stand in for sampling. The list gets each fit."""
    fits = []

    def fit(model, **_):
        fits.append(stated_fit(model.survey, effects=model.specification.effects))
        return fits[-1]

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    return fits


def test_refit_replaces_only_the_unreliable_scores(refits):
    survey = small_survey()
    whole = stated_fit(survey, effects=[jsdm.Local()])
    before, after = jsdm.loo(whole), jsdm.loo(whole, refit=True, seed=1, cores=1)
    bad = (before.pareto_k > before.good_k).to_numpy()
    assert 2 <= bad.sum() < 40
    expected = before.elpd_i.to_series().copy()
    for each in refits:
        held = survey.some_sites(~survey.sites.index.isin(each.survey.sites.index))
        expected[held.sites.index] = predict_held_out(each, held).joint
    assert sum(40 - len(each.survey.sites) for each in refits) == bad.sum()
    assert min(len(each.survey.sites) for each in refits) >= 38
    np.testing.assert_array_equal(after.elpd_i, expected)
    assert not after.pareto_k[bad].any()
    assert after.influence_pareto_k.equals(before.pareto_k)
    assert after.warning  # the stated draws are too few to converge


def test_a_refit_whose_score_is_as_doubtful_does_not_clear_the_site(refits):
    whole = stated_fit(small_survey(4, 3_000), effects=[])
    with pytest.warns(jsdm.ConvergenceWarning, match="4 of 4 sites are unreliable.*Refits had too few draws"):
        after = jsdm.loo(whole, refit=True, seed=1, cores=1)
    assert len(refits) == 4
    assert after.elpd_i.equals(jsdm.loo(whole).elpd_i)


@pytest.mark.parametrize(
    "spatial",
    [
        False,
        True,
    ],
)
def test_it_agrees_with_real_refits(spatial):
    survey, options = simulated(40, 8, spatial), {"chains": 2, "draws": 500, "cores": 1, "progress": False}
    # loo holds the structure fixed, so the refits may not seek pairs afresh.
    effects = [*[jsdm.Spatial(), jsdm.Patches()] * spatial, jsdm.Local(own_factors=())]
    model = jsdm.Model(survey, "~ heat", effects)
    first, result = (jsdm.loo(model.fit(seed=seed, **options)) for seed in (0, 2))
    # The sites that their own records flatter most, among those whose weights have a variance. Another fit
    # chooses them, because a k that is low by chance comes with a score that is too high.
    for site in first.p_loo_i.where(first.pareto_k < 0.5, 0).argsort().to_numpy()[-2:]:
        left = survey.sites.index == result.elpd_i["site"][site].item()
        refit = jsdm.Model(survey.some_sites(~left), "~ heat", effects).fit(seed=1, **options)
        error = result.elpd_i[site] - predict_held_out(refit, survey.some_sites(left)).joint[0]
        # Each side has a Monte Carlo error of about 0.15.
        assert abs(error) < 0.6 < result.p_loo_i[site]


def test_bad_input_is_refused():
    fit = stated_fit(small_survey(), effects=[])
    for call, message in [
        (lambda: jsdm.loo(fit.idata), "Expected the Fit"),
        (lambda: jsdm.loo(fit.thin(5)), "at least 25 draws, and the fit has 10"),
        (lambda: jsdm.loo(fit, refit=-1), "refit= is True or False"),
        (lambda: jsdm.cross_validate(fit.survey), "takes a jsdm.Model or a Fit, not a Survey"),
        (lambda: jsdm.plot.loo(fit), "result of jsdm.loo"),
        (lambda: jsdm.plot.cross_validation(fit), "result of jsdm.cross_validate"),
    ]:
        with pytest.raises(jsdm.InputError, match=message):
            call()
