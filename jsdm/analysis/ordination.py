"""An ordination of sites and species, from factors that rotate and swap between draws."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from jsdm.analysis.correlations import unit_loadings
from jsdm.errors import InputError, require_known
from jsdm.model.effects.base import Effect, FactorEffect
from jsdm.posterior.batches import batches
from jsdm.posterior.community import HasCommunity
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.summary import CI_PROB
from jsdm.survey.values import as_list

_ROUNDS, _TOLERANCE = 20, 1e-3  # of generalised Procrustes, and the relative change at which it ends
_ROWS = 500  # at once


def ordination(
    fit: HasCommunity,
    effect: str | Iterable[str] | None = None,
    *,
    ci_prob: float = CI_PROB,
    summary: bool = True,
) -> xr.Dataset:
    """The gradients that species share beyond the covariates, with the sites' places along them.

    A draw's factors can be rotated or reflected without changing the model, so their plain mean is
    meaningless. Here each draw is turned to match the others (generalised Procrustes), and all to the
    principal axes of the mean loadings. An axis points towards the species that loads most on it.

    Parameters
    ----------
    fit : Fit
    effect : str or list of str, optional
        Whose factors to use, such as "spatial". By default those of all shared effects together.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the aligned draws, over `chain` and `draw` in place of `stat`.

    Returns
    -------
    xarray.Dataset
        With an `axis` for each factor, or factor with its nugget, numbered from 1, the strongest first:

        - `site_score` (site, axis, stat), centred, in standard deviations of a factor;
        - `loading` (species, axis, stat), over the species' latent standard deviation, so that two species'
          products, summed over the axes, are their correlation, but for that of a weak pair;
        - `share` (axis, stat), of the sum of all squared loadings.

    Raises
    ------
    InputError
        If an effect is unknown or not shared between species, or the model has no factors.

    Examples
    --------
    >>> axes = jsdm.ordination(fit, "spatial")
    >>> axes["site_score"].sel(axis=1).dims
    ('site', 'stat')
    """
    latent = Latent(Latent(fit).community.without_weak_pairs())
    labeller = Labeller(latent, ci_prob, summary)
    asked = list(latent.shared) if effect is None else as_list(effect)
    require_known(asked, latent.shared, "shared effect")
    if not (names := latent.meant_by(asked)):
        raise InputError("An ordination needs factors, such as those of Local() or Spatial().")
    block, used = latent.average_site(), latent.factors_of(names)
    loadings = np.ascontiguousarray(unit_loadings(block, block.variance())[:, used].transpose(2, 0, 1))
    basis = _without_repeats(loadings, [latent.effects[name].effect for name in names])
    rotations = basis @ _rotations(loadings @ basis)
    aligned = np.ascontiguousarray((loadings @ rotations).transpose(1, 2, 0))
    strength = np.square(aligned).sum(0)

    factors = _centred_factors(Latent(latent.community, names))
    scores = labeller.empty({"sites": len(factors), "axes": len(strength)}, "Use fit.thin().")
    turns = np.ascontiguousarray(rotations.transpose(1, 2, 0))
    labeller.fill(scores, lambda some: np.einsum("ikd,kad->iad", factors[some], turns), "Aligning", "site")

    axis, sites = {"axis": np.arange(len(strength)) + 1}, latent.survey.sites
    attrs = {"effect": ", ".join(names), "kind": "fitted values"}
    variables = [
        labeller.label(scores, "site_score", {"site": sites.index, **axis}, **attrs),
        labeller.label(labeller.reduce(aligned), "loading", {"species": latent.species, **axis}, **attrs),
        labeller.label(labeller.reduce(strength / strength.sum(0)), "share", axis, **attrs),
    ]
    result = xr.Dataset({each.name: each for each in variables}, attrs=variables[0].attrs)
    if (place := latent.survey.coordinates) and not {*result.variables, "survey"} & set(place.columns):
        # As on a prediction, so that `plot.map` takes the scores.
        marks = {"x_name": place.columns[0], "y_name": place.columns[1], "degrees": int(place.spherical)}
        result.coords.update({name: ("site", sites[name].to_numpy(dtype=float)) for name in place.columns})
        result.coords["survey"] = xr.Variable((), len(sites), marks)
    return result


def _without_repeats(loadings: np.ndarray, effects: list[Effect]) -> np.ndarray:
    """(draw or 1, factor, axis): mixtures that span the loadings. A nugget's repeat those of its field."""
    names = {effect.name for effect in effects}
    repeats = sum(x.factors or 0 for x in effects if isinstance(x, FactorEffect) and x.nugget_of in names)
    if not repeats:
        return np.eye(loadings.shape[2])[None]
    return np.linalg.eigh(loadings.mT @ loadings)[1][..., repeats:]


def _rotations(loadings: np.ndarray) -> np.ndarray:
    """(draw, factor, axis): the orthogonal matrices that bring loadings (draw, species, factor) together."""
    target = loadings[len(loadings) // 2]
    for _ in range(_ROUNDS):
        left, _, right = np.linalg.svd(loadings.mT @ target)
        rotations, before = left @ right, target
        target = (loadings @ rotations).mean(0)
        if np.linalg.norm(target - before) <= _TOLERANCE * np.linalg.norm(target):
            break
    principal = np.linalg.eigh(target.T @ target)[1][:, ::-1]
    target = target @ principal
    leaders = target[np.abs(target).argmax(0), np.arange(len(principal))]
    return rotations @ (principal * np.where(leaders < 0, -1, 1))


def _centred_factors(latent: Latent) -> np.ndarray:
    """(site, factor, draw), of the given effects. Their means belong with the intercepts, so they go."""
    rows, blocks = latent.rows(), []
    for some in batches(len(rows), _ROWS):
        values = [np.atleast_3d(each.values) for each in latent.at(rows[some]).known.values()]
        values = [np.broadcast_to(each, (*each.shape[:2], latent.n_draws)) for each in values]
        blocks.append(np.concatenate(values, axis=1, dtype=np.float32))
    factors = np.concatenate(blocks)
    factors -= factors.mean(0, dtype=float)
    return factors
