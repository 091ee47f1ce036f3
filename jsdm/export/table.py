"""A result as a flat table."""

import pandas as pd
import xarray as xr

from jsdm.export.layers import Layers, chosen_layers, flat_layers
from jsdm.export.results import as_dataset, conditions_by_variable, shared_conditions
from jsdm.survey.reference_systems import grid_mappings


def to_table(result: xr.Dataset | xr.DataArray, layers: Layers = "all") -> pd.DataFrame:
    """A result as a DataFrame, with a row for each site and species or pair.

    Each statistic is a column, such as `p11_mean`. The masked cells of a raster are left out. The last
    columns say what the values are conditional on: `given`, and where they apply `observed`, `hold`,
    `effort`, `kind` for differences from a baseline, a correlation's `effect` and whether coefficients are
    `standardised`. A variable that differs from the rest has its own, as in `p11_given`.
    `layers` chooses among the statistics, as for `write_raster`.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        From `predict`, `odds_ratios` or any other of jsdm's functions.
    layers : str or list of str
        By default all.

    Returns
    -------
    pandas.DataFrame

    Raises
    ------
    InputError
        If it is not given a result, or a layer is unknown.

    Examples
    --------
    >>> table = jsdm.to_table(jsdm.predict(fit, species="Dactylis_glomerata"))
    >>> table.shape[0], "probability_mean" in table, table["given"][0]
    (300, True, 'spatial, patches')
    """
    data = chosen_layers(as_dataset(result), layers)
    columns = flat_layers(data)
    hidden = ["survey", "stat", *grid_mappings(data)]
    flat = xr.Dataset({name: values.drop_vars(hidden, errors="ignore") for name, values in columns.items()})
    dims = sorted(flat.dims, key=lambda dim: dim not in ("pair", "species"))
    table = flat.to_dataframe(dims).reset_index() if dims else flat.expand_dims("row").to_dataframe()
    table = table[[*(name for name in table if name not in columns), *columns]]
    if len(set(dims) - {"pair", "species", "chain", "draw"}) > 1:
        table = table.dropna(how="all", subset=[name for name in columns if name != "extrapolated"])
    return table.reset_index(drop=True).assign(**_condition_columns(data))


def _condition_columns(data: xr.Dataset) -> dict[str, str]:
    by_variable = {
        name: {key: text for key, text in own.items() if key != "kind" or text == "differences"}
        for name, own in conditions_by_variable(data).items()
    }
    shared = shared_conditions(by_variable)
    return shared | {
        f"{name}_{key}": text
        for name, own in by_variable.items()
        for key, text in own.items()
        if shared.get(key) != text
    }
