"""Fits whose draws of sites' values are on disk. Here a few kilobytes count as too large for memory."""

import copy
import pickle
import tracemalloc
from types import SimpleNamespace

import arviz as az
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from stated import small_survey, stated_fit

import jsdm
from jsdm import disk
from jsdm.model.effects import fitted
from jsdm.posterior import draw_arrays
from jsdm.sampling import run

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
SHAPE = (3, 7, 4, 30)


def little_memory(patch, most=3_000):
    patch.setattr(disk, "_MOST_BYTES", most)
    patch.setattr(draw_arrays, "_AT_ONCE", most)
    patch.setattr(fitted, "_READ", most)
    patch.setattr(fitted, "_TURNED", most // 2)


def on_disk(fit):
    return {name for name, values in fit.draws.items() if not values.variable._in_memory}


def positions(size):
    one = st.integers(-size, size - 1)
    return one | st.slices(size) | st.lists(one, max_size=5).map(lambda each: np.array(each, int))


@given(st.tuples(*map(positions, SHAPE)), st.sampled_from([0, 500, 2**16]), st.booleans())
@settings(deadline=None)
def test_an_array_on_disk_is_indexed_as_one_in_memory(key, skipped, as_on_windows):
    values, array = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE), disk.DiskArray(SHAPE, "f4")
    array[0,] = values
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "_SKIPPED", skipped)
        if as_on_windows:
            patch.delattr("os.preadv", raising=False)
        np.testing.assert_array_equal(array[key], xr.Variable(list("abcd"), values)[key], strict=True)


def test_a_folder_in_memory_is_passed_over_and_no_room_is_explained(tmp_path, monkeypatch):
    folders, used, make = [tmp_path / "ram", tmp_path / "disk"], [], disk.tempfile.TemporaryFile
    for folder in folders:
        folder.mkdir()
    mounts = [SimpleNamespace(mountpoint=folders[0].resolve(), fstype="tmpfs")]
    monkeypatch.setattr(disk, "_folders", lambda: folders)
    monkeypatch.setattr(disk.psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(disk.tempfile, "TemporaryFile", lambda **named: used.append(named) or make(**named))
    disk.DiskArray((10,), float)
    assert [named["dir"] for named in used] == [folders[1]]
    assert not list(folders[1].iterdir())
    with pytest.raises(jsdm.InputError, match=r"need 8,000,000.0 GB on disk.*TMPDIR"):
        disk.DiskArray((10**15,), float)


def test_a_run_on_disk_makes_the_draws_of_one_in_memory(tmp_path, monkeypatch):
    for name, value in {"CHECKS": (10, 20, 40), "_KEPT": 10, "_CAUTION": ()}.items():
        monkeypatch.setattr(run, name, value)
    model, call = jsdm.Model(small_survey(), "~ rain"), {"seed": 2, "tune": 30, "cores": 1, "progress": False}
    expected = model.fit(**call)
    longer = jsdm.extend(expected, draws=3, cores=1, progress=False)
    assert not on_disk(expected)
    assert (expected.idata.sample_stats["transitions"] == 4).all()

    little_memory(monkeypatch)
    fit = model.fit(checkpoint=tmp_path / "run.nc", **call)
    assert {"spatial_factors", "local_factors"} <= on_disk(fit)
    xr.testing.assert_identical(fit.idata, expected.idata)
    extended = jsdm.extend(jsdm.load(tmp_path / "run.nc"), draws=3, cores=1, progress=False)
    xr.testing.assert_identical(extended.idata, longer.idata)


@pytest.fixture(scope="module")
def fit():
    survey = small_survey()
    survey.sites["plot"] = np.arange(40) // 2
    return stated_fit(
        survey,
        "~ rain",
        [jsdm.Spatial(2), jsdm.Group("plot", factors=2), jsdm.Local(2, own_factors=[("sp0", "sp1")])],
    )


@pytest.fixture
def large(fit, tmp_path):
    """The same fit on disk, in a session with little memory."""
    fit.save(tmp_path / "small.nc")
    with pytest.MonkeyPatch.context() as patch:
        little_memory(patch)
        jsdm.load(tmp_path / "small.nc").save(tmp_path / "fit.nc")
        large = jsdm.load(tmp_path / "fit.nc")
        assert on_disk(large) == {
            "spatial_factors",
            "group_plot_factors",
            "local_factors",
            "local_own_factors",
        }
        yield large


@pytest.mark.parametrize(
    "result",
    [
        lambda fit: jsdm.predict(fit, given=["known", "local"]),
        lambda fit: jsdm.odds_ratios(fit, [("sp0", "sp1")], fit.survey.sites, given="known"),
        lambda fit: jsdm.predict(fit, fit.survey.sites.assign(x=fit.survey.sites.x + 3, plot=99)),
        lambda fit: jsdm.simulate(fit, fit.survey.sites.assign(x=0.5), given="known", seed=1),
        lambda fit: jsdm.diagnose(fit).confounding.to_xarray(),
        lambda fit: fit.thin(13).draws,
    ],
)
def test_results_are_those_of_a_fit_in_memory(fit, request, result):
    expected = result(fit)
    xr.testing.assert_identical(result(request.getfixturevalue("large")), expected)


def test_a_large_fit_is_an_ordinary_file_and_does_not_depend_on_it(fit, large, tmp_path):
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        np.testing.assert_array_equal(tree["variables/spatial_factors"], fit.draws["spatial_factors"])
    (tmp_path / "fit.nc").write_text("overwritten in place")
    for each in large, copy.deepcopy(large):
        xr.testing.assert_identical(each.idata, fit.idata)
    assert pickle.loads(pickle.dumps(large.draws)).identical(fit.draws)
    assert not on_disk(large.thin(2))


def test_reading_them_all_is_refused_if_they_do_not_fit(large, monkeypatch):
    monkeypatch.setattr("jsdm.memory._SHARE", 0)
    with pytest.raises(jsdm.InputError, match=r"kept on disk.*Use fit.thin"):
        large.draws["spatial_factors"].to_numpy()


def test_saving_loading_and_kriging_hold_a_small_part_of_the_draws(tmp_path, monkeypatch):
    fit = stated_fit(small_survey(1_000, 2), effects=[jsdm.Spatial(5)], draws=1_000)
    grid = fit.survey.sites[:2].assign(x=50.0)
    expected = jsdm.predict(fit, grid)
    little_memory(monkeypatch, 2**21)
    tracemalloc.start()
    try:
        fit.save(tmp_path / "fit.nc")
        found = jsdm.predict(jsdm.load(tmp_path / "fit.nc"), grid)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < fit.draws["spatial_factors"].nbytes / 3
    xr.testing.assert_identical(found, expected)
