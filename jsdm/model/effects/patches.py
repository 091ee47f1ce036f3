"""A spatial field of each species' own."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import softmax

from jsdm.errors import require_count, require_positive
from jsdm.model import variables
from jsdm.model.effects.base import (
    Contribution,
    Effect,
    Fitted,
    Known,
    Rows,
    loading_variable,
)
from jsdm.model.effects.spatial import site_points
from jsdm.model.pilot import Pilot
from jsdm.model.process import correlation, spread_out
from jsdm.survey import Survey

_KNOTS_PER_PATTERN = 4
_SLAB = 2_048  # rows at a time, each with its distance to every knot


@dataclass(frozen=True)
class Patches(Effect):
    """Each species' own patchiness, shared with no other.

    Without it, two species that are each patchy look associated wherever their patches happen to overlap.
    A species' field is a weighted sum of spatial patterns, from the broadest down, and the data decide how
    quickly the weights fade. The patterns are the leading eigenvectors of a Matérn 3/2 kernel, through knots.

    Parameters
    ----------
    patterns : int, optional
        How many. More resolve smaller patches. By default one for every five places, and at most 60.
    scale : float
        The prior median of the fields' standard deviation.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", [jsdm.Spatial(), jsdm.Patches(patterns=30)])
    """

    patterns: int | None = None
    _: KW_ONLY
    scale: float = 0.5

    shared = False
    needs_coordinates = True

    def __post_init__(self) -> None:
        if self.patterns is not None:
            require_count("patterns", self.patterns, most=1_000)
        require_positive("scale", self.scale)

    def settle(self, survey: Survey) -> Self:
        n_places = len(np.unique(site_points(survey, self), axis=0))
        return replace(self, patterns=min(self.patterns or min(max(n_places // 5, 3), 60), n_places))

    def lay_out(self, survey: Survey) -> xr.Dataset:
        points, count = site_points(survey, self), self.patterns or 0
        places = np.unique(points, axis=0)
        order, gaps = spread_out(places, min(_KNOTS_PER_PATTERN * count, len(places)))
        knots, reach = places[order], 2 * gaps[min(count, len(gaps) - 1)]
        root = np.linalg.cholesky(_kernel(knots, knots, reach))
        whiten = solve_triangular(root, np.eye(len(knots)), lower=True).T
        features = _kernel(points, knots, reach) @ whiten
        power, directions = np.linalg.eigh(features.T @ features / len(points))
        power, directions = power[::-1][:count], directions[:, ::-1][:, :count]
        knot, pattern = self.label("knot"), self.label("factor")
        return xr.Dataset(
            {
                self.label("knots"): ((knot, self.label("axis")), knots),
                self.label("reach"): reach,
                self.label("whiten"): ((knot, self.label("feature")), whiten),
                self.label("directions"): ((self.label("feature"), pattern), directions / np.sqrt(power)),
                self.label("log_power"): (pattern, np.log(power / power[0])),
                self.label("least_cover"): (features**2).sum(1).min(),
            }
        )

    def basis(self, layout: xr.Dataset, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patterns (row, pattern), and the share of a field that they miss so far from the survey."""
        knots, reach, whiten, directions, least = (
            layout[self.label(part)].to_numpy()
            for part in ("knots", "reach", "whiten", "directions", "least_cover")
        )
        patterns, cover = np.empty((len(points), directions.shape[1])), np.empty(len(points))
        for start in range(0, len(points), _SLAB):
            slab = slice(start, start + _SLAB)
            features = _kernel(points[slab], knots, reach) @ whiten
            patterns[slab], cover[slab] = features @ directions, (features**2).sum(1)
        return patterns, np.maximum(1 - cover / least, 0)

    def describe(self) -> list[str]:
        return [
            f"each species' field: {self.patterns} patterns, weight ~ Normal(0, sd), sd² summing to scale²",
            "sd² in proportion to eigenvalue ** decay, decay ~ Beta(2, 2)",
            variables.describe_scale(self.scale),
        ]

    def build(self, survey: Survey, layout: xr.Dataset, pilot: Pilot) -> Contribution:
        basis = self.basis(layout, site_points(survey, self))[0]
        pm.modelcontext(None).add_coord(self.label("factor"), range(basis.shape[1]))
        log_power = variables.data(self.label("log_power"), layout[self.label("log_power")].to_numpy())
        power = pt.exp(variables.starting_at(0.0, pm.Beta(self.label("decay"), 2, 2)) * log_power)
        sd = variables.scale(self.label("scale"), self.scale) * pt.sqrt(power / power.sum())
        weight = variables.data(self.label("weight"), np.maximum(basis.var(0), 1e-3))
        return Contribution(basis.T, loading_variable(self, sd, weight, pilot), weight)

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        return draws[[self.label("scale"), self.label("decay")]]

    def fitted(self, survey: Survey, layout: xr.Dataset, draws: xr.Dataset) -> Fitted:
        return FittedPatches(self, survey, layout, draws)


def _kernel(points: np.ndarray, knots: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    return correlation("matern32", cdist(points, knots) / reach)


class FittedPatches(Fitted):
    @cached_property
    def own_variance(self) -> np.ndarray:
        return self.values("scale") ** 2

    @cached_property
    def shares(self) -> np.ndarray:
        """(pattern, draw): each pattern's share of the variance."""
        return softmax(np.outer(self.layout[self.effect.label("log_power")], self.values("decay")), axis=0)

    def at(self, rows: Rows) -> Known:
        basis, missed = self.effect.basis(self.layout, rows.points)
        return Known(basis, missed[:, None, None])

    def given_others(self, rows: Rows) -> Known:
        # No site has a value of its own: the weights belong to the species.
        return self.at(rows)

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        (basis, missed), variance = self.at(rows), self.own_variance[draws]
        n_species = self.draws.sizes["species"]
        if known:
            weights = self.loadings[..., draws]
        else:
            shares = self.shares[:, draws]
            weights = np.sqrt(variance * shares) * rng.standard_normal((n_species, *shares.shape))
        noise = rng.standard_normal((n_species, len(rows), len(draws)))
        return basis @ weights + np.sqrt(missed[:, 0] * variance) * noise
