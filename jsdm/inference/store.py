"""The draws that are kept: in single precision, and thinned so that a long run stays small."""

import numpy as np
import pymc as pm
import xarray as xr

from jsdm.inference.chains import STATISTICS
from jsdm.inference.compile import named_variables
from jsdm.posterior.memory import require_memory

_ARVIZ_NAMES = {"logp": "lp", "depth": "tree_depth", "mean_tree_accept": "acceptance_rate"}
_STATISTICS = [*(_ARVIZ_NAMES.get(name, name) for name in STATISTICS), "divergences", "transitions"]


class Store:
    """Room for `capacity` draws of each chain, of which the first `count` are filled.

    Attributes
    ----------
    values : ndarray (chain, capacity, value)
        The model's named variables, as `Compiled.record` writes them.
    thin : int
        The transitions from one kept draw to the next.
    """

    def __init__(self, model: pm.Model, chains: int, capacity: int, thin: int) -> None:
        self._dims = {variable.name: dims for variable, dims in named_variables(model).items()}
        self._coords = {dim: list(model.coords[dim]) for dims in self._dims.values() for dim in dims}
        self._shapes = {name: [len(self._coords[dim]) for dim in dims] for name, dims in self._dims.items()}
        self._ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes.values()])
        advice = "Ask for fewer draws= or chains=, or use fewer species, factors or patterns."
        require_memory(
            4 * chains * capacity * int(self._ends[-1]), f"{chains} chains of {capacity:,} draws", advice
        )
        self.values = np.empty((chains, capacity, self._ends[-1]), np.float32)
        self._statistics = {name: np.zeros((chains, capacity)) for name in _STATISTICS}
        self.count, self.thin = 0, thin

    def file(self, statistics: dict[str, np.ndarray]) -> None:
        """Count the draws that go with these statistics, of all transitions since the last kept draw."""
        chains, transitions = statistics["diverging"].shape
        new = transitions // self.thin
        windows = {
            name: x[:, : new * self.thin].reshape(chains, new, self.thin) for name, x in statistics.items()
        }
        filed = {_ARVIZ_NAMES.get(name, name): window[..., -1] for name, window in windows.items()}
        filed |= {"divergences": windows["diverging"].sum(-1), "transitions": np.array(self.thin)}
        for name, values in filed.items():
            self._statistics[name][:, self.count : self.count + new] = values
        self.count += new

    def clear(self) -> None:
        """Forget every draw."""
        self.count, self.thin = 0, 1

    def halve(self) -> None:
        """Drop every other draw, from an even count. No divergence is forgotten."""
        count = self.count
        self.values[:, : count // 2] = self.values[:, 1:count:2]
        for name, values in self._statistics.items():
            dropped = values[:, 0:count:2] if name in ("divergences", "transitions") else 0
            values[:, : count // 2] = values[:, 1:count:2] + dropped
        self.count, self.thin = count // 2, 2 * self.thin

    def draws(self) -> xr.Dataset:
        """The kept draws, as views."""
        parts = np.split(self.values[:, : self.count], self._ends[:-1], axis=-1)
        variables = {
            name: (("chain", "draw", *dims), part.reshape(*part.shape[:2], *self._shapes[name]))
            for (name, dims), part in zip(self._dims.items(), parts, strict=True)
        }
        return xr.Dataset(variables, self._index() | self._coords)

    def statistics(self) -> xr.Dataset:
        """The kept draws' statistics. `diverging` covers every transition since the draw before."""
        kept: dict[str, np.ndarray]
        kept = {name: values[:, : self.count].copy() for name, values in self._statistics.items()}
        kept |= {
            name: kept[name].astype(int) for name in ("n_steps", "tree_depth", "divergences", "transitions")
        }
        kept["diverging"] = kept["divergences"] > 0
        return xr.Dataset({name: (("chain", "draw"), values) for name, values in kept.items()}, self._index())

    def restore(self, draws: xr.Dataset, statistics: xr.Dataset) -> None:
        """Begin with the results of an earlier `draws` and `statistics`."""
        self.count = draws.sizes["draw"]
        for name, view in self.draws().items():
            view.data[...] = draws[name].transpose(*view.dims).to_numpy()
        for name, values in self._statistics.items():
            values[:, : self.count] = statistics[name].to_numpy()

    def _index(self) -> dict[str, np.ndarray]:
        return {"chain": np.arange(len(self.values)), "draw": np.arange(self.count)}
