import json
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from stated import small_survey, stated_fit

import jsdm

NAMES = ["Parus major", "Carex sp. 1", "A:B", "Isoëtes", "<b>$x$/..", "=[red]"]
SAVED = Path(__file__).parents[1] / "inference" / "format_1.nc"


@pytest.fixture
def path(tmp_path):
    stated_fit(small_survey(), "~ rain").save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize("labels", [[f"00{i}" for i in range(40)], range(100, 140)])
@pytest.mark.parametrize(
    "effects", [None, [], [jsdm.Local(2)], [jsdm.Spatial(2, kernel="matern52"), jsdm.Patches(4)]]
)
def test_a_loaded_fit_gives_identical_results(tmp_path, effects, labels):
    base = small_survey()
    sites = base.sites.assign(habitat=pd.Categorical(base.sites.habitat, ["wood", "bog", "heath"])).set_axis(
        labels
    )
    survey = jsdm.Survey(
        base.occurrences.set_axis(labels).set_axis(NAMES, axis=1), sites, coords=("x", "y"), crs=2056
    )
    fit = stated_fit(survey, "~ bs(elevation, df=4) + habitat + I(rain / elevation)", effects)
    fit.save(tmp_path / "fit.nc")
    jsdm.load(tmp_path / "fit.nc").save(tmp_path / "fit.nc")
    loaded, grid = jsdm.load(tmp_path / "fit.nc"), sites.assign(x=sites.x + 3)

    xr.testing.assert_identical(loaded.idata, fit.idata)
    assert repr(loaded) == repr(fit)
    assert loaded.idata.posterior["species"].to_numpy().tolist() == NAMES
    for where in (None, grid):
        results = [jsdm.odds_ratios(each, [NAMES[2:4]], where, given="known") for each in (fit, loaded)]
        xr.testing.assert_identical(*results)


def test_arviz_opens_the_file(path):
    with az.from_netcdf(path) as tree:
        assert "beta[sp0, rain]" in az.summary(tree, kind="stats").index


def test_format_1_still_opens_and_gives_its_odds_ratios():
    # A short fit of a simulated survey, with every effect, traits, a tree and a gap. Never make it again.
    fit, expected = jsdm.load(SAVED), pd.read_csv(SAVED.with_suffix(".csv"))
    for given, rows in expected.groupby("given"):
        surface = jsdm.odds_ratios(fit, [("sp0", "sp1")], rows, given=() if given == "nothing" else given)
        np.testing.assert_allclose(
            surface["log_odds_ratio"].sel(stat="mean")[0], rows["log_odds_ratio"], atol=1e-6
        )


@pytest.mark.parametrize("name", ["format_2", "format_2_visits"])
def test_format_2_still_opens_and_gives_its_results(name):
    # Short fits of simulated surveys: one with every effect, counts and changing associations, and one of
    # repeat visits. Never make them again.
    fit, expected = jsdm.load(SAVED.with_stem(name)), pd.read_csv(SAVED.with_name(f"{name}.csv"))
    surface = jsdm.odds_ratios(fit, [("sp0", "sp1")], expected, given="known")["log_odds_ratio"]
    np.testing.assert_allclose(surface.sel(stat="mean")[0], expected["log_odds_ratio"], atol=1e-5)
    own = jsdm.abundance(fit) if name == "format_2" else jsdm.detection(fit)["detection"]
    assert float(own.sel(stat="mean").mean()) == pytest.approx(expected["mean_of_family"][0], rel=1e-4)


def test_a_checkpoint_of_format_3_still_opens_with_the_draws_that_were_added():
    # Saved with 2 draws. Additions of 1 and 3 follow, then half of another. Never make it again.
    fit, expected = jsdm.load(SAVED.with_stem("format_3")), pd.read_csv(SAVED.with_name("format_3.csv"))
    assert (fit.cut_short, fit.draws.sizes["draw"], int(fit.idata["sampler/age"])) == (True, 6, 26)
    surface = jsdm.odds_ratios(fit, [("sp0", "sp1")], expected, given="known")["log_odds_ratio"]
    np.testing.assert_allclose(surface.sel(stat="mean")[0], expected["log_odds_ratio"], atol=1e-5)


