"""The lone pairs and guilds that stand out among the scores of all pairs."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

MOST_SETS, LARGEST_GUILD = 60, 12
ABOVE_NOISE = 1.15
"""Times the largest eigenvalue of noise: beyond that, a pattern in the scores is real."""
LEAST_CORRELATION = 0.25
"""Any misfit stands out among thousands of sites. This is the least that is worth a factor."""
SMOOTH_SET = 0.35
"""The correlation between neighbouring sites from which a set's covariance is spatial."""
WITH_MEMBER, _WITH_GUILD = 2.5, 4.0  # standard errors


class Scores(NamedTuple):
    """(species, species), with 0 on the diagonal: the association that a factor analysis leaves."""

    z: np.ndarray
    correlation: np.ndarray


def find_sets(scores: Scores, rate: float) -> list[list[int]]:
    """Pairs by the step-up rule of Benjamini and Hochberg, each grown into a guild if it has one."""
    z = np.where(np.abs(scores.correlation) > LEAST_CORRELATION, scores.z, 0)
    first, second = np.triu_indices(len(z), 1)
    left, sets = np.abs(z[first, second]), list[list[int]]()
    least = -ndtri(rate * np.minimum(np.arange(1, MOST_SETS + 1) / len(left), 1) / 2)
    kept = 0
    while len(sets) < MOST_SETS and left.max() > least.min():
        best = left.argmax()
        members = _grown(z, int(first[best]), int(second[best]))
        if left[best] > least[len(sets)]:
            # Each further member of a large guild would otherwise bring most of that guild with it again.
            if same := [each for each in sets if len(set(each) & set(members)) > max(len(members) / 2, 2)]:
                members = sorted(set(members).union(*same))
                sets = [each for each in sets if len(each) == 2 or not set(each) <= set(members)]
            kept = len(sets) + 1
        sets.append(members)
        left[np.isin(first, members) & np.isin(second, members)] = 0
    return sets[:kept]


def joined(sets: list[list[int]]) -> list[list[int]]:
    """The sets, with those that have a species in common made one."""
    found = list[set[int]]()
    for members in map(set, sets):
        apart = [each for each in found if not each & members]
        found = [*apart, members.union(*(each for each in found if each & members))]
    return [sorted(each) for each in found]


def _grown(z: np.ndarray, first: int, second: int) -> list[int]:
    """A pair, and the species whose scores with most members agree with one shared factor."""
    members, signs = [first, second], [1.0, np.sign(z[first, second])]
    while len(members) < LARGEST_GUILD:
        aligned = z[:, members] * signs
        direction = np.sign(aligned.sum(1))
        aligned *= direction[:, None]
        agrees = np.quantile(aligned, 0.5, axis=1, method="lower") > WITH_MEMBER
        together = np.where(agrees, aligned.sum(1), 0) / np.sqrt(len(members))
        together[members] = 0
        if together.max() < _WITH_GUILD:
            break
        members.append(int(together.argmax()))
        signs.append(direction[members[-1]])
    return sorted(members)
