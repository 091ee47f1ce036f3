"""Cross-validation: what a fold may know, its scores, and where it runs."""

from dataclasses import dataclass, replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from distributed import Client
from scipy.special import ndtr, ndtri
from stated import small_survey, stated_fit

import jsdm
from jsdm.families import Presence
from jsdm.sampling import density as compiling
from jsdm.validation.held_out import predict_held_out

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")


@pytest.fixture
def fitted(monkeypatch):
    """Stated draws stand in for sampling. The list gets each fit."""
    fits = []

    def fit(model, **_):
        given = model.specification
        stated = stated_fit(
            model.survey, given.design.formula, given.effects, trait_formula=given.trait_formula
        )
        fits.append(jsdm.Fit(given, stated.idata))
        return fits[-1]

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    return fits


def test_nothing_of_a_fold_reaches_its_fit(fitted):
    survey, other = small_survey(), small_survey()
    held = np.arange(40) % 2 == 0
    other.occurrences[held] = 1 - other.occurrences[held]
    other.sites.loc[held, ["x", "y", "elevation", "rain"]] *= 7
    for each in survey, other:
        jsdm.cross_validate(jsdm.Model(each, "~ bs(elevation, df=4) + scale(rain)"), ~held, cores=1)
    first, second = fitted[0].specification, fitted[2].specification
    assert first.effects == second.effects
    assert first.arrays.identical(second.arrays)
    assert first.survey.to_datatree().identical(second.survey.to_datatree())
    np.testing.assert_array_equal(first.design.transform(survey.sites), second.design.transform(survey.sites))


def test_folds_keep_every_choice(fitted):
    survey = small_survey()
    species = survey.occurrences.columns
    survey.traits = pd.DataFrame({"mass": np.arange(6.0)}, species)
    survey.phylogeny = pd.DataFrame(0.5 + np.eye(6) / 2, species, species)
    for related in True, False:
        effects, priors = iter([jsdm.Spatial(3, range=(2, 9))]), jsdm.Priors(mean_sd=3)
        model = jsdm.Model(
            survey, "~ rain", effects, trait_formula="~ mass", phylogeny=related, priors=priors
        )
        jsdm.cross_validate(model, 2, cores=1)
        assert fitted[-1].specification.settings() == model.specification.settings()


def test_scores_are_those_of_each_folds_own_predictions(fitted):
    survey = small_survey()
    survey.occurrences["sp0"], survey.occurrences["sp1"] = 0.0, 1.0
    survey.occurrences.iloc[3] = survey.occurrences.iloc[5, 2:4] = np.nan
    # Few factors, since conditioning is approximate and the stated loadings of many are extreme.
    effects = [jsdm.Spatial(3), jsdm.Patches(), jsdm.Local(1, own_factors=())]
    with pytest.warns(
        jsdm.ConvergenceWarning, match=r"NOT converged in 3 of 3 folds \('bog', 'heath', 'wood'"
    ):
        result = jsdm.cross_validate(jsdm.Model(survey, "~ rain", effects), "habitat", cores=1)
    records, given_others = survey.occurrences, pd.Series(np.nan, survey.sites.index)
    for fit, fold in zip(fitted, result.unconverged, strict=True):
        sites = survey.sites[(result.fold == fold).to_numpy()]
        expected = jsdm.predict(fit, sites).sel(stat="mean")
        np.testing.assert_allclose(result.probabilities.sel(site=sites.index), expected)
        known = jsdm.predict(fit, sites, species="sp4", observed=records.drop(columns="sp4"))
        given_others[sites.index] = known.sel(stat="mean", species="sp4")

    p, y = result.probabilities.to_pandas().where(records.notna()), records["sp4"]
    log_score, own = np.log(1 - (p - records).abs()), result.by_species.loc["sp4"]
    present, absent, fold = (y == 1).to_numpy(), (y == 0).to_numpy(), result.fold.to_numpy()
    differences = np.subtract.outer(p["sp4"].to_numpy()[present], p["sp4"].to_numpy()[absent])
    within = differences[np.equal.outer(fold[present], fold[absent])]
    assert (own["auc"], own["tjur_r2"]) == pytest.approx(((within > 0).mean(), within.mean()))
    gain = np.log(1 - (given_others - y).abs()).mean() - log_score["sp4"].mean()
    assert own["gain"] == pytest.approx(gain, abs=0.002)
    error = (p - records).sum(axis=1, min_count=1)
    expected = {
        "log_score": np.nanmean(log_score),
        "brier": np.nanmean((p - records) ** 2),
        "richness_error": (error**2).mean() ** 0.5,
        "richness_bias": error.mean(),
    }
    assert result.scores["estimate"][list(expected)].to_dict() == pytest.approx(expected)
    assert list(result.by_species["auc"].isna()) == [True, True, False, False, False, False]
    assert result.by_species["tjur_r2"].isna().sum() == 2
    assert np.isfinite(result.scores).all(axis=None)
    assert result.elpd.n_data_points == 39
    assert result.elpd.warning
    with pytest.warns(jsdm.ConvergenceWarning, match="chains that have NOT converged"):
        az.compare({"a": result.elpd, "b": result.elpd})
    assert "NOT converged" in repr(result)

    axes = jsdm.plot.cross_validation(result)
    np.testing.assert_array_equal(axes[0].lines[0].get_ydata(), result.by_species["auc"].dropna())
    assert axes[3].figure.legends[0].texts[0].get_text() == "3 of 3 folds have not converged"
    plt.close()


