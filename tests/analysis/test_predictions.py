import gc
import tracemalloc
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtr
from scipy.stats import multivariate_normal
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError
from jsdm.posterior import evaluation

PAIRS = [("sp0", "sp1"), ("sp4", "sp2")]


def new_sites(n=7):
    return small_survey(max(n, 6), seed=5).sites.iloc[:n].reset_index(drop=True)


def dense(fit, table):
    """Means (chain, draw, site, species) and covariances, from the reported coefficients and the loadings."""
    terms = {"Intercept": 1.0, "elevation": table["elevation"], "rain": table["rain"]}
    terms |= {f"habitat[T.{level}]": table["habitat"] == level for level in ("heath", "wood")}
    beta, draws = fit.idata.posterior["beta"], fit.draws.astype(float)
    design = pd.DataFrame(terms)[beta["term"].to_numpy()].to_numpy(dtype=float)
    loadings = np.concatenate([draws["spatial_loadings"], draws["local_loadings"]], axis=2)
    own = (1 + draws["patches_scale"].to_numpy() ** 2)[..., None, None] * np.eye(beta.sizes["species"])
    return design @ beta.to_numpy().mT, loadings.mT @ loadings + own


def test_means_and_probabilities_follow_the_dense_model(fit):
    means, covariance = dense(fit, table := new_sites())
    np.testing.assert_allclose(jsdm.latent_means(fit, table, summary=False), means, atol=1e-9)
    expected = ndtr(means / np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))[:, :, None])
    drawn = jsdm.predict(fit, table, given=(), summary=False)
    assert drawn.dims == ("chain", "draw", "site", "species")
    np.testing.assert_allclose(drawn, expected, rtol=1e-6)


def test_tables_follow_scipy(fit):
    means, covariance = dense(fit, table := new_sites(3))
    found = jsdm.odds_ratios(fit, PAIRS, table, summary=False).sel(pair="sp4 × sp2", chain=1, draw=3)
    mean, cov = means[1, 3][:, [4, 2]], covariance[1, 3][np.ix_([4, 2], [4, 2])]
    cells = {}
    for name, signs in {"p11": [1, 1], "p10": [1, -1], "p01": [-1, 1], "p00": [-1, -1]}.items():
        cells[name] = multivariate_normal(cov=cov * np.outer(signs, signs)).cdf(mean * signs)
        np.testing.assert_allclose(found[name], cells[name], rtol=1e-6)
    theta = cells["p11"] * cells["p00"] / (cells["p10"] * cells["p01"])
    np.testing.assert_allclose(found["odds_ratio"], theta, rtol=1e-6)
    margins = ndtr(mean / np.sqrt(np.diag(cov))).prod(1)
    np.testing.assert_allclose(found["excess"], cells["p11"] - margins, atol=1e-7)


def test_summaries_are_those_of_the_draws(fit):
    summary, drawn = (jsdm.odds_ratios(fit, PAIRS, ci_prob=0.8, summary=s) for s in (True, False))
    sample = ("chain", "draw")
    for name in "log_odds_ratio", "p11", "p10", "p01", "p00", "excess":
        assert summary[name].dims == ("pair", "site", "stat")
        np.testing.assert_allclose(summary[name].sel(stat="mean"), drawn[name].mean(sample))
        for stat, level in {"median": 0.5, "lower": 0.1, "upper": 0.9}.items():
            expected = drawn[name].quantile(level, sample)
            np.testing.assert_allclose(summary[name].sel(stat=stat), expected, atol=1e-14)
    np.testing.assert_allclose(summary["odds_ratio"], np.exp(drawn["log_odds_ratio"].median(sample)))
    np.testing.assert_allclose(summary["prob_positive"], (drawn["odds_ratio"] > 1).mean(sample))
    assert az.ess(drawn["log_odds_ratio"].isel(site=[0])).shape == (2, 1)


def test_summaries_keep_the_far_tails():
    rare = stated_fit(small_survey(), effects=[], coefficients=-20.0)
    np.testing.assert_allclose(jsdm.predict(rare), ndtr(-20), rtol=1e-10)
    np.testing.assert_allclose(jsdm.odds_ratios(rare, PAIRS)["p10"], ndtr(-20), rtol=1e-8)


