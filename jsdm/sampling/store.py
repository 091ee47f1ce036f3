"""The draws that are kept: in single precision, and thinned so that a long run stays small."""

import math

import numpy as np
import pymc as pm
import xarray as xr

from jsdm.memory import require_memory
from jsdm.posterior.draw_arrays import as_variable, belongs_on_disk, copy_into, put, room_for
from jsdm.sampling.flat import Flat, named_variables
from jsdm.sampling.transition import Statistics

_TOTALS = ("divergences", "transitions")
_COPIES = 2  # saving makes one


class Store:
    """Room for `capacity` draws of each chain, of which the first `count` are filled.

    Attributes
    ----------
    thin : int
        The transitions from one kept draw to the next.
    """

    def __init__(self, model: pm.Model, chains: int, capacity: int, thin: int) -> None:
        self._flat = flat = Flat.of(model)
        self._dims = {each.name: ("chain", "draw", *dims) for each, dims in named_variables(model).items()}
        self._coords = {
            dim: list(model.coords[dim])
            for dims in self._dims.values()
            for dim in dims
            if dim in model.coords
        }
        shapes = {name: (chains, capacity, *shape) for name, shape in flat.shapes.items()}
        sizes = {name: 4 * math.prod(shape) for name, shape in shapes.items()}
        require_memory(
            _COPIES
            * sum(size for name, size in sizes.items() if not belongs_on_disk(self._dims[name], size)),
            f"{chains} chains of {capacity:,} draws",
            "Ask for fewer draws= or chains=, or use fewer species, factors or patterns.",
        )
        self._values = {name: room_for(self._dims[name], shape, np.float32) for name, shape in shapes.items()}
        self._statistics = {name: np.zeros((chains, capacity)) for name in (*Statistics._fields, *_TOTALS)}
        self._chains, self.capacity, self.count, self.thin = chains, capacity, 0, thin

    @property
    def made(self) -> int:
        """The transitions of each chain that the kept draws stand for."""
        return self.count * self.thin

    def blank(self, count: int) -> np.ndarray:
        """An array (chain, draw, value) for the chains to fill with so many draws of the variables, flat."""
        return np.empty((self._chains, count, self._flat.size), np.float32)

    def file(self, draws: np.ndarray, statistics: np.ndarray) -> None:
        """Keep the next draws, whose transitions had these `Statistics` (chain, draw, thin, statistic)."""
        for name, part in self._flat.split(draws).items():
            put(self._values[name], self.count, part)
        windows, new = (
            dict(zip(Statistics._fields, np.moveaxis(statistics, -1, 0), strict=True)),
            statistics.shape[1],
        )
        filed = {name: window[..., -1] for name, window in windows.items()}
        filed |= {"divergences": windows["diverging"].sum(-1), "transitions": np.array(self.thin)}
        for name, values in filed.items():
            self._statistics[name][:, self.count : self.count + new] = values
        self.count += new

    def halve(self) -> None:
        """Drop every other draw, from an even count. No divergence is forgotten."""
        count = self.count
        for array in self._values.values():
            for chain, draw in np.ndindex(
                self._chains, count // 2
            ):  # at once, they would all be copied first
                array[chain, draw] = array[chain, 2 * draw + 1]
        for name, values in self._statistics.items():
            dropped = values[:, 0:count:2] if name in _TOTALS else 0
            values[:, : count // 2] = values[:, 1:count:2] + dropped
        self.count, self.thin = count // 2, 2 * self.thin

    def draws(self) -> xr.Dataset:
        """The kept draws, as views."""
        variables = {
            name: as_variable(self._dims[name], array)[:, : self.count]
            for name, array in self._values.items()
        }
        return xr.Dataset(variables, self._index() | self._coords)

    def last(self) -> np.ndarray | None:
        """(chain, value): the last kept draws, flat, if there are any."""
        if not self.count:
            return None
        last = self.draws().isel(draw=-1)
        return np.array([self._flat.join(dict(last.isel(chain=chain))) for chain in range(self._chains)])

    def statistics(self) -> xr.Dataset:
        """The kept draws' statistics. `diverging` covers every transition since the draw before."""
        kept: dict[str, np.ndarray]
        kept = {name: values[:, : self.count].copy() for name, values in self._statistics.items()}
        kept |= {name: kept[name].astype(int) for name in ("n_steps", *_TOTALS)}
        kept["diverging"] = kept["divergences"] > 0
        return xr.Dataset({name: (("chain", "draw"), values) for name, values in kept.items()}, self._index())

    def restore(self, draws: xr.Dataset, statistics: xr.Dataset) -> None:
        """Begin with the results of an earlier `draws` and `statistics`."""
        self.count = draws.sizes["draw"]
        for name, array in self._values.items():
            copy_into(array, draws.variables[name].transpose(*self._dims[name]))
        for name, values in self._statistics.items():
            values[:, : self.count] = statistics.get(name, np.nan)  # format 1 has fewer

    def _index(self) -> dict[str, np.ndarray]:
        return {"chain": np.arange(self._chains), "draw": np.arange(self.count)}
