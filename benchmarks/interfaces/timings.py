"""CPU time and peak memory of every public function, plot and command, at four sizes, as a Markdown table.

Usage: python -m benchmarks.interfaces.timings [--only TEXT ...] [--sizes NAME ...] [--draws N]

Each call runs in a forked process, once its inputs are made and its kernels compiled. Fits have stated draws,
so that only the calls that sample do. It needs Linux, and for from_hmsc R with Hmsc.
"""

import argparse
import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

import jsdm

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from stated import stated_fit, visited_survey  # noqa: F401  # INPUTS calls them.

# Sites, species and the cells along each side of the grid.
SIZES = {
    "small": (90, 15, 30),
    "large": (520, 110, 70),
    "sites": (5_200, 110, 221),
    "species": (520, 1_100, 70),
}
FORMULA = "~ poly(rain, 2) + heat + soil"
HMSC_FILE = Path(__file__).with_name("hmsc_file.R")
SHORT = {"seed": 1, "chains": 2, "tune": 20, "draws": 10}
STATED = {"chains": 4, "draws": 100}

CALLS = """
jsdm.Survey(occurrences_csv, sites_csv, coords=("x", "y"))
jsdm.Survey(occurrences, sites, traits=traits, tree=tree)
jsdm.Survey(detections_csv, sites_csv, visits=visits_csv)
jsdm.survey.read_occurrences(long_csv)
jsdm.survey.read_table(grid_csv)
jsdm.read_raster(grid_tif)
jsdm.Model(survey, FORMULA)
jsdm.Model(counts, FORMULA, family="counts")
jsdm.Model(visited, FORMULA, family=jsdm.Detections("~ wind"))
jsdm.Model(survey, FORMULA, association_formula="~ heat")
model.to_pymc()
model.fit(**SHORT)
jsdm.extend(sampled, draws=10)
jsdm.diagnose(fit)
fit.save("saved.nc")
jsdm.load(fit_nc)
jsdm.from_hmsc(fit_rds)
fit.thin(20)
fit.pymc_trace()
jsdm.pairs(fit)
jsdm.pairs(fit_of_changes)
jsdm.correlations(fit)
jsdm.trait_effects(fit_with_traits)
jsdm.gradient(fit, "rain", others="follow")
jsdm.pair_table(means, means[::-1], 0.4)
jsdm.odds_ratios(fit, pair, grid)
jsdm.odds_ratios(fit, pair, grid, given="spatial")
jsdm.odds_ratios(fit_of_changes, pair, grid)
jsdm.joint_probabilities(fit, pair, grid)
jsdm.predict(fit)
jsdm.detection(fit_of_visits)
jsdm.abundance(fit_of_counts, grid, species=pair)
jsdm.predict(fit, grid, species=pair)
jsdm.predict(fit_of_hmsc, grid, species=pair)
jsdm.predict(fit, species=pair, observed=occurrences)
jsdm.latent_means(fit)
jsdm.richness(fit)
jsdm.simulate(fit, grid, seed=1)
jsdm.simulate(stated, sites, seed=1)
jsdm.coefficients(fit)
jsdm.partition_variance(fit)
jsdm.partition_associations(fit)
jsdm.correlogram(fit)
jsdm.ordination(fit)
jsdm.check(fit, seed=1)
jsdm.check(fit_of_counts, replicates=100, seed=1)
jsdm.check(fit_of_visits, replicates=100, seed=1)
jsdm.loo(fit, seed=1)
jsdm.loo(fit_of_counts, seed=1)
jsdm.loo(fit_of_visits, seed=1)
jsdm.to_arviz(fit, pymc_model=model.to_pymc(), seed=1)
jsdm.scores(fit)
jsdm.methods(fit)
jsdm.spatial_blocks(survey, seed=1)
jsdm.cross_validate(model, folds=2, **SHORT)
jsdm.to_table(surface)
jsdm.write_raster(surface, "surface.tif")
jsdm.write_raster(surface, "surface.nc")
jsdm.nulls.fit(occurrences)
jsdm.nulls.profile(occurrences)
jsdm.nulls.statistic(occurrences, "nodf")
jsdm.nulls.monte_carlo_test(occurrences, n_resamples=199, seed=1)
jsdm.nulls.pair_tests(occurrences, n_resamples=199, seed=1)
jsdm.nulls.species_tests(occurrences, n_resamples=199, seed=1)
jsdm.plot.odds_ratio_map(surface, both)
jsdm.plot.map(fitted_pair)
jsdm.plot.gradient(along)
jsdm.plot.associations(ranked)
jsdm.plot.trait_effects(of_traits)
jsdm.plot.detection(of_detection)
jsdm.plot.coefficients(betas)
jsdm.plot.partition_variance(shares)
jsdm.plot.partition_associations(parts)
jsdm.plot.correlogram(by_distance)
jsdm.plot.ordination(ordinated)
jsdm.plot.check(checked)
jsdm.plot.cross_validation(validated)
jsdm.plot.loo(scored)
jsdm.plot.null_profile(profile)
jsdm.plot.null_distribution(tested)
jsdm.plot.faddy_mean()
repr([survey, model, fit, verdict, checked, validated, scored, profile, profile.best, tested])
""".strip().splitlines()

