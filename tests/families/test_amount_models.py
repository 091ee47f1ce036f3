"""Counts, classes and amounts, from `Model` to predictions and scores."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from modes import AS_WRITTEN
from scipy import integrate, stats
from stated import small_survey, stated_fit

import jsdm
from jsdm.validation.held_out import predict_held_out

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning", "ignore::jsdm.InputNotice")
POWER, SCALE, WIDTH = 0.4, 0.8, 0.6
MIXED = {"sp0": jsdm.Counts("hours", usual_effort=2), "sp1": "classes", "sp2": jsdm.families.Amounts(3)}
STATED = {
    f"log_{kind}_{name}": np.log(x)
    for kind in ("count", "amount")
    for name, x in (("power", POWER), ("scale", SCALE))
}
STATED["log_class_width"] = np.log(WIDTH)


def recorded(latent, hours):
    """A count, a class, an amount and a presence, by the definitions."""
    count = np.floor(hours / 2 * np.maximum(1 + POWER * SCALE * latent[:, 0], 0) ** (1 / POWER))
    cover = np.array([0, 0.5, 1, 2])[np.digitize(latent[:, 1], [0, WIDTH, 2 * WIDTH])]
    return np.c_[count, cover, 3 * (POWER * SCALE * latent[:, 2].clip(0)) ** (1 / POWER), latent[:, 3] > 0]


def mixed_survey(n_sites=60, loading=0.0, slope=0.0):
    plain, rng = small_survey(n_sites, 4), np.random.default_rng(1)
    sites = plain.sites.assign(hours=rng.uniform(0.5, 6, n_sites), warmth=rng.normal(size=n_sites))
    latent = 0.5 + slope * sites[["warmth"]].to_numpy() + rng.normal(size=(n_sites, 4))
    latent += loading * rng.normal(size=(n_sites, 1))
    table = pd.DataFrame(recorded(latent, sites["hours"]), *plain.occurrences.axes).astype(object)
    table.iloc[0, :2], table.iloc[1, 2] = np.nan, "x"
    return jsdm.Survey(table, sites, coords=("x", "y"), species=list(table))


@pytest.fixture(scope="module")
def stated():
    return stated_fit(mixed_survey(), effects=[], family=MIXED, coefficients=0.5, **STATED)


def test_a_mixture_is_recovered_saved_and_continued(tmp_path):
    model = jsdm.Model(mixed_survey(400, 0.7, 0.6), "~ warmth", [jsdm.Local(1)], family=MIXED)
    options = {"seed": 1, "chains": 2, "draws": 120, "checkpoint": tmp_path / "fit.nc"}
    fit = model.fit(**options)
    found = fit.idata.posterior
    truths = [(found[name.removeprefix("log_")], np.exp(x)) for name, x in STATED.items()]
    truths += [(found["beta"].sel(term="warmth"), 0.6), (found["beta"].sel(term="Intercept"), 0.5)]
    truths.append((jsdm.correlations(fit, summary=False).isel(species=0).isel(other=[1, 2, 3]), 0.49 / 1.49))
    for draws, truth in truths:
        sd = draws.std(("chain", "draw"))
        assert (abs(draws.mean(("chain", "draw")) - truth) < 4 * sd).all()
        assert (sd < 0.4 * truth).all()
    assert found["count_power"].dims == ("chain", "draw", "count_species")
    assert model.fit(**options).draws.equals(fit.draws)  # from the checkpoint
    loaded = jsdm.load(tmp_path / "fit.nc")
    assert loaded.specification.family == fit.specification.family
    xr.testing.assert_identical(jsdm.abundance(loaded), jsdm.abundance(fit))


def test_pymc_simulates_the_same_records(stated):
    with jsdm.Model(stated.survey, effects=[], family=MIXED).to_pymc() as model:
        given = [(model[name], np.asarray(x[0, 0], float)) for name, x in stated.draws.items()]
        made = pm.draw(pm.do(model, dict(given))["occurrences"], 300, random_seed=1, mode=AS_WRITTEN)
    expected = jsdm.abundance(stated).sel(stat="mean").mean("site")
    assert (abs(made.mean((0, 1)) - expected) < 4 * made.std((0, 1)) / np.sqrt(made[..., 0].size)).all()


@pytest.mark.parametrize("effort", [None, 7.0])
def test_abundance_is_the_mean_of_what_is_simulated_and_of_the_definition(stated, effort):
    grid, z = pd.DataFrame(index=range(50_000)), stats.norm(0.5).ppf((np.arange(10**5) + 0.5) / 10**5)
    expected = jsdm.abundance(stated, grid[:1], effort=effort)
    assert expected.attrs["effort"] == f"hours = {effort or 2:g}"
    truth = recorded(np.tile(z[:, None], 4), effort or 2).mean(0)
    np.testing.assert_allclose(expected.sel(stat="mean")[0], truth, rtol=2e-3)
    made = jsdm.simulate(stated, grid, effort=effort, seed=1)[0]
    assert (abs(made.mean("site") - truth) < 4 * made.std("site") / np.sqrt(len(grid))).all()
    assert set(np.unique(made[:, 1])) == {0, 0.5, 1, 2}


def test_abundance_takes_a_grids_effort_scenarios_and_dask(raster):
    fit = stated_fit(mixed_survey(), "~ rain", family=MIXED)
    grid = raster.assign(hours=1 + 0 * raster["elevation"] + (raster["x"] > 50))
    found = jsdm.abundance(fit, grid, species="sp0")
    assert found.dims == jsdm.predict(fit, grid).dims
    assert found.isel(x=0, y=0).isnull().all()
    np.testing.assert_allclose(found[:, 6:], jsdm.abundance(fit, raster, species="sp0")[:, 6:])
    np.testing.assert_allclose(found[2:, :6], jsdm.abundance(fit, raster, species="sp0", effort=1)[2:, :6])
    xr.testing.assert_allclose(jsdm.abundance(fit, grid.chunk(x=5), species="sp0").compute(), found)
    wetter = raster.assign(rain=raster["rain"] + 100)
    now, then, change = (
        jsdm.abundance(fit, *x[:1], baseline=x[1]).sel(stat="mean")
        for x in ((raster, None), (wetter, None), (wetter, raster))
    )
    np.testing.assert_allclose(change, then - now, atol=1e-9)
    assert jsdm.plot.map(found).size
    assert (
        jsdm.plot.gradient(jsdm.abundance(fit, jsdm.gradient(fit, "rain"))).get_ylabel() == "Expected amount"
    )


LOADINGS = np.array([0.9, -0.5, 0.7, 1.2])


@pytest.fixture(scope="module")
def associated():
    values = {"coefficients": 0.5, "local_loadings": LOADINGS, **STATED}
    return stated_fit(mixed_survey(loading=0.8), effects=[jsdm.Local(1)], family=MIXED, **values)


def likelihoods(survey, w, site, presence):
    """Of each of a site's records, or only of its presence, where the factor is `w`."""
    (count, cover, amount, seen), z = survey.amounts.iloc[site], stats.norm(0.5 + w * LOADINGS)
    low, high = (
        ((np.maximum([count, count + 1], 1) * 2 / survey.sites["hours"].iloc[site]) ** POWER - 1)
        / POWER
        / SCALE
    )
    at, cuts = [0, 0.5, 1, 2].index(cover), [-np.inf, 0, WIDTH, 2 * WIDTH, np.inf]
    present = np.array([count, cover, amount, seen]) > 0
    first = [((2 / survey.sites["hours"].iloc[site]) ** POWER - 1) / POWER / SCALE, 0, 0, 0]
    each = np.where(present, z.sf(first), z.cdf(first))
    if not presence:
        rise = (amount / 3) ** POWER / (POWER * SCALE)
        measured = z.cdf([high, cuts[at + 1], 0, np.inf]) - z.cdf([low, cuts[at], 0, 0])
        measured[2] = z.pdf(rise)[2] * POWER * rise / (amount or 1)
        each = np.where(present, measured, each)
    return each


