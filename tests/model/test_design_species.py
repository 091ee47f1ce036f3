"""Traits and phylogeny, without sampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure
from modes import AS_WRITTEN
from scipy import stats
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError

# The first two tips coincide, which makes the matrix singular.
TREE = "(((sp0:0,sp1:0):2,sp2:2):2,((sp3:1,sp4:1):1,sp5:2):2);"
RELATED = np.kron(np.eye(2), np.full((3, 3), 0.5)) + np.eye(6) / 2
RELATED[[0, 1, 3, 4], [1, 0, 4, 3]] = 1, 1, 0.75, 0.75
TRAITS = pd.DataFrame(
    {"mass": [3.0, 40, 12, 7, 90, 21], "diet": ["$eed$", "fruit", "grub"] * 2}, [f"sp{j}" for j in range(6)]
)
FORMULA, TRAIT_FORMULA = "~ elevation + I(elevation**2) + habitat", "~ log(mass) + diet"
RAW_TRAITS = np.c_[np.log(TRAITS["mass"]), TRAITS["diet"] == "fruit", TRAITS["diet"] == "grub"]


def survey_with(traits=TRAITS, tree=TREE):
    base = small_survey()
    return jsdm.Survey(base.occurrences, base.sites, traits=traits, tree=tree)


@pytest.fixture(scope="module")
def fit():
    return stated_fit(survey_with(), FORMULA, [], trait_formula=TRAIT_FORMULA)


def prior_given(signal):
    """The coefficients' prior with all above it stated; and each term's marginals, and their correlation."""
    model = jsdm.Model(survey_with(), "~ rain", [], trait_formula="~ mass").to_pymc()
    mean, spread, effects = np.array([0.3, -1]), np.array([0.5, 2]), np.array([[0.4], [-0.7]])
    stated = {
        "community_mean": mean,
        "spread": spread,
        "trait_effects": effects,
        "phylogenetic_signal": signal,
    }
    expected = mean[:, None] + effects * stats.zscore(TRAITS["mass"].to_numpy())
    model = pm.do(model, stated)
    slopes = stats.johnsonsu(0, 1 / 0.7, expected[1], spread[1] / stats.johnsonsu(0, 1 / 0.7).std())
    marginals, correlation = (
        [stats.norm(expected[0], spread[0]), slopes],
        signal * RELATED + (1 - signal) * np.eye(6),
    )
    return model["coefficients"], marginals, correlation, model


def normal_scores(values, marginals):
    return np.stack(
        [stats.norm.ppf(each.cdf(values[..., term, :])) for term, each in enumerate(marginals)], -2
    )


def copula_density(value, marginals, correlation):
    scores = normal_scores(value, marginals)
    copula = stats.multivariate_normal(cov=correlation).logpdf(scores).sum() - stats.norm.logpdf(scores).sum()
    return copula + sum(each.logpdf(row).sum() for each, row in zip(marginals, value, strict=True))


@pytest.mark.parametrize("signal", [0.0, 0.6, 0.999])
def test_prior_density_against_scipy(signal):
    variable, marginals, correlation, _ = prior_given(signal)
    value = np.random.default_rng(0).normal(size=(2, 6))
    expected = copula_density(value, marginals, correlation)
    found = pm.logp(variable, value, warn_rvs=False).eval(mode=AS_WRITTEN)
    assert float(found) == pytest.approx(expected, rel=1e-5)


def test_the_samplers_coordinates_leave_the_prior_as_it_is():
    variable, marginals, correlation, model = prior_given(0.7)
    raw, outputs = model.value_vars, [model.logp([variable]), *model.replace_rvs_by_values([variable])]
    evaluate = pm.compile(raw, outputs, mode=AS_WRITTEN)
    position = np.random.default_rng(0).normal(size=(2, 6))
    found, value = evaluate(position)
    # The map is affine, so unit steps give its Jacobian exactly.
    jacobian = [(evaluate(position + step)[1] - value).ravel() for step in np.eye(12).reshape(12, 2, 6)]
    density = copula_density(value, marginals, correlation)
    assert float(found) == pytest.approx(density + np.linalg.slogdet(jacobian)[1], rel=1e-5)


def test_prior_draws_have_the_covariance_of_the_tree():
    (variable, marginals, correlation, _), count = prior_given(0.8), 3_000
    draws = pm.draw(variable, count, random_seed=0, mode=AS_WRITTEN)
    white = np.matvec(
        np.linalg.inv(np.linalg.cholesky(correlation)), normal_scores(draws, marginals)
    ).reshape(count, -1)
    np.testing.assert_allclose(white.mean(0), 0, atol=4 / np.sqrt(count))
    np.testing.assert_allclose(white.T @ white / count, np.eye(12), atol=4 * np.sqrt(2 / count))


def test_traits_and_tree_can_be_left_out():
    def names(survey, **options):
        return set(jsdm.Model(survey, "~ rain", **options).to_pymc().named_vars)

    assert names(survey_with(), phylogeny=False) == names(survey_with(None, None))
    assert "phylogenetic_signal" in names(survey_with())


def test_effects_are_in_the_users_units(fit):
    """Coefficients that follow the traits exactly do so in the user's units too."""
    effects = np.random.default_rng(0).normal(size=(5, 3))
    exact = 0.2 + effects @ fit.specification.traits.matrix[:, 1:].T
    stated = {"coefficients": exact, "trait_effects": effects, "community_mean": 0.2}
    fit = stated_fit(fit.survey, FORMULA, [], trait_formula=TRAIT_FORMULA, **stated)
    beta, result = fit.idata["posterior"]["beta"][0, 0], jsdm.trait_effects(fit).sel(stat="mean")
    slopes = np.linalg.lstsq(np.c_[np.ones(6), RAW_TRAITS], beta.to_numpy())[0][1:]
    np.testing.assert_allclose(result["effect"], slopes, rtol=1e-4)
    np.testing.assert_array_equal(result["prob_positive"], slopes > 0)
    np.testing.assert_allclose(result["explained"], 1)
    assert list(result["trait"]) == ["log(mass)", "diet[T.fruit]", "diet[T.grub]"]


