"""What every effect provides: its prior, and what a posterior says of it at any rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from jsdm.errors import require_count, require_positive
from jsdm.model import variables
from jsdm.model.pilot import Pilot
from jsdm.survey import Survey

KINDS: dict[str, type["Effect"]] = {}
"""Every effect by its class's name, as a saved fit gives it."""


@dataclass(frozen=True)
class Rows:
    """Rows to predict at, in the forms that the model reads. Slicing is cheap."""

    table: pd.DataFrame
    design: np.ndarray
    """(row, term), standardised. All NaN in a row that lacks a value which is needed."""
    points: np.ndarray
    """(row, axis): positions in space; no axes if none are needed."""
    sites: np.ndarray
    """Each row's position among the surveyed sites, or -1 for a new row."""

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, which: slice | np.ndarray) -> "Rows":
        return Rows(self.table.iloc[which], self.design[which], self.points[which], self.sites[which])


class Contribution(NamedTuple):
    """An effect's part of the latent means in the PyMC model: `values.T @ loadings`."""

    values: TensorVariable | np.ndarray
    """(factor, site). An array if they are not random."""
    loadings: TensorVariable
    """(factor, species)."""
    weight: TensorVariable
    """Roughly, each factor's variance between sites. It only tunes the sampler's coordinates."""


class Known(NamedTuple):
    """What the posterior says of an effect's factors at some rows."""

    values: np.ndarray
    """Their means, (row, factor, draw); or (row, factor) if they are the same in every draw."""
    unknown: np.ndarray
    """The share of their variance that is left; it broadcasts to (row, factor, draw)."""


@dataclass(frozen=True)
class Effect(ABC):
    """A source of variation beyond the covariates. Its fields are its settings, and must suit JSON."""

    part_of_known: ClassVar[bool] = True
    """Whether `given="known"` includes it."""
    shared: ClassVar[bool] = True
    """Whether species share its factors, and so are correlated by it."""
    needs_coordinates: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    @property
    def name(self) -> str:
        """What `given=` calls it."""
        return type(self).__name__.lower()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the site table that it reads, beside the coordinates."""
        return ()

    def label(self, part: str) -> str:
        """The name of one of its variables or dimensions."""
        return f"{self.name}_{part}"

    @abstractmethod
    def settle(self, survey: Survey) -> Self:
        """Check it against the survey, and fill in the settings that were left to default."""

    def lay_out(self, survey: Survey) -> xr.Dataset:
        """The fixed arrays that give its draws their meaning. They are saved with a fit."""
        return xr.Dataset()

    @abstractmethod
    def describe(self) -> list[str]:
        """Its priors, a line each."""

    @abstractmethod
    def build(self, survey: Survey, layout: xr.Dataset, pilot: Pilot) -> Contribution:
        """Add its variables, each with dims, to the current PyMC model."""

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        """From the draws of the model's variables, those of its own that the data can identify."""
        return draws[[self.label("scale")]]

    @abstractmethod
    def fitted(self, survey: Survey, layout: xr.Dataset, draws: xr.Dataset) -> "Fitted":
        """Its posterior."""


@dataclass(frozen=True)
class FactorEffect(Effect):
    """An effect whose few factors all species share, each species through its own loadings."""

    factors: int | None
    scale: float

    most_factors: ClassVar[int]
    species_per_factor: ClassVar[int]

    def __post_init__(self) -> None:
        if self.factors is not None:
            require_count("factors", self.factors, most=100)
        require_positive("scale", self.scale)

    def settle(self, survey: Survey) -> Self:
        return replace(self, factors=self.factors or self._default_factors(survey))

    def _default_factors(self, survey: Survey) -> int:
        return min(-(-survey.occurrences.shape[1] // self.species_per_factor), self.most_factors)

    def describe(self) -> list[str]:
        return [f"loadings ~ Normal(0, scale), {variables.describe_scale(self.scale)}"]

    def _factor_dim(self) -> str:
        pm.modelcontext(None).add_coord(self.label("factor"), range(self.factors or 0))
        return self.label("factor")


def loading_variable(effect: Effect, sd: Any, weight: Any, pilot: Pilot) -> TensorVariable:
    """An effect's loadings, normal with each factor's `sd`."""
    # Half the information, because a loading's size is learnt but not its rotation.
    information = variables.data(effect.label("species_information"), pilot.by_species / 2)
    dims = (effect.label("factor"), "species")
    return variables.loadings(effect.label("loadings"), pt.as_tensor(sd), weight, information, dims=dims)


def by_draw(draws: xr.DataArray, *dims: str, dtype: Any = float) -> np.ndarray:
    """Values with the axes `dims`, then one axis of all the draws, chain after chain."""
    values = draws.transpose(*dims, "chain", "draw").to_numpy()
    return np.asarray(values, dtype, order="C").reshape(*values.shape[:-2], -1)


@dataclass
class Fitted(ABC):
    """An effect's posterior, for the species that `draws` holds. Arrays have the draws last."""

    effect: Any
    survey: Survey
    layout: xr.Dataset
    draws: xr.Dataset

    def values(self, part: str, *dims: str, dtype: Any = float) -> np.ndarray:
        """The draws of one of the effect's variables."""
        names = [dim if dim in ("species", "site") else self.effect.label(dim) for dim in dims]
        return by_draw(self.draws[self.effect.label(part)], *names, dtype=dtype)

    @cached_property
    def loadings(self) -> np.ndarray:
        """(species, factor, draw)."""
        return self.values("loadings", "species", "factor", dtype=float if self.effect.shared else np.float32)

    @property
    def own_variance(self) -> np.ndarray | float:
        """By draw, the variance that it gives each species and no other."""
        return 0.0

    @abstractmethod
    def at(self, rows: Rows) -> Known:
        """Its mean and variance at each row."""

    @abstractmethod
    def given_others(self, rows: Rows) -> Known:
        """Its mean and variance at each of some surveyed sites, given its values at all the other sites."""

    @abstractmethod
    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        """Its part of the latent values (species, row, draw), jointly over the rows, in the given draws.

        With `known` they are conditional on the survey. Otherwise the effect is drawn afresh.
        """

    def _loaded(self, factors: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return np.einsum("rkd,skd->srd", factors, self.loadings[..., draws], optimize=True)
