import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_ndtr, ndtr, softmax
from scipy.stats import multivariate_normal
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError
from jsdm.families import conditioning
from jsdm.numerics.lanes import LANES

PLACES = pd.DataFrame({"x": [50, 3, 5000], "y": [50, 90, 5000], "elevation": [900, 1400, 1000]})


@pytest.fixture(scope="module")
def fit():
    return stated_fit(small_survey(), "~ elevation", draws=70)


def local_fit(means, loadings):
    survey, effects = small_survey(n_species=len(means)), [jsdm.Local(len(loadings))]
    return stated_fit(survey, effects=effects, chains=1, draws=1, coefficients=means, local_loadings=loadings)


def predicted(fit, records):
    """(site, species), given records (site, species) in which NaN is unknown."""
    observed = pd.DataFrame(records, columns=fit.survey.occurrences.columns)
    grid = pd.DataFrame({"x": 0.0}, observed.index)
    return jsdm.predict(fit, grid, observed=observed).sel(stat="mean").to_numpy()


def by_quadrature(means, loadings, records):
    """Each species given the others, by brute force on a lattice of two factors."""
    axis = np.linspace(-6, 6, 121)
    factors = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    latent = means + factors @ loadings
    terms = np.nan_to_num(log_ndtr((2 * records - 1) * latent))
    others = (terms.sum(1) - (factors**2).sum(1) / 2)[:, None] - terms
    return (softmax(others, axis=0) * ndtr(latent)).sum(0)


def test_two_thirds_at_a_distant_site_of_a_spatial_model():
    fit = stated_fit(small_survey(n_species=2), effects=[jsdm.Spatial(1)], coefficients=0, spatial_loadings=1)
    far, pair = {"site": 2}, [("sp0", "sp1")]
    assert_allclose(jsdm.predict(fit, PLACES, species="sp0", observed={"sp1": 1}).isel(far), 2 / 3)
    assert_allclose(jsdm.predict(fit, PLACES, species="sp0", observed={"sp1": 0}).isel(far), 1 / 3)
    assert_allclose(jsdm.joint_probabilities(fit, pair, PLACES)["p11"].isel(far), 1 / 3)
    assert_allclose(jsdm.odds_ratios(fit, pair, PLACES, given="spatial")["odds_ratio"].isel(far), 4)


@pytest.mark.parametrize("grid", [None, PLACES], ids=["surveyed", "new"])
@pytest.mark.parametrize("given", [(), "known"])
def test_one_record_gives_the_ratio_from_the_table(fit, grid, given):
    options = {"given": given, "summary": False}
    table = jsdm.joint_probabilities(fit, [("sp4", "sp1")], grid, **options).isel(pair=0)
    for record, ratio in ((1, table.p11 / (table.p11 + table.p01)), (0, table.p10 / (table.p10 + table.p00))):
        found = jsdm.predict(fit, grid, observed={"sp1": record}, **options).sel(species="sp4")
        assert_allclose(found, ratio, rtol=1e-9)


