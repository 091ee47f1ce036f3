"""The one progress bar."""

from tqdm import tqdm


def progress_bar(total: int | None, description: str, *, unit: str, show: bool = True) -> tqdm:
    """A bar that appears only once the work has taken a moment.

    It is plain text, which needs no widget extension in a notebook.
    """
    return tqdm(total=total, desc=description, unit=unit, disable=not show, delay=2, mininterval=0.5)
