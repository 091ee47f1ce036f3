"""Arrays that are too large for memory, each in a temporary file that goes when the array or process does.

The file is read and not mapped, so that it counts against no limit on memory or on addresses.
"""

import math
import os
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import psutil

from jsdm.errors import InputError
from jsdm.memory import free_memory, require_memory

_MOST_BYTES, _SHARE = 500_000_000, 1 / 8  # of the free memory: the most that an array may take there
_SMALL = 2**24  # bytes that are not worth asking how much memory is free
_SKIPPED, _LONGEST_READ = 2**16, 2**30  # bytes: it is quicker to read so many unwanted than to read again
_IN_MEMORY = ("tmpfs", "ramfs")


def too_large(n_bytes: int) -> bool:
    """Whether an array of this size belongs on disk."""
    return n_bytes > _MOST_BYTES or (n_bytes > _SMALL and n_bytes > _SHARE * free_memory()[0])


class DiskArray:
    """An array that is indexed as NumPy's are, except that lists of positions select each on its own axis."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._strides = [self.dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._file, self._lock = _temporary_file(shape[0] * self._strides[0]), threading.Lock()
        weakref.finalize(self, self._file.close)

    def __setitem__(self, key: tuple[int | slice, ...], values: np.ndarray) -> None:
        """Write adjacent values: `key` is whole numbers, of which the last may be a slice with a start."""
        first = [each.start if isinstance(each, slice) else each for each in key]
        with self._lock:
            self._file.seek(sum(at * stride for at, stride in zip(first, self._strides, strict=False)))
            self._file.write(np.ascontiguousarray(values, self.dtype).data)
            self._file.flush()

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (len(self.shape) - len(key))
        chosen = [np.arange(size)[each] for size, each in zip(self.shape, key, strict=True)]
        if (n_bytes := self.dtype.itemsize * math.prod(map(np.size, chosen))) > _MOST_BYTES:
            require_memory(n_bytes, "draws that are kept on disk, all at once", "Use fit.thin().")
        found = np.empty([np.size(each) for each in chosen], self.dtype)
        if found.size:
            self._gather([np.atleast_1d(each) for each in chosen], found)
        return found.reshape([len(each) for each in chosen if np.ndim(each)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, _: dict) -> Self:
        return self  # it is written once, before anything shares it

    def __reduce__(self) -> tuple:
        return _holding, (self[:],)

    def _gather(self, chosen: list[np.ndarray], found: np.ndarray) -> None:
        """Read along the first axis from which little is skipped, once for each entry of those before it."""
        for axis, (positions, stride) in enumerate(zip(chosen, self._strides, strict=True)):
            low, length = positions.min(), np.ptp(positions) + 1
            skipped = length * stride - len(positions) * found.strides[axis]
            if stride <= 64 or (skipped <= _SKIPPED and length * stride <= _LONGEST_READ):
                break
        span, within = np.empty((length, *self.shape[axis + 1 :]), self.dtype), [positions - low]
        within += chosen[axis + 1 :]
        whole = all(map(np.array_equal, within, map(np.arange, span.shape)))
        starts = sum(np.ix_(*map(np.multiply, chosen[:axis], self._strides)), low * stride)
        for part, start in zip(found.reshape(-1, *found.shape[axis:]), np.ravel(starts), strict=True):
            self._read(int(start), part if whole else span)
            if not whole:
                part[...] = span[np.ix_(*within)]

    def _read(self, start: int, into: np.ndarray) -> None:
        if hasattr(os, "preadv"):  # forked processes share a file's position, which no lock would guard
            count = os.preadv(self._file.fileno(), [into.data], start)
        else:
            with self._lock:
                self._file.seek(start)
                count = self._file.readinto(into.data)  # type: ignore[attr-defined]
        if count != into.nbytes:
            raise OSError("A temporary file of draws could not be read to its end.")


def _holding(values: np.ndarray) -> DiskArray:
    array = DiskArray(values.shape, values.dtype)
    array[0,] = values
    return array


def _temporary_file(n_bytes: int) -> IO[bytes]:
    """A file of this size, in the first of the usual folders that is on a disk and has room."""
    for folder in _folders():
        if os.access(folder, os.W_OK) and _on_disk(folder) and shutil.disk_usage(folder).free > n_bytes:
            file = tempfile.TemporaryFile(prefix="jsdm-", dir=folder)  # noqa: SIM115
            try:
                file.truncate(n_bytes)
                # Taken now, so that a disk that fills days later cannot stop a run.
                if n_bytes and hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, n_bytes)
            except OSError:  # such as a quota
                file.close()
            else:
                return file
    raise InputError(
        f"Draws that are too large for memory need {n_bytes / 1e9:,.1f} GB on disk, and no temporary folder "
        "has that much. Before starting Python, set the environment variable TMPDIR to a folder that has. "
        "Or keep fewer draws."
    )


def _folders() -> list[Path]:
    """Many Linux systems keep /tmp in memory, and mean /var/tmp for large files."""
    return [Path(tempfile.gettempdir()), Path("/var/tmp"), Path(os.path.expanduser("~"))]


def _on_disk(folder: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    folder = folder.resolve()
    return next((kinds[each] for each in (folder, *folder.parents) if each in kinds), "") not in _IN_MEMORY
