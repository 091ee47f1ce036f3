"""Discrepancies between records and a draw's probabilities: calibration, and pattern left in the residuals.

The survey and its replicate are measured under the same draw. If the model is right the two are then alike,
however closely the draw has followed the records, which is not so for residuals from a posterior mean.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from jsdm.model.effects import Effect
from jsdm.model.specification import default_effects
from jsdm.survey import Survey
from jsdm.validation.counting import row_products, tally
from jsdm.validation.discrepancies import Discrepancy, Pairs, Statistics
from jsdm.validation.envelope import compared
from jsdm.validation.replicates import Replicate

type SitePairs = tuple[np.ndarray, np.ndarray]

_STEPS = 1_000  # of probability, on which the edges of its classes fall
_EDGES = [3, 10, 30, 60, 100, 200, 300, 400, 500, 600, 700, 800, 900, 970]
_RANKS = np.array(
    [1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64]
)  # of the neighbours that a site is paired with
_NEAR = 3  # neighbours, for telling whether a pattern is spatial
_CLASSES = 8  # of distance
_SPARE = 4  # patterns that are sought beyond the model's own
_PASSES = 5  # of subspace iteration


class Calibration(Discrepancy):
    """How often species are present, in classes of the probability that the covariates give."""

    of_residuals = True

    @staticmethod
    def keeps(effect: Effect) -> bool:
        # Any effect that has seen a site's records bends the probabilities towards them.
        return False

    @cached_property
    def _classes(self) -> np.ndarray:
        return np.digitize(np.arange(_STEPS), _EDGES)

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        cells = (self.records.surveyed, self.records.present, replicate.present)
        return tally(replicate.chances.ravel(), self._classes, *(each.ravel() for each in cells))

    def judge(self, measured: np.ndarray) -> Statistics:
        sums = measured[:, measured[..., 0].mean(0) >= min(5, measured[..., 0].mean(0).max())]
        cells, expected = sums[..., 0].mean(0), sums[..., 1]
        # Cells change class from draw to draw, so each draw gives its excess over what it expects.
        probability = expected.mean(0) / cells
        shares = probability + (sums[..., 2:].transpose(0, 2, 1) - expected[:, None]) / cells
        judged = compared(shares, "probability", probability, self.ci_prob, floor=cells**-2.0)
        judged.update({name: judged[name].clip(0, 1) for name in ("observed", "replicated")})
        return {"calibration": judged.assign_coords(cells=("probability", cells))}


class Autocorrelation(Discrepancy):
    """Moran's I of all species' residuals together, in classes of distance."""

    of_residuals = True

    @staticmethod
    def keeps(effect: Effect) -> bool:
        # The question is what the fields leave.
        return effect.part_of_known

    @property
    def applies(self) -> bool:
        return len(self._pairs[0]) > 0

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Two sites and their class, by pair; and each class's mean distance."""
        first, second, distance = _neighbours(self.specification.survey, _RANKS)
        edges = np.quantile(distance, np.arange(1, _CLASSES) / _CLASSES) if len(distance) else []
        classes = np.unique(np.digitize(distance, edges, right=True), return_inverse=True)[1]
        return first, second, classes, np.bincount(classes, distance) / np.bincount(classes)

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        first, second, classes, _ = self._pairs
        found = []
        for present in self.records.present, replicate.present:
            residuals = present - replicate.chances
            squares = np.vecdot(residuals, residuals)
            products = np.bincount(classes, row_products(residuals, first, second))
            found.append(2 * products / np.maximum(np.bincount(classes, squares[first] + squares[second]), 1))
        return np.array(found)

    def judge(self, measured: np.ndarray) -> Statistics:
        judged = compared(measured, "distance", self._pairs[3], self.ci_prob, one_sided=True)
        place = self.specification.survey.coordinates
        judged["distance"].attrs |= {"units": "km"} if place and place.spherical else {}
        return {"autocorrelation": judged}


