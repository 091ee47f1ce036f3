import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from jsdm import InputError
from jsdm.nulls import Binomial, Faddy, FaddyDistribution, Limit, NegativeBinomial

MEANS = np.geomspace(1e-8, 30, 60)
seeded = settings(derandomize=True, max_examples=100, deadline=None)
in_region = st.just(Limit()) | st.builds(
    lambda b, down: Faddy(b, (1 - down) - down * b), st.floats(0.01, 500), st.floats(0, 1)
)


@pytest.mark.parametrize(("b", "c"), [(2, -1), (5, -5), (0.05, 0.5), (1, -3), (3, 1 - 1e-12), (900, -900)])
def test_faddy_link_is_the_papers_equation(b, c):
    with mpmath.workdps(60):
        power = 1 - mpmath.mpf(c)
        exact = [-mpmath.expm1(b / power * (1 - (1 + mpmath.mpf(mu) / b) ** power)) for mu in MEANS[:-4]]
    assert_allclose(Faddy(b, c).probability(MEANS[:-4]), np.array(exact, float), rtol=1e-12)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (Faddy(1, 1), MEANS / (1 + MEANS)),
        (Faddy(7, 0), stats.poisson.sf(0, MEANS)),
        (NegativeBinomial(0.4), stats.nbinom.sf(0, 0.4, 0.4 / (0.4 + MEANS))),
        (Faddy(0.4, 1 - 1e-10), stats.nbinom.sf(0, 0.4, 0.4 / (0.4 + MEANS))),
        (Binomial(3), stats.binom.sf(0, 3, np.minimum(MEANS / 3, 1))),
        (Binomial(1), np.minimum(MEANS, 1)),
        (Limit(), -np.expm1(-np.expm1(MEANS))),
        (Faddy(1e9, -1e9), -np.expm1(-np.expm1(MEANS))),
    ],
    ids=str,
)
def test_special_cases(link, expected):
    assert_allclose(link.probability(MEANS), expected, rtol=1e-7)
    assert link.probability(0) == 0


@pytest.mark.parametrize("link", [Faddy(0.3, 1), Faddy(2, 0.4), Faddy(1, -3), Limit(), Binomial(9)], ids=str)
def test_derivatives(link):
    at, step = np.linspace(-5, 1.5, 30), 1e-5
    here, above, below = link.hazard(at), link.hazard(at + step), link.hazard(at - step)
    assert_allclose(here.slope, (above.value - below.value) / (2 * step), rtol=1e-7)
    assert_allclose(here.slope * here.bend, (above.slope - below.slope) / (2 * step), rtol=1e-7)


@seeded
@given(in_region)
def test_probability_is_at_most_the_mean_throughout_the_region(link):
    assert link.in_region
    assert (link.probability(MEANS) <= MEANS * (1 + 1e-13)).all()


@seeded
@given(st.floats(0.01, 500), st.floats(1.01, 10))
def test_probability_exceeds_the_mean_outside_the_region(b, beyond):
    link = Faddy(b, -b * beyond)
    assert not link.in_region
    assert (link.probability(MEANS) > MEANS * (1 + 1e-10)).any()


@seeded
@given(in_region)
def test_both_log_probabilities_are_concave_in_the_region(link):
    hazard = link.hazard(np.linspace(-10, 4, 400)).value
    for curve in np.log(-np.expm1(-hazard)), -hazard:
        assert np.diff(curve, 2).max() < 1e-12


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Faddy(0, 1), "b must be positive"),
        (lambda: Faddy(np.inf, 0), "link='limit'"),
        (lambda: Faddy(1, 1.5), "at most 1"),
        (lambda: Faddy(1, np.nan), "c must be finite"),
        (lambda: NegativeBinomial(0), "k= must be a positive"),
        (lambda: Binomial(2.5), "whole number"),
        (lambda: Limit().probability([1, -2]), "cannot be negative"),
        (lambda: FaddyDistribution(-1, 1, 1), "mu must be"),
        (lambda: FaddyDistribution(40, 500, -500).mean(), "too many"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("faddy", "known"),
    [
        (FaddyDistribution(3.5, b=2, c=0), stats.poisson(3.5)),
        (FaddyDistribution(3.5, b=0.5, c=1), stats.nbinom(0.5, 0.5 / 4)),
        (FaddyDistribution(0, b=2, c=0), stats.poisson(0)),
    ],
)
def test_distribution_matches_poisson_and_negative_binomial(faddy, known):
    n = np.array([-1, 0.5, *range(60)])
    assert_allclose(faddy.pmf(n), known.pmf(n), rtol=1e-10)
    assert_allclose([faddy.mean(), faddy.var()], known.stats(), rtol=1e-10)


@pytest.mark.parametrize(("b", "c"), [(5, -5), (0.5, 0.6)])
def test_distribution_matches_the_closed_form(b, c):
    faddy = FaddyDistribution(2, b, c)
    with mpmath.workdps(100):
        rate = [faddy.a * (mpmath.mpf(b) + k) ** c for k in range(12)]
        exact = [
            mpmath.fprod(rate[:n])
            * sum(
                mpmath.exp(-rate[i]) / mpmath.fprod(rate[j] - rate[i] for j in range(n + 1) if j != i)
                for i in range(n + 1)
            )
            for n in range(12)
        ]
    assert_allclose(faddy.pmf(range(12)), np.array(exact, float), rtol=1e-10)
    assert 1 - faddy.pmf(0) == pytest.approx(Faddy(b, c).probability(2))


def test_true_mean_is_not_the_approximate_one():
    assert FaddyDistribution(2, b=5, c=-5).mean() == pytest.approx(2.20, abs=0.005)


def test_draws_follow_the_probabilities():
    faddy = FaddyDistribution(2, b=2, c=-1)
    draws = faddy.rvs((200, 100), seed=0)
    expected = draws.size * np.append(faddy.pmf(range(6)), 1 - faddy.pmf(range(6)).sum())
    assert stats.chisquare(np.bincount(draws.clip(max=6).ravel()), expected).pvalue > 1e-3
    assert_allclose(draws, faddy.rvs((200, 100), seed=0))
