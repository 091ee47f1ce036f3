"""The PyMC variables that effects are made of, each in coordinates that are quick to sample."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.model import variables
from jsdm.model.effects.base import Effect, FactorEffect
from jsdm.model.own_factors import STRENGTH_SD, Members
from jsdm.model.pilot import Pilot
from jsdm.model.process import gathered
from jsdm.model.splines import to_blocks

# How much of a site's information centres a field. From 0.05 to 0.4 are nearly as good.
_CENTRING = 0.1
_FAINT = 0.4  # an amplitude below which the records say little about a field


type Spread = float | np.ndarray
"""One for all species, or one for each."""


class Contribution(NamedTuple):
    """An effect's part of the latent means in the PyMC model: `values.T @ loadings`."""

    values: TensorVariable | np.ndarray
    """(factor, site). An array if they are not random."""
    loadings: TensorVariable
    """(factor, species)."""
    variance: TensorVariable
    """Roughly, each factor's between sites. It only sets the sampler's coordinates."""
    noise_share: TensorVariable | float = 0.0
    """(species): how much of the unit noise its factors take the place of."""
    expected_variance: TensorVariable | float = 0.0
    """Roughly what its scales add to a species' latent variance. This too only sets coordinates."""
    species_variance: TensorVariable | float = 0.0
    """(species): what it adds to the variance of the latent values between the sites."""


