import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from modes import AS_WRITTEN
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist
from scipy.stats import norm
from stated import small_survey, stated_fit

import jsdm
from jsdm.model import variables
from jsdm.model.field import field, field_back
from jsdm.model.process import Kriging, earlier_neighbours, gathered, spread_out, tabulate
from jsdm.model.splines import from_blocks, to_blocks
from jsdm.posterior.latent import Latent

KERNELS = {"exponential": pm.gp.cov.Matern12, "matern32": pm.gp.cov.Matern32, "matern52": pm.gp.cov.Matern52}
BOUNDS = (2.0, 32.0)


def dense(kernel, reach, first, second=None):
    return KERNELS[kernel](2, ls=reach)(first, second).eval(mode=AS_WRITTEN)


def ordered_places(count):
    places = np.random.default_rng(0).uniform(0, 100, (count, 2))
    return places[spread_out(places)[0]]


def covariance_of_field(kernel, places, neighbours, position):
    table, near = tabulate(kernel, places, neighbours, BOUNDS)
    count = len(places)
    root = field(
        np.eye(count),
        np.full(count, position),
        np.ones(count),
        np.zeros(count),
        to_blocks(table),
        near,
        False,
    )[0]
    return root.T @ root


def test_each_place_is_the_farthest_from_those_before_it():
    places = ordered_places(150)
    distance = cdist(places, places)
    for at in range(1, len(places)):
        assert distance[at:, :at].min(axis=1).argmax() == 0


@pytest.mark.parametrize("in_order", [True, False])
def test_earlier_neighbours_match_a_full_search(in_order):
    # Sorted along a line is the hard case: most near points come later.
    places = (
        ordered_places(200)
        if in_order
        else np.sort(np.random.default_rng(0).exponential(size=(200, 1)) ** 3, 0)[::-1]
    )
    found, distance = earlier_neighbours(places, 6), cdist(places, places)
    for at, row in enumerate(found):
        assert row[row >= 0].tolist() == distance[at, :at].argsort()[:6].tolist()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("position", [0.0, 0.37, 1.0])
def test_with_every_neighbour_the_field_is_the_dense_process(kernel, position):
    places = ordered_places(25)
    expected = dense(kernel, 2 * 16**position, places)
    np.testing.assert_allclose(covariance_of_field(kernel, places, 24, position), expected, atol=1e-3)


@pytest.mark.parametrize(("kernel", "nats"), [("exponential", 0.005), ("matern32", 0.02), ("matern52", 0.06)])
def test_ten_neighbours_are_close_to_the_dense_process(kernel, nats):
    places = ordered_places(200)
    ratio = np.linalg.solve(covariance_of_field(kernel, places, 10, 0.5), dense(kernel, 8.0, places))
    assert 0 < (np.trace(ratio) - len(places) - np.linalg.slogdet(ratio)[1]) / 2 / len(places) < nats


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_op_and_its_gradients_match_a_cholesky_factor(kernel):
    places, rng = ordered_places(15), np.random.default_rng(1)
    raw, position, weights = pt.matrix(), pt.vector(), rng.normal(size=15)
    table, near = tabulate(kernel, places, 14, BOUNDS)
    parameters = position, np.ones(1), np.zeros(15), to_blocks(table), near
    value, density, *_ = variables.field.op(raw, *parameters, np.False_)
    covariance = KERNELS[kernel](2, ls=2 * 16 ** position[0])(places)
    plain = pt.linalg.cholesky(covariance) @ raw[0]
    point = rng.normal(size=(1, 15)), [0.7]

    def evaluate(total):
        outputs = [total, *pytensor.grad(total, [raw, position])]
        return pytensor.function([raw, position], outputs, mode=AS_WRITTEN)(*point)

    got = evaluate(value[0] @ weights + density)
    expected = evaluate(plain @ weights + pm.logp(pm.MvNormal.dist(np.zeros(15), covariance), plain))
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=2e-3, atol=1e-3)


