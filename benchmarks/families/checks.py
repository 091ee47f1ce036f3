"""How often does `check` find fault with amounts and detections, in a right model and in a wrong one?

usage: python -m benchmarks.families.checks SURVEYS [CASE...]

Ten species share a factor at 120 sites, and each family's own parameters come from its priors. In "torn", the
first species' counts fall along the covariate that makes it likelier. In "uneven", each species is easier to
detect at some sites than at others, which no covariate explains. Each fit is one chain of 150 draws.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtr

import jsdm
from benchmarks.families.calibration import FAMILIES, VISITS, recorded

SITES, SPECIES = 120, 10
STATISTICS = ["zeros", "dispersion", "largest", "presence_response", "uneven_detection"]
FAULTS = {"torn": "counts", "uneven": "detections"}


def model_of(case, rng):
    name = FAULTS.get(case, case)
    sites = pd.DataFrame({"rain": rng.normal(size=SITES), "hours": rng.uniform(0.5, 2, SITES)})
    keys = pd.MultiIndex.from_product([range(SITES), range(VISITS)], names=["site", "visit"])
    visits = pd.DataFrame({"wind": rng.normal(size=len(keys))}, keys) if name == "detections" else None
    intercepts, slopes, loadings = rng.normal(0, [[0.7], [0.5], [0.6]], (3, SPECIES))
    z = intercepts + np.outer(sites["rain"], slopes) + np.outer(rng.normal(size=SITES), loadings)
    z += rng.normal(size=z.shape)
    records, _ = recorded(rng, name, z, sites, visits)
    if case == "torn":
        present = sites["rain"] + rng.normal(size=SITES) > 0
        records[:, 0] = present * (1 + rng.poisson(sites["hours"] * np.exp(1.5 - sites["rain"])))
    if case == "uneven":
        chances = ndtr(rng.normal(0, 1, z.shape)) * (z > 0)
        records = (rng.random(records.shape) < chances.repeat(VISITS, axis=0)) * 1
    table = pd.DataFrame(records, sites.index if visits is None else keys).add_prefix("sp")
    survey = jsdm.Survey(table, sites, visits=visits, species=list(table))
    try:
        return jsdm.Model(survey, "~ rain", [jsdm.Local(1, own_factors=[])], family=FAMILIES[name])
    except jsdm.InputError:  # the priors' least powers give amounts beyond any real ones
        return model_of(case, rng)


def p_values(case, seed):
    fit = model_of(case, np.random.default_rng(seed)).fit(
        seed=seed, chains=1, draws=150, cores=1, progress=False
    )
    return jsdm.check(fit, seed=seed, cores=1, progress=False).table["pvalue"].reindex(STATISTICS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = int(sys.argv[1])
    for each in sys.argv[2:] or [*FAMILIES, *FAULTS]:
        found = pd.DataFrame([p_values(each, seed) for seed in range(count)]).dropna(axis=1)
        rows = {"flagged": (found <= 0.01).sum(), "p at most 0.1": (found <= 0.1).sum()}
        seeds = found.index[(found <= 0.01).any(axis=1)].tolist()
        print(f"{each}, of {count} surveys; flagged: {seeds}\n{pd.DataFrame(rows).T.to_string()}", flush=True)
