"""Each call of ArviZ's that `to_arviz` is for, and its groups against independent values."""

from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from stated import small_survey, stated_fit, visited_survey

import jsdm
from jsdm.reporting import arviz_groups

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning", "ignore:Estimated shape parameter")
TESTS = Path(__file__).parents[1]
MIXED = {"sp0": "counts", "sp1": "classes", "sp2": "amounts"}
PRIORS = {"prior", "prior_predictive", "log_prior"}


@pytest.fixture(scope="module")
def gappy():
    """A model with the default effects, and its stated fit. One cell and one whole site are unsurveyed."""
    survey = small_survey()
    survey.occurrences.iloc[3, 1] = survey.occurrences.iloc[5] = np.nan
    fit = stated_fit(survey, "~ elevation", draws=50)
    return jsdm.Model(survey, "~ elevation", fit.specification.effects), fit


@pytest.fixture(scope="module")
def tree(gappy):
    model, fit = gappy
    return jsdm.to_arviz(fit, pymc_model=model.to_pymc({"local_scale": pm.HalfNormal.dist(3)}), seed=1)


def test_arvizs_loo_is_jsdms(gappy, tree):
    ours, theirs = jsdm.loo(gappy[1]), az.loo(tree, reff=1.0, pointwise=True)
    assert theirs.n_data_points == 39
    xr.testing.assert_allclose(theirs.elpd_i, ours.elpd_i)
    assert az.compare({"one": tree, "other": tree})["elpd_diff"].tolist() == [0, 0]


def test_a_sites_likelihood_has_its_own_factor_integrated_out():
    fit = stated_fit(small_survey(), "~ elevation", [jsdm.Local(1)], draws=3)
    with pytest.warns(jsdm.InputNotice, match="leaves out the priors"):
        tree = jsdm.to_arviz(fit, replicates=1)
    assert not PRIORS & set(tree)
    draw, (nodes, weights) = fit.draws.isel(chain=1, draw=2), np.polynomial.hermite_e.hermegauss(40)
    means = fit.specification.design.matrix @ draw["coefficients"].data
    latent = means + nodes[:, None, None] * draw["local_loadings"].data
    each = stats.norm.cdf((2 * fit.survey.occurrences.to_numpy() - 1) * latent).prod(-1)
    found = tree["log_likelihood/community"].isel(chain=1, draw=2).sel(site=fit.survey.sites.index)
    np.testing.assert_allclose(found, np.log(weights @ each / weights.sum()), atol=0.01)


def test_the_observed_data_are_the_surveyed_cells(gappy, tree):
    records, observed = gappy[1].survey.occurrences, tree["observed_data"].to_dataset()
    cells = observed["occurrences"].set_index(cell=["cell_site", "cell_species"]).to_series()
    assert cells.to_dict() == records.stack().dropna().to_dict()
    assert observed["richness"].to_series().to_dict() == records.dropna(how="all").sum(axis=1).to_dict()
    assert observed["occupied_sites"].to_series().to_dict() == records.sum().to_dict()


@pytest.mark.filterwarnings("ignore:jsdm did not sample")
@pytest.mark.parametrize("given", [(), "known"])
def test_replicates_have_the_predicted_probabilities(gappy, given):
    fit, count = gappy[1], 1_000
    found = jsdm.to_arviz(fit, replicates=count, given=given, seed=1)["posterior_predictive/occurrences"]
    chances = jsdm.predict(fit, given=given).sel(
        stat="mean", site=found.cell_site, species=found.cell_species
    )
    errors = (found.mean(["chain", "draw"]).data - chances.data) / np.sqrt(chances * (1 - chances) / count)
    assert np.mean(errors**2) < 1.5  # 1 if they agree, with a standard error of about 0.1


def test_the_log_prior_is_of_the_top_of_the_hierarchy_as_it_was_sampled(gappy, tree):
    draws, found = gappy[1].draws.astype(float), tree["log_prior"]
    multiples = stats.lognorm(0.7, scale=np.exp(np.linspace(0.7, -0.7, draws.sizes["spatial_factor"])))
    expected = {
        "community_mean": stats.norm(0, [2, 0.5]),
        "spread": stats.lognorm([0.4, 0.75], scale=[1, 0.5]),
        "spatial_position": stats.beta(4, 4),
        "spatial_scale": stats.lognorm(0.6, scale=0.5),
        "spatial_factor_scales": multiples,
        "local_factor_scales": multiples,
        "patches_scale": stats.lognorm(0.6, scale=0.5),
        "patches_decay": stats.beta(2, 2),
        "local_scale": stats.halfnorm(0, 3),
    }
    assert set(found) == set(expected)
    for name, distribution in expected.items():
        np.testing.assert_allclose(found[name], distribution.logpdf(draws[name]), rtol=1e-6)


