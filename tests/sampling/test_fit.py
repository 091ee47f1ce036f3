from types import SimpleNamespace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from stated import small_survey

import jsdm
from jsdm.sampling import run
from jsdm.sampling.density import Density

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
SHORT = {"chains": 3, "draws": 25, "tune": 30, "progress": False}


@pytest.fixture(scope="module")
def model():
    return jsdm.Model(small_survey(), "~ elevation")


@pytest.fixture(scope="module")
def fit(model):
    return model.fit(seed=1, progress=False)


def test_a_default_fit_converges_and_works_with_arviz(fit):
    assert jsdm.diagnose(fit).converged
    assert fit.idata.posterior["beta"].dims == ("chain", "draw", "species", "term")
    assert az.summary(fit.idata)["r_hat"].astype(float).max() <= 1.05
    assert float(az.rhat(fit.idata)["beta"].max()) <= 1.05
    for plot in (az.plot_trace, az.plot_forest, az.plot_dist):
        assert plot(fit.idata, var_names=["beta_mean", "spatial_range"]).viz["figure"].item().axes
    assert az.plot_energy(fit.idata).viz["figure"].item().axes


def test_loo_warns_of_a_converged_fit_only_for_its_unreliable_sites(fit):
    result = jsdm.loo(fit)
    assert result.warning == bool((result.pareto_k > result.good_k).any())


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(model):
    np.random.seed(0)  # noqa: NPY002
    one, three = (model.fit(seed=3, cores=cores, **SHORT) for cores in (1, 3))
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002
    xr.testing.assert_identical(one.idata, three.idata)
    beta = one.idata.posterior["beta"]
    assert not np.isin(beta[0], beta[1]).any()
    assert not np.isin(beta, model.fit(seed=4, **SHORT).idata.posterior["beta"]).any()


def test_a_fit_that_fails_the_verdict_warns_and_a_long_one_shows_progress(model, capsys, monkeypatch):
    monkeypatch.setattr("jsdm.progress.DELAY", 0)
    with pytest.warns(jsdm.ConvergenceWarning, match="NOT converged"):
        model.fit(seed=1, **SHORT | {"progress": True})
    assert "Sampling: 100%" in capsys.readouterr().err


def test_an_open_ended_run_thins_the_same_chains_and_stops_at_its_limit(model, monkeypatch):
    monkeypatch.setattr(run, "CHECKS", (10, 20, 28, 40, 56))
    monkeypatch.setattr(run, "_KEPT", 15)
    monkeypatch.setattr(run, "_CAUTION", ())
    monkeypatch.setattr(run, "_MOST_DOUBLINGS", 0)
    thinned, whole = (model.fit(seed=5, **SHORT | {"draws": draws}) for draws in (None, 56))
    np.testing.assert_array_equal(thinned.idata.posterior["beta"], whole.idata.posterior["beta"][:, 3::4])
    np.testing.assert_array_equal(thinned.idata.sample_stats["lp"], whole.idata.sample_stats["lp"][:, 3::4])
    first, second = jsdm.diagnose(thinned), jsdm.diagnose(whole)
    assert (first.transitions, first.divergences) == (3 * 56, second.divergences)


def test_a_slow_run_starts_again_with_long_trajectories_and_the_same_limit_of_work(model, monkeypatch):
    usual = model.fit(seed=5, **SHORT | {"draws": 20}).idata.sample_stats
    limits = {"CHECKS": (10, 20, 80), "_WORK": 80, "_PATIENCE": 1, "_MOST_DOUBLINGS": 2, "_CAUTION": ()}
    for name, value in limits.items():
        monkeypatch.setattr(run, name, value)
    longer = model.fit(seed=5, **SHORT | {"draws": None}).idata.sample_stats
    assert longer.sizes["draw"] == 20
    short, long = (float((each["n_steps"] * each["step_size"]).median()) for each in (usual, longer))
    assert long / short == pytest.approx(4, rel=0.25)
    stated = model.fit(seed=5, **SHORT | {"draws": 30}).idata.sample_stats
    xr.testing.assert_identical(stated.isel(draw=slice(20)), longer)


def test_an_open_ended_run_cures_divergences(model, monkeypatch):
    monkeypatch.setattr("jsdm.sampling.transition._MOST_HALVINGS", 0)  # which would cure them first
    # Careless steps then diverge most of the time, where with the usual limit they need not at all.
    monkeypatch.setattr("jsdm.sampling.transition._DIVERGENT", 10)
    careless = {"seed": 6, "target_accept": 0.05, "chains": 2, "progress": False}
    assert not jsdm.diagnose(model.fit(draws=159, **careless)).smooth
    assert jsdm.diagnose(model.fit(draws=250, **careless)).smooth
    assert jsdm.diagnose(model.fit(**careless)).converged


def test_extending_gives_the_draws_of_a_longer_run(model):
    fit = model.fit(seed=1, **SHORT)
    before, longer = fit.idata.copy(deep=True), jsdm.extend(fit, draws=15, progress=False)
    xr.testing.assert_identical(fit.idata, before)
    xr.testing.assert_identical(longer.idata, model.fit(seed=1, **SHORT | {"draws": 40}).idata)


