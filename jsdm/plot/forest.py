"""Species' coefficients, with a panel for each term."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jsdm.plot import results, style
from jsdm.plot.style import NEGATIVE, NOTE, POSITIVE, SMALL, UNSURE

_MOST_TERMS, _MOST_COLUMNS = 40, 8
_ROW = 0.115  # inches


def coefficients(result: xr.DataArray, *, ax: Any = None) -> np.ndarray:
    """Draw each species' coefficients, coloured where the interval leaves out 0.

    Up to 80 species are named, in the result's order. More are ranked in each panel, without names.

    Parameters
    ----------
    result : xarray.DataArray
        From `jsdm.coefficients`. Select or sort its species and terms to choose what is drawn.
    ax : matplotlib.axes.Axes or an array of them, optional
        One for each term.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each term.

    Examples
    --------
    >>> found = jsdm.coefficients(fit, survey.occurrences.columns[:6])
    >>> axes = jsdm.plot.coefficients(found.sel(term="slope"))
    """
    result = results.whole(result, "jsdm.coefficients", "term", "species")
    terms, species = result["term"].to_numpy(), result["species"].to_numpy()
    results.require_few(len(terms), _MOST_TERMS, "terms")
    named = len(species) <= style.MOST_NAMED
    most = _MOST_COLUMNS if named else 4
    columns = -(-len(terms) // -(-len(terms) // most)) if ax is None else len(terms)
    width = float(np.clip(6.4 / columns, 1.05, 2.4))
    margin, height = (style.text_width(species, SMALL), _ROW * len(species) + 0.9) if named else (0.3, 2.6)
    axes = style.panels(ax, len(terms), columns, (max(margin + columns * width, 4.2), height))

    scale = "standardised term" if result.attrs.get("standardised") else "own units"
    stats = result.sel(stat=["median", "lower", "upper"]).to_numpy()
    for at, (panel, term, values) in enumerate(zip(axes, terms, stats, strict=True)):
        _draw(panel, values if named else values[np.argsort(-values[:, 0])], named)
        first = at % columns == 0
        style.dress(panel, y=f"{len(species):,} species, ranked" * (first and not named))
        style.round_ticks(panel.xaxis, 0.85 * width)
        style.fitted_title(panel, str(term), width)
        style.name_rows(panel, species if named and first else [], len(species))
    keys = [
        Line2D([], [], color=colour, marker="o", ms=3, lw=1, label=label)
        for colour, label in ((NEGATIVE, "Below 0"), (UNSURE, "Either sign"), (POSITIVE, "Above 0"))
    ]
    title = f"Probit coefficient ({scale}): median and {results.interval(result.attrs)}"
    style.legend(axes[-1], keys, own=ax is None, title=title if ax is None else None, title_fontsize=SMALL)
    return axes


def _draw(ax: Axes, values: np.ndarray, named: bool) -> None:
    (median, lower, upper), rows = values.T, np.arange(len(values))
    colours = np.array([NEGATIVE, UNSURE, POSITIVE])[1 + (lower > 0) - (upper < 0).astype(int)]
    ax.axvline(0, color=NOTE, lw=0.5, zorder=1.5)
    if named:
        ax.barh(rows[::2], 1, 1, color="#f4f4f4", transform=ax.get_yaxis_transform(), zorder=0)
        ax.hlines(rows, lower, upper, colours.tolist(), lw=1)
        ax.scatter(median, rows, 9, colours, lw=0, zorder=3)
    else:
        ax.hlines(rows, lower, upper, colours.tolist(), lw=max(150 / len(rows), 0.1), alpha=0.6)
        ax.plot(median, rows, color=style.INK, lw=0.9)
    low, high = min(lower.min(), 0), max(upper.max(), 0)
    ax.set_xlim(np.array([low, high]) + 0.04 * ((high - low) or 1) * np.array([-1, 1]))
