"""Colours, scales and wording that the plots share. Nothing here changes Matplotlib's own settings."""

from numbers import Real
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from jsdm.errors import InputError, require_known
from jsdm.posterior.export import as_dataset

type Limits = tuple[float, float] | None

# ColorBrewer's and Okabe and Ito's schemes for colour-blind readers. A yellow centre is not taken for fading.
DIVERGING, UNCERTAINTY, AMOUNT = "RdYlBu_r", "BuPu", "YlGn"
LINES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933"]
FADED, INK, NOTE = "#dcdcdc", "#1a1a1a", "#555555"
TITLE, TEXT, SMALL = 9, 8, 7

NEGLIGIBLE = 0.01
_HEADROOM = 1.2  # the darkest colours are hard to tell apart

_NAMES = {
    "log_odds_ratio": "Log odds ratio",
    "odds_ratio": "Odds ratio",
    "probability": "Probability of presence",
    "p11": "Probability of both",
    "p10": "Probability of the first alone",
    "p01": "Probability of the second alone",
    "p00": "Probability of neither",
    "excess": "Excess probability of both",
    "prob_positive": "Probability of being positive",
}
_SIGNED = {"log_odds_ratio", "excess", "latent_mean"}


class Scale(NamedTuple):
    """How values become colours."""

    norm: Normalize
    cmap: Any
    extend: str


def colour_scale(
    values: np.ndarray, kind: str, limits: Limits = None, cmap: Any = None, centred: str = DIVERGING
) -> Scale:
    """For a "ratio" around 1, a "spread" of 1 or more, a "signed" value or an "amount"."""
    values = values[np.isfinite(values)]
    if kind in ("ratio", "spread"):
        values = values[values > 0]
    if limits is not None:
        low, high = checked_limits(limits, positive=kind in ("ratio", "spread"))
    elif kind == "ratio":
        high = np.exp(max(_HEADROOM * _top(np.abs(np.log(values))), 0.1))
        low = 1 / high
    elif kind == "spread":
        low = values.min() if len(values) else 1
        high = max(_top(values), 1.2 * low)
    else:
        high = _top(np.abs(values)) or 1
        low = -high if kind == "signed" else 0
    norm: Normalize = LogNorm(low, high) if kind in ("ratio", "spread") else Normalize(low, high)
    colours = plt.get_cmap(cmap or {"spread": UNCERTAINTY, "amount": AMOUNT}.get(kind, centred))
    if cmap is None and kind in ("ratio", "signed"):
        # Lopsided limits show part of the colours, so that the neutral one keeps its meaning.
        ends = np.log([low, high]) if kind == "ratio" else np.array([low, high])
        colours = LinearSegmentedColormap.from_list(
            colours.name, colours(0.5 + 0.5 * np.linspace(ends[0], ends[1], 257) / np.abs(ends).max())
        )
    elif cmap is None and kind == "spread":
        # White would be taken for a cell without a value.
        colours = LinearSegmentedColormap.from_list(colours.name, colours(np.linspace(0.12, 1, 256)))
    below, above = (values < low * (1 - 1e-9 * np.sign(low))).any(), (values > high).any()
    return Scale(norm, colours, ["neither", "min", "max", "both"][below + 2 * above])


def _top(values: np.ndarray) -> float:
    """Nearly the largest, so that a few cells do not take up the whole scale."""
    return float(np.quantile(values, 0.99, method="higher")) if len(values) else 0.0


def checked_limits(limits: Any, *, positive: bool) -> tuple[float, float]:
    """Two rising numbers."""
    pair = np.asarray(limits)
    if (
        pair.shape != (2,)
        or pair.dtype.kind not in "iuf"
        or not (0 if positive else -np.inf) < pair[0] < pair[1] < np.inf
    ):
        example = "two rising positive numbers, such as (0.1, 10)" if positive else "two rising numbers"
        raise InputError(f"Limits are {example}, not {limits!r}.")
    return float(pair[0]), float(pair[1])


def check_negligible(negligible: object) -> None:
    """Refuse a threshold for fading that is no probability."""
    if not isinstance(negligible, Real) or not 0 <= float(negligible) < 1:
        raise InputError(f"negligible= is a probability below 1, such as 0.01, not {negligible!r}.")


