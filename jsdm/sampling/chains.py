"""Where the chains are and how they are tuned. Moving them makes new ones, so an interrupt spoils nothing.

Every transition of every chain has random numbers of its own. So the draws depend neither on the number of
cores nor on when a run was stopped and taken up again.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from scipy.special import ndtri

from jsdm.sampling.density import Point
from jsdm.sampling.flat import Flat
from jsdm.sampling.stretches import Each, Stretch
from jsdm.sampling.transition import Statistics, Transition

_FIRST_STEP = 0.3
_LENGTH = 6.0  # of a trajectory, in widths. Half suits coefficients, but scales and ranges decide the verdict
_MOST_STEPS, _MOST_EARLY_STEPS = 60, 8
_MEASURING = 0.75  # the share of warm-up that measures the widths. The rest only tunes the step
_SURPRISE = 25  # how many times its average a squared gradient may count for


@dataclass(frozen=True)
class Chains:
    """The state of all the chains, which share one tuning once warm-up is over."""

    transition: Transition
    entropy: int
    points: tuple[Point, ...]
    curvature: np.ndarray
    """Each coordinate's mean squared gradient, which is its precision given all the others."""
    log_steps: np.ndarray
    """(2, chain): each chain's log step, and its running mean."""
    age: int = 0
    """The transitions that each has made, warm-up included."""

    @classmethod
    def start(cls, transition: Transition, entropy: int, count: int) -> Self:
        """Chains at dispersed positions."""
        rng = np.random.default_rng(entropy)
        return cls.at(transition, entropy, [transition.density.start(rng) for _ in range(count)])

    @classmethod
    def at(cls, transition: Transition, entropy: int, positions: list[np.ndarray]) -> Self:
        """Chains at these positions, not yet tuned."""
        density, count = transition.density, len(positions)
        points = tuple(map(density.at, positions))
        # So far from the posterior, the squares would be much too large.
        curvature = _pooled(
            1 + np.mean([np.abs(point.gradient) for point in points], axis=0), density.positions
        )
        return cls(transition, entropy, points, curvature, np.full((2, count), np.log(_FIRST_STEP)))

    @classmethod
    def restore(
        cls, transition: Transition, entropy: int, saved: xr.Dataset, last: np.ndarray | None
    ) -> Self:
        """The chains that `to_dataset` described, and whose `last` draws (chain, value) are these, if any."""
        density = transition.density
        points = tuple(density.at(position.copy()) for position in saved["position"].to_numpy())
        same = np.allclose(saved.get("log_density", np.nan), [point.log_density for point in points])
        if last is not None and not same:  # another version of jsdm, with other coordinates, made them
            points = tuple(density.at(density.locate(values)) for values in last)
        curvature, log_steps = (saved[name].to_numpy() for name in ("curvature", "log_steps"))
        return cls(transition, entropy, points, curvature, log_steps, int(saved["age"]))

    def to_dataset(self) -> xr.Dataset:
        """All that they need to go on."""
        return xr.Dataset(
            {
                "position": (("chain", "coordinate"), np.array([point.position for point in self.points])),
                "log_density": ("chain", [point.log_density for point in self.points]),
                "curvature": ("coordinate", self.curvature),
                "log_steps": (("estimate", "chain"), self.log_steps),
                "age": self.age,
            }
        )

    def warm(
        self, done: int, total: int, target_accept: float, doublings: int, each: Each
    ) -> tuple[Self, np.ndarray]:
        """Make the next of `total` warm-up transitions. Also returns the `Statistics` (chain, statistic)."""
        widths, measuring = self.curvature**-0.5, done < _MEASURING * total
        most = (_MOST_EARLY_STEPS if done < total / 4 else _MOST_STEPS) << doublings

        stretches = [
            Stretch(point, widths, step, _LENGTH * 2**doublings, most, self._seeds(chain, 1), 1)
            for chain, (point, step) in enumerate(zip(self.points, np.exp(self.log_steps[0]), strict=True))
        ]
        points, _, made = zip(*each(self.transition, stretches), strict=True)
        statistics = [Statistics(*one.ravel()) for one in made]
        surplus = np.array([made.acceptance_rate for made in statistics]) - target_accept
        log_step = self.log_steps[0] + 3 * surplus / (done + 3) ** 0.6
        mean = self.log_steps[1] + (log_step - self.log_steps[1]) * min(1, 8 / (done + 1))
        curvature = self.curvature
        # A gradient that is large but steady shows a long way to go, not a narrow posterior.
        squares = [
            np.minimum(new.gradient**2, 4 * (new.gradient - old.gradient) ** 2).clip(
                max=_SURPRISE * curvature
            )
            for old, new, made in zip(self.points, points, statistics, strict=True)
            if measuring and made.accepted
        ]
        if squares:
            found = _pooled(np.mean(squares, axis=0), self.transition.density.positions)
            curvature = curvature + (found - curvature) * min(0.2, 4 / (done + 10))
        log_steps = np.array([log_step, mean])
        warmer = replace(self, points=points, curvature=curvature, log_steps=log_steps, age=self.age + 1)
        return warmer, np.array(statistics)

    def draw(
        self, kept: np.ndarray, thin: int, doublings: int, each: Each, multiple: float = 1.0
    ) -> tuple[Self, np.ndarray]:
        """Fill `kept` (chain, draw, value), at a `multiple` of the tuned step.

        Also returns the `Statistics` (chain, draw, thin, statistic).
        """
        widths, step = self.curvature**-0.5, multiple * float(np.exp(self.log_steps[1].mean()))
        reach, count = (_LENGTH * 2**doublings, _MOST_STEPS << doublings), kept.shape[1] * thin
        stretches = [
            Stretch(point, widths, step, *reach, self._seeds(chain, count), thin)
            for chain, point in enumerate(self.points)
        ]
        points, kept[:], statistics = zip(*each(self.transition, stretches), strict=True)
        return replace(self, points=points, age=self.age + count), np.array(statistics)

    def _seeds(self, chain: int, count: int) -> list[np.random.SeedSequence]:
        ages = range(self.age, self.age + count)
        return [np.random.SeedSequence(self.entropy, spawn_key=(chain, age)) for age in ages]


def step_correction(accepted: float, target: float) -> float:
    """What to multiply the step by, for the acceptance rate to go from `accepted` to `target`."""
    # The rate is 2 Φ(-c × step²) (Beskos et al. 2013), until the steps are so long as to be unstable.
    now, wanted = ndtri(np.clip([accepted, target], 1e-3, 1 - 1e-4) / 2)
    return float(np.clip(np.sqrt(wanted / now), 0.2, 1.5))


def _pooled(squares: np.ndarray, flat: Flat) -> np.ndarray:
    """Each matrix as the product of its rows' and its columns' means, which are far less noisy."""
    for part in flat.split(squares).values():
        if part.ndim == 2 and part.size:
            part[...] = np.outer(part.mean(1), part.mean(0)) / part.mean()
    return squares
