"""Values of a covariate that would spoil its effect at every other site.

Terms are scaled to unit variance, so one wild value squeezes all the others together, and the slope vanishes.
"""

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed, warn
from jsdm.survey.no_data import no_data_codes

# Shares of a variance. Among the Finnish birds, the capercaillie holds 0.83 of that of body mass.
_NAMED, _REFUSED = 0.5, 0.9
# Under 20 rows, one often holds most of a variance by chance.
_FEW_ROWS, _REFUSED_AMONG_FEW = 20, 0.999
_MOST_WILD = 0.1  # of the rows, that may share one wild value


def refuse_no_data(numbers: pd.DataFrame, row: str, column: str) -> None:
    """Refuse a column of `numbers` that holds a no-data code. `row` and `column` are what to call them."""
    for name, values in numbers.items():
        if len(codes := values[no_data_codes(values.to_numpy())]):
            raise InputError(
                f"{column.capitalize()} {name!r} is {codes.iloc[0]:.8g} for {row} "
                f"{listed(codes.index[codes == codes.iloc[0]])}, which looks like a code for no data. "
                f"Correct it, or leave it out. If it is real, write I({_quoted(name)}) in the formula."
            )


def check_wild_values(
    numbers: pd.DataFrame, terms: np.ndarray, term_covariates: list[frozenset], row: str, column: str
) -> None:
    """Name a value that holds most of the variance of its column and of a term; refuse it if nearly all."""
    named, refused = (_NAMED, _REFUSED) if len(numbers) >= _FEW_ROWS else (_REFUSED_AMONG_FEW,) * 2
    for name, values in numbers.items():
        farthest = values.iloc[(values - values.median()).abs().argmax()]
        wild = (values == farthest).to_numpy()
        if wild.sum() > max(_MOST_WILD * len(wild), 1) or values[~wild].nunique() < 2:
            continue
        own_terms = terms[:, [name in covariates for covariates in term_covariates]]
        share = min(_shares(values.to_numpy(), wild), _shares(own_terms, wild).max())
        if share <= named:
            continue
        message = (
            f"{column.capitalize()} {name!r} is {farthest:.8g} for {row} {listed(values.index[wild])}, and "
            f"{values[~wild].min():.6g} to {values[~wild].max():.6g} for the others. That value holds "
            f"{share:.0%} of its variance, and hides its effect among the rest. Correct it, "
            f"{_transformation(values, farthest)}or write I({_quoted(name)}) to use it as it is."
        )
        if share > refused:
            raise InputError(message)
        warn(message)


def _transformation(values: pd.Series, wild: float) -> str:
    """Advice to use one that is finite at every value and draws the wild one in, if there is one."""
    name = _quoted(values.name)
    if values.min() < 0 or wild < values.median():
        return ""
    return f"use a transformation such as {'log' if values.min() > 0 else 'sqrt'}({name}), "


def _shares(values: np.ndarray, wild: np.ndarray) -> np.ndarray:
    """The share of each column's sum of squares that goes when the `wild` rows are left out."""
    whole, rest = len(values) * values.var(0), (~wild).sum() * values[~wild].var(0)
    return (whole - rest) / np.maximum(whole, np.finfo(float).tiny)


def _quoted(name: object) -> str:
    return str(name) if str(name).isidentifier() else f"`{name}`"
