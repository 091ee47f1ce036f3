"""What is added to a checkpoint, and what is left of it after a crash at any moment."""

import numpy as np
import pytest
import xarray as xr
from stated import small_survey

import jsdm
from jsdm import disk
from jsdm.posterior.fit import with_weak_pairs
from jsdm.sampling import run
from jsdm.sampling.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
CALL = {"seed": 2, "chains": 2, "cores": 1, "tune": 20, "progress": False}
LIMITS = {"CHECKS": (4, 8, 16), "_KEPT": 4, "_CAUTION": (), "CHECKPOINT_SECONDS": -1}


@pytest.fixture(scope="module", autouse=True)
def short_runs():
    """Of 16 draws, which are halved once. Each transition is saved."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LIMITS.items():
            patch.setattr(run, name, value)
        yield


@pytest.fixture(scope="module")
def model():
    return jsdm.Model(small_survey(), "~ rain")


@pytest.fixture(scope="module")
def history(model, short_runs, tmp_path_factory):
    """Each state of a run's checkpoint, with the results that it then had to hold."""
    path, update, states = tmp_path_factory.mktemp("run") / "run.nc", Checkpoint.update, []

    def watched(checkpoint, fit):
        update(checkpoint, fit)
        opened = with_weak_pairs(fit) if fit.draws.sizes["draw"] else fit
        states.append((path.read_bytes(), opened.idata.copy(deep=True)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "update", watched)
        model.fit(checkpoint=path, **CALL)
    return states


def appended(history):
    """The positions of the states that only added to the one before."""
    return [at for at in range(1, len(history)) if history[at][0].startswith(history[at - 1][0])]


def test_a_checkpoint_mostly_appends_and_stays_near_the_size_of_its_fit(history):
    assert len(appended(history)) > 0.7 * len(history)
    assert max(len(content) for content, _ in history) < 2.2 * len(history[-1][0])


@pytest.mark.parametrize("most", [10**9, 3_000], ids=["in memory", "on disk"])
def test_it_opens_with_the_latest_draws_before_and_after_they_are_halved(
    history, tmp_path, monkeypatch, most
):
    monkeypatch.setattr(disk, "_MOST_BYTES", most)
    counts = [idata["variables"].sizes["draw"] for _, idata in history]
    halved = np.flatnonzero(np.diff(counts) < 0).item() + 1
    for content, idata in history[counts.index(1)], *history[halved - 1 : halved + 2], history[-1]:
        (tmp_path / "run.nc").write_bytes(content)
        xr.testing.assert_identical(jsdm.load(tmp_path / "run.nc").idata, idata)


def test_a_crash_anywhere_in_an_addition_loses_that_alone(model, history, tmp_path, monkeypatch):
    path, at = tmp_path / "run.nc", appended(history)[-1]
    (before, idata), (after, _) = history[at - 1 : at + 1]
    start, middle = len(before), (len(before) + len(after)) // 2
    # A power cut can leave a file at its full length, with holes or with old bytes.
    holes = [
        after[:first] + fill * 8 + after[first + 8 :]
        for first, fill in ((start, b"\xff"), (start + 40, b"\0"))
    ]
    for content in *(after[:end] for end in (start + 3, start + 99, middle, -20, -1)), *holes:
        path.write_bytes(content)
        xr.testing.assert_identical(jsdm.load(path).idata, idata)
    xr.testing.assert_identical(model.fit(checkpoint=path, **CALL).idata, history[-1][1])


def test_a_checkpoint_that_is_deleted_or_replaced_in_mid_run_is_saved_afresh(history, tmp_path):
    path, at = tmp_path / "run.nc", appended(history)[-1]
    fits = []
    for content, _ in history[at - 1 : at + 1]:
        path.write_bytes(content)
        fits.append(jsdm.load(path))
    for upset in path.unlink, lambda: path.write_bytes(history[0][0]):
        checkpoint = Checkpoint(path)
        checkpoint.update(fits[0])
        upset()
        checkpoint.update(fits[1])
        xr.testing.assert_identical(jsdm.load(path).idata, fits[1].idata)
