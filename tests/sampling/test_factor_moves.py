"""The moves between factors and loadings, against the PyMC model and against exact draws from the prior."""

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


@pytest.mark.parametrize(("n_sites", "n_species"), [(9, 2), (4, 7)])
@pytest.mark.parametrize(
    "effect", [jsdm.Spatial(2, range_shape=(2, 5)), jsdm.Local(2), jsdm.Local(2, factor_spread=0)]
)
def test_moves_leave_the_prior_as_it_is(effect, n_sites, n_species):
    """The model's density cannot correct a wrong Jacobian, which would shift these means."""
    model, rng, count = (
        jsdm.Model(small_survey(n_sites, n_species), "~ 1", effect),
        np.random.default_rng(0),
        3_000,
    )
    (effect,), arrays = model.specification.effects, model.specification.arrays
    (moves,), spatial = factor_moves(model.to_pymc()), effect.name == "spatial"
    distance = cdist(*[arrays["spatial_places"]] * 2) if spatial else np.where(np.eye(n_sites), 0, np.inf)

    def roots(position):
        ranges = effect.ranges(position) if spatial else np.ones(2)
        return np.linalg.cholesky(np.exp(-distance / ranges[:, None, None]))

    def measures(position, scale, factor_scales, factors, loadings):
        white, sd = np.linalg.solve(roots(position), factors[..., None]), scale * relative(factor_scales)
        found = [np.log(scale), (white**2).mean(), ((loadings / sd) ** 2).mean(), factors.mean() ** 2]
        found += [*np.log(factor_scales), *np.log(factor_scales) ** 2] if spread else []
        return np.array([*found, *([position.mean()] if spatial else [])])

    def relative(multiples):
        return multiples[:, None] / np.sqrt(np.mean(multiples**2))

    changes, spread = [], effect.factor_spread
    for _ in range(count):
        position, scale = rng.beta(2, 5, 2), np.array(rng.lognormal(np.log(0.5), 0.6))
        multiples = rng.lognormal([spread, -spread], spread)
        parts = {
            "position": position,
            "scale": scale,
            "factor_scales": multiples,
            "factors": np.matvec(roots(position), rng.normal(size=(2, n_sites))),
            "loadings": rng.normal(0, scale * relative(multiples), (2, n_species)),
        }
        before = measures(**parts)
        values = {effect.label(name): value for name, value in parts.items()}
        moves.propose(values | {"coefficients": np.zeros((1, n_species))}, rng)
        changes.append(measures(**parts) - before)
    assert (np.std(changes, axis=0) > 0.03).all(), "they hardly move"
    assert (abs(np.mean(changes, axis=0)) < 4 * np.std(changes, axis=0) / np.sqrt(count)).all()
