"""A check's statistics in plain sentences: what the model misses, and what may help."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from jsdm.errors import listed
from jsdm.model.effects import Group, Temporal
from jsdm.model.specification import Specification

_LIKENESS = 0.15  # the correlation between sites that share an effect, which points to that effect
_NAMED = 3
_ON_PRIORS = (
    "Wide priors can miss as narrow ones do, by favouring extreme communities. It matters most in a small "
    "survey. Priors() and each effect's scale= change them."
)

_SUBJECTS = {
    "prevalence": "prevalence",
    "richness": "each site's richness",
    "richness_spread": "the spread of richness",
    "pairs": "pairs' odds ratios",
    "c_score": "the C-score",
    "patterns": "shared patterns",
    "calibration": "calibration",
    "autocorrelation": "spatial autocorrelation",
}


def findings(statistics: dict[str, xr.Dataset], specification: Specification, prior: bool) -> list[str]:
    """A sentence for each statistic that is flagged, then advice, then what was not flagged."""
    flagged = [name for name, each in statistics.items() if each["flagged"].any()]
    sentences = [_MISSES[name](statistics[name]) for name in flagged]
    passed = _in_words([_SUBJECTS[name] for name in statistics if name not in flagged])
    if prior:
        advice = [_ON_PRIORS] * bool(flagged)
        covered = [f"The priors allow what was seen in {passed}."] * bool(passed)
        return [_expected(statistics), *sentences, *advice, *covered]
    sentences += _advice(statistics, flagged, specification)
    if passed:
        sentences.append(f"No misfit was found in {passed}.")
    if "autocorrelation" not in statistics:
        sentences.append("Spatial autocorrelation was not checked, since the sites have no coordinates.")
    if not flagged:
        sentences.append("That shows that the model fits these sites. cross_validate shows how it predicts.")
    return sentences


def _in_words(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _against(item: xr.Dataset, show: Callable[[float], str] = _number) -> str:
    low, high = (show(value) for value in item["replicated"].sel(stat=["lower", "upper"]).to_numpy())
    return f"{show(float(item['observed']))}, where replicates have {low} to {high}"


def _percent(value: float) -> str:
    return f"{float(f'{100 * max(value, 0):.2g}'):g}%"


def _worst(statistic: xr.Dataset) -> xr.Dataset:
    """The flagged items, the farthest from their replicates first."""
    (dim,), flagged = statistic["flagged"].dims, np.flatnonzero(statistic["flagged"])
    return statistic.isel({dim: flagged[np.argsort(-np.abs(statistic["score"].to_numpy()[flagged]))]})


def _prevalence(statistic: xr.Dataset) -> str:
    worst = _worst(statistic)
    return (
        f"The model misses the prevalence of {listed(worst['species'].to_numpy(), _NAMED)}. "
        f"The worst has {_against(worst.isel(species=0), _percent)}."
    )


def _richness(statistic: xr.Dataset) -> str:
    worst = _worst(statistic)
    return (
        f"The model misses the richness at site {listed(worst['site'].to_numpy(), _NAMED)}. "
        f"The worst has {_against(worst.isel(site=0), '{:,.0f}'.format)}."
    )


def _richness_spread(statistic: xr.Dataset) -> str:
    way = "more" if statistic["score"] > 0 else "less"
    return f"Richness varies {way} than the model says: its standard deviation is {_against(statistic)}."


def _pairs(statistic: xr.Dataset) -> str:
    worst = _worst(statistic)
    more, pair = int((worst["score"] > 0).sum()), worst.isel(pair=0)
    return (
        f"The model misses {worst.sizes['pair']:,} of {statistic.sizes['pair']:,} pairs ({more:,} found "
        f"together too often, {worst.sizes['pair'] - more:,} too seldom). The worst, "
        f"{pair['species_a'].item()!r} with {pair['species_b'].item()!r}, has an odds ratio of "
        f"{_against(pair, lambda value: _number(np.exp(value)))}."
    )


def _c_score(statistic: xr.Dataset) -> str:
    way = "more" if statistic["score"] > 0 else "less"
    return f"Species are {way} segregated than the model says: the C-score is {_against(statistic)}."


def _patterns(statistic: xr.Dataset) -> str:
    count = int(statistic["flagged"].sum())
    least = "at least " * bool(statistic["flagged"][-1])
    return (
        f"The factors look too few: species share {least}{count} more pattern{'s' * (count > 1)} than the "
        f"model holds. The strongest has a share of the residual variance of "
        f"{_against(statistic.isel(pattern=int(statistic['flagged'].argmax('pattern'))), _percent)}."
    )


def _calibration(statistic: xr.Dataset) -> str:
    worst = _worst(statistic).isel(probability=0)
    return (
        f"Probabilities are not calibrated: where the covariates give {_percent(float(worst['probability']))}"
        f", the share of presences is {_against(worst, _percent)}."
    )


def _autocorrelation(statistic: xr.Dataset) -> str:
    worst, unit = _worst(statistic), statistic["distance"].attrs.get("units", "")
    reach = f"{_number(float(worst['distance'].max()))} {unit}".strip()
    return (
        f"The residuals of nearby sites are alike, out to a distance of {reach}. At its clearest, Moran's I "
        f"is {_against(worst.isel(distance=0), '{:z.3f}'.format)}."
    )


_MISSES = {
    sentence.__name__[1:]: sentence
    for sentence in (
        _prevalence,
        _richness,
        _richness_spread,
        _pairs,
        _c_score,
        _patterns,
        _calibration,
        _autocorrelation,
    )
}


def _advice(statistics: dict[str, xr.Dataset], flagged: list[str], specification: Specification) -> list[str]:
    effects, tries = {effect.name: effect for effect in specification.effects}, []
    if "patterns" in flagged:
        likeness = statistics["patterns"]["likeness"].to_series()
        name = str(likeness.idxmax()) if (likeness > _LIKENESS).any() else "local"
        tries.append(_enlarged(name, int(statistics["patterns"]["flagged"].sum()), specification))
    elif {"pairs", "c_score", "richness_spread"} & set(flagged):
        tries.append(_enlarged("local", 1, specification))
    if "autocorrelation" in flagged:
        if not any(each.startswith("Spatial") for each in tries):
            tries.append(_enlarged("spatial", 1, specification))
        patterns = getattr(effects.get("patches"), "patterns", 0)
        tries.append(f"Patches(patterns={2 * patterns})" if patterns else "Patches()")
    advice = [f"Try {_in_words(tries)} among the effects, or a covariate that is missing."] * bool(tries)
    if "calibration" in flagged:
        advice.append("For calibration, try a curve in place of a straight line, such as poly(x, 2).")
    if {"prevalence", "richness"} & set(flagged) and not tries:
        advice.append("Look at the records of the species or sites that are named.")
    return advice


def _enlarged(name: str, more: int, specification: Specification) -> str:
    """How to write the effect with more factors, or at all if the model lacks it."""
    effect = next((effect for effect in specification.effects if effect.name == name), None)
    if effect is None:
        return f"{name.capitalize()}()"
    column = f"{effect.column!r}, " if isinstance(effect, Group | Temporal) else ""
    within = f", within={list(effect.within)!r}" if isinstance(effect, Group) and effect.within else ""
    return f"{type(effect).__name__}({column}factors={getattr(effect, 'factors', 0) + more}{within})"


def _expected(statistics: dict[str, xr.Dataset]) -> str:
    """What the priors expect, to set beside what an ecologist would."""
    prevalence, richness = (
        statistics[name]["replicated"].median(dim).sel(stat=["lower", "upper"]).to_numpy()
        for name, dim in (("prevalence", "species"), ("richness", "site"))
    )
    return (
        f"Under the priors a typical species holds {' to '.join(map(_percent, prevalence))} of the sites, "
        f"and a typical site has {' to '.join(f'{value:,.0f}' for value in richness)} species "
        f"({100 * statistics['richness'].attrs['ci_prob']:g}% intervals)."
    )
