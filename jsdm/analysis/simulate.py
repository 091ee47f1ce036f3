"""Whole communities, drawn jointly over species and sites."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import InputError, listed, require_count
from jsdm.memory import require_memory
from jsdm.posterior.batches import batches
from jsdm.posterior.community import Given, Species
from jsdm.posterior.family_draws import FamilyDraws, effort_columns
from jsdm.posterior.labelling import grid_coordinates
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Parameters, Source, community_of
from jsdm.progress import progress_bar, ticking
from jsdm.seeds import generator
from jsdm.survey.grid import Grid, spread
from jsdm.survey.raster import is_raster

_CELLS = 2**24  # species × sites × communities that are drawn at once, unless one community is larger


def simulate(
    source: Source,
    grid: Any = None,
    *,
    communities: int = 1,
    species: Species = None,
    given: Given = "known",
    effort: float | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
) -> xr.DataArray:
    """Simulate presences or amounts, with the correlations between species and between sites.

    Parameters
    ----------
    source : Fit or Parameters
        From a fit, each community comes from a posterior draw of its own, while the draws last.
    grid : table, raster or path, optional
        As for `predict`. Fields are drawn over all the sites at once, so the grid is read into memory.
    communities : int
        How many to simulate.
    species : list of str, optional
        By default all.
    given : str or list of str
        The effects of a fit that keep what the survey says of them. By default all but `Local`: this
        landscape surveyed again. With `()`, all are drawn afresh: another landscape under the same rules.
    effort : float, optional
        For counts, as for `abundance`.
    seed : int or numpy.random.Generator, optional
    progress : bool

    Returns
    -------
    xarray.DataArray
        1 or 0, or the counts, classes or amounts of the fit's family, over (community, site, species), with a
        raster's own dimensions in place of `site`. NaN where the grid lacks a value.
        ``result[0].to_pandas()`` is a table for `Survey`.

    Raises
    ------
    InputError
        If a species or effect is unknown, the grid lacks a column or is in other coordinates, or the result
        would not fit in memory.

    Examples
    --------
    >>> beta = pd.DataFrame({"Intercept": [0.0, -1.0]}, index=["oak", "ash"])
    >>> stated = jsdm.Parameters(beta, correlation=[[1, 0.5], [0.5, 1]])
    >>> jsdm.simulate(stated, pd.DataFrame(index=range(100)), communities=3, seed=1).shape
    (3, 100, 2)
    """
    require_count("communities", communities)
    rng = generator(seed)
    stated = isinstance(source, Parameters)
    # A simulated survey's own sites give the formula its meaning, as they would in a fit.
    own_sites = isinstance(source, Parameters) and source.sites is None and not is_raster(grid)
    community = community_of(source, grid, grid_is_sites=own_sites)
    latent = Latent(community, given, species, joint=True, new_rows=grid is not None)
    if stated and latent.given:
        raise InputError("Stated parameters hold no values of their effects. Leave out given=.")
    grid, place = Grid.read(None if own_sites else grid, latent.survey), latent.survey.coordinates
    if place and grid.axes is None and set(place.columns) & set(latent.columns):
        raise InputError(f"The grid needs the coordinates {listed(place.columns)}, to draw the fields at.")
    if latent.given_places:
        grid.places(latent.survey, {}, used=True)  # refuses a grid that is nowhere near
    cells = grid.size * len(latent.species)
    what = f"{communities:,} communities × {grid.size:,} sites × {len(latent.species):,} species"
    # Beside the result, a batch holds about four arrays of doubles.
    require_memory((4 * communities + 32) * cells, what, "Simulate fewer at a time.")

    rows = latent.rows(None if grid.surveyed else grid.table(latent.columns, latent.survey))
    usable = ~np.isnan(rows.design[:, 0])
    if (mask := grid.mask(latent.columns)) is not None:
        usable &= mask.set_dims(dict(zip(grid.dims, grid.shape, strict=True))).to_numpy().ravel()
    rows, draws = rows[np.flatnonzero(usable)], np.resize(rng.permutation(latent.n_draws), communities)
    sizes, own = dict(zip(grid.dims, grid.shape, strict=True)), FamilyDraws(latent.community)
    columns = effort_columns(latent.community, grid, effort, {})
    efforts = pd.DataFrame({name: spread(values, sizes).ravel()[usable] for name, values in columns.items()})
    records = np.full((communities, grid.size, len(latent.species)), np.nan, np.float32)
    runs = batches(communities, max(1, _CELLS // cells)) if len(rows) else []
    counted = len(runs) > 1  # One batch has no steps to count.
    with (
        progress_bar(communities, "Simulating", unit="community", show=progress and counted) as bar,
        ticking("Simulating", show=progress and not counted),
    ):
        for run in runs:
            values, parameters = latent.simulate(rows, draws[run], rng), own.at(efforts, draws=draws[run])
            records[run, usable] = latent.family.simulate(values, rng, *parameters).T
            bar.update(run.stop - run.start)

    coords = grid_coordinates(grid) | {
        "community": range(communities),
        "species": latent.species.to_numpy(dtype=object),
    }
    attrs = {"crs": grid.crs} if grid.crs else {}
    if not stated:
        attrs["given"] = ", ".join(latent.given) or "none"
        for dim, at in zip(("chain", "draw"), np.divmod(draws, latent.n_draws // latent.chains), strict=True):
            coords[dim] = ("community", latent.community.draws[dim].to_numpy()[at])
    dims = ("community", *grid.dims, "species")
    return xr.DataArray(records.reshape(communities, *grid.shape, -1), coords, dims, "occurrences", attrs)
