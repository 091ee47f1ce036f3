"""Group and Temporal at new rows, from stated draws."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtr
from stated import small_survey, stated_fit

import jsdm
from jsdm import Group, InputError, Local, Temporal

LOADINGS = np.array([[1.0, -0.5, 2.0]])
TIMES = np.array([2000.0, 2001.0, 2003.5, 2010.0])
LEVELS = np.array([0.7, -1.2, 0.1, 1.5])
FIRST_DAY = pd.Timestamp("2020-06-01")


def survey_with(**columns):
    base = small_survey(24, 3)
    sites = base.sites.assign(**{name: np.resize(np.asarray(x), 24) for name, x in columns.items()})
    return jsdm.Survey(base.occurrences, sites, coords=("x", "y"))


def grouped(labels, **options):
    survey = survey_with(route=labels, region=["n", "n", "s", "s"])
    stated = {"group_route_factors": LEVELS, "group_route_loadings": LOADINGS}
    return stated_fit(survey, "~ 1", [Group("route", **options)], coefficients=0.25, **stated)


def timed(times, reach, bounds):
    """A fit whose one factor is `LEVELS` at the times, with this range."""
    survey, effects = survey_with(year=times), [Temporal("year", range=bounds)]
    places = jsdm.Model(survey, "~ 1", effects).specification.arrays["temporal_places"][:, 0].to_numpy()
    position = np.log(reach / bounds[0]) / np.log(bounds[1] / bounds[0])
    stated = {"temporal_factors": LEVELS[places.argsort().argsort()], "temporal_position": position}
    return stated_fit(survey, "~ 1", effects, coefficients=0.25, temporal_loadings=LOADINGS, **stated)


def assert_factor_is(fit, grid, mean, variance, **options):
    """Predictions are those of a factor with this mean and variance at each row."""
    mean, variance = (np.array(x, float)[:, None] for x in (mean, variance))
    expected = ndtr((0.25 + mean * LOADINGS) / np.sqrt(1 + variance * LOADINGS**2))
    found = jsdm.predict(fit, pd.DataFrame(grid), **options)
    np.testing.assert_allclose(found.sel(stat="mean"), expected, atol=1e-4)
    return found


DATES = pd.date_range(FIRST_DAY, periods=4)


@pytest.mark.parametrize(
    ("labels", "asked"),
    [
        (list("dbca"), ["a", "d", "new", None]),
        ([10, 3, 7, 5], [5.0, 10.0, 4.0, np.nan]),
        ([10, 3, 7, 5], ["5", "10", "new", None]),
        (["010", "3", "x", "5"], [5, 10, 4, np.nan]),
        (["1.1", "a", "b", "c"], pd.Categorical(["c", "1.1", "1.10", None])),
        (2**60 + np.arange(4), 2**60 + np.array([3, 0, 4, 5])),
        (DATES, ["2020-06-04", "2020-06-01", "2021-01-01", None]),
    ],
)
def test_a_known_level_has_its_posterior_and_a_new_one_is_averaged_over(labels, asked):
    assert_factor_is(grouped(labels), {"route": asked}, [1.5, 0.7, 0, 0], [0, 0, 1, 1])


def test_labels_that_start_again_within_another_column():
    grid = {"region": ["s", "n", "w", "s", None], "route": [1, 1, 1, 3, 1]}
    assert_factor_is(grouped([1, 2, 1, 2], within="region"), grid, [0.1, 0.7, 0, 0, 0], [0, 0, 1, 1, 1])


def test_an_inner_label_needs_its_outer_one():
    fit = grouped([1, 2, 1, 2], within="region")
    assert_factor_is(fit, {"region": ["n"]}, [0], [1])
    with pytest.raises(InputError, match="no column 'region'"):
        jsdm.predict(fit, pd.DataFrame({"route": [1]}))


def test_a_grid_without_the_column():
    fit, grid = grouped(list("abcd")), {"elevation": [1.0, 2.0]}
    assert assert_factor_is(fit, grid, [0, 0], [1, 1]).attrs["given"] == "none"
    assert assert_factor_is(fit, grid, [-1.2, -1.2], [0, 0], hold={"route": "b"}).attrs["given"] == "route"
    with pytest.raises(InputError, match="no column 'route'"):
        jsdm.predict(fit, pd.DataFrame(grid), given="route")


def test_forecasts_against_the_dense_process():
    asked = np.array([2003.5, 2002.0, 2011.0, 2015.0, 1995.0, 2500.0])
    towards, among = (np.exp(-abs(times[:, None] - TIMES) / 3) for times in (asked, TIMES))
    weights = towards @ np.linalg.inv(among)
    mean, variance = [*weights @ LEVELS, 0, 0], [*1 - (weights * towards).sum(1), 1, 1]
    assert_factor_is(timed(TIMES, 3, (1, 10)), {"year": [*asked, np.nan, np.nan]}, mean, variance)

    def dates(years):
        return FIRST_DAY + pd.to_timedelta(np.array(years) - 2000, "D")

    fit, days = timed(dates(TIMES), 3, (1, 10)), dates([*asked, np.nan, np.nan])
    for form in days, days.as_unit("ms"), days.strftime("%Y-%m-%d %H:%M"):
        assert_factor_is(fit, {"year": form}, mean, variance)
    assert_factor_is(fit, {"other": [0]}, mean[2:3], variance[2:3], hold={"year": "2020-06-12"})


@pytest.mark.parametrize(("surveyed", "asked"), [(TIMES, DATES), (DATES, TIMES), (TIMES, ["spring"])])
def test_times_of_another_kind_are_refused(surveyed, asked):
    with pytest.raises(InputError, match=r"Temporal needs 'year' to hold.*cannot use"):
        jsdm.predict(timed(surveyed, 3, (1, 10)), pd.DataFrame({"year": asked}))


@pytest.mark.parametrize(
    ("make", "column", "correlations"),
    [
        (lambda: grouped(list("abcd")), {"route": ["new", "new", "other", None, None]}, [1, 0, 0, 0]),
        (lambda: timed(TIMES, 3, (1, 10)), {"year": [2100, 2100, 2103, np.nan, np.nan]}, [1, 1 / np.e, 0, 0]),
    ],
)
def test_simulated_rows_share_a_new_level_or_time(make, column, correlations):
    fit, count = make(), 20_000
    fit.idata["variables"]["coefficients"].data[:] = 0
    found = jsdm.simulate(fit, pd.DataFrame(column), communities=count, seed=0).sel(species="sp2").to_numpy()
    # Two centred normals with correlation r have the same sign with probability 1/2 + asin(r)/π.
    expected = 0.5 + np.arcsin(4 / 5 * np.array(correlations)) / np.pi
    np.testing.assert_allclose((found[:, 1:] == found[:, :-1]).mean(0), expected, atol=2 / np.sqrt(count))


def test_simulated_rows_keep_a_known_level():
    found = jsdm.simulate(grouped(list("abcd")), pd.DataFrame({"route": ["b"]}), communities=20_000, seed=0)
    np.testing.assert_allclose(found.mean("community"), ndtr(0.25 - 1.2 * LOADINGS), atol=2 / np.sqrt(20_000))


@pytest.fixture(scope="module")
def layered():
    """The first two species have covariance 1 from each of four effects, and variance 1 from each."""
    survey = survey_with(route=list("abcd"), **{"seen / by": [1, 2, 3]}, year=TIMES)
    effects = [Group("route"), Group("seen / by"), Temporal("year"), Local()]
    stated = {effect.label("loadings"): [1.0, 1.0, 0.0] for effect in effects}
    stated |= {effect.label("factors"): 0.0 for effect in effects}
    return stated_fit(survey, "~ 1", effects, coefficients=0.0, **stated)


@pytest.mark.parametrize(
    ("given", "left"),
    [((), 4), ("route", 3), (["seen / by", "temporal"], 2), ("known", 1), (["known", "local"], 0)],
)
def test_odds_ratios_at_every_scale(layered, given, left):
    both = 0.25 + np.arcsin(left / (left + 1)) / (2 * np.pi)
    found = jsdm.odds_ratios(layered, [("sp0", "sp1")], given=given)["log_odds_ratio"].sel(stat="mean")
    np.testing.assert_allclose(found, 2 * np.log(both / (0.5 - both)), atol=1e-4)


@pytest.mark.parametrize("effect", ["route", "seen / by", "temporal"])
def test_correlations_of_each_effect(layered, effect):
    found = jsdm.correlations(layered, effect=effect).sel(species="sp0", other="sp1", stat="mean")
    assert float(found) == pytest.approx(1 / 5)


def test_an_unsurveyed_cell_given_the_rest_of_its_site(layered):
    """With Local alone unknown the correlation is 1/2, so one presence makes the other's chance 2/3."""
    records = layered.survey.occurrences.assign(sp0=np.nan)
    found = jsdm.predict(layered, species="sp0", observed=records).sel(species="sp0", stat="mean")
    np.testing.assert_allclose(found, (1 + records["sp1"]) / 3, atol=0.005)


