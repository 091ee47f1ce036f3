"""A check's statistics in plain sentences: what the model misses, and what may help."""

from collections.abc import Callable
from dataclasses import MISSING, fields, replace
from functools import partial

import numpy as np
import xarray as xr

from jsdm.errors import listed
from jsdm.model.effects import Effect
from jsdm.model.specification import Specification, default_effects
from jsdm.model.syntax import parse
from jsdm.posterior.contrasts import SPACE
from jsdm.survey import Survey
from jsdm.words import in_words

_LIKENESS = 0.15  # the correlation between sites that share an effect, which points to that effect
_NAMED = 3
_ON_PRIORS = (
    "Wide priors can miss as narrow ones do, by favouring extreme communities. It matters most in a small "
    "survey. Priors() and each effect's scale= change them."
)
_NEVER_TESTED = (
    "All these tests are of {} at the fitted sites, and a wrong model can pass them. They do not test "
    "each species' response to the covariates, whether a covariate is missing, whether absences are true, "
    "or how well other sites are predicted, which cross_validate does."
)
_NEEDS = {
    "pairs": "two species",
    "c_score": "two species",
    "patterns": "more species and sites",
    "autocorrelation": "coordinates",
    "changes": "a covariate or coordinates, and two species that are neither rare nor everywhere",
}

_SUBJECTS = {
    "prevalence": "prevalence",
    "richness": "each site's richness",
    "richness_spread": "the spread of richness",
    "pairs": "pairs' odds ratios",
    "c_score": "the C-score",
    "patterns": "shared patterns",
    "calibration": "calibration",
    "autocorrelation": "spatial autocorrelation",
    "changes": "changes in associations",
    "zeros": "the share of zeros",
    "dispersion": "dispersion",
    "largest": "the largest values",
    "presence_response": "how presences and amounts follow the covariates",
    "uneven_detection": "the evenness of detection",
}


