"""Where one species of a pair is so unlikely that their odds ratio is of no interest."""

from typing import NamedTuple, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from jsdm.plot import results
from jsdm.plot.style import FADED

_THRESHOLDS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001)


class Unlikely(NamedTuple):
    """The cells of one pair's map that are grey."""

    cells: np.ndarray | None
    """None if there are none."""
    threshold: float

    @classmethod
    def of(cls, rarer: np.ndarray | None, negligible: float | None) -> Self:
        """Where the probability of the `rarer` species is under `negligible`.

        By default that is 5%, or for species that are rare everywhere a quarter of their best, rounded down.
        """
        if negligible is not None:
            results.check_negligible(negligible)
        if rarer is None or np.isnan(rarer).all():
            return cls(None, 0)
        if negligible is None:
            best = np.nanquantile(rarer, 0.99)
            negligible = next((each for each in _THRESHOLDS if each <= best / 4), _THRESHOLDS[-1])
        return cls(cells if (cells := rarer < negligible).any() else None, negligible)

    def telling(self, values: np.ndarray) -> np.ndarray:
        """The values that are shown, or all if none is."""
        shown = np.isfinite(values) if self.cells is None else np.isfinite(values) & ~self.cells
        return values[shown if shown.any() else np.isfinite(values)]


def unlikely_keys(greys: list[Unlikely]) -> list[Artist]:
    """The legend's entry for some pairs' grey cells, with their thresholds in order if they differ."""
    shares = [f"{100 * each.threshold:g}%" for each in greys if each.cells is not None]
    text = shares[0] if len(set(shares)) == 1 else f"{', '.join(shares)} in turn"
    return [Patch(color=FADED, label=f"Either species' probability below {text}")] if shares else []