def colour_bar(ax: Axes, scale: Scale, label: str, *, below: bool = False) -> None:
    """A bar as long as the side of the axes, whatever their aspect."""
    corner = ScaledTranslation(0 if below else 1, 0, ax.transAxes)  # type: ignore[arg-type]
    inches = ax.figure.dpi_scale_trans + corner
    if below:
        place = ax.inset_axes(
            (0.04, -0.36, 0.92, 0.09), transform=blended_transform_factory(ax.transAxes, inches)
        )
    else:
        place = ax.inset_axes(
            (0.08, 0.04, 0.09, 0.92), transform=blended_transform_factory(inches, ax.transAxes)
        )
    bar = ax.figure.colorbar(
        ScalarMappable(scale.norm, scale.cmap),
        cax=place,
        extend=scale.extend,
        orientation="horizontal" if below else "vertical",
    )
    axis = bar.long_axis
    if isinstance(scale.norm, LogNorm):
        ratio_ticks(axis, scale.norm.vmin or 1, scale.norm.vmax or 1)
    else:
        axis.set_major_locator(MaxNLocator(5 if below else 8, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: number(value))
    bar.set_label(label, fontsize=TEXT, labelpad=2, parse_math=False)
    place.tick_params(labelsize=SMALL, length=2, width=0.5, pad=1.5)
    place.spines["outline"].set_linewidth(0.4)


def ratio_ticks(axis: Axis, low: float, high: float, room: float = 31) -> None:
    """Round ratios on a logarithmic axis, as many as fit in `room` characters."""
    decades = 10.0 ** np.arange(-20, 21)
    ladders = [
        np.outer(
            decades, [1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9]
        ),
        np.outer(decades, [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8]),
        np.outer(decades, [1, 1.5, 2, 3, 5, 7]),
        np.outer(decades, [1, 2, 5]),
        np.outer(decades, [1, 3]),
        *(10.0 ** (step * np.arange(-6, 7)) for step in (1, 2, 3, 5, 10, 20, 50)),
    ]
    for ladder in ladders:
        ticks = ladder[(ladder >= low * (1 - 1e-9)) & (ladder <= high * (1 + 1e-9))]
        if len(ticks) * (1.4 + max((len(number(tick)) for tick in ticks), default=0)) <= room:
            break
    if len(ticks) < 2:
        ticks = np.array([low, high])
    axis.set_ticks(ticks, [number(tick) for tick in ticks])
    axis.set_minor_locator(NullLocator())


def number(value: float) -> str:
    """A short number with a true minus sign."""
    if value == 0 or 1e-4 <= abs(value) < 1e5:
        return f"{float(f'{value:.3g}'):,g}".replace("-", "−")
    mantissa, power = f"{value:.1e}".split("e")
    factor = "" if mantissa == "1.0" else f"{mantissa.removesuffix('.0')}×".replace("-", "−")
    return factor + "10" + str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def axes_for(ax: Any, shape: tuple[int, int], size: tuple[float, float]) -> np.ndarray:
    """The user's axes in this shape, or those of a new figure."""
    if ax is None:
        return plt.subplots(*shape, figsize=size, layout="compressed", squeeze=False)[1]
    axes = np.asarray(ax, dtype=object)
    if axes.size != shape[0] * shape[1] or not all(isinstance(each, Axes) for each in axes.flat):
        raise InputError(f"ax= must hold {shape[0] * shape[1]} Matplotlib axes, one for each panel.")
    return axes.reshape(shape)


def summarised(result: Any, maker: str) -> Any:
    """The result in memory, if it is a summary."""
    if not isinstance(result, xr.Dataset | xr.DataArray):
        raise InputError(f"Expected the result of {maker}, not a {type(result).__name__}.")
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


def meaning(values: xr.DataArray) -> tuple[str, str]:
    """A variable's label, and the kind of its scale."""
    name, change = str(values.name or "value"), values.attrs.get("kind") == "differences"
    label = _NAMES.get(name, name.replace("_", " ").capitalize())
    if name == "odds_ratio":
        return "Odds ratio ÷ that of the baseline" if change else label, "ratio"
    if name == "prob_positive":
        return "Probability of a rise" if change else label, "amount"
    if change:
        return f"Change in {label.lower()}", "signed"
    return label, "signed" if name in _SIGNED else "amount"


def conditions(attrs: dict) -> str:
    """What a result is conditional on, in words."""
    given = attrs.get("given")
    parts = [] if given is None else ["given covariates" + ("" if given == "none" else f", {given}")]
    parts += [
        f"{word} {attrs[key]}" for key, word in (("observed", "observed:"), ("hold", "at")) if key in attrs
    ]
    return "; ".join(parts + ["fitted values"] * (attrs.get("kind") == "fitted values"))


def rarer_species(result: xr.Dataset | xr.DataArray) -> xr.DataArray | None:
    """The lower of a pair's two probabilities, if the result can tell it."""
    cells = ("p11", "p10", "p01")
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") == "differences":
        return None
    if not all(name in result and "mean" in np.atleast_1d(result[name]["stat"]) for name in cells):
        return None
    p11, p10, p01 = (
        result[name].sel(stat="mean") if "stat" in result.dims else result[name] for name in cells
    )
    return p11 + p10.where(p10 < p01, p01)


def by_item(result: Any) -> list[tuple[str, dict]]:
    """The name of each species or pair in a result, and how to select it."""
    for dim in "pair", "species":
        if dim in result.dims:
            return [(str(name), {dim: at}) for at, name in enumerate(result[dim].to_numpy())]
    return [(next((str(result[dim].item()) for dim in ("pair", "species") if dim in result.coords), ""), {})]
