"""How every loop is compiled, and when compiled code on disk is still current."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_ROOT = Path(__file__).parents[2]
# No "nnan" or "ninf": a diverging trajectory must come back as NaN, not as a number.
_REORDER = {"contract", "reassoc", "nsz", "arcp"}


def _file(module: str) -> Path:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _imported(module: str) -> set[str]:
    """The modules of this package that one imports by name."""
    names = set()
    for statement in ast.parse(_file(module).read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("jsdm."):
            names |= {str(statement.module), *(f"{statement.module}.{each.name}" for each in statement.names)}
    return {name for name in names if _file(name).exists()}


@cache
def source_hash(module: str) -> str:
    """A hash of a module's source, and of all that it imports from this package, directly or not."""
    imported = "".join(map(source_hash, sorted(_imported(module))))
    return hashlib.sha256(_file(module).read_bytes() + imported.encode()).hexdigest()


def _cached(**options: Any) -> Callable[[Callable], Any]:
    def decorate(function: Callable) -> Any:
        # Each caller optimises its copy of a callee afresh, which can reorder sums. Were that copy called by
        # name, whichever was loaded first would run, and a seed's draws would depend on the cache.
        dispatcher = numba.njit(nogil=True, error_model="numpy", forceinline=True, **options)(function)
        # Numba alone watches only the function's own file, and would go on serving old code of its callees.
        dispatcher._cache = FunctionCache(function)
        dispatcher._cache._cache_file._source_stamp = source_hash(function.__module__)
        return dispatcher

    return decorate


compiled = _cached(fastmath=False)
"""Strict arithmetic, whoever calls it."""

vectorised = _cached(fastmath=_REORDER)
"""Sums may be reordered, which lets loops use SIMD.

A loop that both sums and stores is compiled twice, and which copy runs depends on where its arrays lie in
memory. So its last digit can vary from run to run, which is enough to change a seeded chain.
"""

inlined = numba.njit(inline="always", error_model="numpy", fastmath=_REORDER)
"""A scalar step of a vectorised loop."""
