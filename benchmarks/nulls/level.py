"""How often each test of pattern rejects a true null (size) and a false one (power), at a nominal 5%.

    python -m benchmarks.nulls.level size      two shapes × four links, every method
    python -m benchmarks.nulls.level power     planted segregation, every method
    python -m benchmarks.nulls.level strain    the default on links and effects that it does not assume
    python -m benchmarks.nulls.level large     the default on 250 species × 450 sites
    python -m benchmarks.nulls.level skewed    the same with skewed effects
    python -m benchmarks.nulls.level inside    the same under a link inside R, with two spreads of effects
    python -m benchmarks.nulls.level fdr       false discoveries among pairs and among species

Each case draws its effects once and then many matrices. The statistics share one set of null matrices, so
this calls the two objects behind `monte_carlo_test` and not the function itself.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jsdm import nulls
from jsdm.nulls.resampling import Resampler, Tally
from jsdm.nulls.statistics import SELF_CONTAINED

SHAPES = [(20, 25), (15, 100)]  # Species, sites.
# Each link with the standard deviation of its effects.
LINKS = [(nulls.Faddy(1, 1), 1.0), (nulls.Faddy(1, 0), 0.7), (nulls.Limit(), 0.6), (nulls.Faddy(0.3, 1), 1.8)]
METHODS = ["weighted", "fitted odds", "uniform", "bootstrap"]


class Case(NamedTuple):
    name: str
    draw: Callable[[], np.ndarray]
    link: nulls.Link | None = None  # The true one, if the matrices come from a null model.


def null_case(rng, shape, link, spread, *, mean=-1.0, skewed=False) -> Case:
    effects = [rng.exponential(size=n) - 1 if skewed else rng.normal(size=n) for n in shape]
    truth = link.probability(np.exp(mean + spread * (effects[0] + effects[1][:, None])))
    name = f"{shape[0]} × {shape[1]}, {link}{', skewed' if skewed else ''}{', sparse' if mean < -1 else ''}"
    return Case(name, lambda: rng.random(truth.shape) < truth, link)


def logit_matrix(rng, shape, added) -> np.ndarray:
    """Power depends greatly on the effects, so here they are drawn afresh for each matrix."""
    log_odds = -1 + rng.normal(size=shape[0]) + rng.normal(size=(shape[1], 1)) + added
    return rng.random(log_odds.shape) < expit(log_odds)


def guilds(rng, shape, strength) -> np.ndarray:
    """Half the species prefer one half of the sites, and the rest the other half."""
    return logit_matrix(rng, shape, 2 * strength * (-1.0) ** np.indices(shape[::-1]).sum(axis=0))


def gradient(rng, shape, strength) -> np.ndarray:
    """Species respond to a hidden covariate, each with a slope of its own."""
    return logit_matrix(rng, shape, 3 * strength * rng.normal(size=(shape[1], 1)) * rng.normal(size=shape[0]))


def exclusion(rng, shape, strength) -> np.ndarray:
    """Species come in pairs. Where both arrive, one may be lost."""
    matrix = logit_matrix(rng, shape, 1)
    for first in range(0, shape[0] - 1, 2):
        met = np.flatnonzero(matrix[:, first] & matrix[:, first + 1] & (rng.random(shape[1]) < strength))
        matrix[met, first + rng.integers(2, size=len(met))] = False
    return matrix


def opposites(rng, shape, strength) -> np.ndarray:
    """At a share of the sites, two species are each present just where another is absent."""
    matrix, chosen = logit_matrix(rng, shape, 0), rng.random(shape[1]) < strength
    matrix[chosen, :2] = ~matrix[chosen, 2:4]
    return matrix


def planted_case(rng, shape, plant) -> Case:
    """Segregation of the strength at which curveball finds 80% with the C-score, set on other matrices."""

    def found(strength):
        matrix = plant(rng, shape, strength)
        options = {"method": "uniform", "alternative": "greater", "n_resamples": 399, "seed": rng}
        return nulls.monte_carlo_test(matrix, **options).pvalue <= 0.05

    strength = 0.6
    for step in range(2000):  # Robbins and Monro's search.
        strength += 2.5 * (0.8 - found(strength)) / (step + 40)
    name = f"{shape[0]} × {shape[1]}, {plant.__name__} at {strength:.2f}"
    return Case(name, lambda: plant(rng, shape, strength))


def cases(study: str, rng: np.random.Generator) -> Iterator[Case]:
    for shape in [(250, 450)] if study in ("large", "skewed", "inside") else SHAPES:
        if study == "power":
            yield from (planted_case(rng, shape, plant) for plant in (guilds, gradient, exclusion, opposites))
        if study in ("size", "large", "fdr"):
            yield from (null_case(rng, shape, link, spread) for link, spread in LINKS)
        if study in ("strain", "large"):
            yield null_case(rng, shape, nulls.Faddy(0.2, 0.6), 1.0)
        if study == "inside":
            for spread in 1.0, 2.0:
                case = null_case(rng, shape, nulls.Faddy(0.2, 0.6), spread)
                yield case._replace(name=f"{case.name}, spread {spread:g}")
        if study in ("strain", "skewed"):
            yield null_case(rng, shape, nulls.Faddy(1, 0), 0.7, skewed=True)
            yield null_case(rng, shape, nulls.Faddy(0.3, 1), 1.8, skewed=True)
        if study == "strain":
            yield null_case(rng, shape, nulls.Faddy(20, -8), 0.7)
            yield null_case(rng, shape, nulls.Limit(), 0.8, mean=-3.0)


def test_matrix(matrix, methods, n_resamples, rng) -> Iterator[dict]:
    table = pd.DataFrame(matrix.astype(float))
    best = nulls.fit(table) if {"fitted odds", "bootstrap"} & set(methods) else None
    for method in methods:
        resampler = Resampler(
            table,
            method="weighted" if method == "fitted odds" else method,
            null=best if method in ("fitted odds", "bootstrap") else None,
            n_resamples=n_resamples,
            seed=rng,
        )
        statistics = SELF_CONTAINED | {"squared_deviations": resampler.squared_deviations()}
        if method != "bootstrap":
            del statistics["variance_ratio"]

        def measure(stack, statistics=statistics):
            return np.column_stack([statistic(stack, len(matrix)) for statistic in statistics.values()])

        tally = Tally(measure(resampler.observed)[0])
        for stack in resampler.stacks():
            tally.add(measure(stack))
        columns = tally.pvalue("greater") <= 0.05, tally.pvalue("less") <= 0.05, ~(abs(tally.effect_size) > 2)
        for name, upper, lower, within in zip(statistics, *columns, strict=True):
            yield {"method": method, "statistic": name, "upper": upper, "lower": lower, "within ±2": within}


def discoveries(matrix, methods, n_resamples, rng) -> Iterator[dict]:
    """Every discovery is false, so the false discovery rate is the share of matrices with any."""
    for test in nulls.pair_tests, nulls.species_tests:
        found = test(matrix, n_resamples=n_resamples, seed=rng, progress=False).significant.any()
        yield {"method": "weighted", "statistic": test.__name__, "any discovery": found}


def main() -> None:
    defaults = {
        "size": (1000, 399),
        "power": (500, 399),
        "strain": (250, 399),
        "large": (50, 99),
        "skewed": (200, 99),
        "inside": (150, 99),
        "fdr": (25, 9999),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=defaults)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--matrices", type=int)
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    arguments = parser.parse_args()
    study, rng = arguments.study, np.random.default_rng(arguments.seed)
    methods = arguments.methods or (METHODS if study in ("size", "power") else METHODS[:1])
    matrices, n_resamples = defaults[study]
    matrices = arguments.matrices or matrices
    run = discoveries if study == "fdr" else test_matrix

    warnings.simplefilter("ignore", UserWarning)
    print(f"Percent of {matrices:,} matrices a case, with {n_resamples:,} null matrices each", flush=True)
    rates = {}
    for name, draw, _ in cases(study, rng):
        rows = pd.DataFrame(row for _ in range(matrices) for row in run(draw(), methods, n_resamples, rng))
        rates[name] = 100 * rows.groupby(["method", "statistic"], sort=False).mean()
        print(f"\n{name}\n{rates[name].round(1).to_string()}", flush=True)
    summary = pd.concat(rates).groupby(["method", "statistic"], sort=False).agg(["min", "max"])
    print(f"\nOver all cases\n{summary.round(1).to_string()}")


if __name__ == "__main__":
    main()
