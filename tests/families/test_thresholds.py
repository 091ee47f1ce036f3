"""Counts, classes and amounts, against their definitions written out in plain PyMC, SciPy and mpmath."""

import mpmath
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from modes import AS_WRITTEN
from scipy import integrate, stats

from jsdm.families import threshold_cells
from jsdm.families.expected import expected_value
from jsdm.families.interval import interval
from jsdm.families.thresholds import KINDS, Thresholds

CLASSES, UNIT = (0.5, 1.0, 2.0, 2.5), 3.0


def family_of(kinds):
    return Thresholds({f"sp{j}": kind for j, kind in enumerate(kinds)}, "hours", 1.0, CLASSES, UNIT)


def fixed_arguments(kinds, effort):
    codes = np.array([KINDS[kind] for kind in kinds], np.int8)
    return codes, np.where(np.array(kinds) == "amounts", np.log(UNIT), 0), np.log(effort), np.float32(CLASSES)


def plain(kind, y, effort, mean, sd, power, scale, gaps):
    """One species' log-likelihood at each site."""
    z, measured = pm.Normal.dist(mean, sd), (y > 0) & np.isfinite(y)
    value = np.where(measured, y, 1)

    def between(low, high):
        return pm.math.logdiffexp(pm.logcdf(z, high), pm.logcdf(z, low))

    def curve(k):
        return ((k / effort) ** power - 1) / (power * scale)

    first = curve(1) if kind == "counts" else 0.0
    found = present = pm.logcdf(pm.Normal.dist(-mean, sd), -first)
    if kind == "counts":
        found = between(curve(value), curve(value + 1))
    elif kind == "amounts":
        rise = (value / UNIT) ** power
        found = pm.logp(z, rise / (power * scale)) + pt.log(rise / (scale * value))
    elif kind == "classes":
        cuts, at = pt.concatenate([[0], gaps.cumsum(), [50]]), np.searchsorted(CLASSES, value)
        found = between(cuts[at], cuts[at + 1])
    return pt.where(y < 0, 0, pt.where(y == 0, pm.logcdf(z, first), pt.where(measured, found, present)))


def random_case(kinds, n_sites):
    rng, n_species = np.random.default_rng(n_sites), len(kinds)
    effort, fixed = rng.uniform(0.3, 3, n_sites), np.float32(rng.normal(size=(2, n_sites)))
    point = [
        rng.normal(size=(1, n_sites)),
        0.7 * rng.normal(size=(3, n_species)),
        rng.uniform(0.7, 1, n_species),
    ]
    point += [rng.normal(centre, 0.5, (rows, n_species)) for centre, rows in ((-1.2, 1), (0, 1), (-0.7, 3))]
    mean = np.r_[fixed, point[0]].T @ point[1]
    records = family_of(kinds).draw(
        mean + rng.normal(size=mean.shape), rng, *point[3:], *fixed_arguments(kinds, effort)
    )
    records = np.where(rng.random(mean.shape) < 0.1, rng.choice([-1, np.inf], mean.shape), records)
    return np.float32(records), effort, fixed, point, mean


@pytest.mark.parametrize(("kinds", "n_sites"), [([*KINDS], 7_000), (["counts"], 1), ([*KINDS, "classes"], 9)])
@pytest.mark.parametrize("by_cell", [False, True])
def test_the_fused_likelihood_matches_plain_pymc(kinds, n_sites, by_cell):
    records, effort, fixed, point, _ = random_case(kinds, n_sites)
    inputs = factors, responses, sd, *own = [pt.tensor(shape=(None,) * x.ndim) for x in point]
    mean, family, given = (
        pt.concatenate([fixed, factors]).T @ responses,
        family_of(kinds),
        fixed_arguments(kinds, effort),
    )
    sds = sd * (pt.exp(0.1 * factors[0, :, None]) if by_cell else np.ones((n_sites, 1)))
    if by_cell:
        fused = family.cell_log_likelihood(
            records, mean.astype("float32"), sds.astype("float32"), *own, *given
        )
    else:
        fused = family.total_log_likelihood(records, fixed, factors, responses, sd, *own, *given)
    power, scale, gaps = map(pt.exp, own)
    expected = sum(
        plain(
            kind,
            records[:, j].astype(float),
            effort,
            mean[:, j],
            sds[:, j],
            power[0, j],
            scale[0, j],
            gaps[:, j],
        ).sum()
        for j, kind in enumerate(kinds)
    )

    def evaluate(total):
        outputs = [total, *pytensor.grad(3 * total, inputs, disconnected_inputs="ignore")]
        return pytensor.function(inputs, outputs, mode=AS_WRITTEN, on_unused_input="ignore")(*point)

    for got, wanted in zip(evaluate(fused), evaluate(expected), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5 * np.abs(wanted).max() + 1e-6)


