"""Factors that vary smoothly in space."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jsdm.errors import InputError
from jsdm.model.effects.base import ChosenFromRecords, Effect
from jsdm.model.effects.correlated import CorrelatedEffect
from jsdm.model.effects.fitted import Rows
from jsdm.model.priors import SPECIES_SPREAD
from jsdm.model.structure import Structure
from jsdm.survey import Survey


@dataclass(frozen=True)
class Spatial(ChosenFromRecords, CorrelatedEffect):
    """Spatial patterns that species share, as nearest-neighbour Gaussian processes.

    Parameters
    ----------
    factors : int, optional
        How many, each with its own range. By default one for every two species up to five, and more if the
        records ask for them. With `Local`'s as their nuggets, the two numbers are pooled. Stating it parts
        the two effects, unless `Local(nugget=True)`, and gives no pair a field of its own.
    kernel : {"exponential", "matern32", "matern52"}
        From the roughest to the smoothest. The exponential correlation at distance d is exp(-d / range).
    neighbours : int
        How many nearby places each place is conditioned on, in fitting and in kriging.
    range : (float, float), optional
        The shortest and longest range, in the coordinates' units, or in km for degrees. By default the
        median distance between neighbouring places, and a third of the survey's extent.
    range_shape : (float, float)
        The beta prior of each log range between those bounds. A flatter one lets the ranges split into a
        short and a long class, between which the chains seldom move a factor.
    scale : float
        The prior median of the loadings' standard deviation.
    species_spread : float
        The prior standard deviation of the log of each species' own multiple of the scale. With 0, all
        species have one scale, and those that the effect leaves alone shrink those that it does not.
    factor_spread : float
        The same for each factor's own multiple of the scale, which lets a factor that is not needed fade.
        With 0 all are equally strong, and the chains may mix far more slowly.

    Raises
    ------
    InputError
        If a setting is out of range. From `Model`, if the sites lack coordinates or are all at one place.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", [jsdm.Spatial(factors=3, kernel="matern32"), jsdm.Patches()])
    """

    factors: int | None = None
    _: KW_ONLY
    kernel: str = "exponential"
    neighbours: int = 10
    range: tuple[float, float] | None = None
    range_shape: tuple[float, float] = (4.0, 4.0)
    scale: float = 0.5
    species_spread: float = SPECIES_SPREAD

    needs_coordinates = True
    most_factors = 5
    species_per_factor = 2

    def with_defaults(self, survey: Survey) -> Self:
        return CorrelatedEffect.with_defaults(self._choosing("factors"), survey)

    def with_structure(self, structure: Structure, species: pd.Index, others: list[Effect]) -> Self:
        return replace(self, factors=max(self.factors or 0, structure.spatial)) if self.chosen else self

    def unfitted(self) -> Self:
        # With a number that its nuggets state, the records still choose the pairs' own fields.
        return replace(self, factors=None, chosen=()) if self.chosen else self

    def share_of(self, structure: Structure) -> int:
        return structure.spatial if self.chosen else min(self.factors or 0, structure.spatial)

    def changes_in(self, structure: Structure) -> bool:
        return bool(structure.changing and structure.changing.spatial)

    def describe(self) -> list[str]:
        return ["the records chose the number of factors"] * ("factors" in self.chosen) + super().describe()

    def surveyed(self, survey: Survey) -> np.ndarray:
        return site_points(survey, self)

    def positions(self, survey: Survey, rows: Rows) -> np.ndarray:
        return rows.points


def site_points(survey: Survey, effect: Effect) -> np.ndarray:
    """The sites' positions in space, for an effect that cannot do without them."""
    kind = type(effect).__name__
    points = survey.points(kind)
    if not np.ptp(points, axis=0).any():
        raise InputError(f"{kind} needs sites at more than one location. Use effects=[jsdm.Local()].")
    return points
