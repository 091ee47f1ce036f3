"""The PyMC model against its plain twin, and through PyMC's own functions."""

import numpy as np
import pymc as pm
import pytest
from modes import AS_WRITTEN
from scipy.spatial.distance import cdist
from scipy.stats import gmean, norm
from stated import small_survey, stated_fit
from threadpoolctl import threadpool_limits

import jsdm
from benchmarks.sampling.plain_model import plain_model
from jsdm.model import variables
from jsdm.sampling.density import Density

PYTHON = {"mode": AS_WRITTEN}


@pytest.fixture(scope="module", params=[{"factors": 1}, {"nugget": True}], ids=["separate", "nugget"])
def model(request):
    survey = small_survey(12, 4)
    sites = survey.sites.copy()
    sites.loc["s1", ["x", "y"]] = sites.loc["s0", ["x", "y"]]
    effects = [
        jsdm.Spatial(2, neighbours=10),
        jsdm.Patches(3),
        jsdm.Local(**request.param, own_factors=[("sp2", "sp0")]),
    ]
    return jsdm.Model(
        jsdm.Survey(survey.occurrences, sites, coords=("x", "y")), "~ elevation + rain", effects
    )


@pytest.fixture(scope="module")
def to_plain(model):
    """From a position of jsdm's sampler to the plain model's, in double precision."""
    ours, plain = model.to_pymc(), plain_model(model)
    named = {name: ours[name] for name in ours.named_vars}
    named |= {f"field_{factor}": ours["spatial_factors"][factor] for factor in range(2)}
    outputs = []
    for variable in plain.free_RVs:
        transform, value = plain.rvs_to_transforms[variable], named[variable.name]
        outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    function = pm.compile(ours.value_vars, ours.replace_rvs_by_values(outputs), **PYTHON)
    shapes = [[len(ours.coords[d]) for d in ours.named_vars_to_dims.get(v.name, ())] for v in ours.free_RVs]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def convert(position):
        parts = np.split(position, ends[:-1])
        return function(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))

    return convert, pm.compile(plain.value_vars, [plain.logp(), plain.dlogp()], **PYTHON)


def jacobian(convert, position):
    steps = 1e-5 * np.eye(len(position))
    flat = [np.concatenate([np.ravel(x) for x in convert(position + step)]) for step in (*steps, *-steps)]
    return (np.array(flat[: len(steps)]) - flat[len(steps) :]).T / 2e-5


@pytest.mark.parametrize("seed", [0, 1])
def test_the_compiled_density_and_gradient_are_those_of_the_plain_model(model, to_plain, seed):
    (convert, plain), compiled, rng = to_plain, Density(model.to_pymc()), np.random.default_rng(seed)
    position = compiled.start(rng)
    point = compiled.at(position)
    density, gradient = point.log_density, point.gradient
    np.testing.assert_allclose(compiled.locate(point.values), position, atol=1e-8)

    def expected(at):
        return plain(*convert(at))[0] + np.linalg.slogdet(jacobian(convert, at))[1]

    assert density == pytest.approx(expected(position), abs=2e-3)
    for direction in rng.normal(size=(2, len(position))):
        slope = (expected(position + 1e-3 * direction) - expected(position - 1e-3 * direction)) / 2e-3
        assert gradient @ direction == pytest.approx(slope, rel=1e-3, abs=2e-2)


@pytest.mark.parametrize("name", ["spatial_factors", "patches_loadings"])
def test_a_transform_and_its_inverse_agree(model, name):
    inputs = model.to_pymc()[name].owner.inputs[2:]
    parameters = [np.ascontiguousarray(x) for x in pm.draw(inputs, random_seed=0, **PYTHON)]
    family = {"spatial": variables.field, "patches": variables.loadings}[name[:7]]
    value = family.random(*parameters, rng=np.random.default_rng(0), size=None)
    raw, density, *_ = family.op.function(value, *parameters, True)
    again, same_density, *_ = family.op.function(raw, *parameters, False)
    np.testing.assert_allclose(again, value, atol=1e-9)
    assert density == pytest.approx(same_density)


def units(model, prior):
    """Each species' latent standard deviation between the sites, over the geometric mean of all."""
    spatial, local = (
        prior[f"{name}_factors"].to_numpy().mT @ prior[f"{name}_loadings"].to_numpy()
        for name in ("spatial", "local")
    )
    effects, arrays = model.specification.effects, model.specification.arrays
    points = model.survey.sites[["x", "y"]].to_numpy()
    spatial = spatial[:, :, cdist(points, arrays["spatial_places"]).argmin(1)]
    patterns = effects[1].basis(arrays, points)[0]
    variance = (spatial + local).var(2) if effects[2].nugget else spatial.var(2) + local.var(2)
    sd = np.sqrt(1 + variance + (patterns @ prior["patches_loadings"].to_numpy()).var(2))
    return prior["spatial_species_scales"].copy(data=sd / gmean(sd, axis=-1, keepdims=True))


