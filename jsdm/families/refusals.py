"""Records and efforts that a family of amounts cannot use. Tables are sites by species."""

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed, require_known
from jsdm.survey.reading.community import COVER_CODES

MOST_CLASSES = 20
_MOST_COUNTED, _AMOUNTS = 1e9, (1e-15, 1e15)


def _measured(records: pd.DataFrame, kind: str) -> np.ndarray:
    """The amounts above 0, which must say more than presence does."""
    values = records.to_numpy()
    values = values[(values > 0) & np.isfinite(values)]
    if not (values != 1).any():
        raise InputError(
            f"The records of {listed(records.columns, 3)} are only presences and absences, so they cannot be "
            f"fitted as {kind}. Use family='presence' for them."
        )
    return values


def _refuse(records: pd.DataFrame, bad: pd.DataFrame, fault: str, remedy: str) -> None:
    if (bad := bad & (records > 0) & np.isfinite(records)).any(axis=None):
        site, species = np.argwhere(bad.to_numpy())[0]
        values = [f"{value:g}" for value in np.unique(records.to_numpy()[bad.to_numpy()])]
        raise InputError(
            f"{fault}: {listed(values, 5)}, first for species {records.columns[species]!r} at site "
            f"{str(records.index[site])!r}. {remedy}"
        )


def require_counts(records: pd.DataFrame) -> None:
    """Refuse all but whole numbers."""
    _measured(records, "counts")
    remedy = "Use family='classes' for classes of cover, and family='amounts' for cover, biomass or density."
    _refuse(records, records != np.floor(records), "Counts must be whole numbers, unlike these", remedy)
    _refuse(records, records > _MOST_COUNTED, "These are too large for counts", "Use family='amounts'.")


def amounts(records: pd.DataFrame) -> np.ndarray:
    """The amounts above 0."""
    extreme = (records < _AMOUNTS[0]) | (records > _AMOUNTS[1])
    _refuse(
        records, extreme, "These amounts are too near 0, or too large", "Correct them, or change the unit."
    )
    return _measured(records, "amounts")


def classes(records: pd.DataFrame, stated: tuple[float, ...]) -> tuple[float, ...]:
    """The classes above 0, in order: those `stated`, or else the whole numbers and codes recorded."""
    if stated:
        known = ", ".join(f"{each:g}" for each in stated)
        _refuse(records, ~records.isin(stated), "Unknown classes", f"The classes are {known}.")
        return stated
    remedy = "List the classes, as in family=jsdm.families.Classes([2.5, 15, 37.5]), or use family='amounts'."
    unknown = (records != np.floor(records)) & ~records.isin(list(COVER_CODES.values()))
    _refuse(records, unknown, "Unknown classes, neither whole numbers nor Braun-Blanquet codes", remedy)
    found = np.unique(_measured(records, "classes"))
    if not 2 <= len(found) <= MOST_CLASSES:
        raise InputError(
            f"family='classes' takes 2 to {MOST_CLASSES} classes above 0, not {len(found):,}: "
            f"{listed([f'{each:g}' for each in found], 5)}. Use family='presence', 'counts' or 'amounts'."
        )
    return tuple(found.tolist())


def require_possible(species: str, records: np.ndarray, kind: str, known: tuple[float, ...]) -> None:
    """Refuse records in `observed=` that the species' kind could not give."""
    values = np.unique(records[(records > 0) & np.isfinite(records)])
    if kind == "classes":
        bad, rule = values[~np.isin(values, known)], f"the classes {', '.join(f'{x:g}' for x in known)}"
    else:
        bad, rule = values[(values != np.floor(values)) & (kind == "counts")], "whole numbers"
    if bad.size:
        raise InputError(
            f"The records of {species!r} in observed= must be 0 or {rule}, unlike "
            f"{listed([f'{x:g}' for x in bad], 5)}. For a presence in any amount, give True."
        )


def efforts(sites: pd.DataFrame, column: str) -> pd.Series:
    """The column of efforts, which must all be positive numbers."""
    require_known([column], sites.columns, "column in effort=")
    values = sites[column]
    if values.dtype.kind not in "iuf":
        raise InputError(f"The effort {column!r} must be a number, such as minutes, area or trap nights.")
    if (bad := ~((values > 0) & np.isfinite(values))).any():
        raise InputError(
            f"The effort {column!r} must be above 0, but is {values[bad].iloc[0]:g} at site "
            f"{listed(values.index[bad])}. Correct it, or mark that site's records as unsurveyed."
        )
    return values