@pytest.mark.parametrize("presence", [False, True])
def test_predictions_given_other_species_match_quadrature(associated, presence):
    survey, grid = associated.survey, np.linspace(-6, 6, 31)
    observed = survey.occurrences.astype("boolean") if presence else list(survey.amounts)
    found = jsdm.predict(associated, observed=observed).sel(stat="mean")
    chances, plain = stats.norm.cdf(0.5 + np.outer(grid, LOADINGS)), jsdm.predict(associated)[0, :, 0]
    for site in range(2, 10):
        each = np.array([likelihoods(survey, w, site, presence) for w in grid])
        weights = (stats.norm.pdf(grid) * each.prod(1))[:, None] / each
        np.testing.assert_allclose(found[site], (weights * chances).sum(0) / weights.sum(0), atol=0.004)
    assert abs(found - plain).max() > 0.15


def test_an_observed_amount_is_for_the_grids_effort_and_is_checked(associated):
    def given(observed, **columns):
        grid = pd.DataFrame(columns, range(3))
        return jsdm.predict(associated, grid, species="sp3", observed=observed)[:, 0, 0]

    assert (np.diff(given({"sp0": [0, 2, 30]})) > 0.1).all()
    brief, usual, unknown = given({"sp0": 2}, hours=[0.5, 2, np.nan])
    assert brief > usual == given({"sp0": 2})[0]
    assert np.isnan(unknown)
    present = given({"sp0": True})
    assert present.attrs["observed"] == "sp0 present"
    assert given({"sp0": [True, 2, np.nan]})[0] == present[0]
    with pytest.warns(jsdm.InputNotice, match="1 in observed= is an amount of 1"):
        assert given({"sp0": 1})[0] < present[0]
    with pytest.raises(
        jsdm.InputError, match=r"'sp0' in observed= must be 0 or whole numbers, unlike '1\.5'"
    ):
        given({"sp0": 1.5})
    with pytest.raises(jsdm.InputError, match=r"the classes 0\.5, 1, 2, unlike '3'.* give True"):
        given({"sp1": 3})


