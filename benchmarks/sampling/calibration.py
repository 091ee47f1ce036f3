"""Simulation-based calibration of default fits (Talts et al. 2018).

usage: python -m benchmarks.sampling.calibration [REPLICATES]

Communities are drawn from the default priors, written out here with dense Gaussian processes. They are fitted
as users fit, to the verdict and with any restarts. If all is right, the rank of each true value among its
draws is uniform. Prints Kolmogorov-Smirnov p-values, with and without space, and for wrong priors, which the
same test must catch. Without space, one pair has a factor of its own. The ranks go to calibration.png.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr
from scipy.stats import gmean, kstest, truncnorm

import jsdm

SITES, SPECIES, FACTORS = 40, 5, 2
PAIR = [("sp0", "sp1")]


def model_of(records: np.ndarray, sites: pd.DataFrame, spatial: bool, wrong: bool = False) -> jsdm.Model:
    """With `wrong`, the priors expect slopes, loadings and ranges that are too small."""
    scale, shape, spread = (0.15, (2, 8), 0.1) if wrong else (0.5, (4, 4), 0.5)
    fields = [jsdm.Spatial(FACTORS, scale=scale, range_shape=shape), jsdm.Patches(scale=scale)]
    survey = jsdm.Survey(pd.DataFrame(records).add_prefix("sp"), sites, coords=("x", "y"))
    effects = (
        [*fields, jsdm.Local(scale=scale, nugget=True)]
        if spatial
        else [jsdm.Local(FACTORS, scale=scale, own_factors=PAIR)]
    )
    return jsdm.Model(survey, "~ rain", effects, priors=jsdm.Priors(slope_spread=spread))


def coefficients(rng: np.random.Generator, effects: np.ndarray, added_variance: np.ndarray) -> np.ndarray:
    """Intercepts and slopes from the priors, given the effects (site, species) and what they add to 1."""
    departures = rng.normal(size=(2, effects.shape[1]))
    departures[1] = np.sinh(0.7 * departures[1]) / np.sqrt(np.expm1(2 * 0.7**2) / 2)
    mean, spread = rng.normal(0, [2, 0.5]), rng.lognormal(np.log([1, 0.5]), [0.4, 0.75])
    sd = np.sqrt(1 + added_variance)
    beta = (mean[:, None] + spread[:, None] * departures) * sd / gmean(sd)
    beta[0] -= effects.mean(0)
    return beta


def weak_pairs(rng: np.random.Generator, lone: bool) -> np.ndarray:
    """The noise's correlations, from their prior. With `lone`, the first pair has a factor instead."""
    shape = SPECIES, SPECIES
    found = np.triu(
        truncnorm.rvs(-2, 2, 0, 0.45, shape, random_state=rng) * (rng.random(shape) < 0.2 / 1.2), 1
    )
    found[0, 1] *= not lone
    found += found.T
    taken = np.abs(found).sum(1)  # of each species' noise, which must be at most 90%
    return np.eye(SPECIES) + found / np.maximum(np.maximum.outer(taken, taken) / 0.9, 1)


def community(template: jsdm.Model, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, float]]:
    """Records from the priors, and the truth behind them."""
    specification, sites = template.specification, template.survey.sites
    scales, truth = rng.lognormal(np.log(0.5), 0.6, 3), {}
    of_species, patches_sd = np.c_[1, scales[2]].T * rng.lognormal(-0.36, 0.6, (2, SPECIES))
    multiples = rng.lognormal(np.linspace(0.7, -0.7, FACTORS), 0.7, (2, FACTORS))
    local_sd, spatial_sd = scales[:2, None] * multiples / np.sqrt((multiples**2).mean(1, keepdims=True))
    standard, factors = rng.normal(0, of_species, (FACTORS, SPECIES)), rng.normal(size=(SITES, FACTORS))
    loadings = local_sd[:, None] * standard
    own, patches_variance, noise = 0.0, 0.0, np.ones(SPECIES)
    if len(specification.effects) > 1:
        (spatial, patches, _), points = specification.effects, sites[["x", "y"]].to_numpy()
        ranges = spatial.range[0] * (spatial.range[1] / spatial.range[0]) ** rng.beta(4, 4, FACTORS)
        roots = np.linalg.cholesky(np.exp(-cdist(points, points) / ranges[:, None, None]))
        factors = np.c_[factors, np.matvec(roots, rng.normal(size=(FACTORS, SITES))).T]
        loadings = np.r_[loadings, spatial_sd[:, None] * standard]
        power = np.exp(specification.arrays["patches_log_power"].to_numpy() * rng.beta(2, 2))
        weights = rng.normal(0, np.outer(patches_sd, np.sqrt(power / power.sum())))
        own, patches_variance = patches.basis(specification.arrays, points)[0] @ weights.T, patches_sd**2
        truth = {"shorter range": ranges.min(), "longer range": ranges.max()}
        truth |= {"spatial scale": scales[1], "patches scale": scales[2]}
        added_variance = (factors @ loadings).var(0) + own.var(0)
    else:
        added_variance = (factors @ loadings).var(0)  # the pair's factor only takes the place of noise
        strength = rng.normal(0, 1.5)
        pair = np.r_[strength, np.sqrt(strength**2 + 0.25), np.zeros(SPECIES - 2)]
        noise = 1 / np.sqrt(1 + pair**2)
        loadings, factors = np.r_[loadings, [pair * noise]], np.c_[factors, rng.normal(size=SITES)]
    effects = factors @ loadings + own
    beta = coefficients(rng, effects, added_variance)
    fixed = specification.design.matrix @ beta
    weak = weak_pairs(rng, lone=len(specification.effects) == 1)
    records = fixed + effects + noise * rng.multivariate_normal(np.zeros(SPECIES), weak, SITES) > 0

    sd = np.sqrt((loadings**2).sum(0) + patches_variance + noise**2)
    rho = (loadings[:, 0] @ loadings[:, 1] + weak[0, 1] * noise[0] * noise[1]) / (sd[0] * sd[1])
    return records.astype(int), truth | {
        "local scale": scales[0],
        "intercept": beta[0, 0],
        "slope": beta[1, 0],
        "correlation": rho,
        "log odds ratio": float(jsdm.pair_table(*(fixed[0] / sd)[:2], rho).log_odds_ratio),
        "log-likelihood": log_ndtr((2 * records - 1) * (fixed + effects)).sum(),
    }