def test_the_prior_has_the_posteriors_variables(tree):
    assert set(tree["prior"]) == set(tree["posterior"])
    assert stats.kstest(tree["prior/local_scale"][0], stats.halfnorm(0, 3).cdf).pvalue > 1e-4
    assert stats.kstest(tree["prior/spatial_scale"][0], stats.lognorm(0.6, scale=0.5).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("plot", "options", "panels"),
    [
        (az.plot_ppc_pava, {"var_names": "occurrences"}, 1),
        (az.plot_ppc_rootogram, {"var_names": "richness"}, 1),
        (az.plot_ppc_tstat, {"var_names": "richness", "t_stat": "std"}, 1),
        (az.plot_ppc_dist, {"var_names": "richness", "kind": "ecdf", "group": "prior_predictive"}, 1),
        (az.plot_ppc_interval, {"var_names": "occupied_sites"}, 1),
        (az.plot_prior_posterior, {"var_names": ["local_scale", "beta_spread"]}, 3),
    ],
)
def test_arviz_draws_it(tree, plot, options, panels):
    figure = plot(tree, **options).get_viz("figure")
    assert sum(axes.has_data() for axes in figure.axes) == panels
    plt.close(figure)


def test_power_scaling_finds_the_one_prior_that_shapes_the_draws(tree):
    # Draws from a prior are as sensitive to it as can be, and other draws are not sensitive to it at all.
    drawn = stats.halfnorm(0, 3).ppf((np.arange(100).reshape(2, 50) + 0.5) / 100)
    tree = tree.copy(deep=True)
    tree["posterior/local_scale"][:], tree["log_prior/local_scale"][:] = drawn, -((drawn / 3) ** 2) / 2
    found = az.psense_summary(tree, var_names=["local_scale", "patches_scale"], prior_var_names="local_scale")
    assert found.loc["local_scale", "prior"] > 0.05 > found.loc["patches_scale", "prior"]
    assert np.isfinite(found["likelihood"]).all()


def test_a_sampled_fit_needs_no_model_and_the_result_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(arviz_groups, "_PRIOR_DRAWS", 10)
    fit = jsdm.load(TESTS / "inference" / "format_1.nc")
    tree, again = (jsdm.to_arviz(fit, replicates=5, seed=1, cores=cores) for cores in (1, 2))
    assert set(tree) > PRIORS
    assert {"trait_effects", "phylogenetic_signal", "group_route_scale"} < set(tree["log_prior"])
    assert tree.identical(again)
    tree.to_netcdf(tmp_path / "tree.nc")


@pytest.mark.filterwarnings("ignore:Amounts above zero")
@pytest.mark.parametrize(
    ("family", "kind"),
    [(jsdm.Counts("rain"), np.int32), ("classes", np.int32), ("amounts", np.float32), (MIXED, np.float32)],
)
def test_every_family_has_every_group(family, kind, monkeypatch):
    monkeypatch.setattr(arviz_groups, "_PRIOR_DRAWS", 10)
    plain = small_survey()
    table = (plain.occurrences * np.random.default_rng(0).integers(1, 5, (40, 6))).astype(object)
    table.iloc[0, 0] = "x"  # present, in an unknown amount
    survey, effects = jsdm.Survey(table, plain.sites, species=list(table)), [jsdm.Local(1, own_factors=[])]
    fit = stated_fit(survey, "~ elevation", effects, family=family, draws=50)
    graph = jsdm.Model(survey, "~ elevation", effects, family=family).to_pymc()
    tree = jsdm.to_arviz(fit, pymc_model=graph, seed=1)
    xr.testing.assert_allclose(az.loo(tree, reff=1.0, pointwise=True).elpd_i, jsdm.loo(fit).elpd_i)
    assert set(tree["prior"]) == set(tree["posterior"])
    pooled = [each.variable for each in fit.specification.family.parameters]
    assert {f"{name}_{part}" for name in pooled for part in ("mean", "spread")} < set(tree["log_prior"])
    for group in "observed_data", "posterior_predictive", "prior_predictive":
        amounts = tree[group]["amounts"]
        assert (amounts.sizes["amount"], amounts.dtype) == (239, kind)
        np.testing.assert_array_equal(amounts > 0, tree[group]["occurrences"][..., 1:])
    chances = jsdm.scores(fit, given=()).probabilities.data.ravel()
    errors = tree["posterior_predictive/occurrences"].mean(["chain", "draw"]) - chances
    assert np.sum(errors**2) < 1.5 * np.sum(chances * (1 - chances) / 200)
    assert "[describe it]" not in jsdm.methods(fit)


