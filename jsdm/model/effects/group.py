"""Factors that the sites of one transect, observer or the like have in common."""

import re
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import InputError, listed
from jsdm.model.effects.base import KINDS, ChosenFromRecords, Effect, FactorEffect
from jsdm.model.effects.columns import as_dates, require_name, site_column, successive
from jsdm.model.effects.fitted import FittedEffect, Known, Rows
from jsdm.model.effects.own_fields import OwnFields
from jsdm.model.priors import SPECIES_SPREAD
from jsdm.model.structure import Structure
from jsdm.survey import Survey
from jsdm.survey.labels import match, spelled_alike
from jsdm.words import counted

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables


@dataclass(frozen=True)
class Group(ChosenFromRecords, FactorEffect):
    """What the sites with the same value in a column share: plots of one transect, visits by one observer.

    A model may have several groups, nested or crossed. In predictions a surveyed level has its posterior,
    and a new or missing one is averaged over and marked `extrapolated`.

    Parameters
    ----------
    column : str
        The column of the site table whose values are the levels. `given=` calls the effect by this name.
    factors : int, optional
        How many. By default one for every ten species up to two, and more if the records ask for them.
    within : str or list of str, optional
        Columns within which the labels start again, as when every transect has its own plot 1.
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
        If a setting is out of range. From `Model`, if the column is unknown or has gaps, or all sites share a
        level or none do.

    Examples
    --------
    >>> visited = jsdm.datasets.alpine_plants()
    >>> visited.sites["observer"] = np.resize(["A", "B", "C", "D"], 300)
    >>> model = jsdm.Model(visited, "~ slope", [jsdm.Group("observer"), jsdm.Local()])
    """

    column: str
    _: KW_ONLY
    factors: int | None = None
    within: str | tuple[str, ...] = ()
    scale: float = 0.5
    species_spread: float = SPECIES_SPREAD

    most_factors = 2
    species_per_factor = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        outer = self.within if isinstance(self.within, list | tuple) else [self.within]
        object.__setattr__(self, "within", tuple(outer))
        for name in (self.column, *outer):
            require_name(self, name)
        if self.column in ("known", OwnFields.name, *(kind.lower() for kind in KINDS if kind != "Group")):
            raise InputError(f"given={self.column!r} means something else, so rename the Group's column.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.within, self.column]))

    def label(self, part: str) -> str:
        # PyMC and NetCDF give "::" and "/" a meaning. Escaping keeps different columns apart.
        return f"group_{re.sub(r'\W', lambda found: quote(found[0], safe=''), self.column)}_{part}"

    def level_of_site(self, survey: Survey) -> np.ndarray:
        """Each site's level. Levels are numbered in the order in which the sites first have them."""
        return numbered([site_column(self, survey, name) for name in self.columns])

    def with_defaults(self, survey: Survey) -> Self:
        n_levels = int(self.level_of_site(survey).max()) + 1
        if n_levels == 1:
            raise InputError(f"Every site has the same {self.column!r}, so its Group explains nothing.")
        if n_levels == len(survey.sites):
            raise InputError(f"No two sites have the same {self.column!r}. Use Local() for that Group.")
        default = min(super().with_defaults(survey).factors or 1, n_levels - 1)
        return replace(self._choosing("factors"), factors=self.factors or default)

    def with_structure(self, structure: Structure, species: pd.Index, others: list[Effect]) -> Self:
        if not self.chosen or self.name not in structure.levels:
            return self
        return replace(self, factors=max(self.factors or 0, structure.levels[self.name].factors))

    def method_phrase(self) -> str:
        levels = " within ".join(reversed(self.columns))
        return f"{counted(self.factors or 0, 'latent factor')} for each level of {levels}"

    def describe(self) -> list[str]:
        levels = " within ".join(map(repr, reversed(self.columns)))
        return [f"factors ~ Normal(0, 1), for each level of {levels}", *super().describe()]

    def alike_sites(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        levels = self.level_of_site(survey)
        first, second = successive(levels)
        same = levels[first] == levels[second]
        return first[same], second[same]

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        return add.grouped_factors(
            self.factors or 0, self.scale, self.species_spread, self.level_of_site(survey), self.factor_spread
        )

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return FittedGroup(self, survey, arrays, draws)


def numbered(columns: list[pd.Series]) -> np.ndarray:
    """A number for each distinct combination. A row with a missing value shares its number with no other."""
    numbers = np.zeros(len(columns[0]), int)
    for column in columns:
        codes = pd.factorize(column)[0]
        codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
        numbers = pd.factorize(2 * len(codes) * numbers + codes)[0]
    return numbers


def _plain(values: pd.Series) -> pd.Index:
    """The values as they are, out of any category, with booleans as 0 and 1."""
    index = pd.Index(np.asarray(values)).infer_objects()
    return index.astype(int) if index.dtype.kind == "b" else index


def _codes(labels: pd.Index, values: pd.Series) -> np.ndarray:
    """Positions among the distinct `labels`, or -1. A route read as 10, 10.0 or "10" is the same route."""
    known, wanted = labels, _plain(values)
    if "M" in (known.dtype.kind, wanted.dtype.kind):
        known, wanted = as_dates(known), as_dates(wanted)
    elif known.dtype.kind in "iuf":
        wanted = pd.to_numeric(wanted, errors="coerce")
    usable = np.flatnonzero(known.notna() & ~known.duplicated())
    codes = np.append(usable, -1)[known[usable].get_indexer(wanted)]
    if known.dtype.kind in "iufM" or not (unmatched := (codes < 0) & wanted.notna()).any():
        return codes
    new = wanted[unmatched].unique()
    found = match(new, known)
    codes[unmatched] = found[new.get_indexer(wanted[unmatched])]
    names = new[found < 0].astype("str")
    if len(doubtful := names[names.isin(spelled_alike(names.append(known.astype("str"))))]):
        raise InputError(
            f"{values.name!r} has {listed(doubtful)}, which differs from a surveyed level only in case or "
            f"spacing. Spell it as one of {listed(known)}, or give a new level a name of its own."
        )
    return codes


class FittedGroup(FittedEffect):
    """The posterior of an effect with a value for each level."""

    @cached_property
    def _labels(self) -> dict[str, pd.Index]:
        return {name: _plain(self.survey.sites[name]).unique() for name in self.effect.columns}

    @cached_property
    def _surveyed(self) -> dict[tuple[int, ...], int]:
        return dict(zip(self._keys(self.survey.sites), self.effect.level_of_site(self.survey), strict=True))

    def _keys(self, table: pd.DataFrame) -> zip:
        return zip(*(_codes(each, table[name]).tolist() for name, each in self._labels.items()), strict=True)

    def levels(self, rows: Rows) -> np.ndarray:
        """Each row's level, or -1 for one that was not surveyed."""
        return np.array([self._surveyed.get(key, -1) for key in self._keys(rows.table)], int)

    def at(self, rows: Rows) -> Known:
        return self.of_levels(self.levels(rows))

    def averaged_over(self, rows: Rows) -> np.ndarray:
        return self.levels(rows) < 0

    @cached_property
    def _shared_level(self) -> np.ndarray:
        """Each site's level, or -1 if no other site has it."""
        levels = self.effect.level_of_site(self.survey)
        return np.where(np.bincount(levels)[levels] > 1, levels, -1)

    def given_others(self, rows: Rows) -> Known:
        return self.of_levels(self._shared_level[rows.sites])

    def of_levels(self, levels: np.ndarray) -> Known:
        """Its factors at these levels, of which -1 is a new one."""
        new = (levels < 0)[:, None, None]
        return Known(np.where(new, 0.0, self.factor_values("level")[levels].astype(float)), new.astype(float))

    def simulate_factors(
        self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool
    ) -> np.ndarray:
        shared = numbered([rows.table[name] for name in self.effect.columns])
        factors = rng.standard_normal((shared.max() + 1, self.effect.factors, len(draws)))[shared]
        if known:
            levels = self.levels(rows)
            factors[levels >= 0] = self.factor_values("level")[:, :, draws][levels[levels >= 0]]
        return factors
