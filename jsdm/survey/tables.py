"""Tables with one row for each site or species: site tables, prediction grids and traits."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

import pandas as pd

from ..errors import InputError, listed
from .cells import Cells, FileOptions, about, read_cells
from .labels import are_row_numbers, match, named_like, require_unique, row_labels
from .values import as_list, is_number, read_column


def read_table(
    source: Any,
    *,
    rows: Literal["site", "species"] = "site",
    site: str | Sequence[str] | None = None,
    decimal: str | None = None,
    na: object = None,
    categorical: str | Sequence[str] | None = None,
    drop: object = None,
    **file_options: Unpack[FileOptions],
) -> pd.DataFrame:
    """Read a site table, a prediction grid or a table of traits.

    Parameters
    ----------
    source : path, DataFrame, GeoDataFrame or xarray Dataset
        A GeoDataFrame's geometry becomes the columns `x` and `y`, or `lon` and `lat`.
    rows : {"site", "species"}
        What the rows are, and so the name of the index.
    site : str or list of str, optional
        The column of labels, if that is not evident. Without labels, rows are numbered from 0.
    decimal : {".", ","}, optional
        The decimal mark, for columns in which a number such as `1,234` leaves doubt.
    na : str, number or list, optional
        Codes for a missing value besides `NA` and blanks, such as -999.
    categorical : str or list of str, optional
        Columns to read as categories even if they hold numbers.
    drop : str or list, optional
        Rows and columns to leave out, by label.
    sheet, header, separator, encoding
        As for `read_occurrences`.

    Returns
    -------
    DataFrame
        The rows in their order. Columns are NumPy numbers or booleans, dates, text or categories.
    """
    cells = read_cells(source, **file_options)
    with about(cells.path):
        columns = as_list(site) or label_columns(cells, rows)
        table = typed_table(cells, columns, rows, decimal=decimal, na=na, categorical=categorical, drop=drop)
        if cells.path:
            require_labels(table.index)
    if cells.crs:
        table.attrs["crs"] = cells.crs
    return table


def label_columns(cells: Cells, what: str, wanted: pd.Index | None = None, hint: str = "") -> list[str]:
    """The columns that label a table's rows: those that best match `wanted`, if that is given.

    `hint` is what the column is called in the table that `wanted` came from.
    """
    table, own = cells.table, list(cells.own_labels)
    evident = [own] if own and not are_row_numbers(table, own) else []
    evident += [[hint]] if hint and hint in table else []
    evident += [[n] for n in named_like(table.columns, what) if n.lower() == what or table[n].is_unique]
    if wanted is None:
        return evident[0] if evident else own

    def matches(columns: list[str]) -> int:
        return int((match(wanted, row_labels(table, columns, what).unique()) >= 0).sum())

    # Numbers under an unknown name may match by chance, so only the first column may hold such labels.
    text = [n for n in table.columns[:100] if n and len(table) and not is_number(str(table[n].iloc[0]))]
    candidates = evident + [[n] for n in text if table[n].is_unique]
    if not evident:
        first = [[n] for n in table.columns.drop("", errors="ignore")[:1] if hint or not own]
        candidates += first + [own] * bool(own)
    alone = all(columns == candidates[0] for columns in candidates)
    return candidates[0] if alone else max(candidates, key=matches)


def typed_table(
    cells: Cells,
    columns: Sequence[str],
    what: str,
    *,
    decimal: str | None = None,
    na: object = None,
    categorical: object = None,
    drop: object = None,
) -> pd.DataFrame:
    """The cells as values, with rows labelled from `columns`."""
    require_choice("decimal", decimal, (".", ","))
    table = cells.table
    labels = row_labels(table, columns, what) if columns else pd.RangeIndex(len(table), name=what)
    # Several label columns stay, since a plot and a year are also a group and a time.
    spent = [*(columns if len(columns) == 1 else []), "", *as_list(drop)]
    table = table.set_axis(labels).drop(columns=spent, errors="ignore")
    if drop is not None:
        table = table[~labels.astype("str").isin(as_list(drop))]
    values = {
        name: read_column(
            table[name],
            from_file=cells.path is not None,
            decimal=decimal,
            na=as_list(na),
            categorical=name in as_list(categorical),
        ).array
        for name in table.columns
    }
    return pd.DataFrame(values, index=table.index)


def require_labels(labels: pd.Index) -> None:
    """Refuse blank or repeated row labels."""
    if len(blank := (labels == "").nonzero()[0]):
        where = f"after {listed(labels[blank[:1] - 1])}" if blank[0] else "at the top"
        raise InputError(f"The {labels.name} {where} has no label. If it holds units or notes, give drop=''.")
    remedy = {
        "site": "Give the column of labels as site=, or several columns to keep visits apart.",
        "species": "Merge or rename them. If each row is one record, give the column of sites as site=.",
    }
    require_unique(labels, f"{labels.name} labels", remedy[str(labels.name)])


def require_choice(option: str, given: object, choices: Sequence[str]) -> None:
    """Refuse an option that is neither None nor one of its choices."""
    if given is not None and given not in choices:
        raise InputError(f"{option}= is one of {listed(choices)}, not {given!r}.")
