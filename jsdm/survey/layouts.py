"""The two layouts of a community table, wide and long, each brought to amounts by site and species."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..errors import InputError, listed, require_known, warn
from .cells import Cells
from .labels import are_row_numbers, match, named_like, row_labels
from .lines import require_within_limits
from .strays import is_text, refuse_marks, refuse_strays, without_totals
from .tables import label_columns, require_labels
from .values import BLANK, NOT_AVAILABLE, UNSURVEYED, read_amounts

_VALUE_NAMES = (
    r"(?i)(individual|total|percent|pct)?[ _.]?(counts?|abund(ance)?|cover(age)?|value|n|number|individuals|"
    r"biomass|density|presence|present|pa|detected|occurrence|(occurrence[ _.]?)?status)"
)


@dataclass(frozen=True)
class Reading:
    """What the user said about a community table."""

    site: list[str]
    species_column: str | None
    species: list[str]
    species_in: str | None
    value: str | None
    covariates: list[str]
    drop: list[str]
    marks: dict[str, float]
    missing: str | None
    decimal: str | None
    site_table: Cells | None


@dataclass(frozen=True)
class Community:
    """A community table as understood."""

    table: pd.DataFrame  # Sites by species.
    site_columns: list[str] = field(default_factory=list)  # Where the sites' labels were.
    beside: pd.DataFrame | None = None  # Cells that describe the sites, in the same order.
    labelled: bool = True


def read_layout(cells: Cells, reading: Reading) -> Community:
    """Amounts by site and species, in which the only gaps left are UNSURVEYED."""
    table = cells.table
    names = [reading.species_column] if reading.species_column else named_like(table.columns, "species")
    sites = reading.site or [name for name in named_like(table.columns, "site") if name.lower() != "id"]
    if reading.value is not None or (names and sites and reading.species_in is None):
        return _read_long(cells, reading, sites, names)

    if reading.species_in is not None:
        in_rows = reading.species_in == "rows"
    elif reading.site_table is not None and not (names or sites):
        in_rows = _names_sites(table.columns, cells, reading.site_table)
    else:
        in_rows = bool(names)
    community = _read_wide(cells, reading, in_rows, names[:1] if in_rows else reading.site)
    evident = reading.species_in or names or named_like(table.columns, "site") or reading.site
    if cells.path and not evident and reading.site_table is None:
        n_sites, n_species = community.table.shape
        warn(
            f"Read {n_sites:,} rows as sites and {n_species:,} columns as species. "
            'If the species are the rows, give species_in="rows".'
        )
    return community


def _names_sites(columns: pd.Index, cells: Cells, site_table: Cells) -> bool:
    """Whether the site table's labels are the column names, rather than the row labels."""

    def share(labels: pd.Index) -> float:
        theirs = row_labels(site_table.table, label_columns(site_table, "site", labels), "site")
        return (match(labels, theirs.unique()) >= 0).sum() / max(len(labels), len(theirs))

    return share(columns[1:]) > max(0.5, share(row_labels(cells.table, cells.table.columns[:1], "site")))


