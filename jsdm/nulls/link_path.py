"""Paths through the region R, from the link that aligns least to the one that does most.

The plain path is the boundary of R. Any other leaves the edge c = 1 at some b, its *crossing*, and keeps that
b until it meets the edge c = -b. So every link of R with b ≥ `LEAST_B` lies on a path. Links with the same
alignment on different paths differ in shape. Where a large matrix has both very low and very high
probabilities, the wrong shape shifts the C-score by up to a standard deviation.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from jsdm.nulls.alignment import empirical_logit
from jsdm.nulls.best_link import LEAST_B
from jsdm.nulls.blocks import free_blocks
from jsdm.nulls.links import Faddy, Limit, Link
from jsdm.nulls.newton import PooledLikelihood

# The places at which every path starts and ends.
FIRST, LAST = LEAST_B / (1 + LEAST_B), 2
_CROSSINGS = [LEAST_B * 2**doublings for doublings in range(9)]
# A matrix whose cells' variances add up to less than this says too little about the link's shape.
_LEAST_VARIANCE = 400
# A crossing is one more parameter, so by AIC it must lower the deviance by this much.
_PENALTY = 2
# Species or sites are pooled within steps of this size in the logit of their totals.
_GROUP_WIDTH = 0.25


def link_at(place: float, crossing: float | None) -> Link:
    """The link at a place on a path, which is the boundary if `crossing` is None. At 1 it is cloglog."""
    if crossing is not None and -crossing < (c := (1 - place) * (1 + crossing)) < 1:
        return Faddy(crossing, c)
    if place < 1:
        return Faddy(max(place / (1 - place), LEAST_B), 1)
    if place < 2:
        b = (place - 1) / (2 - place)
        return Faddy(b, -b) if b else Faddy(1, 0)
    return Limit()


def best_crossing(matrix: np.ndarray) -> float | None:
    """The crossing of the path that fits best, or None for the boundary, which a small matrix always keeps.

    Pooling species, and sites, with like totals makes the fits quick. It also leaves so few effects that the
    deviance does not favour the ends of R.
    """
    if matrix.size * matrix.var() < _LEAST_VARIANCE:
        return None
    likelihood = _pooled(matrix[free_blocks(matrix)[0].cells])
    effects = None

    def deviance(place: float, crossing: float | None) -> float:
        nonlocal effects
        optimum = likelihood.maximise(link_at(float(place), crossing), effects, tolerance=0.01)
        effects = optimum.effects
        return optimum.deviance

    def least_deviance(crossing: float | None) -> float:
        return minimize_scalar(deviance, bounds=(FIRST, LAST), args=(crossing,), options={"xatol": 0.002}).fun

    deviances = {None: least_deviance(None) - _PENALTY} | {b: least_deviance(b) for b in _CROSSINGS}
    return min(deviances, key=deviances.__getitem__)


def _pooled(matrix: np.ndarray) -> PooledLikelihood:
    def groups(axis: int) -> np.ndarray:
        steps = np.rint(empirical_logit(matrix.sum(axis), matrix.shape[axis]) / _GROUP_WIDTH)
        return (np.unique(steps)[:, None] == steps).astype(float)

    species, sites = groups(0), groups(1)
    return PooledLikelihood(sites @ matrix @ species.T, np.outer(sites.sum(axis=1), species.sum(axis=1)))
