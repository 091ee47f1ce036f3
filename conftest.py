"""What the tests and the docstrings' examples share."""

import copy
import functools
import gc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import jsdm

collect_ignore_glob = ["tests/*/make_*.py"]

plt.switch_backend("agg")
# The workers of a parallel run already fill the cores.
threadpool_limits(1)
# Numba and PyTensor keep millions of objects, and by default collecting takes a fifth of their time.
gc.set_threshold(100_000, 20, 20)


@functools.cache
def _example_names():
    """The names that docs/api.md gives its readers. The fit's draws are stated, which saves sampling."""
    from stated import stated_fit, visited_survey

    survey = jsdm.datasets.alpine_plants()
    with_traits = copy.copy(survey)
    with_traits.traits = pd.DataFrame({"height": np.linspace(5, 80, 64)}, survey.occurrences.columns)
    return {
        "jsdm": jsdm,
        "np": np,
        "pd": pd,
        "survey": survey,
        "grid": jsdm.datasets.alpine_grid(),
        "fit": stated_fit(survey, "~ poly(degree_days, 2) + slope"),
        "hmsc_file": Path(__file__).parent / "tests" / "hmsc" / "gpp.rds",
        "fit_of_counts": stated_fit(jsdm.datasets.mites(), "~ water", family="counts"),
        "visited": (visited := visited_survey(jsdm.datasets.alpine_plants(min_presences=100))),
        "fit_of_visits": stated_fit(visited, "~ slope", family=jsdm.Detections("~ wind")),
        "fit_with_traits": stated_fit(with_traits, "~ slope", trait_formula="~ height"),
    }


@pytest.fixture(autouse=True)
def _example(request):
    """Run an example as a user would: in a folder of its own, and without its module's private names."""
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    request.node.dtest.globs.clear()
    request.node.dtest.globs.update(_example_names(), __name__="__main__")
    yield
    plt.close("all")
