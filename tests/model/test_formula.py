import numpy as np
import pandas as pd
import pytest
from stated import small_survey, stated_fit

import jsdm
from jsdm.model.design import Design

SURVEY = small_survey()
SITES = SURVEY.sites


def model(formula="~ elevation", effects=None, **columns):
    return jsdm.Model(
        jsdm.Survey(SURVEY.occurrences, SITES.assign(**columns), coords=("x", "y")), formula, effects
    )


@pytest.mark.parametrize(
    "formula",
    [
        "~ elevation * habitat",
        "poly(elevation, 3) + log(rain)",
        "~ bs(elevation, df=4) + cr(rain, df=3)",
        "~ C(habitat, contr.treatment('heath')) + scale(rain) + I(elevation > 900)",
        "~ np.sqrt(rain) + sin(2 * np.pi * x / 100) + minimum(elevation, 1000)",
    ],
)
def test_a_few_new_rows_get_the_terms_that_they_had_in_the_survey(formula):
    design = Design(formula, SITES)
    np.testing.assert_allclose(design.transform(SITES.iloc[[5, 2]]), design.matrix[[5, 2]], atol=1e-9)
    np.testing.assert_allclose(design.matrix[:, 1:].mean(0), 0, atol=1e-9)
    np.testing.assert_allclose(design.matrix[:, 1:].std(0), 1)


@pytest.mark.parametrize("formula", ["~ elevation + I(elevation**2)", "~ I(elevation**2) + elevation"])
def test_a_quadratic_has_one_prior_however_it_is_written_or_measured(formula):
    expected = Design("~ poly(elevation, 2)", SITES).matrix
    got = Design(formula, SITES.assign(elevation=SITES.elevation * 3.28 + 1e4)).matrix
    np.testing.assert_allclose(got @ got.T, expected @ expected.T, atol=1e-6)


def test_squares_of_whole_numbers_do_not_overflow():
    whole = SITES.assign(rain=(SITES.rain * 10).astype(np.int16))
    formula = "~ rain + I(rain**2)"
    np.testing.assert_allclose(
        Design(formula, whole).matrix, Design(formula, whole.astype({"rain": float})).matrix
    )


def test_beta_is_in_the_users_units():
    fit = stated_fit(SURVEY, "~ elevation + I(elevation**2) + habitat", [])
    beta = fit.idata.posterior["beta"].isel(chain=1, draw=3)
    terms = np.c_[
        np.ones(40), SITES.elevation, SITES.elevation**2, SITES.habitat == "heath", SITES.habitat == "wood"
    ]
    means = jsdm.latent_means(fit, summary=False).isel(chain=1, draw=3).transpose("site", "species")
    np.testing.assert_allclose(terms @ beta.to_numpy().T, means, atol=1e-5)


def test_splines_level_off_beyond_the_survey_and_are_marked():
    design = Design("~ bs(elevation, df=4)", SITES)
    grid = pd.DataFrame({"elevation": [SITES.elevation.max(), 1e5, np.nan]})
    terms = design.transform(grid)
    np.testing.assert_allclose(terms[1], terms[0])
    assert np.isnan(terms[2]).all()
    assert design.extrapolated(grid).tolist() == [False, True, False]


