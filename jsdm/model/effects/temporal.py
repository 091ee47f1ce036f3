"""Factors that vary smoothly in time."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed
from jsdm.model.effects.columns import as_dates, require_name, site_column, successive
from jsdm.model.effects.correlated import CorrelatedEffect
from jsdm.model.effects.fitted import Rows
from jsdm.model.priors import SPECIES_SPREAD
from jsdm.survey import Survey

_FAR = 1_000  # ranges apart, at which two times are independent
_DIGITS = {"%Y%m": 6, "%Y%j": 7, "%Y%m%d": 8, "%d%m%Y": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}


@dataclass(frozen=True)
class Temporal(CorrelatedEffect):
    """Changes over time that all sites share, as Gaussian processes. Times may be unevenly spaced.

    A forecast fades from the last surveyed times towards the average over time. A row whose time is missing
    gets that average.

    Parameters
    ----------
    column : str
        The column of the site table that holds numbers, such as years, or dates.
    factors : int, optional
        How many, each with its own range. By default one for every ten species, and at most two.
    range : (float, float), optional
        The shortest and longest range, in the column's units, or in days for dates. By default a quarter of
        the median gap between surveyed times, and twice the length of the study.
    kernel, neighbours, range_shape, scale, species_spread, factor_spread
        As for `Spatial`.

    Raises
    ------
    InputError
        If a setting is out of range. From `Model`, if the column has gaps, holds neither numbers nor dates,
        or is the same at every site.

    Examples
    --------
    >>> visited = jsdm.datasets.alpine_plants()
    >>> visited.sites["year"] = np.resize(range(2002, 2010), 300)
    >>> model = jsdm.Model(visited, "~ slope", [jsdm.Temporal("year"), jsdm.Local()])
    """

    column: str
    _: KW_ONLY
    factors: int | None = None
    kernel: str = "exponential"
    neighbours: int = 10
    range: tuple[float, float] | None = None
    range_shape: tuple[float, float] = (3.0, 3.0)
    scale: float = 0.5
    species_spread: float = SPECIES_SPREAD

    most_factors = 2
    species_per_factor = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name(self, self.column)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def with_defaults(self, survey: Survey) -> Self:
        # Wider than in space: no Local stands in for independent years, and a trend can outlast a study.
        times = np.unique(self.surveyed(survey))
        if digits := _dates_as_digits(times):
            raise InputError(
                f"{self.column!r} holds numbers such as {times[0]:.0f}, which look like dates and would be "
                f"far apart across a new year. Write them as dates, such as 2020-12-31: "
                f"pd.to_datetime(sites[{self.column!r}].astype(str), format={digits!r}). If they are plain "
                "numbers, subtract the smallest."
            )
        span = float(np.ptp(times))
        bounds = (max(float(np.median(np.diff(times))) / 4, 1e-4 * span), 2 * span)
        default = min(super().with_defaults(survey).factors or 1, len(times) - 1)
        return replace(self, factors=self.factors or default, range=self.range or bounds)

    def describe(self) -> list[str]:
        return [f"over the times in {self.column!r}", *super().describe()]

    def alike_sites(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        return successive(self.surveyed(survey)[:, 0])

    def surveyed(self, survey: Survey) -> np.ndarray:
        times = self._times(survey, site_column(self, survey, self.column))
        if not np.ptp(times):
            raise InputError(f"Every site has the same {self.column!r}, so Temporal explains nothing.")
        return times[:, None]

    def positions(self, survey: Survey, rows: Rows) -> np.ndarray:
        times = self._times(survey, rows.table[self.column])
        if (missing := np.isnan(times)).any():
            # A time that is not known is as good as one far from every other.
            last = times[~missing].max(initial=self.surveyed(survey).max())
            times[missing] = last + _FAR * self._bounds[1] * np.arange(1, missing.sum() + 1)
        return times[:, None]

    def _times(self, survey: Survey, column: pd.Series) -> np.ndarray:
        """Numbers, or days if the survey has dates. NaN where the column is missing."""
        values, first = pd.Index(column.to_numpy()), str(survey.sites[self.column].iloc[0])
        if dated := np.isnan(pd.to_numeric(first, errors="coerce")):
            times = (as_dates(values) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        else:
            times = pd.to_numeric(values, errors="coerce")
        times = np.array(times, float)
        wrong = ~np.isfinite(times) | (values.dtype.kind in ("iuf" if dated else "mM"))
        if (wrong := wrong & values.notna()).any():
            raise InputError(
                f"Temporal needs {self.column!r} to hold either finite numbers throughout or dates such as "
                f"2020-06-01. The first site has {first!r}, and it cannot use "
                f"{listed(values[wrong].unique(), 3)}."
            )
        return np.where(values.notna(), times, np.nan)


def _dates_as_digits(times: np.ndarray) -> str | None:
    """The format in which all these numbers spell dates of 1800 to 2100, as 20201231 does, if any."""
    if (times != times.round()).any():
        return None
    text = pd.Index(np.unique(times).astype(np.int64)).astype("str")
    for form, length in _DIGITS.items():
        if (text.str.len() == length).all():
            years = pd.to_datetime(text, format=form, errors="coerce").year
            if ((years >= 1800) & (years <= 2100)).all():
                return form
    return None
