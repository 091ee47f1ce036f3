"""What every effect provides: its prior, and the way to its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import require_count, require_positive
from jsdm.model.effects.fitted import FittedEffect
from jsdm.model.priors import FACTOR_SPREAD, describe_scales, require_spread
from jsdm.survey import Survey

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables
    from jsdm.model.structure import Structure

KINDS: dict[str, type["Effect"]] = {}
"""Every effect by its class's name, as a saved fit gives it."""


@dataclass(frozen=True)
class Effect(ABC):
    """A source of variation beyond the covariates: some factors, on which each species has loadings.

    To add one, subclass this as a frozen dataclass whose fields suit JSON, and write `build` and `fitted`.
    Define the class before you load a fit that used it.

    Examples
    --------
    >>> isinstance(jsdm.Spatial(), jsdm.Effect)
    True
    """

    part_of_known: ClassVar[bool] = True
    """Whether `given="known"` includes it."""
    shared: ClassVar[bool] = True
    """Whether species share its factors, and so are correlated by it."""
    needs_coordinates: ClassVar[bool] = False
    added: ClassVar[bool] = False
    """Whether a model adds it unasked, so that a refit must decide afresh."""
    always_changes: ClassVar[bool] = False
    """Whether its loadings follow every `association_formula=`, unasked."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    @property
    def name(self) -> str:
        """What `given=` calls it."""
        return type(self).__name__.lower()

    @property
    def given_with(self) -> str:
        """The name of any other effect that brings it into `given=`."""
        return self.name

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the site table that it reads, beside the coordinates."""
        return ()

    def label(self, part: str) -> str:
        """The name of one of its variables or dimensions."""
        return f"{self.name}_{part}"

    def with_defaults(self, survey: Survey) -> Self:
        """Check it against the survey, and fill in the settings that were left to default."""
        return self

    def with_structure(self, structure: "Structure", species: pd.Index, others: list["Effect"]) -> Self:
        """Fill in the settings that the records choose, beside the `others` of the model."""
        return self

    def unfitted(self) -> Self:
        """The effect without what `with_structure` chose, for other records to choose again."""
        return self

    @property
    def chooses(self) -> bool:
        """Whether the records choose any of its settings."""
        return False

    def share_of(self, structure: "Structure") -> int:
        """How many of the factors that the records ask for it can hold."""
        return 0

    def own_patterns(self, survey: Survey, arrays: xr.Dataset) -> np.ndarray:
        """Patterns (site, pattern), from the broadest down, in which it lets each species vary alone."""
        return np.empty((len(survey.sites), 0))

    def own_terms(self, survey: Survey, arrays: xr.Dataset) -> np.ndarray:
        """Columns (site, term) that it adds to each species' regression, as if they were in the formula."""
        return np.empty((len(survey.sites), 0))

    def curves_along(self, survey: Survey) -> tuple[str, ...]:
        """The columns along which it lets each species' response take any smooth shape."""
        return ()

    @property
    def can_change(self) -> bool:
        """Whether its loadings can follow `association_formula=`, as those on shared random factors can."""
        return False

    def changes_in(self, structure: "Structure") -> bool:
        """Whether the records ask for its loadings to follow `association_formula=`."""
        return False

    def level_of_site(self, survey: Survey) -> np.ndarray | None:
        """A number from 0 for each site, if sites with the same one share its values."""
        return None

    @property
    def own_sets(self) -> Sequence[Sequence[str]]:
        """The lone pairs and guilds that it gives to `EffectVariables.with_own_factors`."""
        return ()

    @property
    def has_weak_pairs(self) -> bool:
        """Whether any other pair's noise may be correlated too, as `posterior.weak_pairs` describes."""
        return False

    @property
    def lone_pairs(self) -> list[tuple[str, str]]:
        """Pairs of species whose association it sets apart from the others', for the verdict to judge."""
        return [pair for names in self.own_sets for pair in pairwise(names)]

    def fixed_arrays(self, survey: Survey) -> xr.Dataset:
        """Any arrays that give its draws their meaning. They are saved with a fit."""
        return xr.Dataset()

    def method_phrase(self) -> str:
        """What it is, as part of a sentence for `jsdm.methods`."""
        return f"the effect '{self.name}' [describe it]"

    def method_notes(self) -> list[str]:
        """Any further sentences for `jsdm.methods`."""
        return []

    def describe(self) -> list[str]:
        """Its priors, a line each."""
        return []

    def alike_sites(self, survey: Survey) -> tuple[np.ndarray, np.ndarray] | None:
        """Pairs of sites that it makes alike other than by nearness in space, for `check`'s advice."""
        return None

    def enlarged(self, more: int) -> dict[str, int]:
        """The settings with which it would hold `more` patterns that a `check` has found."""
        return {}

    @abstractmethod
    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        """Add its variables to the PyMC model, and return what one of `add`'s methods gives."""

    def completed(self, draws: xr.Dataset) -> xr.Dataset:
        """The draws of the model's free variables, with any of its own that follow from them."""
        return draws

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        """From the draws of the model's variables, those of its own that the data can identify."""
        return draws[[self.label("scale")]]

    @abstractmethod
    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        """Its posterior."""