def test_saving_and_loading(tmp_path):
    survey = survey_with(**{"a/b": [1, 2, 3], "a%2Fb": ["x", "y"], "date": DATES})
    effects = [jsdm.Spatial(), Group("a/b", within="a%2Fb", factors=2), Group("a%2Fb"), Temporal("date")]
    fit = stated_fit(survey, "~ elevation", effects)
    fit.save(tmp_path / "fit.nc")
    loaded = jsdm.load(tmp_path / "fit.nc")
    assert loaded.specification.effects == fit.specification.effects
    grid = survey.sites.assign(date=survey.sites["date"] + pd.Timedelta(hours=30))
    xr.testing.assert_identical(jsdm.predict(loaded, grid), jsdm.predict(fit, grid))


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (lambda: Group("rout"), "Unknown column for Group: 'rout'. Did you mean 'route'"),
        (lambda: Group("route", within="transect"), "Unknown column for Group: 'transect'"),
        (lambda: Temporal("date"), "Unknown column for Temporal: 'date'"),
        (lambda: Group("patchy"), "Group needs 'patchy' for site 's1', 's3'"),
        (lambda: Temporal("patchy"), "Temporal needs 'patchy' for site 's1', 's3'"),
        (lambda: Group("same"), "Every site has the same 'same'"),
        (lambda: Temporal("same"), "Every site has the same 'same'"),
        (lambda: Group("rain"), r"No two sites have the same 'rain'. Use Local\(\)"),
        (lambda: Temporal("route"), "Temporal needs 'route' to hold either.*cannot use 'a', 'b'"),
        (lambda: Group("known"), "given='known' means something else"),
        (lambda: Group("spatial"), "given='spatial' means something else"),
        (lambda: Group("own_fields"), "given='own_fields' means something else"),
        (lambda: Group(3), "Group takes the name of a column"),
        (lambda: Temporal(["rain"]), "Temporal takes the name of a column"),
        (lambda: Group("route", factors=0), "factors= must be a whole number"),
    ],
)
def test_bad_effects(effect, message):
    survey = survey_with(route=["a", "b"], patchy=[1, np.nan], same=[3])
    with pytest.raises(InputError, match=message):
        jsdm.Model(survey, "~ 1", [effect()])


