"""Arrays (chain, draw, ...). Those of sites' values go to disk if they are large, and are read as needed."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from jsdm.disk import DiskArray, too_large
from jsdm.posterior.batches import batches

type DrawArray = np.ndarray | DiskArray

_AT_ONCE = 2**25  # bytes


def belongs_on_disk(dims: Sequence[Hashable], n_bytes: int) -> bool:
    """Whether draws of this size do. Those of species never do, since every result reads them all."""
    of_species = any(str(dim).endswith("species") for dim in dims)
    return tuple(dims[:2]) == ("chain", "draw") and not of_species and too_large(n_bytes)


def room_for(dims: Sequence[Hashable], shape: tuple[int, ...], dtype: Any) -> DrawArray:
    """An array to be filled, in memory or on disk."""
    on_disk = belongs_on_disk(dims, math.prod(shape) * np.dtype(dtype).itemsize)
    return DiskArray(shape, dtype) if on_disk else np.empty(shape, dtype)


def put(array: Any, start: int, draws: np.ndarray) -> None:
    """Write `draws` (chain, draw, ...) into an array, from its draw `start` on."""
    for chain, values in enumerate(draws):
        array[chain, start : start + len(values)] = values


def runs_of_draws(variable: xr.Variable, stop: int, start: int = 0) -> list[slice]:
    """The positions of draws like a variable's, in runs that take little memory."""
    one_draw = variable.dtype.itemsize * variable.shape[0] * math.prod(variable.shape[2:])
    return batches(stop, max(_AT_ONCE // max(one_draw, 1), 1), start)


def a_few_at_a_time(variable: xr.Variable, start: int = 0) -> Iterator[tuple[int, np.ndarray]]:
    """A variable's draws from `start` on: the position of the first of a run, and its values."""
    for run in runs_of_draws(variable, variable.shape[1], start):
        yield run.start, variable[:, run].to_numpy()


def copy_into(array: Any, variable: xr.Variable) -> None:
    """Make a variable's draws the first of an array."""
    for start, draws in a_few_at_a_time(variable):
        put(array, start, draws)


def as_variable(dims: Sequence[Hashable], array: DrawArray, attrs: dict | None = None) -> xr.Variable:
    """The array for xarray, which reads from a disk only what is asked for."""
    data = indexing.LazilyIndexedArray(_Lazy(array)) if isinstance(array, DiskArray) else array
    return xr.Variable(dims, data, attrs)


class _Lazy(BackendArray):
    def __init__(self, array: DiskArray) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.array.__getitem__)
