"""Weak pairs in a community's draws: a few pairs of species in each draw whose noise is correlated.

Each draw has its own, in a few slots. A slot is a factor that takes a share of its two species' noise, as a
lone pair's does. So every result reads one joint model, and no species' own probability changes.
`weak_pair_posterior` draws them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jsdm.model.effects import Local
from jsdm.model.effects.fitted import ALL, FittedEffect, Known, Rows, Which, by_draw

MEMBERS, CORRELATIONS = "weak_pair_members", "weak_pair_correlations"
"""Over (slot, member), positions among the survey's species or -1; and over (slot, term)."""
SLOT, MEMBER, TERM = "weak_pair", "weak_pair_member", "weak_pair_term"
LARGEST = 0.9
"""The most of a species' noise that its weak pairs take."""


def with_weak_pairs(effects: dict[str, FittedEffect]) -> dict[str, FittedEffect]:
    """The effects, with the weak pairs' factors after those of `Local`."""
    local = effects[name := Local().name]
    others = list(effects.values())
    return effects | {name: _Weak(local.effect, local.survey, local.arrays, local.draws, local, others)}


class _Slots(NamedTuple):
    members: np.ndarray
    """(2, slot, draw), among the species that the draws hold."""
    correlations: np.ndarray
    """(slot, term, draw): at the average site, then its change with each term."""
    limit: np.ndarray
    """(slot, draw), of the correlation's size."""


class _Memberships(NamedTuple):
    """An entry for each time that a species is in a slot."""

    species: np.ndarray
    slot: np.ndarray
    draw: np.ndarray
    share: np.ndarray
    """(entry, row or 1), of its noise, with the sign of its loading."""


@dataclass
class _Weak(FittedEffect):
    local: FittedEffect
    effects: list[FittedEffect]
    """All of the model's, without the weak pairs."""

    def __post_init__(self) -> None:
        self.varying = self.local.varying

    @cached_property
    def _slots(self) -> _Slots:
        members = by_draw(self.draws[MEMBERS], MEMBER, SLOT, dtype=int)
        correlations = by_draw(self.draws[CORRELATIONS], SLOT, TERM)
        # A species in several pairs shares out its noise between them by their sizes.
        size = np.linalg.norm(correlations, axis=1) + 1e-12
        in_slot = (members[:, :, None] == members[:, None, None]).any(0)  # (member, slot, other slot, draw)
        limit = LARGEST * size / (in_slot * size).sum(2).max(0)
        # A pair with a member that was not asked for is only noise to the other, and would cost time.
        held = self.draws.get_index("species").get_indexer(self.survey.occurrences.columns)
        members = np.r_[held, -1][members]
        whole = (members >= 0).all(0)
        order = np.argsort(~whole, axis=0, kind="stable")[: max(whole.sum(0).max(initial=0), 1)]
        return _Slots(
            np.take_along_axis(np.where(whole, members, -1), order[None], 1),
            np.take_along_axis(correlations, order[:, None], 0),
            np.take_along_axis(limit, order, 0),
        )

    def _memberships(self, rows: Rows | None, species: Which, draws: Which) -> _Memberships:
        """Those of these species in these draws. With no rows, at the average site."""
        members, correlations, limit = (each[..., draws] for each in self._slots)
        wanted = np.arange(self.draws.sizes["species"])[species]
        second, who, slot, draw = np.nonzero(members[:, None] == wanted[:, None, None])
        by_term, most = correlations[slot, :, draw], limit[slot, draw, None]
        terms = None if rows is None else rows.association
        rho = by_term[:, :1] if terms is None else by_term[:, :1] + by_term[:, 1:] @ terms.T
        rho = rho.clip(-most, most)
        return _Memberships(who, slot, draw, np.where(second[:, None], np.abs(rho), rho))

    def _noise(self, rows: Rows | None, species: Which, draws: Which) -> np.ndarray:
        """(species, row or 1, draw): the variance that the other factors leave."""
        if rows is None:
            return 1 - sum((x.noise_share[species][:, None, draws] for x in self.effects), np.zeros(1))
        return 1 - sum((x.noise_share_at(rows, species, draws) for x in self.effects), np.zeros(1))

    def _loadings(self, local: np.ndarray, rows: Rows | None, species: Which, draws: Which) -> np.ndarray:
        """(species, row or 1, factor, draw): the `local` ones, then those of the slots."""
        who, slot, draw, share = self._memberships(rows, species, draws)
        variance = np.abs(share) * self._noise(rows, species, draws)[who, :, draw]
        n_species, n_rows, count, n_draws = local.shape
        found = np.zeros((n_species, n_rows, count + len(self._slots.limit), n_draws))
        found[:, :, :count], found[who, :, count + slot, draw] = local, np.copysign(np.sqrt(variance), share)
        return found

    def _share(self, rows: Rows | None, species: Which, draws: Which) -> np.ndarray:
        """(species, row or 1, draw): how much of the unit noise the slots take."""
        who, slot, draw, share = self._memberships(rows, species, draws)
        noise = self._noise(rows, species, draws)
        total = np.zeros(noise.shape)
        for each in np.unique(slot):  # in which no species comes twice
            here = slot == each
            total[who[here], :, draw[here]] += np.abs(share[here])
        return total * noise

    @cached_property
    def loadings(self) -> np.ndarray:
        return self._loadings(self.local.loadings[:, None], None, ALL, ALL)[:, 0]

    @cached_property
    def noise_share(self) -> np.ndarray:
        return self.local.noise_share + self._share(None, ALL, ALL)[:, 0]

    def loadings_at(self, rows: Rows, species: Which = ALL, draws: Which = ALL) -> np.ndarray:
        if not self.varying:
            return super().loadings_at(rows, species, draws)
        return self._loadings(self.local.loadings_at(rows, species, draws), rows, species, draws)

    def noise_share_at(self, rows: Rows, species: Which = ALL, draws: Which = ALL) -> np.ndarray:
        if not self.varying:
            return super().noise_share_at(rows, species, draws)
        return self.local.noise_share_at(rows, species, draws) + self._share(rows, species, draws)

    @property
    def of_one_pair(self) -> np.ndarray:
        return np.r_[self.local.of_one_pair, np.ones(len(self._slots.limit), bool)]

    def at(self, rows: Rows) -> Known:
        # They are kept only for new rows, where nothing is known of `Local`.
        return Known(np.zeros((len(rows), self.loadings.shape[1])), np.ones((len(rows), 1, 1)))
