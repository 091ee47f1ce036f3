"""The time of one gradient of the default model along a trajectory, on one core and on several.

usage: python -m benchmarks.sampling.gradient DATA CORES SURVEY...

A SURVEY is a name, or SITESxSPECIES for random records, with patches and eight factors.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import jsdm
from benchmarks.surveys import read
from jsdm.sampling.density import Density

ROUNDS, GRADIENTS = 15, 15


def model(data: str, name: str) -> jsdm.Model:
    if not name[0].isdigit():
        return jsdm.Model(*read(data, name))
    rng, (n_sites, n_species) = np.random.default_rng(0), map(int, name.split("x"))
    records = pd.DataFrame(rng.random((n_sites, n_species)) < 0.2).add_prefix("species_").astype(int)
    sites = pd.DataFrame(rng.random((n_sites, 3)), columns=["x", "y", "rain"])
    effects = [jsdm.Spatial(5), jsdm.Patches(), jsdm.Local(3, own_factors=())]
    return jsdm.Model(jsdm.Survey(records, sites, coords=("x", "y")), "~ rain", effects)


def main(data: str, cores: int, names: list[str]) -> None:
    for name in names:
        density, rng = Density(model(data, name).to_pymc()), np.random.default_rng(0)
        start = density.at(density.start(rng) / 2)
        motion = np.full(len(start.position), 1e-4), *np.ones((2, GRADIENTS))
        times, ends = {count: [] for count in {1, cores}}, set()
        with ThreadPoolExecutor(max(cores - 1, 1)) as pool:
            for _ in range(ROUNDS):
                for count, found in times.items():
                    density.pool = pool if count > 1 else None
                    began = time.thread_time(), time.perf_counter()
                    ends.add(density.integrate(start, np.zeros(len(start.position)), *motion).log_density)
                    found.append((time.thread_time() - began[0], time.perf_counter() - began[1]))
        best = {count: 1e6 * np.min(found, axis=0) / GRADIENTS for count, found in times.items()}
        walls = ", ".join(f"{wall:,.0f} on {count}" for count, (_, wall) in best.items())
        print(f"{name}: {best[1][0]:,.0f} CPU µs; wall µs {walls}; same end: {len(ends) == 1}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
