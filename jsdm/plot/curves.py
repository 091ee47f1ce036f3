"""Results along one covariate, or against distance."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jsdm.errors import InputError
from jsdm.plot import results, scales, style, ticks, words
from jsdm.plot.results import NEGLIGIBLE
from jsdm.plot.scales import Limits
from jsdm.plot.style import INK, LINES, NOTE

_DASHES = (0, (3, 1.5))
_POINT: dict[str, Any] = {"marker": "o", "ms": 4.8, "ls": "none"}
_BEYOND = "#efefef"
_OTHERS = {"fixed": "others fixed", "follow": "others following it"}


class _Curves(NamedTuple):
    """Arrays (curve, point)."""

    names: list[str]
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rare: np.ndarray
    """Where either species of a pair is negligible."""

    @property
    def few(self) -> bool:
        return len(self.names) <= len(LINES)

    def telling(self) -> np.ndarray:
        """The values that the vertical axis must span."""
        shown = ~self.rare | self.rare.all(1, keepdims=True)
        return np.r_[self.lower[shown], self.upper[shown]] if self.few else self.median[shown]

    def split(self, separate: bool) -> list["_Curves"]:
        """The curves of each panel."""
        if not separate:
            return [self]
        return [_Curves(*(each[at : at + 1] for each in self)) for at in range(len(self.names))]  # type: ignore[arg-type]

    def summary(self, attrs: dict) -> str:
        return f"median and {results.interval(attrs)}" if self.few else f"{len(self.names):,} medians"


def gradient(
    result: xr.Dataset | xr.DataArray,
    variable: str | None = None,
    *,
    separate: bool = False,
    ax: Any = None,
    limits: Limits = None,
    negligible: float = NEGLIGIBLE,
) -> Any:
    """Draw a result along a covariate, such as species' response curves: the median and interval of each.

    Ticks on the axis mark the surveyed values, and grey the stretches beyond them. An odds ratio is dotted
    where either species is negligible. More than eight curves are drawn thin, without names or intervals.
    Where the covariate is confounded with a spatial field, the second reading is dashed.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        Any result on a grid from `jsdm.gradient`.
    variable : str, optional
        By default the main one.
    separate : bool
        Whether to give each of up to 80 species or pairs a small panel of its own, all on one scale.
    ax : matplotlib.axes.Axes, optional
        With `separate`, one for each panel.
    limits : (float, float), optional
        The ends of the vertical axis.
    negligible : float
        The probability below which a species counts as negligible.

    Returns
    -------
    matplotlib.axes.Axes
        With `separate`, an array of them.

    Raises
    ------
    InputError
        If the result is not a summary on a grid from `jsdm.gradient`, or needs too many panels for one
        figure.

    Examples
    --------
    >>> along = jsdm.gradient(fit, "degree_days")
    >>> ax = jsdm.plot.gradient(jsdm.predict(fit, along, species=["Dactylis_glomerata", "Bartsia_alpina"]))
    """
    along = results.summarised(result, "predict or the like").attrs.get("gradient")
    if along not in result.dims:
        raise InputError("Expected a result on a grid from jsdm.gradient(fit, covariate).")
    numeric = result[along].dtype.kind in "iuf" and "along" in result["survey"].attrs
    result = result.sortby(along) if numeric else result
    values = results.chosen(result, variable)
    label, kind = results.meaning(values)
    ends = None if limits is None else scales.checked_limits(limits, positive=kind == "ratio")
    results.check_negligible(negligible)
    rarer = results.rarer_species(result) if "odds_ratio" in str(values.name) else None
    curves = _read(result, values, along, None if rarer is None else rarer < negligible)
    second = results.second_reading(result, values)

    parts = curves.split(separate)
    seconds = (
        []
        if second is None
        else _read(result, second, along, None)._replace(rare=curves.rare).split(separate)
    )
    notes = [
        parts[0].summary(result.attrs) if "stat" in values.dims else "",
        words.conditions(result.attrs),
        _OTHERS.get(result.attrs.get("others", "")),
    ]
    labels = (words.name(along), label, "; ".join(filter(None, notes)))
    axes, width = _small_panels(ax, curves.names, *labels) if separate else _panel(ax, curves, *labels)
    x, span = result[along].to_numpy(), np.concatenate([part.telling() for part in parts + seconds])
    for panel, part in zip(axes, seconds, strict=False):
        _draw_second_reading(panel, x if numeric else None, part)
    for panel, part in zip(axes, parts, strict=True):
        names = _draw_lines(panel, x, part, width) if numeric else _draw_levels(panel, x, part)
        marks = _survey_marks(panel, result, x) if numeric else []
        _vertical_axis(panel, span, kind, ends)
    if curves.rare.any():
        below = f"Either species' probability below {100 * negligible:g}%"
        marks.insert(0, Line2D([], [], color=NOTE, ls=":", lw=1.1, label=below))
    if seconds:
        looks = ({}, {"ls": _DASHES}) if numeric else (_POINT, _POINT | {"mfc": "white"})
        readings = zip(results.reading_names(result.attrs), looks, strict=True)
        marks[:0] = [Line2D([], [], color=INK, lw=1.2, label=name, **look) for name, look in readings]
    names = [] if separate else names
    style.legend(axes[-1], names + marks, own=ax is None, italic=len(names))
    return axes if separate else axes[0]


def correlogram(result: xr.DataArray, *, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """Draw correlation against distance: the median and interval of each species or pair.

    More than eight curves are drawn thin, without names or intervals.

    Parameters
    ----------
    result : xarray.DataArray
        From `jsdm.correlogram`.
    ax : matplotlib.axes.Axes, optional
    limits : (float, float), optional
        The ends of the vertical axis.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If it is not given a summary from `jsdm.correlogram`, or that needs too many panels for one figure.

    Examples
    --------
    >>> ax = jsdm.plot.correlogram(jsdm.correlogram(fit, species="Dactylis_glomerata"))
    """
    dim = "pair" if "pair" in getattr(result, "coords", ()) else "species"
    result = results.whole(result, "jsdm.correlogram", dim, "distance").sortby("distance")
    ends = None if limits is None else scales.checked_limits(limits, positive=False)
    curves = _read(result, result, "distance", None)
    label = "Correlation between the two species" if dim == "pair" else "Correlation of a species with itself"
    note = f"{curves.summary(result.attrs)}; {words.conditions(result.attrs)}"
    (panel,), width = _panel(
        ax, curves, results.with_unit("Distance between sites", result["distance"]), label, note
    )
    keys = _draw_lines(panel, result["distance"].to_numpy(), curves, width)
    _vertical_axis(panel, curves.telling(), "signed" if dim == "pair" else "amount", ends)
    style.legend(panel, keys, own=ax is None, italic=len(keys))
    return panel


def _read(result: Any, values: xr.DataArray, along: str, rare: xr.DataArray | None) -> _Curves:
    names = [name for name, _ in results.by_item(result)]

    def rows(array: xr.DataArray) -> np.ndarray:
        flat = array.transpose(..., along).to_numpy().reshape(-1, array.sizes[along])
        return np.broadcast_to(flat, (len(names), flat.shape[1]))

    stats = ("median", "lower", "upper")
    median, lower, upper = (rows(values.sel(stat=at) if "stat" in values.dims else values) for at in stats)
    return _Curves(names, median, lower, upper, np.zeros(median.shape, bool) if rare is None else rows(rare))


def _panel(ax: Axes | None, curves: _Curves, x: str, y: str, note: str) -> tuple[np.ndarray, float]:
    """One labelled panel for all the curves, and its width in inches."""
    axes = style.panels(ax, 1, 1, (4.8, 2.9 + (0.12 * len(curves.names) if curves.few else 0)))
    style.dress(axes[0], x, y, note=textwrap.fill(note, 80))
    return axes, 4.0


def _small_panels(ax: Any, names: list[str], x: str, y: str, note: str) -> tuple[np.ndarray, float]:
    """A labelled panel for each name, and their width. In a figure of our own, the outer ones have scales."""
    results.require_few(count := len(names), style.MOST_NAMED, "panels")
    columns = min(count, max(3, int(np.ceil(np.sqrt(count / 1.5)))))
    page = style.PAGE + 1.2 if columns > 5 else style.PAGE
    width, own = min(2.4, page / columns), ax is None
    height = 0.7 * width + 0.25 + 0.6 / -(-count // columns)
    axes = style.panels(ax, count, columns, (max(width * columns, 4.2), height))
    for at, (panel, name) in enumerate(zip(axes, names, strict=True)):
        left, low = not own or at % columns == 0, not own or at + columns >= count
        style.dress(panel, x if low else "", "" if own else y)
        style.fitted_title(panel, name, 0.92 * width, style="italic")
        panel.tick_params(labelleft=left, labelbottom=low)
    if own:
        panel.figure.supylabel(y, fontsize=style.TEXT, parse_math=False)
        panel.figure.suptitle(note, x=0.01, ha="left", fontsize=style.SMALL, color=NOTE, parse_math=False)
    return axes, 0.8 * width


def _keys(curves: _Curves) -> list[Artist]:
    named = zip(curves.names if curves.few else [], LINES, strict=False)
    return [Line2D([], [], color=colour, lw=1.6, label=name) for name, colour in named if name]


def _draw_lines(ax: Axes, x: np.ndarray, curves: _Curves, inches: float) -> list[Artist]:
    solid = np.where(curves.rare, np.nan, curves.median)
    if x[0] < x[-1]:
        ax.set_xlim(x[0], x[-1])
        style.round_ticks(ax.xaxis, inches)
    if not curves.few:
        look: dict[str, Any] = {"color": LINES[0], "alpha": _opacity(len(solid))}
        for lines, dashes in (solid, "-"), (curves.median[curves.rare.any(1)], ":"):
            points = np.stack(np.broadcast_arrays(x, lines), axis=-1)
            ax.add_collection(LineCollection(list(points), lw=0.6, ls=dashes, **look))
        ax.autoscale_view()
        return []
    shade = min(1, 3 / len(solid))  # many bands would add up to mud
    for (name, median, lower, upper, rare), line, colour in zip(
        zip(*curves, strict=True), solid, LINES, strict=False
    ):
        ax.plot(x, line, color=colour, lw=1.6, label=name)
        if rare.any():
            ax.plot(x, median, color=colour, lw=1.1, ls=":")
        ax.fill_between(x, lower, upper, color=colour, alpha=0.06 * shade, lw=0)
        ax.fill_between(x, lower, upper, ~rare, color=colour, alpha=0.14 * shade, lw=0)
    return _keys(curves)


def _draw_second_reading(ax: Axes, x: np.ndarray | None, curves: _Curves) -> None:
    """Dashed lines along `x`, or with none, hollow points beside those of the levels."""
    count = len(curves.names)
    colours = LINES[:count] if curves.few else [LINES[1]] * count
    if x is None:
        beside = _level_positions(curves) + 0.25 / count
        for at, colour in enumerate(colours):
            if curves.few:
                ax.vlines(beside[at], curves.lower[at], curves.upper[at], colour, lw=0.8)
            ax.plot(
                beside[at], curves.median[at], "o", color=colour, mfc="white", ms=4.8 if curves.few else 1.5
            )
        return
    lines = list(np.stack(np.broadcast_arrays(x, curves.median), axis=-1))
    look: dict[str, Any] = {"lw": 1.3} if curves.few else {"lw": 0.6, "alpha": _opacity(count)}
    ax.add_collection(LineCollection(lines, colors=colours, ls=_DASHES, zorder=2.5, **look))
    if count == 1:  # More bands would hide the curves.
        ax.fill_between(x, curves.lower[0], curves.upper[0], fc="none", ec=LINES[0], lw=0.4, ls=_DASHES)


def _opacity(count: int) -> float:
    return float(np.clip(4 / np.sqrt(count), 0.08, 0.6))


def _level_positions(curves: _Curves) -> np.ndarray:
    """(curve, level): side by side about each level."""
    count, n_levels = curves.median.shape
    return np.arange(n_levels) + 0.6 * ((np.arange(count)[:, None] + 0.5) / count - 0.5)


def _draw_levels(ax: Axes, levels: np.ndarray, curves: _Curves) -> list[Artist]:
    x = _level_positions(curves)
    if curves.few:
        for at, (name, median, lower, upper, rare) in enumerate(zip(*curves, strict=True)):
            ax.vlines(x[at], lower, upper, LINES[at], lw=1.6, ls=[":" if each else "-" for each in rare])
            ax.plot(x[at], median, "o", color=LINES[at], ms=4.8, label=name)
    else:
        ax.plot(x.ravel(), curves.median.ravel(), "o", color=LINES[0], ms=1.5)
    ax.set_xticks(range(len(levels)), map(words.name, levels), parse_math=False)
    ax.set_xlim(-0.5, len(levels) - 0.5)
    return _keys(curves)


def _survey_marks(ax: Axes, result: Any, x: np.ndarray) -> list[Artist]:
    """Draw the surveyed values and the stretches beyond them, and return the latter's key."""
    surveyed, across = np.atleast_1d(result["survey"].attrs["along"]), ax.get_xaxis_transform()
    surveyed = surveyed[(surveyed >= x[0]) & (surveyed <= x[-1])]
    ax.vlines(surveyed[:: 1 + len(surveyed) // 2000], 0, 0.02, INK, lw=0.3, alpha=0.5, transform=across)
    beyond = result["extrapolated"].to_numpy()
    if not beyond.any():
        return []
    ax.fill_between(x, 0, 1, beyond, color=_BEYOND, lw=0, transform=across, zorder=0)
    return [Patch(color=_BEYOND, label="Beyond the surveyed covariates")]


def _vertical_axis(ax: Axes, values: np.ndarray, kind: str, ends: Limits) -> None:
    from_zero = kind in ("amount", "count")
    if not from_zero:
        ax.axhline(1 if kind == "ratio" else 0, color=NOTE, lw=0.6, zorder=0.5)
    if kind == "ratio":
        logs = np.log(np.r_[0.95, 1.05, values[np.isfinite(values) & (values > 0)]])
        ends = ends or tuple(
            np.exp(np.array([logs.min(), logs.max()]) + 0.06 * np.ptp(logs) * np.array([-1, 1]))
        )
        ax.set_yscale("log")
        ticks.ratios(ax.yaxis)
    elif ends is None:
        values = np.r_[0, values[np.isfinite(values)]]
        margin = 0.04 * np.ptp(values) or 1
        ends = (values.min() - (0 if from_zero else margin), values.max() + margin)
    ax.set_ylim(ends)