def test_held_out_scores_match_quadrature_over_the_factor(associated):
    fit, survey = associated, associated.survey

    def likelihood(w, site, presence):
        return likelihoods(survey, w, site, presence).prod() * stats.norm.pdf(w)

    grid = np.linspace(-6, 6, 31)
    for presence in False, True:
        exact = [
            np.log(integrate.trapezoid([likelihood(w, i, presence) for w in grid], grid))
            for i in range(2, 10)
        ]
        found = predict_held_out(fit, survey, presence=presence)
        np.testing.assert_allclose(found.joint[2:10], exact, atol=0.01)
        assert np.isfinite(found.joint).all()
        left_out = jsdm.loo(fit, presence=presence).elpd_i.sel(site=survey.sites.index)
        np.testing.assert_allclose(left_out, found.joint, atol=1e-4)  # every draw is the same


def test_cross_validation_scores_amounts_and_presences(stated, monkeypatch):
    monkeypatch.setattr(jsdm.Model, "fit", lambda model, **_: jsdm.Fit(model.specification, stated.idata))
    result = jsdm.cross_validate(jsdm.Model(stated.survey, effects=[], family=MIXED), 2, cores=1)
    chance, seen = result.probabilities.to_pandas(), stated.survey.occurrences
    first = ((2 / stated.survey.sites["hours"]) ** POWER - 1) / POWER / SCALE
    np.testing.assert_allclose(chance["sp0"], stats.norm(0.5).sf(first), rtol=1e-5)
    by_hand = np.log(seen * chance + (1 - seen) * (1 - chance)).mean()
    np.testing.assert_allclose(result.presence.by_species["log_score"], by_hand, rtol=1e-5)
    assert (abs(result.by_species["log_score"] - by_hand) > 0.01).tolist() == [True, True, True, False]
    assert ".presence scores" in repr(result).replace("\n", " ")


def checked(change):
    survey = mixed_survey(400, slope=0.6)
    survey = jsdm.Survey(
        change(survey.amounts.copy(), survey.sites), survey.sites, species=list(survey.amounts)
    )
    warmth = survey.sites["warmth"]
    truth = np.array([[0.5 + 0.6 * warmth.mean()], [0.6 * warmth.std(ddof=0)]])
    return jsdm.check(stated_fit(survey, "~ warmth", [], family=MIXED, coefficients=truth, **STATED), seed=1)