class EffectVariables:
    """What `Effect.build` adds its variables with. Their names all begin with the effect's own."""

    def __init__(
        self,
        effect: Effect,
        pilot: Pilot,
        earlier: Sequence[Contribution] = (),
        nugget: FactorEffect | None = None,
    ) -> None:
        self._label, self._pilot, self._nugget = effect.label, pilot, nugget
        self._earlier_variance = sum(part.expected_variance for part in earlier)

    def data(self, part: str, values: Any) -> TensorVariable:
        """Fixed numbers. Unlike constants, they stay out of compiled code, which then serves any survey."""
        return variables.data(self._label(part), values)

    def dim(self, part: str, length: int) -> str:
        """Add a dimension, and return its name."""
        pm.modelcontext(None).add_coord(self._label(part), range(length))
        return self._label(part)

    def variable(self, part: str, distribution: Any, *parameters: Any, **options: Any) -> TensorVariable:
        """Any PyMC variable, such as `variable("decay", pm.Beta, 2, 2)`."""
        return variables.starting_at(0.0, distribution(self._label(part), *parameters, **options))

    def scale(self, median: float) -> TensorVariable:
        """The effect's scale, with a log-normal prior."""
        return variables.scale(self._label("scale"), median)

    def loadings(self, patterns: np.ndarray, sd: Any, species_spread: Spread = 0.0) -> Contribution:
        """Normal loadings on fixed `patterns` (factor, site), with one `sd` for all or one for each.

        With a `species_spread`, here and below, each species has a log-normal multiple of that sd.
        """
        self.dim("factor", len(patterns))
        variance = self.data("variance", np.maximum(patterns.var(1), 1e-3))
        # To a species' weights, the random factors are noise, which the pilot did not know of.
        noise = 1 + self._earlier_variance + (sd**2 * variance).sum()
        return self._loaded(patterns, sd, variance, species_spread, noise)

    def independent_factors(
        self, count: int, scale: float, species_spread: Spread, factor_spread: float = 0.0
    ) -> Contribution:
        """Factors that are standard normal at each site, with normal loadings.

        With a `factor_spread`, here and below, each factor has a log-normal multiple of the scale.
        """
        factor, variance = self.dim("factor", count), self.data("variance", np.ones(count))
        values = pm.Normal(self._label("factors"), dims=(factor, "site"))
        return self._loaded(
            values, self._factor_scales(count, scale, factor_spread, variance), variance, species_spread
        )

    def grouped_factors(
        self,
        count: int,
        scale: float,
        species_spread: Spread,
        level_of_site: np.ndarray,
        factor_spread: float = 0.0,
    ) -> Contribution:
        """Factors that are standard normal at each level, numbered from 0, with normal loadings."""
        shares = self.data("shares", np.bincount(level_of_site) / len(level_of_site))
        level = self.dim("level", level_of_site.max() + 1)
        values = pm.Normal(self._label("factors"), dims=(self.dim("factor", count), level))
        # The records fix factors times loadings, and a few levels say little of the factors' own size. So the
        # sampler measures loadings against the variance that the factors have, which a floor keeps from 0.
        variance = values**2 @ shares - (values @ shares) ** 2 + shares.max() / 2
        sd = self._factor_scales(count, scale, factor_spread, variance)
        return self._loaded(values[:, self.data("of_site", level_of_site)], sd, variance, species_spread)

    def correlated_factors(
        self,
        count: int,
        scale: float,
        species_spread: Spread,
        range_shape: tuple[float, float],
        table: np.ndarray,
        neighbours: np.ndarray,
        place_of_site: np.ndarray,
        factor_spread: float = 0.0,
    ) -> Contribution:
        """Nearest-neighbour Gaussian processes, as `process.tabulate` gives them, with normal loadings."""
        fields, variance = self._fields(count, range_shape, table, neighbours, place_of_site)
        sd = self._factor_scales(count, scale, factor_spread, variance)
        if self._nugget is None:
            return self._loaded(fields(sd**2 * _known(sd**2 * variance)), sd, variance, species_spread)
        return self._with_nuggets(self._nugget, count, fields, sd, variance, species_spread)

    def paired_fields(
        self, members: np.ndarray, sd: float, range_shape: tuple[float, float], *process: np.ndarray
    ) -> Contribution:
        """The same processes, on each of which only the two species in a row of `members` have loadings."""
        fields, variance = self._fields(len(members), range_shape, *process)
        by_species, ones = self._pilot.by_species, pt.ones_like(variance)
        own = variables.loadings(
            self._label("member_loadings"),
            self.data("sd", sd) * ones,
            variance,
            self.data("member_scales", np.ones(2)),
            self.data("member_information", by_species[members].mean(0) / 2),
            dims=(self._label("factor"), self.dim("member", 2)),
        )
        belongs = self.data("belongs", np.equal.outer(members, np.arange(len(by_species))).astype(float))
        weight = self.data("weight", _CENTRING * by_species[members].sum(1) / by_species.sum())
        values, loadings = fields(weight / variance), (own[..., None] * belongs).sum(1)
        return Contribution(
            values, loadings, variance, species_variance=self._between_sites(values, loadings)
        )

    def _fields(
        self,
        count: int,
        range_shape: tuple[float, float],
        table: np.ndarray,
        neighbours: np.ndarray,
        place_of_site: np.ndarray,
    ) -> tuple[Callable[[TensorVariable], TensorVariable], TensorVariable]:
        """What gives the fields (factor, site) from their weight of information; and their squared gains."""
        place, factor = self.dim("place", len(neighbours)), self.dim("factor", count)
        alpha, beta = self.data("range_alpha", range_shape[0]), self.data("range_beta", range_shape[1])
        position = self.variable("position", pm.Beta, alpha, beta, dims=factor)

        # The records fix a field's roughness, and a longer range with larger loadings is just as rough.
        # So the sampler moves along that ridge: a field's gain is its roughness at unit variance.
        along = (np.arange(len(table)) - 1) / (len(table) - 3) - 0.5
        bend, slope, _ = np.polyfit(along, table[:, 1:, -1].mean(1), 2)
        offset = position - 0.5
        log_gain = offset * (self.data("gain_slope", slope) + self.data("gain_bend", bend) * offset)

        def fields(weight: TensorVariable) -> TensorVariable:
            own = np.bincount(place_of_site, self._pilot.by_site)
            by_place = self.data("place_information", gathered(own, table, neighbours))
            rest = by_place, self.data("table", to_blocks(table)), self.data("neighbours", neighbours)
            values = variables.field(self._label("factors"), position, weight, *rest, dims=(factor, place))
            return values[:, self.data("place_of_site", place_of_site)]

        return fields, pt.exp(2 * log_gain)

    def _with_nuggets(
        self,
        effect: FactorEffect,
        count: int,
        fields: Callable[[TensorVariable], TensorVariable],
        sd: TensorVariable,
        variance: TensorVariable,
        species_spread: Spread,
    ) -> Contribution:
        """The `fields`, given their weight of information, plus their nuggets: the `effect`'s factors."""
        add = EffectVariables(effect, self._pilot)
        factor, by_site = add.dim("factor", count), add.data("information", self._pilot.by_site)
        ones = add.data("variance", np.ones(count))
        own_sd = add._factor_scales(count, effect.scale, effect.factor_spread, ones)
        known, ratio = _known(sd**2 * variance + own_sd**2), (own_sd / sd * ones)[:, None]
        # Standard normal, in the coordinates that suit loadings. To a field, its nugget is noise.
        nuggets = variables.loadings(
            effect.label("factors"),
            ones,
            known * own_sd**2,
            pt.ones_like(by_site),
            by_site,
            dims=(factor, "site"),
        )
        values = fields(known * sd**2 / (1 + known * own_sd**2 * by_site.mean())) + ratio * nuggets
        both = self._loaded(values, sd, variance + ratio[:, 0] ** 2, species_spread)
        pm.Deterministic(effect.label("loadings"), ratio * both.loadings, dims=(factor, "species"))
        return both

    def no_factors(self) -> Contribution:
        """For an effect whose factors are the nuggets of another's, which adds them."""
        lengths = pm.modelcontext(None).dim_lengths
        return Contribution(pt.zeros((0, lengths["site"])), pt.zeros((0, lengths["species"])), pt.zeros(0))

    def with_own_factors(self, shared: Contribution, members: Members) -> Contribution:
        """Shared factors, followed by one for each lone pair or guild, as `own_factors` describes them."""
        count = members.factor.max() + 1
        values = pm.Normal(self._label("own_factors"), dims=(self.dim("own_factor", count), "site"))
        strength = self.dim("own_strength", members.strength.max() + 1)
        strengths = self.variable("own_strengths", pm.Normal, 0, STRENGTH_SD, dims=strength)
        members = Members(
            *(self.data(f"own_member_{name}", each) for name, each in members._asdict().items())
        )
        loadings = pt.zeros((values.shape[0], shared.loadings.shape[1]))
        loadings = loadings[members.factor, members.species].set(members.loadings(strengths, pt))
        return Contribution(
            pt.concatenate([shared.values, values]),
            pt.concatenate([shared.loadings, loadings]),
            pt.concatenate([shared.variance, self.data("own_variance", np.zeros(count))]),  # they add none
            (loadings**2).sum(0),
            shared.expected_variance,
            shared.species_variance,
        )

    def _factor_scales(
        self, count: int, median: float, spread: float, variance: TensorVariable
    ) -> TensorVariable:
        """Each factor's scale. Their root mean square is the effect's."""
        relative = 1.0
        if spread and count > 1:
            # Falling medians keep the factors roughly in order, so that one tuning suits every chain.
            medians = np.exp(spread * np.linspace(1, -1, count))
            gain = pt.sqrt(variance / variance.mean())
            multiples = variables.scale(
                self._label("factor_scales"), medians, gain, spread, self._label("factor")
            )
            relative = multiples / pt.sqrt((multiples**2).mean())
        return (
            variables.scale(self._label("scale"), median, pt.sqrt((relative**2 * variance).mean())) * relative
        )

    def _multiples(self, spread: Spread) -> TensorVariable:
        """Each species' multiple of the effect's scale. At the least spread, their squares average 1."""
        if not np.any(spread):
            return pt.ones(pm.modelcontext(None).dim_lengths["species"])
        centre = self.data("species_log_median", -(np.min(spread) ** 2))
        sd = self.data("species_spread", spread * np.ones(len(self._pilot.by_species)))
        return self.variable("species_scales", pm.LogNormal, centre, sd, dims="species")

    def _loaded(
        self, values: Any, sd: Any, variance: TensorVariable, spread: Spread, noise: Any = 1.0
    ) -> Contribution:
        # Half the information, because a loading's size is learnt but not its rotation.
        information = self.data("species_information", self._pilot.by_species / 2)
        loadings = variables.loadings(
            self._label("loadings"),
            sd * pt.ones_like(variance),
            variance / noise,
            self._multiples(spread),
            information,
            dims=(self._label("factor"), "species"),
        )
        added = self._between_sites(values, loadings)
        return Contribution(values, loadings, variance, 0.0, (sd**2 * variance).sum(), added)

    def _between_sites(self, values: Any, loadings: TensorVariable) -> TensorVariable:
        """The variance of each column of `values.T @ loadings`, which no factor move changes."""
        means = values.mean(1)
        covariance = values @ values.T / values.shape[1] - means[:, None] * means
        if isinstance(values, np.ndarray):
            covariance = self.data("covariance", covariance)
        return (loadings * (covariance @ loadings)).sum(0)


def _known(variance: TensorVariable) -> TensorVariable:
    """What a unit of a site's information is taken to say of a factor that adds this variance."""
    return _CENTRING / (variance + _FAINT**2)