@pytest.mark.parametrize("given", [(), "spatial", "known", ["spatial", "patches", "local"]])
@pytest.mark.parametrize("grid", [None, new_sites()], ids=["surveyed", "new"])
def test_the_margins_are_the_predictions(fit, given, grid):
    both = jsdm.joint_probabilities(fit, ("sp3", "sp1"), grid, given=given, summary=False).squeeze("pair")
    alone = jsdm.predict(fit, grid, given=given, summary=False)
    np.testing.assert_allclose(both["p11"] + both["p10"], alone.sel(species="sp3"), rtol=1e-9)
    np.testing.assert_allclose(both["p11"] + both["p01"], alone.sel(species="sp1"), rtol=1e-9)


def test_results_record_what_they_are_given(fit):
    assert jsdm.odds_ratios(fit, PAIRS).attrs["given"] == jsdm.latent_means(fit).attrs["given"] == "none"
    assert jsdm.joint_probabilities(fit, PAIRS)["p11"].attrs["given"] == "spatial, patches"
    assert jsdm.predict(fit).attrs == {"given": "spatial, patches", "kind": "fitted values", "ci_prob": 0.95}
    assert jsdm.predict(fit, new_sites(), given="spatial").attrs["kind"] == "predictions"


def test_the_three_routes_agree(fit):
    run = lambda **how: jsdm.odds_ratios(fit, PAIRS[:1], new_sites(4), summary=False, **how)  # noqa: E731
    exact, simulated = run(), run(method="monte_carlo", seed=3)
    np.testing.assert_allclose(run(method="factors")["log_odds_ratio"], exact["log_odds_ratio"], atol=1e-8)
    z = ((simulated["log_odds_ratio"] - exact["log_odds_ratio"]) / simulated["standard_error"]).to_numpy()
    z = z[~np.isnan(z)]
    assert len(z) > 100
    assert abs(z.mean()) < 4 / np.sqrt(len(z))
    assert abs(z.std() - 1) < 4 / np.sqrt(2 * len(z))


def test_an_empty_simulated_cell_is_flagged():
    rare = stated_fit(small_survey(), effects=[], coefficients=-2.0)
    found = jsdm.odds_ratios(rare, PAIRS, method="monte_carlo", n_samples=200, seed=1)
    assert (found["empty"] > 0.5).all()
    assert found[["log_odds_ratio", "odds_ratio", "prob_positive"]].to_dataarray().isnull().all()
    assert found["p00"].notnull().all()


def test_blocks_and_cores_change_nothing(fit, monkeypatch):
    table = new_sites(50)
    whole = jsdm.odds_ratios(fit, PAIRS, table, given="known")
    for name, small in {"_SLAB": 17, "_BLOCK": 200, "_CALLS": 1}.items():
        monkeypatch.setattr(evaluation, name, small)
    monkeypatch.setattr("jsdm.analysis.odds_ratios.Quantity", partial(evaluation.Quantity, at_once=1))
    xr.testing.assert_allclose(jsdm.odds_ratios(fit, PAIRS, table, given="known", cores=3), whole, rtol=1e-9)
    one, three, other = (
        jsdm.joint_probabilities(
            fit, PAIRS, table, method="monte_carlo", n_samples=50, seed=seed, cores=cores
        )
        for seed, cores in [(3, 1), (3, 3), (4, 1)]
    )
    xr.testing.assert_identical(one, three)
    assert not one.equals(other)


@pytest.mark.parametrize("column", ["elevation", "habitat", "x"])
def test_one_missing_value_among_100_cells(fit, column):
    table = new_sites(100)
    gappy = table.assign(**{column: table[column].mask(table.index == 41)})
    before = gappy.copy()
    found = jsdm.predict(fit, gappy)
    assert found.sizes["site"] == 100
    assert found.isel(site=41).isnull().all()
    np.testing.assert_allclose(found.drop_isel(site=41), jsdm.predict(fit, table).drop_isel(site=41))
    pd.testing.assert_frame_equal(gappy, before)


