"""Delayed rejection and the moves of scales, against distributions that are known exactly."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from stated import small_survey

import jsdm
from jsdm.sampling import transition
from jsdm.sampling.chains import step_correction
from jsdm.sampling.density import Density
from jsdm.sampling.factor_moves import factor_moves
from jsdm.sampling.scale_moves import scale_moves
from jsdm.sampling.transition import Transition


@pytest.fixture(scope="module")
def funnel():
    with pm.Model() as model:
        pm.Normal("level", 0, pm.math.exp(pm.Normal("log_sd")), shape=3)
    return Transition(model)


def from_exact_draws(moves, count):
    """The log sd of exact draws of the funnel, the same after one transition, and the `Statistics`."""
    rng, found = np.random.default_rng(0), []
    for log_sd in rng.standard_normal(count):
        point = moves.density.at(np.r_[log_sd, np.exp(log_sd) * rng.standard_normal(3)])
        end, made = moves(point, np.ones(4), 2.0, 4.0, 60, rng)
        found.append((log_sd, end.position[0], made))
    before, after, made = zip(*found, strict=True)
    return np.array(before), np.array(after), transition.Statistics(*np.transpose(made))


def test_finer_steps_leave_a_funnel_as_it_is(funnel):
    before, after, made = from_exact_draws(funnel, 4_000)
    assert (made.accepted > made.acceptance_rate + 0.99).mean() > 0.1, "few were made again"
    for change in after - before, after**2 - before**2:
        assert abs(change.mean()) < 4 * stats.sem(change)


def test_every_accepted_trajectory_can_be_made_backwards(funnel, monkeypatch):
    """That is detailed balance, a small breach of which no affordable number of draws would show."""
    trajectory, made = funnel._trajectory, []
    monkeypatch.setattr(funnel, "_trajectory", lambda *given: made.append(trajectory(*given)) or made[-1])

    def moved(point, momentum):
        """With no jitter, and accepting whatever has any chance."""
        rng = SimpleNamespace(uniform=lambda *_: 1, standard_normal=lambda _: momentum, random=lambda: 1e-9)
        return funnel(point, np.ones(4), 2.0, 4.0, 60, rng)[0]

    retried = 0
    for position, momentum in np.random.default_rng(0).standard_normal((300, 2, 4)):
        made.clear()
        start = funnel.density.at(position)
        if (end := moved(start, momentum)) is not start and made[0].astray:
            last, retried = next(each for each in made if each.end is end), retried + 1
            if not last.astray:
                np.testing.assert_allclose(moved(end, -last.momentum).position, position, atol=1e-6)
    assert retried > 50


def test_finer_steps_free_a_chain_in_the_funnels_neck(funnel, monkeypatch):
    before, _, made = from_exact_draws(funnel, 1_000)
    monkeypatch.setattr(transition, "_MOST_HALVINGS", 0)
    before_without, _, without = from_exact_draws(funnel, 1_000)
    assert without.accepted[before_without < -1].mean() < 0.1 < 0.3 < made.accepted[before < -1].mean()
    assert made.diverging.sum() < without.diverging.sum() / 3


def test_a_corrected_step_has_the_acceptance_rate_asked_for():
    with pm.Model() as model:
        pm.Gamma("level", 3, 1, shape=5_000)
    moves, rng = Transition(model), np.random.default_rng(0)

    def accepted(step):
        starts = (moves.density.at(np.log(rng.gamma(3, size=5_000))) for _ in range(400))
        return np.mean([moves(x, np.ones(5_000), step, 3.0, 60, rng)[1].acceptance_rate for x in starts])

    first = accepted(0.7)
    assert first < 0.8
    assert accepted(0.7 * step_correction(first, 0.9)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("options", [{}, {"association_formula": "~ rain"}])
def test_a_scales_move_knows_the_change_in_density(options):
    built, rng = jsdm.Model(small_survey(), "~ rain", **options).to_pymc(), np.random.default_rng(0)
    density, moves = Density(built), scale_moves(built)
    assert len(moves) == sum(each.name.endswith("species_scales") for each in built.free_RVs) >= 2
    point = density.at(density.start(rng))
    for move in moves:
        flat = point.values.copy()
        odds = move.propose(density.values.split(flat), rng)
        assert abs(odds) > 0.05
        change = density.at(density.locate(flat)).log_posterior - point.log_posterior
        assert odds == pytest.approx(change, abs=0.005)


def test_a_scales_move_draws_it_given_the_species_own_scales():
    built = jsdm.Model(small_survey(), "~ 1", [jsdm.Local(2)]).to_pymc()
    (move,), rng, products = scale_moves(built), np.random.default_rng(0), np.geomspace(0.5, 3, 6)
    values, found = {"local_scale": np.array(1.0), "local_species_scales": products.copy()}, []
    for _ in range(2_000):
        move.propose(values, rng)
        found.append(np.log(values["local_scale"]))
    np.testing.assert_allclose(values["local_scale"] * values["local_species_scales"], products)
    # The prior and the six species are seven normal measurements of the log scale.
    exact = stats.norm(np.r_[np.log(0.5), np.log(products) + 0.6**2].mean(), 0.6 / np.sqrt(7))
    assert stats.kstest(found, exact.cdf).pvalue > 0.001


def test_a_users_function_of_the_loadings_costs_no_moves():
    with jsdm.Model(small_survey(), "~ 1", [jsdm.Local(2)]).to_pymc() as model:
        pm.Deterministic("squared_loadings", model["local_loadings"] ** 2)
    assert len(factor_moves(model)) == len(scale_moves(model)) == 1
