"""A large survey's likelihood as a sum over sections of its sites, which several cores can then share.

The sections depend on the survey's size alone, so the sum is rounded alike on any number of cores.
"""

import re
from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt

# Enough for a section to outweigh its own gradient for the responses, and the waking of a thread.
_FEWEST_SITES, _FEWEST_CELLS = 1_000, 150_000
_MOST = 8


def in_sections(logp: Callable, signature: str, n_sites: int, n_species: int) -> Callable:
    """The same `logp`, whose arguments have the axes of this `signature`, where n is the sites'."""
    room = min(n_sites // _FEWEST_SITES, n_sites * n_species // _FEWEST_CELLS, _MOST)
    if room < 2:
        return logp
    count = 1 << room.bit_length() - 1  # a power of two, as numbers of cores are
    dims = [each.split(",") for each in re.findall(r"\((.*?)\)", signature)]

    def split(values: Any, axes: list[str]) -> list[Any]:
        if "n" not in axes:
            return [values] * count
        length = values.shape[axes.index("n")]
        sizes = [length * (at + 1) // count - length * at // count for at in range(count)]
        return pt.split(values, sizes, n_splits=count, axis=axes.index("n"))

    def summed(*arguments: Any) -> Any:
        return sum(map(logp, *(split(*each) for each in zip(arguments, dims, strict=True))))

    return summed
