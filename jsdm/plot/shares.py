"""Stacked bars: where species' variance, and pairs' associations, come from."""

from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from jsdm.errors import InputError
from jsdm.plot import results, scales, style, words
from jsdm.plot.style import FADED, INK, NOTE, SMALL

# Covariates are cool and effects warm, and an effect has the same colour in every figure.
_COVARIATES = ["#1f4e79", "#8fbfe0", "#1d8a99", "#b5e3e0", "#3f6fd0", "#c9d4f5", "#0f5257", "#6cc5b0"]
_EFFECTS = {
    "spatial": "#e08a1e",
    "patches": "#f6d18b",
    "local": "#a8508f",
    "temporal": "#7a4b22",
    "own_fields": "#b5651d",
}
_GROUPS = ["#c4452d", "#eda9a0", "#6a51a3", "#c5b8de"]
_MOST_PAIRS, _CROWD = 50, 3_000


def partition_variance(result: xr.DataArray, *, sort: bool = True, ax: Axes | None = None) -> Axes:
    """Draw each species' mean shares of variance as a bar. The key gives their mean over the species.

    Parameters
    ----------
    result : xarray.DataArray
        From `jsdm.partition_variance`. Up to 80 species are named.
    sort : bool
        Whether to rank the species by the covariates' share. Otherwise they keep the result's order.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If it is not given a summary from `jsdm.partition_variance`.

    Examples
    --------
    >>> ax = jsdm.plot.partition_variance(jsdm.partition_variance(fit, species=["Dactylis_glomerata"]))
    """
    result = results.whole(result, "jsdm.partition_variance", "species", "component")
    names, species = result["component"].to_numpy(), result["species"].to_numpy()
    kinds, shares = np.atleast_1d(result["kind"]), result.sel(stat="mean").to_numpy()
    if sort:
        order = np.lexsort((shares[:, kinds == "residual"].sum(1), -shares[:, kinds == "covariates"].sum(1)))
        species, shares = species[order], shares[order]
    named = len(species) <= style.MOST_NAMED
    size = (4.6 + style.text_width(species, SMALL), 0.125 * len(species) + 1.3) if named else (5.6, 4.4)
    panel = style.axes_for(ax, (1, 1), (size[0], size[1] + 0.06 * len(names))).item()

    edges, keys = np.arange(len(species) + 1) - 0.5, []
    ends = np.pad(shares.cumsum(1), ((0, 0), (1, 0))).T
    for at, (name, colour) in enumerate(zip(names, _colours(names, kinds), strict=True)):
        look = {"fill": True, "color": colour, "lw": 0, "label": name}
        panel.stairs(ends[at + 1], edges, baseline=ends[at], orientation="horizontal", **look)
        keys.append(Patch(color=colour, label=f"{words.name(name)}, {100 * shares[:, at].mean():.0f}%"))
    if named:
        panel.hlines(edges, 0, 1, "white", lw=1.2)
    style.dress(panel, "Share of latent variance", "" if named else f"{len(species):,} species")
    style.name_rows(panel, species if named else [], len(species))
    panel.set_xlim(0, 1)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(panel, keys, own=ax is None)
    return panel


def partition_associations(result: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Draw the mean parts of each pair's correlation as a bar, with the total and its interval.

    More than 50 pairs are drawn as points: the part due to the environment against all the rest.

    Parameters
    ----------
    result : xarray.DataArray
        From `jsdm.partition_associations`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If it is not given a summary from `jsdm.partition_associations` with its components.

    Examples
    --------
    >>> parts = jsdm.partition_associations(fit, [("Agrostis_capillaris", "Dactylis_glomerata")])
    >>> ax = jsdm.plot.partition_associations(parts)
    """
    result = results.whole(result, "jsdm.partition_associations", "pair", "component")
    if not {"environment", "total"} <= set(result["component"].to_numpy()):
        raise InputError("The result must keep its components 'environment' and 'total'.")
    if result.sizes["pair"] > _MOST_PAIRS:
        return _cloud(result.sel(stat="mean"), style.axes_for(ax, (1, 1), (4.8, 4)).item())
    pairs, parts = result["pair"].to_numpy(), result.sel(stat="mean").drop_sel(component="total")
    size = (3.8 + style.text_width(pairs, SMALL), 0.2 * len(pairs) + 1.2)
    panel, rows = style.axes_for(ax, (1, 1), size).item(), np.arange(len(pairs))

    names, keys = parts["component"].to_numpy(), list[Artist]()
    reach = np.zeros((2, len(pairs)))  # how far each bar has come, to the left and to the right
    colours = _colours(names, np.where(names == "environment", "covariates", "effect"))
    for name, values, colour in zip(names, parts.to_numpy().T, colours, strict=True):
        side = (values > 0).astype(int)
        panel.barh(rows, values, 0.72, reach[side, rows], color=colour, label=name)
        reach[side, rows] += values
        keys.append(Patch(color=colour, label=words.name(name)))
    mean, lower, upper = result.sel(component="total", stat=["mean", "lower", "upper"]).to_numpy().T
    marks: dict[str, Any] = {"color": INK, "marker": "o", "ms": 3.8, "mfc": "white", "mew": 0.9}
    panel.hlines(rows, lower, upper, INK, lw=0.9)
    panel.plot(mean, rows, ls="", **marks)
    panel.axvline(0, color=NOTE, lw=0.6)
    panel.use_sticky_edges = False
    keys.append(Line2D([], [], lw=0.9, label=f"total, {results.interval(result.attrs)}", **marks))
    style.dress(panel, "Latent correlation over the sites")
    style.name_rows(panel, pairs, len(pairs))
    style.legend(panel, keys, own=ax is None)
    return panel


def _cloud(means: xr.DataArray, ax: Axes) -> Axes:
    environment, total = (means.sel(component=name).to_numpy() for name in ("environment", "total"))
    rest = total - environment
    reach = 1.05 * max(np.abs(environment).max(), np.abs(rest).max(), 0.05)
    if len(total) <= _CROWD:
        ax.scatter(environment, rest, 7, style.LINES[0], lw=0, alpha=np.clip(20 / len(total) ** 0.5, 0, 0.8))
    else:
        cells = ax.hexbin(environment, rest, gridsize=70, extent=(-reach, reach) * 2, mincnt=1, lw=0.1)
        scale = scales.colour_scale(np.asarray(cells.get_array()), "spread")
        cells.set(cmap=scale.cmap, norm=scale.norm)
        scales.colour_bar(ax, scale, "Pairs")
    for line in ax.axhline, ax.axvline:
        line(0, color=NOTE, lw=0.5)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
    others = " + ".join(
        name for name in means["component"].to_numpy() if name not in ("environment", "total")
    )
    note = f"parts of the latent correlation of {len(total):,} pairs"
    style.dress(ax, "Shared response to the environment", f"The rest: {others or 'none'}", note=note)
    return ax


def _colours(names: np.ndarray, kinds: np.ndarray) -> list[Any]:
    count = int((kinds == "covariates").sum())
    cool = iter(
        _COVARIATES if count <= len(_COVARIATES) else plt.get_cmap("GnBu_r")(np.linspace(0, 0.8, count))
    )
    warm = cycle(_GROUPS)
    return [
        next(cool)
        if kind == "covariates"
        else FADED
        if kind == "residual"
        else _EFFECTS.get(name) or next(warm)
        for name, kind in zip(names, kinds, strict=True)
    ]
