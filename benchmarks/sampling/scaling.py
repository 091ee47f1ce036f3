"""Set-up, time for a gradient and memory of the default model, as sites and species grow tenfold.

usage: python -m benchmarks.sampling.scaling

The surveys are random, and each is fitted briefly in a fresh process.
"""

import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import jsdm
from jsdm.cores import on_one_thread
from jsdm.sampling.chains import Chains
from jsdm.sampling.stretches import in_turn
from jsdm.sampling.transition import Transition

SIZES = ((662, 639), (6_620, 639), (662, 6_390))


def model_of(n_sites: int, n_species: int) -> jsdm.Model:
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 100, (n_sites, 5)), columns=list("xyabc"))
    records = pd.DataFrame(rng.random((n_sites, n_species)) < 0.02).add_prefix("sp")
    with warnings.catch_warnings(action="ignore"):
        return jsdm.Model(jsdm.Survey(records, sites, coords=("x", "y")), "~ a + b + c")


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


@on_one_thread
def measure(n_sites: int, n_species: int) -> dict[str, float]:
    small = model_of(50, 10)
    Transition(small.to_pymc())  # loads the compiled code
    before, began = peak(), time.process_time()
    model = model_of(n_sites, n_species)
    chains = Chains.start(Transition(model.to_pymc()), 1, 4)
    set_up = time.process_time() - began
    for done in range(3):
        chains, _ = chains.warm(done, 100, 0.8, 0, in_turn)
    times = []
    for _ in range(30):
        began = time.process_time()
        chains.transition.density.at(chains.points[0].position)
        times.append(time.process_time() - began)
    return {
        "set-up, s": set_up,
        "gradient, ms": 1e3 * np.median(times),
        "working memory, MB": peak() - before,
        "4 × 500 kept draws, MB": 4 * 2_000 * len(chains.curvature) / 1e6,
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {size: pool.submit(measure, *size).result() for size in SIZES}
    pd.DataFrame(rows).T.round(2).to_string(sys.stdout)