@dataclass(frozen=True)
class FactorEffect(Effect):
    """An effect whose few factors all species share, each species through its own loadings."""

    factors: int | None
    scale: float
    species_spread: float
    factor_spread: float = field(default=FACTOR_SPREAD, kw_only=True)

    most_factors: ClassVar[int]
    species_per_factor: ClassVar[int]

    def __post_init__(self) -> None:
        if self.factors is not None:
            require_count("factors", self.factors, most=100)
        require_positive("scale", self.scale)
        require_spread("species_spread", self.species_spread)
        require_spread("factor_spread", self.factor_spread)

    @property
    def can_change(self) -> bool:
        return self.shared

    @property
    def nugget_of(self) -> str | None:
        """The name of any effect whose loadings its own are multiples of."""
        return None

    def share_of(self, structure: "Structure") -> int:
        return self.factors or 0

    def enlarged(self, more: int) -> dict[str, int]:
        return {"factors": (self.factors or 0) + more}

    def with_defaults(self, survey: Survey) -> Self:
        return replace(self, factors=self.factors or self._default_factors(survey))

    def _default_factors(self, survey: Survey) -> int:
        return min(-(-survey.occurrences.shape[1] // self.species_per_factor), self.most_factors)

    def factor_scales(self, draws: xr.Dataset) -> xr.DataArray:
        """The standard deviation of each factor's loadings, before the species' own multiples."""
        if (multiples := draws.get(self.label("factor_scales"))) is None:
            return draws[self.label("scale")]
        return draws[self.label("scale")] * multiples / (multiples**2).mean(self.label("factor")) ** 0.5

    def describe(self) -> list[str]:
        scales, spread = describe_scales(self.scale, self.species_spread), self.factor_spread
        if not spread or self.factors == 1:
            return ["loadings ~ Normal(0, the species' scale)", *scales]
        return [
            "loadings ~ Normal(0, the species' scale × the factor's multiple)",
            f"multiples ~ LogNormal({spread:g} falling to {-spread:g}, {spread:g}), then standardised",
            *scales,
        ]


@dataclass(frozen=True)
class ChosenFromRecords:
    """For an effect that remembers which of its settings the records choose."""

    chosen: tuple[str, ...] = field(default=(), kw_only=True, repr=False)

    def _choosing(self, *settings: str) -> Self:
        """The effect, with those of these settings that are unstated marked for the records to choose."""
        return replace(self, chosen=tuple(name for name in settings if getattr(self, name) is None))

    @property
    def chooses(self) -> bool:
        return bool(self.chosen)

    def unfitted(self) -> Self:
        unstated: dict[str, Any] = dict.fromkeys(self.chosen)
        return replace(self, chosen=(), **unstated)
