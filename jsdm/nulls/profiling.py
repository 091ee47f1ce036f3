"""The least deviance under each of many links."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from jsdm.errors import ConvergenceWarning, InputError, listed, require_probability, warn
from jsdm.nulls.fitting import NullFit, labelled, read_matrix
from jsdm.nulls.links import EXTREME, Faddy, Limit
from jsdm.nulls.search import LEAST_B, Solution, Solver, edge_of, least
from jsdm.progress import progress_bar

_B = (LEAST_B, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_C = (-50, -20, -10, -5, -2, -1, -0.5, -0.2, -0.1, -0.05, 0, 0.25, 0.5, 0.75, 0.9, 1)
_MOST_LINKS = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Profile:
    """The deviance of the null model over the Faddy links.

    Attributes
    ----------
    deviance : xarray.DataArray
        Over (b, c). NaN outside R, unless those links were asked for.
    in_region : xarray.DataArray
        Whether each (b, c) is in R = {b > 0, c ≤ 1, b ≥ -c}.
    limit : float
        The deviance under the limit link.
    extreme : float
        The deviance under min(μ, 1), for reference. It is never chosen.
    best : NullFit
        The fit of least deviance in R and its limit. It may lie between the points of the grid.
    on_edge : bool
        Whether the best link lies on an edge of the search. Its notes say which.
    ci_prob : float
        The nominal level of the likelihood-ratio region.
    """

    deviance: xr.DataArray
    in_region: xr.DataArray
    limit: float
    extreme: float
    best: NullFit
    on_edge: bool
    ci_prob: float

    @property
    def threshold(self) -> float:
        """The greatest deviance in the likelihood-ratio region, from χ² with two degrees of freedom."""
        return self.best.deviance - 2 * math.log1p(-self.ci_prob)

    @property
    def plausible(self) -> xr.DataArray:
        """Whether each (b, c) is in the likelihood-ratio region. On small matrices it is too narrow."""
        return (self.in_region & (self.deviance <= self.threshold)).rename("plausible")

    def __repr__(self) -> str:
        sites, species = self.best.occurrences.shape
        inside = "in" if self.limit <= self.threshold else "not in"
        lines = [
            f"Profile deviance of {sites:,} sites × {species:,} species",
            f"  best link   {self.best.link}",
            f"  deviance    {self.best.deviance:.4f} (limit {self.limit:.4f}; min(μ, 1) {self.extreme:.4f})",
            f"  {self.ci_prob * 100:g}% region".ljust(14)
            + f"deviance up to {self.threshold:.2f}: {int(self.plausible.sum())} of the grid's "
            f"{int(self.in_region.sum())} links in R; the limit is {inside} it",
        ]
        return "\n".join([*lines, self.best.describe_totals(), *self.best.notes])


def profile(
    occurrences: Any,
    *,
    b: ArrayLike = _B,
    c: ArrayLike = _C,
    outside: bool = False,
    ci_prob: float = 0.95,
    progress: bool = True,
    **reading: Any,
) -> Profile:
    """Fit the null model under a grid of Faddy links and their limit, and find the best in the region R.

    Parameters
    ----------
    occurrences : DataFrame, array, xarray object or path
        Sites by species. Unsurveyed cells (NaN) are left out of the likelihood.
    b, c : array_like
        The grid. Whatever it is, the search for the best link covers R from b = 0.05 to the limit.
    outside : bool
        Also fit the links with b < -c. They are flagged by ``in_region`` and are never chosen.
    ci_prob : float
        The nominal level of the likelihood-ratio region.
    progress : bool
        Show a progress bar if the work takes more than a moment.
    **reading
        Options of :func:`jsdm.survey.read_occurrences`, such as ``species_in="rows"``.

    Returns
    -------
    Profile

    Examples
    --------
    >>> profile = jsdm.nulls.profile(jsdm.datasets.finches(), b=[1, 5], c=[-1, 0, 1])
    >>> profile.deviance.dims
    ('b', 'c')
    >>> bool(profile.best.deviance <= profile.deviance.min())
    True
    """
    bs, cs = _axis(b, "b"), _axis(c, "c")
    if len(bs) * len(cs) > _MOST_LINKS:
        raise InputError(f"The grid has {len(bs) * len(cs):,} links, and the limit is {_MOST_LINKS:,}.")
    require_probability("ci_prob", ci_prob)
    links = [[Faddy(float(one_b), float(one_c)) for one_c in cs] for one_b in bs]
    in_region = np.array([[link.in_region for link in row] for row in links])
    wanted = in_region | outside
    table = read_matrix(occurrences, reading)
    solver = Solver(table.to_numpy(float))

    deviance, failed = np.full(wanted.shape, np.nan), []
    with progress_bar(int(wanted.sum()), "Profile", unit="link", show=progress) as bar:
        best = searched = solver.best()
        for row in range(len(bs)):
            near: Solution | None = None
            for column in np.flatnonzero(wanted[row])[::-1]:
                near = solver.solve(links[row][column], near, tolerance=1e-7)
                deviance[row, column] = near.deviance
                best = least([best, near]) if in_region[row, column] else best
                failed += [] if near.converged else [near.link]
                bar.update()
    limit, extreme = solver.solve(Limit()), solver.solve(EXTREME)
    if failed := failed + [end.link for end in (limit, extreme) if not end.converged]:
        warn(
            f"The fits under {listed(failed)} did not converge: their deviances may be high.",
            ConvergenceWarning,
        )

    least_b = min(LEAST_B, bs[0])
    fit = labelled(table, solver, best if best is searched else solver.refine(best), least_b)
    grid = {"b": bs, "c": cs}
    return Profile(
        deviance=xr.DataArray(deviance, grid, name="deviance"),
        in_region=xr.DataArray(in_region, grid, name="in_region"),
        limit=limit.deviance,
        extreme=extreme.deviance,
        best=fit,
        on_edge=bool(solver.blocks and edge_of(fit.link, least_b)),
        ci_prob=ci_prob,
    )


def _axis(values: ArrayLike, name: str) -> np.ndarray:
    axis = np.asarray(values)
    if axis.dtype.kind not in "iuf" or not axis.size:
        raise InputError(f"{name} must be one or more numbers, not {values!r}.")
    return np.unique(axis.astype(float))
