"""Reading a labelled result: whether it can be drawn, what it holds, and how to say so."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.export.results import as_dataset
from jsdm.plot import words
from jsdm.plot.style import require_kind
from jsdm.posterior.confounding import WITH_FIELDS
from jsdm.posterior.summary import STATS

NEGLIGIBLE = 0.01

_NAMES = {
    "log_odds_ratio": "Log odds ratio",
    "odds_ratio": "Odds ratio",
    "probability": "Probability of presence",
    "abundance": "Expected amount",
    "site_detection": "Chance of being found if present",
    "present": "Chance of presence, given the visits",
    "p11": "Probability of both",
    "p11_known": "Probability of both",
    "p10": "Probability of the first alone",
    "p01": "Probability of the second alone",
    "p00": "Probability of neither",
    "excess": "Excess probability of both",
    "prob_positive": "Probability of being positive",
    "odds_ratio_lower": "Odds ratio, lower bound",
    "odds_ratio_upper": "Odds ratio, upper bound",
    "log_odds_ratio_rarity": "Log odds ratio from rarity",
    "log_odds_ratio_change": "Log odds ratio from the change",
    "rarer_probability": "Probability of the rarer species",
    "expected_richness": "Expected number of species",
    "predictive_richness": "Number of species",
    "predictive_sd": "Standard deviation of the number of species",
}
_SIGNED = ("log_odds_ratio", "excess", "latent_mean", "site_score")


def require_few(count: int, most: int, what: str) -> None:
    """Refuse more panels than a figure can hold."""
    if not 0 < count <= most:
        raise InputError(f"A figure holds 1 to {most} {what}, not {count:,}. Choose some with .sel().")


def check_negligible(negligible: object) -> None:
    """Refuse a threshold for fading that is no probability."""
    if not isinstance(negligible, Real) or not 0 <= float(negligible) < 1:
        raise InputError(f"negligible= is a probability below 1, such as 0.01, not {negligible!r}.")


def interval(attrs: dict) -> str:
    """Such as "95% interval"."""
    return f"{100 * attrs['ci_prob']:g}% interval" if "ci_prob" in attrs else "interval"


def with_unit(label: str, values: xr.DataArray) -> str:
    """An axis' label, with the unit if the values have one."""
    return f"{label} ({values.attrs['units']})" if "units" in values.attrs else label


def whole(result: Any, maker: str, *dims: str) -> xr.DataArray:
    """The summary that `maker` returns, over `dims` and `stat`. A single selected item gets its dim back."""
    summarised(result, maker)
    if isinstance(result, xr.DataArray) and set(dims) <= set(result.coords) and result.size:
        result = result.expand_dims([dim for dim in dims if dim not in result.dims])
        if set(result.dims) == {*dims, "stat"} and result.sizes["stat"] == len(STATS):
            return result.transpose(*dims, "stat")
    raise InputError(f"Expected the result of {maker}, over {listed([*dims, 'stat'])}.")


def summarised(result: Any, maker: str) -> Any:
    """The result, if it is a summary."""
    require_kind(result, xr.Dataset | xr.DataArray, maker)
    if {"chain", "draw"} & set(result.dims):
        raise InputError("Plots take summaries, not draws. Leave out summary=False.")
    return result


def chosen(result: xr.Dataset | xr.DataArray, variable: str | None) -> xr.DataArray:
    """One variable of a result: by default its odds ratio, or else its first."""
    if variable is None and isinstance(result, xr.DataArray):
        return result
    data = as_dataset(result)
    if "log_odds_ratio" in data:
        with np.errstate(over="ignore"):
            data = data.assign(odds_ratio=np.exp(data["log_odds_ratio"]))
    if variable is None:
        summaries = [name for name, values in data.data_vars.items() if "stat" in values.dims]
        variable = "odds_ratio" if "odds_ratio" in data else str([*summaries, *data.data_vars][0])
    require_known([variable], data.data_vars, "variable")
    return data[variable].assign_attrs(data.attrs)


def second_reading(result: xr.Dataset | xr.DataArray, values: xr.DataArray) -> xr.DataArray | None:
    """The values with what the fields share with the covariates counted as theirs, if the result has them."""
    data, ratio = as_dataset(result), values.name == "odds_ratio"
    second = data.get(f"{'log_odds_ratio' if ratio else values.name}{WITH_FIELDS}")
    with np.errstate(over="ignore"):
        return xr.ufuncs.exp(second) if ratio and second is not None else second


def reading_names(attrs: dict) -> tuple[str, str]:
    """What a reader calls the two readings."""
    followed = words.name(attrs.get("confounded", "the covariates"))
    return "As fitted", f"With the spatial pattern that follows {followed}"


def meaning(values: xr.DataArray) -> tuple[str, str]:
    """A variable's label, and the kind of its scale."""
    name, change = str(values.name or "value"), values.attrs.get("kind") == "differences"
    name = name.removesuffix(WITH_FIELDS)
    label = _NAMES.get(name, name.replace("_", " ").capitalize())
    if name.startswith("odds_ratio"):
        return f"{label} ÷ that of the baseline" if change else label, "ratio"
    if name == "prob_positive":
        return "Probability of a rise" if change else label, "amount"
    if change:
        return f"Change in {label.lower()}", "signed"
    if name == "correlation":
        return label, "correlation"
    if name.endswith(("richness", "_sd")):
        return label, "count"
    return label, "signed" if name.startswith(_SIGNED) else "amount"


def rarer_species(result: xr.Dataset | xr.DataArray) -> xr.DataArray | None:
    """The lower of a pair's two probabilities, if the result can tell it."""
    cells = ("p11", "p10", "p01")
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") == "differences":
        return None
    if "rarer_probability" in result:
        return result["rarer_probability"]
    if not all(name in result and "mean" in np.atleast_1d(result[name]["stat"]) for name in cells):
        return None
    p11, p10, p01 = (
        result[name].sel(stat="mean") if "stat" in result.dims else result[name] for name in cells
    )
    return p11 + p10.where(p10 < p01, p01)


def by_item(result: Any) -> list[tuple[str, dict]]:
    """The name of each species or pair in a result as a reader writes it, and how to select it."""
    for dim in "pair", "species":
        if dim in result.dims:
            return [(words.name(name), {dim: at}) for at, name in enumerate(result[dim].to_numpy())]
    name = next((result[dim].item() for dim in ("pair", "species") if dim in result.coords), "")
    return [(words.name(name), {})]
