"""A predictive check: the survey against its replicates, with a panel for each statistic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jsdm.plot import results, style, words
from jsdm.plot.style import BAND, INK, POSITIVE
from jsdm.survey.values import as_list
from jsdm.validation.checking import Check

_MOST_POINTS = 4_000
_WIDTH = 1.6  # inches, of a panel's frame


def check(result: Check, statistics: str | list[str] | None = None, *, ax: Any = None) -> np.ndarray:
    """Draw each statistic of a predictive check: the survey in black, its replicates in blue.

    About one value in twenty lies outside a 95% interval by chance. Red marks those that are flagged, which
    allows for their number. Of very many pairs, an even sample is drawn, and the worst that are flagged.

    Parameters
    ----------
    result : Check
        From `jsdm.check`.
    statistics : str or list of str, optional
        Which to draw, such as "pairs". By default all.
    ax : matplotlib.axes.Axes or an array of them, optional
        One for each statistic.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each statistic.

    Raises
    ------
    InputError
        If it is not given the result of `jsdm.check`.

    Examples
    --------
    >>> axes = jsdm.plot.check(jsdm.check(fit, replicates=100, seed=1), "autocorrelation")
    """
    style.require_kind(result, Check, "jsdm.check")
    names = as_list(statistics) or list(result.statistics)
    chosen = [result[name] for name in names]
    columns = len(names) if len(names) <= 3 else 3 if len(names) in (5, 6, 9) else 4
    axes = style.panels(ax, len(names), columns, (max(2.3 * columns, 3.6), 2.4))
    for panel, name, statistic in zip(axes, names, chosen, strict=True):
        title, draw, x, y = _PANELS[name]
        draw(panel, statistic)
        flagged, count = int(statistic["flagged"].sum()), statistic["flagged"].size
        verdict = f"; {flagged:,} of {count:,} flagged" if count > 1 else "; flagged"
        style.dress(panel, results.with_unit(x, statistic["distance"]) if "distance" in statistic else x, y)
        note = f"p = {float(statistic['pvalue'].min()):.2g}" + (verdict if flagged else "")
        style.head(panel, title, note, color=POSITIVE if flagged else INK)
    source, interval = chosen[0].attrs["source"], results.interval(chosen[0].attrs)
    keys = [
        Line2D([], [], ls="", marker="o", ms=3, color=INK, label="Survey"),
        Patch(color=BAND, label=f"Replicates from the {source}, {interval}"),
    ]
    if not result.passed:
        keys.append(Line2D([], [], ls="", marker="o", ms=3, color=POSITIVE, label="Flagged"))
    style.legend(axes[-1], keys, own=ax is None)
    return axes


def _values(statistic: xr.Dataset) -> tuple[np.ndarray, ...]:
    """The observed values, which are flagged, and the replicates' mean, lower and upper."""
    replicated = statistic["replicated"].sel(stat=["mean", "lower", "upper"]).to_numpy()
    return statistic["observed"].to_numpy(), statistic["flagged"].to_numpy(), *replicated.T


def _points(ax: Axes, x: np.ndarray, observed: np.ndarray, flagged: np.ndarray) -> None:
    size, many = np.clip(600 / len(x), 1.2, 12), len(x) > 1_000
    ax.scatter(
        x[~flagged], observed[~flagged], size, INK, lw=0, alpha=0.5 if many else 1, zorder=3, rasterized=many
    )
    ax.scatter(x[flagged], observed[flagged], max(size, 6) * 1.3, POSITIVE, lw=0, zorder=4)


def _ranked(ax: Axes, statistic: xr.Dataset) -> None:
    """Many items, in the order of their replicates' means; or of their own, if the priors treat all alike."""
    observed, flagged, mean, lower, upper = _values(statistic)
    order, score = (
        np.argsort(observed if statistic.attrs["source"] == "priors" else mean, kind="stable"),
        np.abs(statistic["score"].to_numpy()),
    )
    ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_POINTS).astype(int))
    worst = np.flatnonzero(flagged[order])
    ranks = np.union1d(ranks, worst[np.argsort(-score[order[worst]])[: _MOST_POINTS // 4]])
    at, edges = order[ranks], np.r_[0.5, (ranks[1:] + ranks[:-1]) / 2 + 1, len(order) + 0.5]
    ax.stairs(upper[at], edges, baseline=lower[at], fill=True, color=BAND, lw=0)
    ax.plot(ranks + 1, mean[at], color=style.LINES[0], lw=0.8, zorder=3.5)
    _points(ax, ranks + 1, observed[at], flagged[at])
    ax.use_sticky_edges = False
    style.round_ticks(ax.xaxis, _WIDTH, whole=True)


def _prevalence(ax: Axes, statistic: xr.Dataset) -> None:
    _ranked(ax, statistic)
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))


def _largest(ax: Axes, statistic: xr.Dataset) -> None:
    _ranked(ax, statistic)
    observed = statistic["observed"].to_numpy()
    if (found := observed[observed > 0]).size and found.max() > 20 * found.min():
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(found.min())), linscale=0.5)
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(lambda value, _: style.number(value))


