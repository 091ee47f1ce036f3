"""`jsdm map`, on a fit with stated draws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from stated import small_survey, stated_fit, visited_survey
from typer.testing import CliRunner

import jsdm
from jsdm.cli import app

NAMES = {"sp0": "=A1", "sp1": "../b $\\x$", "sp2": "Cus (L., 1758)"}
PAIR = ["--pair", "=A1, ../b $\\x$"]
FORMULA = "~ elevation + rain + habitat"
HOLD = ["--hold", "rain=800", "--hold", "habitat=bog"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    plain = small_survey()
    survey = jsdm.Survey(plain.occurrences.rename(columns=NAMES), plain.sites, coords=("x", "y"), crs=21781)
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    stated_fit(survey, FORMULA).save(path)
    return path


@pytest.fixture
def grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elevation = np.linspace(600, 1400, 12).reshape(3, 4)
    grid = xr.Dataset({"elevation": (("y", "x"), elevation)}, {"y": [75.0, 50, 25], "x": [20.0, 40, 60, 80]})
    grid.to_dataframe().to_csv("grid.csv", sep=";", decimal=",")
    grid["elevation"].rio.write_crs(21781).rio.to_raster("grid.tif")
    return grid


@pytest.fixture
def run(saved, grid):
    return lambda *arguments: CliRunner().invoke(app, ["map", str(saved), *arguments], catch_exceptions=False)


@pytest.mark.parametrize("source", ["grid.csv", "grid.tif"])
def test_the_files_hold_what_python_gives(source, saved, grid, run):
    result = run(source, *PAIR, *HOLD, "--given", "spatial", "--out", "map.csv", "--out", "map.tif")
    assert result.exit_code == 0
    assert "Warning: " in result.stderr
    assert "has not converged" in result.stderr
    pair, hold = [(NAMES["sp0"], NAMES["sp1"])], {"rain": 800, "habitat": "bog"}
    expected = jsdm.odds_ratios(jsdm.load(saved), pair, grid, given="spatial", hold=hold)["odds_ratio"][0]

    table = pd.read_csv("map.csv").sort_values(["y", "x"], ascending=[False, True])
    np.testing.assert_allclose(table["odds_ratio"], expected.to_numpy().ravel())
    assert set(table["species_a"]) == {"'=A1"}
    with rasterio.open("map.tif") as raster:
        band = next(i for i, text in enumerate(raster.descriptions) if text.startswith("odds_ratio"))
        np.testing.assert_allclose(raster.read(band + 1), expected)
        assert raster.crs.to_epsg() == 21781


def test_a_geotiff_has_the_main_layers_unless_others_are_asked_for(run):
    def names(*layers):
        run("grid.tif", *PAIR, *HOLD, *layers, "--out", "map.tif")
        with rasterio.open("map.tif") as raster:
            return [text.split(",")[0] for text in raster.descriptions], raster.read()

    main, (median, lower, upper, *_) = names()
    assert main[:4] == ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper", "correlation_median"]
    assert main[4:] == ["p11_mean", "rarer_probability", "extrapolated"]
    chosen, logs = names("--layer", "log_odds_ratio", "--layer", "p00_upper")
    assert chosen[2:] == ["log_odds_ratio_lower", "log_odds_ratio_upper", "p00_upper"]
    np.testing.assert_allclose(np.log([median, lower, upper]), logs[1:4])
    assert len(names("--layer", "all")[0]) == 35


def test_figures_stay_in_their_folder(run):
    assert run("grid.tif", *PAIR, *HOLD, "--out", "maps", "--out", "all.pdf").exit_code == 0
    assert [file.as_posix() for file in Path().rglob("*.png")] == ["maps/A1--b_x.png"]
    assert Path("maps/A1--b_x.png").read_bytes().startswith(b"\x89PNG")
    assert Path("all.pdf").read_bytes().startswith(b"%PDF")


def test_three_ways_to_choose_pairs(saved, run):
    Path("pairs.csv").write_text("species_a,species_b,note\n'=A1,sp3,a\n")
    run("--pair", '"Cus (L., 1758)",sp4', "--pairs", "pairs.csv", "--strongest", "1", "--out", "sites.csv")
    table = pd.read_csv("sites.csv")
    strongest = " × ".join(jsdm.pairs(jsdm.load(saved)).iloc[0][["species_a", "species_b"]])
    assert set(table["pair"].str.lstrip("'")) == {"Cus (L., 1758) × sp4", "=A1 × sp3", strongest}
    assert table["site"].nunique() == 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "a.csv"], "Say which pairs"),
        (["--pair", "sp3", "--out", "a.csv"], "two species with a comma"),
        (["--pair", "sp3,sp9", "--out", "a.csv"], "Unknown species: 'sp9'"),
        (["--pairs", "grid.csv", "--out", "a.csv"], "Unknown column: 'species_a'"),
        ([*PAIR, "--layer", "p12", "--out", "a.csv"], "Unknown layer: 'p12'"),
        ([*PAIR, "--out", "a.docx"], "Name a file that ends in"),
        (["grid.csv", *PAIR, *HOLD, "--out", "grid.csv"], "'grid.csv' is an input"),
        (["grid.csv", *PAIR, "--out", "a.csv"], "--hold rain=..."),
        (["grid.csv", *PAIR, "--hold", "rain", "--out", "a.csv"], "a covariate and a value"),
        (["grid.csv", *PAIR, *HOLD, "--hold", "rain=wet", "--out", "a.csv"], "'rain'"),
        (["grid.csv", *PAIR, *HOLD, "--hold", "habitat=sea", "--out", "a.csv"], "'sea'"),
        ([*PAIR, "--out", "a.csv", "--out", "a.tif"], "not the cells of a raster"),
    ],
)
def test_bad_input_writes_nothing(arguments, message, run):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr.partition("Error: ")[2]
    assert sorted(file.name for file in Path().iterdir()) == ["grid.csv", "grid.tif"]


def test_too_many_pairs_for_one_figure_are_refused_before_anything_is_written(run):
    result = run("--strongest", "13", "--out", "all.csv", "--out", "all.png")
    assert result.exit_code == 2
    assert "Give a folder as --out" in result.stderr
    assert not Path("all.csv").exists()


def test_another_saved_fit_is_not_replaced_and_nothing_else_is_written(saved, run):
    Path("other.nc").write_bytes(saved.read_bytes())
    result = run("grid.tif", *PAIR, *HOLD, "--out", "first.tif", "--out", "other.nc")
    assert (result.exit_code, "'other.nc' is a saved fit" in result.stderr) == (2, True)
    assert Path("other.nc").read_bytes() == saved.read_bytes()
    assert not Path("first.tif").exists()


@pytest.mark.filterwarnings("ignore::jsdm.InputNotice")
def test_species_are_mapped_by_their_probability_or_abundance(saved, grid, run):
    assert run("grid.tif", "--species", "=A1", *HOLD, "--out", "map.nc").exit_code == 0
    expected = jsdm.predict(jsdm.load(saved), grid, species="=A1", hold={"rain": 800, "habitat": "bog"})
    np.testing.assert_allclose(xr.load_dataset("map.nc")["probability"][0, 0], expected[..., 0, 0])

    plain = small_survey()
    survey = jsdm.Survey(plain.occurrences * 3, plain.sites, coords=("x", "y"))
    (fit := stated_fit(survey, "~ elevation", family=jsdm.Counts("rain"))).save("counts.nc")
    asked = ["--species", "sp0", "--species", "sp2", "--of", "abundance", "--effort", "90"]
    outputs = ["--out", "map.csv", "--out", "maps"]
    assert CliRunner().invoke(app, ["map", "counts.nc", "grid.tif", *asked, *outputs]).exit_code == 0
    expected = jsdm.to_table(jsdm.abundance(fit, grid, species=["sp0", "sp2"], effort=90))
    table = pd.read_csv("map.csv")
    found, expected = (
        x.set_index(["species", "y", "x"])["abundance_mean"].sort_index() for x in (table, expected)
    )
    np.testing.assert_allclose(found, expected)
    assert set(table["effort"]) == {"rain = 90"}
    assert sorted(path.name for path in Path("maps").iterdir()) == ["sp0.png", "sp2.png"]


@pytest.mark.filterwarnings("ignore::jsdm.InputNotice")
@pytest.mark.parametrize("of", ["site_detection", "present"])
def test_detection_is_mapped_at_the_surveyed_sites(of, grid):
    (fit := stated_fit(visited_survey(small_survey()), effects=[], family=jsdm.Detections())).save(
        "visits.nc"
    )
    asked = ["--species", "sp1", "--of", of, "--out", "map.csv"]
    assert CliRunner().invoke(app, ["map", "visits.nc", *asked]).exit_code == 0
    table = pd.read_csv("map.csv")
    np.testing.assert_allclose(table[of], jsdm.detection(fit)[of].sel(species="sp1"))
    np.testing.assert_allclose(table[["x", "y"]], fit.survey.sites[["x", "y"]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*PAIR, "--of", "abundance"], "Map pairs with a command of their own"),
        (["--species", "=A1", "--of", "abundance"], "A fit of presence has no amounts"),
        (["--species", "=A1", "--effort", "2"], "--effort goes with --of abundance"),
        (["grid.csv", "--species", "=A1", "--of", "present"], "is for the surveyed sites"),
    ],
)
def test_maps_of_species_that_are_refused(arguments, message, run):
    result = run(*arguments, "--out", "map.csv")
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True)
