"""Values that would spoil a covariate for every other site, and rows that hold no record."""

import re

import numpy as np
import pandas as pd
import pytest
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError, InputNotice
from jsdm.model.design import Design

pytestmark = pytest.mark.filterwarnings("error::jsdm.InputNotice")

ELEVATION = np.random.default_rng(0).uniform(200, 2200, 100)


def table(value, count=1, others=ELEVATION):
    return pd.DataFrame({"elevation": np.r_[np.full(count, value), others[count:]]}).rename("s{}".format)


@pytest.mark.parametrize(
    "code",
    [-3.4028235e38, 9.969209968386869e36, 1e20, 9999, -9999, -99, np.float32(-999.9), 65535, 2**31 - 1],
)
@pytest.mark.parametrize(("formula", "count"), [("poly(elevation, 2)", 1), ("log(elevation)", 30)])
def test_a_no_data_code_is_refused(code, formula, count):
    with pytest.raises(
        InputError, match=r"'elevation' is .* for site 's0'.*code for no data.*I\(elevation\)"
    ):
        Design(formula, table(code, count))


@pytest.mark.parametrize("value", [255, 999])
def test_a_code_among_the_other_values_is_a_value(value):
    assert Design("elevation", table(value)).matrix.shape == (100, 2)
    with pytest.raises(InputError, match="code for no data"):
        Design("elevation", table(value, others=ELEVATION / 22))


@pytest.mark.parametrize(("value", "count", "rows"), [(22000, 1, 100), (-15000, 3, 100), (2.2e6, 1, 8)])
def test_a_value_that_holds_nearly_all_the_variance_is_refused(value, count, rows):
    with pytest.raises(InputError, match=r"for site 's0'.*for the others.*holds (9\d|100)% of its variance"):
        Design("~ elevation", table(value, count)[:rows])


def test_a_value_that_holds_most_of_the_variance_is_named():
    share = 1 - 99 * ELEVATION[1:].var() / (100 * np.var([8888, *ELEVATION[1:]]))
    with pytest.warns(InputNotice, match=f"is 8888 for site 's0'.*holds {share:.0%}"):
        Design("~ elevation", table(8888))


def test_the_remedies_work():
    for formula in "log(elevation)", "I(elevation)", "poly(I(elevation), 2)":
        assert np.isfinite(Design(formula, table(22000)).matrix).all()
    assert np.isfinite(Design("I(`m asl`)", table(-9999).set_axis(["m asl"], axis=1)).matrix).all()


@pytest.mark.parametrize(
    ("wild", "least", "advised"),
    [(8888, 5, ["log(elevation)"]), (8888, 0, ["sqrt(elevation)"]), (8888, -5, []), (-6666, 5, [])],
)
def test_a_transformation_is_advised_only_if_it_works(wild, least, advised):
    sites = table(wild, others=np.r_[ELEVATION[:-1], least])
    with pytest.warns(InputNotice) as notices:
        Design("~ elevation", sites)
    assert re.findall(r"such as (\S+),", str(notices[0].message)) == advised
    assert all(np.isfinite(Design(formula, sites).matrix).all() for formula in advised)


def test_a_rare_level_or_flag_is_no_wild_value():
    rare = table(1.0, others=np.zeros(100)).assign(soil=["peat", *np.resize(["clay", "sand"], 99)[::-1]])
    assert Design("~ elevation", rare).matrix.shape == (100, 2)
    assert Design("~ soil", rare).matrix.shape == (100, 3)


def test_traits_are_checked_too():
    plain = small_survey()
    traits = pd.DataFrame({"mass": [3, 5, 9999, 8, 2, 6]}, plain.occurrences.columns)
    with pytest.raises(InputError, match="Trait 'mass' is 9999 for species 'sp2'"):
        jsdm.Model(jsdm.Survey(plain.occurrences, traits=traits), trait_formula="~ mass")


@pytest.mark.parametrize("lacking", ["rain", "habitat", "x", "plot"])
def test_a_site_with_no_record_and_a_gap_adds_nothing_and_blocks_nothing(lacking):
    plain, effects = small_survey(), [jsdm.Spatial(), jsdm.Group("plot")]
    sites, gap = plain.sites.assign(plot=np.resize(list("abcde"), 40)), plain.sites.index.isin(["s5", "s9"])
    records = plain.occurrences.copy()
    records[gap] = np.nan
    sites[lacking] = sites[lacking].mask(gap)

    def fitted(records, sites):
        survey = jsdm.Survey(records, sites, coords=("x", "y"), missing="unsurveyed")
        return jsdm.predict(stated_fit(survey, "~ rain + habitat", effects))

    with pytest.warns(InputNotice, match=f"Site 's5', 's9' has no surveyed cell and lacks '{lacking}'"):
        assert fitted(records, sites).identical(fitted(records[~gap], sites[~gap]))
    records.loc["s5", "sp0"] = 0
    with pytest.warns(InputNotice, match="Site 's9' has"), pytest.raises(InputError, match="site 's5'"):
        fitted(records, sites)
