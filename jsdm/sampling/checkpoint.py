"""The file from which a run can go on."""

from os import PathLike
from pathlib import Path

import xarray as xr

from jsdm.posterior import additions
from jsdm.posterior.fit import Fit


class Checkpoint:
    """A saved fit, to which a run adds its new draws.

    It is saved afresh when earlier draws have been dropped, and when the additions have doubled it. Each has
    the sampler's whole state, so the file would otherwise grow faster than the draws.
    """

    def __init__(self, path: str | PathLike) -> None:
        self._path = Path(path).expanduser()
        self._statistics: xr.Dataset | None = None
        """Of the draws in the file."""
        self._left: tuple[int, int] | None = None
        """The file's identity and size, as it was left."""
        self._fresh_size = 0

    def update(self, fit: Fit) -> None:
        """Make the file that of this fit, which is a later one of the same run."""
        statistics = fit.idata["sample_stats"].to_dataset()
        if fit.cut_short and (count := self._held(statistics)) is not None:
            additions.add(self._path, fit.idata, count)
            self._statistics, self._left = statistics, self._found()
            if self._left[1] < 2 * self._fresh_size:
                return
        fit.save(self._path)
        self._statistics, self._left = statistics, self._found()
        self._fresh_size = self._left[1]

    def _held(self, statistics: xr.Dataset) -> int | None:
        """How many of these draws the file holds. None if it has others, or is not as it was left."""
        if self._statistics is None or not self._path.exists() or self._found() != self._left:
            return None
        count = self._statistics.sizes["draw"]
        return count if statistics.isel(draw=slice(count)).equals(self._statistics) else None

    def _found(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size
