"""How often intervals hold the truth, in surveys drawn from the priors of a model with every part.

usage: python -m benchmarks.designs.coverage SURVEYS

The surveys are simulated with plain NumPy. If the model and its sampler are right, the share of draws below
the truth is uniform, so 90% intervals hold it 90% of the time.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import jsdm
from jsdm.model.variables import SCALE_LOG_SD

SITES, SPECIES, RANGES, SCALE = 90, 16, (1, 20), 0.5
PRIORS = jsdm.Priors(mean_sd=0.5, slope_mean_sd=0.5, slope_tails=0, marginal=False)


def below_truth(rng: np.random.Generator) -> dict[str, float]:
    """For one survey, the share of each quantity's draws that is below its true value."""
    names, tips = [f"sp{j}" for j in range(SPECIES)], np.arange(SPECIES)
    related = 1 - np.ceil(np.log2((tips[:, None] ^ tips) + 1)) / np.log2(SPECIES)
    mass, rain = (stats.zscore(rng.normal(size=count)) for count in (SPECIES, SITES))
    years = np.sort(rng.choice(25, 10, replace=False))
    transect, observer, when = (rng.permutation(np.arange(SITES) % count) for count in (15, 5, len(years)))

    signal, effects = rng.uniform(), rng.normal(0, PRIORS.trait_sd, 2)
    scales = rng.lognormal(np.log(SCALE), SCALE_LOG_SD, 3)
    reach = RANGES[0] * (RANGES[1] / RANGES[0]) ** rng.beta(3, 3)
    spread = rng.lognormal(
        np.log([PRIORS.intercept_spread, PRIORS.slope_spread]),
        [PRIORS.intercept_spread_log_sd, PRIORS.slope_spread_log_sd],
    )
    covariance = signal * related + (1 - signal) * np.eye(SPECIES)
    rest = rng.multivariate_normal(np.zeros(SPECIES), covariance, 2) * spread[:, None]
    beta = rng.normal(0, PRIORS.mean_sd, (2, 1)) + np.outer(effects, mass) + rest
    over_time = rng.multivariate_normal(np.zeros(len(years)), np.exp(-abs(years[:, None] - years) / reach))
    factors = np.c_[rng.normal(size=15)[transect], rng.normal(size=5)[observer], over_time[when]]
    factors -= factors.mean(0)  # the intercept's prior is on a species' mean over the sites
    latent = beta[0] + np.outer(rain, beta[1]) + factors * scales @ rng.normal(size=(3, SPECIES))
    records = pd.DataFrame(1.0 * (latent + rng.normal(size=latent.shape) > 0), columns=names)

    survey = jsdm.Survey(
        records.mask(rng.random(records.shape) < 0.2),
        pd.DataFrame({"rain": rain, "transect": transect, "observer": observer, "year": years[when]}),
        traits=pd.DataFrame({"mass": mass}, names),
        tree=pd.DataFrame(related, names, names),
    )
    plain = {"factors": 1, "scale": SCALE, "species_spread": 0}
    design = [jsdm.Group(column, **plain) for column in ("transect", "observer")]
    design.append(jsdm.Temporal("year", range=RANGES, range_shape=(3, 3), **plain))
    model = jsdm.Model(survey, "~ rain", design, trait_formula="~ mass", priors=PRIORS)
    fit = model.fit(seed=int(rng.integers(2**32)), chains=1, draws=400, cores=1, progress=False)
    posterior, explained = fit.idata["posterior"], jsdm.trait_effects(fit, summary=False)["explained"]
    pairs = {
        "coefficient": (posterior["beta"][..., 0, 1], beta[1, 0]),
        "trait effect": (posterior["beta_trait"][..., 0, 1], effects[1]),
        "share explained": (explained[..., 1], max(1 - rest[1].var() / beta[1].var(), 0)),
        "phylogenetic signal": (posterior["phylogenetic_signal"], signal),
        "scale of 15 transects": (posterior["group_transect_scale"], scales[0]),
        "scale of 5 observers": (posterior["group_observer_scale"], scales[1]),
        "scale in time": (posterior["temporal_scale"], scales[2]),
        "range in time": (posterior["temporal_range"], reach),
    }
    # Ties, which a share of zero has, are broken at random.
    return {
        name: float((draws < truth).mean() + rng.uniform() * (draws == truth).mean())
        for name, (draws, truth) in pairs.items()
    }


def main(count: int) -> None:
    shares = pd.DataFrame([below_truth(rng) for rng in np.random.default_rng(0).spawn(count)])
    table = {
        "in 90% interval": ((shares - 0.5).abs() < 0.45).mean(),
        "p of uniformity": shares.apply(lambda column: stats.kstest(column, "uniform").pvalue),
    }
    print(pd.DataFrame(table).round(2))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main(int(sys.argv[1]))