COMMANDS = """
python -c "import jsdm"
jsdm --help
jsdm fit {occurrences_csv} {sites_csv} --coords x y --chains 2 --tune 20 --draws 10 --out new.nc
jsdm fit {counts_csv} {sites_csv} --family counts --chains 2 --tune 20 --draws 10 --out new.nc
jsdm fit {detections_csv} {sites_csv} --visits {visits_csv} --chains 2 --tune 20 --draws 10 --out new.nc
jsdm map {fit_nc} {grid_tif} --pair sp0,sp1 --out map.png --out map.tif
jsdm map {changes_nc} {grid_tif} --strongest 1 --out map.png
jsdm map {fit_rds} {grid_tif} --pair sp0,sp1 --given place --out map.tif
jsdm null {occurrences_csv} --n-resamples 199 --seed 1
""".strip().splitlines()

# What the calls read, each made on first use.
INPUTS = {
    "occurrences": "jsdm.simulate(stated, sites, seed=1)[0].to_pandas()",
    "survey": 'jsdm.Survey(occurrences, sites, coords=("x", "y"))',
    "model": "jsdm.Model(survey, FORMULA)",
    "sampled": "model.fit(**SHORT)",
    "fit": "stated_fit(survey, FORMULA, **STATED)",
    "with_traits": 'jsdm.Survey(occurrences, sites, coords=("x", "y"), traits=traits)',
    "counts": 'jsdm.Survey(occurrences.mul(np.arange(len(sites)) % 9 + 1, axis=0), sites, coords=("x", "y"))',
    "fit_of_counts": 'stated_fit(counts, FORMULA, family="counts", **STATED)',
    "visited": "visited_survey(survey)",
    "fit_of_visits": 'stated_fit(visited, FORMULA, family=jsdm.Detections("~ wind"), **STATED)',
    "fit_of_changes": 'stated_fit(survey, FORMULA, association_formula="~ heat", **STATED)',
    "fit_of_hmsc": "jsdm.from_hmsc(fit_rds)",
    "of_detection": "jsdm.detection(fit_of_visits)",
    "fit_with_traits": 'stated_fit(with_traits, FORMULA, trait_formula="~ height", **STATED)',
    "pair": '["sp0", "sp1"]',
    "means": "np.random.default_rng(0).normal(-1, 1, (grid.rain.size, 400))",
    "surface": "jsdm.odds_ratios(fit, pair, grid)",
    "both": "jsdm.joint_probabilities(fit.thin(10), pair, grid)",
    "fitted_pair": "jsdm.predict(fit, species=pair)",
    "along": 'jsdm.predict(fit, jsdm.gradient(fit, "rain"), species=pair)',
    "ranked": "jsdm.pairs(fit.thin(10))",
    "of_traits": "jsdm.trait_effects(fit_with_traits)",
    "betas": "jsdm.coefficients(fit)",
    "shares": "jsdm.partition_variance(fit.thin(10))",
    "parts": "jsdm.partition_associations(fit.thin(10))",
    "by_distance": "jsdm.correlogram(fit.thin(10))",
    "ordinated": "jsdm.ordination(fit.thin(10))",
    "checked": "jsdm.check(fit, replicates=100, seed=1)",
    "validated": "jsdm.cross_validate(model, folds=2, **SHORT)",
    "scored": "jsdm.loo(fit.thin(25), seed=1)",
    "verdict": "jsdm.diagnose(fit)",
    "profile": "jsdm.nulls.profile(occurrences, b=[0.5, 1, 5], c=[-1, 0, 1])",
    "tested": 'jsdm.nulls.monte_carlo_test(occurrences, method="uniform", n_resamples=199, seed=1)',
}
FILES = {
    "occurrences_csv": "occurrences.astype(int).to_csv(path)",
    "long_csv": "occurrences.stack().rename('count')[lambda n: n > 0].to_csv(path)",
    "counts_csv": "counts.amounts.astype(int).to_csv(path)",
    "detections_csv": "visited.detections.astype(int).to_csv(path)",
    "visits_csv": "visited.visits.to_csv(path)",
    "sites_csv": "sites.to_csv(path)",
    "grid_csv": "grid.to_dataframe().to_csv(path)",
    "grid_tif": "jsdm.write_raster(grid, path)",
    "fit_nc": "fit.save(path)",
    "changes_nc": "fit_of_changes.save(path)",
    "fit_rds": "subprocess.run(['Rscript', HMSC_FILE, occurrences_csv, sites_csv, 'fit.rds'], check=True)",
}


