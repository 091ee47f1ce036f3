"""A specification as a PyMC model: the one definition of the posterior."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from jsdm.cores import on_one_thread
from jsdm.errors import InputError, require_known
from jsdm.model import changing_variables, variables
from jsdm.model.coefficients import coefficients
from jsdm.model.design import Design
from jsdm.model.effect_variables import Contribution, EffectVariables
from jsdm.model.effects.base import FactorEffect
from jsdm.model.family_variables import FamilyVariables
from jsdm.model.pilot import Pilot, run_pilot
from jsdm.model.priors import Priors
from jsdm.model.rough_fit import RoughFit
from jsdm.model.specification import Specification
from jsdm.model.variables import data, stack, starting_at


class _Model(pm.Model):
    """A PyMC model in which the user's priors take the place of those with the same names."""

    replaced: Mapping[str, Any] = {}

    def register_rv(self, rv_var: Any, name: str, *, dims: Any = None, **options: Any) -> TensorVariable:
        if name not in self.replaced or options.get("observed") is not None:
            return super().register_rv(rv_var, name, dims=dims, **options)
        prior, shape = self.replaced[name], [self.dim_lengths[dim] for dim in dims or ()]
        if not isinstance(prior, TensorVariable) or not hasattr(
            getattr(prior.owner, "op", None), "ndim_supp"
        ):
            raise InputError(f"The prior of {name!r} must be a distribution, such as pm.HalfNormal.dist(1).")
        size = shape[: len(shape) - prior.owner.op.ndim_supp]
        return super().register_rv(change_dist_size(prior, size), name, dims=dims)


@on_one_thread
def build(specification: Specification, priors: Mapping[str, Any] | None = None) -> pm.Model:
    """The PyMC model. Its data are all shared variables, so surveys of any size share compiled code."""
    survey, design, family = specification.survey, specification.design, specification.family
    rough = RoughFit(design.matrix, survey, family)
    pilot = run_pilot(design.matrix, family.records(survey), rough)
    coords = {"site": survey.occurrences.index, "species": survey.occurrences.columns, "term": design.terms}
    with _Model(coords=coords, model=None) as model:  # never nested in the caller's own
        model.replaced = priors or {}
        nuggets = {each.nugget_of: each for each in specification.effects if isinstance(each, FactorEffect)}
        parts: list[Contribution] = []
        for effect in specification.effects:
            add = EffectVariables(effect, pilot, parts, nuggets.get(effect.name))
            parts.append(effect.build(survey, specification.arrays, add))
        bases = [part for part in parts if isinstance(part.values, np.ndarray)]
        random = [part for part in parts if not isinstance(part.values, np.ndarray)]
        fixed = np.concatenate([design.matrix.T, *(part.values for part in bases)])
        factors = stack([part.values for part in random], model.dim_lengths["site"])
        loadings = stack([part.loadings for part in bases + random], model.dim_lengths["species"])

        # The part of each pattern and factor that the covariates could mimic.
        projector = np.linalg.pinv(design.matrix).T
        mimicked = [data("mimicked", fixed[len(design.terms) :] @ projector)]
        mimicked.append(factors @ data("projector", projector))
        shift = pt.concatenate(mimicked).T @ loadings
        ones = pt.ones(model.dim_lengths["species"])
        # Roughly, each species' latent standard deviation about its covariates. It only sets coordinates.
        stretch = pt.sqrt(sum((part.variance @ part.loadings**2 for part in parts), ones))
        variance = sum((part.species_variance for part in parts), ones)
        own = FamilyVariables(rough, shift, stretch, partial(_coefficients, specification, pilot, variance))
        recorded, beta = family.build(survey, own), own.coefficients

        responses = pt.concatenate([beta, loadings])
        noise = pt.sqrt(ones - sum(part.noise_share for part in parts))
        fixed = data("fixed", fixed.astype(np.float32))
        if specification.association:
            by_effect = dict(zip(specification.effects, parts, strict=True))
            to_fixed = pt.concatenate([beta, *(part.loadings for part in bases)])
            changing_variables.occurrences(specification, recorded, pilot, by_effect, fixed, to_fixed)
        else:
            variables.occurrences(family, recorded, fixed, factors, responses, noise)
    require_known(model.replaced, [variable.name for variable in model.free_RVs], "variable in priors=")
    return model


def _coefficients(
    specification: Specification,
    pilot: Pilot,
    latent_variance: TensorVariable,
    shift: TensorVariable,
    stretch: TensorVariable,
    followed: list,
) -> TensorVariable:
    priors, intercept = specification.priors, np.arange(len(pilot.mean)) == 0
    mean_sd = data("mean_sd", np.where(intercept, priors.mean_sd, priors.slope_mean_sd))
    mean = pm.Normal("community_mean", 0, mean_sd, dims="term")
    median = np.where(intercept, priors.intercept_spread, priors.slope_spread)
    log_sd = np.where(intercept, priors.intercept_spread_log_sd, priors.slope_spread_log_sd)
    spread = pm.LogNormal(
        "spread",
        data("spread_log_median", np.log(median)),
        data("spread_log_sd", log_sd),
        dims="term",
    )
    expected = starting_at(pilot.mean, mean)[:, None]
    if specification.traits:
        expected += _trait_offsets(specification.traits, priors)
    # The prior is on a species' mean over the sites, effects included. On the bare intercept, it would push a
    # factor's mean far from 0 to mimic differences in prevalence, and the covariates alone would mispredict.
    is_intercept = data("is_intercept", intercept.astype(float))[:, None]
    level = shift * is_intercept
    # All are in units of the species' latent standard deviation, relative to the community's. Otherwise a
    # species could be made rare by shrinking its loadings, and rare species' associations would be too weak.
    log_variance = pt.log(latent_variance)
    units = pt.exp(data("power_of_variance", priors.marginal / 2) * (log_variance - log_variance.mean()))
    for move in followed:
        shift -= is_intercept * move
    related = np.asarray(specification.survey.phylogeny) if specification.phylogeny else None
    spread = starting_at(np.log(pilot.spread), spread)
    return coefficients(expected * units - level, units, mean, spread, shift, stretch, related, priors, pilot)


def _trait_offsets(traits: Design, priors: Priors) -> TensorVariable:
    """How far each species' traits move its expected coefficients (term, species) from the community mean."""
    pm.modelcontext(None).add_coord("trait", traits.terms[1:])
    effects = pm.Normal("trait_effects", 0, data("trait_sd", priors.trait_sd), dims=("term", "trait"))
    return starting_at(0.0, effects) @ data("traits", traits.matrix[:, 1:].T)
