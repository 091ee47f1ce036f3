"""A model's full description, checked against its survey. It knows nothing of the sampler."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.model.design import Design
from jsdm.model.effects import Effect, Local, Patches, Spatial
from jsdm.model.effects.base import KINDS
from jsdm.model.priors import Priors
from jsdm.survey import Survey


@dataclass(frozen=True)
class Specification:
    """A survey, the design of its formula, settled effects with their fixed arrays, and priors."""

    survey: Survey
    design: Design
    effects: tuple[Effect, ...]
    layout: xr.Dataset
    priors: Priors

    @classmethod
    def settle(
        cls, survey: Survey, formula: str, effects: Iterable[Effect] | Effect | None, priors: Priors | None
    ) -> Self:
        """Check the user's choices, and fill in the defaults."""
        if not isinstance(survey, Survey):
            raise InputError(f"A model needs a jsdm.Survey, not a {type(survey).__name__}.")
        if priors is not None and not isinstance(priors, Priors):
            raise InputError(f"priors= takes a jsdm.Priors, not a {type(priors).__name__}.")
        if effects is None:
            effects = [Local()] if survey.coordinates is None else [Spatial(), Patches(), Local()]
        effects = (
            list(effects) if isinstance(effects, Iterable) and not isinstance(effects, str) else [effects]
        )
        if others := [effect for effect in effects if not isinstance(effect, Effect)]:
            raise InputError(f"effects= takes effects such as jsdm.Spatial(), not {listed(others)}.")
        if twice := [name for name, count in Counter(effect.name for effect in effects).items() if count > 1]:
            raise InputError(f"The effect {listed(twice)} is listed twice. Give it more factors instead.")
        design = Design(formula, survey.sites)
        settled = tuple(effect.settle(survey) for effect in effects)
        layout = xr.merge([effect.lay_out(survey) for effect in settled])
        return cls(survey, design, settled, layout, priors or Priors())

    def settings(self) -> dict[str, Any]:
        """All but the survey and the layout, ready for JSON."""
        return {
            "formula": self.design.formula,
            "terms": self.design.terms,
            "effects": [{"kind": type(effect).__name__, **asdict(effect)} for effect in self.effects],
            "priors": asdict(self.priors),
        }

    @classmethod
    def restore(cls, survey: Survey, layout: xr.Dataset, settings: dict[str, Any]) -> Self:
        """The specification that had these `settings`."""
        design = Design(settings["formula"], survey.sites)
        if design.terms != settings["terms"]:
            raise InputError(
                f"The formula now gives {listed(design.terms)}, not {listed(settings['terms'])}."
            )
        require_known([saved["kind"] for saved in settings["effects"]], KINDS, "effect")
        effects = tuple(
            KINDS[saved["kind"]](**{name: value for name, value in saved.items() if name != "kind"})
            for saved in settings["effects"]
        )
        return cls(survey, design, effects, layout, Priors(**settings["priors"]))

    def describe(self) -> str:
        """The model and its priors, for people."""
        n_sites, n_species = self.survey.occurrences.shape
        lines = [
            f"Multivariate probit of {n_species:,} species at {n_sites:,} sites",
            f"Formula: {self.design.formula}",
            *(f"  {line}" for line in self.priors.describe()),
        ]
        for effect in self.effects:
            factors = getattr(effect, "factors", None)
            lines.append(f"Effect {effect.name!r}" + (f", factors={factors}" if factors else ""))
            lines += [f"  {line}" for line in effect.describe()]
        return "\n".join(lines)
