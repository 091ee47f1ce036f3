"""Default fits of each family, beside the presence fit of the same survey.

usage: python -m benchmarks.families.speed DATA fits SURVEY...
       python -m benchmarks.families.speed DATA size SURVEY...

`fits` gives each one's CPU seconds and verdict, and sets the detection of `hubbard_brook_visits` beside
spOccupancy's. A family is stopped at six times the presence fit's time.
`size` times the set-up and a gradient, for the survey and for ten copies side by side.
"""

import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jsdm
from benchmarks.families.surveys_of_amounts import read
from jsdm.sampling.density import Density


def beside_spoccupancy(fit, path):
    """Our means, and how many of spOccupancy's standard deviations they lie from its own."""
    theirs, table = pd.read_csv(path, index_col="species"), {}
    visits = fit.survey.visits
    found = jsdm.detection(fit)
    ours = {"occupied": found["occupancy"], "mean_psi": jsdm.predict(fit).mean("site")}
    # Its detection is for a visit at the mean day and time.
    ours["detection"] = jsdm.detection(fit, visits.mean().to_frame().T)["detection"].isel(visit=0)
    for name, values in ours.items():
        table[name] = mean = values.sel(stat="mean").to_series()
        table[f"{name} z"] = (mean - theirs[f"{name}_mean"]) / theirs[f"{name}_sd"]
    return pd.DataFrame(table).assign(separable=found["separable"].to_series())


def fits(survey, formula, family):
    signal.signal(signal.SIGPROF, signal.default_int_handler)  # an interrupt leaves the draws so far
    seconds = 0
    for name, each in {"presence": "presence", "own family": family}.items():
        jsdm.Model(survey, formula, family=each).fit(chains=1, draws=1, tune=20, progress=False)  # compiles
        began, _ = time.process_time(), signal.setitimer(signal.ITIMER_PROF, 6 * seconds)
        fit = jsdm.Model(survey, formula, family=each).fit(seed=1, cores=1, progress=False)
        signal.setitimer(signal.ITIMER_PROF, 0)
        seconds, verdict = time.process_time() - began, jsdm.diagnose(fit)
        slowest = verdict.table.loc[verdict.table["effective_size"].idxmin()]
        print(
            f"  {name}: {seconds:.1f} s, {verdict.transitions:,} transitions of "
            f"{float(fit.idata.sample_stats['n_steps'].mean()):.0f} gradients, converged: "
            f"{verdict.converged}; {slowest['effective_size']:.0f} effective draws of {slowest['quantity']}",
            flush=True,
        )
    return fit


def ten_times(survey):
    def copies(table, label="site"):
        parts = (table.reset_index() for _ in range(10))
        return pd.concat(x.assign(**{label: f"{at}-" + x[label].astype(str)}) for at, x in enumerate(parts))

    sites, place = copies(survey.sites), {}
    if survey.coordinates:
        sites["x"] += np.arange(10).repeat(len(survey.sites)) * 1.1 * np.ptp(survey.sites["x"])
        place = {"coords": ("x", "y")}
    if survey.visits is None:
        return jsdm.Survey(copies(survey.amounts), sites, **place)
    return jsdm.Survey(copies(survey.detections), sites, visits=copies(survey.visits), **place)


def size(survey, formula, family):
    effects = [jsdm.Spatial(5), jsdm.Patches()] if survey.coordinates else []
    effects.append(jsdm.Local(3, own_factors=[]))
    for name, each in {"presence": "presence", "own family": family}.items():
        for own in survey, ten_times(survey):
            began = time.process_time()
            model = jsdm.Model(own, formula, effects, family=each).to_pymc()
            seconds, density = time.process_time() - began, Density(model)
            position, began = density.start(np.random.default_rng(0)), time.process_time()
            for _ in range(100):
                density.at(position)
            gradient = (time.process_time() - began) * 1e4
            print(
                f"  {name}, {len(own.sites):,} sites: set-up {seconds:.1f} s, a gradient {gradient:,.0f} µs"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, what, *names = sys.argv[1:]
    for survey_name in names:
        print(survey_name, flush=True)
        result = {"fits": fits, "size": size}[what](*read(data, survey_name))
        if result and (reference := Path(data, survey_name, "spoccupancy_reference.csv")).exists():
            print(beside_spoccupancy(result, reference).to_string(float_format="%.2f"))
