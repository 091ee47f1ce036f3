"""A quick run of benchmarks/calibration.py, and jsdm's posterior beside that of the plain PyMC model."""

from pathlib import Path

import pandas as pd
import pytest
from calibration import p_values, ranks
from plain_posterior import differences, small_model, summary, with_jsdm

pytestmark = pytest.mark.xdist_group("sampling")


@pytest.mark.parametrize("spatial", [True, False])
def test_true_values_have_uniform_ranks_among_the_draws(spatial):
    found = p_values(ranks(20, spatial=spatial, draws=150))
    assert found.min() > 0.01 / len(found)


def test_the_calibration_catches_wrong_priors():
    found = p_values(ranks(10, spatial=True, wrong=True, draws=150))
    assert found.min() < 0.01 / len(found)


def test_the_posterior_is_that_of_the_plain_model():
    # `python benchmarks/plain_posterior.py` writes this file.
    plain = pd.read_csv(Path(__file__).with_name("plain_posterior.csv"), index_col=0)
    errors = differences(summary(with_jsdm(small_model(), draws=1_000)), plain)
    assert errors.shape == (len(plain), 2)
    assert (errors.abs() < 4).all(axis=None)
