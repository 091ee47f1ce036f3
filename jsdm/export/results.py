"""What every writer and plot reads from a result: its variables, its axes and what it was given."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from jsdm.errors import InputError
from jsdm.posterior.confounding import WITH_FIELDS

CONDITIONS = ("given", "observed", "hold", "effort", "kind", "effect", "standardised")
"""The attributes without which two results of the same name cannot be told apart."""

_ALL_KNOWN = ("rarer_probability", "p11_known")  # whatever the rest of the result was given


def as_dataset(result: Any) -> xr.Dataset:
    """A result as a Dataset, with `prob_positive`, `extrapolated` and any second reading as variables."""
    if isinstance(result, xr.DataArray):
        attrs, result = result.attrs, result.to_dataset(name=result.name or "value")
        second = [name for name in result.coords if str(name).endswith(WITH_FIELDS)]
        companions = [name for name in ("prob_positive", *second, "extrapolated") if name in result.coords]
        # The main variable stays first, since a GIS shows a file's first band.
        return result.reset_coords(companions)[[*result.data_vars, *companions]].assign_attrs(attrs)
    if not isinstance(result, xr.Dataset):
        raise InputError(f"Expected a result such as that of jsdm.predict, not a {type(result).__name__}.")
    return result


def axes_of(result: xr.Dataset | xr.DataArray) -> tuple[str, str]:
    """The names of a result's x and y."""
    attrs = result["survey"].attrs if "survey" in result.coords else {}
    x, y = attrs.get("x_name", "x"), attrs.get("y_name", "y")
    if x not in result.coords or y not in result.coords or not (result[x].dims and result[y].dims):
        raise InputError("The result has no coordinates to map. The survey and the grid both need them.")
    return x, y


def conditions_by_variable(data: xr.Dataset) -> dict[str, dict[str, str]]:
    """Each variable's `CONDITIONS`: its own, since results can be merged, or else the whole result's."""
    found = {}
    for name, values in data.data_vars.items():
        attrs = values.attrs if "given" in values.attrs else data.attrs
        if name != "extrapolated":
            found[str(name)] = {key: attrs[key] for key in CONDITIONS if key in attrs}
    return found


def shared_conditions(by_variable: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The conditions on which all variables agree, but those that are always given all that is known."""
    first, *others = [own for name, own in by_variable.items() if name not in _ALL_KNOWN] or [{}]
    return {key: text for key, text in first.items() if all(other.get(key) == text for other in others)}


def conditions(attrs: Mapping[str, Any]) -> str:
    """What a result is conditional on, in words."""
    parts = []
    if given := attrs.get("given"):
        parts.append("given covariates" if given == "none" else f"given covariates, {given}")
    parts += [
        f"{word} {attrs[key]}"
        for key, word in (("observed", "observed:"), ("hold", "at"), ("effort", "for"))
        if key in attrs
    ]
    if attrs.get("kind") == "fitted values":
        parts.append("fitted values")
    return "; ".join(parts)
