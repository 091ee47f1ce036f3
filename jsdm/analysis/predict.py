"""Each species' probability of presence."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.analysis.observed import Observed, in_words, observed_records, observed_species
from jsdm.model.effects.fitted import ALL
from jsdm.numerics.normal import normal_cdf
from jsdm.posterior.batches import batches, draw_batches
from jsdm.posterior.block import Block
from jsdm.posterior.community import Given, Species
from jsdm.posterior.evaluation import Quantity, as_array, evaluate
from jsdm.posterior.family_draws import FamilyDraws, effort_columns, part_of
from jsdm.posterior.parameters import Source, without_covariates
from jsdm.posterior.request import Options, Request
from jsdm.posterior.summary import Arrays

_AT_ONCE = 2**19  # values: large calls read the factors less often


def predict(
    fit: Source,
    grid: Any = None,
    *,
    species: Species = None,
    given: Given = "known",
    observed: Observed | None = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Each species' probability of presence at each site.

    Parameters
    ----------
    fit : Fit or Parameters
    grid : table, raster or path, optional
        The model's covariates and coordinates, matched by name: anything that `read_table` or `read_raster`
        takes, or a `gradient`. By default the surveyed sites, where the results are fitted values. A row that
        lacks a value gives NaN. A Dask-backed raster gives a lazy result.
    species : str or list of str, optional
        By default all.
    given : str or list of str
        The effects whose values at each site go into the mean, such as "spatial"; the others are averaged
        over. "known" is all but `Local`, and `()` is the covariates alone.
    observed : dict, DataFrame, Dataset or list of str, optional
        Presences (1), absences (0) or NaN of other species at the same sites, to condition on: one value for
        all sites, as in ``{"Aus bus": 1}``; a table or raster, matched by label; or the names of the grid's
        columns that hold them. A species that is itself observed is conditioned on the others only. In a fit
        of counts, classes or amounts, give those, or True for a presence in any amount. A count is for the
        grid's effort, or else the usual one.
    summary : bool, default True
        False keeps every draw, over `chain` and `draw`.
    ci_prob : float, default 0.95
        The probability between `lower` and `upper`, with equal tails.
    hold : dict, optional
        Columns to hold at one value everywhere, such as ``{"effort": 2}``, whether the grid has them or not.
    baseline : table, raster or path, optional
        The same places under other conditions. The result is then `grid` less `baseline`, draw by draw, with
        `prob_positive`, the probability of a rise.
    cores : int, optional
        By default all. The result does not depend on it.
    progress : bool, default True
        Whether long work shows a bar.

    Returns
    -------
    xarray.DataArray
        Over (site, species, stat), with a raster's own dimensions in place of `site`. `stat` is "mean",
        "median", "lower" and "upper". The coordinate `extrapolated` marks sites with a covariate outside the
        surveyed range, and the attribute `given` records the effects used.

        If a covariate that changes along a gradient or from a baseline is confounded with a spatial field,
        the attribute `confounded` names it, and the coordinate `probability_with_fields` holds a second
        reading, as for `coefficients`.

    Raises
    ------
    InputError
        If a species or effect is unknown, the grid lacks a column or is in other coordinates, or the result
        would not fit in memory.

    Examples
    --------
    >>> jsdm.predict(fit, grid, species="Dactylis_glomerata").dims
    ('y', 'x', 'species', 'stat')
    >>> warmer = grid.assign(degree_days=1.1 * grid["degree_days"])
    >>> change = jsdm.predict(fit, warmer, baseline=grid, species="Dactylis_glomerata")
    >>> change.attrs["kind"]
    'differences'
    """
    community = without_covariates(fit)
    wanted, others = community.of_species(species).species, observed_species(observed, community.species)
    if observed is None or not others:
        request = Request(fit, grid, given, species, **options)
        return as_array(evaluate(request, probability(wanted), "Predicting"), "probability")

    request = Request(fit, grid, given, [*wanted, *others], **options)
    records = observed_records(observed, others, request.grid, request.latent)
    efforts = effort_columns(request.latent.community, request.grid, None, request.hold)
    request.columns |= {
        ("observed", str(at)): x for at, x in enumerate([*records.values(), *efforts.values()])
    }
    own = FamilyDraws(request.latent.community)
    draws = partial(_given_records, request.latent.species.get_indexer(others), own, list(efforts))
    items = {"species": wanted.to_numpy(dtype=object)}
    quantity = Quantity(draws, items, at_once=None, held=2 * len(wanted) + len(others))
    result = evaluate(request, quantity, "Predicting", observed=in_words(observed, others, own.family))
    return as_array(result, "probability")


def probability(species: pd.Index) -> Quantity:
    """Each species' probability of presence: Φ of its latent mean over its standard deviation."""

    def draws(block: Block, items: slice, **_: Any) -> Arrays:
        return {"probability": normal_cdf(block.standardised(items), overwrite=True)}

    return Quantity(draws, {"species": species.to_numpy(dtype=object)}, at_once=_AT_ONCE)


def _given_records(
    observed: np.ndarray,
    own: FamilyDraws,
    efforts: list[str],
    block: Block,
    items: slice,
    *,
    records: np.ndarray,
    **_: Any,
) -> Arrays:
    """Each species' probability, given `records`: of the species at `observed`, then of the `efforts`."""
    latent, targets = block.latent, np.arange(items.start, items.stop)
    of_all = np.full((len(block), len(latent.species)), np.nan)
    of_all[:, observed] = records[:, : len(observed)]
    given = [block.own_sd, *own.at(pd.DataFrame(records[:, len(observed) :], columns=efforts))]
    means = block.mean().transpose(1, 0, 2)
    means *= 1 / block.own_sd.transpose(1, 0, 2)
    found = np.empty((len(targets), len(block), latent.n_draws))
    for draws in draw_batches(latent.n_draws):
        for rows in batches(len(block), len(block) if block.rows_alike else 1):
            mean, variance = means[rows, :, draws], block.uncertain_variance[rows, :, draws]
            loadings = block.in_own_units(rows.start, draws)
            sd, *parameters = (each.transpose(1, 0, 2) for each in part_of(given, ALL, rows, draws))
            chances = latent.family.condition(
                mean, loadings, variance, of_all[rows], targets, sd, *parameters
            )
            found[:, rows, draws] = chances.transpose(1, 0, 2)
    return {"probability": found}