def test_location_decides_what_is_known_and_not_the_label():
    plain = small_survey()
    survey = jsdm.Survey(
        *(t.reset_index(drop=True) for t in (plain.occurrences, plain.sites)), coords=("x", "y")
    )
    fit, fresh = stated_fit(survey, "~ elevation"), new_sites(3)
    table = pd.concat([fresh[:1], survey.sites[30:31], fresh[1:], survey.sites[7:8]], ignore_index=True)
    found, fitted = jsdm.predict(fit, table), jsdm.predict(fit)
    assert list(found["site"]) == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(found[[1, 4]], fitted[[30, 7]])
    np.testing.assert_allclose(found[[0, 2, 3]], jsdm.predict(fit, fresh.set_axis(list("abc"))))
    assert not np.allclose(found[0], fitted[0], atol=0.01)


def test_all_the_draws_of_a_huge_map_are_refused_at_once():
    fit = stated_fit(small_survey(n_species=50), "~ elevation", [jsdm.Local()], draws=500)
    grid = xr.Dataset({"elevation": (("y", "x"), np.broadcast_to(900.0, (1000, 1000)))})
    with pytest.raises(InputError, match=r"1,000,000 sites × 50 species × 1,000 draws\) would take 400.0 GB"):
        jsdm.predict(fit, grid, summary=False)


@pytest.fixture
def usual_collection():
    """Python's own thresholds. Under the tests', the cycles that formulaic leaves would pile up."""
    before = gc.get_threshold()
    gc.set_threshold(700, 10, 10)
    yield
    gc.set_threshold(*before)


@pytest.mark.usefixtures("usual_collection")
def test_memory_beyond_the_result_does_not_grow_with_the_grid():
    fit = stated_fit(small_survey(), "~ elevation", [jsdm.Local()], draws=50)
    jsdm.predict(fit)
    beyond = []
    for rows in 100, 400:
        grid = xr.Dataset({"elevation": (("y", "x"), np.broadcast_to(900.0, (rows, 1000)))})
        tracemalloc.start()
        found = jsdm.predict(fit, grid, species="sp0", cores=1, progress=False)
        beyond.append(tracemalloc.get_traced_memory()[1] - found.nbytes)
        tracemalloc.stop()
    # The draws of the larger grid would take 320 MB.
    assert beyond[1] < min(1.3 * beyond[0], 30e6)


def test_columns_are_matched_by_name_from_a_table_or_file(fit, tmp_path):
    table = new_sites()
    table.iloc[:, ::-1].assign(note="dry").to_csv(tmp_path / "grid.csv", index=False)
    np.testing.assert_allclose(jsdm.predict(fit, tmp_path / "grid.csv"), jsdm.predict(fit, table))


def test_a_held_covariate(fit):
    table, hold = new_sites(), {"rain": 700, "habitat": "wood"}
    expected = jsdm.predict(fit, table.assign(**hold))
    for grid in table, table.drop(columns=list(hold)):
        np.testing.assert_allclose(found := jsdm.predict(fit, grid, hold=hold), expected)
    assert found.attrs["hold"] == "rain = 700, habitat = wood"


def test_extrapolation_is_marked(fit):
    table = fit.survey.sites.assign(rain=lambda t: t["rain"].mask(t.index == "s3", t["rain"].max() + 1))
    found = jsdm.odds_ratios(fit, PAIRS, table)
    assert list(found["site"][found["extrapolated"]]) == ["s3"]


def test_differences_are_taken_draw_by_draw(fit):
    now = new_sites()
    then = now.assign(rain=now["rain"] + 150)
    drawn = jsdm.predict(fit, then, summary=False) - jsdm.predict(fit, now, summary=False)
    found = jsdm.predict(fit, then, baseline=now[::-1])
    np.testing.assert_allclose(found.sel(stat="lower"), drawn.quantile(0.025, ("chain", "draw")))
    np.testing.assert_allclose(found["prob_positive"], (drawn > 0).mean(("chain", "draw")))
    later, earlier, change = (
        jsdm.odds_ratios(fit, PAIRS, grid, baseline=baseline, summary=False)["odds_ratio"]
        for grid, baseline in [(then, None), (now, None), (then, now)]
    )
    np.testing.assert_allclose(change, later / earlier)
    assert change.attrs["kind"] == "differences"