def test_shares_against_variances_of_the_linear_predictor(fit):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(2, 20, 5, 3))
    coefficients = effects @ fit.specification.traits.matrix[:, 1:].T + 2 * rng.normal(size=(2, 20, 5, 6))
    stated = {"coefficients": coefficients, "trait_effects": effects}
    fit = stated_fit(fit.survey, FORMULA, [], trait_formula=TRAIT_FORMULA, **stated)
    sites, result = fit.survey.sites, jsdm.trait_effects(fit, summary=False)
    beta, fitted = fit.idata["posterior"]["beta"].to_numpy(), RAW_TRAITS @ result["effect"].to_numpy()
    habitat = pd.get_dummies(sites["habitat"], drop_first=True)
    x = np.c_[np.ones(len(sites)), sites["elevation"], sites["elevation"] ** 2, habitat]
    centred = x - x.mean(0)
    cases = [
        (result["total_explained"], x),
        (result["explained"].sel(covariate="Intercept"), x.mean(0, keepdims=True)),
        (result["explained"].sel(covariate="elevation"), centred * [0, 1, 1, 0, 0]),
        (result["explained"].sel(covariate="habitat"), centred * [0, 0, 0, 1, 1]),
    ]
    for found, columns in cases:
        whole, rest = ((part @ columns.T).var(2).mean(-1) for part in (beta, beta - fitted))
        np.testing.assert_allclose(found, np.maximum(1 - rest / whole, 0), atol=1e-5)
        assert found.mean() > 0.1


def test_the_intercepts_share_counts_the_mean_of_the_effects():
    survey, mass = survey_with(), stats.zscore(TRAITS["mass"].to_numpy())
    loadings = np.array([[1.0, -2, 0.5, 0, 3, 1]])
    stated = {"local_factors": 0.5, "local_loadings": loadings, "coefficients": mass - 0.5 * loadings}
    fit = stated_fit(survey, "~ 1", [jsdm.Local(1)], trait_formula="~ mass", trait_effects=1.0, **stated)
    np.testing.assert_allclose(jsdm.trait_effects(fit)["total_explained"], 1, atol=1e-6)


