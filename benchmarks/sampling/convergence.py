"""Default fits, each in a fresh process: the verdict, the wall and CPU time, and the peak memory.

usage: python -m benchmarks.sampling.convergence FOLDER [--surveys NAME ...] [--seeds N ...] [OPTION ...]
"""

import argparse
import multiprocessing
import resource
import signal
import time
import warnings
from concurrent.futures import ProcessPoolExecutor


def one_fit(name: str, seed: int, given: argparse.Namespace) -> str:
    began = time.monotonic()  # the imports count
    import numpy as np

    import jsdm
    from benchmarks.surveys import read

    warnings.simplefilter("ignore")
    survey, formula = read(given.folder, name)
    if given.sites:
        order = survey.sites["x"] if given.west else np.random.default_rng(0).random(len(survey.sites))
        survey = survey.some_sites(np.argsort(np.argsort(np.asarray(order))) < given.sites)
    model = jsdm.Model(survey, given.formula or formula, given.spatial and [jsdm.Spatial(given.spatial)])
    signal.signal(signal.SIGPROF, signal.default_int_handler)  # an interrupted fit returns its draws so far
    signal.setitimer(signal.ITIMER_PROF, given.cap)
    fit = model.fit(seed=seed, cores=given.cores, draws=given.draws, progress=False)
    signal.setitimer(signal.ITIMER_PROF, 0)
    table = (verdict := jsdm.diagnose(fit)).table
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{name} seed {seed}: {'passes' if verdict.converged else 'FAILS'}, "
        f"{time.monotonic() - began:.0f} s, {time.process_time():.0f} CPU s, {peak:.1f} GB; "
        f"{verdict.transitions:,} transitions of "
        f"{float(fit.idata.sample_stats['n_steps'].mean()):.0f} gradients, {verdict.divergences} diverged; "
        f"R-hat {(table['r_hat'] <= 1.01).mean():.1%} within 1.01, worst {table['r_hat'].max():.3f}; "
        f"shortfall {verdict.shortfall:.1f}; "
        f"confounding {verdict.confounding['share'].round(2).to_dict()}"
    )


if __name__ == "__main__":
    from benchmarks.surveys import FORMULAS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--surveys", nargs="+", default=list(FORMULAS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--cores", type=int)
    parser.add_argument("--draws", type=int, help="stop at so many, whatever the verdict")
    parser.add_argument("--spatial", type=int, help="fit so many spatial factors, and no other effect")
    parser.add_argument("--sites", type=int, help="fit a random part, of so many sites")
    parser.add_argument("--west", action="store_true", help="make that part the westernmost")
    parser.add_argument("--formula")
    parser.add_argument("--cap", type=float, default=0, help="stop after so many CPU seconds")
    given = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for survey in given.surveys:
            for each in given.seeds:
                print(pool.submit(one_fit, survey, each, given).result(), flush=True)
