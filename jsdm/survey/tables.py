"""Site tables, grids and traits."""

from typing import Any

import pandas as pd

from .cells import read_cells


def read_table(source: Any, *, rows: str = "site") -> pd.DataFrame:
    """Read a table with one row for each site or species."""
    table = read_cells(source).rename(columns=str)
    return (table.set_index(rows) if rows in table else table).rename_axis(rows)
