"""Null models: is there more pattern in a matrix than species' commonness and sites' richness explain?"""

from .distribution import FaddyDistribution
from .fitting import NullFit, fit
from .links import Binomial, Faddy, Limit, Link, NegativeBinomial
from .many import pair_tests, species_tests
from .monte_carlo import MonteCarloResult, monte_carlo_test, statistic
from .profiling import Profile, profile

__all__ = [
    "Binomial",
    "Faddy",
    "FaddyDistribution",
    "Limit",
    "Link",
    "MonteCarloResult",
    "NegativeBinomial",
    "NullFit",
    "Profile",
    "fit",
    "monte_carlo_test",
    "pair_tests",
    "profile",
    "species_tests",
    "statistic",
]
