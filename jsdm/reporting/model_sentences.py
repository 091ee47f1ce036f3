"""A fit's data and model, as sentences for a paper."""

import json
from collections.abc import Iterator

import numpy as np

from jsdm.families import Presence
from jsdm.model.patchiness import PATCHY
from jsdm.model.specification import Specification
from jsdm.posterior.fit import Fit
from jsdm.posterior.storage import DOUBTFUL_PAIRS
from jsdm.reporting import references
from jsdm.words import counted, in_words


def model_sentences(fit: Fit) -> Iterator[str]:
    """The data, the family, the covariates and the effects."""
    model = fit.specification
    yield _data(model)
    yield from _family(model)
    yield from _covariates(fit)
    if not model.effects:
        yield "Given their coefficients, species and sites were taken as independent."
        return
    effects = in_words([effect.method_phrase() for effect in model.effects], ";")
    yield f"Besides an independent residual, the latent values included {effects}."
    if any(effect.shared for effect in model.effects):
        yield f"Species were associated through their loadings on the factors ({references.FACTORS})."
    for effect in model.effects:
        yield from effect.method_notes()
    if doubtful := fit.idata.attrs.get(DOUBTFUL_PAIRS):
        yield (
            f"The last {counted(doubtful, 'pair')} of those with a local factor only nearly stood out, so "
            "the normal prior below on their strength was multiplied by a narrow Student t density."
        )
    if changes := model.association:
        yield (
            f"The loadings on the {in_words(changes.effects)} factors changed with the formula "
            f"{changes.design.formula}, under priors that shrank the changes towards none, while each "
            "species' latent variance was held constant."
        )
    if chosen := [effect.name for effect in model.effects if "factors" in getattr(effect, "chosen", ())]:
        yield (
            f"The number of {in_words(chosen)} factors was set before sampling, from the number of species "
            "and the residuals of a preliminary fit to the same records."
        )
    if PATCHY in model.arrays:
        names = model.survey.occurrences.columns[model.arrays[PATCHY].to_numpy()]
        yield (
            "Species that were unusually patchy in a preliminary fit had a wider prior on their spatial "
            f"scales: {in_words(list(names))}."
        )


def _data(model: Specification) -> str:
    records = model.survey.occurrences.to_numpy()
    missing = int(np.isnan(records).sum())
    gaps = f"; {missing:,} more had not been surveyed, and did not enter the likelihood" if missing else ""
    visits = (
        "" if model.survey.visits is None else f", on {counted(len(model.survey.visits), 'visit')} in all"
    )
    return (
        f"We analysed {records.shape[1]:,} species at {counted(len(records), 'site')}{visits} "
        f"({counted(int((records > 0).sum()), 'presence')} among {records.size - missing:,} "
        f"site-by-species records{gaps})."
    )


def _family(model: Specification) -> Iterator[str]:
    rule = "a species is present where its normally distributed latent value is above zero"
    if model.family == Presence():
        yield (
            "We fitted a Bayesian multivariate probit joint species distribution model "
            f"({references.PROBIT}), in which {rule}."
        )
        return
    yield f"We fitted a Bayesian joint species distribution model in which {rule}."
    yield model.family.method()


def _covariates(fit: Fit) -> Iterator[str]:
    model, terms = fit.specification, len(fit.specification.design.terms) - 1
    if not terms:
        yield "Each species had its own intercept, and there were no covariates."
    else:
        standardised = "" if fit.made_by_hmsc else ", standardised before the priors applied"
        intercept = json.loads(fit.idata.attrs.get("hmsc", "{}")).get("intercept", True)
        yield (
            f"Each species had {'its own intercept and' if intercept else 'no intercept, but its own'} "
            f"coefficients for the formula {model.design.formula} ({counted(terms, 'term')}{standardised})."
        )
    centre = f"a regression on traits ({model.traits.formula})" if model.traits else "a community mean"
    if fit.made_by_hmsc and fit.survey.traits is not None:
        centre = f"a regression on traits ({in_words(list(fit.survey.traits))})"
    heavy = terms and model.priors.slope_tails and not fit.made_by_hmsc
    marginal = model.priors.marginal and model.effects
    related = model.phylogeny or "rho" in fit.draws
    yield (
        f"These varied between species around {centre}"
        + (", in proportion to each species' latent standard deviation" if marginal else "")
        + (", with heavy tails for the slopes" if heavy else "")
        + (", and covaried along the phylogeny to a degree that was estimated." if related else ".")
    )
