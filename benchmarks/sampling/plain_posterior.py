"""jsdm's posterior beside that of `plain_model`, sampled by PyMC's own NUTS, on a small simulated survey.

usage: python -m benchmarks.sampling.plain_posterior [CSV]

Prints the differences of means and of standard deviations, in Monte Carlo standard errors. The plain model's
summary goes to CSV; tests/sampling/plain_posterior.csv is one.
"""

import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import jsdm
from benchmarks.sampling.plain_model import plain_model


def small_model() -> jsdm.Model:
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 100, (36, 3)), columns=["x", "y", "rain"])
    patterns = np.c_[
        sites["rain"] / 30 - 1.6, np.sin(sites["x"] / 15) + np.cos(sites["y"] / 20), rng.normal(size=36)
    ]
    records = patterns @ rng.normal(0, 0.9, (3, 5)) + rng.normal(size=(36, 5)) > 0
    survey = jsdm.Survey(pd.DataFrame(records.astype(int)).add_prefix("sp"), sites, coords=("x", "y"))
    return jsdm.Model(
        survey,
        "~ rain",
        [
            jsdm.Spatial(2),
            jsdm.Patches(),
            jsdm.Local(2, nugget=True, own_factors=[("sp0", "sp1")], weak_pairs=False),
        ],
    )


def with_jsdm(model: jsdm.Model, draws: int) -> xr.Dataset:
    with warnings.catch_warnings(action="ignore", category=jsdm.ConvergenceWarning):
        return model.fit(seed=1, draws=draws, cores=1, progress=False).draws


def with_pymc(model: jsdm.Model, draws: int) -> xr.Dataset:
    with plain_model(model, centred=False):
        trace = pm.sample(draws, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=1, quiet=True)
    print("Divergences of the plain model:", int(trace["sample_stats"]["diverging"].sum()))
    return trace["posterior"].to_dataset()


def summary(draws: xr.Dataset) -> pd.DataFrame:
    """Means and standard deviations of what is identified, with their Monte Carlo errors."""
    loadings = np.concatenate([draws["spatial_loadings"], draws["local_loadings"]], axis=2)
    patches = draws["patches_scale"].to_numpy()[..., None] * draws["patches_species_scales"].to_numpy()
    sd = np.sqrt((loadings**2).sum(2) + 1 + patches**2)
    unit, (first, second) = loadings / sd[:, :, None], np.triu_indices(sd.shape[-1], 1)
    plain = ["community_mean", "spread", "spatial_scale", "patches_scale", "patches_decay", "local_scale"]
    quantities = {name: draws[name].to_numpy() for name in plain} | {
        "coefficient": draws["coefficients"].to_numpy() / sd[:, :, None],
        "correlation": (unit[..., first] * unit[..., second]).sum(2),
        "own_strength": draws["local_own_strengths"].to_numpy(),
        "range_position": np.sort(draws["spatial_position"]),
    }
    table = az.summary(az.from_dict({"posterior": quantities}), round_to="none")
    return table[["mean", "sd", "mcse_mean", "mcse_sd"]].astype(float)


def differences(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """In standard errors."""
    errors = {part: np.hypot(one[f"mcse_{part}"], other[f"mcse_{part}"]) for part in ("mean", "sd")}
    return pd.DataFrame({part: (one[part] - other[part]) / error for part, error in errors.items()})


if __name__ == "__main__":
    plain = summary(with_pymc(small_model(), 4_000))
    for path in sys.argv[1:]:
        plain.to_csv(path, float_format="%.5f")
    errors = differences(summary(with_jsdm(small_model(), 5_000)), plain)
    print(errors.round(1).to_string())
    print(f"Root mean square {np.sqrt((errors**2).mean(axis=None)):.2f}")
    print(f"Worst {errors.abs().max(axis=None):.2f}")
    print(f"A standard error is about {(plain['mcse_mean'] / plain['sd']).median():.3f} posterior sd")
