"""Factors that are Gaussian processes, each with its own range, over any kind of position."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from jsdm.errors import InputError, require_count, require_known, require_positive
from jsdm.model.effects.base import FactorEffect
from jsdm.model.effects.fitted import FittedEffect, Known, Rows
from jsdm.model.patchiness import spatial_spreads
from jsdm.model.process import (
    SMOOTHNESS,
    SOURCE,
    Kriging,
    correlation,
    full_conditionals,
    spread_out,
    tabulate,
)
from jsdm.survey import Survey
from jsdm.words import counted

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables

_KERNEL_NAMES = {"exponential": "exponential", "matern32": "Matérn 3/2", "matern52": "Matérn 5/2"}


@dataclass(frozen=True)
class CorrelatedEffect(FactorEffect):
    """Nearest-neighbour Gaussian process factors. Sites at one position, a place, share their values."""

    kernel: str
    neighbours: int
    range: tuple[float, float] | None
    range_shape: tuple[float, float]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known([self.kernel], SMOOTHNESS, "kernel")
        require_count("neighbours", self.neighbours, most=50)
        self._two_numbers("range_shape", "the two parameters of a beta distribution")
        if self.range is not None:
            self._two_numbers("range", "the shortest and the longest range")
            if not self.range[0] < self.range[1] <= 1e9 * self.range[0]:
                raise InputError(f"range= must rise, by a factor of at most 1e9, unlike {self.range!r}.")

    def _two_numbers(self, name: str, meaning: str) -> None:
        numbers = getattr(self, name)
        if np.shape(numbers) != (2,):
            raise InputError(f"{name}= is {meaning}, not {numbers!r}.")
        for number in numbers:
            require_positive(name, number)
        object.__setattr__(self, name, tuple(map(float, numbers)))

    @abstractmethod
    def surveyed(self, survey: Survey) -> np.ndarray:
        """The sites' positions (site, axis), all finite and not all the same."""

    @abstractmethod
    def positions(self, survey: Survey, rows: Rows) -> np.ndarray:
        """The positions of rows to predict at."""

    @property
    def _bounds(self) -> tuple[float, float]:
        assert self.range is not None, "with_defaults() comes first"
        return self.range

    def with_defaults(self, survey: Survey) -> Self:
        places = np.unique(self.surveyed(survey), axis=0)
        # Shorter, and a field is a Local factor. Longer, and it is an intercept.
        shortest = float(np.median(KDTree(places).query(places, [2])[0]))
        longest = max(float(np.linalg.norm(np.ptp(places, axis=0))) / 3, 2 * shortest)
        return replace(super().with_defaults(survey), range=self.range or (shortest, longest))

    def level_of_site(self, survey: Survey) -> np.ndarray:
        return np.unique(self.surveyed(survey), axis=0, return_inverse=True)[1].ravel()

    def fixed_arrays(self, survey: Survey) -> xr.Dataset:
        places = np.unique(self.surveyed(survey), axis=0)
        dims = (self.label("place"), self.label("axis"))
        return xr.Dataset({self.label("places"): (dims, places[spread_out(places)[0]])})

    def method_phrase(self) -> str:
        count, along = (
            self.factors or 0,
            "in space" if self.needs_coordinates else f"over time ({self.columns[0]})",
        )
        return (
            f"{counted(count, 'latent factor')} that varied {along}, {'each ' if count > 1 else ''}as a "
            f"nearest-neighbour Gaussian process ({SOURCE}) with {counted(self.neighbours, 'neighbour')} "
            f"and {_KERNEL_NAMES[self.kernel]} correlation of estimated range"
        )

    def describe(self) -> list[str]:
        return [
            f"factors ~ Gaussian process ({self.kernel}, {self.neighbours} neighbours), unit variance",
            "log range ~ Beta({:g}, {:g}), stretched from {:,.6g} to {:,.6g}".format(
                *self.range_shape, *self._bounds
            ),
            *super().describe(),
        ]

    def process(self, survey: Survey, arrays: xr.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table and neighbours of `process.tabulate`, and each site's place."""
        places = arrays[self.label("places")].to_numpy()
        place_of_site = KDTree(places).query(self.surveyed(survey))[1]
        return *tabulate(self.kernel, places, self.neighbours, self._bounds), place_of_site

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        spreads = spatial_spreads(self.species_spread, arrays, survey.occurrences.shape[1])
        return add.correlated_factors(
            self.factors or 0,
            self.scale,
            spreads if self.needs_coordinates else self.species_spread,
            self.range_shape,
            *self.process(survey, arrays),
            self.factor_spread,
        )

    def ranges(self, position: np.ndarray) -> np.ndarray:
        """Ranges, from their positions between the bounds."""
        shortest, longest = self._bounds
        return shortest * (longest / shortest) ** position.astype(float)

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        # Factors swap between chains, but their sorted ranges do not.
        ranges = np.sort(self.ranges(draws[self.label("position")].to_numpy()))
        rank = self.label("rank")
        found = super().identified(draws).assign({self.label("range"): (("chain", "draw", rank), ranges)})
        return found.assign_coords({rank: np.arange(ranges.shape[-1])})

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return FittedCorrelated(self, survey, arrays, draws)


class FittedCorrelated(FittedEffect):
    """The posterior of Gaussian process factors."""

    @cached_property
    def _kriging(self) -> Kriging:
        return Kriging(
            self.effect.kernel,
            self.arrays[self.effect.label("places")].to_numpy(),
            self.effect.neighbours,
            self.factor_values("place"),
            self.effect.ranges(self.values("position", "factor")),
        )

    def at(self, rows: Rows) -> Known:
        return Known(*self._kriging.at(self.effect.positions(self.survey, rows)))

    @cached_property
    def _given_other_places(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each site's place, then the means and variances (place, factor, draw)."""
        effect, kriging = self.effect, self._kriging
        place_of_site = kriging.tree.query(effect.surveyed(self.survey))[1]
        table, neighbours = tabulate(effect.kernel, kriging.tree.data, effect.neighbours, effect.range)
        values, positions = np.asarray(kriging.values), self.values("position", "factor")
        mean, variance = full_conditionals(table, neighbours, values, positions)
        # Another site at the same place has the very same values.
        shared = np.bincount(place_of_site) > 1
        mean[shared], variance[shared] = values[shared], 0
        return place_of_site, mean, variance

    def given_others(self, rows: Rows) -> Known:
        place_of_site, *moments = self._given_other_places
        return Known(*(each[place_of_site[rows.sites]].astype(float) for each in moments))

    def simulate_factors(
        self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool
    ) -> np.ndarray:
        return self._kriging.simulate(self.effect.positions(self.survey, rows), draws, rng, known=known)

    @property
    def spatial_ranges(self) -> np.ndarray | None:
        return (
            self.effect.ranges(self.values("position", "factor")) if self.effect.needs_coordinates else None
        )

    def spatial_correlation(self, distances: np.ndarray) -> np.ndarray | None:
        if (ranges := self.spatial_ranges) is None:
            return None
        return correlation(self.effect.kernel, distances[:, None, None] / ranges)