def test_no_skill_scores_a_half_and_zero_on_spatial_folds(monkeypatch):
    def fit(model, **_):
        prevalence = model.survey.occurrences.mean().to_numpy()
        return stated_fit(model.survey, effects=[], coefficients=ndtri(prevalence))

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    survey = small_survey(200)
    eastern = np.random.default_rng(0).random((200, 6)) < survey.sites[["x"]].to_numpy() / 100
    survey.occurrences[:] = eastern.astype(float)
    result = jsdm.cross_validate(jsdm.Model(survey, effects=[]), "spatial", cores=1)
    assert result.probabilities.to_pandas().corrwith(survey.occurrences).max() < -0.3
    np.testing.assert_allclose(result.by_species[["auc", "tjur_r2"]], [[0.5, 0]] * 6, atol=1e-12)


def test_the_order_of_the_table_plays_no_part_in_a_comparison(fitted):
    survey = small_survey()
    backwards = jsdm.Survey(survey.occurrences[::-1], survey.sites[::-1], coords=("x", "y"))
    one, other = (
        jsdm.cross_validate(jsdm.Model(each, "~ rain", []), "habitat", cores=1)
        for each in (survey, backwards)
    )
    assert other.by_site.index[0] == "s39"
    assert az.compare({"one": one.elpd, "other": other.elpd}, round_to="none")["dse"].max() < 1e-6


def test_there_is_no_joint_score_where_its_error_could_change_a_comparison(fitted):
    few, many = (
        jsdm.cross_validate(jsdm.Model(small_survey(20, n), effects=[]), 2, cores=1) for n in (3, 1_000)
    )
    assert few.joint_error < 4 < many.joint_error
    assert f"has a Monte Carlo error of about {few.joint_error:.1f}" in repr(few)
    assert many.by_site["joint_log_score"].isna().all()
    assert many.scores["estimate"].isna().loc[lambda lacking: lacking].index.tolist() == ["joint_log_score"]
    assert "There is no joint log score" in repr(many)
    with pytest.raises(jsdm.InputError, match=r"enough to change a comparison.*conditional_log_score"):
        az.compare({"many": many.elpd})
    jsdm.plot.cross_validation(many)
    plt.close()


def test_a_comparison_is_told_of_an_error_that_could_change_a_close_one(fitted):
    result = jsdm.cross_validate(jsdm.Model(small_survey(), effects=[]), 2, cores=1)
    for error, expected in (1.0, 0), (30.0, 1):
        with pytest.warns(jsdm.ConvergenceWarning) as caught:
            az.compare({"a": result.elpd, "b": replace(result, joint_error=error).elpd})
        assert (
            len({str(each.message) for each in caught if "too low by about" in str(each.message)}) == expected
        )


@dataclass(frozen=True)
class OneOrMore(Presence):
    """0 below z = 0, 1 up to z = 1, and 2 above."""

    def records(self, survey):
        return super().records(survey) * (1 + (survey.sites[["x"]].to_numpy() > 50))

    def log_likelihood(self, records, mean, sd):
        below = [pt.erfc((mean - threshold) / sd / np.sqrt(2)) / 2 for threshold in (0, 1)]
        return pt.log(
            pt.where(records < 1, below[0], pt.where(records < 2, below[1] - below[0], 1 - below[1]))
        )

    log_probabilities = jsdm.Family.log_probabilities

    def joint_log_likelihood(self, mean, loadings, variances, records, sd):
        each = self.log_probabilities(records[None, :, None], mean[None], np.ones(1))[0]
        return each.sum(0), each


