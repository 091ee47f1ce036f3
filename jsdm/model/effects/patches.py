"""A spatial field of each species' own."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import softmax

from jsdm.errors import require_count, require_positive
from jsdm.model.effects.base import Effect
from jsdm.model.effects.fitted import FittedEffect, Known, Rows
from jsdm.model.effects.spatial import site_points
from jsdm.model.patchiness import spatial_spreads
from jsdm.model.priors import SPECIES_SPREAD, describe_scales, require_spread
from jsdm.model.process import correlation, spread_out
from jsdm.survey import Survey
from jsdm.words import counted

if TYPE_CHECKING:
    from jsdm.model.effect_variables import Contribution, EffectVariables

_KNOTS_PER_PATTERN = 4
_SLAB = 2_048  # rows at a time, each with its distance to every knot
_ORIGINS, _PARTNERS = 200, 2_000  # places, between which the patterns are compared
_CLASSES = 24  # of distance, for those comparisons


@dataclass(frozen=True)
class Patches(Effect):
    """Each species' own patchiness, shared with no other.

    Without it, two species that are each patchy look associated wherever their patches happen to overlap.
    A species' field is a weighted sum of spatial patterns, from the broadest down, and the data decide how
    quickly the weights fade. The patterns are the leading eigenvectors of a Matérn 3/2 kernel, through knots.

    Parameters
    ----------
    patterns : int, optional
        How many. More resolve smaller patches. By default one for every five sites, at most 60, and at most
        one for each place.
    scale : float
        The prior median of the fields' standard deviation.
    species_spread : float
        The prior standard deviation of the log of each species' own multiple of the scale. With 0, all
        species have one scale, and those that the effect leaves alone shrink those that it does not.

    Raises
    ------
    InputError
        If a setting is out of range. From `Model`, if the sites lack coordinates or are all at one place.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", [jsdm.Spatial(), jsdm.Patches(patterns=30)])
    """

    patterns: int | None = None
    _: KW_ONLY
    scale: float = 0.5
    species_spread: float = SPECIES_SPREAD

    shared = False
    needs_coordinates = True

    def __post_init__(self) -> None:
        if self.patterns is not None:
            require_count("patterns", self.patterns, most=1_000)
        require_positive("scale", self.scale)
        require_spread("species_spread", self.species_spread)

    def with_defaults(self, survey: Survey) -> Self:
        n_places = len(np.unique(site_points(survey, self), axis=0))
        return replace(self, patterns=min(self.patterns or min(max(len(survey.sites) // 5, 3), 60), n_places))

    def fixed_arrays(self, survey: Survey) -> xr.Dataset:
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

    def basis(self, arrays: xr.Dataset, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patterns (row, pattern), and the share of a field that they miss so far from the survey."""
        knots, reach, whiten, directions, least = (
            arrays[self.label(part)].to_numpy()
            for part in ("knots", "reach", "whiten", "directions", "least_cover")
        )
        patterns, cover = np.empty((len(points), directions.shape[1])), np.empty(len(points))
        for start in range(0, len(points), _SLAB):
            slab = slice(start, start + _SLAB)
            features = _kernel(points[slab], knots, reach) @ whiten
            patterns[slab], cover[slab] = features @ directions, (features**2).sum(1)
        return patterns, np.maximum(1 - cover / least, 0)

    def own_patterns(self, survey: Survey, arrays: xr.Dataset) -> np.ndarray:
        return self.basis(arrays, site_points(survey, self))[0]

    def curves_along(self, survey: Survey) -> tuple[str, ...]:
        return tuple(survey.coordinates.columns) if survey.coordinates else ()

    def enlarged(self, more: int) -> dict[str, int]:
        return {"patterns": 2 * (self.patterns or 0)}

    def method_phrase(self) -> str:
        return (
            "a spatial field of each species' own, as a weighted sum of "
            f"{counted(self.patterns or 0, 'pattern')} (leading eigenvectors of a Matérn 3/2 kernel)"
        )

    def describe(self) -> list[str]:
        return [
            f"each species' field: {self.patterns} patterns, weight ~ Normal(0, sd), Σ sd² = its scale²",
            "sd² in proportion to eigenvalue ** decay, decay ~ Beta(2, 2)",
            *describe_scales(self.scale, self.species_spread),
        ]

    def build(self, survey: Survey, arrays: xr.Dataset, add: "EffectVariables") -> "Contribution":
        import pymc as pm

        log_power = add.data("log_power", arrays[self.label("log_power")].to_numpy())
        power = (add.variable("decay", pm.Beta, 2, 2) * log_power).exp()
        sd = add.scale(self.scale) * power.sqrt() / power.sum().sqrt()
        spreads = spatial_spreads(self.species_spread, arrays, survey.occurrences.shape[1])
        return add.loadings(self.own_patterns(survey, arrays).T, sd, spreads)

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        return draws[[self.label("scale"), self.label("decay")]]

    def fitted(self, survey: Survey, arrays: xr.Dataset, draws: xr.Dataset) -> FittedEffect:
        return _FittedPatches(self, survey, arrays, draws)


def _kernel(points: np.ndarray, knots: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    return correlation("matern32", cdist(points, knots) / reach)


class _FittedPatches(FittedEffect):
    @cached_property
    def own_variance(self) -> np.ndarray:
        return self.species_scales**2

    @cached_property
    def shares(self) -> np.ndarray:
        """(pattern, draw): each pattern's share of the variance."""
        return softmax(np.outer(self.arrays[self.effect.label("log_power")], self.values("decay")), axis=0)

    def at(self, rows: Rows) -> Known:
        basis, missed = self.effect.basis(self.arrays, rows.points)
        return Known(basis, missed[:, None, None])

    def given_others(self, rows: Rows) -> Known:
        # No site has a value of its own: the weights belong to the species.
        return self.at(rows)

    def simulate(self, rows: Rows, draws: np.ndarray, rng: np.random.Generator, *, known: bool) -> np.ndarray:
        (basis, missed), variance = self.at(rows), self.own_variance[:, None, draws]
        n_species = self.draws.sizes["species"]
        if known:
            weights = self.loadings[..., draws]
        else:
            shares = self.shares[:, draws]
            weights = np.sqrt(variance * shares) * rng.standard_normal((n_species, *shares.shape))
        noise = rng.standard_normal((n_species, len(rows), len(draws)))
        return basis @ weights + np.sqrt(missed[:, 0] * variance) * noise

    def spatial_correlation(self, distances: np.ndarray) -> np.ndarray:
        """From the patterns' semivariograms between surveyed places."""
        places = np.unique(site_points(self.survey, self.effect), axis=0)
        places = places[np.random.default_rng(0).permutation(len(places))[:_PARTNERS]]
        basis, between = self.effect.basis(self.arrays, places)[0], cdist(places[:_ORIGINS], places)
        classes = np.ceil(_CLASSES * np.sqrt(between / between.max()))
        centres, halves = [], []
        for each in np.unique(classes):
            first, second = np.nonzero(classes == each)
            centres.append(between[first, second].mean())
            halves.append(np.square(basis[first] - basis[second]).mean(0) / 2)
        semivariance = np.array(
            [np.interp(distances, centres, pattern) for pattern in np.transpose(halves)]
        ).T
        # Few places are far apart, and their patterns then differ by chance more than the whole field varies.
        return np.maximum(1 - semivariance @ self.shares, 0)[:, None]
