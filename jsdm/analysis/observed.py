"""Reading `observed=`: the records of other species at the sites that are predicted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import InputError, listed, require_known, warn
from jsdm.families import Family
from jsdm.families.refusals import require_possible
from jsdm.families.thresholds import Thresholds
from jsdm.posterior.latent import Latent
from jsdm.survey.grid import Grid
from jsdm.survey.labels import row_labels
from jsdm.survey.values import as_list

type Observed = pd.DataFrame | pd.Series | xr.Dataset | Mapping[str, Any] | Iterable[str] | str
"""Records by species and site, or the names of species whose records the grid or the survey holds."""


def observed_species(observed: Observed | None, known: pd.Index) -> list[str]:
    """The species that `observed` has records of."""
    if observed is None:
        return []
    if not isinstance(observed, Iterable) or (
        isinstance(observed, np.ndarray) and observed.dtype.kind in "biuf"
    ):
        raise InputError("observed= must name its species, as in {'Aus bus': 1} or a DataFrame's columns.")
    names = as_list(getattr(observed, "keys", lambda: observed)())
    require_known(names, known, "species in observed=")
    if twice := list(pd.Index(names)[pd.Index(names).duplicated()]):
        raise InputError(f"observed= lists {listed(twice)} more than once.")
    return names


def in_words(observed: Observed, names: list[str], family: Family) -> str:
    """The species that a result is given, each with its record if that is the same everywhere."""
    pairs = observed.items() if hasattr(observed, "items") else ()
    same = {
        str(name): float(_checked(values, str(name), family))
        for name, values in pairs
        if pd.api.types.is_scalar(values)
    }
    said = {name: "present" if np.isinf(value) else f"= {value:g}" for name, value in same.items()}
    told = [f"{name} {said[name]}" if name in said else name for name in names]
    return listed(told, 3).replace("'", "")


def observed_records(
    observed: Observed, names: list[str], grid: Grid, latent: Latent
) -> dict[str, xr.Variable]:
    """Each observed species' records over the grid's dims."""
    by_species: Any = grid.data
    family = latent.family
    if hasattr(observed, "items"):
        by_species = {str(name): values for name, values in observed.items()}
    else:
        if grid.surveyed and len(surveyed := latent.survey.occurrences):
            if family.unseen:
                raise InputError(
                    "A species that no visit found may have been present, so the survey's zeros are not "
                    f"absences. State what is known, as in observed={{{names[0]!r}: 1}}."
                )
            by_species = pd.DataFrame(family.records(latent.survey), *surveyed.axes)
        if missing := [name for name in names if name not in by_species]:
            raise InputError(
                f"The grid has no column of records for {listed(missing)}. "
                f"For one record everywhere, write observed={{{missing[0]!r}: 1}}."
            )
    records = {}
    for name in names:
        values = by_species[name]
        if isinstance(values, xr.DataArray):
            layer = grid.aligned(values.reset_coords(drop=True).to_dataset(name=name), "observed=")[name]
            records[name] = xr.apply_ufunc(
                _checked,
                layer.variable,
                kwargs={"name": name, "family": family},
                dask="parallelized",
                output_dtypes=[float],
            )
        elif len(grid.dims) == 1:
            sites = grid.data.get_index(grid.dims[0])
            records[name] = xr.Variable(grid.dims, _at_sites(values, sites, name, family))
        elif np.ndim(values):
            raise InputError(
                f"On a raster, the records of {name!r} in observed= are one value or a DataArray."
            )
        else:
            records[name] = xr.Variable((), _checked(values, name, family))
    if hasattr(observed, "items") or not grid.surveyed:
        _note_ones(
            [x.data for name, x in records.items() if _kind(family, name) != "presence" and not x.chunks]
        )
    return records


def _kind(family: Family, species: str) -> str:
    return family.kinds[species] if isinstance(family, Thresholds) else "presence"


def _note_ones(amounts: list[np.ndarray]) -> None:
    """Say so if what look like presences will be read as amounts."""
    if {value for each in amounts for value in np.unique(each) if 0 < value < np.inf} == {1}:
        warn(
            "In a fit of amounts, 1 in observed= is an amount of 1. For a presence in any amount, give True."
        )


def _at_sites(values: Any, sites: pd.Index, name: str, family: Family) -> np.ndarray:
    """A species' records at `sites`, from one value for all or one for each, matched by any labels."""
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if isinstance(values, pd.Series) and not values.index.equals(sites):
        # Readers keep site ids as text, so 7 and "7" are one site.
        levels = pd.DataFrame({str(i): values.index.get_level_values(i) for i in range(values.index.nlevels)})
        labels, wanted = row_labels(levels, list(levels), "site").map(str), sites.map(str)
        if len(twice := labels[labels.duplicated()].unique()):
            raise InputError(f"observed= has site {listed(twice)} more than once.")
        if len(lacking := wanted[~wanted.isin(labels)]):
            raise InputError(f"observed= has no row for site {listed(lacking)}. Give NaN for no record.")
        values = values.iloc[labels.get_indexer(wanted)]
    if np.shape(values) not in ((), sites.shape):
        raise InputError(f"observed= has shape {np.shape(values)} for {name!r}, at {len(sites):,} sites.")
    return np.broadcast_to(_checked(values, name, family), sites.shape)


def _checked(values: Any, name: str, family: Family) -> np.ndarray:
    """Records of any shape as numbers. Among amounts, True is a presence with none, and becomes infinite."""
    kind = _kind(family, name)
    allowed = "1" if kind == "presence" else "an amount, True"
    rule = f"The records of {name!r} in observed= must be {allowed}, 0 or NaN"
    # Among numbers in a list, NumPy would turn True into 1.
    flat = pd.Series(np.ravel(values if hasattr(values, "dtype") else np.array(values, object)))
    try:
        numbers = flat.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{rule}: {error}.") from None
    if np.any(numbers < 0):
        raise InputError(f"{rule}, not {np.nanmin(numbers):g}.")
    if kind != "presence":
        is_bool = (
            flat.map(pd.api.types.is_bool).to_numpy(bool) if flat.dtype == object else flat.dtype == bool
        )
        numbers = np.where(is_bool & (numbers > 0), np.inf, numbers)
        require_possible(name, numbers, kind, getattr(family, "classes", ()))
    return numbers.reshape(np.shape(values))
