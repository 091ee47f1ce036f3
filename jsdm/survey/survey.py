"""A survey: occurrences, and what is known of their sites and species."""

import json
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError, listed
from .coordinates import Coordinates, locate
from .labels import match
from .occurrences import read_occurrences
from .phylogeny import read_phylogeny
from .storage import table_from_dataset, table_to_dataset
from .tables import read_table


class Survey:
    """Occurrences, and what is known of their sites and species."""

    def __init__(
        self,
        occurrences: Any,
        sites: Any = None,
        *,
        coords: Any = None,
        lonlat: Any = None,
        crs: Any = None,
        traits: Any = None,
        tree: Any = None,
        unrelated: bool = False,
        species: Any = None,
        min_presences: int = 0,
        **options: Any,
    ) -> None:
        table = read_occurrences(occurrences, **options)
        table = table if species is None else table[list(species)]
        self.occurrences = table = table.loc[:, table.sum() >= min_presences]
        self.sites = table[[]] if sites is None else _aligned(read_table(sites), table.index)
        self.coordinates = locate(self.sites, coords, lonlat, crs)
        self.traits = None if traits is None else _aligned(read_table(traits, rows="species"), table.columns)
        self.phylogeny = None if tree is None else read_phylogeny(tree, table.columns, unrelated=unrelated)

    def to_datatree(self) -> xr.DataTree:
        """The survey as a tree that NetCDF can hold. `Survey.from_datatree` restores it exactly."""
        cells = self.occurrences.fillna(-1).to_numpy(dtype=np.int8)
        groups = {
            "occurrences": xr.Dataset(
                {"present": (("site", "species"), cells, {"comment": "-1 marks an unsurveyed cell"})},
                coords={
                    "site": np.array([str(site) for site in self.sites.index], dtype=object),
                    "species": self.occurrences.columns.to_numpy(dtype=object),
                },
            ),
            "sites": table_to_dataset(self.sites),
        }
        if self.coordinates is not None:
            groups["sites"].attrs["coordinate_system"] = json.dumps(asdict(self.coordinates))
        if self.traits is not None:
            groups["traits"] = table_to_dataset(self.traits)
        if self.phylogeny is not None:
            groups["phylogeny"] = xr.Dataset({"correlation": (("row", "column"), np.array(self.phylogeny))})
        return xr.DataTree.from_dict(groups)

    @classmethod
    def from_datatree(cls, tree: xr.DataTree) -> Self:
        """Restore a survey from `to_datatree`, without reading or warning again."""
        survey = cls.__new__(cls)
        groups = {name: node.to_dataset(inherit=False) for name, node in tree.children.items()}
        species = pd.Index(tree["occurrences"]["species"].to_numpy(), dtype="str", name="species")
        survey.sites = table_from_dataset(groups["sites"])
        cells = groups["occurrences"]["present"].to_numpy()
        survey.occurrences = pd.DataFrame(np.where(cells < 0, np.nan, cells), survey.sites.index, species)
        survey.coordinates = survey.traits = survey.phylogeny = None
        if system := json.loads(groups["sites"].attrs.get("coordinate_system", "null")):
            survey.coordinates = Coordinates(tuple(system["columns"]), system["spherical"], system["crs"])
        if "traits" in groups:
            survey.traits = table_from_dataset(groups["traits"])
        if "phylogeny" in groups:
            survey.phylogeny = pd.DataFrame(groups["phylogeny"]["correlation"].to_numpy(), species, species)
        return survey


def _aligned(table: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    found = match(labels, table.index)
    if (found < 0).any():
        raise InputError(f"No row for {labels.name} {listed(labels[found < 0])}.")
    return table.iloc[found].set_axis(labels)
