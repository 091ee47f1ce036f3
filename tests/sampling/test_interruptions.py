"""Runs and saves that are stopped by real signals, in a child process."""

import _thread
import itertools
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from stated import small_survey, stated_fit

import jsdm
from jsdm.sampling import run
from jsdm.sampling.chains import Chains

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
CALL = {"seed": 2, "chains": 3, "cores": 1, "draws": 80, "tune": 30, "progress": False}

# Checkpoints come often after warm-up, and a chain stalls, so that a signal surely lands in mid-run.
SAMPLING = f"""
import itertools, pathlib
from jsdm.sampling import density
from jsdm.sampling import run
integrate, calls = density.Density.integrate, itertools.count()
def stall(*arguments):
    call = next(calls)
    run.CHECKPOINT_SECONDS = 0 if call > 100 else 1e9
    if call == 200:
        pathlib.Path("stalled").touch()
        time.sleep(3)
    return integrate(*arguments)
density.Density.integrate = stall
jsdm.Model(small_survey(), "~ rain").fit(checkpoint="checkpoint.nc", **{CALL}).save("returned.nc")
"""
SAVING = """
import os, pathlib
def stall(descriptor):
    os.truncate(descriptor, 5000)
    pathlib.Path("stalled").touch()
    time.sleep(100)
fit = jsdm.load("fit.nc").thin(3)
os.fsync = stall
fit.save("fit.nc")
"""


def stop_child(code, folder, ready, how):
    start = f"""import signal, sys, time; sys.path.append({str(Path(__file__).parents[1])!r})
signal.signal(signal.SIGINT, signal.default_int_handler)
import jsdm; from stated import small_survey"""
    with subprocess.Popen([sys.executable, "-c", start + code], cwd=folder, stderr=subprocess.PIPE) as child:
        try:
            deadline = time.monotonic() + 400
            while not ready():
                assert child.poll() is None, child.stderr.read().decode()
                assert time.monotonic() < deadline
                time.sleep(0.2)
            child.send_signal(how)
            errors = child.communicate(timeout=100)[1].decode()
        finally:
            child.kill()
    return child.returncode, errors


@pytest.fixture(scope="module")
def model():
    return jsdm.Model(small_survey(), "~ rain")


def test_the_same_call_goes_on_after_a_kill(model, tmp_path, monkeypatch):
    path = tmp_path / "checkpoint.nc"
    assert stop_child(SAMPLING, tmp_path, (tmp_path / "stalled").exists, signal.SIGKILL)[0] == -signal.SIGKILL
    saved = jsdm.load(path)
    count = saved.draws.sizes["draw"]
    assert saved.cut_short
    assert 10 <= count < 80

    monkeypatch.setenv("HOME", str(tmp_path))
    fit = model.fit(checkpoint="~/checkpoint.nc", **CALL)
    assert not fit.cut_short
    assert fit.draws.sizes["draw"] == 80
    xr.testing.assert_equal(fit.draws.isel(draw=slice(count)), saved.draws)
    xr.testing.assert_identical(fit.idata, model.fit(**CALL).idata)
    xr.testing.assert_identical(model.fit(checkpoint=path, **CALL).idata, fit.idata)


def test_ctrl_c_returns_the_draws_so_far(model, tmp_path):
    status, errors = stop_child(SAMPLING, tmp_path, (tmp_path / "stalled").exists, signal.SIGINT)
    assert status == 0, errors
    assert "cut short" in errors
    fit = jsdm.load(tmp_path / "returned.nc")
    count = fit.draws.sizes["draw"]
    assert fit.cut_short
    assert 10 <= count < 80
    np.testing.assert_array_equal(
        fit.idata.posterior["beta"], model.fit(**CALL | {"draws": count}).idata.posterior["beta"]
    )


