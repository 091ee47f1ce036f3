"""Telling a table of a raster's cells from scattered points."""

from typing import NamedTuple

import numpy as np

_SLACK = 0.05  # of a cell, by which rounded coordinates may be off
_SPARSEST = 200  # cells for each point


class Lattice(NamedTuple):
    """The rising centres of a raster's columns and rows, and the column and row of each point."""

    x: np.ndarray
    y: np.ndarray
    column: np.ndarray
    row: np.ndarray

    def fill(self, values: np.ndarray) -> np.ndarray:
        """Values (..., point) as (..., row, column), with NaN in cells that have no point."""
        cells = np.full((*values.shape[:-1], len(self.y), len(self.x)), np.nan)
        cells[..., self.row, self.column] = values
        return cells


def find_lattice(x: np.ndarray, y: np.ndarray) -> Lattice | None:
    """The lattice whose cells the points are, in any order and with gaps; None if they are scattered."""
    across, up = even_steps(x), even_steps(y)
    if across is None or up is None or len(across[0]) * len(up[0]) > _SPARSEST * len(x):
        return None
    lattice = Lattice(across[0], up[0], across[1], up[1])
    taken = np.zeros((len(lattice.y), len(lattice.x)), bool)
    taken[lattice.row, lattice.column] = True
    # Any points in whole metres lie on a lattice, but few of them side by side.
    side_by_side = min((taken[1:] & taken[:-1]).sum(), (taken[:, 1:] & taken[:, :-1]).sum())
    return lattice if taken.sum() == len(x) and side_by_side >= 0.4 * len(x) else None


def even_steps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Evenly spaced centres that span the values, and each value's position among them; or None."""
    levels, level_of = np.unique(np.asarray(values, dtype=float), return_inverse=True)
    gaps = np.diff(levels)
    if not len(gaps) or not np.isfinite(gaps).all():
        return None
    real = gaps[gaps > 1e-4 * gaps.max()]
    step = real[real < 1.5 * real.min()].mean()
    positions = np.r_[0, np.round(gaps / step).cumsum()].astype(int)
    if positions[-1] > _SPARSEST * len(levels):
        return None
    centres = np.linspace(levels[0], levels[-1], positions[-1] + 1)
    return (
        (centres, positions[level_of]) if np.abs(centres[positions] - levels).max() <= _SLACK * step else None
    )


def unbroken(longitude: np.ndarray) -> np.ndarray:
    """Longitudes that run on across the 180th meridian, or across 0, if the sites do."""
    choices = longitude, longitude % 360, (longitude + 180) % 360 - 180
    spans = [np.nanmax(each) - np.nanmin(each) for each in choices]
    return choices[np.argmin(spans)] if min(spans) < 0.9 * spans[0] else longitude