@pytest.mark.parametrize("marginal", [True, False])
def test_shares_are_in_the_units_of_the_prior(marginal):
    """Traits that fix each coefficient over the species' latent standard deviation explain everything."""
    survey, mass = survey_with(), stats.zscore(TRAITS["mass"].to_numpy())
    factors = stats.zscore(np.arange(len(survey.sites)))[None]
    loadings = np.array([[1.0, -2, 0.5, 0, 3, 1]])
    units = np.sqrt(1 + loadings**2) if marginal else np.ones((1, 6))
    coefficients = (mass - 2) * units / stats.gmean(units, axis=None)
    stated = {"local_factors": factors, "local_loadings": loadings, "coefficients": coefficients}
    fit = stated_fit(survey, "~ 1", [jsdm.Local(1)], trait_formula="~ mass", trait_effects=1.0, **stated)
    fit = replace(fit, specification=replace(fit.specification, priors=jsdm.Priors(marginal=marginal)))
    np.testing.assert_allclose(jsdm.trait_effects(fit)["total_explained"], 1, atol=1e-6)


def test_saving_and_loading(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = jsdm.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(jsdm.trait_effects(loaded), jsdm.trait_effects(fit))
    assert repr(loaded) == repr(fit)
    assert TRAIT_FORMULA in repr(loaded)
    assert "signal ~ Beta(1, 1)" in loaded.specification.describe()


def test_plot(fit):
    result, figure = jsdm.trait_effects(fit), Figure()
    result["prob_positive"].data = np.array([[0.01, 0.5, 0.99]] * 4 + [[0.05, 0.8, 0.95]]).T
    effects, shares = jsdm.plot.trait_effects(result, ax=figure.subplots(1, 2))
    figure.draw_without_rendering()
    np.testing.assert_array_equal(effects.collections[0].get_array(), [[-2, 0, 2]] * 4 + [[-1, 0, 1]])
    printed = [float(text.get_text().replace("−", "-")) for text in effects.texts[12:15]]
    np.testing.assert_allclose(printed, result["effect"].sel(stat="mean")[:, -1], rtol=0.05)
    means = result.sel(stat="mean")
    np.testing.assert_allclose(
        shares.lines[0].get_xdata(), np.r_[means["explained"], means["total_explained"]]
    )
    assert [label.get_text() for label in effects.get_xticklabels()] == [
        "log(mass)",
        "diet: fruit",
        "diet: grub",
    ]
    assert not any(label.get_parse_math() for label in effects.get_xticklabels() + shares.get_yticklabels())
    with pytest.raises(InputError, match="Plots take summaries"):
        jsdm.plot.trait_effects(jsdm.trait_effects(fit, summary=False))


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({}, {"trait_formula": "~ mas"}, "Unknown trait in the formula: 'mas'. Did you mean 'mass'"),
        (
            {"traits": TRAITS.replace(7.0, np.nan)},
            {"trait_formula": "~ mass"},
            "'mass' is missing for species 'sp3'",
        ),
        ({"traits": TRAITS.drop("sp2")}, {}, "no row in the traits for 1 of 6 species labels: 'sp2'"),
        ({"traits": None}, {"trait_formula": "~ mass"}, "names 'mass', but the survey has no traits"),
        ({"tree": "((sp0,sp1,sp2),(sp3,sp4,sp5));"}, {}, "no branch length on the way to 'sp0'"),
        ({"tree": None}, {"phylogeny": True}, "needs a tree, and the survey has none"),
        ({}, {"phylogeny": TREE}, r"The tree itself goes in Survey\(tree=\)"),
    ],
)
def test_bad_input(inputs, options, message):
    with pytest.raises(InputError, match=message):
        jsdm.Model(survey_with(**inputs), **options)


def test_a_fit_without_traits():
    with pytest.raises(InputError, match="This model has no traits"):
        jsdm.trait_effects(stated_fit(survey_with(), effects=[]))


@pytest.mark.filterwarnings("error")
def test_pymc_predicts_from_the_draws():
    survey, effects = survey_with(), [jsdm.Group("habitat"), jsdm.Temporal("rain")]
    fit = stated_fit(survey, "~ rain", effects, trait_formula="~ mass", draws=200)
    model = jsdm.Model(survey, "~ rain", effects, trait_formula="~ mass").to_pymc()
    options = {"random_seed": 0, "progressbar": False, "compile_kwargs": {"mode": AS_WRITTEN}}
    drawn = pm.sample_posterior_predictive(fit.pymc_trace(), model, **options)["posterior_predictive"]
    expected = jsdm.predict(fit).sel(stat="mean")
    np.testing.assert_allclose(drawn["occurrences"].mean(("chain", "draw")), expected, atol=4 * 0.5 / 20)
