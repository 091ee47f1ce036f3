"""Do default fits recover communities whose records came from other models?

usage: python -m benchmarks.families.other_models SEEDS [CASE...]

Fifteen species at 200 sites, in three groups: two that load on a factor each, with mixed signs, and one that
is independent. A sign is given where a 95% interval leaves out 0, and is false if the truth is 0 or opposite.
"shrubs" has independent species that shrubs and bad mornings only hide. Chains are 2 × 250.
Detection is also set beside a fit of the true presences, which no survey has.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import jsdm

SITES, SPECIES, VISITS = 200, 15, 3
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
CASES = {"negative binomial": "counts", "beta cover": "amounts", "logistic detection": None, "shrubs": None}


def community(case, rng):
    """A survey, and the truth: loadings, each site's occupancy, slopes, and any presences behind visits."""
    sites, loadings = pd.DataFrame({"shrubs": rng.normal(size=SITES)}), np.zeros((SPECIES, 2))
    slopes = np.zeros(SPECIES)
    if case != "shrubs":
        loadings[:5, 0], loadings[5:10, 1] = rng.choice([-1, 1], (2, 5)) * rng.uniform(0.6, 1.2, (2, 5))
        slopes = rng.normal(0, 0.5, SPECIES)
    mean = rng.normal(0, 0.6, SPECIES) + np.outer(sites["shrubs"], slopes)
    shared, size = rng.normal(size=(SITES, 2)) @ loadings.T, np.linalg.norm(loadings, axis=1)
    spread, visits, present = mean[..., None] + size[:, None] * NODES, None, None
    if case == "negative binomial":
        k = rng.uniform(0.7, 4, SPECIES)
        records = rng.negative_binomial(k, k / (k + np.exp(0.5 + mean + shared)))
        chance = 1 - (1 + np.exp(0.5 + spread) / k[:, None]) ** -k[:, None]
    elif case == "beta cover":  # a hurdle, with cover independent of presence given the factors
        share = expit(mean + shared - 2)
        cover = 100 * stats.beta(6 * share, 6 * (1 - share)).rvs(random_state=rng).clip(1e-3)
        records, chance = cover * (mean + shared + rng.normal(size=mean.shape) > 0), ndtr(spread)
    else:
        keys = pd.MultiIndex.from_product([range(SITES), range(VISITS)], names=["site", "visit"])
        visits = pd.DataFrame({"wind": rng.normal(size=len(keys))}, keys)
        logit = rng.normal(0.3, 0.6, SPECIES) + np.outer(visits["wind"], rng.normal(-0.5, 0.3, SPECIES))
        logit += rng.normal(0, 0.6, (len(keys), 1)) - (case == "shrubs") * 1.2 * sites[
            ["shrubs"]
        ].to_numpy().repeat(VISITS, 0)
        present, chance = rng.random(mean.shape) < expit(1.7 * (mean + shared)), expit(1.7 * spread)
        records = present.repeat(VISITS, axis=0) * (rng.random(logit.shape) < expit(logit)) * 1
    table = pd.DataFrame(records, sites.index if visits is None else visits.index).add_prefix("sp")
    survey = jsdm.Survey(table, sites, visits=visits, species=list(table))
    return survey, loadings, chance @ WEIGHTS / WEIGHTS.sum(), slopes, present


def signs(summary):
    return (summary.sel(stat="lower") > 0).to_numpy() * 1 - (summary.sel(stat="upper") < 0).to_numpy()


def scored(survey, family, loadings, occupancy, slopes, present, seed):
    fit = jsdm.Model(survey, "~ shrubs", family=family).fit(
        seed=seed, chains=2, draws=250, cores=1, progress=False
    )
    pairs = np.triu_indices(SPECIES, 1)
    given, true = signs(jsdm.correlations(fit))[pairs], np.sign(loadings @ loadings.T)[pairs]
    found, effects = jsdm.predict(fit, progress=False), signs(jsdm.coefficients(fit).sel(term="shrubs"))
    lower, mean, upper = (found.sel(stat=stat).to_numpy() for stat in ("lower", "mean", "upper"))
    held = np.nan
    if isinstance(family, jsdm.Detections):
        low, high = jsdm.detection(fit, progress=False)["occupancy"].sel(stat=["lower", "upper"]).T
        held = float(((low <= present.mean(0)) & (present.mean(0) <= high)).mean())
    return {
        "true pairs": (true != 0).sum(),
        "signs": (given != 0).sum(),
        "false signs": ((given != 0) & (given != true)).sum(),
        "false effects": ((effects != 0) & (effects != np.sign(slopes))).sum(),
        "occupancy bias": (mean - occupancy).mean(),
        "occupancy error": np.abs(mean - occupancy).mean(),
        "occupancy covered": ((lower < occupancy) & (occupancy < upper)).mean(),
        "occupancy of the survey covered": held,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = {}
    for case in sys.argv[2:] or CASES:
        for seed in range(int(sys.argv[1])):
            survey, *truth = community(case, np.random.default_rng(seed))
            own = CASES[case] or jsdm.Detections("~ wind + shrubs")
            for name, family in {"own family": own, "presence": "presence"}.items():
                rows[case, name, seed] = scored(survey, family, *truth, seed)
            if truth[-1] is not None:
                known = jsdm.Survey(pd.DataFrame(truth[-1] * 1, *survey.occurrences.axes), survey.sites)
                rows[case, "true presences", seed] = scored(known, "presence", *truth, seed)
    table = pd.DataFrame(rows).T.groupby(level=[0, 1], sort=False)
    how = {name: "mean" if name.startswith("occupancy") else "sum" for name in table.obj}
    print(
        table.agg(how).assign(covered_error=table["occupancy covered"].sem()).to_string(float_format="%.3g")
    )
