"""Proposals that cross at once what gradients cross slowly: see `factor_metropolis`."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.polynomial import chebyshev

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
    return [
        FactorMoves(prefix, model, shapes)
        for prefix in prefixes
        if {"coefficients", f"{prefix}loadings", f"{prefix}scale"} <= shapes.keys()
        and all(
            f"{name}_log_median" in model
            for name in {f"{prefix}scale", f"{prefix}factor_scales"} & shapes.keys()
        )
        and (f"{prefix}position" in shapes or f"{prefix}table" not in model)
    ]


class FactorMoves:
    """The moves of the effect whose variables' names begin with `prefix`."""

    def __init__(self, prefix: str, model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> None:
        def datum(part: str) -> np.ndarray:
            return model[prefix + part].get_value()

        self._prefix, self._fields = prefix, f"{prefix}table" in model
        (count, units), (_, n_species) = shapes[f"{prefix}factors"], shapes[f"{prefix}loadings"]
        self._sizes, own = (units, n_species), np.arange(units, dtype=np.uint32)[None]
        self._moves = min(_MOVES_PER_FACTOR * count, _MOST_MOVES)
        scales = ["factor_scales", "scale"] if f"{prefix}factor_scales" in shapes else ["scale"]
        self._scale_prior = np.vstack(
            [
                np.transpose(np.broadcast_arrays(datum(f"{each}_log_median"), datum(f"{each}_log_sd")))
                for each in scales
            ]
        )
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
        factors, loadings, scale = (values[self._prefix + part] for part in ("factors", "loadings", "scale"))
        position = values[f"{self._prefix}position"] if self._fields else np.full(len(factors), 0.5)
        relative = loadings / values.get(f"{self._prefix}species_scales", 1.0)
        sums = factor_metropolis.products(factors, self._weights, self._neighbours)
        mix, undo, scale[...], change, accepted = factor_metropolis.run(
            self._to_series @ np.concatenate([sums.reshape(len(sums), -1), self._log_sd], axis=1),
            (relative @ relative.T).ravel(),
            position,
            values.get(f"{self._prefix}factor_scales", np.ones(len(factors))),
            float(scale),
            self._sizes,
            self._scale_prior,
            self._range_prior,
            rng.random((self._moves, 5)),
            rng.standard_normal(self._moves),
        )
        factors[...], loadings[...] = mix[:, :-1] @ factors + mix[:, -1:], undo @ loadings
        values["coefficients"][0] -= mix[:, -1] @ loadings
        if (changes := values.get(f"{self._prefix}changes")) is not None:
            # The loadings' changes with each term go the same way, which has a Jacobian of its own.
            changes[...] = (undo @ changes.reshape(-1, *loadings.shape)).reshape(changes.shape)
            change -= changes.size / len(undo) * np.linalg.slogdet(undo)[1]
        return change, accepted / self._moves
