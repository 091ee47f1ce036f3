"""Splitting a species' variance among the covariates and the effects."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.model.design import Design
from jsdm.posterior.community import Species
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source, community_of
from jsdm.posterior.summary import CI_PROB
from jsdm.survey.values import as_list


def partition_variance(
    fit: Source,
    groups: Mapping[str, str | Iterable[str]] | None = None,
    *,
    species: Species = None,
    ci_prob: float = CI_PROB,
    summary: bool = True,
) -> xr.DataArray:
    """For each species, the shares of its latent variance due to covariates, effects and the probit residual.

    The covariates' share is the variance of x·β over the surveyed sites. It is divided among the groups in
    proportion to the variance that each gives alone, so any covariance between groups is shared out in those
    same proportions, and no share is negative. The shares sum to 1 in each draw, and so do their means.

    Parameters
    ----------
    fit : Fit or Parameters
    groups : dict, optional
        Names, each with its covariates, such as ``{"climate": ["rain", "frost"]}``. Any other covariate is a
        group of its own. An interaction between two groups is a component too, such as "climate:soil".
    species : list of str, optional
        By default all.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the draws themselves, over `chain` and `draw` in place of `stat`.

    Returns
    -------
    xarray.DataArray
        Over (species, component, stat). The components are the groups, the effects and "residual", and the
        coordinate `kind` says which is which.

    Raises
    ------
    InputError
        If a species or covariate is unknown, a group is empty, or a covariate is in two groups.

    Examples
    --------
    >>> shares = jsdm.partition_variance(fit, groups={"climate": ["degree_days"]})
    >>> shares["component"].values.tolist()
    ['climate', 'slope', 'spatial', 'patches', 'local', 'residual']
    >>> np.allclose(shares.sel(stat="mean").sum("component"), 1)
    True
    """
    latent = Latent(community_of(fit).without_weak_pairs(), (), species)
    labeller, terms = Labeller(latent, ci_prob, summary), _terms_by_group(latent.design, groups)
    others = [*distinct(list(latent.effects), ["residual"], "effect"), "residual"]
    names = [*distinct(list(terms), others, "covariates"), *others]
    result = labeller.empty({"species": len(latent.species), "components": len(names)}, "Name fewer species.")
    root = covariate_root(latent.design)

    def shares(some: slice) -> np.ndarray:
        beta = latent.coefficients[some]
        parts = np.empty((len(beta), len(names), latent.n_draws))
        for at, own in enumerate(terms.values()):
            parts[:, at] = sum_of_squares(root[:, own] @ beta[:, own])
        alone = parts[:, : len(terms)].sum(1)
        parts[:, : len(terms)] *= (sum_of_squares(root @ beta) / np.where(alone > 0, alone, 1))[:, None]
        for at, fitted in enumerate(latent.effects.values(), len(terms)):
            parts[:, at] = (
                sum_of_squares(fitted.loadings[some]) if fitted.effect.shared else fitted.own_variance[some]
            )
        parts[:, -1] = latent.noise_variance[some]
        return parts / parts.sum(1, keepdims=True)

    labeller.fill(result, shares, "Partitioning", "species")
    kinds = ["covariates"] * len(terms) + ["effect"] * len(latent.effects) + ["residual"]
    labelled = labeller.label(result, "share", {"species": latent.species, "component": names})
    return labelled.assign_coords(kind=("component", np.array(kinds, dtype=object)))


def covariate_root(design: Design) -> np.ndarray:
    """(row, term): a matrix whose product with coefficients has the variance of x·β as its sum of squares."""
    terms = design.matrix[:, 1:]
    root = np.linalg.qr(terms - terms.mean(0), mode="r") / np.sqrt(len(terms))
    return np.pad(root, ((0, 0), (1, 0)))


def sum_of_squares(loadings: np.ndarray) -> np.ndarray:
    return np.einsum("skd,skd->sd", loadings, loadings)


def distinct(names: list[str], taken: list[str], kind: str) -> list[str]:
    """The names, marked where another component has the same, as a column that is also a `Group` has."""
    return [f"{name} ({kind})" if name in taken else name for name in names]


def _terms_by_group(design: Design, groups: Mapping | None) -> dict[str, list[int]]:
    if not isinstance(groups, Mapping | None):
        raise InputError(
            f"groups= maps names to covariates, such as {{'climate': ['rain']}}, not {groups!r}."
        )
    members = {str(name): list(dict.fromkeys(as_list(own))) for name, own in (groups or {}).items()}
    counts = Counter(covariate for own in members.values() for covariate in own)
    require_known(counts, design.covariates, "covariate in groups=")
    if empty := [name for name, own in members.items() if not own]:
        raise InputError(f"The group {listed(empty)} has no covariates.")
    if twice := [covariate for covariate, count in counts.items() if count > 1]:
        raise InputError(f"The covariate {listed(twice)} is in two groups. The shares need it in one.")
    rest = [covariate for covariate in design.covariates if covariate not in counts]
    if clash := [name for name in members if name in rest]:
        raise InputError(f"The group {listed(clash)} has the name of a covariate that it lacks. Rename it.")
    members |= {covariate: [covariate] for covariate in rest}

    terms: dict[str, list[int]] = {name: [] for name in members}
    for term, read in enumerate(design.term_covariates[1:], 1):
        terms.setdefault(":".join(name for name, own in members.items() if read & set(own)), []).append(term)
    return {name: own for name, own in terms.items() if own}
