"""What stands behind every result: draws of the parameters of a latent community."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import InputError, require_known
from jsdm.families import Family
from jsdm.model.association import Association
from jsdm.model.design import Design
from jsdm.model.effects import Effect
from jsdm.model.effects.fitted import FittedEffect
from jsdm.posterior import weak_pairs
from jsdm.posterior.changing import with_changes
from jsdm.survey import Survey
from jsdm.survey.values import as_list

type Given = str | Iterable[str]
"""The effects whose values go into the mean: their names, or "known"."""

type Species = str | Iterable[str] | None
"""Some species' names, or None for all."""


@dataclass(frozen=True, eq=False)
class Community:
    """Draws of z = x·β + Σ factors·loadings + noise, from a fit, stated parameters or any other source."""

    survey: Survey
    """The sites that the design was learnt from. It has no rows of records if nothing was surveyed."""
    design: Design
    effects: tuple[Effect, ...]
    arrays: xr.Dataset
    """What the effects need that is the same in every draw."""
    draws: xr.Dataset
    """`coefficients` (chain, draw, term, species) of the standardised terms, and what the effects read."""
    family: Family
    noise_root: np.ndarray | None = None
    """(species, any): a square root of the noise's covariance, to simulate with, if it is not diagonal."""
    association: Association | None = None
    """What associations change with, if they do."""

    @property
    def community(self) -> Self:
        """Itself, so that it goes wherever a fit does."""
        return self

    @property
    def species(self) -> pd.Index:
        """The names of the species that `draws` holds."""
        return self.draws.get_index("species")

    @property
    def designs(self) -> list[Design]:
        """That of the formula, then that of any association formula."""
        return [self.design, self.association.design] if self.association else [self.design]

    @property
    def covariates(self) -> list[str]:
        """The columns that those read."""
        return list(dict.fromkeys(name for design in self.designs for name in design.covariates))

    def of_species(self, species: Species) -> Self:
        """The community of these species alone, in this order."""
        if species is None:
            return self
        names = list(dict.fromkeys(as_list(species)))
        require_known(names, self.species, "species")
        if not names:
            raise InputError("No species were named.")
        positions = self.species.get_indexer(names)
        root = None if self.noise_root is None else self.noise_root[positions]
        return replace(self, draws=self.draws.isel(species=positions), noise_root=root)

    def thin(self, draws: int) -> Self:
        """The community with at most `draws` evenly spaced draws in each chain."""
        total = self.draws.sizes["draw"]
        kept = np.linspace(0, total - 1, min(draws, total)).round().astype(int)
        return replace(self, draws=self.draws.isel(draw=kept))

    def without_weak_pairs(self) -> Self:
        """The community with those as plain noise, for results about the effects or single species."""
        return replace(self, draws=self.draws.drop_dims(weak_pairs.SLOT, errors="ignore"))

    def fitted(self) -> dict[str, FittedEffect]:
        """Each effect's posterior, by name."""
        found = {effect.name: effect.fitted(self.survey, self.arrays, self.draws) for effect in self.effects}
        found = with_changes(found, self.association) if self.association else found
        return weak_pairs.with_weak_pairs(found) if weak_pairs.MEMBERS in self.draws else found

    def given_effects(self, given: Given, columns: Collection[object]) -> list[str]:
        """`given` with "known" spelt out for a grid of these columns, which may lack a group or a time."""
        asked = as_list(given)
        require_known(asked, [*(effect.name for effect in self.effects), "known"], "effect in given=")
        # An effect's own column comes last. A grid that has it is asked for the others, not averaged over.
        return [
            effect.name
            for effect in self.effects
            if effect.name in asked
            or effect.given_with in asked
            or ("known" in asked and effect.part_of_known and all(c in columns for c in effect.columns[-1:]))
        ]


class HasCommunity(Protocol):
    """A fit, or anything else that holds a `Community`."""

    @property
    def community(self) -> Community: ...
