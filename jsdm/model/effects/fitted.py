"""What a posterior says of one effect at any rows. Arrays have the draws last."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.disk import DiskArray, too_large
from jsdm.errors import InputError
from jsdm.survey import Survey

type Which = slice | np.ndarray
"""Positions, of species or of draws."""

ALL = slice(None)

_READ, _TURNED = 2**28, 2**22  # bytes of draws at once: few reads, then turns within the processor's cache
_TURNING = threading.Lock()


@dataclass(frozen=True)
class Rows:
    """Rows to predict at, in the forms that the model reads. Slicing is cheap."""

    table: pd.DataFrame
    design: np.ndarray
    """(row, term), standardised. All NaN in a row that lacks a value which is needed."""
    points: np.ndarray
    """(row, axis): positions in space; no axes if none are needed."""
    sites: np.ndarray
    """Each row's position among the surveyed sites, or -1 for a new row."""
    baseline: np.ndarray | None = None
    """If the rows are a scenario, the `design` of the same places under the baseline."""
    association: np.ndarray | None = None
    """(row, term): the standardised terms of any association formula, with no intercept."""

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, which: Which) -> "Rows":
        optional = (None if each is None else each[which] for each in (self.baseline, self.association))
        return Rows(
            self.table.iloc[which], self.design[which], self.points[which], self.sites[which], *optional
        )


class Known(NamedTuple):
    """What the posterior says of an effect's factors at some rows."""

    values: np.ndarray
    """Their means, (row, factor, draw); or (row, factor) if they are the same in every draw."""
    unknown: np.ndarray
    """The share of their variance that is left; it broadcasts to (row, factor, draw)."""


def by_draw(draws: xr.DataArray, *dims: str, dtype: Any = float) -> np.ndarray:
    """Values with the axes `dims`, then one axis of all the draws, chain after chain."""
    values = draws.to_numpy().transpose(draws.get_axis_num([*dims, "chain", "draw"]))
    return np.asarray(values, dtype, order="C").reshape(*values.shape[:-2], -1)


