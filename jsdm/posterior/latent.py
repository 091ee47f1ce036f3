"""The one place where a community's draws become the normal distribution of latent values at any rows.

Arrays have the draws last, chain after chain, so that summaries read contiguous memory.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed
from jsdm.model.effects.fitted import FittedEffect, Known, Rows, by_draw
from jsdm.posterior.block import Block
from jsdm.posterior.community import Given, HasCommunity, Species


class Latent:
    """Some species' latent values, conditional on the effects in `given`.

    Given `Local`, its weak pairs associate no species and are plain noise. At `new_rows` none of it is known.

    Attributes
    ----------
    community : Community
        Of those species. Its `survey`, `design`, `association`, `family` and `species` are attributes too.
    effects : dict of FittedEffect
    given : tuple of str
        The effects in the mean, in the model's order, with "known" spelt out.
    chains, n_draws : int
        The number of chains, and of draws in all of them together.
    varying : bool
        Whether any loadings depend on the row.
    columns : list of str
        The columns that a table of new rows must have. With `joint`, those that `simulate` needs too.
    """

    def __init__(
        self,
        source: HasCommunity,
        given: Given = (),
        species: Species = None,
        *,
        joint: bool = False,
        new_rows: bool = False,
    ) -> None:
        if not hasattr(type(source), "community"):
            raise InputError(f"Expected the Fit that Model.fit() returns, not a {type(source).__name__}.")
        community = source.community.of_species(species)
        self.given = tuple(community.given_effects(given, community.survey.sites.columns))
        if not new_rows and any(x.has_weak_pairs for x in community.effects if x.name in self.given):
            community = community.without_weak_pairs()
        self.community, self.association = community, community.association
        self.survey, self.design, self.family = community.survey, community.design, community.family
        self.species, self.effects = community.species, community.fitted()
        self.given_places = any(self.effects[name].effect.needs_coordinates for name in self.given)
        self.chains = community.draws.sizes["chain"]
        self.n_draws = self.chains * community.draws.sizes["draw"]
        self.varying = any(fitted.varying for fitted in self.effects.values())

        read = [
            fitted.effect
            for name, fitted in self.effects.items()
            if joint or (fitted.varying and not self.association) or name in self.given
        ]
        self._coordinates = self.survey.coordinates if any(e.needs_coordinates for e in read) else None
        self._effect_columns = list(dict.fromkeys(column for effect in read for column in effect.columns))
        placed = self._coordinates.columns if self._coordinates else ()
        self.columns = list(dict.fromkeys([*community.covariates, *placed, *self._effect_columns]))

    @property
    def shared(self) -> dict[str, FittedEffect]:
        """The effects whose factors species share."""
        return {name: fitted for name, fitted in self.effects.items() if fitted.effect.shared}

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(species, term, draw), of the standardised terms."""
        return by_draw(self.community.draws["coefficients"], "species", "term")

    @cached_property
    def loadings(self) -> np.ndarray:
        """(species, factor, draw), of all the shared effects in the model's order, at the average site."""
        shared = [fitted.loadings for fitted in self.shared.values()]
        return np.concatenate([np.empty((len(self.species), 0, self.n_draws)), *shared], axis=1)

    @cached_property
    def noise_variance(self) -> np.ndarray:
        """(species, draw): the unit noise, less the shares that factors take of it at the average site."""
        whole = np.ones((len(self.species), self.n_draws))
        return whole - sum(fitted.noise_share for fitted in self.effects.values())

    def meant_by(self, names: Collection[str]) -> list[str]:
        """These effects and any shared one that goes with them, such as pairs' own fields with "spatial"."""
        return [
            name
            for name, fitted in self.effects.items()
            if name in names or (fitted.effect.shared and fitted.effect.given_with in names)
        ]

    def factors_of(self, names: Iterable[str]) -> np.ndarray:
        """Whether each factor in `loadings` belongs to one of these effects."""
        counts = [fitted.loadings.shape[1] for fitted in self.shared.values()]
        return np.repeat(np.isin(list(self.shared), list(names)), np.array(counts, int))

    @property
    def of_one_pair(self) -> np.ndarray:
        """Whether each factor in `loadings` belongs to two species alone."""
        return np.concatenate([np.empty(0, bool), *(fitted.of_one_pair for fitted in self.shared.values())])

    def positions(self, names: np.ndarray) -> np.ndarray:
        """Where each of an array of names stands in `species`."""
        return self.species.get_indexer(names.ravel()).reshape(names.shape)

    def rows(self, table: pd.DataFrame | None = None) -> Rows:
        """Check a table of new rows and evaluate the formula on it. With no table, the surveyed sites.

        This takes milliseconds however few the rows, so call it on many and slice the result.
        """
        if table is None:
            table, design = self.survey.sites, self.design.matrix.copy()
            sites = np.arange(len(table))
        elif missing := [name for name in self.columns if name not in table.columns]:
            raise InputError(f"The grid has no column {listed(missing)}, which the model needs.")
        else:
            design, sites = self.design.transform(table), np.full(len(table), -1)
        points = self._coordinates.points(table) if self._coordinates else np.empty((len(table), 0))
        design[np.isnan(points).any(axis=1)] = np.nan
        rows = Rows(table[self._effect_columns], design, np.nan_to_num(points), sites)
        if self.association is None:
            return rows
        terms = self.association.design.transform(table)
        design[np.isnan(terms[:, 0])] = np.nan
        return replace(rows, association=np.nan_to_num(terms[:, 1:]))

    def at(self, rows: Rows) -> Block:
        """The distribution at a block of rows. Kriging happens here, once for all species."""
        return Block(self, rows, {name: self.effects[name].at(rows) for name in self.given})

    def average_site(self, fixed: Iterable[str] = ()) -> Block:
        """One row at which every term has its mean over the survey, and the `fixed` effects theirs of 0."""
        counts = {name: self.effects[name].loadings.shape[1] for name in fixed}
        known = {name: Known(np.zeros((1, count)), np.zeros((1, 1, 1))) for name, count in counts.items()}
        return Block(self, None, known)

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Latent values (species, row, draw), jointly over the rows. Effects not given are drawn afresh."""
        if (root := self.community.noise_root) is None:
            total = rng.standard_normal((len(self.species), len(rows), len(draws)))
            total *= np.sqrt(Block(self, rows, {}).noise_variance(draws=draws))
        else:
            total = np.tensordot(root, rng.standard_normal((root.shape[1], len(rows), len(draws))), 1)
        total += rows.design @ self.coefficients[..., draws]
        for name, fitted in self.effects.items():
            total += fitted.simulate(rows, draws, rng, known=name in self.given)
        return total