def _read_wide(cells: Cells, reading: Reading, in_rows: bool, label: list[str]) -> Community:
    rows, columns = ("species", "site") if in_rows else ("site", "species")
    table, site_table = cells.table, reading.site_table
    require_known(label, table.columns, f"column of {rows} labels")
    aside = [] if in_rows else [name for name in reading.covariates if name in table]
    rest = table.drop(columns=["", *cells.own_labels, *label, *aside, *reading.drop], errors="ignore")
    amounts = pd.DataFrame(
        read_amounts(rest, reading.marks, reading.decimal), columns=rest.columns, copy=False
    )
    text = [name for name in rest.columns[amounts.isna().any()] if is_text(rest[name], amounts[name])]
    label = label or _evident_labels(cells, rows, text, site_table)

    body = rest.columns.difference(label, sort=False)
    if reading.species and not in_rows:
        body = pick_species(body, reading.species)
    elif in_rows and reading.species_column and (others := body.intersection(text)).size:
        warn(f"Left out {listed(others)}, which hold text and are not sites.")
        body = body.difference(others, sort=False)
    elif (
        site_table is not None and not in_rows and (both := body.intersection(site_table.table.columns)).size
    ):
        if len(both) < len(body):
            warn(f"{listed(both)} are also in the site table, so they were not read as species.")
            body = body.difference(both, sort=False)
    if (text_left := body.intersection(text)).size:
        remedy = "the column of names" if in_rows else "the species"
        raise InputError(
            f"Columns {listed(text_left)} hold text, such as {str(rest[text_left[0]].iloc[0])[:60]!r}. Give "
            f"{remedy} as species=, the labels of sites as site=, or set columns aside with covariates= or drop=."
        )

    labels = row_labels(table, label, rows) if label else pd.RangeIndex(len(table), name=rows)
    require_known(
        reading.drop, [*table.columns, *labels.astype("str"), *_site_table_names(reading)], "name in drop="
    )
    kept = ~labels.astype("str").isin(reading.drop)
    amounts = amounts[body].set_axis(labels).rename_axis(columns=columns)
    amounts = without_totals(amounts if kept.all() else amounts[kept])
    require_labels(amounts.index)
    position = labels.get_indexer_for(amounts.index)
    if not reading.species:
        refuse_strays(amounts, unlabelled=not label)
    unknown = amounts.isna().to_numpy()
    if unknown.any():
        row, column = unknown.nonzero()
        marks = rest[amounts.columns].iloc[position].to_numpy(dtype=object)[unknown]
        refuse_marks(
            marks, f"{rows} {str(amounts.index[row[0]])!r}, {columns} {amounts.columns[column[0]]!r}"
        )

    amounts = pd.DataFrame(_fill_gaps(amounts.to_numpy(), reading.missing), amounts.index, amounts.columns)
    if in_rows:
        return Community(amounts.T)
    beside = table[[*(label if len(label) > 1 else []), *(name for name in aside if name not in label)]]
    return Community(amounts, label, beside.iloc[position], labelled=bool(label))


def _site_table_names(reading: Reading) -> list[str]:
    """All that drop= could mean in the site table."""
    if reading.site_table is None or not reading.drop:
        return []
    table = reading.site_table.table
    return [*table.columns, *(name for name in reading.drop if (table.astype("str") == name).any(axis=None))]


def _evident_labels(cells: Cells, what: str, text: list[str], site_table: Cells | None) -> list[str]:
    table, own = cells.table, list(cells.own_labels)
    if own and not are_row_numbers(table, own):
        return own
    named = named_like(table.columns, what)
    if site_table is not None and what == "site":
        # The tables' shared first column is what joins them, whatever it is called.
        firsts = [t.columns.drop("", errors="ignore")[:1].tolist() for t in (table, site_table.table)]
        named += [n for n in firsts[0] if firsts[0] == firsts[1] and table[n].is_unique and n.lower() != "x"]
    if named:
        return [next((name for name in named if table[name].is_unique), named[0])]
    unique = [name for name in text if table[name].is_unique]
    if len(unique) > 1:
        raise InputError(f"Any of {listed(unique)} could label the rows. Choose one with {what}=.")
    return unique or own or [name for name in text[:1] if name == table.columns[0]]


def _read_long(cells: Cells, reading: Reading, sites: list[str], names: list[str]) -> Community:
    table = cells.table
    if not names or not sites or (len(sites) > 1 and not reading.site):
        raise InputError(
            f"This is read as one record a row, but which of {listed(table.columns.drop('', errors='ignore'))} "
            "hold the site and the species is not evident. Give site= and species=."
        )
    site, species = row_labels(table, sites, "site"), row_labels(table, names[:1], "species").astype("str")
    require_known(
        reading.drop,
        {*table.columns, *site.astype("str"), *species, *_site_table_names(reading)},
        "name in drop=",
    )
    kept = ~(site.astype("str").isin(reading.drop) | species.isin(reading.drop))
    table, site, species = table[kept], site[kept], species[kept]
    aside = [name for name in reading.covariates if name in table and name not in sites]
    rest = table.drop(columns=["", *sites, *names, *aside, *reading.drop], errors="ignore")
    value = _value_column(rest, reading)

    amounts = (
        read_amounts(table[[value]], reading.marks, reading.decimal)[:, 0] if value else 1.0 * (species != "")
    )
    if (unknown := np.isnan(amounts)).any():
        where = f"site {str(site[unknown][0])!r}, species {species[unknown][0]!r}"
        refuse_marks(table[value].to_numpy(dtype=object)[unknown], where)
    # A row without a species only says that its site was visited.
    records = species != ""
    if (nameless := ~records & (amounts > 0)).any():
        raise InputError(
            f"A record at site {str(site[nameless][0])!r} has no species. Name it, or give drop=''."
        )
    row, site_labels = pd.factorize(site)
    column, species_labels = pd.factorize(species[records])
    require_within_limits(len(site_labels), len(species_labels))
    matrix = _merge_records(
        row[records],
        column,
        _fill_gaps(amounts[records], reading.missing),
        (len(site_labels), len(species_labels)),
    )
    wide = without_totals(pd.DataFrame(matrix, site_labels.rename("site"), species_labels.rename("species")))
    require_labels(wide.index)

    beside = table[[*(sites if len(sites) > 1 else []), *aside]].set_axis(site)
    for name in aside:
        if (varying := beside[name].groupby(row).nunique().to_numpy() > 1).any():
            raise InputError(
                f"Column {name!r} has several values at site {str(site_labels[varying][0])!r}. If these are "
                "separate visits, give site= the columns that keep them apart."
            )
    return Community(wide, sites, beside.groupby(level=0, sort=False).first().reindex(wide.index))


