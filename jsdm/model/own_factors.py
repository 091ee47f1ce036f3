"""The loadings of lone pairs and guilds on factors of their own.

Such a factor takes a share of its species' unit noise, and adds no variance. So a species' coefficients and
other loadings mean the same whether or not it has one. Each member has a `strength` t, and its loading is
t / √(1 + Σt²), summed over its own factors. Two species identify only one number, so a pair has one t: one
member has t itself, and the other √(t² + ¼), which is smooth as the correlation passes through 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

STRENGTH_SD = 1.5
"""Of the normal prior on a strength. A pair's correlation is then about uniform, out to ±0.9."""
TAILS = 2
"""The degrees of freedom of Student's t, on a change in strength."""
WEAK_SD, WEAK_CHANGE_SD = 0.45, 0.25
"""Of the normal priors on a weak pair's correlation, and on its change with all the terms together."""


def weak_odds(n_species: int) -> float:
    """The prior odds that a pair is weak and not unrelated. A species expects about two such partners."""
    return 2 / max(n_species - 1, 10)


class Members(NamedTuple):
    """An entry for each member of each pair or guild."""

    factor: np.ndarray
    species: np.ndarray
    strength: np.ndarray
    """Which of the strengths it reads."""
    unsigned: np.ndarray
    """Whether it is the member of a pair whose loading is always positive."""
    same_species: np.ndarray
    """(member, member): 1 where two are one species."""

    @classmethod
    def of(cls, sets: Sequence[Sequence[str]], species: pd.Index) -> Self:
        """The members of these sets of species."""
        factor = np.repeat(np.arange(len(sets)), [len(names) for names in sets])
        positions = species.get_indexer([name for names in sets for name in names])
        unsigned = np.array([len(names) == 2 and at == 1 for names in sets for at in range(len(names))], bool)
        same = np.equal.outer(positions, positions).astype(float)
        return cls(factor, positions, np.cumsum(~unsigned) - 1, unsigned, same)

    def loadings(self, strengths: Any, xp: Any = np) -> Any:
        """Each member's loading, from `strengths` on the last axis. `xp` is NumPy or `pytensor.tensor`."""
        own = strengths[..., self.strength]
        own = xp.where(self.unsigned, xp.sqrt(own**2 + 0.25), own)
        return own / xp.sqrt(1 + own**2 @ self.same_species)

    def signed(self, strength: np.ndarray, member: int) -> np.ndarray:
        """One member's own strength, from the one that it reads."""
        return np.sqrt(strength**2 + 0.25) if self.unsigned[member] else strength
