"""Splitting a pair's association among the covariates and the effects."""

import numpy as np
import xarray as xr

from jsdm.analysis.odds_ratios import Pairs, named_pairs
from jsdm.analysis.partition_variance import covariate_root, distinct, sum_of_squares
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source, community_of
from jsdm.posterior.summary import CI_PROB


def partition_associations(
    fit: Source,
    pairs: Pairs | None = None,
    *,
    ci_prob: float = CI_PROB,
    summary: bool = True,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataArray:
    """Why two species occur together or apart: their latent correlation over the sites, split by its source.

    The parts are a shared response to the covariates ("environment") and each shared effect, such as
    "spatial" and "local". Those are what a pair shares with other species, as a covariate that was not
    measured would make it. If the model has lone or doubtful pairs, "pair" is what belongs to the two
    species alone, in space or not. The parts add up to "total", and none of them proves an interaction.

    Each part is a covariance over the two species' whole standard deviations, the covariates' included. So
    the effects' parts are nearer 0 than those of `correlations`, which holds the covariates fixed.

    Parameters
    ----------
    fit : Fit or Parameters
    pairs : list of (str, str) or DataFrame, optional
        As for `odds_ratios`, which includes rows of the result of `pairs`. By default every pair.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the draws themselves, over `chain` and `draw` in place of `stat`.
    cores : int, optional
        By default all.
    progress : bool

    Returns
    -------
    xarray.DataArray
        Over (pair, component, stat).

    Raises
    ------
    InputError
        If a species is unknown, or the result would not fit in memory.

    Examples
    --------
    >>> parts = jsdm.partition_associations(fit, [("Agrostis_capillaris", "Dactylis_glomerata")])
    >>> parts["component"].values.tolist()
    ['environment', 'spatial', 'local', 'total']
    """
    named = None if pairs is None else named_pairs(pairs)
    latent = Latent(community_of(fit), (), None if named is None else named.ravel())
    labeller, n_species = Labeller(latent, ci_prob, summary), len(latent.species)
    shared = {
        name: fitted.loadings[:, ~fitted.of_one_pair]
        for name, fitted in latent.shared.items()
        if not (fitted.effect.added and fitted.of_one_pair.all())
    }
    own = {"pair": latent.loadings[:, latent.of_one_pair]} if latent.of_one_pair.any() else {}
    effects = distinct(list(shared), ["environment", *own, "total"], "effect")
    names = ["environment", *effects, *own, "total"]
    n_pairs = n_species * (n_species - 1) // 2 if named is None else len(named)
    result = labeller.empty({"pairs": n_pairs, "components": len(names)}, "Name fewer pairs.")
    first, second = np.triu_indices(n_species, 1) if named is None else latent.positions(named).T

    # Whitened, the coefficients are loadings like any others.
    responses = covariate_root(latent.design) @ latent.coefficients
    spread = np.sqrt(sum_of_squares(responses)[:, None] + latent.average_site().variance())
    sources = [loadings / spread for loadings in (responses, *shared.values(), *own.values())]

    def parts(some: slice) -> np.ndarray:
        found = np.zeros((some.stop - some.start, len(names), latent.n_draws))
        for at, loadings in enumerate(sources):
            found[:, at] = np.einsum("pkd,pkd->pd", loadings[first[some]], loadings[second[some]])
        found[:, -1] = found[:, :-1].sum(1)
        return found

    labeller.fill(result, parts, "Partitioning", "pair", cores, progress)
    species = latent.species.to_numpy(dtype=object)[np.c_[first, second]]
    return labeller.label_pairs(result, "correlation", species, {"component": names})