def test_format_4_still_opens_with_its_weak_pairs():
    # A short fit whose associations change, and its commonest weak pair. Never make it again.
    fit, expected = jsdm.load(SAVED.with_stem("format_4")), pd.read_csv(SAVED.with_name("format_4.csv"))
    surface = jsdm.odds_ratios(fit, [tuple(expected.loc[0, ["first", "second"]])], expected)["log_odds_ratio"]
    np.testing.assert_allclose(surface.sel(stat="mean")[0], expected["log_odds_ratio"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
def test_a_fit_with_doubtful_pairs_keeps_its_results_and_says_what_prior_they_had():
    # Of format 3, with one clear pair and one doubtful. Never make it again.
    fit = jsdm.load(SAVED.with_stem("format_3_doubtful"))
    expected = pd.read_csv(SAVED.with_name("format_3_doubtful.csv"), index_col=0)
    np.testing.assert_allclose(jsdm.correlations(fit).sel(stat="mean"), expected, atol=1e-6)
    assert "The last 1 pair of those with a local factor only nearly stood out" in jsdm.methods(fit)
    with pytest.raises(jsdm.InputError, match="doubtful pairs a prior that jsdm no longer has"):
        jsdm.extend(fit, draws=5)


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
def test_the_chains_of_format_1_go_on_under_their_own_priors():
    fit = jsdm.load(SAVED)
    count, longer = fit.draws.sizes["draw"], jsdm.extend(fit, draws=20, progress=False)
    assert longer.draws.isel(draw=slice(count)).equals(fit.draws)
    before, after = fit.idata.sample_stats["lp"], longer.idata.sample_stats["lp"][:, count:]
    assert abs(after.mean() - before.mean()) < 2 * before.std()
    assert longer.idata.sample_stats["accepted"][:, count:].mean() > 0.5


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
def test_chains_saved_in_other_coordinates_go_on_from_their_last_draws():
    fit = jsdm.load(SAVED.with_stem("format_3"))
    fit.idata["sampler"]["position"].to_numpy()[...] = 30
    count, longer = fit.draws.sizes["draw"], jsdm.extend(fit, draws=3, progress=False)
    before, after = fit.idata.sample_stats["lp"], longer.idata.sample_stats["lp"][:, count:]
    assert abs(after.mean() - before.mean()) < 4 * before.std()


def test_a_truncated_foreign_missing_or_newer_file_is_explained(path):
    other = path.with_name("other.nc")
    with pytest.raises(jsdm.InputError, match="no file"):
        jsdm.load(other)
    for content in (path.read_bytes()[:-2000], path.read_bytes()[:3000], b"", b"site,sp1\n"):
        other.write_bytes(content)
        with pytest.raises(jsdm.InputError, match=r"other.nc' is not a saved fit, or is cut short"):
            jsdm.load(other)
    xr.Dataset({"rain": ("x", [1.0])}).to_netcdf(other)
    with pytest.raises(jsdm.InputError, match="not a fit that jsdm saved"):
        jsdm.load(other)
    with h5netcdf.File(path, "a") as file:
        file.attrs["jsdm_format"] = 99
    with pytest.raises(jsdm.InputError, match=r"format 99.*Upgrade jsdm"):
        jsdm.load(path)


def test_loading_runs_no_code_from_the_file(path):
    marker = path.with_name("marker")
    with h5netcdf.File(path, "a") as file:
        settings = json.loads(file.attrs["jsdm_model"])
        file.attrs["jsdm_model"] = json.dumps(settings | {"formula": f"~ I(open({str(marker)!r}, 'w'))"})
    with pytest.raises(jsdm.InputError, match="not allowed in a formula"):
        jsdm.load(path)
    assert not marker.exists()


def test_changing_a_survey_afterwards_leaves_its_fit_alone():
    survey = small_survey()
    fit = stated_fit(survey, "~ elevation")
    before = jsdm.predict(fit)
    survey.sites[["x", "elevation"]] /= 1000
    xr.testing.assert_identical(jsdm.predict(fit), before)


def test_damage_anywhere_is_refused_by_name(path):
    whole, refused = path.read_bytes(), 0
    for start, size in [*((at, 4096) for at in range(0, len(whole), 4096)), (-4096, 4096), (-9, 1), (-1, 1)]:
        start %= len(whole)
        damaged = (whole[:start] + bytes(size) + whole[start + size :])[: len(whole)]
        if damaged != whole:
            path.write_bytes(damaged)
            with pytest.raises(jsdm.InputError, match=r"fit\.nc' .*damaged"):
                jsdm.load(path)
            refused += 1
    assert refused > 20


def test_a_fit_that_another_program_changed_is_refused(path):
    with h5netcdf.File(path, "a") as file:
        file["variables/coefficients"][0] = 0
    with pytest.raises(jsdm.InputError, match=r"fit\.nc' .*checksum"):
        jsdm.load(path)
