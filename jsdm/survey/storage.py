"""Tables as NetCDF-safe datasets, and back again exactly."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def table_to_dataset(table: pd.DataFrame) -> xr.Dataset:
    """Store a table from `read_table`. Variables are numbered, since NetCDF restricts their names."""
    variables = {}
    for key, values in [("labels", table.index), *((f"column_{i}", table[c]) for i, c in enumerate(table))]:
        array, form = _encode(values)
        variables[key] = ("row", array, {"form": json.dumps({"name": values.name, **form})})
    return xr.Dataset(variables)


def table_from_dataset(dataset: xr.Dataset) -> pd.DataFrame:
    """Undo `table_to_dataset`."""

    def restore(key: str) -> pd.Index:
        form = json.loads(dataset[key].attrs["form"])
        return _decode(dataset[key].to_numpy(), form).rename(form["name"])

    columns = [restore(f"column_{i}") for i in range(len(dataset.data_vars) - 1)]
    return pd.DataFrame({column.name: column.array for column in columns}, index=restore("labels"))


def _encode(values: pd.Series | pd.Index) -> tuple[np.ndarray, dict[str, Any]]:
    """Plain numbers, and a description of what they stand for."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels, form = _encode(dtype.categories)
        return values.array.codes.copy(), {"levels": [levels.tolist(), form], "ordered": dtype.ordered}
    if dtype.kind in "mM":
        return values.array.asi8.copy(), {"dtype": str(dtype)}
    if dtype.kind in "biuf":
        return np.array(values, dtype="int8" if dtype.kind == "b" else dtype), {"dtype": str(dtype)}
    codes, texts = pd.factorize(values)
    return codes, {"texts": list(texts)}


def _decode(array: np.ndarray | list, form: dict[str, Any]) -> pd.Index:
    if "levels" in form:
        return pd.Index(pd.Categorical.from_codes(array, _decode(*form["levels"]), form["ordered"]))
    if "texts" in form:
        return pd.Index(pd.array(form["texts"], dtype="str").take(array, allow_fill=True))
    return pd.Index(np.array(array)).astype(form["dtype"])
