"""The log probabilities of a species' detections and misses at a site where it is present.

On a visit it is detected with the probability Φ(mean + luck), and all species share the visit's luck, which
is normal with the standard deviation `scale` (draw). Means are (species, visit, draw), and `detections`
(species, visit) are 1, 0 or NaN. Each site's visits run from its entry of `starts` to the next.
"""

import numpy as np
from scipy.special import logsumexp

from jsdm.numerics.normal import normal_log_cdf

_LUCK = np.linspace(-4.2, 4.2, 25)[:, None]  # in standard deviations
_LOG_PRIOR = -0.5 * _LUCK**2 - logsumexp(-0.5 * _LUCK**2)


def by_site(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Sums over each site's visits, which are along the second axis."""
    found = np.zeros((len(values), len(starts) - 1, *values.shape[2:]))
    # Every site's first visit, then its second, and so on. `np.add.reduceat` is slow on a middle axis.
    for nth in range(int((counts := np.diff(starts)).max(initial=0))):
        sites = slice(None) if counts.min() > nth else np.flatnonzero(counts > nth)
        found[:, sites] += values.take(starts[:-1][sites] + nth, axis=1)
    return found


def alone(means: np.ndarray, scale: np.ndarray, detections: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(species, site, draw), of each species' own history, whatever the luck was."""
    signs = np.nan_to_num(2 * detections - 1)[..., None]
    logs = normal_log_cdf(means * (signs / np.sqrt(1 + scale**2)), overwrite=True)
    logs[signs[..., 0] == 0] = 0
    return by_site(logs, starts)


def together(
    means: np.ndarray, scale: np.ndarray, detections: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `alone`, but given what the other species detected at the site say of each visit's luck.

    Also returns what must be added (1, site, draw) to the sum over species to make that of all together,
    which is exact, by quadrature, for the species that were detected. And for the others it returns the
    standard deviation of the log probability over what is left unknown of the luck, for `missed_together`.
    """
    seen = np.repeat(by_site(detections > 0, starts) > 0, np.diff(starts), axis=1) & ~np.isnan(detections)
    (logs, variances), rest = np.zeros((2, *means.shape)), np.empty((1, *means.shape[1:]))
    for visit, (own, known) in enumerate(zip(detections.T, seen.T, strict=True)):
        signs = (2 * own[known] - 1)[:, None, None]
        each = normal_log_cdf(signs * (means[known, visit, None] + scale * _LUCK), overwrite=True)
        joint = each.sum(0) + _LOG_PRIOR
        total = logsumexp(joint, axis=0)
        logs[known, visit] = -np.log(np.exp(joint - total - each).sum(1))
        rest[0, visit] = total - logs[known, visit].sum(0)
        weights, missed = np.exp(joint - total), ~known & (own == 0)
        centre = (weights * _LUCK).sum(0)
        left = scale**2 * (weights * (_LUCK - centre) ** 2).sum(0)
        z = -(means[missed, visit] + scale * centre) / np.sqrt(1 + left)
        logs[missed, visit] = normal_log_cdf(z)
        variances[missed, visit] = left / (1 + left) * np.exp(-z * z - 2 * logs[missed, visit]) / (2 * np.pi)
    return by_site(logs, starts), by_site(rest, starts), np.sqrt(by_site(variances, starts))


def missed_together(scores: np.ndarray, missed: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """(draw): what bad luck adds to a site's log probability by hiding several species, to second order.

    All are (species, draw): the log probability of each record, that of missing the species if it is present,
    and the `sd` of that from `together`, which is 0 for a species that was detected.
    """
    scores, missed = np.maximum(scores, missed), np.minimum(missed, -1e-12)
    present = np.expm1(np.minimum(scores, 0)) / np.expm1(missed) * np.exp(missed - scores)
    return ((present * sd).sum(0) ** 2 - np.square(present * sd).sum(0)) / 2
