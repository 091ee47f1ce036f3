"""Probabilities of presence given the presence or absence of other species at the same site."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed, require_known
from jsdm.kernels.conditioning import condition
from jsdm.posterior.latent import Block, Which
from jsdm.survey import Survey

type Observed = pd.DataFrame | pd.Series | Mapping[str, Any] | Iterable[str] | str
"""Records by species and site, or the names of species whose records the grid or the survey holds."""

_DRAWS_AT_ONCE = 128  # few enough for a site's covariances to stay in the processor's cache


def observed_species(observed: Observed, survey: Survey) -> list[str]:
    """The species that `observed` has records of."""
    if (
        isinstance(observed, np.ndarray)
        and observed.dtype.kind in "biuf"
        or not isinstance(observed, Iterable)
    ):
        raise InputError("observed= must name its species, as in {'Aus bus': 1} or a DataFrame's columns.")
    names = [observed] if isinstance(observed, str) else list(getattr(observed, "keys", lambda: observed)())
    require_known(names, survey.occurrences.columns, "species in observed=")
    if twice := list(pd.Index(names)[pd.Index(names).duplicated()]):
        raise InputError(f"observed= lists {listed(twice)} more than once.")
    return names


def grid_columns(observed: Observed) -> list[str]:
    """The columns of the grid that `read_records` will read."""
    return [] if hasattr(observed, "keys") else [observed] if isinstance(observed, str) else list(observed)


def read_records(observed: Observed, survey: Survey, table: pd.DataFrame | None = None) -> np.ndarray:
    """(row, observed species): 1, 0 or NaN for the rows of `table`, or for the surveyed sites."""
    names, source = observed_species(observed, survey), survey.occurrences if table is None else table
    if missing := [name for name in grid_columns(observed) if name not in source.columns]:
        raise InputError(
            f"The grid has no column of records for {listed(missing)}. "
            f"For one record everywhere, write observed={{{missing[0]!r}: 1}}."
        )
    by_species: Any = observed if hasattr(observed, "keys") else source
    records = np.empty((len(source), len(names)))
    for column, name in zip(records.T, names, strict=True):
        column[:] = _presences(_on_rows(by_species[name], source.index, name), name)
    return records


def _on_rows(values: Any, index: pd.Index, name: str) -> Any:
    """One record for all rows or one for each, matched by label where there are labels."""
    if isinstance(values, pd.Series) and not values.index.equals(index):
        # Readers keep site ids as text, so 7 and "7" are one site.
        labels, wanted = values.index.map(str), index.map(str)
        if labels.has_duplicates:
            raise InputError(
                f"observed= has site {listed(labels[labels.duplicated()].unique())} more than once."
            )
        if len(lacking := wanted[~wanted.isin(labels)]):
            raise InputError(
                f"observed= has no row for site {listed(lacking)}. Give NaN where there is no record."
            )
        return values.iloc[labels.get_indexer(wanted)]
    if np.shape(values) not in ((), index.shape):
        raise InputError(
            f"observed= has records of shape {np.shape(values)} for {name!r}, but there are {len(index):,} sites."
        )
    return values


def _presences(values: Any, name: str) -> np.ndarray:
    try:
        numbers = pd.Series(values).to_numpy(dtype=float, na_value=np.nan) if values is not None else np.nan
    except (TypeError, ValueError) as error:
        raise InputError(f"The records of {name!r} in observed= must be 1, 0 or NaN: {error}.") from None
    if np.any(numbers < 0):
        raise InputError(
            f"The records of {name!r} in observed= must be 1, 0 or NaN, not {np.nanmin(numbers):g}."
        )
    return np.sign(numbers)


def conditional_probabilities(
    block: Block, species: Which, observed: np.ndarray, records: np.ndarray
) -> np.ndarray:
    """(species, row, draw): each one's probability given the records (row, observed) of the *other* species.

    `species` and `observed` are positions in `Latent.species`.
    """
    wanted = np.arange(len(block.latent.species))[species]
    involved, position = np.unique(np.concatenate([wanted, observed]), return_inverse=True)
    signs = np.zeros((len(records), len(involved)))
    signs[:, position[len(wanted) :]] = np.nan_to_num(2 * records - 1)
    prior = (block.mean(involved) / np.sqrt(block.own_variance)).transpose(1, 0, 2)
    variances = block.factor_variance / block.own_variance[:, None]
    variances = np.broadcast_to(variances, (len(records), *variances.shape[1:]))
    result = np.empty((len(wanted), len(records), block.latent.n_draws))
    for start in range(0, block.latent.n_draws, _DRAWS_AT_ONCE):
        part = np.s_[..., start : start + _DRAWS_AT_ONCE]
        inputs = prior[part].copy(), block.latent.loadings[part][involved].copy(), variances[part].copy()
        out = np.empty((len(records), len(wanted), inputs[0].shape[-1]))
        condition(*inputs, signs, position[: len(wanted)], out)
        result[part] = out.transpose(1, 0, 2)
    return result
