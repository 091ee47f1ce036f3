"""A specification as a PyMC model: the one definition of the posterior."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.cores import on_one_thread
from jsdm.model import variables
from jsdm.model.effects.base import Contribution
from jsdm.model.phylogeny import related_coefficients
from jsdm.model.pilot import Pilot, run_pilot
from jsdm.model.specification import Specification
from jsdm.model.traits import trait_offsets
from jsdm.model.variables import data, stack, starting_at


@on_one_thread
def build(specification: Specification) -> pm.Model:
    """The PyMC model. Its data are all shared variables, so surveys of any size share compiled code."""
    survey, design = specification.survey, specification.design
    records = survey.occurrences.to_numpy()
    pilot = run_pilot(design.matrix, records)
    coords = {"site": survey.occurrences.index, "species": survey.occurrences.columns, "term": design.terms}
    with pm.Model(coords=coords, model=None) as model:  # never nested in the caller's own
        parts = [effect.build(survey, specification.layout, pilot) for effect in specification.effects]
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
        coefficients = _coefficients(specification, pilot, shift, _stretch(bases + random, loadings))

        responses = pt.concatenate([coefficients, loadings])
        variables.occurrences(data("fixed", fixed.astype(np.float32)), factors, responses, records)
    return model


def _stretch(parts: list[Contribution], loadings: TensorVariable) -> TensorVariable:
    """Roughly, each species' latent standard deviation about its covariates."""
    weights = pt.concatenate([part.weight for part in parts]) if parts else pt.zeros(0)
    return pt.sqrt(1 + weights @ loadings**2)


def _coefficients(
    specification: Specification, pilot: Pilot, shift: TensorVariable, stretch: TensorVariable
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
        expected += trait_offsets(specification.traits, priors)
    family: Callable[..., TensorVariable] = variables.coefficients
    if specification.phylogeny:
        correlation = np.asarray(specification.survey.phylogeny)
        family = partial(
            related_coefficients, community_mean=mean, correlation=correlation, priors=priors, pilot=pilot
        )
    # The prior is on a species' mean over the sites, effects included. On the bare intercept, it would push a
    # factor's mean far from 0 to mimic differences in prevalence, and the covariates alone would mispredict.
    level = shift * data("is_intercept", intercept.astype(float))[:, None]
    return family(
        "coefficients",
        expected - level,
        starting_at(np.log(pilot.spread), spread),
        shift,
        stretch,
        data("coupling", pilot.coupling),
        data("pull", pilot.pull),
        dims=("term", "species"),
    )
