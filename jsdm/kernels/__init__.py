"""Numba on plain arrays: no labels and no PyMC."""
