"""A large survey's likelihood in sections of sites, which spare cores share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from stated import small_survey

import jsdm
from jsdm.model import sections
from jsdm.sampling import interpreter
from jsdm.sampling.density import Density


def make_every_survey_large(monkeypatch):
    monkeypatch.setattr(sections, "_FEWEST_SITES", 9)
    monkeypatch.setattr(sections, "_FEWEST_CELLS", 1)


def small_model(**options):
    sites = small_survey(41).sites
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (41, 5)), sites.index, list("abcde"))
    survey = jsdm.Survey(counts if "family" in options else counts.clip(upper=1), sites)
    return jsdm.Model(survey, "~ elevation", [jsdm.Local(2, own_factors=())], **options)


@pytest.mark.parametrize(
    "options", [{}, {"association_formula": "~ elevation"}, {"family": jsdm.Counts(effort="rain")}]
)
def test_sections_add_up_to_the_whole(monkeypatch, options):
    model = small_model(**options)
    whole = Density(model.to_pymc())
    make_every_survey_large(monkeypatch)
    split = Density(model.to_pymc())
    assert (len(whole._sections), len(split._sections)) == (1, 4)
    position = whole.start(np.random.default_rng(0))
    expected, found = whole.at(position), split.at(position)
    assert found.log_density == pytest.approx(expected.log_density, rel=1e-6)
    np.testing.assert_allclose(found.gradient, expected.gradient, atol=1e-5 * np.abs(expected.gradient).max())


def test_another_thread_takes_a_section_and_changes_nothing(monkeypatch):
    make_every_survey_large(monkeypatch)
    density, rng = Density(small_model().to_pymc()), np.random.default_rng(0)
    start = density.at(density.start(rng))
    momentum, motion = (
        rng.normal(size=len(start.position)),
        (np.full(len(start.position), 0.01), *np.ones((2, 3))),
    )
    alone = density.integrate(start, momentum.copy(), *motion)
    execute, helped = interpreter.execute, threading.Event()

    def once_helped(*arguments):
        if threading.current_thread() is not threading.main_thread():
            helped.set()
        assert helped.wait(60)
        return execute(*arguments)

    monkeypatch.setattr(interpreter, "execute", once_helped)
    with ThreadPoolExecutor(2) as density.pool:
        shared = density.integrate(start, momentum, *motion)
    assert shared.log_density == alone.log_density != start.log_density
    np.testing.assert_array_equal(shared.gradient, alone.gradient)


@pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
def test_spare_cores_are_used_and_give_the_same_draws(monkeypatch):
    make_every_survey_large(monkeypatch)
    share, calls = Density._share_sections, []
    monkeypatch.setattr(Density, "_share_sections", lambda *given: calls.append(1) or share(*given))
    model, options = small_model(), {"seed": 1, "chains": 2, "draws": 5, "tune": 20, "progress": False}
    alone = model.fit(cores=2, **options)
    assert not calls
    assert model.fit(cores=5, **options).draws.equals(alone.draws)
    assert calls
