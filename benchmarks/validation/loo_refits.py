"""`jsdm.loo` and the held-out joint score beside real refits, each without one site.

usage: python -m benchmarks.validation.loo_refits [CASE ...]

The sites are spread evenly from the poorest in species to the richest. With many species even a refit's own
draws cannot average a community's probability. So without spatial effects the site's records are put back in
stages, with a fit at each, and the reference is the sum of Bennett's bridges between successive fits.
"""

import sys
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import jsdm
from jsdm.cli.demo import FORMULA
from jsdm.posterior.latent import Latent
from jsdm.validation.held_out import predict_held_out
from jsdm.validation.joint import log_probabilities

# The survey, its formula, the sites that are refitted, and the stages in which their records are put back.
CASES = {
    "small": lambda: (simulated(50, 8, False, seed=2), "~ heat", 12, 1),
    "alpine": lambda: (jsdm.datasets.alpine_plants(), FORMULA, 10, 0),
    "many": lambda: (simulated(150, 150, False, seed=2), "~ heat", 8, 2),
    "crowded": lambda: (simulated(60, 300, False, seed=2), "~ heat", 6, 4),
}
EFFECTS = (jsdm.Local(6, weak_pairs=False),)  # stated, since bridges need the same model in every fit
SAMPLING = {"chains": 2, "draws": 1_000, "cores": 1, "progress": False}


def simulated(n_sites: int, n_species: int, spatial: bool, seed: int = 1) -> jsdm.Survey:
    """A survey with one covariate, `heat`, a local factor, and a second factor that may be spatial."""
    rng = np.random.default_rng(seed)
    sites = pd.DataFrame(rng.uniform(-2, 2, (n_sites, 3)), columns=["x", "y", "heat"]).rename("s{}".format)
    beta = pd.DataFrame(rng.normal([-0.7, 0], 0.6, (n_species, 2)), columns=["Intercept", "heat"])
    loadings = rng.normal(0, 0.9, (n_species, 2))
    effects = {"local_loadings": loadings}
    if spatial:
        effects = {"local_loadings": loadings[:, :1] / 2, "spatial_loadings": 1.5 * loadings[:, 1:]}
        effects |= {"spatial_ranges": 1.5, "coords": ("x", "y")}
    records = jsdm.simulate(jsdm.Parameters(beta.rename("sp{}".format), "~ heat", **effects), sites, seed=rng)
    with warnings.catch_warnings(action="ignore", category=jsdm.InputNotice):
        return jsdm.Survey(records[0].to_pandas(), sites, coords=("x", "y") if spatial else None)


def by_draw(fit: jsdm.Fit, site: jsdm.Survey, start: int, stop: int) -> np.ndarray:
    """The log probability of a new site's records of some species, given those of the species before them."""
    latent, records = Latent(fit, "known"), site.occurrences.to_numpy()
    block, family = latent.at(latent.rows(site.sites)), fit.specification.family
    before, after = (
        log_probabilities(family, block, np.where(np.arange(records.size) < count, records, np.nan))[0]
        for count in (start, stop)
    )
    return after - before


def bridge(with_site: np.ndarray, without: np.ndarray) -> float:
    """Bennett's estimate of the log ratio of two posteriors' constants, from as many draws of each."""
    return brentq(lambda log: expit(without - log).sum() - expit(log - with_site).sum(), -1e5, 0)


def bridged(without: jsdm.Fit, whole: jsdm.Fit, left: np.ndarray, stages: int) -> float:
    """The left-out site's joint log score, by putting its records back in stages."""
    survey, fits = whole.survey, [without]
    site, cuts = survey.some_sites(left), np.linspace(0, survey.occurrences.shape[1], stages + 1).astype(int)
    for cut in cuts[1:-1]:
        some = survey.occurrences.mask(np.outer(left, np.arange(cuts[-1]) >= cut))
        model = jsdm.Model(jsdm.Survey(some, survey.sites), whole.specification.design.formula, EFFECTS)
        fits.append(model.fit(seed=int(cut), **SAMPLING))
    return sum(
        bridge(by_draw(after, site, *species), by_draw(before, site, *species))
        for (before, after), species in zip(pairwise([*fits, whole]), pairwise(cuts), strict=True)
    )


def compare(survey: jsdm.Survey, formula: str, n_refits: int, stages: int) -> pd.DataFrame:
    effects = EFFECTS if stages else None
    fit = jsdm.Model(survey, formula, effects).fit(seed=0, **SAMPLING)
    result, rows = jsdm.loo(fit, cores=1, progress=False), {}
    order = survey.occurrences.sum(axis=1).sort_values(kind="stable").index
    for seed, site in enumerate(order[np.linspace(0, len(order) - 1, n_refits).round().astype(int)], 1):
        left = survey.sites.index == site
        refit = jsdm.Model(survey.some_sites(~left), formula, effects).fit(seed=seed, **SAMPLING)
        held = predict_held_out(refit, survey.some_sites(left))
        reference = bridged(refit, fit, left, stages) if stages else held.joint[0]
        rows[site] = {
            "k": result.pareto_k.loc[site].item(),
            "reference": reference,
            "fitted_error": (result.elpd_i + result.p_loo_i).loc[site].item() - reference,
            "loo_error": result.elpd_i.loc[site].item() - reference,
            "held_out_error": held.joint[0] - reference,
            "reported_bias": -held.bias[0],
            "reported_error": np.sqrt(held.bias[0] ** 2 + held.variance[0]),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case in sys.argv[1:] or CASES:
        table = compare(*CASES[case]())
        table = pd.concat([table, pd.DataFrame({"mean": table.mean(), "rms": (table**2).mean() ** 0.5}).T])
        print(f"{case}\n{table.round(2).to_string()}\n", flush=True)
