"""Draws into means and intervals."""

import numpy as np

STATS = ["mean", "median", "lower", "upper"]
CI_PROB = 0.95


def summarise(draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """The `STATS` of draws along the last axis, which they replace. It sorts `draws` in place.

    The interval has equal tails, interpolated as by `numpy.quantile`. One NaN makes all four NaN.
    """
    stats, last = np.empty((*draws.shape[:-1], len(STATS))), draws.shape[-1] - 1
    stats[..., 0] = draws.mean(-1)
    # NumPy's SIMD sort is several times faster than its selection of several quantiles.
    draws.sort(-1)
    position = last * np.array([0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2])
    below = position.astype(int)
    low, high = draws[..., below], draws[..., np.minimum(below + 1, last)]
    stats[..., 1:] = low + (high - low) * (position - below)
    stats[np.isnan(stats[..., 0])] = np.nan
    return stats
