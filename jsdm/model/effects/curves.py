"""Each species' own departures from the formula, along the covariates that associations change with."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from jsdm.model.effects.base import Effect
from jsdm.model.effects.fitted import FittedEffect, Known, Rows
from jsdm.model.priors import describe_scales
from jsdm.survey import Survey

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables

_SCALE, _SPECIES_SPREAD = 0.1, 1.0
_DEGREE = 3
_NEW = 0.01  # the least part of a power that the formula and the lower powers must leave


@dataclass(frozen=True)
class Curves(Effect):
    """A cubic for each species, less what the formula holds. A model with `association_formula=` adds it.

    Two species whose responses are curved, but fitted as straight, are over- or underpredicted together along
    part of a gradient. This takes that up, so that it does not pass for a changing association. Results count
    it as variance and not as part of the mean, unless it is named in `given=`.
    """

    shared = False
    part_of_known = False
    added = True

    def arrays_of(self, design: np.ndarray, terms: np.ndarray, curved: np.ndarray) -> xr.Dataset:
        """Its fixed arrays, from the sites' `design` and the association's `terms`, if they are `curved`."""
        bounds = np.quantile(terms, [0, 1], axis=0) * curved
        columns = with_powers(design, terms, bounds)
        mix = new_patterns(columns, design.shape[1])
        term, factor = self.label("term"), self.label("factor")
        return xr.Dataset(
            {
                self.label("bounds"): ((self.label("end"), term), bounds),
                self.label("mix"): ((self.label("column"), factor), mix),
                self.label("patterns"): ((self.label("site"), factor), columns @ mix),
            }
        )

    def at_sites(self, arrays: xr.Dataset) -> np.ndarray:
        """(site, pattern): uncorrelated with each other and with the formula's terms, of unit variance."""
        return arrays[self.label("patterns")].to_numpy()

    def own_terms(self, survey: Survey, arrays: xr.Dataset) -> np.ndarray:
        return self.at_sites(arrays)

    def method_phrase(self) -> str:
        return "a cubic departure of each species from the formula, which predictions averaged over"

    def describe(self) -> list[str]:
        return [
            "each species' own cubic along the association's terms, less what the formula holds",
            "weight ~ Normal(0, the species' scale)",
            *describe_scales(_SCALE, _SPECIES_SPREAD),
        ]

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        return add.loadings(self.at_sites(arrays).T, add.scale(_SCALE), _SPECIES_SPREAD)

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return _FittedCurves(self, survey, arrays, draws)


def with_powers(design: np.ndarray, terms: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(row, column): the design, then the powers of the terms, which are held within their bounds."""
    held = np.clip(terms, bounds[0], bounds[1])
    return np.hstack([design, *(held**power for power in range(1, _DEGREE + 1))])


def new_patterns(columns: np.ndarray, known: int) -> np.ndarray:
    """(column, pattern): mixes that give, in turn, what each column after the first `known` adds."""
    mix = np.linalg.inv(np.linalg.qr(columns[:, :known], mode="r")) * np.sqrt(len(columns))
    mix = np.pad(mix, ((0, columns.shape[1] - known), (0, 0)))
    for at, one in enumerate(np.eye(columns.shape[1])[known:], known):
        rest = one - mix @ (columns[:, at] @ (columns @ mix)) / len(columns)
        if (size := (columns @ rest).std()) > max(_NEW * columns[:, at].std(), 1e-9):
            mix = np.c_[mix, rest / size]
    return mix[:, known:]


class _FittedCurves(FittedEffect):
    @cached_property
    def own_variance(self) -> np.ndarray:
        return np.square(self.loadings, dtype=float).sum(1)

    def at(self, rows: Rows) -> Known:
        assert rows.association is not None
        bounds, mix = (self.arrays[self.effect.label(part)].to_numpy() for part in ("bounds", "mix"))
        return Known(with_powers(rows.design, rows.association, bounds) @ mix, np.zeros((len(rows), 1, 1)))

    def given_others(self, rows: Rows) -> Known:
        # No site has a value of its own: the weights belong to the species.
        return self.at(rows)

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        if known:
            return self.at(rows).values @ self.loadings[..., draws]
        sd = np.sqrt(self.own_variance[:, None, draws])
        return sd * rng.standard_normal((len(sd), len(rows), len(draws)))
