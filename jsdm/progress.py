"""The one progress bar."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

DELAY = 2.0  # seconds before a bar appears


def progress_bar(total: int | None, description: str, *, unit: str, show: bool = True) -> tqdm:
    """A bar that appears only once the work has taken a moment.

    It is plain text, which needs no widget extension in a notebook.
    """
    return tqdm(total=total, desc=description, unit=unit, disable=not show, delay=DELAY, mininterval=0.5)


@contextmanager
def ticking(description: str, *, show: bool = True) -> Iterator[None]:
    """Show the time passing during work that cannot report its own progress. It can decorate a function."""
    if not show:
        yield
        return
    done = threading.Event()

    def tick(bar: tqdm) -> None:
        while not done.wait(1):
            bar.update()

    with tqdm(desc=description, bar_format="{desc} [{elapsed}]", delay=2 * DELAY) as bar:
        thread = threading.Thread(target=tick, args=(bar,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
