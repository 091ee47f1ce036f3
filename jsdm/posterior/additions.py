"""Draws that are added to the end of a saved fit, which changes no byte that was there.

An addition has two counts, of its draws and of the bytes of the sampler's state. Then come the draws of each
variable (draw, chain, ...), that state as NetCDF, and a checksum, which also covers the checksum before it.
One that a crash cut short fails its checksum, and the file then reads as it did before.
"""

import io
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xarray as xr

from jsdm.files import netcdf_image
from jsdm.posterior.checksums import CHECKSUM_SIZE, checksum, end_with_checksum, stated_checksum
from jsdm.posterior.draw_arrays import DrawArray, a_few_at_a_time, put, runs_of_draws

_GROUPS = ("posterior", "sample_stats", "variables")
_COUNTS = struct.Struct("<QQ")


class Addition(NamedTuple):
    """Where one lies in its file."""

    start: int
    """Of its draws."""
    n_draws: int
    state: slice


def drawn(tree: xr.DataTree) -> dict[tuple[str, str], xr.Variable]:
    """The variables that grow with each draw, by group and name, in the order of an addition."""
    return {
        (group, name): tree[group].variables[name]
        for group in _GROUPS
        if group in tree.children
        for name in sorted(map(str, tree[group].data_vars))
        if tree[group].variables[name].dims[:2] == ("chain", "draw")
    }


def add(path: Path, idata: xr.DataTree, start: int) -> None:
    """Add the draws from `start` on, and the sampler's state, to a file that has those before."""
    state = netcdf_image(xr.DataTree(idata["sampler"].to_dataset()))
    with path.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)
        file.write(_COUNTS.pack(idata["variables"].sizes["draw"] - start, len(state)))
        for variable in drawn(idata).values():
            for _, draws in a_few_at_a_time(variable, start):
                file.write(draws.swapaxes(0, 1).astype(_stored(variable)).tobytes())
        file.write(state)
        end_with_checksum(file, end - CHECKSUM_SIZE)
        file.flush()
        os.fsync(file.fileno())


def sound_additions(file: BinaryIO, end: int, tree: xr.DataTree) -> Iterator[Addition]:
    """Those after the fit `tree`, whose checksum ends at `end`, up to the first that is not whole."""
    one_draw = sum(_stored(each).itemsize * math.prod(_of_draws(each, 1)) for each in drawn(tree).values())
    while file.seek(end) and len(counts := file.read(_COUNTS.size)) == _COUNTS.size:
        n_draws, state_size = _COUNTS.unpack(counts)
        state = end + _COUNTS.size + n_draws * one_draw
        stated = stated_checksum(file, stop := state + state_size)
        if not stated or stated != checksum(file, end - CHECKSUM_SIZE, stop):
            return
        yield Addition(end + _COUNTS.size, n_draws, slice(state, stop))
        end = stop + CHECKSUM_SIZE


def read_draws(
    file: BinaryIO, additions: list[Addition], tree: xr.DataTree, arrays: dict[tuple[str, str], DrawArray]
) -> None:
    """Put the added draws into the `arrays`, after those of the fit `tree`."""
    count, variables = tree["variables"].sizes["draw"], drawn(tree)
    for addition in additions:
        file.seek(addition.start)
        for key, variable in variables.items():
            for run in runs_of_draws(variable, count + addition.n_draws, count):
                draws = np.empty(_of_draws(variable, run.stop - run.start), _stored(variable))
                file.readinto(draws)  # type: ignore[attr-defined]
                put(arrays[key], run.start, draws.swapaxes(0, 1))
        count += addition.n_draws


def read_state(file: BinaryIO, addition: Addition) -> xr.Dataset:
    """The sampler's state after an addition's draws."""
    file.seek(addition.state.start)
    image = io.BytesIO(file.read(addition.state.stop - addition.state.start))
    return xr.load_dataset(image, engine="h5netcdf")


def _stored(variable: xr.Variable) -> np.dtype:
    return variable.dtype.newbyteorder("<")


def _of_draws(variable: xr.Variable, count: int) -> tuple[int, ...]:
    return count, variable.shape[0], *variable.shape[2:]
