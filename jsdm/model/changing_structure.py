"""The factors that a survey needs for the associations that change in it.

Pairs are chosen by their scores for a change, at a false discovery rate of 5%: one that turns from positive
to negative has no association on average. A change that many species share is left to the shared factors.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtr, ndtri

from jsdm.model.change_scores import change_scores, combined, orthonormal
from jsdm.model.factor_analysis import FactorAnalysis
from jsdm.model.own_sets import (
    ABOVE_NOISE,
    MOST_SETS,
    SMOOTH_SET,
    WITH_MEMBER,
    Scores,
    find_sets,
)
from jsdm.model.patchiness import Basis, without_own_variation

FALSE_CHANGE_RATE = 0.05

_WIDE = 4  # the number of species, in effect, beyond which a change is one of shared factors


class Changing(NamedTuple):
    """What the changes in a survey's associations ask for."""

    shared: int
    """How many factors the changes that many species share need."""
    spatial: int
    """How many changes reach to neighbouring sites."""
    sets: list[list[int]]
    """The lone pairs and guilds: those associated on average, then those that change."""


def find_changes(
    analysis: FactorAnalysis,
    bases: list[Basis],
    terms: np.ndarray,
    near: np.ndarray | None,
    sets: list[list[int]],
) -> Changing:
    """For the `terms` (site, term), beside the `sets` that are associated on average."""
    score, terms = without_own_variation(analysis.score, analysis.information, bases), orthonormal(terms)
    z, slope = change_scores(score, analysis.information, terms)
    n_species, wide, shared = z.shape[1], 0, []
    for term, each in zip(terms.T, z, strict=True):
        values, vectors = eigh(each)
        # With the scores held down, one pair's cannot lift an eigenvalue of noise over the edge.
        edge = ABOVE_NOISE * 2 * np.sqrt(n_species)
        many = np.linalg.norm(each.clip(-WITH_MEMBER, WITH_MEMBER), 2) > edge
        chosen = many & (np.abs(values) > edge) & ((vectors**4).sum(0) < 1 / _WIDE)
        each -= (pattern := vectors[:, chosen] * values[chosen] @ vectors[:, chosen].T)
        np.fill_diagonal(each, 0)
        wide = max(wide, (values[chosen] > 0).sum(), (values[chosen] < 0).sum())
        shared += [(analysis.score, term, np.triu(pattern, 1))] if chosen.any() else []
    # As a two-sided score, signed as that of the pair's clearest term.
    size = -ndtri(np.maximum(ndtr(-combined(z)), 1e-300) / 2) if len(z) > 1 else np.abs(z[0])
    sign = np.sign(np.take_along_axis(z, np.abs(z).argmax(0)[None], 0)[0])
    scores, sets = Scores(size * sign, 2 * np.linalg.norm(slope, axis=0)), list(sets)
    spatial = sum(near is not None and _spatial_change(*each, near) for each in shared)
    for members in find_sets(scores, FALSE_CHANGE_RATE):
        own = z[:, members][:, :, members]
        term = np.square(own).sum((1, 2)).argmax()
        if near is not None and _spatial_change(
            analysis.score[:, members], terms[:, term], np.triu(own[term]), near
        ):
            spatial += 1
        if not any({*members} <= {*others} for others in sets):
            sets.append(members)
    return Changing(int(wide), spatial, sets[:MOST_SETS])


def _spatial_change(score: np.ndarray, term: np.ndarray, pattern: np.ndarray, near: np.ndarray) -> bool:
    """Whether a change with a term, in a `pattern` (species, species), reaches to neighbouring sites."""
    weighted, around = term[:, None] * score, score[near].mean(1)
    # A loading follows the term at its own site, so the two products count twice only if the term is smooth.
    lagged = (weighted.T @ around + around.T @ weighted) / (1 + np.mean(term * term[near].mean(1)))
    return bool((pattern * lagged).sum() > SMOOTH_SET * (pattern * (weighted.T @ score)).sum())
