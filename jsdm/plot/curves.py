"""Results along one covariate."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jsdm.errors import InputError
from jsdm.plot import style
from jsdm.plot.style import INK, LINES, NEGLIGIBLE, NOTE, SMALL, TEXT, TITLE, Limits

_BEYOND = "#efefef"


def gradient(
    result: xr.Dataset | xr.DataArray,
    variable: str | None = None,
    *,
    ax: Axes | None = None,
    limits: Limits = None,
    negligible: float = NEGLIGIBLE,
) -> Axes:
    """Draw a result along a covariate: the median and interval of each species or pair.

    Ticks on the axis mark the surveyed values, and grey the stretches beyond them. An odds ratio is dotted
    where either species is negligible. More than eight curves are drawn thin, without names or intervals.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        Any result on a grid from `jsdm.gradient`.
    variable : str, optional
        By default the main one.
    ax : matplotlib.axes.Axes, optional
    limits : (float, float), optional
        The ends of the vertical axis.
    negligible : float
        As for `odds_ratio_map`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    along = style.summarised(result, "predict or the like").attrs.get("gradient")
    if along not in result.dims:
        raise InputError("Expected a result on a grid from jsdm.gradient(fit, covariate).")
    numeric = result[along].dtype.kind in "iuf" and "along" in result["survey"].attrs
    result = result.sortby(along) if numeric else result
    values, items = style.chosen(result, variable), style.by_item(result)
    label, kind = style.meaning(values)
    ends = None if limits is None else style.checked_limits(limits, positive=kind == "ratio")
    rarer = style.rarer_species(result) if "odds_ratio" in str(values.name) else None
    style.check_negligible(negligible)
    few = len(items) <= len(LINES)
    panel = style.axes_for(ax, (1, 1), (4.8, 3.2 + 0.17 * len(items) * few))[0, 0]
    x = result[along].to_numpy() if numeric else np.arange(result.sizes[along])

    keys: list[Any] = []
    telling, dotted = [], False
    for number, (name, at) in enumerate(items):
        own = values.isel(at, missing_dims="ignore")
        median, lower, upper = (
            (own.sel(stat=stat) if "stat" in own.dims else own).to_numpy()
            for stat in ("median", "lower", "upper")
        )
        rare = np.zeros(len(x), bool) if rarer is None else rarer.isel(at).to_numpy() < negligible
        colour, width = (LINES[number], 1.6) if few else (LINES[0], 0.5)
        if numeric:
            panel.plot(
                x, np.where(rare, np.nan, median), color=colour, lw=width, alpha=1 if few else 0.6, label=name
            )
            if rare.any():
                panel.plot(x, median, color=colour, lw=0.7 * width, ls=":")
            if few:
                panel.fill_between(x, lower, upper, color=colour, alpha=0.06, lw=0)
                panel.fill_between(x, lower, upper, ~rare, color=colour, alpha=0.14, lw=0)
        else:
            shifted = x + 0.6 * ((number + 0.5) / len(items) - 0.5)
            panel.vlines(shifted, lower, upper, colour, [":" if r else "-" for r in rare], lw=width * few)
            panel.plot(shifted, median, "o", color=colour, ms=3 * width, label=name)
        keys += [Line2D([], [], color=colour, lw=width, label=name)] * bool(few and name)
        telling += [each if rare.all() else each[~rare] for each in ((lower, upper) if few else (median,))]
        dotted |= bool(rare.any())
    if dotted:
        keys.append(
            Line2D([], [], color=NOTE, ls=":", lw=1.1, label=f"Either species below {100 * negligible:g}%")
        )
    if numeric:
        keys += _survey_marks(panel, result, x)
    else:
        panel.set_xticks(x, [str(level) for level in result[along].to_numpy()], parse_math=False)
    _vertical_axis(panel, np.concatenate(telling), kind, ends)

    others = {"fixed": "others fixed", "follow": "others following it"}.get(
        result.attrs.get("others", ""), ""
    )
    interval = (
        f"median and {100 * result.attrs.get('ci_prob', 0):g}% interval" if few else f"{len(items):,} medians"
    )
    notes = [interval * ("stat" in values.dims), style.conditions(result.attrs), others]
    panel.set_title("; ".join(filter(None, notes)), loc="left", fontsize=SMALL, color=NOTE, parse_math=False)
    panel.set_xlabel(along, fontsize=TITLE, parse_math=False)
    panel.set_ylabel(label, fontsize=TITLE, parse_math=False)
    panel.tick_params(labelsize=TEXT, width=0.6)
    panel.spines[["top", "right"]].set_visible(False)
    if keys:
        look: dict[str, Any] = {"handles": keys, "frameon": False, "fontsize": TEXT}
        legend = (
            panel.figure.legend(loc="outside lower center", **look) if ax is None else panel.legend(**look)
        )
        for position, text in enumerate(legend.get_texts()):
            text.set(
                parse_math=False,
                style="italic" if few and items[0][0] and position < len(items) else "normal",
            )
    return panel


def _survey_marks(ax: Axes, result: Any, x: np.ndarray) -> list[Patch]:
    """Draw the surveyed values and the stretches beyond them, and return the latter's key."""
    surveyed, across = np.atleast_1d(result["survey"].attrs["along"]), ax.get_xaxis_transform()
    surveyed = surveyed[(surveyed >= x[0]) & (surveyed <= x[-1])]
    ax.vlines(surveyed[:: 1 + len(surveyed) // 2000], 0, 0.02, INK, lw=0.3, alpha=0.5, transform=across)
    ax.margins(x=0)
    beyond = result["extrapolated"].to_numpy()
    if not beyond.any():
        return []
    ax.fill_between(x, 0, 1, beyond, color=_BEYOND, lw=0, transform=across, zorder=0)
    return [Patch(color=_BEYOND, label="Beyond the surveyed covariates")]


def _vertical_axis(ax: Axes, values: np.ndarray, kind: str, ends: Limits) -> None:
    if kind != "amount":
        ax.axhline(kind == "ratio", color=NOTE, lw=0.6, zorder=0.5)
    if kind == "ratio":
        logs = np.log(np.r_[0.95, 1.05, values[np.isfinite(values) & (values > 0)]])
        ends = ends or tuple(
            np.exp(np.array([logs.min(), logs.max()]) + 0.06 * np.ptp(logs) * np.array([-1, 1]))
        )
        ax.set_yscale("log")
        style.ratio_ticks(ax.yaxis, ends[0], ends[1], room=60)
    if ends is not None:
        ax.set_ylim(*ends)
    elif kind == "amount":
        ax.set_ylim(bottom=0)