def test_pairs_in_each_form(fit):
    table = pd.DataFrame(PAIRS, columns=["species_a", "species_b"]).assign(sign=1)
    expected = jsdm.odds_ratios(fit, PAIRS)
    for form in table, np.array(PAIRS), iter(PAIRS), PAIRS * 2:
        xr.testing.assert_identical(jsdm.odds_ratios(fit, form), expected)
    for form in PAIRS[0], table.iloc[0]:
        xr.testing.assert_allclose(jsdm.odds_ratios(fit, form), expected.isel(pair=[0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": [("sp0", "sp9x")]}, "Unknown species: 'sp9x'"),
        ({"pairs": [("sp0", "sp0")]}, "two different species"),
        ({"pairs": ["sp0", "sp1", "sp2"]}, "list of two species each"),
        ({"pairs": []}, "No pairs"),
        ({"grid": new_sites().drop(columns="rain")}, r"no column 'rain'.*hold=\{'rain'"),
        ({"grid": new_sites().drop(columns="x"), "given": "spatial"}, r"no column 'x'.*given=\(\)"),
        ({"grid": new_sites().assign(habitat="reef")}, "level 'reef'"),
        ({"grid": new_sites()[:0]}, "no rows"),
        ({"hold": {"rian": 1}}, "Did you mean 'rain'"),
        ({"hold": {"rain": [1, 2]}}, "one value for 'rain'"),
        ({"hold": {"rain": "wet"}}, "must be a number"),
        ({"given": "spatal"}, "Did you mean 'spatial'"),
        ({"ci_prob": 95}, "between 0 and 1"),
        ({"cores": 0}, "cores="),
        ({"method": "quick"}, "Unknown method"),
        ({"grid": new_sites(), "baseline": new_sites()[:5]}, "lacks the grid's site '5', '6'"),
        ({"grid": new_sites(), "baseline": new_sites()[::-1].reset_index(drop=True)}, "same places"),
        ({"grid": new_sites()[:5], "baseline": new_sites()}, "it has more"),
    ],
)
def test_refusals(fit, arguments, message):
    with pytest.raises(InputError, match=message):
        jsdm.odds_ratios(fit, **{"pairs": PAIRS} | arguments)


def test_a_gradient_with_the_others_fixed(fit):
    sites, along = fit.survey.sites, jsdm.gradient(fit, "elevation")
    values = np.linspace(sites["elevation"].min(), sites["elevation"].max(), 100)
    table = pd.DataFrame({"elevation": values, "rain": sites["rain"].mean(), "habitat": "bog"})
    found = jsdm.predict(fit, along)
    assert found.dims == ("elevation", "species", "stat")
    assert found.attrs["given"] == "none"
    np.testing.assert_allclose(found, jsdm.predict(fit, table, given=()))


def test_a_gradient_can_be_held_at_a_place(fit):
    along, place = jsdm.gradient(fit, "rain", [600, 900]), {"x": 30, "y": 40}
    expected = jsdm.predict(fit, along.to_dataframe().reset_index().assign(**place))
    np.testing.assert_allclose(jsdm.predict(fit, along, hold=place), expected)


def test_the_others_can_follow_a_gradient():
    plain = small_survey()
    height = plain.sites["elevation"]
    rain = 2 * height + np.resize([-0.1, 0.1], 40)
    sites = plain.sites.assign(rain=rain, habitat=np.where(height > height.median(), "heath", "wood"))
    fit = stated_fit(jsdm.Survey(plain.occurrences, sites), "~ elevation + rain + habitat")
    along = jsdm.gradient(fit, "elevation", [700, 1400], others="follow")
    np.testing.assert_allclose(along["rain"], [1400, 2800], atol=0.2)
    assert list(along["habitat"]) == ["wood", "heath"]
    levels = jsdm.gradient(fit, "habitat", others="follow")
    np.testing.assert_allclose(levels["rain"], sites.groupby("habitat")["rain"].mean())
    with pytest.raises(InputError, match="Unknown covariate: 'slope'"):
        jsdm.gradient(fit, "slope")


@pytest.mark.parametrize("show", [True, False])
def test_the_bar_counts_the_cells_that_have_values(mapped, raster, monkeypatch, capsys, show):
    monkeypatch.setattr("jsdm.progress.DELAY", 0)
    jsdm.predict(mapped, raster, progress=show)
    assert ("612/612" in capsys.readouterr().err) == show
