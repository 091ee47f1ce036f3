"""Simulation-based calibration of each family (Talts et al. 2018).

usage: python -m benchmarks.families.calibration REPLICATES [FAMILY...]

Small communities with one factor are drawn from the default priors, which are written out here. If all is
right, the rank of each true value among its draws is uniform. Prints Kolmogorov-Smirnov p-values, and the
same for the truth moved by one posterior standard deviation, which the test must catch.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import jsdm
from benchmarks.sampling.calibration import coefficients, p_values

SITES, SPECIES, VISITS = 40, 4, 3
FAMILIES = {
    "counts": jsdm.Counts("hours", usual_effort=1),
    "classes": jsdm.families.Classes([1, 2, 3]),
    "amounts": jsdm.families.Amounts(unit=1),
    "detections": jsdm.Detections("~ wind"),
}


def standardised(values):
    return (values - values.mean()) / values.std()


def pooled(rng, count, centre, centre_sd, spread):
    """Each species' value, their mean and their spread."""
    mean, sd = rng.normal(centre, centre_sd), rng.lognormal(np.log(spread), 0.5)
    return rng.normal(mean, sd, count), mean, sd


def latent_values(rng, rain):
    scale = rng.lognormal(np.log(0.5), 0.6)
    loadings = rng.normal(0, scale * rng.lognormal(-0.36, 0.6, SPECIES))
    effects = np.outer(rng.normal(size=SITES), loadings)
    beta = coefficients(rng, effects, effects.var(0))
    correlation = np.prod(loadings[:2] / np.hypot(1, loadings[:2]))
    truth = {"intercept": beta[0, 0], "slope": beta[1, 0], "correlation": correlation}
    return beta[0] + np.outer(rain, beta[1]) + effects + rng.normal(size=effects.shape), truth


def recorded(rng, name, z, sites, visits):
    """The records, and by each of the family's variables its first true value."""
    count = z.shape[1]
    if name == "classes":
        own = [pooled(rng, count, np.log(2 / 3), 1, 0.3) for _ in range(2)]
        cuts = np.exp([own[0][0], own[1][0]]).cumsum(0)
        return (z > 0) * 1 + (z > cuts[0]) + (z > cuts[1]), {"log_class_width": own[0]}
    if name == "detections":
        intercepts, slopes = pooled(rng, count, 0, 1, 0.5), pooled(rng, count, 0, 0.5, 0.2)
        luck = rng.lognormal(np.log(0.25), 0.6)
        probit = intercepts[0] + np.outer(visits["wind"], slopes[0]) + rng.normal(0, luck, (len(visits), 1))
        seen = (z > 0).repeat(VISITS, axis=0) & (probit + rng.normal(size=probit.shape) > 0)
        return seen * 1, {"detection_coefficients": intercepts, "luck_scale": [luck]}
    priors = {"counts": [(0, 0.7, 0.3), (np.log(0.3), 0.6, 0.3)]}
    priors["amounts"] = [(np.log(2), 1, 0.5), (np.log(0.5), 0.6, 0.3)]
    own = {
        f"log_{name[:-1]}_{part}": pooled(rng, count, *x)
        for part, x in zip(("scale", "power"), priors[name], strict=True)
    }
    scale, power = (np.exp(each[0]) for each in own.values())
    if name == "amounts":
        return (power * scale * z.clip(0)) ** (1 / power), own
    return np.floor(sites[["hours"]].to_numpy() * (1 + power * scale * z).clip(0) ** (1 / power)), own


def ranks(name, replicates):
    """Each true value's rank among 48 draws, from 0 to 1; and that of a wrong one."""
    rng, rows, wrong = np.random.default_rng(0), [], []
    sites = pd.DataFrame({"rain": standardised(rng.normal(size=SITES)), "hours": rng.uniform(0.5, 2, SITES)})
    keys = pd.MultiIndex.from_product([range(SITES), range(VISITS)], names=["site", "visit"])
    visits = pd.DataFrame({"wind": standardised(rng.normal(size=len(keys)))}, keys)
    while len(rows) < replicates:
        z, truth = latent_values(rng, sites["rain"])
        records, own = recorded(rng, name, z, sites, visits)
        table = pd.DataFrame(records, keys if name == "detections" else sites.index).add_prefix("sp")
        try:  # a choice that looks only at the records leaves the ranks uniform
            survey = jsdm.Survey(
                table, sites, visits=visits if name == "detections" else None, species=list(table)
            )
            model = jsdm.Model(survey, "~ rain", [jsdm.Local(1, own_factors=[])], family=FAMILIES[name])
        except jsdm.InputError:
            continue
        fit = model.fit(seed=len(rows), chains=2, draws=144, cores=1, progress=False).thin(24)
        beta, rho = fit.draws["coefficients"], jsdm.correlations(fit, summary=False)
        drawn = {"intercept": beta[..., 0, 0], "slope": beta[..., 1, 0]}
        drawn["correlation"] = rho.sel(species="sp0", other="sp1")
        for variable, values in own.items():
            for suffix, value in zip(("", "_mean", "_spread"), values, strict=False):
                truth[variable + suffix] = np.ravel(value)[0]
                drawn[variable + suffix] = fit.draws[variable + suffix].to_numpy().reshape(48, -1)[:, 0]
        for found, shift in (rows, 0), (wrong, 1):
            below = {
                key: (np.ravel(x) < truth[key] + shift * np.ravel(x).std()).sum() for key, x in drawn.items()
            }
            found.append({key: (count + rng.random()) / 49 for key, count in below.items()})
    return pd.DataFrame(rows), pd.DataFrame(wrong)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for family in sys.argv[2:] or FAMILIES:
        table = pd.concat(map(p_values, ranks(family, int(sys.argv[1]))), axis=1, keys=[family, "moved"])
        print(table.to_string(float_format="%.2g"), flush=True)
