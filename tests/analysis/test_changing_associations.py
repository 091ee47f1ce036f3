"""Results of a fit whose associations change, from stated draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy.special import ndtr
from stated import small_survey, stated_fit

import jsdm
from jsdm.validation.held_out import predict_held_out

PAIR = ("sp0", "sp1")
LOCAL = jsdm.Local(1, own_factors=[PAIR])


def correlation(strength):
    """A lone pair's, in closed form."""
    return strength * np.sqrt((strength**2 + 0.25) / (1 + strength**2) / (1.25 + strength**2))


def turning(formula, changes, **values):
    """Species at even odds, of which only the pair is associated. Its strength is 0 at the average site."""
    none = dict.fromkeys(["coefficients", "local_loadings", "local_changes", "local_own_strengths"], 0.0)
    values = none | {"curves_loadings": 0.0} | values
    return stated_fit(
        small_survey(), "~ 1", [LOCAL], association_formula=formula, local_own_changes=changes, **values
    )


@pytest.fixture(scope="module")
def fit():
    return turning("~ rain", np.linspace(0.5, 0.9, 20)[:, None, None])


@pytest.fixture(scope="module")
def everything():
    """Every kind of effect, with random changes in all their loadings."""
    effects = [jsdm.Spatial(1), jsdm.Patches(), jsdm.Group("habitat"), jsdm.Temporal("rain"), LOCAL]
    options = {
        "association_formula": "~ elevation + habitat",
        "association_effects": ["spatial", "habitat", "temporal"],
    }
    return stated_fit(small_survey(), "~ elevation", effects, **options)


def rho_at(fit, rain):
    surveyed = fit.survey.sites["rain"]
    return correlation(
        np.multiply.outer((rain - surveyed.mean()) / surveyed.std(ddof=0), np.linspace(0.5, 0.9, 20))
    )


def test_the_odds_ratio_crosses_one_and_splits_into_rarity_and_change(fit):
    along = jsdm.gradient(fit, "rain", [300, 800, 1500, 9000])
    found, rho = (
        jsdm.odds_ratios(fit, PAIR, along, summary=False).isel(chain=0, pair=0),
        rho_at(fit, along["rain"].data),
    )
    both = 1 / 4 + np.arcsin(rho.T) / (2 * np.pi)  # Sheppard's formula
    np.testing.assert_allclose(found["correlation"], rho.T, atol=1e-6)
    np.testing.assert_allclose(found["log_odds_ratio_change"], 2 * np.log(both / (0.5 - both)), atol=1e-4)
    np.testing.assert_allclose(found["log_odds_ratio_rarity"], 0, atol=1e-12)
    assert found["extrapolated"].data.tolist() == [False, False, False, True]
    given = jsdm.predict(fit, along, species="sp0", observed={"sp1": 1}, summary=False).isel(
        chain=0, species=0
    )
    np.testing.assert_allclose(given, 2 * both, atol=0.005)


def test_a_row_without_the_covariate_is_missing_and_a_grid_without_it_is_refused(fit):
    assert jsdm.predict(fit, pd.DataFrame({"rain": [np.nan, 700]}))[:, 0, 0].isnull().data.tolist() == [
        True,
        False,
    ]
    with pytest.raises(jsdm.InputError, match="no column 'rain'"):
        jsdm.odds_ratios(fit, PAIR, pd.DataFrame({"x": [1.0]}))


def test_pairs_ranks_the_changing_pair_first(fit):
    table, ends = jsdm.pairs(fit), np.quantile(fit.survey.sites["rain"], [0.05, 0.95], method="nearest")
    first, (before, after) = table.iloc[0], rho_at(fit, ends)
    assert first[["species_a", "species_b", "change_along", "change_from", "change_to"]].tolist() == [
        *PAIR,
        "rain",
        *ends,
    ]
    assert table["change_sign"].tolist() == [1] + [0] * 14
    expected = [
        *np.quantile(np.tile(after - before, 2), [0.5, 0.025, 0.975]),
        1,
        np.median(before),
        np.median(after),
    ]
    np.testing.assert_allclose(first["change":].drop("given").astype(float), expected, atol=1e-5)
    assert table["prob_direction"][1:].eq(0.5).all()