def findings(statistics: dict[str, xr.Dataset], specification: Specification, prior: bool) -> list[str]:
    """A sentence for each flagged statistic, then advice, what was not flagged and what was not tested."""
    flagged = [name for name, each in statistics.items() if each["flagged"].any()]
    sentences = [_MISSES[name](statistics[name]) for name in flagged]
    passed = in_words([_SUBJECTS[name] for name in statistics if name not in flagged])
    if prior:
        if flagged:
            sentences.append(_ON_PRIORS)
        if passed:
            sentences.append(f"The priors allow what was seen in {passed}.")
        return [_expected(statistics), *sentences]
    sentences += _advice(statistics, flagged, specification)
    if passed:
        sentences.append(f"No misfit was found in {passed}.")
    untested = [
        f"{_SUBJECTS[name]} (needs {need})" for name, need in _NEEDS.items() if name not in statistics
    ]
    if untested:
        sentences.append(f"Not tested: {in_words(untested)}.")
    return [*sentences, _NEVER_TESTED.format("records" if "zeros" in statistics else "presences")]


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
    patterns = "patterns" if count > 1 else "pattern"
    least = "at least " if statistic["flagged"][-1] else ""
    return (
        f"The factors look too few: species share {least}{count} more {patterns} than the "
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


def _changes(statistic: xr.Dataset) -> str:
    worst = _worst(statistic)
    ways = ["across space" if name == SPACE else f"along {name!r}" for name in worst["along"].to_numpy()]
    first = worst.isel(along=0)
    pair = f"{first['species_a'].item()!r} with {first['species_b'].item()!r}"
    return (
        f"Associations change {in_words(ways)} more than the model says: "
        f"{'those of many pairs, and above all' if first['many'] else 'most clearly that of'} {pair}. "
        f"The score is {_against(first)}."
    )


def _zeros(statistic: xr.Dataset) -> str:
    way = "more" if statistic["score"] > 0 else "fewer"
    return f"There are {way} zeros than the model says: {_against(statistic, '{:.1%}'.format)}."


def _of_species(subject: str, measure: str, statistic: xr.Dataset) -> str:
    worst = _worst(statistic)
    return (
        f"The model misses {subject} of {listed(worst['species'].to_numpy(), _NAMED)}. "
        f"The worst has {measure} {_against(worst.isel(species=0))}."
    )


def _presence_response(statistic: xr.Dataset) -> str:
    names = listed(_worst(statistic)["species"].to_numpy(), _NAMED)
    return (
        f"One latent value cannot serve both presence and amount for {names}: the two follow the covariates "
        "differently."
    )


def _uneven_detection(statistic: xr.Dataset) -> str:
    way = "more" if statistic["score"] > 0 else "less"
    return (
        f"Detection differs between sites {way} than the model says. Where a species was found, its number "
        f"of detections has a variance of {_against(statistic)}."
    )


_MISSES: dict[str, Callable[[xr.Dataset], str]] = {
    "prevalence": _prevalence,
    "richness": _richness,
    "richness_spread": _richness_spread,
    "pairs": _pairs,
    "c_score": _c_score,
    "patterns": _patterns,
    "calibration": _calibration,
    "autocorrelation": _autocorrelation,
    "changes": _changes,
    "zeros": _zeros,
    "dispersion": partial(_of_species, "the dispersion", "a standard deviation over its mean of"),
    "largest": partial(_of_species, "the largest value", "one of"),
    "presence_response": _presence_response,
    "uneven_detection": _uneven_detection,
}


def _advice(statistics: dict[str, xr.Dataset], flagged: list[str], specification: Specification) -> list[str]:
    survey, more = specification.survey, {}
    fitted = {effect.name: effect for effect in specification.effects}
    usual = {effect.name: effect for effect in default_effects(survey)}
    within_sites = next(name for name, effect in usual.items() if not effect.part_of_known)
    if "patterns" in flagged:
        likeness = statistics["patterns"]["likeness"].to_series()
        name = str(likeness.idxmax()) if (likeness > _LIKENESS).any() else within_sites
        more[name] = int(statistics["patterns"]["flagged"].sum())
    elif {"pairs", "c_score", "richness_spread"} & set(flagged):
        more[within_sites] = 1
    if "autocorrelation" in flagged:
        more |= {name: more.get(name, 1) for name, effect in usual.items() if effect.needs_coordinates}
    tries = [
        _enlarged(fitted[name], count, survey) if name in fitted else f"{type(usual[name]).__name__}()"
        for name, count in _tied(more, fitted).items()
    ]
    advice = [f"Try {in_words(tries)} among the effects, or a covariate that is missing."] if tries else []
    if "changes" in flagged:
        advice.append(_changing_formula(statistics["changes"], specification))
    if "calibration" in flagged:
        advice.append("For calibration, try a curve in place of a straight line, such as poly(x, 2).")
    if {"zeros", "dispersion", "largest", "presence_response", "uneven_detection"} & set(flagged):
        advice.append(specification.family.remedy)
    if {"prevalence", "richness"} & set(flagged) and not tries:
        advice.append("Look at the records of the species or sites that are named.")
    return advice


def _tied(more: dict[str, int], fitted: dict[str, Effect]) -> dict[str, int]:
    """How much to enlarge each effect, given that fields and their nuggets must stay equal in number."""
    for name, effect in fitted.items():
        field = getattr(effect, "nugget_of", None)
        if field and (count := max(more.get(name, 0), more.get(field, 0))):
            # Fields whose number is not stated follow their nuggets, and keep the pairs' own fields.
            others = {other: each for other, each in more.items() if other != field}
            more = ({} if fitted[field].chooses else {field: count}) | others | {name: count}
    return more


def _changing_formula(statistic: xr.Dataset, specification: Specification) -> str:
    """The association formula to try: any that the model has, and what the clearest change runs along."""
    terms, designs = _worst(statistic)["terms"].to_numpy()[0], specification.designs[1:]
    for design in designs:
        if {*parse(f"~ {terms}").read} <= {*design.covariates}:
            return (
                f"The association formula has {terms} already. Try a curve, such as poly(x, 2), or name the "
                "pair in Local(own_factors=)."
            )
    formula = " + ".join([*(design.formula for design in designs), terms]) if designs else f"~ {terms}"
    return f"Try association_formula={formula!r}."


def _enlarged(effect: Effect, more: int, survey: Survey) -> str:
    """How to write the effect with room for more patterns, and the user's other settings."""
    larger, effect, arguments = effect.enlarged(more), effect.unfitted(), []
    for field in sorted(fields(effect), key=lambda field: field.kw_only is True):
        name, value = field.name, getattr(effect, field.name)
        if name in larger:
            arguments.append(f"{name}={larger[name]}")
        elif field.default is MISSING:
            arguments.append(f"{name}={value!r}" if field.kw_only else repr(value))
        elif value != field.default and not _from_survey(effect, name, field.default, survey):
            arguments.append(f"{name}={value!r}")
    return f"{type(effect).__name__}({', '.join(arguments)})"


def _from_survey(effect: Effect, name: str, default: object, survey: Survey) -> bool:
    """Whether a setting is the one that the survey gives, when the user leaves it out."""
    return getattr(replace(effect, **{name: default}).with_defaults(survey), name) == getattr(effect, name)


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
