"""What traits say of species' responses to the covariates."""

from typing import Any

import numpy as np
import xarray as xr

from jsdm.errors import InputError
from jsdm.model.design import Design
from jsdm.model.effects.fitted import by_draw
from jsdm.posterior.fit import Fit
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.summary import CI_PROB

_ROWS = 500  # at once


def trait_effects(fit: Fit, *, ci_prob: float = CI_PROB, summary: bool = True) -> xr.Dataset:
    """How each trait changes each coefficient, and how much of the species' differences the traits explain.

    Parameters
    ----------
    fit : Fit
        Of a model with a `trait_formula`.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the draws themselves, over `chain` and `draw` in place of `stat`.

    Returns
    -------
    xarray.Dataset
        effect (trait, term, stat)
            The change in a species' coefficient for one unit of the trait, all in their own units. With
            `Priors.marginal`, it is for a species of the community's typical latent variance.
        prob_positive (trait, term)
            The probability that it is above zero. Only in a summary.
        explained (covariate, stat)
            Of the variance between species in their response to a covariate, the share that the traits
            remove, or 0 in a draw where they remove none. It depends on no unit or reference level. For
            "Intercept" it is of the species' mean latent values over the survey.
        total_explained (stat)
            The same share for x·β as a whole, over the surveyed sites.

    Raises
    ------
    InputError
        If the model has no traits.

    Examples
    --------
    >>> jsdm.trait_effects(fit_with_traits)["effect"].dims
    ('trait', 'term', 'stat')
    """
    latent = Latent(fit)
    labeller = Labeller(latent, ci_prob, summary)
    if (traits := fit.specification.traits) is None:
        raise InputError("This model has no traits. Give Survey traits=, and Model a trait_formula=.")
    design, posterior = latent.design, fit.idata["posterior"].to_dataset()
    fitted = np.tensordot(traits.matrix[:, 1:], by_draw(fit.draws["trait_effects"], "trait", "term"), 1)
    whole = _as_regressed(fit)
    whole -= whole.mean(0)
    # Averaged over sites, the variance between species of x·β is a sum over pairs of terms.
    moments = design.matrix.T @ design.matrix / len(design.matrix)
    parts = np.array([np.einsum("std,sud->tud", x, x) * moments[..., None] for x in (whole - fitted, whole)])

    def share(terms: np.ndarray) -> np.ndarray:
        # The variance of the fitted part would credit useless traits with their own uncertainty.
        left, total = parts[:, terms][:, :, terms].sum((1, 2))
        return np.maximum(1 - left / total, 0)

    owners = _covariate_of_term(design)
    covariates = np.array(list(dict.fromkeys(owners)), dtype=object)
    effect = by_draw(posterior["beta_trait"], "trait", "term").copy()
    signs = {"prob_positive": (("trait", "term"), (effect > 0).mean(-1))} if summary else {}
    draws: dict[str, tuple[np.ndarray, dict]] = {
        "effect": (effect, {"trait": traits.terms[1:], "term": design.terms}),
        "explained": (np.array([share(owners == name) for name in covariates]), {"covariate": covariates}),
        "total_explained": (share(np.arange(len(owners))), {}),
    }
    found = {name: labeller.label(labeller.reduce(x), name, axes) for name, (x, axes) in draws.items()}
    result = xr.Dataset(found).drop_attrs().assign(signs).assign_coords(term_covariate=("term", owners))
    return result.assign_attrs(found["effect"].attrs)


def _as_regressed(fit: Fit) -> np.ndarray:
    """The coefficients (species, term, draw) that the prior is on.

    Intercepts include the effects' mean over the sites, and all are in the units of `Priors.marginal`.
    Those are right to a few percent, since a field and its nugget are taken to be uncorrelated.
    """
    latent = Latent(fit, [effect.name for effect in fit.specification.effects])
    rows, whole, variance = latent.rows(), latent.coefficients.copy(), latent.noise_variance.copy()
    for fitted in latent.effects.values():
        means: Any = 0
        products: Any = 0
        for at in range(0, len(rows), _ROWS):
            values = np.atleast_3d(fitted.at(rows[at : at + _ROWS]).values).T  # (draw, factor, row)
            means += values.sum(-1, keepdims=True) / len(rows)
            products += values @ values.mT / len(rows)
        loadings = fitted.loadings.transpose(2, 0, 1)  # (draw, species, factor)
        whole[:, 0] += (loadings @ means)[..., 0].T
        variance += (loadings @ (products - means @ means.mT) * loadings).sum(-1).T
    if not fit.specification.priors.marginal:
        return whole
    log_sd = np.log(variance) / 2
    return whole / np.exp(log_sd - log_sd.mean(0))[:, None]


def _covariate_of_term(design: Design) -> np.ndarray:
    """Such as "Intercept", "elevation" for its square too, and "elevation:habitat" for an interaction."""
    names = [":".join(name for name in design.covariates if name in read) for read in design.term_covariates]
    return np.array([name or "Intercept" for name in names], dtype=object)