def posterior(fit: jsdm.Fit) -> dict[str, np.ndarray]:
    """The draws of what `community` knows."""
    found, beta = fit.idata.posterior, fit.draws["coefficients"].to_numpy()
    means = jsdm.latent_means(fit, given=["known", "local"], summary=False)
    means = means.transpose("chain", "draw", "site", "species").to_numpy()
    odds = jsdm.odds_ratios(fit, PAIR, summary=False)["log_odds_ratio"]
    draws = {name.replace("_", " "): found[name] for name in found if name.endswith("_scale")} | {
        "intercept": beta[..., 0, 0],
        "slope": beta[..., 1, 0],
        "correlation": jsdm.correlations(fit, summary=False).sel(species="sp0", other="sp1"),
        "log odds ratio": odds.isel(pair=0, site=0),
        "log-likelihood": log_ndtr((2 * fit.survey.occurrences.to_numpy() - 1) * means).sum((2, 3)),
    }
    if "spatial_range" in found:
        draws |= {
            "shorter range": found["spatial_range"][..., 0],
            "longer range": found["spatial_range"][..., -1],
        }
    return {name: np.ravel(values) for name, values in draws.items()}


def ranks(replicates: int, *, spatial: bool, wrong: bool = False, **options: int) -> pd.DataFrame:
    """Each true value's rank among 48 draws, spread evenly from 0 to 1. `options` go to `fit`."""
    rng, rows = np.random.default_rng(0), []
    sites = pd.DataFrame(rng.uniform(0, 100, (SITES, 3)), columns=["x", "y", "rain"])
    with warnings.catch_warnings(action="ignore"):
        template = model_of(np.eye(SITES, SPECIES, dtype=int), sites, spatial)
        while len(rows) < replicates:
            records, truth = community(template, rng)
            if not records.any():  # a choice that looks only at the records leaves the ranks uniform
                continue
            model = model_of(records, sites, spatial, wrong)
            fit = model.fit(seed=len(rows), cores=1, progress=False, **options)
            drawn = posterior(fit.thin(48 // fit.draws.sizes["chain"]))
            rows.append({name: ((drawn[name] < truth[name]).sum() + rng.random()) / 49 for name in truth})
    return pd.DataFrame(rows)


def p_values(found: pd.DataFrame) -> pd.Series:
    """Ranks that lean to one side show a bias, and folded ones that do show a wrong width."""
    both = (each.apply(lambda rank: kstest(rank, "uniform").pvalue) for each in (found, abs(2 * found - 1)))
    return (2 * np.minimum(*both)).clip(upper=1)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    runs = {
        "spatial": ranks(count, spatial=True),
        "not spatial": ranks(count, spatial=False),
        "wrong priors": ranks(count // 4, spatial=True, wrong=True),
    }
    print(
        pd.DataFrame({name: p_values(found) for name, found in runs.items()}).to_string(float_format="%.2g")
    )
    figure, axes = plt.subplots(3, 10, figsize=(20, 6), sharex=True, layout="constrained")
    for row, (name, found) in zip(axes, runs.items(), strict=True):
        row[0].set_ylabel(name)
        for ax, quantity in zip(row, runs["spatial"], strict=True):
            ax.set_title(quantity)
            ax.hist(found.get(quantity, []), np.linspace(0, 1, 11))
            ax.set_visible(quantity in found or ax is row[0])
    figure.savefig("calibration.png", dpi=70)
