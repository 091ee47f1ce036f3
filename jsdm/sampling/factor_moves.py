"""Proposals that cross at once what gradients cross slowly: see `factor_metropolis`."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.polynomial import chebyshev
from pytensor.graph.traversal import ancestors

from jsdm.model import splines
from jsdm.sampling import factor_metropolis
from jsdm.sampling.flat import Flat

_NODES = 12
_MOVES_PER_FACTOR, _MOST_MOVES = 40, 400


def factor_moves(model: pm.Model) -> list["FactorMoves"]:
    """The moves of each effect whose factors, loadings and scale are all free variables.

    They stay valid if the user has changed the model, whose own density has the last word.
    """
    shapes = Flat.of(model).shapes
    prefixes = [name.removesuffix("factors") for name in shapes if name.endswith("_factors")]

    def has_own_priors(prefix: str) -> bool:
        scales = {f"{prefix}scale", f"{prefix}factor_scales"} & shapes.keys()
        return bool(scales) and all(f"{name}_log_median" in model for name in scales)

    return [
        FactorMoves(with_nugget(prefix, model), model, shapes)
        for prefix in prefixes
        if {"coefficients", f"{prefix}loadings"} <= shapes.keys()
        and all(map(has_own_priors, with_nugget(prefix, model)))
        and (f"{prefix}position" in shapes or f"{prefix}table" not in model)
    ]


def with_nugget(prefix: str, model: pm.Model) -> list[str]:
    """The prefix of an effect's variables, and that of any effect whose loadings are multiples of its own."""
    own = model.named_vars.get(f"{prefix}loadings")
    derived = {each.name.removesuffix("loadings"): each for each in model.deterministics if each is not own}
    of_effects = [other for other in derived if f"{other}factors" in model]
    return [prefix, *(other for other in of_effects if own in ancestors([derived[other]]))]


class FactorMoves:
    """The moves of the effect whose variables' names begin with the first prefix, with any nugget's."""

    def __init__(self, prefixes: list[str], model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> None:
        prefix, *nugget = self._prefixes = prefixes

        def datum(part: str, of: str = prefix) -> np.ndarray:
            return model[of + part].get_value()

        def prior(part: str, of: str) -> np.ndarray:
            return np.transpose(
                np.broadcast_arrays(datum(f"{part}_log_median", of), datum(f"{part}_log_sd", of))
            )

        self._fields = f"{prefix}table" in model
        (count, units), (_, n_species) = shapes[f"{prefix}factors"], shapes[f"{prefix}loadings"]
        self._sizes = units, n_species, shapes[f"{nugget[0]}factors"][1] if nugget else 0
        self._moves, own = (
            min(_MOVES_PER_FACTOR * count, _MOST_MOVES),
            np.arange(units, dtype=np.uint32)[None],
        )
        scales = ["factor_scales", "scale"] if f"{prefix}factor_scales" in shapes else ["scale"]
        self._scale_priors = np.array([np.vstack([prior(part, of) for part in scales]) for of in prefixes])
        if not self._fields:
            self._weights, self._neighbours, self._moves = np.ones((1, 1, units)), own, self._moves // 2
            self._to_series: np.ndarray = np.ones((1, 1))
            self._log_sd, self._range_prior = np.zeros((1, 1)), (1.0, 1.0)
            return
        table, neighbours = splines.from_blocks(datum("table"), units), datum("neighbours")
        self._range_prior = float(datum("range_alpha")), float(datum("range_beta"))
        nodes = chebyshev.chebpts1(_NODES)
        at_nodes = np.empty((_NODES, *table.shape[1:]))
        for node, out in zip(nodes, at_nodes, strict=True):
            splines.interpolate(table, (node + 1) / 2, out)
        log_sd = at_nodes[..., -1].copy()
        self._log_sd = log_sd.mean(1, keepdims=True)
        # Innovations are left at their average size, so that their products change gently with the range.
        at_nodes[..., -1] = -1
        weights = -at_nodes * np.exp(self._log_sd - log_sd)[..., None]
        self._weights = np.ascontiguousarray(weights.transpose(0, 2, 1))
        self._neighbours = np.ascontiguousarray(np.r_[neighbours.T, own], np.uint32)
        self._to_series = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))

    def propose(self, values: Mapping[str, np.ndarray], rng: np.random.Generator) -> tuple[float, float]:
        """Change the model's variables in place.

        Returns the proposal's log odds against its reverse, and the share of its moves that were accepted.
        """
        prefix, *nugget = self._prefixes
        factors, loadings = values[f"{prefix}factors"], values[f"{prefix}loadings"]
        position = values[f"{prefix}position"] if self._fields else np.full(len(factors), 0.5)
        scales = np.array([values[f"{each}scale"] for each in self._prefixes])
        multiples = np.array(
            [values.get(f"{each}factor_scales", np.ones(len(factors))) for each in self._prefixes]
        )
        ratio = _nugget_ratio(multiples, scales)
        nuggets = [ratio * values[f"{each}factors"] for each in nugget]
        sized = [loadings / values.get(f"{prefix}species_scales", 1.0), *nuggets]
        sums = factor_metropolis.products(factors, self._weights, self._neighbours)
        mix, undo, change, accepted = factor_metropolis.run(
            self._to_series @ np.concatenate([sums.reshape(len(sums), -1), self._log_sd], axis=1),
            np.array([(each @ each.T).ravel() for each in sized]),
            position,
            multiples,
            scales,
            self._sizes,
            self._scale_priors,
            self._range_prior,
            rng.random((self._moves, 5)),
            rng.standard_normal(self._moves),
        )
        factors[...], loadings[...] = mix[:, :-1] @ factors + mix[:, -1:], undo @ loadings
        values["coefficients"][0] -= mix[:, -1] @ loadings
        for each, scale, own in zip(self._prefixes, scales, multiples, strict=True):
            values[f"{each}scale"][...], values.get(f"{each}factor_scales", own)[...] = scale, own
        for each, scaled in zip(nugget, nuggets, strict=True):
            new_ratio = _nugget_ratio(multiples, scales)
            values[f"{each}factors"][...] = mix[:, :-1] / new_ratio @ scaled
            change += scaled.shape[1] * np.log(new_ratio / ratio).sum()
        if (changes := values.get(f"{prefix}changes")) is not None:
            # The loadings' changes with each term go the same way, which has a Jacobian of its own.
            changes[...] = (undo @ changes.reshape(-1, *loadings.shape)).reshape(changes.shape)
            change -= changes.size / len(undo) * np.linalg.slogdet(undo)[1]
        return change, accepted / self._moves


def factor_sds(scale: np.ndarray, multiples: np.ndarray) -> np.ndarray:
    """Each factor's own scale, from an effect's `scale` and `multiples` (..., factor)."""
    return scale[..., None] * multiples / np.sqrt((multiples**2).mean(-1, keepdims=True))


def _nugget_ratio(multiples: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(factor, 1): the scale of each factor's nugget over that of its field. Without one, it is 1."""
    own = factor_sds(scales, multiples)
    return (own[-1] / own[0])[:, None]
