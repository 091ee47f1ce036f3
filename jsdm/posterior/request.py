"""What a result over places is asked for: a community, a grid and options, checked against each other."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.cores import count_cores
from jsdm.errors import InputError, require_known
from jsdm.posterior.community import Community, Given, Species
from jsdm.posterior.confounding import confounded_covariates
from jsdm.posterior.labelling import Labeller
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source, community_of
from jsdm.posterior.summary import CI_PROB
from jsdm.survey.grid import Grid
from jsdm.survey.values import as_list


class Options(TypedDict, total=False):
    """What every result over places takes. `predict` describes each."""

    summary: bool
    ci_prob: float
    hold: Mapping[str, Any] | None
    baseline: Any
    cores: int | None
    progress: bool


class Request:
    """The arguments that `predict` describes, read and checked.

    Attributes
    ----------
    latent : Latent
    grid : Grid
    along : str or None
        The covariate that the grid runs along, if it is a gradient.
    compared : bool
        Whether there is a baseline.
    columns : dict of xarray.Variable
        All that is read of the grids, by role ("grid", "baseline", "place", "mask" or "observed") and name.
    labeller : Labeller
    """

    def __init__(
        self,
        source: Source,
        grid: Any,
        given: Given,
        species: Species = None,
        *,
        summary: bool = True,
        ci_prob: float = CI_PROB,
        hold: Mapping[str, Any] | None = None,
        baseline: Any = None,
        cores: int | None = None,
        progress: bool = True,
        **unknown: object,
    ) -> None:
        require_known(unknown, sorted(Options.__optional_keys__), "option")
        self.cores, self.progress, self.compared = count_cores(cores), progress, baseline is not None
        self._community = community = community_of(source, grid)
        self.hold, survey = _checked_hold(hold, community), community.survey
        self.grid = Grid.read(grid, survey)
        self.along = self.grid.data.attrs.get("gradient")
        grids = {"grid": self.grid}
        if self.compared:
            grids["baseline"] = self.grid.matched(Grid.read(baseline, survey), "baseline=")
        offered = {*self.hold, *(name for each in grids.values() for name in each.offered)}
        self.latent = Latent(
            community, self._given_effects(community, given, offered), species, new_rows=grid is not None
        )
        self.labeller = Labeller(self.latent, ci_prob, summary)

        needed = self.latent.columns
        self.columns: dict[tuple[str, str], xr.Variable] = {}
        for role, each in grids.items():
            self.columns |= {(role, k): v for k, v in each.columns(needed, survey, self.hold).items()}
            if (mask := each.mask([name for name in needed if name not in self.hold])) is not None:
                self.columns["mask", role] = mask
        if self.along is None or self.latent.given_places:
            places = self.grid.places(survey, self.hold, used=self.latent.given_places)
            self.columns |= {("place", name): values for name, values in places.items()}

    def _given_effects(self, community: Community, given: Given, offered: set[str]) -> list[str]:
        if self.along is None:
            return community.given_effects(given, offered)
        # A gradient is at no place or time, even if the formula's other covariates include them.
        offered = offered - (set(community.covariates) - {self.along, *self.hold})
        asked, place = as_list(given), community.survey.coordinates
        names = community.given_effects(asked, offered)
        if asked != ["known"] or (place is not None and offered.issuperset(place.columns)):
            return names
        return [each.name for each in community.effects if each.name in names and not each.needs_coordinates]

    def confounded(self) -> list[str]:
        """The covariates that change along the gradient or from the baseline, and that a field follows."""
        place, changed = self.latent.survey.coordinates, []
        if place and self.along in place.columns and self.latent.given:
            return []  # The curve runs through the fields themselves, so the two readings are one.
        for name in self.latent.design.covariates:
            column = self.columns["grid", name]
            varies = self.along is not None and len(pd.unique(column.to_numpy().ravel())) > 1
            if varies or (self.compared and _differ(column, self.columns["baseline", name])):
                changed.append(name)
        return [name for name in confounded_covariates(self._community) if name in changed] if changed else []

    def attrs(self) -> dict[str, Any]:
        """What the result records of how it was asked for."""
        grid, kind = self.grid, "predictions"
        if self.compared:
            kind = "differences"
        elif grid.surveyed and not self.hold and len(self.latent.survey.occurrences):
            kind = "fitted values"
        attrs = {"given": ", ".join(self.latent.given) or "none", "kind": kind, **self.labeller.attrs}
        if self.hold:
            attrs["hold"] = ", ".join(f"{name} = {value}" for name, value in self.hold.items())
        if grid.crs:
            attrs["crs"] = grid.crs
        return attrs | {key: grid.data.attrs[key] for key in ("gradient", "others") if key in grid.data.attrs}


def _differ(one: xr.Variable, other: xr.Variable) -> bool:
    if one.chunks or other.chunks:
        # Nothing lazy is computed. Dask names an array after how it was made.
        return getattr(one.data, "name", None) != getattr(other.data, "name", None)
    return not one.broadcast_equals(other)


def _checked_hold(hold: Mapping[str, Any] | None, community: Community) -> dict[str, Any]:
    if hold is None:
        return {}
    if not isinstance(hold, Mapping | pd.Series):
        raise InputError(f"hold= maps columns to values, such as {{'effort': 2}}, not {hold!r}.")
    held = dict(hold)
    require_known(held, Latent(community, joint=True).columns, "column in hold=")
    for name, value in held.items():
        if np.ndim(value) or pd.isna(value):
            raise InputError(f"hold= needs one value for {name!r}. Put values that vary in the grid.")
    if held and np.isnan(community.design.transform(community.survey.sites.assign(**held))).all():
        raise InputError(f"The formula has no finite value at hold={held!r}.")
    return held
