"""A PyMC model's log density as one compiled function of a flat position.

nutpie's own compiler builds sizes and data into its code and caches none of it. Here they are arguments, so
Numba's disk cache serves every survey with the same effects. This leans on semi-private parts of PyTensor,
whose version is therefore bounded.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import FunctionGraph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

_LOADED: dict[str, Callable] = {}
_NOTHING = np.empty(0, np.float32)


def named_variables(model: pm.Model) -> dict[Any, tuple[str, ...]]:
    """The free and deterministic variables with their dims, in the order of `Compiled.record`."""
    named = model.free_RVs + model.deterministics
    return {variable: tuple(model.named_vars_to_dims.get(variable.name, ())) for variable in named}


class Compiled:
    """The log density, its gradient and the named variables of a model whose variables all have dims.

    Attributes
    ----------
    size : int
        The length of a position.
    """

    def __init__(self, model: pm.Model) -> None:
        named = named_variables(model)
        shapes = [[len(model.coords[dim]) for dim in named[variable]] for variable in model.free_RVs]
        self._starts = [_start(model, variable) for variable in model.free_RVs]
        self._sizes = [int(np.prod(shape)) for shape in shapes]
        self.size = sum(self._sizes)

        # Merged before the gradient is taken, so that a kernel called twice is differentiated once.
        outputs = [model.logp(), *model.replace_rvs_by_values(list(named))]
        log_density, *values = rewrite_pregrad(outputs)
        gradients = pytensor.grad(log_density, model.value_vars)
        graph = pm.compile(model.value_vars, [log_density, *gradients, *values], mode="NUMBA").maker.fgraph
        with pytensor.config.change_flags(numba__fastmath=False):  # see `jit.vectorised`
            self._function = _flatten(graph, len(shapes))
        shared = graph.inputs[len(shapes) :]
        lengths = np.array([length for shape in shapes for length in shape], np.int64)
        self._data = (lengths, *(np.asarray(variable.get_value(borrow=True)) for variable in shared))
        self.log_density(np.zeros(self.size))  # compiles now, not inside the first chain

    def log_density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient. The GIL is released meanwhile."""
        return self._function(position, _NOTHING, *self._data)

    def record(self, position: np.ndarray, out: np.ndarray) -> None:
        """Write the named variables, one after another, into the float32 vector `out`."""
        self._function(position, out, *self._data)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A dispersed position: near a variable's `starting_at` if it has one, otherwise standard normal."""
        return np.concatenate(
            [
                rng.standard_normal(size) if start is None else start + rng.uniform(-0.5, 0.5, size)
                for start, size in zip(self._starts, self._sizes, strict=True)
            ]
        )


def _start(model: pm.Model, variable: Any) -> np.ndarray | None:
    value, transform = getattr(variable.tag, "start", None), model.rvs_to_transforms[variable]
    if value is None or transform is None:
        return value
    return transform.forward(pt.as_tensor(value, dtype=float), *variable.owner.inputs).eval(
        mode="FAST_COMPILE"
    )


def _flatten(graph: FunctionGraph, n_free: int) -> Callable:
    """Wrap a graph so that it reads its first inputs from one vector, and writes gradients into another."""
    free = [f"v{at}" for at in range(n_free)]
    shared = [f"d{at}" for at in range(len(graph.inputs) - n_free)]
    lines, axis = [f"def log_density(x, kept, n, {', '.join(shared)}):", "at = 0"], 0
    for name, variable in zip(free, graph.inputs, strict=False):
        lengths = [f"n[{axis + step}]" for step in range(variable.ndim)]
        size, shape = " * ".join(["1", *lengths]), "".join(f"{length}, " for length in lengths)
        lines += [f"{name} = x[at : at + {size}].reshape(({shape}))", f"at += {size}"]
        axis += variable.ndim
    lines += [f"out = graph({', '.join(free + shared)})", "gradient, at = np.empty(x.size), 0"]
    lines += [f"at = put(gradient, at, out[{1 + index}].ravel())" for index in range(n_free)]
    lines += ["if kept.size:", "    at = 0"]
    lines += [
        f"    at = put(kept, at, out[{index}].ravel())" for index in range(1 + n_free, len(graph.outputs))
    ]
    source = "\n    ".join([*lines, "return out[0].item(), gradient"])

    function, graph_key = numba_funcify_and_cache_key(graph)
    key = hashlib.sha256(f"{graph_key}{source}".encode()).hexdigest()
    if graph_key is None or key not in _LOADED:
        scope = {"graph": function, "put": _put, "np": np, "__name__": __name__}
        wrapper = compile_numba_function_src(source, "log_density", scope, cache_key=key)
        _LOADED[key] = numba.njit(wrapper, nogil=True, cache=graph_key is not None)
    return _LOADED[key]


@numba.njit
def _put(target: np.ndarray, at: int, values: np.ndarray) -> int:
    part = target[at : at + values.size]
    for index in range(values.size):
        part[index] = values[index]
    return at + values.size
