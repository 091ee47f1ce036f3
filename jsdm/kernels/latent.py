"""Sums over factors, for every draw at once."""

import numpy as np

from jsdm.kernels.jit import kernel


@kernel
def add_weighted(total: np.ndarray, values: np.ndarray, loadings: np.ndarray) -> None:
    """To `total` (species, row, draw) add `values` (row, factor, draw) times `loadings`, over factors."""
    for row in range(total.shape[1]):
        for species in range(total.shape[0]):
            cells = total[species, row]
            for factor in range(values.shape[1]):
                value, loading = values[row, factor], loadings[species, factor]
                for draw in range(len(cells)):
                    cells[draw] += value[draw] * loading[draw]