def _single(ax: Axes, statistic: xr.Dataset) -> None:
    """One number, against the histogram of its replicates."""
    ax.hist(statistic["replicates"].to_numpy(), 20, color=BAND)
    ax.axvline(float(statistic["observed"]), color=POSITIVE if statistic["flagged"] else INK, lw=1.4)
    style.round_ticks(ax.xaxis, _WIDTH)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))


def _along(ax: Axes, statistic: xr.Dataset) -> None:
    """A few classes, along their own axis."""
    (observed, flagged, mean, lower, upper), x = _values(statistic), statistic[statistic["score"].dims[0]]
    ax.fill_between(x, lower, upper, color=BAND, lw=0)
    ax.plot(x, mean, color=style.LINES[0], lw=0.8)
    _points(ax, x.to_numpy(), observed, flagged)


def _bars(ax: Axes, statistic: xr.Dataset, x: np.ndarray) -> None:
    observed, flagged, mean, lower, upper = _values(statistic)
    ax.bar(x, upper - lower, 0.5, lower, color=BAND)
    ax.hlines(mean, x - 0.25, x + 0.25, style.LINES[0], lw=0.8)
    _points(ax, x, observed, flagged)
    ax.use_sticky_edges = False


def _changes(ax: Axes, statistic: xr.Dataset) -> None:
    _bars(ax, statistic, x := np.arange(statistic.sizes["along"]))
    names = map(words.name, statistic["along"].to_numpy())
    ax.set_xticks(
        x, names, rotation=40 if len(x) < 9 else 90, ha="right", rotation_mode="anchor", parse_math=False
    )


def _patterns(ax: Axes, statistic: xr.Dataset) -> None:
    _bars(ax, statistic, x := statistic["pattern"].to_numpy())
    ax.set_xticks(x)
    ax.yaxis.set_major_formatter(lambda value, _: f"{style.number(100 * value)}%")


def _calibration(ax: Axes, statistic: xr.Dataset) -> None:
    _along(ax, statistic)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1, 0))


def _autocorrelation(ax: Axes, statistic: xr.Dataset) -> None:
    _along(ax, statistic)
    ax.set_xlim(left=min(ax.get_xlim()[0], 0))
    style.round_ticks(ax.xaxis, _WIDTH)


_PANELS: dict[str, tuple[str, Callable[[Axes, xr.Dataset], None], str, str]] = {
    "prevalence": ("Prevalence", _prevalence, "Species, ranked", "Share of sites"),
    "richness": ("Richness", _ranked, "Sites, ranked", "Species"),
    "richness_spread": ("Spread of richness", _single, "Standard deviation", "Replicates"),
    "pairs": ("Pairs", _ranked, "Pairs, ranked", "Log odds ratio"),
    "c_score": ("C-score", _single, "Checkerboard units in a pair", "Replicates"),
    "patterns": (
        "Shared patterns",
        _patterns,
        "Pattern, beyond the model's own",
        "Eigenvalue ÷ residual variance",
    ),
    "calibration": ("Calibration", _calibration, "Probability from the covariates", "Share present"),
    "autocorrelation": ("Autocorrelation", _autocorrelation, "Distance", "Moran's I of residuals"),
    "changes": ("Changing associations", _changes, "", "Score of the clearest change"),
    "zeros": ("Zeros", _single, "Share of records", "Replicates"),
    "dispersion": ("Dispersion", _ranked, "Species, ranked", "Standard deviation ÷ mean"),
    "largest": ("Largest values", _largest, "Species, ranked", "Largest record"),
    "presence_response": (
        "Presence against amount",
        _ranked,
        "Species, ranked",
        "Difference in their slopes",
    ),
    "uneven_detection": ("Uneven detection", _single, "Variance of the detections", "Replicates"),
}