def _value_column(rest: pd.DataFrame, reading: Reading) -> str | None:
    """The column that says how much was found, or None if every record is a presence."""
    if reading.value == "none":
        return None
    if reading.value is not None:
        require_known([reading.value], rest.columns, "column in value=")
        return reading.value
    named = rest.columns[rest.columns.str.fullmatch(_VALUE_NAMES)]
    if len(named) == 1:
        return named[0]
    # Which column it is matters only if one could mark an absence.
    amounts = read_amounts(rest, reading.marks, reading.decimal)
    doubtful = named.union(rest.columns[(amounts == 0).any(axis=0)], sort=False)
    if len(doubtful):
        raise InputError(
            f"Any of {listed(doubtful)} could say whether a record is a presence. Give the column of counts "
            'or cover as value=, or value="none" if every record is one.'
        )
    return None


def _merge_records(
    row: np.ndarray, column: np.ndarray, amounts: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Records as a matrix. A pair is absent if unlisted, and unsurveyed only if all its records are."""
    cell = np.ravel_multi_index((row, column), shape) if len(row) else row
    if repeats := len(cell) - len(pd.unique(cell)):
        warn(
            f"Merged {repeats:,} records that repeat a site and species: present if any record is. "
            "To keep visits apart, give site= several columns."
        )
    matrix = np.zeros(shape[0] * shape[1])
    surveyed = amounts >= 0
    matrix[cell[~surveyed]] = UNSURVEYED
    matrix[cell[surveyed]] = 0
    np.add.at(matrix, cell[surveyed], amounts[surveyed])
    return matrix.reshape(shape)


def _fill_gaps(amounts: np.ndarray, missing: str | None) -> np.ndarray:
    """Settle blanks and NA. `missing` speaks of the blanks, or of NA where there are no blanks."""
    blank, na = amounts == BLANK, amounts == NOT_AVAILABLE
    if missing is None and (blank.any() or na.any()):
        zeros, listed_only = (amounts == 0).any(), amounts.ndim == 1
        choices = (
            'missing="absent" or missing="unsurveyed"' + listed_only * ', or missing="present" if uncounted'
        )
        if blank.any() and (zeros or listed_only):
            raise InputError(
                f"{blank.sum():,} cells are blank, which here need not mean absent. Give {choices}."
            )
        if blank.any():
            warn(f"The table has no zeros, so its {blank.sum():,} blank cells were read as absences.")
            missing = "absent"
        elif not zeros:
            raise InputError(
                f"The table has no absences, only presences and {na.sum():,} NA. Give {choices}."
            )
    meaning = {"absent": 0.0, "present": 1.0}.get(missing or "", UNSURVEYED)
    return np.where(blank if blank.any() else na, meaning, np.where(na, UNSURVEYED, amounts))


def pick_species(names: pd.Index, wanted: list[str]) -> pd.Index:
    """The names that the user asked for, in the user's order and the table's spelling."""
    wanted = list(dict.fromkeys(wanted))
    found = match(wanted, names)
    require_known([name for name, i in zip(wanted, found, strict=True) if i < 0], list(names), "species")
    return names[found]
