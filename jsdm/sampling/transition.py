"""One transition of a chain: a Hamiltonian trajectory, then moves of factors, of scales and of nuggets.

All are proposals, which the PyMC model's own density accepts or rejects.

The posterior is stiffer in some places, such as where one factor is very strong, and there the tuned step
would hold a chain still. So a trajectory that goes astray is made again in finer steps. This is delayed
rejection (Modi, Barnett and Carpenter 2024), and it is exact if the coarser steps must go astray on the way
back too.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm

from jsdm.sampling.density import Density, Point
from jsdm.sampling.factor_moves import factor_moves
from jsdm.sampling.nugget_moves import NuggetMoves, nugget_moves
from jsdm.sampling.scale_moves import ScaleMove, scale_moves

# The three-stage integrator of Blanes, Casas and Sanz-Serna (2014). With thousands of coordinates it goes
# half as far again as leapfrog for a gradient.
_KICK, _DRIFT = 0.11888010966548, 0.29619504261126
_DIVERGENT = 1_000  # the energy error at which a trajectory has diverged, as in Stan
_ASTRAY = 4.0  # the energy error beyond which one is made again, in steps half as long
_MOST_HALVINGS = 2


class Statistics(NamedTuple):
    """What became of a transition, under ArviZ's names where it has one."""

    diverging: bool
    energy: float
    lp: float
    """Of the draw that the transition ended at."""
    n_steps: int
    step_size: float
    acceptance_rate: float
    """Of the first trajectory, which has the tuned step."""
    accepted: bool
    """Whether the last trajectory was."""
    factor_moves_accepted: float
    """The share of the factor moves that took effect. NaN in a model without factors."""


class _Trajectory(NamedTuple):
    end: Point
    momentum: np.ndarray
    error: float
    """The change in energy."""

    @property
    def astray(self) -> bool:
        return abs(self.error) > _ASTRAY


class Transition:
    """The moves of one model."""

    def __init__(self, model: pm.Model) -> None:
        self.density, self._factor_moves = Density(model), factor_moves(model)
        self._scale_moves, self._nugget_moves = scale_moves(model), nugget_moves(model)

    def __call__(
        self,
        point: Point,
        widths: np.ndarray,
        step: float,
        length: float,
        most: int,
        rng: np.random.Generator,
    ) -> tuple[Point, Statistics]:
        """Travel about `length` times each coordinate's width, in at most `most` steps of about `step`."""
        # Varied, so that no direction keeps coming back to where it began, and a stiff place can be left.
        step *= rng.uniform(0.7, 1.15)
        count = min(max(round(rng.uniform(0.5, 1.5) * length / step), 1), most)
        momentum, counts = rng.standard_normal(len(widths)), []
        energy = 0.5 * float(momentum @ momentum) - point.log_density

        def travel(start: Point, momentum: np.ndarray, halvings: int) -> _Trajectory:
            counts.append(count << halvings)
            return self._trajectory(start, momentum, step / 2**halvings * widths, counts[-1])

        with np.errstate(all="ignore"):
            last, halvings = travel(point, momentum, 0), 0
            chance = float(np.exp(-max(last.error, 0)))
            while last.astray and halvings < _MOST_HALVINGS:
                last = travel(point, momentum, halvings := halvings + 1)
            accepted = rng.random() < np.exp(-last.error) and all(
                travel(last.end, -last.momentum, coarser).astray for coarser in range(halvings)
            )
            if accepted:
                point, energy = last.end, energy + last.error
            point, moved = self._move_factors(point, rng) if self._factor_moves else (point, np.nan)
            point = self._move(self._move(point, self._scale_moves, rng), self._nugget_moves, rng)
        return point, Statistics(
            last.error > _DIVERGENT, energy, point.log_density, 3 * sum(counts), step, chance, accepted, moved
        )

    def _trajectory(self, start: Point, momentum: np.ndarray, steps: np.ndarray, count: int) -> _Trajectory:
        before, momentum = 0.5 * float(momentum @ momentum) - start.log_density, momentum.copy()
        end = self.density.integrate(start, momentum, steps, *_stages(count))
        momentum += _KICK * steps * end.gradient
        error = 0.5 * float(momentum @ momentum) - end.log_density - before
        return _Trajectory(end, momentum, error if np.isfinite(error) else np.inf)

    def _move_factors(self, point: Point, rng: np.random.Generator) -> tuple[Point, float]:
        """The next point, and the share of the moves that led to it."""
        flat = point.values.copy()
        values = self.density.values.split(flat)
        odds, shares = zip(*(moves.propose(values, rng) for moves in self._factor_moves), strict=True)
        new = self._decide(point, flat, sum(odds), rng)
        return new, 0.0 if new is point else float(np.mean(shares))

    def _move(
        self, point: Point, moves: Sequence[ScaleMove | NuggetMoves], rng: np.random.Generator
    ) -> Point:
        if not moves:
            return point
        flat = point.values.copy()
        values = self.density.values.split(flat)
        return self._decide(point, flat, sum(move.propose(values, rng) for move in moves), rng)

    def _decide(self, point: Point, proposed: np.ndarray, odds: float, rng: np.random.Generator) -> Point:
        """The point at the `proposed` values if the model accepts them, and otherwise the old one."""
        new = self.density.at(self.density.locate(proposed))
        return new if -rng.standard_exponential() < new.log_posterior - point.log_posterior - odds else point


@cache
def _stages(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The kicks, all but the last, and the drifts of so many steps."""
    kicks = np.tile([2 * _KICK, 0.5 - _KICK, 0.5 - _KICK], count)
    kicks[0] = _KICK
    return kicks, np.tile([_DRIFT, 1 - 2 * _DRIFT, _DRIFT], count)