def plain_fields(raw, position, weight, information, table, near):
    """Values, and each factor's log density and log Jacobian, place by place in double precision."""
    knots = np.arange(-3, len(table) + 1) / (len(table) - 3)
    weights = BSpline(knots, table.astype(float), 3)(position)
    sd, values, means = np.exp(weights[..., -1]), np.zeros_like(raw), np.zeros_like(raw)
    share = 1 / np.sqrt(1 + weight[:, None] * information * sd**2)
    for at, earlier in enumerate(near):
        means[:, at] = np.vecdot(weights[:, at, :-1], values[:, earlier])
        values[:, at] = share[:, at] * (share[:, at] * means[:, at] + sd[:, at] * raw[:, at])
    return values, norm.logpdf(values, means, sd).sum(1), np.log(share * sd).sum(1)


@pytest.mark.parametrize(
    ("factors", "count", "neighbours"),
    [(1, 2, 1), (3, 31, 10), (5, 70, 10), (8, 64, 3), (9, 33, 10), (19, 97, 13)],
)
def test_factors_and_places_need_not_fill_their_lanes_and_blocks(factors, count, neighbours):
    rng = np.random.default_rng(factors)
    table, near = tabulate("matern32", ordered_places(count), neighbours, BOUNDS)
    blocks, information = to_blocks(table), rng.uniform(0, 5, count)
    np.testing.assert_array_equal(from_blocks(blocks, count), table.astype(np.float32))
    point = rng.normal(size=(factors, count)), rng.uniform(size=factors), rng.uniform(0.2, 3, factors)
    value, density, jacobian, kept = field(*point, information, blocks, near, False)
    expected = plain_fields(*point, information, table, near)
    np.testing.assert_allclose(value, expected[0], atol=1e-5)
    np.testing.assert_allclose([density, jacobian], np.sum(expected[1:], axis=1), atol=1e-3)
    raw, same_density, *_ = field(value, *point[1:], information, blocks, near, True)
    np.testing.assert_allclose(raw, point[0], atol=1e-12)
    assert same_density == density

    def total(*moved):
        values, densities, jacobians = plain_fields(*moved, information, table, near)
        return np.vecdot(d_value, values) + 0.7 * densities - 1.3 * jacobians

    d_value = rng.normal(size=value.shape)
    gradients = field_back(d_value, 0.7, -1.3, value, kept, *point, information, blocks, near)
    for which, gradient in enumerate(gradients):
        direction = rng.normal(size=gradient.shape)
        ahead, behind = (
            total(*point[:which], point[which] + step * direction, *point[which + 1 :])
            for step in (1e-6, -1e-6)
        )
        slopes = (gradient * direction).reshape(factors, -1).sum(1)
        np.testing.assert_allclose(slopes, (ahead - behind) / 2e-6, rtol=1e-4, atol=1e-3)


def dense_kriging(kernel, reach, places, values, targets):
    weights = np.linalg.solve(dense(kernel, reach, places), cross := dense(kernel, reach, places, targets))
    return weights.T @ values, dense(kernel, reach, targets) - weights.T @ cross


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("neighbours", "error"), [(40, 0), (10, 0.25)])
def test_kriging_matches_the_dense_process_on_between_and_far_from_sites(kernel, neighbours, error):
    places, rng, ranges = ordered_places(40), np.random.default_rng(2), np.array([[5.0, 9.1, 14.0]])
    targets = np.r_[places[[7]], rng.uniform(20, 80, (12, 2)), [[1e4, 1e4]]]
    fields = [np.linalg.cholesky(dense(kernel, reach, places)) @ rng.normal(size=40) for reach in ranges[0]]
    values = np.stack(fields, axis=-1)[:, None].astype(np.float32)
    mean, variance = Kriging(kernel, places, neighbours, values, ranges).at(targets)
    for draw, reach in enumerate(ranges[0]):
        expected_mean, covariance = dense_kriging(kernel, reach, places, fields[draw], targets)
        # Leaving far places out costs a stated fraction of the kriging standard deviation.
        slack = error * np.sqrt(np.abs(np.diag(covariance)))
        np.testing.assert_array_less(np.abs(mean[:, 0, draw] - expected_mean), slack + 1e-3)
        np.testing.assert_array_less(np.abs(variance[:, 0, draw] - np.diag(covariance)), slack**2 + 1e-3)
    np.testing.assert_allclose(mean[[0, -1]], [values[7], 0 * values[7]], atol=1e-12)
    np.testing.assert_allclose(variance[[0, -1], 0], [[0] * 3, [1] * 3], atol=1e-12)


