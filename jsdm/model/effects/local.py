"""Factors that are independent from site to site."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.model.effects.base import ChosenFromRecords, Effect, FactorEffect
from jsdm.model.effects.fitted import FittedEffect, Known, Rows
from jsdm.model.effects.spatial import Spatial
from jsdm.model.own_factors import STRENGTH_SD, WEAK_SD, Members
from jsdm.model.priors import SPECIES_SPREAD
from jsdm.model.structure import Structure
from jsdm.survey import Survey
from jsdm.survey.values import as_list
from jsdm.words import counted, in_words

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables


@dataclass(frozen=True)
class Local(ChosenFromRecords, FactorEffect):
    """Associations within a site that its neighbours do not share.

    Parameters
    ----------
    factors : int, optional
        How many all species share. By default one for every six species up to three, twice that without
        coordinates, and more if the records ask for them. As nuggets, they and `Spatial`'s are pooled.
    own_factors : list of lists of str, optional
        Lone pairs and guilds of species, each to have a factor of its own. By default those whose association
        stands out in the records. Name a pair that you set out to study, and it is not shrunk however weak.
    weak_pairs : bool, optional
        Whether any other pair may have an association of its own too, so that its interval shows the doubt.
        By default it may, unless `own_factors` is an empty list.
    nugget : bool, optional
        Whether its factors are the nuggets of `Spatial`'s. Each factor then has a part that neighbours share
        and a part that they do not, with the same loadings but for their scale. By default they are, unless
        either effect states `factors`, their spreads differ or associations change. Otherwise each effect has
        loadings of its own, and chains can be slow to move a pattern from one to the other.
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
        If a setting is out of range, or a set in `own_factors` is not two or more different species. From
        `Model`, if one of those is unknown, or `nugget=True` does not suit the other effects.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", [jsdm.Local(factors=4)])
    """

    factors: int | None = None
    _: KW_ONLY
    own_factors: Sequence[Sequence[str]] | None = None
    weak_pairs: bool | None = None
    nugget: bool | None = None
    scale: float = 0.5
    species_spread: float = SPECIES_SPREAD

    part_of_known = False
    always_changes = True
    most_factors = 3
    species_per_factor = 6

    def _default_factors(self, survey: Survey) -> int:
        return super()._default_factors(survey) * (2 if survey.coordinates is None else 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in {"weak_pairs": self.weak_pairs, "nugget": self.nugget}.items():
            if not isinstance(value, bool | None):
                raise InputError(f"{name}= is True or False, not {value!r}.")
        if self.own_factors is None:
            return
        given = self.own_factors if isinstance(self.own_factors, Iterable) else [self.own_factors]
        sets = [as_list(names) for names in given]
        if any(len(set(names)) != len(names) or len(names) < 2 for names in sets):
            raise InputError(
                "own_factors= lists sets of two or more different species, such as [('Aus bus', 'Cus dus')], "
                f"not {self.own_factors!r:.80}."
            )
        object.__setattr__(self, "own_factors", tuple(map(tuple, sets)))

    def with_defaults(self, survey: Survey) -> Self:
        named = [name for names in self.own_factors or () for name in names]
        require_known(named, survey.occurrences.columns, "species in own_factors=")
        weak = self.own_factors != () if self.weak_pairs is None else self.weak_pairs
        filled = replace(self._choosing("factors", "own_factors"), weak_pairs=weak)
        return FactorEffect.with_defaults(filled, survey)

    def with_structure(self, structure: Structure, species: pd.Index, others: list[Effect]) -> Self:
        factors, sets = self.factors or 0, self.own_factors
        if "factors" in self.chosen:
            factors = max(factors, structure.factors - sum(other.share_of(structure) for other in others))
        if "own_factors" in self.chosen:
            sets = tuple(tuple(species[members]) for members in structure.sets)
        return replace(self, factors=factors, own_factors=sets)

    @property
    def own_sets(self) -> Sequence[Sequence[str]]:
        return self.own_factors or ()

    @property
    def has_weak_pairs(self) -> bool:
        return bool(self.weak_pairs)

    def method_phrase(self) -> str:
        factors = f"{counted(self.factors or 0, 'latent factor')} that varied independently from site to site"
        return factors + (
            ", as the nuggets of the spatial ones, with proportional loadings" if self.nugget else ""
        )

    def enlarged(self, more: int) -> dict[str, int]:
        return super().enlarged(more) | ({"nugget": True} if self.nugget else {})

    def method_notes(self) -> list[str]:
        weak = (
            "The residuals of any other pair could be correlated under a spike-and-slab prior, with two such "
            f"partners expected for each species and a normal slab with standard deviation {WEAK_SD:g}. That "
            "part of the posterior was approximated after sampling, from each pair's likelihood in the draws."
        )
        return self._of_own_sets() + [weak] * self.has_weak_pairs

    def _of_own_sets(self) -> list[str]:
        searched = "own_factors" in self.chosen
        if self.own_sets:
            how = "chosen from the same records before sampling" if searched else "named in advance"
            return [
                f"Each of these sets of species, {how}, also had a factor of its own, which took a share of "
                f"their residual variance: {'; '.join(in_words(names) for names in self.own_sets)}."
            ]
        if searched:
            return [
                "No pair or guild of species stood out enough in the records to be given a local factor of "
                "its own."
            ]
        return []

    def describe(self) -> list[str]:
        lines = ["the records chose the number of factors"] if "factors" in self.chosen else []
        lines += ["factors ~ Normal(0, 1), at each site", *super().describe()]
        if self.nugget:
            lines.append(
                "each is the nugget of a spatial factor, whose loadings it shares but for their scale"
            )
        source = "the records chose" if "own_factors" in self.chosen else "stated"
        if self.own_sets:
            lines.append(
                f"{source}: a factor of its own, with strength ~ Normal(0, {STRENGTH_SD:g}), for each of"
            )
            lines += [
                f"  {'pair' if len(names) == 2 else 'guild'} {listed(names, 12)}" for names in self.own_sets
            ]
        elif "own_factors" in self.chosen:
            lines.append("no lone pair or guild stands out in the records")
        if self.has_weak_pairs:
            lines.append(
                f"any other pair may be weak, about two a species: correlation ~ Normal(0, {WEAK_SD:g})"
            )
        return lines

    @property
    def nugget_of(self) -> str | None:
        return Spatial().name if self.nugget else None

    def completed(self, draws: xr.Dataset) -> xr.Dataset:
        if not self.nugget or self.label("loadings") in draws:
            return draws
        spatial = Spatial()
        standard = draws[spatial.label("loadings")] / spatial.factor_scales(draws)
        standard = standard.rename({spatial.label("factor"): self.label("factor")})
        return draws.assign({self.label("loadings"): standard * self.factor_scales(draws)})

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        shared = (
            add.no_factors()
            if self.nugget
            else add.independent_factors(
                self.factors or 0, self.scale, self.species_spread, self.factor_spread
            )
        )
        if not self.own_factors:
            return shared
        members = Members.of(self.own_factors, survey.occurrences.columns)
        return add.with_own_factors(shared, members)

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return _FittedLocal(self, survey, arrays, draws)


def with_nuggets(effects: tuple[Effect, ...], *, changing: bool) -> tuple[Effect, ...]:
    """The effects, with `Local`'s factors made the nuggets of `Spatial`'s if they are to be."""
    local, spatial = (next((x for x in effects if type(x) is kind), None) for kind in (Local, Spatial))
    if not isinstance(local, Local) or local.nugget is False:
        return effects
    stated = {
        x.factors for x in (local, spatial) if isinstance(x, Local | Spatial) and "factors" not in x.chosen
    }
    if (
        not isinstance(spatial, Spatial)
        or changing
        or len(stated) > bool(local.nugget)
        or (spatial.species_spread, spatial.factor_spread) != (local.species_spread, local.factor_spread)
    ):
        if local.nugget:
            raise InputError(
                "Local(nugget=True) needs a Spatial effect with the same factors, species_spread and "
                "factor_spread, and a model without association_formula=."
            )
        return effects
    count = (local.factors or 0) + (spatial.factors or 0)
    chosen, of_spatial = local.chosen if local.nugget else (*local.chosen, "nugget"), spatial.chosen
    if stated:  # for both effects, so the records chose the number of neither
        count, chosen = stated.pop() or 0, tuple(name for name in chosen if name != "factors")
        of_spatial = of_spatial and ("own_fields",)
    tied = {
        local.name: replace(local, factors=count, nugget=True, chosen=chosen),
        spatial.name: replace(spatial, factors=count, chosen=of_spatial),
    }
    return tuple(tied.get(effect.name, effect) for effect in effects)


class _FittedLocal(FittedEffect):
    @cached_property
    def _own_loadings(self) -> np.ndarray:
        """(species, own factor, draw)."""
        everyone, sets = self.survey.occurrences.columns, self.effect.own_factors or ()
        wanted = everyone.get_indexer(self.draws["species"].to_numpy())
        loadings = np.zeros((len(wanted), len(sets), self._zeros().shape[1]))
        if sets:
            members = Members.of(sets, everyone)
            rows = pd.Index(wanted).get_indexer(members.species)
            values, here = members.loadings(self.values("own_strengths", "own_strength").T).T, rows >= 0
            loadings[rows[here], members.factor[here]] = values[here]
        return loadings

    @cached_property
    def loadings(self) -> np.ndarray:
        return np.concatenate([self.values("loadings", "species", "factor"), self._own_loadings], axis=1)

    @cached_property
    def noise_share(self) -> np.ndarray:
        return (self._own_loadings**2).sum(1)

    @property
    def of_one_pair(self) -> np.ndarray:
        sizes = [len(names) for names in self.effect.own_factors or ()]
        return np.r_[np.zeros(self.effect.factors, bool), np.equal(sizes, 2)]

    def at(self, rows: Rows) -> Known:
        new = (rows.sites < 0)[:, None, None]
        kinds = ["factor", "own_factor"] if self.effect.own_factors else ["factor"]
        values = np.concatenate(
            [self.factor_values("site", kind)[rows.sites] for kind in kinds], 1, dtype=float
        )
        return Known(np.where(new, 0.0, values), new.astype(float))

    def given_others(self, rows: Rows) -> Known:
        return Known(np.zeros((len(rows), self.loadings.shape[1])), np.ones((len(rows), 1, 1)))