def test_one_record_of_a_very_rare_species_is_still_exact():
    table = jsdm.pair_table(-12 / np.sqrt(2), -30 / np.sqrt(5), 2 / np.sqrt(10))
    expected = np.exp(table.log_p11 - np.logaddexp(table.log_p11, table.log_p01))
    assert_allclose(predicted(local_fit([-12, -30], [[1, 2]]), [[np.nan, 1]])[0, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_the_rule_of_succession(count):
    # With zero means and all correlations 1/2, k presences among n give (k + 1) / (n + 2).
    records = np.c_[np.full(count + 1, np.nan), np.tri(count + 1, count, -1)]
    found = predicted(local_fit(np.zeros(count + 1), np.ones((1, count + 1))), records)[:, 0]
    assert_allclose(found, (np.arange(count + 1) + 1) / (count + 2), atol=0.001)


def test_several_records_match_scipys_orthant_probabilities():
    rng = np.random.default_rng(0)
    means, loadings = rng.normal(-0.5, 0.5, 4), rng.normal(0, 0.6, (5, 4))
    signs = np.array([1, 1, -1, 1])
    covariance = (loadings.T @ loadings + np.eye(4)) * np.outer(signs, signs)
    whole, rest = (
        multivariate_normal.cdf((signs * means)[part], cov=covariance[part, part], rng=rng)
        for part in (slice(None), slice(1, None))
    )
    assert_allclose(
        predicted(local_fit(means, loadings), [[np.nan, 1, 0, 1]])[0, 0], whole / rest, atol=0.001
    )


@pytest.mark.parametrize(("sd", "tolerance"), [(0.5, 0.002), (1.5, 0.01)])
@pytest.mark.parametrize("count", [3, 12, 40, 300])
def test_many_records_match_brute_force(count, sd, tolerance):
    rng = np.random.default_rng(count)
    loadings = rng.normal(0, sd, (2, count + 10)).astype(np.float32)
    means = (rng.normal(-1.2, 0.7, count + 10) * np.sqrt(1 + (loadings**2).sum(0))).astype(np.float32)
    records = (means + rng.normal(size=(2, 2)) @ loadings + rng.normal(size=(2, count + 10)) > 0) * 1.0
    records[0, count:] = records[1, :10] = np.nan
    expected = [by_quadrature(means, loadings, row) for row in records]
    assert_allclose(predicted(local_fit(means, loadings), records), expected, atol=tolerance)


def test_records_that_say_nothing_change_nothing(fit):
    plain = jsdm.predict(fit, PLACES)
    assert_allclose(jsdm.predict(fit, PLACES, observed={"sp0": np.nan}), plain, rtol=1e-10)
    assert_allclose(jsdm.predict(fit, PLACES, observed={"sp0": 1})[:, 0], plain[:, 0], rtol=1e-10)
    unrelated = stated_fit(small_survey(), effects=[])
    assert_allclose(
        jsdm.predict(unrelated, observed={"sp0": 1, "sp1": 0}), jsdm.predict(unrelated), rtol=1e-10
    )


def test_records_are_matched_by_label_in_any_form(fit):
    expected = jsdm.predict(fit, PLACES, observed={"sp1": [1, 0, np.nan], "sp2": 1})
    shuffled = pd.DataFrame({"sp2": True, "sp1": pd.array([None, 0, 7, 1], "Int64")}, ["2", "1", "0", "9"])
    assert_allclose(jsdm.predict(fit, PLACES, observed=shuffled), expected, atol=1e-5)
    holding = PLACES.assign(sp1=[1, 0, np.nan], sp2=1)
    assert_allclose(jsdm.predict(fit, holding, observed=["sp1", "sp2"]), expected)


@pytest.mark.parametrize(
    ("observed", "message"),
    [
        ({"sp9": 1}, "Unknown species in observed=: 'sp9'"),
        ({"sp1": -999}, "must be 1, 0 or NaN, not -999"),
        ({"sp1": "yes"}, "'sp1' in observed= must be 1, 0 or NaN"),
        ({"sp1": [1, 0]}, r"shape \(2,\) for 'sp1', at 3 sites"),
        (pd.DataFrame({"sp1": [1, 0]}), "no row for site '2'"),
        (np.ones((3, 6)), "must name its species"),
    ],
)
def test_unsound_records_are_named(fit, observed, message):
    with pytest.raises(InputError, match=message):
        jsdm.predict(fit, PLACES, observed=observed)


@pytest.mark.parametrize("sd", [0.3, 0.7])
def test_the_series_for_many_records_agrees_with_their_exact_tables(sd, monkeypatch):
    # The plain Python function follows the compiled one's steps, but can be made to refuse the series.
    rng, used = np.random.default_rng(0), []
    means, loadings = rng.normal(-1, 1, (1, 30, LANES)), rng.normal(0, sd, (30, 2, 1)).repeat(LANES, 2)
    records = np.sign(means[..., 0] + rng.normal(size=30))
    means[:] = means[..., :1]
    inputs = means, loadings, np.ones((1, 2, LANES)), records, np.arange(30)
    by_series, correct = conditioning.condition(*inputs), conditioning._correct_by_series
    monkeypatch.setattr(
        conditioning, "_correct_by_series", lambda *arrays: used.append(correct(*map(np.copy, arrays)))
    )
    by_tables = conditioning._condition.py_func(*inputs[:3], np.empty((1, 30, 0, LANES)), *inputs[3:])
    assert np.mean(used) > 0.5
    assert_allclose(by_series, by_tables, rtol=1e-7)
