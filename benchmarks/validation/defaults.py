"""Held-out log scores of other priors and numbers of factors, beside those of the defaults.

usage: python -m benchmarks.validation.defaults FOLDER [SURVEY ...] [--only CANDIDATE ...]

Each figure is the gain over the defaults in a mean log score of a site, with its paired standard
error, in three random folds. "reseeded" is the defaults with other chains, and shows the Monte Carlo error.
The joint score would need far more draws.
The survey "simulated" gives instead the share of true correlations that 90% intervals cover, and their error.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import jsdm
from benchmarks.surveys import read
from jsdm.validation.folds import assign_folds

SURVEYS = ("eucalypts", "hubbard_brook", "finnish_birds", "alpine", "swiss_birds", "madagascar", "simulated")


def normal_priors(survey: jsdm.Survey) -> dict:
    """Format 1's model: one scale for all species, normal slopes, and no factors chosen by the records."""
    n_species, placed = survey.occurrences.shape[1], survey.coordinates is not None
    local = min(-(-n_species // 6), 3) * (1 if placed else 2)
    fields = [
        jsdm.Spatial(min(-(-n_species // 2), 5), species_spread=0, factor_spread=0),
        jsdm.Patches(species_spread=0),
    ]
    effects = [
        *(fields if placed else []),
        jsdm.Local(local, species_spread=0, factor_spread=0, own_factors=()),
    ]
    return {"effects": effects, "priors": jsdm.Priors(slope_tails=0, marginal=False)}


def candidates(survey: jsdm.Survey) -> dict[str, dict]:
    *fields, local = (x for x in jsdm.Model(survey).specification.effects if not x.added)
    if not fields:
        other = {f"{count} factors": {"effects": jsdm.Local(count)} for count in (3, 2 * local.factors)}
        return {"defaults": {}, "one normal prior for all species": normal_priors(survey), **other}
    spatial, patches = fields

    def effects(spatial={}, patches={}, local={}) -> dict:  # noqa: B006
        return {"effects": [jsdm.Spatial(**spatial), jsdm.Patches(**patches), jsdm.Local(**local)]}

    def factors(effect: jsdm.Local, times: float) -> dict:
        return {"factors": max(1, round(effect.factors * times))}

    return {
        "defaults": {},
        "reseeded": {},
        "one normal prior for all species": normal_priors(survey),
        "half the spatial factors": effects(spatial=factors(spatial, 0.5)),
        "twice the spatial factors": effects(spatial=factors(spatial, 2)),
        "half the local factors": effects(local=factors(local, 0.5)),
        "twice the local factors": effects(local=factors(local, 2)),
        "half the patterns": effects(patches={"patterns": patches.patterns // 2}),
        "scales halved": effects(*[{"scale": local.scale / 2}] * 3),
        "scales doubled": effects(*[{"scale": local.scale * 2}] * 3),
        "flatter range prior": effects(spatial={"range_shape": (2, 2)}),
        "Matérn 3/2": effects(spatial={"kernel": "matern32"}),
        "slope spread halved": {"priors": jsdm.Priors(slope_spread=jsdm.Priors.slope_spread / 2)},
    }


def gains(survey: jsdm.Survey, formula: str, models: dict[str, dict]) -> pd.DataFrame:
    folds, scores = assign_folds(survey, 3, None, np.random.default_rng(1)), {}
    for name, settings in models.items():
        model, seed = jsdm.Model(survey, formula, **settings), 2 if name == "reseeded" else 1
        result = jsdm.cross_validate(model, folds, seed=seed, cores=1, progress=False, chains=3, draws=150)
        scores[name] = result.by_site[["log_score", "conditional_log_score"]]
    gain = pd.concat({name: each - scores["defaults"] for name, each in scores.items()}, axis=1)
    cells = (gain.mean().map("{:+.3f}".format) + gain.sem().map(" ({:.3f})".format)).unstack(sort=False)
    cells.loc["defaults"] = scores["defaults"].mean().map("{:.3f}".format)
    return cells


def simulated(rng: np.random.Generator, n_species: int) -> tuple[jsdm.Survey, np.ndarray]:
    """250 sites, 1 to 4 spatial and 0 to 2 local factors, and patches. Also the true correlations."""
    sites = pd.DataFrame(rng.uniform(0, 100, (250, 3)), columns=["x", "y", "rain"])
    distance = cdist(sites[["x", "y"]], sites[["x", "y"]])

    def fields(reach: float, count: int) -> np.ndarray:
        return np.linalg.cholesky(np.exp(-distance / reach)) @ rng.normal(size=(250, count))

    shared = [fields(rng.uniform(4, 25), 1) for _ in range(rng.integers(1, 5))]
    factors, patchy = np.hstack([*shared, rng.normal(size=(250, rng.integers(3)))]), rng.uniform(0, 0.8)
    loadings = rng.normal(0, rng.uniform(0.3, 0.8), (factors.shape[1], n_species))
    latent = rng.normal(-0.7, 0.8, n_species) + np.outer(
        sites["rain"] / 30 - 1.6, rng.normal(0, 0.5, n_species)
    )
    latent += factors @ loadings + patchy * fields(15, n_species) + rng.normal(size=latent.shape)
    unit = loadings / np.sqrt((loadings**2).sum(0) + patchy**2 + 1)
    return jsdm.Survey(pd.DataFrame(latent > 0).add_prefix("sp"), sites, coords=("x", "y")), unit.T @ unit


def coverage() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for n_species in (8, 12, 20, 40) * 3:
        (survey, truth), pairs = simulated(rng, n_species), np.triu_indices(n_species, 1)
        for name, settings in candidates(survey).items():
            model, seed = jsdm.Model(survey, "~ rain", **settings), 2 if name == "reseeded" else 1
            found = jsdm.correlations(model.fit(seed=seed, chains=1, draws=400, progress=False), ci_prob=0.9)
            mean, lower, upper = (
                (found.sel(stat=s).to_numpy() - truth)[pairs] for s in ("mean", "lower", "upper")
            )
            rows.append((name, np.mean((lower < 0) & (upper > 0)), np.sqrt(np.mean(mean**2))))
    return (
        pd.DataFrame(rows, columns=["model", "covered", "error"]).groupby("model", sort=False).mean().round(3)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("surveys", nargs="*", default=SURVEYS)
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    for name in given.surveys:
        if name == "simulated":
            print(coverage().to_string())
            continue
        survey, formula = read(given.folder, name)
        models = candidates(survey)
        models = {each: models[each] for each in ["defaults", *(given.only or models)]}
        print(name, gains(survey, formula, models).to_string(), sep="\n", flush=True)
