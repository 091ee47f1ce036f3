"""A model's full description, checked against its survey. It knows nothing of the sampler."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.cores import on_one_thread
from jsdm.errors import InputError, listed
from jsdm.families import Family, Presence
from jsdm.families.base import FAMILIES
from jsdm.families.choices import FamilyChoice, chosen_family
from jsdm.model.association import Association
from jsdm.model.design import Design
from jsdm.model.effects import Curves, Effect, Local, OwnFields, OwnLevels, Patches, Spatial
from jsdm.model.effects.base import KINDS
from jsdm.model.effects.local import with_nuggets
from jsdm.model.patchiness import PATCHY, PATCHY_SPREAD
from jsdm.model.priors import Priors
from jsdm.model.structure import find_structure
from jsdm.model.traits import trait_design
from jsdm.model.unsurveyed import without_unusable_sites
from jsdm.survey import Survey


def default_effects(survey: Survey) -> list[Effect]:
    """The effects of a model that names none."""
    return [Local()] if survey.coordinates is None else [Spatial(), Patches(), Local()]


@dataclass(frozen=True)
class Specification:
    """A survey, the design of its formula, its effects with their fixed arrays, and priors."""

    survey: Survey
    design: Design
    effects: tuple[Effect, ...]
    arrays: xr.Dataset
    priors: Priors
    family: Family
    traits: Design | None = None
    """The design of the trait formula, if it reads any."""
    phylogeny: bool = False
    """Whether coefficients covary along the survey's tree."""
    association: Association | None = None
    """What associations change with, if they do."""

    @classmethod
    @on_one_thread
    def create(
        cls,
        survey: Survey,
        formula: str,
        effects: Iterable[Effect] | Effect | None,
        priors: Priors | None,
        trait_formula: str = "~ 1",
        phylogeny: bool | None = None,
        family: FamilyChoice = "presence",
        association_formula: str = "~ 1",
        association_effects: str | Iterable[str] | None = None,
    ) -> Self:
        """Check the user's choices, and fill in the defaults."""
        if not isinstance(survey, Survey):
            raise InputError(f"A model needs a jsdm.Survey, not a {type(survey).__name__}.")
        survey = survey.checked_copy()
        if priors is not None and not isinstance(priors, Priors):
            raise InputError(f"priors= takes a jsdm.Priors, not a {type(priors).__name__}.")
        if not isinstance(phylogeny, bool | None):
            raise InputError("phylogeny= is True or False. The tree itself goes in Survey(tree=).")
        if phylogeny and survey.phylogeny is None:
            raise InputError("phylogeny=True needs a tree, and the survey has none. Give it tree=.")
        if effects is None:
            effects = default_effects(survey)
        effects = (
            list(effects) if isinstance(effects, Iterable) and not isinstance(effects, str) else [effects]
        )
        if others := [effect for effect in effects if not isinstance(effect, Effect)]:
            raise InputError(f"effects= takes effects such as jsdm.Spatial(), not {listed(others)}.")
        if twice := [name for name, count in Counter(effect.name for effect in effects).items() if count > 1]:
            raise InputError(f"The effect {listed(twice)} is listed twice. Give it more factors instead.")
        effects = [effect for effect in effects if not effect.added]  # a refit makes its own
        survey = without_unusable_sites(survey, [formula, association_formula], effects)
        design, traits = Design(formula, survey.sites), trait_design(survey, trait_formula)
        filled = tuple(effect.with_defaults(survey) for effect in effects)
        arrays = xr.merge([effect.fixed_arrays(survey) for effect in filled])
        family = chosen_family(family, survey)
        association = Association.create(association_formula, association_effects, survey, filled)
        if association and (curves := association.curves(survey, design, filled)):
            filled, arrays = (*filled, Curves()), arrays.merge(curves)
        related = survey.phylogeny is not None and phylogeny is not False
        found = cls(survey, design, filled, arrays, priors or Priors(), family, traits, related, association)
        open_choices = association or any(effect.chooses or effect.columns for effect in filled)
        found = found._with_structure() if open_choices else found
        return replace(found, effects=with_nuggets(found.effects, changing=bool(association)))

    def _with_structure(self) -> Self:
        """The specification, with the factors that the records ask for."""
        survey, effects, arrays, family = self.survey, self.effects, self.arrays, self.family
        spatial = any(effect.needs_coordinates and effect.shared for effect in effects)
        points = survey.points("A spatial effect") if spatial else None
        patterns = np.hstack([effect.own_patterns(survey, arrays) for effect in effects])
        further = [effect.own_terms(survey, arrays) for effect in effects]
        terms, records = np.hstack([self.design.matrix, *further]), family.records(survey)
        if family.parameters:
            # Being above the species' median is a probit of the same z, with nothing more to fit.
            medians = np.nan_to_num(pd.DataFrame(records).replace(np.inf, np.nan).median())
            above = np.where(np.isinf(records) & (medians > 0), np.nan, np.sign((records - medians).clip(0)))
            terms, records, family = np.c_[terms, family.own_terms(survey)], above, Presence()
        changing = self.association.terms if self.association else None
        every = {effect.name: effect.level_of_site(survey) for effect in effects}
        levels = {
            name: each for name, each in every.items() if each is not None and each.max() + 1 < len(each)
        }
        structure = find_structure(terms, records, family, points, patterns, levels, changing)
        if structure.patchy:
            arrays = arrays.assign({PATCHY: (f"{PATCHY}_rank", np.array(structure.patchy))})
        filled = tuple(
            effect.with_structure(
                structure, survey.occurrences.columns, [e for e in effects if e is not effect]
            )
            for effect in effects
        )
        filled += tuple(
            OwnLevels(effect.columns[-1], within=effect.columns[:-1], beside=effect.name)
            for effect in effects
            if effect.columns and effect.name in structure.levels and structure.levels[effect.name].own
        )
        searching = any("own_factors" in getattr(effect, "chosen", ()) for effect in effects)
        for effect in effects:
            if isinstance(effect, Spatial) and (effect.chosen or searching) and structure.spatial_pairs:
                pairs = [survey.occurrences.columns[pair] for pair in structure.spatial_pairs]
                filled += (fields := OwnFields.beside(effect, pairs),)
                arrays = arrays.merge(fields.fixed_arrays(survey))
        association = self.association and self.association.with_structure(structure, effects)
        return replace(self, effects=filled, arrays=arrays, association=association)

    @property
    def designs(self) -> list[Design]:
        """That of the formula, then that of any association formula."""
        return [self.design, self.association.design] if self.association else [self.design]

    @property
    def trait_formula(self) -> str:
        """The formula of the traits."""
        return self.traits.formula if self.traits else "~ 1"

    def settings(self) -> dict[str, Any]:
        """All but the survey and the arrays, ready for JSON."""
        return {
            "formula": self.design.formula,
            "terms": self.design.terms,
            "trait_formula": self.trait_formula,
            "trait_terms": self.traits.terms if self.traits else [],
            "phylogeny": self.phylogeny,
            "effects": [_saved(effect) for effect in self.effects],
            "family": _saved(self.family),
            "priors": asdict(self.priors),
            "association": self.association and self.association.settings(),
        }

    @classmethod
    @on_one_thread
    def restore(cls, survey: Survey, arrays: xr.Dataset, settings: dict[str, Any]) -> Self:
        """The specification that had these `settings`."""
        design = Design(settings["formula"], survey.sites, saved=True)
        traits = trait_design(survey, settings["trait_formula"], saved=True)
        for rebuilt, terms in (design, settings["terms"]), (traits, settings["trait_terms"]):
            if rebuilt and rebuilt.terms != terms:
                raise InputError(f"The formula now gives {listed(rebuilt.terms)}, not {listed(terms)}.")
        effects = tuple(_restored(saved, KINDS, "effect") for saved in settings["effects"])
        family = _restored(settings["family"], FAMILIES, "family").restored(survey)
        priors = Priors(**{"marginal": False} | settings["priors"])  # as before it was a setting
        association = settings.get("association") and Association.restore(survey, settings["association"])
        return cls(
            survey, design, effects, arrays, priors, family, traits, settings["phylogeny"], association
        )

    def describe(self) -> str:
        """The model and its priors, for people."""
        n_sites, n_species = self.survey.occurrences.shape
        probit = self.family == Presence()
        kind = "Multivariate probit" if probit else f"Latent normal model ({self.family.name})"
        lines = [
            f"{kind} of {n_species:,} species at {n_sites:,} sites",
            f"Formula: {self.design.formula}",
            *(f"  {line}" for line in self.priors.describe()),
        ]
        if own := self.family.describe():
            lines += [f"Family: {self.family.name}", *(f"  {line}" for line in own)]
        if self.traits:
            lines += [
                f"Traits: {self.traits.formula}",
                "  expected coefficient = community mean + standardised traits · their effects",
                f"  effect ~ Normal(0, {self.priors.trait_sd:g})",
            ]
        elif self.survey.traits is not None:
            lines.append("Traits: not used, unless trait_formula= names them")
        if self.phylogeny:
            lines += [
                "Phylogeny: two species' coefficients correlate by signal × their shared history",
                f"  signal ~ Beta({self.priors.signal_alpha:g}, {self.priors.signal_beta:g})",
            ]
        if self.association:
            lines += self.association.describe(self.priors)
        for effect in self.effects:
            factors = getattr(effect, "factors", None)
            lines.append(f"Effect {effect.name!r}" + (f", factors={factors}" if factors else ""))
            lines += [f"  {line}" for line in effect.describe()]
        if PATCHY in self.arrays:
            names = self.survey.occurrences.columns[self.arrays[PATCHY].to_numpy()]
            lines.append(
                f"Unusually patchy, so with a spatial species_spread of {PATCHY_SPREAD}: {listed(names)}"
            )
        return "\n".join(lines)


def _saved(part: Effect | Family) -> dict[str, Any]:
    return {"kind": type(part).__name__, **asdict(part)}


def _restored[T](saved: dict[str, Any], kinds: Mapping[str, type[T]], what: str) -> T:
    if saved["kind"] not in kinds:
        raise InputError(
            f"The fit has the {what} {saved['kind']!r}, which jsdm lacks. Import or define its class first."
        )
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}
    del settings["kind"]
    return kinds[saved["kind"]](**settings)
