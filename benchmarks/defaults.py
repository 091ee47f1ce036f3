"""Held-out joint log scores of other priors and numbers of factors, beside those of the defaults.

usage: python benchmarks/defaults.py FOLDER [SURVEY ...]

Each figure is the gain over the defaults in the mean joint log score of a site, with its paired standard
error, in three random folds. "reseeded" is the defaults with other chains, and shows the Monte Carlo error.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from surveys import read

import jsdm
from jsdm.validation.folds import assign_folds

SURVEYS = ("eucalypts", "hubbard_brook", "finnish_birds", "alpine", "swiss_birds")


def candidates(survey: jsdm.Survey) -> dict[str, dict]:
    spatial, patches, local = jsdm.Model(survey).specification.effects

    def effects(spatial={}, patches={}, local={}) -> dict:  # noqa: B006
        return {"effects": [jsdm.Spatial(**spatial), jsdm.Patches(**patches), jsdm.Local(**local)]}

    def factors(effect: jsdm.Local, times: float) -> dict:
        return {"factors": max(1, round(effect.factors * times))}

    return {
        "defaults": {},
        "reseeded": {},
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


def gains(survey: jsdm.Survey, formula: str, models: dict[str, dict]) -> pd.Series:
    folds, scores = assign_folds(survey, 3, None, np.random.default_rng(1)), {}
    for name, settings in models.items():
        model, seed = jsdm.Model(survey, formula, **settings), 2 if name == "reseeded" else 1
        result = jsdm.cross_validate(model, folds, seed=seed, cores=1, progress=False, chains=1, draws=500)
        scores[name] = result.by_site["joint_log_score"]
    gain = pd.DataFrame(scores).sub(scores["defaults"], axis=0)
    cells = gain.mean().map("{:+.3f}".format) + gain.sem().map(" ({:.3f})".format)
    cells["defaults"] = f"{scores['defaults'].mean():.3f}"
    return cells


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or SURVEYS:
        survey, formula = read(sys.argv[1], name)
        print(name, gains(survey, formula, candidates(survey)).to_string(), sep="\n", flush=True)
