"""How every kernel is compiled.

Numba's disk cache watches only a function's own file. After editing a kernel that another file calls,
delete the `__pycache__` folders.
"""

import numba

# No "nnan" or "ninf": a diverging trajectory must come back as NaN, not as a number.
_REORDER = {"contract", "reassoc", "nsz", "arcp"}

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Strict arithmetic."""

vectorised = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)
"""Sums may be reordered, which lets loops use SIMD."""

inlined = numba.njit(inline="always", error_model="numpy", fastmath=_REORDER)
"""A scalar step of a vectorised loop."""