def test_the_scores_after_sampling_are_the_likelihood_that_was_sampled():
    kinds = [*KINDS] * 150  # more species than the kernel takes at once
    records, effort, fixed, point, mean = random_case(kinds, 12)
    total = threshold_cells.log_likelihood(
        fixed, *point[:3], records, *point[3:], *fixed_arguments(kinds, effort)
    )[0]
    family, (power, scale, gaps) = family_of(kinds), (np.exp(x)[..., None] for x in point[3:])
    values = {"count_power": power, "amount_power": power, "count_scale": scale, "amount_scale": scale}
    parameters = family.parameters_at(
        values | {"class_width": gaps}, pd.Index(family.kinds), pd.DataFrame({"hours": effort})
    )
    sd = point[2][:, None, None]
    each = family.log_probabilities(
        records.T[..., None].astype(float), mean.T[..., None] / sd, sd, *parameters
    )
    assert each[records.T >= 0].sum() == pytest.approx(total, rel=2e-6)


def log_between(low, high):
    low, high = (-high, -low) if low + high > 0 else (low, high)
    return mpmath.log(mpmath.ncdf(high) - mpmath.ncdf(low))


@pytest.mark.parametrize("count", [1, 2, 9, 723, 10**6])
@pytest.mark.parametrize("away", [-1000, -40, -6, -0.3, 0, 0.8, 3, 9, 40, 1000])
def test_a_count_is_right_in_the_tails(count, away):
    with mpmath.workdps(50):
        low, high = ((mpmath.mpf(k) ** 0.125 - 1) / 0.125 for k in (count, count + 1))
        mean = float(np.float32(low + away))
        wanted = float(log_between(low - mean, high - mean))
        slope = float(mpmath.diff(lambda m: log_between(low - m, high - m), mean))
    own = np.log([[0.125]]), np.zeros((1, 1)), np.zeros((3, 1)), *fixed_arguments(["counts"], np.ones(1))
    value, got, *_ = threshold_cells.cell_log_likelihood(*np.float32([[[mean]], [[1]], [[count]]]), *own)
    assert (value, got.item()) == pytest.approx((wanted, slope), rel=1e-5, abs=2e-5)
    assert interval(float(low - mean), float(high - mean))[:2] == pytest.approx(
        [wanted, slope], rel=1e-6, abs=1e-7
    )


@pytest.mark.parametrize(
    ("low", "high", "floor"), [(-1, 2, 0), (3, np.inf, 0), (-np.inf, -1, 0.2), (2, 2 + 1e-7, 0)]
)
def test_an_intervals_curvature(low, high, floor):
    def exact(m):
        return mpmath.log(floor + (1 - floor) * (mpmath.ncdf(high - m) - mpmath.ncdf(low - m)))

    with mpmath.workdps(50):
        value, slope, bend = (float(mpmath.diff(exact, mpmath.mpf(0), order)) for order in range(3))
    assert interval(low, high, np.log(floor) if floor else -np.inf) == pytest.approx(
        [value, slope, -bend], rel=1e-6
    )


@pytest.mark.parametrize("mean", [np.nan, -np.inf])
def test_a_lost_trajectory_is_not_a_number(mean):
    own = *np.zeros((2, 1, 1)), np.zeros((3, 1)), *fixed_arguments(["counts"], np.ones(1))
    assert not np.isfinite(
        threshold_cells.cell_log_likelihood(*np.float32([[[mean]], [[1]], [[3]]]), *own)[0]
    )


@pytest.mark.parametrize("mean", [-4, -1, 0.5, 6])
@pytest.mark.parametrize(
    ("sd", "power", "scale", "unit"), [(1, 0.5, 0.6, 1), (2, 0.1, 0.9, 0.3), (1.4, 1.1, 2, 20)]
)
def test_expected_values_match_a_long_sum_and_an_integral(mean, sd, power, scale, unit):
    z, arguments = stats.norm(mean, sd), (mean, sd, power, scale, np.log(unit))
    count = z.sf(((np.arange(1, 10**6) / unit) ** power - 1) / (power * scale)).sum()
    amount = integrate.quad(lambda x: unit * (power * scale * x) ** (1 / power) * z.pdf(x), 0, 40, epsabs=0)[
        0
    ]
    assert expected_value(True, *arguments) == pytest.approx(count, rel=2e-3)
    assert expected_value(False, *arguments) == pytest.approx(amount, rel=2e-3)


def test_simulated_records_have_the_probabilities_and_means_that_are_scored():
    family, rng, n = family_of([*KINDS]), np.random.default_rng(0), 100_000
    values = {each.name: np.full((len(each.parts), 4, 1), 0.6) for each in family.parameters}
    parameters = family.parameters_at(values, pd.Index(family.kinds), pd.DataFrame({"hours": [2.0]}))
    mean, sd = np.full((4, 1, 1), 0.4), np.full((4, 1, 1), 1.3)
    made = family.simulate(rng.normal(mean, sd, (4, 1, n)), rng, *parameters)[:, 0]
    assert (
        abs(family.expected(mean, sd, *parameters).ravel() - made.mean(1)) < 4 * made.std(1) / n**0.5
    ).all()
    for j, possible in (0, range(5)), (1, [0]), (2, (0, *CLASSES)), (3, [0, 1]):
        chances = np.exp(family.log_probabilities(np.array(possible, float), mean / sd, sd, *parameters))[
            j, 0
        ]
        np.testing.assert_allclose([(made[j] == k).mean() for k in possible], chances, atol=2 / n**0.5)