class Patterns(Discrepancy):
    """The strongest patterns that species' residuals share, beyond the factors that are drawn afresh.

    This is parallel analysis: the leading eigenvalues of the covariances between species. It pools the
    evidence of many pairs, each too weak to be flagged alone.
    """

    of_residuals = True
    keeps = staticmethod(Pairs.keeps)

    @cached_property
    def _own(self) -> int:
        """How many patterns the model itself leaves in the residuals."""
        fresh = [effect for effect in self.specification.effects if not self.keeps(effect)]
        return sum(self.factors.get(effect.name, 0) for effect in fresh)

    @cached_property
    def _count(self) -> int:
        return min(self._own + _SPARE, min(self.records.present.shape) - 1)

    @cached_property
    def _alike(self) -> dict[str, SitePairs]:
        """Pairs of sites that each effect, in the model or not, would make alike."""
        survey = self.specification.survey
        near = _neighbours(survey, _RANKS[:_NEAR])[:2]
        pairs = {
            each.name: near for each in default_effects(survey) if each.needs_coordinates and each.shared
        }
        for effect in self.specification.effects:
            if (alike := effect.alike_sites(survey)) is not None:
                pairs[effect.name] = alike
        return {name: found for name, found in pairs.items() if len(found[0])}

    @property
    def applies(self) -> bool:
        return self._count > self._own

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        n_species = replicate.present.shape[1]
        start = rng.standard_normal((n_species, min(n_species, 2 * self._count + 4)), np.float32)
        (real, scores), (copy, _) = (
            _leading(present - replicate.chances, start, self._count)
            for present in (self.records.present, replicate.present)
        )
        likeness = [_likeness(scores[:, : self._own + 1], *pairs) for pairs in self._alike.values()]
        return np.r_[real[self._own :], copy[self._own :], likeness]

    def judge(self, measured: np.ndarray) -> Statistics:
        ranks = np.arange(self._own, self._count) + 1
        shares, likeness = np.split(measured, [2 * len(ranks)], axis=1)
        judged = compared(shares.reshape(-1, 2, len(ranks)), "pattern", ranks, self.ci_prob, one_sided=True)
        effects = {"effect": np.array(list(self._alike), dtype=object)}
        return {"patterns": judged.assign(likeness=("effect", likeness.mean(0))).assign_coords(effects)}


def _likeness(scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The highest correlation between paired sites of any mixture of the scores, less what chance gives."""
    unit = np.linalg.qr(scores)[0] * np.sqrt(len(scores))
    crossed = unit[first].T @ unit[second] / len(first)
    return np.linalg.eigvalsh(crossed + crossed.T)[-1] / 2 - np.sqrt(2 * len(crossed) / len(first))


def _leading(residuals: np.ndarray, start: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues of species' covariances as shares of their variance, and the sites' scores."""
    residuals -= residuals.mean(0)
    # Left on the diagonal, a common species' own variance would pass for a pattern.
    own, image = np.einsum("ij,ij->j", residuals, residuals)[:, None], start
    shift = own.max() / 2  # or the iteration would favour negative eigenvalues as much as positive ones
    for _ in range(_PASSES if start.shape[1] < len(start) else 1):
        basis = np.linalg.qr(image)[0]
        scores = residuals @ basis
        image = (scores.T @ residuals).T + (shift - own) * basis
    values, vectors = np.linalg.eigh(basis.T @ image)
    return (values[::-1][:count] - shift) / max(own.sum(), 1), scores @ vectors[:, ::-1][:, :count]


def _neighbours(survey: Survey, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of sites, one among the other's neighbours of these ranks, and the distance between them."""
    points = survey.coordinates.points(survey.sites) if survey.coordinates else np.full((0, 1), np.nan)
    placed = np.flatnonzero(np.isfinite(points).all(1))
    if len(placed) < 2:
        return placed[:0], placed[:0], np.empty(0)
    near = KDTree(points[placed]).query(points[placed], ranks[ranks < len(placed)] + 1)[1]
    pairs = np.stack(np.broadcast_arrays(placed[:, None], placed[near]), axis=-1).reshape(-1, 2)
    first, second = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0).T.copy()
    return first, second, np.linalg.norm(points[first] - points[second], axis=1)
