"""What `association_formula=` makes of a model: loadings that change with a site's covariates.

At a site whose standardised terms are v, a species' loadings are λ + Γv, and the strength of a lone pair or a
guild's member is t + δv. Those factors and the noise are then scaled together, back to the variance that they
have at the average site, where v = 0. So only the correlations change, and no species' own probability.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from jsdm.errors import InputError, listed, require_known
from jsdm.model.design import Design
from jsdm.model.effects import Curves, Effect
from jsdm.model.own_factors import TAILS
from jsdm.model.priors import CHANGE_LOG_SD, Priors
from jsdm.model.structure import Structure
from jsdm.survey import Survey
from jsdm.survey.values import as_list

TERM = "association_term"
"""The dimension of its terms, which have no intercept."""


@dataclass(frozen=True)
class Association:
    """The formula that associations follow, and the effects whose loadings do."""

    design: Design
    effects: tuple[str, ...]
    chosen: bool
    """Whether the effects were left to the records."""

    @classmethod
    def create(
        cls, formula: str, names: str | Iterable[str] | None, survey: Survey, effects: Sequence[Effect]
    ) -> Self | None:
        """Check the user's choices. None if associations are constant."""
        design = Design(formula, survey.sites)
        if len(design.terms) == 1:
            if names is not None:
                raise InputError("association_effects= needs an association_formula=, such as '~ elevation'.")
            return None
        able = [effect.name for effect in effects if effect.can_change]
        if not able or survey.occurrences.shape[1] < 2:
            raise InputError(
                "association_formula= needs associations to change: two or more species, and an effect whose "
                "factors they share, such as jsdm.Local()."
            )
        always = [effect.name for effect in effects if effect.always_changes]
        require_known(asked := as_list(names), able, "effect in association_effects=")
        return cls(design, tuple(name for name in able if name in (always + asked or able)), names is None)

    def curves(self, survey: Survey, design: Design, effects: Sequence[Effect]) -> xr.Dataset | None:
        """The arrays of the `Curves` that the model needs, if any. In space, `Patches` do their work."""
        covered = {name for effect in effects for name in effect.curves_along(survey)}
        curved = np.array([not names <= covered for names in self.design.term_covariates[1:]])
        arrays = Curves().arrays_of(design.matrix, self.terms, curved)
        return arrays if Curves().at_sites(arrays).size else None

    def with_structure(self, structure: Structure, effects: Sequence[Effect]) -> Self:
        """With any further effects whose loadings the records ask to change, if they may choose."""
        names = (
            e.name for e in effects if e.name in self.effects or (self.chosen and e.changes_in(structure))
        )
        return replace(self, effects=tuple(names))

    @property
    def terms(self) -> np.ndarray:
        """(site, term), standardised."""
        return self.design.matrix[:, 1:]

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `Model` that ask for it again, of other records."""
        effects = None if self.chosen else self.effects
        return {"association_formula": self.design.formula, "association_effects": effects}

    def settings(self) -> dict[str, Any]:
        """All of it, ready for JSON."""
        design = self.design
        return {
            "formula": design.formula,
            "terms": design.terms,
            "effects": [*self.effects],
            "chosen": self.chosen,
        }

    @classmethod
    def restore(cls, survey: Survey, settings: dict[str, Any]) -> Self:
        """The one that had these `settings`."""
        design = Design(settings["formula"], survey.sites, saved=True)
        if design.terms != settings["terms"]:
            raise InputError(
                f"The formula now gives {listed(design.terms)}, not {listed(settings['terms'])}."
            )
        return cls(design, tuple(settings["effects"]), settings["chosen"])

    def identified(self, effects: Sequence[Effect], draws: xr.Dataset) -> xr.Dataset:
        """Those of its variables that the data can identify."""
        return draws[[effect.label("change_scale") for effect in effects if effect.name in self.effects]]

    def describe(self, priors: Priors) -> list[str]:
        """It and its priors, a line each."""
        return [
            f"Associations: {self.design.formula}, in the loadings of {listed(self.effects)}",
            "  change in a loading ~ Normal(0, change scale × the species' multiple), for each term",
            f"  change scale ~ LogNormal(log {priors.change_scale:g}, {CHANGE_LOG_SD:g})",
            f"  change in an own factor's strength ~ StudentT({TAILS}, 0, {priors.own_change_scale:g})",
            "  each species' latent variance stays that of the average site",
        ]