def test_prior_predictive_draws_follow_the_priors(model):
    count = 600
    with model.to_pymc():
        drawn = pm.sample_prior_predictive(count, random_seed=0, compile_kwargs=PYTHON)
    prior = drawn["prior"]
    fit = jsdm.Fit.from_draws(model.specification, prior.to_dataset())
    level = jsdm.latent_means(fit, given=["known", "local"], summary=False).mean("site")
    coefficients = prior["coefficients"].where(prior["term"] != "Intercept", level)
    departures = (coefficients / units(model, prior) - prior["community_mean"]) / prior["spread"]
    multiples = prior["spatial_factor_scales"]
    scales = prior["spatial_scale"] * multiples / np.sqrt((multiples**2).mean("spatial_factor"))
    standard = {
        "factors' multiples": np.log(multiples) / 0.7 - np.linspace(1, -1, multiples.shape[-1]),
        "intercepts": departures.sel(term="Intercept"),
        "slopes": np.arcsinh(departures.sel(term="rain") * np.sqrt(np.expm1(2 * 0.7**2) / 2)) / 0.7,
        "loadings": prior["spatial_loadings"] / (scales * prior["spatial_species_scales"]),
        "multiples": (np.log(prior["spatial_species_scales"]) + 0.6**2) / 0.6,
        "local factors": prior["local_factors"],
        "fields": prior["spatial_factors"],
    }
    for name, values in standard.items():
        assert float((values**2).mean()) == pytest.approx(1, abs=4 * np.sqrt(2 / count)), name
    assert float(np.log(prior["spatial_scale"] / 0.5).mean()) == pytest.approx(
        0, abs=4 * 0.6 / np.sqrt(count)
    )
    assert float(drawn["prior_predictive"]["occurrences"].mean()) == pytest.approx(
        0.5, abs=2 / np.sqrt(count)
    )


def test_posterior_predictive_draws_follow_the_fit(model):
    effects = model.specification.effects
    fit = stated_fit(model.survey, "~ elevation + rain", effects, draws=300)
    with model.to_pymc():
        drawn = pm.sample_posterior_predictive(
            fit.pymc_trace(), random_seed=0, progressbar=False, compile_kwargs=PYTHON
        )
    means = jsdm.latent_means(fit, given=["known", "local"], summary=False)
    strengths = fit.draws["local_own_strengths"].to_numpy()
    stretch = np.sqrt(
        1 + np.concatenate([strengths**2 + 0.25, 0 * strengths, strengths**2, 0 * strengths], -1)
    )
    expected = norm.cdf(means.transpose("chain", "draw", "site", "species") * stretch[:, :, None]).mean(
        (0, 1)
    )
    got = drawn["posterior_predictive"]["occurrences"].mean(("chain", "draw"))
    np.testing.assert_allclose(got, expected, atol=4 * 0.5 / np.sqrt(600))


@pytest.mark.parametrize("effects", [[], [jsdm.Local(1)], [jsdm.Patches(3)], [jsdm.Spatial(1)]])
def test_any_set_of_effects_has_a_finite_density_and_gradient(model, effects):
    built = jsdm.Model(model.survey, "~ 1", effects).to_pymc()
    shapes = [
        [len(built.coords[d]) for d in built.named_vars_to_dims.get(v.name, ())] for v in built.free_RVs
    ]
    results = pm.compile(built.value_vars, [built.logp(), built.dlogp()], **PYTHON)(*map(np.ones, shapes))
    assert all(np.isfinite(result).all() for result in results)


def test_the_density_does_not_depend_on_units_or_origins(model):
    sites = model.survey.sites
    other = sites.assign(x=sites.x / 1e3 + 5e3, y=sites.y / 1e3, elevation=sites.elevation / 0.3048 + 273)
    densities = []
    for table in (sites, other):
        survey = jsdm.Survey(model.survey.occurrences, table, coords=("x", "y"))
        compiled = Density(jsdm.Model(survey, "~ elevation * rain + I(elevation**2)").to_pymc())
        position = compiled.start(np.random.default_rng(0))
        densities.append(compiled.at(position).log_density)
    assert densities[0] == pytest.approx(densities[1], abs=1e-3)


def test_the_models_data_do_not_depend_on_how_many_threads_blas_has():
    survey, found = small_survey(700, 300), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            built = jsdm.Model(survey, "~ poly(elevation, 2) + rain + habitat").to_pymc()
        found.append({variable.name: variable.get_value() for variable in built.data_vars})
    np.testing.assert_equal(*found)