class Inputs(dict):
    """A simulated study, as the names that the calls use."""

    def __init__(self, n_sites: int, n_species: int, side: int) -> None:
        rng, names = np.random.default_rng(7), [f"sp{j}" for j in range(n_species)]
        axis = np.linspace(0, 100, side)
        grid = xr.Dataset(coords={"y": axis, "x": axis})
        sites = pd.DataFrame(rng.uniform(0, 100, (n_sites, 2)), columns=["x", "y"]).rename("p{}".format)
        beta = pd.DataFrame(rng.normal(0, 0.5, (n_species, 3)), names, ["Intercept", "rain", "heat"])
        beta["Intercept"] = rng.normal(-1.5, 0.7, n_species)
        loadings = {f"{name}_loadings": rng.normal(0, 0.5, (n_species, 2)) for name in ("local", "spatial")}
        super().__init__(
            grid=_with_covariates(grid).transpose("y", "x"),
            sites=_with_covariates(sites.rename_axis("site")),
            stated=jsdm.Parameters(beta, "~ rain + heat", **loadings, spatial_ranges=15, coords=("x", "y")),
            traits=pd.DataFrame({"height": rng.normal(size=n_species)}, names),
            tree=_clade(names) + ";",
        )

    def __missing__(self, name: str) -> object:
        if name in FILES:
            self["path"] = path = ".".join(name.rsplit("_", 1))
            eval(FILES[name], globals(), self)
            self[name] = path
        else:
            self[name] = eval(INPUTS[name], globals(), self)
        return self[name]


def _with_covariates(places):
    x, y = places["x"], places["y"]
    return places.assign(rain=np.sin(x / 17) + y / 90, heat=np.cos(x * y / 900), soil=np.sin(x / 3 + y / 5))


def _clade(tips: list[str]) -> str:
    half = len(tips) // 2
    return f"({_clade(tips[:half])},{_clade(tips[half:])}):1" if half else f"{tips[0]}:1"


def run(call: str, inputs: Inputs) -> None:
    """Make the call. A figure is drawn too, since Matplotlib leaves most of its work until then."""
    eval(call, globals(), inputs)
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def measure_call(call: str, inputs: Inputs) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the call raised the peak memory."""
    for name in compile(call, "", "eval").co_names:
        if name in INPUTS | FILES and f".{name}(" not in call:
            inputs[name]
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        start = time.process_time()
        run(call, inputs)
        sender.send(
            (time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3)
        )

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    found = receiver.recv()
    process.join()
    return found


def measure_command(command: str, inputs: Inputs) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a whole process."""
    program, *arguments = shlex.split(command.format_map(inputs))
    # Started from a small process, since a child inherits its parent's peak.
    done = subprocess.run(
        [sys.executable, "-S", "-c", _WATCH, Path(sys.executable).with_name(program), *arguments],
        capture_output=True,
        text=True,
    )
    status, seconds, kilobytes = map(float, done.stdout.split()[-3:])
    if status not in (0, 3):  # Short chains end with 3.
        raise RuntimeError(done.stderr)
    return seconds, kilobytes / 1e3


_WATCH = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], help="time the calls that hold any of these")
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--draws", type=int, default=STATED["draws"], help="of each stated chain")
    arguments = parser.parse_args()
    STATED["draws"] = arguments.draws
    cells = {call: [] for call in CALLS + COMMANDS if any(text in call for text in arguments.only)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        inputs = Inputs(*SIZES["small"])
        for call in cells.keys() - COMMANDS:
            run(call, inputs)
        for size in arguments.sizes:
            inputs = Inputs(*SIZES[size])
            for call, row in cells.items():
                seconds, megabytes = (measure_command if call in COMMANDS else measure_call)(call, inputs)
                row.append(f"{seconds:.2f} ({megabytes:,.0f})")
                print(size, call, row[-1], file=sys.stderr)
    print(f"| Call | {' | '.join(arguments.sizes)} |\n|---|{'--:|' * len(arguments.sizes)}")
    for call, row in cells.items():
        shown = call.removeprefix("jsdm.").replace("{", "").replace("}", "")
        print(f"| `{shown}` | {' | '.join(row)} |")


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])  # jsdm then uses one core
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    main()
