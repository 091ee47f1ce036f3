"""The odds-ratio map: a pair's odds ratio, how sure it is, where it matters and why it varies."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jsdm.errors import InputError, listed
from jsdm.plot import results, scales, words
from jsdm.plot import sites as site_marks
from jsdm.plot.canvas import Canvas, uncertain_key
from jsdm.plot.scales import Limits, Scale
from jsdm.plot.sheet import Banner, Heading, Sheet
from jsdm.plot.unlikely import Unlikely, unlikely_keys
from jsdm.posterior.summary import STATS

MOST_PAIRS = 12

_MEDIAN = "Posterior median"
_SAME = 0.005  # the range within which a correlation is written as one number


class _Panel(NamedTuple):
    heading: Heading
    label: str
    values: np.ndarray
    scale: Scale
    grey: np.ndarray | None = None
    uncertain: np.ndarray | None = None
    sites: dict[str, np.ndarray] | None = None


def odds_ratio_map(
    surface: xr.Dataset,
    joint: xr.Dataset | xr.DataArray | None = None,
    *,
    ax: Any = None,
    limits: Limits = None,
    uncertainty_limits: Limits = None,
    joint_limits: Limits = None,
    negligible: float | None = None,
    sites: bool = True,
    units: str | None = None,
    split: bool = True,
) -> np.ndarray:
    """Map each pair's odds ratio, its uncertainty, and where both species occur, side by side.

    A sentence gives the pair's correlation. If the model lets that change, a second row maps it, and splits
    the odds ratio into what comes from the species' rarity and what from the change.

    Cells where either species is unlikely are grey, and do not set the colour scales. Those whose interval
    includes 1 are ruled. Cells beyond the surveyed covariates are hatched; a few such points are triangles.

    Parameters
    ----------
    surface : xarray.Dataset
        From `odds_ratios`, for up to 12 pairs.
    joint : xarray.Dataset, optional
        From `joint_probabilities` on the same grid, for the third panel. By default the surface's own
        probability of both, from all that is known of the place.
    ax : array of matplotlib.axes.Axes, optional
        Three for each pair, or six with the second row.
    limits : (float, float), optional
        The odds ratios at the ends of the colour scale. By default each pair's span its own values.
    uncertainty_limits, joint_limits : (float, float), optional
        The same for the interval's upper end over its lower, and for the probability of both.
    negligible : float, optional
        Cells are grey where either species has a lower probability than this, from all that is known of the
        place. By default 0.05, and less for species that are rare everywhere. 0 greys none.
    sites : bool
        Whether to mark what was recorded at the surveyed sites.
    units : str, optional
        Those of the coordinates, such as "m", for the scale bar. By default from the reference system.
    split : bool
        Whether a changing association gets its second row.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        Of shape (pair, 3), or (pair, 6) with the second row, in the grid's coordinates. The figure is
        ``axes[0, 0].figure``.

    Raises
    ------
    InputError
        If it is not given a whole summary from `odds_ratios` with no baseline, `joint` is of other pairs or
        places, or the pairs are too many for one figure.

    Examples
    --------
    >>> surface = jsdm.odds_ratios(fit, [("Agrostis_capillaris", "Dactylis_glomerata")])
    >>> jsdm.plot.odds_ratio_map(surface, units="m").shape
    (1, 3)
    """
    results.summarised(surface, "odds_ratios")
    whole = surface.sizes.get("stat") == len(STATS)
    if not isinstance(surface, xr.Dataset) or "log_odds_ratio" not in surface or not whole:
        raise InputError("Expected the whole result of odds_ratios. jsdm.plot.map draws other results.")
    if surface.attrs.get("kind") == "differences":
        raise InputError("These are differences from a baseline. Draw them with jsdm.plot.map.")
    pairs = results.by_item(surface)
    results.require_few(len(pairs), MOST_PAIRS, "pairs")
    surface = surface.compute()
    both = _joint_for(surface, _own_joint(surface) if joint is None else joint)
    canvas, rarer = Canvas(surface, surface["p11"], units), results.rarer_species(surface)
    split = split and "log_odds_ratio_change" in surface and (ax is None or np.size(ax) != 3 * len(pairs))

    panels, banners, greys = list[_Panel](), {}, []
    for name, at in pairs:
        pair = surface.isel(at)
        greys.append(grey := Unlikely.of(None if rarer is None else canvas.laid(rarer.isel(at)), negligible))
        banners[len(panels) // 3] = Banner(name, _sentence(pair, canvas, grey))
        ratio, spread = _ratio_panels(pair, canvas, grey, limits, uncertainty_limits)
        together = canvas.laid(both.isel(at))
        heading = Heading("Both present", words.conditions(both.attrs))
        scale = scales.colour_scale(together, "amount", joint_limits)
        marks = site_marks.records(pair) if sites else None
        panels += [ratio, spread, _Panel(heading, "Probability", together, scale, sites=marks)]
        panels += _split_panels(pair, canvas, grey, ratio.scale) if split else []

    keys = site_marks.keys([panel.sites or {} for panel in panels]) + unlikely_keys(greys)
    if any(panel.uncertain is not None for panel in panels):
        keys.append(uncertain_key(f"Direction uncertain ({results.interval(surface.attrs)})"))
    sheet = Sheet(ax, canvas.shape, 3, [panel.heading for panel in panels], keys + canvas.keys(), banners)
    for position, (place, panel) in enumerate(zip(sheet.axes, panels, strict=True)):
        canvas.draw(place, panel.values, panel.scale, panel.grey, panel.uncertain, panel.sites)
        sheet.colour_bar(place, panel.scale, panel.label)
        place.tick_params(labelleft=position % 3 == 0)
    axes = sheet.axes.reshape(len(pairs), -1)
    for first in axes[:, 0]:
        canvas.scale_bar(first)
    return axes


def _bounded(values: xr.DataArray, canvas: Canvas) -> list[np.ndarray]:
    return [canvas.laid(values.sel(stat=stat)) for stat in ("median", "lower", "upper")]


def _exp(logs: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(logs)


def _spans_zero(lower: np.ndarray, upper: np.ndarray, grey: Unlikely) -> np.ndarray | None:
    cells = (lower <= 0) & (upper >= 0) & (True if grey.cells is None else ~grey.cells)
    return cells if cells.any() else None


def _ratio_panels(
    pair: xr.Dataset, canvas: Canvas, grey: Unlikely, limits: Limits, uncertainty_limits: Limits
) -> tuple[_Panel, _Panel]:
    median, lower, upper = _bounded(pair["log_odds_ratio"], canvas)
    ratio, spread = _exp(median), _exp(upper - lower)
    return (
        _Panel(
            Heading("Odds ratio", words.conditions(pair.attrs)),
            _MEDIAN,
            ratio,
            scales.colour_scale(grey.telling(ratio), "ratio", limits),
            grey.cells,
            _spans_zero(lower, upper, grey),
        ),
        _Panel(
            Heading("Uncertainty", "of the odds ratio"),
            f"{results.interval(pair.attrs).capitalize()}, upper ÷ lower",
            spread,
            scales.colour_scale(grey.telling(spread), "spread", uncertainty_limits),
            grey.cells,
        ),
    )


def _split_panels(pair: xr.Dataset, canvas: Canvas, grey: Unlikely, ratio: Scale) -> list[_Panel]:
    """The odds ratio's two factors, and the correlation. The first shares the odds ratio's colours."""
    rarity = _exp(canvas.laid(pair["log_odds_ratio_rarity"].sel(stat="median")))
    change, *change_bounds = _bounded(pair["log_odds_ratio_change"], canvas)
    correlation, *bounds = _bounded(pair["correlation"], canvas)
    return [
        _Panel(
            Heading("From rarity", "the odds ratio if the correlation were that of the average site"),
            _MEDIAN,
            rarity,
            ratio.showing(grey.telling(rarity)),
            grey.cells,
        ),
        _Panel(
            Heading("From the change", "what the changing correlation multiplies that by"),
            _MEDIAN,
            _exp(change),
            scales.colour_scale(grey.telling(_exp(change)), "ratio", least=2),
            grey.cells,
            _spans_zero(change_bounds[0], change_bounds[1], grey),
        ),
        _Panel(
            Heading("Correlation", "between the two species' latent values"),
            _MEDIAN,
            correlation,
            scales.colour_scale(grey.telling(correlation), "correlation"),
            grey.cells,
            _spans_zero(bounds[0], bounds[1], grey),
        ),
    ]


def _sentence(pair: xr.Dataset, canvas: Canvas, grey: Unlikely) -> str:
    """Whether the correlation is constant over the coloured cells, and its value."""
    if "correlation" not in pair:
        return ""
    median, lower, upper = (grey.telling(each) for each in _bounded(pair["correlation"], canvas))

    if not len(median):
        return ""
    changing = "log_odds_ratio_change" in pair

    def value(at: Any, name: str = "") -> str:
        return f"{median[at]:z.2f} ({name}{lower[at]:z.2f} to {upper[at]:z.2f})".replace("-", "−")

    first = value(median.argmin(), f"{results.interval(pair.attrs)} ")
    if np.ptp(median) < _SAME:
        how = "is" if changing else "is constant in this model, at"
        return f"The correlation {how} {first}. So the odds ratio varies only with how rare the species are."
    span = f"from {first} to {value(median.argmax())}"
    if changing:
        _, least, most = (grey.telling(each) for each in _bounded(pair["log_odds_ratio_change"], canvas))
        unclear = "" if ((least > 0) | (most < 0)).any() else ", but no change is clear"
        return f"The correlation can change in this model{unclear}. Over the coloured area it runs {span}."
    return (
        f"The association is constant in this model. Its correlation runs {span}, only because less of the "
        "effects is known away from the sites."
    )


def _own_joint(surface: xr.Dataset) -> xr.Dataset | xr.DataArray:
    """The probability of both that agrees with the grey cells and the sites' records."""
    return surface["p11_known"].rename("p11") if "p11_known" in surface else surface


