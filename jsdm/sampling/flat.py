"""A PyMC model's free variables, end to end in one vector."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pymc as pm

from jsdm.errors import InputError, listed
from jsdm.model.variables import Centred


def named_variables(model: pm.Model) -> dict[Any, tuple[str, ...]]:
    """The free variables, each with a name for every axis."""
    found = {}
    for variable in model.free_RVs:
        dims = model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
        found[variable] = tuple(dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(dims))
    return found


class Flat:
    """Where each of some arrays of these `shapes` lies in a flat vector."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes.values())]).tolist()
        self.shapes, self.size = shapes, ends[-1]
        self._parts = dict(zip(shapes, map(slice, ends, ends[1:]), strict=False))

    @classmethod
    def of(cls, model: pm.Model, *, transformed: bool = False) -> Self:
        """That of a model's free variables, or of the transformed ones that a sampler moves."""
        if discrete := [variable.name for variable in model.discrete_value_vars]:
            raise InputError(f"jsdm's sampler follows gradients, which {listed(discrete)} cannot have.")
        shapes: dict[str, tuple[int, ...]] = {}
        evaluated: dict[str, tuple[int, ...]] = {}
        for variable, dims in named_variables(model).items():
            name = model.rvs_to_values[variable].name if transformed else variable.name
            # A transform of a whole array, such as a simplex's, can change its shape.
            transform = model.rvs_to_transforms[variable]
            keeps_shape = not getattr(transform, "ndim_supp", 0) or isinstance(transform, Centred)
            if all(model.coords.get(dim) is not None for dim in dims) and (keeps_shape or not transformed):
                shapes[name] = tuple(len(model.coords[dim]) for dim in dims)
            else:
                evaluated = evaluated or model.eval_rv_shapes()  # slow
                shapes[name] = tuple(map(int, evaluated[name]))
        return cls(shapes)

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of the arrays in the last axis."""
        leading = flat.shape[:-1]
        return {name: flat[..., at].reshape(leading + self.shapes[name]) for name, at in self._parts.items()}

    def join(self, arrays: Mapping[Any, Any]) -> np.ndarray:
        """The arrays as a new flat vector."""
        return np.concatenate([np.ravel(arrays[name]) for name in self.shapes], dtype=float)
