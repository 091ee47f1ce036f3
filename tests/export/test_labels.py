"""What leaves jsdm says what it was given, and reads rightly elsewhere."""

import csv

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import jsdm
from jsdm.export.csv import from_spreadsheet, write_csv

PAIR = ("sp0", "sp1")
MASKS = ("extrapolated", "rarer_probability", "p11_known")


def descriptions(result, path):
    """Those of the variables' bands, or their long names."""
    jsdm.write_raster(result, path)
    if path.suffix == ".tif":
        with rasterio.open(path) as file:
            return [text for text in file.descriptions if not text.startswith(MASKS)], file.tags()
    back = xr.load_dataset(path, decode_coords="all")
    return [values.attrs["long_name"] for name, values in back.items() if name not in MASKS], back.attrs


@pytest.mark.parametrize("suffix", [".tif", ".nc", ".zarr"])
def test_each_band_and_variable_says_what_it_was_given(suffix, mapped, raster, tmp_path):
    results = {
        "given covariates": jsdm.odds_ratios(mapped, PAIR, raster),
        "given covariates, spatial, patches": jsdm.joint_probabilities(mapped, PAIR, raster)["p11"],
        "given covariates; observed: sp1 = 1; at rain = 900": jsdm.predict(
            mapped, raster, species="sp0", given=(), observed={"sp1": 1}, hold={"rain": 900}
        ),
        "given covariates; difference from the baseline": jsdm.predict(
            mapped, raster + 9, baseline=raster, given=()
        ),
    }
    for number, (note, result) in enumerate(results.items()):
        before = result.copy(deep=True)
        texts, _ = descriptions(result, tmp_path / f"{number}{suffix}")
        assert {text.partition("; ")[2] for text in texts} == {note}
        xr.testing.assert_identical(result, before)


def test_merged_results_each_keep_what_they_were_given(mapped, raster, tmp_path):
    merged = jsdm.odds_ratios(mapped, PAIR, raster)[["p11"]].sel(stat="mean")
    merged["both"] = jsdm.joint_probabilities(mapped, PAIR, raster)["p11"].sel(stat="mean")
    texts, tags = descriptions(merged, tmp_path / "a.tif")
    assert texts == [
        "p11, sp0 × sp1, mean; given covariates",
        "both, sp0 × sp1, mean; given covariates, spatial, patches",
    ]
    assert "given" not in tags
    row = jsdm.to_table(merged).iloc[0]
    assert row.filter(like="given").to_dict() == {"p11_given": "none", "both_given": "spatial, patches"}


def test_a_table_says_what_it_was_given(mapped, raster, tmp_path):
    assert jsdm.to_table(jsdm.predict(mapped)).columns[-2:].tolist() == ["extrapolated", "given"]
    result = jsdm.predict(mapped, raster + 9, baseline=raster, observed={"sp1": 1}, hold={"rain": 900})
    assert jsdm.to_table(result).iloc[-1, -4:].to_dict() == {
        "given": "spatial, patches",
        "observed": "sp1 = 1",
        "hold": "rain = 900",
        "kind": "differences",
    }
    assert set(jsdm.to_table(jsdm.correlations(mapped, effect="local"))["effect"]) == {"local"}
    assert jsdm.to_table(jsdm.coefficients(mapped, standardised=True))["standardised"].all()
    row = jsdm.to_table(jsdm.odds_ratios(mapped, PAIR, raster)).iloc[0]
    assert (row["given"], row["rarer_probability_given"]) == ("none", "spatial, patches")
    jsdm.pairs(mapped, given="spatial").to_csv(tmp_path / "pairs.csv")
    assert set(pd.read_csv(tmp_path / "pairs.csv")["given"]) == {"spatial"}


def test_a_csv_file_tells_excel_its_encoding(mapped, tmp_path):
    write_csv(jsdm.to_table(jsdm.odds_ratios(mapped, PAIR)), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbfpair,")
    assert pd.read_csv(tmp_path / "t.csv")["pair"][0] == "sp0 × sp1"


@pytest.mark.parametrize("separator", [",", ";"])
def test_spreadsheets_get_no_formulas(separator, tmp_path):
    labels = ["=1+1", "@x", " -y", "+z", "＝1", "a;=1+1", 'a;"=1', "a\n=1", "plain-name; more", None]
    table = pd.DataFrame({"site": "s", "=a": labels, "n": np.arange(10) - 1.5})
    write_csv(table, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert {cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))} <= {"-1.5", "-0.5"}
    back = pd.read_csv(tmp_path / "t.csv")
    assert back["'=a"][:9].map(from_spreadsheet).tolist() == labels[:9] == table["=a"][:9].tolist()
    assert back["n"].equals(table["n"])


def test_a_new_geotiff_does_not_inherit_the_old_ones_overviews(mapped, raster, tmp_path):
    jsdm.write_raster(jsdm.predict(mapped, raster), path := tmp_path / "a.tif")
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    assert len(list(tmp_path.iterdir())) == 2
    jsdm.write_raster(jsdm.predict(mapped, raster + 200), path)
    with rasterio.open(path) as file:
        assert not file.overviews(1)