def _joint_for(surface: xr.Dataset, joint: Any) -> xr.DataArray:
    """The mean of p11, for the surface's pairs and at its places."""
    results.summarised(joint, "joint_probabilities as joint=")
    if (
        "p11" not in (joint.data_vars if isinstance(joint, xr.Dataset) else [joint.name])
        or joint.attrs.get("kind") == "differences"
    ):
        raise InputError("joint= takes the result of joint_probabilities, with no baseline.")
    both = joint["p11"] if isinstance(joint, xr.Dataset) else joint
    both = both.sel(stat="mean") if "stat" in both.dims else both
    both = both if "pair" in both.dims else both.expand_dims("pair")
    # Both being present does not depend on the order in which the pair is named.
    have, want = (
        [
            frozenset(pair)
            for pair in zip(*(np.atleast_1d(each[n]) for n in ("species_a", "species_b")), strict=True)
        ]
        for each in (both, surface)
    )
    if lacking := [" × ".join(sorted(pair)) for pair in want if pair not in have]:
        raise InputError(f"joint= lacks the pair {listed(lacking)}.")
    order = [have.index(pair) for pair in want]
    both = both.isel(pair=order if "pair" in surface.dims else order[0]).compute()
    places = surface["extrapolated"]
    same = {dim: size for dim, size in both.sizes.items() if dim != "pair"} == dict(places.sizes)
    shared = [name for name, values in places.coords.items() if values.dims and name in both.coords]
    if not same or not all(both[name].variable.equals(places[name].variable) for name in shared):
        raise InputError("joint= is on another grid than the odds ratios. Give both the same one.")
    return both.assign_attrs(joint.attrs)