def test_sites_are_scored_through_the_models_family(monkeypatch):
    def fit(model, **_):
        return jsdm.Fit(model.specification, stated_fit(model.survey, effects=[], coefficients=0.25).idata)

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    model = jsdm.Model(small_survey(), effects=[], family=OneOrMore())
    chances = np.diff(ndtr(np.array([-np.inf, 0, 1, np.inf]) - 0.25))
    expected = np.log(chances)[OneOrMore().records(model.survey).astype(int)].sum(1)
    by_site = jsdm.cross_validate(model, 2, cores=1).by_site
    for name in "log_score", "joint_log_score", "conditional_log_score":
        np.testing.assert_allclose(by_site[name], expected, rtol=1e-6)
    np.testing.assert_allclose(jsdm.loo(model.fit()).elpd_i.sel(site=by_site.index), expected)


def test_two_species_have_the_exact_joint_score():
    survey = small_survey(40, 2)
    fit = stated_fit(survey.some_sites(np.arange(30)), "~ rain")
    held = survey.some_sites(np.arange(30, 40))
    cells = jsdm.odds_ratios(fit, [("sp0", "sp1")], held.sites, given="known").sel(stat="mean").isel(pair=0)
    expected = [cells[f"p{a:.0f}{b:.0f}"][at] for at, (a, b) in enumerate(held.occurrences.to_numpy())]
    np.testing.assert_allclose(predict_held_out(fit, held).joint, np.log(expected), atol=0.01)


@pytest.mark.parametrize("kind", ["str", "category"])
def test_a_level_that_one_fold_alone_has_gets_the_average_of_the_others(fitted, kind):
    survey = small_survey()
    survey.sites.loc["s0", "habitat"] = "fen"
    survey.sites["habitat"] = survey.sites["habitat"].astype(kind)
    model = jsdm.Model(survey, "~ rain + habitat", [])
    with pytest.warns(jsdm.InputNotice, match="Only fold '0' has the level 'fen' of 'habitat'"):
        result = jsdm.cross_validate(model, np.arange(40) // 20, cores=1)
    fit = fitted[0]
    others = fit.survey.sites.assign(rain=survey.sites["rain"]["s0"])
    latent = jsdm.latent_means(fit, others, summary=False).mean("site")
    np.testing.assert_allclose(result.probabilities[0], ndtr(latent).mean(("chain", "draw")), rtol=1e-6)


def test_a_fold_that_cannot_be_fitted_is_refused_before_any_is(fitted):
    survey = small_survey()
    survey.sites["burnt"] = (survey.sites["habitat"] == "wood") * 1.0
    with pytest.raises(jsdm.InputError, match=r"without fold 'wood'.*'burnt' is the same for every site"):
        jsdm.cross_validate(jsdm.Model(survey, "~ burnt"), "habitat", cores=1)
    assert not fitted


def test_an_interrupted_fold_is_not_scored(fitted, monkeypatch):
    monkeypatch.setattr(jsdm.Fit, "cut_short", True)
    with pytest.raises(KeyboardInterrupt):
        jsdm.cross_validate(jsdm.Model(small_survey(), effects=[]), 2, cores=1)


def test_folds_share_a_compilation_and_agree_on_cores_and_on_dask():
    model = jsdm.Model(small_survey(41), "~ rain", [jsdm.Local()])
    options = {"folds": 2, "seed": 3, "chains": 1, "draws": 30, "tune": 30, "progress": False}
    loaded = len(compiling._REWRITTEN)
    here = jsdm.cross_validate(model, cores=1, **options)
    assert len(compiling._REWRITTEN) <= loaded + 1
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        results = [jsdm.cross_validate(model, client=client, **options)]
    results.append(jsdm.cross_validate(model, cores=2, **options))
    for result in results:
        assert result.probabilities.identical(here.probabilities)
        assert result.by_site.equals(here.by_site)
    assert list(az.compare({"a": here.elpd, "b": results[0].elpd})["elpd_diff"]) == [0, 0]
