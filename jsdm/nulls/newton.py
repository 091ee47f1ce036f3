"""Maximum likelihood for log μ = site effect + species effect, on one block of free cells.

Newton's method, with Levenberg and Marquardt's damping and Armijo's backtracking.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from jsdm.nulls.links import EXTREME, Link

_MOST_STEPS = 500


class Optimum(NamedTuple):
    effects: np.ndarray
    """The sites' effects, then the species'."""
    deviance: float
    converged: bool


class _Terms(NamedTuple):
    """The deviance, and each cell's derivatives of the log-likelihood in its log μ."""

    deviance: float
    slope: np.ndarray
    weight: np.ndarray
    """Minus the second derivative."""


class Likelihood:
    """The likelihood of a matrix of 0, 1 and NaN in which every cell is free."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._sites, self._cells = len(matrix), matrix.size
        self._present = np.flatnonzero(matrix == 1)
        self._unsurveyed = np.flatnonzero(np.isnan(matrix))
        self._absent = matrix == 0
        # This is the optimum when every π is small.
        by_site, by_species = np.nanmean(matrix, axis=1), np.nanmean(matrix, axis=0)
        self._start = np.log(np.concatenate([by_site, by_species / by_species.mean()]))

    def log_means(self, effects: np.ndarray) -> np.ndarray:
        return effects[: self._sites, None] + effects[self._sites :]

    def deviance(self, link: Link, effects: np.ndarray) -> float:
        return self._terms(link, effects).deviance

    def maximise(self, link: Link, start: np.ndarray | None = None, tolerance: float = 1e-10) -> Optimum:
        """Fit the effects, to within about `tolerance` of the least deviance."""
        effects = (self._start if start is None else start).copy()
        if link != EXTREME:
            return self._descend(link, effects, tolerance)
        # log min(μ, 1) has a kink, on which many presences end. Follow an interior-point path to it.
        for barrier in np.logspace(0, -9, 10):
            effects, _, converged = self._descend(link, effects, max(tolerance, barrier / 100), barrier)
        return Optimum(effects, self.deviance(link, effects), converged)

    def _terms(self, link: Link, effects: np.ndarray, barrier: float = 0) -> _Terms:
        log_means = self.log_means(effects)
        hazard, rise, bend = link.hazard(log_means)
        if barrier:
            present = _rounded_kink(log_means.take(self._present), barrier)
        else:
            present = _presences(*(part.take(self._present) for part in (hazard, rise, bend)))
        slope, weight = -rise, rise * bend
        for part, values in zip((hazard, slope, weight), present, strict=True):
            part.put(self._present, values)
            part.put(self._unsurveyed, 0)
        return _Terms(2 * float(hazard.sum()), slope, weight)

    def _descend(self, link: Link, effects: np.ndarray, tolerance: float, barrier: float = 0) -> Optimum:
        here = self._terms(link, effects, barrier)
        if here.deviance > 3 * self._cells:
            # Worse than tossing coins: some absence is all but impossible, and Newton's steps would be tiny.
            ceilings = np.arange(-0.5, -40, -0.5)
            ceiling = ceilings[np.argmax(link.hazard(ceilings).value < 2)]  # Within R, the first.
            effects[: self._sites] -= max(self.log_means(effects)[self._absent].max() - ceiling, 0)
            here = self._terms(link, effects, barrier)
        radius = 8.0
        for _ in range(_MOST_STEPS):
            step, promised = _newton_step(here.slope, here.weight, radius)
            if promised < tolerance + 1e-14 * abs(here.deviance):
                return Optimum(effects, here.deviance, True)
            for halvings in range(60):
                length = 0.5**halvings
                there = self._terms(link, effects + length * step, barrier)
                if there.deviance <= here.deviance - 0.02 * length * promised:
                    break
            else:
                break
            effects, here = effects + length * step, there
            radius = max(radius / 4, 1) if halvings else min(radius * 4, 1e3)
        return Optimum(effects, here.deviance, False)


class PooledLikelihood(Likelihood):
    """The likelihood of a table of `presences` among `cells`, whose rows and columns are groups."""

    def __init__(self, presences: np.ndarray, cells: np.ndarray) -> None:
        super().__init__(presences / cells)
        self._cells, self._absent = cells.sum(), presences < cells
        self._counts = presences, cells - presences

    def _terms(self, link: Link, effects: np.ndarray, barrier: float = 0) -> _Terms:
        hazard, rise, bend = link.hazard(self.log_means(effects))
        presences, absences = self._counts
        loss, slope, weight = (
            presences * present + absences * absent
            for present, absent in zip(
                _presences(hazard, rise, bend), (hazard, -rise, rise * bend), strict=True
            )
        )
        return _Terms(2 * float(loss.sum()), slope, weight)


def _presences(hazard: np.ndarray, rise: np.ndarray, bend: np.ndarray) -> tuple[np.ndarray, ...]:
    """-log π, and the slope and weight of log π."""
    probability = -np.expm1(-hazard)
    # The cap keeps out subnormal numbers, on which BLAS is slow.
    slope = np.where(hazard < 100, rise, 0) * np.exp(-np.minimum(hazard, 100)) / probability
    return -np.log(probability), slope, slope * (slope + rise - bend)


def _rounded_kink(log_mean: np.ndarray, barrier: float) -> tuple[np.ndarray, ...]:
    """The same for max over t of t + barrier · [log(-t) + log(log μ - t)], which tends to min(log μ, 0)."""
    radius = np.hypot(log_mean, 2 * barrier)
    far = (radius + np.abs(log_mean)) / 2
    near = barrier**2 / far
    above, below = np.where(log_mean > 0, far, near), np.where(log_mean > 0, near, far)
    loss = below + barrier - barrier * np.log((below + barrier) * (above + barrier))
    return loss, barrier / (above + barrier), barrier * above / radius / (above + barrier) ** 2


def _newton_step(slope: np.ndarray, weight: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The step in the rows' and then the columns' effects, and the fall in deviance that it promises.

    The Hessian is diagonal within rows and within columns. Eliminating the more numerous of them leaves
    one small system in the others, the Schur complement.
    """
    if len(slope) < slope.shape[1]:
        step, promised = _newton_step(slope.T, weight.T, radius)
        return np.concatenate([step[-len(slope) :], step[: -len(slope)]]), promised
    row_slope, column_slope = slope.sum(axis=1), slope.sum(axis=0)
    # The damping holds each effect's step to about `radius`, and vanishes at the optimum.
    rows = weight.sum(axis=1) * (1 + 1e-13) + np.abs(row_slope) / radius + 1e-10
    columns = weight.sum(axis=0) * (1 + 1e-13) + np.abs(column_slope) / radius + 1e-10
    if rows.min() > 0:
        scaled = weight / np.sqrt(rows)[:, None]
        # The constant removes the freedom to raise all rows and lower all columns.
        system = 1 / len(columns) - scaled.T @ scaled
        system.flat[:: len(columns) + 1] += columns
        _, column_step, failed = dposv(system.T, column_slope - row_slope / rows @ weight, overwrite_a=True)
        if not failed:
            row_step = (row_slope - weight @ column_step) / rows
            promised = row_step @ row_slope + column_step @ column_slope
            return np.concatenate([row_step, column_step]), float(promised)
    # Outside R the likelihood need not be concave.
    return _newton_step(slope, np.abs(weight), radius / 2)
