"""The file of a saved fit."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import h5netcdf
import numpy as np
import xarray as xr

from jsdm.errors import InputError
from jsdm.files import FIT_ATTRIBUTE, netcdf_image, replacing
from jsdm.model.effects.base import KINDS, Effect, FactorEffect
from jsdm.model.specification import Specification
from jsdm.posterior import additions
from jsdm.posterior.checksums import CHECKSUM_SIZE, checksum, end_with_checksum, stated_checksum
from jsdm.posterior.draw_arrays import a_few_at_a_time, as_variable, belongs_on_disk, copy_into, put, room_for
from jsdm.survey import Survey

# From format 2 a checksum follows the NetCDF, and from format 3 `additions` may follow that. NetCDF readers
# pass over both.
FORMAT = 4
DOUBTFUL_PAIRS = "doubtful_pairs"
"""An attribute from formats 2 and 3: how many of the last lone pairs had a prior that jsdm no longer has."""
_OWN_ATTRIBUTES = (FIT_ATTRIBUTE, "jsdm_version", "jsdm_model")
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
    large = _large(tree)
    for group, name in large:
        del tree[group][name]
    with replacing(path, is_fit=True) as partial:
        partial.write_bytes(netcdf_image(tree))
        if large:
            _write_large(partial, large)
        with partial.open("r+b") as file:
            end_with_checksum(file)


def _large(tree: xr.DataTree) -> dict[tuple[str, str], xr.Variable]:
    return {
        key: each for key, each in additions.drawn(tree).items() if belongs_on_disk(each.dims, each.nbytes)
    }


def _write_large(path: Path, variables: dict[tuple[str, str], xr.Variable]) -> None:
    """Add these to a NetCDF file, a few draws at a time."""
    with _QuietFile(path, "r+") as file, h5netcdf.File(file, "r+") as netcdf:
        for (group, name), variable in variables.items():
            dimensions = netcdf[group].dimensions
            dimensions.update({dim: size for dim, size in variable.sizes.items() if dim not in dimensions})
            target = netcdf[group].create_variable(name, variable.dims, variable.dtype)
            target.attrs.update(variable.attrs)
            for start, draws in a_few_at_a_time(variable):
                put(target, start, draws)
                file.raise_failure()


class _QuietFile(io.FileIO):
    """A file that keeps a failure to itself until asked or closed. HDF5 crashes when it is told of one."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        with self._quietly():
            while left:
                left = left[super().write(left) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._quietly():
            super().truncate(size)
        return size or 0

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def __exit__(self, *_: object) -> None:
        self.close()
        self.raise_failure()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = self._failure or error


def read(path: str | PathLike) -> tuple[Specification, xr.DataTree]:
    """Read what `write` wrote."""
    name = repr(str(path))
    try:
        # Opened once, since a run may replace its checkpoint at any moment.
        with Path(path).expanduser().open("rb") as file:
            end = _verify(file, name)
            with xr.open_datatree(file, engine="h5netcdf", cache=False) as lazy:
                found = lazy.attrs.get(FIT_ATTRIBUTE)
                if found is None:
                    raise InputError(f"{name} is a NetCDF file, but not a fit that jsdm saved.")
                if found > FORMAT:
                    raise InputError(
                        f"{name} has format {found}, and this jsdm reads up to {FORMAT}. Upgrade jsdm."
                    )
                tree = _loaded(lazy, file, list(additions.sound_additions(file, end, lazy)) if end else [])
        survey = Survey.from_datatree(tree.children["survey"])
        settings = json.loads(tree.attrs["jsdm_model"])
        if doubtful := sum(effect.get("doubtful", 0) for effect in settings["effects"]):
            tree.attrs[DOUBTFUL_PAIRS] = doubtful
        settings = _from_format_1(settings) if found == 1 else settings
        settings = _from_format_2(settings) if found <= 2 else settings
        settings = _from_format_3(settings) if found <= 3 else settings
        specification = Specification.restore(survey, tree["layout"].to_dataset(), settings)
    except FileNotFoundError:
        raise InputError(f"There is no file {name}.") from None
    except (InputError, PermissionError):
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a saved fit, or is cut short or damaged: {error}") from None
    if found > 1 and not end:
        raise InputError(
            f"{name} has lost its checksum: it is damaged, or another program has changed it. {_REMEDY}"
        )
    idata = _with_sites(tree.drop_nodes(["survey", "layout"]), survey.occurrences.index)
    idata.attrs = {key: value for key, value in tree.attrs.items() if key not in _OWN_ATTRIBUTES}
    return specification, idata


def _loaded(lazy: xr.DataTree, file: BinaryIO, added: list[additions.Addition]) -> xr.DataTree:
    """The tree with the added draws. Large ones are copied too, so that a fit never depends on its file."""
    copied = additions.drawn(lazy) if added else _large(lazy)
    groups = {node.path: node.to_dataset(inherit=False) for node in lazy.subtree}
    arrays, more = {}, sum(addition.n_draws for addition in added)
    for (group, name), variable in copied.items():
        chains, count, *rest = variable.shape
        arrays[group, name] = room_for(variable.dims, (chains, count + more, *rest), variable.dtype)
        copy_into(arrays[group, name], variable)
        groups[f"/{group}"] = groups[f"/{group}"].drop_vars([name, *["draw"] * bool(added)], errors="ignore")
    groups = {path: data.load() for path, data in groups.items()}
    if added:
        additions.read_draws(file, added, lazy, arrays)
        groups["/sampler"] = additions.read_state(file, added[-1])
    for (group, name), array in arrays.items():
        data, variable = groups[f"/{group}"], copied[group, name]
        data[name] = as_variable(variable.dims, array, variable.attrs)
        if added:
            data.coords["draw"] = np.arange(array.shape[1])
    return xr.DataTree.from_dict(groups)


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


def _from_format_3(settings: dict) -> dict:
    """The same model in today's settings. It had no weak pairs. Its doubtful pairs had own factors."""
    effects = [
        {name: value for name, value in effect.items() if name != "doubtful"}
        | ({"weak_pairs": False} if effect["kind"] == "Local" else {})
        for effect in settings["effects"]
    ]
    return settings | {"effects": effects}


def _verify(file: BinaryIO, name: str) -> int | None:
    """Refuse a file that does not match its checksum, before HDF5 reads it. Returns where any ends."""
    # An HDF5 file states its length, at a place that depends on the version in its ninth byte.
    start = file.read(48)
    length = int.from_bytes(start[40:48] if start[8:9] == b"\0" else start[28:36], "little")
    stated = stated_checksum(file, length)
    if stated and stated != checksum(file, 0, length):
        raise InputError(f"{name} is damaged: it does not match its checksum. {_REMEDY}")
    file.seek(0)
    return length + CHECKSUM_SIZE if stated else None


def _with_sites(tree: xr.DataTree, sites: object) -> xr.DataTree:
    return tree.map_over_datasets(
        lambda data: data.assign_coords(site=sites) if "site" in data.dims else data
    )
