"""The file of a saved fit."""

import json
import os
import zlib
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import xarray as xr

from jsdm.errors import InputError
from jsdm.files import FIT_ATTRIBUTE, netcdf_image, replacing
from jsdm.model.effects.base import KINDS, Effect, FactorEffect
from jsdm.model.specification import Specification
from jsdm.survey import Survey

FORMAT = 3
_OWN_ATTRIBUTES = (FIT_ATTRIBUTE, "jsdm_version", "jsdm_model")
# From format 2, a file ends in this mark and the CRC-32 of all before it, which NetCDF readers pass over.
# HDF5's own checksums would leave out text, and would pass a chunk that is zeroed along with its checksum.
_MARK = b"\njsdm crc32 "
_CHECKSUM_SIZE = len(_MARK) + 8
_BLOCK = 2**20
_REMEDY = "Copy it again from where it was saved, or repeat the fit."


def as_json(settings: object) -> str:
    """Settings as they are saved, in which form tuples and lists are alike."""
    return json.dumps(settings, default=lambda number: number.item())


def write(path: str | PathLike, specification: Specification, idata: xr.DataTree) -> None:
    """Write the draws, with the survey and the model beside them."""
    # NetCDF cannot hold every kind of site label, so the survey keeps the real ones.
    sites = [str(site) for site in specification.survey.occurrences.index]
    tree = _with_sites(idata, sites)
    tree["survey"], tree["layout"] = specification.survey.to_datatree(), xr.DataTree(specification.arrays)
    settings = as_json(specification.settings())
    tree.attrs = idata.attrs | dict(zip(_OWN_ATTRIBUTES, (FORMAT, version("jsdm"), settings), strict=True))
    image = netcdf_image(tree)
    with replacing(path, is_fit=True) as partial, partial.open("wb") as file:
        file.writelines([image, _checksum(zlib.crc32(image))])


def read(path: str | PathLike) -> tuple[Specification, xr.DataTree]:
    """Read what `write` wrote."""
    name = repr(str(path))
    try:
        checked = _verify(Path(path).expanduser(), name)
        with xr.open_datatree(path, engine="h5netcdf") as lazy:
            found = lazy.attrs.get(FIT_ATTRIBUTE)
            if found is None:
                raise InputError(f"{name} is a NetCDF file, but not a fit that jsdm saved.")
            if found > FORMAT:
                raise InputError(
                    f"{name} has format {found}, and this jsdm reads up to {FORMAT}. Upgrade jsdm."
                )
            tree = lazy.load()
        survey = Survey.from_datatree(tree.children["survey"])
        settings = json.loads(tree.attrs["jsdm_model"])
        settings = _from_format_1(settings) if found == 1 else settings
        settings = _from_format_2(settings) if found <= 2 else settings
        specification = Specification.restore(survey, tree["layout"].to_dataset(), settings)
    except FileNotFoundError:
        raise InputError(f"There is no file {name}.") from None
    except (InputError, PermissionError):
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a saved fit, or is cut short or damaged: {error}") from None
    if found > 1 and not checked:
        raise InputError(
            f"{name} has lost its checksum: it is damaged, or another program has changed it. {_REMEDY}"
        )
    idata = _with_sites(tree.drop_nodes(["survey", "layout"]), survey.occurrences.index)
    idata.attrs = {key: value for key, value in tree.attrs.items() if key not in _OWN_ATTRIBUTES}
    return specification, idata


def _from_format_1(settings: dict) -> dict:
    """The same model in today's settings. Its priors were all normal, and no pair had a factor of its own."""
    effects = [
        effect | {"species_spread": 0.0} | ({"own_factors": []} if effect["kind"] == "Local" else {})
        for effect in settings["effects"]
    ]
    priors = settings["priors"] | {"slope_tails": 0.0}
    return settings | {"effects": effects, "priors": priors, "family": {"kind": "Presence"}}


def _from_format_2(settings: dict) -> dict:
    """The same model in today's settings. All of an effect's factors had one scale."""
    effects = [
        effect
        | ({"factor_spread": 0.0} if issubclass(KINDS.get(effect["kind"], Effect), FactorEffect) else {})
        for effect in settings["effects"]
    ]
    return settings | {"effects": effects}


def _checksum(crc: int) -> bytes:
    return b"%s%08x" % (_MARK, crc)


def _verify(path: Path, name: str) -> bool:
    """Refuse a file that does not match its checksum, before HDF5 reads it. Returns whether it has one."""
    with path.open("rb") as file:
        size = file.seek(max(file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE, 0))
        if not (stated := file.read()).startswith(_MARK):
            return False
        file.seek(0)
        crc = 0
        for start in range(0, size, _BLOCK):
            crc = zlib.crc32(file.read(min(_BLOCK, size - start)), crc)
    if stated != _checksum(crc):
        raise InputError(f"{name} is damaged: it does not match its checksum. {_REMEDY}")
    return True


def _with_sites(tree: xr.DataTree, sites: object) -> xr.DataTree:
    return tree.map_over_datasets(
        lambda data: data.assign_coords(site=sites) if "site" in data.dims else data
    )
