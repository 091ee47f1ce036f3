"""Community tables."""

from typing import Any, TypedDict

import pandas as pd

from ..errors import InputError
from .cells import read_cells


class ReaderOptions(TypedDict, total=False):
    species_in: str | None


def read_occurrences(source: Any, **options: Any) -> pd.DataFrame:
    """Read a community table as sites by species, holding 0, 1 or NaN."""
    table = read_cells(source)
    if "species" in table:
        table = table.set_index("species").T
    elif "site" in table:
        table = table.set_index("site")
    table = table.astype(float).rename(columns=str).rename_axis(index="site", columns="species")
    if (table < 0).any(axis=None):
        raise InputError("The occurrences hold negative values.")
    return (table > 0).astype(float).where(table.notna())
