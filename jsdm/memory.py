"""Refusing a result that would not fit, before any work is done."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from jsdm.errors import InputError

_SHARE = 0.8  # of the free memory, that a result may take
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class _CgroupFiles(NamedTuple):
    limit: str
    used: str
    cache: tuple[str, ...]
    """The lines of memory.stat that count cached files, which give way when memory is needed."""


# By controller, which version 2 leaves blank.
_CGROUP_FILES = {
    "": _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _CgroupFiles(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
}


def free_memory() -> tuple[int, str]:
    """The bytes that are free, and the words for any limit that leaves so few."""
    free = psutil.virtual_memory().available, ""
    return min([free, *_left_by_ulimit(), *_left_by_cgroups()]) if sys.platform == "linux" else free


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse to make `what`, such as "9 sites × 4 draws", if it needs more memory than is free."""
    free, where = free_memory()
    if n_bytes > _SHARE * free:
        sizes = f"{n_bytes / 1e9:,.1f} GB, and {max(free, 0) / 1e9:,.1f} GB is free{where}"
        raise InputError(f"The result ({what}) would take {sizes}. {advice}")


def _left_by_ulimit() -> Iterator[tuple[int, str]]:
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken, flag in (psutil.RLIMIT_AS, used.vms, "-v"), (psutil.RLIMIT_DATA, used.data, "-d"):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - taken, f" under ulimit {flag}"


def _left_by_cgroups() -> Iterator[tuple[int, str]]:
    """SLURM sets its limit on a group above the process's own, and Docker on the root that it shows."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        if (files := _CGROUP_FILES.get(controller)) is None:
            continue
        for group in Path(own), *Path(own).parents:
            folder = _CGROUPS / controller / group.relative_to("/")
            # A group with no limit lacks the files, or says "max".
            with contextlib.suppress(OSError, ValueError):
                limit, used = (int((folder / name).read_text()) for name in (files.limit, files.used))
                stat = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                cache = sum(int(stat.get(name, 0)) for name in files.cache)
                yield limit - used + cache, " under the limit of this job or container"
