"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it over `path` once the block has ended well.

    The temporary path has the same suffix, for writers that choose a format by it. If the block fails,
    the temporary file is removed and whatever was at `path` stays as it was.
    """
    # Resolved, so that a symbolic link keeps pointing at the new file.
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_netcdf(data: Any, path: str | os.PathLike[str]) -> None:
    """Write an xarray object, whole or not at all."""
    # Built in memory, because HDF5 crashes the interpreter when a disk fills under it. So does Python 3.12
    # if a traceback keeps a view of the buffer, which is why this releases its own and avoids `write_bytes`.
    with data.to_netcdf(engine="h5netcdf") as content, replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
