"""Surveys and fits made from stated values, so that most tests need no sampling."""

import hashlib
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

import jsdm
from jsdm.model.graph import build
from jsdm.model.specification import Specification

_LAYOUTS = {}


def small_survey(n_sites=40, n_species=6, seed=0):
    """Random records at random places in a square of side 100, with `elevation`, `rain` and `habitat`."""
    rng = np.random.default_rng(seed)
    index = pd.Index([f"s{i}" for i in range(n_sites)], name="site")
    sites = pd.DataFrame(rng.uniform(0, 100, (n_sites, 2)), index, ["x", "y"])
    sites["elevation"], sites["rain"] = rng.normal(1000, 300, n_sites), rng.gamma(4, 200, n_sites)
    sites["habitat"] = np.resize(["bog", "heath", "wood"], n_sites)
    records = rng.random((n_sites, n_species)) < 0.4
    records[:2] = np.eye(2, dtype=bool)[:, :1]
    occurrences = pd.DataFrame(records.astype(int), index, [f"sp{j}" for j in range(n_species)])
    return jsdm.Survey(occurrences, sites, coords=("x", "y"))


def visited_survey(survey, seed=0):
    """Its species on two or three visits to each site, of which a calm one finds most."""
    rng = np.random.default_rng(seed)
    sites = np.repeat(survey.sites.index, np.resize([3, 2], len(survey.sites)))
    visits = pd.DataFrame({"site": sites, "wind": rng.uniform(0, 5, len(sites))})
    visits["visit"] = visits.groupby("site").cumcount() + 1
    there = survey.occurrences.loc[sites].reset_index(drop=True)
    records = there * (rng.random(there.shape) < 0.9 - visits[["wind"]].to_numpy() / 10)
    return jsdm.Survey(
        records.join(visits[["site", "visit"]]), survey.sites, visits=visits, coords=("x", "y")
    )


def stated_fit(
    survey,
    formula="~ 1",
    effects=None,
    *,
    trait_formula="~ 1",
    family="presence",
    association_formula="~ 1",
    association_effects=None,
    chains=2,
    draws=20,
    seed=0,
    **values,
):
    """A fit whose draws are `values`, broadcast over chains and draws. Other variables are random.

    The names and shapes are the PyMC model's: `coefficients` (term, species) of the standardised terms,
    `local_loadings` and `spatial_loadings` (factor, species), `spatial_factors` (factor, place), with places
    in the order of `fit.specification.arrays["spatial_places"]`, `spatial_position` (factor) from 0 to 1
    between the log range's bounds, `patches_scale`, `patches_loadings` (pattern, species) and so on.
    """
    changes = association_formula, association_effects
    specification = Specification.create(
        survey, formula, effects, None, trait_formula, None, family, *changes
    )
    # Random records now and then suggest a lone pair, which would upset a test's stated correlations.
    effects = [
        replace(effect, own_factors=())
        if isinstance(effect, jsdm.Local) and "own_factors" in effect.chosen
        else effect
        for effect in specification.effects
    ]
    specification = replace(specification, effects=tuple(effects))
    (dimensions, labels), rng, variables = _layout(specification), np.random.default_rng(seed), {}
    follows = any(getattr(effect, "nugget", False) for effect in effects) and "local_loadings" not in values
    for name, dims in dimensions.items():
        if name == "local_loadings" and follows:
            continue
        shape = (chains, draws, *(len(labels[dim]) for dim in dims))
        if name in values:
            value = np.broadcast_to(values.pop(name), shape)
        elif name.startswith("log_"):
            value = (
                rng.normal(-0.7, 0.1, shape) if not name.endswith("spread") else rng.uniform(0.3, 0.7, shape)
            )
        elif name.endswith(("species_scales", "factor_scales")):
            value = np.ones(shape)
        elif name.endswith(("factors", "loadings", "coefficients", "mean", "trait_effects", "changes")):
            value = rng.normal(size=shape[2:]) + 0.3 * rng.normal(size=shape)
            value *= 1 if name.endswith("factors") else 0.1 if name.startswith("patches") else 0.6
        else:
            value = rng.uniform(0.3, 0.7, shape)
        variables[name] = (("chain", "draw", *dims), np.array(value, np.float32))
    assert not values, f"no such variables: {list(values)}"
    coords = {"chain": range(chains), "draw": range(draws), **labels}
    return jsdm.Fit.from_draws(specification, xr.Dataset(variables, coords))


def _layout(specification):
    """Each variable's dimensions, and their labels. Many tests share a model, which is slow to build."""
    key = hashlib.sha256(cloudpickle.dumps(specification)).digest()
    if key not in _LAYOUTS:
        model = build(specification)
        names = [variable.name for variable in model.free_RVs + model.deterministics]
        dimensions = {name: tuple(model.named_vars_to_dims.get(name, ())) for name in names}
        _LAYOUTS[key] = dimensions, {dim: list(labels) for dim, labels in model.coords.items()}
    return _LAYOUTS[key]
