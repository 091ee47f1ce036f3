"""A spatial field for each pair of species that are patchy together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import listed
from jsdm.model.effects.correlated import CorrelatedEffect, FittedCorrelated
from jsdm.model.effects.fitted import FittedEffect, Rows
from jsdm.model.effects.spatial import Spatial, site_points
from jsdm.survey import Survey
from jsdm.words import in_words

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables

_LOADING_SD = 1.5


@dataclass(frozen=True)
class OwnFields(CorrelatedEffect):
    """What a model adds beside `Spatial`, whose factors would pool such a pair with the unrelated species."""

    pairs: Sequence[Sequence[str]]

    name = "own_fields"
    given_with = Spatial().name
    needs_coordinates = True
    added = True
    can_change = False
    chosen = ("own_factors",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", tuple(map(tuple, self.pairs)))

    @classmethod
    def beside(cls, spatial: Spatial, pairs: Sequence[Sequence[str]]) -> Self:
        """Fields like those of `spatial`."""
        process = spatial.kernel, spatial.neighbours, spatial.range, spatial.range_shape
        return cls(len(pairs), _LOADING_SD, 0.0, *process, pairs, factor_spread=0.0)

    @property
    def own_sets(self) -> Sequence[Sequence[str]]:
        return self.pairs

    def members(self, species: pd.Index) -> np.ndarray:
        """(pair, 2): positions among the species, or -1."""
        return species.get_indexer([name for pair in self.pairs for name in pair]).reshape(-1, 2)

    def surveyed(self, survey: Survey) -> np.ndarray:
        return site_points(survey, self)

    def positions(self, survey: Survey, rows: Rows) -> np.ndarray:
        return rows.points

    def enlarged(self, more: int) -> dict[str, int]:
        return {}

    def method_phrase(self) -> str:
        return "a further spatial factor for each pair of species that were patchy together"

    def method_notes(self) -> list[str]:
        pairs = "; ".join(map(in_words, self.pairs))
        return [
            f"The pairs with a spatial factor were chosen from the same records before sampling: {pairs}."
        ]

    def describe(self) -> list[str]:
        return [
            f"the records chose: a spatial factor, with loadings ~ Normal(0, {self.scale:g}), for each of",
            *(f"  pair {listed(pair)}" for pair in self.pairs),
        ]

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        members = self.members(survey.occurrences.columns)
        return add.paired_fields(members, self.scale, self.range_shape, *self.process(survey, arrays))

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        position = draws[self.label("position")]
        return xr.Dataset({self.label("range"): position.copy(data=self.ranges(position.to_numpy()))})

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return _FittedOwnFields(self, survey, arrays, draws)


class _FittedOwnFields(FittedCorrelated):
    @cached_property
    def loadings(self) -> np.ndarray:
        members = self.effect.members(pd.Index(self.draws["species"].to_numpy()))
        own = self.values("member_loadings", "factor", "member")
        loadings, (pair, member) = (
            np.zeros((self.draws.sizes["species"], *own.shape[::2])),
            np.nonzero(members >= 0),
        )
        loadings[members[pair, member], pair] = own[pair, member]
        return loadings

    @property
    def of_one_pair(self) -> np.ndarray:
        return np.ones(len(self.effect.pairs), bool)