@pytest.mark.parametrize("known", [True, False])
def test_simulated_fields_have_the_dense_joint_distribution(known):
    places, count = ordered_places(8), 4_000
    values = np.random.default_rng(3).normal(size=8)
    targets = np.r_[places[[2]], [[50.0, 50], [53, 50], [53, 50], [60, 58]]]
    kriging = Kriging("exponential", places, 12, np.float32(values)[:, None, None], np.array([[20.0]]))
    drawn = kriging.simulate(targets, np.zeros(count, int), np.random.default_rng(4), known=known)[:, 0]
    prior = np.zeros(5), dense("exponential", 20.0, targets)
    mean, covariance = dense_kriging("exponential", 20.0, places, values, targets) if known else prior
    np.testing.assert_allclose(drawn.mean(1), mean, atol=4 / np.sqrt(count))
    np.testing.assert_allclose(np.cov(drawn), covariance, atol=4 * np.sqrt(2 / count))


def test_a_fit_gives_the_dense_mean_and_covariance_at_new_places():
    survey, rng = small_survey(20, 3), np.random.default_rng(5)
    values, spatial, local = rng.normal(size=(2, 20)), rng.normal(size=(2, 3)), rng.normal(size=(1, 3))
    fit = stated_fit(
        survey,
        effects=[jsdm.Spatial(2, neighbours=20, range=BOUNDS), jsdm.Local(1)],
        coefficients=0.3,
        spatial_position=[0.5, 0.75],
        spatial_factors=values,
        spatial_loadings=spatial,
        local_loadings=local,
    )
    grid = pd.concat([survey.sites.iloc[[3]], pd.DataFrame({"x": [41.0, 9e3], "y": [52.0, 0]})])
    places, targets = fit.specification.arrays["spatial_places"].to_numpy(), grid[["x", "y"]].to_numpy()
    kriged = [
        dense_kriging("exponential", r, places, v, targets) for r, v in zip([8, 16], values, strict=True)
    ]
    means, left = np.array([k[0] for k in kriged]), np.array([np.diag(k[1]) for k in kriged])

    latent = Latent(fit, "spatial")
    block = latent.at(latent.rows(grid))
    np.testing.assert_allclose(block.mean()[..., 0], 0.3 + spatial.T @ means, atol=1e-3)
    np.testing.assert_allclose(block.variance()[..., 0], (spatial**2).T @ left + 1 + local.T**2, atol=1e-3)
    expected = (spatial[:, 0] * spatial[:, 1]) @ left + local[0, 0] * local[0, 1]
    np.testing.assert_allclose(block.covariance(np.array([0]), np.array([1]))[0, :, 0], expected, atol=1e-3)


def test_patches_are_known_at_sites_and_unknown_far_away():
    survey = small_survey(60, 3)
    fit = stated_fit(survey, effects=[jsdm.Patches()], patches_scale=0.5, coefficients=0.0)
    latent = Latent(fit, "patches")
    block = latent.at(latent.rows(pd.concat([survey.sites, pd.DataFrame({"x": [1e5], "y": [0.0]})])))
    np.testing.assert_allclose(block.variance()[:, :-1], 1)
    np.testing.assert_allclose(block.variance()[:, -1], 1.25)
    np.testing.assert_allclose(block.mean()[:, -1], 0, atol=1e-12)
    # Orthonormal patterns are what makes the scale the fields' standard deviation over the sites.
    basis = block.known["patches"].values[:-1]
    np.testing.assert_allclose(basis.T @ basis / 60, np.eye(12), atol=1e-8)


def test_a_place_gathers_half_the_information_of_those_that_follow_it():
    # A line of three places, each of which has 0.6 of the value before it.
    table = np.broadcast_to([[0, 0], [0.6, 0], [0.6, 0]], (4, 3, 2))
    found = gathered(np.array([1.0, 2, 4]), table, np.array([[0], [0], [1]]))
    np.testing.assert_allclose(found, [1 + (0.6 * 2 + 0.36 * 4) / 2, 2 + 0.6 * 4 / 2, 4])