def test_an_interrupted_warm_up_raises_and_can_go_on(model, tmp_path, monkeypatch):
    path, warm = tmp_path / "checkpoint.nc", Chains.warm

    def interrupt(chains, *arguments):
        if chains.age == 12:
            raise KeyboardInterrupt
        return warm(chains, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Chains, "warm", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(checkpoint=path, **CALL)
    with pytest.raises(jsdm.InputError, match="no draws yet"):
        jsdm.load(path)
    xr.testing.assert_identical(model.fit(checkpoint=path, **CALL).idata, model.fit(**CALL).idata)


def test_an_interrupt_while_beginning_again_keeps_the_draws_and_can_go_on(model, tmp_path, monkeypatch):
    limits = {"CHECKS": (10, 20, 40), "_KEPT": 15, "_PATIENCE": 1, "_MOST_DOUBLINGS": 1, "_CAUTION": ()}
    for name, value in limits.items():
        monkeypatch.setattr(run, name, value)
    path, draw, call = tmp_path / "checkpoint.nc", Chains.draw, CALL | {"draws": None}

    def interrupt(chains, *arguments, doublings, **options):
        if doublings:
            raise KeyboardInterrupt
        return draw(chains, *arguments, doublings=doublings, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Chains, "draw", interrupt)
        stopped = model.fit(checkpoint=path, **call)
    assert (stopped.cut_short, stopped.draws.sizes["draw"]) == (True, 10)
    assert jsdm.extend(stopped, draws=3).draws.isel(draw=slice(10)).equals(stopped.draws)
    xr.testing.assert_identical(model.fit(checkpoint=path, **call).idata, model.fit(**call).idata)


def test_a_checkpoint_that_cannot_be_written_costs_no_draws(model, tmp_path, monkeypatch):
    save, calls = jsdm.Fit.save, itertools.count()

    def locked_after_the_first(fit, path):
        if next(calls):
            raise PermissionError("in use by another program")
        save(fit, path)

    monkeypatch.setattr(jsdm.Fit, "save", locked_after_the_first)
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    with pytest.warns(UserWarning, match="checkpoint could not be written.*in use"):
        fit = model.fit(checkpoint=tmp_path / "checkpoint.nc", **CALL)
    xr.testing.assert_identical(fit.idata, model.fit(**CALL).idata)


def test_ctrl_c_at_any_moment_of_drawing_gives_a_fit(model, monkeypatch):
    draw, timers = Chains.draw, []

    def armed(chains, *arguments, **options):
        if chains.age == CALL["tune"] + 1:
            timers.append(threading.Timer(0.002 * len(timers), _thread.interrupt_main))
            timers[-1].start()
        return draw(chains, *arguments, **options)

    monkeypatch.setattr(Chains, "draw", armed)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert all(model.fit(**CALL | {"draws": 100_000, "chains": 1}).cut_short for _ in range(8))
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_finished_checkpoint_is_returned_and_not_written_again(model, tmp_path):
    path, call = tmp_path / "checkpoint.nc", CALL | {"draws": 5}
    fit = model.fit(checkpoint=path, **call)
    fit.idata["notes"] = xr.Dataset({"mine": 1})
    fit.save(path)
    before = path.read_bytes()
    assert "notes" in model.fit(checkpoint=path, **call).idata
    assert path.read_bytes() == before


def test_another_fit_at_the_path_is_refused_and_left_alone(model, tmp_path, monkeypatch):
    path, call, survey = tmp_path / "checkpoint.nc", CALL | {"draws": 5}, model.survey
    model.fit(checkpoint=path, **call)
    before, changed = path.read_bytes(), survey.occurrences.copy()
    changed.iloc[5, 2] = 1 - changed.iloc[5, 2]
    monkeypatch.setattr(run.Run, "finish", lambda *_, **__: pytest.fail("sampled"))
    for other, settings, cause in [
        (jsdm.Model(jsdm.Survey(changed, survey.sites, coords=("x", "y")), "~ rain"), {}, "survey"),
        (
            jsdm.Model(
                jsdm.Survey(
                    survey.occurrences, survey.sites.assign(rain=survey.sites.rain + 1), coords=("x", "y")
                ),
                "~ rain",
            ),
            {},
            "survey",
        ),
        (jsdm.Model(survey, "~ elevation"), {}, "formula"),
        (jsdm.Model(survey, "~ rain", [jsdm.Local()]), {}, "effects"),
        (jsdm.Model(survey, "~ rain", priors=jsdm.Priors(mean_sd=1)), {}, "priors"),
        (
            jsdm.Model(jsdm.Survey(survey.occurrences, survey.sites, coords=("x", "y"), crs=2056), "~ rain"),
            {},
            "survey",
        ),
        (model, {"seed": 9}, "seed"),
    ]:
        with pytest.raises(jsdm.InputError, match=f"another fit: it differs in '{cause}'"):
            other.fit(checkpoint=path, **call | settings)
    assert path.read_bytes() == before
    path.write_text("my notes")
    with pytest.raises(jsdm.InputError, match="not a saved fit"):
        model.fit(checkpoint=path, **call)
    assert path.read_text() == "my notes"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_save_that_is_stopped_leaves_the_old_file(tmp_path, how):
    stated_fit(small_survey()).save(tmp_path / "fit.nc")
    assert stop_child(SAVING, tmp_path, (tmp_path / "stalled").exists, how)[0] != 0
    assert jsdm.load(tmp_path / "fit.nc").draws.sizes["draw"] == 20
    if how == signal.SIGINT:
        assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "stalled"}


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    stated_fit(small_survey()).save(tmp_path / "fit.nc")
    # Room ends in the part that is built in memory, in the draws that go through HDF5, and in the checksum.
    code = """import gc, os, resource, jsdm, jsdm.disk
fit = jsdm.load("fit.nc").thin(19)
jsdm.disk._MOST_BYTES = 10_000
fit.save("whole.nc")
size = os.path.getsize("whole.nc")
os.remove("whole.nc")
for room in size - 5, size - 9_000, size - 25_000, size - 40_000, 20_000:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        fit.save("fit.nc")
    except OSError as error:
        print(error)
        error.kept = error  # as a notebook keeps its last traceback
    gc.collect()
"""
    child = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (child.returncode, child.stderr) == (0, "")
    assert child.stdout.count("File too large") == 5
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert jsdm.load(tmp_path / "fit.nc").draws.sizes["draw"] == 20