def test_changes_across_space_and_between_levels_are_named():
    first = jsdm.pairs(turning("~ x + y", [[0.0], [-0.7]])).iloc[0]
    assert (first["change_along"], first["change_from"][:5], first["change_sign"]) == ("space", "south", -1)
    first = jsdm.pairs(turning("~ habitat", [[0.0], [0.7]]), "sp1").iloc[0]
    assert (first["change_along"], first["change_to"], first["change_sign"]) == ("habitat", "wood", 1)


def test_simulation_agrees_with_every_result_and_no_response_curve_bends(everything):
    grid = pd.DataFrame(
        {"elevation": [500.0, 1500], "habitat": ["bog", "wood"], "rain": 700.0, "x": [0, 99], "y": 5}
    )
    draws, species = everything.draws, everything.survey.occurrences.columns
    variance = 1 + sum(
        (draws[f"{x}_loadings"] ** 2).sum(f"{x}_factor")
        for x in ("spatial", "group_habitat", "temporal", "local", "curves")
    )
    variance = variance + draws["patches_scale"] ** 2
    terms = xr.DataArray(everything.specification.design.transform(grid), dims=["site", "term"])
    expected = ndtr((terms * draws["coefficients"]).sum("term") / np.sqrt(variance)).mean(["chain", "draw"])
    np.testing.assert_allclose(jsdm.predict(everything, grid, given=()).sel(stat="mean"), expected, atol=1e-6)

    for given in (), "known":
        # The standard error of a share of 20,000 is at most 0.0035.
        simulated = jsdm.simulate(everything, grid, given=given, communities=20_000, seed=1)
        chances = jsdm.predict(everything, grid, given=given).sel(stat="mean")
        np.testing.assert_allclose(simulated.mean("community"), chances, atol=0.015)
        pairs = [PAIR, tuple(species[[1, 4]])]
        both = jsdm.joint_probabilities(everything, pairs, grid, given=given)["p11"].sel(stat="mean")
        shares = [simulated.sel(species=list(pair)).prod("species").mean("community") for pair in pairs]
        np.testing.assert_allclose(shares, both, atol=0.015)
        spread = jsdm.richness(everything, grid, given=given, communities=20_000)["predictive_sd"]
        totals = simulated.sum("species")
        squares = (totals - totals.mean("community")) ** 2
        error = squares.std("community") * np.sqrt(2 / 20_000)  # both variances are simulated
        np.testing.assert_array_less(abs(squares.mean("community") - spread**2), 4 * error)


def test_a_saved_fit_gives_the_same_and_says_what_it_is(everything, tmp_path):
    everything.save(tmp_path / "fit.nc")
    loaded = jsdm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(jsdm.pairs(loaded), jsdm.pairs(everything))
    xr.testing.assert_allclose(
        *(jsdm.predict(each, given=["known", "curves"]) for each in (loaded, everything))
    )
    assert "~ elevation + habitat" in repr(loaded)
    with pytest.warns(jsdm.ConvergenceWarning):
        assert "changed with the formula ~ elevation + habitat" in jsdm.methods(loaded)
    assert "curves" in jsdm.partition_variance(loaded)["component"]
    assert jsdm.check(loaded, replicates=100, seed=0)["changes"]["along"].data.tolist() == [
        "elevation",
        "habitat",
        "space",
    ]


