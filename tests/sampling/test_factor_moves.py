"""The moves between factors and loadings, against the PyMC model and against exact draws from the prior."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from stated import small_survey

import jsdm
from jsdm.sampling.density import Density
from jsdm.sampling.factor_moves import factor_moves


@pytest.mark.parametrize(("kernel", "spread"), [("exponential", 0.5), ("matern32", 0.5), ("exponential", 0)])
def test_a_move_changes_no_latent_mean_and_knows_the_change_in_density(kernel, spread):
    effects = [jsdm.Spatial(3, kernel=kernel, scale=0.3, factor_spread=spread), jsdm.Patches(), jsdm.Local(2)]
    model, rng = jsdm.Model(small_survey(), "~ rain", effects), np.random.default_rng(0)
    built = model.to_pymc()
    compiled = Density(built)
    point = compiled.at(compiled.start(rng))
    for effect, moves in zip(model.specification.effects[::2], factor_moves(built), strict=True):
        flat = point.values.copy()
        old, new = compiled.values.split(point.values), compiled.values.split(flat)
        odds, accepted = moves.propose(new, rng)
        assert 0.1 < accepted < 0.9
        factors, loadings = effect.label("factors"), effect.label("loadings")
        assert not np.allclose(old[factors], new[factors], atol=0.05)
        means = (each["coefficients"][0] + each[factors].T @ each[loadings] for each in (old, new))
        np.testing.assert_allclose(*means, atol=1e-9)
        change = compiled.at(compiled.locate(flat)).log_posterior - point.log_posterior
        assert odds == pytest.approx(change, abs=0.02)


def factor_sd(values, effect):
    multiples = values[f"{effect}_factor_scales"]
    return values[f"{effect}_scale"] * multiples[:, None] / np.sqrt(np.mean(multiples**2))


SPATIAL = jsdm.Spatial(2, range_shape=(2, 5))


@pytest.mark.parametrize(("n_sites", "n_species"), [(9, 2), (4, 7)])
@pytest.mark.parametrize(
    "effects",
    [
        [SPATIAL],
        [SPATIAL, jsdm.Local(nugget=True)],
        [replace(SPATIAL, factor_spread=0), jsdm.Local(nugget=True, factor_spread=0)],
        [jsdm.Local(2)],
        [jsdm.Local(2, factor_spread=0)],
    ],
)
def test_moves_leave_the_prior_as_it_is(effects, n_sites, n_species):
    """The model's density cannot correct a wrong Jacobian, which would shift these means."""
    model, rng = jsdm.Model(small_survey(n_sites, n_species), "~ 1", effects), np.random.default_rng(0)
    effects, arrays, count = model.specification.effects, model.specification.arrays, 2_000
    (moves,), first, spread = factor_moves(model.to_pymc()), effects[0].name, effects[0].factor_spread

    def roots(effect, values):
        if effect.name == "local":
            return np.eye(n_sites)
        ranges = effect.ranges(values["spatial_position"])[:, None, None]
        return np.linalg.cholesky(np.exp(-cdist(*[arrays["spatial_places"]] * 2) / ranges))

    def measures(values):
        found = [((values[f"{first}_loadings"] / factor_sd(values, first)) ** 2).mean()]
        found += [values["spatial_position"].mean()] if first == "spatial" else []
        for effect in effects:
            scale, multiples, factors = (
                values[effect.label(x)] for x in ("scale", "factor_scales", "factors")
            )
            found += [np.log(scale)] if spread or effect.name == first else []  # or only gradients move it
            found += [factors.mean() ** 2]
            found += [(np.linalg.solve(roots(effect, values), factors[..., None]) ** 2).mean()]
            found += [*np.log(multiples), *np.log(multiples) ** 2] if spread else []
        return np.array(found)

    changes = []
    for _ in range(count):
        values = {"spatial_position": rng.beta(2, 5, 2), "coefficients": np.zeros((1, n_species))}
        for effect in effects:
            values[effect.label("scale")] = np.array(rng.lognormal(np.log(0.5), 0.6))
            values[effect.label("factor_scales")] = rng.lognormal([spread, -spread], spread)
            values[effect.label("factors")] = np.matvec(roots(effect, values), rng.normal(size=(2, n_sites)))
        values[f"{first}_loadings"] = rng.normal(0, factor_sd(values, first), (2, n_species))
        before = measures(values)
        moves.propose(values, rng)
        changes.append(measures(values) - before)
    assert (np.std(changes, axis=0) > 0.03).all(), "they hardly move"
    assert (abs(np.mean(changes, axis=0)) < 4 * np.std(changes, axis=0) / np.sqrt(count)).all()


def test_moves_of_fields_with_nuggets_change_no_latent_mean_and_know_the_change_in_density():
    built = jsdm.Model(small_survey(), "~ rain", [jsdm.Spatial(3), jsdm.Local(nugget=True)]).to_pymc()
    compiled, (moves,), rng = Density(built), factor_moves(built), np.random.default_rng(0)
    point = compiled.at(compiled.start(rng))
    flat = point.values.copy()
    old, new = compiled.values.split(point.values), compiled.values.split(flat)
    odds, accepted = moves.propose(new, rng)
    assert 0.1 < accepted < 0.9
    assert not np.allclose(old["local_factors"], new["local_factors"], atol=0.05)

    def mean(values):
        ratio = factor_sd(values, "local") / factor_sd(values, "spatial")
        fields = values["spatial_factors"][:, built["spatial_place_of_site"].get_value()]
        return (
            values["coefficients"][0]
            + (fields + ratio * values["local_factors"]).T @ values["spatial_loadings"]
        )

    np.testing.assert_allclose(mean(old), mean(new), atol=1e-9)
    change = compiled.at(compiled.locate(flat)).log_posterior - point.log_posterior
    assert odds == pytest.approx(change, abs=0.02)
