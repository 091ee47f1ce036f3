"""The priors of the coefficients. Each effect carries its own."""

from dataclasses import dataclass, fields
from numbers import Integral, Real

import numpy as np

from jsdm.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Priors for the coefficients of standardised terms, on the probit scale.

    For each term, the species' coefficients are normal around a community mean, with a spread that is
    learnt too. A spread is log-normal, because species never respond exactly alike.

    Parameters
    ----------
    mean_sd : float
        The standard deviation of the normal prior, centred on 0, of each community mean.
    intercept_spread, slope_spread : float
        The prior median of the spread between species, for the intercept and for every other term.
    intercept_spread_log_sd, slope_spread_log_sd : float
        The prior standard deviation of the log of each.
    """

    mean_sd: float = 2.0
    intercept_spread: float = 1.0
    intercept_spread_log_sd: float = 0.4
    slope_spread: float = 0.5
    slope_spread_log_sd: float = 0.75

    def __post_init__(self) -> None:
        for setting in fields(self):
            require_positive(setting.name, getattr(self, setting.name))

    def describe(self) -> list[str]:
        """The priors, a line each."""
        return [
            "coefficient ~ Normal(community mean, spread), for each species and standardised term",
            f"community mean ~ Normal(0, {self.mean_sd:g})",
            f"spread of intercepts ~ LogNormal(log {self.intercept_spread:g}, {self.intercept_spread_log_sd:g})",
            f"spread of slopes ~ LogNormal(log {self.slope_spread:g}, {self.slope_spread_log_sd:g})",
        ]


def require_positive(name: str, value: object) -> None:
    """Refuse all but a positive, finite number."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name}= must be a positive number, not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: int = 10**9) -> None:
    """Refuse all but a whole number within limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name}= must be a whole number from {least} to {most:,}, not {value!r}.")