def test_extending_a_thinned_fit_keeps_its_spacing(model):
    thinned = model.fit(seed=1, **SHORT).thin(7)
    longer, whole = jsdm.extend(thinned, draws=3), model.fit(seed=1, **SHORT | {"draws": 37})
    np.testing.assert_array_equal(longer.idata.posterior["beta"], whole.idata.posterior["beta"][:, ::4])
    assert jsdm.diagnose(longer).transitions == 3 * 37


def test_lp_is_of_the_stored_draw_and_factor_moves_are_counted(model):
    fit, density = model.fit(seed=1, **SHORT), Density(model.to_pymc())
    statistics = fit.idata.sample_stats
    for draw in range(5):
        values = density.values.join(fit.draws.isel(chain=0, draw=draw))
        found = density.at(density.locate(values)).log_density
        assert statistics["lp"][0, draw] == pytest.approx(found, abs=0.01)
    assert 0.2 < statistics["factor_moves_accepted"].mean() < 0.8


def test_pm_sample_draws_from_the_same_posterior():
    model = jsdm.Model(small_survey(30, 4), "~ elevation", [jsdm.Spatial(1)])
    with model.to_pymc():
        trace = pm.sample(
            400, tune=300, chains=2, random_seed=1, quiet=True, compute_convergence_checks=False
        )
    theirs = jsdm.Fit.from_draws(model.specification, trace["posterior"].to_dataset()).idata.posterior["beta"]
    ours = model.fit(seed=1, chains=2, draws=400, progress=False).idata.posterior["beta"]
    error = np.hypot(az.mcse(ours), az.mcse(theirs))
    assert float(abs((ours - theirs).mean(("chain", "draw")) / error).max()) < 4.5


@pytest.mark.parametrize("kernel", ["exponential", "matern32", "matern52"])
def test_sites_at_one_location_share_a_field_and_keep_their_records(kernel):
    survey = small_survey(20, 3)
    sites = survey.sites.copy()
    sites.loc[["s0", "s1"], ["x", "y"]] = 3.0, 4.0
    sites.loc["s2", ["x", "y"]] = 3.0, 4.0 + 1e-9
    effects = [jsdm.Spatial(2, kernel=kernel), jsdm.Patches(), jsdm.Local()]
    fit = jsdm.Model(jsdm.Survey(survey.occurrences, sites, coords=("x", "y")), "~ 1", effects).fit(
        seed=1, **SHORT
    )
    assert fit.idata.observed_data["occurrences"][:2, 0].to_numpy().tolist() == [1, 0]
    means = jsdm.latent_means(fit, given="known", summary=False)
    np.testing.assert_allclose(means.sel(site="s0"), means.sel(site="s1"))
    np.testing.assert_allclose(means.sel(site="s0"), means.sel(site="s2"), atol=0.01)
    assert not np.allclose(means.sel(site="s0"), means.sel(site="s3"), atol=0.01)


def test_distant_clusters_fit_alike_in_any_unit():
    survey, rng = small_survey(32, 4), np.random.default_rng(0)
    steps = 5.0 * np.array(np.divmod(np.arange(32) % 16, 4)).T + rng.uniform(0, 0.1, (32, 2))
    metres = pd.DataFrame(steps + np.outer(np.arange(32) >= 16, [3e6, 0]), survey.sites.index, ["x", "y"])
    means = []
    for sites in (metres, metres / 1000, metres + np.array([0, 5e6])):
        model = jsdm.Model(jsdm.Survey(survey.occurrences, sites, coords=("x", "y")))
        fit = model.fit(seed=1, chains=2, draws=200, tune=150, progress=False)
        assert all(np.isfinite(values).all() for values in fit.draws.values())
        means.append(jsdm.predict(fit, summary=False).mean("site"))
    for other in means[1:]:
        error = np.hypot(az.mcse(means[0]), az.mcse(other))
        assert float(abs((other - means[0]).mean(("chain", "draw")) / error).max()) < 4.5


def test_a_job_too_large_for_memory_is_refused_before_compiling(monkeypatch):
    monkeypatch.setattr(Density, "__init__", lambda *_: pytest.fail("compiled"))
    with pytest.raises(jsdm.InputError, match=r"64 chains of 100,000 draws.* GB"):
        jsdm.Model(small_survey(400, 800)).fit(chains=64, draws=100_000)


def test_a_survey_too_large_for_memory_is_refused_before_the_model_is_built(monkeypatch):
    model = jsdm.Model(small_survey(400, 800))
    monkeypatch.setattr(run, "build", lambda *_: pytest.fail("built"))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1e7))
    with pytest.raises(jsdm.InputError, match=r"400 sites, 800 species.* GB"):
        model.fit()


def test_an_error_in_a_chain_reaches_the_user(model, monkeypatch):
    def fail(*_):
        raise ArithmeticError("no room")

    monkeypatch.setattr(Density, "integrate", fail)
    with pytest.raises(ArithmeticError, match="no room"):
        model.fit(seed=1, **SHORT)
