"""The default test's chain: its link, and the limits on its alignment.

Least deviance nearly always picks an extreme link on a small matrix. So the link is chosen given the totals,
by the method of moments: its mean alignment is the observed one.

The alignment is most of the C-score and of NODF, so it is held near its observed value, and then an error in
the link hardly matters. An alignment beyond the reach of every link is left to count as pattern. A large
matrix also shows the link's shape. There the link is sought along a path of links with that shape, and the
same sums of curved functions of the totals are held too.
"""

import bisect
import functools

import numpy as np

from jsdm.nulls.alignment import alignment, swap_size
from jsdm.nulls.link_path import FIRST, LAST, best_crossing, link_at
from jsdm.nulls.links import Faddy, Link
from jsdm.nulls.swaps import NO_LIMIT
from jsdm.nulls.unknown_odds import UnknownOdds

_PLACES = (FIRST, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 1.75, LAST)
# The alignment may move by this many typical swaps. Narrower limits would slow the chain.
_TOLERANCE = 2.5


def calibrated_chain(matrix: np.ndarray, rng: np.random.Generator) -> UnknownOdds:
    """The chain under the link whose mean alignment, given the totals, is the observed one."""
    observed, tolerance = alignment(matrix), int(_TOLERANCE * swap_size(matrix) + 0.5)

    def chain_under(link: Link) -> UnknownOdds:
        chain = UnknownOdds(matrix, rng, link)
        chain.hold_curved_sums(matrix)
        return chain

    if not tolerance:
        # With all species or all sites alike, no link differs from another.
        return chain_under(Faddy(1, 1))

    crossing = best_crossing(matrix)

    @functools.cache
    def trial(place: float) -> np.ndarray:
        chain = chain_under(link_at(place, crossing))
        chain.start(chain.renewal, renewals=10)
        # At the two ends the mean becomes a limit on the alignment, so it must be known better.
        return chain.alignments(300 if place in (FIRST, LAST) else 60)

    def mean(place: float) -> int:
        return round(trial(place).mean())

    least, most = observed - tolerance, observed + tolerance
    above = bisect.bisect(_PLACES, observed, key=mean)
    if above == 0:
        place, least, most = FIRST, -NO_LIMIT, max(most, mean(FIRST))
    elif above == len(_PLACES):
        place, least, most = LAST, min(least, mean(LAST)), NO_LIMIT
    else:
        low, high = _PLACES[above - 1 : above + 1]
        # A large matrix tells links apart finely enough for the curve between two places to matter.
        while mean(high) - mean(low) > 6 * trial(low).std() and high - low > 0.01:
            middle = (low + high) / 2
            low, high = (middle, high) if mean(middle) <= observed else (low, middle)
        place = float(np.interp(observed, [mean(low), mean(high)], [low, high]))
    chain = chain_under(link_at(place, crossing))
    chain.hold_alignment(least, most)
    return chain
