"""Factors that are independent from site to site."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import xarray as xr

from jsdm.model import variables
from jsdm.model.effects.base import (
    Contribution,
    FactorEffect,
    Fitted,
    Known,
    Rows,
    loading_variable,
)
from jsdm.model.pilot import Pilot
from jsdm.survey import Survey


@dataclass(frozen=True)
class Local(FactorEffect):
    """Associations within a site that its neighbours do not share.

    Parameters
    ----------
    factors : int, optional
        How many. By default one for every six species, and at most three. Twice that if the survey has no
        coordinates, since they must then stand in for spatial factors too.
    scale : float
        The prior median of the loadings' standard deviation.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", [jsdm.Local(factors=4)])
    """

    factors: int | None = None
    _: KW_ONLY
    scale: float = 0.5

    part_of_known = False
    most_factors = 3
    species_per_factor = 6

    def _default_factors(self, survey: Survey) -> int:
        return super()._default_factors(survey) * (2 if survey.coordinates is None else 1)

    def describe(self) -> list[str]:
        return ["factors ~ Normal(0, 1), at each site", *super().describe()]

    def build(self, survey: Survey, layout: xr.Dataset, pilot: Pilot) -> Contribution:
        values = pm.Normal(self.label("factors"), dims=(self._factor_dim(), "site"))
        scale = variables.scale(self.label("scale"), self.scale)
        ones = variables.data(self.label("weight"), np.ones(self.factors or 0))
        return Contribution(values, loading_variable(self, scale * ones, ones, pilot), ones)

    def fitted(self, survey: Survey, layout: xr.Dataset, draws: xr.Dataset) -> Fitted:
        return _FittedLocal(self, survey, layout, draws)


class _FittedLocal(Fitted):
    @cached_property
    def _factors(self) -> np.ndarray:
        return self.values("factors", "site", "factor", dtype=np.float32)

    def at(self, rows: Rows) -> Known:
        new = (rows.sites < 0)[:, None, None]
        return Known(np.where(new, 0.0, self._factors[rows.sites].astype(float)), new.astype(float))

    def given_others(self, rows: Rows) -> Known:
        return Known(np.zeros((len(rows), self.effect.factors)), np.ones((len(rows), 1, 1)))

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        factors = rng.standard_normal((len(rows), self.effect.factors, len(draws)))
        if known:
            surveyed = rows.sites >= 0
            factors[surveyed] = self._factors[..., draws][rows.sites[surveyed]]
        return self._loaded(factors, draws)
