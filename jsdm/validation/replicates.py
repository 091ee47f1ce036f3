"""Replicate surveys, each from one draw, with some effects kept as that draw has them and the rest afresh."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import xarray as xr

from jsdm.families import Family
from jsdm.model.specification import Specification
from jsdm.posterior.community import HasCommunity
from jsdm.posterior.family_draws import FamilyDraws
from jsdm.posterior.fit import Fit
from jsdm.posterior.latent import Latent
from jsdm.sampling.flat import named_variables
from jsdm.survey import Survey

type Kept = tuple[str, ...]
"""The names of the effects that a replicate shares with the survey."""


def prior_fit(specification: Specification, graph: pm.Model, count: int, rng: np.random.Generator) -> Fit:
    """A fit whose draws come from the priors of its PyMC model."""
    named = named_variables(graph)
    # Compiling would take far longer than these few draws do without it.
    draw = pm.compile([], list(named), random_seed=int(rng.integers(2**63)), mode="FAST_COMPILE")
    columns = zip(*([value.astype(np.float32) for value in draw()] for _ in range(count)), strict=True)
    draws = {
        variable.name: (("chain", "draw", *dims), np.array([column]))
        for (variable, dims), column in zip(named.items(), columns, strict=True)
    }
    coords = {"chain": [0], "draw": range(count)} | {dim: list(at) for dim, at in graph.coords.items()}
    return Fit.from_draws(specification, xr.Dataset(draws, coords))


class Records(NamedTuple):
    """The real survey, as booleans (site, species)."""

    present: np.ndarray
    surveyed: np.ndarray

    @classmethod
    def of(cls, survey: Survey) -> Self:
        values = np.ascontiguousarray(survey.occurrences.to_numpy(dtype=np.float32, na_value=np.nan))
        return cls(values == 1, ~np.isnan(values))


class Part(NamedTuple):
    """A part of the latent values: `values` (site, factor) times `loadings` (site or 1, factor, species)."""

    values: np.ndarray
    loadings: np.ndarray


@dataclass
class Replicate:
    """One replicate survey. Arrays are (site, species), and 0 in the cells that were not surveyed."""

    records: np.ndarray
    """As the fit's family makes them."""
    surveyed: np.ndarray
    mean: np.ndarray
    """The latent values' part from the covariates and the kept effects."""
    variance: np.ndarray
    """(site or 1, species), of the rest."""
    family: Family
    parameters: list[np.ndarray]
    """The family's own, in this draw."""

    @cached_property
    def present(self) -> np.ndarray:
        """Whether each species was recorded."""
        return self.records > 0

    @cached_property
    def chances(self) -> np.ndarray:
        """The probability of being recorded, from the covariates and the kept effects."""
        sd = np.sqrt(self.variance)
        chances = self.family.chance_recorded(self.mean / sd, sd, *self.parameters)
        return np.multiply(chances, self.surveyed, dtype=np.float32)


def _total(parts: list[Part]) -> np.ndarray:
    if any(len(part.loadings) > 1 for part in parts):
        return np.sum([np.vecmat(*part) for part in parts], axis=0)
    return np.hstack([part.values for part in parts]) @ np.vstack([part.loadings[0] for part in parts])


class Replicator:
    """Makes `count` replicates of a fit's survey, for each of some choices of the effects to keep.

    Each effect's factors are simulated once for all of them, which is what makes it quicker than `simulate`.
    """

    def __init__(
        self, fit: HasCommunity, count: int, choices: Collection[Kept], rng: np.random.Generator
    ) -> None:
        community = fit.community
        self._surveyed, self._choices = Records.of(community.survey).surveyed, dict.fromkeys(choices)
        self._latent = latent = Latent(
            community.thin(-(-count // community.draws.sizes["chain"])), joint=True
        )
        self._draws = np.resize(rng.permutation(latent.n_draws), count)
        self._rows = rows = latent.rows()
        self._own = FamilyDraws(latent.community)
        self._design = rows.design.astype(np.float32)
        self._values: dict[tuple[str, bool], np.ndarray] = {}
        for name, fitted in latent.effects.items():
            for kept in sorted({name in choice for choice in choices}):
                self._values[name, kept] = (
                    fitted.simulate_factors(rows, self._draws, rng, known=kept)
                    if fitted.effect.shared
                    else fitted.at(rows).values
                ).astype(np.float32)
        # Read now, or each thread would make its own copy.
        _ = (
            latent.coefficients,
            latent.noise_variance,
            [fitted.loadings for fitted in latent.effects.values()],
        )

    def __call__(self, index: int, rng: np.random.Generator) -> dict[Kept, Replicate]:
        """The replicates from one draw. They share their noise, which is most of the cost."""
        latent, draw = self._latent, slice(self._draws[index], self._draws[index] + 1)
        covariates = Part(self._design, latent.coefficients[..., draw].T.astype(np.float32))
        parts = {key: self._part(*key, index, draw, rng) for key in self._values}
        noise_variance = latent.at(self._rows).noise_variance(draws=draw)[..., 0].T.astype(np.float32)
        noise = rng.standard_normal(self._surveyed.shape, np.float32)
        noise *= np.sqrt(noise_variance)
        family, own, replicates = latent.family, self._own.values(draw), {}
        parameters = [each[..., 0].T for each in family.parameters_of(own, latent.survey)]
        for kept in self._choices:
            mean = _total([covariates, *(parts[name, True] for name in kept)])
            fresh = [parts[name, False] for name in latent.effects if name not in kept]
            values = mean + noise
            if fresh:
                values += _total(fresh)
            variance = noise_variance + sum(np.square(part.loadings).sum(1) for part in fresh)
            records = family.resurvey(values, rng, own, latent.survey) * self._surveyed
            replicates[kept] = Replicate(records, self._surveyed, mean, variance, family, parameters)
        return replicates

    def _part(self, name: str, kept: bool, index: int, draw: slice, rng: np.random.Generator) -> Part:
        values, fitted = self._values[name, kept], self._latent.effects[name]
        loadings = np.moveaxis(fitted.loadings_at(self._rows, draws=draw)[..., 0], 0, -1).astype(np.float32)
        if fitted.effect.shared:
            return Part(values[..., index], loadings)
        if not kept:
            # A species' own field with its patterns' signs flipped at random is as likely, and as patchy.
            loadings *= 2 * rng.integers(2, size=loadings.shape[1:], dtype=np.int8) - 1
        return Part(values, loadings)
