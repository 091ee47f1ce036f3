"""Tables as CSV files that open rightly in a spreadsheet, where users' text stays text."""

import re
from pathlib import Path

import pandas as pd

from jsdm.files import replacing

# Where a cell can start: in much of Europe, Excel splits a line at its semicolons.
_CELL = r"(^|[;\t\r\n])"
_FORMULA = r"(?=[\s\"]*[=+@\-＝＋＠－]|[\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table's columns, whole or not at all. Text that a spreadsheet would run gets a leading '."""
    table = table.rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        table[name] = table[name].astype("category").map(_as_text, na_action="ignore")
    with replacing(path) as partial:
        # Without the byte-order mark, Excel reads UTF-8 in the system's old encoding.
        table.to_csv(partial, index=False, encoding="utf-8-sig")


def from_spreadsheet(text: str) -> str:
    """Text as it was before `write_csv` guarded it."""
    return re.sub(f"{_CELL}'{_FORMULA}", r"\1", text)


def _as_text(cell: object) -> object:
    return re.sub(_CELL + _FORMULA, r"\1'", cell) if isinstance(cell, str) else cell
