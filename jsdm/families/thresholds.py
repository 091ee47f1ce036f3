"""Counts, classes and amounts, as the latent value cut at thresholds that rise from 0.

- A count is at least k where z > ((k / effort)^power - 1) / (power × scale), with 1 for the usual effort.
- An amount is above y where z > (y / unit)^power / (power × scale).
- The first class begins at 0, and each later one a free gap above the one before.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jsdm.errors import listed
from jsdm.families import conditioning, refusals
from jsdm.families.base import Recorded, Values
from jsdm.families.bounded import Bounded, Bounds
from jsdm.families.curve_variables import curve_variables
from jsdm.families.expected import expected_value
from jsdm.families.pooled import Pooled
from jsdm.families.threshold_cells import AMOUNTS, CLASSES, COUNTS, PRESENCE, SLIVER
from jsdm.survey import Survey

if TYPE_CHECKING:
    from jsdm.model.family_variables import FamilyVariables

KINDS = {"counts": COUNTS, "amounts": AMOUNTS, "classes": CLASSES, "presence": PRESENCE}

# A power of 0 would be a log scale, and a half is about as the Poisson distribution has it.
_CURVES = {
    "counts": (Pooled("count_scale", 1.0, 0.7, 0.3, True), Pooled("count_power", 0.3, 0.6, 0.3, True)),
    "amounts": (Pooled("amount_scale", 2.0, 1.0, 0.5, True), Pooled("amount_power", 0.5, 0.6, 0.3, True)),
}
_METHODS = {
    "counts": "counts arose by cutting the latent value at thresholds on a Box-Cox curve of the count",
    "amounts": "amounts above zero were a power of the latent value",
    "classes": "ordered classes arose by cutting the latent value at free thresholds above zero",
    "presence": "other records were presences and absences",
}
_MOST = 1e30  # what a simulated amount is held to


@dataclass(frozen=True)
class Thresholds(Bounded):
    """The family behind `family="counts"`, "classes" and "amounts", alone or mixed."""

    kinds: Mapping[str, str]
    """Each species' kind of record, by name."""
    effort: str | None = None
    usual_effort: float | None = None
    classes: tuple[float, ...] = ()
    unit: float | None = None

    kernel, smooth = "jsdm.families.threshold_cells", 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(float, self.classes)))

    @property
    def name(self) -> str:
        return ", ".join(kind for kind in KINDS if kind in self.kinds.values())

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.effort is None else (self.effort,)

    def with_defaults(self, survey: Survey) -> Self:
        records = pd.DataFrame(self.records(survey), *survey.occurrences.axes)
        of_kind = {kind: records.loc[:, self._kinds(records.columns) == code] for kind, code in KINDS.items()}
        found: dict[str, Any] = {}
        if not of_kind["counts"].empty:
            refusals.require_counts(of_kind["counts"])
        if self.effort is not None:
            efforts = refusals.efforts(survey.sites[of_kind["counts"].notna().any(axis=1)], self.effort)
            found["usual_effort"] = self.usual_effort or float(efforts.median())
        if not of_kind["classes"].empty:
            found["classes"] = refusals.classes(of_kind["classes"], self.classes)
        if not of_kind["amounts"].empty:
            amounts = refusals.amounts(of_kind["amounts"])
            found["unit"] = self.unit or float(np.exp(np.log(amounts).mean()))
        return replace(self, **found)

    @property
    def parameters(self) -> tuple[Pooled, ...]:
        found = [each for kind, pair in _CURVES.items() if kind in self.kinds.values() for each in pair]
        if self.classes:
            names = tuple(f"{each:g}" for each in self.classes[:-1])
            found.append(Pooled("class_width", 2 / len(self.classes), 1.0, 0.3, True, names, "class"))
        return tuple(found)

    def species_with(self, parameter: Pooled, species: pd.Index) -> pd.Index:
        kind = next((kind for kind, pair in _CURVES.items() if parameter in pair), "classes")
        return species[self._kinds(species) == KINDS[kind]]

    def describe(self) -> list[str]:
        kinds = pd.Series(self.kinds)
        lines = [f"{kind}: {listed(names.index, 4)}" for kind, names in kinds.groupby(kinds)]
        lines = lines if len(lines) > 1 else []
        if self.effort is not None:
            lines.append(
                f"presence is a count of 1 or more at the usual effort, {self.effort} = {self.usual_effort:g}"
            )
        if self.classes:
            lines.append(f"the classes are {', '.join(f'{each:g}' for each in self.classes)}")
        if self.unit:
            lines.append(f"amounts are in units of {self.unit:.4g}")
        return lines + super().describe()

    def method(self) -> str:
        kinds = pd.Series(self.kinds).value_counts(sort=False)
        said = [_METHODS[kind] + (f" ({n:,} species)" if len(kinds) > 1 else "") for kind, n in kinds.items()]
        text = f"{'; '.join(said)}. The thresholds' parameters were partially pooled between species."
        if self.effort is not None:
            text += (
                f" Counts were relative to {self.effort}, and presence is for {self.usual_effort:g} of it."
            )
        return text[0].upper() + text[1:]

    def records(self, survey: Survey) -> np.ndarray:
        present, amounts = (
            x.to_numpy(dtype=float, na_value=np.nan) for x in (survey.occurrences, survey.amounts)
        )
        amounts = np.where((present == 1) & np.isnan(amounts), np.inf, amounts)
        return np.where(self._kinds(survey.occurrences.columns) == PRESENCE, present, amounts)

    def own_terms(self, survey: Survey) -> np.ndarray:
        return np.nan_to_num(self._log_effort(survey.sites))[:, None]

    def encode(self, records: np.ndarray) -> np.ndarray:
        return super().encode(records).astype(np.float32)

    def build(self, survey: Survey, add: "FamilyVariables") -> Recorded:
        records, kinds = self.records(survey), self._kinds(survey.occurrences.columns)
        log_units, log_effort = self._log_units(kinds), np.nan_to_num(self._log_effort(survey.sites))
        log_power = log_scale = None
        for kind, pair in _CURVES.items():
            if (own := kinds == KINDS[kind]).any():
                unit = np.exp(log_effort[:, None] if kind == "counts" else log_units)
                power, scale = curve_variables(
                    add, *pair, np.where(own, records, np.nan), unit, kind == "counts"
                )
                if log_power is not None:
                    chosen = add.data("is_amount", own.astype(float))
                    power, scale = (a + chosen * (b - a) for a, b in ((log_power, power), (log_scale, scale)))
                log_power, log_scale = power, scale
        if log_power is None:
            log_power = log_scale = add.data("no_curve", np.zeros((1, len(kinds))))
        if self.classes:
            log_gaps = add.pooled(self.parameters[-1], -add.log_stretch)
        else:
            log_gaps = add.data("no_classes", np.zeros((0, len(kinds))))
        fixed = {"kinds": kinds, "log_units": log_units, "log_effort": log_effort}
        fixed["classes"] = np.array(self.classes, np.float32)
        parameters = [log_power, log_scale, log_gaps, *(add.data(name, each) for name, each in fixed.items())]
        return Recorded(self.encode(records), parameters, "(p,s),(p,s),(g,s),(s),(s),(n),(h)")

    def draw(self, latent: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        log_power, log_scale, log_gaps, kinds, log_units, log_effort, _ = parameters
        log_unit, cuts = log_units + np.outer(log_effort, kinds == COUNTS), np.exp(log_gaps).cumsum(0)
        return self.simulate(latent, rng, kinds, np.exp(log_power), np.exp(log_scale), log_unit, *cuts)

    def parameters_at(self, values: Values, species: pd.Index, table: pd.DataFrame) -> list[np.ndarray]:
        kinds = self._kinds(species)[:, None, None]
        power = scale = np.ones((1, 1, 1))
        for kind, (own_scale, own_power) in _CURVES.items():
            if own_scale.name in values:
                power = np.where(kinds == KINDS[kind], values[own_power.name][0][:, None], power)
                scale = np.where(kinds == KINDS[kind], values[own_scale.name][0][:, None], scale)
        log_unit = self._log_units(kinds)
        if self.effort in table:
            log_unit = np.where(kinds == COUNTS, self._log_effort(table)[:, None], log_unit)
        cuts = values["class_width"].cumsum(0)[:, :, None] if self.classes else ()
        return [kinds, power, scale, log_unit, *cuts]

    def parameters_of(self, values: Values, survey: Survey, *, jointly: bool = False) -> list[np.ndarray]:
        # Only a site at which nothing was counted can lack its effort.
        kinds, power, scale, log_unit, *cuts = super().parameters_of(values, survey)
        return [kinds, power, scale, np.nan_to_num(log_unit), *cuts]

    def bounds(self, records: np.ndarray, *parameters: np.ndarray) -> Bounds:
        kinds, power, scale, log_unit, *cuts = parameters
        counted, measured = kinds == COUNTS, (records > 0) & np.isfinite(records) & (kinds <= AMOUNTS)
        value = np.where(measured, records, 1.0)
        exponent = power * (np.log(value) - log_unit)
        lower = np.where(counted | measured, (np.expm1(exponent) + ~counted) / (power * scale), 0.0)
        step = np.where(counted, np.log1p(1 / value), SLIVER)
        upper = np.where(
            measured, lower + np.exp(exponent) * np.expm1(power * step) / (power * scale), np.inf
        )
        for below, above, cut in zip(self.classes, self.classes[1:], cuts, strict=False):
            lower = np.where((kinds == CLASSES) & (records == above), cut, lower)
            upper = np.where((kinds == CLASSES) & (records == below), cut, upper)
        log_weight = np.where(measured & ~counted, -np.log(SLIVER * value), 0.0)
        present = records > 0
        return Bounds(np.where(present, lower, -np.inf), np.where(present, upper, lower), -np.inf, log_weight)

    def simulate(self, latent: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        kinds, power, scale, log_unit, *cuts = parameters
        with np.errstate(divide="ignore", over="ignore"):
            base = np.maximum((kinds == COUNTS) + power * scale * latent, 0)
            value = np.minimum(np.exp(log_unit + np.log(base) / power), _MOST)
        # An amount too small for single precision is still a presence.
        value = np.where(kinds == COUNTS, np.floor(value), np.maximum(value, (latent > 0) / _MOST))
        return np.where(kinds <= AMOUNTS, value, self._stepped(kinds, [latent > cut for cut in (0, *cuts)]))

    def expected(self, mean: np.ndarray, sd: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        kinds, *curve = parameters[:4]
        found = np.zeros(mean.shape)
        if (kinds > AMOUNTS).any():
            found = self._stepped(kinds, [ndtr((mean - cut) / sd) for cut in (0, *parameters[4:])])
        for kind in COUNTS, AMOUNTS:
            if (own := kinds.ravel() == kind).any():
                arrays = (np.broadcast_to(each, mean.shape)[own] for each in (mean, sd, *curve))
                found[own] = expected_value(kind == COUNTS, *arrays)
        return found

    def condition(
        self,
        mean: np.ndarray,
        loadings: np.ndarray,
        variances: np.ndarray,
        records: np.ndarray,
        targets: np.ndarray,
        sd: np.ndarray,
        *parameters: np.ndarray,
    ) -> np.ndarray:
        lower, upper, log_floor, _ = self.bounds(records[..., None], *parameters)
        bounds = np.stack(np.broadcast_arrays(lower / sd, upper / sd, log_floor, mean)[:3], axis=2)
        signs = np.where(
            np.isfinite(upper - lower)[..., 0], conditioning.BOUNDED, conditioning.signs(records)
        )
        chances = conditioning.condition(mean, loadings, variances, signs, targets, bounds)
        chances[(np.isnan(upper - lower)[..., 0] & ~np.isnan(records)).any(1)] = (
            np.nan
        )  # a count with no effort
        return chances

    def _stepped(self, kinds: np.ndarray, passed: list[np.ndarray]) -> np.ndarray:
        """The class, or 1 for a presence, from whether each threshold was passed. Chances give its mean."""
        rises = np.diff(self.classes, prepend=0)
        return np.where(kinds == CLASSES, sum(map(np.multiply, rises, passed)), passed[0].astype(float))

    def _kinds(self, species: pd.Index) -> np.ndarray:
        return np.array([KINDS[self.kinds[name]] for name in species], np.int8)

    def _log_units(self, kinds: np.ndarray) -> np.ndarray:
        return np.where(kinds == AMOUNTS, np.log(self.unit or 1), 0.0)

    def _log_effort(self, table: pd.DataFrame) -> np.ndarray:
        """Over the usual effort. NaN where there is none above 0."""
        if self.effort is None:
            return np.zeros(len(table))
        effort = table[self.effort].to_numpy(dtype=float, na_value=np.nan) / (self.usual_effort or 1)
        return np.log(np.where((effort > 0) & (effort < np.inf), effort, np.nan))