def test_repeat_visits_have_every_group_and_are_described(monkeypatch):
    monkeypatch.setattr(arviz_groups, "_PRIOR_DRAWS", 10)
    arguments = visited_survey(small_survey()), "~ elevation", [jsdm.Local(1, own_factors=[])]
    fit = stated_fit(*arguments, family=(family := jsdm.Detections("~ wind")), draws=50)
    tree = jsdm.to_arviz(fit, pymc_model=jsdm.Model(*arguments, family=family).to_pymc(), seed=1)
    xr.testing.assert_allclose(az.loo(tree, reff=1.0, pointwise=True).elpd_i, jsdm.loo(fit).elpd_i)
    assert set(tree["prior"]) == set(tree["posterior"])
    assert not {"site", "species", "visit"} & set(tree["log_prior"].dims)
    for group in "observed_data", "posterior_predictive":
        assert np.unique(tree[group]["amounts"]).tolist() == [0, 1, 2, 3]  # visits with a detection
    chances = jsdm.scores(fit, given=()).probabilities.data.ravel()
    errors = tree["posterior_predictive/occurrences"].mean(["chain", "draw"]) - chances
    assert np.sum(errors**2) < 1.5 * np.sum(chances * (1 - chances) / 200)
    assert "Detection on each visit followed a probit regression (~ wind)" in jsdm.methods(fit)
    assert "40 sites, on 100 visits in all" in jsdm.methods(fit)
    assert "~ wind, on 100 visits" in repr(fit)


def test_changing_associations_have_every_group_and_are_described(monkeypatch):
    monkeypatch.setattr(arviz_groups, "_PRIOR_DRAWS", 10)
    arguments = small_survey(), "~ elevation", [jsdm.Local(1, own_factors=[("sp0", "sp1")])]
    fit = stated_fit(*arguments, association_formula="~ rain", draws=50)
    graph = jsdm.Model(*arguments, association_formula="~ rain").to_pymc()
    tree = jsdm.to_arviz(fit, pymc_model=graph, seed=1)
    xr.testing.assert_allclose(az.loo(tree, reff=1.0, pointwise=True).elpd_i, jsdm.loo(fit).elpd_i)
    assert set(tree["prior"]) == set(tree["posterior"])
    assert "local_change_scale" in tree["log_prior"]
    np.testing.assert_allclose(jsdm.scores(fit).probabilities, jsdm.predict(fit).sel(stat="mean"))
    assert "changed with the formula ~ rain" in jsdm.methods(fit)
    assert "[describe it]" not in jsdm.methods(fit)
    assert "~ rain" in repr(fit)


def test_hmscs_fit_has_no_priors():
    tree = jsdm.to_arviz(jsdm.from_hmsc(TESTS / "hmsc" / "gpp.rds"), replicates=5)
    assert set(tree) == {"posterior", "log_likelihood", "observed_data", "posterior_predictive"}


@pytest.mark.filterwarnings("ignore:jsdm did not sample")
def test_memory_is_bounded(gappy, monkeypatch):
    monkeypatch.setattr(arviz_groups, "_CELLS", 30 * 240)
    found = jsdm.to_arviz(gappy[1])["posterior_predictive/occurrences"]
    assert (found.sizes["draw"], found.dtype) == (30, np.int8)


def test_bad_arguments_are_refused(gappy):
    model, fit = gappy
    with pytest.raises(jsdm.InputError, match="Expected the Fit"):
        jsdm.to_arviz(model)
    with pytest.raises(jsdm.InputError, match="pymc_model= takes the PyMC model"):
        jsdm.to_arviz(fit, pymc_model=model)
    with pytest.raises(jsdm.InputError, match="replicates= must be a whole number"):
        jsdm.to_arviz(fit, replicates=0)