def test_unused_levels_and_unused_gaps_are_harmless():
    habitat = pd.Categorical(SITES.habitat, ["wood", "dune", "bog", "heath"])
    terms = model("~ habitat", habitat=habitat, rain=np.nan).specification.design.terms
    assert terms == ["Intercept", "habitat[T.bog]", "habitat[T.heath]"]


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("~ elevaton", {}, "'elevaton'. Did you mean 'elevation'"),
        ("~ poly(depth, 2)", {}, "Unknown covariate in the formula: 'depth'"),
        ("~ rain", {"rain": SITES.rain.mask(SITES.index == "s7")}, "'rain' is missing for site 's7'"),
        ("~ scale(rain)", {"rain": SITES.rain.mask(SITES.index == "s7")}, "'rain' is missing for site 's7'"),
        (
            "~ habitat",
            {"habitat": SITES.habitat.mask(SITES.index == "s2")},
            "'habitat' is missing for site 's2'",
        ),
        (
            "~ log(rain)",
            {"rain": SITES.rain.mask(SITES.index == "s3", 0)},
            r"'log\(rain\)' is not a finite.*'s3'",
        ),
        (
            "~ rain + feet + elevation",
            {"feet": SITES.elevation * 3.28},
            "'elevation' is collinear with 'feet'",
        ),
        ("~ x + y + z", {"z": 100 - SITES.x - SITES.y}, "'z' is collinear with 'x', 'y'"),
        ("~ habitat + wet", {"wet": SITES.habitat == "bog"}, r"'wet' is collinear with 'habitat\[T.heath\]'"),
        ("~ rain + year", {"year": 2014}, "'year' is the same for every site"),
        ("~ plot", {"plot": SITES.index}, "'plot' has another level at every site"),
        ("~ day", {"day": pd.date_range("2020-01-01", periods=40)}, "'day' holds dates"),
        ("~ log(habitat)", {}, "'habitat' is a category"),
        ("~ elevation + elevation**2", {}, r"Write I\(elevation\*\*2\)"),
        ("~ elevation^2", {}, r"Write I\(elevation\*\*2\)"),
        ("~ log(rain)**2", {}, r"Write I\(log\(rain\)\*\*2\)"),
        ("~ I(rain^2)", {}, r"rain\*\*2"),
        ("~ 0 + rain", {}, "needs its intercept"),
        ("sp0 ~ rain", {}, "no response"),
        ("~ rain +", {}, "Cannot read the formula"),
        ("~ I(rain - rain.mean())", {}, r"'rain.mean\(\)' is not allowed"),
        ("~ poly(rain, 45)", {}, "too many for 40|not a finite"),
    ],
)
def test_a_bad_formula_or_covariate_is_named(formula, columns, message):
    with pytest.raises(jsdm.InputError, match=message):
        model(formula, **columns)