def test_check_passes_the_truth_and_finds_each_fault():
    sound = checked(lambda table, _: table)
    assert sound.passed
    assert len(jsdm.plot.check(sound)) == len(sound.statistics)
    wild = checked(lambda table, _: table.assign(sp0=table["sp0"].mask(table.index == "s9", 900)))
    assert [wild[name]["flagged"].values.tolist() for name in ("dispersion", "largest")] == [
        [True, *[False] * 3]
    ] * 2
    assert checked(lambda table, _: table.mul(np.arange(400) % 4 > 0, axis=0))["zeros"]["flagged"]
    # As many presences, but wherever it is cold.
    torn = checked(
        lambda table, sites: table.assign(
            sp2=np.sort(table["sp2"].fillna(1))[(-sites["warmth"]).argsort().argsort()]
        )
    )
    assert "One latent value cannot serve both presence and amount for 'sp2':" in " ".join(torn.sentences)


def test_check_finds_a_fit_torn_between_presence_and_amount():
    survey, rng = mixed_survey(200, slope=0.6), np.random.default_rng(0)
    warmth, hours = survey.sites["warmth"], survey.sites["hours"]
    counts = (warmth + rng.normal(size=200) > 0) * (1 + rng.poisson(hours * np.exp(1 - warmth)))
    torn = jsdm.Survey(survey.amounts.assign(sp0=counts), survey.sites, species=list(survey.amounts))
    fit = jsdm.Model(torn, "~ warmth", [jsdm.Local(1)], family=MIXED).fit(seed=1, chains=1, draws=100)
    found = jsdm.check(fit, replicates=100, seed=1)["presence_response"]
    assert found["flagged"].values.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, r"family='counts', or family=jsdm.Counts\(effort="),
        ({"family": "negative binomial"}, "use family='counts'"),
        ({"family": "count s!x"}, "family= is one of 'counts', 'amounts', 'classes', 'presence'"),
        ({"formula": "~ rain + offset(log(hours))"}, r"no offset\(\).*jsdm.Counts\(effort="),
        ({"family": "counts"}, "whole numbers, unlike these: .* first for species 'sp[12]' at site 's"),
        ({"family": {"sp2": "classes"}}, "Unknown classes, neither whole numbers nor Braun-Blanquet codes"),
        (
            {"family": {"sp1": jsdm.families.Classes([1, 2])}},
            "Unknown classes: '0.5', first for species 'sp1'",
        ),
        ({"family": {"sp3": "counts"}}, "'sp3' are only presences and absences"),
        ({"family": {"sp3": jsdm.families.Amounts(unit=2)}}, "'sp3' are only presences and absences"),
        ({"family": {"sp9": "counts"}}, "Unknown species in family=: 'sp9'"),
        ({"family": {"sp0": jsdm.Counts("hour")}}, "Unknown column in effort=: 'hour'. Did you mean 'hours'"),
        ({"family": {"sp0": jsdm.Counts("habitat")}}, "'habitat' must be a number"),
        ({"family": {"sp0": jsdm.Counts("idle")}}, "'idle' must be above 0, but is 0 at site 's5'"),
        ({"family": {"sp0": jsdm.Counts("hours"), "sp3": "counts"}}, "All counts in family= must be alike"),
    ],
)
def test_refusals(options, message):
    survey = mixed_survey()
    survey.sites["idle"] = survey.sites["hours"].mask(survey.sites.index.isin(["s0", "s5"]), 0)
    with pytest.raises(jsdm.InputError, match=message):
        jsdm.Model(survey, **options)


def test_abundance_refuses_presences_and_efforts_without_meaning(fit, stated):
    with pytest.raises(jsdm.InputError, match="A fit of presence has no amounts"):
        jsdm.abundance(fit)
    with pytest.raises(jsdm.InputError, match="effort= needs a fit that had one"):
        jsdm.simulate(fit, effort=2)
    with pytest.raises(jsdm.InputError, match="effort= must be a positive number"):
        jsdm.abundance(stated, effort=0)


def test_the_default_is_presence_and_the_notice_names_the_families():
    with pytest.warns(jsdm.InputNotice, match="family='counts', 'classes' or 'amounts'"):
        survey = jsdm.Survey([["r", 0], ["2a", "+"], [0, 3]])
    assert jsdm.Model(survey, effects=[]).specification.family == jsdm.families.Presence()
    assert "the classes are 0.1, 0.5, 2, 3" in repr(jsdm.Model(survey, effects=[], family="classes"))
