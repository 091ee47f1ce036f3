"""Moves between a field and its nugget, against a dense Gaussian process."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from stated import small_survey

import jsdm
from jsdm.sampling.density import Density
from jsdm.sampling.nugget_moves import nugget_moves


def with_places(n_places, n_sites):
    survey = small_survey(n_sites)
    sites = survey.sites.assign(**{xy: np.resize(survey.sites[xy][:n_places], n_sites) for xy in "xy"})
    effects = [jsdm.Spatial(2), jsdm.Local(nugget=True)]
    return jsdm.Model(jsdm.Survey(survey.occurrences, sites, coords=("x", "y")), "~ 1", effects)


def own_sd(values, effect):
    multiples = values[f"{effect}_factor_scales"]
    return values[f"{effect}_scale"] * multiples[:, None] / np.sqrt(np.mean(multiples**2))


@pytest.mark.parametrize("n_places", [40, 25])
def test_they_keep_each_sum_and_know_the_change_in_density(n_places):
    built, rng = with_places(n_places, 40).to_pymc(), np.random.default_rng(0)
    density, (moves,) = Density(built), nugget_moves(built)
    point = density.at(density.start(rng))
    flat = point.values.copy()
    old, new = density.values.split(point.values), density.values.split(flat)
    odds = moves.propose(new, rng)
    assert not np.allclose(old["spatial_factors"], new["spatial_factors"], atol=0.05)
    assert old["local_scale"] != new["local_scale"]

    def sums(values):
        fields = values["spatial_factors"][:, built["spatial_place_of_site"].get_value()]
        return own_sd(values, "spatial") * fields + own_sd(values, "local") * values["local_factors"]

    np.testing.assert_allclose(sums(old), sums(new), atol=1e-9)
    change = density.at(density.locate(flat)).log_posterior - point.log_posterior
    assert odds == pytest.approx(change, abs=0.005)


@pytest.mark.parametrize(("n_places", "n_sites"), [(9, 9), (5, 8)])
def test_they_leave_the_prior_as_it_is(n_places, n_sites):
    """The model's density cannot correct a wrong Jacobian, which would shift these means."""
    model, rng, count = with_places(n_places, n_sites), np.random.default_rng(0), 4_000
    (moves,), spatial, position = (
        nugget_moves(model.to_pymc()),
        model.specification.effects[0],
        np.r_[0.4, 0.8],
    )
    distances = cdist(*[model.specification.arrays["spatial_places"]] * 2)
    roots, spread = np.linalg.cholesky(np.exp(-distances / spatial.ranges(position)[:, None, None])), 0.7

    def measures(values):
        white = np.linalg.solve(roots, values["spatial_factors"][..., None])
        logs = np.log(np.r_[values["local_scale"], values["local_factor_scales"]] / np.exp(means))
        return np.r_[logs, logs**2, (white**2).mean((1, 2)), (values["local_factors"] ** 2).mean(1)]

    changes, means = [], np.r_[np.log(0.5), spread, -spread]
    for _ in range(count):
        drawn = rng.lognormal(means, [0.6, spread, spread])
        values = {
            "spatial_position": position,
            "spatial_scale": np.array(0.5),
            "spatial_factor_scales": np.r_[1.0, 2.0],
            "spatial_factors": np.matvec(roots, rng.normal(size=(2, n_places))),
            "local_scale": np.array(drawn[0]),
            "local_factor_scales": drawn[1:],
            "local_factors": rng.normal(size=(2, n_sites)),
        }
        before = measures(values)
        moves.propose(values, rng)
        changes.append(measures(values) - before)
    assert (np.std(changes, axis=0) > 0.1).all(), "they hardly move"
    assert (abs(np.mean(changes, axis=0)) < 4 * np.std(changes, axis=0) / np.sqrt(count)).all()


def test_there_are_none_without_nuggets():
    effects = [jsdm.Spatial(2), jsdm.Local(2, nugget=False)]
    assert nugget_moves(jsdm.Model(small_survey(), "~ 1", effects).to_pymc()) == []
