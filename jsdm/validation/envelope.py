"""Judging many values at once against their replicates, with one allowance for chance over them all.

Each item is standardised by its own replicates, and held against the most extreme item of each replicate
(Westfall and Young's max-T). That needs no independence between items, and far fewer replicates than items.
"""

from typing import Any

import numpy as np
import xarray as xr

from jsdm.posterior.summary import STATS, summarise

LEVEL = 0.01
"""The p-value at or below which a statistic is flagged."""


def standardised(pooled: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """(item, survey) as z-scores, the real survey first. It is in the pool, so that all are exchangeable.

    `floor` is added to each variance, or one stray record of a rare species would be the most extreme.
    """
    centred = pooled - pooled.mean(1, keepdims=True)
    spread = np.sqrt(np.vecdot(centred, centred) / pooled.shape[1] + floor)
    centred /= np.where(spread > 0, spread, 1)[:, None]
    return centred


def pvalues(distances: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """For each item's distance, the share of the surveys whose most extreme item is as far out."""
    return 1 - np.searchsorted(np.sort(extremes), distances) / len(extremes)


def labelled(
    dim: str, observed: np.ndarray, replicated: np.ndarray, score: np.ndarray, pvalue: np.ndarray, coords: Any
) -> xr.Dataset:
    """The variables that every statistic has."""
    variables = {
        "observed": (dim, observed),
        "replicated": ((dim, "stat"), replicated),
        "score": (dim, score),
        "pvalue": (dim, pvalue),
        "flagged": (dim, pvalue <= LEVEL + 1e-12),
    }
    return xr.Dataset(variables, {**coords, "stat": np.array(STATS, dtype=object)})


def compared(
    values: np.ndarray,
    dim: str,
    labels: Any,
    ci_prob: float,
    *,
    floor: np.ndarray | float = 0.0,
    one_sided: bool = False,
) -> xr.Dataset:
    """A statistic judged, from its `values` (draw, 2, item) for the real survey and the replicate.

    The real survey's value may depend on the draw too, so the two are compared draw by draw.
    """
    observed, replicated = np.array(values.transpose(1, 2, 0), float, order="C")
    scores = standardised(np.pad(replicated - observed, ((0, 0), (1, 0))), floor)
    distances = scores if one_sided else np.abs(scores)
    pvalue = pvalues(distances[:, 0], distances.max(0))
    return labelled(
        dim, observed.mean(1), summarise(replicated, ci_prob), scores[:, 0].copy(), pvalue, {dim: labels}
    )
