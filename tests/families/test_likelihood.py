import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from modes import AS_WRITTEN
from scipy.special import erfcx, log_ndtr

from jsdm.families import Presence
from jsdm.families.probit import UNSURVEYED, log_likelihood


def one_site(means, records):
    value, _, slopes, _ = log_likelihood(
        np.ones((1, 1)), np.empty((0, 1)), means, np.ones(means.size), records
    )
    return value, slopes


def one_cell(mean, record):
    value, slope = one_site(np.array([[mean]]), np.int8([[record]]))
    return float(value), slope.item()


def test_a_presence_at_minus_forty():
    assert one_cell(-40.0, 1) == pytest.approx((-804.608, 40.025), abs=1e-3)
    assert one_cell(40.0, 0) == pytest.approx((-804.608, -40.025), abs=1e-3)


@pytest.mark.parametrize("mean", [-1e5, -1000, -40, -14, -8.5, -3, -0.5, 0, 1e-3, 0.75, 2, 4, 6, 9, 40, 1e5])
def test_values_and_slopes_match_mpmath(mean):
    value, slope = one_cell(float(mean), 1)
    assert value == pytest.approx(float(mpmath.log(mpmath.ncdf(mean))), rel=5e-7, abs=5e-7)
    assert slope == pytest.approx(float(mpmath.npdf(mean) / mpmath.ncdf(mean)), rel=5e-6, abs=1e-15)


@pytest.mark.parametrize("mean", [-1e5, -40, -1.5, 0, 1, 3, 5, 9])
def test_many_cells_are_each_as_accurate_as_one(mean):
    # Cells share a logarithm. Probabilities just under 1 give the largest product of mantissas.
    means = np.float32(mean + np.linspace(0, 0.1, 3_000)).astype(float)[None]
    value, slopes = one_site(means, np.ones(means.shape, np.int8))
    assert value / means.size == pytest.approx(log_ndtr(means).mean(), rel=5e-7, abs=3e-7)
    expected = np.sqrt(2 / np.pi) / erfcx(-means / np.sqrt(2))
    np.testing.assert_allclose(slopes, expected, rtol=5e-6, atol=1e-15)


def test_the_value_stays_right_where_powers_of_the_mean_would_overflow():
    assert one_cell(-1e12, 1)[0] == pytest.approx(-5e23, rel=5e-7)
    assert one_cell(1e12, 1) == pytest.approx((0, 0), abs=1e-15)


def test_a_lost_trajectory_is_not_a_number():
    assert not np.isfinite(one_cell(np.nan, 1)[0])
    assert not np.isfinite(one_cell(-np.inf, 1)[0])


@pytest.mark.parametrize(("n_sites", "n_species"), [(1, 1), (7, 3), (700, 101)])
def test_the_op_matches_plain_pymc_and_leaves_out_unsurveyed_cells(n_sites, n_species):
    rng = np.random.default_rng(0)
    fixed, records = rng.normal(size=(2, n_sites)), rng.choice([1, 0, UNSURVEYED], (n_sites, n_species))
    records[0, 0] = 1
    inputs = factors, responses, sd = pt.matrix(), pt.matrix(), pt.vector()
    fused = Presence().total_log_likelihood(records.astype(np.int8), fixed, *inputs)
    means = pt.concatenate([fixed, factors]).T @ responses / sd
    plain = (pm.logcdf(pm.Normal.dist(), np.where(records == 1, 1, -1) * means) * (records >= 0)).sum()
    point = rng.normal(size=(3, n_sites)), 2 * rng.normal(size=(5, n_species)), rng.uniform(0.5, 1, n_species)

    def evaluate(total):
        outputs = [total, *pytensor.grad(3 * total, inputs)]
        return pytensor.function(inputs, outputs, mode=AS_WRITTEN)(*point)

    for got, expected in zip(evaluate(fused), evaluate(plain), strict=True):
        np.testing.assert_allclose(got, expected, atol=3e-6 * np.abs(expected).max() + 1e-7)
