"""Time and peak memory of each step, from tables to a map, for a simulated survey of 100,000 sites.

usage: python -m benchmarks.sampling.national FOLDER [--sites N] [--species N] [--steps N] [--cores N]

The default model's four chains each make three transitions, of at most `steps` steps. Their draws are
repeated up to the 2,000 of a whole run, on which the rest works. FOLDER gets the files.
With the temporary ones, they need about 60 GB.
"""

import argparse
import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jsdm
from benchmarks.predictions.size import measured, raster
from jsdm.sampling import chains
from jsdm.sampling.checkpoint import Checkpoint
from jsdm.sampling.run import Request, Run
from jsdm.sampling.transition import Statistics

CHAINS, KEPT = 4, 500
RANGES, WAVES = (10, 30, 100), 100


def tables(n_sites, n_species):
    """Records that follow three covariates, three spatial factors and two local ones; and their sites."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 1_000, (n_sites, 2)), columns=["x", "y"])
    fields = [
        np.cos(sites.to_numpy() @ rng.standard_t(3, (2, WAVES)) / reach + rng.uniform(0, 2 * np.pi, WAVES))
        @ np.full(WAVES, np.sqrt(2 / WAVES))
        for reach in RANGES
    ]
    causes = np.column_stack([rng.normal(size=(n_sites, 5)), *fields])
    sites[["a", "b", "c"]] = causes[:, :3]
    records = {
        f"sp{j}": causes @ rng.normal(0, 0.4, 8) + rng.normal(rng.normal(-1.5, 0.7), 1, n_sites) > 0
        for j in range(n_species)
    }
    return pd.DataFrame(records), sites


def step(name, work):
    result, cpu, _, peak = measured(work)
    print(f"{name:58} {cpu:7.1f} s {peak / 1e9:6.2f} GB", flush=True)
    return result


def transition(run, point):
    run._chains.transition(point, run._chains.curvature**-0.5, 0.01, 0.01, 1, np.random.default_rng(0))


def repeat(run, draws, count):
    """Give a run `count` more draws, each a little less than its real ones."""
    statistics = np.ones((CHAINS, 1, 1, len(Statistics._fields)))
    for share in np.random.default_rng(0).uniform(0.99, 1, count).astype(np.float32):
        run._store.file(share * draws, statistics)


def sampled(model, path, cores):
    """Leave a checkpoint of 2,000 draws."""
    run = step("the pilot and tables", lambda: Run(model.specification, Request(1, CHAINS, KEPT, 1, 0.8)))
    stops = iter([1, 0])
    run._target = lambda: next(stops)
    step("set up, then two transitions of each chain", lambda: run.finish(cores=cores, progress=False))
    density, points = run._chains.transition.density, run._chains.points
    step("20 gradients", lambda: [density.at(points[0].position).log_density for _ in range(20)])
    step("a transition of each chain, of one step", lambda: [transition(run, point) for point in points])
    draws, checkpoint = np.array([[point.values] for point in points], np.float32), Checkpoint(path)
    step("keep 2,000 draws", lambda: repeat(run, draws, KEPT - 2))
    step("save a checkpoint afresh", lambda: checkpoint.update(run._fit(cut_short=True)))
    repeat(run, draws, 1)
    step("add a draw of each chain to it", lambda: checkpoint.update(run._fit(cut_short=True)))


def main(folder, sites, species, steps, cores):
    chains._MOST_STEPS = chains._MOST_EARLY_STEPS = steps
    records, table = tables(sites, species)
    survey = step("Survey", lambda: jsdm.Survey(records, table, coords=("x", "y")))
    model = step("Model", lambda: jsdm.Model(survey, "~ a + b + c"))
    sampled(model, folder / "run.nc", cores)
    fit = step("load the checkpoint", lambda: jsdm.load(folder / "run.nc"))
    options = {"cores": cores, "progress": False}
    fit = step("extend by a draw, with a verdict", lambda: jsdm.extend(fit, draws=1, **options))
    step("save", lambda: fit.save(folder / "fit.nc"))
    fit = step("load", lambda: jsdm.load(folder / "fit.nc"))
    step("diagnose", lambda: jsdm.diagnose(fit))
    pairs = step("pairs, from 100 draws", lambda: jsdm.pairs(fit.thin(25), **options))
    step("pairs of 10 species", lambda: jsdm.pairs(fit, list(records)[:10], **options))
    grid = raster(fit, 100)
    for given in (), "spatial":
        surface = step(
            f"odds_ratios on 10,000 cells, given={given!r}",
            lambda given=given: jsdm.odds_ratios(fit, pairs.head(1), grid, given=given, **options),
        )
    step("draw the map", lambda: jsdm.plot.odds_ratio_map(surface).flat[0].figure.savefig(folder / "map.png"))
    print(fit, f"The file has {(folder / 'fit.nc').stat().st_size / 1e9:.2f} GB.", sep="\n")
    print(
        f"The process held at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option, default in {"sites": 100_000, "species": 200, "steps": 2, "cores": CHAINS}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    warnings.simplefilter("ignore", jsdm.ConvergenceWarning)
    main(**vars(parser.parse_args()))