@pytest.fixture
def regions():
    survey = small_survey()
    survey.sites["region"] = np.resize(["north coast", "south"], 40)
    stated = {"group_region_factors": [[2.0, -2.0]], "group_region_loadings": 1.0, "coefficients": 0.0}
    return stated_fit(survey, effects=[jsdm.Group("region", factors=1)], **stated)


def test_levels_match_as_other_labels_do_and_a_new_one_is_marked(regions):
    grid = pd.DataFrame({"region": ["north coast", "north_coast", "east", None]})
    found = jsdm.predict(regions, grid, species="sp0").sel(stat="mean").squeeze()
    np.testing.assert_allclose(found, [0.97725, 0.97725, 0.5, 0.5], atol=1e-5)
    assert found["extrapolated"].to_numpy().tolist() == [False, False, True, True]
    assert not jsdm.predict(regions, grid, given=())["extrapolated"].any()


@pytest.mark.parametrize("level", ["South", "SOUTH", "North  Coast"])
def test_a_level_in_another_case_is_refused(regions, level):
    for where in ({"grid": pd.DataFrame({"region": [level]})}, {"hold": {"region": level}}):
        with pytest.raises(jsdm.InputError, match=r"'region' has .* only in case.*'north coast', 'south'"):
            jsdm.predict(regions, **where)


@pytest.mark.parametrize(
    "times", [(20201230, 20201231, 20210101), (202011, 202012, 202101), (2020365, 2021001)]
)
def test_dates_typed_as_numbers_are_refused_with_a_remedy_that_works(times):
    survey = small_survey()
    survey.sites["day"] = np.resize(times, 40)
    with pytest.raises(jsdm.InputError, match="look like dates") as refusal:
        jsdm.Model(survey, effects=jsdm.Temporal("day"))
    remedy = re.search(r"pd\.to_datetime\(.*'\)", str(refusal.value))[0]
    survey.sites["day"] = eval(remedy, {"pd": pd, "sites": survey.sites})
    assert jsdm.Model(survey, effects=jsdm.Temporal("day")).specification.effects[0].range[1] < 130
