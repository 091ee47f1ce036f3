"""Work on a run of items, a batch at a time, on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from jsdm.cores import count_cores
from jsdm.progress import progress_bar


def in_batches[T](
    work: Callable[[slice], T],
    count: int,
    size: int,
    description: str,
    *,
    unit: str,
    cores: int | None,
    progress: bool,
) -> list[T]:
    """What `work` gives for each batch of `size` out of `count` items, in order."""
    batches, found = [slice(start, min(start + size, count)) for start in range(0, count, size)], []
    with (
        ThreadPoolExecutor(count_cores(cores)) as pool,
        progress_bar(count, description, unit=unit, show=progress) as bar,
    ):
        for batch, result in zip(batches, pool.map(work, batches), strict=True):
            found.append(result)
            bar.update(batch.stop - batch.start)
    return found
