"""Markov chains over packed matrices with fixed site and species totals.

A trade takes two species and redistributes the sites that hold only one of them. `picks` lists the species to
draw from, each as often as it should be drawn. Every chain changes its state in place and copies the matrix
into `out` after each `trades` trades.

Random numbers are SplitMix64's, inlined: a trade costs little more than a few calls to a NumPy generator.
"""

import math

import numpy as np

from jsdm.kernels.bits import lowest_bit
from jsdm.kernels.jit import inlined, kernel

_ONE = np.uint64(1)
_HALF = np.uint64(32)


@inlined
def _random(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, mixed ^ (mixed >> np.uint64(31))


@inlined
def _below(random: np.uint64, bound: int) -> np.uint64:
    """A whole number below `bound`, from the low half of `random`."""
    return ((random & np.uint64(0xFFFFFFFF)) * np.uint64(bound)) >> _HALF


@inlined
def _uniform(random: np.uint64) -> float:
    return np.int64(random >> np.uint64(11)) * 2.0**-53


@inlined
def _list_sites(bits: np.ndarray, species: int, without: int, sites: np.ndarray, end: int) -> int:
    """Append the sites that have one species without the other to `sites[:end]`, and return the new end."""
    for word in range(len(bits)):
        left = bits[word, species] & ~bits[word, without]
        while left:
            sites[np.uint64(end)] = 64 * word + lowest_bit(left)
            end += 1
            left &= left - _ONE
    return end


@inlined
def _hand_over(bits: np.ndarray, first: int, second: int, site: np.uint64, happens: np.uint64) -> None:
    """Pass a site from the one of two species that has it to the other, if `happens` is 1."""
    word, bit = site >> np.uint64(6), happens << (site & np.uint64(63))
    bits[word, first] ^= bit
    bits[word, second] ^= bit


@inlined
def _record(bits: np.ndarray, out: np.ndarray, draw: int) -> None:
    for word in range(bits.shape[0]):
        for species in range(bits.shape[1]):
            out[draw, word, species] = bits[word, species]


@kernel
def curveball(bits: np.ndarray, picks: np.ndarray, trades: int, state: np.uint64, out: np.ndarray) -> None:
    """Draw matrices uniformly: each trade deals the two species' unshared sites out afresh."""
    sites = np.empty(64 * len(bits), np.uint64)
    for draw in range(len(out)):
        for _ in range(trades):
            state, random = _random(state)
            first, second = picks[_below(random, len(picks))], picks[_below(random >> _HALF, len(picks))]
            split = _list_sites(bits, first, second, sites, 0)
            end = _list_sites(bits, second, first, sites, split)
            # Give every site to the species that had more, then deal the other its share.
            share, start = (split, 0) if 2 * split <= end else (end - split, split)
            for held in range(start, start + share):
                _hand_over(bits, first, second, sites[held], _ONE)
            for dealt in range(share):
                state, random = _random(state)
                chosen = _below(random, end - dealt)
                _hand_over(bits, first, second, sites[chosen], _ONE)
                sites[chosen] = sites[end - dealt - 1]
        _record(bits, out, draw)


@kernel
def weighted_swaps(
    bits: np.ndarray,
    picks: np.ndarray,
    trades: int,
    state: np.uint64,
    out: np.ndarray,
    odds: np.ndarray,
    effects: np.ndarray,
    totals: np.ndarray,
    alignment: int,
    least: int,
    most: int,
) -> np.ndarray:
    """Draw matrices in proportion to the product of the odds of their presences.

    `totals` and each row of `effects` list the species and then the sites. For each matrix, a cell's odds are
    `odds[species' effect + site's effect]` in the matching row. The alignment, the sum over presences of the
    species' total × the site's total, is kept from `least` to `most`. Returns each matrix's alignment.
    """
    n = np.uint64(bits.shape[1])
    sites, alignments = np.empty(64 * len(bits), np.uint64), np.empty(len(out), np.int64)
    for draw in range(len(out)):
        for _ in range(trades):
            state, random = _random(state)
            first, second = picks[_below(random, len(picks))], picks[_below(random >> _HALF, len(picks))]
            split = _list_sites(bits, first, second, sites, 0)
            others = _list_sites(bits, second, first, sites, split) - split
            # With equal odds every swap would be accepted, and a small chain could be periodic.
            hesitation = 1 + 1 / (split if split > others else others)
            a, b, commoner = effects[draw, first], effects[draw, second], totals[first] - totals[second]
            for _ in range(split if split < others else others):
                state, random = _random(state)
                i, j = _below(random, split), np.uint64(split) + _below(random >> _HALF, others)
                given, taken = sites[i], sites[j]
                here, there = effects[draw, n + given], effects[draw, n + taken]
                now = odds[np.uint64(a + here)] * odds[np.uint64(b + there)]
                then = odds[np.uint64(a + there)] * odds[np.uint64(b + here)]
                moved = alignment + commoner * (totals[n + taken] - totals[n + given])
                state, random = _random(state)
                favoured = _uniform(random) * hesitation * now < (then if then < now else now)
                accept = favoured & (least <= moved) & (moved <= most)
                # No branch, since it could not be predicted.
                happens = np.uint64(accept)
                _hand_over(bits, first, second, given, happens)
                _hand_over(bits, first, second, taken, happens)
                exchange = (given ^ taken) * happens
                sites[i], sites[j] = given ^ exchange, taken ^ exchange
                alignment += (moved - alignment) * accept
        _record(bits, out, draw)
        alignments[draw] = alignment
    return alignments


@kernel
def draw_effects(
    effects: np.ndarray,
    n: int,
    presences: np.ndarray,
    log_odds: np.ndarray,
    log_absence: np.ndarray,
    prior_spread: float,
    steps: np.ndarray,
    sweeps: int,
    state: np.uint64,
    out: np.ndarray,
) -> None:
    """Fill `out` with posterior draws, `sweeps` apart, of the `n` species' effects and then the sites'.

    `presences` has two rows: where each presence's species and site stand in `effects`. Effects are whole
    numbers, so the link is a look-up in `log_odds` and in `log_absence`, which is log(1 - π). Each set of
    effects is normal, with its mean and variance integrated out: the mean's prior is flat, and the
    variance's is worth one effect `prior_spread` from the mean.
    """
    size, points = len(effects), len(log_odds) // 2
    proposed, gain = np.empty(size, np.int64), np.empty(size)
    crowd, absences = np.empty(points), np.empty(points)
    for half in range(2 * sweeps * len(out)):
        draw, side = half // (2 * sweeps), half & 1
        start, stop, other_start, other_stop = (n, size, 0, n) if side else (0, n, n, size)
        low, high, total, squares = points, 0, 0.0, 0.0
        for i in range(start, stop):
            state, random = _random(state)
            step = 1 + np.int64(_below(random, steps[i]))
            old = effects[i]
            new = old + step * (1 - 2 * np.int64(random >> np.uint64(63)))
            proposed[i] = new = new if 0 <= new < points else old
            low, high = min(low, min(old, new)), max(high, max(old, new))
            total, squares, gain[i] = total + old, squares + old * old, 0.0

        # The likelihood is that of a matrix of absences, times the odds of the presences. The first part is
        # one function of the effect, and the second is sparse.
        span = absences[low : high + 1]
        for point in range(len(span)):
            span[point] = 0.0
        for i in range(other_start, other_stop):
            crowd[effects[i]] = 0.0
        for i in range(other_start, other_stop):
            crowd[effects[i]] += 1.0
        for i in range(other_start, other_stop):
            alike, shifted = crowd[effects[i]], log_absence[low + effects[i] :]
            if alike:
                crowd[effects[i]] = 0.0
                for point in range(len(span)):
                    span[point] += alike * shifted[point]
        for k in range(presences.shape[1]):
            own, across = presences[side, k], effects[presences[1 - side, k]]
            now, then = np.uint64(effects[own] + across), np.uint64(proposed[own] + across)
            gain[own] += log_odds[then] - log_odds[now]

        members = stop - start
        log_scatter = math.log(prior_spread**2 + squares - total * total / members)
        for i in range(start, stop):
            old, new = effects[i], proposed[i]
            new_total, new_squares = total + (new - old), squares + (new * new - old * old)
            new_scatter = math.log(prior_spread**2 + new_squares - new_total * new_total / members)
            log_ratio = gain[i] + absences[new] - absences[old] - members / 2 * (new_scatter - log_scatter)
            state, random = _random(state)
            if math.log(_uniform(random)) < log_ratio:
                effects[i], total, squares, log_scatter = new, new_total, new_squares, new_scatter
            out[draw, i] = effects[i]

        # Only sums of effects are identified. Stop the two sets from drifting apart, off the lattice.
        other_low, other_high = points, 0
        for i in range(other_start, other_stop):
            other_low, other_high = min(other_low, effects[i]), max(other_high, effects[i])
        drift = (low + high - other_low - other_high) // 4
        if (
            side
            and min(low - drift, other_low + drift) >= 0
            and max(high - drift, other_high + drift) < points
        ):
            for i in range(size):
                effects[i] += drift if i < n else -drift