def _by_draw_on_disk(draws: xr.DataArray, level: str, factor: str) -> DiskArray:
    """The same in single precision, for draws that are too many for memory."""
    n_levels, n_draws = draws.sizes[level], draws.sizes["chain"] * draws.sizes["draw"]
    array = DiskArray((n_levels, draws.sizes[factor], n_draws), np.float32)
    read, turned = (max(size * n_levels // draws.nbytes, 1) for size in (_READ, _TURNED))
    for start in range(0, n_levels, read):
        slab = xr.DataArray(draws.variable.isel({level: slice(start, start + read)}).compute())
        for first in range(0, slab.sizes[level], turned):
            some = slab.isel({level: slice(first, first + turned)})
            array[start + first,] = by_draw(some, level, factor, dtype=np.float32)
        del slab, some
    return array


@dataclass
class FittedEffect(ABC):
    """An effect's posterior, for the species that `draws` holds.

    A subclass writes `at`. It writes `simulate_factors` too if its factors are correlated between rows, and
    `given_others` if `loo` is to serve it. If its loadings depend on the row it sets `varying`, and writes
    `loadings_at`, and `noise_share_at` if they take any. `loadings` are then those at the average site.

    Attributes
    ----------
    effect : Effect
    survey : Survey
        The one that was fitted.
    arrays : xarray.Dataset
        The effects' `fixed_arrays`.
    draws : xarray.Dataset
        Of the PyMC model's variables.
    """

    varying = False

    effect: Any
    survey: Survey
    arrays: xr.Dataset
    draws: xr.Dataset

    def values(self, part: str, *dims: str, dtype: Any = float) -> np.ndarray:
        """The draws of one of the effect's variables."""
        return by_draw(self.draws[self.effect.label(part)], *self._named(dims), dtype=dtype)

    def factor_values(self, level: str, kind: str = "factor") -> np.ndarray | DiskArray:
        """(level, factor, draw): its factors at every site, place or level. They are on disk if large."""
        with _TURNING:  # or every thread would make its own
            made = self.__dict__.setdefault("_factor_values", {})
            if kind not in made:
                draws, dims = self.draws[self.effect.label(f"{kind}s")], self._named((level, kind))
                large = too_large(draws.nbytes)
                made[kind] = (
                    _by_draw_on_disk(draws, *dims) if large else by_draw(draws, *dims, dtype=np.float32)
                )
            return made[kind]

    def _named(self, dims: tuple[str, ...]) -> list[str]:
        return [dim if dim in ("species", "site") else self.effect.label(dim) for dim in dims]

    @cached_property
    def loadings(self) -> np.ndarray:
        """(species, factor, draw)."""
        return self.values("loadings", "species", "factor", dtype=float if self.effect.shared else np.float32)

    @property
    def species_scales(self) -> np.ndarray:
        """(species, draw): the effect's scale, times each species' own multiple if it has one."""
        multiples = self.values("species_scales", "species") if self.effect.species_spread else 1
        return self.values("scale") * multiples + self._zeros()

    @property
    def own_variance(self) -> np.ndarray:
        """(species, draw): the variance that it gives each species and no other, if it is not `shared`."""
        return self._zeros()

    @property
    def noise_share(self) -> np.ndarray:
        """(species, draw): how much of each species' unit noise its factors take the place of."""
        return self._zeros()

    def loadings_at(self, rows: Rows, species: Which = ALL, draws: Which = ALL) -> np.ndarray:
        """(species, row or 1, factor, draw). `rows.table` has the effect's `columns`, given or not."""
        return self.loadings[species][:, None, :][..., draws]

    def noise_share_at(self, rows: Rows, species: Which = ALL, draws: Which = ALL) -> np.ndarray:
        """(species, row or 1, draw)."""
        return self.noise_share[species][:, None, draws]

    @property
    def of_one_pair(self) -> np.ndarray:
        """Whether each factor belongs to two species alone."""
        return np.zeros(self.loadings.shape[1], bool)

    def _zeros(self) -> np.ndarray:
        sizes = self.draws.sizes
        return np.broadcast_to(0.0, (sizes["species"], sizes["chain"] * sizes["draw"]))

    @abstractmethod
    def at(self, rows: Rows) -> Known:
        """Its factors' means and variances at each row."""

    def averaged_over(self, rows: Rows) -> np.ndarray:
        """Whether each row has a value that the survey lacks, such as a new level, and gets the average."""
        return np.zeros(len(rows), bool)

    def given_others(self, rows: Rows) -> Known:
        """The same at each of some surveyed sites, given the factors' values at all the other sites."""
        raise InputError(f"The effect {self.effect.name!r} has no given_others. Use cross_validate for loo.")

    def simulate_factors(
        self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool
    ) -> np.ndarray:
        """Its factors (row, factor, draw), jointly over the rows, in the given draws.

        With `known` they are conditional on the survey. Otherwise they are drawn afresh.
        """
        noise = rng.standard_normal((len(rows), self.loadings.shape[1], len(draws)))
        if not known:
            return noise
        shape = (*noise.shape[:2], self.loadings.shape[2])
        mean, variance = (np.broadcast_to(np.atleast_3d(each), shape)[..., draws] for each in self.at(rows))
        return mean + np.sqrt(variance) * noise

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        """Its part of the latent values (species, row, draw), as `simulate_factors` draws the factors."""
        factors = self.simulate_factors(rows, draws, rng, known=known)
        if self.varying:
            return np.einsum("rkd,srkd->srd", factors, self.loadings_at(rows, draws=draws))
        return np.einsum("rkd,skd->srd", factors, self.loadings[..., draws], optimize=True)

    def spatial_correlation(self, distances: np.ndarray) -> np.ndarray | None:
        """(distance, factor, draw): its factors' correlation between sites so far apart, if it is spatial.

        An effect that is not `shared` has one factor here, which is each species' whole field.
        """
        return None

    @property
    def spatial_ranges(self) -> np.ndarray | None:
        """(factor, draw): the ranges of its factors, if it is spatial and they have any."""
        return None
