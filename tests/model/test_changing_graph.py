"""The PyMC model of changing associations, against the model written out site by site."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from modes import AS_WRITTEN
from scipy import stats
from stated import small_survey, stated_fit, visited_survey

import jsdm
from benchmarks.associations.communities import CASES, simulated
from jsdm.model import changing_variables
from jsdm.posterior.latent import Latent
from jsdm.sampling.density import Density
from jsdm.sampling.factor_moves import factor_moves

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.InputNotice")

SETS = [("sp0", "sp1"), ("sp1", "sp2", "sp3")]


def changing(survey=None, **options):
    effects = [jsdm.Group("habitat", factors=1), jsdm.Local(2, own_factors=SETS)]
    survey = survey or small_survey()
    return jsdm.Model(survey, "~ rain", effects, association_formula="~ rain + elevation", **options)


def somewhere(model):
    density = Density(graph := model.to_pymc())
    point = density.at(np.random.default_rng(0).normal(0, 0.6, density.positions.size))
    return graph, density, point


@pytest.mark.parametrize("further", [None, "habitat"])
def test_the_likelihood_is_that_of_the_model_written_out_and_of_the_fitted_community(further):
    model = changing(association_effects=further)
    graph, density, point = somewhere(model)
    values = density.values.split(point.values)
    specification, level = model.specification, np.resize(range(3), 40)
    mean = specification.design.matrix @ values["coefficients"]
    mean += specification.effects[-1].at_sites(specification.arrays) @ values["curves_loadings"]
    sd = np.empty_like(mean)
    for site, v in enumerate(specification.association.terms):
        factors, average = values["local_factors"][:, site], values["local_loadings"]
        here = average + np.tensordot(v, values["local_changes"].reshape(2, 2, 6), 1)
        group, loadings = values["group_habitat_factors"][:, level[site]], values["group_habitat_loadings"]
        if further:
            factors, average = np.r_[factors, group], np.r_[average, loadings]
            here = np.r_[here, loadings + v @ values["group_habitat_changes"]]
        else:
            mean[site] += group @ loadings
        t = values["local_own_strengths"] + v @ values["local_own_changes"]
        own = np.array([[t[0], np.hypot(t[0], 0.5), 0, 0, 0, 0], [0, *t[1:], 0, 0]])
        stretch = np.sqrt((1 + (average**2).sum(0)) / (1 + (here**2).sum(0)))
        noise = 1 / np.sqrt(1 + (own**2).sum(0))
        mean[site] += stretch * (factors @ here + noise * (values["local_own_factors"][:, site] @ own))
        sd[site] = stretch * noise
    expected = stats.norm.logcdf((2 * model.survey.occurrences.to_numpy() - 1) * mean / sd).sum()
    at = dict(
        zip(
            (each.name for each in graph.value_vars),
            density.positions.split(point.position).values(),
            strict=True,
        )
    )
    assert graph.compile_logp(graph["occurrences"], mode=AS_WRITTEN)(at) == pytest.approx(expected, rel=1e-5)

    options = {"association_formula": "~ rain + elevation", "association_effects": further}
    fit = stated_fit(model.survey, "~ rain", model.effects, chains=1, draws=1, **options, **values)
    latent = Latent(fit, ["habitat", "local", "curves"])
    block = latent.at(latent.rows())
    np.testing.assert_allclose(block.mean()[..., 0].T, mean, atol=1e-5)
    np.testing.assert_allclose(block.variance()[..., 0].T, sd**2, atol=1e-5)


@pytest.mark.parametrize("family", ["presence", "counts", jsdm.Detections("~ wind")])
def test_the_fused_gradient_is_the_one_that_pytensor_finds(family, monkeypatch):
    plain = small_survey()
    counts = plain.occurrences * np.random.default_rng(0).integers(1, 9, (40, 6))
    records = (counts if family == "counts" else plain.occurrences).astype(float)
    records.iloc[3, 1] = np.nan
    survey = jsdm.Survey(records, plain.sites) if isinstance(family, str) else visited_survey(plain)
    model = changing(survey, family=family, association_effects="habitat")

    def gradient():
        graph = model.to_pymc()
        rng = np.random.default_rng(1)
        at = {name: rng.normal(0, 0.5, x.shape) for name, x in graph.initial_point().items()}
        slopes = pytensor.grad(
            graph.logp(graph["occurrences"]), graph.value_vars, disconnected_inputs="ignore"
        )
        return np.concatenate(
            [
                np.ravel(x)
                for x in graph.compile_fn(
                    slopes, inputs=graph.value_vars, on_unused_input="ignore", mode=AS_WRITTEN
                )(at)
            ]
        )

    fused = gradient()
    monkeypatch.setattr(changing_variables, "_FUSED", {})
    other = gradient()
    assert not np.array_equal(fused, other)
    np.testing.assert_allclose(fused, other, rtol=1e-3, atol=1e-3)


def test_a_factor_move_carries_the_changes_with_it_and_counts_their_jacobian():
    graph, density, point = somewhere(changing())
    (moves,) = (each for each in factor_moves(graph) if each._prefixes == ["local_"])
    before, after, without = (density.values.split(point.values.copy()) for _ in range(3))
    odds = moves.propose(after, np.random.default_rng(0))[0]
    del without["local_changes"]
    undo = after["local_loadings"] @ np.linalg.pinv(before["local_loadings"])
    np.testing.assert_allclose(after["local_changes"], np.kron(np.eye(2), undo) @ before["local_changes"])
    jacobian = np.linalg.slogdet(np.kron(np.eye(2 * 6), undo))[1]
    assert abs(jacobian) > 0.1
    assert moves.propose(without, np.random.default_rng(0))[0] - odds == pytest.approx(jacobian)


@dataclass(frozen=True)
class Outside(jsdm.Effect):
    """`Local(2)`, as someone outside the package would write it."""

    can_change = True

    def build(self, survey, arrays, add):
        return add.independent_factors(2, 0.5, 0.6)

    def fitted(self, survey, arrays, draws):
        raise NotImplementedError


def test_an_effect_from_outside_the_package_changes_as_its_own_do():
    def log_density(effect):
        graph = jsdm.Model(small_survey(), "~ rain", effect, association_formula="~ rain").to_pymc()
        assert f"{effect.name}_changes" in graph.named_vars
        rng = np.random.default_rng(1)
        at = {name: rng.normal(0, 0.5, x.shape) for name, x in graph.initial_point().items()}
        return graph.compile_logp(mode="FAST_COMPILE")(at)

    assert log_density(Outside()) == pytest.approx(
        log_density(jsdm.Local(2, own_factors=[], factor_spread=0))
    )


def test_pymc_draws_records_from_the_priors():
    draws = pm.draw(changing().to_pymc()["occurrences"], 3, random_seed=0, mode=AS_WRITTEN)
    assert (draws.shape, set(draws.ravel())) == ((3, 40, 6), {0, 1})


def test_a_pair_with_no_association_on_average_is_chosen_for_its_change():
    def sets(survey, formula):
        model = jsdm.Model(survey, "~ stress", association_formula=formula).specification
        assert formula == "~ 1" or model.association.effects == ("local",)
        return set(model.effects[2].own_sets)

    survey = simulated(CASES["turns"], 2_000, 0)
    assert sets(survey, "~ 1") == {("sp2", "sp3")}
    assert sets(survey, "~ x + y") == {("sp0", "sp1"), ("sp2", "sp3")}


def test_a_lone_pair_has_the_stated_priors_on_its_strength_and_its_change():
    effects = [jsdm.Local(own_factors=[("sp0", "sp1")])]
    graph = jsdm.Model(small_survey(), effects=effects, association_formula="~ rain").to_pymc()
    for name, prior in ("strengths", stats.norm(0, 1.5)), ("changes", stats.t(2, scale=0.2)):
        found = pm.logp(graph[f"local_own_{name}"], [0.3]).eval(mode="FAST_COMPILE").ravel()
        np.testing.assert_allclose(found, [prior.logpdf(0.3)], atol=1e-6)


def test_a_change_that_neighbours_share_changes_the_spatial_loadings():
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 100, (1_500, 3)), columns=["x", "y", "stress"])
    field = np.sin(sites["x"] / 2) + np.sin(sites["y"] / 2)
    latent = rng.normal(size=(1_500, 6))
    latent[:, :2] += np.c_[1.5 * field, 2 * field * (sites["stress"] / 50 - 1)]
    survey = jsdm.Survey(pd.DataFrame((latent > 0).astype(int)), sites, coords=("x", "y"))
    model = jsdm.Model(survey, association_formula="~ stress")
    assert model.specification.association.effects == ("spatial", "local")


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
def test_a_falling_correlation_is_flagged_then_found_and_curved_responses_are_not():
    quiet, ends = {"seed": 0, "cores": 1}, pd.DataFrame({"stress": [-0.9, 0.9]})
    survey = simulated(CASES["falls"]._replace(curved=True), 2_000, 0)
    constant = jsdm.Model(survey, "~ stress", jsdm.Local(2)).fit(chains=1, tune=50, draws=50, **quiet)
    result = jsdm.check(constant, **quiet)
    changes = result["changes"].to_dataframe().xs("mean", level="stat")
    assert changes["flagged"].to_dict() == {"stress": True, "space": False}
    assert changes.loc["stress", ["species_a", "species_b"]].tolist() == ["sp0", "sp1"]
    assert "Try association_formula='~ stress'." in result.sentences

    model = jsdm.Model(survey, "~ stress", jsdm.Local(2), association_formula="~ stress")
    fit = model.fit(chains=1, tune=60, draws=100, **quiet)
    found = jsdm.pairs(fit).query("change_sign != 0")
    assert found[["species_a", "species_b", "change_sign"]].to_numpy().tolist() == [["sp0", "sp1", -1]]
    # The posterior's standard deviation is about 0.06 at each end, and the curves add to the variance.
    rho = jsdm.odds_ratios(fit, found, ends, given="curves")["correlation"].sel(stat="median")
    np.testing.assert_allclose(rho[0], [0.76, 0.04], atol=0.2)
    assert not jsdm.check(fit, **quiet)["changes"]["flagged"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"association_formula": "~ stres"}, "Unknown covariate in the formula: 'stres'"),
        ({"association_formula": "~ rain", "effects": [jsdm.Patches()]}, "such as jsdm.Local"),
        (
            {"association_formula": "~ rain", "association_effects": "patches"},
            "effect in association_effects=",
        ),
        ({"association_effects": "spatial"}, "needs an association_formula="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(jsdm.InputError, match=message):
        jsdm.Model(small_survey(), **options)
