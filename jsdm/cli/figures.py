"""Figures that commands write."""

from pathlib import Path
from typing import TYPE_CHECKING

from jsdm.files import replacing

if TYPE_CHECKING:
    import xarray as xr


def save_maps(surface: "xr.Dataset", both: "xr.Dataset", path: Path) -> None:
    """Write one figure of odds-ratio maps, whole or not at all, with no window."""
    import matplotlib.pyplot as plt

    from jsdm import plot

    plt.switch_backend("agg")
    figure = plot.odds_ratio_map(surface, joint=both)[0, 0].figure
    try:
        with replacing(path) as partial:
            figure.savefig(partial, dpi=200)
    finally:
        plt.close(figure)
