"""Proposals that pass a factor's values between its field and its nugget: see `nugget_gibbs`."""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from jsdm.model import splines
from jsdm.sampling import nugget_gibbs
from jsdm.sampling.factor_moves import factor_sds, with_nugget
from jsdm.sampling.flat import Flat

_SCALES = ("scale", "factor_scales")


def nugget_moves(model: pm.Model) -> list["NuggetMoves"]:
    """The moves of each field with a nugget, if their values and scales are all free variables."""
    free = Flat.of(model).shapes
    fields = [name.removesuffix("position") for name in free if name.endswith("_position")]
    return [
        NuggetMoves(prefixes, model)
        for prefixes in (with_nugget(prefix, model) for prefix in fields)
        if len(prefixes) == 2
        and all(each + part in free for each in prefixes for part in ("factors", *_SCALES))
        and all(f"{prefixes[1]}{part}_log_sd" in model for part in _SCALES)
    ]


class NuggetMoves:
    """The moves between a field and its nugget, whose variables' names begin with the two prefixes."""

    def __init__(self, prefixes: list[str], model: pm.Model) -> None:
        field, nugget = self._prefixes = prefixes

        def datum(name: str) -> np.ndarray:
            return model[name].get_value()

        self._place_of_site, neighbours = datum(f"{field}place_of_site"), datum(f"{field}neighbours")
        self._table = splines.from_blocks(datum(f"{field}table"), len(neighbours))
        self._terms = np.c_[neighbours, np.arange(len(neighbours))]
        self._by_place = np.argsort(self._terms, axis=None, kind="stable")
        self._places = nugget_gibbs.Places(
            np.bincount(self._place_of_site).astype(float),
            np.r_[0, np.bincount(self._terms.ravel()).cumsum()].astype(np.uint32),
            (self._by_place // self._terms.shape[1]).astype(np.uint32),
        )
        self._prior = nugget_gibbs.Prior(
            float(datum(f"{nugget}scale_log_median")),
            float(datum(f"{nugget}scale_log_sd")),
            datum(f"{nugget}factor_scales_log_median"),
            float(datum(f"{nugget}factor_scales_log_sd")),
        )

    def propose(self, values: Mapping[str, np.ndarray], rng: np.random.Generator) -> float:
        """Change the model's variables in place. Returns the proposal's log odds against its reverse."""
        (field, nugget), place = self._prefixes, self._place_of_site
        fields, nuggets = values[f"{field}factors"], values[f"{nugget}factors"]
        scale, multiples = (values[nugget + part] for part in _SCALES)
        field_sd, sd = (factor_sds(*(values[each + part] for part in _SCALES)) for each in self._prefixes)
        sums = fields[:, place] + (sd / field_sd)[:, None] * nuggets
        means = np.array([np.bincount(place, each) for each in sums]) / self._places.sites
        weights = self._weights(values[f"{field}position"])
        innovations, of_means = (np.vecdot(weights, each[:, self._terms]) for each in (fields, means))

        def log_density() -> float:
            squares = (innovations**2).sum() + (nuggets**2).sum()
            return nugget_gibbs.log_prior(sd, self._prior) - np.log(scale) - squares / 2

        before, mean_nuggets = log_density(), means - fields
        within = ((sums - means[:, place]) ** 2).sum(1)
        weights = weights.reshape(len(fields), -1).take(self._by_place, axis=1)
        given = nugget_gibbs.Sums(of_means, within, field_sd, weights)
        nugget_gibbs.run(mean_nuggets, sd, innovations, given, self._places, self._prior, rng)

        fields[...] = means - mean_nuggets
        nuggets[...] = (sums - fields[:, place]) * (field_sd / sd)[:, None]
        # The multiples' geometric mean has no effect, and stays as it is.
        scale[...], multiples[...] = np.sqrt((sd**2).mean()), sd * np.exp(np.log(multiples / sd).mean())
        return log_density() - before

    def _weights(self, positions: np.ndarray) -> np.ndarray:
        """(factor, place, term): a place's innovation is the sum over its neighbours and itself, by these."""
        weights = np.empty((len(positions), *self._table.shape[1:]))
        for position, out in zip(positions, weights, strict=True):
            splines.interpolate(self._table, position, out)
        inverse_sd = np.exp(-weights[..., -1:])
        weights[..., -1] = -1
        return np.multiply(weights, -inverse_sd, weights)