def test_held_out_sites_are_scored_at_their_own_correlation_and_a_new_level_at_the_average():
    fit = turning("~ habitat", [[0.0], [0.7]])
    sites = pd.DataFrame({"habitat": ["wood", "sea"]})
    records = pd.DataFrame(np.nan, sites.index, fit.survey.occurrences.columns).assign(sp0=1.0, sp1=1.0)
    held = fit.survey.some_sites(np.arange(2))
    held.sites, held.occurrences = sites, records
    rho = jsdm.odds_ratios(fit, PAIR, sites[:1])["correlation"].sel(stat="mean").item()
    assert rho > 0.4
    both = np.exp(predict_held_out(fit, held).joint)
    np.testing.assert_allclose(both, [1 / 4 + np.arcsin(rho) / (2 * np.pi), 1 / 4], atol=0.005)


def test_the_map_has_both_sides_an_uncertain_band_and_the_split(raster):
    strengths = np.linspace(-0.2, 0.2, 20)[:, None]
    surface = jsdm.odds_ratios(turning("~ x", 0.7, local_own_strengths=strengths), PAIR, raster)
    axes = jsdm.plot.odds_ratio_map(surface)[0]
    image, pair = axes[0].images[0], surface.isel(pair=0).sortby("y")
    assert image.norm.vmin < 0.5 < 2 < image.norm.vmax
    np.testing.assert_allclose(image.to_rgba(1.0), plt.get_cmap("RdYlBu_r")(0.5), atol=0.02)
    (ruled,) = (patch for patch in axes[0].patches if "-" in patch.get_hatch())
    band = pair["x"][((pair["odds_ratio_lower"] < 1) & (pair["odds_ratio_upper"] > 1)).any("y")]
    np.testing.assert_allclose(ruled.get_path().get_extents().intervalx, [band.min() - 4, band.max() + 4])
    medians = pair.sel(stat="median")
    for ax, expected in (
        (axes[4], np.exp(medians["log_odds_ratio_change"])),
        (axes[5], medians["correlation"]),
    ):
        np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    assert any("can change in this model." in text.get_text() for text in axes[0].figure.findobj(Text))
    unsure = jsdm.odds_ratios(turning("~ x", np.linspace(-0.3, 0.9, 20)[:, None, None]), PAIR, raster)
    figure = jsdm.plot.odds_ratio_map(unsure, split=False)[0, 0].figure
    assert any("but no change is clear" in text.get_text() for text in figure.findobj(Text))
    assert jsdm.plot.odds_ratio_map(surface, split=False).shape == (1, 3)
    plt.close("all")


def test_check_asks_less_of_a_pair_with_a_factor_of_its_own():
    # The pair agrees at 57% of the sites on one side and 43% on the other. Its score of 2.8 has a p-value of
    # 0.005 alone, and so of 0.02 with a quarter of the level; among 190 pairs it is nothing unusual.
    records = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 20))).add_prefix("sp")
    records["sp0"] = np.arange(400) % 2
    agrees = np.r_[np.arange(200) < 114, np.arange(200) < 86]
    records["sp1"] = np.where(agrees, records["sp0"], 1 - records["sp0"])
    survey = jsdm.Survey(records, pd.DataFrame({"side": np.repeat([0, 1], 200)}))

    def clearest(effect, **values):
        fit = stated_fit(survey, "~ side", [effect], coefficients=0.0, local_loadings=0.0, **values)
        found = jsdm.check(fit, seed=0)["changes"]
        return (found["species_a"].item(), found["species_b"].item()), found["pvalue"].item()

    pair, pvalue = clearest(LOCAL, local_own_strengths=0.0)
    assert pair == PAIR
    assert pvalue < 0.06
    assert clearest(jsdm.Local(1, own_factors=[]))[0] != PAIR


def test_the_verdict_judges_the_changes(everything):
    table = jsdm.diagnose(everything).table
    changes = table[table["quantity"].str.startswith("the change along elevation")]
    assert {PAIR} <= set(zip(changes["species"], changes["other"], strict=True))
    assert changes["r_hat"].notna().all()
