"""A fit on one screen, as text or as a notebook's table. It reads a few scalars, and so is never slow."""

import html
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from jsdm.errors import listed
from jsdm.model.detections import Detections
from jsdm.model.effects import Effect
from jsdm.model.priors import SIGNAL
from jsdm.posterior.summary import CI_PROB, LOWER, MEDIAN, UPPER, summarise
from jsdm.words import counted

if TYPE_CHECKING:
    from jsdm.posterior.fit import Fit

_WIDTH, _MOST_SETS, _MOST_MEMBERS = 100, 12, 6
_FOOT = (
    f"Estimates are medians with {CI_PROB:.0%} intervals. jsdm.diagnose(fit) says whether the chains have "
    "converged, and jsdm.methods(fit) describes the model and its priors."
)


@dataclass(frozen=True)
class Overview:
    """A title, and rows of a label and its text."""

    title: str
    rows: list[tuple[str, str]]

    @classmethod
    def of(cls, fit: "Fit") -> Self:
        model, posterior, records = fit.specification, fit.idata["posterior"], fit.survey.occurrences
        present, unsurveyed = (int(np.sum(cells)) for cells in (records.values > 0, np.isnan(records.values)))
        cells = f"{present:,} presences in {records.size - unsurveyed:,} surveyed cells"
        rows = [("family", f"{model.family.name}; {cells}"), ("formula", model.design.formula)]
        if isinstance(model.family, Detections) and (visits := fit.survey.visits) is not None:
            rows.append(("detection", f"{model.family.formula}, on {counted(len(visits), 'visit')}"))
        if place := fit.survey.coordinates:
            rows.append(("coordinates", listed(place.columns) + (", in degrees" if place.spherical else "")))
        if changes := model.association:
            rows.append(("associations", f"{changes.design.formula}, in {listed(changes.effects)}"))
        if model.traits:
            rows.append(("traits", model.traits.formula))
        if model.phylogeny:
            rows.append(("phylogeny", f"signal {_estimate(posterior[SIGNAL])}"))
        for effect in model.effects:
            rows += [(effect.name, "; ".join(_of_effect(effect, posterior))), *_own_factors(effect)]
        source = "Hmsc's fit" if fit.made_by_hmsc else "Fit"
        title = f"{source} of {records.shape[1]:,} species at {len(records):,} sites"
        return cls(title, [*rows, ("draws", _of_draws(fit))])

    def text(self) -> str:
        width = min(max(len(label) for label, _ in self.rows), 20) + 4
        lines = [
            textwrap.fill(
                text, _WIDTH, initial_indent=f"  {label} ".ljust(width), subsequent_indent=" " * width
            )
            for label, text in self.rows
        ]
        return "\n".join([self.title, *lines, textwrap.fill(_FOOT, _WIDTH)])

    def html(self) -> str:
        cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', html.escape(label))}{cell('td', html.escape(text))}</tr>"
            for label, text in self.rows
        )
        # The classes keep a notebook from typesetting whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{self.title}</b><table>{rows}</table>'
            f"<small>{_FOOT}</small></div>"
        )


def rounded(number: float) -> str:
    """With three significant digits, and no exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


def _estimate(draws: xr.DataArray | xr.DataTree) -> str:
    stats = summarise(np.array(draws, float).ravel(), CI_PROB)
    return f"{stats[MEDIAN]:.2f} ({stats[LOWER]:.2f} to {stats[UPPER]:.2f})"


def _of_effect(effect: Effect, posterior: xr.DataArray | xr.DataTree) -> list[str]:
    parts, chosen = [], getattr(effect, "chosen", ())
    field = getattr(effect, "nugget_of", None)
    for size in ("factors", "patterns"):
        if count := getattr(effect, size, None):
            how = ", chosen by the records" if size in chosen else ""
            parts.append(counted(count, size[:-1]) + (f", the nuggets of {field}'s" if field else how))
    if effect.label("scale") in posterior:
        parts.append(f"scale {_estimate(posterior[effect.label('scale')])}")
    if effect.label("range") in posterior:
        ranges = np.sort(np.median(posterior[effect.label("range")], axis=(0, 1)))
        parts.append(f"range {' to '.join(dict.fromkeys(map(rounded, ranges[[0, -1]])))}")
    if "own_factors" in chosen and not effect.own_sets:
        parts.append("no lone pair or guild stands out")
    return parts or [type(effect).__name__]


def _own_factors(effect: Effect) -> list[tuple[str, str]]:
    if not (sets := effect.own_sets):
        return []
    source = "chosen by the records" if "own_factors" in getattr(effect, "chosen", ()) else "as stated"
    named = [
        f"{'pair' if len(names) == 2 else 'guild'} {listed(names, _MOST_MEMBERS)}"
        for names in sets[:_MOST_SETS]
    ]
    rest = [f"and {len(sets) - _MOST_SETS:,} more"] if len(sets) > _MOST_SETS else []
    return [("", f"a factor of its own, {source}, for each of: {'; '.join(named + rest)}")]


def _of_draws(fit: "Fit") -> str:
    sizes, statistics = fit.draws.sizes, fit.idata.children.get("sample_stats", xr.DataTree())
    text = f"{counted(sizes['chain'], 'chain')} of {sizes['draw']:,}" + (
        ", cut short" if fit.cut_short else ""
    )
    for name in ("divergences", "diverging"):
        if name in statistics:
            return f"{text}; {counted(int(statistics[name].sum()), 'divergence')}"
    return text
