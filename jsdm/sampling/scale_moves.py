"""A Gibbs move that raises an effect's scale and lowers every species' multiple of it, or the reverse.

The loadings' prior depends only on their products, so nothing else notices. With a few dozen species, this
direction is most of a scale's uncertainty, and gradients cross it slowly.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from jsdm.model.priors import CHANGE_LOG_SD
from jsdm.sampling.factor_moves import with_nugget
from jsdm.sampling.flat import Flat


def scale_moves(model: pm.Model) -> list["ScaleMove"]:
    """The move of each effect whose species have multiples of a free, log-normal scale."""
    free = Flat.of(model).shapes
    prefixes = [name.removesuffix("species_scales") for name in free if name.endswith("_species_scales")]
    return [
        ScaleMove(prefix, model)
        for prefix in prefixes
        if f"{prefix}species_log_median" in model
        and all(
            f"{each}scale" in free and f"{each}scale_log_sd" in model for each in with_nugget(prefix, model)
        )
    ]


class ScaleMove:
    """The move of the effect whose variables' names begin with `prefix`."""

    def __init__(self, prefix: str, model: pm.Model) -> None:
        def datum(name: str) -> np.ndarray:
            return model[name].get_value()

        # For each variable: the way that it goes, and the mean and standard deviation of its logarithm.
        self._priors = {
            f"{each}scale": (1, datum(f"{each}scale_log_median"), datum(f"{each}scale_log_sd"))
            for each in with_nugget(prefix, model)
        }
        of_species = datum(f"{prefix}species_log_median"), datum(f"{prefix}species_spread")
        self._priors[f"{prefix}species_scales"] = -1, *of_species
        if f"{prefix}change_scale" in Flat.of(model).shapes:
            of_changes = datum(f"{prefix}change_log_median"), np.array(CHANGE_LOG_SD)
            self._priors[f"{prefix}change_scale"] = 1, *of_changes

    def propose(self, values: Mapping[str, np.ndarray], rng: np.random.Generator) -> float:
        """Change the model's variables in place. Returns the proposal's log odds against its reverse."""
        precision = slope = log_jacobian = 0.0
        for name, (way, mean, sd) in self._priors.items():
            precision += (np.ones_like(values[name]) / sd**2).sum()
            slope -= way * ((np.log(values[name]) - mean) / sd**2).sum()
            log_jacobian += way * values[name].size
        shift = rng.normal(slope / precision, precision**-0.5)
        for name, (way, *_) in self._priors.items():
            values[name][...] *= np.exp(way * shift)
        return shift * (slope - precision * shift / 2 - log_jacobian)