@pytest.mark.parametrize(
    "term",
    [
        "I(open({path!r}, 'w'))",
        "{{open({path!r}, 'w')}}",
        "np.save({path!r}, rain)",
        "I(rain.to_csv({path!r}))",
        "poly(rain, open({path!r}, 'w'))",
        "bs(rain, df=open({path!r}, 'w'))",
        "C(habitat, contr.treatment(open({path!r}, 'w')))",
        "log(rain, out=open({path!r}, 'w'))",
        "I([open({path!r}, 'w') for _ in rain])",
        "I(rain + 9**9**9)",
        "poly(rain, 1000000000)",
    ],
)
def test_a_formula_cannot_run_code(term, tmp_path):
    with pytest.raises(jsdm.InputError, match="is not allowed in a formula"):
        model("~ " + term.format(path=str(tmp_path / "made.npy")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (SITES.assign(habitat="marine"), "'habitat' has the level 'marine'"),
        (SITES.assign(age=7), "'age' has the level '7'"),
        (SITES.assign(age=1, rain="dry"), "'rain' must be a number, not 'dry'"),
        (SITES.assign(age=1).drop(columns="rain"), "no column.*'rain'"),
    ],
)
def test_a_bad_grid_is_named(grid, message):
    design = Design("~ habitat + rain + C(age)", SITES.assign(age=np.arange(40) % 2 + 1))
    with pytest.raises(jsdm.InputError, match=message):
        design.transform(grid.assign(age=grid.get("age", 1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jsdm.Spatial(0), "factors= must be a whole number"),
        (lambda: jsdm.Spatial(kernel="matern"), "Unknown kernel: 'matern'"),
        (lambda: jsdm.Spatial(range=5), "shortest and the longest"),
        (lambda: jsdm.Spatial(range=(5, 1)), "must rise"),
        (lambda: jsdm.Local(scale=-1), "scale= must be a positive"),
        (lambda: jsdm.Priors(mean_sd=0), "mean_sd= must be a positive"),
        (lambda: jsdm.Priors(marginal="no"), "marginal= is True or False"),
        (lambda: model(effects=["spatial"]), "such as jsdm.Spatial"),
        (lambda: model(effects=[jsdm.Local(), jsdm.Local(2)]), "'local' is listed twice"),
        (lambda: model(x=SITES.x.mask(SITES.index == "s4")), "coordinate.*'s4'"),
        (lambda: model(x=1.0, y=2.0), "more than one location"),
        (lambda: jsdm.Model(jsdm.Survey(SURVEY.occurrences), effects=[jsdm.Spatial()]), "needs coordinates"),
        (lambda: jsdm.Model(SURVEY.occurrences), "needs a jsdm.Survey"),
        (lambda: model().fit(draws=0), "draws= must be"),
        (lambda: model().fit(draws=100_000, chains=64, target_accept=1), "target_accept= must be"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(jsdm.InputError, match=message):
        make()


def test_default_effects_follow_the_coordinates():
    assert [effect.name for effect in model().specification.effects] == ["spatial", "patches", "local"]
    assert [effect.name for effect in jsdm.Model(jsdm.Survey(SURVEY.occurrences)).specification.effects] == [
        "local"
    ]


def test_priors_are_printed_and_can_be_changed():
    effects = [jsdm.Spatial(2, range=(3, 70), scale=0.25)]
    changed = jsdm.Model(SURVEY, "~ rain", effects, priors=jsdm.Priors(mean_sd=7))
    for text in ("Normal(0, 7)", "LogNormal(log 0.25, 0.6)", "from 3 to 70", "factors=2", "~ rain"):
        assert text in repr(changed)
    assert changed.to_pymc()["community_mean"].owner.inputs[-1].eval(mode="FAST_COMPILE")[0] == 7


@pytest.mark.parametrize(
    "formula",
    [
        "~ poly(`a b`, 2) + poly(`a.b`, 2) + poly(a_b, 2)",
        "~ I(`a b` * scale(`a b`)) + `a.b`",
        "~ poly(`area m²`, 2) + log(`class`)",
    ],
)
def test_quoted_columns_keep_their_own_fitted_bases(formula):
    plain = {"a b": "p", "a.b": "q", "a_b": "r", "area m²": "s", "class": "t"}
    table = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(30, 5)), columns=list(plain))
    before = np.random.get_state()[1:3]  # noqa: NPY002
    design = Design(formula, table)
    for name, letter in plain.items():
        formula = formula.replace(f"`{name}`", letter).replace(name, letter)
    np.testing.assert_allclose(design.matrix, Design(formula, table.rename(columns=plain)).matrix)
    np.testing.assert_allclose(design.transform(table[:9]), design.matrix[:9])
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    assert any(f"(`{name}`" in design.terms[1] for name in plain)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ C(kind, levels=['a', 'b'])", "must list every level"),
        ("~ C(kind, levels=['a', 'b', 'c\"'])", "cannot hold quotes"),
        ("~ .", "Name each covariate"),
        ("~ (1 | kind)", "add jsdm.Group"),
        ("~ log(``)", "Cannot read the formula"),
        ("~ C(kind, 3)", "Cannot evaluate the formula"),
    ],
)
def test_formulas_that_formulaic_would_misread_are_refused(formula, message):
    with pytest.raises(jsdm.InputError, match=message):
        Design(formula, pd.DataFrame({"kind": list("abcabc")}))


def test_new_rows_may_code_booleans_as_numbers_but_not_numbers_as_dates():
    table = pd.DataFrame({"grazed": [True, False, False, True], "day": [1, 2, 4, 9]})
    design = Design("~ C(grazed) + day", table)
    np.testing.assert_allclose(design.transform(table.astype(float)), design.matrix)
    with pytest.raises(jsdm.InputError, match="'day' must be a number, not a date"):
        design.transform(table.assign(day=pd.Timestamp("2020-06-01")))
