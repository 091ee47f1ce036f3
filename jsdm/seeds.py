"""The user's seed."""

import numpy as np

from jsdm.errors import InputError

type Seed = int | np.random.SeedSequence | np.random.Generator | None


def generator(seed: Seed) -> np.random.Generator:
    """Random numbers that owe nothing to NumPy's global state."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"seed= must be a whole number of 0 or more, or a Generator, not {seed!r}."
        ) from None
