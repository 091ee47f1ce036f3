"""Latent correlations between species, for all pairs in bounded memory."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.model.effects.fitted import ALL
from jsdm.numerics.factor_sums import add_weighted
from jsdm.posterior.batches import batches, on_threads
from jsdm.posterior.block import Block
from jsdm.posterior.community import Species
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source, without_covariates
from jsdm.posterior.summary import CI_PROB
from jsdm.progress import progress_bar
from jsdm.survey.values import as_list

_TILE = 2**16  # pairs × draws that are worked on at once


def correlations(
    fit: Source,
    species: Species = None,
    *,
    residual: bool = True,
    effect: str | Iterable[str] | None = None,
    ci_prob: float = CI_PROB,
    summary: bool = True,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataArray:
    """The correlations of species' latent values that the covariates leave unexplained.

    Parameters
    ----------
    fit : Fit or Parameters
    species : list of str, optional
        By default all.
    residual : bool
        Whether the probit's own unit noise counts in each species' variance, as it does in every probability.
        Hmsc leaves it out, as `False` does, which gives much larger correlations.
    effect : str or list of str, optional
        Count only the covariance that these effects give, such as "spatial", which includes any "own_fields".
        The variances still count everything, so the effects' parts add up to the whole correlation. With
        `residual=False` they count these effects alone, as in Hmsc's matrix for one random level.
    ci_prob : float
        The probability of the equal-tailed intervals.
    summary : bool
        With `False`, the draws themselves.
    cores : int, optional
        By default all.
    progress : bool

    Returns
    -------
    xarray.DataArray
        Over (species, other, stat), or (chain, draw, species, other).

    Raises
    ------
    InputError
        If a species or effect is unknown, `residual=False` leaves a species no variance, or the result would
        not fit in memory.

    Examples
    --------
    >>> jsdm.correlations(fit, ["Agrostis_capillaris", "Dactylis_glomerata"], effect="local").shape
    (2, 2, 4)
    """
    community = without_covariates(fit)
    latent = Latent(community if residual else community.without_weak_pairs(), (), species)
    labeller = Labeller(latent, ci_prob, summary)
    asked = list(latent.effects) if effect is None else as_list(effect)
    require_known(asked, latent.effects, "effect")
    counted = latent.meant_by(asked)
    block = latent.average_site([name for name in latent.effects if name not in counted])
    variance = latent.average_site().variance() if residual else _variance_of_effects(block, counted)
    n_species = len(latent.species)
    values = labeller.empty({"": n_species, "species": n_species}, "Name fewer with species=.")

    def fill(first: slice, second: slice, rho: np.ndarray) -> None:
        # Without the residual, one factor gives exactly ±1, and rounding must not go beyond.
        tile = labeller.reduce(np.clip(rho, -1, 1, out=rho))
        values[first, second], values[second, first] = tile, tile.transpose(1, 0, 2)

    for_each_tile(fill, unit_loadings(block, variance), n_species, "Correlations", cores, progress)
    values[np.diag_indices(n_species)] = 1
    axes, effects = {"species": latent.species, "other": latent.species}, ", ".join(counted) or "none"
    return labeller.label(values, "correlation", axes, effect=effects, residual=int(residual))


def unit_loadings(block: Block, variance: np.ndarray) -> np.ndarray:
    """(species, factor, draw): loadings at the average site, whose products sum to correlations."""
    return block.latent.loadings * np.sqrt(block.factor_variance / variance)


def for_each_tile(
    fill: Callable[[slice, slice, np.ndarray], None],
    loadings: np.ndarray,
    n_first: int,
    description: str,
    cores: int | None,
    progress: bool,
) -> None:
    """Call `fill(first, second, correlations)` on threads, for the `n_first` leading species and later ones.

    The correlations are (first, second, draw). A tile on the diagonal has both halves.
    """
    n_species, _, n_draws = loadings.shape
    height = max(1, min(n_first, math.isqrt(_TILE // n_draws)))
    width = max(1, _TILE // (n_draws * height))

    def strip(first: slice) -> None:
        for second in batches(n_species, width, first.start):
            rho = np.zeros((first.stop - first.start, second.stop - second.start, n_draws))
            add_weighted(rho, loadings[second], loadings[first, None])
            fill(first, second, rho)

    strips = batches(n_first, height)
    n_pairs = [sum(n_species - 1 - row for row in range(first.start, first.stop)) for first in strips]
    with progress_bar(sum(n_pairs), description, unit="pair", show=progress) as bar:
        on_threads(strip, strips, n_pairs, bar, cores)


def _variance_of_effects(block: Block, counted: list[str]) -> np.ndarray:
    variance = block.covariance(ALL, ALL) + (block.own_variance() - block.noise_variance())
    if (lacking := (variance <= 0).any(axis=(1, 2))).any():
        raise InputError(
            f"With residual=False, {listed(block.latent.species[lacking])} would have no variance and so no "
            f"correlation. The effects counted are: {listed(counted) or 'none'}."
        )
    return variance
