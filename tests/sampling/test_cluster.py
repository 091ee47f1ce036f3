"""Chains on a Dask cluster of two worker processes."""

import os
import signal

import pytest
import xarray as xr
from dask.distributed import Client
from stated import small_survey

import jsdm
from jsdm.sampling.chains import Chains

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
CALL = {"seed": 2, "chains": 2, "draws": 30, "tune": 20, "progress": False}


def test_the_draws_are_the_same_even_if_a_worker_is_killed(tmp_path, monkeypatch):
    model, draw, killed = jsdm.Model(small_survey(), "~ rain"), Chains.draw, []
    here = model.fit(**CALL)

    def draw_after_a_kill(chains, *arguments, **named):
        if not killed:
            killed.append(next(iter(workers.values())))
            os.kill(killed[0], signal.SIGKILL)
        return draw(chains, *arguments, **named)

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        workers = client.run(os.getpid)
        monkeypatch.setattr(Chains, "draw", draw_after_a_kill)
        there = model.fit(client=client, checkpoint=tmp_path / "run.nc", **CALL)
        assert killed[0] not in client.run(os.getpid).values()
    xr.testing.assert_identical(there.idata, here.idata)
    xr.testing.assert_identical(jsdm.load(tmp_path / "run.nc").idata, here.idata)


def test_an_address_is_no_client():
    with pytest.raises(jsdm.InputError, match=r"client= takes a dask\.distributed\.Client, not a str"):
        jsdm.Model(small_survey()).fit(client="cluster")
